/* Least squares in three calls.
 *
 * The gradient of |y - X w|^2 is zero where A w = B, with A = X'X and B = X'y. A is the same for
 * every neuron, so it is formed once (n m^2 operations) and factored once (m^3 / 3). The weights
 * lose about log10 cond(A) digits. */
#include "core.h"

#include <cblas.h>
#include <lapacke.h>

void pl_form_normal_equations(int n, int m, int k, const double *x, const double *y,
                              int data_stride, double *a, double *b, int stride)
{
    cblas_dsyrk(CblasColMajor, CblasUpper, CblasTrans, m, n, 1, x, data_stride, 1, a, stride);
    if (k == 1)
        cblas_dgemv(CblasColMajor, CblasTrans, n, m, 1, x, data_stride, y, 1, 1, b, 1);
    else
        cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, m, k, n, 1, x, data_stride, y,
                    data_stride, 1, b, stride);
}

bool pl_solve_normal_equations(int m, int k, double *a, double *b, int stride)
{
    return LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', m, k, a, stride, b, stride) == 0;
}
