/* Maps the indices of svmlight text to inputs. */
#include <inttypes.h>
#include <stdio.h>

#include "io/svmlight/svmlight.h"

/* So that an index fits a name, and a range cannot overflow. */
constexpr size_t MAX_INDEX_DIGITS = 10;

static const char *const LABEL_NAME = "label";

static bool read_index(purelin_string_view *text, uint64_t *index)
{
    size_t digits = pl_count_digits(*text);
    *index = strtoull(text->text, nullptr, 10);
    *text = pl_string_skip(*text, digits);
    return digits && digits <= MAX_INDEX_DIGITS;
}

purelin_status pl_parse_index_range(const char *text, pl_index_range *range, purelin_error *error)
{
    purelin_string_view rest = pl_string_from(text);
    uint64_t first = 1, last = 0;
    bool is_valid = read_index(&rest, &last);
    if (is_valid && pl_string_starts_with(rest, "-")) {
        first = last;
        rest = pl_string_skip(rest, 1);
        is_valid = read_index(&rest, &last);
    }
    if (!is_valid || rest.length || last < first)
        return PL_BAD_ARGUMENT(error,
                               "`features` takes a range of indices such as 0-999, or N for 1-N, "
                               "not '%s'",
                               pl_make_name_excerpt(text).text);
    *range = (pl_index_range){first, last - first + 1};
    return PURELIN_OK;
}

purelin_status pl_check_svmlight_options(const pl_table_file *file, purelin_error *error)
{
    const purelin_table_options *options = &file->context->options;
    const struct {
        bool is_set;
        const char *name;
    } unsupported[] = {{options->target_path_count, "target_paths"},
                       {options->row_weights, "row_weights"},
                       {options->categorical, "categorical"},
                       {options->absorb, "absorb"},
                       {options->keep, "keep"},
                       {file->context->decimal == ',', "decimal"},
                       {options->delimiter, "delimiter"},
                       {options->header == PURELIN_HEADER_PRESENT, "header=present"}};
    for (size_t i = 0; i < sizeof unsupported / sizeof *unsupported; i++)
        if (unsupported[i].is_set)
            return PL_BAD_ARGUMENT(error, "%s is svmlight text, to which `%s` does not apply%s",
                                   file->input.label, unsupported[i].name,
                                   options->features ? "" : "; if it is not, give `delimiter`");
    if (options->targets && purelin_select_columns(options->targets, "", &LABEL_NAME, 1,
                                                   &(size_t){}, &(size_t){}, nullptr))
        return PL_BAD_ARGUMENT(error,
                               "%s is svmlight text, whose target is each row's label; leave out "
                               "`targets`",
                               file->input.label);
    return PURELIN_OK;
}

/* ---- Names ---- */

static bool parse_name(const purelin_column *column, uint64_t *index)
{
    purelin_string_view rest = pl_string_from(column->name);
    if (column->categorical || !pl_string_starts_with(rest, "f") ||
        (pl_string_starts_with(rest, "f0") && rest.length > 2))
        return false;
    rest = pl_string_skip(rest, 1);
    return read_index(&rest, index) && !rest.length;
}

bool pl_has_feature_names(const purelin_schema *model)
{
    for (size_t j = 0; j < model->input_count; j++)
        if (!parse_name(&model->inputs[j], &(uint64_t){}))
            return false;
    return true;
}

/* Null if allocation fails. */
static const char **list_names(pl_arena *arena, pl_index_range range)
{
    const char **names = pl_arena_calloc(arena, range.count, sizeof *names);
    char (*texts)[MAX_INDEX_DIGITS + sizeof "f"] =
        pl_arena_calloc(arena, range.count, sizeof *texts);
    for (size_t j = 0; names && texts && j < range.count; j++) {
        snprintf(texts[j], sizeof *texts, "f%" PRIu64, range.first + j);
        names[j] = texts[j];
    }
    return texts ? names : nullptr;
}

/* Sets the map's `inputs` from the inputs' names, which must lie in its range. */
static bool map_names(pl_table_context *context, const purelin_schema *schema)
{
    pl_feature_map *map = &context->features;
    uint32_t *inputs = pl_arena_calloc(&context->arena, map->count, sizeof *inputs);
    if (!inputs)
        return false;
    for (size_t i = 0; i < map->count; i++)
        inputs[i] = PL_EXCLUDED_FEATURE;
    bool is_identity = schema->input_count == map->count;
    for (uint32_t j = 0; j < schema->input_count; j++) {
        uint64_t index = 0;
        parse_name(&schema->inputs[j], &index);
        inputs[index - map->first] = j;
        is_identity &= index - map->first == j;
    }
    map->inputs = is_identity ? nullptr : inputs;
    return true;
}

static purelin_status check_range(const pl_table_file *file, pl_index_range range,
                                  purelin_error *error)
{
    if (range.count <= PURELIN_MAX_INPUTS)
        return PURELIN_OK;
    pl_set_file_error(error, file, 0,
                      "the indices %" PRIu64 "-%" PRIu64 " exceed the limit of %d inputs",
                      range.first, range.first + range.count - 1, PURELIN_MAX_INPUTS);
    return PURELIN_TOO_LARGE;
}

/* ---- Training ---- */

/* Applies `inputs` and `ignore` to *count names, and lists the selected ones in `columns`. */
static purelin_status select_inputs(const purelin_table_options *options, const char **names,
                                    purelin_column *columns, size_t *count, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t name_count = *count, listed_count = name_count, ignored_count = 0;
    size_t *listed = pl_arena_calloc(&arena, name_count, sizeof *listed),
           *ignored = pl_arena_calloc(&arena, name_count, sizeof *ignored);
    purelin_status status = arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
    if (!status && options->inputs)
        status = purelin_select_columns(options->inputs, "`inputs`", names, name_count, listed,
                                        &listed_count, error);
    if (!status && options->ignore)
        status = purelin_select_columns(options->ignore, "`ignore`", names, name_count, ignored,
                                        &ignored_count, error);
    if (status)
        return status;
    for (size_t i = 0; i < ignored_count; i++)
        names[ignored[i]] = nullptr;
    *count = 0;
    for (size_t i = 0; i < listed_count; i++) {
        const char *name = names[options->inputs ? listed[i] : i];
        if (name)
            columns[(*count)++].name = name;
    }
    return *count ? PURELIN_OK : PL_BAD_ARGUMENT(error, "`ignore` excludes every input");
}

purelin_status pl_create_features(const pl_table_file *file, pl_index_range range,
                                  purelin_schema *schema, purelin_error *error)
{
    pl_table_context *context = file->context;
    if (!range.count)
        return PL_BAD_FILE(error, file, 0, "no row has an entry index:value");
    purelin_status status = check_range(file, range, error);
    if (status)
        return status;
    size_t count = range.count;
    const char **names = list_names(&context->arena, range);
    purelin_column *columns = pl_arena_calloc(&context->arena, count + 1, sizeof *columns);
    if (!names || !columns)
        return PL_NO_MEMORY(error);
    if ((status = select_inputs(&context->options, names, columns, &count, error)))
        return status;
    columns[count] = (purelin_column){LABEL_NAME, .categorical = context->options.classify};
    schema->inputs = columns;
    schema->input_count = count;
    schema->targets = columns + count;
    schema->target_count = 1;
    context->features = (pl_feature_map){range.first, range.count, nullptr, schema, true};
    bool is_selected = context->options.inputs || context->options.ignore;
    return !is_selected || map_names(context, schema) ? PURELIN_OK : PL_NO_MEMORY(error);
}

/* ---- Matching a model ---- */

static pl_index_range find_named_range(const purelin_schema *model)
{
    uint64_t first = UINT64_MAX, last = 0;
    for (size_t j = 0; j < model->input_count; j++) {
        uint64_t index = 0;
        parse_name(&model->inputs[j], &index);
        first = pl_min(first, index);
        last = pl_max(last, index);
    }
    return model->input_count ? (pl_index_range){first, last - first + 1} : (pl_index_range){};
}

static purelin_status check_positional(const pl_table_file *file, pl_index_range range,
                                       const purelin_schema *model, purelin_error *error)
{
    size_t count = model->input_count;
    for (size_t j = 0; j < count; j++)
        if (model->inputs[j].categorical)
            return PL_BAD_FILE(error, file, 0,
                               "svmlight text cannot hold the model's categorical input '%s'; if "
                               "this is other text, give `delimiter`",
                               pl_make_name_excerpt(model->inputs[j].name).text);
    if (range.count != count)
        return PL_BAD_ARGUMENT(error,
                               "%s is svmlight text, and the model was trained on other data; give "
                               "the indices of its %zu inputs, as `features=0-%zu` or "
                               "`features=1-%zu`",
                               file->input.label, count, count - 1, count);
    return PURELIN_OK;
}

purelin_status pl_match_features(const pl_table_file *file, pl_index_range range,
                                 purelin_schema *schema, purelin_error *error)
{
    pl_table_context *context = file->context;
    if (context->is_prediction)
        schema->target_count = 0;
    if (schema->target_count > 1)
        return PL_BAD_FILE(error, file, 0, "svmlight text has one target, but the model has %zu",
                           schema->target_count);
    if (!pl_has_feature_names(schema)) {
        context->features = (pl_feature_map){range.first, range.count, nullptr, schema, true};
        return check_positional(file, range, schema, error);
    }
    range = find_named_range(schema);
    context->features = (pl_feature_map){range.first, range.count, nullptr, schema,
                                         context->options.new_feature_is_error};
    purelin_status status = check_range(file, range, error);
    return status || map_names(context, schema) ? status : PL_NO_MEMORY(error);
}
