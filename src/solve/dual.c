/* The last step of both dual methods: the bias, and an error estimate from cond(F). */
#include "solve/dual.h"

PL_VECTORIZED static double sum_magnitudes(const double *weights, const double *means, size_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t j = 0; j < count; j++)
        sum += fabs(weights[j] * means[j]);
    return sum;
}

void pl_finish_dual_output(const pl_dual *system, size_t c, const double *w)
{
    size_t m = system->m, output = system->outputs[c];
    const pl_problem *problem = system->problem;
    const double *norms = problem->norms, *mean = system->moments->mean;
    double scale = pl_get_target_scale(system, c), target = norms[m + output] * scale,
           rounding = PL_ROUNDING * system->sigma.max + system->power_rounding,
           *weights = system->model->weights + output * m;
    pl_weight_sums sums = pl_get_kernel()->sum_weights(w, norms, 1 / target, mean, m);
    double weight_norm = pl_square_in_range(sums.squares) ? sqrt(sums.squares) : pl_norm(w, m, 1);
    double absolute = weight_norm * (rounding / system->sigma.min + system->solve_error) +
                      rounding * pl_norm(system->c + c * system->q, system->q, 1);
    system->errors[c] = target == 0 ? 0
                                    : absolute * system->max_norm /
                                          (target * sqrt(pl_fmax(sums.scaled_squares, 1)));
    double target_mean = fabs(mean[m + output]) * scale, bias_error = absolute * system->max_offset,
           bias_scale =
               (target_mean + fabs(sums.mean_dot)) / problem->unit_sd + PL_MIN_BIAS * target;
    if (bias_error > system->errors[c] * bias_scale) { /* the terms may only have canceled */
        bias_scale += sum_magnitudes(w, mean, m) / problem->unit_sd;
        system->errors[c] = pl_fmax(bias_error / bias_scale, system->errors[c]);
    }
    system->term_norms[c] = weight_norm * (system->max_norm + system->max_offset) / scale +
                            fabs(mean[m + output]) / problem->unit_sd;
    system->model->bias[output] = mean[m + output] - sums.mean_dot / scale;
    if (w != weights)
        memcpy(weights, w, m * sizeof *w);
    for (size_t j = 0; scale != 1 && j < m; j++) {
        weights[j] /= scale;
        system->model->bias[output] += 0 * weights[j];
    }
}
