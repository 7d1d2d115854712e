/* Reads the first lines of a text file, from which it is described. */
#include "io/csv/csv.h"

constexpr size_t SAMPLE_BYTES = 256 << 10;
constexpr size_t LATER_SAMPLE_BYTES = 32 << 10; /* there may be thousands of files */
/* A sample grows until it has SAMPLE_LINES, or MIN_SAMPLE_LINES once it is large. */
constexpr size_t SAMPLE_LINES = 20;
constexpr size_t MIN_SAMPLE_LINES = 3;
constexpr size_t LARGE_SAMPLE_BYTES = 4 << 20;

static purelin_status extend_sample(pl_text_sample *sample, size_t size, purelin_error *error)
{
    size_t read_size = 0;
    purelin_status status = pl_read_padded(&sample->bytes, sample->stream, size, &read_size, error);
    sample->at_eof = read_size < size;
    return status;
}

void pl_discard_prefix(pl_text_sample *sample, size_t size)
{
    char *text = (char *)sample->bytes.data + TEXT_PADDING;
    sample->line += pl_count_lines((purelin_string_view){text, size});
    sample->offset += size;
    sample->bytes.size -= size;
    memmove(text, text + size, sample->bytes.size); /* with the padding that follows */
}

const char *pl_find_next_line(const pl_text_sample *sample, const char *cursor)
{
    purelin_string_view text = pl_get_padded_text(&sample->bytes);
    const char *end = text.text + text.length;
    return pl_skip_line(pl_string_between(cursor, end - (!sample->at_eof && cursor < end)));
}

static purelin_status check_is_text(const pl_text_sample *sample, purelin_error *error)
{
    constexpr size_t TAR_MAGIC_OFFSET = 257;
    constexpr size_t INSPECTED_BYTES = 512;
    purelin_string_view text = pl_get_padded_text(&sample->bytes);
    const char *label = sample->file->input.label;
    const char *nul = memchr(text.text, '\0', pl_min(text.length, INSPECTED_BYTES));
    if (pl_string_starts_with(text, "\xFF\xFE") || pl_string_starts_with(text, "\xFE\xFF"))
        return PL_BAD_DATA(error, "%s is not UTF-8 text; give `encoding=UTF-16`", label);
    if (nul && text.length > TAR_MAGIC_OFFSET &&
        pl_string_starts_with(pl_string_skip(text, TAR_MAGIC_OFFSET), "ustar"))
        return PL_BAD_DATA(error, "%s is a tar archive; unpack it, and name the files to read",
                           label);
    if (nul && !pl_skip_line(pl_string_between(text.text, nul)))
        return PL_BAD_DATA(error,
                           "%s is neither UTF-8 text nor .npy; save it as CSV, or give `encoding` "
                           "(such as UTF-16LE)",
                           label);
    return PURELIN_OK;
}

static purelin_status skip_lines(pl_text_sample *sample, size_t count, purelin_error *error)
{
    purelin_status status = PURELIN_OK;
    while (!status && count) {
        const char *start = pl_get_padded_text(&sample->bytes).text;
        const char *cursor = start;
        for (const char *next = nullptr; count && (next = pl_find_next_line(sample, cursor));
             count--)
            cursor = next;
        pl_discard_prefix(sample, (size_t)(cursor - start));
        size_t remaining = pl_get_padded_text(&sample->bytes).length;
        if (count && sample->at_eof)
            return PL_BAD_DATA(error, "%s has no lines left after `skip`",
                               sample->file->input.label);
        if (remaining > PURELIN_MAX_LINE_BYTES)
            return pl_set_syntax_error(sample->file, sample->line, SPLIT_TOO_LONG, error);
        if (!sample->at_eof && (remaining < SAMPLE_BYTES || count))
            status = extend_sample(sample, pl_max(remaining, SAMPLE_BYTES), error);
    }
    return status;
}

/* Reads until the sample has enough lines that are neither blank nor comments. */
static purelin_status fill_sample(pl_text_sample *sample, purelin_error *error)
{
    size_t scanned = 0, lines = 0, line_number = sample->line;
    while (!sample->at_eof) {
        purelin_string_view text = pl_get_padded_text(&sample->bytes);
        const char *next = nullptr;
        while (lines < SAMPLE_LINES && (next = pl_find_next_line(sample, text.text + scanned))) {
            purelin_string_view line = pl_string_between(text.text + scanned, next);
            lines += pl_string_trim(line).length && !pl_is_comment(line);
            scanned += line.length;
            line_number++;
        }
        if (lines >= (text.length < LARGE_SAMPLE_BYTES ? SAMPLE_LINES : MIN_SAMPLE_LINES))
            break;
        if (text.length - scanned > PURELIN_MAX_LINE_BYTES)
            return pl_set_syntax_error(sample->file, line_number, SPLIT_TOO_LONG, error);
        if (scanned > (lines ? PURELIN_MAX_LINE_BYTES : LARGE_SAMPLE_BYTES))
            break;
        purelin_status status =
            extend_sample(sample, pl_min(text.length, LARGE_SAMPLE_BYTES), error);
        if (status)
            return status;
    }
    if (sample->at_eof)
        pl_terminate_last_line(&sample->bytes);
    return PURELIN_OK;
}

purelin_status pl_load_sample(pl_text_sample *sample, purelin_error *error)
{
    const pl_table_file *file = sample->file;
    if (!pl_clear_padded(&sample->bytes))
        return PL_NO_MEMORY(error);
    purelin_status status =
        extend_sample(sample, file->index < 2 ? SAMPLE_BYTES : LATER_SAMPLE_BYTES, error);
    if (status || (status = check_is_text(sample, error)))
        return status;
    while (pl_string_starts_with(pl_get_padded_text(&sample->bytes), "\xEF\xBB\xBF") &&
           sample->offset < 6)
        pl_discard_prefix(sample, 3);
    status = skip_lines(sample, file->context->options.skip, error);
    return status ? status : fill_sample(sample, error);
}

void pl_estimate_size(const pl_text_sample *sample, size_t rows, size_t row_bytes)
{
    pl_table_file *file = sample->file;
    double sample_bytes = (double)(sample->offset + pl_get_padded_text(&sample->bytes).length);
    double scale = (double)file->input.size / (double)pl_stream_get_offset(sample->stream);
    file->row_bytes = row_bytes;
    file->rows = sample->at_eof ? rows : (uint64_t)(sample_bytes * scale / (double)row_bytes);
}

void pl_text_sample_free(pl_text_sample *sample)
{
    pl_vector_free(&sample->bytes);
    pl_grid_free(&sample->grid);
}
