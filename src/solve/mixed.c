/* Mixed-precision iterative refinement: the Cholesky factor of a float32 or bfloat16 X'X
 * preconditions passes in doubles, of 4 n m k flops each. Convergence proves nothing, since on
 * dependent inputs it reaches weights of any norm. So the smallest eigenvalue must also exceed the
 * rounding error of the low precision. */
#include "solve/mixed.h"

#include "solve/primal.h"
#include "solve/refine.h"

const pl_precision pl_float32_precision = {PL_BACKEND_FLOAT32, 2, 1e-4, 0},
                   pl_bfloat16_precision = {PL_BACKEND_BFLOAT16, 3.8, 0.03, 1.2e-3};
/* Both precisions accumulate in float32, whose error is relative to the largest eigenvalue. */
constexpr double SUM_ROUNDING = 2e-7;
constexpr double MIN_EIGENVALUE_RATIO = 1e-5;
/* The column norms whose products are within the range of float32. */
constexpr double MIN_NORM = 1e-9;
constexpr double MAX_NORM = 1e15;

bool pl_exceeds_rounding(const pl_precision *precision, pl_singular_range sigma)
{
    return sigma.min * sigma.min >=
           fmax(precision->min_eigenvalue, MIN_EIGENVALUE_RATIO * sigma.max * sigma.max);
}

double pl_estimate_contraction(const pl_precision *precision, pl_singular_range sigma, double rows,
                               double m)
{
    double noise =
        precision->rounding * sqrt(m / rows) * sigma.max + SUM_ROUNDING * sigma.max * sigma.max;
    return fmin(noise / (sigma.min * sigma.min), 0.5);
}

bool pl_fits_float32(const pl_problem *problem)
{
    for (size_t j = 0; j < problem->m; j++)
        if (!pl_is_constant(problem, j) &&
            (problem->norms[j] < MIN_NORM || problem->norms[j] > MAX_NORM))
            return false;
    return problem->moments->has_gram || problem->moments->gram_error == 0;
}

purelin_status pl_solve_mixed(pl_solution *solution, purelin_error *error)
{
    const pl_problem *problem = solution->problem;
    const pl_precision *precision = problem->execution.backend == PL_BACKEND_BFLOAT16
                                        ? &pl_bfloat16_precision
                                        : &pl_float32_precision;
    if (!pl_fits_float32(problem))
        return PL_FAIL(error, PURELIN_UNSOLVED,
                       "the inputs are too large or too small for mixed precision; the default "
                       "solver handles them");
    purelin_status status = pl_solve_cholesky(solution, error);
    bool usable = !status && pl_exceeds_rounding(precision, solution->sigma);
    if (usable) {
        solution->contraction = pl_estimate_contraction(
            precision, solution->sigma, (double)problem->rows, (double)solution->rank);
        for (size_t p = 0; p < solution->rhs_count; p++)
            solution->errors[p] = 1;
        status = pl_run_refinement(solution, PL_REFINE_MIXED, error);
        for (size_t p = 0; p < solution->rhs_count; p++) {
            solution->errors[p] += pl_get_stable_error(solution, p);
            solution->loss_errors[p] += pl_get_stable_loss_error(solution, p);
        }
        if (!status)
            status = pl_refine(solution, error);
        for (size_t p = 0; p < solution->rhs_count; p++)
            usable &= solution->errors[p] <= PL_WEIGHT_TOLERANCE;
    }
    solution->method = "mixed";
    if (status == PURELIN_UNSOLVED || (!status && !usable))
        return PL_FAIL(error, PURELIN_UNSOLVED,
                       "the inputs are dependent, or too ill-conditioned for mixed precision; the "
                       "default solver handles them");
    return status;
}
