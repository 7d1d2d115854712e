#include "data/sparse_decoder.h"

#include "data/convert.h"
#include "util/norm.h"

#include <stdlib.h>

/* A block of this many nonzeros stays in the last-level cache. */
constexpr size_t MAX_BLOCK_NONZEROS = 1 << 19;

typedef struct {
    uint32_t column, position;
    double value;
} entry;

static purelin_status report_damage(const purelin_batch *batch, size_t row, purelin_error *error)
{
    size_t index = batch->first_row + row;
    return PL_BAD_DATA(
        error, "the sparse matrix is damaged: row %zu (index %zu) has an index out of range",
        index + 1, index);
}

static bool is_contiguous(purelin_matrix view, purelin_type type)
{
    size_t size = pl_type_size(type);
    return view.type == type && view.row_stride == (ptrdiff_t)size &&
           (uintptr_t)view.data % size == 0;
}

/* Lowers *count to the rows of one block, and makes their offsets relative to *start. */
static purelin_status decode_offsets(pl_sparse_decoder *decoder, const purelin_batch *batch,
                                     const purelin_column_group *group, size_t first, size_t *count,
                                     size_t *start, purelin_error *error)
{
    if (!pl_vector_reserve(&decoder->scratch, *count + 1, sizeof(double)) ||
        !pl_vector_reserve(&decoder->offsets, *count + 1, sizeof(size_t)))
        return PL_NO_MEMORY(error);
    double *stored = decoder->scratch.data, end = (double)group->values.rows;
    size_t *offsets = decoder->offsets.data, row = 0;
    pl_convert_column(pl_slice_rows(group->csr->row_offsets, batch->offset + first, *count + 1),
                      stored);
    for (offsets[0] = 0; row < *count && offsets[row] < MAX_BLOCK_NONZEROS; row++) {
        if (!(stored[row] >= 0 && stored[row] <= stored[row + 1] && stored[row + 1] <= end))
            return report_damage(batch, first + row, error);
        offsets[row + 1] = (size_t)((ptrdiff_t)stored[row + 1] - (ptrdiff_t)stored[0]);
    }
    *count = row;
    *start = (size_t)stored[0];
    return PURELIN_OK;
}

/* An index that is out of range becomes one of at least `column_count`. */
static const uint32_t *decode_columns(pl_sparse_decoder *decoder, purelin_matrix indices,
                                      size_t column_count)
{
    constexpr size_t TILE = 512;
    if (is_contiguous(indices, PURELIN_I32) || is_contiguous(indices, PURELIN_U32))
        return indices.data;
    if (!pl_vector_reserve(&decoder->columns, indices.rows, sizeof(uint32_t)))
        return nullptr;
    int32_t *columns = decoder->columns.data;
    double stored[TILE], end = (double)column_count;
    for (size_t first = 0; first < indices.rows; first += TILE) {
        size_t count = pl_min(TILE, indices.rows - first);
        pl_convert_column(pl_slice_rows(indices, first, count), stored);
        for (size_t i = 0; i < count; i++)
            columns[first + i] = (int32_t)(stored[i] >= 0 && stored[i] < end ? stored[i] : end);
    }
    return decoder->columns.data;
}

/* Whether the columns are in range and increase in each row. They may fall only between rows. */
PL_VECTORIZED static bool is_canonical(pl_sparse_rows rows, size_t column_count)
{
    size_t count = pl_count_nonzeros(rows);
    const uint32_t *columns = rows.columns;
    uint32_t max_column = count ? columns[0] : 0, descents = 0;
#pragma omp simd reduction(max : max_column) reduction(+ : descents)
    for (size_t i = 1; i < count; i++) {
        max_column = columns[i] > max_column ? columns[i] : max_column;
        descents += columns[i] <= columns[i - 1];
    }
    for (size_t row = 1; row < rows.rows; row++) {
        size_t i = rows.offsets[row];
        descents -= i && i < rows.offsets[row + 1] && columns[i] <= columns[i - 1];
    }
    return !count || (max_column < column_count && !descents);
}

static int compare_entries(const void *left, const void *right)
{
    const entry *a = left, *b = right;
    return a->column != b->column ? (a->column > b->column) - (a->column < b->column)
                                  : (a->position > b->position) - (a->position < b->position);
}

/* Sorts each row, and sums the entries that share a column. */
static purelin_status sort_rows(pl_sparse_decoder *decoder, const purelin_batch *batch,
                                size_t first, size_t column_count, pl_sparse_rows *rows,
                                purelin_error *error)
{
    size_t total = pl_count_nonzeros(*rows), *offsets = decoder->offsets.data, kept = 0;
    if (!pl_vector_reserve(&decoder->scratch, total, sizeof(entry)) ||
        !pl_vector_reserve(&decoder->columns, total, sizeof(uint32_t)) ||
        !pl_vector_reserve(&decoder->values, total, sizeof(double)))
        return PL_NO_MEMORY(error);
    entry *entries = decoder->scratch.data;
    uint32_t *columns = decoder->columns.data;
    double *values = decoder->values.data;
    for (size_t row = 0, start = 0; row < rows->rows; row++) {
        size_t count = offsets[row + 1] - start;
        for (size_t i = 0; i < count; i++, start++) {
            entries[i] = (entry){rows->columns[start], (uint32_t)i, rows->values[start]};
            if (entries[i].column >= column_count)
                return report_damage(batch, first + row, error);
        }
        qsort(entries, count, sizeof *entries, compare_entries);
        for (size_t i = 0; i < count; i++) {
            bool repeats = i && entries[i].column == entries[i - 1].column;
            kept -= repeats;
            columns[kept] = entries[i].column;
            values[kept] = entries[i].value + (repeats ? values[kept] : 0);
            kept++;
        }
        offsets[row + 1] = kept;
    }
    *rows = (pl_sparse_rows){rows->rows, offsets, columns, values};
    return PURELIN_OK;
}

purelin_status pl_decode_sparse_rows(pl_sparse_decoder *decoder, const purelin_batch *batch,
                                     const purelin_column_group *group, size_t first,
                                     size_t max_rows, pl_sparse_rows *rows, bool *rounded,
                                     purelin_error *error)
{
    size_t start = 0, column_count = group->csr->column_count;
    purelin_status status = decode_offsets(decoder, batch, group, first, &max_rows, &start, error);
    if (status)
        return status;
    *rows = (pl_sparse_rows){max_rows, decoder->offsets.data, nullptr, nullptr};
    size_t count = pl_count_nonzeros(*rows);
    if (!count)
        return PURELIN_OK;
    purelin_matrix values = pl_slice_rows(group->values, start, count);
    bool is_viewable = is_contiguous(values, PURELIN_F64);
    rows->columns = decode_columns(decoder, pl_slice_rows(group->csr->column_indices, start, count),
                                   column_count);
    if (!rows->columns ||
        (!is_viewable && !pl_vector_reserve(&decoder->values, count, sizeof(double))))
        return PL_NO_MEMORY(error);
    rows->values = is_viewable ? values.data : decoder->values.data;
    *rounded |= !is_viewable && pl_convert_column(values, decoder->values.data);
    return is_canonical(*rows, column_count)
               ? PURELIN_OK
               : sort_rows(decoder, batch, first, column_count, rows, error);
}

void pl_sparse_decoder_free(pl_sparse_decoder *decoder)
{
    pl_vector_free(&decoder->offsets);
    pl_vector_free(&decoder->columns);
    pl_vector_free(&decoder->values);
    pl_vector_free(&decoder->scratch);
}
