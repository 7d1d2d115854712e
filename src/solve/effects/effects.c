/* Solves the system that remains after eliminate.h by the usual methods, as one without a bias, and
 * recovers the factors' coefficients. Refinement uses the exact sums, not the rows. */
#include "solve/effects/effects.h"

#include "model/score.h"
#include "runtime/threads.h"
#include "solve/direct.h"
#include "solve/effects/listed_effects.h"
#include "solve/export_solution.h"
#include "util/options.h"

/* Up to this many m^2 k, refining to full precision takes a few milliseconds. */
constexpr double MAX_REFINED_SIZE = 1e6;

/* ---- The reduced problem ---- */

static purelin_status compute_norms(pl_effects_fit *fit, purelin_error *error)
{
    const pl_exact_gram *within = &fit->elimination.within;
    size_t count = within->m + within->k;
    if (!(fit->norms = pl_arena_doubles(&fit->elimination.arena, 2, count)))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < count; j++) {
        fit->norms[j] = sqrt(within->squares[j]) / within->scale[j];
        fit->norms[count + j] = fit->norms[j] / sqrt(fit->elimination.layout.weight.high);
    }
    return pl_check_rounding_errors(&fit->job->summary->counts, fit->job->reduced_schema,
                                    fit->norms + count, error);
}

static purelin_status init_problem(pl_effects_fit *fit, purelin_summary *reduced,
                                   purelin_error *error)
{
    const pl_effects_job *job = fit->job;
    const pl_exact_gram *within = &fit->elimination.within;
    pl_moments *moments = &reduced->moments;
    fit->options = *job->options;
    fit->options.no_bias = true;
    bool lists_levels = job->schema != job->reduced_schema; /* they outnumber the other inputs */
    fit->options.refine |=
        lists_levels ||
        (double)within->m * (double)within->m * (double)within->k <= MAX_REFINED_SIZE;
    purelin_status status = pl_init_layout_moments(&fit->elimination.layout, moments, error);
    if (!status)
        status = pl_round_exact_gram(within, moments, error);
    if (!status && (!moments->has_gram || job->summary->moments.mode == PL_QR))
        status = pl_factor_exact_gram(within, SIZE_MAX, moments, &job->execution, error);
    if (status || (status = pl_problem_init(&fit->problem, reduced, nullptr, &fit->options,
                                            job->execution, error)))
        return status;
    /* Rounding is relative to the whole values, of which the problem has only what varies within.
     */
    fit->problem.exact = within;
    pl_set_tolerances(&fit->problem, fit->norms,
                      4 * fit->elimination.fit_error + 8 * sqrt(PL_EXACT_GRAM_NOISE));
    memset(moments->mean, 0, 2 * (within->m + within->k) * sizeof(double));
    if (fit->penalty == 0)
        fit->problem.absorbed_rank = pl_get_level_rank(fit->elimination.solver);
    return PURELIN_OK;
}

/* The error of the exact sums grows by the squares of two ratios: that of a column's norm to what
 * varies within the levels, and the condition number. A penalty bounds their product. */
static void record_errors(const pl_effects_fit *fit)
{
    const pl_problem *problem = &fit->problem;
    double ratio = 1, fit_error = fit->elimination.fit_error;
    for (size_t j = 0; j < problem->m; j++)
        if (fit->penalty > 0 || !pl_is_constant(problem, j))
            ratio = fmax(ratio,
                         fit->norms[j] / pl_hypot(problem->norms[j], sqrt(fit->model->ridge[0])));
    double amplification = pow(ratio * fmax(fit->model->report.condition, 1), 2);
    if (fit->penalty > 0)
        amplification =
            fmin(amplification, 1 + pow(pl_norm(fit->norms, problem->m, 1), 2) / fit->penalty);
    pl_record_weight_error(fit->model,
                           (PL_EXACT_GRAM_ROUNDING + fit_error * fit_error) * amplification);
    if (fit->penalty == 0) /* see correct_ridge_effects */
        pl_record_weight_error(fit->model, fit->elimination.solution_error);
}

/* ---- Effects ---- */

typedef struct {
    const pl_elimination *elimination;
    const double *weights; /* [m + 1]: of the solution's inputs, then of its output */
    size_t output, start;
    double *effects;
} effect_task;

PL_VECTORIZED static void combine_solutions(const void *context, size_t first, size_t end)
{
    const effect_task *task = context;
    size_t m = task->elimination->within.m, width = task->elimination->within.width;
    for (size_t level = first; level < end; level++) {
        const double *row = task->elimination->solution + (task->start + level) * width;
        double sum = row[m + task->output] * task->weights[m];
#pragma omp simd reduction(+ : sum)
        for (size_t j = 0; j < m; j++)
            sum += row[j] * task->weights[j];
        task->effects[level] = sum;
    }
}

/* Moves a constant out of a factor's coefficients, and returns it. */
static double normalize_effects(const pl_effects_fit *fit, size_t factor, double *effects)
{
    const pl_elimination *elimination = &fit->elimination;
    size_t count = elimination->layout.factors[factor].level_count;
    double constant = fit->penalty > 0 ? 0 : effects[0]; /* a baseline's */
    if (!pl_is_listed(fit, elimination->layout.sums->factors[factor].column)) {
        pl_dd sum = {};
        for (size_t level = 0; level < count; level++)
            sum = pl_dd_add(
                sum, pl_dd_of(elimination->level_weights[elimination->starts[factor] + level].high /
                              elimination->layout.weight.high * effects[level]));
        constant = sum.high;
    }
    for (size_t level = 0; level < count; level++)
        effects[level] -= constant;
    return constant;
}

/* Fills in one output's effects and bias. `weights` is workspace. */
static void recover_effects(const pl_effects_fit *fit, size_t output, double *weights)
{
    const pl_elimination *elimination = &fit->elimination;
    const pl_layout *layout = &elimination->layout;
    purelin_model *model = fit->model;
    size_t m = layout->m;
    double *effects = model->effects + output * model->report.effect_count, constant = 0;
    pl_dd bias = pl_get_layout_mean(layout, m + output);
    weights[m] = 1 / layout->scale[m + output];
    for (size_t j = 0; j < m; j++) {
        weights[j] = -model->weights[output * m + j] / layout->scale[j];
        bias = pl_dd_subtract_product(bias, pl_get_layout_mean(layout, j),
                                      pl_dd_of(model->weights[output * m + j]));
    }
    effect_task task = {elimination, weights, output, elimination->level_count - 1, &constant};
    if (fit->penalty > 0)
        combine_solutions(&task, 0, 1);
    task.effects = effects;
    for (size_t f = 0; f < layout->sums->factor_count; f++) {
        size_t count = layout->factors[f].level_count;
        if (!layout->factors[f].absorbed)
            continue;
        task.start = elimination->starts[f];
        pl_parallel_for(
            combine_solutions, &task, count, 0,
            pl_threads_for(32 * (double)(count * (m + 1)), fit->job->execution.threads));
        constant += normalize_effects(fit, f, task.effects);
        task.effects += count;
    }
    double total = pl_dd_add(bias, pl_dd_of(constant)).high;
    model->bias[output] = fit->job->options->no_bias ? 0 : total;
    const pl_factor_layout *first = layout->factors;
    while (!first->absorbed)
        first++;
    for (size_t level = 0; fit->job->options->no_bias && level < first->level_count; level++)
        effects[level] += total;
}

/* ---- The report ---- */

/* Replaces each loss by that of the rows, if rounding the coefficients may have changed it. */
static purelin_status measure_losses(const pl_effects_fit *fit, purelin_model *model,
                                     purelin_error *error)
{
    constexpr double MAX_ROUNDING = 1e-4; /* of a residual: its square keeps 8 digits */

    const pl_layout *layout = &fit->elimination.layout;
    size_t m = layout->m, k = layout->k;
    double root = sqrt(layout->weight.high);
    bool is_stale = false;
    for (size_t c = 0; c < k; c++) {
        double terms = fabs(pl_get_layout_mean(layout, m + c).high);
        for (size_t j = 0; j < m; j++)
            terms += fabs(fit->model->weights[c * m + j]) *
                     (fabs(pl_get_layout_mean(layout, j).high) + fit->norms[j] / root);
        for (size_t j = 0; fit->dependent_levels && j < m;
             j++) /* bounds a step along null vectors */
            if (fit->null_vectors.dependent[j])
                is_stale |= fabs(fit->model->weights[c * m + j]) * fit->problem.tolerances[j] >
                            fmax(PL_LOSS_TOLERANCE * sqrt(model->mse[c]) * root,
                                 PL_MIN_RESIDUAL * fit->norms[m + c]);
        is_stale |= PL_ROUNDING * terms > fmax(MAX_ROUNDING * sqrt(model->mse[c]),
                                               PL_MIN_RESIDUAL * fit->norms[m + c] / root);
    }
    if (!is_stale || !fit->job->reader)
        return PURELIN_OK;
    pl_residual_moments *residuals = pl_arena_calloc(&model->arena, k, sizeof *residuals);
    purelin_status status =
        residuals ? pl_measure_residuals(model, fit->job->reader, fit->job->summary->counts.rows,
                                         residuals, error)
                  : PL_NO_MEMORY(error);
    for (size_t c = 0; !status && c < k; c++)
        model->mse[c] = residuals[c].variance + residuals[c].mean * residuals[c].mean;
    return status;
}

/* Until here, R^2 describes what varies within the levels. */
static purelin_status report_within(const pl_effects_fit *fit, purelin_error *error)
{
    purelin_model *model = fit->model;
    size_t m = fit->problem.m, k = fit->problem.k;
    double *identified = pl_arena_doubles(&model->arena, m, 1);
    model->report.within_r2 = pl_arena_memdup(&model->arena, model->r2, k, sizeof(double));
    model->report.identified = identified;
    if (model->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < m; j++)
        identified[j] = !pl_is_constant(&fit->problem, j);
    for (size_t j = 0; j < m + k; j++) /* the targets' follow the inputs' */
        model->input_sd[j] = hypot(
            fit->norms[j] * fit->problem.unit_sd,
            fit->job->options->no_bias ? pl_get_layout_mean(&fit->elimination.layout, j).high : 0);
    for (size_t c = 0; fit->penalty > 0 && c < k;
         c++) { /* the reduced loss has the levels' penalty */
        size_t count = model->report.effect_count;
        double norm = sqrt(fit->penalty) * pl_norm(model->effects + c * count, count, 1) *
                      fit->problem.unit_sd;
        model->mse[c] = fmax(model->mse[c] - norm * norm, 0);
    }
    return PURELIN_OK;
}

static void report_totals(const pl_effects_fit *fit, purelin_model *model)
{
    const purelin_report *report = &model->report;
    for (size_t c = 0; c < report->output_count; c++) {
        double ratio = sqrt(model->mse[c]) / model->target_sd[c];
        model->r2[c] = isfinite(ratio) ? 1 - ratio * ratio : NAN;
        if (report->adjusted_r2)
            ((double *)report->adjusted_r2)[c] =
                1 - pow(report->residual_sd[c] * fit->problem.unit_sd / model->target_sd[c], 2) *
                        (double)(fit->problem.rows - !fit->job->options->no_bias);
    }
}

static purelin_status note_unidentified_effects(const pl_effects_fit *fit, purelin_model *model,
                                                purelin_error *error)
{
    size_t count = fit->elimination.level_count + 1 - fit->elimination.system.factor_count -
                   fit->problem.absorbed_rank;
    return !count || pl_model_add_note(
                         model,
                         pl_arena_sprintf(
                             &model->arena,
                             "the absorbed columns are nested or form disconnected groups (%zu "
                             "redundant level%s), "
                             "so only sums of their effects are identified, and a prediction for a "
                             "new combination of levels may be arbitrary",
                             count, count == 1 ? "" : "s"))
               ? PURELIN_OK
               : PL_NO_MEMORY(error);
}

static purelin_status solve_reduced(pl_effects_fit *fit, purelin_summary *reduced,
                                    purelin_error *error)
{
    const pl_effects_job *job = fit->job;
    purelin_status status =
        pl_eliminate(&fit->elimination, job->summary->sums, &job->summary->schema,
                     job->reduced_schema, fit->penalty, &job->execution, error);
    if (status || (status = compute_norms(fit, error)) ||
        (status = init_problem(fit, reduced, error)) ||
        (status = pl_model_new(job->reduced_schema, &fit->model, error)) ||
        (status = pl_solve_with_null_vectors(
             &fit->problem, job->chain, fit->model,
             job->schema != job->reduced_schema ? &fit->null_vectors : nullptr, error)))
        return status;
    record_errors(fit);
    double *weights = pl_arena_doubles(&fit->problem.arena, fit->problem.m + 1, 1);
    for (size_t c = 0; weights && c < fit->problem.k; c++)
        recover_effects(fit, c, weights);
    return weights ? report_within(fit, error) : PL_NO_MEMORY(error);
}

purelin_status pl_solve_with_effects(const pl_effects_job *job, purelin_model **model,
                                     purelin_error *error)
{
    bool lists_levels = job->schema != job->reduced_schema;
    pl_effects_fit fit = {job, .penalty = lists_levels ? job->options->ridge : 0};
    purelin_summary reduced = {.schema = *job->reduced_schema, .counts = job->summary->counts};
    purelin_status status = solve_reduced(&fit, &reduced, error);
    if (!status && lists_levels)
        status = pl_list_effects(&fit, model, error);
    else if (!status)
        *model = fit.model;
    if (!status && !(status = measure_losses(&fit, *model, error)))
        report_totals(&fit, *model);
    if (!status && pl_count_absorbed(job->schema))
        status = note_unidentified_effects(&fit, *model, error);
    if (*model != fit.model)
        purelin_model_free(fit.model);
    pl_moments_free(&reduced.moments);
    pl_arena_free(&fit.problem.arena);
    pl_elimination_free(&fit.elimination);
    return status;
}
