/* Each thread gathers a row's residuals from V, and scatters them into a G of its own while the row
 * is in the cache. The threads' sums are added in order. */
#include "solve/iterative/gradient.h"

#include "runtime/threads.h"
#include "solve/iterative/design.h"
#include "util/norm.h"

/* Up to this width, a thread interleaves a copy of V with its G, so that gathering a column also
 * brings its sums into the cache. */
constexpr size_t MAX_INTERLEAVED_WIDTH = 4;

/* V and G of this size stay in a level-2 cache, where prefetching only costs instructions. It does
 * not help interleaved panels either. */
constexpr size_t MAX_CACHED_ELEMENTS = 1 << 14;
constexpr size_t MIN_PREFETCH_DISTANCE = 32; /* nonzeros */

constexpr size_t MAX_WIDTH = PL_MAX_PANEL_WIDTH;

typedef struct {
    pl_dd sums[MAX_WIDTH];
    double squares[MAX_WIDTH];
} thread_sums;

typedef struct {
    const pl_gradient_kernel *kernel;
    const pl_gradient_input *input;
    double bias[MAX_WIDTH], bias_low[MAX_WIDTH];
    pl_residual_sums total;
    double *gradient;
} gradient_pass;

/* A thread's work is its thread_sums, and then one or two rows of a panel for each column. */
static size_t count_thread_work(const pl_gradient_kernel *kernel)
{
    return pl_round_up(sizeof(thread_sums) / sizeof(double) + 2 * kernel->size * kernel->width, 8);
}

size_t pl_count_gradient_work(const pl_gradient_kernel *kernel)
{
    return kernel->threads * count_thread_work(kernel);
}

static thread_sums *get_thread_sums(const pl_gradient_kernel *kernel, size_t thread)
{
    return (thread_sums *)(kernel->work + thread * count_thread_work(kernel));
}

static double *get_thread_panel(const pl_gradient_kernel *kernel, size_t thread)
{
    return (double *)(get_thread_sums(kernel, thread) + 1);
}

static inline double get_target(const gradient_pass *pass, const pl_row_block *block, size_t row,
                                size_t c)
{
    const pl_gradient_input *input = pass->input;
    return c < input->output_count
               ? pl_get_target(pass->kernel->store, block, row, input->outputs[c])
               : 0;
}

/* ---- In doubles ---- */

[[gnu::always_inline]] static inline void add_scaled(double *restrict to, double factor,
                                                     const double *restrict from, size_t width)
{
    typedef double quad [[gnu::vector_size(32), gnu::aligned(8), gnu::may_alias]];
    typedef double pair [[gnu::vector_size(16), gnu::aligned(8), gnu::may_alias]];
    if (width == 1)
        *to += factor * *from;
    else if (width == 2)
        *(pair *)to += factor * *(const pair *)from;
    else
#pragma GCC unroll 8
        for (size_t c = 0; c < width; c += 4)
            *(quad *)(to + c) += factor * *(const quad *)(from + c);
}

[[gnu::always_inline]] static inline void prefetch_row(const double *row, size_t width)
{
#pragma GCC unroll 4
    for (size_t c = 0; c < width; c += 8)
        __builtin_prefetch(row + c);
}

/* The columns of the panels, which are `stride` apart. */
typedef struct {
    const double *in;
    double *out;
    size_t width, stride;
    bool prefetches;
} panel_views;

[[gnu::always_inline]] static inline void gather_row(panel_views panels, pl_sparse_rows x, size_t i,
                                                     double *residual)
{
    size_t width = panels.width, stride = panels.stride, p = x.offsets[i], end = x.offsets[i + 1];
    double odd[MAX_INTERLEAVED_WIDTH] = {};
    if (width <= MAX_INTERLEAVED_WIDTH) {
        for (; p + 1 < end; p += 2) { /* two chains of additions */
            add_scaled(residual, x.values[p], panels.in + x.columns[p] * stride, width);
            add_scaled(odd, x.values[p + 1], panels.in + x.columns[p + 1] * stride, width);
        }
        add_scaled(residual, 1, odd, width);
    }
    for (; p < end; p++) {
        if (panels.prefetches)
            prefetch_row(panels.out + x.columns[p] * stride, width);
        add_scaled(residual, x.values[p], panels.in + x.columns[p] * stride, width);
    }
}

/* Meanwhile it prefetches what the next rows will gather. */
[[gnu::always_inline]] static inline void scatter_row(panel_views panels, pl_sparse_rows x,
                                                      size_t i, const double *residual)
{
    size_t first = x.offsets[i], end = x.offsets[i + 1],
           distance = pl_min(pl_max(end - first, MIN_PREFETCH_DISTANCE), x.offsets[x.rows] - end);
#pragma GCC unroll 2
    for (size_t p = first; p < end; p++) {
        if (panels.prefetches)
            prefetch_row(panels.in + x.columns[p + distance] * panels.stride, panels.width);
        add_scaled(panels.out + x.columns[p] * panels.stride, x.values[p], residual, panels.width);
    }
}

[[gnu::always_inline]] static inline void
add_rows(const gradient_pass *pass, const pl_row_block *block, size_t thread, size_t width)
{
    const pl_gradient_kernel *kernel = pass->kernel;
    const pl_gradient_input *input = pass->input;
    double *out = get_thread_panel(kernel, thread), sums[MAX_WIDTH] = {}, squares[MAX_WIDTH] = {};
    bool prefetches = kernel->size * width > MAX_CACHED_ELEMENTS;
    panel_views panels = width <= MAX_INTERLEAVED_WIDTH
                             ? (panel_views){out + width, out, width, 2 * width, false}
                             : (panel_views){input->panel, out, width, width, prefetches};
    pl_sparse_rows x = block->x;
    size_t end = pl_get_first_row(block, thread + 1, kernel->threads);
    for (size_t i = pl_get_first_row(block, thread, kernel->threads); i < end; i++) {
        double residual[MAX_WIDTH], weighted[MAX_WIDTH], offsets[MAX_WIDTH];
        for (size_t c = 0; c < width; c++)
            residual[c] = weighted[c] = 0;
        gather_row(panels, x, i, residual);
        for (size_t c = 0; input->output_count && c < width; c++)
            offsets[c] = pass->bias[c] - get_target(pass, block, i, c) + pass->bias_low[c];
        add_scaled(residual, 1, input->output_count ? offsets : pass->bias, width);
        add_scaled(weighted, pl_get_row_weight(block, i), residual, width);
        add_scaled(sums, 1, weighted, width);
        for (size_t c = 0; c < width; c++)
            squares[c] += weighted[c] * residual[c];
        scatter_row(panels, x, i, weighted);
    }
    thread_sums *total = get_thread_sums(kernel, thread);
    for (size_t c = 0; c < width; c++) {
        total->sums[c] = pl_dd_add(total->sums[c], pl_dd_of(sums[c]));
        total->squares[c] += squares[c];
    }
}

PL_VECTORIZED static void add_block(const gradient_pass *pass, const pl_row_block *block,
                                    size_t thread)
{
    switch (pass->kernel->width) {
    case 1:
        add_rows(pass, block, thread, 1);
        break;
    case 2:
        add_rows(pass, block, thread, 2);
        break;
    case 4:
        add_rows(pass, block, thread, 4);
        break;
    case 8:
        add_rows(pass, block, thread, 8);
        break;
    case 12:
        add_rows(pass, block, thread, 12);
        break;
    case 16:
        add_rows(pass, block, thread, 16);
        break;
    case 20:
        add_rows(pass, block, thread, 20);
        break;
    default:
        add_rows(pass, block, thread, MAX_WIDTH);
    }
}

/* ---- In double-double: a thread's panel has the high halves of a column, then the low ones ----
 */

static inline void add_scaled_exactly(double *high, double *low, double factor, const double *from,
                                      const double *from_low, size_t width)
{
#pragma omp simd
    for (size_t c = 0; c < width; c++) {
        double product = factor * from[c];
        pl_dd sum = pl_two_sum(high[c], product);
        high[c] = sum.high;
        low[c] += sum.low + (fma(factor, from[c], -product) + factor * from_low[c]);
    }
}

[[gnu::always_inline]] static inline void
add_rows_exactly(const gradient_pass *pass, const pl_row_block *block, size_t thread, size_t width)
{
    const pl_gradient_kernel *kernel = pass->kernel;
    const pl_gradient_input *input = pass->input;
    thread_sums *total = get_thread_sums(kernel, thread);
    double *out = get_thread_panel(kernel, thread), high[MAX_WIDTH], low[MAX_WIDTH];
    pl_sparse_rows x = block->x;
    size_t end = pl_get_first_row(block, thread + 1, kernel->threads);
    for (size_t i = pl_get_first_row(block, thread, kernel->threads); i < end; i++) {
        for (size_t c = 0; c < width; c++) {
            pl_dd offset = pl_two_sum(pass->bias[c], -get_target(pass, block, i, c));
            high[c] = offset.high;
            low[c] = offset.low + pass->bias_low[c];
        }
        for (size_t p = x.offsets[i]; p < x.offsets[i + 1]; p++)
            add_scaled_exactly(high, low, x.values[p], input->panel + x.columns[p] * width,
                               input->panel_low + x.columns[p] * width, width);
        for (size_t c = 0; c < width; c++) {
            pl_dd residual = pl_two_sum(high[c], low[c]),
                  weighted = pl_dd_multiply(residual, pl_dd_of(pl_get_row_weight(block, i)));
            total->sums[c] = pl_dd_add(total->sums[c], weighted);
            total->squares[c] += weighted.high * residual.high;
            high[c] = weighted.high;
            low[c] = weighted.low;
        }
        for (size_t p = x.offsets[i]; p < x.offsets[i + 1]; p++) {
            double *sums = out + 2 * width * x.columns[p];
            add_scaled_exactly(sums, sums + width, x.values[p], high, low, width);
        }
    }
}

PL_VECTORIZED static void add_block_exactly(const gradient_pass *pass, const pl_row_block *block,
                                            size_t thread)
{
    if (pass->kernel->width == 1)
        add_rows_exactly(pass, block, thread, 1);
    else
        add_rows_exactly(pass, block, thread, pass->kernel->width);
}

/* ---- The pass ---- */

static size_t get_stride(const gradient_pass *pass)
{
    size_t width = pass->kernel->width;
    return pass->input->panel_low || width <= MAX_INTERLEAVED_WIDTH ? 2 * width : width;
}

static void add_blocks(void *context, size_t thread, size_t)
{
    const gradient_pass *pass = context;
    const pl_gradient_kernel *kernel = pass->kernel;
    size_t width = kernel->width, stride = get_stride(pass);
    double *out = get_thread_panel(kernel, thread);
    memset(out, 0, kernel->size * stride * sizeof *out);
    *get_thread_sums(kernel, thread) = (thread_sums){};
    for (size_t c = 0; !pass->input->panel_low && stride > width && c < width; c++)
        for (size_t j = 0; j < kernel->size; j++)
            out[j * stride + width + c] = pass->input->panel[j * width + c];
    for (size_t b = 0; b < kernel->store->block_count; b++)
        (pass->input->panel_low ? add_block_exactly : add_block)(pass, &kernel->store->blocks[b],
                                                                 thread);
}

[[gnu::always_inline]] static inline void combine_columns(const gradient_pass *pass, size_t first,
                                                          size_t end, size_t width)
{
    const pl_gradient_kernel *kernel = pass->kernel;
    size_t stride = get_stride(pass), thread_stride = count_thread_work(kernel);
    const double *parts = get_thread_panel(kernel, 0);
    for (size_t j = first; j < end; j++) {
        double *out = pass->gradient + j * width;
        for (size_t c = 0; c < width; c++)
            out[c] = pass->input->ridge * pass->input->panel[j * width + c] -
                     kernel->means[j] * pass->total.sums[c];
        for (size_t thread = 0; thread < kernel->threads; thread++)
            add_scaled(out, 1, parts + thread * thread_stride + j * stride, width);
    }
}

PL_VECTORIZED static void combine_threads(const void *context, size_t first, size_t end)
{
    const gradient_pass *pass = context;
    if (pass->kernel->width == 1)
        combine_columns(pass, first, end, 1);
    else
        combine_columns(pass, first, end, pass->kernel->width);
}

PL_VECTORIZED static void combine_threads_exactly(const void *context, size_t first, size_t end)
{
    const gradient_pass *pass = context;
    const pl_gradient_kernel *kernel = pass->kernel;
    const pl_gradient_input *input = pass->input;
    size_t width = kernel->width;
    for (size_t j = first; j < end; j++)
        for (size_t c = 0, at = j * width; c < width; c++, at++) {
            pl_dd weight = {input->panel[at], input->panel_low[at]},
                  sum = pl_dd_multiply(weight, pl_dd_of(input->ridge));
            if (input->anchor)
                sum = pl_dd_add(sum,
                                pl_dd_multiply(pl_dd_subtract(weight, pl_dd_of(input->anchor[at])),
                                               pl_dd_of(input->damping)));
            for (size_t thread = 0; thread < kernel->threads; thread++) {
                const double *part = get_thread_panel(kernel, thread) + 2 * j * width + c;
                sum = pl_dd_add(sum, pl_two_sum(part[0], part[width]));
            }
            pass->gradient[at] = sum.high - kernel->means[j] * pass->total.sums[c];
        }
}

PL_VECTORIZED static void multiply_by_panel(const double *factors, const double *panel, size_t size,
                                            size_t width, double *products)
{
    double sum = 0;
    if (width == 1) {
#pragma omp simd reduction(+ : sum)
        for (size_t j = 0; j < size; j++)
            sum += factors[j] * panel[j];
    }
    for (size_t c = 0; c < width; c++)
        products[c] = sum;
    for (size_t j = 0; width > 1 && j < size; j++)
        add_scaled(products, factors[j], panel + j * width, width);
}

void pl_multiply_by_panel(const double *factors, const double *panel, size_t size, size_t width,
                          double *products)
{
    multiply_by_panel(factors, panel, size, width, products);
}

pl_residual_sums pl_compute_gradient(const pl_gradient_kernel *kernel,
                                     const pl_gradient_input *input, double *gradient)
{
    gradient_pass pass = {kernel, input, .gradient = gradient};
    if (!input->biases)
        pl_multiply_by_panel(kernel->means, input->panel, kernel->size, kernel->width, pass.bias);
    for (size_t c = 0; c < kernel->width; c++) {
        pass.bias[c] = input->biases ? input->biases[c].high : -pass.bias[c];
        pass.bias_low[c] = input->biases ? input->biases[c].low : 0;
    }
    pl_parallel_for_dynamic(add_blocks, &pass, kernel->threads, kernel->threads);
    for (size_t c = 0; c < kernel->width; c++) {
        pl_dd sum = {};
        for (size_t thread = 0; thread < kernel->threads; thread++) {
            sum = pl_dd_add(sum, get_thread_sums(kernel, thread)->sums[c]);
            pass.total.squares[c] += get_thread_sums(kernel, thread)->squares[c];
        }
        pass.total.sums[c] = sum.high;
    }
    constexpr double FLOPS_PER_SUM = 30;
    double flops = FLOPS_PER_SUM * (double)(kernel->size * kernel->width * kernel->threads);
    pl_parallel_for(input->panel_low ? combine_threads_exactly : combine_threads, &pass,
                    kernel->size, 0, pl_threads_for(flops, kernel->threads));
    return pass.total;
}
