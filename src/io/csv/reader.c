/* Parses a block of text into numbers and level indices. */
#include "io/csv/csv.h"
#include "io/levels.h"
#include "util/matrix.h"

constexpr size_t TILE_CELLS = 2048; /* a tile is finished while its text is in the L1 cache */

static uint64_t locate_row(const pl_file_block *block, size_t row)
{
    return pl_get_block_line(block, pl_get_grid_row(block, row));
}

static purelin_status read_number(pl_file_block *block, size_t row, size_t field, double *value,
                                  purelin_error *error)
{
    const pl_table_file *file = block->file;
    purelin_string_view cell =
        pl_get_cell(&block->grid, pl_get_grid_row(block, row), file->cell_indices[field]);
    pl_cell_kind kind = pl_parse_cell(cell, &file->number_format, value);
    if (kind == PL_CELL_INEXACT)
        pl_record_rounded_integer(block, field);
    if (kind == PL_CELL_NUMBER || kind == PL_CELL_INEXACT)
        return PURELIN_OK;
    if (kind == PL_CELL_MISSING)
        return pl_record_missing(block, row, field, error);
    /* A frame's booleans train as 1 and 0, and are exported as words. */
    if (file->fields[field].known && (*value = pl_parse_bool(cell)) >= 0)
        return PURELIN_OK;
    pl_explain_cell(cell, &file->number_format, pl_clear_error(error));
    return pl_locate_cell_error(block, row, field, PURELIN_BAD_DATA, error);
}

static purelin_status read_level(pl_file_block *block, size_t row, size_t field, double *code,
                                 purelin_error *error)
{
    const pl_table_file *file = block->file;
    purelin_string_view raw =
        pl_get_raw_cell(&block->grid, pl_get_grid_row(block, row), file->cell_indices[field]);
    if (!pl_find_level(block, field, raw, code)) {
        if (!pl_vector_reserve(&block->scratch, raw.length, 1))
            return PL_NO_MEMORY(error);
        purelin_string_view name = pl_unquote_cell(raw, file->text.delimiter, block->scratch.data);
        bool is_string = file->text.quotes_mark_strings && pl_is_quoted(raw);
        purelin_status status =
            pl_add_level(block, field, raw, pl_string_trim(name), is_string, code, error);
        if (status)
            return pl_locate_cell_error(block, row, field, status, error);
    }
    return isnan(*code) ? pl_record_missing(block, row, field, error) : PURELIN_OK;
}

/* A column that was skipped, as unnamed and empty in the sample, must stay empty. */
static purelin_status check_empty_cells(const pl_file_block *block, size_t row,
                                        purelin_error *error)
{
    const pl_vector *list = &block->file->text.empty_cells;
    const uint32_t *cells = list->data;
    for (size_t i = 0; i < list->size / sizeof *cells; i++) {
        purelin_string_view text = pl_get_cell(&block->grid, pl_get_grid_row(block, row), cells[i]);
        if (text.length)
            return PL_BAD_FILE(error, block->file, locate_row(block, row),
                               "cell %u holds '%s', but its column has no name and was empty in "
                               "the first rows; name it, or list the inputs in `inputs`",
                               cells[i] + 1, pl_make_excerpt(text).text);
    }
    return PURELIN_OK;
}

/* Reads the numeric fields of a tile. `fallback` has capacity for an index for each cell. */
static purelin_status read_numbers(pl_file_block *block, size_t first, size_t rows, double *values,
                                   uint32_t *fallback, purelin_error *error)
{
    const pl_table_file *file = block->file;
    const pl_simd_tokenizer *simd = file->context->simd;
    const pl_missing_codes *codes = &file->context->codes;
    size_t count = file->field_count, fallback_count = rows * count;
    if (simd)
        fallback_count = simd->parse_numbers(
            &block->grid, (const uint32_t *)block->rows.data + first, rows, file->cell_indices,
            count, file->number_format.decimal, values, fallback);
    purelin_status status = PURELIN_OK;
    for (size_t i = 0, row = 0; !status && i < fallback_count; i++) {
        size_t cell = simd ? fallback[i] : i;
        while (cell - row * count >= count)
            row++;
        if (!file->fields[cell - row * count].categorical)
            status = read_number(block, first + row, cell - row * count, &values[cell], error);
    }
    for (size_t cell = 0; !status && simd && codes->numbers.size && cell < rows * count; cell++)
        if (pl_is_missing_number(codes, values[cell]) && !file->fields[cell % count].categorical)
            status = read_number(block, first + cell / count, cell % count, &values[cell], error);
    return status;
}

static purelin_status read_tile(pl_file_block *block, size_t first, size_t rows, uint32_t *fallback,
                                purelin_error *error)
{
    const pl_table_file *file = block->file;
    const size_t *level_fields = block->level_fields.data;
    double *values = (double *)block->values.data + first * file->field_count;
    for (size_t i = 0; i < block->level_fields.size / sizeof *level_fields; i++)
        pl_prefetch_levels(block, level_fields[i], first, rows);
    purelin_status status = read_numbers(block, first, rows, values, fallback, error);
    if (!block->level_fields.size && !file->text.empty_cells.size)
        return status;
    for (size_t row = first; !status && row < first + rows; row++, values += file->field_count) {
        for (size_t i = 0; !status && i < block->level_fields.size / sizeof *level_fields; i++)
            status = read_level(block, row, level_fields[i], &values[level_fields[i]], error);
        status = status ? status : check_empty_cells(block, row, error);
    }
    return status;
}

static bool copy_kept_cells(pl_file_block *block)
{
    const pl_table_file *file = block->file;
    const pl_grid *grid = &block->grid;
    if (!pl_vector_reserve(&block->kept, block->row_count * file->kept_count,
                           sizeof(purelin_string_view)) ||
        !pl_vector_reserve(&block->kept_text, block->span.size, 1))
        return false;
    purelin_string_view *kept = block->kept.data;
    for (size_t row = 0; row < block->row_count; row++) {
        for (size_t i = 0; i < file->kept_count; i++) {
            size_t cell = file->cell_indices[file->field_count + i];
            purelin_string_view raw = pl_get_raw_cell(grid, pl_get_grid_row(block, row), cell);
            char *storage = (char *)block->kept_text.data + (raw.text - grid->text);
            *kept++ = pl_unquote_cell(raw, grid->delimiter, storage);
        }
    }
    return true;
}

static purelin_status read_block(pl_file_block *block, purelin_error *error)
{
    const pl_table_file *file = block->file;
    purelin_status status =
        block->is_filtered ? PURELIN_OK : pl_filter_rows(block, SIZE_MAX, error);
    if (status)
        return status;
    /* One tile's fallback list follows the values. */
    size_t count = file->field_count, tile_rows = pl_max(TILE_CELLS / count, 1);
    size_t cell_count = block->row_count * count + SIMD_OVERRUN;
    if (!pl_vector_reserve(&block->values, cell_count + tile_rows * count, sizeof(double)) ||
        (file->kept_count && !copy_kept_cells(block)))
        return PL_NO_MEMORY(error);
    block->level_fields.size = 0;
    for (size_t i = 0; block->levels && i < count; i++)
        if (file->fields[i].categorical && !pl_vector_append(&block->level_fields, &i, sizeof i))
            return PL_NO_MEMORY(error);
    uint32_t *fallback = (uint32_t *)((double *)block->values.data + cell_count);
    block->matrix = pl_row_major(block->values.data, block->row_count, count, count);
    for (size_t row = 0; !status && row < block->row_count; row += tile_rows)
        status = read_tile(block, row, pl_min(tile_rows, block->row_count - row), fallback, error);
    if (!status && block->is_first_read)
        pl_publish_row_notes(block);
    return status;
}

const pl_file_format pl_csv_format = {true, pl_csv_seek, pl_csv_claim, read_block, locate_row};
