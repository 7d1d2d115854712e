/* Reads the rows of an array. Where the library accepts the file's own type and strides, a block is
 * a view of the bytes that were read. Otherwise its fields are converted to doubles. */
#include "data/convert.h"
#include "io/levels.h"
#include "io/npy/npy.h"

#if defined(__x86_64__) && defined(__GLIBC__)
#define WIDEST_VECTORS __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST_VECTORS
#endif

constexpr size_t CACHE_LINE = 64;

static uint64_t locate_row(const pl_file_block *block, size_t row)
{
    return block->position + row + 1;
}

static purelin_status seek_range(pl_cursor *cursor, pl_file_range range, purelin_error *error)
{
    uint64_t rows = cursor->file->rows;
    cursor->position = (uint64_t)((double)rows * range.from);
    cursor->remaining =
        (range.to == 1 ? rows : (uint64_t)((double)rows * range.to)) - cursor->position;
    return pl_stream_skip(cursor->stream, cursor->file->offset, error);
}

/* ---- Bytes ---- */

/* In Fortran order a block holds only the selected columns. Their stride is an odd number of cache
 * lines, so that a row's items map to different cache sets. */
static size_t get_column_stride(const pl_file_block *block)
{
    return (pl_ceil_div(block->row_count * block->file->npy.item_size, CACHE_LINE) | 1) *
           CACHE_LINE;
}

static char *get_aligned_bytes(const pl_file_block *block)
{
    return (char *)block->bytes.data + -(uintptr_t)block->bytes.data % CACHE_LINE;
}

static purelin_status claim_block(pl_cursor *cursor, size_t rows, pl_file_block *block,
                                  purelin_error *error)
{
    const pl_table_file *file = cursor->file;
    block->row_count = pl_min(rows ? rows : pl_choose_block_rows(file, nullptr), cursor->remaining);
    size_t size = block->row_count * file->row_bytes, read_size = 0;
    size_t column_count = file->field_count + file->kept_count;
    cursor->position += block->row_count;
    cursor->remaining -= block->row_count;
    cursor->is_finished = cursor->remaining == 0;
    block->bytes.size = file->npy.is_column_major ? get_column_stride(block) * column_count : size;
    if (!pl_vector_reserve(&block->bytes, block->bytes.size + CACHE_LINE + 1, 1))
        return PL_NO_MEMORY(error);
    if (file->npy.is_direct)
        return pl_stream_skip(cursor->stream, size, error);
    purelin_status status = pl_stream_read(cursor->stream, get_aligned_bytes(block),
                                           size + cursor->is_finished, &read_size, error);
    if (!status && read_size != size)
        return pl_set_npy_size_error(file, read_size < size, error);
    return status;
}

static purelin_status read_directly(pl_file_block *block, purelin_error *error)
{
    pl_table_file *file = block->file;
    bool is_column_major = file->npy.is_column_major;
    size_t read_count = is_column_major ? file->field_count + file->kept_count : 1;
    size_t row_bytes = is_column_major ? file->npy.item_size : file->row_bytes;
    purelin_status status = pl_input_open(&block->handle, &file->input, error);
    for (size_t i = 0; !status && i < read_count; i++) {
        uint64_t start =
            block->position + (is_column_major ? file->cell_indices[i] * file->rows : 0);
        status = pl_input_read(block->handle, file->offset + start * row_bytes,
                               get_aligned_bytes(block) + i * get_column_stride(block),
                               block->row_count * row_bytes, &(size_t){}, error);
    }
    return status ? status : pl_input_check_unchanged(block->handle, error);
}

static void swap_bytes(void *bytes, size_t size, size_t item_size)
{
    for (uint16_t *item = bytes; item_size == 2 && size; size -= 2, item++)
        *item = __builtin_bswap16(*item);
    for (uint32_t *item = bytes; item_size == 4 && size; size -= 4, item++)
        *item = __builtin_bswap32(*item);
    for (uint64_t *item = bytes; item_size == 8 && size; size -= 8, item++)
        *item = __builtin_bswap64(*item);
}

/* ---- Values ---- */

/* Whether no item has every bit of its exponent set, as NaN and infinity do. Adding one to such an
 * exponent carries into the sign bit, whatever the size of the items in a word. */
WIDEST_VECTORS static bool are_all_finite(const void *items, size_t size, purelin_type type)
{
    const uint64_t exponents = type == PURELIN_F64   ? 0x7FF0000000000000
                               : type == PURELIN_F32 ? 0x7F8000007F800000
                                                     : 0x7C007C007C007C00;
    const uint64_t ones = exponents & ~(exponents << 1);
    const char *bytes = items;
    uint64_t carries = 0, word = 0;
    for (size_t i = 0; i < size / sizeof word; i++) {
        memcpy(&word, bytes + i * sizeof word, sizeof word);
        carries |= (word & exponents) + ones;
    }
    word = 0;
    memcpy(&word, bytes + size - size % sizeof word, size % sizeof word);
    return !((carries | ((word & exponents) + ones)) & ~exponents);
}

/* An item as text. A boolean is 0 or 1. */
static purelin_string_view format_item(purelin_matrix column, size_t row,
                                       char text[PL_NUMBER_TEXT_SIZE])
{
    purelin_type type = column.type == PURELIN_BOOL ? PURELIN_U8 : column.type;
    return pl_format_element(pl_element_address(&column, row, 0), type, text);
}

/* A missing code matches the value that the file's type stores for it. */
static bool is_missing_value(const pl_table_file *file, double value)
{
    const pl_vector *codes = &file->context->codes.numbers;
    for (size_t i = 0; i < codes->size / sizeof value; i++)
        if (value == pl_round_to_type(((const double *)codes->data)[i], file->npy.type))
            return true;
    return isnan(value);
}

static purelin_status read_level(pl_file_block *block, purelin_matrix column, size_t row,
                                 size_t field, double *value, purelin_error *error)
{
    purelin_string_view raw = {pl_element_address(&column, row, 0), pl_type_size(column.type)};
    if (pl_find_level(block, field, raw, value))
        return PURELIN_OK;
    /* A version 1 model names a float32 or float16 level by all the digits of its double. */
    char text[PL_NUMBER_TEXT_SIZE];
    purelin_string_view name = {text, pl_format_number(*value, text)};
    if (!pl_is_float(column.type) || !pl_is_known_level(&block->file->fields[field], name))
        name = format_item(column, row, text);
    return pl_add_level(block, field, raw, name, false, value, error);
}

static purelin_status check_value(pl_file_block *block, purelin_matrix column, size_t row,
                                  size_t field, double *value, purelin_error *error)
{
    const pl_table_file *file = block->file;
    purelin_status status = PURELIN_OK;
    if (is_missing_value(file, *value)) {
        *value = NAN;
    } else if (file->fields[field].categorical) {
        status = read_level(block, column, row, field, value, error);
    } else if (isinf(*value)) {
        pl_explain_cell(pl_string_from(*value < 0 ? "-inf" : "inf"), &file->number_format,
                        pl_clear_error(error));
        status = PURELIN_BAD_DATA;
    }
    if (status)
        return pl_locate_cell_error(block, row, field, status, error);
    return isnan(*value) ? pl_record_missing(block, row, field, error) : PURELIN_OK;
}

/* Replaces the block's view of its bytes by its fields as doubles. */
static purelin_status convert_fields(pl_file_block *block, purelin_error *error)
{
    const pl_table_file *file = block->file;
    size_t rows = block->row_count, stride = rows | CACHE_LINE / sizeof(double);
    if (!pl_vector_reserve(&block->values, stride * file->field_count, sizeof(double)))
        return PL_NO_MEMORY(error);
    purelin_status status = PURELIN_OK;
    for (size_t field = 0; !status && field < file->field_count; field++) {
        double *values = (double *)block->values.data + field * stride;
        purelin_matrix column = pl_get_block_view(block, field, 1);
        bool is_categorical = file->fields[field].categorical;
        if (pl_convert_column(column, values) && !is_categorical)
            pl_record_rounded_integer(block, field);
        if (!is_categorical && !file->context->codes.numbers.size &&
            are_all_finite(values, rows * sizeof *values, PURELIN_F64))
            continue;
        for (size_t row = 0; !status && row < rows; row++)
            status = check_value(block, column, row, field, &values[row], error);
    }
    block->matrix = pl_column_major(block->values.data, rows, file->field_count, stride);
    block->is_file_layout = false;
    return status;
}

static bool format_kept_cells(pl_file_block *block)
{
    const pl_table_file *file = block->file;
    size_t count = block->row_count * file->kept_count;
    if (!pl_vector_reserve(&block->kept, count, sizeof(purelin_string_view)) ||
        !pl_vector_reserve(&block->kept_text, count, PL_NUMBER_TEXT_SIZE))
        return false;
    purelin_string_view *cells = block->kept.data;
    for (size_t i = 0; i < count; i++)
        cells[i] = format_item(
            pl_get_block_view(block, file->field_count + i % file->kept_count, 1),
            i / file->kept_count, (char *)block->kept_text.data + i * PL_NUMBER_TEXT_SIZE);
    return true;
}

static purelin_status read_block(pl_file_block *block, purelin_error *error)
{
    const pl_table_file *file = block->file;
    const pl_npy_layout *layout = &file->npy;
    purelin_status status = layout->is_direct ? read_directly(block, error) : PURELIN_OK;
    if (status)
        return status;
    char *bytes = get_aligned_bytes(block);
    if (layout->is_byte_swapped)
        swap_bytes(bytes, block->bytes.size, layout->item_size);
    size_t stride = get_column_stride(block);
    block->is_file_layout = !layout->is_column_major;
    block->matrix = (purelin_matrix){
        .data = bytes,
        .type = layout->type,
        .row_stride = (ptrdiff_t)(layout->is_column_major ? layout->item_size : file->row_bytes),
        .column_stride = (ptrdiff_t)(layout->is_column_major ? stride : layout->item_size)};
    if (file->kept_count && !format_kept_cells(block))
        return PL_NO_MEMORY(error);
    bool is_viewable =
        pl_is_float(layout->type) && (file->has_constant_stride || layout->is_column_major) &&
        !file->context->codes.numbers.size && !file->context->options.missing_is_error;
    for (size_t field = 0; block->levels && field < file->field_count; field++)
        is_viewable &= !file->fields[field].categorical;
    if (!is_viewable)
        return convert_fields(block, error);
    size_t size =
        layout->is_column_major ? block->row_count * layout->item_size : block->bytes.size;
    for (size_t i = 0; i < (layout->is_column_major ? file->field_count : 1); i++)
        block->has_missing |= !are_all_finite(bytes + i * stride, size, layout->type);
    return PURELIN_OK;
}

const pl_file_format pl_npy_format = {false, seek_range, claim_block, read_block, locate_row};
