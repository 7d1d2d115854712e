/* BLAS and LAPACK alone: no bias, no scaling and no checks. */
#include <cblas.h>
#include <lapacke.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

/* X in BLAS's terms: `trans` makes it m by n. */
typedef struct {
    const double *data;
    int n, m, stride;
    CBLAS_TRANSPOSE trans;
} blas_matrix;

static blas_matrix get_blas_matrix(const bench_job *job)
{
    int n = (int)job->x.rows, m = (int)job->x.columns;
    bool row_major = job->x.column_stride == sizeof(double);
    return (blas_matrix){job->x.data, n, m, row_major ? m : n,
                         row_major ? CblasNoTrans : CblasTrans};
}

static void form_a(blas_matrix x, double *a)
{
    cblas_dsyrk(CblasColMajor, CblasUpper, x.trans, x.m, x.n, 1, x.data, x.stride, 0, a, x.m);
}

static void form_b_column(blas_matrix x, const double *y, int step, double *b)
{
    bool row_major = x.trans == CblasNoTrans;
    cblas_dgemv(CblasColMajor, x.trans, row_major ? x.m : x.n, row_major ? x.n : x.m, 1, x.data,
                x.stride, y, step, 0, b, 1);
}

static bool solve(bench_job *job, int m, int k, double *a, double *b)
{
    return LAPACKE_dposv_work(LAPACK_COL_MAJOR, 'U', m, k, a, m, b, m) == 0 ||
           bench_fail(job, "DPOSV found A not positive definite");
}

bool bench_bare(bench_job *job)
{
    blas_matrix x = get_blas_matrix(job);
    int k = (int)job->y.columns;
    double *a = malloc(sizeof *a * x.m * x.m);
    if (!a)
        return bench_fail(job, "out of memory");
    form_a(x, a);
    if (k == 1)
        form_b_column(x, job->y.data, 1, job->weights);
    else
        cblas_dgemm(CblasColMajor, x.trans, CblasTrans, x.m, k, x.n, 1, x.data, x.stride,
                    job->y.data, k, 0, job->weights, x.m);
    bool solved = solve(job, x.m, k, a, job->weights);
    free(a);
    return solved;
}

/* A is formed once, but each neuron has its own DGEMV and its own factorisation. */
bool bench_per_neuron(bench_job *job)
{
    blas_matrix x = get_blas_matrix(job);
    size_t k = job->y.columns, elements = (size_t)x.m * x.m;
    double *a = malloc(2 * elements * sizeof *a);
    if (!a)
        return bench_fail(job, "out of memory");
    form_a(x, a);
    bool solved = true;
    for (size_t c = 0; solved && c < k; c++) {
        double *w = job->weights + c * x.m;
        form_b_column(x, (const double *)job->y.data + c, (int)k, w);
        solved = solve(job, x.m, 1, memcpy(a + elements, a, elements * sizeof *a), w);
    }
    free(a);
    return solved;
}
