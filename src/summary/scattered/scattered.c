/* Summaries in the scattered form: adding blocks, merging, and expanding to moments. */
#include "summary/summary.h"

#include "summary/scattered/exact_gram.h"

/* The sums take O(d^2 + f^2) memory for d numeric columns and f factors. With few rows, or perhaps
 * few, the rows themselves are smaller. */
constexpr size_t MAX_NARROW_COLUMNS = 256;
constexpr size_t MAX_STREAMED_COLUMNS = 2048;
/* A pair's table costs about as much as this many products, even if it is empty. */
constexpr size_t COLUMNS_PER_FACTOR = 4;

bool pl_prefers_scatter(const purelin_schema *schema, size_t rows)
{
    size_t factor_count = pl_count_input_factors(schema);
    if (!factor_count || pl_count_absorbed(schema))
        return factor_count;
    size_t columns =
        pl_list_numeric_columns(schema, PL_ALL_LEVELS, nullptr) + COLUMNS_PER_FACTOR * factor_count;
    return columns <= (rows ? pl_max(rows, MAX_NARROW_COLUMNS) : MAX_STREAMED_COLUMNS);
}

purelin_status pl_init_scattered(purelin_summary *summary, const purelin_schema *schema,
                                 pl_accumulation_mode mode, bool is_exact, purelin_error *error)
{
    if (!pl_summary_set_schema(summary, schema))
        return PL_NO_MEMORY(error);
    summary->moments.mode = mode;
    return pl_level_sums_new(&summary->schema, is_exact, &summary->sums, error);
}

/* ---- Adding blocks ---- */

purelin_status pl_add_scattered(purelin_summary *summary, const pl_block *block,
                                size_t expected_rows, const pl_execution_context *execution,
                                purelin_error *error)
{
    pl_level_sums *sums = summary->sums;
    for (pl_factor_sums *factor = sums->factors; factor < sums->factors + sums->factor_count;
         factor++) {
        if (!pl_append_levels(summary, block->schema, factor->column, &factor->name_capacity))
            return PL_NO_MEMORY(error);
    }
    purelin_status status = pl_add_to_levels(sums, block, expected_rows, error);
    pl_block numeric = *block;
    numeric.classes = nullptr;
    if (!status && !sums->is_exact)
        return pl_moments_add(&sums->numeric, &numeric, execution, error);
    if (!status)
        pl_record_rounding(&sums->numeric, &numeric, sums->shift + 1);
    return status;
}

purelin_status pl_complete_products(purelin_summary *summary, const pl_execution_context *execution,
                                    bool *is_usable, purelin_error *error)
{
    pl_level_sums *sums = summary->sums;
    size_t count = pl_count_sum_columns(sums), width = sums->width;
    purelin_status status = pl_moments_finalize(&sums->numeric, execution, error);
    *is_usable = sums->numeric.has_gram &&
                 summary->counts.rows > pl_input_count(&summary->schema, PL_ALL_LEVELS);
    if (status || !*is_usable)
        return status;
    for (size_t f = 0; f < sums->factor_count; f++)
        for (size_t level = 0; level < sums->factors[f].level_count; level++) {
            double *record = pl_get_level_record(sums, f, level);
            for (size_t j = 0; j < count; j++)
                pl_set_entry(record, width, j, pl_two_sum(record[j], record[width + j]));
        }
    double *totals = sums->products;
    for (size_t level = 0; level < sums->factors->level_count; level++)
        for (size_t j = 0; j < count; j++)
            pl_set_entry(totals, width, j,
                         pl_dd_add(pl_get_entry(totals, width, j),
                                   pl_get_entry(pl_get_level_record(sums, 0, level), width, j)));
    for (size_t i = 1; i < count; i++) {
        pl_dd mean = pl_dd_divide(pl_get_entry(totals, width, i), pl_get_entry(totals, width, 0));
        for (size_t j = i; j < (i <= sums->m ? count : i + 1); j++)
            pl_set_entry(pl_get_product_record(sums, i), width, j,
                         pl_dd_add(pl_dd_of(pl_get_gram(&sums->numeric, i - 1, j - 1)),
                                   pl_dd_multiply(mean, pl_get_entry(totals, width, j))));
    }
    return PURELIN_OK;
}

/* ---- Merging ---- */

/* Adds the sums and the counts of `from` to those of a summary with other columns. */
static purelin_status add_summary(purelin_summary *to, pl_level_sums *sums,
                                  const purelin_summary *from,
                                  const pl_execution_context *execution, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    ptrdiff_t *raw_indices = nullptr;
    purelin_status status =
        pl_match_summary_columns(&arena, &to->schema, &from->schema, &raw_indices, error);
    if (!status && from->sums)
        status = pl_merge_level_sums(sums, &to->schema, from->sums, &from->schema, raw_indices,
                                     execution, error);
    if (!status) {
        pl_add_row_counts(&to->counts, &to->schema, &from->counts, raw_indices);
        to->schema.levels_renumbered |= from->schema.levels_renumbered;
    }
    return status;
}

purelin_status pl_merge_scattered(purelin_summary *summary, const purelin_summary *other,
                                  const pl_execution_context *execution, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema united;
    purelin_summary merged = {};
    purelin_status status =
        pl_unite_schemas(&arena, &summary->schema, &other->schema, &united, error);
    if (!status && !pl_summary_set_schema(&merged, &united))
        status = PL_NO_MEMORY(error);
    if (!status && !summary->sums)
        status = pl_level_sums_new(&united, other->sums->is_exact, &merged.sums, error);
    if (!status)
        status = add_summary(&merged, summary->sums ? summary->sums : merged.sums, other, execution,
                             error);
    if (!status) {
        pl_add_row_counts(&merged.counts, &united, &summary->counts, nullptr);
        merged.moments.mode = summary->moments.mode;
        merged.sums = summary->sums ? summary->sums : merged.sums;
        summary->sums = nullptr;
    }
    return pl_replace_summary(summary, &merged, status);
}

purelin_status pl_project_scattered(purelin_summary *to, const purelin_schema *schema,
                                    const purelin_summary *from, purelin_error *error)
{
    purelin_status status = pl_init_scattered(to, schema, from->moments.mode, true, error);
    return status ? status
                  : add_summary(to, to->sums, from, &(pl_execution_context){.threads = 1}, error);
}

purelin_status pl_expand_scattered(purelin_summary *to, const purelin_schema *schema,
                                   pl_coding coding, const purelin_summary *from, bool as_factor,
                                   const pl_execution_context *execution, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_layout layout;
    if (!pl_summary_set_schema(to, schema) ||
        !pl_make_layout(&arena, from->sums, &from->schema, schema, coding, &layout))
        return PL_NO_MEMORY(error);
    pl_add_row_counts(&to->counts, schema, &from->counts, nullptr);
    pl_moments *moments = &to->moments;
    purelin_status status = pl_init_layout_moments(&layout, moments, error);
    if (!status && !as_factor)
        status = pl_expand_gram(&layout, moments, execution->threads, error);
    if (status || moments->has_gram || pl_is_empty(from))
        return status;
    pl_exact_gram gram;
    if (!(status = pl_expand_exactly(&arena, &layout, &gram, error)))
        status = pl_factor_exact_gram(&gram, pl_max(from->counts.rows, 1) - 1, moments, execution,
                                      error);
    moments->gram_error = !from->sums->is_exact;
    return status;
}
