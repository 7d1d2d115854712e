#include "data/column_matching.h"

#include <stdlib.h>

#include "data/batch.h"
#include "data/column_names.h"

constexpr size_t ABSENT = SIZE_MAX;

/* An exact match takes its column from any name that matches it only after case folding. */
static purelin_status find_by_name(const purelin_column *expected, size_t expected_count,
                                   const char *const *names, size_t count, size_t *indices,
                                   purelin_error *error)
{
    pl_name_index index = {.names = names, .count = count};
    bool *taken = calloc(count + 1, sizeof *taken);
    purelin_status status = taken ? PURELIN_OK : PL_NO_MEMORY(error);
    for (size_t j = 0; !status && j < expected_count; j++) {
        uint32_t found = 0;
        if (!pl_name_index_find(&index, pl_string_from(expected[j].name), &found))
            status = PL_NO_MEMORY(error);
        else if (found == PL_NAME_REPEATED)
            status = PL_BAD_DATA(error, "several columns are named '%s'",
                                 pl_make_name_excerpt(expected[j].name).text);
        else if ((indices[j] = found == PL_NAME_ABSENT ? ABSENT : found) != ABSENT)
            taken[found] |= strcmp(names[found], expected[j].name) == 0;
    }
    for (size_t j = 0; !status && j < expected_count; j++)
        if (indices[j] != ABSENT && taken[indices[j]] &&
            strcmp(names[indices[j]], expected[j].name) != 0)
            indices[j] = ABSENT;
    free(taken);
    pl_name_index_free(&index);
    return status;
}

/* Whether the names are pandas' default labels 0, 1, ... in any order, which `indices` inverts. */
static bool find_by_label(const char *const *names, size_t count, size_t *indices)
{
    for (size_t j = 0; j < count; j++)
        indices[j] = ABSENT;
    for (size_t j = 0; j < count; j++) {
        char *end = nullptr;
        size_t label = strtoull(names[j], &end, 10);
        if (!pl_is_digit(names[j][0]) || *end || label >= count || indices[label] != ABSENT)
            return false;
        indices[label] = j;
    }
    return true;
}

static bool is_identity(const size_t *indices, size_t count)
{
    for (size_t j = 0; j < count; j++)
        if (indices[j] != j && indices[j] != ABSENT)
            return false;
    return true;
}

/* Sets *matched, unless the columns are to be taken by position. */
static purelin_status match_names(pl_arena *arena, purelin_schema schema, purelin_role role,
                                  const char *const *names, size_t count, bool strict,
                                  size_t *indices, bool *matched, purelin_error *error)
{
    size_t expected_count = pl_role_width(&schema, role), absent_count = 0;
    const char **absent = pl_arena_calloc(arena, expected_count, sizeof *absent);
    if (!pl_schema_name_columns(arena, &schema))
        return PL_NO_MEMORY(error);
    const purelin_column *expected = pl_role_columns(&schema, role);
    purelin_status status = find_by_name(expected, expected_count, names, count, indices, error);
    for (size_t j = 0; !status && j < expected_count; j++)
        if (indices[j] == ABSENT)
            absent[absent_count++] = expected[j].name;
    *matched = !absent_count;
    if (status || *matched)
        return status;

    bool unnamed = pl_has_default_names(&schema, role),
         by_position = unnamed || (!strict && is_identity(indices, expected_count));
    *matched = count == expected_count && find_by_label(names, count, indices) &&
               (unnamed || is_identity(indices, count));
    if (*matched || by_position)
        return PURELIN_OK;
    pl_set_error(error, "the %s lack ", pl_role_name(role));
    pl_append_names(error, absent, absent_count);
    pl_append_error(error, "; their columns are ");
    pl_append_names(error, names, count);
    return PURELIN_BAD_DATA;
}

purelin_status pl_match_columns(const purelin_schema *schema, purelin_role role,
                                const char *const *names, size_t count, bool strict,
                                size_t *indices, purelin_error *error)
{
    const purelin_column *expected = pl_role_columns(schema, role);
    size_t expected_count = pl_role_width(schema, role), equal_count = 0;
    while (names && equal_count < pl_min(count, expected_count) &&
           (expected ? strcmp(names[equal_count], expected[equal_count].name) == 0
                     : pl_is_default_name(schema, role, equal_count, names[equal_count])))
        equal_count++;
    /* A single target may have any name. */
    bool in_order = count == expected_count &&
                    (equal_count == count || (role != PURELIN_INPUT && count == 1)),
         matched = false;
    pl_arena arena = {};
    purelin_status status =
        names && !in_order && role != PURELIN_ROW_WEIGHT
            ? match_names(&arena, *schema, role, names, count, strict, indices, &matched, error)
            : PURELIN_OK;
    pl_arena_free(&arena);
    for (size_t j = 0; !matched && j < expected_count; j++)
        indices[j] = j;
    return status || matched ? status : pl_check_column_count(role, count, expected_count, error);
}

purelin_status purelin_match_columns(const purelin_schema *schema, purelin_role role,
                                     const char *const *names, size_t count, size_t *indices,
                                     purelin_error *error)
{
    bool complete = schema && indices;
    for (size_t j = 0; names && j < count; j++)
        complete &= names[j] != nullptr;
    const purelin_column *expected = schema ? pl_role_columns(schema, role) : nullptr;
    for (size_t j = 0; expected && j < pl_role_width(schema, role); j++)
        complete &= expected[j].name != nullptr;
    if (!complete)
        return PL_NULL_ARGUMENT(error);
    if ((unsigned)role > PURELIN_TARGET)
        return PL_BAD_ARGUMENT(error, "role must be PURELIN_INPUT or PURELIN_TARGET");
    return pl_match_columns(schema, role, names, count, true, indices, error);
}
