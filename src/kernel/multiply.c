/* (X - shift) W' + bias for many rows: 2 n m k operations. An output may overflow. */
#include <stdlib.h>

#include "kernel/internal.h"

enum {
    PANEL_ROWS = 192,
    PANEL_COLUMNS = 128, /* a band of them fits in the L1 cache */
    PANEL_OUTPUTS = 256, /* and their sums in the L2 cache */
    TILE_ROWS = 4,
    CACHED_ELEMENTS = 1 << 16,
    PREFETCH_BYTES = 1024,
    SHORT_ROW = 32,
    AXPY_ROWS = 1024,
    AXPY_COLUMNS = 8, /* of column-major doubles, read at a time */
    FEW_ROWS = 12,    /* would leave most of a band's lanes empty */
};

/* ---- Row-major, with few rows or few outputs: dot products without packing ---- */

static bool prefers_dots(const purelin_matrix *x, const pl_layer *layer)
{
    bool in_place = is_row_major_f64(x);
    /* Each DOT_TILE outputs read the rows again, which only rows in cache can afford. */
    size_t max_outputs =
        in_place && x->rows * layer->inputs <= CACHED_ELEMENTS ? 3 * DOT_TILE : DOT_TILE;
    bool along_rows = (x->type == PURELIN_F64 || x->type == PURELIN_F32) &&
                      labs(x->column_stride) < labs(x->row_stride);
    return !layer->shift &&
           ((in_place && x->rows <= FEW_ROWS) ||
            ((in_place || along_rows) && layer->outputs <= max_outputs &&
             layer->inputs >= (in_place && layer->outputs == 1 ? 3 : 6 * layer->outputs)));
}

/* The rows or the neurons. The outer operand is the longer one, and is read from memory once.
 * The inner one must be row-major doubles. */
typedef struct {
    purelin_matrix view;
    const double *bias;
    size_t output_stride;
} dot_operand;

/* How the outer operand is loaded: a compile-time constant. */
typedef struct {
    purelin_type type;
    bool gathered;
} load_mode;

ALWAYS_INLINE vector load_elements(const char *ptr, ptrdiff_t step, size_t count, load_mode mode)
{
    return mode.gathered ? gather(ptr, step, count, mode.type)
                         : load_partial(ptr, count, mode.type);
}

ALWAYS_INLINE void add_dot_step(const char *const outer[TILE_ROWS], ptrdiff_t step, load_mode mode,
                                const dot_operand *inner, size_t count, size_t j, size_t lanes,
                                vector sums[DOT_TILE][TILE_ROWS])
{
    UNROLLED_FOR (size_t i = 0; i < TILE_ROWS; i++) {
        const char *ptr = outer[i] + (ptrdiff_t)j * step;
        vector x = load_elements(ptr, step, lanes, mode);
        prefetch(ptr, PREFETCH_BYTES);
        if (mode.gathered)
            prefetch(ptr, PREFETCH_BYTES + LANES / 2 * step);
        UNROLLED_FOR (size_t c = 0; c < count; c++)
            sums[c][i] = multiply_add(
                x,
                load_partial((const double *)pl_element_address(&inner->view, c, 0) + j, lanes,
                             PURELIN_F64),
                sums[c][i]);
    }
}

ALWAYS_INLINE bool dot_operands(dot_operand outer, load_mode mode, dot_operand inner, size_t count,
                                double *outputs)
{
    /* A tile's rows lie far apart, so that each is a sequential stream for the prefetcher. */
    size_t tiles = pl_ceil_div(outer.view.rows, TILE_ROWS), m = outer.view.columns,
           aligned = m / LANES * LANES;
    ptrdiff_t step = mode.gathered ? outer.view.column_stride : (ptrdiff_t)pl_type_size(mode.type);
    double nan_check = 0;
    for (size_t tile = 0; tile < tiles; tile++) {
        size_t indices[TILE_ROWS];
        const char *starts[TILE_ROWS];
        UNROLLED_FOR (size_t i = 0; i < TILE_ROWS; i++) {
            indices[i] = pl_min(tile + i * tiles, outer.view.rows - 1);
            starts[i] = pl_element_address(&outer.view, indices[i], 0);
        }
        vector sums[DOT_TILE][TILE_ROWS] = {};
        for (size_t j = 0; j < aligned; j += LANES)
            add_dot_step(starts, step, mode, &inner, count, j, LANES, sums);
        if (aligned < m)
            add_dot_step(starts, step, mode, &inner, count, aligned, m - aligned, sums);
        UNROLLED_FOR (size_t c = 0; c < count; c++) {
            double dots[TILE_ROWS];
            sum_four(sums[c], dots);
            nan_check += (dots[0] + dots[1] + dots[2] + dots[3]) * 0;
            UNROLLED_FOR (size_t i = 0; i < TILE_ROWS; i++)
                outputs[indices[i] * outer.output_stride + c * inner.output_stride] =
                    dots[i] + (inner.bias   ? inner.bias[c]
                               : outer.bias ? outer.bias[indices[i]]
                                            : 0);
        }
    }
    return nan_check == 0;
}

/* One neuron on short rows, where summing across the lanes is most of the work. */
ALWAYS_INLINE bool dot_short_rows(purelin_matrix x, load_mode mode, dot_operand neuron,
                                  double *outputs)
{
    size_t aligned = (x.columns - 1) / LANES * LANES;
    ptrdiff_t step = mode.gathered ? x.column_stride : (ptrdiff_t)pl_type_size(mode.type);
    const double *weights = neuron.view.data;
    vector bias = broadcast(neuron.bias ? *neuron.bias : 0),
           last = load_partial(weights + aligned, x.columns - aligned, PURELIN_F64);
    lane_mask nan_check = {};
    for (size_t row = 0; row < x.rows; row += LANES) {
        row = pl_min(row, x.rows - LANES); /* the last step may overlap */
        vector sums[LANES];
        const char *first = pl_element_address(&x, row, 0);
        UNROLLED_FOR (ptrdiff_t i = 0; i < LANES; i++) {
            const char *ptr = first + i * x.row_stride + (ptrdiff_t)aligned * step;
            sums[i] = last * load_elements(ptr, step, x.columns - aligned, mode);
            prefetch(ptr, 4 * (ptrdiff_t)LANES * x.row_stride);
        }
        for (size_t j = 0; j < aligned; j += LANES) {
            UNROLLED_FOR (ptrdiff_t i = 0; i < LANES; i++) {
                const char *ptr = first + i * x.row_stride + (ptrdiff_t)j * step;
                sums[i] =
                    multiply_add(load_elements(ptr, step, LANES, mode), load(weights + j), sums[i]);
                prefetch(ptr, 4 * (ptrdiff_t)LANES * x.row_stride);
            }
        }
        vector dots = sum_each(sums) + bias;
        nan_check |= (lane_mask)(dots * 0);
        store(outputs + row, dots);
    }
    return sum_lanes((vector)nan_check) == 0;
}

ALWAYS_INLINE bool dispatch_dots(dot_operand outer, load_mode mode, dot_operand inner,
                                 double *outputs)
{
    if (outer.output_stride == 1 && inner.output_stride == 1 && outer.view.rows >= LANES &&
        outer.view.columns && outer.view.columns <= SHORT_ROW)
        return dot_short_rows(outer.view, mode, inner, outputs);
    bool finite = true;
    for (size_t first = 0; first < inner.view.rows; first += DOT_TILE) {
        dot_operand part = {
            pl_slice_rows(inner.view, first, pl_min(inner.view.rows - first, DOT_TILE)),
            inner.bias ? inner.bias + first : nullptr, inner.output_stride};
        UNROLLED_FOR (size_t count = 1; count <= DOT_TILE; count++)
            if (part.view.rows == count)
                finite &=
                    dot_operands(outer, mode, part, count, outputs + first * inner.output_stride);
    }
    return finite;
}

static bool multiply_by_dots(const purelin_matrix *x, const pl_layer *layer, double *outputs)
{
    size_t m = layer->inputs, k = layer->outputs;
    dot_operand rows = {*x, nullptr, k},
                neurons = {pl_row_major(layer->weights, k, m, m), layer->bias, 1};
    bool adjacent = x->column_stride == (ptrdiff_t)pl_type_size(x->type),
         swapped = k > x->rows && is_row_major_f64(x);
    if (x->type == PURELIN_F64)
        return adjacent ? dispatch_dots(swapped ? neurons : rows, (load_mode){PURELIN_F64, false},
                                        swapped ? rows : neurons, outputs)
                        : dispatch_dots(rows, (load_mode){PURELIN_F64, true}, neurons, outputs);
    return adjacent ? dispatch_dots(rows, (load_mode){PURELIN_F32, false}, neurons, outputs)
                    : dispatch_dots(rows, (load_mode){PURELIN_F32, true}, neurons, outputs);
}

/* ---- Column-major doubles and few outputs: AXPY without packing ---- */

ALWAYS_INLINE void add_columns(const purelin_matrix *x, const double *weights, size_t columns,
                               const double *start, double *sums)
{
    const double *first = x->data;
    size_t stride = (size_t)x->column_stride / sizeof(double), aligned = x->rows / LANES * LANES;
    vector factors[AXPY_COLUMNS];
    UNROLLED_FOR (size_t j = 0; j < columns; j++)
        factors[j] = broadcast(weights[j]);
    for (size_t i = 0; i < x->rows; i += LANES) {
        vector sum = start ? broadcast(*start) : load(sums + i);
        UNROLLED_FOR (size_t j = 0; j < columns; j++) {
            const double *ptr = first + j * stride + i;
            sum = multiply_add(i < aligned ? load(ptr)
                                           : load_partial(ptr, x->rows - aligned, PURELIN_F64),
                               factors[j], sum);
            prefetch(ptr, PREFETCH_BYTES);
        }
        store(sums + i, sum);
    }
}

static bool multiply_by_axpy(const purelin_matrix *x, const pl_layer *layer, double *outputs)
{
    alignas(vector) double sums[DOT_TILE * AXPY_ROWS];
    size_t m = layer->inputs, k = layer->outputs;
    bool finite = true;
    for (size_t row = 0; row < x->rows; row += AXPY_ROWS) {
        size_t rows = pl_min(x->rows - row, AXPY_ROWS);
        for (size_t j = 0; j < m; j += AXPY_COLUMNS)
            for (size_t c = 0; c < k; c++) {
                purelin_matrix part = pl_submatrix(*x, row, rows, j, pl_min(m - j, AXPY_COLUMNS));
                UNROLLED_FOR (size_t columns = 1; columns <= AXPY_COLUMNS; columns++)
                    if (part.columns == columns)
                        add_columns(&part, layer->weights + c * m + j, columns,
                                    j ? nullptr : layer->bias + c, sums + c * AXPY_ROWS);
            }
        finite &= unpack(sums, AXPY_ROWS, rows, k, outputs + row * k, k);
    }
    return finite;
}

static bool prefers_axpy(const purelin_matrix *x, const pl_layer *layer)
{
    purelin_matrix columns = pl_transpose(*x);
    return is_row_major_f64(&columns) && !layer->shift && layer->bias && layer->inputs &&
           layer->outputs <= DOT_TILE;
}

/* ---- Otherwise: packed columns, with rows along the lanes ---- */

typedef struct {
    size_t rows, stride, x_size, sums_size, queue_size;
} layout;

static layout plan_layout(size_t rows, const pl_layer *layer)
{
    size_t columns = pl_min(layer->inputs, PANEL_COLUMNS);
    layout shape = {.rows = pl_min(PANEL_ROWS, pl_round_up(rows, PL_PAD))};
    shape.stride = shape.rows + PL_PAD;
    shape.x_size = columns * shape.stride;
    shape.sums_size = pl_round_up(pl_min(layer->outputs, PANEL_OUTPUTS), PL_PAD) * shape.stride;
    shape.queue_size = max_cache_lines(shape.rows, columns);
    return shape;
}

size_t multiply_work(size_t rows, const pl_layer *layer)
{
    layout shape = plan_layout(rows, layer);
    return shape.x_size + shape.sums_size + shape.queue_size;
}

static purelin_matrix get_panel(const purelin_matrix *x, size_t row, size_t column)
{
    return pl_submatrix(*x, row, pl_min(x->rows - row, PANEL_ROWS), column,
                        pl_min(x->columns - column, PANEL_COLUMNS));
}

/* Sums `count` outputs, from output `first` on, for the panel of rows at `row`. */
static void sum_outputs(const purelin_matrix *x, size_t row, const pl_layer *layer, size_t first,
                        size_t count, const layout *shape, double *work)
{
    size_t m = layer->inputs, rows = pl_min(x->rows - row, PANEL_ROWS);
    double *sums = work + shape->x_size;
    uintptr_t *queue_storage = (uintptr_t *)(sums + shape->sums_size);
    for (size_t c = 0; c < count; c++)
        for (size_t i = 0; i < rows; i += LANES)
            store(sums + c * shape->stride + i,
                  broadcast(layer->bias ? layer->bias[first + c] : 0));
    for (size_t column = 0; column < m; column += PANEL_COLUMNS) {
        purelin_matrix panel = get_panel(x, row, column);
        purelin_matrix next = column + PANEL_COLUMNS < m ? get_panel(x, row, column + PANEL_COLUMNS)
                                                         : get_panel(x, row + rows, 0);
        pack_columns(&panel,
                     (pl_affine_transform){.shift = layer->shift ? layer->shift + column : nullptr},
                     work, shape->stride);
        prefetch_queue queue = {queue_storage, queue_storage, 0};
        enqueue_prefetches(&queue, &next);
        divide_prefetches(&queue, pl_ceil_div(rows, BAND) * pl_ceil_div(count, TILE_SCALARS));
        for (size_t c = 0; c < count; c += TILE_SCALARS) {
            operand neurons = {layer->weights + (first + c) * m + column,
                               pl_min(count - c, TILE_SCALARS), m, 1};
            for (size_t top = 0; top < rows; top += BAND) {
                operand band = {work + top, pl_ceil_div(pl_min(rows - top, BAND), LANES), LANES,
                                shape->stride};
                outer_microkernel(&neurons, &band, panel.columns, sums + c * shape->stride + top,
                                  shape->stride, &queue);
            }
        }
    }
}

bool multiply(const purelin_matrix *x, const pl_layer *layer, double *outputs, double *work)
{
    if (prefers_dots(x, layer))
        return multiply_by_dots(x, layer, outputs);
    if (prefers_axpy(x, layer))
        return multiply_by_axpy(x, layer, outputs);
    layout shape = plan_layout(x->rows, layer);
    size_t k = layer->outputs;
    bool finite = true;
    for (size_t row = 0; row < x->rows; row += PANEL_ROWS)
        for (size_t first = 0; first < k; first += PANEL_OUTPUTS) {
            size_t count = pl_min(k - first, PANEL_OUTPUTS);
            sum_outputs(x, row, layer, first, count, &shape, work);
            finite &= unpack(work + shape.x_size, shape.stride, pl_min(x->rows - row, PANEL_ROWS),
                             count, outputs + row * k + first, k);
        }
    return finite;
}
