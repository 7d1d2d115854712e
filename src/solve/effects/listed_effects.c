#include "solve/effects/listed_effects.h"

#include "solve/export_solution.h"

/* Gives dependent inputs the weights of minimum norm. */
static purelin_status minimize_norm(pl_effects_fit *fit, purelin_error *error)
{
    pl_problem *problem = &fit->problem;
    pl_null_vectors *vectors = &fit->null_vectors;
    const pl_elimination *elimination = &fit->elimination;
    for (size_t j = 0; j < problem->m; j++) /* the inputs that the levels determine */
        if (pl_is_constant(problem, j) && fit->whole_norms[j] > problem->tolerances[j] &&
            !(problem->redundant && problem->redundant[j]) && !problem->drops_inputs)
            vectors->entries[vectors->count++ * problem->m + j] =
                pl_dd_of(pl_unit_scale(fit->whole_norms[j]));
    if (!vectors->count &&
        problem->absorbed_rank + elimination->system.factor_count > elimination->level_count)
        return PURELIN_OK;
    fit->dependent_levels =
        pl_arena_calloc(&problem->arena, elimination->level_count, sizeof(bool));
    bool no_bias = fit->job->options->no_bias;
    pl_level_norm_job job = {elimination, problem, vectors,    fit->whole_norms,
                             !no_bias,    no_bias, fit->model, fit->dependent_levels};
    return fit->dependent_levels ? pl_minimize_level_norm(&job, error) : PL_NO_MEMORY(error);
}

/* A small penalty amplifies the effects' error along the null vectors of the unpenalized levels.
 * The exact effects are orthogonal to those, so a projection removes that error. */
static purelin_status correct_ridge_effects(const pl_effects_fit *fit, purelin_error *error)
{
    const pl_effects_job *job = fit->job;
    if (fit->elimination.solution_error <= PL_WEIGHT_TOLERANCE) {
        pl_record_weight_error(fit->model, fit->elimination.solution_error);
        return PURELIN_OK;
    }
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    [[gnu::cleanup(pl_elimination_free)]] pl_elimination unpenalized;
    purelin_status status = pl_eliminate(&unpenalized, job->summary->sums, &job->summary->schema,
                                         job->reduced_schema, 0, &job->execution, error);
    if (status)
        return status;
    pl_record_weight_error(fit->model,
                           fit->elimination.fit_error / sqrt(fmin(unpenalized.min_eigenvalue, 1)));
    pl_level_norm_job projection = {&unpenalized,
                                    &fit->problem,
                                    &(pl_null_vectors){},
                                    fit->norms,
                                    true,
                                    SIZE_MAX,
                                    fit->model,
                                    pl_arena_calloc(&arena, unpenalized.level_count, sizeof(bool))};
    return arena.failed ? PL_NO_MEMORY(error) : pl_minimize_level_norm(&projection, error);
}

/* ---- Beside absorbed factors ---- */

/* Eliminates the absorbed factors alone, to test that the listed ones add no dependence. Writes the
 * targets' variances within the absorbed levels. */
static purelin_status check_independence(pl_effects_fit *fit, double *variances,
                                         purelin_error *error)
{
    const pl_effects_job *job = fit->job;
    const pl_problem *problem = &fit->problem;
    purelin_schema schema = *job->schema;
    purelin_column *inputs =
        pl_arena_memdup(&fit->problem.arena, schema.inputs, schema.input_count, sizeof *inputs);
    if (!(schema.inputs = inputs))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < schema.input_count; j++)
        if (pl_is_listed(fit, j))
            inputs[j].level_count = 1; /* the baseline, which has no dummy */
    [[gnu::cleanup(pl_elimination_free)]] pl_elimination absorbed;
    purelin_status status = pl_eliminate(&absorbed, job->summary->sums, &job->summary->schema,
                                         &schema, 0, &job->execution, error);
    if (status)
        return status;
    size_t expected_rank = pl_get_level_rank(absorbed.solver) +
                           pl_input_count(job->schema, PL_MODEL_LEVELS) - problem->m;
    for (size_t j = 0; j < problem->m + problem->k; j++) {
        double norm =
            sqrt(pl_get_exact_entry(&absorbed.within, j, j).high) / absorbed.within.scale[j];
        if (j < problem->m)
            expected_rank += norm > problem->tolerances[j];
        else
            variances[j - problem->m] = pow(norm * problem->unit_sd, 2);
    }
    return problem->absorbed_rank + fit->model->report.rank == expected_rank
               ? PURELIN_OK
               : PL_FAIL(error, PURELIN_UNSOLVED,
                         "the inputs are linearly dependent within the absorbed levels");
}

/* Completes the model with what the absorbed factors add to it. `inputs` is that of copy_weights.
 */
static void copy_absorbed(const pl_effects_fit *fit, const size_t *inputs, const double *variances,
                          purelin_model *model)
{
    const purelin_model *reduced = fit->model;
    purelin_report *report = &model->report;
    const double *from = reduced->effects;
    double *to = model->effects;
    for (size_t c = 0; c < report->output_count; c++) {
        for (size_t j = 0; j < model->schema.input_count;
             from += model->schema.inputs[j++].level_count)
            if (model->schema.inputs[j].absorbed)
                to = mempcpy(to, from, model->schema.inputs[j].level_count * sizeof *to);
        model->within_r2[c] = variances[c] > 0 ? 1 - model->mse[c] / variances[c] : NAN;
    }
    for (size_t j = 0; j < report->input_count; j++)
        model->identified[j] = inputs[j] == SIZE_MAX ? 1 : reduced->report.identified[inputs[j]];
    report->rank = reduced->report.rank + report->input_count - reduced->report.input_count;
}

/* ---- The model ---- */

/* Also writes the last two arguments of pl_note_dependence. */
static void copy_weights(const pl_effects_fit *fit, purelin_model *model, bool *dependent,
                         size_t *inputs)
{
    const purelin_model *reduced = fit->model;
    const pl_elimination *elimination = &fit->elimination;
    size_t m = model->report.input_count, k = model->report.output_count, factor = 0;
    for (size_t j = 0, to = 0, from = 0, effect = 0; j < model->schema.input_count; j++) {
        pl_expansion expansion = pl_get_expansion(&model->schema, j, PL_MODEL_LEVELS);
        size_t count = expansion.terms * expansion.taps;
        bool was_eliminated = pl_is_listed(fit, j);
        for (size_t c = 0; c < k; c++)
            memcpy(model->weights + c * m + to,
                   was_eliminated ? reduced->effects + c * reduced->report.effect_count + effect +
                                        expansion.first
                                  : reduced->weights + c * reduced->report.input_count + from,
                   count * sizeof(double));
        for (size_t i = 0; i < count; i++) {
            pl_dd fraction =
                was_eliminated
                    ? pl_dd_divide(elimination->level_weights[elimination->starts[factor] +
                                                              expansion.first + i],
                                   elimination->layout.weight)
                    : (pl_dd){};
            double complement =
                fit->job->options->no_bias ? 1 : pl_dd_subtract(pl_dd_of(1), fraction).high;
            model->input_sd[to + i] =
                was_eliminated ? sqrt(fraction.high * complement) : reduced->input_sd[from + i];
            inputs[to + i] = was_eliminated ? SIZE_MAX : from + i;
            dependent[to + i] =
                was_eliminated
                    ? fit->dependent_levels && fit->dependent_levels[effect + expansion.first + i]
                    : fit->null_vectors.dependent && fit->null_vectors.dependent[from + i] &&
                          (fit->penalty == 0 || reduced->input_sd[from + i] == 0);
        }
        to += count;
        from += was_eliminated ? 0 : count;
        effect += model->schema.inputs[j].level_count;
        factor += model->schema.inputs[j].categorical;
    }
}

purelin_status pl_list_effects(pl_effects_fit *fit, purelin_model **model, purelin_error *error)
{
    size_t column_count = fit->problem.m + fit->problem.k;
    if (!(fit->whole_norms =
              pl_arena_doubles(&fit->problem.arena, column_count + fit->problem.k, 1)))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < column_count; j++)
        fit->whole_norms[j] = fit->model->input_sd[j] / fit->problem.unit_sd;
    bool absorbs = pl_count_absorbed(fit->job->schema);
    double *variances = fit->whole_norms + column_count;
    purelin_status status = absorbs            ? check_independence(fit, variances, error)
                            : fit->penalty > 0 ? correct_ridge_effects(fit, error)
                                               : minimize_norm(fit, error);
    if (!status)
        status = pl_model_new(fit->job->schema, model, error);
    if (status)
        return status;
    const purelin_report *reduced = &fit->model->report;
    purelin_model *result = *model;
    size_t size = reduced->output_count * sizeof(double);
    bool *dependent =
        pl_arena_calloc(&fit->problem.arena, result->report.input_count, sizeof *dependent);
    size_t *inputs =
        pl_arena_calloc(&fit->problem.arena, result->report.input_count, sizeof *inputs);
    if (fit->problem.arena.failed)
        return PL_NO_MEMORY(error);
    copy_weights(fit, result, dependent, inputs);
    memcpy(result->bias, reduced->bias, size);
    memcpy(result->ridge, reduced->ridge, size);
    memcpy(result->mse, reduced->mse, size);
    memcpy(result->target_sd, reduced->target_sd, size);
    result->report.solver = reduced->solver;
    result->report.condition = reduced->condition;
    result->report.digits = reduced->digits;
    result->worst_error = fit->model->worst_error;
    result->report.rank =
        fit->penalty > 0 ? PURELIN_UNKNOWN_RANK
                         : reduced->rank + fit->problem.absorbed_rank - !fit->job->options->no_bias;
    pl_problem noted = fit->problem;
    if (absorbs) {
        copy_absorbed(fit, inputs, variances, result);
    } else { /* whether an input is constant does not depend on the levels */
        noted.norms = fit->whole_norms;
        noted.exact = nullptr;
    }
    pl_note_dependence(result, &noted, dependent, inputs);
    return result->arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}
