/* Declarations shared by the kernel's sources, which are compiled once for each instruction set.
 *
 * A panel is a block of rows packed into cache. A micro-panel is LANES of its columns, stored as
 * one vector for each row. A band is TILE_VECTORS micro-panels, the width of one register tile. */
#pragma once

#include "kernel/kernel.h"
#include "kernel/vector.h"
#include "util/arena.h"

#define PASTE(name, isa) pl_##name##_##isa
#define EXPAND_AND_PASTE(name, isa) PASTE(name, isa)
#define ISA_NAME(name) EXPAND_AND_PASTE(name, INSTRUCTION_SET)
#define STRINGIFY(name) #name
#define EXPAND_AND_STRINGIFY(name) STRINGIFY(name)
/* Follows a declaration, and gives the function the symbol pl_<name>_<instruction set>. */
#define ISA_SYMBOL(name) __asm__(EXPAND_AND_STRINGIFY(ISA_NAME(name)))

/* ---- Software prefetching ---- */

/* Addresses of the next panel's cache lines. The micro-kernels prefetch a few at each step, so
 * that memory reads overlap the arithmetic. A micro-kernel may be given nullptr. */
typedef struct {
    uintptr_t *next, *end;
    size_t per_tile; /* lines that each tile prefetches */
} prefetch_queue;

/* Appends a view's cache lines, at most max_cache_lines of them. */
void enqueue_prefetches(prefetch_queue *queue, const purelin_matrix *view)
    ISA_SYMBOL(enqueue_prefetches);

static inline size_t max_cache_lines(size_t rows, size_t columns)
{
    return rows * columns / 4 + 2 * (rows + columns);
}

static inline void divide_prefetches(prefetch_queue *queue, size_t tiles)
{
    queue->per_tile = pl_ceil_div((size_t)(queue->end - queue->next), pl_max(tiles, 1));
}

/* The part of the queue that one tile prefetches. */
typedef struct {
    uintptr_t *next, *end;
    size_t per_step;
} prefetch_range;

ALWAYS_INLINE prefetch_range take_prefetches(prefetch_queue *queue, size_t steps)
{
    if (!queue)
        return (prefetch_range){};
    size_t count = pl_min(queue->per_tile, (size_t)(queue->end - queue->next));
    size_t per_step = count <= steps ? 1 : pl_ceil_div(count, steps);
    prefetch_range lines = {
        queue->next, queue->next + (per_step > 1 ? count / per_step * per_step : count), per_step};
    queue->next = lines.end;
    return lines;
}

/* `count` must divide the number of remaining lines. */
ALWAYS_INLINE void issue_prefetches(prefetch_range *lines, size_t count)
{
    if (lines->next != lines->end)
        do
            prefetch(nullptr, (ptrdiff_t)*lines->next++);
        while (--count);
}

/* For loops other than micro-kernels. Takes any `count`. */
ALWAYS_INLINE void prefetch_to_l2(uintptr_t **next, const uintptr_t *end, size_t count)
{
    for (; count && *next < end; count--)
        __builtin_prefetch((const void *)*(*next)++, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

/* ---- pack.c: all conversion to double, shifting, scaling, transposing and padding ---- */

/* As pack_columns, while prefetching up to queue->per_tile lines. */
void pack_and_prefetch(const purelin_matrix *view, pl_affine_transform transform, double *out,
                       size_t stride, prefetch_queue *queue) ISA_SYMBOL(pack_and_prefetch);
/* Into micro-panels, `stride` doubles apart. */
void pack_micropanels(const purelin_matrix *view, pl_affine_transform transform, double *out,
                      size_t stride) ISA_SYMBOL(pack_micropanels);
/* Transposes `count` packed columns of `rows` elements into rows `step` apart. Returns whether
 * all are finite. */
bool unpack(const double *packed, size_t stride, size_t rows, size_t count, double *out,
            size_t step) ISA_SYMBOL(unpack);

/* The targets of a classifier's output, from `count` class indices. NaN stays NaN. */
ALWAYS_INLINE vector load_class_targets(const double *classes, size_t count, size_t positive_class)
{
    vector indices = load_partial(classes, count, PURELIN_F64);
    lane_mask matches = indices == broadcast((double)positive_class);
    return (vector)(matches & (lane_mask)broadcast(2)) - 1 + 0 * indices;
}

/* Whether a view can be read in place, a row at a time. */
static inline bool is_row_major_f64(const purelin_matrix *view)
{
    return view->type == PURELIN_F64 && view->column_stride == sizeof(double) &&
           view->row_stride > 0 &&
           ((uintptr_t)view->data | (uintptr_t)view->row_stride) % sizeof(double) == 0;
}

/* ---- microkernels.c: products of packed panels ---- */

/* Element i of step d, a scalar or a vector, is at data[i * stride + d * step]. */
typedef struct {
    const double *data;
    size_t count, stride, step;
} operand;

enum {
    TILE_SCALARS = LANES == 8 ? 8 : 4, /* by TILE_VECTORS, the accumulators fill the registers */
    TILE_VECTORS = 3,
    BAND = TILE_VECTORS * LANES,
    DOT_TILE = LANES == 8 ? 4 : 3,
};

/* out[i * stride + v * LANES + lane] += the sum over steps of scalars(i) * vectors(v)[lane]. */
void outer_microkernel(const operand *scalars, const operand *vectors, size_t steps, double *out,
                       size_t stride, prefetch_queue *queue) ISA_SYMBOL(outer_microkernel);

/* The same for TILE_SCALARS adjacent scalars, where scalars, lanes and sums all have 32 bits.
 * Strides still count doubles. */
void low_precision_microkernel(pl_arithmetic kind, const operand *scalars, const operand *vectors,
                               size_t steps, double *out, size_t stride, prefetch_queue *queue)
    ISA_SYMBOL(low_precision_microkernel);

/* out[j * DOT_TILE + i] += the sum over steps of a(i) * b(j), lane by lane, for up to DOT_TILE
 * vectors each. Where a and b are the same, only i <= j. */
void dot_microkernel(const operand *a, const operand *b, size_t steps, vector *out,
                     prefetch_queue *queue) ISA_SYMBOL(dot_microkernel);

/* ---- The members of pl_kernel, each with the function that implements it ---- */

// clang-format off
#define FOR_EACH_KERNEL(X) \
    X(pack, pack_columns) X(pack_rows, pack_rows) X(all_finite, all_finite) \
    X(products, form_products) X(products_work, products_work) \
    X(multiply, multiply) X(multiply_work, multiply_work) X(multiply_int16, multiply_int16) \
    X(residuals, sum_residuals) X(residuals_work, residuals_work) \
    X(float64_residuals, sum_float64_residuals) X(float64_residuals_work, float64_residuals_work) \
    X(solve, solve) X(solve_work, solve_work) X(apply_triangle, apply_triangle) \
    X(center_rows, center_rows) X(add_squares, add_squares) X(add_row_products, add_row_products) \
    X(add_combinations, add_combinations) X(sum_weights, sum_weights) \
    X(quadratic_forms, quadratic_forms) X(adapt, adapt) X(adapt_work, adapt_work) \
    X(exact_products, add_exact_products) X(scatter, scatter_rows)
// clang-format on

#define DECLARE(member, function) typeof(*(pl_kernel){}.member) function ISA_SYMBOL(function);
FOR_EACH_KERNEL(DECLARE)
