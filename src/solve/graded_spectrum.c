/* The spectrum of dependent or badly scaled inputs. A penalty acts on unscaled weights, so the
 * small singular values need high relative accuracy.
 *
 * Graded QR gives X = Q M, where M is a well-conditioned matrix with decreasing row scales.
 * One-sided Jacobi (DGESVJ; O(m^3) a sweep, and may not converge) gives M = V Sigma Z'. U = Q V. */
#include <cblas.h>
#include <lapacke.h>

#include "linalg/graded_qr.h"
#include "runtime/blas.h"
#include "solve/methods.h"
#include "solve/spectrum.h"

/* Up to this ratio of singular values, the faster SVD by divide and conquer is accurate enough;
 * rows of leverage 1 also need the small entries of V. */
constexpr double MAX_UNGRADED_RATIO = 1e7;
constexpr double MAX_EXACT_RATIO = 1e4;

/* Factors the scaled [X Y]. False if allocation fails. */
static bool factor_moments(pl_arena *arena, const pl_problem *problem, const pl_moments *moments,
                           pl_graded_matrix *matrix, size_t *rank)
{
    size_t m = problem->m, k = problem->k, rows = moments->row_count, stride = pl_max(rows, 1),
           *order = pl_arena_calloc(arena, m, sizeof *order);
    double *scale = pl_arena_doubles(arena, m, 1), *cells = pl_arena_doubles(arena, m + k, stride);
    if (arena->failed)
        return false;
    for (size_t j = 0; j < m; j++) {
        order[j] = j;
        scale[j] = pl_unit_scale(problem->norms[j]);
    }
    for (size_t j = 0; j < m + k; j++)
        for (size_t i = 0; i < rows; i++)
            cells[j * stride + i] = pl_get_row(moments, i)[j] * (j < m ? scale[j] : 1);
    *matrix = (pl_graded_matrix){cells, rows, m, k, stride, order, scale, problem->noise};
    return pl_factor_graded(matrix, 1, rank);
}

/* Writes the singular values of M to the spectrum's diagonal, and V to its rotation. */
static purelin_status compute_svd(const pl_graded_matrix *matrix, pl_spectrum *spectrum,
                                  purelin_error *error)
{
    double *values = spectrum->diagonal, *rotation = spectrum->rotation;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t rank = spectrum->count, m = matrix->columns, work_size = 5 * rank * rank + 256 * rank;
    double *transpose = pl_arena_doubles(&arena, rank, m),
           *work = pl_arena_doubles(&arena, work_size, 1), min_pivot = INFINITY, max_pivot = 0;
    int *indices = pl_arena_calloc(&arena, 8 * rank, sizeof *indices), n = (int)rank, failed = 0;
    if (arena.failed || work_size > INT32_MAX)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < rank; i++)
        for (size_t j = 0; j < m; j++)
            transpose[i * m + j] =
                matrix->data[j * matrix->stride + i] / matrix->scale[matrix->order[j]];
    pl_factor_qr(transpose, m, m, rank, 0, work);
    for (size_t i = 0; i < rank; i++) {
        memset(transpose + i * m + i + 1, 0, (rank - i - 1) * sizeof *transpose);
        min_pivot = fmin(min_pivot, fabs(transpose[i * m + i]));
        max_pivot = fmax(max_pivot, fabs(transpose[i * m + i]));
    }
    if (max_pivot > (spectrum->exact ? MAX_EXACT_RATIO : MAX_UNGRADED_RATIO) * min_pivot) {
        failed = LAPACKE_dgesvj_work(LAPACK_COL_MAJOR, 'U', 'U', 'V', n, n, transpose, (int)m,
                                     values, 0, rotation, n, work, (int)work_size);
        cblas_dscal(n, work[0], values, 1);
    } else {
        failed = LAPACKE_dgesdd_work(LAPACK_COL_MAJOR, 'O', n, n, transpose, (int)m, values,
                                     nullptr, 1, rotation, n, work, (int)work_size, indices);
        cblas_dimatcopy(CblasColMajor, CblasTrans, n, n, 1, rotation, n, n);
    }
    return failed ? PL_SPECTRUM_FAILED(error) : PURELIN_OK;
}

/* Computes the vectors R^-1 V, and the eigenvalue range of the directions that are not null. */
static bool find_vectors(const pl_problem *problem, const pl_graded_matrix *matrix,
                         pl_spectrum *spectrum)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t rank = spectrum->count, m = problem->m;
    double *solved = pl_arena_memdup(&arena, spectrum->rotation, rank * rank, sizeof *solved),
           power_rounding = 0;
    if (!solved)
        return false;
    pl_triangle basis = {matrix->data, rank, matrix->stride};
    pl_solve_triangular(basis, PL_TRSV, solved, rank, rank);
    memset(spectrum->vectors, 0, rank * m * sizeof *spectrum->vectors);
    spectrum->min = INFINITY;
    for (size_t d = 0; d < rank; d++) {
        double rounding = 0;
        for (size_t i = 0; i < rank; i++) {
            size_t j = matrix->order[i];
            spectrum->vectors[d * m + j] = solved[d * rank + i] * matrix->scale[j];
            rounding += fabs(spectrum->vectors[d * m + j]) * problem->tolerances[j];
        }
        spectrum->max = fmax(spectrum->max, spectrum->diagonal[d]);
        spectrum->min = fmin(spectrum->min, rounding < 1 ? spectrum->diagonal[d] : INFINITY);
        power_rounding += problem->power_errors[matrix->order[d]] * matrix->scale[matrix->order[d]];
    }
    spectrum->min = fmin(spectrum->min, spectrum->max);
    pl_singular_range values = pl_estimate_singular_range(basis, solved, 1);
    spectrum->leverage_error += (PL_ROUNDING * values.max + power_rounding) / values.min;
    for (size_t i = 0; i < rank; i++)
        spectrum->coordinate_errors[i] =
            PL_ROUNDING * values.max / fabs(matrix->data[i * matrix->stride + i]);
    return true;
}

static purelin_status fill_spectrum(pl_arena *arena, const pl_problem *problem,
                                    const pl_moments *moments, pl_spectrum *spectrum,
                                    purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena matrix_arena = {};
    pl_graded_matrix matrix;
    if (!factor_moments(&matrix_arena, problem, moments, &matrix, &spectrum->count))
        return PL_NO_MEMORY(error);
    size_t rank = spectrum->count, k = matrix.extra;
    const double *targets = matrix.data + matrix.columns * matrix.stride;
    for (size_t c = 0; c < k; c++) {
        double norm = pl_norm(targets + c * matrix.stride + rank, matrix.rows - rank, 1);
        spectrum->residual_squares[c] = pow(hypot(moments->residual_norms[c], norm), 2);
    }
    spectrum->leverage_error = moments->gram_error + PL_ROUNDING;
    spectrum->min = spectrum->max = 0;
    spectrum->rotation = pl_arena_doubles(arena, rank, rank);
    spectrum->coordinate_errors = pl_arena_doubles(arena, rank, 1);
    if (!spectrum->rotation || !spectrum->coordinate_errors)
        return PL_NO_MEMORY(error);
    if (!rank)
        return PURELIN_OK;
    purelin_status status = compute_svd(&matrix, spectrum, error);
    if (status)
        return status;
    for (size_t d = 0; d < rank; d++) {
        spectrum->diagonal[d] *= spectrum->diagonal[d];
        spectrum->offdiagonal[d] = 0;
    }
    cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, (int)rank, (int)k, (int)rank, 1,
                spectrum->rotation, (int)rank, targets, (int)matrix.stride, 0,
                spectrum->projections, (int)rank);
    return find_vectors(problem, &matrix, spectrum) ? PURELIN_OK : PL_NO_MEMORY(error);
}

purelin_status pl_find_graded_spectrum(pl_arena *arena, pl_problem *problem, bool exact,
                                       pl_spectrum *spectrum, purelin_error *error)
{
    [[gnu::cleanup(pl_moments_free)]] pl_moments copy = {};
    const pl_moments *moments = problem->moments;
    purelin_status status = PURELIN_OK;
    if (moments->has_gram || moments->gram_error > 0) {
        status = pl_copy_factored(problem, exact ? 0 : PL_SCORE_TOLERANCE, &copy, error);
        moments = &copy;
    }
    spectrum->exact =
        moments->gram_error == 0 && problem->options->ridge_choice == PURELIN_RIDGE_LOO;
    size_t rows = moments->row_count;
    pl_blas_enter(pl_blas_threads(rows, rows, 8 * problem->m, problem->execution.threads));
    if (!status)
        status = fill_spectrum(arena, problem, moments, spectrum, error);
    pl_blas_leave();
    return status;
}
