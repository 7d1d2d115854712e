/* The products kernel for at most FEW_COLUMNS columns. The panel is [X Y sqrt(s)], column-major,
 * and each pair of columns has a vector of partial sums. */
#include "kernel/products.h"

/* Packing takes as long as this many columns' products, and prefetches in that proportion. */
enum { PACKING_COST = 8 };

static void flush_sum(const pl_products *job, size_t i, size_t j, double sum)
{
    size_t m = job->x.columns, k = job->y.columns;
    if (i < m)
        job->gram[j * job->stride + i] += sum;
    else if (i < m + k && j == i)
        job->y_squares[i - m] += sum;
    else if (i < m + k && j == m + k)
        job->y_sums[i - m] += sum;
}

void add_few_columns(gram_panel *panel)
{
    vector *sums = (vector *)panel->sums;
    const pl_products *job = panel->job;
    size_t columns = job->x.columns + job->y.columns + 1, stride = panel->shape.stride;
    size_t groups = pl_ceil_div(columns, DOT_TILE), tiles = groups * (groups + 1) / 2;
    size_t tile_size = (size_t)DOT_TILE * DOT_TILE;
    operand group[FEW_COLUMNS];
    for (size_t g = 0; g < groups; g++)
        group[g] = (operand){panel->x + g * DOT_TILE * stride,
                             pl_min(columns - g * DOT_TILE, DOT_TILE), stride, LANES};

    for (size_t first = 0; first < job->x.rows; first += panel->shape.rows) {
        prefetch_queue queue = begin_panel(panel, first);
        purelin_matrix x = pl_slice_rows(job->x, first, panel->rows);
        queue.per_tile = (size_t)(queue.end - queue.next) * PACKING_COST / (PACKING_COST + columns);
        pack_and_prefetch(&x, get_transform(panel, 0), panel->x, stride, &queue);
        divide_prefetches(&queue, tiles - (columns % DOT_TILE == 1));
        vector *tile = sums;
        for (size_t right = 0; right < groups; right++)
            for (size_t left = 0; left <= right; left++, tile += tile_size)
                if (left * DOT_TILE < columns - 1) /* skips sqrt(s)' sqrt(s) */
                    dot_microkernel(&group[left], &group[right], pl_ceil_div(panel->rows, LANES),
                                    tile, &queue);
    }
    for (size_t j = 0; j < columns; j++)
        for (size_t i = 0; i <= j; i++) {
            size_t right = j / DOT_TILE, tile = right * (right + 1) / 2 + i / DOT_TILE;
            flush_sum(job, i, j,
                      sum_lanes(sums[tile * tile_size + j % DOT_TILE * DOT_TILE + i % DOT_TILE]));
        }
}
