/* r = y - X w and X'Sr in double-double: about 20 n m operations for each problem. Rows lie along
 * the lanes. Products are split exactly by a fused multiply-add, and sums by Knuth's two-sum. The
 * rounding errors accumulate in the low half, and are lost only if they underflow. */
#include "kernel/internal.h"

enum { PANEL_ELEMENTS = 4096 }; /* fits in the L1 cache where the rows are short */

/* sum + a * (b.high + b.low) */
ALWAYS_INLINE dd_vector add_product(dd_vector sum, vector a, dd_vector b)
{
    vector product = a * b.high;
    vector error = multiply_add(a, b.low, fma_vector(a, b.high, -product));
    dd_vector next = two_sum(sum.high, product);
    return (dd_vector){next.high, sum.low + (next.low + error)};
}

ALWAYS_INLINE void add_lanes(pl_dd *total, dd_vector sum)
{
    UNROLLED_FOR (int distance = LANES / 2; distance; distance /= 2) {
        dd_vector next = two_sum(sum.high, swap_lanes(sum.high, distance));
        sum = (dd_vector){next.high, next.low + (sum.low + swap_lanes(sum.low, distance))};
    }
    *total = pl_dd_add(*total, (pl_dd){sum.high[0], sum.low[0]});
}

typedef struct {
    size_t capacity, stride, first, rows;
    double *z, *z_low, *weights; /* columns */
    dd_vector *residuals;        /* times their weights */
    prefetch_queue queue;
} residual_panel;

static size_t get_panel_rows(size_t rows, size_t columns)
{
    return pl_min(pl_clamp(PANEL_ELEMENTS / pl_max(columns, 1) / PL_PAD * PL_PAD, 128, 512),
                  pl_round_up(rows, PL_PAD));
}

size_t residuals_work(size_t rows, size_t m, size_t k)
{
    rows = get_panel_rows(rows, m + k);
    return (2 * m + k + 3) * (rows + PL_PAD) + max_cache_lines(rows, m + k) + 2 * rows;
}

ALWAYS_INLINE dd_vector load_target(const pl_residuals *job, size_t problem,
                                    const residual_panel *panel, size_t i, bool has_low)
{
    size_t m = job->x.columns, column = job->targets[problem], row = panel->first + i,
           count = pl_min(panel->rows - i, LANES);
    dd_vector target = {};
    if (column < m + job->y.columns)
        target.high = load(panel->z + column * panel->stride + i);
    else if (column != PL_NO_TARGET)
        target.high = load_class_targets(job->classes + row, count, job->first_class + column - m) *
                      job->scale[column];
    if (has_low && column < m)
        target.low = load(panel->z_low + column * panel->stride + i);
    if (!job->partial_residuals)
        return target;
    const pl_dd *partial = job->partial_residuals + problem * job->x.rows + row;
    dd_vector sum = two_sum(
        target.high, gather((const char *)&partial->high, sizeof *partial, count, PURELIN_F64));
    sum.low +=
        target.low + gather((const char *)&partial->low, sizeof *partial, count, PURELIN_F64);
    return sum;
}

static void store_partial_residuals(const pl_residuals *job, size_t problem,
                                    const residual_panel *panel)
{
    pl_dd *partial = job->partial_residuals + problem * job->x.rows + panel->first;
    for (size_t i = 0; i < panel->rows; i++)
        partial[i] = (pl_dd){panel->residuals[i / LANES].high[i % LANES],
                             panel->residuals[i / LANES].low[i % LANES]};
}

ALWAYS_INLINE void add_problem(const pl_residuals *job, size_t problem, residual_panel *panel,
                               bool has_low)
{
    size_t rank = job->rank, stride = panel->stride;
    const pl_dd *coefficients = job->coefficients + problem * (rank + 1);
    pl_dd *sums = job->sums + problem * (rank + 2);
    uintptr_t *next = panel->queue.next;
    const uintptr_t *end = next + pl_min(panel->queue.per_tile, (size_t)(panel->queue.end - next));

    dd_vector total = {};
    vector squares = {};
    for (size_t i = 0; i < panel->rows; i += LANES) {
        /* Holds minus the residual until the end. */
        dd_vector target = load_target(job, problem, panel, i, has_low),
                  r = two_sum(broadcast(coefficients[rank].high), -target.high);
        r.low = r.low + coefficients[rank].low - target.low;
        for (size_t j = 0; j < rank; j++) {
            size_t index = job->basis[j] * stride + i;
            dd_vector coefficient = {broadcast(coefficients[j].high),
                                     broadcast(coefficients[j].low)};
            r = add_product(r, load(panel->z + index), coefficient);
            if (has_low)
                r.low = multiply_add(load(panel->z_low + index), coefficient.high, r.low);
            prefetch_to_l2(&next, end, j % 2);
        }
        r = two_sum(-r.high, -r.low);
        dd_vector weighted = add_product((dd_vector){}, load(panel->weights + i), r);
        panel->residuals[i / LANES] = weighted;
        total = add_product(total, broadcast(1), weighted);
        squares = multiply_add(weighted.high, r.high, squares);
        prefetch_to_l2(&next, end, 1);
    }
    add_lanes(&sums[rank], total);
    add_lanes(&sums[rank + 1], (dd_vector){squares, {}});
    if (job->partial_residuals)
        store_partial_residuals(job, problem, panel);

    for (size_t j = 0; j < rank; j++) {
        size_t column = job->basis[j] * stride;
        dd_vector sum = {};
        for (size_t i = 0; i < panel->rows; i += LANES) {
            dd_vector r = panel->residuals[i / LANES];
            sum = add_product(sum, load(panel->z + column + i), r);
            if (has_low)
                sum.low = multiply_add(load(panel->z_low + column + i), r.high, sum.low);
            prefetch_to_l2(&next, end, 1);
        }
        add_lanes(&sums[j], sum);
    }
    panel->queue.next = next;
}

static void load_panel(const pl_residuals *job, size_t first, residual_panel *panel,
                       uintptr_t *queue_storage)
{
    size_t m = job->x.columns, rows = panel->rows = pl_min(panel->capacity, job->x.rows - first);
    panel->first = first;
    purelin_matrix x = pl_slice_rows(job->x, first, rows), y = pl_slice_rows(job->y, first, rows);
    pack_columns(&x, (pl_affine_transform){.shift = job->shift, .scale = job->scale}, panel->z,
                 panel->stride);
    pack_columns(&y, (pl_affine_transform){.scale = job->scale + m}, panel->z + m * panel->stride,
                 panel->stride);
    if (job->x_low.data) {
        purelin_matrix low = pl_slice_rows(job->x_low, first, rows);
        pack_columns(&low, (pl_affine_transform){.scale = job->scale}, panel->z_low, panel->stride);
    }
    for (size_t i = 0; i < rows; i += LANES) {
        size_t count = pl_min(rows - i, LANES);
        store(panel->weights + i, job->weights
                                      ? load_partial(job->weights + first + i, count, PURELIN_F64)
                                      : keep_first(broadcast(1), count));
    }
    size_t next = first + rows, next_rows = pl_min(panel->capacity, job->x.rows - next);
    x = pl_slice_rows(job->x, next, next_rows);
    y = pl_slice_rows(job->y, next, next_rows);
    panel->queue = (prefetch_queue){queue_storage, queue_storage, 0};
    enqueue_prefetches(&panel->queue, &x);
    enqueue_prefetches(&panel->queue, &y);
    divide_prefetches(&panel->queue, job->problems);
}

void sum_residuals(const pl_residuals *job, double *work)
{
    size_t m = job->x.columns, k = job->y.columns;
    residual_panel panel = {.capacity = get_panel_rows(job->x.rows, m + k), .z = work};
    panel.stride = panel.capacity + PL_PAD;
    panel.weights = panel.z + (m + k) * panel.stride;
    panel.residuals = (dd_vector *)(panel.weights + panel.stride);
    panel.z_low = panel.weights + 3 * panel.stride;
    for (size_t first = 0; first < job->x.rows; first += panel.capacity) {
        load_panel(job, first, &panel, (uintptr_t *)(panel.z_low + m * panel.stride));
        for (size_t problem = 0; problem < job->problems; problem++)
            if (job->x_low.data)
                add_problem(job, problem, &panel, true);
            else
                add_problem(job, problem, &panel, false);
    }
}
