/* The storage of the moments, and the operations that need no arithmetic on the Gram matrix. */
#include "summary/moments.h"

#include "runtime/blas.h"
#include "runtime/threads.h"
#include "util/limits.h"
#include "util/norm.h"

constexpr size_t ROW_COPIES = 2;  /* F, and its factor */
constexpr size_t GRAM_COPIES = 3; /* the Gram matrix, that of a block, and a factor */

purelin_status pl_check_size(size_t rows, size_t m, purelin_error *error)
{
    constexpr size_t MIN_CHECKED_CELLS = 1 << 22;
    size_t cells = pl_min(rows, m) * m;
    if (pl_min(rows, m) > PURELIN_MAX_SUMMARY_INPUTS)
        return PL_FAIL(
            error, PURELIN_TOO_LARGE,
            "%zu inputs are too many: with this many rows, or this solver, the limit is %d", m,
            PURELIN_MAX_SUMMARY_INPUTS);
    size_t bytes = (rows < m ? ROW_COPIES : GRAM_COPIES) * cells * sizeof(double);
    if (cells > MIN_CHECKED_CELLS && bytes > pl_get_memory_limit())
        return PL_FAIL(
            error, PURELIN_TOO_LARGE,
            "%zu inputs and this many rows need %zu MB of memory, more than this process may use",
            m, bytes / 1000000);
    return PURELIN_OK;
}

purelin_status pl_moments_init(pl_moments *moments, size_t m, size_t k, pl_accumulation_mode mode,
                               purelin_error *error)
{
    *moments = (pl_moments){.m = m, .k = k, .mode = mode, .min_weight = INFINITY};
    purelin_status status = pl_reserve_blas(error); /* every BLAS call works on moments */
    if (status)
        return status;
    moments->mean = pl_arena_doubles(&moments->arena, 6 * (m + k), 1);
    if (!moments->mean)
        return PL_NO_MEMORY(error);
    moments->mean_low = moments->mean + m + k;
    moments->residual_norms = moments->mean_low + m + k;
    moments->lower_bounds = moments->residual_norms + k;
    moments->excess_roundoff = moments->lower_bounds + m + k;
    moments->block_mean = moments->excess_roundoff + m;
    memset(moments->mean, 0, 4 * (m + k) * sizeof(double));
    return PURELIN_OK;
}

void pl_free_workspace(pl_moments *moments)
{
    pl_buffer_free(&moments->compensation);
    pl_buffer_free(&moments->block_gram);
    pl_buffer_free(&moments->work);
    if (moments->tile.data || moments->dense_columns.data) {
        pl_buffer_free(&moments->dense_columns);
        pl_buffer_free(&moments->tile);
    }
}

void pl_moments_free(pl_moments *moments)
{
    pl_arena_free(&moments->arena);
    pl_buffer_free(&moments->gram);
    pl_buffer_free(&moments->rows);
    pl_free_workspace(moments);
    *moments = (pl_moments){};
}

purelin_status pl_reserve_rows(pl_moments *moments, size_t extra_rows, purelin_error *error)
{
    size_t stride = pl_get_row_stride(moments), count = moments->row_count,
           capacity = moments->rows.size / stride;
    if (count + extra_rows > capacity &&
        !pl_buffer_reserve(&moments->rows, pl_max(count + extra_rows, count + count / 2), stride,
                           count * stride))
        return PL_NO_MEMORY(error);
    return PURELIN_OK;
}

void pl_merge_mean(pl_moments *moments, pl_dd weight, const double *high, const double *low)
{
    size_t columns = moments->m + moments->k;
    double *mean = moments->mean, *mean_low = moments->mean_low;
    double old_weight = moments->weight.high;
    moments->weight = pl_dd_add(moments->weight, weight);
    if (old_weight == 0) {
        memcpy(mean, high, columns * sizeof *mean);
        memcpy(mean_low, low, columns * sizeof *mean);
        return;
    }
    double *row = pl_get_row(moments, moments->row_count++);
    double new_fraction = weight.high / moments->weight.high,
           old_fraction = old_weight / moments->weight.high;
    double root =
        sqrt(new_fraction < old_fraction ? weight.high * old_fraction : old_weight * new_fraction);
    /* Updating from the heavier group keeps a light outlier's rounding error out of the mean. */
    const double *from = new_fraction <= old_fraction ? mean : high,
                 *from_low = new_fraction <= old_fraction ? mean_low : low;
    double step_size = new_fraction <= old_fraction ? new_fraction : -old_fraction;
#pragma omp simd
    for (size_t j = 0; j < columns; j++) {
        double step = (high[j] - mean[j]) + (low[j] - mean_low[j]);
        pl_dd updated = pl_two_sum(from[j], from_low[j] + step_size * step);
        row[j] = root * step;
        mean[j] = updated.high;
        mean_low[j] = updated.low;
    }
}

purelin_status pl_moments_uncenter(pl_moments *moments, purelin_error *error)
{
    purelin_status status = pl_reserve_rows(moments, 1, error);
    if (status)
        return status;
    double *row = pl_get_row(moments, moments->row_count++), root = sqrt(moments->weight.high);
    for (size_t j = 0; j < moments->m + moments->k; j++) {
        row[j] = root * moments->mean[j];
        moments->mean[j] = moments->mean_low[j] = 0;
    }
    return PURELIN_OK;
}

void pl_moments_encode_signs(pl_moments *moments)
{
    for (size_t c = 0, j = moments->m; c < moments->k; c++, j++) {
        pl_dd mean = pl_dd_add(pl_dd_scale(pl_get_mean(moments, j), 2), pl_dd_of(-1));
        moments->mean[j] = mean.high;
        moments->mean_low[j] = mean.low;
        moments->residual_norms[c] *= 2;
        for (size_t i = 0; i < moments->row_count; i++)
            pl_get_row(moments, i)[j] *= 2;
        for (size_t i = 0; moments->has_gram && i <= moments->m; i++)
            moments->gram.data[pl_get_gram_offset(moments, i < moments->m ? i : j, j)] *=
                i < moments->m ? 2 : 4;
    }
}

typedef struct {
    const pl_moments *moments;
    double *norms;
} norm_task;

PL_VECTORIZED static void compute_norm_range(const void *context, size_t first, size_t end)
{
    const pl_moments *moments = ((const norm_task *)context)->moments;
    double *norms = ((const norm_task *)context)->norms, min = 1, total = 0;
    memset(norms + first, 0, (end - first) * sizeof *norms);
    for (size_t j = first; moments->has_gram && j < end; j++)
        norms[j] = pl_fmax(pl_get_gram(moments, j, j), 0);
    if (moments->row_count)
        pl_get_kernel()->add_squares(pl_get_columns(moments, first, end), norms + first);
#pragma omp simd reduction(min : min) reduction(+ : total)
    for (size_t j = first; j < end; j++) {
        min = min < norms[j] ? min : norms[j];
        total += norms[j];
        norms[j] = sqrt(norms[j]);
    }
    if (!moments->row_count || (pl_square_in_range(min) && pl_square_in_range(total)))
        return;
    for (size_t j = first; j < end; j++)
        if (!pl_square_in_range(norms[j] * norms[j]))
            norms[j] =
                pl_norm(moments->rows.data + j, moments->row_count, pl_get_row_stride(moments));
}

void pl_compute_norms(const pl_moments *moments, double *norms, size_t threads)
{
    size_t m = moments->m;
    norm_task job = {moments, norms};
    pl_parallel_for(compute_norm_range, &job, m, 0,
                    pl_get_row_threads(moments->row_count, m, threads));
    compute_norm_range(&job, m, m + moments->k);
    for (size_t c = 0; c < moments->k; c++)
        if (moments->residual_norms[c] > 0)
            norms[m + c] = hypot(norms[m + c], moments->residual_norms[c]);
}

static void remap_gram(pl_moments *to, const pl_moments *from, const ptrdiff_t *indices)
{
    size_t unmoved = 0; /* the leading inputs that keep their indices */
    while (unmoved < pl_min(to->m, from->m) && indices[unmoved] == (ptrdiff_t)unmoved)
        unmoved++;
    memset(to->gram.data, 0, pl_get_gram_size(to) * sizeof(double));
    for (size_t j = 0; j < to->m + to->k; j++) {
        if (indices[j] < 0)
            continue;
        size_t copied = pl_min(j, unmoved);
        memcpy(to->gram.data + j * pl_get_gram_stride(to),
               from->gram.data + (size_t)indices[j] * pl_get_gram_stride(from),
               copied * sizeof(double));
        for (size_t i = copied; i < pl_min(j, to->m); i++)
            if (indices[i] >= 0)
                to->gram.data[pl_get_gram_offset(to, i, j)] =
                    pl_get_gram(from, (size_t)indices[i], (size_t)indices[j]);
        to->gram.data[pl_get_gram_offset(to, j, j)] =
            pl_get_gram(from, (size_t)indices[j], (size_t)indices[j]);
    }
}

static void remap_vector(double *to, size_t count, const double *from, const ptrdiff_t *indices,
                         ptrdiff_t offset)
{
    if (!indices)
        memcpy(to, from, count * sizeof *to);
    for (size_t j = 0; indices && j < count; j++)
        to[j] = indices[j] < 0 ? 0 : from[indices[j] - offset];
}

purelin_status pl_moments_remap(pl_moments *to, size_t m, size_t k, const pl_moments *from,
                                const ptrdiff_t *indices, purelin_error *error)
{
    purelin_status status = pl_moments_init(to, m, k, from->mode, error);
    if (!status)
        status = pl_reserve_rows(to, from->row_count, error);
    if (!status && from->has_gram)
        status = pl_check_width(m, error);
    if (!status && from->has_gram && !pl_buffer_reserve(&to->gram, pl_get_gram_size(to), 1, 0))
        status = PL_NO_MEMORY(error);
    if (status)
        return status;
    to->weight = from->weight;
    to->gram_error = from->gram_error;
    to->min_weight = from->min_weight;
    to->max_weight = from->max_weight;
    remap_vector(to->excess_roundoff, m, from->excess_roundoff, indices, 0);
    to->has_gram = from->has_gram;
    to->row_count = from->row_count;
    remap_vector(to->mean, m + k, from->mean, indices, 0);
    remap_vector(to->mean_low, m + k, from->mean_low, indices, 0);
    remap_vector(to->residual_norms, k, from->residual_norms, indices ? indices + m : nullptr,
                 (ptrdiff_t)from->m);
    if (!indices)
        memcpy(to->lower_bounds, from->lower_bounds, (m + k) * sizeof(double));
    for (size_t i = 0; i < from->row_count; i++)
        remap_vector(pl_get_row(to, i), m + k, pl_get_row(from, i), indices, 0);
    if (from->has_gram && indices)
        remap_gram(to, from, indices);
    else if (from->has_gram)
        memcpy(to->gram.data, from->gram.data, pl_get_gram_size(to) * sizeof(double));
    return PURELIN_OK;
}

purelin_status pl_resize_outputs(pl_moments *moments, size_t k, purelin_error *error)
{
    size_t m = moments->m;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    ptrdiff_t *indices = pl_arena_calloc(&arena, m + k, sizeof *indices);
    if (!indices)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < m + k; j++)
        indices[j] = j < m + moments->k ? (ptrdiff_t)j : -1;
    pl_moments resized;
    purelin_status status = pl_moments_remap(&resized, m, k, moments, indices, error);
    pl_moments_free(status ? &resized : moments);
    if (!status)
        *moments = resized;
    return status;
}

size_t pl_get_row_threads(size_t rows, size_t m, size_t threads)
{
    constexpr size_t FLOPS_PER_CELL = 128; /* to reflect it, and to read it again */
    return pl_threads_for_shared_data((double)(rows * m) * (double)(FLOPS_PER_CELL + rows),
                                      threads);
}
