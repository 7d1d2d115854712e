/* A C client of the public headers, which reads a table from a file or from batches.
 *
 *     client fit|predict MODEL MISSING_CODE file CSV ROW_WEIGHTS CATEGORICAL CLASSIFY
 *     client fit|predict MODEL MISSING_CODE batches ROW_COUNT [NAME ROLE TYPE USAGE]...
 *
 * An empty argument is an option that is not set. The target of a file is y. A batch column's
 * buffers are the files NAME.values, NAME.validity and, for a dictionary, NAME.levels, whose
 * entries end with NUL. `predict` prints the outputs, one to a line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <purelin_table.h>

constexpr size_t MAX_COLUMNS = 16;
constexpr size_t MAX_LEVELS = 64;
constexpr size_t MAX_FILE_BYTES = 4096;

static purelin_error error;

static void check_status(purelin_status status)
{
    if (status) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

static const char *parse_optional(const char *argument)
{
    return *argument ? argument : nullptr;
}

static size_t parse_count(const char *argument)
{
    return strtoul(argument, nullptr, 10);
}

/* Returns the size, which is 0 if the file does not exist. */
static size_t read_file(const char *name, const char *extension, void *buffer)
{
    char path[256];
    snprintf(path, sizeof path, "%s.%s", name, extension);
    FILE *file = fopen(path, "rb");
    if (!file)
        return 0;
    size_t size = fread(buffer, 1, MAX_FILE_BYTES, file);
    fclose(file);
    return size;
}

typedef struct {
    purelin_column column;
    const char *levels[MAX_LEVELS];
    char values[MAX_FILE_BYTES], level_text[MAX_FILE_BYTES];
    uint8_t validity[MAX_FILE_BYTES];
} column_storage;

static purelin_column_group read_group(char **arguments, size_t row_count, column_storage *storage)
{
    const char *name = arguments[0];
    ptrdiff_t stride = (ptrdiff_t)(read_file(name, "values", storage->values) / row_count);
    size_t text_size = read_file(name, "levels", storage->level_text), level_count = 0;
    for (size_t at = 0; at < text_size; at += strlen(storage->level_text + at) + 1)
        storage->levels[level_count++] = storage->level_text + at;
    read_file(name, "validity", storage->validity);
    storage->column = (purelin_column){.name = name,
                                       .categorical = level_count > 0,
                                       .levels = storage->levels,
                                       .level_count = level_count,
                                       .usage = (purelin_usage)parse_count(arguments[3])};
    purelin_type type = (purelin_type)parse_count(arguments[2]);
    return (purelin_column_group){.role = (purelin_role)parse_count(arguments[1]),
                                  .values = {storage->values, type, row_count, 1, stride, stride},
                                  .columns = &storage->column,
                                  .validity = storage->validity};
}

static void print_outputs(const purelin_model *model, const double *outputs, size_t row_count)
{
    for (size_t i = 0; i < row_count * purelin_model_report(model)->output_count; i++)
        printf("%.17g\n", outputs[i]);
}

/* Fits if *model is nullptr, and otherwise predicts. */
static void run_on_batches(purelin_model **model, const char *code, char **arguments)
{
    static column_storage storage[MAX_COLUMNS];
    purelin_column_group groups[MAX_COLUMNS];
    size_t row_count = parse_count(*arguments++), count = 0;
    for (; *arguments; arguments += 4, count++)
        groups[count] = read_group(arguments, row_count, &storage[count]);
    size_t split = row_count / 3;
    purelin_batch batches[] = {
        {.groups = groups, .group_count = count, .rows = split},
        {.groups = groups, .group_count = count, .offset = split, .rows = row_count - split}};
    purelin_schema schema = {.missing_codes = &code, .missing_code_count = code != nullptr};
    purelin_data data = {.has_missing = true, .batches = batches, .batch_count = 2};
    if (*model) {
        static double outputs[MAX_FILE_BYTES];
        check_status(purelin_predict(*model, &data, nullptr, outputs, &error));
        print_outputs(*model, outputs, row_count);
    } else {
        data.schema = &schema;
        check_status(purelin_fit(&data, nullptr, model, &error));
    }
}

static purelin_status print_chunk(void *model, size_t, const double *outputs, size_t row_count,
                                  purelin_error *)
{
    print_outputs(model, outputs, row_count);
    return PURELIN_OK;
}

/* Fits if *model is nullptr, and otherwise predicts. */
static void run_on_file(purelin_model **model, const char *code, char **arguments)
{
    static purelin_table *table; /* still reachable if check_status exits */
    purelin_table_options options = {.paths = (const char *const *)arguments, .path_count = 1};
    if (*model) {
        purelin_sink sink = {.context = *model, .take = print_chunk};
        check_status(
            purelin_table_open_to_predict(&options, purelin_model_schema(*model), &table, &error));
        check_status(purelin_predict_source(*model, purelin_table_source(table),
                                            &(purelin_options){.threads = 1}, &sink, &error));
    } else {
        options.targets = "y";
        options.missing_codes = code;
        options.row_weights = parse_optional(arguments[1]);
        options.categorical = parse_optional(arguments[2]);
        options.classify = parse_optional(arguments[3]) != nullptr;
        check_status(purelin_table_open(&options, &table, &error));
        check_status(purelin_fit_source(purelin_table_source(table), nullptr, model, &error));
    }
    purelin_table_close(table);
}

int main(int count, char **arguments)
{
    if (count < 6)
        return 2;
    static purelin_model *model;
    bool is_fit = strcmp(arguments[1], "fit") == 0;
    if (!is_fit)
        check_status(purelin_model_load(arguments[2], &model, &error));
    if (strcmp(arguments[4], "file") == 0)
        run_on_file(&model, parse_optional(arguments[3]), arguments + 5);
    else
        run_on_batches(&model, parse_optional(arguments[3]), arguments + 5);
    if (is_fit)
        check_status(purelin_model_save(model, arguments[2], &error));
    purelin_model_free(model);
}
