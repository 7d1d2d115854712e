/* Describes a text file from a sample of its first rows: its dialect, columns and size. */
#include "io/csv/csv.h"

/* Discards leading comments up to the last with an unpaired quote, which would enclose the rows. */
static void discard_unbalanced_comments(pl_text_sample *sample)
{
    const char *start = pl_get_padded_text(&sample->bytes).text;
    const char *prefix_end = start;
    for (const char *cursor = start, *next = nullptr;
         (next = pl_find_next_line(sample, cursor)) && *cursor == '#';) {
        bool is_open = false;
        for (; cursor < next; cursor++)
            is_open ^= *cursor == '"';
        prefix_end = is_open ? next : prefix_end;
    }
    pl_discard_prefix(sample, (size_t)(prefix_end - start));
}

static uint64_t get_sample_line(const pl_text_sample *sample, size_t row)
{
    return sample->line + pl_count_lines_before(&sample->grid, row);
}

static purelin_status split_sample(pl_text_sample *sample, purelin_error *error)
{
    pl_table_file *file = sample->file;
    char *delimiter = &file->text.delimiter;
    *delimiter = file->context->delimiter;
    discard_unbalanced_comments(sample);
    purelin_string_view text = pl_get_padded_text(&sample->bytes);
    const char *second_line = pl_skip_line(text);
    /* Excel takes its delimiter from a first line such as "sep=;". */
    if (pl_string_starts_with(text, "sep=") && second_line && text.text[4] != '"' &&
        second_line > text.text + 5 && text.text[4] != '\r' &&
        !pl_string_trim(pl_string_between(text.text + 5, second_line)).length) {
        *delimiter = (char)(*delimiter ? *delimiter : text.text[4]);
        pl_discard_prefix(sample, (size_t)(second_line - text.text));
        text = pl_get_padded_text(&sample->bytes);
    }
    if (!*delimiter && !pl_detect_delimiter(text, delimiter))
        return PL_NO_MEMORY(error);
    text.length -= !sample->at_eof && text.length && text.text[text.length - 1] == '\r';
    pl_split_status result = pl_split_cells(&sample->grid, text, *delimiter);
    if (result == SPLIT_NO_MEMORY)
        return PL_NO_MEMORY(error);
    size_t row_count = sample->grid.row_count, size = *pl_get_offsets(&sample->grid, row_count);
    if (!result && size < text.length && (sample->at_eof || !size))
        result = SPLIT_OPEN_QUOTE;
    if (result)
        return pl_set_syntax_error(file, get_sample_line(sample, row_count), result, error);
    if (!pl_find_modal_width(&sample->grid))
        return PL_BAD_DATA(error, "%s is empty: it has no header and no rows", file->input.label);
    return PURELIN_OK;
}

/* ---- Columns ---- */

static bool is_empty_column(const pl_grid *grid, size_t first_row, size_t cell)
{
    for (size_t row = first_row; row < grid->row_count; row++)
        if (cell < pl_count_cells(grid, row) && pl_get_cell(grid, row, cell).length &&
            !pl_is_comment_row(grid, row))
            return false;
    return first_row < grid->row_count;
}

/* R's write.table gives its row names no cell in the header. They are unique strings or integers.
 * Integers are ambiguous if the next cell could always be the rest of a number, as in 1,5. */
static bool has_row_names(const pl_text_sample *sample)
{
    const pl_grid *grid = &sample->grid;
    size_t first_row = sample->header.data;
    bool is_unambiguous = grid->delimiter != ',' && grid->delimiter != BLANK_RUNS;
    for (size_t row = first_row; row < grid->row_count; row++) {
        if (pl_get_row_extent(grid, row) < 2)
            continue;
        purelin_string_view name = pl_get_cell(grid, row, 0), next = pl_get_cell(grid, row, 1);
        bool is_text =
            (sample->file->text.quotes_mark_strings &&
             pl_is_quoted(pl_get_raw_cell(grid, row, 0))) ||
            pl_parse_cell(name, &sample->file->number_format, &(double){}) == PL_CELL_TEXT;
        bool is_repeated =
            row > first_row && (pl_string_equals(name, pl_get_cell(grid, row - 1, 0)) ||
                                pl_string_equals(name, pl_get_cell(grid, first_row, 0)));
        if (is_repeated || !(is_text || pl_is_digits(name)))
            return false;
        is_unambiguous |= is_text || !(pl_count_digits(next) == 3 ||
                                       (grid->delimiter == ',' && pl_is_digits(next)));
    }
    return is_unambiguous;
}

static purelin_status add_column(const pl_text_sample *sample, uint32_t cell,
                                 purelin_string_view name, purelin_error *error)
{
    pl_table_file *file = sample->file;
    if (!pl_is_utf8(name))
        return PL_BAD_FILE(error, file, get_sample_line(sample, sample->header.names),
                           "the name '%s' is not UTF-8 text; give `encoding`, such as windows-1252",
                           pl_make_excerpt(name).text);
    bool is_empty = !name.length && is_empty_column(&sample->grid, sample->header.data, cell);
    bool is_index = file->has_header && cell == 0 && !name.length && !is_empty;
    if (is_empty && !pl_vector_append(&file->text.empty_cells, &cell, sizeof cell))
        return PL_NO_MEMORY(error);
    if (is_index)
        pl_add_note(file, NOTE_INDEX, 0, 1,
                    "skipped the first column, which has no name, as a row index");
    /* Without a header, an empty column between others keeps its number. */
    if (is_empty && (file->has_header || file->names.count == 0))
        return PURELIN_OK;
    pl_file_column column = {cell, is_empty || is_index};
    return pl_add_file_column(file, file->text.width, name, column) ? PURELIN_OK
                                                                    : PL_NO_MEMORY(error);
}

static purelin_status add_columns(const pl_text_sample *sample, purelin_error *error)
{
    pl_table_file *file = sample->file;
    const pl_grid *grid = &sample->grid;
    const pl_header_layout *header = &sample->header;
    size_t name_count = file->has_header ? pl_count_cells(grid, header->names) : 0;
    ptrdiff_t shift = 0; /* from a cell to its name */
    file->text.width = header->width;
    file->text.empty_cells.size = 0;
    if (header->is_commented)
        shift = grid->delimiter == BLANK_RUNS && pl_get_cell(grid, header->names, 0).length == 1;
    else if (file->has_header && name_count + 1 == header->width && has_row_names(sample))
        shift = -1;
    else if (file->has_header) /* if the two disagree, the first row to differ is the error */
        file->text.width =
            pl_max(pl_get_row_extent(grid, header->names), pl_min(name_count, header->width));

    [[gnu::cleanup(pl_vector_free)]] pl_vector storage = {};
    for (uint32_t cell = 0; cell < file->text.width; cell++) {
        size_t index = cell + (size_t)shift;
        purelin_string_view name =
            index < name_count ? pl_get_raw_cell(grid, header->names, index) : pl_string_from("");
        if (!pl_vector_reserve(&storage, name.length, 1))
            return PL_NO_MEMORY(error);
        name = pl_string_trim(pl_unquote_cell(name, grid->delimiter, storage.data));
        while (header->is_commented && index == 0 && pl_string_starts_with(name, "#"))
            name = pl_string_trim(pl_string_skip(name, 1));
        purelin_status status = add_column(sample, cell, name, error);
        if (status)
            return status;
    }
    return file->names.count ? PURELIN_OK
                             : PL_BAD_DATA(error, "%s has no columns", file->input.label);
}

static void add_header_notes(const pl_text_sample *sample)
{
    const pl_table_file *file = sample->file;
    const pl_grid *grid = &sample->grid;
    const pl_header_layout *header = &sample->header;
    size_t first_row = pl_min(header->names, header->data), title = 0;
    while (title < first_row && (!pl_get_row_extent(grid, title) || pl_is_comment_row(grid, title)))
        title++;
    if (title < first_row)
        pl_add_note(file, NOTE_TITLE, get_sample_line(sample, title), 1,
                    "skipped '%s' as a title; the table starts at line %llu",
                    pl_make_row_excerpt(grid, title).text,
                    (unsigned long long)get_sample_line(sample, first_row));
    if (header->units != NO_ROW)
        pl_add_note(file, NOTE_UNITS, get_sample_line(sample, header->units), 1,
                    "skipped '%s' as a row of units",
                    pl_make_row_excerpt(grid, header->units).text);
    if (file->context->options.header != PURELIN_HEADER_DETECT)
        return;
    if (!file->has_header && file->names.count > 1)
        pl_add_note(file, NOTE_NO_HEADER, 0, 1,
                    "read as %zu columns separated by %s, with no header", file->names.count,
                    pl_get_delimiter_name(grid->delimiter));
    bool is_ambiguous = header->is_commented;
    for (size_t i = 0; file->has_header && !is_ambiguous && i < file->names.count; i++)
        is_ambiguous = pl_parse_cell(pl_string_from(file->names.items[i]), &file->number_format,
                                     &(double){}) == PL_CELL_NUMBER;
    if (is_ambiguous)
        pl_add_note(file, NOTE_HEADER, get_sample_line(sample, header->names), 1,
                    "took '%s' as the header; if it is not one, give `header=absent`",
                    pl_make_row_excerpt(grid, header->names).text);
}

static void estimate_size(const pl_text_sample *sample)
{
    pl_table_file *file = sample->file;
    const pl_grid *grid = &sample->grid;
    size_t start = *pl_get_offsets(grid, sample->header.data);
    size_t end = *pl_get_offsets(grid, grid->row_count);
    size_t rows = grid->row_count - sample->header.data;
    file->offset = sample->offset + start;
    pl_estimate_size(sample, rows, rows ? (end - start) / rows : file->text.width);
}

purelin_status pl_csv_describe(pl_text_sample *sample, purelin_error *error)
{
    pl_table_file *file = sample->file;
    const pl_grid *grid = &sample->grid;
    purelin_status status = split_sample(sample, error);
    if (status || (status = pl_detect_decimal(file, grid, sample->line, error)))
        return status;
    if (!pl_detect_header(file, grid, &sample->header))
        return PL_NO_MEMORY(error);
    size_t first_row = sample->header.data;
    file->has_header = sample->header.names != NO_ROW;
    file->text.line = get_sample_line(sample, first_row);
    file->text.quotes_mark_strings = pl_detect_string_quotes(grid, first_row, &file->number_format);
    if (sample->header.is_ambiguous)
        return PL_BAD_FILE(
            error, file, file->text.line,
            "'%s' may be column names or a row; say which with `header=present` or `header=absent`",
            pl_make_row_excerpt(grid, first_row).text);
    if ((status = add_columns(sample, error)))
        return status;
    add_header_notes(sample);
    estimate_size(sample);
    return PURELIN_OK;
}
