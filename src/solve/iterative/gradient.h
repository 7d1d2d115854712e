/* One fused pass over the nonzeros, for a row-major panel V of [size][width]:
 *
 *     R = X V + 1 b' - Y,   G = (X - 1 mean')' S R + ridge V
 *
 * With no targets and b = -V' mean, that is the product of the normal equations' matrix and V. */
#pragma once

#include "solve/iterative/row_store.h"

/* The sums of one row's panel fit in the registers of AVX2. */
constexpr size_t PL_MAX_PANEL_WIDTH = 24;

/* The least width that has a kernel and holds `count` columns. */
static inline size_t pl_round_panel_width(size_t count)
{
    return count <= 2 ? count : pl_round_up(count, 4);
}

typedef struct {
    const pl_row_store *store;
    size_t size, width, threads;
    const double *means; /* [size] */
    double *work;        /* pl_count_gradient_work doubles */
} pl_gradient_kernel;

typedef struct {
    const double *panel;
    const double *panel_low; /* if given, the pass is in double-double */
    const pl_dd *biases;     /* [width]; nullptr for -V' mean */
    const size_t *outputs;   /* the targets of the first `output_count` columns; the rest are 0 */
    size_t output_count;
    double ridge;
    /* Optional, in double-double only: adds damping (V - anchor) to G. */
    double damping;
    const double *anchor;
} pl_gradient_input;

/* Of R's columns, weighted by S. */
typedef struct {
    double sums[PL_MAX_PANEL_WIDTH], squares[PL_MAX_PANEL_WIDTH];
} pl_residual_sums;

size_t pl_count_gradient_work(const pl_gradient_kernel *kernel);
pl_residual_sums pl_compute_gradient(const pl_gradient_kernel *kernel,
                                     const pl_gradient_input *input, double *gradient);

/* products[c] = sum_j factors[j] panel[j][c]. */
void pl_multiply_by_panel(const double *factors, const double *panel, size_t size, size_t width,
                          double *products);
