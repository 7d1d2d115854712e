/* Finds the header among the titles, comments and units that may precede the data.
 *
 * The rows show which columns hold numbers. A header is then a row with text in those columns. */
#include <math.h>
#include <stdlib.h>

#include "io/csv/csv.h"

constexpr size_t MAX_HEADER_ROWS = 3; /* of text, in a column that still counts as numeric */
constexpr size_t MAX_UNITS_ROWS = 2;
constexpr size_t SAMPLED_CELLS = 20000;
constexpr size_t SAMPLED_ROWS = 200; /* if that is more */

typedef struct {
    const pl_grid *grid;
    const pl_table_file *file;
    size_t width;  /* of most rows */
    size_t extent; /* without empty cells at the end */
    size_t max_filled;
} header_detector;

typedef struct {
    bool fits, is_comment, starts_empty;
    size_t extent, filled;
    size_t numbers, texts;    /* in the columns of numbers */
    size_t words, quantities; /* text anywhere; texts such as "12 kg" */
} row_profile;

static bool is_number(const header_detector *self, purelin_string_view cell, bool *is_text)
{
    pl_cell_kind kind = pl_parse_cell(cell, &self->file->number_format, &(double){});
    *is_text = kind == PL_CELL_TEXT && pl_classify_text(cell) != PL_TEXT_OTHER_DECIMAL;
    return kind != PL_CELL_MISSING && !*is_text;
}

static row_profile profile_row(const header_detector *self, size_t row)
{
    row_profile profile = {.extent = pl_get_row_extent(self->grid, row),
                           .is_comment = pl_is_comment_row(self->grid, row),
                           .starts_empty = pl_get_cell(self->grid, row, 0).length == 0};
    profile.fits = profile.extent && profile.extent <= self->width &&
                   pl_count_cells(self->grid, row) >= self->extent;
    for (size_t cell = 0; cell < profile.extent; cell++) {
        purelin_string_view text = pl_get_cell(self->grid, row, cell);
        bool is_text = false;
        bool number = is_number(self, text, &is_text);
        bool is_numeric_column = cell < self->width && self->file->text.is_numeric[cell];
        profile.filled += text.length > 0;
        profile.words += is_text;
        profile.numbers += is_numeric_column && number;
        profile.texts += is_numeric_column && is_text;
        profile.quantities +=
            is_numeric_column && is_text &&
            (pl_count_digits(text) || pl_classify_text(text) == PL_TEXT_QUANTITY) &&
            !pl_string_starts_with(text, "1/") && !pl_string_starts_with(text, "10^");
    }
    return profile;
}

static bool profile_columns(header_detector *self, bool *is_numeric)
{
    const pl_grid *grid = self->grid;
    size_t (*counts)[2] = calloc(self->width + 1, sizeof *counts);
    if (!counts)
        return false;
    for (size_t row = 0, sampled_rows = 0; row < grid->row_count; row++) {
        if (pl_count_cells(grid, row) != self->width)
            continue;
        size_t extent = pl_get_row_extent(grid, row);
        self->extent = pl_max(self->extent, extent);
        if (sampled_rows++ > pl_max(SAMPLED_ROWS, SAMPLED_CELLS / self->width))
            continue;
        bool is_comment = pl_is_comment_row(grid, row);
        size_t filled = 0;
        for (size_t cell = 0; cell < extent; cell++) {
            bool is_text = false;
            counts[cell][0] += is_number(self, pl_get_cell(grid, row, cell), &is_text);
            counts[cell][1] += is_text && !is_comment;
            filled += pl_get_cell(grid, row, cell).length > 0;
        }
        self->max_filled = pl_max(self->max_filled, filled);
    }
    for (size_t cell = 0; cell < self->width; cell++)
        is_numeric[cell] =
            counts[cell][0] > 0 && counts[cell][0] + MAX_HEADER_ROWS >= counts[cell][1];
    free(counts);
    return true;
}

/* A title fills few of its cells. */
static bool is_full(const header_detector *self, row_profile profile)
{
    return profile.fits && 2 * (profile.filled + profile.starts_empty) > self->max_filled;
}

static bool has_expected_name(const header_detector *self, size_t row)
{
    purelin_string_view name = self->file->context->expected_name;
    /* A number near the width is a column index, even if out of range. */
    bool is_position = pl_count_digits(name) == name.length && name.length < 8 &&
                       strtoul(name.length ? name.text : "0", nullptr, 10) < 2 * self->width + 20;
    for (size_t cell = 0; !is_position && cell < pl_count_cells(self->grid, row); cell++)
        if (pl_string_equals(pl_get_cell(self->grid, row, cell), name))
            return true;
    return false;
}

/* Names of groups repeat across the columns that they span. */
static size_t count_adjacent_repeats(const header_detector *self, size_t row)
{
    size_t repeats = 0;
    for (size_t cell = 1; cell < pl_count_cells(self->grid, row); cell++) {
        purelin_string_view text = pl_get_cell(self->grid, row, cell);
        repeats += text.length && pl_string_equals(text, pl_get_cell(self->grid, row, cell - 1));
    }
    return repeats;
}

/* The row with the most names among those that have text above numbers. In a tie the first wins,
 * because units follow names, unless another row lies between them. */
static size_t find_header_above_numbers(const header_detector *self)
{
    size_t best = NO_ROW;
    size_t best_score = 0;
    bool has_gap = false;
    for (size_t row = 0; row < self->grid->row_count; row++) {
        row_profile profile = profile_row(self, row);
        bool is_candidate = is_full(self, profile) && !profile.is_comment;
        bool is_mostly_numeric =
            profile.numbers >= profile.texts && (best != NO_ROW || !profile.texts);
        if (is_candidate && profile.numbers && is_mostly_numeric)
            break;
        has_gap |= !is_candidate;
        if (!is_candidate || !profile.texts)
            continue;
        size_t names = profile.words + profile.starts_empty;
        size_t score = has_expected_name(self, row)
                           ? SIZE_MAX
                           : names - pl_min(names - 1, count_adjacent_repeats(self, row));
        if (score > best_score || (has_gap && score == best_score)) {
            best = row;
            best_score = score;
            has_gap = false;
        }
    }
    return best;
}

/* The first row that is neither blank, a comment nor a title. */
static size_t find_first_table_row(const header_detector *self)
{
    size_t first_fit = NO_ROW;
    for (size_t row = 0; row < self->grid->row_count; row++) {
        row_profile profile = profile_row(self, row);
        bool starts_with_number = is_number(self, pl_get_cell(self->grid, row, 0), &(bool){});
        if (profile.is_comment && !(profile.fits && profile.numbers && !profile.texts))
            continue;
        if (is_full(self, profile) || (profile.fits && profile.numbers && !profile.texts) ||
            (starts_with_number && (profile.words == 0 || profile.extent > 1)) ||
            (profile.fits && !profile.words))
            return row;
        first_fit = profile.fits ? pl_min(first_fit, row) : first_fit;
    }
    return pl_min(first_fit, self->grid->row_count);
}

/* Without numeric columns: names are all text, and do not recur in their columns. */
static bool is_text_header(const header_detector *self, size_t row)
{
    row_profile profile = profile_row(self, row);
    if (!profile.words ||
        profile.words + profile.starts_empty < pl_min(profile.extent, self->max_filled))
        return false;
    const pl_grid *grid = self->grid;
    for (size_t later = row + 1; later < pl_min(grid->row_count, row + SAMPLED_ROWS); later++) {
        for (size_t cell = 0; cell < pl_min(profile.extent, pl_count_cells(grid, later)); cell++) {
            purelin_string_view name = pl_get_cell(grid, row, cell);
            if (name.length && pl_string_equals(name, pl_get_cell(grid, later, cell)))
                return false;
        }
    }
    return true;
}

/* Whether the row is 0, 1, 2, ... and unlike the rows below it. */
static bool is_index_sequence(const header_detector *self, size_t row)
{
    const pl_grid *grid = self->grid;
    size_t first = pl_get_cell(grid, row, 0).length == 0;
    size_t extent = pl_get_row_extent(grid, row);
    for (size_t cell = first; cell < extent; cell++) {
        purelin_string_view text = pl_get_cell(grid, row, cell);
        if (!pl_is_digits(text) || strtoul(text.text, nullptr, 10) != cell - first)
            return false;
    }
    size_t cells = 0;
    size_t integer_count = 0;
    for (size_t later = row + 1; later < pl_min(grid->row_count, row + SAMPLED_ROWS); later++) {
        if (first && pl_get_row_extent(grid, later))
            return pl_get_cell(grid, later, 0).length > 0;
        for (size_t cell = 0; cell < pl_get_row_extent(grid, later); cell++, cells++)
            integer_count += pl_count_digits(pl_get_cell(grid, later, cell)) ==
                             pl_get_cell(grid, later, cell).length;
    }
    return extent > 1 && cells >= 4 * extent && 10 * integer_count < cells;
}

/* Whether a row's leading # means "number", as in "# of rooms" or "# beds,# baths". */
static bool is_hash_in_name(const header_detector *self, size_t row)
{
    purelin_string_view first = pl_get_cell(self->grid, row, 0);
    for (size_t cell = 1; cell < pl_count_cells(self->grid, row); cell++)
        if (first.length > 1 && pl_string_starts_with(pl_get_cell(self->grid, row, cell), "#"))
            return true;
    return pl_string_starts_with(first, "# of ") || pl_string_starts_with(first, "# Of ") ||
           pl_string_equals(first, self->file->context->expected_name);
}

/* Finds a header of another width than the data, or one after a #, as numpy.savetxt writes it. */
static void check_preceding_row(const header_detector *self, pl_header_layout *layout)
{
    size_t row = layout->data - 1;
    row_profile profile = profile_row(self, row);
    purelin_string_view first = pl_get_cell(self->grid, row, 0);
    bool has_separate_hash = self->grid->delimiter == BLANK_RUNS && pl_string_is(first, "#");
    bool is_after_hash =
        pl_string_starts_with(first, "#") && profile.extent - has_separate_hash == self->extent &&
        profile.words + 1 >= profile.extent && !profile.numbers &&
        (self->extent > 1 || !pl_string_contains(pl_string_trim(pl_string_skip(first, 1)), ' '));
    if (profile.is_comment ? is_after_hash : !profile.fits && profile.filled > 1) {
        layout->names = row;
        layout->is_commented = profile.is_comment && !is_hash_in_name(self, row);
    }
}

/* Names that are mostly numbers are monotonic, as years and wavelengths are. Otherwise the row may
 * be data with an invalid cell. */
static bool looks_like_data(const header_detector *self, size_t row)
{
    row_profile profile = profile_row(self, row);
    bool is_increasing = true;
    bool is_decreasing = true;
    bool are_integers = true;
    double previous = NAN;
    for (size_t cell = 0; cell < profile.extent; cell++) {
        double value = 0;
        if (pl_parse_cell(pl_get_cell(self->grid, row, cell), &self->file->number_format, &value) !=
            PL_CELL_NUMBER)
            continue;
        is_increasing &= !(value <= previous);
        is_decreasing &= !(value >= previous);
        are_integers &= value == floor(value);
        previous = value;
    }
    bool is_ordered = (is_increasing || is_decreasing) && (are_integers || profile.numbers > 3);
    return profile.numbers >= profile.texts && !is_ordered && !has_expected_name(self, row);
}

static void locate_header(const header_detector *self, pl_header_layout *layout)
{
    constexpr size_t MIN_SEQUENCE_LENGTH = 4; /* 0, 1, 2 might be a row, but hardly 0, 1, 2, 3 */
    purelin_header option = self->file->context->options.header;
    layout->data = find_first_table_row(self);
    if (option == PURELIN_HEADER_ABSENT || layout->data == self->grid->row_count)
        return;
    layout->names = find_header_above_numbers(self);
    layout->is_ambiguous = option == PURELIN_HEADER_DETECT && layout->names == layout->data &&
                           looks_like_data(self, layout->data);
    if (layout->names == NO_ROW && layout->data > 0)
        check_preceding_row(self, layout);
    if (layout->names != NO_ROW)
        return;
    bool is_sequence = is_index_sequence(self, layout->data);
    bool has_index = pl_get_cell(self->grid, layout->data, 0).length == 0;
    if (option == PURELIN_HEADER_PRESENT || has_expected_name(self, layout->data) ||
        is_text_header(self, layout->data) ||
        (is_sequence && (has_index || self->extent >= MIN_SEQUENCE_LENGTH)))
        layout->names = layout->data;
    else
        layout->is_ambiguous = is_sequence;
}

bool pl_detect_header(pl_table_file *file, const pl_grid *sample, pl_header_layout *layout)
{
    header_detector self = {.grid = sample, .file = file, .width = pl_find_modal_width(sample)};
    size_t flag_count = self.width; /* the header may be wider than most rows */
    for (size_t row = 0; row < sample->row_count; row++)
        flag_count = pl_max(flag_count, pl_count_cells(sample, row));
    file->text.is_numeric = pl_arena_calloc(&file->context->arena, flag_count, sizeof(bool));
    if (!file->text.is_numeric || !profile_columns(&self, file->text.is_numeric))
        return false;
    *layout = (pl_header_layout){.names = NO_ROW, .units = NO_ROW, .width = self.extent};
    locate_header(&self, layout);
    if (layout->names == NO_ROW || layout->is_ambiguous)
        return true;
    layout->data = layout->names + 1;
    for (size_t row = layout->data, count = 0; row < sample->row_count; row++) {
        row_profile profile = profile_row(&self, row);
        if (!profile.extent)
            continue;
        bool is_units = profile.fits && !profile.is_comment && profile.texts > profile.numbers &&
                        !profile.quantities;
        if (!is_units || count++ == MAX_UNITS_ROWS)
            break;
        layout->units = pl_min(layout->units, row);
        layout->data = row + 1;
    }
    return true;
}
