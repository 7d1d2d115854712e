/* Aligns the columns and levels of summaries by name. */
#include "data/dictionary.h"
#include "summary/summary.h"

purelin_status pl_match_summary_columns(pl_arena *arena, const purelin_schema *to,
                                        const purelin_schema *from, ptrdiff_t **indices,
                                        purelin_error *error)
{
    ptrdiff_t *raw_indices = *indices =
        pl_arena_calloc(arena, pl_column_count(to) + 1, sizeof *raw_indices);
    const char **to_names = pl_column_names(arena, to), **from_names = pl_column_names(arena, from);
    if (arena->failed ||
        !pl_find_names(to_names, to->input_count, from_names, from->input_count, raw_indices) ||
        !pl_find_names(to_names + to->input_count, to->target_count, from_names + from->input_count,
                       from->target_count, raw_indices + to->input_count))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < pl_column_count(to); j++) {
        const purelin_column *column = pl_column(to, j);
        bool input = j < to->input_count;
        if (raw_indices[j] < 0)
            return PL_BAD_DATA(error, "the %s '%s' is in one summary but not in the other",
                               input ? "input" : "target", column->name);
        raw_indices[j] += input ? 0 : (ptrdiff_t)from->input_count;
        if (column->categorical != pl_column(from, (size_t)raw_indices[j])->categorical)
            return PL_BAD_DATA(error,
                               "column '%s' holds levels in one summary and numbers in the other",
                               column->name);
        if (column->absorbed != pl_column(from, (size_t)raw_indices[j])->absorbed)
            return PL_BAD_DATA(error, "column '%s' is absorbed in one summary but not in the other",
                               column->name);
    }
    raw_indices[pl_column_count(to)] = (ptrdiff_t)pl_column_count(from);
    return PURELIN_OK;
}

static purelin_status check_same_encoding(const purelin_schema *a, const purelin_schema *b,
                                          purelin_error *error)
{
    if (a->degree != b->degree)
        return PL_BAD_DATA(error, "one summary has powers up to %zu, and the other up to %zu",
                           a->degree, b->degree);
    if (a->delay_count != b->delay_count ||
        memcmp(a->delays, b->delays, a->delay_count * sizeof *a->delays) != 0)
        return PL_BAD_DATA(error, "the summaries have different delays");
    return PURELIN_OK;
}

/* Appends the `others` that are not in `names`. False if allocation fails. */
static bool unite_names(pl_arena *arena, const char *const **names, size_t *count,
                        const char *const *others, size_t other_count)
{
    if (!other_count)
        return true;
    const char **all = pl_arena_calloc(arena, *count + other_count, sizeof *all);
    ptrdiff_t *raw_indices = pl_arena_calloc(arena, other_count, sizeof *raw_indices);
    if (arena->failed || !pl_find_names(others, other_count, *names, *count, raw_indices))
        return false;
    for (size_t i = 0; i < *count; i++)
        all[i] = (*names)[i];
    for (size_t i = 0; i < other_count; i++)
        if (raw_indices[i] < 0)
            all[(*count)++] = others[i];
    *names = all;
    return true;
}

purelin_status pl_unite_schemas(pl_arena *arena, const purelin_schema *a, const purelin_schema *b,
                                purelin_schema *united, purelin_error *error)
{
    size_t count = pl_column_count(a);
    purelin_column *columns = pl_arena_calloc(arena, count, sizeof *columns);
    ptrdiff_t *raw_indices = nullptr, *inverse = nullptr;
    purelin_status status = arena->failed ? PL_NO_MEMORY(error) : check_same_encoding(a, b, error);
    if (!status)
        status = pl_match_summary_columns(arena, a, b, &raw_indices, error);
    if (!status)
        status = pl_match_summary_columns(arena, b, a, &inverse, error);
    for (size_t j = 0; !status && j < pl_column_count(b); j++)
        if (pl_column_count(b) != count || raw_indices[inverse[j]] != (ptrdiff_t)j)
            status = PL_BAD_DATA(
                error, "the summaries' columns cannot be matched, because some share a name");
    for (size_t j = 0; !status && j < count; j++) {
        const purelin_column *other = pl_column(b, (size_t)raw_indices[j]);
        columns[j] = *pl_column(a, j);
        if (!unite_names(arena, &columns[j].levels, &columns[j].level_count, other->levels,
                         other->level_count) ||
            !unite_names(arena, &columns[j].level_order, &columns[j].level_order_count,
                         other->level_order, other->level_order_count))
            status = PL_NO_MEMORY(error);
    }
    if (status)
        return status;
    *united = *a;
    united->levels_renumbered |= b->levels_renumbered;
    united->inputs = columns;
    united->targets = columns + a->input_count;
    if (!unite_names(arena, &united->missing_codes, &united->missing_code_count, b->missing_codes,
                     b->missing_code_count))
        return PL_NO_MEMORY(error);
    return pl_schema_check(united, error);
}

/* For each expanded column of `to`, its index in the summary `from`, or -1. */
static ptrdiff_t *map_expanded_columns(pl_arena *arena, const purelin_schema *to, pl_coding coding,
                                       const purelin_schema *from, const ptrdiff_t *raw_indices)
{
    ptrdiff_t *expanded = pl_arena_calloc(
        arena, pl_input_count(to, coding) + pl_output_count(to, coding), sizeof *expanded);
    size_t *starts = pl_arena_calloc(arena, pl_column_count(from) + 1, sizeof *starts), count = 0;
    for (size_t j = 0; !arena->failed && j < pl_column_count(from); j++) {
        pl_expansion expansion = pl_get_expansion(from, j, PL_ALL_LEVELS);
        starts[j + 1] = starts[j] + expansion.terms * expansion.taps;
    }
    for (size_t j = 0; !arena->failed && j < pl_column_count(to); j++) {
        const purelin_column *column = pl_column(to, j),
                             *old = pl_column(from, (size_t)raw_indices[j]);
        pl_expansion expansion = pl_get_expansion(to, j, coding);
        ptrdiff_t *levels = column->categorical
                                ? pl_arena_calloc(arena, column->level_count, sizeof *levels)
                                : nullptr;
        if (arena->failed || (levels && !pl_find_names(column->levels, column->level_count,
                                                       old->levels, old->level_count, levels)))
            return nullptr;
        for (size_t term = 0; term < expansion.terms; term++) {
            ptrdiff_t old_term = levels ? levels[expansion.first + term] : (ptrdiff_t)term;
            for (size_t tap = 0; tap < expansion.taps; tap++)
                expanded[count++] = old_term < 0
                                        ? -1
                                        : (ptrdiff_t)(starts[raw_indices[j]] +
                                                      (size_t)old_term * expansion.taps + tap);
        }
    }
    return arena->failed ? nullptr : expanded;
}

purelin_status pl_summary_project(purelin_summary *to, const purelin_schema *schema,
                                  pl_coding coding, const purelin_summary *from,
                                  purelin_error *error)
{
    pl_arena arena = {};
    ptrdiff_t *raw_indices = nullptr, *expanded = nullptr;
    purelin_status status =
        pl_summary_set_schema(to, schema)
            ? pl_match_summary_columns(&arena, schema, &from->schema, &raw_indices, error)
            : PL_NO_MEMORY(error);
    if (!status &&
        !(expanded = map_expanded_columns(&arena, schema, coding, &from->schema, raw_indices)))
        status = PL_NO_MEMORY(error);
    if (!status) {

        pl_add_row_counts(&to->counts, schema, &from->counts, raw_indices);
        to->schema.levels_renumbered |= from->schema.levels_renumbered;
        status = pl_moments_remap(&to->moments, pl_input_count(schema, coding),
                                  pl_output_count(schema, coding), &from->moments, expanded, error);
    }
    pl_arena_free(&arena);
    return status;
}
