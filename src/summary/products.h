/* Forms a block's products X'X and X'Y, on the backend that the plan selected. */
#pragma once

#include "kernel/kernel.h"
#include "util/buffer.h"

typedef enum {
    PL_BACKEND_FLOAT64, /* the fused kernel or DSYRK, whichever is faster */
    PL_BACKEND_CORE,    /* one call of DSYRK and DGEMV (core.c) for each chunk */
    PL_BACKEND_FLOAT32, /* accurate enough only to precondition refinement */
    PL_BACKEND_BFLOAT16,
    PL_BACKEND_CUDA,
    /* Level sums where there are categorical inputs, and otherwise PL_BACKEND_FLOAT64. */
    PL_BACKEND_SCATTER,
    PL_BACKEND_EXACT_SCATTER, /* with the numeric columns' products in double-double too */
} pl_gram_backend;

static inline bool pl_is_low_precision(pl_gram_backend backend)
{
    return backend == PL_BACKEND_FLOAT32 || backend == PL_BACKEND_BFLOAT16;
}

/* These multiply a whole dense chunk at once. */
static inline bool pl_takes_one_call(pl_gram_backend backend)
{
    return backend == PL_BACKEND_CORE || backend == PL_BACKEND_CUDA;
}

purelin_status pl_form_products(pl_products *job, pl_gram_backend backend, pl_buffer *work,
                                purelin_error *error);

/* Targets that are 1 in the column of their row's class, and otherwise 0. */
typedef struct {
    const double *classes; /* indices; that of a row of weight 0 is ignored */
    size_t count;
} pl_class_labels;

/* The same for such targets, unshifted, whose X'Y is a sum by class. The job's y has no columns,
 * and its sums must be zero. */
purelin_status pl_form_class_products(pl_products *job, pl_class_labels labels,
                                      pl_gram_backend backend, pl_buffer *work,
                                      purelin_error *error);

/* A partial sum is added to its total after this many terms. The rounding errors of equal terms
 * share a sign, so a longer sum would exceed PL_ROUNDING by far. */
constexpr size_t PL_MAX_ADDENDS = 256;
constexpr size_t PL_SUM_LANES = 4;

/* `width` is a positive multiple of PL_SUM_LANES. */
static inline void pl_add_scaled_row(double *restrict sums, const double *restrict row,
                                     double factor, size_t width)
{
    size_t first = 0;
    do {
#pragma omp simd
        for (size_t lane = 0; lane < PL_SUM_LANES; lane++)
            sums[first + lane] += factor * row[first + lane];
    } while ((first += PL_SUM_LANES) < width);
}

/* Writes the weighted sum of each shifted column to `sums`, followed by their sums of squares. */
purelin_status pl_sum_columns(purelin_matrix view, const double *weights, const double *shift,
                              double *sums, pl_buffer *work, purelin_error *error);
