/* The passes over a table: each file in order, and each block of a file in order. */
#include "io/source.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/diagnostics.h"
#include "io/npy/npy.h"
#include "io/svmlight/svmlight.h"

/* A smaller file takes too little time for a note that it was not partitioned. */
constexpr size_t MIN_NOTED_BYTES = 1 << 20;

static purelin_status describe_text(const purelin_table *table, pl_table_file *file,
                                    pl_stream *stream, purelin_error *error)
{
    [[gnu::cleanup(pl_text_sample_free)]] pl_text_sample sample = {file, stream, .line = 1};
    purelin_status status = pl_load_sample(&sample, error);
    if (status)
        return status;
    if (file->index == 0)
        file->context->is_svmlight = pl_detect_svmlight(&sample, table->selection.model);
    if (!file->context->is_svmlight)
        return pl_csv_describe(&sample, error);
    file->format = &pl_svmlight_format;
    pl_svmlight_describe(&sample);
    return PURELIN_OK;
}

purelin_status pl_describe_file(const purelin_table *table, pl_table_file *file,
                                purelin_error *error)
{
    if (file->format)
        return PURELIN_OK;
    char bytes[6];
    purelin_string_view magic = {bytes, 0};
    [[gnu::cleanup(pl_cursor_close)]] pl_cursor cursor = {};
    purelin_status status = pl_stream_open(&file->input, nullptr, &cursor.stream, error);
    if (status ||
        (status = pl_stream_read(cursor.stream, bytes, sizeof bytes, &magic.length, error)))
        return status;
    pl_cursor_close(&cursor);
    bool is_array = pl_string_is(magic, "\x93NUMPY");
    if (is_array && (file->context->is_svmlight || file->context->options.features) &&
        !file->is_target_file)
        return PL_BAD_FILE(error, file, 0, "expected svmlight text, but this is a .npy array");
    file->format = is_array ? &pl_npy_format : &pl_csv_format;
    file->number_format = (pl_number_format){'.', false, &file->context->codes};
    pl_string_list_free(&file->names);
    if ((status = pl_cursor_open(&cursor, file, error)) ||
        (status = is_array ? pl_npy_describe(file, cursor.stream, error)
                           : describe_text(table, file, cursor.stream, error)))
        file->format = nullptr;
    return status;
}

purelin_status pl_prepare_file(const purelin_table *table, pl_table_file *file,
                               purelin_error *error)
{
    purelin_status status = pl_describe_file(table, file, error);
    if (!status && !file->cell_indices && !table->context.is_svmlight)
        status = pl_bind_fields(&table->selection, file, error);
    return pl_check_corruption(file, status, error);
}

/* ---- Passes ---- */

static void close_cursors(purelin_table *table)
{
    pl_cursor_close(&table->cursors[DATA_FILE]);
    pl_cursor_close(&table->cursors[TARGET_FILE]);
}

void pl_end_table_pass(purelin_table *table)
{
    close_cursors(table);
    for (size_t index = 0; index < table->worker_count; index++) {
        pl_table_worker *worker = &table->workers[index];
        pl_file_block_free(&worker->blocks[DATA_FILE]);
        pl_file_block_free(&worker->blocks[TARGET_FILE]);
        for (size_t i = 0; worker->levels && i < table->selection.field_count; i++) {
            pl_dictionary_free(&worker->levels[i].dictionary);
            pl_hash_map_free(&worker->levels[i].spellings);
        }
        free(worker->levels);
        free(worker->columns);
    }
    free(table->workers);
    table->workers = nullptr;
    table->worker_count = 0;
}

static purelin_status begin_pass(void *context, size_t worker_count, purelin_error *error)
{
    purelin_table *table = context;
    const pl_selection *selection = &table->selection;
    pl_end_table_pass(table);
    table->next_file = table->first_file;
    table->bytes_done = table->closed_file_bytes = 0;
    if (!(table->workers = calloc(worker_count + 1, sizeof *table->workers)))
        return PL_NO_MEMORY(error);
    table->worker_count = worker_count + 1;
    bool has_levels = false;
    for (size_t i = 0; i < selection->field_count; i++)
        has_levels |= selection->fields[i].categorical;
    for (size_t index = 0; has_levels && index < table->worker_count; index++) {
        pl_table_worker *worker = &table->workers[index];
        if (!(worker->levels = calloc(selection->field_count, sizeof *worker->levels)))
            return PL_NO_MEMORY(error);
        worker->blocks[DATA_FILE].levels = worker->levels;
        worker->blocks[TARGET_FILE].levels = worker->levels + selection->first_target;
    }
    return PURELIN_OK;
}

/* ---- Claiming ---- */

/* Why a part cannot find its rows in the open files without reading the earlier ones, or null. */
static const char *explain_unsplittable(const purelin_table *table)
{
    if (table->schema.delay_count && table->schema.delays[table->schema.delay_count - 1])
        return "delays need the preceding rows";
    for (size_t kind = 0; kind < table->kind_count; kind++) {
        if (!pl_stream_is_direct(table->cursors[kind].stream))
            return "it is compressed or in another encoding";
        if (table->kind_count > 1 && table->cursors[kind].file->format->is_text)
            return "text with a target file can be matched only from its start";
    }
    return nullptr;
}

/* A file that cannot be split goes to the part that contains its midpoint. */
static pl_file_range choose_range(const purelin_table *table, const pl_table_file *file)
{
    const char *reason = pl_is_full_range(file->range) ? nullptr : explain_unsplittable(table);
    if (!reason)
        return file->range;
    if (file->range.from > 0.5 || file->range.to <= 0.5)
        return (pl_file_range){};
    if (!file->first_unread &&
        file->input.size > pl_max(table->part_bytes / 2 * 3, MIN_NOTED_BYTES))
        pl_add_note(file, NOTE_UNPARTITIONED, 0, 1, "one process read the whole file, because %s",
                    reason);
    return PL_FULL_RANGE;
}

/* Opens the next file and its target file, unless they belong entirely to other parts. */
static purelin_status open_next_file(purelin_table *table, purelin_error *error)
{
    pl_table_file *files = table->files + table->next_file;
    purelin_status status = PURELIN_OK;
    table->next_file += table->kind_count;
    if (files->range.from == files->range.to)
        return PURELIN_OK;
    for (size_t kind = 0; kind < table->kind_count; kind++)
        if ((status = pl_prepare_file(table, &files[kind], error)) ||
            (status = pl_cursor_open(&table->cursors[kind], &files[kind], error)))
            return status;
    if (table->kind_count > 1 && !files[0].format->is_text && !files[1].format->is_text &&
        files[0].rows != files[1].rows)
        return PL_BAD_DATA(error, "%s has %" PRIu64 " rows, but its target file %s has %" PRIu64,
                           files[0].input.label, files[0].rows, files[1].input.label,
                           files[1].rows);
    pl_file_range range = choose_range(table, files);
    if (range.from == range.to)
        close_cursors(table);
    for (size_t kind = 0; !status && range.from < range.to && kind < table->kind_count; kind++) {
        files[kind].input.is_streaming = true;
        status = files[kind].format->seek(&table->cursors[kind], range, error);
    }
    return status;
}

static purelin_status claim_block(pl_cursor *cursor, size_t rows, pl_file_block *block,
                                  purelin_error *error)
{
    pl_table_file *file = cursor->file;
    block->file = file;
    block->position = cursor->position;
    block->is_first_read = cursor->position >= file->first_unread;
    purelin_status status = file->format->claim(cursor, rows, block, error);
    file->first_unread = pl_max(file->first_unread, cursor->position + cursor->is_finished);
    return pl_check_corruption(file, status, error);
}

static purelin_status set_row_count_error(const pl_cursor *shorter, const pl_cursor *longer,
                                          purelin_error *error)
{
    return PL_BAD_DATA(error,
                       "%s has fewer rows than %s; a target file has one for each row of its data, "
                       "and blank lines among its values count as missing ones",
                       shorter->file->input.label, longer->file->input.label);
}

/* Takes as many targets as the worker's data block has rows. */
static purelin_status claim_targets(purelin_table *table, pl_table_worker *worker,
                                    purelin_error *error)
{
    pl_cursor *data = &table->cursors[DATA_FILE], *targets = &table->cursors[TARGET_FILE];
    pl_file_block *block = &worker->blocks[TARGET_FILE];
    size_t rows = worker->blocks[DATA_FILE].row_count;
    block->file = nullptr;
    block->row_count = 0;
    purelin_status status =
        rows && !targets->is_finished ? claim_block(targets, rows, block, error) : PURELIN_OK;
    if (!status && block->row_count < rows)
        return set_row_count_error(targets, data, error);
    if (status || !data->is_finished || targets->is_finished)
        return status;
    block = &table->workers[table->worker_count - 1].blocks[TARGET_FILE];
    if ((status = claim_block(targets, 1, block, error)))
        return status;
    return block->row_count ? set_row_count_error(data, targets, error)
                            : block->file->format->read(block, error);
}

static void update_progress(purelin_table *table)
{
    uint64_t bytes_done = table->closed_file_bytes;
    const pl_cursor *cursors = table->cursors;
    for (size_t kind = 0; kind < table->kind_count; kind++)
        bytes_done +=
            pl_stream_get_offset(cursors[kind].stream) - cursors[kind].file->text.skipped_bytes;
    table->bytes_done = bytes_done;
    if (table->cursors[DATA_FILE].is_finished) {
        table->closed_file_bytes = bytes_done;
        close_cursors(table);
    }
}

static purelin_status claim_chunk(void *context, size_t index, bool *found, purelin_error *error)
{
    purelin_table *table = context;
    pl_table_worker *worker = &table->workers[index];
    pl_cursor *data = &table->cursors[DATA_FILE];
    purelin_status status = PURELIN_OK;
    worker->starts_series = !data->file;
    while (!status && !data->file && table->next_file < table->end_file)
        status = open_next_file(table, error);
    *found = !status && data->file;
    if (!*found)
        return status;
    const pl_table_file *targets = table->cursors[TARGET_FILE].file;
    size_t rows = targets ? pl_choose_block_rows(data->file, targets) : 0;
    status = claim_block(data, rows, &worker->blocks[DATA_FILE], error);
    if (!status && targets)
        status = claim_targets(table, worker, error);
    if (!status)
        update_progress(table);
    return status;
}

/* ---- Reading ---- */

/* Gives the worker's schema its levels so far, and marks the columns with rounded integers. */
static bool update_schema(const purelin_table *table, pl_table_worker *worker)
{
    const pl_selection *selection = &table->selection;
    size_t count = selection->input_count + selection->target_count;
    if (!worker->columns) {
        if (!(worker->columns = malloc(count * sizeof *worker->columns)))
            return false;
        worker->schema = table->schema;
        worker->schema.inputs =
            memcpy(worker->columns, table->schema.inputs, count * sizeof *worker->columns);
        worker->schema.targets = worker->columns + selection->input_count;
    }
    for (size_t i = 0; i < count; i++) {
        size_t field = pl_get_field_index(selection, i);
        if (worker->levels && worker->levels[field].dictionary.names.count) {
            worker->columns[i].levels = worker->levels[field].dictionary.names.items;
            worker->columns[i].level_count = worker->levels[field].dictionary.names.count;
        }
        worker->columns[i].has_rounded_integers = selection->fields[field].has_rounded_integers;
    }
    return true;
}

static purelin_status read_chunk(void *context, size_t index, purelin_chunk *chunk,
                                 purelin_error *error)
{
    const purelin_table *table = context;
    const pl_selection *selection = &table->selection;
    pl_table_worker *worker = &table->workers[index];
    const pl_file_block *data = &worker->blocks[DATA_FILE];
    bool changes_schema = worker->levels != nullptr;
    for (size_t kind = 0; kind < table->kind_count; kind++) {
        pl_file_block *block = &worker->blocks[kind];
        block->is_file_layout = block->has_missing = false;
        purelin_status status = block->file ? block->file->format->read(block, error) : PURELIN_OK;
        if (status)
            return pl_check_corruption(block->file, status, error);
        chunk->data.has_missing |= block->has_missing;
        changes_schema |= block->has_rounded_integers;
    }
    chunk->starts_series = worker->starts_series;
    if (table->context.is_svmlight) {
        chunk->data.batches = &data->sparse.batch;
        chunk->data.batch_count = 1;
        return PURELIN_OK;
    }
    if (changes_schema && !update_schema(table, worker))
        return PL_NO_MEMORY(error);
    chunk->data.schema = changes_schema ? &worker->schema : nullptr;
    chunk->data.x = pl_get_block_view(data, 0, selection->input_count);
    if (selection->first_target > selection->input_count)
        chunk->data.row_weights = pl_get_block_view(data, selection->input_count, 1);
    size_t first_target = table->kind_count > 1 ? 0 : selection->first_target;
    if (selection->target_count)
        chunk->data.y = pl_get_block_view(&worker->blocks[table->kind_count - 1], first_target,
                                          selection->target_count);
    return PURELIN_OK;
}

static void locate_row(void *context, size_t index, size_t row, char *text, size_t size)
{
    const purelin_table *table = context;
    pl_locate_row(&table->workers[index].blocks[DATA_FILE], row, text, size);
}

void pl_init_table_source(purelin_table *table)
{
    const pl_table_file *first = table->files; /* the first with rows estimates bytes per row */
    bool rewinds = true;
    uint64_t data_bytes = 0, total_bytes = 0;
    for (size_t i = table->first_file; i < table->end_file; i++) {
        const pl_table_file *file = &table->files[i];
        rewinds &= file->input.is_seekable;
        total_bytes += file->input.size;
        data_bytes += file->is_target_file ? 0 : file->input.size;
        if (!first->rows && !file->is_target_file)
            first = file;
    }
    size_t parts = pl_max(table->context.options.part_count, 1);
    double rows = (double)first->rows * (double)data_bytes / (double)pl_max(first->input.size, 1);
    size_t part_rows = rewinds && rows < 0x1p62 ? (size_t)(rows + 0.5) / parts : 0;
    table->total_bytes = rewinds ? total_bytes / parts : 0;
    table->source = (purelin_source){.context = table,
                                     .schema = &table->schema,
                                     .rows = part_rows,
                                     .rewinds = rewinds,
                                     .begin = begin_pass,
                                     .claim = claim_chunk,
                                     .read = read_chunk,
                                     .locate = locate_row,
                                     .row_nonzeros = first->row_nonzeros};
}
