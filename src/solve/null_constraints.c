/* A small ridge on dependent inputs gives a condition number of |X| / sqrt(ridge), which may be too
 * large for QR and refinement. But the unscaled solution is orthogonal to the null space of X. So
 * null vectors from an unpenalized solve are appended as rows with a target of 0, which keeps the
 * solution and makes the system well-conditioned. This costs two more QR solves. */
#include "solve/primal.h"

/* Numerically null vectors are not used if the ridge solution has a larger component along them. */
constexpr double MAX_TRUNCATION_ERROR = 1e-3;

static bool meets_tolerance(const pl_solution *solution)
{
    for (size_t c = 0; c < solution->k; c++)
        if (!(solution->errors[c] + pl_get_error_floor(solution, c) <= PL_WEIGHT_TOLERANCE))
            return false;
    return solution->rank == solution->varying;
}

/* Writes an unscaled null vector, normalized so that its scaled form has a norm near 1. */
static void write_constraint(const pl_solution *unpenalized, size_t p, double *row)
{
    const double *scale = unpenalized->scale;
    size_t target = unpenalized->targets[p];
    double norm = row[target] = -1;
    for (size_t i = 0; i < unpenalized->rank; i++) {
        size_t j = unpenalized->order[i];
        row[j] = pl_get_coefficients(unpenalized, p)[i].high * (scale[j] / scale[target]);
        norm = pl_hypot(norm, row[j] * (scale[j] / scale[target]));
    }
    double factor = pl_unit_scale(fabs(norm)) / scale[target];
    for (size_t j = 0; j < unpenalized->problem->m; j++)
        row[j] *= factor;
}

static purelin_status solve_constrained(pl_solution *solution, const pl_solution *unpenalized,
                                        purelin_error *error)
{
    pl_problem *problem = solution->problem;
    pl_moments *moments = problem->moments;
    pl_constraints original = problem->constraints;
    size_t m = problem->m, count = unpenalized->rhs_count - unpenalized->k;
    double *rows = pl_arena_zeros(&problem->arena, original.count + count, m);
    purelin_status status = rows ? pl_reserve_rows(moments, count, error) : PL_NO_MEMORY(error);
    if (status)
        return status;
    if (original.count)
        memcpy(rows, original.rows, original.count * m * sizeof *rows);
    for (size_t d = 0; d < count; d++) {
        double *row = rows + (original.count + d) * m;
        write_constraint(unpenalized, unpenalized->k + d, row);
        memcpy(
            memset(pl_get_row(moments, moments->row_count + d), 0, (m + problem->k) * sizeof *row),
            row, m * sizeof *row);
    }
    moments->row_count += count;
    problem->constraints = (pl_constraints){.rows = rows, .count = original.count + count};
    status = pl_solve_refined_qr(solution, false, error);
    moments->row_count -= count;
    problem->constraints = original;
    return status;
}

purelin_status pl_solve_constrained_qr(pl_solution *solution, bool always_svd, purelin_error *error)
{
    purelin_status status = pl_solve_refined_qr(solution, always_svd, error);
    if (status || solution->ridge == 0 || meets_tolerance(solution))
        return status;
    pl_solution unpenalized = {.problem = solution->problem, .ignores_rounding = true};
    status = pl_solve_refined_qr(&unpenalized, false, error);
    if (!status)
        status = pl_find_dependence(&unpenalized, error);
    double truncation = 0;
    for (size_t p = 0; !status && p < unpenalized.rhs_count; p++)
        truncation += pl_estimate_truncation(&unpenalized, p, solution->ridge);
    if (!status && unpenalized.rhs_count && truncation <= MAX_TRUNCATION_ERROR) {
        status = solve_constrained(solution, &unpenalized, error);
        solution->truncation_error = truncation + unpenalized.null_error;
        solution->is_constrained = true;
    }
    pl_arena_free(&unpenalized.arena);
    return status;
}
