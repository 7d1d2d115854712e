/* Adds rows to the Gram matrix, in n m^2 flops. With any shift c, and d = mean - c,
 *
 *     sum s (z - mean)(z - mean)'  =  sum s (z - c)(z - c)'  -  (sum s) d d'
 *
 * so one read of the rows centers them. The subtraction cancels unless c is within a few standard
 * deviations of the mean; the block is then summed again, shifted by the computed mean.
 *
 * A shift would fill in a sparse input or a class's column. They need none while most of the weight
 * is on their zeros. */
#include "runtime/threads.h"
#include "summary/moments.h"
#include "util/matrix.h"
#include "util/norm.h"

constexpr double MAX_CANCELLATION = 8;
constexpr size_t MIN_CUDA_ROWS = 17;
constexpr size_t MAX_PLAIN_ADDENDS = 32; /* their uncompensated sum is within PL_ROUNDING */
constexpr size_t SMALL_WIDTH = 48; /* up to here, a square is cleared faster than its triangle */
constexpr size_t SAMPLES = 9;
constexpr size_t MEAN_SAMPLES = 256;
constexpr double SHIFT_STEPS = 16; /* per standard deviation */
constexpr int MAX_ATTEMPTS = 3;

static inline double get_median3(double a, double b, double c)
{
    double low = a < b ? a : b, high = a < b ? b : a;
    high = high < c ? high : c;
    return low < high ? high : low;
}

/* Tukey's ninther of each column. As one of the values, it shifts constant columns to exactly zero,
 * keeps integers exact, and ignores outliers. `work` has SAMPLES padded rows. */
PL_VECTORIZED static void estimate_center(purelin_matrix view, double *center, double *work)
{
    size_t stride = view.columns + PL_PAD, step = view.rows / SAMPLES;
    purelin_matrix sample = pl_slice_rows(view, step / 2, SAMPLES);
    sample.row_stride *= (ptrdiff_t)step;
    sample = pl_transpose(sample);
    pl_get_kernel()->pack(&sample, (pl_affine_transform){}, work, stride);
#pragma omp simd
    for (size_t j = 0; j < view.columns; j++) {
        const double *samples = work + j;
        center[j] =
            get_median3(get_median3(samples[0], samples[3 * stride], samples[6 * stride]),
                        get_median3(samples[stride], samples[4 * stride], samples[7 * stride]),
                        get_median3(samples[2 * stride], samples[5 * stride], samples[8 * stride]));
    }
}

/* The core backend makes one attempt, so it needs the exact mean. In bfloat16, the rounding errors
 * of all columns align with any offset, which would slow refinement; so it takes a sample's mean,
 * rounded to a few bits so that small shifted integers stay exact. */
static purelin_status choose_shift(pl_moments *moments, purelin_matrix view, const pl_block *block,
                                   pl_gram_backend backend, double *shift, purelin_error *error)
{
    double *sums = pl_buffer_reserve(&moments->block_gram, SAMPLES, view.columns + PL_PAD, 0);
    if (!sums)
        return PL_NO_MEMORY(error);
    estimate_center(view, shift, sums);
    if (backend != PL_BACKEND_CORE && backend != PL_BACKEND_BFLOAT16)
        return PURELIN_OK;
    size_t step = backend == PL_BACKEND_CORE ? 1 : pl_max(view.rows / MEAN_SAMPLES, 2);
    view.rows /= step;
    view.row_stride *= (ptrdiff_t)step;
    double weight = step > 1 ? (double)view.rows : block->weight.high;
    purelin_status status = pl_sum_columns(view, step > 1 ? nullptr : block->weights, shift, sums,
                                           &moments->work, error);
    for (size_t j = 0; !status && j < view.columns; j++) {
        double steps = SHIFT_STEPS * pl_unit_scale(sqrt(sums[view.columns + j] / weight));
        shift[j] += step > 1 ? rint(sums[j] / weight * steps) / steps : sums[j] / weight;
    }
    return status;
}

static purelin_status choose_sparse_shift(pl_moments *moments, const pl_block *block,
                                          pl_dense_columns *dense, double *shift,
                                          purelin_error *error)
{
    size_t m = moments->m, step = block->sparse.rows / SAMPLES;
    double *samples = pl_buffer_reserve(&moments->work, SAMPLES, m, 0);
    if (!samples || !pl_find_dense_columns(block, m, &moments->dense_columns, dense))
        return PL_NO_MEMORY(error);
    pl_densify_rows(pl_slice_sparse_rows(block->sparse, step / 2, SAMPLES), SAMPLES, step, m,
                    samples);
    return choose_shift(moments, pl_row_major(samples, SAMPLES, m, m), block, PL_BACKEND_FLOAT64,
                        shift, error);
}

/* Sets the shifts of the classes: 1 for one that has most of the weight, and 0 for the others. Its
 * column is then minus the sum of theirs. */
static void shift_classes(pl_moments *moments, double weight, double *shift)
{
    size_t m = moments->m, k = moments->k, stride = pl_get_gram_stride(moments), heaviest = 0;
    double *products = moments->block_gram.data + m * stride,
           *squares = moments->block_gram.data + pl_get_squares_offset(moments),
           *sums = squares + k;
    for (size_t c = 0; c < k; c++) {
        shift[c] = 0;
        heaviest = sums[c] > sums[heaviest] ? c : heaviest;
    }
    if (sums[heaviest] <= weight / 2)
        return;
    for (size_t j = 0; j <= m; j++) {
        double *values = j < m ? products + j : sums;
        size_t step = j < m ? stride : 1;
        pl_dd others = {};
        for (size_t c = 0; c < k; c++)
            others = pl_dd_add(others, pl_dd_of(c == heaviest ? 0 : values[c * step]));
        values[heaviest * step] = -others.high;
    }
    squares[heaviest] = -sums[heaviest];
    shift[heaviest] = 1;
}

static void clear_columns(const void *context, size_t first, size_t end)
{
    const pl_moments *moments = context;
    size_t m = moments->m, stride = pl_get_gram_stride(moments), j = first;
    for (; m > SMALL_WIDTH && j < pl_min(end, m); j++)
        memset(moments->block_gram.data + j * stride, 0,
               pl_round_up(j + 1, PL_PAD) * sizeof(double));
    memset(moments->block_gram.data + j * stride, 0, (end - j) * stride * sizeof(double));
}

/* Uses compensated (Kahan) summation once the moments have a compensation buffer. */
typedef struct {
    const pl_moments *moments;
    const double *addend;
    double *sum;
} addition_task;

static inline void add_entries(const addition_task *job, size_t start, size_t stop)
{
    const double *total = job->moments->gram.data, *addend = job->addend;
    double *compensation = job->moments->compensation.data, *sum = job->sum;
    if (!compensation) {
#pragma omp simd
        for (size_t i = start; i < stop; i++)
            sum[i] = total[i] + addend[i];
        return;
    }
#pragma omp simd
    for (size_t i = start; i < stop; i++) {
        pl_dd exact = pl_two_sum(total[i], addend[i] + compensation[i]);
        sum[i] = exact.high;
        compensation[i] = exact.low;
    }
}

PL_VECTORIZED static void add_columns(const void *context, size_t first, size_t end)
{
    const addition_task *job = context;
    size_t stride = pl_get_gram_stride(job->moments);
    for (size_t j = first; j < end; j++)
        add_entries(job, j * stride, j * stride + pl_min(j + 1, job->moments->m));
}

purelin_status pl_add_to_gram(pl_moments *moments, const double *addend, double *sum,
                              size_t threads, purelin_error *error)
{
    if (moments->addend_count >= MAX_PLAIN_ADDENDS && !moments->compensation.data) {
        if (!pl_buffer_reserve(&moments->compensation, pl_get_gram_size(moments), 1, 0))
            return PL_NO_MEMORY(error);
        memset(moments->compensation.data, 0, pl_get_gram_size(moments) * sizeof(double));
    }
    moments->addend_count++;
    addition_task job = {moments, addend, sum};
    pl_parallel_for_columns(add_columns, &job, moments->m, moments->m + moments->k, threads);
    add_entries(&job, pl_get_squares_offset(moments), pl_get_squares_offset(moments) + moments->k);
    return PURELIN_OK;
}

/* The block's sum of the shifted column j. */
static double get_block_sum(const pl_moments *moments, size_t j)
{
    size_t m = moments->m, k = moments->k;
    return moments->block_gram.data[j < m ? (m + k) * pl_get_gram_stride(moments) + j
                                          : pl_get_squares_offset(moments) + k + j - m];
}

/* `dense` is for sparse rows. The shifts of their other inputs, and of classes, are overwritten. */
static purelin_status form_block_gram(pl_moments *moments, const pl_block *block,
                                      pl_dense_columns dense, double *shift,
                                      const pl_execution_context *execution,
                                      pl_gram_backend backend, purelin_error *error)
{
    size_t m = moments->m, k = moments->k, stride = pl_get_gram_stride(moments);
    double *block_gram = pl_buffer_reserve(&moments->block_gram, pl_get_gram_size(moments), 1, 0);
    if (!block_gram)
        return PL_NO_MEMORY(error);
    pl_parallel_for_columns(clear_columns, moments, m, m + k, execution->threads);
    memset(block_gram + (m + k) * stride, 0, (stride + 2 * k) * sizeof *block_gram);
    double *squares = block_gram + pl_get_squares_offset(moments),
           flops = (double)block->x.rows * (double)m * (double)(m + 2 * k);
    size_t threads = pl_threads_for_shared_data(flops, execution->threads);
    pl_products job = {
        block->x, block->y,    block->weights, shift,   block_gram,
        stride,   squares + k, squares,        threads, .progress = execution->progress};
    pl_class_labels labels =
        pl_has_class_labels(block) ? (pl_class_labels){block->classes, k} : (pl_class_labels){};
    for (size_t j = 0; j < dense.m; j++)
        shift[j] = dense.indices[j] < dense.count ? shift[j] : 0;
    purelin_status status =
        block->sparse.rows
            ? pl_form_sparse_products(&(pl_sparse_products){job, block->sparse, dense, labels},
                                      &moments->tile, &moments->work, error)
        : labels.classes ? pl_form_class_products(&job, labels, backend, &moments->work, error)
                         : pl_form_products(&job, backend, &moments->work, error);
    if (!status && labels.classes)
        shift_classes(moments, block->weight.high, shift + m);
    return status;
}

/* Whether a column whose sum of squares is 0 is zero, and has not merely underflowed. */
static bool is_exactly_zero(const pl_moments *moments, const pl_block *block, const double *shift,
                            size_t j)
{
    size_t m = moments->m;
    for (size_t i = 0; j >= m && block->y.columns && i < block->y.rows; i++)
        if (pl_load_double(pl_element_address(&block->y, i, j - m), block->y.type) !=
                (shift ? shift[j] : 0) &&
            !(block->weights && block->weights[i] == 0))
            return false;
    for (size_t i = 0; j < m && i < m + moments->k; i++)
        if (moments->block_gram.data[pl_get_gram_offset(moments, i, j)] != 0)
            return false;
    return get_block_sum(moments, j) == 0;
}

static bool is_block_in_range(const pl_moments *moments, const pl_block *block, const double *shift)
{
    for (size_t j = 0; j < moments->m + moments->k; j++) {
        double square = moments->block_gram.data[pl_get_gram_offset(moments, j, j)];
        if (!pl_square_in_range(square) &&
            !(square == 0 && is_exactly_zero(moments, block, shift, j)))
            return false;
    }
    return true;
}

/* Adds the block's Gram matrix to the moments, or switches them to QR if the sum is inaccurate. */
static purelin_status commit_block(pl_moments *moments, bool is_accurate,
                                   const pl_execution_context *execution, purelin_error *error)
{
    double *block_gram = moments->block_gram.data;
    purelin_status status =
        is_accurate && moments->has_gram
            ? pl_add_to_gram(moments, block_gram, block_gram, execution->threads, error)
            : PURELIN_OK;
    if (!status && is_accurate && moments->mode == PL_GRAM_CHECKED)
        status = pl_check_gram(moments, block_gram, execution, &is_accurate, error);
    if (!status && is_accurate) {
        pl_buffer old = moments->gram;
        moments->gram = moments->block_gram;
        moments->block_gram = old;
        moments->has_gram = true;
        return PURELIN_OK;
    }
    pl_buffer_free(&moments->compensation); /* it belongs to the rejected sum */
    if (!status)
        moments->mode = PL_QR;
    return status;
}

/* Computes the mean's offset from the shift. Returns whether subtracting it would cancel. */
static bool find_offset(const pl_moments *moments, double weight, double *offset)
{
    bool cancels = false;
    for (size_t j = 0; j < moments->m + moments->k; j++) {
        double square = moments->block_gram.data[pl_get_gram_offset(moments, j, j)],
               sum = get_block_sum(moments, j);
        offset[j] = sum / weight;
        cancels |= square > MAX_CANCELLATION * (square - sum * offset[j]);
    }
    return cancels;
}

typedef struct {
    const pl_moments *moments;
    const double *offsets;
} centering_task;

PL_VECTORIZED static void center_columns(const void *context, size_t first, size_t end)
{
    const centering_task *job = context;
    const pl_moments *moments = job->moments;
    for (size_t j = first; j < end; j++) {
        double *column = moments->block_gram.data + j * pl_get_gram_stride(moments),
               sum = get_block_sum(moments, j);
        size_t height = pl_min(j + 1, moments->m);
#pragma omp simd
        for (size_t i = 0; i < height; i++)
            column[i] -= job->offsets[i] * sum;
        if (j >= moments->m)
            moments->block_gram.data[pl_get_gram_offset(moments, j, j)] -= job->offsets[j] * sum;
    }
}

purelin_status pl_accumulate_block(pl_moments *moments, const pl_block *block,
                                   const pl_execution_context *execution, double *mean,
                                   purelin_error *error)
{
    size_t m = moments->m, columns = m + moments->k;
    double *shift = mean, *offset = mean + columns;

    pl_dense_columns dense = {};
    purelin_status status = pl_check_width(m, error);
    if (!status)
        status = block->sparse.rows
                     ? choose_sparse_shift(moments, block, &dense, shift, error)
                     : choose_shift(moments, block->x, block, execution->backend, shift, error);
    if (!status && !pl_has_class_labels(block))
        status = choose_shift(moments, block->y, block, execution->backend, shift + m, error);
    for (int attempts = execution->backend == PL_BACKEND_CORE ? 1 : MAX_ATTEMPTS; !status;) {
        status =
            form_block_gram(moments, block, dense, shift, execution, execution->backend, error);
        if (status || !find_offset(moments, block->weight.high, offset) || --attempts == 0)
            break;
        for (size_t j = 0; j < columns; j++)
            shift[j] += offset[j];
    }
    if (status)
        return status;
    bool in_range = is_block_in_range(moments, block, shift);
    if (!in_range &&
        !(pl_get_kernel()->all_finite(&block->x) && pl_get_kernel()->all_finite(&block->y)))
        return PL_NOT_FINITE(error);
    pl_parallel_for_columns(center_columns, &(centering_task){moments, offset}, m, columns,
                            execution->threads);
    for (size_t j = 0; j < columns; j++) {
        pl_dd exact = pl_two_sum(shift[j], offset[j]);
        shift[j] = exact.high;
        offset[j] = exact.low;
    }
    return commit_block(moments, in_range, execution, error);
}

purelin_status pl_accumulate_rows(pl_moments *moments, const pl_execution_context *execution,
                                  purelin_error *error)
{
    size_t m = moments->m, rows = moments->row_count, stride = pl_get_row_stride(moments);
    pl_block buffered = {.x = pl_row_major(moments->rows.data, rows, m, stride),
                         .y = pl_row_major(moments->rows.data + m, rows, moments->k, stride)};
    purelin_status status = pl_check_width(m, error);
    if (!status)
        status = form_block_gram(moments, &buffered, (pl_dense_columns){}, nullptr, execution,
                                 execution->backend == PL_BACKEND_CUDA && rows >= MIN_CUDA_ROWS
                                     ? PL_BACKEND_CUDA
                                     : PL_BACKEND_FLOAT64,
                                 error);
    if (!status)
        status =
            commit_block(moments, is_block_in_range(moments, &buffered, nullptr), execution, error);
    if (!status && moments->mode != PL_QR)
        moments->row_count = 0;
    return status;
}
