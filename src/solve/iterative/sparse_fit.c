/* Stores the rows, and solves for panels of the outputs that share a ridge. */
#include "solve/iterative/sparse_fit.h"

#include "solve/export_solution.h"
#include "solve/iterative/normal_equations.h"
#include "util/accuracy.h"
#include "util/norm.h"
#include "util/options.h"

/* A solve holds about ten panels. Wider ones would save little time beyond the caches. */
constexpr size_t MAX_PANEL_ELEMENTS = 1 << 23;

/* ---- Results ---- */

static purelin_status report_deviations(const pl_design *design, const purelin_summary *summary,
                                        purelin_model *model, purelin_error *error)
{
    double weight = design->store.weight.high;
    for (size_t j = 0; j < design->size; j++)
        model->input_sd[pl_get_input_index(design, j)] = sqrt(design->squares[j] / weight);
    for (size_t c = 0; c < design->store.k; c++)
        model->target_sd[c] = sqrt(design->target_squares[c] / weight);
    return pl_check_rounding_errors(&summary->counts, &summary->schema, model->input_sd, error);
}

/* Whether rounding, of the weights or in a pass in doubles, may affect an MSE's sixth digit. */
static bool has_inexact_losses(const pl_panel *panel)
{
    const pl_design *design = panel->equations->context->design;
    double norms[PL_MAX_PANEL_WIDTH];
    pl_compute_panel_norms(panel, panel->weights, false, norms);
    for (size_t c = 0; c < panel->output_count; c++) {
        double target_norm = sqrt(design->target_squares[panel->outputs[c]]),
               residual_norm = sqrt(pl_get_residual_square(panel, c));
        if (PL_ROUNDING * (norms[c] + target_norm) >
            pl_fmax(PL_LOSS_TOLERANCE * residual_norm, PL_MIN_RESIDUAL * target_norm))
            return true;
    }
    return false;
}

static void export_weights(const pl_panel *panel, purelin_model *model)
{
    const pl_design *design = panel->equations->context->design;
    size_t m = design->store.m;
    for (size_t c = 0; c < panel->output_count; c++) {
        double *weights = model->weights + panel->outputs[c] * m;
        memset(weights, 0, m * sizeof *weights);
        for (size_t j = 0; j < design->size; j++) /* adding 0 turns -0 into 0 */
            weights[pl_get_input_index(design, j)] =
                panel->weights[j * panel->kernel.width + c] + 0.0;
    }
}

/* The bias is the best one for the rounded weights. */
static void export_biases_and_losses(const pl_panel *panel, purelin_model *model)
{
    const pl_design *design = panel->equations->context->design;
    double weight = design->store.weight.high;
    pl_dd biases[PL_MAX_PANEL_WIDTH] = {};
    for (size_t c = 0; design->has_bias && c < panel->output_count; c++)
        biases[c] = pl_dd_subtract(panel->biases[c], pl_dd_of(panel->residuals.sums[c] / weight));
    for (size_t j = 0; j < design->size; j++)
        for (size_t c = 0; design->shifts[j].high != 0 && c < panel->output_count; c++)
            biases[c] =
                pl_dd_subtract_product(biases[c], design->shifts[j],
                                       pl_dd_of(panel->weights[j * panel->kernel.width + c]));
    for (size_t c = 0; c < panel->output_count; c++) {
        size_t output = panel->outputs[c];
        double variance = design->target_squares[output] / weight;
        model->bias[output] = biases[c].high + 0.0;
        model->mse[output] =
            pl_get_residual_square(panel, c) / weight + biases[c].low * biases[c].low;
        model->r2[output] = variance > 0 ? 1 - model->mse[output] / variance : NAN;
    }
}

/* ---- Solving ---- */

static purelin_status fit_panel(pl_normal_equations *equations, const size_t *outputs, size_t count,
                                purelin_model *model, purelin_error *error)
{
    pl_panel panel;
    double errors[PL_MAX_PANEL_WIDTH], tolerance = equations->context->progress->options->refine
                                                       ? PL_ROUNDOFF
                                                       : PL_WEIGHT_TOLERANCE;
    purelin_status status = pl_panel_init(&panel, equations, outputs, count)
                                ? pl_solve_panel(&panel, tolerance, errors, error)
                                : PL_NO_MEMORY(error);
    if (!status) {
        if (has_inexact_losses(&panel)) {
            pl_make_panel_exact(&panel); /* which rounds the weights */
            pl_update_gradient(&panel);
        }
        export_weights(&panel, model);
        export_biases_and_losses(&panel, model);
        for (size_t c = 0; c < count; c++)
            pl_record_weight_error(model, errors[c]);
        model->report.iterations = pl_max(model->report.iterations, panel.iterations);
    }
    pl_arena_free(&panel.arena);
    return status;
}

static purelin_status fit_outputs(pl_normal_equations *equations, const size_t *outputs,
                                  size_t count, purelin_model *model, purelin_error *error)
{
    size_t max_width = pl_clamp(MAX_PANEL_ELEMENTS / (equations->context->design->size + 1) / 4 * 4,
                                4, PL_MAX_PANEL_WIDTH),
           panel_count = pl_max(pl_ceil_div(count, max_width), 1),
           width = pl_round_panel_width(pl_ceil_div(count, panel_count));
    pl_set_preconditioner(equations);
    purelin_status status = pl_bound_eigenvalues(equations, count, error);
    for (size_t first = 0; !status && first < count; first += width)
        status = fit_panel(equations, outputs + first, pl_min(width, count - first), model, error);
    if (equations->min_eigenvalue > 0)
        model->report.condition = pl_fmax(
            sqrt(equations->max_eigenvalue / equations->min_eigenvalue), model->report.condition);
    return status;
}

static purelin_status fit_ridges(pl_cg_context *context, purelin_model *model, purelin_error *error)
{
    size_t k = context->design->store.k;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t *outputs = pl_arena_calloc(&arena, k, sizeof *outputs);
    bool *is_solved = pl_arena_calloc(&arena, k, sizeof *is_solved);
    double *inverse_diagonal = pl_arena_doubles(&arena, context->design->size, 1);
    purelin_status status = arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
    for (size_t first = 0; !status && first < k; first++) {
        if (is_solved[first])
            continue;
        pl_normal_equations equations = {context, model->ridge[first],
                                         .inverse_diagonal = inverse_diagonal};
        size_t count = 0;
        for (size_t c = first; c < k; c++)
            if (model->ridge[c] == equations.ridge) {
                is_solved[c] = true;
                outputs[count++] = c;
            }
        status = fit_outputs(&equations, outputs, count, model, error);
    }
    return status;
}

static purelin_status start_report(const purelin_options *options, purelin_model *model,
                                   purelin_error *error)
{
    model->report.solver = "cg";
    model->report.rank = PURELIN_UNKNOWN_RANK;
    model->report.condition = 1;
    model->report.digits = INFINITY;
    return pl_copy_ridges(options, model->report.output_count, model->ridge, error);
}

purelin_status pl_fit_by_cg(pl_reader *reader, double max_flops, purelin_summary *summary,
                            purelin_model **model, purelin_error *error)
{
    const purelin_options *options = reader->progress.options;

    pl_design design = {.has_bias = !options->no_bias, .threads = reader->threads};
    pl_cg_context context = {&design, &reader->progress, .flops_left = max_flops};
    purelin_status status = pl_store_rows(reader, &design.store, summary, error);
    if (!status && design.store.rows) {
        status = pl_model_new(&summary->schema, model, error);
        if (!status)
            status = start_report(options, *model, error);
        if (!status)
            status = pl_prepare_design(&design, &(*model)->report, error);
        if (!status)
            status = report_deviations(&design, summary, *model, error);
        if (!status)
            status = fit_ridges(&context, *model, error);
    }
    pl_buffer_free(&context.cg_work);
    pl_row_store_free(&design.store);
    return status;
}
