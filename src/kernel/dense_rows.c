/* Kernels on a matrix F of rows that are aligned and padded to whole vectors. F F' costs
 * count^2 columns operations; the others are linear in F's size for each vector that they return.
 */
#include "kernel/internal.h"

enum {
    BLOCK_VECTORS = 4,      /* vectors of each row in one loop over the rows */
    CENTER_ELEMENTS = 4096, /* are packed at a time, and fit in the L1 cache */
    MAX_COLUMNS = 256,
    DOT_COLUMNS = 512, /* of a tile's rows fit there too */
};

/* ---- Centring a group of rows by a Householder reflection: see summary/accumulate.c ---- */

/* The weighted mean of each column, less `shift`. */
ALWAYS_INLINE void compute_means(const pl_row_group *group, const double *data, size_t width,
                                 const vector *shift, vector *means)
{
    UNROLLED_FOR (size_t v = 0; v < width; v++)
        means[v] = (vector){};
    for (size_t i = 0; i < group->count; i++) {
        UNROLLED_FOR (size_t v = 0; v < width; v++) {
            vector value = load(data + i * group->stride + v * LANES);
            means[v] = multiply_add(broadcast(group->weight_fractions[i]),
                                    shift ? value - shift[v] : value, means[v]);
        }
    }
}

ALWAYS_INLINE void center_block(const pl_row_group *group, const double *anchor, size_t column,
                                size_t columns, size_t width)
{
    double *data = group->rows + column, anchor_root = sqrt(group->weight_fractions[group->anchor]),
           scale = 1 / (1 + anchor_root);
    vector offset[BLOCK_VECTORS], correction[BLOCK_VECTORS];
    compute_means(group, data, width, nullptr, offset);
    /* An error in the mean would bias every row, so a second pass corrects it. */
    compute_means(group, data, width, offset, correction);
    UNROLLED_FOR (size_t v = 0; v < width; v++) {
        size_t count = pl_min(columns - v * LANES, LANES);
        dd_vector mean = two_sum(load(anchor + v * LANES), offset[v]);
        mean = two_sum(mean.high, mean.low + correction[v]);
        store_partial(group->mean + column + v * LANES, mean.high, count);
        store_partial(group->mean_low + column + v * LANES, mean.low, count);
        correction[v] = (anchor_root * offset[v] - correction[v]) * scale;
    }
    double *out = data;
    for (size_t i = 0, rows = group->count, stride = group->stride, skipped = group->anchor;
         i < rows; i++) {
        double sqrt_weight = group->sqrt_weights[i];
        if (i == skipped || sqrt_weight == 0)
            continue;
        UNROLLED_FOR (size_t v = 0; v < width; v++)
            store(out + v * LANES,
                  sqrt_weight *
                      ((load(data + i * stride + v * LANES) - offset[v]) + correction[v]));
        out += stride;
    }
}

void center_rows(const pl_row_group *group, const purelin_matrix *view, size_t column)
{
    enum { BLOCK_COLUMNS = BLOCK_VECTORS * LANES };
    double anchor[MAX_COLUMNS];
    size_t step = pl_clamp(CENTER_ELEMENTS / group->count / 64 * 64, 64, MAX_COLUMNS);
    for (size_t first = 0; first < view->columns; first += step) {
        size_t columns = pl_min(view->columns - first, step);
        purelin_matrix part = pl_submatrix(*view, 0, group->count, first, columns),
                       anchor_row = pl_slice_rows(part, group->anchor, 1);
        pack_rows(&anchor_row, (pl_affine_transform){}, anchor, 0);
        pack_rows(&part, (pl_affine_transform){.shift = anchor}, group->rows + column + first,
                  group->stride);
        for (size_t j = 0; j < columns; j += BLOCK_COLUMNS) {
            UNROLLED_FOR (size_t width = 1; width <= BLOCK_VECTORS; width++)
                if (pl_min(pl_ceil_div(columns - j, LANES), BLOCK_VECTORS) == width)
                    center_block(group, anchor + j, column + first + j, columns - j, width);
        }
    }
}

/* ---- Products ---- */

ALWAYS_INLINE void add_block_squares(pl_dense_rows rows, size_t j, size_t width, double *squares)
{
    vector sums[BLOCK_VECTORS] = {};
    size_t last = pl_min(rows.columns - j - (width - 1) * LANES, LANES);
    for (size_t i = 0; i < rows.count; i++) {
        UNROLLED_FOR (size_t v = 0; v < width; v++) {
            vector value = load(rows.data + i * rows.stride + j + v * LANES);
            value = width == 1 ? keep_first(value, last) : value;
            sums[v] = multiply_add(value, value, sums[v]);
        }
    }
    UNROLLED_FOR (size_t v = 0; v < width; v++) {
        double *out = squares + j + v * LANES;
        store_partial(out, load_partial(out, last, PURELIN_F64) + sums[v], last);
    }
}

void add_squares(pl_dense_rows rows, double *squares)
{
    size_t j = 0;
    for (; j + (size_t)BLOCK_VECTORS * LANES <= rows.columns; j += (size_t)BLOCK_VECTORS * LANES)
        add_block_squares(rows, j, BLOCK_VECTORS, squares);
    for (; j < rows.columns; j += LANES)
        add_block_squares(rows, j, 1, squares);
}

static operand get_row_operand(pl_dense_rows rows, size_t first, size_t column)
{
    return (operand){rows.data + first * rows.stride + column, pl_min(rows.count - first, DOT_TILE),
                     rows.stride, LANES};
}

/* Adds the products of two groups of rows, over some columns. */
static void add_dots(const operand *a, const operand *b, size_t columns, double *out, size_t stride)
{
    vector sums[DOT_TILE * DOT_TILE + 1] = {};
    size_t aligned = columns / LANES * LANES;
    dot_microkernel(a, b, columns / LANES, sums, nullptr);
    for (size_t j = 0; j < b->count; j++) {
        vector *column_sums = sums + j * DOT_TILE;
        for (size_t i = 0; aligned < columns && i < a->count; i++)
            column_sums[i] +=
                keep_first(load(a->data + i * a->stride + aligned), columns - aligned) *
                keep_first(load(b->data + j * b->stride + aligned), columns - aligned);
        double dots[4];
        sum_four((vector[4]){column_sums[0], column_sums[1], column_sums[2], column_sums[3]}, dots);
        for (size_t i = 0; i < a->count; i++)
            out[j * stride + i] += dots[i];
    }
}

void add_row_products(pl_dense_rows rows, double *products, size_t stride)
{
    size_t step =
        pl_round_up(pl_ceil_div(rows.columns, pl_ceil_div(rows.columns + 1, DOT_COLUMNS)), LANES);
    for (size_t column = 0; column < rows.columns; column += step)
        for (size_t j = 0; j < rows.count; j += DOT_TILE) {
            operand right = get_row_operand(rows, j, column);
            for (size_t i = 0; i <= j; i += DOT_TILE) {
                operand left = get_row_operand(rows, i, column);
                add_dots(i < j ? &left : &right, &right, pl_min(rows.columns - column, step),
                         products + j * stride + i, stride);
            }
        }
}

void add_combinations(pl_dense_rows rows, const double *factors, size_t count, double *out,
                      size_t stride)
{
    /* With few combinations the loop is memory-bound, and fastest on few rows at a time. */
    size_t depth = count < TILE_SCALARS ? 16 : 128, aligned = rows.columns / LANES * LANES;
    for (size_t i = 0; i < rows.count; i += depth) {
        size_t steps = pl_min(rows.count - i, depth);
        const double *top = rows.data + i * rows.stride;
        for (size_t block = 0; block < aligned; block += (size_t)4 * BAND)
            for (size_t c = 0; c < count; c += TILE_SCALARS) {
                operand scalars = {factors + c * rows.count + i, pl_min(count - c, TILE_SCALARS),
                                   rows.count, 1};
                for (size_t j = block; j < pl_min(block + (size_t)4 * BAND, aligned); j += BAND) {
                    operand band = {top + j, pl_min(aligned - j, BAND) / LANES, LANES, rows.stride};
                    outer_microkernel(&scalars, &band, steps, out + c * stride + j, stride,
                                      nullptr);
                }
            }
        for (size_t c = 0; aligned < rows.columns && c < count; c += TILE_SCALARS) {
            vector edge[TILE_SCALARS] = {};
            operand scalars = {factors + c * rows.count + i, pl_min(count - c, TILE_SCALARS),
                               rows.count, 1};
            outer_microkernel(&scalars, &(operand){top + aligned, 1, LANES, rows.stride}, steps,
                              (double *)edge, LANES, nullptr);
            for (size_t e = 0; e < scalars.count; e++) {
                double *tail = out + (c + e) * stride + aligned;
                store_partial(tail,
                              load_partial(tail, rows.columns - aligned, PURELIN_F64) + edge[e],
                              rows.columns - aligned);
            }
        }
    }
}

ALWAYS_INLINE void add_weights(const double *const arrays[3], double unit, size_t j, size_t count,
                               vector sums[3])
{
    vector w = load_partial(arrays[0] + j, count, PURELIN_F64),
           scaled = w * load_partial(arrays[1] + j, count, PURELIN_F64) * unit;
    sums[0] = multiply_add(w, w, sums[0]);
    sums[1] = multiply_add(scaled, scaled, sums[1]);
    sums[2] = multiply_add(w, load_partial(arrays[2] + j, count, PURELIN_F64), sums[2]);
}

pl_weight_sums sum_weights(const double *weights, const double *norms, double unit,
                           const double *means, size_t count)
{
    const double *const arrays[3] = {weights, norms, means};
    vector even[3] = {}, odd[3] = {};
    size_t j = 0;
    for (; j + (size_t)2 * LANES <= count; j += (size_t)2 * LANES) {
        add_weights(arrays, unit, j, LANES, even);
        add_weights(arrays, unit, j + LANES, LANES, odd);
    }
    for (; j < count; j += LANES)
        add_weights(arrays, unit, j, pl_min(count - j, LANES), even);
    return (pl_weight_sums){sum_lanes(even[0] + odd[0]), sum_lanes(even[1] + odd[1]),
                            sum_lanes(even[2] + odd[2])};
}
