/* The projection of z on the null space of G is the limit of z <- a (G + a I)^-1 z. A step keeps
 * the null component, and multiplies that of an eigenvalue s > 0 by a / (a + s). It costs one solve
 * with the levels, whatever the dimension of the null space. */
#include "solve/effects/null_space.h"

#include "util/norm.h"

/* a over a lower bound on s. A smaller ratio saves steps, but worsens the condition of G + a I. */
constexpr double SHIFT_RATIO = 1e-4;
constexpr size_t MAX_STEPS = 12;
/* The change of a converged column, relative to its norm before the projection. */
constexpr double STEP_TOLERANCE = 1e-14;

typedef struct {
    pl_level_system system;
    pl_level_solver *solver;
    size_t count;
    double shift; /* a, a power of two */
    pl_level_rhs rhs;
    double *norms, *solve_errors; /* [width] */
} shifted_system;

static purelin_status shift_system(const pl_elimination *elimination, shifted_system *shifted,
                                   pl_dd *diagonal, purelin_error *error)
{
    double min_weight = INFINITY;
    for (size_t level = 0; level < shifted->count; level++)
        min_weight = fmin(min_weight, elimination->level_weights[level].high);
    shifted->shift = 1 / pl_unit_scale(SHIFT_RATIO * elimination->min_eigenvalue * min_weight);
    for (size_t level = 0; level < shifted->count; level++)
        diagonal[level] = pl_dd_add(elimination->level_weights[level], pl_dd_of(shifted->shift));
    shifted->system.diagonal = diagonal;
    shifted->system.is_definite = true;
    shifted->system.rhs_width = 2 * MAX_STEPS * shifted->rhs.width; /* over all the solves */
    return pl_level_solver_new(&shifted->system, &shifted->solver, error);
}

/* Projects the panel in place. An error in the energy norm, over sqrt(a), bounds its null part. */
static purelin_status iterate_projection(shifted_system *shifted, double *panel, double *errors,
                                         purelin_error *error)
{
    const pl_level_rhs *rhs = &shifted->rhs;
    size_t count = shifted->count, width = rhs->width;
    memset(errors, 0, width * sizeof *errors);
    for (size_t step = 0; step < MAX_STEPS; step++) {
        memset(rhs->rhs, 0, 2 * count * width * sizeof(double));
        for (size_t level = 0; level < count; level++)
            for (size_t c = 0; c < width; c++)
                rhs->rhs[2 * level * width + c] = shifted->shift * panel[level * width + c];
        double min_eigenvalue = 1;
        purelin_status status = pl_solve_levels(shifted->solver, rhs, step > 1,
                                                shifted->solve_errors, &min_eigenvalue, error);
        if (status)
            return status;
        for (size_t at = 0; at < count * width; at++)
            panel[at] -= rhs->solution[at];
        bool is_converged = true;
        for (size_t c = 0; c < width; c++) {
            double solve_error = shifted->solve_errors[c] / sqrt(shifted->shift);
            errors[c] += solve_error;
            is_converged &= pl_norm(panel + c, count, width) <=
                            STEP_TOLERANCE * shifted->norms[c] + solve_error;
        }
        memcpy(panel, rhs->solution, count * width * sizeof *panel);
        if (is_converged)
            return PURELIN_OK;
    }
    return PL_FAIL(error, PURELIN_UNSOLVED,
                   "the iteration for the minimum-norm weights of %zu linearly dependent levels "
                   "did not converge",
                   count);
}

/* A solve's error is relative to its solution, so projecting the remainder removes that error. */
static purelin_status project_twice(shifted_system *shifted, double *panel, double *remainder,
                                    double *errors, purelin_error *error)
{
    size_t count = shifted->count, width = shifted->rhs.width;
    for (size_t c = 0; c < width; c++)
        shifted->norms[c] = pl_norm(panel + c, count, width);
    purelin_status status = iterate_projection(shifted, panel, errors, error);
    for (size_t at = 0; at < count * width; at++)
        remainder[at] -= panel[at];
    if (status || (status = iterate_projection(shifted, remainder, errors, error)))
        return status;
    for (size_t at = 0; at < count * width; at++)
        panel[at] += remainder[at];
    for (size_t c = 0; c < width; c++)
        errors[c] += PL_ROUNDOFF * pl_norm(panel + c, count, width);
    return PURELIN_OK;
}

purelin_status pl_project_on_null_space(const pl_elimination *elimination, double *panel,
                                        size_t width, double *errors, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t count = elimination->level_count;
    shifted_system shifted = {.system = elimination->system,
                              .count = count,
                              .rhs = {width, pl_arena_zeros(&arena, count, 2 * width),
                                      pl_arena_zeros(&arena, count, width)},
                              .norms = pl_arena_doubles(&arena, width, 1),
                              .solve_errors = pl_arena_doubles(&arena, width, 1)};
    pl_dd *diagonal = pl_arena_calloc(&arena, count, sizeof *diagonal);
    double *remainder = pl_arena_memdup(&arena, panel, count * width, sizeof *panel);
    purelin_status status =
        arena.failed ? PL_NO_MEMORY(error) : shift_system(elimination, &shifted, diagonal, error);
    if (!status)
        status = project_twice(&shifted, panel, remainder, errors, error);
    pl_level_solver_free(shifted.solver);
    return status;
}
