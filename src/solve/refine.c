/* Iterative refinement (corrected seminormal equations), with the solution's factor R:
 *
 *     r = y - b - X w,   g = X'r - mean sum(r) - alpha w,   w += (R'R)^-1 g
 *
 * Each pass computes r and X'r in double-double, at 24 n m flops a right-hand side, or where that
 * suffices in doubles, at 4 n m. It multiplies the error by the contraction factor, down to about
 * 1e-30, and stagnates if that factor is near 1. */
#include "solve/refine.h"

#include "runtime/blas.h"

/* Tolerances where passes are cheap, and for null vectors, whose small entries matter. */
constexpr double TIGHT_TOLERANCE = 1e-20;
constexpr double TIGHT_LOSS_TOLERANCE = 1e-13;
/* A residual below this fraction of the target counts as zero. */
constexpr double MIN_RESIDUAL = 1e-18;
/* A scaled coefficient below its estimated error is set to 0, within these bounds. */
constexpr double MIN_NOISE = 1e-24;
constexpr double MAX_NOISE = 1e-20;
/* Refinement stops when a step exceeds this fraction of the previous one. */
constexpr double STAGNATION_RATIO = 0.5;
/* A pass in doubles cannot improve an error within this factor of a backward-stable solve's. */
constexpr double STABLE_MARGIN = 4;
constexpr int MAX_PASSES = 40;

static bool needs_pass(const pl_solution *solution, size_t p, pl_refinement_mode mode)
{
    if (mode == PL_REFINE_OUTPUTS)
        return p < solution->k &&
               !(pl_get_total_error(solution, p) * solution->amplification <= PL_WEIGHT_TOLERANCE);
    if (mode == PL_REFINE_MIXED)
        return !(solution->errors[p] <= STABLE_MARGIN * pl_get_stable_error(solution, p));
    bool is_output = p < solution->k,
         is_tight = mode == PL_REFINE_ALL &&
                    (solution->problem->options->refine || solution->problem->is_small);
    double loss_tolerance = is_tight ? TIGHT_LOSS_TOLERANCE : PL_LOSS_TOLERANCE;
    if (!(solution->loss_errors[p] <=
          loss_tolerance * solution->losses[p] + MIN_RESIDUAL * MIN_RESIDUAL))
        return true;
    double error = is_output ? pl_get_total_error(solution, p) : solution->errors[p];
    return mode != PL_MEASURE_LOSSES &&
           !(error <= (is_tight || !is_output ? TIGHT_TOLERANCE : PL_WEIGHT_TOLERANCE));
}

/* Whether refinement is needed, and passes in doubles can reach the tolerances. */
static bool is_float64_enough(const pl_solution *solution)
{
    const pl_problem *problem = solution->problem;
    if (problem->is_small || problem->options->refine || solution->rhs_count > solution->k ||
        problem->schema->degree > 1)
        return false;
    bool needed = false;
    for (size_t p = 0; p < solution->rhs_count; p++) {
        if (!needs_pass(solution, p, PL_REFINE_FLOAT64))
            continue;
        needed = true;
        double error_floor = STABLE_MARGIN * pl_get_stable_error(solution, p) *
                             pl_get_total_error(solution, p) / solution->errors[p];
        if (!(error_floor <= PL_WEIGHT_TOLERANCE &&
              STABLE_MARGIN * solution->loss_errors[p] < solution->losses[p] &&
              STABLE_MARGIN * pl_get_stable_loss_error(solution, p) <=
                  PL_LOSS_TOLERANCE * solution->losses[p]))
            return false;
    }
    return needed;
}

/* A right-hand side that has not converged. */
typedef struct {
    size_t p;
    double step_norm, last_norm;
    bool corrected_bias; /* the last pass corrected only the bias */
} active_rhs;

static pl_dd get_scaled_mean(const pl_solution *solution, size_t i)
{
    return pl_dd_scale(pl_get_mean(solution->problem->moments, solution->order[i]),
                       pl_get_input_scale(solution, i));
}

static double get_scaled_ridge(const pl_solution *solution, size_t i)
{
    double scale = pl_get_input_scale(solution, i);
    return solution->ridge * scale * scale;
}

PL_VECTORIZED static void form_gradient(const pl_solution *solution, size_t p, const pl_dd *sums,
                                        double *gradient)
{
    const pl_dd *w = pl_get_coefficients(solution, p);
    for (size_t i = 0; i < solution->rank; i++) {
        pl_dd centered =
            pl_dd_subtract_product(sums[i], get_scaled_mean(solution, i), sums[solution->rank]);
        gradient[i] =
            pl_dd_subtract_product(centered, w[i], pl_dd_of(get_scaled_ridge(solution, i))).high;
    }
}

/* An exact 0 must come out as one: a classifier's ties and an exact fit's tests depend on it. */
static void zero_noise(pl_solution *solution, size_t p)
{
    size_t rank = solution->rank;
    pl_dd *w = pl_get_coefficients(solution, p);
    double noise = fmin(fmax(solution->errors[p], MIN_NOISE), MAX_NOISE) * solution->magnitudes[p];
    for (size_t i = 0; i < rank; i++)
        if (fabs(w[i].high) < noise) {
            w[rank] = pl_dd_add_product(w[rank], get_scaled_mean(solution, i), w[i]);
            w[i] = pl_dd_of(0);
        }
    if (fabs(w[rank].high) < noise / sqrt(solution->problem->moments->weight.high))
        w[rank] = pl_dd_of(0);
}

/* The gradient is centered with rounded means, so a mean residual contaminates it. If that could
 * dominate the step (a huge offset or row weight), corrects only the bias, and returns true. */
static bool correct_bias_only(pl_solution *solution, size_t p, const pl_dd *sums, double step_norm)
{
    const pl_problem *problem = solution->problem;
    double root = sqrt(problem->moments->weight.high), sum = sums[solution->rank].high;
    double mean_error = PL_ROUNDING * (1 / root + (problem->power_count ? solution->mean_rms : 0));
    if (problem->options->no_bias ||
        fabs(sum) * mean_error <= step_norm * solution->sigma.min / 4 ||
        fabs(sum) / root <= PL_ROUNDING * solution->magnitudes[p])
        return false;
    pl_dd *bias = pl_get_coefficients(solution, p) + solution->rank;
    *bias = pl_dd_add(*bias, pl_dd_divide(sums[solution->rank], problem->moments->weight));
    return true;
}

/* Applies a step of norm |R step|, and updates the estimates. Returns false on stagnation. */
PL_VECTORIZED static bool apply_step(pl_solution *solution, active_rhs *rhs, const pl_dd *sums,
                                     const double *step, pl_refinement_mode mode)
{
    const pl_problem *problem = solution->problem;
    size_t rank = solution->rank, p = rhs->p;
    pl_dd *w = pl_get_coefficients(solution, p);
    double step_norm = rhs->step_norm, ratio = step_norm > 0 ? step_norm / rhs->last_norm : 0,
           old_loss = sums[rank + 1].high;
    rhs->last_norm = step_norm;
    double mean_residual =
        problem->options->no_bias ? 0 : sums[rank].high / problem->moments->weight.high;
    double loss = old_loss - mean_residual * sums[rank].high;
    if (ratio <= 1) {
        loss -= step_norm * step_norm;
        w[rank] = pl_dd_add(w[rank], pl_dd_of(mean_residual));
        for (size_t i = 0; i < rank; i++) {
            loss -= get_scaled_ridge(solution, i) * step[i] * (2 * w[i].high + step[i]);
            w[i] = pl_dd_add(w[i], pl_dd_of(step[i]));
            w[rank] =
                pl_dd_subtract_product(w[rank], get_scaled_mean(solution, i), pl_dd_of(step[i]));
        }
    }
    pl_measure_coefficients(solution, p);
    /* A low-precision factor's contraction is known only from its steps. */
    if (mode == PL_REFINE_MIXED && ratio > 0)
        solution->contraction = fmin(ratio, STAGNATION_RATIO);
    double remaining = fmin(fmax(solution->contraction, ratio), 1) * step_norm;
    /* Centering the gradient with rounded means adds an error proportional to that of the bias. */
    remaining += PL_ROUNDING * fabs(mean_residual) * sqrt(problem->moments->weight.high) /
                 solution->sigma.min;
    solution->errors[p] = remaining / (solution->sigma.min * solution->magnitudes[p]);
    solution->loss_errors[p] =
        remaining * (step_norm + 2 * sqrt(pl_get_penalty(solution, p))) + PL_ROUNDING * old_loss;
    solution->losses[p] = loss > solution->loss_errors[p] ? loss : 0;
    zero_noise(solution, p);
    if (mode == PL_REFINE_FLOAT64) {
        solution->errors[p] += pl_get_stable_error(solution, p);
        solution->loss_errors[p] += pl_get_stable_loss_error(solution, p);
    }
    return ratio <= STAGNATION_RATIO;
}

/* Returns how many right-hand sides stay active. `steps` is workspace. */
static size_t apply_corrections(pl_solution *solution, pl_refinement_mode mode, active_rhs *active,
                                size_t count, const pl_dd *sums, double *steps)
{
    size_t rank = solution->rank, active_count = 0;
    for (size_t a = 0; a < count; a++)
        form_gradient(solution, active[a].p, sums + a * (rank + 2), steps + a * rank);
    pl_blas_enter(pl_blas_threads(rank, rank, count, solution->problem->execution.threads));
    pl_solve_triangular(solution->factor, PL_TRSV_TRANSPOSED, steps, count, rank);
    for (size_t a = 0; a < count; a++)
        active[a].step_norm = pl_norm(steps + a * rank, rank, 1);
    pl_solve_triangular(solution->factor, PL_TRSV, steps, count, rank);
    pl_blas_leave();
    for (size_t a = 0; a < count; a++, sums += rank + 2, steps += rank) {
        active_rhs rhs = active[a];
        rhs.corrected_bias =
            !rhs.corrected_bias && correct_bias_only(solution, rhs.p, sums, rhs.step_norm);
        if (rhs.corrected_bias ||
            (apply_step(solution, &rhs, sums, steps, mode) && needs_pass(solution, rhs.p, mode)))
            active[active_count++] = rhs;
    }
    return active_count;
}

/* The first solve was a step from zero, whose norm is that of the fitted values. */
static double get_first_step_norm(const pl_solution *solution, size_t p)
{
    double norm = solution->problem->norms[solution->targets[p]] * pl_get_rhs_scale(solution, p);
    double explained = norm * norm - solution->losses[p] - pl_get_penalty(solution, p);
    return explained > PL_ROUNDING ? sqrt(explained) : INFINITY;
}

purelin_status pl_run_refinement(pl_solution *solution, pl_refinement_mode mode,
                                 purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    size_t rank = solution->rank, count = 0;
    for (size_t p = 0; pl_can_refine(problem) && p < solution->rhs_count; p++)
        count += needs_pass(solution, p, mode);
    if (!count)
        return PURELIN_OK;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    active_rhs *active = pl_arena_calloc(&arena, count, sizeof *active);
    double *steps = pl_arena_doubles(&arena, count, rank);
    pl_residual_pass pass = pl_allocate_residual_pass(&arena, problem, rank, count);
    purelin_status status = arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
    for (size_t p = 0, a = 0; !status && p < solution->rhs_count; p++)
        if (needs_pass(solution, p, mode))
            active[a++] = (active_rhs){p, .last_norm = mode == PL_REFINE_MIXED
                                                           ? get_first_step_norm(solution, p)
                                                           : INFINITY};
    for (int iteration = 0; !status && count && iteration < MAX_PASSES; iteration++) {
        memcpy(pass.basis, solution->order, rank * sizeof(size_t));
        memcpy(pass.scale, solution->scale, (problem->m + problem->k) * sizeof(double));
        for (size_t a = 0; a < count; a++) {
            pass.targets[a] = solution->targets[active[a].p];
            memcpy(pass.coefficients + a * (rank + 1), pl_get_coefficients(solution, active[a].p),
                   (rank + 1) * sizeof(pl_dd));
        }
        bool in_float64 = mode == PL_REFINE_MIXED || mode == PL_REFINE_FLOAT64;
        if (problem->exact)
            pl_compute_exact_residuals(problem->exact, &pass, count);
        else
            status = pl_run_residual_pass(problem, &pass, count, in_float64, error);
        if (status || mode == PL_MEASURE_LOSSES)
            break;
        count = apply_corrections(solution, mode, active, count, pass.sums, steps);
    }
    for (size_t a = 0; !status && mode == PL_MEASURE_LOSSES && a < count; a++)
        solution->losses[active[a].p] = pass.sums[a * (rank + 2) + rank + 1].high;
    return status;
}

purelin_status pl_refine(pl_solution *solution, purelin_error *error)
{
    purelin_status status = solution->problem->reader && is_float64_enough(solution)
                                ? pl_run_refinement(solution, PL_REFINE_FLOAT64, error)
                                : PURELIN_OK;
    return status ? status : pl_run_refinement(solution, PL_REFINE_ALL, error);
}
