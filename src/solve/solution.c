#include "solve/solution.h"

#include <lapacke.h>

#include "runtime/blas.h"

purelin_status pl_solution_reset(pl_solution *solution, purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    size_t m = problem->m, constant = m;
    pl_arena_free(&solution->arena);
    solution->scale = pl_arena_doubles(&solution->arena, m + problem->k, 1);
    solution->order = pl_arena_calloc(&solution->arena, m, sizeof *solution->order);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    double root = sqrt(solution->ridge);
    for (size_t j = 0; j < m + problem->k; j++)
        solution->scale[j] = pl_unit_scale(j < m && root > 0 ? pl_hypot(problem->norms[j], root)
                                                             : problem->norms[j]);
    bool ignores_rounding = root > 0 || solution->ignores_rounding;
    solution->tolerances = ignores_rounding ? problem->noise : problem->tolerances;
    solution->method = nullptr;
    solution->dependent = nullptr;
    solution->amplification = 1;
    solution->varying = 0;
    for (size_t j = 0; j < m; j++) {
        bool varies = problem->norms[j] > solution->tolerances[j] &&
                      !(!ignores_rounding && problem->redundant && problem->redundant[j]);
        solution->order[varies ? solution->varying++ : --constant] = j;
    }
    return PURELIN_OK;
}

purelin_status pl_allocate_rhs(pl_solution *solution, purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    size_t k = solution->k, count = solution->rhs_count = k + solution->varying - solution->rank;
    solution->targets = pl_arena_calloc(&solution->arena, count, sizeof *solution->targets);
    solution->coefficients =
        (pl_dd *)pl_arena_doubles(&solution->arena, 2 * count, solution->rank + 1);
    solution->means = pl_arena_doubles(&solution->arena, solution->rank, 1);
    solution->losses = pl_arena_zeros(&solution->arena, 5, count);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    solution->errors = solution->losses + count;
    solution->loss_errors = solution->errors + count;
    solution->magnitudes = solution->loss_errors + count;
    solution->bias_scale = solution->magnitudes + count;
    double offset = 0; /* the squared norm of the means that exact shifts do not remove */
    for (size_t i = 0; i < solution->rank; i++) {
        size_t j = solution->order[i];
        solution->means[i] = problem->moments->mean[j] * solution->scale[j];
        if (pl_get_exact_shift(problem, j) == 0)
            offset += solution->means[i] * solution->means[i];
    }
    solution->mean_rms = pl_get_scaled_norm(solution, problem->moments->mean, solution->rank) /
                         sqrt((double)solution->rank + 1);
    solution->sum_roundoff = PL_ROUNDOFF * PL_ROUNDOFF * (1 + sqrt(offset) / problem->unit_sd);
    for (size_t p = 0; p < count; p++)
        solution->targets[p] =
            p < k ? problem->m + solution->outputs[p] : solution->order[solution->rank + p - k];
    return PURELIN_OK;
}

double pl_measure_coefficients(pl_solution *solution, size_t p)
{
    const pl_dd *w = pl_get_coefficients(solution, p);
    size_t target = solution->targets[p];
    double mean_dot = 0, squares = 0, terms = 0;
    for (size_t i = 0; i < solution->rank; i++) {
        mean_dot += w[i].high * solution->means[i];
        terms += fabs(w[i].high * solution->means[i]);
        squares += w[i].high * w[i].high;
    }
    solution->magnitudes[p] = squares < 1 ? 1 : sqrt(squares);
    solution->bias_scale[p] =
        terms + fabs(solution->problem->moments->mean[target]) * solution->scale[target] +
        PL_MIN_BIAS * solution->problem->unit_sd;
    return mean_dot;
}

void pl_set_coefficients(pl_solution *solution, size_t p, const double *coefficients)
{
    size_t target = solution->targets[p];
    pl_dd *w = pl_get_coefficients(solution, p);
    for (size_t i = 0; i < solution->rank; i++)
        w[i] = pl_dd_of(coefficients[i]);
    w[solution->rank] =
        pl_two_sum(solution->problem->moments->mean[target] * solution->scale[target],
                   -pl_measure_coefficients(solution, p));
}

double pl_get_scaled_norm(const pl_solution *solution, const double *values, size_t count)
{
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        double scaled = values[solution->order[i]] * pl_get_input_scale(solution, i);
        squares += scaled * scaled;
    }
    return sqrt(squares);
}

double pl_get_null_threshold(const pl_solution *solution, size_t p, const double *tolerances)
{
    const pl_dd *w = pl_get_coefficients(solution, p);
    double threshold = tolerances[solution->targets[p]] * pl_get_rhs_scale(solution, p);
    for (size_t i = 0; i < solution->rank; i++)
        threshold +=
            fabs(w[i].high) * tolerances[solution->order[i]] * pl_get_input_scale(solution, i);
    return threshold;
}

double pl_get_backward_error(const pl_solution *solution)
{
    return PL_ROUNDING * solution->sigma.max +
           pl_get_scaled_norm(solution, solution->problem->power_errors, solution->rank);
}

static double get_residual_norm(const pl_solution *solution, size_t p)
{
    return sqrt(solution->losses[p] + pl_get_penalty(solution, p));
}

double pl_get_stable_error(const pl_solution *solution, size_t p)
{
    double sigma_min = solution->sigma.min;
    return pl_get_backward_error(solution) / sigma_min *
           (1 + get_residual_norm(solution, p) / (sigma_min * solution->magnitudes[p]));
}

double pl_get_stable_loss_error(const pl_solution *solution, size_t p)
{
    double perturbation = pl_get_backward_error(solution) * solution->magnitudes[p];
    return perturbation * (get_residual_norm(solution, p) + perturbation);
}

size_t pl_get_solver_threads(const pl_solution *solution)
{
    size_t m = solution->varying;
    return pl_blas_threads(m, m, m + solution->k, solution->problem->execution.threads);
}

double *pl_invert_factor(const pl_solution *solution, pl_arena *arena)
{
    pl_triangle r = solution->factor;
    double *inverse = pl_arena_memdup(arena, r.data, r.size * r.stride, sizeof *inverse);
    pl_blas_enter(pl_get_solver_threads(solution));
    if (inverse && r.size)
        LAPACKE_dtrtri_work(LAPACK_COL_MAJOR, 'U', 'N', (int)r.size, inverse, (int)r.stride);
    pl_blas_leave();
    return inverse;
}

double *pl_compute_sensitivities(pl_solution *solution)
{
    pl_triangle r = solution->factor;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *inverse = pl_invert_factor(solution, &arena),
           *norms = pl_arena_zeros(&solution->arena, r.size, 1);
    if (!inverse || !norms)
        return nullptr;
    for (size_t j = 0; j < r.size; j++)
        for (size_t i = 0; i <= j; i++)
            norms[i] += inverse[j * r.stride + i] * inverse[j * r.stride + i];
    for (size_t j = 0; j < r.size; j++)
        norms[j] = sqrt(norms[j]);
    return norms;
}
