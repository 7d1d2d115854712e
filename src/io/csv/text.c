/* Padded buffers, line numbers and syntax errors of delimited text. */
#include "io/csv/csv.h"

bool pl_clear_padded(pl_vector *buffer)
{
    if (!pl_vector_reserve(buffer, 2, TEXT_PADDING))
        return false;
    memset(buffer->data, '\n', TEXT_PADDING);
    buffer->size = TEXT_PADDING;
    return true;
}

purelin_status pl_read_padded(pl_vector *buffer, pl_stream *stream, size_t size, size_t *read_size,
                              purelin_error *error)
{
    *read_size = 0;
    if (!pl_vector_reserve(buffer, buffer->size + size + 1 + TEXT_PADDING, 1))
        return PL_NO_MEMORY(error);
    char *end = (char *)buffer->data + buffer->size;
    purelin_status status = size ? pl_stream_read(stream, end, size, read_size, error) : PURELIN_OK;
    buffer->size += *read_size;
    memset(end + *read_size, 0, 1 + TEXT_PADDING);
    return status;
}

bool pl_terminate_last_line(pl_vector *buffer)
{
    char *end = (char *)buffer->data + buffer->size;
    if (end[-1] == '\n')
        return false;
    *end = '\n';
    buffer->size++;
    return end[-1] != '\r';
}

bool pl_is_comment(purelin_string_view line)
{
    line = pl_string_trim(line);
    return pl_string_starts_with(line, "#") ? !pl_match_spreadsheet_error(line)
                                            : pl_string_starts_with(line, "```");
}

bool pl_is_comment_row(const pl_grid *grid, size_t row)
{
    return pl_is_comment(pl_get_row_text(grid, row));
}

pl_excerpt pl_make_row_excerpt(const pl_grid *grid, size_t row)
{
    return pl_make_excerpt(pl_string_trim(pl_get_row_text(grid, row)));
}

/* Counts the lines of a direct file's rows that belong to earlier parts. */
static uint64_t count_skipped_lines(pl_table_file *file)
{
    char bytes[(16 << 10) + 1] = {}; /* one more, to tell CR from CRLF */
    uint64_t lines = 0, end = file->offset + file->text.skipped_bytes;
    [[gnu::cleanup(pl_input_close)]] pl_input_handle handle = {};
    purelin_status status = pl_input_open(&handle, &file->input, nullptr);
    for (uint64_t offset = file->offset; !status && offset < end; offset += sizeof bytes - 1) {
        status = pl_input_read(handle, offset, bytes, sizeof bytes, &(size_t){}, nullptr);
        lines +=
            pl_count_lines((purelin_string_view){bytes, pl_min(sizeof bytes - 1, end - offset)});
    }
    return lines;
}

uint64_t pl_get_first_line(const pl_file_block *block)
{
    pl_table_file *file = block->file;
    if (file->text.skipped_bytes && !file->text.skipped_lines)
        file->text.skipped_lines = count_skipped_lines(file);
    return block->position + file->text.skipped_lines;
}

uint64_t pl_get_block_line(const pl_file_block *block, size_t grid_row)
{
    return pl_get_first_line(block) + pl_count_lines_before(&block->grid, grid_row);
}

purelin_status pl_set_syntax_error(const pl_table_file *file, uint64_t line, pl_split_status cause,
                                   purelin_error *error)
{
    if (cause == SPLIT_TOO_WIDE)
        pl_set_file_error(error, file, line, "more columns than the limit of %d",
                          PURELIN_MAX_COLUMNS);
    else if (cause == SPLIT_TOO_LONG)
        pl_set_file_error(
            error, file, line,
            "the row is longer than the limit of %u MiB, or a quote in it is never closed",
            PURELIN_MAX_LINE_BYTES >> 20);
    else if (cause == SPLIT_STRAY_QUOTE)
        pl_set_file_error(error, file, line,
                          "a quote opens here, and closes in the middle of a cell on a later line; "
                          "inside quotes, write a quote twice");
    else
        pl_set_file_error(error, file, line, "a quote in this row is never closed");
    if (cause == SPLIT_PART_BOUNDARY)
        pl_append_error(error, ", or its cell holds so many lines like the table's own that "
                               "processes cannot divide the file; give each a file of its own");
    return cause == SPLIT_TOO_WIDE || cause == SPLIT_TOO_LONG ? PURELIN_TOO_LARGE
                                                              : PURELIN_BAD_DATA;
}
