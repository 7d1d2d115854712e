/* Detects a file's delimiter, decimal mark and quoting from a sample. */
#include <stdlib.h>

#include "io/csv/csv.h"
#include "util/number.h"

/* Detection uses this many bytes or cells, or this many lines if that is more. */
constexpr size_t DETECTION_BYTES = 16 << 10;
constexpr size_t DETECTION_CELLS = 2000;
constexpr size_t DETECTION_LINES = 60;
constexpr size_t MAX_WIDTHS = 32; /* the number of distinct row widths that are counted */

const char *pl_get_delimiter_name(char delimiter)
{
    return delimiter == ','          ? "commas"
           : delimiter == ';'        ? "semicolons"
           : delimiter == '\t'       ? "tabs"
           : delimiter == '|'        ? "bars"
           : delimiter == BLANK_RUNS ? "spaces"
                                     : "the given delimiter";
}

/* The digits in a cell that is a number with either decimal mark, or else 0. */
static size_t count_number_digits(purelin_string_view cell)
{
    const char *end = cell.text + cell.length;
    if (pl_parse_number(cell.text, end, '.', &(double){}) != end &&
        pl_classify_text(cell) != PL_TEXT_OTHER_DECIMAL)
        return 0;
    size_t digits = 0;
    for (size_t offset = 0; offset < cell.length; offset++)
        digits += pl_is_digit(cell.text[offset]);
    return digits;
}

/* Statistics of the rows that have one width under a delimiter. */
typedef struct {
    size_t width, rows, digits, texts;
    size_t votes; /* a row counts once, and once more for each number in it */
} width_counts;

typedef struct {
    width_counts best;
    bool is_multicolumn;       /* most votes come from rows of several cells */
    bool starts_with_one_cell; /* the first row has just one */
} delimiter_score;

static delimiter_score score_rows(const pl_grid *grid, bool with_comments)
{
    width_counts histogram[MAX_WIDTHS] = {};
    size_t votes[2] = {};
    delimiter_score result = {};
    for (size_t row = 0; row < grid->row_count; row++) {
        if (*pl_get_offsets(grid, row) > DETECTION_BYTES && row > DETECTION_LINES &&
            result.best.rows)
            break;
        if (!pl_get_row_extent(grid, row) || (!with_comments && pl_is_comment_row(grid, row)))
            continue;
        size_t width = pl_count_cells(grid, row);
        width_counts *counts = histogram;
        while (counts < histogram + MAX_WIDTHS - 1 && counts->width && counts->width != width)
            counts++;
        if (counts->width != width)
            *counts = (width_counts){.width = width};
        result.starts_with_one_cell |= width == 1 && votes[0] + votes[1] == 0;
        size_t row_votes = 1;
        for (size_t cell = 0; cell < width; cell++) {
            size_t digits = count_number_digits(pl_get_cell(grid, row, cell));
            counts->digits += digits;
            counts->texts += digits == 0;
            row_votes += digits > 0;
        }
        counts->rows++;
        counts->votes += row_votes;
        votes[width > 1] += row_votes;
        if (counts->votes > result.best.votes)
            result.best = *counts;
    }
    result.is_multicolumn = votes[1] > votes[0] && result.best.width > 1;
    return result;
}

/* Lines that start with # are comments, unless there are no other rows. */
static delimiter_score score_grid(const pl_grid *grid)
{
    delimiter_score result = score_rows(grid, false);
    return result.best.rows ? result : score_rows(grid, true);
}

size_t pl_find_modal_width(const pl_grid *grid)
{
    return score_grid(grid).best.width;
}

/* The sample from its first line that is not a comment, truncated to the detection size. */
static purelin_string_view get_detection_text(purelin_string_view sample)
{
    purelin_string_view rest = sample;
    const char *next = nullptr;
    while ((next = pl_skip_line(rest)) && pl_is_comment(pl_string_between(rest.text, next)))
        rest = pl_string_between(next, rest.text + rest.length);
    const char *start = next ? rest.text : sample.text;
    for (size_t lines = 0; (next = pl_skip_line(rest)); lines++) {
        rest = pl_string_between(next, rest.text + rest.length);
        if (lines > DETECTION_LINES && (size_t)(next - start) > DETECTION_BYTES)
            return pl_string_between(start, next);
    }
    return pl_string_between(start, rest.text);
}

/* The first delimiter that splits the rows wins, unless a later one fits as many rows and puts more
 * digits into numbers. Spaces are common in text, so they need twice as many. */
bool pl_detect_delimiter(purelin_string_view sample, char *delimiter)
{
    static const char candidates[] = {'\t', ';', '|', ',', BLANK_RUNS};
    purelin_string_view text = get_detection_text(sample);
    [[gnu::cleanup(pl_grid_free)]] pl_grid grid = {};
    delimiter_score chosen = {}, tab_score = {};
    *delimiter = '\t';
    for (size_t i = 0; i < sizeof candidates; i++) {
        if (i > 0 && candidates[i] != BLANK_RUNS && !pl_string_contains(text, candidates[i]))
            continue;
        pl_split_status result = pl_split_cells(&grid, text, candidates[i]);
        if (result == SPLIT_NO_MEMORY || result == SPLIT_TOO_WIDE) {
            *delimiter = candidates[i];
            return result != SPLIT_NO_MEMORY;
        }
        delimiter_score score = score_grid(&grid);
        size_t margin = candidates[i] == BLANK_RUNS ? 2 : 1;
        if (i == 0)
            tab_score = score;
        bool is_better =
            score.best.rows >= chosen.best.rows && score.best.digits > margin * chosen.best.digits;
        if (score.is_multicolumn && (!chosen.is_multicolumn || is_better)) {
            chosen = score;
            *delimiter = candidates[i];
        }
    }
    /* One column of decimal commas, or of labels with spaces, under a one-word header. */
    if (chosen.starts_with_one_cell && tab_score.best.width == 1 &&
        tab_score.best.digits >= chosen.best.digits &&
        (chosen.best.texts == 0 || (*delimiter == BLANK_RUNS && chosen.best.digits == 0)))
        *delimiter = '\t';
    return true;
}

/* ---- The decimal mark ---- */

typedef struct {
    size_t unambiguous[2]; /* cells that are numbers with a point alone, and with a comma alone */
    size_t ambiguous[2];   /* cells such as 1.234, and such as 1,234 */
    size_t row, cell;      /* the first ambiguous one */
    bool has_mixed_column; /* a column has both 1.234 and 987 */
} decimal_counts;

enum { HAS_INTEGER = 1, HAS_AMBIGUOUS = 2 };

static void count_decimal_mark(decimal_counts *counts, const pl_grid *grid, size_t row, size_t cell,
                               uint8_t *column_flags)
{
    purelin_string_view text = pl_get_cell(grid, row, cell);
    bool has_comma = pl_string_contains(text, ',');
    if (!has_comma && !pl_string_contains(text, '.')) {
        *column_flags |= pl_is_digits(text) ? HAS_INTEGER : 0;
        return;
    }
    bool fits_point = pl_parses_as_number(text, '.');
    bool fits_comma = (has_comma || grid->delimiter != ',') && pl_parses_as_number(text, ',');
    if (fits_point != fits_comma)
        counts->unambiguous[fits_comma]++;
    if (!fits_point || !fits_comma)
        return;
    if (counts->ambiguous[0] + counts->ambiguous[1] == 0) {
        counts->row = row;
        counts->cell = cell;
    }
    counts->ambiguous[has_comma]++;
    *column_flags |= HAS_AMBIGUOUS;
}

static bool count_decimal_marks(const pl_grid *grid, decimal_counts *counts)
{
    size_t width = pl_find_modal_width(grid);
    uint8_t *column_flags = calloc(width + 1, 1);
    if (!column_flags)
        return false;
    for (size_t row = 0; row < grid->row_count; row++) {
        if (counts->unambiguous[0] + counts->unambiguous[1] > DETECTION_CELLS &&
            row > DETECTION_LINES)
            break;
        bool is_data = pl_count_cells(grid, row) == width && !pl_is_comment_row(grid, row);
        for (size_t cell = 0; is_data && cell < width; cell++) {
            count_decimal_mark(counts, grid, row, cell, &column_flags[cell]);
            counts->has_mixed_column |= column_flags[cell] == (HAS_INTEGER | HAS_AMBIGUOUS);
        }
    }
    free(column_flags);
    return true;
}

purelin_status pl_detect_decimal(pl_table_file *file, const pl_grid *sample, uint64_t line,
                                 purelin_error *error)
{
    pl_table_context *context = file->context;
    pl_number_format *format = &file->number_format;
    decimal_counts counts = {};
    *format = (pl_number_format){context->decimal ? context->decimal : '.', true, &context->codes};
    if (context->decimal)
        return PURELIN_OK;
    if (!count_decimal_marks(sample, &counts))
        return PL_NO_MEMORY(error);
    bool has_ambiguous = counts.ambiguous[0] + counts.ambiguous[1] > 0;
    /* While the mark is unknown, a number with the other mark is an error where it is used. */
    format->is_decimal_known = counts.unambiguous[0] + counts.unambiguous[1] > 0;
    if (format->is_decimal_known) {
        format->decimal = counts.unambiguous[1] > counts.unambiguous[0] ? ',' : '.';
        if (!context->default_decimal)
            context->default_decimal = format->decimal;
    } else if (context->default_decimal && !has_ambiguous && sample->delimiter != ',') {
        format->decimal = context->default_decimal;
    } else if (sample->delimiter == ';' && has_ambiguous) {
        /* Semicolons are conventional where the comma is the decimal mark. */
        pl_excerpt excerpt = pl_make_excerpt(pl_get_cell(sample, counts.row, counts.cell));
        line += pl_count_lines_before(sample, counts.row);
        if (counts.ambiguous[0] && (counts.has_mixed_column || counts.ambiguous[1]))
            return PL_BAD_FILE(error, file, line,
                               "'%s' may have a decimal mark or a thousands separator; say which "
                               "with `decimal=.` or `decimal=,`",
                               excerpt.text);
        format->decimal = counts.ambiguous[1] ? ',' : '.';
        pl_add_note(
            file, NOTE_DECIMAL, line, 1,
            "took the '%c' in '%s' as a decimal mark; if it groups thousands, give `decimal`",
            format->decimal, excerpt.text);
    }
    return PURELIN_OK;
}

/* ---- Quoting ---- */

/* Unquoted numbers must be in most rows, and outnumber the quoted ones that cannot be codes. */
bool pl_detect_string_quotes(const pl_grid *sample, size_t first_row,
                             const pl_number_format *format)
{
    if (!memchr(sample->text, '"', *pl_get_offsets(sample, sample->row_count)))
        return false;
    size_t unquoted_count = 0, quoted_count = 0, cell_count = 0, row_count = 0;
    for (size_t row = first_row; row < sample->row_count && cell_count < DETECTION_CELLS; row++) {
        row_count += pl_get_row_extent(sample, row) > 0;
        for (size_t cell = 0; cell < pl_count_cells(sample, row); cell++, cell_count++) {
            purelin_string_view text = pl_get_cell(sample, row, cell);
            bool is_quoted = pl_is_quoted(pl_get_raw_cell(sample, row, cell));
            bool is_number = pl_parse_cell(text, format, &(double){}) == PL_CELL_NUMBER;
            unquoted_count += is_number && !is_quoted;
            quoted_count += is_number && is_quoted && !pl_is_digits(text) &&
                            !pl_string_contains(text, sample->delimiter);
        }
    }
    return unquoted_count > pl_max(quoted_count, row_count / 2);
}
