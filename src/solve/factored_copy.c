/* Converts moments to QR form, for uses that need more accuracy than a Gram matrix has.
 *
 * With the Cholesky factor R of a well-conditioned basis, and the refined coefficients C of the
 * dependent inputs and W of the targets, F = R [I C W] has the moments of the rows. That takes at
 * most one refinement pass. If R is too inaccurate, a QR pass (2 n m^2 flops) is the fallback. */
#include "solve/methods.h"

static bool represents_rows(const pl_solution *solution, double tolerance)
{
    const pl_problem *problem = solution->problem;
    for (size_t i = solution->varying; i < problem->m; i++)
        if (problem->norms[solution->order[i]] > 0)
            return false;
    for (size_t p = solution->k; p < solution->rhs_count; p++)
        if (!(sqrt(solution->losses[p]) <= pl_get_null_threshold(solution, p, problem->noise)))
            return false;
    return solution->contraction <= tolerance;
}

purelin_status pl_factor_from_solution(pl_solution *solution, double tolerance, pl_moments *copy,
                                       purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    size_t rank = solution->rank, m = problem->m;
    if (!problem->moments->has_gram || pl_is_low_precision(problem->execution.backend) ||
        solution->ridge > 0 || solution->k < problem->k || !represents_rows(solution, tolerance))
        return PURELIN_OK;
    pl_moments means = *problem->moments;
    means.has_gram = false;
    double *column = pl_arena_doubles(&solution->arena, rank, 1);
    purelin_status status = column ? pl_moments_remap(copy, m, problem->k, &means, nullptr, error)
                                   : PL_NO_MEMORY(error);
    if (!status)
        status = pl_reserve_rows(copy, rank, error);
    if (status)
        return status;
    for (size_t i = 0; i < rank; i++) {
        double *row = memset(pl_get_row(copy, i), 0, pl_get_row_stride(copy) * sizeof *row);
        for (size_t j = i; j < rank; j++)
            row[solution->order[j]] = solution->factor.data[j * solution->factor.stride + i] /
                                      pl_get_input_scale(solution, j);
    }
    for (size_t p = 0; p < solution->rhs_count; p++) {
        size_t target = solution->targets[p];
        for (size_t i = 0; i < rank; i++)
            column[i] = pl_get_coefficients(solution, p)[i].high;
        pl_get_kernel()->apply_triangle(solution->factor, PL_TRMV, column);
        for (size_t i = 0; i < rank; i++)
            pl_get_row(copy, i)[target] = column[i] / solution->scale[target];
        if (target >= m)
            copy->residual_norms[target - m] = sqrt(solution->losses[p]) / solution->scale[target];
    }
    copy->row_count = rank;
    copy->gram_error = solution->contraction;
    copy->mode = PL_QR;
    return PURELIN_OK;
}

pl_solution pl_make_unpenalized(pl_problem *problem)
{
    size_t *outputs = pl_arena_calloc(&problem->arena, problem->k, sizeof *outputs);
    for (size_t c = 0; outputs && c < problem->k; c++)
        outputs[c] = c;
    return (pl_solution){.problem = problem, .outputs = outputs, .k = problem->k};
}

purelin_status pl_copy_factored(pl_problem *problem, double tolerance, pl_moments *copy,
                                purelin_error *error)
{
    *copy = (pl_moments){};
    purelin_status status = PURELIN_OK;
    if (problem->reader && problem->moments->has_gram && tolerance > 0) {
        pl_solution solution = pl_make_unpenalized(problem);
        status = solution.outputs ? pl_run_methods(&solution, &pl_rank_revealing_chain, error)
                                  : PL_NO_MEMORY(error);
        if (!status)
            status = pl_factor_from_solution(&solution, tolerance, copy, error);
        pl_arena_free(&solution.arena);
    }
    if (status || copy->mean)
        return status;
    if (pl_can_refine(problem))
        status = pl_factor_problem(problem, error);
    if (!status)
        status = pl_moments_remap(copy, problem->m, problem->k, problem->moments, nullptr, error);
    return status ? status : pl_factor_moments(copy, &problem->execution, error);
}
