#include "summary/products.h"

#include <cblas.h>
#include <limits.h>
#include <strings.h>

#include "core.h"
#include "device/device.h"
#include "runtime/blas.h"
#include "util/matrix.h"
#include "util/norm.h"

constexpr size_t MIN_DSYRK_WIDTH = 1024; /* from here, packing is a small part of DSYRK's time */
constexpr size_t MIN_DSYRK_ROWS = 64;
constexpr size_t DSYRK_ROWS = 1024; /* the rows of a shifted block */

/* Doubles in a vector of the kernels that OpenBLAS chose. A release that predates the processor
 * falls back on narrower ones. */
static size_t get_blas_lanes(void)
{
#ifdef __x86_64__
    static const struct {
        const char *core;
        size_t lanes;
    } cores[] = {
        {"SkylakeX", 8}, {"Cooperlake", 8}, {"SapphireRapids", 8}, {"Haswell", 4}, {"Zen", 4}};
    for (size_t i = 0; i < sizeof cores / sizeof *cores; i++)
        if (strcasecmp(openblas_get_corename(), cores[i].core) == 0)
            return cores[i].lanes;
#endif
    return 2;
}

/* With AVX-512, the kernel measured a third faster than DSYRK at every width. */
static bool is_kernel_faster(size_t rows, size_t m)
{
    constexpr size_t BASELINE_WIDTH =
        48; /* the portable kernel is slower than OpenBLAS's assembly */
    size_t lanes = pl_get_kernel()->lanes;
    return rows < MIN_DSYRK_ROWS || m < (lanes > 2 ? MIN_DSYRK_WIDTH : BASELINE_WIDTH) ||
           lanes == PL_PAD || lanes > get_blas_lanes();
}

purelin_status pl_sum_columns(purelin_matrix view, const double *weights, const double *shift,
                              double *sums, pl_buffer *work, purelin_error *error)
{
    memset(sums, 0, 2 * view.columns * sizeof *sums);
    pl_products job = {.x = {.rows = view.rows},
                       .y = view,
                       .weights = weights,
                       .shift = shift,
                       .y_sums = sums,
                       .y_squares = sums + view.columns};
    return pl_cpu_device.form_products(&job, work, error);
}

static void add_column_sums(const double *columns, size_t count, size_t stride, const double *roots,
                            size_t rows, double *sums, double *squares)
{
    for (size_t j = 0; j < count; j++) {
        const double *column = columns + j * stride;
        double sum = 0, square = 0;
#pragma omp simd reduction(+ : sum, square)
        for (size_t i = 0; i < rows; i++) {
            sum += column[i] * roots[i];
            square += column[i] * column[i];
        }
        sums[j] += sum;
        if (squares)
            squares[j] += square;
    }
}

/* DSYRK and DGEMV (core.c), on a shifted copy of `step` rows at a time. */
static purelin_status form_by_blas(const pl_products *job, size_t step, pl_buffer *work,
                                   purelin_error *error)
{
    constexpr size_t COLUMN_BLOCK = 64; /* summed while they are in cache */
    size_t n = job->x.rows, m = job->x.columns, k = job->y.columns;
    size_t stride = pl_round_up(pl_min(step, n), PL_PAD) | PL_PAD;
    double *x = pl_buffer_reserve(work, m + k + 1, stride, 0);
    if (!x)
        return PL_NO_MEMORY(error);
    double *y = x + m * stride, *roots = y + k * stride,
           *x_sums = job->gram + (m + k) * job->stride;
    for (size_t first = 0; first < n && pl_poll_progress(job->progress); first += step) {
        size_t rows = pl_min(step, n - first);
        for (size_t i = 0; i < rows; i++)
            roots[i] = job->weights ? sqrt(job->weights[first + i]) : 1;
        for (size_t j = 0; j < m; j += COLUMN_BLOCK) {
            purelin_matrix part = pl_submatrix(job->x, first, rows, j, pl_min(m - j, COLUMN_BLOCK));
            pl_get_kernel()->pack(
                &part, (pl_affine_transform){job->shift ? job->shift + j : nullptr, nullptr, roots},
                x + j * stride, stride);
            add_column_sums(x + j * stride, part.columns, stride, roots, rows, x_sums + j, nullptr);
        }
        purelin_matrix targets = pl_slice_rows(job->y, first, rows);
        pl_get_kernel()->pack(
            &targets, (pl_affine_transform){job->shift ? job->shift + m : nullptr, nullptr, roots},
            y, stride);
        add_column_sums(y, k, stride, roots, rows, job->y_sums, job->y_squares);

        pl_blas_enter(job->threads);
        pl_form_normal_equations((int)rows, (int)m, (int)k, x, y, (int)stride, job->gram,
                                 job->gram + m * job->stride, (int)job->stride);
        pl_blas_leave();
    }
    return PURELIN_OK;
}

purelin_status pl_form_products(pl_products *job, pl_gram_backend backend, pl_buffer *work,
                                purelin_error *error)
{
    job->arithmetic = backend == PL_BACKEND_FLOAT32    ? PL_FLOAT32
                      : backend == PL_BACKEND_BFLOAT16 ? PL_BFLOAT16
                                                       : PL_FLOAT64;
    purelin_status status = PURELIN_OK;
    if (backend == PL_BACKEND_CUDA)
        status = pl_cuda_device.form_products(job, work, error);
    else if (backend == PL_BACKEND_CORE)
        status = form_by_blas(job, INT_MAX / 2, work, error);
    else if (job->arithmetic != PL_FLOAT64 || is_kernel_faster(job->x.rows, job->x.columns))
        status = pl_cpu_device.form_products(job, work, error);
    else
        status = form_by_blas(job, DSYRK_ROWS, work, error);
    return !status && job->progress && job->progress->cancelled ? PL_CANCELLED(error) : status;
}

/* ---- Class labels ---- */

/* `sums` has the partial sums of class c's inputs, then its weight. */
static void flush_class_sums(const pl_products *job, size_t c, double *sums)
{
    size_t m = job->x.columns;
    double *column = job->gram + (m + c) * job->stride;
#pragma omp simd
    for (size_t j = 0; j < m; j++)
        column[j] += sums[j];
    job->y_squares[c] = job->y_sums[c] += sums[m];
    memset(sums, 0, (m + 1) * sizeof *sums);
}

/* False if allocation fails. */
PL_VECTORIZED static bool sum_by_class(const pl_products *job, pl_class_labels labels,
                                       pl_buffer *work)
{
    constexpr size_t TILE_CELLS = 2048; /* in the L1 cache */
    constexpr size_t MIN_TILE_ROWS = 16;
    size_t m = job->x.columns, k = labels.count, width = pl_round_up(m + 1, PL_SUM_LANES),
           stride = pl_round_up(width, PL_PAD), step = pl_max(TILE_CELLS / stride, MIN_TILE_ROWS),
           size = step * stride + k * width + k;
    double *tile = pl_buffer_reserve(work, size, 1, 0);
    if (!tile)
        return false;
    memset(tile, 0, size * sizeof *tile);
    double *sums = tile + step * stride;
    size_t *counts = (size_t *)(sums + k * width);
    for (size_t first = 0; first < job->x.rows; first += step) {
        purelin_matrix part = pl_slice_rows(job->x, first, pl_min(step, job->x.rows - first));
        if (m)
            pl_get_kernel()->pack_rows(&part, (pl_affine_transform){.shift = job->shift}, tile,
                                       stride);
        for (size_t i = 0; i < part.rows; i++)
            tile[i * stride + m] = 1;
        for (size_t i = 0; i < part.rows; i++) {
            double weight = job->weights ? job->weights[first + i] : 1;
            if (weight == 0)
                continue;
            size_t c = (size_t)(ptrdiff_t)labels.classes[first + i];
            pl_add_scaled_row(sums + c * width, tile + i * stride, weight, width);
            if (++counts[c] % PL_MAX_ADDENDS == 0)
                flush_class_sums(job, c, sums + c * width);
        }
    }
    for (size_t c = 0; c < k; c++)
        if (counts[c])
            flush_class_sums(job, c, sums + c * width);
    return true;
}

purelin_status pl_form_class_products(pl_products *job, pl_class_labels labels,
                                      pl_gram_backend backend, pl_buffer *work,
                                      purelin_error *error)
{
    size_t m = job->x.columns;
    purelin_status status = m ? pl_form_products(job, backend, work, error) : PURELIN_OK;
    if (status)
        return status;
    double *x_sums = job->gram + m * job->stride; /* they belong after the classes' columns */
    memmove(x_sums + labels.count * job->stride, x_sums, m * sizeof *x_sums);
    memset(x_sums, 0, m * sizeof *x_sums);
    return sum_by_class(job, labels, work) ? PURELIN_OK : PL_NO_MEMORY(error);
}
