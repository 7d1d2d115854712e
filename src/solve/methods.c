/* Runs a chain of methods, and verifies each result. */
#include "solve/methods.h"

#include "solve/mixed.h"
#include "solve/primal.h"
#include "solve/refine.h"

/* The unrefined methods fail above this estimated error. */
constexpr double MAX_UNREFINED_ERROR = 1e-6;
/* Standard errors come from the factor, which refinement does not improve. */
constexpr double STATS_TOLERANCE = 1e-8;
constexpr double SMALL_STATS_TOLERANCE = 1e-13;

const pl_method_chain pl_rank_revealing_chain = {
    .methods = {PL_UNREFINED_QR, PL_MIXED, PL_CHOLESKY, PL_PIVOTED_CHOLESKY, PL_PIVOTED_QR}};

/* Whether the weights meet the tolerance, and each excluded input is confirmed to be dependent. */
static bool is_verified(const pl_solution *solution)
{
    for (size_t p = 0; p < solution->rhs_count; p++) {
        if (pl_can_refine(solution->problem) && !(solution->errors[p] <= PL_WEIGHT_TOLERANCE))
            return false;
        if (p >= solution->k && !(sqrt(solution->losses[p]) <=
                                  pl_get_null_threshold(solution, p, solution->tolerances)))
            return false;
    }
    return true;
}

/* Fails if the null vectors of this basis are ill-conditioned, which a single one never is. */
static purelin_status check_basis(pl_solution *solution, purelin_error *error)
{
    if (!pl_needs_null_vectors(solution) || solution->rhs_count < solution->k + 2)
        return PURELIN_OK;
    purelin_status status = pl_find_dependence(solution, error);
    for (size_t p = solution->k; !status && p < solution->rhs_count; p++)
        for (size_t i = 0; i < solution->rank; i++)
            if (fabs(pl_get_coefficients(solution, p)[i].high) * pl_get_input_scale(solution, i) >
                PL_MAX_NULL_ENTRY * pl_get_rhs_scale(solution, p))
                return PURELIN_UNSOLVED;
    return status;
}

static purelin_status solve_by_cholesky(pl_solution *solution, bool pivots, purelin_error *error)
{
    pl_problem *problem = solution->problem;
    purelin_status status = pl_is_low_precision(problem->execution.backend)
                                ? pl_summarize_again(problem, PL_GRAM, error)
                                : PURELIN_OK;
    if (status || !problem->moments->has_gram)
        return status ? status : PURELIN_UNSOLVED;
    status =
        pivots ? pl_solve_pivoted_cholesky(solution, error) : pl_solve_cholesky(solution, error);
    if (status)
        return status;
    if (problem->options->stats && pl_can_refine(problem) &&
        !(solution->contraction <= (problem->is_small ? SMALL_STATS_TOLERANCE : STATS_TOLERANCE)))
        return PURELIN_UNSOLVED;
    if ((status = pl_refine(solution, error)))
        return status;
    return is_verified(solution) ? check_basis(solution, error) : PURELIN_UNSOLVED;
}

static purelin_status check_full_rank(const pl_solution *solution, purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    if (solution->rank ==
        (solution->ridge > 0 ? solution->varying : problem->m - problem->aliased_count))
        return PURELIN_OK;
    const size_t *input = solution->order + solution->rank;
    while (pl_is_aliased(problem, *input))
        input++;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    const char *const *names = pl_list_expanded_names(&arena, problem->schema, PURELIN_INPUT);
    if (!names)
        return PL_NO_MEMORY(error);
    return PL_FAIL(
        error, PURELIN_UNSOLVED,
        "the system is singular: the input '%s' %s; the default solver and svd handle that",
        names[*input],
        solution->rank < solution->varying ? "depends on others"
        : problem->exact                   ? "is constant within the absorbed levels"
                                           : "is constant");
}

/* The weights stay as the method computed them. Only the losses may be measured on the rows. */
static purelin_status solve_unrefined(pl_solution *solution, pl_method method, purelin_error *error)
{
    purelin_status status = method == PL_CRAMER
                                ? pl_check_cramer(solution->problem->m, solution->problem->k, error)
                                : PURELIN_OK;
    if (!status)
        status = pl_solve_cholesky(solution, error);
    if (!status)
        status = check_full_rank(solution, error);
    if (!status && method != PL_PLAIN_CHOLESKY)
        status = (method == PL_GAUSS ? pl_solve_gauss : pl_solve_cramer)(solution, error);
    for (size_t c = 0; !status && c < solution->k; c++)
        if (!(solution->errors[c] <= MAX_UNREFINED_ERROR))
            return PL_FAIL(error, PURELIN_UNSOLVED,
                           "the inputs are ill-conditioned (about %.0e): %s would keep fewer than "
                           "6 digits; the default solver keeps 10",
                           solution->sigma.max / solution->sigma.min, solution->method);
    return status ? status : pl_run_refinement(solution, PL_MEASURE_LOSSES, error);
}

static purelin_status run_method(pl_solution *solution, pl_method method, purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    purelin_status status = PURELIN_UNSOLVED;
    switch (method) {
    case PL_MIXED:
        return pl_is_low_precision(problem->execution.backend) ? pl_solve_mixed(solution, error)
                                                               : status;
    case PL_CHOLESKY:
        return solve_by_cholesky(solution, false, error);
    case PL_PIVOTED_CHOLESKY:
        return solution->method || solution->ridge > 0 ? status
                                                       : solve_by_cholesky(solution, true, error);
    case PL_PIVOTED_QR:
        return pl_solve_constrained_qr(solution, false, error);
    case PL_SVD:
        status = pl_solve_constrained_qr(solution, true, error);
        solution->method = "svd";
        return status;
    case PL_REFINED_QR:
        status = pl_solve_refined_qr(solution, false, error);
        solution->method = "qr";
        return status;
    case PL_UNREFINED_QR:
        return problem->moments->has_gram ? status : pl_solve_qr(solution, false, error);
    default:
        return pl_is_dual(method) ? status : solve_unrefined(solution, method, error);
    }
}

purelin_status pl_run_methods(pl_solution *solution, const pl_method_chain *chain,
                              purelin_error *error)
{
    purelin_status status = PURELIN_UNSOLVED;
    for (const pl_method *method = chain->methods; status == PURELIN_UNSOLVED && *method; method++)
        status = run_method(solution, *method, error);
    return status || !chain->needs_full_rank ? status : check_full_rank(solution, error);
}
