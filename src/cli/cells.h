/* The cells of CSV and TSV output. Every cell ends in a delimiter, and a row's last becomes the
 * newline. */
#pragma once

#include <stdio.h>

#include "cli/decimal.h"
#include "util/buffer.h"

typedef struct {
    size_t rows, nan_rows, formula_cells;
} output_counts;

typedef struct {
    pl_vector bytes;
    output_counts counts;
} output_buffer;

typedef struct {
    char delimiter;
    bool verbatim, is_terminal;
} text_format;

/* From the last point on; empty if there is none, or if `path` is null. */
const char *get_suffix(const char *path);
/* Whether a suffix names a format other than CSV or TSV. */
bool promises_other_format(const char *suffix);
text_format choose_text_format(const char *path, FILE *stream, bool verbatim);

/* Quotes as in RFC 4180, and escapes formulas. False if allocation fails. */
bool append_cell(const text_format *format, output_buffer *buffer, purelin_string_view cell);
/* The same for the main thread, and the text of two strings. */
void append_name(const text_format *format, output_buffer *buffer, const char *prefix,
                 const char *name);
void print_formula_note(size_t cell_count);

/* Appends any numbers, and ends the row. False if allocation fails. */
static inline bool end_text_row(const text_format *format, output_buffer *buffer,
                                const double *numbers, size_t count, size_t stride)
{
    size_t max_size = buffer->bytes.size + count * PL_NUMBER_TEXT_SIZE;
    if (max_size > buffer->bytes.capacity && !pl_vector_reserve(&buffer->bytes, max_size, 1))
        return false;
    char *start = buffer->bytes.data, *end = start + buffer->bytes.size;
    for (size_t i = 0; i < count; i++) {
        end = format_decimal(numbers[i * stride], end);
        *end++ = format->delimiter;
    }
    end[-1] = '\n';
    buffer->bytes.size = (size_t)(end - start);
    return true;
}
