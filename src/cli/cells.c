#include "cli/cells.h"

#include <unistd.h>

#include "cli/memory.h"
#include "cli/messages.h"

const char *get_suffix(const char *path)
{
    return path && strrchr(path, '.') ? strrchr(path, '.') : "";
}

bool promises_other_format(const char *suffix)
{
    static const char *const suffixes[] = {".gz",  ".zst",  ".xz",  ".zip",  ".bz2",     ".npz",
                                           ".npy", ".json", ".xls", ".xlsx", ".parquet", nullptr};
    return pl_string_is_one_of(pl_string_from(suffix), suffixes);
}

text_format choose_text_format(const char *path, FILE *stream, bool verbatim)
{
    return (text_format){strcasecmp(get_suffix(path), ".tsv") ? ',' : '\t', verbatim,
                         isatty(fileno(stream))};
}

static bool needs_quotes(purelin_string_view cell, char delimiter)
{
    bool special = cell.length && (cell.text[0] == ' ' || cell.text[cell.length - 1] == ' ');
    for (size_t i = 0; i < cell.length; i++) {
        char byte = cell.text[i];
        special |= byte == delimiter || byte == '"' || byte == '\n' || byte == '\r';
    }
    return special;
}

/* Whether a spreadsheet would evaluate the cell. Numbers and lone signs are not formulas. */
static bool is_formula(purelin_string_view cell)
{
    cell = pl_string_trim(cell);
    if (cell.length < 2 || !strchr("=@+-", cell.text[0]))
        return false;
    const char *end = cell.text + cell.length;
    double value = 0;
    return pl_parse_number(cell.text, end, '.', &value) != end &&
           pl_parse_number(cell.text, end, ',', &value) != end;
}

bool append_cell(const text_format *format, output_buffer *buffer, purelin_string_view cell)
{
    size_t max_size = PL_MAX_ESCAPE_BYTES * cell.length + sizeof "\"'\",";
    if (!pl_vector_reserve(&buffer->bytes, buffer->bytes.size + max_size, 1))
        return false;
    char *start = buffer->bytes.data, *end = start + buffer->bytes.size;
    bool is_quoted = needs_quotes(cell, format->delimiter);
    if (is_quoted)
        *end++ = '"';
    if (!format->verbatim && is_formula(cell)) {
        *end++ = '\'';
        buffer->counts.formula_cells++;
    }
    while (cell.length) {
        if (*cell.text == '"')
            *end++ = '"';
        if (format->is_terminal && !format->verbatim) {
            end = pl_escape_next(&cell, end);
        } else { /* copy up to the next quote */
            const char *quote = is_quoted ? memchr(cell.text + 1, '"', cell.length - 1) : nullptr;
            size_t length = quote ? (size_t)(quote - cell.text) : cell.length;
            end = mempcpy(end, cell.text, length);
            cell = pl_string_skip(cell, length);
        }
    }
    if (is_quoted)
        *end++ = '"';
    *end++ = format->delimiter;
    buffer->bytes.size = (size_t)(end - start);
    return true;
}

void append_name(const text_format *format, output_buffer *buffer, const char *prefix,
                 const char *name)
{
    check_allocation(
        append_cell(format, buffer, pl_string_from(format_string("%s%s", prefix, name))));
}

void print_formula_note(size_t cell_count)
{
    if (cell_count)
        print_note("prefixed an apostrophe to %s that a spreadsheet would evaluate as a formula; "
                   "--verbatim writes them unchanged",
                   format_count(cell_count, "cell"));
}
