/* Reducers whose state is an array of job->sum_count double-double sums. */
#pragma once

#include "kernel/kernel.h"
#include "pass/reducer.h"

typedef struct {
    pl_dd *sums; /* nullptr for zeros */
    pl_row_counts counts;
    /* For `reduce`. The cache is what it derives from the job once, in the arena. */
    pl_buffer work;
    pl_block_workspace workspace;
    pl_arena arena;
    void *cache;
} pl_sum_state;

typeof(*(pl_reducer){}.configure) pl_configure_sums;
typeof(*(pl_reducer){}.init) pl_init_sums;
typeof(*(pl_reducer){}.merge) pl_merge_sums;
typeof(*(pl_reducer){}.get_counts) pl_get_sum_counts;
typeof(*(pl_reducer){}.encode) pl_encode_sums;
typeof(*(pl_reducer){}.decode) pl_decode_sums;
typeof(*(pl_reducer){}.free) pl_free_sums;

/* The initializer of such a reducer, whose `reduce` adds a block to a pl_sum_state. It gets codes,
 * classes and sparse rows as they are. */
#define PL_SUM_REDUCER(name, reduce)                                                               \
    {name,          sizeof(pl_sum_state), pl_configure_sums, pl_init_sums,   reduce,               \
     pl_merge_sums, pl_get_sum_counts,    pl_encode_sums,    pl_decode_sums, pl_free_sums}

/* Sets the fields of a kernel's job that come from the block. */
void pl_bind_residual_rows(pl_residuals *job, const pl_block *block);

/* sum + a b. The rounding errors accumulate in the low half, which is not renormalized. */
static inline pl_dd pl_accumulate_product(pl_dd sum, double a, pl_dd b)
{
    double product = a * b.high, error = fma(a, b.high, -product) + a * b.low;
    pl_dd next = pl_two_sum(sum.high, product);
    return (pl_dd){next.high, sum.low + (next.low + error)};
}

/* Runs the pass, and overwrites the sums and the counts. */
purelin_status pl_sum_rows(pl_reader *reader, const pl_job *job, pl_dd *sums, pl_row_counts *counts,
                           purelin_error *error);
/* The same for a later pass of a fit, which must find the rows that the first one found. */
purelin_status pl_sum_rows_again(pl_reader *reader, const pl_job *job, size_t rows, pl_dd *sums,
                                 purelin_error *error);
