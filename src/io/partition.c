/* A table that several processes read. Each part is an equal byte range of the concatenated data
 * files. The parts' notes and levels are then merged, so that together they give the notes and the
 * errors that one process would. */
#include <math.h>
#include <zlib.h>

#include "io/diagnostics.h"
#include "io/source.h"

constexpr size_t DIGEST_BYTES = 16 << 10;

static uint64_t get_part_offset(uint64_t bytes, size_t part, size_t part_count)
{
    return bytes / part_count * part + pl_min(part, bytes % part_count);
}

/* The fraction of a file, which begins at `start`, that precedes `offset`. */
static double get_fraction(const pl_table_file *file, uint64_t start, uint64_t offset)
{
    return offset <= start ? 0 : fmin((double)(offset - start) / (double)file->input.size, 1);
}

void pl_assign_ranges(purelin_table *table)
{
    size_t part = table->context.options.part, count = pl_max(table->context.options.part_count, 1);
    uint64_t bytes = 0, start = 0;
    for (size_t i = 0; i < table->file_count; i += table->kind_count)
        bytes += table->files[i].input.size;
    uint64_t from = get_part_offset(bytes, part, count);
    uint64_t to = get_part_offset(bytes, part + 1, count);
    for (size_t i = 0; i < table->file_count; i += table->kind_count) {
        pl_table_file *file = &table->files[i];
        file->range = PL_FULL_RANGE;
        if (count > 1 && file->input.size)
            file->range =
                (pl_file_range){get_fraction(file, start, from), get_fraction(file, start, to)};
        for (size_t kind = 0; kind < table->kind_count; kind++)
            file[kind].starts_in_part = count == 1 || (from <= start && start < to);
        start += file->input.size;
    }
    table->part_bytes = to - from;
}

purelin_status purelin_table_digest(purelin_table *table, uint32_t *digest, purelin_error *error)
{
    if (!table || !digest)
        return PL_NULL_ARGUMENT(error);
    unsigned char bytes[DIGEST_BYTES];
    size_t size = 0;
    [[gnu::cleanup(pl_input_close)]] pl_input_handle handle = {};
    purelin_status status = pl_input_open(&handle, &table->files[0].input, error);
    if (!status)
        status = pl_input_read(handle, 0, bytes, sizeof bytes, &size, error);
    unsigned long crc = crc32_z(0, bytes, size);
    for (size_t i = 0; i < table->file_count; i++)
        crc = crc32_z(crc, (const unsigned char *)&table->files[i].input.size, sizeof(uint64_t));
    *digest = (uint32_t)crc;
    return status;
}

/* ---- A part's state: its array of notes, then each inferred field's levels. A level ends with a
 * NUL, and so does the list, as no level is empty. ---- */

purelin_status purelin_table_encode_part(const purelin_table *table, purelin_bytes *state,
                                         purelin_error *error)
{
    if (state)
        *state = (purelin_bytes){};
    if (!table || !state)
        return PL_NULL_ARGUMENT(error);
    pl_vector bytes = {};
    bool is_allocated = pl_vector_append(&bytes, table->context.notes, sizeof table->context.notes);
    for (size_t field = 0; field < table->selection.field_count; field++) {
        const pl_string_list *levels = &table->selection.fields[field].levels.names;
        for (size_t i = 0; is_allocated && i <= levels->count; i++) {
            const char *level = i < levels->count ? levels->items[i] : "";
            is_allocated = pl_vector_append(&bytes, level, strlen(level) + 1);
        }
    }
    if (!is_allocated)
        pl_vector_free(&bytes);
    *state = (purelin_bytes){bytes.data, bytes.size};
    return is_allocated ? PURELIN_OK : PL_NO_MEMORY(error);
}

purelin_status purelin_table_merge_part(purelin_table *table, purelin_bytes state,
                                        purelin_error *error)
{
    if (!table || !state.data)
        return PL_NULL_ARGUMENT(error);
    const char *next = state.data, *end = next + state.size;
    if (state.size < sizeof table->context.notes || end[-1])
        return PL_BAD_ARGUMENT(error, "the state is not from purelin_table_encode_part");
    for (pl_note_kind kind = 0; kind < NOTE_KIND_COUNT; kind++, next += sizeof(pl_note)) {
        pl_note note;
        memcpy(&note, next, sizeof note);
        if (note.count && note.length < sizeof note.text)
            pl_merge_note(&table->context, kind, &note);
    }
    for (size_t i = 0; next < end && i < table->selection.field_count; next += strlen(next) + 1) {
        pl_field *field = &table->selection.fields[i];
        purelin_error cause;
        purelin_status status =
            *next ? pl_level_set_add(&field->levels, pl_string_from(next), &cause) : PURELIN_OK;
        if (status)
            return PL_FAIL(error, status, "column '%s': %s", pl_make_name_excerpt(field->name).text,
                           cause.message);
        i += !*next;
    }
    return PURELIN_OK;
}

purelin_status purelin_table_join_parts(purelin_table *table, purelin_error *error)
{
    if (!table)
        return PL_NULL_ARGUMENT(error);
    for (pl_table_file *file = table->files; file < table->files + table->file_count; file++) {
        file->range = PL_FULL_RANGE;
        file->first_unread = UINT64_MAX;
        file->text.skipped_lines = 0;
    }
    table->context.options.part = table->context.options.part_count = 0;
    pl_init_table_source(table);
    return PURELIN_OK;
}
