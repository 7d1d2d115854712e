/* Finds the support of the null vectors, that is, the linearly dependent inputs, and reports them.
 * Costs one DTRTRI, and rank^2 flops for each null vector. */
#include "solve/solution.h"

/* With few rows, a residual can be this many times smaller than the inputs' rounding error. */
constexpr double RESIDUAL_FACTOR = 16;

/* Collects the entries of a null vector that are within `bound` times their sensitivity, or times 1
 * without one. Returns the norm that removing them adds to its residual. */
static double select_noise(const pl_solution *solution, size_t p, const double *sensitivities,
                           double bound, double *removed, double *product)
{
    const pl_dd *entries = pl_get_coefficients(solution, p);
    for (size_t i = 0; i < solution->rank; i++)
        product[i] = removed[i] =
            fabs(entries[i].high) <= bound * (sensitivities ? sensitivities[i] : 1)
                ? entries[i].high
                : 0;
    pl_get_kernel()->apply_triangle(solution->factor, PL_TRMV, product);
    return pl_norm(product, solution->rank, 1);
}

/* Zeroes the entries of a null vector that are within rounding error, provided that it stays null:
 * next to a much smaller input they would dominate the minimum-norm solution. Returns the relative
 * error that the other entries cause in the weights. */
static double clean_null_vector(pl_solution *solution, size_t p, const double *sensitivities,
                                double *work)
{
    pl_dd *entries = pl_get_coefficients(solution, p);
    /* The relative error that double-double residuals leave. */
    double error_floor =
        pow(PL_ROUNDING / PL_ROUNDOFF, 2) * solution->sum_roundoff / solution->sigma.min;
    double solve_error = (solution->errors[p] + error_floor) * solution->magnitudes[p],
           residual = sqrt(solution->losses[p]),
           bound = fmin(RESIDUAL_FACTOR * residual,
                        pl_get_null_threshold(solution, p, solution->tolerances)) +
                   RESIDUAL_FACTOR * solve_error * solution->sigma.min;
    double *removed = solution->removed + (p - solution->k) * solution->rank;
    if (select_noise(solution, p, sensitivities, bound, removed, work) >
        RESIDUAL_FACTOR * (bound + solve_error))
        select_noise(solution, p, nullptr, bound, removed, work);

    /* Unscaled, the dependent input gets the weight C'w / (1 + C'C). */
    double max_gain = 0, max_ratio = 1, norm = 1;
    solution->dependent[solution->targets[p]] = true;
    for (size_t i = 0; i < solution->rank; i++) {
        if (entries[i].high == removed[i]) {
            entries[i] = pl_dd_of(0);
            continue;
        }
        solution->dependent[solution->order[i]] = true;
        double ratio = pl_get_input_scale(solution, i) / pl_get_rhs_scale(solution, p);
        norm = pl_hypot(norm, entries[i].high * ratio);
        max_gain = fmax(max_gain, fabs(entries[i].high) * ratio * ratio);
        max_ratio = fmax(max_ratio, ratio);
    }
    solution->amplification =
        fmax(solution->amplification, max_gain / norm / norm * solution->magnitudes[p]);
    return solve_error * (1 + pow(max_ratio / norm, 2));
}

purelin_status pl_find_dependence(pl_solution *solution, purelin_error *error)
{
    const pl_moments *moments = solution->problem->moments;
    if (solution->dependent)
        return PURELIN_OK;
    solution->dependent = pl_arena_calloc(&solution->arena, moments->m, sizeof(bool));
    if (!solution->dependent)
        return PL_NO_MEMORY(error);
    for (size_t i = solution->varying; i < moments->m; i++)
        solution->dependent[solution->order[i]] = true;
    solution->null_error = 0;
    if (solution->rank == solution->varying)
        return PURELIN_OK;
    const double *sensitivities = pl_compute_sensitivities(solution);
    double *work = pl_arena_doubles(&solution->arena, solution->rank, 1);
    solution->removed =
        pl_arena_doubles(&solution->arena, solution->rhs_count - solution->k, solution->rank);
    if (!sensitivities || solution->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t p = solution->k; p < solution->rhs_count; p++)
        solution->null_error =
            fmax(solution->null_error, clean_null_vector(solution, p, sensitivities, work));
    return PURELIN_OK;
}

double pl_estimate_truncation(const pl_solution *solution, size_t p, double ridge)
{
    /* Without a second pass, a dependence within the noise counts as exact, except for the rounding
     * error of the powers. */
    double loss = pl_can_refine(solution->problem)
                      ? solution->losses[p]
                      : pow(pl_get_null_threshold(solution, p, solution->problem->power_errors), 2),
           scale = pl_get_rhs_scale(solution, p);
    return loss > 0 ? sqrt(loss) / (loss + ridge * scale * scale) * solution->magnitudes[p] : 0;
}

typedef enum {
    DEPENDENT,
    CONSTANT,
    ROUNDING_ONLY,
    REDUNDANT_POWER,
    CANCELING,
    ALIASED,
    DETERMINED,
    KIND_COUNT
} dependence_kind;

static dependence_kind get_kind(const pl_problem *problem, size_t j)
{
    if (j == SIZE_MAX)
        return DEPENDENT;
    if (pl_is_aliased(problem, j))
        return ALIASED;
    if (problem->exact && pl_is_constant(problem, j))
        return DETERMINED;
    if ((problem->drops_inputs && problem->norms[j] > 0) ||
        (problem->powers_unresolved && problem->redundant && problem->redundant[j]))
        return CANCELING;
    return problem->redundant && problem->redundant[j] ? REDUNDANT_POWER
           : !pl_is_constant(problem, j)               ? DEPENDENT
           : problem->norms[j] == 0                    ? CONSTANT
                                                       : ROUNDING_ONLY;
}

void pl_note_dependence(purelin_model *model, const pl_problem *problem, const bool *dependent,
                        const size_t *inputs)
{
    constexpr size_t MAX_NAMES = 20;
    static const char *const ZERO_WEIGHT_NOTES[] = {
        [CONSTANT] = "constant inputs get a weight of 0",
        [ROUNDING_ONLY] = "inputs that vary by no more than the rounding of a double count as "
                          "constant, and get a weight of 0",
        [ALIASED] =
            "a baseline level replaces the bias at one delay, and gets a weight of 0 at others",
        [DETERMINED] =
            "inputs that the factors' levels determine are not identified, and get a weight of 0",
        [REDUNDANT_POWER] = "powers that lower powers determine get a weight of 0",
        [CANCELING] = "the exact weights cancel beyond the precision of doubles, so some of these "
                      "inputs get a weight of 0 (subtract an offset, or use fewer powers)",
    };
    const purelin_report *report = &model->report;
    pl_arena *arena = &model->arena;
    for (dependence_kind kind = DEPENDENT; kind < KIND_COUNT; kind++) {
        const char *names = "";
        size_t count = 0;
        for (size_t j = 0; names && j < report->input_count; j++) {
            if (!dependent[j] || get_kind(problem, inputs ? inputs[j] : j) != kind)
                continue;
            if (count < MAX_NAMES)
                names = pl_arena_sprintf(arena, "%s%s'%s'", names, count ? ", " : "",
                                         report->inputs[j]);
            count++;
        }
        if (names && count > MAX_NAMES)
            names = pl_arena_sprintf(arena, "%s and %zu more", names, count - MAX_NAMES);
        if (!names || !count)
            continue;
        const char *note =
            kind != DEPENDENT
                ? pl_arena_sprintf(arena, "%s: %s", ZERO_WEIGHT_NOTES[kind], names)
                : pl_arena_sprintf(arena,
                                   "these inputs are linearly dependent (rank %zu of %zu), "
                                   "so theirs are the smallest weights that fit: %s",
                                   report->rank, report->input_count, names);
        pl_model_add_note(model, note);
    }
}
