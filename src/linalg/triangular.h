/* Cholesky and QR factorisations and triangular solves: by the kernels where those were measured
 * faster, and otherwise by LAPACK. */
#pragma once

#include "kernel/kernel.h"
#include "util/arena.h"

/* The smallest and largest singular values. */
typedef struct {
    double min, max;
} pl_singular_range;

/* Solves a system on up to system.threads threads. False if A is not positive definite, or if the
 * arena has failed. */
bool pl_solve_positive_definite(pl_system system, pl_arena *arena);

/* Overwrites `count` columns, `stride` apart, by PL_TRSV or PL_TRSV_TRANSPOSED. */
void pl_solve_triangular(pl_triangle r, pl_triangular_op op, double *columns, size_t count,
                         size_t stride);

/* Estimates by power iteration, in 12 size^2 operations and `size` doubles of work. Unlike DPOCON's
 * 1-norm, it does not grow pessimistic with the size, which would cost wide fits an extra pass.
 * A singular triangle has a `min` of 0. */
pl_singular_range pl_estimate_singular_range(pl_triangle r, double *work, size_t threads);

/* Householder QR, in place, of the first `columns` columns; the next `extra` are multiplied by Q'.
 * Reflectors stay below the diagonal. Needs pl_factor_qr_work doubles of work, and pl_blas_enter.
 */
void pl_factor_qr(double *matrix, size_t rows, size_t stride, size_t columns, size_t extra,
                  double *work);
size_t pl_factor_qr_work(size_t columns, size_t extra);
