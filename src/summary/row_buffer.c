#include "summary/row_buffer.h"

#include "data/decoder.h"
#include "util/matrix.h"

constexpr size_t MIN_CELLS = 1 << 10;
constexpr size_t MAX_CELLS = 1 << 25;
constexpr size_t MAX_ROWS = 1 << 19; /* bounds the partial sums that an entry receives in a block */
/* A small array grows tenfold, which saves copies: pages that are never written cost nothing. */
constexpr size_t GROWTH_FACTOR = 10;
constexpr size_t SMALL_ARRAY_DOUBLES = 1 << 23;

static size_t get_target_width(const pl_moments *moments, bool has_classes)
{
    return has_classes ? 1 : moments->k;
}

/* The buffer takes about as much memory as the Gram matrix. */
static size_t get_cell_limit(const pl_moments *moments)
{
    return pl_clamp(moments->m * (moments->m + 4 * moments->k), MIN_CELLS, MAX_CELLS);
}

/* Ensures capacity for `count` items, and keeps the first `kept`. */
static void *reserve_items(pl_buffer *storage, size_t count, size_t kept, size_t item_size)
{
    size_t size = pl_ceil_div(count * item_size, sizeof(double)) + PL_PAD;
    if (size > storage->size)
        size = pl_max(2 * size, pl_min(GROWTH_FACTOR * size, SMALL_ARRAY_DOUBLES));
    return pl_buffer_reserve(storage, size, 1, pl_ceil_div(kept * item_size, sizeof(double)));
}

static pl_sparse_rows get_rows(const pl_row_buffer *buffer)
{
    return (pl_sparse_rows){buffer->row_count, (const size_t *)buffer->offsets.data,
                            (const uint32_t *)buffer->columns.data,
                            (const double *)buffer->values.data};
}

/* Returns space for `added` bytes after the array's `size`, or nullptr if allocation fails. */
static void *extend_copy(pl_buffered_array *array, size_t size, size_t added)
{
    bool is_view = array->data != (const char *)array->copy.data;
    char *copy = reserve_items(&array->copy, size + added, is_view ? 0 : size, 1);
    if (!copy)
        return nullptr;
    if (is_view)
        memcpy(copy, array->data, size);
    array->data = copy;
    return copy + size;
}

/* `resident` is a column that outlives the pass, or has no rows. False if allocation fails. */
static bool append_bytes(pl_buffered_array *array, size_t size, const void *bytes, size_t added,
                         purelin_matrix resident)
{
    bool is_resident = resident.row_stride > 0 && (uintptr_t)bytes - (uintptr_t)resident.data <
                                                      resident.rows * (size_t)resident.row_stride;
    if (is_resident && (!size || array->data + size == bytes)) {
        array->data = size ? array->data : bytes;
        return true;
    }
    void *destination = extend_copy(array, size, added);
    return destination && memcpy(destination, bytes, added);
}

static bool append_nonzeros(pl_row_buffer *buffer, const pl_block *block, size_t added)
{
    const purelin_column_group *group =
        block->origin->source->resident ? block->origin->roles[PURELIN_INPUT].group : nullptr;
    size_t count = buffer->nonzero_count, first = block->sparse.offsets[0];
    return append_bytes(&buffer->columns, count * sizeof(uint32_t), block->sparse.columns + first,
                        added * sizeof(uint32_t),
                        group ? group->csr->column_indices : (purelin_matrix){}) &&
           append_bytes(&buffer->values, count * sizeof(double), block->sparse.values + first,
                        added * sizeof(double), group ? group->values : (purelin_matrix){});
}

/* Stores the zeros of dense rows too. */
static bool append_cells(pl_row_buffer *buffer, purelin_matrix x)
{
    size_t count = buffer->nonzero_count, m = x.columns, added = x.rows * m;
    uint32_t *columns =
        extend_copy(&buffer->columns, count * sizeof *columns, added * sizeof *columns);
    double *values = extend_copy(&buffer->values, count * sizeof *values, added * sizeof *values);
    if (!columns || !values)
        return false;
    for (size_t i = 0; i < x.rows; i++)
        for (size_t j = 0; j < m; j++) {
            columns[i * m + j] = (uint32_t)j;
            values[i * m + j] = pl_load_double(pl_element_address(&x, i, j), x.type);
        }
    return true;
}

/* The block has `added` values. False if allocation fails. */
static bool append_inputs(pl_row_buffer *buffer, const pl_block *block, size_t added)
{
    size_t rows = block->x.rows, first = buffer->row_count,
           *offsets = reserve_items(&buffer->offsets, first + rows + 1, first + 1, sizeof *offsets);
    const pl_sparse_rows *sparse = &block->sparse;
    for (size_t i = 0; offsets && i <= rows; i++)
        offsets[first + i] =
            buffer->nonzero_count +
            (sparse->rows ? sparse->offsets[i] - sparse->offsets[0] : i * block->x.columns);
    return offsets && (!added || (sparse->rows ? append_nonzeros(buffer, block, added)
                                               : append_cells(buffer, block->x)));
}

static bool append_targets(pl_row_buffer *buffer, const pl_block *block)
{
    size_t rows = block->x.rows, first = buffer->row_count;
    purelin_matrix y = block->classes ? pl_column_major(block->classes, rows, 1, rows) : block->y;
    double *targets =
               reserve_items(&buffer->targets, first + rows, first, y.columns * sizeof(double)),
           *weights = reserve_items(&buffer->weights, first + rows, first, sizeof *weights);
    if (!targets || !weights)
        return false;
    for (size_t i = 0; i < rows; i++) {
        weights[first + i] = block->weights ? block->weights[i] : 1;
        for (size_t c = 0; c < y.columns; c++)
            targets[(first + i) * y.columns + c] =
                pl_load_double(pl_element_address(&y, i, c), y.type);
    }
    buffer->has_weights |= block->weights != nullptr;
    buffer->has_classes = block->classes;
    return true;
}

purelin_status pl_row_buffer_add(pl_row_buffer *buffer, pl_moments *moments, const pl_block *block,
                                 const pl_execution_context *execution, purelin_error *error)
{
    size_t rows = block->x.rows;
    if (!block->sparse.rows && !(pl_sums_by_class(moments, block) && rows < moments->k))
        return pl_moments_add(moments, block, execution, error);
    size_t added = pl_count_nonzeros(block->sparse) + rows * block->x.columns,
           width = get_target_width(moments, block->classes), limit = get_cell_limit(moments);
    if (added + rows * width >= limit)
        return pl_moments_add(moments, block, execution, error);
    if (!pl_has_finite_classes(block) || !pl_get_kernel()->all_finite(&block->x))
        return PL_NOT_FINITE(error);
    if (!append_inputs(buffer, block, added) || !append_targets(buffer, block))
        return PL_NO_MEMORY(error);
    buffer->has_sparse_rows |= block->sparse.rows > 0;
    buffer->row_count += rows;
    buffer->nonzero_count += added;
    pl_block appended = *block;
    appended.sparse = pl_slice_sparse_rows(get_rows(buffer), buffer->row_count - rows, rows);
    pl_record_rounding(moments, &appended, nullptr);
    return buffer->nonzero_count + buffer->row_count * width >= limit ||
                   buffer->row_count >= MAX_ROWS
               ? pl_row_buffer_flush(buffer, moments, execution, error)
               : PURELIN_OK;
}

purelin_status pl_row_buffer_flush(pl_row_buffer *buffer, pl_moments *moments,
                                   const pl_execution_context *execution, purelin_error *error)
{
    size_t rows = buffer->row_count, k = buffer->has_classes ? 0 : moments->k;
    if (!rows)
        return PURELIN_OK;
    size_t m = buffer->has_sparse_rows ? 0 : moments->m;
    pl_block block = {.x = pl_row_major((const double *)buffer->values.data, rows, m, m),
                      .sparse = buffer->has_sparse_rows ? get_rows(buffer) : (pl_sparse_rows){},
                      .y = pl_row_major(buffer->targets.data, rows, k, k),
                      .classes = buffer->has_classes ? buffer->targets.data : nullptr,
                      .weights = buffer->has_weights ? buffer->weights.data : nullptr};
    pl_measure_weights(&block);
    buffer->row_count = buffer->nonzero_count = 0;
    buffer->has_weights = buffer->has_sparse_rows = false;
    return isfinite(block.weight.high) ? pl_accumulate(moments, &block, execution, error)
                                       : PL_NOT_FINITE(error);
}

void pl_row_buffer_free(pl_row_buffer *buffer)
{
    pl_buffer_free(&buffer->offsets);
    pl_buffer_free(&buffer->columns.copy);
    pl_buffer_free(&buffer->values.copy);
    pl_buffer_free(&buffer->targets);
    pl_buffer_free(&buffer->weights);
    *buffer = (pl_row_buffer){};
}
