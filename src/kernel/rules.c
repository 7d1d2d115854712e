/* Online learning, one sample at a time. With e = t - W x, and s the row's weight,
 *
 *     LMS    W += rate s e x'                       4 m k operations
 *     NLMS   W += rate s e x' / (0.001 + |x|^2)
 *     RLS    W += e (P x)' / (1 / s + x' P x)       3 m^2 more
 *
 * LMS and NLMS diverge if the rate is too large. RLS holds P as U D U', with U a unit triangle and
 * D positive, and updates the factors by Bierman's recurrence, so rounding cannot make P
 * indefinite. */
#include "kernel/rules.h"

#include "kernel/internal.h"

enum {
    PANEL_ELEMENTS = 3072,    /* a panel fits in the L1 cache beside the weights */
    PREFETCH_ELEMENTS = 2560, /* the prefetch distance for rows read in place: some 600 ns */
    MIN_PANEL_ROWS = 8,
    GROUP = 4, /* neurons that share each load of the inputs */
    TILE = LANES * LANES,
};

/* Keeps NLMS from dividing by zero where x is 0. It is the customary value. */
constexpr double NLMS_EPSILON = 1e-3;

/* Forgetting inflates the variance of a weight that no sample excites (covariance wind-up), until
 * rounding noise moves the weight. So variance * (the input's peak square + MIN_PEAK) is limited
 * to MAX_VARIANCE. MIN_PEAK covers an input that has always been 0. */
constexpr double MAX_VARIANCE = 1e10;
constexpr double MIN_PEAK = 1e-14;

/* Where a panel's inputs are read from. Steps are in bytes. */
typedef struct {
    const char *data;
    ptrdiff_t row_step, prefetch_bytes;
    size_t vector_step;
    pl_affine_transform transform; /* a shift and a scale, or neither */
} input_source;

/* Samples, packed. After the last row comes a row of zeros. */
typedef struct {
    size_t rows, vectors;
    size_t stride; /* between a row's vectors, and between the columns of y */
    double *x, *y;
    double *gains, *row_weights; /* for each row: the factor of e x', and s; 0 if skipped */
    double *scratch;
    double *outputs;
    const double *weights;
    input_source source;
    prefetch_queue queue;
} panel;

static bool is_readable_in_place(const purelin_matrix *x)
{
    return x->type == PURELIN_F64 && x->column_stride == sizeof(double) && x->columns;
}

static size_t get_panel_rows(const pl_adaptive *layer)
{
    size_t rows = PANEL_ELEMENTS / (pl_weight_stride(layer->inputs) + layer->outputs);
    return pl_max(rows / PL_PAD * PL_PAD, MIN_PANEL_ROWS);
}

size_t adapt_work(const pl_adaptive *layer)
{
    size_t rows = get_panel_rows(layer), width = pl_weight_stride(layer->inputs);
    return (rows + 1) * width + (layer->outputs + 2) * rows + 4 * width + PL_PAD +
           max_cache_lines(rows, layer->inputs) + max_cache_lines(rows, layer->outputs);
}

ALWAYS_INLINE vector unit_vector(size_t lane)
{
    static const double ramp[16] = {[8] = 1};
    return load(ramp + 8 - lane);
}

ALWAYS_INLINE const double *get_targets(const panel *rows, size_t output)
{
    return rows->y + output * pl_round_up(rows->rows, PL_PAD);
}

/* Packs the targets, and stores each row's |t|^2 in row_weights until set_gain replaces it. */
static void pack_targets(const panel *rows, const pl_adaptive *layer, purelin_matrix y)
{
    pack_columns(&y, layer->target_transform, rows->y, pl_round_up(rows->rows, PL_PAD));
    for (size_t first = 0; first < rows->rows; first += LANES) {
        vector squares = {};
        for (size_t c = 0; c < layer->outputs; c++) {
            vector t = load(get_targets(rows, c) + first);
            squares = multiply_add(t, t, squares);
        }
        store(rows->row_weights + first, squares);
    }
}

/* Row-major doubles are read in place by the first group of neurons. Anything else is packed now.
 */
static void prepare_inputs(panel *rows, const pl_adaptive *layer, purelin_matrix x)
{
    if (is_readable_in_place(&x)) {
        ptrdiff_t distance = (ptrdiff_t)pl_ceil_div(PREFETCH_ELEMENTS, x.columns) * x.row_stride;
        rows->source =
            (input_source){x.data, x.row_stride, distance, sizeof(vector), layer->input_transform};
        return;
    }
    pack_micropanels(&x, layer->input_transform, rows->x, rows->stride);
    rows->source = (input_source){.data = (const char *)rows->x,
                                  .row_step = sizeof(vector),
                                  .vector_step = rows->stride * sizeof(double)};
}

ALWAYS_INLINE vector load_inputs(const input_source *source, size_t row, size_t v, size_t count)
{
    const char *ptr = source->data + (ptrdiff_t)row * source->row_step + v * source->vector_step;
    __builtin_prefetch(ptr + source->prefetch_bytes, 0, 2);
    vector x = load_partial(ptr, count, PURELIN_F64);
    if (source->transform.shift)
        x = (x - load_partial(source->transform.shift + v * LANES, count, PURELIN_F64)) *
            load_partial(source->transform.scale + v * LANES, count, PURELIN_F64);
    return x;
}

/* Sets a row's gain and weight, from its |x|^2. */
ALWAYS_INLINE void set_gain(const panel *rows, size_t i, double square, const pl_adaptive *layer,
                            pl_sample_stats *stats)
{
    double s = rows->weights ? rows->weights[i] : 1, targets = rows->row_weights[i];
    bool usable = square + targets + s < INFINITY, normalized = layer->rule == PL_NLMS;
    if (__builtin_expect(!usable || s == 0, false)) {
        stats->skipped += !usable;
        stats->overflowed |= isinf(square + targets + s) != 0;
        rows->gains[i] = rows->row_weights[i] = 0;
        return;
    }
    double power = normalized ? s : s * square, rate = layer->rate;
    stats->max_power = power > stats->max_power ? power : stats->max_power;
    stats->power += power;
    stats->weight += s;
    stats->target_squares += s * targets;
    stats->learned++;
    if (layer->limits_rate && rate * stats->max_power > PL_SAFE_STEP)
        rate = PL_SAFE_STEP / stats->max_power;
    rows->gains[i] = normalized ? rate * s / (NLMS_EPSILON + square) : rate * s;
    rows->row_weights[i] = s;
}

/* A group of neurons, whose update from the last sample is still to be added. */
typedef struct {
    double *weights;
    size_t stride;
    const double *last;
    vector steps[GROUP];
} neuron_group;

/* Adds vector v of that update, and multiplies the new weights by x. */
ALWAYS_INLINE void update_and_dot(const neuron_group *group, size_t count, const panel *rows,
                                  size_t v, vector x, vector *sums)
{
    vector last = load(group->last + v * rows->stride);
    UNROLLED_FOR (size_t c = 0; c < count; c++) {
        double *weights = group->weights + c * group->stride + v * LANES;
        vector w = multiply_add(group->steps[c], last, load(weights));
        store(weights, w);
        sums[c] = multiply_add(w, x, sums[c]);
    }
}

/* Processes `lanes` inputs of a row, plus `extra`. The first group also packs them into the
 * panel, and adds their squares to sums[GROUP]. */
ALWAYS_INLINE void process_vector(const neuron_group *group, size_t count, bool is_first,
                                  const panel *rows, size_t i, size_t v, size_t lanes, vector extra,
                                  vector *sums)
{
    double *packed = rows->x + v * rows->stride + i * LANES;
    vector x = is_first ? load_inputs(&rows->source, i, v, lanes) : load(packed);
    if (is_first) {
        x = lanes < LANES ? x + extra : x;
        store(packed, x);
        sums[GROUP] = multiply_add(x, x, sums[GROUP]);
    }
    update_and_dot(group, count, rows, v, x, sums);
}

/* LMS or NLMS over a panel, for `count` neurons. Each sample depends on the previous error, and
 * the first group hides that latency by loading, packing and weighting the rows. */
ALWAYS_INLINE void run_lms_group(const panel *shared, pl_adaptive *layer, size_t first,
                                 size_t count, bool is_first)
{
    panel rows = *shared; /* copies, which the stores cannot alias */
    pl_adaptive local = *layer;
    size_t aligned = local.inputs / LANES, remainder = local.inputs % LANES;
    vector one = local.bias ? unit_vector(remainder) : (vector){}, zero = {};
    const double *zeros = rows.x + rows.rows * LANES;
    neuron_group group = {.stride = pl_weight_stride(local.inputs), .last = zeros};
    group.weights = local.weights + first * group.stride;
    for (size_t i = 0; i < rows.rows; i++) {
        vector even[GROUP + 1] = {}, odd[GROUP + 1] = {};
        size_t v = 0;
        for (; v + 1 < aligned; v += 2) {
            process_vector(&group, count, is_first, &rows, i, v, LANES, zero, even);
            process_vector(&group, count, is_first, &rows, i, v + 1, LANES, zero, odd);
        }
        if (v < aligned)
            process_vector(&group, count, is_first, &rows, i, v, LANES, zero, even);
        if (aligned < rows.vectors)
            process_vector(&group, count, is_first, &rows, i, aligned, remainder, one, odd);
        if (is_first) {
            prefetch_to_l2(&rows.queue.next, rows.queue.end, rows.queue.per_tile);
            set_gain(&rows, i, sum_lanes(even[GROUP] + odd[GROUP]), &local, &local.stats);
        }
        double s = rows.row_weights[i];
        UNROLLED_FOR (size_t c = 0; c < count; c++) {
            vector output = broadcast_sum(even[c] + odd[c]);
            if (rows.outputs)
                rows.outputs[i * local.outputs + first + c] = output[0];
            group.steps[c] = zero;
            if (s > 0) {
                vector error = broadcast(get_targets(&rows, first + c)[i]) - output;
                group.steps[c] = error * rows.gains[i];
                local.losses[first + c] += s * error[0] * error[0];
            }
        }
        group.last = s > 0 ? rows.x + i * LANES : zeros;
    }
    vector unused[GROUP] = {};
    for (size_t v = 0; v < rows.vectors; v++)
        update_and_dot(&group, count, &rows, v, zero, unused);
    if (is_first)
        layer->stats = local.stats;
}

static void run_lms(const panel *rows, pl_adaptive *layer)
{
    size_t k = layer->outputs, c = 2 - k % 2;
    if (c == 1)
        run_lms_group(rows, layer, 0, 1, true);
    else
        run_lms_group(rows, layer, 0, 2, true);
    for (; c + GROUP <= k; c += GROUP)
        run_lms_group(rows, layer, c, GROUP, false);
    if (c < k)
        run_lms_group(rows, layer, c, 2, false);
}

/* ---- RLS. U - I is held as square tiles of columns, from the top of each band down. ---- */

ALWAYS_INLINE vector blend(lane_mask mask, vector yes, vector no)
{
    return (vector)((mask & (lane_mask)yes) | (~mask & (lane_mask)no));
}

/* Applies the forgetting factor, and then forms f = U' x and g = D f. */
ALWAYS_INLINE void project(pl_adaptive *layer, const panel *rows, const double *x, double *f,
                           double *g)
{
    const double *tile = layer->factor;
    for (size_t band = 0; band < rows->vectors; band++) {
        vector sums[LANES] = {}, x_part = {};
        for (size_t v = 0; v <= band; v++, tile += TILE) {
            x_part = load(x + v * rows->stride);
            UNROLLED_FOR (size_t j = 0; j < LANES; j++)
                sums[j] = multiply_add(load(tile + j * LANES), x_part, sums[j]);
        }
        size_t offset = band * LANES;
        vector d = load(layer->variances + offset);
        if (layer->forget < 1) {
            vector peak = load(layer->peaks + offset), start = broadcast(layer->rate);
            peak = blend(x_part * x_part > peak, x_part * x_part, peak);
            vector limit = MAX_VARIANCE / (peak + MIN_PEAK);
            limit = blend(limit > start, limit, start);
            d /= layer->forget;
            d = blend(d < limit, d, limit);
            store(layer->peaks + offset, peak);
            store(layer->variances + offset, d);
        }
        transpose(sums);
        UNROLLED_FOR (size_t j = 0; j < LANES; j++)
            x_part += sums[j];
        store(f + offset, x_part);
        store(g + offset, d * x_part);
    }
}

/* Updates U and D with one sample. Stores P x in `gain`, and returns 1 / s + x' P x. */
ALWAYS_INLINE double update_factors(pl_adaptive *layer, const panel *rows, const double *x,
                                    double s, double *gain)
{
    size_t width = rows->vectors * LANES;
    double *f = gain + width, *g = f + width, *totals = g + width, total = 1 / s;
    project(layer, rows, x, f, g);
    totals[0] = total;
    for (size_t j = 0; j < width; j++)
        totals[j + 1] = total += f[j] * g[j];
    double *tile = layer->factor;
    for (size_t offset = 0; offset < width; offset += LANES) {
        vector previous = load(totals + offset);
        store(layer->variances + offset,
              load(layer->variances + offset) * (previous / load(totals + offset + 1)));
        store(f + offset, -load(f + offset) / previous);
        store(gain + offset, (vector){});
        for (size_t top = 0; top <= offset; top += LANES, tile += TILE) {
            vector sum = load(gain + top);
            UNROLLED_FOR (size_t j = 0; j < LANES; j++) {
                vector u = load(tile + j * LANES);
                store(tile + j * LANES, multiply_add(sum, broadcast(f[offset + j]), u));
                sum = multiply_add(top == offset ? u + unit_vector(j) : u, broadcast(g[offset + j]),
                                   sum);
            }
            store(gain + top, sum);
        }
    }
    return total;
}

static void run_rls(const panel *rows, pl_adaptive *layer)
{
    size_t stride = pl_weight_stride(layer->inputs);
    run_lms_group(rows, layer, 0, 0, true);
    for (size_t i = 0; i < rows->rows; i++) {
        const double *x = rows->x + i * LANES;
        double s = rows->row_weights[i],
               total = s > 0 ? update_factors(layer, rows, x, s, rows->scratch) : 1;
        layer->stats.overflowed |= !(total < INFINITY);
        for (size_t c = 0; c < layer->outputs; c++) {
            double *weights = layer->weights + c * stride;
            vector sum = {};
            for (size_t v = 0; v < rows->vectors; v++)
                sum = multiply_add(load(weights + v * LANES), load(x + v * rows->stride), sum);
            double output = sum_lanes(sum), error = get_targets(rows, c)[i] - output;
            if (rows->outputs)
                rows->outputs[i * layer->outputs + c] = output;
            if (s == 0)
                continue;
            layer->losses[c] += s * error * error;
            vector step = broadcast(error / total);
            for (size_t offset = 0; offset < rows->vectors * LANES; offset += LANES)
                store(weights + offset,
                      multiply_add(step, load(rows->scratch + offset), load(weights + offset)));
        }
    }
}

void adapt(pl_adaptive *layer, const pl_samples *samples, double *work)
{
    size_t total = samples->x.rows, max_rows = get_panel_rows(layer),
           width = pl_weight_stride(layer->inputs);
    panel rows = {.vectors = pl_ceil_div(layer->inputs + layer->bias, LANES),
                  .stride = (pl_min(max_rows, total) + 1) * LANES,
                  .x = work,
                  .y = work + (max_rows + 1) * width};
    rows.gains = rows.y + layer->outputs * max_rows;
    rows.row_weights = rows.gains + max_rows;
    rows.scratch = rows.row_weights + max_rows;
    uintptr_t *lines = (uintptr_t *)(rows.scratch + 4 * width + PL_PAD);
    for (size_t first = 0; first < total; first += max_rows) {
        rows.rows = pl_min(total - first, max_rows);
        rows.weights = samples->weights ? samples->weights + first : nullptr;
        rows.outputs = samples->outputs ? samples->outputs + first * layer->outputs : nullptr;
        pack_targets(&rows, layer, pl_slice_rows(samples->y, first, rows.rows));
        prepare_inputs(&rows, layer, pl_slice_rows(samples->x, first, rows.rows));
        for (size_t v = 0; v < rows.vectors; v++)
            store(rows.x + v * rows.stride + rows.rows * LANES, (vector){});
        rows.queue = (prefetch_queue){lines, lines, 0};
        if (first + max_rows < total) {
            size_t next_rows = pl_min(total - first - max_rows, max_rows);
            purelin_matrix x = pl_slice_rows(samples->x, first + max_rows,
                                             is_readable_in_place(&samples->x) ? 0 : next_rows),
                           y = pl_slice_rows(samples->y, first + max_rows, next_rows);
            enqueue_prefetches(&rows.queue, &x);
            enqueue_prefetches(&rows.queue, &y);
            divide_prefetches(&rows.queue, rows.rows);
        }
        if (layer->rule == PL_RLS)
            run_rls(&rows, layer);
        else
            run_lms(&rows, layer);
    }
}
