#include "io/csv/tokenizer.h"

#include "purelin_table.h"

static bool ends_line(const char *cursor)
{
    return (cursor[0] == '\n') | ((cursor[0] == '\r') & (cursor[1] != '\n'));
}

size_t pl_count_lines(purelin_string_view text)
{
    constexpr size_t BATCH_SIZE = 240; /* an 8-bit counter vectorizes best */
    size_t lines = 0;
    for (size_t start = 0; start < text.length; start += BATCH_SIZE) {
        uint8_t count = 0;
        size_t end = pl_min(start + BATCH_SIZE, text.length);
        for (size_t i = start; i < end; i++)
            count += ends_line(text.text + i);
        lines += count;
    }
    return lines;
}

const char *pl_skip_line(purelin_string_view text)
{
    for (size_t i = 0; i < text.length; i++)
        if (ends_line(text.text + i))
            return text.text + i + 1;
    return nullptr;
}

/* Just past the quote that closes a cell, or `end`. A doubled quote does not close it. */
static const char *skip_quoted(const char *cursor, const char *end)
{
    while (cursor < end && (*cursor != '"' || (cursor + 1 < end && cursor[1] == '"')))
        cursor += *cursor == '"' ? 2 : 1;
    return cursor + (cursor < end);
}

/* The delimiter or line end that follows the cell at `cursor`, or `end`. Flags a cell whose
 * quotes span lines and are followed by text, as when two unpaired quotes enclose several rows. */
static const char *find_cell_end(const char *cursor, const char *end, char delimiter,
                                 bool *has_stray_quote)
{
    const char alternate = delimiter == BLANK_RUNS ? '\t' : delimiter;
    while (cursor < end && pl_is_blank(*cursor) &&
           (delimiter == BLANK_RUNS || *cursor != delimiter))
        cursor++;
    const char *start = cursor;
    const char *quote_end = cursor < end && *cursor == '"' ? skip_quoted(cursor + 1, end) : cursor;
    for (cursor = quote_end;
         cursor < end && *cursor != delimiter && *cursor != alternate && !ends_line(cursor);)
        cursor++;
    if (quote_end > start && pl_string_trim(pl_string_between(quote_end, cursor)).length)
        *has_stray_quote |= pl_skip_line(pl_string_between(start, quote_end)) != nullptr;
    return cursor;
}

pl_row_span pl_scan_rows(purelin_string_view text, char delimiter)
{
    const char *end = text.text + text.length;
    const char *rows_end = text.text;
    if (pl_string_contains(text, '"')) {
        for (const char *cursor = rows_end;
             (cursor = find_cell_end(cursor, end, delimiter, &(bool){})) < end; cursor++)
            rows_end = ends_line(cursor) ? cursor + 1 : rows_end;
    } else {
        for (rows_end = end; rows_end > text.text && !ends_line(rows_end - 1);)
            rows_end--;
    }
    purelin_string_view rows = pl_string_between(text.text, rows_end);
    return (pl_row_span){.size = rows.length, .lines = pl_count_lines(rows)};
}

static bool store_offset(pl_vector *buffer, size_t index, size_t value)
{
    if ((index + 1) * sizeof(uint32_t) > buffer->capacity &&
        !pl_vector_reserve(buffer, index + 1, sizeof(uint32_t)))
        return false;
    ((uint32_t *)buffer->data)[index] = (uint32_t)value;
    return true;
}

pl_split_status pl_split_cells(pl_grid *grid, purelin_string_view text, char delimiter)
{
    const char *end = text.text + text.length;
    size_t cells = 0;
    size_t first = 0;
    bool has_stray_quote = false;
    grid->text = text.text;
    grid->delimiter = delimiter;
    grid->row_count = 0;
    if (!store_offset(&grid->offsets, 0, 0) || !store_offset(&grid->first_cells, 0, 0))
        return SPLIT_NO_MEMORY;
    for (const char *cursor = text.text;
         (cursor = find_cell_end(cursor, end, delimiter, &has_stray_quote)) < end; cursor++) {
        if (has_stray_quote)
            return SPLIT_STRAY_QUOTE;
        if (cells - first == PURELIN_MAX_COLUMNS)
            return SPLIT_TOO_WIDE;
        if (!store_offset(&grid->offsets, ++cells, (size_t)(cursor + 1 - text.text)))
            return SPLIT_NO_MEMORY;
        if (!ends_line(cursor))
            continue;
        if (!store_offset(&grid->first_cells, grid->row_count + 1, cells))
            return SPLIT_NO_MEMORY;
        grid->row_count++;
        first = cells;
    }
    return SPLIT_OK;
}

void pl_grid_free(pl_grid *grid)
{
    pl_vector_free(&grid->offsets);
    pl_vector_free(&grid->first_cells);
}

size_t pl_count_lines_before(const pl_grid *grid, size_t row)
{
    return pl_count_lines((purelin_string_view){grid->text, *pl_get_offsets(grid, row)});
}

static bool has_outer_quotes(purelin_string_view text)
{
    return text.length >= 2 && text.text[0] == '"' && text.text[text.length - 1] == '"';
}

bool pl_is_quoted(purelin_string_view raw)
{
    return has_outer_quotes(pl_string_trim(raw));
}

purelin_string_view pl_get_cell(const pl_grid *grid, size_t row, size_t cell)
{
    purelin_string_view text = pl_string_trim(pl_get_raw_cell(grid, row, cell));
    return has_outer_quotes(text)
               ? pl_string_trim((purelin_string_view){text.text + 1, text.length - 2})
               : text;
}

size_t pl_get_row_extent(const pl_grid *grid, size_t row)
{
    size_t extent = pl_count_cells(grid, row);
    while (extent && pl_get_cell(grid, row, extent - 1).length == 0)
        extent--;
    return extent;
}

purelin_string_view pl_unquote_cell(purelin_string_view raw, char delimiter, char *storage)
{
    purelin_string_view text = pl_string_trim(raw);
    if (!has_outer_quotes(text)) {
        raw.length -= raw.length && raw.text[raw.length - 1] == '\r';
        return delimiter == BLANK_RUNS ? text : raw;
    }
    size_t length = 0;
    for (size_t i = 1; i + 1 < text.length; i++) {
        storage[length++] = text.text[i];
        i += text.text[i] == '"' && text.text[i + 1] == '"';
    }
    return (purelin_string_view){storage, length};
}
