/* Wraps a source, and passes each chunk that is read to a callback. */
#pragma once

#include "util/matrix.h"

typedef struct {
    const purelin_source *inner;
    /* Workers call it concurrently. */
    void (*observe)(void *context, size_t worker, const purelin_chunk *chunk);
    void *context;
} source_observer;

purelin_source wrap_source(source_observer *self);

/* The maximum worker count of a pass with these options. */
size_t get_max_workers(const purelin_options *options);

static inline double get_cell(const purelin_matrix *matrix, size_t row, size_t column)
{
    return pl_load_double(pl_element_address(matrix, row, column), matrix->type);
}

/* ---- A table's chunk has matrices, or a batch of CSR inputs and numeric labels. ---- */

/* Null for matrices. Its offsets and indices are contiguous int32_t. */
static inline const purelin_column_group *get_sparse_inputs(const purelin_data *data)
{
    return data->batch_count ? &data->batches->groups[PURELIN_INPUT] : nullptr;
}

static inline const purelin_matrix *get_targets(const purelin_data *data)
{
    return data->batch_count ? &data->batches->groups[PURELIN_TARGET].values : &data->y;
}

double get_input(const purelin_data *data, size_t row, size_t column);
