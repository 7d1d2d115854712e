/* Decodes a CSR group to the library's own sparse rows. */
#pragma once

#include "data/batch.h"
#include "util/buffer.h"
#include "util/sparse.h"

/* A zeroed one is ready for use. */
typedef struct {
    pl_vector offsets, columns, values, scratch;
} pl_sparse_decoder;

/* Decodes up to `max_rows` rows from the batch's row `first` on, and at least one. The result is
 * valid until the next call. It views the caller's arrays where their types and order allow. Sets
 * *rounded if an integer was rounded. */
purelin_status pl_decode_sparse_rows(pl_sparse_decoder *decoder, const purelin_batch *batch,
                                     const purelin_column_group *group, size_t first,
                                     size_t max_rows, pl_sparse_rows *rows, bool *rounded,
                                     purelin_error *error);
void pl_sparse_decoder_free(pl_sparse_decoder *decoder);
