/* Solves the normal equations (A + ridge I) W = B for all outputs with one Cholesky factorization,
 * in m^3 / 3 + 2 m^2 k flops. The relative error is about u cond(A). DPOSV can succeed on a
 * singular A, so the factor's smallest singular value must also exceed the rank tolerances. */
#include <lapacke.h>

#include "core.h"
#include "device/device.h"
#include "runtime/blas.h"
#include "runtime/threads.h"
#include "solve/primal.h"

/* Above this contraction factor, the last pivot may be rounding error alone. */
constexpr double MAX_CONTRACTION = 0.01;

/* Smaller systems factor in less time than their transfer to the GPU takes. */
constexpr size_t MIN_CUDA_WIDTH = 600;

typedef struct {
    const pl_solution *solution;
    double *a, *z; /* [A B], and the columns of F */
} scaling_task;

PL_VECTORIZED static void scale_columns(const void *context, size_t first, size_t end)
{
    const scaling_task *task = context;
    const pl_solution *solution = task->solution;
    const pl_moments *moments = solution->problem->moments;
    size_t n = solution->varying, rows = moments->row_count;
    const size_t *order = solution->order;
    const double *scale = solution->scale;
    for (size_t column = first; column < end; column++) {
        size_t j = column < n ? order[column] : moments->m + solution->outputs[column - n],
               height = moments->has_gram ? pl_min(column + 1, n) : 0;
        const double *sums =
            height ? moments->gram.data + j * pl_get_gram_stride(moments) : nullptr;
        double *a = task->a + column * n, column_scale = scale[j];
        if (height >= PL_PAD && order[height - 1] == height - 1) { /* the rows are not permuted */
#pragma omp simd
            for (size_t i = 0; i < height; i++)
                a[i] = sums[i] * scale[i] * column_scale;
        } else {
            for (size_t i = 0; i < height; i++)
                a[i] = sums[order[i]] * scale[order[i]] * column_scale;
        }
        for (size_t i = 0; i < rows; i++)
            task->z[column * rows + i] = pl_get_row(moments, i)[j] * column_scale;
    }
}

/* The upper triangle of A, and B. The varying inputs must be in increasing order. */
static double *build_upper_triangle(pl_solution *solution)
{
    const pl_moments *moments = solution->problem->moments;
    size_t n = solution->varying, k = solution->k, rows = moments->row_count;
    double *a = moments->has_gram ? pl_arena_doubles(&solution->arena, n, n + k)
                                  : pl_arena_zeros(&solution->arena, n + rows, n + k);
    if (!a)
        return nullptr;
    double *z = a + n * (n + k);
    pl_parallel_for_columns(scale_columns, &(scaling_task){solution, a, z}, n, n + k,
                            solution->problem->execution.threads);
    if (rows && n) {
        pl_blas_enter(pl_get_solver_threads(solution));
        pl_form_normal_equations((int)rows, (int)n, (int)k, z, z + n * rows, (int)rows, a,
                                 a + n * n, (int)n);
        pl_blas_leave();
    }
    for (size_t i = 0; i < n; i++)
        a[i * n + i] +=
            solution->ridge * pl_get_input_scale(solution, i) * pl_get_input_scale(solution, i);
    return a;
}

double *pl_build_normal_equations(pl_solution *solution)
{
    size_t n = solution->varying;
    double *a = build_upper_triangle(solution);
    for (size_t j = 0; a && j < n; j++)
        for (size_t i = 0; i < j; i++)
            a[i * n + j] = a[j * n + i];
    return a;
}

/* Counts the leading independent columns. Column j of R^-1 is the combination v of the first j
 * inputs with |X v| = 1, which is numerically null if sum |v_i| tolerance_i >= 1. */
static purelin_status count_independent(pl_solution *solution, const double *tolerances,
                                        size_t *count, purelin_error *error)
{
    pl_triangle r = solution->factor;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *inverse = pl_invert_factor(solution, &arena);
    if (!inverse)
        return PL_NO_MEMORY(error);
    for (*count = 0; *count < r.size; ++*count) {
        double rounding = 0;
        for (size_t i = 0; i <= *count; i++)
            rounding += fabs(inverse[*count * r.stride + i]) * tolerances[solution->order[i]] *
                        pl_get_input_scale(solution, i);
        if (!(rounding < 1))
            break;
    }
    return PURELIN_OK;
}

static purelin_status fail_singular(purelin_error *error)
{
    return PL_FAIL(error, PURELIN_UNSOLVED,
                   "the inputs are dependent, or too nearly so for the normal equations; the "
                   "default solver handles them");
}

static purelin_status check_factor(pl_solution *solution, purelin_error *error)
{
    double *work = pl_arena_doubles(&solution->arena, solution->rank, 1);
    if (!work)
        return PL_NO_MEMORY(error);
    pl_singular_range sigma = solution->sigma =
        pl_estimate_singular_range(solution->factor, work, solution->problem->execution.threads);
    double condition = sigma.max / sigma.min;
    double rounding = pl_get_scaled_norm(solution, solution->problem->power_errors, solution->rank);
    solution->contraction = PL_ROUNDING * condition * condition + 2 * rounding / sigma.min;
    return PL_ROUNDING * condition * condition <= MAX_CONTRACTION ? PURELIN_OK
                                                                  : fail_singular(error);
}

/* Stores the solved columns, with losses from the moments: y'y - w'B - alpha |w|^2. */
static void store_solutions(pl_solution *solution, const double *solved, const double *rhs,
                            size_t stride)
{
    const pl_problem *problem = solution->problem;
    double rounding = pl_get_scaled_norm(solution, problem->power_errors, solution->rank),
           sigma_min = solution->sigma.min;
    bool interpolates = solution->ridge == 0 && solution->rhs_count == solution->k &&
                        solution->rank == pl_count_free_rows(problem) + problem->constraints.count;
    for (size_t p = 0; p < solution->rhs_count; p++) {
        const double *w = solved + p * stride;
        size_t target = solution->targets[p];
        pl_set_coefficients(solution, p, w);
        double norm = problem->norms[target] * solution->scale[target],
               loss = norm * norm - pl_get_penalty(solution, p);
        const double *b = rhs + p * stride;
        for (size_t i = 0; i < solution->rank; i++)
            loss -= w[i] * b[i];
        double magnitude = solution->magnitudes[p];
        solution->losses[p] = pl_fmax(loss, 0);
        solution->errors[p] = solution->contraction + problem->moments->gram_error;
        solution->loss_errors[p] =
            norm > 0 ? PL_ROUNDING * (norm * norm + magnitude * magnitude) : 0;
        if (interpolates)
            solution->losses[p] = solution->loss_errors[p] = 0;
        if (rounding > 0) {
            solution->errors[p] += rounding / (sigma_min * sigma_min * magnitude);
            solution->loss_errors[p] += 2 * rounding * magnitude * sqrt(solution->losses[p]);
        }
    }
    solution->method = "cholesky";
}

purelin_status pl_solve_cholesky(pl_solution *solution, purelin_error *error)
{
    purelin_status status = pl_solution_reset(solution, error);
    if (!status)
        status = pl_check_width(solution->varying, error);
    if (status)
        return status;
    size_t n = solution->rank = solution->varying;
    double *a = build_upper_triangle(solution);
    const double *rhs =
        a ? pl_arena_memdup(&solution->arena, a + n * n, n * solution->k, sizeof *a) : nullptr;
    if (!rhs)
        return PL_NO_MEMORY(error);
    solution->factor = (pl_triangle){a, n, n};
    bool is_definite = true,
         on_cuda = n >= MIN_CUDA_WIDTH && pl_requests_cuda(solution->problem->options);
    if (on_cuda || solution->problem->execution.backend != PL_BACKEND_CORE) {
        pl_system system = {solution->factor, a + n * n, solution->k,
                            solution->problem->execution.threads};
        const pl_device *device = on_cuda ? &pl_cuda_device : &pl_cpu_device;
        status = device->solve(system, &solution->arena, &is_definite, error);
    } else if (n) {
        pl_blas_enter(pl_get_solver_threads(solution));
        is_definite = pl_solve_normal_equations((int)n, (int)solution->k, a, a + n * n, (int)n);
        pl_blas_leave();
    }
    if (!status)
        status = is_definite ? check_factor(solution, error) : fail_singular(error);

    size_t independent = n;
    const double *tolerances = solution->tolerances;
    if (!status && solution->sigma.min <= 2 * pl_get_scaled_norm(solution, tolerances, n))
        status = count_independent(solution, tolerances, &independent, error);
    if (!status)
        status = independent < n ? fail_singular(error) : pl_allocate_rhs(solution, error);
    if (!status)
        store_solutions(solution, a + n * n, rhs, n);
    return status;
}

/* DPSTRF on A with each input in units of its tolerance, so that the least precise inputs come
 * last. It stops when the remaining pivots are below one unit. */
static purelin_status factor_with_pivoting(pl_solution *solution, double *a,
                                           const double *tolerances, purelin_error *error)
{
    size_t n = solution->varying;
    double *units = pl_arena_doubles(&solution->arena, 3, n);
    int *pivots = pl_arena_calloc(&solution->arena, n, sizeof *pivots), rank = 0;
    size_t *old_order = pl_arena_memdup(&solution->arena, solution->order, n, sizeof *old_order);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < n; j++) {
        units[j] = 1 / pl_unit_scale(tolerances[old_order[j]] * solution->scale[old_order[j]]);
        for (size_t i = 0; i <= j; i++)
            a[j * n + i] /= units[i] * units[j];
    }
    pl_blas_enter(pl_get_solver_threads(solution));
    LAPACKE_dpstrf_work(LAPACK_COL_MAJOR, 'U', (int)n, a, (int)n, pivots, &rank, 0.5, units + n);
    pl_blas_leave();
    for (size_t j = 0; j < n; j++) {
        solution->order[j] = old_order[pivots[j] - 1];
        for (size_t i = 0; i < pl_min(j + 1, (size_t)rank); i++)
            a[j * n + i] *= units[pivots[j] - 1];
    }
    solution->factor = (pl_triangle){a, (size_t)rank, n};
    return count_independent(solution, tolerances, &solution->rank, error);
}

purelin_status pl_solve_pivoted_cholesky(pl_solution *solution, purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    purelin_status status = pl_solution_reset(solution, error);
    if (status)
        return status;
    double *a = build_upper_triangle(solution),
           *tolerances = pl_arena_doubles(&solution->arena, problem->m, 1);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < problem->m; j++)
        tolerances[j] = fmax(solution->tolerances[j], PL_GRAM_NOISE / solution->scale[j]);
    status = factor_with_pivoting(solution, a, tolerances, error);
    size_t rank = solution->factor.size = solution->rank;
    if (!status)
        status = check_factor(solution, error);
    if (!status)
        status = pl_allocate_rhs(solution, error);
    if (status)
        return status;
    size_t count = solution->rhs_count;
    double *b = pl_arena_doubles(&solution->arena, 2 * count, rank);
    if (!b)
        return PL_NO_MEMORY(error);
    for (size_t p = 0; p < count; p++)
        for (size_t i = 0; i < rank; i++)
            b[p * rank + i] = b[(count + p) * rank + i] =
                pl_get_gram(problem->moments, solution->order[i], solution->targets[p]) *
                pl_get_input_scale(solution, i) * pl_get_rhs_scale(solution, p);
    pl_blas_enter(pl_get_solver_threads(solution));
    pl_solve_triangular(solution->factor, PL_TRSV_TRANSPOSED, b, count, rank);
    pl_solve_triangular(solution->factor, PL_TRSV, b, count, rank);
    pl_blas_leave();
    store_solutions(solution, b, b + count * rank, rank);
    solution->method = "pivoted-cholesky";
    return PURELIN_OK;
}
