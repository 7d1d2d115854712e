/* Splits delimited text into rows and cells, by a lenient form of RFC 4180.
 *
 * A line ends at LF, or at a CR that no LF follows. A quote opens a quoted cell only at the cell's
 * start, blanks aside; elsewhere it is an ordinary character. */
#pragma once

#include "util/buffer.h"

constexpr char BLANK_RUNS = ' '; /* as a delimiter: any run of spaces and tabs */

/* Text to be split has this many line feeds before it, and this many readable bytes after. */
constexpr size_t TEXT_PADDING = 128;

/* The complete rows at the start of a text. */
typedef struct {
    size_t size, lines;
    bool is_regular; /* the SIMD tokenizer can split it */
} pl_row_span;

typedef struct {
    const char *text;
    char delimiter;
    size_t row_count;
    pl_vector offsets;     /* uint32_t: each cell's offset in the text, then the end */
    pl_vector first_cells; /* uint32_t: each row's first cell, then the number of cells */
} pl_grid;

/* Callers detect the causes after SPLIT_STRAY_QUOTE, from the text that is left over. */
typedef enum {
    SPLIT_OK,
    SPLIT_NO_MEMORY,
    SPLIT_TOO_WIDE,
    SPLIT_STRAY_QUOTE,
    SPLIT_OPEN_QUOTE,
    SPLIT_TOO_LONG,
    SPLIT_PART_BOUNDARY
} pl_split_status;

static inline bool pl_is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

size_t pl_count_lines(purelin_string_view text);
/* Just past the first line end, quoted or not; null if there is none. */
const char *pl_skip_line(purelin_string_view text);
pl_row_span pl_scan_rows(purelin_string_view text, char delimiter);
/* Splits the complete rows, or those before the first invalid one. */
pl_split_status pl_split_cells(pl_grid *grid, purelin_string_view text, char delimiter);
void pl_grid_free(pl_grid *grid);

/* The offsets of a row's cells. The row past the last has one too. */
static inline const uint32_t *pl_get_offsets(const pl_grid *grid, size_t row)
{
    return (const uint32_t *)grid->offsets.data + ((const uint32_t *)grid->first_cells.data)[row];
}

/* A cell with its quotes and blanks. */
static inline purelin_string_view pl_get_raw_cell(const pl_grid *grid, size_t row, size_t cell)
{
    const uint32_t *offsets = pl_get_offsets(grid, row) + cell;
    return (purelin_string_view){grid->text + offsets[0], offsets[1] - offsets[0] - 1};
}

static inline purelin_string_view pl_get_row_text(const pl_grid *grid, size_t row)
{
    return pl_string_between(grid->text + *pl_get_offsets(grid, row),
                             grid->text + *pl_get_offsets(grid, row + 1));
}

static inline size_t pl_count_cells(const pl_grid *grid, size_t row)
{
    size_t width = (size_t)(pl_get_offsets(grid, row + 1) - pl_get_offsets(grid, row));
    /* Blanks at the end of a line separate nothing. */
    if (grid->delimiter == BLANK_RUNS && width > 1)
        width -= pl_string_trim(pl_get_raw_cell(grid, row, width - 1)).length == 0;
    return width;
}

/* The number of lines before a row. */
size_t pl_count_lines_before(const pl_grid *grid, size_t row);
bool pl_is_quoted(purelin_string_view raw);
/* A cell without its outer quotes and blanks. Quotes inside it are still doubled. */
purelin_string_view pl_get_cell(const pl_grid *grid, size_t row, size_t cell);
/* One past the row's last cell that is not empty. */
size_t pl_get_row_extent(const pl_grid *grid, size_t row);
/* Undoes a writer's quoting, and keeps blanks. `storage` has the size of the raw cell. */
purelin_string_view pl_unquote_cell(purelin_string_view raw, char delimiter, char *storage);

/* ---- tokenizer_avx2.c: the common cases with few branches, and the same results ---- */

constexpr size_t SIMD_OVERRUN = 3; /* values that `parse_numbers` may write past its last */

typedef struct {
    /* As pl_scan_rows, but valid only if the span is regular: each quote is at a cell's edge. */
    pl_row_span (*scan)(purelin_string_view text, char delimiter);
    /* As pl_split_cells, for a regular span. False if allocation fails. */
    bool (*split_cells)(pl_grid *grid, const char *text, pl_row_span span, char delimiter);
    /* values[r * count + i] = the number in cell cell_indices[i] of rows[r]. Lists in `fallback`
     * the index of each value that it does not parse, and returns how many there are. */
    size_t (*parse_numbers)(const pl_grid *grid, const uint32_t *rows, size_t row_count,
                            const uint32_t *cell_indices, size_t count, char decimal,
                            double *values, uint32_t *fallback);
} pl_simd_tokenizer;

/* Null if the processor lacks the instructions. */
const pl_simd_tokenizer *pl_get_simd_tokenizer(void);
