/* Separates data rows from blank rows, comments, totals and footnotes, and rejects ragged rows. */
#include "io/csv/csv.h"
#include "io/levels.h"

constexpr size_t LABEL_CELLS = 32; /* a row's label is one of its first cells */
constexpr size_t MAX_LABEL_BYTES = 48;
constexpr size_t MAX_FOOTER_ROWS = 16;            /* totals and footnotes below the data */
constexpr size_t MAX_SIMD_SPLIT_BYTES = 16 << 20; /* it reserves an offset for each byte */

/* A row's kind is one of these, or the kind of note that reports skipping it. */
enum { ROW_DATA = NOTE_KIND_COUNT, ROW_BLANK, ROW_RAGGED };

typedef enum {
    LABEL_NONE,
    LABEL_AMBIGUOUS,
    LABEL_STATISTIC,
    LABEL_TOTAL,
    LABEL_SUBTOTAL
} label_kind;

static bool starts_as_number(const char *cursor)
{
    cursor += *cursor == '"';
    cursor += *cursor == ' ';
    cursor += *cursor == '-';
    return pl_is_digit(*cursor);
}

static label_kind classify_label(purelin_string_view text)
{
    static const char *const subtotals[] = {"subtotal",       "sub-total",    "sub total",
                                            "grand total",    "grand totals", "zwischensumme",
                                            "gesamtergebnis", "sous-total",   nullptr};
    static const char *const totals[] = {"total",  "totals", "sum",    "sums",   "summe", "gesamt",
                                         "totale", "totaal", "totaux", "totalt", "suma",  "Итого",
                                         "合計",   "合计",   "总计",   nullptr};
    static const char *const statistics[] = {"mean", "average", "avg", "median", "stdev", nullptr};
    static const char *const ambiguous_labels[] = {"min",   "max", "std",     "sd",
                                                   "count", "all", "overall", nullptr};
    const size_t word_length = strlen("total");
    if (!text.length || text.length > MAX_LABEL_BYTES)
        return LABEL_NONE;
    text.length -= text.text[text.length - 1] == ':';
    if (pl_string_is_one_of(text, subtotals))
        return LABEL_SUBTOTAL;
    bool has_word =
        text.length > word_length + 1 &&
        ((text.text[text.length - word_length - 1] == ' ' &&
          pl_string_is_one_of(pl_string_skip(text, text.length - word_length), totals)) ||
         (text.text[word_length] == ' ' && !pl_is_letter(text.text[word_length + 1]) &&
          pl_string_is_one_of((purelin_string_view){text.text, word_length}, totals)));
    if (has_word || pl_string_is_one_of(text, totals))
        return LABEL_TOTAL;
    return pl_string_is_one_of(text, statistics)         ? LABEL_STATISTIC
           : pl_string_is_one_of(text, ambiguous_labels) ? LABEL_AMBIGUOUS
                                                         : LABEL_NONE;
}

/* The row's first cell that is neither empty nor like a number, and what kind of label it is. */
static label_kind find_label(const pl_file_block *block, size_t row, size_t *cell)
{
    size_t width = pl_min(pl_count_cells(&block->grid, row), block->file->text.width);
    for (*cell = 0; *cell < pl_min(width, LABEL_CELLS); ++*cell) {
        purelin_string_view text = pl_get_cell(&block->grid, row, *cell);
        if (text.length && !starts_as_number(text.text))
            return classify_label(text);
    }
    return LABEL_NONE;
}

static const pl_field *find_categorical_field(const pl_table_file *file, size_t cell)
{
    for (size_t i = 0; i < file->field_count; i++)
        if (file->cell_indices[i] == cell && file->fields[i].categorical)
            return &file->fields[i];
    return nullptr;
}

static bool is_known_level(const pl_file_block *block, size_t row, size_t cell)
{
    return pl_is_known_level(find_categorical_field(block->file, cell),
                             pl_get_cell(&block->grid, row, cell));
}

static bool is_blank_row(const pl_grid *grid, size_t row)
{
    for (size_t cell = 0; cell < pl_count_cells(grid, row); cell++)
        if (pl_string_trim(pl_get_raw_cell(grid, row, cell)).length)
            return false;
    return true;
}

/* This happens in concatenated files. The first name may follow a byte-order mark. */
static bool repeats_header(const pl_file_block *block, size_t row)
{
    const pl_table_file *file = block->file;
    size_t count = file->names.count;
    for (size_t i = count; i-- > (count > 1);)
        if (!pl_string_is(pl_get_cell(&block->grid, row, file->columns[i].cell),
                          file->names.items[i]))
            return false;
    return file->has_header;
}

static int classify_row(const pl_file_block *block, size_t row, bool *has_total_label)
{
    const pl_table_file *file = block->file;
    const pl_grid *grid = &block->grid;
    size_t width = pl_count_cells(grid, row);
    bool fits = width == file->text.width ||
                (width > file->text.width && pl_get_row_extent(grid, row) <= file->text.width);
    purelin_string_view line = pl_get_row_text(grid, row);
    if (fits && starts_as_number(line.text))
        return ROW_DATA;
    if (is_blank_row(grid, row))
        return fits && file->context->keeps_empty_rows ? ROW_DATA : ROW_BLANK;
    if (pl_is_comment(line) &&
        (!fits || file->text.is_numeric[0] || pl_string_starts_with(line, "# ")))
        return NOTE_COMMENT;
    if (!fits)
        return ROW_RAGGED;
    if (repeats_header(block, row))
        return NOTE_REPEATED_HEADER;
    size_t cell = 0;
    label_kind label = find_label(block, row, &cell);
    if (label == LABEL_NONE || is_known_level(block, row, cell))
        return ROW_DATA;
    if (label == LABEL_SUBTOTAL ||
        (cell == 0 && file->text.is_numeric[cell] && !find_categorical_field(file, cell)))
        return NOTE_TOTALS;
    *has_total_label =
        label == LABEL_TOTAL || (label == LABEL_STATISTIC && !find_categorical_field(file, cell));
    return ROW_DATA;
}

/* ---- The footer ---- */

static bool occurs_above(const pl_grid *grid, size_t row, size_t cell)
{
    purelin_string_view label = pl_get_cell(grid, row, cell);
    for (size_t above = 0; above < row; above++)
        if (cell < pl_count_cells(grid, above) &&
            pl_string_equals(pl_get_cell(grid, above, cell), label))
            return true;
    return false;
}

/* A sentence on its own, such as "Source: survey". A truncated data row is not a footnote. */
static bool is_footnote(const pl_file_block *block, size_t row)
{
    const pl_grid *grid = &block->grid;
    const pl_csv_layout *layout = &block->file->text;
    purelin_string_view text = pl_get_cell(grid, row, 0);
    bool follows_blank_row = row > 0 && is_blank_row(grid, row - 1);
    bool is_truncated = block->lacks_newline && row + 1 == grid->row_count;
    bool is_prose = pl_string_contains(text, ' ') || pl_string_contains(text, ':');
    if (layout->width == 1 || pl_get_row_extent(grid, row) != 1)
        return false;
    if (pl_string_starts_with(text, "(") && text.text[text.length - 1] == ')') /* "(12 rows)" */
        return is_prose;
    if (starts_as_number(text.text) || text.length < 4)
        return false;
    if (pl_count_cells(grid, row) >= layout->width && !block->file->text.is_numeric[0])
        return follows_blank_row && is_prose;
    return follows_blank_row || (is_prose && !is_truncated);
}

static int classify_footer_row(const pl_file_block *block, size_t row)
{
    size_t cell = 0;
    if (is_blank_row(&block->grid, row))
        return ROW_BLANK;
    int kind = classify_row(block, row, &(bool){});
    if (kind != ROW_DATA && kind != ROW_RAGGED)
        return kind;
    label_kind label = find_label(block, row, &cell);
    /* "Max" may be a person, unless it follows such a row, and "Average" may be a category. */
    if (label == LABEL_AMBIGUOUS && (row == 0 || !find_label(block, row - 1, &(size_t){})) &&
        !block->file->text.is_numeric[cell])
        label = LABEL_NONE;
    if (label && label < LABEL_TOTAL &&
        (find_categorical_field(block->file, cell) ||
         (cell > 0 && block->file->text.is_numeric[cell])))
        label = LABEL_NONE;
    if (label && row > 0 && !is_known_level(block, row, cell) &&
        !occurs_above(&block->grid, row, cell))
        return NOTE_TOTALS;
    return is_footnote(block, row) ? NOTE_FOOTER : kind;
}

/* A level such as "Average" that only the last row has. */
static bool is_unique_statistic(const pl_file_block *block, size_t row)
{
    size_t cell = 0;
    return find_label(block, row, &cell) == LABEL_STATISTIC && !is_known_level(block, row, cell) &&
           !occurs_above(&block->grid, row, cell);
}

static size_t find_footer_start(const pl_file_block *block)
{
    size_t row = block->grid.row_count;
    for (size_t count = 0; block->is_last && row > 0 && count < MAX_FOOTER_ROWS; row--) {
        int kind = classify_footer_row(block, row - 1);
        if (kind == ROW_DATA || kind == ROW_RAGGED)
            break;
        count += kind == NOTE_TOTALS || kind == NOTE_FOOTER;
    }
    return row;
}

/* ---- Blocks ---- */

static purelin_status set_ragged_error(const pl_file_block *block, size_t row, purelin_error *error)
{
    const pl_table_file *file = block->file;
    size_t width = pl_count_cells(&block->grid, row);
    pl_set_file_error(
        error, file, pl_get_block_line(block, row),
        "%zu cell%s where %s %zu, separated by %s: '%s'; ", width, width == 1 ? "" : "s",
        file->has_header ? "the header has" : "other rows have", file->text.width,
        pl_get_delimiter_name(file->text.delimiter), pl_make_row_excerpt(&block->grid, row).text);
    if (block->is_last && row + 1 == block->grid.row_count && width < file->text.width)
        pl_append_error(error, "the file may be cut off");
    else
        pl_append_error(
            error, "correct the row, or check `delimiter`, and `skip` for lines above the table");
    return PURELIN_BAD_DATA;
}

static pl_split_status split_block(pl_file_block *block)
{
    const pl_simd_tokenizer *simd = block->file->context->simd;
    purelin_string_view text = {pl_get_padded_text(&block->bytes).text, block->span.size};
    char delimiter = block->file->text.delimiter;
    if (!block->span.is_regular || text.length > MAX_SIMD_SPLIT_BYTES)
        return pl_split_cells(&block->grid, text, delimiter);
    bool is_split = simd->split_cells(&block->grid, text.text, block->span, delimiter);
    return is_split ? SPLIT_OK : SPLIT_NO_MEMORY;
}

static void count_note(pl_file_block *block, int kind, size_t row)
{
    if (block->notes[kind].count++ == 0)
        block->notes[kind].row = row;
}

purelin_status pl_filter_rows(pl_file_block *block, size_t limit, purelin_error *error)
{
    const pl_grid *grid = &block->grid;
    pl_split_status result = split_block(block);
    if (result == SPLIT_NO_MEMORY ||
        !pl_vector_reserve(&block->rows, grid->row_count, sizeof(uint32_t)))
        return PL_NO_MEMORY(error);
    if (result)
        return pl_set_syntax_error(block->file, pl_get_block_line(block, grid->row_count), result,
                                   error);
    memset(block->notes, 0, sizeof block->notes);
    uint32_t *rows = block->rows.data;
    size_t width = block->file->text.width;
    size_t footer_start = find_footer_start(block);
    size_t count = 0;
    size_t row = 0;
    for (; row < grid->row_count && (count < limit || row >= footer_start); row++) {
        bool has_total_label = false;
        bool is_plain_data =
            pl_count_cells(grid, row) == width && starts_as_number(pl_get_row_text(grid, row).text);
        int kind = row >= footer_start ? classify_footer_row(block, row)
                   : is_plain_data     ? ROW_DATA
                                       : classify_row(block, row, &has_total_label);
        if (kind == ROW_RAGGED)
            return set_ragged_error(block, row, error);
        if (kind == ROW_DATA)
            rows[count++] = (uint32_t)row;
        if (kind < NOTE_KIND_COUNT || has_total_label)
            count_note(block, has_total_label ? NOTE_TOTALS_LABEL : kind, row);
    }
    if (block->is_last && count > 1 && rows[count - 1] + 1 == footer_start &&
        is_unique_statistic(block, footer_start - 1))
        count_note(block, NOTE_TOTALS_LABEL, footer_start - 1);
    block->row_count = count;
    block->is_filtered = true;
    if (row < grid->row_count) {
        block->span.size = *pl_get_offsets(grid, row);
        block->span.lines = pl_count_lines_before(grid, row);
        block->is_last = false;
    }
    return PURELIN_OK;
}

void pl_publish_row_notes(const pl_file_block *block)
{
    static const char *const phrases[NOTE_KIND_COUNT][2] = {
        [NOTE_COMMENT] = {"skipped", " as a comment"},
        [NOTE_REPEATED_HEADER] = {"skipped", " as a repeat of the header"},
        [NOTE_TOTALS] = {"skipped", " as a totals row"},
        [NOTE_FOOTER] = {"skipped", " as a footnote"},
        [NOTE_TOTALS_LABEL] = {"read", " as data; remove it if it is a totals row"}};
    for (pl_note_kind kind = 0; kind < NOTE_KIND_COUNT; kind++) {
        size_t row = block->notes[kind].row, count = block->notes[kind].count;
        if (count)
            pl_add_note(block->file, kind, pl_get_block_line(block, row), count, "%s '%s'%s",
                        phrases[kind][0], pl_make_row_excerpt(&block->grid, row).text,
                        phrases[kind][1]);
    }
}
