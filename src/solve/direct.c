/* Solves each group of outputs that shares a ridge penalty, and determines the rank. */
#include "solve/direct.h"

#include "solve/dual.h"
#include "solve/export_solution.h"
#include "solve/spectrum.h"
#include "util/options.h"

/* Up to this width, the primal methods (m^3 flops under a ridge) back up the dual methods. */
constexpr size_t MAX_PRIMAL_INPUTS = 4096;

static purelin_status set_ridges(pl_problem *problem, purelin_model *model, purelin_error *error)
{
    return problem->options->ridge_choice
               ? pl_choose_ridge(problem, model, error)
               : pl_copy_ridges(problem->options, problem->k, model->ridge, error);
}

/* The rank of the inputs themselves, or SIZE_MAX where the ridge hides it. */
static size_t get_visible_rank(const pl_solution *solution)
{
    if (solution->ridge == 0)
        return solution->rank;
    if (solution->is_constrained)
        return SIZE_MAX;
    double shift = 0;
    for (size_t i = 0; i < solution->varying; i++)
        shift = fmax(shift, sqrt(solution->ridge) * pl_get_input_scale(solution, i));
    double rounding =
               pl_get_scaled_norm(solution, solution->problem->tolerances, solution->varying),
           sigma_min = solution->sigma.min;
    return sigma_min > 2 * (shift + rounding) + 16 * sqrt(solution->contraction) * sigma_min
               ? solution->rank
               : SIZE_MAX;
}

/* The Gram matrix of dependent inputs is too inaccurate to receive more rows. */
static purelin_status save_qr_moments(pl_solution *solution, purelin_error *error)
{
    pl_moments *factored = solution->problem->qr_moments;
    return factored && !factored->mean && solution->rank < solution->varying
               ? pl_factor_from_solution(solution, PL_WEIGHT_TOLERANCE, factored, error)
               : PURELIN_OK;
}

static purelin_status find_rank(pl_problem *problem, size_t *rank, purelin_error *error)
{
    if (pl_is_underdetermined(problem))
        return pl_find_dual_rank(problem, rank, error);
    pl_solution unpenalized =
        problem->qr_moments ? pl_make_unpenalized(problem) : (pl_solution){.problem = problem};
    if (problem->arena.failed)
        return PL_NO_MEMORY(error);
    purelin_status status = pl_solve_with_true_rank(&unpenalized, &pl_rank_revealing_chain, error);
    if (!status)
        status = save_qr_moments(&unpenalized, error);
    *rank = unpenalized.rank;
    pl_arena_free(&unpenalized.arena);
    return status;
}

typedef struct {
    pl_problem *problem;
    const pl_method_chain *chain;
    purelin_model *model;
    size_t rank;           /* of the inputs; SIZE_MAX until it is known */
    const bool *dependent; /* may be nullptr */
    bool underdetermined;
    pl_null_vectors *null_vectors; /* may be nullptr */
} solve_state;

static void list_null_vectors(const pl_solution *solution, pl_null_vectors *vectors)
{
    pl_problem *problem = solution->problem;
    size_t m = problem->m;
    *vectors =
        (pl_null_vectors){problem->drops_inputs ? 0 : solution->varying - solution->rank,
                          pl_arena_calloc(&problem->arena, (m - solution->rank) * m, sizeof(pl_dd)),
                          pl_arena_memdup(&problem->arena, solution->dependent, m, sizeof(bool))};
    for (size_t d = 0; !problem->arena.failed && d < vectors->count; d++) {
        size_t p = solution->k + d;
        pl_dd *vector = vectors->entries + d * m;
        vector[solution->targets[p]] = pl_dd_of(-pl_get_rhs_scale(solution, p));
        for (size_t i = 0; i < solution->rank; i++)
            vector[solution->order[i]] =
                pl_dd_scale(pl_get_coefficients(solution, p)[i], pl_get_input_scale(solution, i));
    }
}

static purelin_status solve_group(solve_state *state, pl_solution *solution, purelin_error *error)
{
    pl_problem *problem = state->problem;
    const pl_method_chain *chain = state->chain;
    purelin_model *model = state->model;
    if (pl_is_underdetermined(problem) && !problem->options->stats && !problem->drops_inputs &&
        pl_is_dual(chain->methods[0]) && !(state->null_vectors && solution->ridge == 0)) {
        purelin_status status = pl_solve_dual(solution, chain, model, error);
        if (!status) {
            state->rank = state->rank == SIZE_MAX ? solution->rank : state->rank;
            state->dependent = state->dependent ? state->dependent : problem->constants;
            state->underdetermined |= solution->ridge == 0;
        }
        if (status != PURELIN_UNSOLVED || (solution->ridge > 0 && problem->m > MAX_PRIMAL_INPUTS))
            return status;
    }
    purelin_status status = pl_solve_with_true_rank(solution, chain, error);
    if (!status)
        status = save_qr_moments(solution, error);
    if (!status)
        status = pl_drop_redundant_powers(solution, chain, error);
    if (!status)
        status = pl_export_solution(solution, model, error);
    if (status)
        return status;
    if (state->rank == SIZE_MAX)
        state->rank = get_visible_rank(solution);
    if (state->null_vectors)
        list_null_vectors(solution, state->null_vectors);
    else if (solution->rank < problem->m && (!state->dependent || solution->ridge == 0))
        state->dependent =
            pl_arena_memdup(&problem->arena, solution->dependent, problem->m, sizeof(bool));
    if (problem->arena.failed)
        return PL_NO_MEMORY(error);
    return problem->options->stats ? pl_compute_statistics(solution, model, error) : PURELIN_OK;
}

/* Solves each group of outputs that shares a penalty. */
static purelin_status solve_groups(solve_state *state, purelin_error *error)
{
    pl_problem *problem = state->problem;
    purelin_model *model = state->model;
    size_t k = problem->k, *outputs = pl_arena_calloc(&problem->arena, k, sizeof *outputs);
    bool *solved = pl_arena_calloc(&problem->arena, 2 * k, sizeof *solved);
    if (problem->arena.failed)
        return PL_NO_MEMORY(error);
    problem->stale_losses = solved + k;
    model->report.digits = INFINITY;
    model->report.condition = model->worst_error = 0;
    purelin_status status = PURELIN_OK;
    for (size_t first = 0; !status && first < k; first++) {
        if (solved[first])
            continue;
        pl_solution solution = {
            .problem = problem, .ridge = model->ridge[first], .outputs = outputs};
        for (size_t c = first; c < k; c++)
            if (model->ridge[c] == solution.ridge) {
                outputs[solution.k++] = c;
                solved[c] = true;
            }
        status = solve_group(state, &solution, error);
        pl_arena_free(&solution.arena);
    }
    return !status && state->rank == SIZE_MAX ? find_rank(problem, &state->rank, error) : status;
}

/* Sums the outputs' penalized losses, each relative to its target's variance. */
static double sum_objectives(const pl_problem *problem, const purelin_model *model)
{
    double sum = 0;
    for (size_t c = 0; c < problem->k; c++) {
        double norm = problem->norms[problem->m + c],
               weight_norm = pl_norm(model->weights + c * problem->m, problem->m, 1);
        if (norm > 0)
            sum += 1 - model->r2[c] + pow(sqrt(model->ridge[c]) * weight_norm / norm, 2);
    }
    return sum;
}

/* Solves with the problem's current tolerances, and measures the loss of the exported weights. */
static purelin_status solve_and_measure(solve_state *state, purelin_error *error)
{
    state->dependent = nullptr;
    state->underdetermined = false;
    purelin_status status = solve_groups(state, error);
    return status ? status : pl_measure_stale_losses(state->problem, state->model, error);
}

/* Rounding the exact solution to doubles can destroy the fit: high powers of timestamps give terms
 * 1e15 times the predictions. The inputs that cause this are dropped if that lowers the loss. */
static purelin_status handle_cancellation(solve_state *state, purelin_error *error)
{
    pl_problem *problem = state->problem;
    purelin_model *model = state->model;
    constexpr double MIN_GAIN = 1e-4; /* an error of a hundredth of the standard deviation */
    bool unresolved = model->report.digits < 1;
    if (!unresolved && !memchr(problem->stale_losses, true, problem->k))
        return PURELIN_OK;
    double exact = sum_objectives(problem, model);
    purelin_status status = pl_measure_stale_losses(problem, model, error);
    double exported = sum_objectives(problem, model);
    bool cancels = exported > exact + MIN_GAIN && problem->max_rounding > sqrt(MIN_GAIN) / 10;
    if (status || !(cancels || unresolved) || !state->chain->may_drop_inputs ||
        (problem->m > MAX_PRIMAL_INPUTS && pl_is_underdetermined(problem)))
        return status;
    size_t size = 2 * problem->m; /* the noise follows the tolerances */
    const double *tolerances =
        pl_arena_memdup(&problem->arena, problem->tolerances, size, sizeof(double));
    if (!tolerances)
        return PL_NO_MEMORY(error);
    pl_raise_tolerances(problem);
    problem->redundant = nullptr;
    status = solve_and_measure(state, error);
    if (status || sum_objectives(problem, model) < exported - MIN_GAIN) {
        model->report.digits = 0;
        return status;
    }
    memcpy(problem->tolerances, tolerances, size * sizeof(double));
    problem->drops_inputs = false;
    return solve_and_measure(state, error);
}

purelin_status pl_solve_with_null_vectors(pl_problem *problem, const pl_method_chain *chain,
                                          purelin_model *model, pl_null_vectors *null_vectors,
                                          purelin_error *error)
{
    solve_state state = {problem, chain, model, .rank = SIZE_MAX, .null_vectors = null_vectors};
    /* The grid of penalties follows the tolerances, which this corrects for powers. */
    purelin_status status = problem->power_count && problem->options->ridge_choice
                                ? find_rank(problem, &state.rank, error)
                                : PURELIN_OK;
    if (!status)
        status = set_ridges(problem, model, error);
    if (!status)
        status = solve_groups(&state, error);
    if (!status)
        status = handle_cancellation(&state, error);
    if (status)
        return status;
    if (problem->powers_unresolved)
        model->report.digits = 0;
    model->report.rank = state.rank - pl_min(problem->constraints.count, state.rank);
    if (state.underdetermined)
        pl_model_add_note(
            model, "there are more inputs than rows, so these are the smallest weights that fit");
    if (state.dependent)
        pl_note_dependence(model, problem, state.dependent, nullptr);
    return model->arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}

purelin_status pl_solve_directly(pl_problem *problem, const pl_method_chain *chain,
                                 purelin_model *model, purelin_error *error)
{
    return pl_solve_with_null_vectors(problem, chain, model, nullptr, error);
}
