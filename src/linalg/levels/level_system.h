/* The normal equations of several factors' dummies D, with row weights S:
 *
 *     G C = B,   G = D'S D + diag(penalties)
 *
 * Each factor's own block of G is diagonal, and each pair's block is a sparse table of the weights
 * of their combinations. Without penalties G is singular, and B must lie in its range. */
#pragma once

#include "runtime/progress.h"
#include "util/double_double.h"
#include "util/sparse.h"

/* A row for each level of one factor, and a column for each level of a later one. The weights are
 * above 0. They and the diagonal must be sums of the same rows to double-double precision, because
 * the rank rests on their cancellation. */
typedef struct {
    pl_sparse_rows weights;
    const double *weights_low; /* their low halves as double-doubles, or nullptr for zeros */
} pl_level_table;

static inline pl_dd pl_get_table_weight(const pl_level_table *table, size_t entry)
{
    return (pl_dd){table->weights.values[entry],
                   table->weights_low ? table->weights_low[entry] : 0};
}

/* Levels are numbered through all the factors, in order. The first factor has the most. */
typedef struct {
    size_t factor_count;
    const size_t *level_counts;
    const pl_dd *diagonal;        /* by level, above 0: its weight plus its penalty */
    const pl_level_table *tables; /* [f * factor_count + g], for f < g */
    bool is_definite;             /* all the factors, or all but one, have a penalty above 0 */
    size_t threads;
    pl_progress *progress;
    size_t rhs_width; /* the expected number of right-hand sides, for the choice of method */
} pl_level_system;

/* A row of `width` right-hand sides for each level. A multiple of 4, and the padding is zero. */
typedef struct {
    size_t width;
    double *rhs;      /* [levels][2][width]: the high halves, then the low halves */
    double *solution; /* [levels][width] */
} pl_level_rhs;
