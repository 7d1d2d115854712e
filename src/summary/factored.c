/* The QR form of the moments, and the test that decides when it is needed. Householder QR takes 2 n
 * m^2 flops and loses log10 cond(X) digits; the Gram matrix takes half and loses double. */
#include <lapacke.h>

#include "linalg/triangular.h"
#include "runtime/blas.h"
#include "summary/moments.h"
#include "util/accuracy.h"
#include "util/matrix.h"
#include "util/norm.h"

/* [A B] with the inputs scaled to norms near 1, and the rest of the working memory. */
typedef struct {
    double *a, *b, *scale, *work;
    size_t stride;
} scaled_gram;

PL_VECTORIZED static bool scale_gram(pl_moments *moments, const double *gram, scaled_gram *system)
{
    size_t m = moments->m, k = moments->k, stride = pl_get_gram_stride(moments);
    double *a = pl_buffer_reserve(&moments->work, m + k + 4, stride, 0);
    if (!a)
        return false;
    *system =
        (scaled_gram){a, a + m * stride, a + (m + k) * stride, a + (m + k + 1) * stride, stride};
    for (size_t j = 0; j < m; j++)
        system->scale[j] = pl_unit_scale(sqrt(gram[j * stride + j]));
    for (size_t j = 0; j < m + k; j++) {
        size_t height = pl_min(j + 1, m);
        double column_scale = j < m ? system->scale[j] : 1;
#pragma omp simd
        for (size_t i = 0; i < height; i++)
            a[j * stride + i] = gram[j * stride + i] * system->scale[i] * column_scale;
    }
    return true;
}

static size_t get_factor_threads(const pl_moments *moments, const pl_execution_context *execution)
{
    return pl_blas_threads(moments->m, moments->m, moments->m + moments->k, execution->threads);
}

static double estimate_gram_error(pl_singular_range sigma)
{
    double condition = sigma.max / sigma.min;
    return PL_ROUNDING * condition * condition;
}

/* `loss` was computed by subtraction from the target's sum of squares. */
static bool is_loss_accurate(double total, double loss)
{
    return 4 * PL_ROUNDING * total <= PL_LOSS_TOLERANCE * loss;
}

/* A sufficient O(m) test, by the lower bounds. With a unit diagonal, no eigenvalue exceeds m. */
static bool is_proven_by_bounds(const pl_moments *moments, const double *gram)
{
    size_t m = moments->m;
    double input_ratio = PL_ROUNDING * (double)m / PL_WEIGHT_TOLERANCE,
           target_ratio = 4 * PL_ROUNDING / PL_LOSS_TOLERANCE;
    for (size_t j = 0; j < m + moments->k; j++)
        if (!((j < m ? input_ratio : target_ratio) * gram[pl_get_gram_offset(moments, j, j)] <=
              moments->lower_bounds[j]))
            return false;
    return true;
}

purelin_status pl_check_gram(pl_moments *moments, const double *gram,
                             const pl_execution_context *execution, bool *is_accurate,
                             purelin_error *error)
{
    size_t m = moments->m, k = moments->k;
    *is_accurate = is_proven_by_bounds(moments, gram);
    if (*is_accurate)
        return PURELIN_OK;
    scaled_gram system;
    if (!scale_gram(moments, gram, &system))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < m; j++)
        if (system.a[j * system.stride + j] == 0)
            system.a[j * system.stride + j] = 1; /* constant so far: its sums are exact */
    pl_triangle factor = {system.a, m, system.stride};
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    bool is_definite =
        pl_solve_positive_definite((pl_system){factor, system.b, k, execution->threads}, &arena);
    if (arena.failed)
        return PL_NO_MEMORY(error);
    pl_singular_range sigma =
        is_definite ? pl_estimate_singular_range(factor, system.work, execution->threads)
                    : (pl_singular_range){0, 1};
    *is_accurate = estimate_gram_error(sigma) <= PL_WEIGHT_TOLERANCE;
    for (size_t j = 0; j < m; j++)
        moments->lower_bounds[j] =
            gram[pl_get_gram_offset(moments, j, j)] > 0 ? pow(sigma.min / system.scale[j], 2) : 0;
    for (size_t c = 0; *is_accurate && c < k; c++) {
        const double *w = system.b + c * system.stride,
                     *b = gram + pl_get_gram_offset(moments, 0, m + c);
        double total = gram[pl_get_gram_offset(moments, m + c, m + c)],
               loss = total + moments->residual_norms[c] * moments->residual_norms[c];
#pragma omp simd reduction(+ : loss)
        for (size_t i = 0; i < m; i++)
            loss -= w[i] * system.scale[i] * b[i];
        *is_accurate = is_loss_accurate(total, loss);
        moments->lower_bounds[m + c] = loss;
    }
    if (!*is_accurate)
        memset(moments->lower_bounds, 0, (m + k) * sizeof(double));
    return PURELIN_OK;
}

/* Whether the combination of the inputs, with coefficients of 0, 1 and -1, is exactly the same in
 * every row of positive weight. */
static bool is_constant_combination(const pl_block *block, const double *signs)
{
    pl_sparse_rows rows = block->sparse;
    double constant = NAN;
    for (size_t i = 0; i < rows.rows; i++) {
        if (block->weights && block->weights[i] == 0)
            continue;
        pl_dd sum = {};
        for (size_t p = rows.offsets[i]; p < rows.offsets[i + 1] && sum.low == 0; p++)
            sum = pl_two_sum(sum.high, signs[rows.columns[p]] * rows.values[p]);
        constant = isnan(constant) ? sum.high : constant;
        if (sum.low != 0 || sum.high != constant)
            return false;
    }
    return true;
}

/* Whether the input at `column` of the pivot order is a constant plus a signed sum of the leading
 * ones. If so, its column of the factor becomes that sum, which removes the Gram matrix's error
 * from the null vector. */
static bool confirm_dependence(const pl_block *block, const scaled_gram *system, size_t m,
                               pl_triangle factor, const int *order, size_t column)
{
    size_t input = (size_t)order[column] - 1, rank = factor.size;
    double *r = system->a + column * system->stride, *low = system->work,
           *signs = memset(low + system->stride, 0, m * sizeof *signs);
    pl_solve_triangular(factor, PL_TRSV, r, 1, system->stride);
    for (size_t i = 0; i < rank; i++) {
        double coefficient = r[i] * system->scale[order[i] - 1] / system->scale[input];
        signs[order[i] - 1] = (coefficient > 0.5) - (coefficient < -0.5);
        r[i] = low[i] = 0;
    }
    signs[input] = -1;
    for (size_t j = 0; j < rank; j++) {
        double multiplier =
            signs[order[j] - 1] * system->scale[input] / system->scale[order[j] - 1];
        for (size_t i = 0; multiplier != 0 && i <= j; i++) {
            pl_dd sum = pl_two_sum(r[i], multiplier * system->a[j * system->stride + i]);
            r[i] = sum.high;
            low[i] += sum.low;
        }
    }
    for (size_t i = 0; i < rank; i++)
        r[i] += low[i];
    return is_constant_combination(block, signs);
}

/* Appends rows with the moments of the Gram matrix, by pivoted Cholesky (DPSTRF), which stops at
 * constant and dependent columns. `block` is nullptr, or has the matrix's sparse rows. */
static purelin_status convert_gram_to_rows(pl_moments *moments, const pl_block *block,
                                           const pl_execution_context *execution,
                                           purelin_error *error)
{
    size_t m = moments->m, k = moments->k;
    scaled_gram system;
    purelin_status status = pl_reserve_rows(moments, m, error);
    if (status || !scale_gram(moments, moments->gram.data, &system))
        return status ? status : PL_NO_MEMORY(error);
    int *order = (int *)(system.work + 2 * system.stride), found = 0;
    pl_blas_enter(get_factor_threads(moments, execution));
    LAPACKE_dpstrf_work(LAPACK_COL_MAJOR, 'U', (int)m, system.a, (int)system.stride, order, &found,
                        block ? PL_ROUNDING / PL_WEIGHT_TOLERANCE : PL_ROUNDING, system.work);
    size_t rank = (size_t)found;
    for (size_t c = 0; c < k; c++)
        for (size_t i = 0; i < rank; i++)
            system.b[c * system.stride + i] =
                pl_get_gram(moments, (size_t)order[i] - 1, m + c) * system.scale[order[i] - 1];
    pl_triangle factor = {system.a, rank, system.stride};
    pl_solve_triangular(factor, PL_TRSV_TRANSPOSED, system.b, k, system.stride);
    bool is_resolved = true; /* each input past the rank is constant or confirmed dependent */
    for (size_t j = rank; is_resolved && j < m; j++)
        is_resolved = !(pl_get_gram(moments, (size_t)order[j] - 1, (size_t)order[j] - 1) > 0) ||
                      (block && confirm_dependence(block, &system, m, factor, order, j));
    double relative_error =
        is_resolved ? estimate_gram_error(pl_estimate_singular_range(factor, system.work, 1)) : 1;
    moments->gram_error = fmax(moments->gram_error, relative_error);
    pl_blas_leave();

    for (size_t i = 0; i < rank; i++) {
        double *row = pl_get_row(moments, moments->row_count++);
        for (size_t j = 0; j < m; j++)
            row[order[j] - 1] =
                j < i ? 0 : system.a[j * system.stride + i] / system.scale[order[j] - 1];
        for (size_t c = 0; c < k; c++)
            row[m + c] = system.b[c * system.stride + i];
    }
    for (size_t c = 0; c < k; c++) {
        double explained = pl_norm(system.b + c * system.stride, rank, 1);
        double loss = fmax(pl_get_gram(moments, m + c, m + c) - explained * explained, 0);
        moments->residual_norms[c] = hypot(moments->residual_norms[c], sqrt(loss));
    }
    moments->has_gram = false;
    pl_buffer_free(&moments->gram);
    pl_buffer_free(&moments->compensation);
    pl_buffer_free(&moments->block_gram);
    return PURELIN_OK;
}

purelin_status pl_factor_block_moments(pl_moments *moments, const pl_block *block,
                                       const pl_execution_context *execution, bool *is_accurate,
                                       purelin_error *error)
{
    size_t k = moments->k;
    const double *totals =
        memcpy(moments->block_mean, moments->gram.data + pl_get_squares_offset(moments),
               k * sizeof(double));
    purelin_status status = convert_gram_to_rows(moments, block, execution, error);
    *is_accurate = !status && moments->gram_error <= PL_WEIGHT_TOLERANCE;
    for (size_t c = 0; c < k; c++)
        *is_accurate &= is_loss_accurate(totals[c], pow(moments->residual_norms[c], 2));
    return status;
}

purelin_status pl_factor_moments(pl_moments *moments, const pl_execution_context *execution,
                                 purelin_error *error)
{
    purelin_status status =
        moments->has_gram ? convert_gram_to_rows(moments, nullptr, execution, error) : PURELIN_OK;
    size_t m = moments->m, k = moments->k, rows = moments->row_count;
    if (status || rows <= m)
        return status;
    size_t stride = pl_round_up(rows, PL_PAD) | PL_PAD;
    double *columns =
        pl_buffer_reserve(&moments->work, (m + k) * stride + pl_factor_qr_work(m, k), 1, 0);
    if (!columns)
        return PL_NO_MEMORY(error);
    purelin_matrix buffered =
        pl_row_major(moments->rows.data, rows, m + k, pl_get_row_stride(moments));
    pl_get_kernel()->pack(&buffered, (pl_affine_transform){}, columns, stride);
    pl_blas_enter(get_factor_threads(moments, execution));
    pl_factor_qr(columns, rows, stride, m, k, columns + (m + k) * stride);
    pl_blas_leave();

    purelin_matrix top = pl_row_major(columns, m + k, m, stride);
    pl_get_kernel()->pack(&top, (pl_affine_transform){}, moments->rows.data,
                          pl_get_row_stride(moments));
    for (size_t i = 0; i < m; i++)
        memset(pl_get_row(moments, i), 0, i * sizeof(double));
    for (size_t c = 0; c < k; c++)
        moments->residual_norms[c] =
            hypot(moments->residual_norms[c], pl_norm(columns + (m + c) * stride + m, rows - m, 1));
    moments->row_count = m;
    return PURELIN_OK;
}
