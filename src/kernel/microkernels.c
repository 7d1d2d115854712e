/* Micro-kernels: small tiles of a matrix product, accumulated in registers. */
#include <stdlib.h>

#include "kernel/internal.h"

enum { CACHE_LINE = 64 };

void enqueue_prefetches(prefetch_queue *queue, const purelin_matrix *view)
{
    if (!view->data || !view->rows || !view->columns)
        return;
    bool row_major = view->columns > 1 && labs(view->column_stride) <= labs(view->row_stride);
    purelin_matrix segments = row_major ? *view : pl_transpose(*view);
    if (segments.column_stride <= 0 || segments.column_stride > 2 * (ptrdiff_t)sizeof(double))
        return; /* mostly gaps: the hardware prefetcher does as well */
    size_t bytes = segments.columns * (size_t)segments.column_stride;
    if (segments.row_stride == (ptrdiff_t)bytes) {
        bytes *= segments.rows;
        segments.rows = 1;
    }
    for (size_t i = 0; i < segments.rows; i++) {
        uintptr_t start = (uintptr_t)pl_element_address(&segments, i, 0), *addresses = queue->end;
        size_t lines = pl_ceil_div(start % CACHE_LINE + bytes, CACHE_LINE);
        for (size_t line = 0; line < lines; line++)
            addresses[line] = start + line * CACHE_LINE;
        queue->end += lines;
    }
}

ALWAYS_INLINE vector broadcast_scalar(pl_arithmetic kind, const double *scalars, size_t index)
{
    if (kind == PL_FLOAT64)
        return broadcast(scalars[index]);
    uint32_t bits = 0;
    memcpy(&bits, (const char *)scalars + index * sizeof bits, sizeof bits);
    return (vector)(bits + (float_bits){});
}

ALWAYS_INLINE vector accumulate(pl_arithmetic kind, vector a, vector b, vector sum)
{
    if (kind == PL_FLOAT64)
        return multiply_add(a, b, sum);
    return kind == PL_FLOAT32 ? multiply_add_floats(a, b, sum) : dot_bfloat16(a, b, sum);
}

ALWAYS_INLINE void add_outer_products(pl_arithmetic kind, const operand *scalars, size_t count,
                                      size_t scalar_stride, const operand *vectors, size_t width,
                                      size_t steps, double *out, size_t stride,
                                      prefetch_queue *queue)
{
    vector sums[TILE_SCALARS][TILE_VECTORS];
    UNROLLED_FOR (size_t i = 0; i < count; i++) {
        UNROLLED_FOR (size_t v = 0; v < width; v++) {
            sums[i][v] = (vector){};
            __builtin_prefetch(out + i * stride + v * LANES, 1);
        }
    }
    prefetch_range range = take_prefetches(queue, steps);
    const double *a = scalars->data, *b = vectors->data;
    size_t a_step = scalars->step, b_step = vectors->step, b_stride = vectors->stride;
    for (size_t step = 0; step < steps; step++, a += a_step, b += b_step) {
        issue_prefetches(&range, range.per_step);
        vector loaded[TILE_VECTORS];
        UNROLLED_FOR (size_t v = 0; v < width; v++)
            loaded[v] = load(b + v * b_stride);
        UNROLLED_FOR (size_t i = 0; i < count; i++) {
            vector scalar = broadcast_scalar(kind, a, i * scalar_stride);
            UNROLLED_FOR (size_t v = 0; v < width; v++)
                sums[i][v] = accumulate(kind, scalar, loaded[v], sums[i][v]);
        }
    }
    UNROLLED_FOR (size_t i = 0; i < count; i++) {
        UNROLLED_FOR (size_t v = 0; v < width; v++) {
            double *address = out + i * stride + v * LANES;
            store(address, kind == PL_FLOAT64
                               ? load(address) + sums[i][v]
                               : multiply_add_floats(load(address), (vector)(1 + (float_vector){}),
                                                     sums[i][v]));
        }
    }
}

ALWAYS_INLINE void dispatch_scalar_count(const operand *scalars, const operand *vectors,
                                         size_t width, size_t steps, double *out, size_t stride,
                                         prefetch_queue *queue)
{
    if (scalars->count == TILE_SCALARS && scalars->stride == 1) {
        add_outer_products(PL_FLOAT64, scalars, TILE_SCALARS, 1, vectors, width, steps, out, stride,
                           queue);
        return;
    }
    UNROLLED_FOR (size_t count = 1; count <= TILE_SCALARS; count++)
        if (scalars->count == count)
            add_outer_products(PL_FLOAT64, scalars, count, scalars->stride, vectors, width, steps,
                               out, stride, queue);
}

void outer_microkernel(const operand *scalars, const operand *vectors, size_t steps, double *out,
                       size_t stride, prefetch_queue *queue)
{
    if (vectors->count == 3)
        dispatch_scalar_count(scalars, vectors, 3, steps, out, stride, queue);
    else if (vectors->count == 2)
        dispatch_scalar_count(scalars, vectors, 2, steps, out, stride, queue);
    else
        dispatch_scalar_count(scalars, vectors, 1, steps, out, stride, queue);
}

void low_precision_microkernel(pl_arithmetic kind, const operand *scalars, const operand *vectors,
                               size_t steps, double *out, size_t stride, prefetch_queue *queue)
{
    UNROLLED_FOR (size_t width = 1; width <= TILE_VECTORS; width++)
        if (vectors->count == width && kind == PL_FLOAT32)
            add_outer_products(PL_FLOAT32, scalars, TILE_SCALARS, 1, vectors, width, steps, out,
                               stride, queue);
        else if (vectors->count == width)
            add_outer_products(PL_BFLOAT16, scalars, TILE_SCALARS, 1, vectors, width, steps, out,
                               stride, queue);
}

ALWAYS_INLINE void add_dot_products(const operand *a, size_t a_count, const operand *b,
                                    size_t b_count, bool symmetric, size_t steps, vector *out,
                                    prefetch_queue *queue)
{
    vector sums[DOT_TILE][DOT_TILE] = {};
    prefetch_range range = take_prefetches(queue, steps);
    const double *a_data = a->data, *b_data = b->data;
    size_t a_step = a->step, b_step = b->step, a_stride = a->stride, b_stride = b->stride;
    for (size_t step = 0; step < steps; step++, a_data += a_step, b_data += b_step) {
        issue_prefetches(&range, range.per_step);
        vector left[DOT_TILE];
        UNROLLED_FOR (size_t i = 0; i < a_count; i++)
            left[i] = load(a_data + i * a_stride);
        UNROLLED_FOR (size_t j = 0; j < b_count; j++) {
            vector right = symmetric ? left[j] : load(b_data + j * b_stride);
            UNROLLED_FOR (size_t i = 0; i < a_count; i++)
                if (!symmetric || i <= j)
                    sums[j][i] = multiply_add(left[i], right, sums[j][i]);
        }
    }
    UNROLLED_FOR (size_t j = 0; j < b_count; j++) {
        UNROLLED_FOR (size_t i = 0; i < a_count; i++)
            if (!symmetric || i <= j)
                out[j * DOT_TILE + i] += sums[j][i];
    }
}

void dot_microkernel(const operand *a, const operand *b, size_t steps, vector *out,
                     prefetch_queue *queue)
{
    UNROLLED_FOR (size_t count = 1; count <= DOT_TILE; count++) {
        if (b->count != count)
            continue;
        if (a == b)
            add_dot_products(a, count, b, count, true, steps, out, queue);
        else if (a->count == DOT_TILE)
            add_dot_products(a, DOT_TILE, b, count, false, steps, out, queue);
        else
            for (size_t i = 0; i < a->count; i++)
                add_dot_products(&(operand){a->data + i * a->stride, 1, 0, a->step}, 1, b, count,
                                 false, steps, out + i, queue);
    }
}
