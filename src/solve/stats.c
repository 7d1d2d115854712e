/* The classical coefficient table, for independent errors of variance sigma^2 / s_i:
 *
 *     var w = sigma^2 A^-1,   var b = sigma^2 (1 / sum s + mean' A^-1 mean)
 *
 * with sigma^2 = RSS / (rows - rank - 1), from one DTRTRI. Aliased inputs have no standard
 * error. */
#include "solve/distributions.h"
#include "solve/export_solution.h"

constexpr double INTERVAL_TAIL = 0.05;

/* The table has a column of `count` entries for each statistic, and two for the intervals. */
static void fill_row(double *table, size_t count, size_t row, double estimate, double std_error,
                     double degrees, double critical)
{
    double t = estimate / std_error;
    table[row] = std_error;
    table[count + row] = t;
    table[2 * count + row] = pl_get_f_tail(t * t, 1, degrees);
    table[3 * count + 2 * row] = estimate - critical * std_error;
    table[3 * count + 2 * row + 1] = estimate + critical * std_error;
}

/* The bias's standard error at sigma = 1. `work` has `rank` entries. */
static double get_bias_std_error(const pl_solution *solution, double *work)
{
    const pl_moments *moments = solution->problem->moments;
    double root = sqrt(moments->weight.high);
    if (solution->problem->options->no_bias)
        return NAN;
    /* A dependence with a constant term, as in a full set of dummies, aliases the bias. */
    for (size_t p = solution->k; p < solution->rhs_count; p++)
        if (fabs(pl_get_coefficients(solution, p)[solution->rank].high) * root >
            16 * pl_get_null_threshold(solution, p, solution->tolerances) / solution->sigma.min)
            return NAN;
    memcpy(work, solution->means, solution->rank * sizeof *work);
    pl_solve_triangular(solution->factor, PL_TRSV_TRANSPOSED, work, 1, solution->rank);
    return hypot(1 / root, pl_norm(work, solution->rank, 1));
}

purelin_status pl_compute_statistics(pl_solution *solution, purelin_model *model,
                                     purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    size_t m = problem->m, k = problem->k;
    double *weights = pl_arena_doubles(&model->arena, 5 * k, m),
           *biases = pl_arena_doubles(&model->arena, 5, k),
           *fits = pl_arena_doubles(&model->arena, 4 * k + 1, 1),
           *unit_errors = pl_arena_doubles(&solution->arena, m + 1, 1),
           *work = pl_compute_sensitivities(solution);
    if (model->arena.failed || !unit_errors || !work)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < m; i++) { /* the standard errors at sigma = 1 */
        size_t j = solution->order[i];
        unit_errors[j] = solution->dependent[j] ? NAN : work[i] * solution->scale[j];
    }
    unit_errors[m] = get_bias_std_error(solution, work);

    double rank = (double)solution->rank, free_rows = (double)pl_count_free_rows(problem);
    double degrees = fmax(free_rows - rank, 0),
           critical = pl_get_t_critical(INTERVAL_TAIL, degrees);
    double *sd = fits, *f = fits + k, *f_tail = fits + 2 * k, *adjusted = fits + 3 * k;
    for (size_t c = 0; c < k; c++) {
        double scale = solution->scale[m + c], total = pow(problem->norms[m + c] * scale, 2);
        double variance = degrees > 0 ? solution->losses[c] / degrees : NAN;
        sd[c] = sqrt(variance) / scale;
        f[c] = rank > 0 ? fmax(total - solution->losses[c], 0) / rank / variance : NAN;
        f_tail[c] = pl_get_f_tail(f[c], rank, degrees);
        adjusted[c] = 1 - variance * free_rows / total;
        for (size_t j = 0; j < m; j++)
            fill_row(weights, k * m, c * m + j, model->weights[c * m + j], sd[c] * unit_errors[j],
                     degrees, critical);
        fill_row(biases, k, c, model->bias[c], sd[c] * unit_errors[m], degrees, critical);
    }
    fits[4 * k] = degrees;

    purelin_report *report = &model->report;
    report->std_errors = weights;
    report->t_values = weights + k * m;
    report->p_values = weights + 2 * k * m;
    report->intervals = weights + 3 * k * m;
    report->bias_std_error = biases;
    report->bias_t_value = biases + k;
    report->bias_p_value = biases + 2 * k;
    report->bias_interval = biases + 3 * k;
    report->residual_sd = sd;
    report->f_statistic = f;
    report->f_p_value = f_tail;
    report->adjusted_r2 = adjusted;
    report->degrees_of_freedom = fits + 4 * k;
    return PURELIN_OK;
}
