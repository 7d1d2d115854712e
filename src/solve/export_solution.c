/* Exports a scaled solution to the model: unscaled weights, losses and the error estimate.
 *
 * A method finds the loss of the exact solution. Rounding to doubles increases it where the terms
 * of a prediction cancel, as does a step along a vector that is only numerically null. Such losses
 * are measured again in one pass, and the bias absorbs the mean residual. */
#include "solve/export_solution.h"

#include "model/score.h"
#include "solve/refine.h"

void pl_set_loss(const pl_problem *problem, size_t output, double residual_norm,
                 purelin_model *model)
{
    double ratio = residual_norm / problem->norms[problem->m + output];
    double root_mean = residual_norm * problem->unit_sd;
    model->mse[output] = root_mean * root_mean;
    model->r2[output] = isfinite(ratio) ? 1 - ratio * ratio : NAN;
}

void pl_record_weight_error(purelin_model *model, double weight_error)
{
    if (weight_error + PL_ROUNDOFF <= model->worst_error)
        return;
    model->worst_error = weight_error + PL_ROUNDOFF;
    double digits = floor(-10 * log10(model->worst_error)) / 10;
    model->report.digits = fmin(model->report.digits, digits > 0 ? digits : 0);
}

static pl_dd get_basis_weight(const pl_solution *solution, size_t c, size_t i)
{
    double to_target = 1 / pl_get_rhs_scale(solution, c);
    return pl_dd_scale(pl_get_coefficients(solution, c)[i],
                       i < solution->rank ? pl_get_input_scale(solution, i) * to_target
                                          : to_target);
}

/* In the solution's scaled units. */
typedef struct {
    pl_dd bias;        /* unscaled */
    double magnitude;  /* as in pl_solution, for the exported weights */
    double bias_scale; /* likewise */
    double null_norm;  /* bounds the predictions' change by the step along null vectors */
} exported_output;

static exported_output write_basis_weights(const pl_solution *solution, size_t c, double *weights)
{
    for (size_t i = 0; i < solution->rank; i++) /* adding 0 turns -0 into 0 */
        weights[solution->order[i]] = get_basis_weight(solution, c, i).high + 0.0;
    return (exported_output){get_basis_weight(solution, c, solution->rank), solution->magnitudes[c],
                             solution->bias_scale[c], 0};
}

/* The norm was minimized along cleaned null vectors. The predictions need the original ones. */
static void restore_removed(const pl_solution *solution, size_t c, pl_dd *min_norm)
{
    size_t rank = solution->rank;
    constexpr double NEGLIGIBLE = 1e-22; /* so that an exact 0 stays one */
    double negligible = NEGLIGIBLE / pl_get_rhs_scale(solution, c);
    for (size_t d = 0; d < solution->varying - rank; d++) {
        double weight = min_norm[rank + d].high / pl_get_input_scale(solution, rank + d);
        for (size_t i = 0; i < rank; i++) {
            double change = weight * solution->removed[d * rank + i];
            if (fabs(change) > negligible)
                min_norm[i] =
                    pl_dd_subtract(min_norm[i], pl_dd_of(change * pl_get_input_scale(solution, i)));
        }
    }
}

static exported_output write_minimum_norm_weights(const pl_solution *solution, size_t c,
                                                  pl_dd *min_norm, double *weights)
{
    const pl_moments *moments = solution->problem->moments;
    size_t rank = solution->rank, target = solution->targets[c];
    double target_scale = solution->scale[target];
    exported_output result = {get_basis_weight(solution, c, rank), 1,
                              fabs(moments->mean[target]) * target_scale, 0};
    restore_removed(solution, c, min_norm);
    for (size_t i = 0; i < solution->varying; i++) {
        size_t j = solution->order[i];
        pl_dd basic = i < rank ? get_basis_weight(solution, c, i) : pl_dd_of(0);
        weights[j] = min_norm[i].high + 0.0;
        result.bias = pl_dd_add_product(result.bias, pl_get_mean(moments, j),
                                        pl_dd_subtract(basic, min_norm[i]));
        double scaled = fabs(weights[j]) * target_scale / solution->scale[j];
        result.magnitude = pl_hypot(result.magnitude, scaled);
        result.bias_scale += fabs(weights[j] * moments->mean[j]) * target_scale;
        if (i >= rank) {
            size_t p = solution->k + i - rank;
            result.null_norm = pl_hypot(
                result.null_norm, scaled * sqrt(solution->losses[p] + solution->loss_errors[p]));
        }
    }
    return result;
}

/* Under a ridge, a direction that was truncated as noise would have had a nonzero weight. */
static double estimate_truncation_error(const pl_solution *solution)
{
    const pl_problem *problem = solution->problem;
    if (solution->ridge == 0)
        return 0;
    double truncation = solution->truncation_error;
    for (size_t p = solution->k; p < solution->rhs_count; p++)
        truncation += pl_estimate_truncation(solution, p, solution->ridge);
    for (size_t i = solution->varying; i < problem->m; i++)
        truncation += pow(problem->norms[solution->order[i]] * pl_get_input_scale(solution, i), 2);
    return truncation;
}

static void export_output(const pl_solution *solution, size_t c, pl_dd *min_norm,
                          purelin_model *model)
{
    const pl_problem *problem = solution->problem;
    size_t output = solution->outputs[c];
    double *weights = model->weights + output * problem->m,
           to_target = 1 / pl_get_rhs_scale(solution, c);
    exported_output result = min_norm ? write_minimum_norm_weights(solution, c, min_norm, weights)
                                      : write_basis_weights(solution, c, weights);
    for (size_t i = min_norm ? solution->varying : solution->rank; i < problem->m; i++)
        weights[solution->order[i]] = 0;
    purelin_matrix exported = purelin_row_major(weights, 1, problem->m);
    model->bias[output] = pl_get_kernel()->all_finite(&exported) ? result.bias.high + 0.0 : NAN;

    double residual = sqrt(solution->losses[c]),
           rounding_norm = PL_ROUNDOFF * (result.magnitude + result.bias_scale / problem->unit_sd);
    pl_export_loss(solution->problem, output, residual * to_target, rounding_norm * to_target,
                   result.null_norm * to_target, model);
    problem->stale_losses[output] |= solution->is_constrained; /* its loss counts those rows */
    double solve_error = pl_get_total_error(solution, c) + pl_get_error_floor(solution, c);
    /* A bias computed from the means inherits their error of u standard deviations. */
    if (!problem->options->no_bias && (min_norm || solution->errors[c] > PL_ROUNDOFF))
        solve_error +=
            2 * PL_ROUNDOFF * solution->magnitudes[c] * problem->unit_sd / solution->bias_scale[c];
    double basic_error = solve_error * solution->amplification + solution->null_error,
           truncation = result.null_norm + residual * estimate_truncation_error(solution);
    pl_record_weight_error(model,
                           basic_error * pl_fmax(solution->magnitudes[c] / result.magnitude, 1) +
                               truncation / result.magnitude);
}

purelin_status pl_export_solution(pl_solution *solution, purelin_model *model, purelin_error *error)
{
    size_t varying = solution->varying;
    pl_dd *min_norm = nullptr;
    purelin_status status = pl_find_dependence(solution, error);
    if (!status && solution->rank < varying && !solution->problem->drops_inputs) {
        if ((status = pl_run_refinement(solution, PL_REFINE_OUTPUTS, error)))
            return status;
        min_norm = pl_arena_calloc(&solution->arena, solution->k * varying, sizeof *min_norm);
        for (size_t c = 0; min_norm && c < solution->k; c++)
            for (size_t i = 0; i < solution->rank; i++)
                min_norm[c * varying + i] = get_basis_weight(solution, c, i);
        status = min_norm ? pl_minimize_norm(solution, min_norm, error) : PL_NO_MEMORY(error);
    }
    if (status)
        return status;
    for (size_t c = 0; c < solution->k; c++)
        export_output(solution, c, min_norm ? min_norm + c * varying : nullptr, model);
    model->report.condition =
        fmax(model->report.condition, solution->sigma.max / solution->sigma.min);
    model->report.solver = solution->method;
    return PURELIN_OK;
}

void pl_export_loss(pl_problem *problem, size_t output, double residual_norm, double rounding_norm,
                    double null_norm, purelin_model *model)
{
    pl_set_loss(problem, output, residual_norm, model);
    double norm = problem->norms[problem->m + output], min_residual = PL_MIN_RESIDUAL * norm;
    if (norm == 0)
        return;
    problem->stale_losses[output] =
        rounding_norm > pl_fmax(sqrt(PL_LOSS_TOLERANCE) * residual_norm, min_residual) ||
        null_norm > pl_fmax(PL_LOSS_TOLERANCE * residual_norm, min_residual);
    problem->max_rounding = pl_fmax((rounding_norm + null_norm) / norm, problem->max_rounding);
}

static pl_dd subtract_prediction(pl_dd target, const double *inputs, const double *weights,
                                 size_t count)
{
    for (size_t j = 0; j < count; j++)
        target = pl_dd_subtract_product(target, pl_dd_of(inputs[j]), pl_dd_of(weights[j]));
    return target;
}

/* A Gram matrix accepted without refinement is well-conditioned, so only the bias matters. */
static pl_residual_moments measure_on_moments(const pl_problem *problem, const purelin_model *model,
                                              size_t c)
{
    const pl_moments *moments = problem->moments;
    size_t m = problem->m;
    const double *weights = model->weights + c * m;
    pl_dd mean = pl_dd_subtract(pl_get_mean(moments, m + c), pl_dd_of(model->bias[c]));
    mean = subtract_prediction(mean, moments->mean, weights, m);
    mean = subtract_prediction(mean, moments->mean_low, weights, m);
    double norm = moments->residual_norms[c];
    for (size_t i = 0; i < moments->row_count; i++) {
        const double *row = pl_get_row(moments, i);
        norm = pl_hypot(norm, subtract_prediction(pl_dd_of(row[m + c]), row, weights, m).high);
    }
    return (pl_residual_moments){mean.high, moments->has_gram ? model->mse[c]
                                                              : pow(norm * problem->unit_sd, 2)};
}

purelin_status pl_measure_stale_losses(pl_problem *problem, purelin_model *model,
                                       purelin_error *error)
{
    size_t k = problem->k;
    /* A bias is not finite if one of its weights is not. */
    purelin_matrix biases = purelin_row_major(model->bias, 1, k);
    if (!memchr(problem->stale_losses, true, k) || !pl_get_kernel()->all_finite(&biases))
        return PURELIN_OK;
    pl_residual_moments *residuals = pl_arena_calloc(&problem->arena, k, sizeof *residuals);
    purelin_status status = residuals ? PURELIN_OK : PL_NO_MEMORY(error);
    if (!status && problem->reader)
        status = pl_measure_residuals(model, problem->reader, problem->rows, residuals, error);
    for (size_t c = 0; !status && c < k; c++) {
        if (!problem->stale_losses[c])
            continue;
        pl_residual_moments residual =
            problem->reader ? residuals[c] : measure_on_moments(problem, model, c);
        if (!problem->options->no_bias) {
            pl_dd bias = pl_two_sum(model->bias[c], residual.mean);
            model->bias[c] = bias.high;
            residual.mean = bias.low;
        }
        pl_set_loss(problem, c, pl_hypot(sqrt(residual.variance), residual.mean) / problem->unit_sd,
                    model);
    }
    return status;
}
