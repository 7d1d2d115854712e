/* The Gram matrix that level sums imply, for the expanded columns of a schema. */
#pragma once

#include "summary/moments.h"
#include "summary/scattered/level_sums.h"

typedef struct {
    const uint32_t *levels; /* for each level of the sums, its index in the schema or PL_NO_LEVEL */
    size_t level_count;     /* in the schema */
    bool absorbed;
    size_t first_level, start, step; /* that level's column, and the distance to the next */
    /* The column of a level that has nearly all the weight, or SIZE_MAX. Centering its dummy would
     * cancel, so its b_j is the dummy less 1: that is, -1 on the other levels. */
    size_t dominant_column;
} pl_factor_layout;

/* Expanded column j is b_j / scale[j] + shift[j], where b_j is a column of the sums or a dummy. */
typedef struct {
    const pl_level_sums *sums;
    size_t m, k;
    size_t *numeric; /* the expanded index of each column of the sums but the constant */
    pl_factor_layout *factors;
    double *shift, *scale;         /* [m + k] */
    pl_dd weight, *totals, *means; /* sum s; and [m + k] of sum s b, and of its quotient */
} pl_layout;

/* `schema` has the columns of `sum_schema`, in the same order. A class becomes a sign under
 * PL_MODEL_LEVELS. False if allocation fails. */
bool pl_make_layout(pl_arena *arena, const pl_level_sums *sums, const purelin_schema *sum_schema,
                    const purelin_schema *schema, pl_coding coding, pl_layout *layout);

/* The column of a level's dummy, by the level's index in the schema; SIZE_MAX if it has none. */
static inline size_t pl_get_dummy_column(const pl_factor_layout *factor, size_t level)
{
    return factor->absorbed || level == PL_NO_LEVEL || level < factor->first_level
               ? SIZE_MAX
               : factor->start + (level - factor->first_level) * factor->step;
}

static inline bool pl_is_dominant(const pl_factor_layout *factor, size_t column)
{
    return column == factor->dominant_column && column != SIZE_MAX;
}

static inline pl_dd pl_get_layout_mean(const pl_layout *layout, size_t j)
{
    return pl_dd_add(pl_dd_scale(layout->means[j], 1 / layout->scale[j]),
                     pl_dd_of(layout->shift[j]));
}

/* A table with a row for each level of factor f and a column for each of g, in the schema's order.
 */
bool pl_sort_layout_table(const pl_layout *layout, size_t f, size_t g, pl_arena *arena,
                          pl_level_table *table);

/* Calls `store` with the centered product of b_i and b_j, i <= j, unless no row has both or they
 * are different targets. The others are -totals[i] means[j]. False if allocation fails. */
typedef void pl_product_visitor(void *context, size_t i, size_t j, pl_dd product);
bool pl_visit_products(const pl_layout *layout, pl_product_visitor *store, void *context);

/* Moments with the weight and the means, the rounding, but no products yet.
 * They can be freed after any status. */
purelin_status pl_init_layout_moments(const pl_layout *layout, pl_moments *moments,
                                      purelin_error *error);
/* Gives those moments a Gram matrix, in O(m^2), unless its entries would be out of range. */
purelin_status pl_expand_gram(const pl_layout *layout, pl_moments *moments, size_t threads,
                              purelin_error *error);
