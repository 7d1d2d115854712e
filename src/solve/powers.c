/* Corrects the rank rule for the powers of one input, in O(q degree^2) flops an input for q rows of
 * F, and one more solve for each correction.
 *
 * The rounding of x perturbs all its powers together, so it cannot make them dependent: it changes
 * the input's polynomial p(x) in a null vector by u x p'(x), not by the sum of the terms' errors.
 *
 * A power that lower powers determine (x^2 of a binary x) gets a weight of 0, so that the lower
 * ones keep their weights and standard errors, unless those depend on other inputs too. */
#include "solve/methods.h"

/* The products of one input's powers, each scaled to a norm near 1. */
typedef struct {
    size_t count;
    pl_dd entries[PURELIN_MAX_DEGREE][PURELIN_MAX_DEGREE];
} power_gram;

static size_t get_column(pl_powers powers, size_t index)
{
    return powers.first + index * powers.step;
}

static void form_gram(const pl_solution *solution, pl_powers powers, power_gram *gram)
{
    const pl_moments *moments = solution->problem->moments;
    const double *scale = solution->scale;
    gram->count = powers.count;
    for (size_t a = 0; a < powers.count; a++)
        for (size_t b = 0; b <= a; b++) {
            size_t i = get_column(powers, a), j = get_column(powers, b);
            pl_dd sum =
                pl_dd_of(moments->has_gram ? pl_get_gram(moments, i, j) * scale[i] * scale[j] : 0);
            for (size_t row = 0; row < moments->row_count; row++)
                sum = pl_dd_add_product(sum, pl_dd_of(pl_get_row(moments, row)[i] * scale[i]),
                                        pl_dd_of(pl_get_row(moments, row)[j] * scale[j]));
            gram->entries[a][b] = gram->entries[b][a] = sum;
        }
}

/* The inner product of two polynomials, given by their coefficients. */
static pl_dd multiply_polynomials(const power_gram *gram, const pl_dd *left, const pl_dd *right)
{
    pl_dd sum = {};
    for (size_t a = 0; a < gram->count; a++)
        for (size_t b = 0; left[a].high != 0 && b < gram->count; b++)
            sum = pl_dd_add_product(sum, pl_dd_multiply(left[a], gram->entries[a][b]), right[b]);
    return sum;
}

/* ---- Null vectors that rounding does not explain ---- */

/* By how much the rule overestimates a null vector's threshold: in total, and for one input. */
typedef struct {
    double total, max;
    const pl_powers *max_powers;
} threshold_excess;

/* `positions` gives each input's index in the solution's order. */
static void add_excess(const pl_solution *solution, size_t p, const size_t *positions,
                       const pl_powers *powers, const power_gram *gram, threshold_excess *sum)
{
    const pl_problem *problem = solution->problem;
    const pl_moments *moments = problem->moments;
    pl_dd derivative[PURELIN_MAX_DEGREE] = {}, mean = {}; /* of x p'(x) */
    double term_roundings = 0;
    for (size_t a = 0; a < powers->count; a++) {
        size_t j = get_column(*powers, a);
        pl_dd entry = positions[j] < solution->rank ? pl_get_coefficients(solution, p)[positions[j]]
                                                    : pl_dd_of(j == solution->targets[p] ? -1 : 0);
        derivative[a] = pl_dd_multiply(entry, pl_dd_of((double)(a + 1)));
        mean = pl_dd_add_product(mean, derivative[a],
                                 pl_dd_scale(pl_get_mean(moments, j), solution->scale[j]));
        term_roundings +=
            fabs(entry.high) * (problem->tolerances[j] - problem->noise[j]) * solution->scale[j];
    }
    size_t base = powers->first;
    double root = sqrt(moments->weight.high),
           roundoff = (problem->tolerances[base] - problem->noise[base]) /
                      pl_hypot(problem->norms[base], root * moments->mean[base]),
           norm = pl_hypot(sqrt(fabs(multiply_polynomials(gram, derivative, derivative).high)),
                           root * mean.high),
           excess = pl_fmax(term_roundings - roundoff * norm, 0);
    sum->total += excess;
    if (excess > sum->max)
        *sum = (threshold_excess){sum->total, excess, powers};
}

/* Removes the rounding from the tolerances of each input that made a false null vector. */
static purelin_status reject_false_dependences(pl_solution *solution, bool *changed,
                                               purelin_error *error)
{
    pl_problem *problem = solution->problem;
    size_t *positions = pl_arena_calloc(&solution->arena, problem->m, sizeof *positions);
    threshold_excess *sums = pl_arena_calloc(&solution->arena, solution->rhs_count, sizeof *sums);
    power_gram *gram = pl_arena_calloc(&solution->arena, 1, sizeof *gram);
    if (solution->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < problem->m; i++)
        positions[solution->order[i]] = i;
    for (const pl_powers *powers = problem->powers; powers < problem->powers + problem->power_count;
         powers++) {
        if (pl_is_constant(problem, powers->first))
            continue;
        form_gram(solution, *powers, gram);
        for (size_t p = solution->k; p < solution->rhs_count; p++)
            add_excess(solution, p, positions, powers, gram, &sums[p]);
    }
    for (size_t p = solution->k; p < solution->rhs_count; p++) {
        double threshold = pl_get_null_threshold(solution, p, problem->tolerances) - sums[p].total;
        if (!sums[p].max_powers || sqrt(solution->losses[p]) <= threshold)
            continue;
        for (size_t a = 0; a < sums[p].max_powers->count; a++) {
            size_t j = get_column(*sums[p].max_powers, a);
            problem->tolerances[j] = problem->noise[j];
        }
        *changed = true;
    }
    return PURELIN_OK;
}

purelin_status pl_solve_with_true_rank(pl_solution *solution, const pl_method_chain *chain,
                                       purelin_error *error)
{
    pl_problem *problem = solution->problem;
    purelin_status status = pl_run_methods(solution, chain, error);
    if (!problem->power_count || solution->ridge > 0 || problem->drops_inputs)
        return status;
    if (status == PURELIN_UNSOLVED) { /* a full-rank method leaves no null vectors to inspect */
        for (size_t j = 0; j < problem->m; j++)
            if (!pl_is_constant(problem, j))
                problem->tolerances[j] = problem->noise[j];
        return pl_run_methods(solution, chain, error);
    }
    for (bool changed = true; !status && changed && solution->rank < solution->varying;) {
        changed = false;
        status = reject_false_dependences(solution, &changed, error);
        if (!status && changed)
            status = pl_run_methods(solution, chain, error);
    }
    return status;
}

/* ---- Powers that lower powers determine ---- */

/* Gram-Schmidt on the powers, in increasing order. Returns whether any was marked redundant. */
static bool mark_redundant(const pl_solution *solution, pl_powers powers, const power_gram *gram)
{
    constexpr double FACTOR_NOISE = 8 * PL_ROUNDOFF;
    pl_problem *problem = solution->problem;
    pl_dd basis[PURELIN_MAX_DEGREE][PURELIN_MAX_DEGREE], squares[PURELIN_MAX_DEGREE];
    size_t rank = 0;
    bool marked = false;
    for (size_t a = 0; a < powers.count; a++) {
        if (pl_is_constant(problem, get_column(powers, a)))
            continue;
        pl_dd *residual = memset(basis[rank], 0, sizeof basis[rank]);
        residual[a].high = 1;
        for (size_t lower = 0; lower < rank; lower++) {
            pl_dd factor =
                pl_dd_divide(multiply_polynomials(gram, basis[lower], residual), squares[lower]);
            for (size_t b = 0; b < a; b++)
                residual[b] = pl_dd_subtract_product(residual[b], factor, basis[lower][b]);
        }
        squares[rank] = multiply_polynomials(gram, residual, residual);
        double threshold = 0, factor_noise = 0;
        for (size_t b = 0; b <= a; b++) {
            size_t j = get_column(powers, b);
            factor_noise += fabs(residual[b].high) *
                            (problem->moments->has_gram ? PL_GRAM_NOISE : FACTOR_NOISE);
            threshold +=
                fabs(residual[b].high) * pl_fmax(problem->noise[j] * solution->scale[j],
                                                 problem->moments->has_gram ? PL_GRAM_NOISE : 0);
        }
        bool redundant = squares[rank].high <= threshold * threshold;
        problem->redundant[get_column(powers, a)] = redundant;
        /* Too few distinct values give an exact dependence, however the powers are rounded. */
        problem->powers_unresolved |= redundant &&
                                      problem->power_errors[get_column(powers, a)] > 0 &&
                                      squares[rank].high > factor_noise * factor_noise;
        marked |= redundant;
        rank += !redundant;
    }
    return marked;
}

/* Clears the marks of an input that is part of another dependence. Returns whether it had any. */
static bool unmark_if_dependent(const pl_solution *solution, pl_powers powers)
{
    const pl_problem *problem = solution->problem;
    bool dependent = false, marked = false;
    for (size_t a = 0; a < powers.count; a++) {
        size_t j = get_column(powers, a);
        marked |= problem->redundant[j];
        dependent |=
            solution->dependent[j] && !problem->redundant[j] && !pl_is_constant(problem, j);
    }
    for (size_t a = 0; dependent && a < powers.count; a++)
        problem->redundant[get_column(powers, a)] = false;
    return dependent && marked;
}

purelin_status pl_drop_redundant_powers(pl_solution *solution, const pl_method_chain *chain,
                                        purelin_error *error)
{
    pl_problem *problem = solution->problem;
    if (!problem->power_count || solution->ridge > 0 || problem->drops_inputs ||
        solution->rank == solution->varying)
        return PURELIN_OK;
    problem->redundant = pl_arena_calloc(&problem->arena, problem->m, sizeof(bool));
    power_gram *gram = pl_arena_calloc(&solution->arena, 1, sizeof *gram);
    if (!problem->redundant || !gram)
        return PL_NO_MEMORY(error);
    bool changed = false;
    for (size_t i = 0; i < problem->power_count; i++) {
        form_gram(solution, problem->powers[i], gram);
        changed |= mark_redundant(solution, problem->powers[i], gram);
    }
    if (!changed)
        return PURELIN_OK;
    purelin_status status = pl_solve_with_true_rank(solution, chain, error);
    if (!status)
        status = pl_find_dependence(solution, error);
    changed = false;
    for (size_t i = 0; !status && i < problem->power_count; i++)
        changed |= unmark_if_dependent(solution, problem->powers[i]);
    return changed ? pl_solve_with_true_rank(solution, chain, error) : status;
}
