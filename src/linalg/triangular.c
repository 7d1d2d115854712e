/* A Cholesky solve costs size^3 / 3 operations, a triangular solve size^2 for each column, and QR
 * 2 rows columns^2. A singular triangle gives infinite or NaN solutions, and no error. */
#include "linalg/triangular.h"

#include <cblas.h>
#include <lapacke.h>

#include "core.h"
#include "runtime/blas.h"
#include "runtime/threads.h"
#include "util/norm.h"

/* Six steps from a pseudo-random start come within a factor of about size^(1/10). */
enum { POWER_STEPS = 6 };
/* A triangle whose norm is within this factor of 1 needs no scaling between the steps. */
constexpr double MAX_UNSCALED_NORM = 1e10;
enum {
    QR_BLOCK = 32,
    BLOCK_COLUMNS = 256,
    FEW_COLUMNS = 4, /* are solved one by one, without DTRSM */
};

/* The kernel was measured up to five times as fast as DPOSV. It reads all of R for each band, and
 * so is slower on large systems, sooner with narrow vectors or many right-hand sides. */
static bool kernel_is_faster(const pl_system *system, size_t lanes)
{
    enum { BASELINE_SIZE = 32, SIZE_PER_LANE = 800, WITH_MANY_RHS = 320 };
    size_t size = system->a.size;
    return size <= (lanes == 2
                        ? BASELINE_SIZE
                        : lanes * (8 * system->count > size ? WITH_MANY_RHS : SIZE_PER_LANE));
}

bool pl_solve_positive_definite(pl_system system, pl_arena *arena)
{
    const pl_kernel *kernel = pl_get_kernel();
    size_t size = system.a.size;
    if (!size)
        return true;
    if (!kernel_is_faster(&system, kernel->lanes)) {
        pl_blas_enter(pl_blas_threads(size, size, size + system.count, system.threads));
        bool positive = pl_solve_normal_equations((int)size, (int)system.count, system.a.data,
                                                  system.rhs, (int)system.a.stride);
        pl_blas_leave();
        return positive;
    }
    system.threads = pl_threads_for_shared_data(
        (double)(size * size) * ((double)size / 3 + 2 * (double)system.count), system.threads);
    double *work = pl_arena_doubles(arena, system.threads, kernel->solve_work(size));
    return work && kernel->solve(&system, work);
}

void pl_solve_triangular(pl_triangle r, pl_triangular_op op, double *columns, size_t count,
                         size_t stride)
{
    if (count <= FEW_COLUMNS || r.size <= PL_PAD) {
        for (size_t c = 0; c < count; c++)
            pl_get_kernel()->apply_triangle(r, op, columns + c * stride);
        return;
    }
    pl_blas_enter(1);
    cblas_dtrsm(CblasColMajor, CblasLeft, CblasUpper, op == PL_TRSV ? CblasNoTrans : CblasTrans,
                CblasNonUnit, (int)r.size, (int)count, 1, r.data, (int)r.stride, columns,
                (int)stride);
    pl_blas_leave();
}

/* The part of some columns above their diagonal block: y += sign A x, or the same with A'. */
typedef struct {
    pl_dense_rows columns;
    double sign;
    const double *x;
    double *y;
} block_product;

static void add_product(const void *context, size_t first, size_t end)
{
    const block_product *job = context;
    pl_dense_rows part = job->columns;
    double factors[BLOCK_COLUMNS];
    for (size_t j = 0; j < part.count; j++)
        factors[j] = job->sign * job->x[j];
    part.data += first;
    part.columns = end - first;
    pl_get_kernel()->add_combinations(part, factors, 1, job->y + first, 0);
}

PL_VECTORIZED static void add_transposed_product(const void *context, size_t first, size_t end)
{
    const block_product *job = context;
    for (size_t j = first; j < end; j++) {
        const double *column = job->columns.data + j * job->columns.stride;
        double sum = 0;
#pragma omp simd simdlen(16) reduction(+ : sum)
        for (size_t i = 0; i < job->columns.columns; i++)
            sum += column[i] * job->x[i];
        job->y[j] += job->sign * sum;
    }
}

static void apply_above(pl_triangle r, size_t first, size_t count, pl_triangular_op op,
                        double *vector, size_t threads)
{
    pl_dense_rows columns = {r.data + first * r.stride, count, first, r.stride};
    double sign = op >= PL_TRSV ? -1 : 1;
    if (op == PL_TRMV_TRANSPOSED || op == PL_TRSV_TRANSPOSED)
        pl_parallel_for(add_transposed_product,
                        &(block_product){columns, sign, vector, vector + first}, count, 0, threads);
    else
        pl_parallel_for(add_product, &(block_product){columns, sign, vector + first, vector}, first,
                        0, threads);
}

/* apply_triangle, in blocks so that several threads share the reading of the triangle. */
static void apply_blocked(pl_triangle r, pl_triangular_op op, double *vector, size_t threads)
{
    size_t width = threads > 1 ? BLOCK_COLUMNS : r.size, blocks = pl_ceil_div(r.size, width);
    bool backward = pl_runs_backward(op);
    for (size_t b = 0; b < blocks; b++) {
        size_t first = (backward ? blocks - 1 - b : b) * width,
               count = pl_min(r.size - first, width);
        pl_triangle block = {r.data + first * (r.stride + 1), count, r.stride};
        if (backward)
            pl_get_kernel()->apply_triangle(block, op, vector + first);
        if (first)
            apply_above(r, first, count, op, vector, threads);
        if (!backward)
            pl_get_kernel()->apply_triangle(block, op, vector + first);
    }
}

/* The 2-norm of R, or of its inverse, by power iteration. `diagonal`, R's largest diagonal entry,
 * scales the steps to prevent overflow. */
static double estimate_norm(pl_triangle r, bool inverse, double diagonal, double *vector,
                            size_t threads)
{
    uint32_t state = 1;
    for (size_t j = 0; j < r.size; j++) {
        state = state * 1664525U + 1013904223U;
        vector[j] = ((state >> 31) ? 1 : -1) * (0.5 + (double)(state & 0x7fffffffU) * 0x1p-31);
    }
    double previous_norm = 1, unit = pl_unit_scale(diagonal), factor = inverse ? 1 / unit : unit;
    for (int step = 0; step < POWER_STEPS; step++) {
        if (unit > MAX_UNSCALED_NORM || unit < 1 / MAX_UNSCALED_NORM)
            for (size_t j = 0; j < r.size; j++)
                vector[j] *= factor;
        if (step == POWER_STEPS - 1)
            previous_norm = pl_norm(vector, r.size, 1);
        apply_blocked(r,
                      inverse ? (step % 2 ? PL_TRSV : PL_TRSV_TRANSPOSED)
                              : (step % 2 ? PL_TRMV : PL_TRMV_TRANSPOSED),
                      vector, threads);
    }
    double norm = pl_norm(vector, r.size, 1) / previous_norm;
    return isfinite(norm) ? norm : INFINITY;
}

pl_singular_range pl_estimate_singular_range(pl_triangle r, double *work, size_t threads)
{
    if (r.size == 0)
        return (pl_singular_range){1, 1};
    /* The diagonal holds the eigenvalues, which lie between the extreme singular values. */
    pl_singular_range range = {INFINITY, 0};
    for (size_t j = 0; j < r.size; j++) {
        double diagonal = fabs(r.data[j * r.stride + j]);
        range.min = pl_fmin(diagonal, range.min);
        range.max = pl_fmax(diagonal, range.max);
    }
    if (r.size == 1)
        return range;
    threads = pl_threads_for_triangle(r.size / 4, threads);
    return (pl_singular_range){
        pl_fmin(1 / estimate_norm(r, true, range.max, work, threads), range.min),
        pl_fmax(estimate_norm(r, false, range.max, work, threads), range.max)};
}

size_t pl_factor_qr_work(size_t columns, size_t extra)
{
    return QR_BLOCK * (2 * columns + extra + 1);
}

void pl_factor_qr(double *matrix, size_t rows, size_t stride, size_t columns, size_t extra,
                  double *work)
{
    int reflectors = (int)pl_min(rows, columns), block = (int)pl_min((size_t)reflectors, QR_BLOCK);
    if (reflectors == 0)
        return;
    double *factors = work, *rest = work + QR_BLOCK * columns;
    LAPACKE_dgeqrt_work(LAPACK_COL_MAJOR, (int)rows, (int)columns, block, matrix, (int)stride,
                        factors, block, rest);
    if (extra)
        LAPACKE_dgemqrt_work(LAPACK_COL_MAJOR, 'L', 'T', (int)rows, (int)extra, reflectors, block,
                             matrix, (int)stride, factors, block, matrix + columns * stride,
                             (int)stride, rest);
}
