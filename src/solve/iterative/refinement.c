/* Iterative refinement, with conjugate gradients as the inner solver. After a round,
 *
 *     |D e| <= |e|_M <= (the iteration's bound) + (rounding gap) / (least eigenvalue)
 *
 * Most problems need one round. Where the gap matters, the rest are in double-double.
 *
 * With dependent columns, rounding also moves the weights along null vectors. No gradient shows
 * that drift, so it is estimated, and removed by expressing the weights as M^-1 Xc'S Xc z. With
 * damping, each solution is the anchor of the next, which is the iterated Tikhonov method. */
#include "solve/iterative/normal_equations.h"

#include "util/accuracy.h"
#include "util/norm.h"

constexpr size_t MAX_WIDTH = PL_MAX_PANEL_WIDTH;

/* Each gains a digit or more at the least eigenvalue that a probe accepts. */
constexpr size_t MAX_ROUNDS = 16;

/* The shares of the tolerance for the iteration, and for each kind of rounding. */
constexpr double ITERATION_SHARE = 0.6;
constexpr double ROUNDING_SHARE = 0.2;

/* A converged iteration multiplies the residual's null component by about this, divided by the
 * least eigenvalue: the slope at 0 of the Chebyshev polynomial that gains 11 digits. */
constexpr double DRIFT_FACTOR = 13;

/* A round reduces the residual of a singular system by at most this, so that the rounding errors
 * outside its range stay negligible. */
constexpr double MAX_SINGULAR_REDUCTION = 1e-13;

/* Absolute errors are in M's norm. */
typedef struct {
    double scale;     /* an absolute error divided by this is a relative one */
    double magnitude; /* of the terms of the residuals */
    double error, gap_error, drift;
    bool is_finished;
} column_state;

/* Sets the scales for these weights. */
PL_VECTORIZED static void measure_scales(const pl_panel *panel, const double *weights,
                                         column_state *states)
{
    const pl_design *design = panel->equations->context->design;
    size_t width = panel->kernel.width;
    double squares[MAX_WIDTH] = {}, mean_terms[MAX_WIDTH] = {}, mean_square = 0;
    for (size_t j = 0; j < design->size; j++) {
        double mean = design->shifts[j].high + design->means[j];
        mean_square += mean * panel->equations->inverse_diagonal[j] * mean;
        for (size_t c = 0; c < width; c++) {
            double weight = weights[j * width + c];
            squares[c] += design->squares[j] * weight * weight;
            mean_terms[c] += fabs(weight * mean);
        }
    }
    for (size_t c = 0; c < panel->output_count; c++) {
        size_t output = panel->outputs[c];
        double target_square = design->target_squares[output],
               bias_scale = pl_fmax(fabs(design->target_means[output].high) + mean_terms[c],
                                    PL_MIN_BIAS * sqrt(target_square / design->store.weight.high));
        states[c].magnitude = sqrt(pl_fmax(squares[c], target_square));
        /* The bias's error is mean'e. */
        states[c].scale = pl_fmin(bias_scale / sqrt(mean_square), states[c].magnitude);
    }
}

/* Before the first round, one Jacobi step stands in for the weights. */
static void guess_scales(pl_panel *panel, column_state *states)
{
    constexpr double STEP_LENGTH = 0.5; /* correlated columns make the full step too long */
    /* Weights that a large ridge shrinks get relative accuracy too, but for this factor. */
    constexpr double SHRINKAGE_MARGIN = 10;
    const pl_design *design = panel->equations->context->design;
    size_t width = panel->kernel.width;
    double norms[MAX_WIDTH];
    for (size_t j = 0; j < design->size; j++)
        for (size_t at = j * width; at < (j + 1) * width; at++)
            panel->step[at] =
                STEP_LENGTH * panel->equations->inverse_diagonal[j] * panel->gradient[at];
    measure_scales(panel, panel->step, states);
    pl_compute_panel_norms(panel, panel->gradient, true, norms);
    for (size_t c = 0; c < panel->output_count; c++)
        states[c].scale = pl_fmin(pl_fmin(SHRINKAGE_MARGIN * norms[c], states[c].scale),
                                  sqrt(design->target_squares[panel->outputs[c]]));
}

/* The gradient's component that a dependence within rounding leaves outside the range. */
static double get_null_gradient(const pl_panel *panel, size_t c)
{
    return panel->equations->null_norm * sqrt(panel->residuals.squares[c]);
}

static void record_eigenvalues(pl_normal_equations *equations, const pl_cg_column *column)
{
    if (equations->min_eigenvalue == 0 || column->min_eigenvalue < equations->min_eigenvalue)
        equations->min_eigenvalue = column->min_eigenvalue;
    equations->max_eigenvalue = pl_fmax(column->max_eigenvalue, equations->max_eigenvalue);
}

static purelin_status run_round(pl_panel *panel, double tolerance, column_state *states,
                                purelin_error *error)
{
    pl_normal_equations *equations = panel->equations;
    double bound = equations->eigenvalue_bound, norms[MAX_WIDTH] = {}, gaps[MAX_WIDTH];
    pl_cg_column columns[MAX_WIDTH] = {};
    if (equations->is_singular)
        pl_compute_panel_norms(panel, panel->gradient, true, norms);
    for (size_t c = 0; c < panel->output_count; c++)
        columns[c] = (pl_cg_column){
            .tolerance =
                states[c].is_finished ? INFINITY : ITERATION_SHARE * tolerance * states[c].scale,
            .rhs_noise = MAX_SINGULAR_REDUCTION * norms[c] + get_null_gradient(panel, c),
            .eigenvalue_bound = bound};
    purelin_status status = pl_correct_weights(panel, columns, gaps, error);
    if (status)
        return status;
    measure_scales(panel, panel->weights, states);
    for (size_t c = 0; c < panel->output_count; c++) {
        column_state *state = &states[c];
        if (state->is_finished)
            continue;
        double roundoff = panel->is_exact ? PL_ROUNDOFF * PL_ROUNDOFF : PL_ROUNDOFF;
        state->gap_error = (gaps[c] + roundoff * state->magnitude) / bound;
        state->error = columns[c].error + state->gap_error + get_null_gradient(panel, c) / bound;
        if (!columns[c].iterations)
            continue;
        if (equations->is_singular)
            state->drift += DRIFT_FACTOR * gaps[c] / columns[c].min_eigenvalue;
        else if (equations->damping == 0)
            record_eigenvalues(equations, &columns[c]);
    }
    return PURELIN_OK;
}

/* Replaces the weights by nearby ones in the row space, which then need another round. */
static purelin_status remove_drift(pl_panel *panel, column_state *states, purelin_error *error)
{
    constexpr double TOLERANCE = 1e-7; /* the next round's drift is that much smaller */
    pl_normal_equations *equations = panel->equations;
    const pl_design *design = equations->context->design;
    size_t width = panel->kernel.width;
    const double *inverses = equations->inverse_diagonal;
    double ridge = equations->ridge, norms[MAX_WIDTH];
    for (size_t j = 0; j < design->size; j++)
        for (size_t at = j * width; at < (j + 1) * width; at++)
            panel->gradient[at] = inverses[j] > 0 ? panel->weights[at] / inverses[j] : 0;
    pl_compute_panel_norms(panel, panel->weights, false, norms);
    pl_cg_column columns[MAX_WIDTH] = {};
    for (size_t c = 0; c < panel->output_count; c++)
        columns[c].rhs_noise = TOLERANCE * norms[c];
    equations->ridge = 0;
    purelin_status status = pl_solve_for_step(panel, columns, error);
    equations->ridge = ridge;
    if (status)
        return status;

    pl_make_panel_exact(panel);
    pl_compute_gradient(&panel->kernel,
                        &(pl_gradient_input){.panel = panel->step, panel->weights_low},
                        panel->gradient);
    for (size_t j = 0; j < design->size; j++)
        for (size_t at = j * width; at < (j + 1) * width; at++)
            panel->step[at] = panel->weights[at] - inverses[j] * panel->gradient[at];
    pl_apply_step(panel);
    pl_update_gradient(panel);
    measure_scales(panel, panel->weights, states);
    for (size_t c = 0; c < panel->output_count; c++)
        states[c] = (column_state){states[c].scale, .error = INFINITY,
                                   .drift = 2 * PL_ROUNDOFF * states[c].magnitude};
    return PURELIN_OK;
}

static double make_relative(double error, const column_state *state)
{
    return error == 0 ? 0 : error / state->scale;
}

static purelin_status refine_weights(pl_panel *panel, double tolerance, column_state *states,
                                     double *errors, purelin_error *error)
{
    purelin_status status = PURELIN_OK;
    for (size_t c = 0; c < panel->output_count; c++) {
        errors[c] = INFINITY;
        states[c].is_finished = false;
    }

    bool is_finished = false;
    for (size_t round = 0; !is_finished && round < MAX_ROUNDS; round++) {
        if ((status = run_round(panel, tolerance, states, error)))
            return status;
        bool has_drift = false, has_gap = false;
        is_finished = true;
        for (size_t c = 0; c < panel->output_count; c++) {
            column_state *state = &states[c];
            double previous_error = errors[c];
            errors[c] = make_relative(state->error + state->drift, state);
            has_drift |= state->drift > ROUNDING_SHARE * PL_WEIGHT_TOLERANCE * state->scale;
            state->is_finished = errors[c] <= tolerance || (errors[c] <= PL_WEIGHT_TOLERANCE &&
                                                            errors[c] > previous_error / 2);
            has_gap |= state->gap_error > ROUNDING_SHARE * tolerance * state->scale;
            is_finished &= state->is_finished;
        }
        if (!is_finished && has_drift && (status = remove_drift(panel, states, error)))
            return status;
        if (!is_finished && has_gap && !panel->is_exact) {
            pl_make_panel_exact(panel);
            pl_update_gradient(panel);
        }
    }
    return is_finished ? PURELIN_OK : pl_report_divergence(panel, error);
}

/* The solves' errors add up, because those along null vectors persist. */
static purelin_status refine_with_damping(pl_panel *panel, double tolerance, column_state *states,
                                          double *errors, purelin_error *error)
{
    constexpr size_t MAX_SOLVES = 10;
    size_t elements = panel->kernel.size * panel->kernel.width;
    double totals[MAX_WIDTH] = {}, distances[MAX_WIDTH];
    for (size_t solve = 0; solve < MAX_SOLVES; solve++) {
        purelin_status status =
            refine_weights(panel, tolerance / (2 * MAX_SOLVES), states, errors, error);
        if (status)
            return status;
        for (size_t at = 0; at < elements; at++) {
            panel->step[at] = panel->weights[at] - panel->anchor[at];
            panel->anchor[at] = panel->weights[at];
        }
        pl_compute_panel_norms(panel, panel->step, true, distances);
        bool is_finished = true;
        for (size_t c = 0; c < panel->output_count; c++) {
            totals[c] += states[c].error + PL_ROUNDOFF * states[c].magnitude;
            errors[c] = make_relative(totals[c] + panel->equations->damping_gain * distances[c],
                                      &states[c]);
            is_finished &= errors[c] <= PL_WEIGHT_TOLERANCE;
        }
        if (is_finished)
            return PURELIN_OK;
        pl_update_gradient(panel);
    }
    return pl_report_divergence(panel, error);
}

purelin_status pl_solve_panel(pl_panel *panel, double tolerance, double *errors,
                              purelin_error *error)
{
    const pl_normal_equations *equations = panel->equations;
    if (equations->is_singular || panel->anchor ||
        PL_ROUNDING > tolerance * equations->eigenvalue_bound)
        pl_make_panel_exact(panel);
    column_state states[MAX_WIDTH] = {};
    pl_update_gradient(panel);
    guess_scales(panel, states);
    return (panel->anchor ? refine_with_damping : refine_weights)(panel, tolerance, states, errors,
                                                                  error);
}
