/* Adds rows to the moments: large blocks to the Gram matrix, and others to F in groups. With d_i a
 * row minus the heaviest row (the anchor), the Householder reflection that maps sqrt(s) to the
 * anchor's axis centers a group in O(m) flops a row, and leaves one row fewer:
 *
 *     sqrt(s_i) (d_i - mean(d) / (1 + sqrt(s_anchor / sum s))) */
#include "runtime/threads.h"
#include "summary/moments.h"
#include "util/matrix.h"
#include "util/norm.h"

constexpr size_t BUFFER_CELLS = 1 << 16; /* F is reduced when it outgrows the cache, */
constexpr size_t MIN_BUFFER_ROWS = 256;  /* and has enough rows for a condition estimate */
constexpr size_t MIN_BLOCK_ROWS = 32;    /* smaller blocks are buffered: a Gram update is O(m^2) */
constexpr size_t CUDA_BUFFER_CELLS = 1 << 21; /* amortizes a transfer to the GPU */
constexpr size_t MAX_DUMMY_CLASSES = 10;      /* so few dummies cost less than a sum by class */
/* A densified slice stays in the cache, but has enough rows to amortize a Gram update. */
constexpr size_t SLICE_CELLS = 1 << 16;
constexpr size_t MIN_SLICE_ROWS = 2048;
constexpr size_t MAX_SLICE_CELLS = 1 << 22;
/* From these sizes on, factoring a sparse block's Gram matrix is faster than QR of its rows. */
constexpr size_t MIN_FACTORED_WIDTH = 32;
constexpr size_t MIN_FACTORED_ROWS_PER_INPUT = 3;

/* The row count at which F is reduced. Below m rows it is smaller than a Gram matrix, and below 2m
 * even independent inputs appear ill-conditioned. */
static size_t get_row_limit(const pl_moments *moments, const pl_execution_context *execution)
{
    size_t limit = pl_max(BUFFER_CELLS / pl_get_row_stride(moments), MIN_BUFFER_ROWS);
    if (execution->backend == PL_BACKEND_CUDA)
        limit = pl_max(CUDA_BUFFER_CELLS / pl_get_row_stride(moments), moments->m);
    if (moments->mode == PL_GRAM)
        return pl_max(limit, moments->has_gram ? 0 : moments->m);
    return pl_max(limit, (moments->mode == PL_QR ? 4 : 2) * moments->m);
}

static purelin_status reduce_rows(pl_moments *moments, const pl_execution_context *execution,
                                  purelin_error *error)
{
    purelin_status status = moments->mode != PL_QR && moments->row_count
                                ? pl_accumulate_rows(moments, execution, error)
                                : PURELIN_OK;
    if (!status && moments->mode == PL_QR)
        status = pl_factor_moments(moments, execution, error);
    return status;
}

/* Reserves rows of F, after reducing it if it is full. */
static purelin_status ensure_capacity(pl_moments *moments, size_t extra_rows,
                                      const pl_execution_context *execution, purelin_error *error)
{
    purelin_status status = moments->row_count >= get_row_limit(moments, execution)
                                ? reduce_rows(moments, execution, error)
                                : PURELIN_OK;
    if (!status)
        status = pl_check_size(moments->row_count + extra_rows, moments->m, error);
    return status ? status : pl_reserve_rows(moments, extra_rows, error);
}

typedef struct {
    pl_row_group group;
    purelin_matrix x;
    double fractions[PL_GROUP_ROWS], roots[PL_GROUP_ROWS];
    pl_dd weight;
    size_t positive_count; /* the rows of positive weight */
} reflection;

static void set_group_weights(reflection *rows, const double *weights)
{
    size_t count = rows->group.count, anchor = 0;
    rows->weight = pl_dd_of(weights ? 0 : (double)count);
    rows->positive_count = weights ? 0 : count;
    for (size_t i = 0; weights && i < count; i++) {
        rows->weight = pl_dd_add(rows->weight, pl_dd_of(weights[i]));
        rows->positive_count += weights[i] != 0;
        anchor = weights[i] > weights[anchor] ? i : anchor;
    }
    rows->group.anchor = anchor;
    double inverse_weight = rows->weight.high > 0 ? 1 / rows->weight.high : 0;
    for (size_t i = 0; i < count; i++) {
        rows->fractions[i] = weights ? weights[i] * inverse_weight : inverse_weight;
        rows->roots[i] = weights ? sqrt(weights[i]) : 1;
    }
}

static void reflect_inputs(const void *context, size_t first, size_t end)
{
    const reflection *rows = context;
    purelin_matrix part = pl_submatrix(rows->x, 0, rows->x.rows, first, end - first);
    pl_get_kernel()->center_rows(&rows->group, &part, first);
}

purelin_status pl_append_rows(pl_moments *moments, const pl_block *block,
                              const pl_execution_context *execution, purelin_error *error)
{
    size_t m = moments->m, columns = m + moments->k, total = block->x.rows;
    double *mean = moments->block_mean;
    reflection rows;
    rows.group = (pl_row_group){.stride = pl_get_row_stride(moments),
                                .weight_fractions = rows.fractions,
                                .sqrt_weights = rows.roots,
                                .mean = mean,
                                .mean_low = mean + columns};
    purelin_status status =
        total <= m ? ensure_capacity(moments, total, execution, error) : PURELIN_OK;
    for (size_t first = 0; !status && first < total; first += PL_GROUP_ROWS) {
        size_t count = rows.group.count = pl_min(total - first, PL_GROUP_ROWS);
        status = pl_poll_progress(execution->progress)
                     ? ensure_capacity(moments, count, execution, error)
                     : PL_CANCELLED(error);
        if (status)
            break;
        rows.group.rows = pl_get_row(moments, moments->row_count);
        rows.x = pl_slice_rows(block->x, first, count);
        set_group_weights(&rows, block->weights ? block->weights + first : nullptr);
        pl_parallel_for(reflect_inputs, &rows, m, 0,
                        pl_get_row_threads(count, m, execution->threads));
        purelin_matrix y = pl_slice_rows(block->y, first, count),
                       means = pl_row_major(mean, 1, columns, 0);
        pl_get_kernel()->center_rows(&rows.group, &y, m);
        if (!pl_get_kernel()->all_finite(&means))
            return PL_NOT_FINITE(error);
        if (rows.positive_count) {
            moments->row_count += rows.positive_count - 1;
            pl_merge_mean(moments, rows.weight, mean, mean + columns);
        }
    }
    return status;
}

static bool uses_gram(const pl_moments *moments, size_t rows, const pl_execution_context *execution)
{
    if (execution->backend == PL_BACKEND_CUDA && rows < get_row_limit(moments, execution))
        return false;
    if (moments->mode == PL_GRAM)
        return execution->backend == PL_BACKEND_CORE ||
               (rows >= MIN_BLOCK_ROWS &&
                (execution->is_overdetermined || moments->has_gram || rows > moments->m));
    return moments->mode == PL_GRAM_CHECKED &&
           rows >= (moments->has_gram ? pl_max(MIN_BLOCK_ROWS, moments->m)
                                      : pl_max(MIN_BUFFER_ROWS, 2 * moments->m));
}

/* Adds the block to the Gram matrix, unless it is too small or needs QR. */
static purelin_status try_gram(pl_moments *moments, const pl_block *block,
                               const pl_execution_context *execution, bool *is_added,
                               purelin_error *error)
{
    double *mean = moments->block_mean;
    bool to_gram = uses_gram(moments, block->x.rows, execution);
    purelin_status status = to_gram && moments->weight.high > 0
                                ? ensure_capacity(moments, 1, execution, error)
                                : PURELIN_OK;
    if (!status && to_gram && moments->mode != PL_QR) /* either call may switch the mode to QR */
        status = pl_accumulate_block(moments, block, execution, mean, error);
    *is_added = !status && to_gram && moments->mode != PL_QR;
    if (*is_added)
        pl_merge_mean(moments, block->weight, mean, mean + moments->m + moments->k);
    return status;
}

static purelin_status add_dense_block(pl_moments *moments, const pl_block *block,
                                      const pl_execution_context *execution, purelin_error *error)
{
    bool is_added = false;
    purelin_status status = try_gram(moments, block, execution, &is_added, error);
    return status || is_added ? status : pl_append_rows(moments, block, execution, error);
}

bool pl_has_finite_classes(const pl_block *block)
{
    purelin_matrix classes = pl_column_major(block->classes, block->x.rows, 1, block->x.rows);
    return !block->classes || pl_get_kernel()->all_finite(&classes);
}

bool pl_sums_by_class(const pl_moments *moments, const pl_block *block)
{
    return pl_has_class_labels(block) && moments->k > MAX_DUMMY_CLASSES;
}

void pl_densify_rows(pl_sparse_rows rows, size_t count, size_t step, size_t m, double *out)
{
    memset(out, 0, count * m * sizeof *out);
    for (size_t i = 0; i < count; i++)
        for (size_t p = rows.offsets[i * step]; p < rows.offsets[i * step + 1]; p++)
            out[i * m + rows.columns[p]] = rows.values[p];
}

PL_VECTORIZED static void write_indicators(const double *classes, size_t count, size_t k, double *y,
                                           size_t stride)
{
    for (size_t c = 0; c < k; c++) {
        double level = (double)c;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            y[c * stride + i] = classes[i] == level ? 1 : 0;
    }
}

/* Expands sparse rows and class labels to dense blocks, a slice at a time. */
static purelin_status add_densified(pl_moments *moments, const pl_block *block,
                                    const pl_execution_context *execution, purelin_error *error)
{
    size_t m = block->sparse.rows ? moments->m : 0, k = pl_has_class_labels(block) ? moments->k : 0,
           total = block->x.rows, width = pl_max(m + k, 1),
           target_rows =
               pl_max(SLICE_CELLS / width, pl_min(MIN_SLICE_ROWS, MAX_SLICE_CELLS / width + 1)),
           step = pl_ceil_div(total, pl_max(total / target_rows, 1)),
           stride = pl_block_stride(step);
    double *y = pl_buffer_reserve(&moments->tile, m + k, stride, 0);
    purelin_status status = y ? PURELIN_OK : PL_NO_MEMORY(error);
    for (size_t first = 0; !status && first < total; first += step) {
        size_t count = pl_min(step, total - first);
        double *x = y + k * stride;
        pl_block slice = {
            .x = m ? pl_row_major(x, count, m, m) : pl_slice_rows(block->x, first, count),
            .y = k ? pl_column_major(y, count, k, stride) : pl_slice_rows(block->y, first, count),
            .weights = block->weights ? block->weights + first : nullptr};
        if (m)
            pl_densify_rows(pl_slice_sparse_rows(block->sparse, first, count), count, 1, m, x);
        if (k)
            write_indicators(block->classes + first, count, k, y, stride);
        if (pl_measure_weights(&slice))
            status = add_dense_block(moments, &slice, execution, error);
    }
    return status;
}

/* Appends the factor of a sparse block's own Gram matrix to F, if it is accurate. That spares the
 * QR of every row where one-hot columns make the whole Gram matrix singular. */
static purelin_status try_block_factor(pl_moments *moments, const pl_block *block,
                                       const pl_execution_context *execution, bool *is_added,
                                       purelin_error *error)
{
    [[gnu::cleanup(pl_moments_free)]] pl_moments part;
    purelin_status status = pl_moments_init(&part, moments->m, moments->k, PL_GRAM, error);
    if (!status)
        status = try_gram(&part, block, execution, is_added, error);
    if (!status && *is_added)
        status = pl_factor_block_moments(&part, block, execution, is_added, error);
    return status || !*is_added ? status : pl_moments_merge(moments, &part, execution, error);
}

static purelin_status add_sparse_block(pl_moments *moments, const pl_block *block,
                                       const pl_execution_context *execution, purelin_error *error)
{
    size_t m = moments->m;
    /* Densified slices would cost O(m k) each for many classes. */
    if (!pl_sums_by_class(moments, block) && pl_is_dense_faster(block, m, &moments->dense_columns))
        return add_densified(moments, block, execution, error);
    bool is_added = false;
    purelin_status status = try_gram(moments, block, execution, &is_added, error);
    if (!status && moments->mode == PL_QR && m >= MIN_FACTORED_WIDTH &&
        block->sparse.rows >= MIN_FACTORED_ROWS_PER_INPUT * m)
        status = try_block_factor(moments, block, execution, &is_added, error);
    return status || is_added ? status : add_densified(moments, block, execution, error);
}

purelin_status pl_accumulate(pl_moments *moments, const pl_block *block,
                             const pl_execution_context *execution, purelin_error *error)
{
    if (!block->sparse.rows && !pl_has_class_labels(block))
        return add_dense_block(moments, block, execution, error);
    if (!pl_has_finite_classes(block))
        return PL_NOT_FINITE(error);
    bool is_added = false, one_call = pl_takes_one_call(execution->backend);
    if (block->sparse.rows && !one_call)
        return add_sparse_block(moments, block, execution, error);
    purelin_status status = !one_call && pl_sums_by_class(moments, block)
                                ? try_gram(moments, block, execution, &is_added, error)
                                : PURELIN_OK;
    return status || is_added ? status : add_densified(moments, block, execution, error);
}

purelin_status pl_moments_add(pl_moments *moments, const pl_block *block,
                              const pl_execution_context *execution, purelin_error *error)
{
    purelin_status status = pl_accumulate(moments, block, execution, error);
    if (!status)
        pl_record_rounding(moments, block, moments->block_mean);
    return status;
}

purelin_status pl_moments_merge(pl_moments *moments, const pl_moments *other,
                                const pl_execution_context *execution, purelin_error *error)
{
    if (other->weight.high == 0)
        return PURELIN_OK;
    purelin_status status = ensure_capacity(moments, other->row_count + 1, execution, error);
    if (!status && other->has_gram && moments->has_gram)
        status = pl_add_to_gram(moments, other->gram.data, moments->gram.data, execution->threads,
                                error);
    if (status)
        return status;
    if (other->has_gram && !moments->has_gram) {
        if (!pl_buffer_reserve(&moments->gram, pl_get_gram_size(moments), 1, 0))
            return PL_NO_MEMORY(error);
        memcpy(moments->gram.data, other->gram.data, pl_get_gram_size(moments) * sizeof(double));
        moments->has_gram = true;
    }
    if (other->row_count)
        memcpy(pl_get_row(moments, moments->row_count), other->rows.data,
               other->row_count * pl_get_row_stride(other) * sizeof(double));
    moments->row_count += other->row_count;
    for (size_t c = 0; c < moments->k; c++)
        if (other->residual_norms[c] > 0)
            moments->residual_norms[c] =
                hypot(moments->residual_norms[c], other->residual_norms[c]);
    moments->gram_error = fmax(moments->gram_error, other->gram_error);
    for (size_t j = 0; j < moments->m; j++)
        moments->excess_roundoff[j] += other->excess_roundoff[j];
    moments->min_weight = pl_fmin(other->min_weight, moments->min_weight);
    moments->max_weight = pl_fmax(other->max_weight, moments->max_weight);
    pl_merge_mean(moments, other->weight, other->mean, other->mean_low);
    return PURELIN_OK;
}

purelin_status pl_moments_finalize(pl_moments *moments, const pl_execution_context *execution,
                                   purelin_error *error)
{
    bool is_wide = !moments->has_gram && moments->row_count < moments->m;
    purelin_status status = is_wide ? PURELIN_OK : reduce_rows(moments, execution, error);
    pl_free_workspace(moments);
    if (!moments->row_count)
        pl_buffer_free(&moments->rows);
    return status;
}
