/* The loop of epochs, its stopping criteria, and the rate schedule where no rate is given.
 *
 * At a constant rate, a per-sample rule reaches a limit cycle near the least-squares weights, at a
 * distance that shrinks with the rate. So an automatic rate is halved whenever the transient has
 * nearly decayed and the excess loss is still too large. A given rate may diverge, which is an
 * error. */
#include "online/train.h"

#include <stdlib.h>

#include "model/score.h"
#include "online/reduced_problem.h"

/* The limits where `epochs` is 0. */
enum { MAX_EPOCHS = 10000, MAX_BATCH_EPOCHS = 100000 };

/* The safe batch rate is this over the largest eigenvalue of X'X. */
constexpr double SAFE_BATCH_STEP = 0.9999;
/* The initial rate shrinks the slowest mode by e to this power in an epoch. More adds noise. */
constexpr double INITIAL_DECAY = 8;
/* RLS's initial variance, on inputs of mean square 1: its shrinkage costs no guaranteed digit. */
constexpr double INITIAL_VARIANCE = 1e10;
/* The relative excess loss that counts as converged: where each further digit costs as many
 * epochs as all before it, and where convergence is linear. */
constexpr double TOLERANCE = 1e-4;
constexpr double BATCH_TOLERANCE = 1e-10;
/* Where the minimum loss is 0, this fraction of the initial loss replaces it. */
constexpr double EXACT_FIT_FRACTION = 1e-17;
/* At a given rate, a rule is stationary once its outputs change by this fraction of the loss. */
constexpr double STATIONARY_CHANGE = 1e-14;
/* The rate is halved once the remaining transient is below this fraction of the excess. */
constexpr double TRANSIENT_FRACTION = 0.1;
/* A relative excess loss above this adds a note to the report. */
constexpr double NOTE_EXCESS = 0.01;

typedef struct {
    pl_learner *learner;
    const purelin_options *options;
    pl_reader *reader;
    pl_progress *progress; /* for a batch rule, which has no pass to poll it */
    size_t rows;
    purelin_model *model;
    pl_reduced_problem *reduced; /* nullptr without a summary */

    double weight;
    double zero_mse, min_mse; /* MSEs, as means over the outputs */
    double halving_mse;       /* the MSE when the rate was last halved */
    bool unstable;
} training_run;

static bool is_batch(const training_run *run)
{
    return run->reduced && run->learner->layer.rule == PL_BATCH_LMS;
}

static purelin_status run_epoch(training_run *run, purelin_error *error)
{
    if (!is_batch(run))
        return pl_run_epoch(run->learner, run->reader, &run->model->schema, run->rows, error);
    pl_run_batch_epoch(run->reduced, run->learner);
    return pl_poll_progress(run->progress) ? PURELIN_OK : PL_CANCELLED(error);
}

/* ---- The MSE after an epoch ---- */

static purelin_status score_weights(training_run *run, purelin_error *error)
{
    purelin_model *model = run->model;
    purelin_scores *scores = nullptr;
    pl_export_weights(run->learner, model);
    purelin_status status = pl_score(model, run->reader, &scores, error);
    if (status)
        return status;
    memcpy(model->mse, scores->mse, model->report.output_count * sizeof(double));
    memcpy(model->r2, scores->r2, model->report.output_count * sizeof(double));
    status = pl_check_same_rows(run->rows, scores->rows, error);
    free(scores);
    return status;
}

static purelin_status measure_mse(training_run *run, double *mse, purelin_error *error)
{
    size_t k = run->model->report.output_count;
    *mse = INFINITY;
    if (!pl_learner_is_finite(run->learner))
        return PURELIN_OK;
    purelin_status status = run->reduced ? PURELIN_OK : score_weights(run, error);
    if (run->reduced)
        pl_update_losses(run->reduced, run->learner);
    *mse = 0;
    for (size_t c = 0; c < k; c++) {
        const pl_output_loss *loss = run->reduced ? &run->reduced->losses[c] : nullptr;
        *mse +=
            (loss ? (loss->minimum + loss->excess) / run->weight : run->model->mse[c]) / (double)k;
    }
    return status;
}

/* ---- Stability ---- */

static double get_safe_rate(const training_run *run)
{
    return is_batch(run) ? SAFE_BATCH_STEP / run->reduced->max_eigenvalue
                         : pl_get_safe_rate(run->learner);
}

/* In batch this is exact. Sample by sample, it is where the average step overshoots. */
static bool is_unstable(const training_run *run)
{
    const pl_adaptive *layer = &run->learner->layer;
    return layer->rate * (is_batch(run) ? run->reduced->max_eigenvalue
                                        : layer->stats.power / (double)layer->stats.learned) >=
           2;
}

static purelin_status check_stability(training_run *run, double mse, purelin_error *error)
{
    const pl_adaptive *layer = &run->learner->layer;
    if (layer->rule == PL_RLS || run->options->rate == 0)
        return isfinite(mse) ? PURELIN_OK : PL_NOT_FINITE(error);
    run->unstable = is_unstable(run);
    if (mse <= PL_DIVERGENCE_RATIO * run->zero_mse && !(run->unstable && !run->options->epochs))
        return PURELIN_OK;
    double safe = get_safe_rate(run);
    return pl_fail_diverged(layer->rule, layer->rate, safe < layer->rate ? safe : layer->rate / 10,
                            error);
}

/* ---- Stopping ---- */

static bool is_within(const pl_output_loss *loss, double tolerance)
{
    return loss->excess <=
           tolerance * (loss->minimum + EXACT_FIT_FRACTION * loss->initial) + loss->noise;
}

/* A given count of epochs at a given rate is cut short only where the rest would change nothing. */
static bool has_converged(const training_run *run)
{
    bool fixed_rate = run->options->rate != 0, exact = fixed_rate && run->options->epochs;
    const pl_adaptive *layer = &run->learner->layer;
    if (layer->rule == PL_RLS && layer->forget == 1 && !fixed_rate)
        return true; /* one epoch is the least-squares solution */
    bool linear_convergence = is_batch(run) || layer->rule == PL_RLS;
    double tolerance = exact ? 0 : linear_convergence || fixed_rate ? BATCH_TOLERANCE : TOLERANCE;
    for (size_t c = 0; c < run->reduced->frame.k; c++) {
        const pl_output_loss *loss = &run->reduced->losses[c];
        bool stationary =
            fixed_rate && !linear_convergence &&
            loss->change <=
                (exact ? 0 : STATIONARY_CHANGE * (loss->minimum + loss->excess)) + loss->noise;
        if (!stationary && !is_within(loss, tolerance))
            return false;
    }
    return true;
}

/* The decay of the slowest mode over one epoch, for a rate of 1. */
static double get_min_decay(const pl_reduced_problem *reduced, pl_rule rule)
{
    return reduced->min_eigenvalue / (rule == PL_NLMS ? (double)reduced->frame.inputs + 1 : 1);
}

/* Halves an automatic rate where it limits the MSE. False once that no longer helps: NLMS weights
 * each row by 1 / |x|^2, and so never reaches the minimum MSE. */
static bool adjust_rate(training_run *run, double mse)
{
    pl_adaptive *layer = &run->learner->layer;
    double rate = pl_get_current_rate(run->learner);
    double decayed = -expm1(-rate * get_min_decay(run->reduced, layer->rule));
    double tolerance = run->options->goal > run->min_mse ? 0 : TOLERANCE;
    for (size_t c = 0; c < layer->outputs; c++) {
        const pl_output_loss *loss = &run->reduced->losses[c];
        double transient = loss->change * pow((1 - decayed) / decayed, 2);
        if (!is_within(loss, tolerance) && transient > TRANSIENT_FRACTION * loss->excess)
            return true;
    }
    if (layer->rule == PL_NLMS && fabs(run->halving_mse - mse) <= TOLERANCE * mse)
        return false;
    run->halving_mse = mse;
    layer->rate = rate / 2;
    return true;
}

static const char *get_stop_reason(training_run *run, size_t epochs, double mse)
{
    const purelin_options *options = run->options;
    const pl_adaptive *layer = &run->learner->layer;
    if (options->goal > 0 && mse <= options->goal)
        return "goal";
    bool goal_reachable = options->goal > run->min_mse && options->rate == 0;
    if (run->reduced && !goal_reachable && has_converged(run))
        return "converged";
    size_t max_epochs = layer->rule == PL_RLS ? 1 : is_batch(run) ? MAX_BATCH_EPOCHS : MAX_EPOCHS;
    if (epochs >= (options->epochs ? options->epochs : max_epochs))
        return "epochs";
    return run->reduced && layer->limits_rate && !adjust_rate(run, mse) ? "converged" : nullptr;
}

/* Runs until a stopping criterion holds, and reports the MSE of each epoch. */
static purelin_status run_epochs(training_run *run, bool first_is_done, purelin_error *error)
{
    [[gnu::cleanup(pl_vector_free)]] pl_vector history = {};
    size_t epochs = 0;
    const char *stopped = nullptr;
    while (!stopped) {
        double mse = 0;
        purelin_status status = epochs || !first_is_done ? run_epoch(run, error) : PURELIN_OK;
        if (status || (status = measure_mse(run, &mse, error)) ||
            (status = check_stability(run, mse, error)))
            return status;
        if (!pl_vector_append(&history, &mse, sizeof mse))
            return PL_NO_MEMORY(error);
        stopped = get_stop_reason(run, ++epochs, mse);
    }
    bool is_reported =
        pl_report_epochs(run->model, run->learner->layer.rule, pl_get_current_rate(run->learner),
                         history.data, epochs, stopped);
    return is_reported ? PURELIN_OK : PL_NO_MEMORY(error);
}

/* ---- The report ---- */

static bool needs_note(const pl_output_loss *loss)
{
    return loss->excess > NOTE_EXCESS * loss->minimum + PL_ROUNDING * loss->initial + loss->noise;
}

static purelin_status add_notes(const training_run *run, purelin_error *error)
{
    purelin_model *model = run->model;
    const purelin_options *options = run->options;
    const pl_adaptive *layer = &run->learner->layer;
    double mse = model->report.mse_by_epoch[model->report.epochs - 1];
    bool suboptimal = false;
    if (run->unstable)
        pl_model_add_note(
            model,
            pl_arena_sprintf(&model->arena,
                             "the rate %g is unstable on this data, so more epochs can diverge; a "
                             "safe rate is %.12g",
                             layer->rate, get_safe_rate(run)));
    if (model->report.rank < model->report.input_count)
        pl_model_add_note(model, pl_arena_sprintf(&model->arena,
                                                  "the inputs are linearly dependent (rank %zu of "
                                                  "%zu), so other weights fit equally well",
                                                  model->report.rank, model->report.input_count));
    if (run->learner->frame.whitening && layer->rule != PL_RLS)
        pl_model_add_note(model, "the inputs are strongly correlated, so the rule ran on "
                                 "uncorrelated combinations of them");
    if (options->goal > 0 && mse > options->goal)
        pl_model_add_note(
            model,
            pl_arena_sprintf(&model->arena, "the goal of %g was not reached%s", options->goal,
                             options->goal < run->min_mse ? ": no weights can reach it" : ""));
    for (size_t c = 0; run->reduced && c < layer->outputs; c++)
        suboptimal |= needs_note(&run->reduced->losses[c]);
    if (suboptimal && !options->epochs && !(mse <= options->goal) && layer->forget == 1)
        pl_model_add_note(
            model, pl_arena_sprintf(
                       &model->arena, "the MSE is %.6g, where a direct solver reaches %.6g%s", mse,
                       run->min_mse,
                       options->rate != 0 ? "; with no rate given, the rule gets closer" : ""));
    return model->arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}

/* One output's distance from the direct solution, in the norm of the accuracy guarantee. */
static double get_weight_error(const pl_problem *problem, const purelin_model *model,
                               const double *direct, size_t c)
{
    size_t m = problem->m;
    const double *mean = problem->moments->mean, *weights = model->weights + c * m,
                 *best = direct + c * m;
    double target_norm = problem->norms[m + c], distance = 0, size = 0;
    double terms =
        fabs(mean[m + c]) + PL_MIN_BIAS * target_norm / sqrt(problem->moments->weight.high);
    for (size_t j = 0; j < m; j++) {
        distance = hypot(distance, problem->norms[j] * (weights[j] - best[j]));
        size = hypot(size, problem->norms[j] * best[j]);
        terms += fabs(best[j] * mean[j]);
    }
    double bias = fabs(model->bias[c] - direct[problem->k * m + c]);
    return fmax(distance > 0 ? distance / fmax(size, target_norm) : 0, bias > 0 ? bias / terms : 0);
}

static purelin_status export_solution(const training_run *run, pl_problem *problem,
                                      purelin_error *error)
{
    purelin_model *model = run->model;
    const double *direct = pl_arena_memdup(&problem->arena, model->weights,
                                           problem->k * (problem->m + 1), sizeof *direct);
    if (!direct)
        return PL_NO_MEMORY(error);
    pl_export_weights(run->learner, model);
    for (size_t c = 0; c < problem->k; c++) {
        const pl_output_loss *loss = &run->reduced->losses[c];
        pl_set_loss(problem, c, sqrt(loss->minimum + loss->excess), model);
        pl_record_weight_error(model, get_weight_error(problem, model, direct, c));
    }
    model->report.note_count = 0; /* they described the direct solution */
    return PURELIN_OK;
}

static double get_default_rate(const training_run *run)
{
    pl_rule rule = pl_find_rule(run->options->solver);
    return rule == PL_RLS         ? INITIAL_VARIANCE * (double)run->rows / run->weight
           : rule == PL_BATCH_LMS ? SAFE_BATCH_STEP / run->reduced->max_eigenvalue
                                  : INITIAL_DECAY / get_min_decay(run->reduced, rule);
}

purelin_status pl_train(pl_problem *problem, pl_learner *learner, purelin_model *model,
                        purelin_error *error)
{
    pl_reduced_problem reduced;
    bool is_started = learner->layer.rule != PL_NO_RULE;
    training_run run = {.learner = learner,
                        .options = problem->options,
                        .reader = problem->reader,
                        .progress = problem->execution.progress,
                        .rows = problem->rows,
                        .model = model,
                        .reduced = &reduced,
                        .weight = problem->moments->weight.high};
    purelin_status status = pl_reduce_problem(&reduced, problem, model, error);
    for (size_t c = 0; !status && c < problem->k; c++) {
        run.zero_mse += reduced.losses[c].initial / run.weight / (double)problem->k;
        run.min_mse += model->mse[c] / (double)problem->k;
    }
    if (!status && !is_started)
        status =
            pl_learner_init(learner, run.options, reduced.frame, get_default_rate(&run), error);
    if (!status)
        status = run_epochs(&run, is_started, error);
    if (!status)
        status = export_solution(&run, problem, error);
    if (!status)
        status = add_notes(&run, error);
    pl_arena_free(&reduced.arena);
    return status;
}

purelin_status pl_train_by_scoring(pl_reader *reader, size_t rows, pl_learner *started,
                                   purelin_model *model, purelin_error *error)
{
    const pl_adaptive *layer = &started->layer;
    training_run run = {.learner = started,
                        .options = reader->progress.options,
                        .reader = reader,
                        .rows = rows,
                        .model = model,
                        .zero_mse = layer->stats.target_squares / layer->stats.weight /
                                    (double)layer->outputs};
    model->report.has_bias = layer->bias;
    pl_report_no_summary(model);
    purelin_status status = run_epochs(&run, true, error);
    return status ? status : add_notes(&run, error);
}
