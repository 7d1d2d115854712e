/* The sums of a scattered summary, from which its Gram matrix follows without any dummy column.
 *
 * Let z = [1 x y] be a row's numeric columns, and b = (z - shift) scale. With row weights s:
 *
 *     products   sum s b b', but for two different targets
 *     factors    sum s b over the rows of each level
 *     tables     sum s over the rows of each combination of two factors' levels
 *
 * A factor is a categorical input at one delay, or last the class. All the sums are double-doubles.
 * Their 30 digits outlast the squared condition number, so they are at least as accurate as a QR
 * factorization of the rows, and need no test. */
#pragma once

#include "data/block.h"
#include "kernel/scatter.h"
#include "summary/moments.h"
#include "summary/scattered/cross_table.h"

typedef struct {
    size_t column, tap;                /* the raw column, and the index of its delay */
    size_t level_count, name_capacity; /* the latter of the summary's list of names */
    pl_buffer records;                 /* see kernel/scatter.h */
} pl_factor_sums;

typedef struct pl_level_sums {
    size_t m, k, width; /* the numeric inputs and targets, and the width of a record */
    /* Otherwise the products come from `numeric`, in doubles, once all the rows are added. */
    bool is_exact;
    pl_moments numeric; /* of x and y; if exact, it only records their rounding */
    pl_dd weight;
    double *shift, *scale; /* [width]; a scale is 1 unless squares would leave the range */
    double *products;      /* records 0 to m, right of the diagonal; then one of the squares */
    size_t factor_count;
    pl_factor_sums *factors;
    pl_cross_table *tables; /* see pl_get_table */
    double *scratch;        /* PL_SCRATCH_RECORDS records */
    pl_arena arena;
    pl_buffer work;
} pl_level_sums;

constexpr size_t PL_SCRATCH_RECORDS = 3;
/* The shift moves to the mean of rows that have this many times the weight of all before them. So
 * centering cancels by no more than the ratio of the total weight to theirs. */
constexpr double PL_SHIFT_WEIGHT_RATIO = 2;

static inline size_t pl_count_sum_columns(const pl_level_sums *sums)
{
    return 1 + sums->m + sums->k;
}

static inline double *pl_get_level_record(const pl_level_sums *sums, size_t factor, size_t level)
{
    return sums->factors[factor].records.data + 2 * sums->width * level;
}

/* The record that has the product of columns i <= j, at entry j. */
static inline double *pl_get_product_record(const pl_level_sums *sums, size_t i)
{
    return sums->products + 2 * sums->width * pl_min(i, sums->m + 1);
}

static inline pl_dd pl_get_product(const pl_level_sums *sums, size_t i, size_t j)
{
    return pl_get_entry(pl_get_product_record(sums, pl_min(i, j)), sums->width, pl_max(i, j));
}

/* Its rows are the levels of factor f, and its columns those of g > f. */
static inline pl_cross_table *pl_get_table(const pl_level_sums *sums, size_t f, size_t g)
{
    return &sums->tables[g * (g - 1) / 2 + f];
}

/* The sums of no rows, and of no levels yet. Free them after any status. */
purelin_status pl_level_sums_new(const purelin_schema *schema, bool is_exact,
                                 pl_level_sums **result, purelin_error *error);
void pl_level_sums_free(pl_level_sums *sums);

/* Makes space for the schema's levels, and zeroes it. The level counts stay as they are. */
bool pl_reserve_levels(pl_level_sums *sums, const purelin_schema *schema);
void pl_count_levels(pl_level_sums *sums, const purelin_schema *schema);

/* Adds a block that has codes. `expected_rows` estimates the rows of all the blocks, or is 0. */
purelin_status pl_add_to_levels(pl_level_sums *sums, const pl_block *block, size_t expected_rows,
                                purelin_error *error);

/* ---- combine.c ---- */

/* Restates the sums for another shift and scale. */
void pl_change_origin(pl_level_sums *sums, const double *shift, const double *scale);
/* A scale for column j that also suits further rows of this norm about the current shift. */
double pl_choose_scale(const pl_level_sums *sums, size_t j, double norm);

/* Adds `other`, whose raw column raw_indices[j] is column j of `schema`. That schema must start
 * with the levels of `sums`, and have all those of `other`. A failure leaves the sums unchanged. */
purelin_status pl_merge_level_sums(pl_level_sums *sums, const purelin_schema *schema,
                                   const pl_level_sums *other, const purelin_schema *other_schema,
                                   const ptrdiff_t *raw_indices,
                                   const pl_execution_context *execution, purelin_error *error);
/* The index in `to` of each level of `from`, or PL_NO_LEVEL. Check the arena. */
uint32_t *pl_map_levels(pl_arena *arena, const purelin_column *from, const purelin_column *to);
