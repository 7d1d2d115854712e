/* Collects small blocks of sparse rows or class labels, until their arithmetic outweighs the
 * O(m (m + k)) cost of adding a block to the Gram matrix. */
#pragma once

#include "summary/moments.h"

/* It views an array of resident data for as long as the appended parts are adjacent. */
typedef struct {
    const char *data;
    pl_buffer copy;
} pl_buffered_array;

/* A zeroed one is empty. */
typedef struct {
    size_t row_count, nonzero_count;
    bool has_sparse_rows, has_weights, has_classes;
    pl_buffered_array columns, values;
    pl_buffer offsets, targets, weights;
} pl_row_buffer;

/* As pl_moments_add, except that the moments may lack the rows until the buffer is flushed. They
 * may gain classes in between. */
purelin_status pl_row_buffer_add(pl_row_buffer *buffer, pl_moments *moments, const pl_block *block,
                                 const pl_execution_context *execution, purelin_error *error);
purelin_status pl_row_buffer_flush(pl_row_buffer *buffer, pl_moments *moments,
                                   const pl_execution_context *execution, purelin_error *error);
void pl_row_buffer_free(pl_row_buffer *buffer);
