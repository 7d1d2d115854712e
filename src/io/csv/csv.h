/* The stages of reading delimited text. Each file calls only those that are listed before it. */
#pragma once

#include "io/diagnostics.h"

/* ---- text.c: buffers, line numbers and syntax errors ---- */

/* The text in a buffer that has TEXT_PADDING bytes on each side. */
static inline purelin_string_view pl_get_padded_text(const pl_vector *buffer)
{
    return pl_string_skip((purelin_string_view){buffer->data, buffer->size}, TEXT_PADDING);
}
/* Empties or initializes such a buffer. False if allocation fails. */
bool pl_clear_padded(pl_vector *buffer);
/* Appends up to `size` bytes. */
purelin_status pl_read_padded(pl_vector *buffer, pl_stream *stream, size_t size, size_t *read_size,
                              purelin_error *error);
/* Appends a line feed unless the text ends with one. True if the last line had no terminator. */
bool pl_terminate_last_line(pl_vector *buffer);

bool pl_is_comment(purelin_string_view line);
bool pl_is_comment_row(const pl_grid *grid, size_t row);
pl_excerpt pl_make_row_excerpt(const pl_grid *grid, size_t row);
uint64_t pl_get_first_line(const pl_file_block *block);
/* The line on which a row of the block's grid starts. */
uint64_t pl_get_block_line(const pl_file_block *block, size_t grid_row);
purelin_status pl_set_syntax_error(const pl_table_file *file, uint64_t line, pl_split_status cause,
                                   purelin_error *error);

/* ---- dialect.c ---- */

const char *pl_get_delimiter_name(char delimiter);
/* The most common number of cells in the rows that look like data. */
size_t pl_find_modal_width(const pl_grid *grid);
/* False if allocation fails. */
bool pl_detect_delimiter(purelin_string_view sample, char *delimiter);
/* Sets file->number_format. `line` is the number of the sample's first line. */
purelin_status pl_detect_decimal(pl_table_file *file, const pl_grid *sample, uint64_t line,
                                 purelin_error *error);
/* Whether the writer quoted text and not numbers, judging by the rows from `first_row` on. */
bool pl_detect_string_quotes(const pl_grid *sample, size_t first_row,
                             const pl_number_format *format);

/* ---- header.c ---- */

constexpr size_t NO_ROW = SIZE_MAX;

typedef struct {
    size_t names, units, data; /* row indices; the first two may be NO_ROW */
    size_t width;
    bool is_commented; /* the names follow a comment mark */
    bool is_ambiguous; /* row `data` could be either names or values */
} pl_header_layout;

/* Finds the rows above the data, and sets file->text.is_numeric. False if allocation fails. */
bool pl_detect_header(pl_table_file *file, const pl_grid *sample, pl_header_layout *layout);

/* ---- sample.c ---- */

/* Set `file` and `stream`, and `line` to 1. */
typedef struct {
    pl_table_file *file;
    pl_stream *stream;
    pl_vector bytes;
    bool at_eof;
    uint64_t offset, line; /* of its first byte */
    pl_grid grid;
    pl_header_layout header;
} pl_text_sample;

/* Reads the first lines after any byte-order mark and `skip`. */
purelin_status pl_load_sample(pl_text_sample *sample, purelin_error *error);
void pl_discard_prefix(pl_text_sample *sample, size_t size);
/* Just past the next line, or null. A final CR does not end a line, as an LF may follow it. */
const char *pl_find_next_line(const pl_text_sample *sample, const char *cursor);
/* Sets the file's `rows` and `row_bytes`, given the sample's. */
void pl_estimate_size(const pl_text_sample *sample, size_t rows, size_t row_bytes);
void pl_text_sample_free(pl_text_sample *sample);

/* ---- describe.c ---- */

purelin_status pl_csv_describe(pl_text_sample *sample, purelin_error *error);

/* ---- row_filter.c ---- */

/* Tokenizes the block, and lists up to `limit` data rows. Shortens its span to the rows consumed.
 */
purelin_status pl_filter_rows(pl_file_block *block, size_t limit, purelin_error *error);
/* Adds the notes that pl_filter_rows counted to the table's. */
void pl_publish_row_notes(const pl_file_block *block);

static inline size_t pl_get_grid_row(const pl_file_block *block, size_t row)
{
    return ((const uint32_t *)block->rows.data)[row];
}

/* ---- row_boundary.c ---- */

/* The offset of a direct file's first row that starts at or after `target`, or the file's size. */
purelin_status pl_find_row_start(pl_table_file *file, uint64_t target, uint64_t *start,
                                 purelin_error *error);

/* ---- chunker.c ---- */

purelin_status pl_csv_seek(pl_cursor *cursor, pl_file_range range, purelin_error *error);
purelin_status pl_csv_claim(pl_cursor *cursor, size_t rows, pl_file_block *block,
                            purelin_error *error);

/* ---- types.c ---- */

/* Infers from a bound file's first block which fields are categorical. Appends a line to
 * `type_errors` for each field that is unusable. */
purelin_status pl_csv_infer_types(pl_table_file *file, size_t target_count, bool *has_rows,
                                  purelin_error *type_errors, purelin_error *error);

/* ---- reader.c ---- */

extern const pl_file_format pl_csv_format;
