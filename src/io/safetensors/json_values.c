/* The parts of a file's metadata, as JSON. */
#include <string.h>

#include "io/safetensors/json_values.h"
#include "util/buffer.h"
#include "util/matrix.h"

static const char *const PRECISIONS[] = {
    [PURELIN_F64] = "F64", [PURELIN_F32] = "F32", [PURELIN_F16] = "F16", [PURELIN_I64] = "I64"};
constexpr int PRECISION_COUNT = sizeof PRECISIONS / sizeof *PRECISIONS;

/* From this many levels on, an absorbed column stores them as one string, with separators. Jansson
 * spends about 100 bytes and 0.5 microseconds on each item of an array. */
constexpr size_t MIN_JOINED_LEVELS = 1000;
constexpr char LEVEL_SEPARATOR = ',';

/* Every integer type is stored as I64, since only exactness matters. */
static const char *get_precision_name(const purelin_column *column)
{
    return PRECISIONS[pl_min(column->precision, PURELIN_I64)];
}

/* On failure, releases the array and returns nullptr. */
static json_t *append_value(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return nullptr;
}

json_t *pl_strings_to_json(const char *const *strings, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; array && i < count; i++)
        array = append_value(array, json_string(strings[i]));
    return array;
}

json_t *pl_counts_to_json(const size_t *counts, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; array && i < count; i++)
        array = append_value(array, json_integer((json_int_t)counts[i]));
    return array;
}

static json_t *levels_to_json(const purelin_column *column)
{
    [[gnu::cleanup(pl_vector_free)]] pl_vector text = {};
    bool is_joined = column->absorbed && column->level_count >= MIN_JOINED_LEVELS;
    for (size_t i = 0; is_joined && i < column->level_count; i++) {
        purelin_string_view name = pl_string_from(column->levels[i]);
        is_joined = !pl_string_contains(name, LEVEL_SEPARATOR);
        if (!pl_vector_append(&text, name.text, name.length + 1))
            return nullptr;
        ((char *)text.data)[text.size - 1] = LEVEL_SEPARATOR;
    }
    return is_joined ? json_stringn(text.data, text.size - 1)
                     : pl_strings_to_json(column->levels, column->level_count);
}

static json_t *column_to_json(const purelin_column *column)
{
    size_t order_count = column->level_order_count;
    if (column->categorical)
        return json_pack(order_count ? "{ssso*soso}" : "{ssso*so}", "name", column->name,
                         "absorbed", column->absorbed ? json_true() : nullptr, "levels",
                         levels_to_json(column), "level_order",
                         order_count ? pl_strings_to_json(column->level_order, order_count)
                                     : nullptr);
    return column->precision == PURELIN_F64
               ? json_string(column->name)
               : json_pack("{ssss}", "name", column->name, "precision", get_precision_name(column));
}

/* Numbers of one precision with the default names are stored as a count. */
static json_t *role_to_json(const purelin_schema *schema, purelin_role role)
{
    size_t first = pl_role_start(schema, role), count = pl_role_width(schema, role);
    bool is_input = role == PURELIN_INPUT,
         is_uniform = count >= (is_input ? 1U : 2U) && pl_has_default_names(schema, role);
    purelin_type precision = is_input ? pl_column(schema, 0)->precision : PURELIN_F64;
    const purelin_column *columns = pl_role_columns(schema, role);
    for (size_t j = 0; is_uniform && columns && j < count; j++)
        is_uniform = !columns[j].categorical && columns[j].precision == precision;
    if (is_uniform)
        return json_pack("{sIss*}", "count", (json_int_t)count, "precision",
                         is_input ? get_precision_name(pl_column(schema, first)) : nullptr);
    json_t *array = json_array();
    for (size_t j = 0; array && j < count; j++)
        array = append_value(array, columns ? column_to_json(&columns[j])
                                            : json_string(pl_column_name(schema, first + j).text));
    return array;
}

json_t *pl_schema_to_json(const purelin_schema *schema)
{
    return json_pack(
        "{sososIsososbso*so*}", "inputs", role_to_json(schema, PURELIN_INPUT), "targets",
        role_to_json(schema, PURELIN_TARGET), "degree", (json_int_t)schema->degree, "delays",
        pl_counts_to_json(schema->delays, schema->delay_count), "missing_codes",
        pl_strings_to_json(schema->missing_codes, schema->missing_code_count), "target_axis",
        schema->target_axis, "first_baseline_input",
        schema->first_baseline_input ? json_integer(schema->first_baseline_input) : nullptr,
        "levels_renumbered", schema->levels_renumbered ? json_true() : nullptr);
}

bool pl_are_counts(const void *reals, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        double value = pl_load_double((const char *)reals + i * sizeof value, PURELIN_F64);
        if (!(value >= 0 && value <= (double)PL_MAX_COUNT) || value != (double)(json_int_t)value)
            return false;
    }
    return true;
}

size_t *pl_counts_from_json(pl_arena *arena, const json_t *value, size_t *count)
{
    *count = json_array_size(value);
    size_t *counts =
        json_is_array(value) ? pl_arena_calloc(arena, *count, sizeof *counts) : nullptr;
    for (size_t i = 0; counts && i < *count; i++)
        if (!pl_count_from_json(json_array_get(value, i), &counts[i]))
            return nullptr;
    return counts;
}

const char **pl_strings_from_json(pl_arena *arena, const json_t *value, size_t *count)
{
    *count = json_array_size(value);
    const char **strings =
        json_is_array(value) ? pl_arena_calloc(arena, *count, sizeof *strings) : nullptr;
    for (size_t i = 0; strings && i < *count; i++) {
        const json_t *string = json_array_get(value, i);
        strings[i] = json_is_string(string) ? pl_arena_memdup(arena, json_string_value(string),
                                                              json_string_length(string) + 1, 1)
                                            : nullptr;
        if (!strings[i])
            return nullptr;
    }
    return strings;
}

static const char **levels_from_json(pl_arena *arena, const json_t *value, size_t *count)
{
    if (!json_is_string(value))
        return pl_strings_from_json(arena, value, count);
    size_t length = json_string_length(value);
    char *text = pl_arena_memdup(arena, json_string_value(value), length + 1, 1);
    *count = 1;
    for (size_t i = 0; text && i < length; i++)
        *count += text[i] == LEVEL_SEPARATOR;
    const char **levels = text ? pl_arena_calloc(arena, *count, sizeof *levels) : nullptr;
    for (size_t i = 0; levels && i < *count; i++) {
        levels[i] = text;
        text = strchrnul(text, LEVEL_SEPARATOR);
        *text++ = '\0';
    }
    return levels;
}

static bool parse_precision(const char *name, purelin_type *precision)
{
    size_t type = 0;
    while (type < PRECISION_COUNT && strcmp(name, PRECISIONS[type]) != 0)
        type++;
    *precision = (purelin_type)type;
    return type < PRECISION_COUNT;
}

static bool column_from_json(pl_arena *arena, json_t *value, purelin_column *column)
{
    const char *precision = PRECISIONS[PURELIN_F64];
    json_t *levels = nullptr, *order = nullptr;
    column->name = json_string_value(value);
    if (!column->name && json_unpack(value, "{sss?ss?os?o}", "name", &column->name, "precision",
                                     &precision, "levels", &levels, "level_order", &order) != 0)
        return false;
    column->name = pl_arena_memdup(arena, column->name, strlen(column->name) + 1, 1);
    column->categorical = levels != nullptr;
    column->absorbed = json_is_true(json_object_get(value, "absorbed"));
    column->levels = levels ? levels_from_json(arena, levels, &column->level_count) : nullptr;
    column->level_order =
        order ? pl_strings_from_json(arena, order, &column->level_order_count) : nullptr;
    return column->name && parse_precision(precision, &column->precision) &&
           (!levels || column->levels) && (!order || column->level_order);
}

static const purelin_column *columns_from_json(pl_arena *arena, const json_t *value, size_t *count)
{
    *count = json_array_size(value);
    purelin_column *columns =
        json_is_array(value) ? pl_arena_calloc(arena, *count, sizeof *columns) : nullptr;
    for (size_t j = 0; columns && j < *count; j++)
        if (!column_from_json(arena, json_array_get(value, j), &columns[j]))
            return nullptr;
    return columns;
}

static const purelin_column *role_from_json(pl_arena *arena, const json_t *value, bool is_input,
                                            size_t *count)
{
    if (!json_is_object(value))
        return columns_from_json(arena, value, count);
    if (!pl_count_from_json(json_object_get(value, "count"), count) || *count > PURELIN_MAX_INPUTS)
        return nullptr;
    const char *name =
        is_input ? json_string_value(json_object_get(value, "precision")) : PRECISIONS[PURELIN_F64];
    purelin_schema unnamed = {.input_count = is_input ? *count : 0,
                              .target_count = is_input ? 0 : *count};
    purelin_type precision = PURELIN_F64;
    if (!name || !parse_precision(name, &precision) || !pl_schema_name_columns(arena, &unnamed))
        return nullptr;
    purelin_column *columns = (purelin_column *)(is_input ? unnamed.inputs : unnamed.targets);
    for (size_t j = 0; j < *count; j++)
        columns[j].precision = precision;
    return columns;
}

static bool schema_from_json(pl_arena *arena, const json_t *value, purelin_schema *schema)
{
    *schema = (purelin_schema){.target_axis = json_is_true(json_object_get(value, "target_axis")),
                               .levels_renumbered =
                                   json_is_true(json_object_get(value, "levels_renumbered"))};
    schema->delays =
        pl_counts_from_json(arena, json_object_get(value, "delays"), &schema->delay_count);
    schema->inputs =
        role_from_json(arena, json_object_get(value, "inputs"), true, &schema->input_count);
    schema->targets =
        role_from_json(arena, json_object_get(value, "targets"), false, &schema->target_count);
    schema->missing_codes = pl_strings_from_json(arena, json_object_get(value, "missing_codes"),
                                                 &schema->missing_code_count);
    const json_t *baseline = json_object_get(value, "first_baseline_input");
    size_t first_baseline = 0;
    if (baseline &&
        (!pl_count_from_json(baseline, &first_baseline) || first_baseline > schema->input_count))
        return false;
    schema->first_baseline_input = (uint32_t)first_baseline;
    return schema->delays && schema->inputs && schema->targets && schema->missing_codes &&
           schema->delay_count && schema->target_count &&
           pl_count_from_json(json_object_get(value, "degree"), &schema->degree) && schema->degree;
}

purelin_status pl_read_schema(pl_container *container, pl_arena *arena, purelin_schema *schema,
                              purelin_error *error)
{
    bool valid = schema_from_json(arena, pl_container_get_json(container, "schema"), schema) &&
                 pl_schema_check(schema, nullptr) == PURELIN_OK;
    return valid ? PURELIN_OK : pl_report_corruption(container, "its schema is not valid", error);
}
