/* Finds where a part of a text file starts, without reading all that precedes it.
 *
 * A line either starts a row or continues a quoted cell. So a window around the target offset is
 * tokenized under both hypotheses, and the one with fewer ragged rows wins. The previous part
 * verifies the choice: it starts at a true row, and must end with its quotes closed. */
#include "io/csv/csv.h"

constexpr size_t INITIAL_RADIUS = 16 << 10; /* the hypotheses nearly always converge within this */

typedef struct {
    size_t rows, ragged_rows;
    const char *boundary; /* the first row that starts at or after the target, or null */
} hypothesis;

/* With `in_quotes`, the text's first character is overwritten by the quote that opens its first
 * cell. */
static bool test_hypothesis(const pl_csv_layout *layout, purelin_string_view text,
                            const char *target, bool in_quotes, hypothesis *outcome)
{
    [[gnu::cleanup(pl_grid_free)]] pl_grid grid = {};
    if (in_quotes)
        *(char *)text.text = '"';
    pl_split_status result = pl_split_cells(&grid, text, layout->delimiter);
    *outcome = (hypothesis){.rows = grid.row_count, .ragged_rows = result ? text.length : 0};
    for (size_t row = in_quotes; result != SPLIT_NO_MEMORY && row <= grid.row_count; row++) {
        const char *start = text.text + *pl_get_offsets(&grid, row);
        if (!outcome->boundary && start >= target)
            outcome->boundary = start;
        size_t extent = row < grid.row_count ? pl_get_row_extent(&grid, row) : 0;
        outcome->ragged_rows +=
            extent && (extent > layout->width || pl_count_cells(&grid, row) < layout->width);
    }
    return result != SPLIT_NO_MEMORY;
}

/* `starts_row`: the window is known to start with a row. */
static bool choose_hypothesis(const pl_csv_layout *layout, purelin_string_view window,
                              const char *target, bool starts_row, hypothesis *best)
{
    const char *end = window.text + window.length;
    const char *line = starts_row ? window.text : pl_skip_line(window);
    hypothesis quoted = {};
    *best = (hypothesis){};
    if (!line || line > target)
        return true;
    if (!test_hypothesis(layout, pl_string_between(line, end), target, false, best) ||
        (!starts_row &&
         !test_hypothesis(layout, pl_string_between(line - 1, end), target, true, &quoted)))
        return false;
    if (quoted.boundary && (quoted.ragged_rows < best->ragged_rows || !best->boundary))
        *best = quoted;
    return true;
}

purelin_status pl_find_row_start(pl_table_file *file, uint64_t target, uint64_t *start,
                                 purelin_error *error)
{
    uint64_t size = file->input.size;
    *start = target <= file->offset ? file->offset : pl_max(size, file->offset);
    [[gnu::cleanup(pl_vector_free)]] pl_vector bytes = {};
    bool is_decided = target <= file->offset || target >= size;
    for (size_t radius = INITIAL_RADIUS; !is_decided; radius *= 4) {
        uint64_t from = target - pl_min(radius, target - file->offset);
        uint64_t to = pl_min(target + radius, size);
        if (!pl_clear_padded(&bytes))
            return PL_NO_MEMORY(error);
        [[gnu::cleanup(pl_stream_close)]] pl_stream *stream = nullptr;
        purelin_status status = pl_stream_open(&file->input, nullptr, &stream, error);
        if (status || (status = pl_stream_skip(stream, from, error)) ||
            (status = pl_read_padded(&bytes, stream, to - from, &(size_t){}, error)))
            return status;
        purelin_string_view window = pl_get_padded_text(&bytes);
        window.length--; /* a final CR may be half of a CRLF */
        bool starts_row = from == file->offset;
        hypothesis best;
        if (!choose_hypothesis(&file->text, window, window.text + (target - from), starts_row,
                               &best))
            return PL_NO_MEMORY(error);
        if (best.boundary)
            *start = from + (uint64_t)(best.boundary - window.text);
        is_decided = radius >= PURELIN_MAX_LINE_BYTES ||
                     (starts_row && (best.boundary || to == size)) ||
                     (best.boundary && best.rows && best.ragged_rows <= best.rows / 4);
    }
    return PURELIN_OK;
}
