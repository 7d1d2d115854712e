/* Compressed sparse rows, as the library uses them internally. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Row i has the entries from offsets[i] to offsets[i + 1], in strictly increasing columns. */
typedef struct {
    size_t rows;
    const size_t *offsets; /* [rows + 1]; the first need not be 0 */
    const uint32_t *columns;
    const double *values;
} pl_sparse_rows;

static inline size_t pl_count_nonzeros(pl_sparse_rows matrix)
{
    return matrix.rows ? matrix.offsets[matrix.rows] - matrix.offsets[0] : 0;
}

static inline pl_sparse_rows pl_slice_sparse_rows(pl_sparse_rows matrix, size_t first, size_t count)
{
    return (pl_sparse_rows){count, matrix.offsets + first, matrix.columns, matrix.values};
}
