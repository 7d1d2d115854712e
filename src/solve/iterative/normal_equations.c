#include "solve/iterative/normal_equations.h"

#include "util/norm.h"

/* For each panel and each probe. It suffices for a condition number of 10^3 on any spectrum. */
constexpr size_t MAX_ITERATIONS = 15000;

/* With more columns than rows, a constant M keeps the iterates in the row space, and so away from
 * the ridge's small eigenvalues. That is better unless some column dominates X X'. */
static bool prefers_constant_diagonal(const pl_design *design)
{
    constexpr double MAX_DOMINANCE = 2; /* over the mean eigenvalue of X X' */
    double trace = 0;
    size_t count = 0;
    for (size_t j = 0; j < design->size; j++) {
        trace += design->squares[j];
        count += design->squares[j] > 0;
    }
    return count > design->store.rows &&
           design->max_square * (double)design->store.rows <= MAX_DOMINANCE * trace;
}

void pl_set_preconditioner(pl_normal_equations *equations)
{
    const pl_design *design = equations->context->design;
    double min_square =
        equations->ridge > 0 && prefers_constant_diagonal(design) ? design->max_square : 0;
    for (size_t j = 0; j < design->size; j++)
        equations->inverse_diagonal[j] =
            design->squares[j] > 0
                ? 1 / (pl_fmax(design->squares[j], min_square) + equations->ridge)
                : 0;
}

bool pl_panel_init(pl_panel *panel, pl_normal_equations *equations, const size_t *outputs,
                   size_t count)
{
    const pl_design *design = equations->context->design;
    size_t size = design->size, width = pl_round_panel_width(pl_max(count, 1));
    *panel = (pl_panel){.equations = equations,
                        .kernel = {&design->store, size, width,
                                   pl_count_pass_threads(design, width), .means = design->means},
                        .outputs = outputs,
                        .output_count = count,
                        .max_iterations = MAX_ITERATIONS};
    panel->kernel.work = pl_arena_doubles(&panel->arena, pl_count_gradient_work(&panel->kernel), 1);
    panel->weights = pl_arena_zeros(&panel->arena, size, width);
    panel->weights_low = pl_arena_doubles(&panel->arena, size, width);
    panel->gradient = pl_arena_doubles(&panel->arena, size, width);
    panel->step = pl_arena_doubles(&panel->arena, size, width);
    panel->anchor = equations->damping > 0 ? pl_arena_zeros(&panel->arena, size, width) : nullptr;
    for (size_t c = 0; c < count; c++)
        panel->biases[c] = design->target_means[outputs[c]];
    return !panel->arena.failed;
}

void pl_make_panel_exact(pl_panel *panel)
{
    memset(panel->weights_low, 0, panel->kernel.size * panel->kernel.width * sizeof(double));
    panel->is_exact = true;
}

void pl_update_gradient(pl_panel *panel)
{
    pl_gradient_input input = {panel->weights,
                               panel->is_exact ? panel->weights_low : nullptr,
                               panel->biases,
                               panel->outputs,
                               panel->output_count,
                               panel->equations->ridge,
                               panel->equations->damping,
                               panel->anchor};
    panel->residuals = pl_compute_gradient(&panel->kernel, &input, panel->gradient);
}

double pl_get_residual_square(const pl_panel *panel, size_t column)
{
    const pl_design *design = panel->equations->context->design;
    double sum = design->has_bias ? panel->residuals.sums[column] : 0,
           square = panel->residuals.squares[column] - sum * (sum / design->store.weight.high);
    return square < 0 ? 0 : square;
}

PL_VECTORIZED static void sum_squares(const pl_panel *panel, const double *values, bool is_inverse,
                                      double *restrict sums)
{
    size_t width = panel->kernel.width;
    for (size_t j = 0; j < panel->kernel.size; j++) {
        double inverse = panel->equations->inverse_diagonal[j],
               factor = is_inverse || inverse == 0 ? inverse : 1 / inverse;
        for (size_t c = 0; c < width; c++)
            sums[c] += factor * values[j * width + c] * values[j * width + c];
    }
}

void pl_compute_panel_norms(const pl_panel *panel, const double *values, bool is_inverse,
                            double *norms)
{
    double sums[PL_MAX_PANEL_WIDTH] = {};
    sum_squares(panel, values, is_inverse, sums);
    for (size_t c = 0; c < panel->kernel.width; c++)
        norms[c] = sqrt(sums[c]);
}

purelin_status pl_report_divergence(const pl_panel *panel, purelin_error *error)
{
    return PL_FAIL(error, PURELIN_UNSOLVED,
                   "the solver cg did not converge in %zu iterations: the inputs are nearly "
                   "dependent, or are dependent and differ widely in scale; scale them alike, use "
                   "a larger `ridge`, "
                   "or on up to 32,768 inputs a direct `solver` such as svd",
                   panel->iterations);
}

static void multiply(void *context, const double *input, double *output)
{
    const pl_panel *panel = context;
    double ridge = panel->equations->ridge + panel->equations->damping;
    pl_compute_gradient(&panel->kernel, &(pl_gradient_input){input, .ridge = ridge}, output);
}

purelin_status pl_solve_for_step(pl_panel *panel, pl_cg_column *columns, purelin_error *error)
{
    pl_cg_context *context = panel->equations->context;
    double flops = pl_estimate_pass_flops(context->design, panel->kernel.width),
           iterations_left = (double)(panel->max_iterations - panel->iterations);
    pl_cg_system system = {panel->kernel.size,
                           panel->kernel.width,
                           multiply,
                           .inverse_diagonal = panel->equations->inverse_diagonal,
                           .context = panel,
                           .uses_preconditioner_norm = true,
                           .max_iterations =
                               (size_t)pl_fmin(context->flops_left / flops, iterations_left),
                           .threads = context->design->threads,
                           .progress = context->progress,
                           .work = &context->cg_work};
    purelin_status status = pl_solve_by_cg(&system, panel->gradient, panel->step, columns, error);
    size_t iterations = 0;
    bool is_finished = true;
    for (size_t c = 0; c < system.width; c++) {
        iterations = pl_max(iterations, columns[c].iterations);
        is_finished &= columns[c].state != PL_CG_UNFINISHED;
    }
    panel->iterations += iterations;
    context->flops_left = pl_fmax(context->flops_left - (double)iterations * flops, 0);
    return status || is_finished ? status : pl_report_divergence(panel, error);
}

void pl_apply_step(pl_panel *panel)
{
    const pl_design *design = panel->equations->context->design;
    size_t width = panel->kernel.width;
    double *weights = panel->weights, mean_steps[PL_MAX_PANEL_WIDTH];
    for (size_t at = 0; !panel->is_exact && at < design->size * width; at++)
        weights[at] -= panel->step[at];
    for (size_t at = 0; panel->is_exact && at < design->size * width; at++) {
        pl_dd weight =
            pl_dd_subtract((pl_dd){weights[at], panel->weights_low[at]}, pl_dd_of(panel->step[at]));
        weights[at] = weight.high;
        panel->weights_low[at] = weight.low;
    }
    pl_multiply_by_panel(design->means, panel->step, design->size, width, mean_steps);
    for (size_t c = 0; design->has_bias && c < width; c++)
        panel->biases[c] =
            pl_dd_add(panel->biases[c], pl_two_sum(mean_steps[c], -panel->residuals.sums[c] /
                                                                      design->store.weight.high));
}

purelin_status pl_correct_weights(pl_panel *panel, pl_cg_column *columns, double *gaps,
                                  purelin_error *error)
{
    purelin_status status = pl_solve_for_step(panel, columns, error);
    if (status)
        return status;
    pl_apply_step(panel);
    double *difference = panel->gradient;
    panel->gradient = panel->step;
    panel->step = difference;
    pl_update_gradient(panel);
    for (size_t at = 0; at < panel->kernel.size * panel->kernel.width; at++)
        difference[at] -= panel->gradient[at];
    pl_compute_panel_norms(panel, difference, true, gaps);
    return PURELIN_OK;
}
