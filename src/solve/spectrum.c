/* Tridiagonalizes X'X or F F' by DSYTRD, in 4 m^3 / 3 flops. The error is relative to the largest
 * eigenvalue, so graded_spectrum.c is the fallback for a condition number above 1e9. */
#include "solve/spectrum.h"

#include <cblas.h>
#include <lapacke.h>

#include "runtime/blas.h"
#include "util/matrix.h"

/* Eigenvalues below this fraction of the largest have too few correct digits. */
constexpr double MIN_EIGENVALUE_RATIO = 1e-9;

static bool needs_rows_of_u(const pl_problem *problem)
{
    return problem->options->ridge_choice == PURELIN_RIDGE_LOO;
}

static bool can_interpolate(const pl_problem *problem, size_t directions)
{
    return directions >= pl_count_free_rows(problem) + problem->constraints.count;
}

/* `values` and `indices` are workspace, of 5 `size` entries each. */
static purelin_status find_eigenvalue_range(size_t size, pl_spectrum *spectrum, double *values,
                                            int *indices, purelin_error *error)
{
    int found = 0, blocks = 0;
    for (int end = 0; end < 2; end++) {
        int index = end ? (int)size : 1;
        if (LAPACKE_dstebz_work('I', 'E', (int)size, 0, 0, index, index, 0, spectrum->diagonal,
                                spectrum->offdiagonal, &found, &blocks, values, indices,
                                indices + size, values + size, indices + 2 * size))
            return PL_SPECTRUM_FAILED(error);
        *(end ? &spectrum->max : &spectrum->min) = values[0];
    }
    return PURELIN_OK;
}

/* Reduces a symmetric matrix, given by its upper triangle, to Q T Q'. It leaves T in the spectrum,
 * multiplies the projections by Q', and overwrites the matrix with Q where that is needed. The
 * count stays 0 if the eigenvalues are too far apart. */
static purelin_status tridiagonalize(const pl_problem *problem, pl_triangle a,
                                     pl_spectrum *spectrum, purelin_error *error)
{
    constexpr int BLOCK = 64;
    int n = (int)a.size, k = (int)problem->k, stride = (int)a.stride,
        work_size = BLOCK * (n + k + 2 * BLOCK);
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *reflectors = pl_arena_doubles(&arena, a.size + (size_t)work_size, 1);
    int *indices = pl_arena_calloc(&arena, 5 * a.size, sizeof *indices);
    if (arena.failed)
        return PL_NO_MEMORY(error);
    /* Near a norm of 1, LAPACK's squares neither overflow nor underflow. Its code for the lower
     * triangle is the faster. */
    double max_diagonal = 0, *work = reflectors + a.size;
    for (size_t j = 0; j < a.size; j++)
        max_diagonal = pl_fmax(a.data[j * (a.stride + 1)], max_diagonal);
    double scale = pl_unit_scale(max_diagonal);
    for (size_t j = 0; j < a.size; j++)
        for (size_t i = 0; i <= j; i++)
            a.data[i * a.stride + j] = a.data[j * a.stride + i] * scale;
    pl_blas_enter(pl_blas_threads(a.size, a.size, 2 * a.size, problem->execution.threads));
    LAPACKE_dsytrd_work(LAPACK_COL_MAJOR, 'L', n, a.data, stride, spectrum->diagonal,
                        spectrum->offdiagonal, reflectors, work, work_size);
    purelin_status status = find_eigenvalue_range(a.size, spectrum, work, indices, error);
    spectrum->count = !status && spectrum->min > MIN_EIGENVALUE_RATIO * spectrum->max ? a.size : 0;
    spectrum->leverage_error = PL_ROUNDING * spectrum->max / spectrum->min;
    if (spectrum->count)
        LAPACKE_dormtr_work(LAPACK_COL_MAJOR, 'L', 'L', 'T', n, k, a.data, stride, reflectors,
                            spectrum->projections, n, work, k < PL_PAD ? k : work_size);
    if (spectrum->count && needs_rows_of_u(problem))
        LAPACKE_dorgtr_work(LAPACK_COL_MAJOR, 'L', n, a.data, stride, reflectors, work, work_size);
    pl_blas_leave();
    spectrum->offdiagonal[a.size - 1] = 0;
    for (size_t j = 0; j < a.size; j++) {
        spectrum->diagonal[j] /= scale;
        spectrum->offdiagonal[j] /= scale;
    }
    spectrum->min /= scale;
    spectrum->max /= scale;
    return status;
}

/* Overwrites T with B, where T = B'B and B is upper bidiagonal. */
static void factor_tridiagonal(pl_spectrum *spectrum)
{
    for (size_t j = 0; j < spectrum->count; j++) {
        spectrum->diagonal[j] =
            sqrt(spectrum->diagonal[j] -
                 (j ? spectrum->offdiagonal[j - 1] * spectrum->offdiagonal[j - 1] : 0));
        spectrum->offdiagonal[j] /= spectrum->diagonal[j];
    }
}

/* Solves B'x = b in place, where each of the `count` entries of b is a row of `width` numbers. */
static void solve_bidiagonal(const pl_spectrum *factor, double *rows, size_t width)
{
    for (size_t j = 0; j < factor->count; j++) {
        double *row = rows + j * width, inverse = 1 / factor->diagonal[j],
               offdiagonal = j ? factor->offdiagonal[j - 1] : 0;
        const double *previous = j ? row - width : row;
        for (size_t i = 0; i < width; i++)
            row[i] = (row[i] - offdiagonal * previous[i]) * inverse;
    }
}

/* Whether a difference of sums resolves an output's loss. Its error grows with |w| = |B^-1 U'y|. */
static bool resolves_loss(const pl_spectrum *factor, size_t c, double total)
{
    double weight = 0, squares = 0;
    for (size_t j = factor->count; j--;) {
        weight = (factor->projections[c * factor->count + j] - factor->offdiagonal[j] * weight) /
                 factor->diagonal[j];
        squares += weight * weight;
    }
    return PL_ROUNDING * (total + factor->max * squares) <=
           PL_LOSS_TOLERANCE * factor->residual_squares[c];
}

/* X'X = Q B'B Q', so U = X Q B^-1 and S = B B'. */
static purelin_status reduce_gram(const pl_problem *problem, pl_spectrum *spectrum,
                                  purelin_error *error)
{
    const pl_moments *moments = problem->moments;
    size_t m = problem->m, k = problem->k;
    for (size_t j = 0; j < m + k; j++)
        memcpy(j < m ? spectrum->vectors + j * m : spectrum->projections + (j - m) * m,
               moments->gram.data + pl_get_gram_offset(moments, 0, j),
               pl_min(j + 1, m) * sizeof(double));
    purelin_status status =
        tridiagonalize(problem, (pl_triangle){spectrum->vectors, m, m}, spectrum, error);
    if (!spectrum->count)
        return status;
    factor_tridiagonal(spectrum);
    if (needs_rows_of_u(problem))
        solve_bidiagonal(spectrum, spectrum->vectors, m);
    bool resolved = true;
    for (size_t c = 0; c < k; c++) {
        double total = pow(problem->norms[m + c], 2);
        solve_bidiagonal(spectrum, spectrum->projections + c * m, 1);
        spectrum->residual_squares[c] =
            pl_fmax(total - pow(pl_norm(spectrum->projections + c * m, m, 1), 2), 0);
        resolved &= can_interpolate(problem, m) || resolves_loss(spectrum, c, total);
    }
    spectrum->count = resolved ? m : 0;
    for (size_t j = 0; j < m; j++) {
        spectrum->diagonal[j] = spectrum->diagonal[j] * spectrum->diagonal[j] +
                                spectrum->offdiagonal[j] * spectrum->offdiagonal[j];
        spectrum->offdiagonal[j] *= j + 1 < m ? spectrum->diagonal[j + 1] : 0;
    }
    return PURELIN_OK;
}

/* The vectors S^-1 Q'F, where Q has a column for each row of F. */
static void form_vectors(const pl_problem *problem, pl_triangle q, pl_spectrum *spectrum,
                         double *work)
{
    int n = (int)q.size;
    memcpy(work, spectrum->diagonal, q.size * sizeof *work);
    memcpy(work + q.size, spectrum->offdiagonal, q.size * sizeof *work);
    cblas_dimatcopy(CblasColMajor, CblasTrans, n, n, 1, q.data, (int)q.stride, (int)q.stride);
    pl_blas_enter(pl_blas_threads(q.size, q.size, problem->m, problem->execution.threads));
    LAPACKE_dptsv_work(LAPACK_COL_MAJOR, n, n, work, work + q.size, q.data, (int)q.stride);
    cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, (int)problem->m, n, n, 1,
                problem->moments->rows.data, (int)pl_get_row_stride(problem->moments), q.data,
                (int)q.stride, 0, spectrum->vectors, (int)problem->m);
    pl_blas_leave();
}

/* F = T X for a plain array, with a known T. Appending the rows of the identity gives T, and so U
 * without another pass over X. */
static purelin_status form_coordinates(pl_arena *arena, const pl_problem *problem,
                                       const purelin_data *data, pl_triangle q,
                                       pl_spectrum *spectrum, purelin_error *error)
{
    size_t n = data->x.rows;
    double *identity = pl_arena_zeros(arena, n, n),
           *weights = pl_arena_doubles(arena, n + PL_PAD, 1);
    if (arena->failed)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < n; i++)
        identity[i * n + i] = weights[i] = 1;
    if (data->row_weights.data)
        pl_get_kernel()->pack(&data->row_weights, (pl_affine_transform){}, weights, n);
    [[gnu::cleanup(pl_moments_free)]] pl_moments transform = {};
    pl_block block = {.x = pl_row_major(identity, n, n, n), .y = {.rows = n}, .weights = weights};
    purelin_status status = pl_moments_init(&transform, n, 0, PL_GRAM, error);
    if (!status)
        status = pl_append_rows(&transform, &block, &problem->execution, error);
    if (!status && problem->options->no_bias)
        status = pl_moments_uncenter(&transform, error);
    if (status)
        return status;
    spectrum->coordinates = identity;
    pl_blas_enter(pl_blas_threads(n, n, n, problem->execution.threads));
    cblas_dgemm(CblasColMajor, CblasTrans, CblasTrans, (int)q.size, (int)n, (int)q.size, 1, q.data,
                (int)q.stride, transform.rows.data, (int)pl_get_row_stride(&transform), 0,
                spectrum->coordinates, (int)q.size);
    pl_blas_leave();
    for (size_t i = 0; data->row_weights.data && i < n; i++)
        for (size_t j = 0; weights[i] > 0 && j < q.size; j++)
            spectrum->coordinates[i * q.size + j] /= weights[i];
    return PURELIN_OK;
}

/* Gets the matrices, if their rows were appended to F as one block. */
static bool get_single_block(const pl_problem *problem, purelin_data *data)
{
    return problem->reader && pl_get_plain_matrices(problem->reader, data) && !data->has_missing &&
           pl_is_float(data->x.type) && pl_is_float(data->y.type) &&
           pl_is_float(data->row_weights.type) && data->x.rows <= problem->m &&
           data->x.rows <= 2 * problem->rows;
}

/* F F' = Q S Q', and Q is U for the rows of F. */
static purelin_status reduce_row_products(pl_arena *result_arena, pl_problem *problem,
                                          pl_spectrum *spectrum, purelin_error *error)
{
    const pl_moments *moments = problem->moments;
    size_t m = problem->m, k = problem->k, count = moments->row_count;
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < k; c++)
            spectrum->projections[c * count + i] = pl_get_row(moments, i)[m + c];
    for (size_t c = 0; c < k; c++)
        spectrum->residual_squares[c] = moments->residual_norms[c] * moments->residual_norms[c];
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_triangle q;
    purelin_status status = pl_copy_row_products(problem, &arena, 2, &q, error);
    if (!status && pl_square_in_range(q.data[0]))
        status = tridiagonalize(problem, q, spectrum, error);
    if (!spectrum->count || !needs_rows_of_u(problem))
        return status;
    purelin_data data;
    if (get_single_block(problem, &data))
        return form_coordinates(result_arena, problem, &data, q, spectrum, error);
    form_vectors(problem, q, spectrum, q.data + count * q.stride);
    return PURELIN_OK;
}

purelin_status pl_find_spectrum(pl_arena *arena, pl_problem *problem, bool exact,
                                pl_spectrum *spectrum, purelin_error *error)
{
    const pl_moments *moments = problem->moments;
    size_t m = problem->m, k = problem->k,
           capacity =
               pl_max(moments->row_count, pl_min(m, problem->rows + problem->constraints.count));
    capacity = moments->has_gram ? m : capacity;
    *spectrum = (pl_spectrum){.diagonal = pl_arena_doubles(arena, capacity, 1),
                              .offdiagonal = pl_arena_doubles(arena, capacity, 1),
                              .projections = pl_arena_doubles(arena, k, capacity),
                              .residual_squares = pl_arena_zeros(arena, k, 1),
                              .vectors = pl_arena_doubles(arena, capacity, m)};
    purelin_status status = arena->failed ? PL_NO_MEMORY(error) : PURELIN_OK;
    if (!status && !exact && moments->has_gram && m)
        status = reduce_gram(problem, spectrum, error);
    else if (!status && !exact && pl_is_underdetermined(problem))
        status = reduce_row_products(arena, problem, spectrum, error);
    if (!status && !spectrum->count)
        status = pl_find_graded_spectrum(arena, problem, exact, spectrum, error);
    spectrum->interpolates = can_interpolate(problem, spectrum->count);
    if (!status && spectrum->interpolates)
        memset(spectrum->residual_squares, 0, k * sizeof(double));
    return status;
}
