/* The driver: plan, reduce the rows to a summary, solve, and report. */
#include "fit/elimination.h"
#include "fit/kept_summary.h"
#include "fit/plan.h"
#include "fit/report.h"
#include "fit/row_checks.h"
#include "online/train.h"
#include "pass/cluster.h"
#include "runtime/threads.h"
#include "solve/direct.h"
#include "solve/dual.h"
#include "solve/iterative/sparse_fit.h"

typedef struct {
    pl_progress *progress; /* with the options */
    pl_reader *reader;     /* nullptr if the rows cannot be read again */
    pl_plan plan;
    purelin_summary summary, copy, *kept; /* see pl_preserve_summary */
    pl_problem problem;
    pl_moments qr_moments; /* for a kept summary; see pl_problem */
    pl_learner learner;    /* of an online rule */
    purelin_model *model;
} fit_state;

static purelin_status solve_summary(fit_state *fit, purelin_error *error)
{
    const purelin_options *options = fit->progress->options;
    purelin_summary *summary = &fit->summary;
    bool is_online = fit->plan.solver->about.iterative;
    pl_execution_context execution = {pl_get_thread_count(options), fit->progress,
                                      .backend = summary->backend};
    pl_problem *problem = &fit->problem;
    purelin_status status = pl_summary_prepare(summary, options, &execution, error);
    if (!status)
        status = pl_problem_init(problem, summary, fit->reader, options, execution, error);
    problem->qr_moments = fit->reader && fit->kept == summary ? &fit->qr_moments : nullptr;
    if (!status && !is_online) { /* a rule learns from every input */
        pl_exclude_aliased_dummies(problem);
        status = pl_clear_constants(problem, error);
    }
    if (!status)
        status = pl_model_new(&summary->schema, &fit->model, error);
    if (!status)
        status = pl_solve_directly(problem, &fit->plan.chain, fit->model, error);
    if (!status && is_online)
        status = pl_train(problem, &fit->learner, fit->model, error);
    if (fit->qr_moments.mean) {
        pl_moments_free(&summary->moments);
        summary->moments = fit->qr_moments;
    }
    summary->backend = problem->execution.backend;
    return status;
}

static purelin_status solve(fit_state *fit, purelin_error *error)
{
    const pl_row_counts *counts = &fit->summary.counts;
    purelin_status status = PURELIN_OK;
    if (fit->plan.learns_first && fit->reader) { /* the summary has no moments */
        if ((status = pl_check_rounding_errors(counts, &fit->summary.schema, nullptr, error)) ||
            (status = pl_model_new(&fit->summary.schema, &fit->model, error)))
            return status;
        return pl_train_by_scoring(fit->reader, counts->rows, &fit->learner, fit->model, error);
    }
    if (fit->summary.sums)
        status = pl_try_elimination(&fit->summary, &fit->plan, fit->reader, fit->progress,
                                    &fit->model, error);
    return status || fit->model ? status : solve_summary(fit, error);
}

static purelin_status solve_and_report(fit_state *fit, purelin_error *error)
{
    purelin_status status = pl_check_row_counts(&fit->summary, error);
    if (!status && !fit->model)
        status = solve(fit, error);
    pl_reader *scorer = fit->progress->options->skips_accuracy ? nullptr : fit->reader;
    return status ? status
                  : pl_finish_report(fit->model, &fit->problem, &fit->summary.counts, scorer,
                                     fit->progress, error);
}

/* Frees the state. On success, the caller receives the model. */
static purelin_status finish_fit(fit_state *fit, purelin_status status, purelin_model **model)
{
    pl_summary_clear(&fit->summary);
    if (fit->kept)
        pl_summary_clear(fit->kept);
    pl_arena_free(&fit->problem.arena);
    pl_arena_free(&fit->learner.arena);
    if (status)
        purelin_model_free(fit->model);
    else
        *model = fit->model;
    return status;
}

/* Gives a summary; or with conjugate gradients the model, and a summary that has only counts. */
static purelin_status read_rows(fit_state *fit, pl_reader *reader, purelin_error *error)
{
    const pl_plan *plan = &fit->plan;
    if (plan->learns_first)
        return pl_run_first_epoch(&fit->learner, reader, &fit->summary, error);
    if (plan->cg_flops > 0) {
        purelin_status status =
            pl_fit_by_cg(reader, plan->cg_flops, &fit->summary, &fit->model, error);
        if (status != PURELIN_UNSOLVED || isinf(plan->cg_flops))
            return status;
        pl_summary_clear(&fit->summary);
        purelin_model_free(fit->model);
        fit->model = nullptr;
    }
    const purelin_options *options = reader->progress.options;
    purelin_status status = pl_summarize(&fit->summary, reader, plan->mode, plan->backend, error);
    if (!status && reader->remote) /* a cluster's columns were not known to the plan */
        status = pl_check_solver_rows(plan->solver, options, &fit->summary.schema, reader, error);
    return status || !options->keep
               ? status
               : pl_preserve_summary(&fit->summary, options, &fit->copy, &fit->kept, error);
}

static purelin_status run_fit(pl_reader *reader, purelin_model **model, purelin_error *error)
{
    const purelin_options *options = reader->progress.options;
    fit_state fit = {&reader->progress, .reader = reader->source->rewinds ? reader : nullptr};
    purelin_status status = pl_make_plan(options, reader->source->schema, reader, &fit.plan, error);
    if (!status)
        status = read_rows(&fit, reader, error);
    if (!status)
        status = solve_and_report(&fit, error);
    if (!status && fit.kept)
        status = pl_keep_summary(fit.kept, reader, &fit.model->report, error);
    return finish_fit(&fit, status, model);
}

purelin_status purelin_fit_source(const purelin_source *source, const purelin_options *options,
                                  purelin_model **model, purelin_error *error)
{
    if (!model)
        return PL_NULL_ARGUMENT(error);
    *model = nullptr;
    [[gnu::cleanup(pl_reader_close)]] pl_reader reader;
    purelin_status status = pl_reader_open(&reader, source, nullptr, true, options, error);
    return status ? status : run_fit(&reader, model, error);
}

purelin_status purelin_fit(const purelin_data *data, const purelin_options *options,
                           purelin_model **model, purelin_error *error)
{
    return purelin_fit_source(&(purelin_source){.resident = data}, options, model, error);
}

/* pass/cluster.c turns each pass of the fit into a request. */
purelin_status purelin_fit_cluster(const purelin_cluster *cluster, const purelin_options *options,
                                   purelin_model **model, purelin_error *error)
{
    if (model)
        *model = nullptr;
    if (!cluster || !cluster->run || !model)
        return PL_NULL_ARGUMENT(error);
    pl_reader reader;
    pl_reader_open_cluster(&reader, cluster, options);
    return run_fit(&reader, model, error);
}

purelin_status purelin_summary_solve(const purelin_summary *summary, const purelin_options *options,
                                     purelin_model **model, purelin_error *error)
{
    if (model)
        *model = nullptr;
    if (!summary || !model)
        return PL_NULL_ARGUMENT(error);
    options = pl_options_or_defaults(options);
    pl_progress progress;
    pl_progress_init(&progress, options);
    fit_state fit = {.progress = &progress};
    purelin_status status = pl_make_plan(options, &summary->schema, nullptr, &fit.plan, error);
    if (!status)
        status =
            pl_summary_merge(&fit.summary, summary, &(pl_execution_context){.threads = 1}, error);
    return finish_fit(&fit, status ? status : solve_and_report(&fit, error), model);
}
