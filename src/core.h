/* The core recipe, on column-major doubles. Call it between pl_blas_enter and pl_blas_leave. */
#pragma once

/* Adds X'X to the upper triangle of A (m by m), and X'Y to B (m by k). */
void pl_form_normal_equations(int n, int m, int k, const double *x, const double *y,
                              int data_stride, double *a, double *b, int stride);

/* Overwrites B with the weights, one column a neuron, and A with its Cholesky factor.
 * False if A is not positive definite. True says nothing of accuracy, which the caller checks. */
bool pl_solve_normal_equations(int m, int k, double *a, double *b, int stride);
