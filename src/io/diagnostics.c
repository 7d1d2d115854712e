#include "io/diagnostics.h"

#include <inttypes.h>
#include <stdio.h>

constexpr size_t MAX_VERIFIED_BYTES = 128 << 20; /* bounds the delay of an error */

[[gnu::format(printf, 5, 0)]] static void format_message(char *text, size_t size,
                                                         const pl_table_file *file, uint64_t line,
                                                         const char *format, va_list arguments)
{
    int length = line ? snprintf(text, size, "%.500s, line %" PRIu64 ": ", file->input.label, line)
                      : snprintf(text, size, "%.500s: ", file->input.label);
    vsnprintf(text + length, size - (size_t)length, format, arguments);
}

void pl_set_file_error(purelin_error *error, const pl_table_file *file, uint64_t line,
                       const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (error)
        format_message(error->message, sizeof error->message, file, line, format, arguments);
    va_end(arguments);
}

void pl_locate_row(const pl_file_block *block, size_t row, char *text, size_t size)
{
    const pl_file_format *format = block->file->format;
    snprintf(text, size, "%s, %s %" PRIu64, block->file->input.label,
             format->is_text ? "line" : "row", format->locate(block, row));
}

purelin_status pl_locate_cell_error(const pl_file_block *block, size_t row, size_t field,
                                    purelin_status status, purelin_error *error)
{
    if (!error || status == PURELIN_NO_MEMORY)
        return status;
    purelin_error cause = *error;
    pl_locate_row(block, row, error->message, sizeof error->message);
    pl_append_error(error, ", column '%s': %s",
                    pl_make_name_excerpt(block->file->fields[field].name).text, cause.message);
    return status;
}

purelin_status pl_record_missing(pl_file_block *block, size_t row, size_t field,
                                 purelin_error *error)
{
    block->has_missing = true;
    if (!block->file->context->options.missing_is_error)
        return PURELIN_OK;
    pl_set_error(error, "the cell is missing; `missing_is_error=false` skips such rows");
    return pl_locate_cell_error(block, row, field, PURELIN_BAD_DATA, error);
}

void pl_record_rounded_integer(pl_file_block *block, size_t field)
{
    block->has_rounded_integers = true;
    pl_field *shared = &block->file->fields[field];
    if (!shared->has_rounded_integers) /* a store would contend between workers */
        shared->has_rounded_integers = true;
}

purelin_status pl_check_corruption(pl_table_file *file, purelin_status status, purelin_error *error)
{
    if ((status != PURELIN_BAD_DATA && status != PURELIN_BAD_ARGUMENT) || !file->input.is_seekable)
        return status;
    purelin_error cause;
    [[gnu::cleanup(pl_stream_close)]] pl_stream *stream = nullptr;
    purelin_status result = pl_stream_open(&file->input, nullptr, &stream, &cause);
    if (!result)
        result = pl_stream_skip(stream, MAX_VERIFIED_BYTES, &cause);
    return result == PURELIN_BAD_DATA ? PL_BAD_DATA(error, "%s", cause.message) : status;
}

void pl_merge_note(pl_table_context *context, pl_note_kind kind, const pl_note *other)
{
    pl_note *note = &context->notes[kind];
    pthread_mutex_lock(&context->lock);
    size_t count = note->count + other->count;
    if (!note->count || other->file_index < note->file_index ||
        (other->file_index == note->file_index && other->line < note->line))
        *note = *other;
    note->count = count;
    if (count > 1)
        snprintf(note->text + note->length, sizeof note->text - note->length,
                 " (and %zu more like it)", count - 1);
    pthread_mutex_unlock(&context->lock);
}

void pl_add_note(const pl_table_file *file, pl_note_kind kind, uint64_t line, size_t count,
                 const char *format, ...)
{
    pl_note note = {.file_index = file->index, .count = count, .line = line};
    va_list arguments;
    va_start(arguments, format);
    format_message(note.text, sizeof note.text, file, line, format, arguments);
    va_end(arguments);
    note.length = strlen(note.text);
    if (kind >= NOTE_COMMENT || file->starts_in_part)
        pl_merge_note(file->context, kind, &note);
}
