/* X'X in float32 or in bfloat16 pairs: two or four times the products in each instruction.
 * Only the off-diagonal sums have that precision and range; the caller refines the solution.
 *
 * A subpanel is packed as doubles, which give X'Y, the sums and the diagonal in full precision. It
 * is then converted to micro-panels of twice the width. For bfloat16, each lane holds two rows. */
#include <stdlib.h>

#include "kernel/products.h"

enum { SUBPANEL_ROWS = 16, SUBPANEL_SIZE = (SUBPANEL_ROWS + 1) * PACK_COLUMNS };

/* Rounds to the nearest bfloat16, which is the upper half of a float. */
ALWAYS_INLINE float_bits round_to_bfloat16(float_vector value)
{
    return ((float_bits)value + 0x8000U) & 0xffff0000U;
}

/* Converts two micro-panels of doubles into one, and accumulates their squares. */
ALWAYS_INLINE void convert_micropanels(pl_arithmetic kind, const double *left, const double *right,
                                       size_t rows, double *out, vector squares[2])
{
    for (size_t row = 0; row < rows; row += 2) {
        float_vector converted[2];
        UNROLLED_FOR (size_t i = 0; i < 2; i++) {
            bool exists = row + i < rows;
            vector a = exists ? load(left + (row + i) * LANES) : (vector){};
            vector b = exists && right ? load(right + (row + i) * LANES) : (vector){};
            squares[0] = multiply_add(a, a, squares[0]);
            squares[1] = multiply_add(b, b, squares[1]);
            converted[i] = convert_to_floats(a, b);
            if (kind == PL_FLOAT32)
                store(out + (row + i) * LANES, (vector)converted[i]);
        }
        if (kind == PL_BFLOAT16)
            store(out + row / 2 * LANES, (vector)(round_to_bfloat16(converted[0]) >> 16 |
                                                  round_to_bfloat16(converted[1])));
    }
}

static void pack_subpanel(const gram_panel *panel, size_t row, size_t rows, size_t column,
                          size_t columns, vector *squares)
{
    alignas(vector) double subpanel[SUBPANEL_SIZE];
    const pl_products *job = panel->job;
    size_t stride = (rows + 1) * LANES, count = pl_ceil_div(columns, LANES);
    purelin_matrix part = pl_submatrix(job->x, panel->first + row, rows, column, columns);
    pl_affine_transform transform = get_transform(panel, column);
    transform.row_scale = transform.row_scale ? transform.row_scale + row : nullptr;
    pack_micropanels(&part, transform, subpanel, stride);
    for (size_t p = 0; p < count; p += TILE_VECTORS) {
        operand band = {subpanel + p * stride, pl_min(count - p, TILE_VECTORS), stride, LANES};
        add_y_products(panel, &band, row, rows, column + p * LANES, nullptr);
    }
    for (size_t p = 0; p < count; p += 2) {
        const double *left = subpanel + p * stride,
                     *right = p + 1 < count ? left + stride : nullptr;
        double *out = panel->x + (column / FLOAT_LANES + p / 2) * panel->shape.micropanel_stride;
        vector sums[2] = {squares[p], squares[p + 1]};
        if (job->arithmetic == PL_FLOAT32)
            convert_micropanels(PL_FLOAT32, left, right, rows, out + row * LANES, sums);
        else
            convert_micropanels(PL_BFLOAT16, left, right, rows, out + row / 2 * LANES, sums);
        squares[p] = sums[0];
        squares[p + 1] = sums[1];
    }
}

void pack_low_precision(const gram_panel *panel, size_t column)
{
    const pl_products *job = panel->job;
    size_t columns = pl_min(job->x.columns - column, PACK_COLUMNS);
    vector squares[PACK_COLUMNS / LANES] = {};
    /* A subpanel is long along the contiguous dimension. */
    bool row_major = labs(job->x.column_stride) <= labs(job->x.row_stride);
    size_t height = row_major ? SUBPANEL_ROWS : panel->shape.rows,
           width = row_major ? PACK_COLUMNS : FLOAT_LANES;
    for (size_t j = 0; j < columns; j += width)
        for (size_t row = 0; row < panel->rows; row += height)
            pack_subpanel(panel, row, pl_min(panel->rows - row, height), column + j,
                          pl_min(columns - j, width), squares + j / LANES);
    for (size_t j = 0; j < columns; j++)
        job->gram[(column + j) * (job->stride + 1)] += squares[j / LANES][j % LANES];
}

void add_low_precision_band(const gram_panel *panel, size_t top, prefetch_queue *queue)
{
    const pl_products *job = panel->job;
    size_t m = job->x.columns, stride = panel->shape.micropanel_stride;
    size_t steps = job->arithmetic == PL_BFLOAT16 ? pl_ceil_div(panel->rows, 2) : panel->rows;
    operand band = {panel->x + top / FLOAT_LANES * stride, 0, stride, LANES};
    for (size_t j = top; j < m; j += TILE_SCALARS) {
        operand columns = {panel->x + j / FLOAT_LANES * stride + j % FLOAT_LANES / 2, TILE_SCALARS,
                           1, LANES};
        band.count = pl_min((j - top) / FLOAT_LANES + 1, TILE_VECTORS);
        low_precision_microkernel(job->arithmetic, &columns, &band, steps,
                                  panel->sums + j * get_float_stride(m) + top / 2,
                                  get_float_stride(m), queue);
    }
}

void flush_low_precision(const gram_panel *panel)
{
    const pl_products *job = panel->job;
    size_t m = job->x.columns;
    for (size_t j = 0; j < m; j++) {
        const char *sums = (const char *)(panel->sums + j * get_float_stride(m));
        for (size_t i = 0; i < j; i++)
            job->gram[j * job->stride + i] += pl_load_double(sums + i * sizeof(float), PURELIN_F32);
    }
}
