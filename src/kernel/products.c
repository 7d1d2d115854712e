/* The fused kernel: X'SX, X'SY and the column sums in one read of the rows, for row weights S.
 * Costs n m (m + 2k) operations. The sums overflow where the squares of the data do.
 *
 * A panel of rows is shifted, scaled by sqrt(s) and packed, with sqrt(s) as a column after Y. X is
 * stored in micro-panels, and each band of them is multiplied by every later column. */
#include "kernel/products.h"
#include "runtime/threads.h"

enum {
    SMALL_PANEL = 2048, /* doubles: it fits in the L1 cache beside the prefetched rows */
    /* From this width on, the sums exceed the caches, and a panel is too large to prefetch. */
    WIDE_COLUMNS = 640,
    FEW_INPUTS = 16,           /* below this, reading many outputs dominates the time */
    CACHED_ELEMENTS = 1 << 15, /* smaller inputs are not prefetched */
};

/* A small depth keeps the panel in the L1 cache; a large one updates the sums less often. */
static size_t get_tile_depth(size_t m)
{
    return m < 160 ? 64 : m < WIDE_COLUMNS ? 128 : 192;
}

/* For one thread: a band of Y in micro-panels, and a row-major copy of it. */
static size_t band_size(const layout *shape)
{
    return pl_round_up(TILE_VECTORS * shape->micropanel_stride + BAND * shape->rows, PL_PAD);
}

static layout plan_layout(const pl_products *job)
{
    size_t m = job->x.columns, k = job->y.columns, columns = m + k + 1,
           groups = pl_ceil_div(columns, DOT_TILE);
    size_t rows_per_step = job->arithmetic == PL_BFLOAT16 ? 2 : 1;
    bool is_float64 = job->arithmetic == PL_FLOAT64, many = is_float64 && k >= pl_max(m, LANES);
    layout shape = {.targets = many ? 0 : k,
                    .few_columns = is_float64 && !many && columns <= FEW_COLUMNS,
                    .many_outputs = many};
    shape.rows = shape.few_columns ? pl_clamp(SMALL_PANEL / columns / PL_PAD * PL_PAD, 128, 512)
                                   : get_tile_depth(m) * rows_per_step;
    if (many && m < FEW_INPUTS && k < LONG_TARGET_ROW)
        shape.rows = pl_clamp(SMALL_PANEL / k / PL_PAD * PL_PAD, 32, 128);
    shape.rows = pl_min(shape.rows, pl_round_up(job->x.rows, 2 * (size_t)PL_PAD));
    shape.stride = shape.rows + PL_PAD;
    shape.micropanel_stride = LANES * (shape.rows / rows_per_step + PL_PAD + 1);
    shape.y_size = (shape.targets + 1) * shape.stride;
    if (shape.few_columns) {
        shape.x_size = m * shape.stride;
        shape.sums_size = groups * (groups + 1) / 2 * DOT_TILE * DOT_TILE * PL_PAD;
    } else if (is_float64) {
        shape.x_size = pl_round_up(pl_ceil_div(m + many, LANES) * shape.micropanel_stride, PL_PAD);
        shape.band_size = many ? pl_max(job->threads, 1) * band_size(&shape) : 0;
        shape.sums_size = many ? get_output_sums_size(m, k) : 0;
    } else {
        shape.x_size = pl_round_up(pl_ceil_div(m, FLOAT_LANES) * shape.micropanel_stride, PL_PAD);
        shape.sums_size = get_float_stride(m) * pl_round_up(m, TILE_SCALARS);
    }
    if (m < WIDE_COLUMNS && job->x.rows > shape.rows && job->x.rows * columns > CACHED_ELEMENTS)
        shape.queue_size = max_cache_lines(shape.rows, m + k) + 2 * shape.rows;
    return shape;
}

size_t products_work(const pl_products *job)
{
    layout shape = plan_layout(job);
    return shape.x_size + shape.y_size + shape.band_size + shape.sums_size + shape.queue_size;
}

static void add_targets(const gram_panel *panel)
{
    const pl_products *job = panel->job;
    for (size_t c = 0; c < panel->shape.targets; c++) {
        const double *y = panel->y + c * panel->shape.stride;
        vector sum = {}, square = {};
        for (size_t i = 0; i < panel->rows; i += LANES) {
            sum = multiply_add(load(y + i), load(panel->sqrt_weights + i), sum);
            square = multiply_add(load(y + i), load(y + i), square);
        }
        job->y_sums[c] += sum_lanes(sum);
        job->y_squares[c] += sum_lanes(square);
    }
}

static void pack_inputs(const gram_panel *panel, size_t column)
{
    const purelin_matrix *x = &panel->job->x;
    purelin_matrix part = pl_submatrix(*x, panel->first, panel->rows, column,
                                       pl_min(x->columns - column, PACK_COLUMNS));
    pack_micropanels(&part, get_transform(panel, column),
                     panel->x + column / LANES * panel->shape.micropanel_stride,
                     panel->shape.micropanel_stride);
    if (panel->shape.many_outputs && column + part.columns == x->columns)
        pack_sqrt_weights(panel);
}

static void add_band(const gram_panel *panel, size_t top, prefetch_queue *queue)
{
    const pl_products *job = panel->job;
    size_t m = job->x.columns, stride = panel->shape.micropanel_stride;
    operand band = {panel->x + top / LANES * stride, 0, stride, LANES};
    for (size_t j = top; j < m; j += COLUMN_BLOCK) {
        operand columns = {panel->x + j / LANES * stride, pl_min(m - j, COLUMN_BLOCK), 1, LANES};
        band.count = pl_min((j - top) / LANES + 1, TILE_VECTORS);
        outer_microkernel(&columns, &band, panel->rows, job->gram + j * job->stride + top,
                          job->stride, queue);
    }
    add_y_products(panel, &band, 0, panel->rows, top, queue);
}

/* How a panel is packed, and summed a band at a time. */
typedef struct {
    void (*pack)(const gram_panel *panel, size_t column);
    void (*add)(const gram_panel *panel, size_t top, prefetch_queue *queue);
    size_t band;
} panel_method;

static void add_panel(const gram_panel *panel, const panel_method *method, prefetch_queue *queue)
{
    size_t m = panel->job->x.columns;
    for (size_t column = 0; column < pl_max(m, 1); column += PACK_COLUMNS)
        method->pack(panel, column);
    for (size_t top = 0; top < m; top += method->band)
        method->add(panel, top, queue);
    for (size_t c = 0; panel->shape.many_outputs && c < panel->job->y.columns; c += BAND)
        add_output_band(panel, c, panel->y_band, queue);
}

typedef struct {
    const gram_panel *panel;
    const panel_method *method;
    size_t input_bands;
} shared_panel;

static void pack_shared_columns(void *context, size_t item, size_t)
{
    const shared_panel *shared = context;
    shared->method->pack(shared->panel, item * PACK_COLUMNS);
}

static void add_shared_band(void *context, size_t item, size_t thread)
{
    const shared_panel *shared = context;
    const gram_panel *panel = shared->panel;
    if (item < shared->input_bands)
        shared->method->add(panel, item * shared->method->band, nullptr);
    else
        add_output_band(panel, (item - shared->input_bands) * BAND,
                        panel->y_band + thread * band_size(&panel->shape), nullptr);
}

/* Each sum belongs to one band, so the bits do not depend on which thread takes it. */
static void add_panel_parallel(const gram_panel *panel, const panel_method *method)
{
    size_t m = panel->job->x.columns, threads = panel->job->threads,
           output_bands = panel->shape.many_outputs ? pl_ceil_div(panel->job->y.columns, BAND) : 0;
    shared_panel shared = {panel, method, pl_ceil_div(m, method->band)};
    pl_parallel_for_dynamic(pack_shared_columns, &shared, pl_ceil_div(pl_max(m, 1), PACK_COLUMNS),
                            threads);
    pl_parallel_for_dynamic(add_shared_band, &shared, shared.input_bands + output_bands, threads);
}

void form_products(const pl_products *job, double *work)
{
    if (try_few_inputs(job))
        return;
    size_t m = job->x.columns, k = job->y.columns;
    gram_panel panel = {.job = job, .shape = plan_layout(job), .x = work};
    panel.y = panel.x + panel.shape.x_size;
    panel.sqrt_weights = panel.y + panel.shape.targets * panel.shape.stride;
    panel.y_band = panel.y + panel.shape.y_size;
    panel.sums = panel.y_band + panel.shape.band_size;
    panel.queue_storage = (uintptr_t *)(panel.sums + panel.shape.sums_size);
    memset(panel.sums, 0, panel.shape.sums_size * sizeof *panel.sums);
    if (panel.shape.few_columns) {
        add_few_columns(&panel);
        return;
    }
    bool low_precision = job->arithmetic != PL_FLOAT64;
    panel_method method =
        low_precision ? (panel_method){pack_low_precision, add_low_precision_band, 2 * (size_t)BAND}
                      : (panel_method){pack_inputs, add_band, BAND};
    size_t tiles =
        panel.shape.many_outputs ? pl_ceil_div(k, BAND) * pl_ceil_div(m + 1, COLUMN_BLOCK) : 0;
    for (size_t top = 0; top < m; top += method.band)
        tiles += pl_ceil_div(m - top, COLUMN_BLOCK) +
                 (low_precision ? 0 : pl_ceil_div(panel.shape.targets + 1, TILE_SCALARS));
    for (size_t first = 0; first < job->x.rows; first += panel.shape.rows) {
        if (m >= WIDE_COLUMNS && !pl_poll_progress(job->progress))
            return;
        prefetch_queue queue = begin_panel(&panel, first);
        divide_prefetches(&queue, tiles);
        add_targets(&panel);
        if (job->threads > 1)
            add_panel_parallel(&panel, &method);
        else
            add_panel(&panel, &method, &queue);
    }
    if (low_precision)
        flush_low_precision(&panel);
    if (panel.shape.many_outputs)
        flush_output_sums(&panel);
}
