/* From a summary's columns, one for each level, to a model's.
 *
 * A factor's dummies add up to 1, so with a bias or another factor they are dependent. Without a
 * penalty, each factor then loses its first level. A penalty would make the predictions depend on
 * which level that is, so there every level stays, and the solution is orthogonal to the known null
 * vectors. These join the rows with a target of 0, as constraints: that leaves the solution
 * unchanged, and keeps the system well-conditioned however small the penalty is. */
#include "data/dictionary.h"
#include "summary/scattered/level_sums.h"
#include "summary/summary.h"
#include "util/norm.h"
#include "util/options.h"

/* `first` is the raw column's first expanded column, or in the scattered form its first factor. */
static bool has_level(const purelin_summary *summary, size_t first, size_t taps, size_t level)
{
    const pl_level_sums *sums = summary->sums;
    bool occurs = false;
    for (size_t tap = 0; tap < taps; tap++)
        occurs |= sums ? level < sums->factors[first + tap].level_count &&
                             *pl_get_level_record(sums, first + tap, level) > 0
                       : summary->moments.mean[first + level * taps + tap] > 0;
    return occurs;
}

/* The summary's schema with only the levels that some row had, in sorted order. */
static bool select_occurring_levels(pl_arena *arena, const purelin_summary *summary,
                                    purelin_schema *schema)
{
    const purelin_schema *original = &summary->schema;
    purelin_column *columns = pl_arena_calloc(arena, pl_column_count(original), sizeof *columns);
    if (!columns)
        return false;
    bool renumbered = false;
    for (size_t j = 0, first = 0; j < pl_column_count(original); j++) {
        pl_expansion expansion = pl_get_expansion(original, j, PL_ALL_LEVELS);
        columns[j] = *pl_column(original, j);
        if (columns[j].categorical) {
            const char **levels = pl_arena_calloc(arena, columns[j].level_count, sizeof *levels);
            size_t count = 0;
            for (size_t level = 0; levels && level < columns[j].level_count; level++)
                if (has_level(summary, first, expansion.taps, level))
                    levels[count++] = columns[j].levels[level];
            columns[j].levels = levels;
            columns[j].level_count = count;
            if (!levels || !pl_sort_levels(&columns[j], levels))
                return false;
            columns[j].level_order_count = 0;
            renumbered |= count && memcmp(levels, pl_column(original, j)->levels,
                                          count * sizeof *levels) != 0;
        }
        first += expansion.taps * (summary->sums ? columns[j].categorical : expansion.terms);
    }
    *schema = *original;
    schema->levels_renumbered &= renumbered;
    schema->inputs = columns;
    schema->targets = columns + original->input_count;
    return true;
}

purelin_status pl_finish_model_schema(purelin_schema *schema, const purelin_options *options,
                                      purelin_error *error)
{
    if (pl_is_classifier(schema) && schema->targets[0].level_count < 2)
        return PL_BAD_DATA(error, "the target '%s' has only one class", schema->targets[0].name);
    pl_choose_baselines(schema, options);
    return PURELIN_OK;
}

purelin_status pl_get_model_schema(pl_arena *arena, const purelin_summary *summary,
                                   const purelin_options *options, purelin_schema *schema,
                                   purelin_error *error)
{
    return select_occurring_levels(arena, summary, schema)
               ? pl_finish_model_schema(schema, options, error)
               : PL_NO_MEMORY(error);
}

/* Sets to `value` the entries of the dummies of one factor at one delay that some row had. Returns
 * their count. `row` may be nullptr. */
static size_t fill_dummies(double *row, double value, const double *means, size_t first,
                           pl_expansion expansion)
{
    size_t count = 0;
    for (size_t j = first; j < first + expansion.terms * expansion.taps; j += expansion.taps) {
        count += means[j] > 0;
        if (row && means[j] > 0)
            row[j] = value;
    }
    return count;
}

/* Writes orthogonal null vectors of the dummies, each of squared norm `eigenvalue`, to zeroed rows
 * of m numbers. With a bias, each is the sum of one factor's dummies at one delay. Without, it is
 * that sum less a weighted mean of the earlier sums, which `earlier` accumulates. Both may be
 * nullptr, to count the rows. */
static size_t list_constraints(const purelin_summary *summary, bool bias, double eigenvalue,
                               double *rows, double *earlier)
{
    const purelin_schema *schema = &summary->schema;
    const double *means = summary->moments.mean;
    size_t m = summary->moments.m, count = 0;
    double earlier_total = 0; /* of 1 / levels */
    for (size_t raw = 0, first = 0; raw < schema->input_count; raw++) {
        pl_expansion expansion = pl_get_expansion(schema, raw, PL_MODEL_LEVELS);
        for (size_t tap = 0; schema->inputs[raw].categorical && tap < expansion.taps; tap++) {
            double levels = (double)fill_dummies(nullptr, 0, means, first + tap, expansion),
                   *row = rows ? rows + count * m : nullptr;
            if (bias ? levels > 1 : earlier_total > 0) {
                double entry = sqrt(eigenvalue / (levels + (bias ? 0 : 1 / earlier_total)));
                for (size_t j = 0; row && !bias && j < m; j++)
                    row[j] = -entry * earlier[j] / earlier_total;
                fill_dummies(row, entry, means, first + tap, expansion);
                count++;
            }
            fill_dummies(earlier, 1 / levels, means, first + tap, expansion);
            earlier_total += 1 / levels;
        }
        first += expansion.terms * expansion.taps;
    }
    return count;
}

/* The mean of the dummies' centred squared norms, which lies among their eigenvalues. */
static double compute_mean_square(const purelin_summary *summary)
{
    const purelin_schema *schema = &summary->schema;
    const pl_moments *moments = &summary->moments;
    double sum = 0, count = 0;
    for (size_t raw = 0, j = 0; raw < schema->input_count; raw++) {
        pl_expansion expansion = pl_get_expansion(schema, raw, PL_MODEL_LEVELS);
        for (size_t end = j + expansion.terms * expansion.taps; j < end; j++)
            if (schema->inputs[raw].categorical) {
                sum += moments->mean[j] * pl_dd_subtract(pl_dd_of(1), pl_get_mean(moments, j)).high;
                count++;
            }
    }
    return pl_fmax(moments->weight.high * sum / count, moments->min_weight);
}

static purelin_status add_constraints(purelin_summary *summary, bool bias, purelin_error *error)
{
    pl_moments *moments = &summary->moments;
    size_t m = moments->m, count = list_constraints(summary, bias, 0, nullptr, nullptr);
    double eigenvalue = compute_mean_square(summary),
           *rows = pl_arena_zeros(&summary->arena, count + 1, m);
    purelin_status status = rows ? pl_reserve_rows(moments, count, error) : PL_NO_MEMORY(error);
    if (status)
        return status;
    list_constraints(summary, bias, eigenvalue, rows, rows + count * m);
    for (size_t i = 0; i < count; i++) {
        double *row = pl_get_row(moments, moments->row_count++);
        memcpy(row, rows + i * m, m * sizeof *row);
        memset(row + m, 0, moments->k * sizeof *row);
    }
    summary->constraints = (pl_constraints){rows, count, eigenvalue};
    return PURELIN_OK;
}

static purelin_status check_rounding_errors(const purelin_summary *summary, purelin_error *error)
{
    const pl_moments *moments = &summary->moments;
    pl_arena arena = {};
    double *deviations = pl_arena_doubles(&arena, moments->m + moments->k + PL_PAD, 1);
    if (!deviations)
        return PL_NO_MEMORY(error);
    pl_compute_norms(moments, deviations, 1);
    for (size_t j = 0; j < moments->m + moments->k; j++)
        deviations[j] /= sqrt(moments->weight.high);
    purelin_status status =
        pl_check_rounding_errors(&summary->counts, &summary->schema, deviations, error);
    pl_arena_free(&arena);
    return status;
}

/* Finishes a summary that has the model's columns. */
static purelin_status finalize_summary(purelin_summary *summary, const purelin_options *options,
                                       const pl_execution_context *execution, purelin_error *error)
{
    purelin_status status = PURELIN_OK;
    /* Wide data is solved in the space of its rows, where dependent columns need no constraints. */
    if (pl_is_penalized(options) && pl_has_levels(&summary->schema) &&
        summary->counts.rows > summary->moments.m)
        status = add_constraints(summary, !options->no_bias, error);
    if (!status && options->no_bias)
        status = pl_moments_uncenter(&summary->moments, error);
    if (!status)
        status = pl_moments_finalize(&summary->moments, execution, error);
    return status || !summary->counts.has_rounding_errors ? status
                                                          : check_rounding_errors(summary, error);
}

static purelin_status apply_model_coding(purelin_summary *coded, const purelin_schema *schema,
                                         const purelin_summary *summary, bool as_factor,
                                         const purelin_options *options,
                                         const pl_execution_context *execution,
                                         purelin_error *error)
{
    purelin_status status =
        summary->sums ? pl_expand_scattered(coded, schema, PL_MODEL_LEVELS, summary, as_factor,
                                            execution, error)
                      : pl_summary_project(coded, schema, PL_MODEL_LEVELS, summary, error);
    coded->schema.first_baseline_input = schema->first_baseline_input;
    coded->schema.levels_renumbered = schema->levels_renumbered;
    coded->was_scattered = summary->sums;
    if (!status && !summary->sums && pl_is_classifier(schema))
        pl_moments_encode_signs(&coded->moments);
    return status ? status : finalize_summary(coded, options, execution, error);
}

purelin_status pl_summary_prepare(purelin_summary *summary, const purelin_options *options,
                                  const pl_execution_context *execution, purelin_error *error)
{
    if (!pl_has_levels(&summary->schema))
        return finalize_summary(summary, options, execution, error);
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema schema;
    purelin_status status = pl_get_model_schema(&arena, summary, options, &schema, error);
    if (status)
        return status;
    purelin_summary coded = {};
    pl_accumulation_mode mode = summary->moments.mode;
    bool as_factor =
             mode == PL_QR || summary->counts.rows <= pl_input_count(&schema, PL_MODEL_LEVELS),
         is_accurate = true;
    status = apply_model_coding(&coded, &schema, summary, as_factor, options, execution, error);
    /* Level sums are tested only now, when the dummies' known dependence is gone. */
    if (!status && summary->sums && mode == PL_GRAM_CHECKED && coded.moments.has_gram)
        status =
            pl_check_gram(&coded.moments, coded.moments.gram.data, execution, &is_accurate, error);
    if (!status && !is_accurate) {
        pl_summary_clear(&coded);
        status = apply_model_coding(&coded, &schema, summary, true, options, execution, error);
    }
    return pl_replace_summary(summary, &coded, status);
}
