#include "fit/elimination.h"

#include "runtime/threads.h"
#include "solve/effects/effects.h"

/* A dense factorization backs up an elimination that does not converge, or that a very small
 * penalty leaves with too few digits. At this size it takes about ten seconds. */
constexpr size_t MAX_FALLBACK_INPUTS = 6000;
/* The dense solve confirms each dependent dummy on the rows, which is cheap only for so few. */
constexpr size_t MAX_REFINED_ROWS = 10'000;
/* Beside absorbed factors, each pair of inputs costs a product for every absorbed level. */
constexpr size_t MAX_DUMMIES_BESIDE_EFFECTS = 40;

/* A copy of the schema in which every categorical input is absorbed. */
static bool absorb_factors(pl_arena *arena, const purelin_schema *schema, purelin_schema *reduced)
{
    purelin_column *inputs =
        pl_arena_memdup(arena, schema->inputs, schema->input_count, sizeof *inputs);
    for (size_t j = 0; inputs && j < schema->input_count; j++)
        inputs[j].absorbed = inputs[j].categorical;
    *reduced = *schema;
    reduced->inputs = inputs;
    return inputs;
}

/* Whether one factor's level determines another's, as a city determines its state. */
static bool has_nested_factors(const purelin_summary *summary)
{
    const pl_level_sums *sums = summary->sums;
    for (size_t g = 1, count = pl_count_input_factors(&summary->schema); g < count; g++)
        for (size_t f = 0; f < g; f++) {
            size_t a = sums->factors[f].level_count, b = sums->factors[g].level_count;
            if (pl_min(a, b) > 1 &&
                pl_count_table_entries(pl_get_table(sums, f, g)) == pl_max(a, b))
                return true;
        }
    return false;
}

/* Whether listed factors are solved faster by elimination. */
static bool prefers_elimination(const purelin_summary *summary, const pl_plan *plan,
                                const purelin_options *options)
{
    size_t inputs = pl_input_count(&summary->schema, PL_ALL_LEVELS);
    if (plan->max_dense_inputs == SIZE_MAX || pl_max_delay(&summary->schema))
        return false;
    if (pl_count_absorbed(&summary->schema))
        return inputs > summary->sums->m + MAX_DUMMIES_BESIDE_EFFECTS && options->ridge == 0 &&
               !options->no_bias;
    return (inputs > plan->max_dense_inputs && inputs > 2 * summary->sums->m) ||
           (summary->counts.rows > MAX_REFINED_ROWS && options->ridge == 0 &&
            has_nested_factors(summary));
}

static purelin_status make_exact(purelin_summary *summary, pl_reader *reader, purelin_error *error)
{
    purelin_summary exact = {};
    return summary->sums->is_exact
               ? PURELIN_OK
               : pl_replace_summary(summary, &exact,
                                    pl_summarize(&exact, reader, summary->moments.mode,
                                                 PL_BACKEND_EXACT_SCATTER, error));
}

purelin_status pl_try_elimination(purelin_summary *summary, const pl_plan *plan, pl_reader *reader,
                                  pl_progress *progress, purelin_model **model,
                                  purelin_error *error)
{
    const purelin_options *options = progress->options;
    bool absorbs = pl_count_absorbed(&summary->schema),
         lists_levels = prefers_elimination(summary, plan, options);
    if (!absorbs && !lists_levels)
        return PURELIN_OK;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema schema, reduced;
    purelin_status status = make_exact(summary, reader, error);
    if (status || (status = pl_get_model_schema(&arena, summary, options, &schema, error)))
        return status;
    if (lists_levels && !absorb_factors(&arena, &schema, &reduced))
        return PL_NO_MEMORY(error);
    pl_effects_job job = {summary,
                          &schema,
                          lists_levels ? &reduced : &schema,
                          &plan->chain,
                          options,
                          reader,
                          {pl_get_thread_count(options), .progress = progress}};
    status = pl_solve_with_effects(&job, model, error);
    bool may_be_dense = lists_levels && (absorbs || pl_input_count(&schema, PL_MODEL_LEVELS) <=
                                                        MAX_FALLBACK_INPUTS);
    bool is_inaccurate =
        !status && options->ridge > 0 && (*model)->worst_error > PL_WEIGHT_TOLERANCE;
    if (may_be_dense && (status == PURELIN_UNSOLVED || is_inaccurate)) {
        purelin_model_free(*model);
        *model = nullptr;
        job.reduced_schema = &schema;
        status = absorbs ? pl_solve_with_effects(&job, model, error) : PURELIN_OK;
    }
    if (status == PURELIN_TOO_LARGE &&
        pl_input_count(job.reduced_schema, PL_MODEL_LEVELS) > summary->sums->m)
        pl_append_error(error, "; list the other large factors in `absorb` too");
    return status;
}
