/* Opens a table: checks the options, describes the first file, selects the columns, and infers
 * their types. The other files are described when a pass reaches them. */
#include "purelin_table.h"

#include <stdlib.h>

#include "io/diagnostics.h"
#include "io/source.h"
#include "io/svmlight/svmlight.h"

constexpr size_t MAX_BUFFERED_PIPE_BYTES = 32 << 20; /* for all of a table's pipes together */

static purelin_status parse_dialect_options(pl_table_context *context, purelin_error *error)
{
    static const char *const tab_names[] = {"tab", "\\t", nullptr};
    static const char *const space_names[] = {"space", "spaces", "whitespace", nullptr};
    const char *delimiter = context->options.delimiter, *decimal = context->options.decimal;
    if (decimal && strcmp(decimal, ".") != 0 && strcmp(decimal, ",") != 0)
        return PL_BAD_ARGUMENT(error, "`decimal` takes '.' or ',', not '%s'",
                               pl_make_name_excerpt(decimal).text);
    context->decimal = (char)(decimal ? decimal[0] : '\0');
    if (!delimiter)
        return PURELIN_OK;
    purelin_string_view text = pl_string_from(delimiter);
    if (pl_string_is_one_of(text, tab_names))
        context->delimiter = '\t';
    else if (pl_string_is_one_of(text, space_names))
        context->delimiter = BLANK_RUNS;
    else if (text.length == 1 && !strchr("\"\r\n.+-0123456789", *delimiter) &&
             !pl_is_letter(*delimiter) && pl_is_utf8(text))
        context->delimiter = *delimiter;
    else
        return PL_BAD_ARGUMENT(error,
                               "`delimiter` takes 'tab', 'space' or one character such as ';' that "
                               "no number holds, not '%s'",
                               pl_make_excerpt(text).text);
    return PURELIN_OK;
}

static purelin_status init_context(pl_table_context *context, const purelin_schema *model,
                                   purelin_error *error)
{
    const purelin_table_options *options = &context->options;
    context->keeps_empty_rows = context->is_prediction || options->target_path_count ||
                                (model ? model->delay_count : options->delay_count);
    purelin_string_view rest = pl_string_from(options->targets ? options->targets : "");
    context->expected_name = model && model->input_count ? pl_string_from(model->inputs[0].name)
                                                         : pl_string_next_item(&rest);
    /* PURELIN_KERNEL limits the tokenizer's instruction set as it does the kernels'. */
    context->simd = strcmp(purelin_about().kernel, "baseline") ? pl_get_simd_tokenizer() : nullptr;

    for (size_t i = 0; model && i < model->missing_code_count; i++)
        if (!pl_missing_codes_add(&context->codes, pl_string_from(model->missing_codes[i])))
            return PL_NO_MEMORY(error);
    rest =
        options->missing_codes ? pl_string_from(options->missing_codes) : (purelin_string_view){};
    if (!pl_is_utf8(rest))
        return PL_BAD_ARGUMENT(error, "`missing_codes` is not UTF-8 text");
    while (rest.text)
        if (!pl_missing_codes_add(&context->codes, pl_string_trim(pl_string_next_item(&rest))))
            return PL_NO_MEMORY(error);
    return parse_dialect_options(context, error);
}

/* Opening a pipe consumes it, so this comes first. */
static purelin_status check_path(const char *path, size_t part_count, bool *uses_stdin,
                                 purelin_error *error)
{
    if (!path)
        return PL_BAD_ARGUMENT(error, "a path is NULL");
    bool is_stdin = strcmp(path, "-") == 0;
    if (is_stdin && (*uses_stdin || part_count > 1))
        return PL_BAD_ARGUMENT(error, "standard input can be read only once, and by one process");
    *uses_stdin |= is_stdin;
    struct stat info;
    if (part_count > 1 && stat(path, &info) == 0 && !S_ISREG(info.st_mode) &&
        !S_ISDIR(info.st_mode))
        return PL_BAD_ARGUMENT(error, "%s is a pipe or a device, which only one process can read",
                               path);
    return PURELIN_OK;
}

static purelin_status open_files(purelin_table *table, purelin_error *error)
{
    const purelin_table_options *options = &table->context.options;
    const char *const *paths[] = {options->paths, options->target_paths};
    size_t kinds = table->kind_count = options->target_path_count ? FILE_KIND_COUNT : 1;
    if (!options->path_count)
        return PL_BAD_ARGUMENT(error, "name a data file, or - for standard input");
    if (!paths[0] || !paths[kinds - 1] || (options->delay_count && !options->delays))
        return PL_BAD_ARGUMENT(error, "an array in the options is NULL, but its count is not 0");
    if (kinds > 1 && options->target_path_count != options->path_count)
        return PL_BAD_ARGUMENT(
            error, "give `target_paths` once for each of the %zu data files, not %zu times",
            options->path_count, options->target_path_count);
    if (options->part >= pl_max(options->part_count, 1))
        return PL_BAD_ARGUMENT(error, "there is no part %zu of %zu", options->part,
                               options->part_count);
    size_t count = table->end_file = kinds * options->path_count;
    table->files = pl_arena_calloc(&table->context.arena, count, sizeof *table->files);
    purelin_status status = table->files ? PURELIN_OK : PL_NO_MEMORY(error);
    bool uses_stdin = false;
    for (size_t i = 0; !status && i < count; i++)
        status = check_path(paths[i % kinds][i / kinds], options->part_count, &uses_stdin, error);
    for (size_t i = 0, budget = MAX_BUFFERED_PIPE_BYTES; !status && i < count; i++) {
        pl_table_file *file = &table->files[table->file_count++];
        *file = (pl_table_file){&table->context, .index = i,
                                .is_target_file = i % kinds == TARGET_FILE};
        status = pl_input_init(&file->input, paths[i % kinds][i / kinds], &budget, error);
    }
    return status;
}

/* The first file that has rows decides. One message lists all its unusable columns. */
static purelin_status infer_types(purelin_table *table, purelin_error *error)
{
    purelin_error type_errors = {};
    bool has_rows = false;
    for (size_t i = 0; i < table->file_count && (!has_rows || i % table->kind_count); i++) {
        pl_table_file *file = &table->files[i];
        purelin_status status = pl_prepare_file(table, file, error);
        has_rows = file->rows > 0;
        if (!status && file->format->is_text)
            status = pl_csv_infer_types(file, table->selection.target_count, &has_rows,
                                        &type_errors, error);
        if (status)
            return status;
    }
    return type_errors.message[0] ? PL_BAD_DATA(error, "%s", type_errors.message) : PURELIN_OK;
}

/* Sets all but the columns. */
static void init_schema(purelin_table *table)
{
    const pl_table_context *context = &table->context;
    table->schema = table->selection.model
                        ? *table->selection.model
                        : (purelin_schema){.degree = context->options.degree,
                                           .delays = context->options.delays,
                                           .delay_count = context->options.delay_count,
                                           .missing_codes = context->codes.texts.items,
                                           .missing_code_count = context->codes.texts.count};
}

static purelin_status set_schema_columns(purelin_table *table, purelin_error *error)
{
    const pl_selection *selection = &table->selection;
    pl_table_context *context = &table->context;
    size_t count = selection->input_count + selection->target_count;
    purelin_column *columns = pl_arena_calloc(&context->arena, count, sizeof *columns);
    if (!columns)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++) {
        const pl_field *field = &selection->fields[pl_get_field_index(selection, i)];
        const pl_table_file *file =
            field->role == PURELIN_TARGET ? selection->targets : selection->data;
        columns[i] = field->known ? *field->known
                                  : (purelin_column){field->name, file->precision,
                                                     .categorical = field->categorical,
                                                     .absorbed = field->absorbed};
    }
    table->schema.inputs = columns;
    table->schema.input_count = selection->input_count;
    table->schema.targets = columns + selection->input_count;
    table->schema.target_count = selection->target_count;
    return PURELIN_OK;
}

static purelin_status select_fields(purelin_table *table, purelin_error *error)
{
    purelin_status status = pl_select_fields(&table->selection, error);
    if (!status)
        status = infer_types(table, error);
    return status ? status : set_schema_columns(table, error);
}

/* An svmlight table has no fields, so that a pass costs nothing for each input. */
static purelin_status select_features(purelin_table *table, purelin_error *error)
{
    pl_table_context *context = &table->context;
    const purelin_schema *model = table->selection.model;
    purelin_status status = pl_check_svmlight_options(table->files, error);
    pl_index_range range = {};
    if (!status && context->options.features)
        status = pl_parse_index_range(context->options.features, &range, error);
    for (size_t i = 0; !status && !model && !context->options.features && i < table->file_count;
         i++)
        if (!(status = pl_prepare_file(table, &table->files[i], error)))
            status = pl_scan_indices(&table->files[i], &range, error);
    return status ? status
                  : (model ? pl_match_features : pl_create_features)(table->files, range,
                                                                     &table->schema, error);
}

static purelin_status init_table(purelin_table *table, const purelin_schema *model,
                                 purelin_error *error)
{
    purelin_status status = init_context(&table->context, model, error);
    if (status || (status = open_files(table, error)))
        return status;
    pl_assign_ranges(table);
    pl_table_file *data = table->files, *targets = data + table->kind_count - 1;
    table->selection = (pl_selection){.model = model, .data = data, .targets = targets};
    init_schema(table);
    if ((status = pl_describe_file(table, data, error)) ||
        (status = pl_describe_file(table, targets, error)) ||
        (status = (table->context.is_svmlight ? select_features : select_fields)(table, error)))
        status = pl_check_corruption(data, status, error);
    if (status)
        return targets == data ? status : pl_check_corruption(targets, status, error);
    pl_init_table_source(table);
    return PURELIN_OK;
}

typedef enum { FOR_TRAINING, FOR_PREDICTION, FOR_SCORING } open_mode;

static purelin_status open_table(const purelin_table_options *options, const purelin_schema *model,
                                 open_mode mode, purelin_table **table, purelin_error *error)
{
    if (table)
        *table = nullptr;
    if (!options || !table || (mode != FOR_TRAINING && !model))
        return PL_BAD_ARGUMENT(error, "opening a table was given a NULL pointer");
    purelin_table *self = calloc(1, sizeof *self);
    if (!self)
        return PL_NO_MEMORY(error);
    pthread_mutex_init(&self->context.lock, nullptr);
    self->context.options = *options;
    self->context.is_prediction = mode == FOR_PREDICTION;
    if (mode == FOR_PREDICTION)
        self->context.options.target_path_count = 0;
    purelin_status status = init_table(self, model, error);
    if (status)
        purelin_table_close(self);
    else
        *table = self;
    return status;
}

purelin_status purelin_table_open(const purelin_table_options *options, purelin_table **table,
                                  purelin_error *error)
{
    return open_table(options, nullptr, FOR_TRAINING, table, error);
}

purelin_status purelin_table_open_to_predict(const purelin_table_options *options,
                                             const purelin_schema *model, purelin_table **table,
                                             purelin_error *error)
{
    return open_table(options, model, FOR_PREDICTION, table, error);
}

purelin_status purelin_table_open_to_score(const purelin_table_options *options,
                                           const purelin_schema *model, purelin_table **table,
                                           purelin_error *error)
{
    return open_table(options, model, FOR_SCORING, table, error);
}

void purelin_table_close(purelin_table *table)
{
    if (!table)
        return;
    pl_end_table_pass(table);
    for (size_t i = 0; i < table->selection.field_count; i++)
        pl_level_set_free(&table->selection.fields[i].levels);
    for (size_t i = 0; i < table->file_count; i++)
        pl_file_free(&table->files[i]);
    pl_missing_codes_free(&table->context.codes);
    pl_arena_free(&table->context.arena);
    pthread_mutex_destroy(&table->context.lock);
    free(table);
}

const purelin_source *purelin_table_source(const purelin_table *table)
{
    return table ? &table->source : nullptr;
}

void purelin_table_select_files(purelin_table *table, size_t first, size_t count)
{
    if (!table)
        return;
    size_t path_count = table->context.options.path_count;
    first = pl_min(first, path_count);
    table->first_file = first * table->kind_count;
    table->end_file = table->first_file + pl_min(count, path_count - first) * table->kind_count;
    pl_init_table_source(table);
}

const char *purelin_table_note(const purelin_table *table, size_t index)
{
    for (size_t kind = 0; table && kind < NOTE_KIND_COUNT; kind++)
        if (table->context.notes[kind].count && index-- == 0)
            return table->context.notes[kind].text;
    return nullptr;
}

void purelin_table_progress(const purelin_table *table, uint64_t *done, uint64_t *total)
{
    uint64_t total_bytes = table ? table->total_bytes : 0,
             bytes_done = table ? table->bytes_done : 0;
    if (total)
        *total = total_bytes;
    if (done)
        *done = total_bytes ? pl_min(bytes_done, total_bytes) : bytes_done;
}

size_t purelin_table_kept_count(const purelin_table *table)
{
    return table ? table->selection.kept_count : 0;
}

const char *purelin_table_kept_name(const purelin_table *table, size_t kept)
{
    if (kept >= purelin_table_kept_count(table))
        return nullptr;
    return table->selection.fields[table->selection.field_count + kept].name;
}

purelin_string_view purelin_table_kept_cell(const purelin_table *table, size_t worker, size_t row,
                                            size_t kept)
{
    size_t count = purelin_table_kept_count(table);
    if (kept >= count || worker >= table->worker_count)
        return (purelin_string_view){};
    const pl_file_block *block = &table->workers[worker].blocks[DATA_FILE];
    const purelin_string_view *cells = block->kept.data;
    return row < block->row_count ? cells[row * count + kept] : (purelin_string_view){};
}
