#include "data/schema.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/hash_map.h"
#include "util/options.h"

/* ---- Default names ---- */

/* A letter, the digits of at most PURELIN_MAX_INPUTS, and a terminator. */
typedef struct {
    char text[12];
} default_name;

static bool is_single_target(const purelin_schema *schema, purelin_role role)
{
    return role != PURELIN_INPUT && schema->target_count == 1;
}

/* Names 10 d to 10 d + 9 are name d and one more digit, which is far faster than formatting. */
static const char **list_default_names(pl_arena *arena, const purelin_schema *schema,
                                       purelin_role role)
{
    size_t count = pl_role_width(schema, role);
    const char **names = (const char **)pl_arena_doubles(arena, count + 1, 3);
    if (!names)
        return nullptr;
    default_name *texts = (default_name *)(names + count); /* by number, from 0 */
    texts[0] = (default_name){{role == PURELIN_INPUT ? 'c' : 'y'}};
    for (size_t prefix = 0, number = 1; number <= count; prefix++) {
        size_t length = strlen(texts[prefix].text);
        for (char digit = (char)('0' + !prefix); digit <= '9' && number <= count;
             digit++, number++) {
            texts[number] = texts[prefix];
            texts[number].text[length] = digit;
            names[number - 1] = texts[number].text;
        }
    }
    if (is_single_target(schema, role))
        names[0] = texts[0].text;
    return names;
}

static const purelin_column *name_columns(pl_arena *arena, const purelin_schema *schema,
                                          purelin_role role)
{
    if (pl_role_columns(schema, role))
        return pl_role_columns(schema, role);
    size_t count = pl_role_width(schema, role);
    const char **names = list_default_names(arena, schema, role);
    purelin_column *columns = names ? pl_arena_calloc(arena, count, sizeof *columns) : nullptr;
    for (size_t j = 0; columns && j < count; j++)
        columns[j].name = names[j];
    return columns;
}

bool pl_schema_name_columns(pl_arena *arena, purelin_schema *schema)
{
    schema->inputs = name_columns(arena, schema, PURELIN_INPUT);
    schema->targets = name_columns(arena, schema, PURELIN_TARGET);
    return !arena->failed;
}

bool pl_is_default_name(const purelin_schema *schema, purelin_role role, size_t index,
                        const char *name)
{
    if (*name++ != (role == PURELIN_INPUT ? 'c' : 'y'))
        return false;
    if (is_single_target(schema, role))
        return !*name;
    char *end = nullptr;
    return *name >= '1' && *name <= '9' && strtoull(name, &end, 10) == index + 1 && !*end;
}

bool pl_has_default_names(const purelin_schema *schema, purelin_role role)
{
    const purelin_column *columns = pl_role_columns(schema, role);
    for (size_t j = 0; columns && j < pl_role_width(schema, role); j++)
        if (!pl_is_default_name(schema, role, j, columns[j].name))
            return false;
    return true;
}

pl_excerpt pl_column_name(const purelin_schema *schema, size_t index)
{
    purelin_role role = pl_column_role(schema, index);
    const char *name = pl_column(schema, index)->name;
    pl_excerpt excerpt = pl_make_name_excerpt(name ? name : role == PURELIN_INPUT ? "c" : "y");
    if (!name && !is_single_target(schema, role))
        snprintf(excerpt.text + 1, sizeof excerpt.text - 1, "%zu",
                 index - pl_role_start(schema, role) + 1);
    return excerpt;
}

/* ---- Validation ---- */

purelin_status pl_report_level_limit(bool absorbed, purelin_error *error)
{
    return PL_FAIL(error, PURELIN_TOO_LARGE,
                   "more than %zu levels, which is the limit; group them, %sor leave the column "
                   "out (`ignore`)",
                   pl_get_level_limit(absorbed), absorbed ? "" : "list the column in `absorb`, ");
}

bool pl_are_increasing(const char *const *names, size_t count)
{
    bool by_bytes = true, by_length = true;
    for (size_t i = 1, length = count ? strlen(*names) : 0; (by_bytes || by_length) && i < count;
         i++) {
        size_t previous_length = length;
        bool is_greater = strcmp(names[i], names[i - 1]) > 0;
        length = strlen(names[i]);
        by_bytes &= is_greater;
        by_length &= length == previous_length ? is_greater : length > previous_length;
    }
    return by_bytes || by_length;
}

static purelin_status check_levels(const purelin_column *column, const char *const *levels,
                                   size_t count, purelin_error *error)
{
    if (count > pl_get_level_limit(column->absorbed))
        return PL_FAIL(error, PURELIN_TOO_LARGE, "column '%s' has more than %zu levels",
                       column->name, pl_get_level_limit(column->absorbed));
    for (size_t i = 0; i < count; i++)
        if (!levels || !levels[i])
            return PL_BAD_ARGUMENT(error, "a level of column '%s' has no name", column->name);
    if (pl_are_increasing(levels, count))
        return PURELIN_OK;
    [[gnu::cleanup(pl_hash_map_free)]] pl_hash_map indices = {};
    if (!pl_hash_map_insert_names(&indices, levels, 0, count))
        return PL_NO_MEMORY(error);
    for (size_t i = 0; indices.count < count && i < count; i++)
        if (*pl_hash_map_find(&indices, pl_string_from(levels[i])) != i)
            return PL_BAD_ARGUMENT(error, "column '%s' lists the level '%s' twice", column->name,
                                   levels[i]);
    return PURELIN_OK;
}

static purelin_status check_column(const purelin_schema *schema, size_t index, purelin_error *error)
{
    const purelin_column *column = pl_column(schema, index);
    if (!column->name || (unsigned)column->precision > PURELIN_BOOL)
        return PL_BAD_ARGUMENT(error, "column %zu of the schema needs a name and a known precision",
                               index + 1);
    if (column->absorbed && (!column->categorical || index >= schema->input_count))
        return PL_BAD_ARGUMENT(error, "column '%s' is absorbed, so it must be a categorical input",
                               column->name);
    if (!column->categorical)
        return PURELIN_OK;
    if (index >= schema->input_count && schema->target_count > 1)
        return PL_BAD_ARGUMENT(error, "the target '%s' holds labels, so it must be the only target",
                               column->name);
    purelin_status status = check_levels(column, column->levels, column->level_count, error);
    return status ? status
                  : check_levels(column, column->level_order, column->level_order_count, error);
}

static purelin_status check_delays(const purelin_schema *schema, purelin_error *error)
{
    const size_t *delays = schema->delays;
    if (schema->delay_count && !delays)
        return PL_BAD_ARGUMENT(error, "delay_count is %zu, but delays is NULL",
                               schema->delay_count);
    for (size_t i = 0; i < schema->delay_count; i++) {
        if (delays[i] > PURELIN_MAX_DELAY)
            return PL_FAIL(error, PURELIN_TOO_LARGE, "a delay may be at most %d (got %zu)",
                           PURELIN_MAX_DELAY, delays[i]);
        if (i && delays[i] <= delays[i - 1])
            return PL_BAD_ARGUMENT(error,
                                   "delays must be strictly increasing: delays[%zu] = %zu follows "
                                   "delays[%zu] = %zu",
                                   i, delays[i], i - 1, delays[i - 1]);
    }
    if (schema->delay_count < 2 || delays[0] || !schema->inputs || !schema->targets)
        return PURELIN_OK;
    for (size_t c = 0; c < schema->target_count; c++)
        for (size_t j = 0; j < schema->input_count; j++)
            if (strcmp(schema->targets[c].name, schema->inputs[j].name) == 0)
                return PL_BAD_ARGUMENT(
                    error, "the target '%s' cannot be an input at delay 0; start the delays at 1",
                    schema->targets[c].name);
    return PURELIN_OK;
}

purelin_status pl_schema_check(const purelin_schema *schema, purelin_error *error)
{
    if (schema->degree > PURELIN_MAX_DEGREE)
        return PL_FAIL(error, PURELIN_TOO_LARGE, "the degree may be at most %d (got %zu)",
                       PURELIN_MAX_DEGREE, schema->degree);
    if (schema->input_count > PURELIN_MAX_INPUTS || schema->target_count > PURELIN_MAX_INPUTS)
        return PL_FAIL(error, PURELIN_TOO_LARGE,
                       "there may be at most %d inputs, and as many outputs", PURELIN_MAX_INPUTS);
    for (size_t i = 0; i < schema->missing_code_count; i++)
        if (!schema->missing_codes || !schema->missing_codes[i])
            return PL_BAD_ARGUMENT(error, "missing_codes[%zu] is NULL", i);
    purelin_status status = PURELIN_OK;
    size_t end = schema->targets ? pl_column_count(schema) : schema->input_count;
    for (size_t j = schema->inputs ? 0 : schema->input_count; !status && j < end; j++)
        status = check_column(schema, j, error);
    if (status || (status = check_delays(schema, error)))
        return status;
    return pl_check_input_count(schema, error);
}

purelin_status pl_check_input_count(const purelin_schema *schema, purelin_error *error)
{
    purelin_schema complete = pl_schema_with_defaults(schema);
    size_t input_count = pl_input_count(&complete, PL_ALL_LEVELS);
    if (input_count > PURELIN_MAX_INPUTS)
        return PL_FAIL(error, PURELIN_TOO_LARGE,
                       "levels, powers and delays make %zu inputs; the limit is %d", input_count,
                       PURELIN_MAX_INPUTS);
    return PURELIN_OK;
}

/* ---- Copying ---- */

static const size_t NO_DELAY = 0;

purelin_schema pl_schema_with_defaults(const purelin_schema *schema)
{
    purelin_schema complete = *schema;
    complete.degree = pl_max(schema->degree, 1);
    complete.delays = schema->delay_count ? schema->delays : &NO_DELAY;
    complete.delay_count = pl_max(schema->delay_count, 1);
    return complete;
}

static const char *copy_string(pl_arena *arena, const char *string)
{
    return pl_arena_memdup(arena, string, strlen(string) + 1, 1);
}

/* One allocation holds all the text. Strings that are adjacent in memory are copied together. */
static const char *const *copy_strings(pl_arena *arena, const char *const *strings, size_t count)
{
    size_t *ends = count ? (size_t *)pl_arena_doubles(arena, count, 1) : nullptr, size = 0;
    for (size_t i = 0; ends && i < count; i++)
        ends[i] = size += strlen(strings[i]) + 1;
    char *text =
        ends ? (char *)pl_arena_doubles(arena, pl_ceil_div(size, sizeof(double)), 1) : nullptr;
    for (size_t i = 0, start = 0, run = 0, run_start = 0; text && i < count; i++) {
        size_t end = ends[i];
        memcpy(&ends[i], &(char *){text + start}, sizeof text);
        start = end;
        if (i + 1 < count && strings[i + 1] == strings[run] + (end - run_start))
            continue;
        memcpy(text + run_start, strings[run], end - run_start);
        run = i + 1;
        run_start = end;
    }
    return text ? (const char *const *)ends : nullptr;
}

static const purelin_column *copy_columns(pl_arena *arena, const purelin_column *from, size_t count)
{
    purelin_column *to = from ? pl_arena_calloc(arena, count, sizeof *to) : nullptr;
    for (size_t j = 0; to && j < count; j++) {
        to[j] = (purelin_column){.name = copy_string(arena, from[j].name),
                                 .precision = from[j].precision,
                                 .categorical = from[j].categorical,
                                 .absorbed = from[j].absorbed};
        if (!from[j].categorical)
            continue;
        to[j].level_count = from[j].level_count;
        to[j].levels = copy_strings(arena, from[j].levels, from[j].level_count);
        to[j].level_order_count = from[j].level_order_count;
        to[j].level_order = copy_strings(arena, from[j].level_order, from[j].level_order_count);
    }
    return to;
}

bool pl_schema_copy(pl_arena *arena, const purelin_schema *from, purelin_schema *to)
{
    purelin_schema copy = *from;
    copy.inputs = copy_columns(arena, from->inputs, from->input_count);
    copy.targets = copy_columns(arena, from->targets, from->target_count);
    copy.delays = pl_max_delay(from)
                      ? pl_arena_memdup(arena, from->delays, from->delay_count, sizeof(size_t))
                      : &NO_DELAY;
    copy.missing_codes = copy_strings(arena, from->missing_codes, from->missing_code_count);
    *to = copy;
    return !arena->failed && (!pl_has_levels(to) || pl_schema_name_columns(arena, to));
}

/* ---- Expansion ---- */

static size_t find_first_factor(const purelin_schema *schema)
{
    size_t j = schema->inputs ? 0 : schema->input_count;
    while (j < schema->input_count && !schema->inputs[j].categorical)
        j++;
    return j;
}

bool pl_has_levels(const purelin_schema *schema)
{
    return find_first_factor(schema) < schema->input_count || pl_is_classifier(schema);
}

size_t pl_count_input_factors(const purelin_schema *schema)
{
    size_t count = 0;
    for (size_t j = find_first_factor(schema); j < schema->input_count; j++)
        count +=
            schema->inputs[j].categorical ? pl_get_expansion(schema, j, PL_ALL_LEVELS).taps : 0;
    return count;
}

size_t pl_count_absorbed(const purelin_schema *schema)
{
    size_t count = 0;
    for (size_t j = 0; schema->inputs && j < schema->input_count; j++)
        count += schema->inputs[j].absorbed;
    return count;
}

size_t pl_count_effects(const purelin_schema *schema)
{
    size_t count = 0;
    for (size_t j = 0; schema->inputs && j < schema->input_count; j++)
        count += schema->inputs[j].absorbed ? schema->inputs[j].level_count : 0;
    return count;
}

bool pl_is_plain(const purelin_schema *schema)
{
    return schema->degree == 1 && !pl_max_delay(schema) && !pl_has_levels(schema);
}

void pl_choose_baselines(purelin_schema *schema, const purelin_options *options)
{
    size_t first_factor = find_first_factor(schema), count = schema->input_count;
    schema->first_baseline_input =
        (uint32_t)(first_factor == count                            ? 0
                   : pl_is_penalized(options)                       ? count
                   : options->no_bias && !pl_count_absorbed(schema) ? first_factor + 1
                                                                    : 0);
}

pl_expansion pl_get_expansion(const purelin_schema *schema, size_t index, pl_coding coding)
{
    const purelin_column *column = pl_column(schema, index);
    bool input = index < schema->input_count;
    size_t taps = input ? schema->delay_count : 1, levels = column->level_count;
    if (!column->categorical)
        return (pl_expansion){1, input ? schema->degree : 1, taps};
    if (column->absorbed)
        return (pl_expansion){0, 0, 1};
    size_t first = coding == PL_MODEL_LEVELS &&
                   (input ? levels > 0 && index >= schema->first_baseline_input : levels == 2);
    return (pl_expansion){first, levels - first, taps};
}

size_t pl_input_count(const purelin_schema *schema, pl_coding coding)
{
    size_t first_factor = find_first_factor(schema), terms = first_factor * schema->degree;
    for (size_t j = first_factor; j < schema->input_count; j++)
        terms += pl_get_expansion(schema, j, coding).terms;
    return pl_saturating_multiply(terms, schema->delay_count);
}

size_t pl_output_count(const purelin_schema *schema, pl_coding coding)
{
    return pl_is_classifier(schema) ? pl_get_expansion(schema, schema->input_count, coding).terms
                                    : schema->target_count;
}

/* "column=level", without the cost of printf for each of millions of levels. */
static const char *make_dummy_name(pl_arena *arena, const char *column, const char *level)
{
    size_t length = strlen(column), level_size = strlen(level) + 1;
    char *name = pl_arena_calloc(arena, length + 1 + level_size, 1);
    if (name)
        memcpy(mempcpy(mempcpy(name, column, length), "=", 1), level, level_size);
    return name;
}

const char *const *pl_list_expanded_names(pl_arena *arena, const purelin_schema *schema,
                                          purelin_role role)
{
    if (!pl_role_columns(schema, role) && (role != PURELIN_INPUT || pl_is_plain(schema)))
        return list_default_names(arena, schema, role);
    const purelin_column *columns = name_columns(arena, schema, role);
    size_t count =
        (role == PURELIN_INPUT ? pl_input_count : pl_output_count)(schema, PL_MODEL_LEVELS);
    const char **names = pl_arena_calloc(arena, count, sizeof *names), **next = names;
    for (size_t j = 0; j < pl_role_width(schema, role) && !arena->failed; j++) {
        const purelin_column *column = &columns[j];
        pl_expansion expansion =
            pl_get_expansion(schema, pl_role_start(schema, role) + j, PL_MODEL_LEVELS);
        for (size_t term = expansion.first; term < expansion.first + expansion.terms; term++) {
            const char *name = column->categorical
                                   ? make_dummy_name(arena, column->name, column->levels[term])
                               : term > 1 ? pl_arena_sprintf(arena, "%s^%zu", column->name, term)
                                          : column->name;
            for (size_t tap = 0; name && tap < expansion.taps; tap++) {
                size_t delay = role == PURELIN_INPUT ? schema->delays[tap] : 0;
                *next++ = delay ? pl_arena_sprintf(arena, "%s[t-%zu]", name, delay) : name;
            }
        }
    }
    return arena->failed ? nullptr : names;
}
