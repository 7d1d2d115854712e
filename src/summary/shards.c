/* Merges summaries, and detects a shard that is merged twice. */
#include <stdlib.h>

#include "data/dictionary.h"
#include "summary/summary.h"

/* ---- Lists of shards ---- */

static int compare_fingerprints(const void *a, const void *b)
{
    const char *left = *(const char *const *)a, *right = *(const char *const *)b;
    return strncmp(left, right, strcspn(left, " "));
}

static const char *get_shard_name(const char *entry)
{
    const char *space = strchr(entry, ' ');
    return space ? space + 1 : entry;
}

/* The part of an insertion that can fail: checks for duplicates, and copies the new entries to the
 * spare capacity, past the end of the merged list. */
static purelin_status stage_entries(pl_shards *shards, const pl_shards *other, purelin_error *error)
{
    for (size_t i = 0; shards->count && i < other->count; i++) {
        const char **duplicate = bsearch(&other->entries[i], shards->entries, shards->count,
                                         sizeof *duplicate, compare_fingerprints);
        if (duplicate)
            return PL_BAD_DATA(
                error, "the same shard is given twice: the rows of %s are already there, from %s",
                get_shard_name(other->entries[i]), get_shard_name(*duplicate));
    }
    pl_arena *arena = &shards->arena;
    arena->failed = false;
    if (shards->spare < 2 * other->count) {
        size_t capacity = 2 * (shards->count + other->count);
        const char **entries = pl_arena_calloc(arena, capacity, sizeof *entries);
        if (!entries)
            return PL_NO_MEMORY(error);
        for (size_t i = 0; i < shards->count; i++)
            entries[i] = shards->entries[i];
        shards->entries = entries;
        shards->spare = capacity - shards->count;
    }
    for (size_t i = 0; i < other->count; i++)
        shards->entries[shards->count + other->count + i] =
            pl_arena_sprintf(arena, "%s", other->entries[i]);
    return arena->failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}

/* Inserts the staged entries from the last, so that no entry moves twice. */
static void insert_staged(pl_shards *shards, size_t count)
{
    const char **entries = shards->entries;
    size_t unmoved = shards->count, staged = unmoved + count;
    shards->count += count;
    shards->spare -= count;
    for (; count; count--) {
        size_t index = 0;
        for (size_t end = unmoved; index < end;) {
            size_t middle = (index + end) / 2;
            if (compare_fingerprints(&entries[middle], &entries[staged + count - 1]) < 0)
                index = middle + 1;
            else
                end = middle;
        }
        memmove(entries + index + count, entries + index, (unmoved - index) * sizeof *entries);
        entries[index + count - 1] = entries[staged + count - 1];
        unmoved = index;
    }
}

purelin_status pl_add_shards(pl_shards *shards, const pl_shards *other, purelin_error *error)
{
    purelin_status status = stage_entries(shards, other, error);
    if (!status)
        insert_staged(shards, other->count);
    return status;
}

purelin_status purelin_summary_seal(purelin_summary *summary, const char *name,
                                    purelin_error *error)
{
    if (!summary || !name)
        return PL_NULL_ARGUMENT(error);
    if (!summary->counts.rows || summary->shards.count)
        return PURELIN_OK;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    const char *entry = pl_format_shard_entry(&arena, summary, name);
    return entry
               ? pl_add_shards(&summary->shards, &(pl_shards){.entries = &entry, .count = 1}, error)
               : PL_NO_MEMORY(error);
}

/* ---- Merging ---- */

const char **pl_column_names(pl_arena *arena, const purelin_schema *schema)
{
    const char **names = pl_arena_calloc(arena, pl_column_count(schema), sizeof *names);
    for (size_t j = 0; names && j < pl_column_count(schema); j++)
        names[j] = pl_column(schema, j)->name;
    return names;
}

/* Copies a summary without rows, with the column types of `reference`, matched by name. A reader
 * that saw no cell of a column cannot know that it is categorical. */
static purelin_status copy_with_types(purelin_summary *copy, const purelin_summary *empty,
                                      const purelin_schema *reference, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema schema = empty->schema;
    size_t count = pl_column_count(&schema);
    const char **names = pl_column_names(&arena, &schema),
               **reference_names = pl_column_names(&arena, reference);
    purelin_column *columns = pl_arena_calloc(&arena, count, sizeof *columns);
    ptrdiff_t *indices = pl_arena_calloc(&arena, count, sizeof *indices);
    bool found = !arena.failed &&
                 pl_find_names(names, count, reference_names, pl_column_count(reference), indices);
    for (size_t j = 0; found && j < count; j++)
        columns[j] =
            indices[j] < 0 ? *pl_column(&schema, j) : *pl_column(reference, (size_t)indices[j]);
    schema.inputs = columns;
    schema.targets = found ? columns + schema.input_count : nullptr;
    purelin_status status = found ? pl_schema_check(&schema, error) : PL_NO_MEMORY(error);
    if (!status)
        status = pl_summary_init(copy, &schema, empty->moments.mode, error);
    if (!status)
        pl_add_row_counts(&copy->counts, &schema, &empty->counts, nullptr);
    return status;
}

static purelin_status merge_with_types(purelin_summary *summary, const purelin_summary *other,
                                       const pl_execution_context *execution, purelin_error *error)
{
    bool other_is_empty = pl_is_empty(other);
    if (!summary->has_columns || !other->has_columns ||
        (!pl_is_empty(summary) && !other_is_empty) ||
        !(pl_has_levels(&summary->schema) || pl_has_levels(&other->schema)))
        return pl_merge_rows(summary, other, execution, error);
    purelin_summary copy = {};
    if (other_is_empty) {
        purelin_status status = copy_with_types(&copy, other, &summary->schema, error);
        status = status ? status : pl_merge_rows(summary, &copy, execution, error);
        pl_summary_clear(&copy);
        return status;
    }
    purelin_status status = copy_with_types(&copy, summary, &other->schema, error);
    return pl_replace_summary(summary, &copy,
                              status ? status : pl_merge_rows(&copy, other, execution, error));
}

purelin_status pl_summary_merge(purelin_summary *summary, const purelin_summary *other,
                                const pl_execution_context *execution, purelin_error *error)
{
    pl_shards shards = summary->shards;
    summary->shards = (pl_shards){};
    purelin_status status = stage_entries(&shards, &other->shards, error);
    if (!status)
        status = merge_with_types(summary, other, execution, error);
    if (!status)
        insert_staged(&shards, other->shards.count);
    summary->shards = shards;
    return status;
}
