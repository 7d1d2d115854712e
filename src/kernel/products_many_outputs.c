/* X'Y where outputs outnumber inputs. Y then lies along the lanes, one band at a time. sqrt(s)
 * follows X as one more column, and so gives Y's sums. The first tile of a band also sums the
 * squares, and packs the band for any later tiles. */
#include "kernel/products.h"

enum {
    FIRST_TILE_INPUTS = LANES == 8 ? 6 : 2, /* limited by the register count */
    PREFETCH_BYTES = 256,
};

static size_t get_sums_stride(size_t k)
{
    return pl_round_up(k, PL_PAD) | PL_PAD;
}

/* A row for each input, one for the sums, and one for the squares. */
size_t get_output_sums_size(size_t m, size_t k)
{
    return (m + 2) * get_sums_stride(k);
}

void pack_sqrt_weights(const gram_panel *panel)
{
    size_t m = panel->job->x.columns;
    double *sqrt_weights = panel->x + m / LANES * panel->shape.micropanel_stride + m % LANES;
    for (size_t i = 0; i < panel->rows; i++)
        sqrt_weights[i * LANES] = panel->sqrt_weights[i];
}

/* `y` is the band's rows, each of adjacent elements. */
ALWAYS_INLINE void add_first_tile(const gram_panel *panel, purelin_matrix y, size_t column,
                                  double *packed, size_t count, size_t width, prefetch_queue *queue)
{
    const pl_products *job = panel->job;
    size_t m = job->x.columns, stride = panel->shape.micropanel_stride,
           last = y.columns - (width - 1) * LANES;
    const double *x = panel->x, *sqrt_weights = panel->sqrt_weights;
    vector sums[FIRST_TILE_INPUTS + 1][TILE_VECTORS] = {}, shift[TILE_VECTORS] = {};
    UNROLLED_FOR (size_t v = 0; v < width; v++)
        if (job->shift)
            shift[v] = load_partial(job->shift + m + column + v * LANES,
                                    v + 1 < width ? LANES : last, PURELIN_F64);
    prefetch_range range = take_prefetches(queue, y.rows);
    for (size_t i = 0; i < y.rows; i++) {
        issue_prefetches(&range, range.per_step);
        UNROLLED_FOR (size_t v = 0; v < width; v++) {
            const char *element = pl_element_address(&y, i, 0) + v * LANES * pl_type_size(y.type);
            vector value = v + 1 < width ? load_partial(element, LANES, y.type)
                                         : load_partial(element, last, y.type);
            value = (value - shift[v]) * sqrt_weights[i];
            prefetch(element, PREFETCH_BYTES);
            if (count == FIRST_TILE_INPUTS)
                store(packed + v * stride + i * LANES, value);
            sums[count][v] = multiply_add(value, value, sums[count][v]);
            UNROLLED_FOR (size_t j = 0; j < count; j++)
                sums[j][v] = multiply_add(broadcast(x[i * LANES + j]), value, sums[j][v]);
        }
    }
    double *out = panel->sums + column;
    stride = get_sums_stride(job->y.columns);
    UNROLLED_FOR (size_t j = 0; j <= count; j++) {
        UNROLLED_FOR (size_t v = 0; v < width; v++) {
            double *sum = out + (j < count ? j : m + 1) * stride + v * LANES;
            store(sum, load(sum) + sums[j][v]);
        }
    }
}

ALWAYS_INLINE void dispatch_first_tile(purelin_type type, const gram_panel *panel, purelin_matrix y,
                                       size_t column, double *packed, prefetch_queue *queue)
{
    y.type = type;
    UNROLLED_FOR (size_t count = 1; count <= FIRST_TILE_INPUTS; count++) {
        UNROLLED_FOR (size_t width = 1; width <= TILE_VECTORS; width++)
            if (pl_min(panel->job->x.columns + 1, FIRST_TILE_INPUTS) == count &&
                pl_ceil_div(y.columns, LANES) == width)
                add_first_tile(panel, y, column, packed, count, width, queue);
    }
}

void add_output_band(const gram_panel *panel, size_t column, double *packed, prefetch_queue *queue)
{
    const pl_products *job = panel->job;
    size_t m = job->x.columns, k = job->y.columns, stride = panel->shape.micropanel_stride;
    purelin_matrix y =
        pl_submatrix(job->y, panel->first, panel->rows, column, pl_min(k - column, BAND));
    operand band = {packed, pl_ceil_div(y.columns, LANES), stride, LANES};
    if ((y.type != PURELIN_F64 && y.type != PURELIN_F32) ||
        y.column_stride != (ptrdiff_t)pl_type_size(y.type)) {
        double *copy = packed + TILE_VECTORS * stride;
        pack_rows(&y, (pl_affine_transform){}, copy, BAND);
        y = pl_row_major(copy, y.rows, y.columns, BAND);
    }
    if (y.type == PURELIN_F64)
        dispatch_first_tile(PURELIN_F64, panel, y, column, packed, queue);
    else
        dispatch_first_tile(PURELIN_F32, panel, y, column, packed, queue);
    for (size_t j = FIRST_TILE_INPUTS; j <= m; j = (j / COLUMN_BLOCK + 1) * COLUMN_BLOCK) {
        operand inputs = {panel->x + j / LANES * stride + j % LANES,
                          pl_min(m + 1 - j, COLUMN_BLOCK - j % COLUMN_BLOCK), 1, LANES};
        outer_microkernel(&inputs, &band, panel->rows,
                          panel->sums + j * get_sums_stride(k) + column, get_sums_stride(k), queue);
    }
}

void flush_output_sums(const gram_panel *panel)
{
    const pl_products *job = panel->job;
    size_t m = job->x.columns, k = job->y.columns, stride = get_sums_stride(k);
    for (size_t c = 0; c < k; c++) {
        for (size_t j = 0; j < m; j++)
            job->gram[(m + c) * job->stride + j] += panel->sums[j * stride + c];
        job->y_sums[c] += panel->sums[m * stride + c];
        job->y_squares[c] += panel->sums[(m + 1) * stride + c];
    }
}
