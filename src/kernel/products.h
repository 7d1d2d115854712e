/* The state that the variants of the fused products kernel share. */
#pragma once

#include "kernel/internal.h"

enum {
    /* Up to this many columns, tiles of dot products waste less on edges than outer products. */
    FEW_COLUMNS = 28,
    /* A micro-panel's columns that serve as one tile's scalars. */
    COLUMN_BLOCK = LANES < TILE_SCALARS ? LANES : TILE_SCALARS,
    FLOAT_LANES = 2 * LANES,
    LONG_TARGET_ROW = 256, /* a row of Y this long is prefetched as it is read, not a panel ahead */
    PACK_COLUMNS = 384,    /* the columns that one thread packs at a time */
};

typedef struct {
    size_t rows;
    size_t stride; /* between columns; an odd number of lines avoids cache set conflicts */
    size_t micropanel_stride; /* between X's micro-panels */
    size_t targets;           /* the columns of Y that are packed, followed by sqrt_weights */
    size_t x_size, y_size, band_size, sums_size, queue_size;
    bool few_columns, many_outputs;
} layout;

typedef struct {
    const pl_products *job;
    layout shape;
    double *x, *y, *sqrt_weights, *y_band;
    double *sums; /* a variant's own accumulators, until it flushes them to the job */
    uintptr_t *queue_storage;
    size_t first, rows;
} gram_panel;

static inline pl_affine_transform get_transform(const gram_panel *panel, size_t column)
{
    const pl_products *job = panel->job;
    return (pl_affine_transform){.shift = job->shift ? job->shift + column : nullptr,
                                 .row_scale = job->weights ? panel->sqrt_weights : nullptr};
}

/* Moves to row `first`, packs sqrt_weights and Y, and queues the next panel's cache lines. */
static inline prefetch_queue begin_panel(gram_panel *panel, size_t first)
{
    const pl_products *job = panel->job;
    size_t rows = pl_min(panel->shape.rows, job->x.rows - first);
    if (job->weights)
        for (size_t i = 0; i < rows; i++)
            panel->sqrt_weights[i] = sqrt(job->weights[first + i]);
    else if (first == 0)
        for (size_t i = 0; i < rows; i++)
            panel->sqrt_weights[i] = 1;
    for (size_t i = rows; i % LANES; i++)
        panel->sqrt_weights[i] = 0;
    panel->first = first;
    panel->rows = rows;
    purelin_matrix y = pl_submatrix(job->y, first, rows, 0, panel->shape.targets);
    pack_columns(&y, get_transform(panel, job->x.columns), panel->y, panel->shape.stride);

    prefetch_queue queue = {panel->queue_storage, panel->queue_storage, 0};
    if (panel->shape.queue_size) {
        size_t next = first + rows, next_rows = pl_min(panel->shape.rows, job->x.rows - next);
        purelin_matrix next_x = pl_slice_rows(job->x, next, next_rows),
                       next_y = pl_slice_rows(job->y, next, next_rows);
        if (!panel->shape.many_outputs || job->y.columns < LONG_TARGET_ROW)
            enqueue_prefetches(&queue, &next_y);
        enqueue_prefetches(&queue, &next_x);
    }
    return queue;
}

/* Adds the products of a band, packed from the panel's row `row` on, with Y and sqrt_weights. */
static inline void add_y_products(const gram_panel *panel, const operand *band, size_t row,
                                  size_t rows, size_t top, prefetch_queue *queue)
{
    const pl_products *job = panel->job;
    size_t y_columns = panel->shape.targets + 1, stride = panel->shape.stride,
           first = job->x.columns + job->y.columns - panel->shape.targets;
    for (size_t c = 0; c < y_columns; c += TILE_SCALARS) {
        operand columns = {panel->y + c * stride + row, pl_min(y_columns - c, TILE_SCALARS), stride,
                           1};
        outer_microkernel(&columns, band, rows, job->gram + (first + c) * job->stride + top,
                          job->stride, queue);
    }
}

/* products_few_inputs.c: does the whole job, or returns false for an unsupported shape. */
bool try_few_inputs(const pl_products *job) ISA_SYMBOL(try_few_inputs);

/* products_few_columns.c */
void add_few_columns(gram_panel *panel) ISA_SYMBOL(add_few_columns);

/* products_many_outputs.c: add_output_band requires X and then sqrt_weights to be packed. */
size_t get_output_sums_size(size_t m, size_t k) ISA_SYMBOL(get_output_sums_size);
void pack_sqrt_weights(const gram_panel *panel) ISA_SYMBOL(pack_sqrt_weights);
void add_output_band(const gram_panel *panel, size_t column, double *packed, prefetch_queue *queue)
    ISA_SYMBOL(add_output_band);
void flush_output_sums(const gram_panel *panel) ISA_SYMBOL(flush_output_sums);

/* products_low_precision.c: packing PACK_COLUMNS columns also adds their float64 sums. */
void pack_low_precision(const gram_panel *panel, size_t column) ISA_SYMBOL(pack_low_precision);
void add_low_precision_band(const gram_panel *panel, size_t top, prefetch_queue *queue)
    ISA_SYMBOL(add_low_precision_band);
void flush_low_precision(const gram_panel *panel) ISA_SYMBOL(flush_low_precision);

/* The low-precision sums are column-major floats, with columns this many doubles apart. */
static inline size_t get_float_stride(size_t m)
{
    return pl_round_up(m, 2 * (size_t)PL_PAD) / 2 | PL_PAD;
}
