/* Solves min |[F; sqrt(ridge) I] w - y| by Householder QR of a summary's q rows F, in 2 q m^2
 * flops. The relative error is about u (cond(X) + cond(X)^2 |r| / |y|).
 *
 * Rank: with each input in units of its tolerance, a direction v is null if |X v| <= sum |v_j|. The
 * SVD of R counts such directions, and column pivoting (DGEQP3) selects the basis. If the inputs
 * differ much in scale or precision, the basis is selected again from the largest ones, which
 * dominate the minimum-norm solution. */
#include <lapacke.h>

#include "linalg/graded_qr.h"
#include "runtime/blas.h"
#include "solve/primal.h"
#include "solve/refine.h"

/* The scaled [X Y], column-major, and the norm of each target's residual so far. */
typedef struct {
    double *data, *residual_norms;
    size_t rows, stride;
} qr_matrix;

static bool build_matrix(pl_solution *solution, qr_matrix *z)
{
    const pl_moments *moments = solution->problem->moments;
    size_t n = solution->varying, k = solution->k, row_count = moments->row_count;
    z->rows = row_count + (solution->ridge > 0 ? n : 0);
    z->stride = pl_max(z->rows, 1);
    z->data = pl_arena_zeros(&solution->arena, n + k, z->stride);
    z->residual_norms = pl_arena_zeros(&solution->arena, k, 1);
    for (size_t column = 0; !solution->arena.failed && column < n + k; column++) {
        size_t j =
            column < n ? solution->order[column] : moments->m + solution->outputs[column - n];
        double *cells = z->data + column * z->stride;
        for (size_t i = 0; i < row_count; i++)
            cells[i] = pl_get_row(moments, i)[j] * solution->scale[j];
        if (column >= n)
            z->residual_norms[column - n] =
                moments->residual_norms[j - moments->m] * solution->scale[j];
        else if (solution->ridge > 0)
            cells[row_count + column] = sqrt(solution->ridge) * solution->scale[j];
    }
    return !solution->arena.failed;
}

static void clear_reflectors(qr_matrix *z, size_t columns)
{
    for (size_t j = 0; j < columns && j + 1 < z->rows; j++)
        memset(z->data + j * z->stride + j + 1, 0, (z->rows - j - 1) * sizeof(double));
}

/* Counts the singular directions of the leading square that are not null. */
static purelin_status find_svd_rank(const qr_matrix *z, size_t size, size_t *rank,
                                    purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    int n = (int)size;
    size_t work_size = 5 * size * size + 256 * size;
    double *a = pl_arena_doubles(&arena, size, size), *vt = pl_arena_doubles(&arena, size, size),
           *values = pl_arena_doubles(&arena, size, 1);
    double *work = pl_arena_doubles(&arena, work_size, 1);
    int *indices = pl_arena_calloc(&arena, 8 * size, sizeof *indices);
    if (arena.failed || work_size > INT32_MAX)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < size; j++)
        memcpy(a + j * size, z->data + j * z->stride, size * sizeof *a);
    if (LAPACKE_dgesdd_work(LAPACK_COL_MAJOR, 'O', n, n, a, n, values, nullptr, 1, vt, n, work,
                            (int)work_size, indices))
        return PL_FAIL(error, PURELIN_UNSOLVED, "the SVD did not converge");
    for (*rank = size; *rank; --*rank) {
        double rounding = 0;
        for (size_t j = 0; j < size; j++)
            rounding += fabs(vt[j * size + *rank - 1]);
        if (values[*rank - 1] > rounding)
            break;
    }
    return PURELIN_OK;
}

static void scale_inputs(const pl_solution *solution, qr_matrix *z, bool to_tolerances)
{
    for (size_t column = 0; column < solution->varying; column++) {
        size_t j = solution->order[column];
        /* Under a large ridge, the factorization's rounding error dominates. */
        double unit = fmax(solution->tolerances[j] * solution->scale[j], PL_ROUNDING);
        double factor = to_tolerances ? 1 / unit : unit;
        for (size_t i = 0; i < z->rows; i++)
            z->data[column * z->stride + i] *= factor;
    }
}

static purelin_status reveal_rank(pl_solution *solution, qr_matrix *z, bool always_svd,
                                  purelin_error *error)
{
    constexpr size_t BLOCK = 64;
    size_t n = solution->varying, size = solution->rank = pl_min(z->rows, n),
           work_size = BLOCK * (n + solution->k + 2 * BLOCK);
    if (size == 0)
        return PURELIN_OK;
    int *pivots = pl_arena_calloc(&solution->arena, n, sizeof *pivots);
    size_t *old_order = pl_arena_memdup(&solution->arena, solution->order, n, sizeof *old_order);
    double *reflectors = pl_arena_doubles(&solution->arena, size, 1),
           *work = pl_arena_doubles(&solution->arena, work_size, 1);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    scale_inputs(solution, z, true);
    int rows = (int)z->rows, stride = (int)z->stride;
    LAPACKE_dgeqp3_work(LAPACK_COL_MAJOR, rows, (int)n, z->data, stride, pivots, reflectors, work,
                        (int)work_size);
    LAPACKE_dormqr_work(LAPACK_COL_MAJOR, 'L', 'T', rows, (int)solution->k, (int)size, z->data,
                        stride, reflectors, z->data + n * z->stride, stride, work, (int)work_size);
    clear_reflectors(z, n);
    for (size_t j = 0; j < n; j++)
        solution->order[j] = old_order[pivots[j] - 1];
    bool needs_svd =
        always_svd ||
        pl_estimate_singular_range((pl_triangle){z->data, size, z->stride}, work, 1).min <=
            2 * sqrt((double)size);
    purelin_status status = needs_svd ? find_svd_rank(z, size, &solution->rank, error) : PURELIN_OK;
    scale_inputs(solution, z, false);
    solution->method = needs_svd ? "svd" : "qr";
    return status;
}

/* Keeps the old basis unless the new one confirms the rank. */
static purelin_status prefer_large_inputs(pl_solution *solution, qr_matrix *z, purelin_error *error)
{
    /* A pivot this many times its tolerance keeps the basis accurate enough for refinement. */
    constexpr double PIVOT_MARGIN = 1e3;
    size_t n = solution->varying, rank = 0;
    double min_scale = INFINITY, max_scale = 0, min_unit = INFINITY, max_unit = 0;
    for (size_t j = 0; j < n; j++) {
        double scale = pl_get_input_scale(solution, j),
               unit = solution->tolerances[solution->order[j]] * scale;
        min_scale = fmin(min_scale, scale);
        max_scale = fmax(max_scale, scale);
        min_unit = fmin(min_unit, unit);
        max_unit = fmax(max_unit, unit);
    }
    if (!pl_needs_null_vectors(solution) || solution->rank == n ||
        max_scale / min_scale * (max_unit / min_unit) < PL_MAX_NULL_ENTRY)
        return PURELIN_OK;
    size_t k = solution->k, size = (n + k) * z->stride,
           *positions = pl_arena_calloc(&solution->arena, solution->problem->m, sizeof *positions),
           *order = pl_arena_memdup(&solution->arena, solution->order, n, sizeof *order);
    double *cells = pl_arena_memdup(&solution->arena, z->data, size, sizeof *cells),
           *work = pl_arena_doubles(&solution->arena, pl_factor_qr_work(n, k), 1);
    pl_graded_matrix matrix = {
        cells, z->rows, n, 0, z->stride, order, solution->scale, solution->tolerances};
    if (solution->arena.failed || !pl_factor_graded(&matrix, PIVOT_MARGIN, &rank))
        return PL_NO_MEMORY(error);
    if (rank != solution->rank)
        return PURELIN_OK;
    /* Deflation changed the dependent columns, so the originals are factored in the new order. */
    for (size_t j = 0; j < n; j++)
        positions[solution->order[j]] = j;
    for (size_t j = 0; j < n; j++)
        memcpy(cells + j * z->stride, z->data + positions[order[j]] * z->stride,
               z->stride * sizeof *cells);
    memcpy(solution->order, order, n * sizeof *order);
    z->data = cells;
    pl_factor_qr(cells, z->rows, z->stride, n, k, work);
    clear_reflectors(z, n);
    return PURELIN_OK;
}

static void store_solutions(pl_solution *solution, qr_matrix *z)
{
    const pl_problem *problem = solution->problem;
    size_t rank = solution->rank, k = solution->k;
    pl_solve_triangular(solution->factor, PL_TRSV, z->data + rank * z->stride, solution->rhs_count,
                        z->stride);
    solution->contraction = 2 * pl_get_backward_error(solution) / solution->sigma.min;
    for (size_t p = 0; p < solution->rhs_count; p++) {
        const double *column = z->data + (p < k ? solution->varying + p : rank + p - k) * z->stride;
        pl_set_coefficients(solution, p, column);
        double residual =
            hypot(pl_norm(column + rank, z->rows - rank, 1), p < k ? z->residual_norms[p] : 0);
        solution->losses[p] = fmax(residual * residual - pl_get_penalty(solution, p), 0);
        solution->errors[p] = pl_get_stable_error(solution, p) + problem->moments->gram_error;
        solution->loss_errors[p] = pl_get_stable_loss_error(solution, p);
    }
}

purelin_status pl_solve_qr(pl_solution *solution, bool always_svd, purelin_error *error)
{
    purelin_status status = pl_solution_reset(solution, error);
    if (!status && solution->ridge > 0)
        status = pl_check_width(solution->varying, error);
    if (status)
        return status;
    qr_matrix z;
    size_t n = solution->rank = solution->varying, k = solution->k;
    double *work = pl_arena_doubles(&solution->arena, pl_factor_qr_work(n, k), 1);
    if (!build_matrix(solution, &z))
        return PL_NO_MEMORY(error);

    pl_blas_enter(
        pl_blas_threads(z.rows, pl_min(z.rows, n), n + k, solution->problem->execution.threads));
    bool full_rank = z.rows >= n;
    solution->method = "qr";
    if (full_rank) {
        pl_factor_qr(z.data, z.rows, z.stride, n, k, work);
        for (size_t c = 0; c < k; c++)
            z.residual_norms[c] =
                hypot(z.residual_norms[c], pl_norm(z.data + (n + c) * z.stride + n, z.rows - n, 1));
        z.rows = n;
        clear_reflectors(&z, n);
        solution->sigma = pl_estimate_singular_range((pl_triangle){z.data, n, z.stride}, work, 1);
        double rounding =
            pl_get_scaled_norm(solution, solution->tolerances, n) + PL_ROUNDING * sqrt((double)n);
        full_rank = !always_svd && solution->sigma.min > 2 * rounding;
    }
    if (!full_rank && !(status = reveal_rank(solution, &z, always_svd, error)))
        status = prefer_large_inputs(solution, &z, error);
    solution->factor = (pl_triangle){z.data, solution->rank, z.stride};
    if (!status && !full_rank)
        solution->sigma = pl_estimate_singular_range(solution->factor, work, 1);
    if (!status)
        status = pl_allocate_rhs(solution, error);
    if (!status)
        store_solutions(solution, &z);
    pl_blas_leave();
    return status;
}

purelin_status pl_solve_refined_qr(pl_solution *solution, bool always_svd, purelin_error *error)
{
    purelin_status status = pl_factor_problem(solution->problem, error);
    if (!status)
        status = pl_solve_qr(solution, always_svd, error);
    return status ? status : pl_refine(solution, error);
}
