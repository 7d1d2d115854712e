/* Summaries with fewer columns, for a refit without the rows. */
#include "data/dictionary.h"

#include "summary/summary.h"

/* Replaces the inputs or the targets of a schema by the requested ones. */
static purelin_status filter_schema(pl_arena *arena, purelin_schema *schema, purelin_role role,
                                    const char *const *requested, size_t count,
                                    purelin_error *error)
{
    const char *noun = role == PURELIN_INPUT ? "input" : "target";
    size_t first = pl_role_start(schema, role);
    const char **names = pl_column_names(arena, schema);
    ptrdiff_t *indices = pl_arena_calloc(arena, count, sizeof *indices);
    purelin_column *columns = pl_arena_calloc(arena, count, sizeof *columns);
    if (arena->failed ||
        !pl_find_names(requested, count, names + first, pl_role_width(schema, role), indices))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < count; j++) {
        if (indices[j] < 0)
            return PL_BAD_ARGUMENT(error, "the summary has no %s '%s'", noun, requested[j]);
        size_t index = first + (size_t)indices[j];
        if (!names[index])
            return PL_BAD_ARGUMENT(error, "the %s '%s' is selected twice", noun, requested[j]);
        names[index] = nullptr;
        columns[j] = *pl_column(schema, index);
    }
    pl_set_role_columns(schema, role, columns, count);
    return PURELIN_OK;
}

/* Without a categorical input, the result has moments. */
static purelin_status select_scattered(purelin_summary *selected, const purelin_schema *schema,
                                       const purelin_summary *summary, purelin_error *error)
{
    purelin_status status = pl_project_scattered(selected, schema, summary, error);
    if (status || pl_count_input_factors(schema))
        return status;
    purelin_summary expanded = {};
    return pl_replace_summary(selected, &expanded,
                              pl_expand_scattered(&expanded, schema, PL_ALL_LEVELS, selected, true,
                                                  &(pl_execution_context){.threads = 1}, error));
}

static purelin_status select_columns(const purelin_summary *summary, purelin_role role,
                                     const char *const *names, size_t count,
                                     purelin_summary **selected, purelin_error *error)
{
    if (selected)
        *selected = nullptr;
    bool named = names || !count;
    for (size_t j = 0; named && j < count; j++)
        named = names[j] != nullptr;
    if (!summary || !selected || !named)
        return PL_NULL_ARGUMENT(error);
    if (!summary->has_columns)
        return PL_BAD_DATA(error, "the summary has no columns yet");
    if (role == PURELIN_TARGET && !count)
        return PL_BAD_ARGUMENT(error, "a summary needs a target");
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema schema = summary->schema;
    purelin_status status = filter_schema(&arena, &schema, role, names, count, error);
    if (!status)
        status = purelin_summary_new(selected, error);
    if (!status)
        status = summary->sums
                     ? select_scattered(*selected, &schema, summary, error)
                     : pl_summary_project(*selected, &schema, PL_ALL_LEVELS, summary, error);
    if (!status)
        status = pl_add_shards(&(*selected)->shards, &summary->shards, error);
    if (status) {
        purelin_summary_free(*selected);
        *selected = nullptr;
    }
    return status;
}

purelin_status purelin_summary_select(const purelin_summary *summary, const char *const *inputs,
                                      size_t count, purelin_summary **selected,
                                      purelin_error *error)
{
    return select_columns(summary, PURELIN_INPUT, inputs, count, selected, error);
}

purelin_status purelin_summary_select_targets(const purelin_summary *summary,
                                              const char *const *targets, size_t count,
                                              purelin_summary **selected, purelin_error *error)
{
    return select_columns(summary, PURELIN_TARGET, targets, count, selected, error);
}
