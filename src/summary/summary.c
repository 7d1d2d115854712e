#include "summary/summary.h"
#include "summary/scattered/level_sums.h"

#include <stdlib.h>

#include "device/device.h"
#include "runtime/threads.h"

bool pl_summary_set_schema(purelin_summary *summary, const purelin_schema *schema)
{
    *summary = (purelin_summary){.has_columns = true};
    bool copied = pl_reserve_row_counts(&summary->counts, &summary->arena, schema) &&
                  pl_schema_copy(&summary->arena, schema, &summary->schema);
    summary->schema.first_baseline_input = 0;
    return copied;
}

purelin_status pl_summary_init(purelin_summary *summary, const purelin_schema *schema,
                               pl_accumulation_mode mode, purelin_error *error)
{
    if (!pl_summary_set_schema(summary, schema))
        return PL_NO_MEMORY(error);
    return pl_moments_init(&summary->moments, pl_input_count(schema, PL_ALL_LEVELS),
                           pl_output_count(schema, PL_ALL_LEVELS), mode, error);
}

bool pl_append_levels(purelin_summary *summary, const purelin_schema *schema, size_t index,
                      size_t *capacity)
{
    purelin_column *column =
        (purelin_column *)pl_column(&summary->schema, index); /* in its arena */
    const purelin_column *source = pl_column(schema, index);
    size_t old_count = column->level_count, count = source->level_count, size = 0;
    const char **levels = (const char **)column->levels;
    if (count == old_count)
        return true;
    if (count > *capacity) {
        if (!(levels = pl_arena_calloc(&summary->arena, 2 * count, sizeof *levels)))
            return false;
        for (size_t i = 0; i < old_count; i++)
            levels[i] = column->levels[i];
        column->levels = levels;
        *capacity = 2 * count;
    }
    for (size_t i = old_count; i < count; i++)
        size += strlen(source->levels[i]) + 1;
    char *text = pl_arena_calloc(&summary->arena, size, 1);
    for (size_t i = old_count; text && i < count; i++) {
        levels[i] = text;
        text = stpcpy(text, source->levels[i]) + 1;
    }
    column->level_count = text ? count : old_count;
    return text;
}

bool pl_is_empty(const purelin_summary *summary)
{
    return (summary->sums ? summary->sums->weight : summary->moments.weight).high == 0;
}

void pl_summary_clear(purelin_summary *summary)
{
    pl_arena_free(&summary->arena);
    pl_arena_free(&summary->shards.arena);
    pl_moments_free(&summary->moments);
    pl_level_sums_free(summary->sums);
    *summary = (purelin_summary){};
}

/* ---- Merging ---- */

/* Whether two summaries add up without alignment. Those of one pass with unnamed columns do. */
static bool have_same_columns(const purelin_schema *a, const purelin_schema *b)
{
    bool equal = a->input_count == b->input_count && a->target_count == b->target_count &&
                 a->degree == b->degree && a->delay_count == b->delay_count &&
                 a->missing_code_count == b->missing_code_count &&
                 memcmp(a->delays, b->delays, a->delay_count * sizeof *a->delays) == 0 &&
                 !pl_has_levels(a) && !pl_has_levels(b) && !a->inputs == !b->inputs &&
                 !a->targets == !b->targets;
    for (size_t i = 0; equal && i < a->missing_code_count; i++)
        equal = strcmp(a->missing_codes[i], b->missing_codes[i]) == 0;
    size_t end = a->targets ? pl_column_count(a) : a->input_count;
    for (size_t j = a->inputs ? 0 : a->input_count; equal && j < end; j++)
        equal = strcmp(pl_column(a, j)->name, pl_column(b, j)->name) == 0;
    return equal;
}

static purelin_status merge_aligned(purelin_summary *summary, const purelin_summary *other,
                                    const pl_execution_context *execution, purelin_error *error)
{
    purelin_status status = pl_moments_merge(&summary->moments, &other->moments, execution, error);
    if (!status)
        pl_add_row_counts(&summary->counts, &summary->schema, &other->counts, nullptr);
    return status;
}

static purelin_status copy_summary(purelin_summary *to, const purelin_summary *from,
                                   purelin_error *error)
{
    if (from->sums)
        return pl_project_scattered(to, &from->schema, from, error);
    if (!pl_summary_set_schema(to, &from->schema))
        return PL_NO_MEMORY(error);
    pl_add_row_counts(&to->counts, &to->schema, &from->counts, nullptr);
    return pl_moments_remap(&to->moments, from->moments.m, from->moments.k, &from->moments, nullptr,
                            error);
}

purelin_status pl_replace_summary(purelin_summary *summary, purelin_summary *other,
                                  purelin_status status)
{
    pl_summary_clear(status ? other : summary);
    if (!status)
        *summary = *other;
    return status;
}

/* Only moments can take moments, so the scattered summary of the two is expanded. */
static purelin_status merge_forms(purelin_summary *summary, const purelin_summary *other,
                                  const pl_execution_context *execution, purelin_error *error)
{
    const purelin_summary *scattered = summary->sums ? summary : other;
    purelin_summary expanded = {};
    purelin_status status = pl_expand_scattered(&expanded, &scattered->schema, PL_ALL_LEVELS,
                                                scattered, true, execution, error);
    if (scattered == summary)
        return pl_replace_summary(summary, &expanded,
                                  status ? status
                                         : pl_merge_rows(&expanded, other, execution, error));
    status = status ? status : pl_merge_rows(summary, &expanded, execution, error);
    pl_summary_clear(&expanded);
    return status;
}

purelin_status pl_merge_rows(purelin_summary *summary, const purelin_summary *other,
                             const pl_execution_context *execution, purelin_error *error)
{
    purelin_summary merged = {}, aligned = {};
    if (!other->has_columns)
        return PURELIN_OK;
    if (!summary->has_columns)
        return pl_replace_summary(summary, &merged, copy_summary(&merged, other, error));
    if (summary->sums || other->sums)
        return (summary->sums || pl_is_empty(summary)) && (other->sums || pl_is_empty(other))
                   ? pl_merge_scattered(summary, other, execution, error)
                   : merge_forms(summary, other, execution, error);
    if (have_same_columns(&summary->schema, &other->schema))
        return merge_aligned(summary, other, execution, error);

    pl_arena arena = {};
    purelin_schema united;
    purelin_status status =
        pl_unite_schemas(&arena, &summary->schema, &other->schema, &united, error);
    if (!status)
        status = pl_summary_project(&merged, &united, PL_ALL_LEVELS, summary, error);
    if (!status)
        status = pl_summary_project(&aligned, &united, PL_ALL_LEVELS, other, error);
    if (!status)
        status = merge_aligned(&merged, &aligned, execution, error);
    pl_summary_clear(&aligned);
    pl_arena_free(&arena);
    return pl_replace_summary(summary, &merged, status);
}

/* ---- The public functions ---- */

purelin_status purelin_summary_new(purelin_summary **summary, purelin_error *error)
{
    if (!summary)
        return PL_NULL_ARGUMENT(error);
    *summary = calloc(1, sizeof **summary);
    return *summary ? PURELIN_OK : PL_NO_MEMORY(error);
}

void purelin_summary_free(purelin_summary *summary)
{
    if (summary)
        pl_summary_clear(summary);
    free(summary);
}

static purelin_status add_rows(purelin_summary *summary, pl_reader *reader, purelin_error *error)
{
    if (pl_adds_in_place(summary, reader))
        return pl_add_in_place(summary, reader, error);
    purelin_summary added;

    bool scatters = pl_is_empty(summary)
                        ? pl_prefers_scatter(reader->source->schema, reader->source->rows)
                        : summary->sums != nullptr;
    pl_gram_backend backend = pl_requests_cuda(reader->progress.options) ? PL_BACKEND_CUDA
                              : scatters                                 ? PL_BACKEND_EXACT_SCATTER
                                                                         : PL_BACKEND_FLOAT64;
    purelin_status status = pl_summarize(&added, reader, PL_GRAM_CHECKED, backend, error);
    if (!status && !pl_schema_name_columns(&added.arena, &added.schema))
        status = PL_NO_MEMORY(error);
    if (!summary->has_columns)
        return pl_replace_summary(summary, &added, status);
    pl_execution_context execution = {
        .threads = reader->threads, .progress = &reader->progress, .backend = added.backend};
    if (!status)
        status = pl_summary_merge(summary, &added, &execution, error);
    pl_summary_clear(&added);
    return status;
}

purelin_status purelin_summary_add_source(purelin_summary *summary, const purelin_source *source,
                                          const purelin_options *options, purelin_error *error)
{
    if (!summary)
        return PL_NULL_ARGUMENT(error);
    pl_reader reader;
    purelin_status status =
        pl_reader_open(&reader, source, purelin_summary_schema(summary), true, options, error);
    if (!status)
        status = add_rows(summary, &reader, error);
    pl_reader_close(&reader);
    return status;
}

purelin_status purelin_summary_add(purelin_summary *summary, const purelin_data *data,
                                   const purelin_options *options, purelin_error *error)
{
    return purelin_summary_add_source(summary, &(purelin_source){.resident = data}, options, error);
}

purelin_status purelin_summary_merge(purelin_summary *summary, const purelin_summary *other,
                                     purelin_error *error)
{
    if (!summary || !other)
        return PL_NULL_ARGUMENT(error);
    if (summary == other)
        return PL_BAD_ARGUMENT(error, "a summary cannot be merged with itself");
    return pl_summary_merge(
        summary, other, &(pl_execution_context){.threads = pl_get_thread_count(nullptr)}, error);
}

size_t purelin_summary_missing(const purelin_summary *summary, size_t column)
{
    bool exists = summary && summary->has_columns && column <= pl_column_count(&summary->schema);
    return exists ? (size_t)summary->counts.missing_cells[column] : 0;
}

size_t purelin_summary_rows(const purelin_summary *summary)
{
    return summary ? summary->counts.rows : 0;
}

size_t purelin_summary_dropped_rows(const purelin_summary *summary)
{
    return summary ? summary->counts.dropped_rows : 0;
}

const purelin_schema *purelin_summary_schema(const purelin_summary *summary)
{
    return summary && summary->has_columns ? &summary->schema : nullptr;
}
