/* Eliminates the first factor, which leaves the Schur complement S on the other levels, and then:
 *
 *   - where S would be much larger than the tables, tries conjugate gradients without forming it,
 *     because levels with that many links are usually well connected;
 *   - otherwise forms S, eliminates its levels of low degree, and iterates on any core that
 * remains. If that converges slowly, it allows more fill and eliminates further.
 *
 * Iterative refinement, with residuals in double-double, removes the rounding error of either. */
#include "linalg/levels/level_solver.h"

#include "linalg/levels/iterative_core.h"
#include "runtime/threads.h"
#include "util/norm.h"

struct pl_level_solver {
    pl_arena arena;
    pl_schur_operator schur;
    pl_components components;
    pl_sparse_ldl *ldl; /* nullptr if S is not formed */
    pl_iterative_core core;
    double min_eigenvalue;
    pl_buffer work, column_values, component_sums;
};

/* ---- Solves with S ---- */

/* Overwrites a panel by a solution of S X = panel, and writes the columns' X'S X. */
static purelin_status solve_schur(pl_level_solver *solver, double *panel, size_t width,
                                  pl_core_tolerance tolerance, double *energies,
                                  purelin_error *error)
{
    if (!pl_buffer_reserve(&solver->component_sums, solver->components.max_component_count, width,
                           0))
        return PL_NO_MEMORY(error);
    if (!pl_poll_progress(solver->schur.system.progress))
        return PL_CANCELLED(error);
    memset(energies, 0, width * sizeof *energies);
    pl_center_components(&solver->components, panel, width, true, solver->component_sums.data);
    if (solver->ldl)
        pl_substitute_forward(solver->ldl, panel, width, energies);
    purelin_status status =
        pl_solve_iterative_core(&solver->core, panel, width, tolerance, energies, error);
    if (solver->ldl)
        pl_substitute_backward(solver->ldl, panel, width);
    /* A large null vector in the solution would take digits from its other part. */
    pl_center_components(&solver->components, panel, width, false, solver->component_sums.data);
    return status;
}

/* Where the probes ran on all of S, without deflation, their least Ritz value gives a lower bound
 * on the eigenvalue below. Otherwise 0. */
static double get_probed_eigenvalue(const pl_level_solver *solver)
{
    const pl_iterative_core *core = &solver->core;
    if (solver->ldl || solver->schur.system.is_definite)
        return 0;
    double ratio = 1;
    for (size_t j = 0; j < core->matrix.size; j++)
        if (core->inverse_diagonal[j] > 0)
            ratio = pl_fmin(core->matrix.diagonal[j] / solver->schur.diagonal[j].high, ratio);
    return ratio * pl_fmin(core->min_eigenvalue, 1);
}

static purelin_status run_inverse_iteration(pl_level_solver *solver, double *eigenvalue,
                                            purelin_error *error)
{
    constexpr size_t WIDTH = PL_LEVEL_LANES;
    constexpr size_t STEP_COUNT = 3;
    constexpr double RELATIVE_TOLERANCE = 0.3;
    size_t size = solver->schur.size;
    const double *weights = solver->components.weights;
    double *panel = pl_buffer_reserve(&solver->work, size, WIDTH, 0), energies[WIDTH];
    if (!panel)
        return PL_NO_MEMORY(error);
    uint64_t random_state = 1;
    for (size_t at = 0; at < size * WIDTH; at++)
        panel[at] = pl_draw_probe_value(&random_state) / sqrt(weights[at / WIDTH]);
    double norm = 1;
    for (size_t step = 0; step < STEP_COUNT && norm > 0; step++) {
        for (size_t at = 0; at < size * WIDTH; at++)
            panel[at] *= weights[at / WIDTH] / norm;
        purelin_status status =
            solve_schur(solver, panel, WIDTH, (pl_core_tolerance){.relative = RELATIVE_TOLERANCE},
                        energies, error);
        if (status)
            return status;
        double square = 0;
        for (size_t at = 0; at < size * WIDTH; at++)
            square += panel[at] * weights[at / WIDTH] * panel[at];
        norm = sqrt(square);
    }
    *eigenvalue = 1 / pl_fmax(norm, 1);
    return PURELIN_OK;
}

/* Finds the least positive eigenvalue s of S, scaled by the diagonal of G. With two factors, that
 * of G is 1 - sqrt(1 - s). */
static purelin_status estimate_min_eigenvalue(pl_level_solver *solver, purelin_error *error)
{
    constexpr double MIN_TIGHT_BOUND = 0.25; /* it then adds at most a factor of 2 to an error */
    double eigenvalue = get_probed_eigenvalue(solver);
    purelin_status status = eigenvalue < MIN_TIGHT_BOUND
                                ? run_inverse_iteration(solver, &eigenvalue, error)
                                : PURELIN_OK;
    solver->min_eigenvalue = eigenvalue / (1 + sqrt(1 - eigenvalue));
    return status;
}

/* ---- Refinement ---- */

/* Refines rhs->solution, and leaves its residual in `result`, whose arrays are in solver->work. */
static purelin_status refine_solution(pl_level_solver *solver, const pl_level_rhs *rhs,
                                      bool has_guess, pl_level_residual *result, double *errors,
                                      purelin_error *error)
{
    constexpr double RELATIVE_TOLERANCE = 1e-15;
    /* A correction is solved for this fraction of the tolerance. */
    constexpr double CORRECTION_MARGIN = 0.25;
    /* Refinement that no longer halves an error above this, relative to the solution, has failed.
     */
    constexpr double MAX_STAGNANT_ERROR = 1e-7;
    pl_schur_operator *schur = &solver->schur;
    size_t width = rhs->width, level_count = schur->eliminated_count + schur->size;
    double *tolerances = pl_buffer_reserve(&solver->column_values, 2, width, 0);
    if (!tolerances || !pl_reserve_level_residual(schur, rhs, &solver->work, result))
        return PL_NO_MEMORY(error);
    double *correction = result->schur_residual, *energies = tolerances + width;
    for (size_t c = 0; c < width; c++)
        errors[c] = INFINITY;
    double *solution = rhs->solution + schur->eliminated_count * width;
    for (has_guess |= !schur->size;; has_guess = true) {
        (has_guess ? pl_compute_level_residual : pl_reduce_level_rhs)(schur, result);
        for (size_t c = 0; c < width; c++)
            tolerances[c] =
                CORRECTION_MARGIN * pl_fmax(RELATIVE_TOLERANCE * sqrt(fabs(result->energy[c])),
                                            2 * PL_ROUNDOFF * sqrt(result->square_norm[c]));
        purelin_status status = solve_schur(solver, correction, width,
                                            (pl_core_tolerance){tolerances, 0}, energies, error);
        if (status)
            return status;
        if (!has_guess) {
            memcpy(solution, correction, schur->size * width * sizeof *solution);
            continue;
        }
        bool improves = false, is_accurate = true;
        for (size_t c = 0; c < width; c++) {
            double norm = sqrt(energies[c]);
            bool is_converged = CORRECTION_MARGIN * norm <= tolerances[c];
            improves |= !is_converged && norm < errors[c] / 2;
            is_accurate &=
                is_converged || norm <= MAX_STAGNANT_ERROR * sqrt(result->square_norm[c]);
            errors[c] = pl_fmin(norm, errors[c]);
        }
        if (!improves) {
            for (size_t c = 0; c < width; c++)
                errors[c] = sqrt(energies[c] + result->rounding[c]);
            return is_accurate
                       ? PURELIN_OK
                       : PL_FAIL(error, PURELIN_UNSOLVED,
                                 "iterative refinement of the effects of %zu levels did not "
                                 "converge: the row weights differ too much",
                                 level_count);
        }
        for (size_t at = 0; at < schur->size * width; at++)
            solution[at] += correction[at];
    }
}

PL_VECTORIZED static void add_residual_range(const void *context, size_t first, size_t end)
{
    const pl_level_residual *result = context;
    size_t width = result->rhs->width;
    for (size_t level = first; level < end; level++) {
        double *high = result->rhs->rhs + 2 * level * width, *low = high + width;
        const double *residual = result->residual + level * width;
#pragma omp simd
        for (size_t c = 0; c < width; c++) {
            pl_dd sum = pl_dd_add((pl_dd){high[c], low[c]}, pl_dd_of(residual[c]));
            high[c] = sum.high;
            low[c] = sum.low;
        }
    }
}

purelin_status pl_solve_levels(pl_level_solver *solver, const pl_level_rhs *rhs, bool has_guess,
                               double *errors, double *min_eigenvalue, purelin_error *error)
{
    const pl_schur_operator *schur = &solver->schur;
    pl_level_residual result = {};
    purelin_status status = refine_solution(solver, rhs, has_guess, &result, errors, error);
    if (status)
        return status;
    pl_parallel_for(add_residual_range, &result, schur->eliminated_count + schur->size, 0,
                    schur->threads);
    *min_eigenvalue = solver->min_eigenvalue;
    return PURELIN_OK;
}

size_t pl_get_level_rank(const pl_level_solver *solver)
{
    size_t rank = solver->schur.eliminated_count + solver->schur.size;
    if (!solver->schur.system.is_definite)
        rank -= (solver->ldl ? pl_count_zero_pivots(solver->ldl) : 0) + solver->core.null_count;
    return rank;
}

/* ---- The choice of method ---- */

/* The first stage of elimination factors a dense remainder of up to this many levels. */
constexpr size_t MAX_FIRST_DENSE_SIZE = 320;

/* The probes cannot tell a null vector from an eigenvalue near 0, but residuals in double-double
 * can: refinement of G C = 0 from a random guess must end at a null vector. */
static purelin_status verify_null_space(pl_level_solver *solver, purelin_error *error)
{
    constexpr size_t WIDTH = PL_LEVEL_LANES;
    const pl_schur_operator *schur = &solver->schur;
    size_t level_count = schur->eliminated_count + schur->size;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_level_rhs rhs = pl_make_zero_rhs(schur, WIDTH, &arena);
    if (arena.failed)
        return PL_NO_MEMORY(error);
    uint64_t random_state = 2;
    for (size_t at = 0; at < level_count * WIDTH; at++)
        rhs.solution[at] =
            pl_draw_probe_value(&random_state) / sqrt(schur->system.diagonal[at / WIDTH].high);
    pl_level_residual result = {};
    double errors[WIDTH], energy = 0, square_norm = 0;
    purelin_status status = refine_solution(solver, &rhs, true, &result, errors, error);
    if (status)
        return status;
    for (size_t at = 0; at < level_count * WIDTH; at++)
        energy -= rhs.solution[at] * result.residual[at];
    for (size_t c = 0; c < WIDTH; c++)
        square_norm += result.square_norm[c];
    if (fabs(energy) <= PL_NULL_QUOTIENT * square_norm)
        return PURELIN_OK;
    return PL_FAIL(error, PURELIN_UNSOLVED,
                   "conjugate gradients cannot determine the rank of %zu levels of the "
                   "factors: the row weights that connect them are too small",
                   solver->core.matrix.size);
}

static purelin_status probe_core(pl_level_solver *solver, size_t max_iterations,
                                 size_t max_null_count, purelin_error *error)
{
    purelin_status status =
        pl_probe_iterative_core(&solver->core, max_iterations, max_null_count, error);
    return status || !solver->core.probed_null_count ? status : verify_null_space(solver, error);
}

/* Fails with PURELIN_UNSOLVED, unless `is_last_resort`, as soon as forming S seems better. */
static purelin_status prepare_implicit(pl_level_solver *solver, bool is_last_resort,
                                       purelin_error *error)
{
    /* Forming S and eliminating take about as long as the solves that follow such a probe. */
    constexpr size_t MAX_ITERATIONS = 60;
    constexpr size_t MAX_NULL_COUNT = 8;
    /* A product loses digits where the diagonal of S is far below that of G. */
    constexpr double MIN_DIAGONAL_RATIO = 1e-4;
    if (!pl_form_dense_columns(&solver->schur, &solver->arena))
        return PL_NO_MEMORY(error);
    purelin_status status =
        pl_build_iterative_core(&solver->core, &solver->schur, nullptr, &solver->components, error);
    if (status || is_last_resort)
        return status ? status : probe_core(solver, PL_MAX_CORE_ITERATIONS, SIZE_MAX, error);
    for (size_t j = 0; j < solver->schur.size; j++) {
        double ratio = solver->core.matrix.diagonal[j] / solver->schur.diagonal[j].high;
        if (solver->core.inverse_diagonal[j] > 0 && ratio < MIN_DIAGONAL_RATIO)
            return PURELIN_UNSOLVED;
    }
    return probe_core(solver, MAX_ITERATIONS, MAX_NULL_COUNT, error);
}

static purelin_status prepare_explicit(pl_level_solver *solver, pl_schur_matrix matrix,
                                       size_t max_entry_count, purelin_error *error)
{
    /* A stage's elimination takes about as long as the iterations that the previous one allows. */
    static const struct {
        size_t max_degree, max_dense_size;
        double max_growth; /* of the core's entries over those of S */
        size_t max_iterations, max_null_count;
    } stages[] = {
        {64, MAX_FIRST_DENSE_SIZE, 1.25, 400, 256},
        {256, 1200, 4, 2000, 2048},
        {1024, 3000, 16, PL_MAX_CORE_ITERATIONS, SIZE_MAX},
    };
    solver->ldl = pl_sparse_ldl_new(&solver->schur, matrix);
    purelin_status status = solver->ldl ? PURELIN_UNSOLVED : PL_NO_MEMORY(error);
    for (size_t s = 0; status == PURELIN_UNSOLVED && s < sizeof stages / sizeof *stages; s++) {
        size_t max_core_entries =
            (size_t)(stages[s].max_growth * (double)matrix.offsets[matrix.size]);
        pl_ldl_limits limits = {stages[s].max_degree, pl_min(max_core_entries, 2 * max_entry_count),
                                stages[s].max_dense_size, max_entry_count};
        status = pl_eliminate_levels(solver->ldl, limits, error);
        if (!status)
            status = pl_build_iterative_core(&solver->core, &solver->schur, solver->ldl,
                                             &solver->components, error);
        if (!status)
            status = probe_core(solver, stages[s].max_iterations, stages[s].max_null_count, error);
    }
    return status;
}

/* Whether to try forming S before iterating without it. */
static bool prefers_explicit(const pl_schur_operator *schur, pl_schur_cost cost)
{
    /* The limits for each entry of the tables, of which small tables are allowed some more. */
    constexpr pl_schur_cost CHEAP = {.product_count = 32, .entry_count = 0.75};
    constexpr double EXTRA_ENTRIES = 2e4;
    /* Such an S is well connected, so iterating takes a known time, in products for each entry: to
     * probe, and for each column. */
    constexpr double MIN_DENSITY = 0.25;
    constexpr double PROBE_COST = 3;
    constexpr double COLUMN_COST = 1;
    constexpr double ELIMINATION_COST = 1.0 / 12; /* times the cube of the size */
    double size = (double)schur->size, entry_count = (double)schur->entry_count;
    if (cost.entry_count > MIN_DENSITY * size * size / 2 &&
        cost.product_count + ELIMINATION_COST * pow(fmin(size, MAX_FIRST_DENSE_SIZE), 3) >
            EXTRA_ENTRIES +
                entry_count * (PROBE_COST + COLUMN_COST * (double)schur->system.rhs_width))
        return false;
    return cost.entry_count - size <= CHEAP.entry_count * (entry_count + EXTRA_ENTRIES) &&
           cost.product_count <= CHEAP.product_count * (entry_count + EXTRA_ENTRIES);
}

static purelin_status prepare_solver(pl_level_solver *solver, purelin_error *error)
{
    /* The same limits, up to which forming S is tried at all. */
    constexpr pl_schur_cost AFFORDABLE = {.product_count = 2000, .entry_count = 3};
    constexpr double AFFORDABLE_EXTRA_ENTRIES = 2e6;
    pl_schur_cost cost = {};
    purelin_status status = pl_estimate_schur_cost(&solver->schur, &cost, error);
    if (status)
        return status;
    double entry_count = (double)solver->schur.entry_count;
    double max_entry_count = AFFORDABLE.entry_count * (entry_count + AFFORDABLE_EXTRA_ENTRIES);
    if (cost.entry_count > max_entry_count ||
        cost.product_count > AFFORDABLE.product_count * (entry_count + AFFORDABLE_EXTRA_ENTRIES))
        return prepare_implicit(solver, true, error);
    if (!prefers_explicit(&solver->schur, cost)) {
        status = prepare_implicit(solver, false, error);
        if (status != PURELIN_UNSOLVED)
            return status;
    }
    pl_schur_matrix matrix = {};
    status = pl_form_schur_matrix(&solver->schur, (size_t)max_entry_count, &matrix, &solver->arena,
                                  error);
    if (status)
        return status;
    return matrix.offsets ? prepare_explicit(solver, matrix, (size_t)max_entry_count, error)
                          : prepare_implicit(solver, true, error);
}

purelin_status pl_level_solver_new(const pl_level_system *system, pl_level_solver **solver,
                                   purelin_error *error)
{
    *solver = nullptr;
    pl_arena arena = {};
    pl_level_solver *result = pl_arena_calloc(&arena, 1, sizeof *result);
    if (!result)
        return PL_NO_MEMORY(error);
    result->arena = arena;
    pl_init_schur_operator(&result->schur, system, &result->arena);
    if (!result->arena.failed)
        result->components = pl_find_components(&result->schur, &result->arena);
    purelin_status status =
        result->arena.failed ? PL_NO_MEMORY(error) : prepare_solver(result, error);
    if (!status)
        status = estimate_min_eigenvalue(result, error);
    if (status) {
        pl_level_solver_free(result);
        return status;
    }
    pl_clear_error(error); /* of a method that was abandoned */
    *solver = result;
    return PURELIN_OK;
}

void pl_level_solver_free(pl_level_solver *solver)
{
    if (!solver)
        return;
    pl_free_iterative_core(&solver->core);
    pl_sparse_ldl_free(solver->ldl);
    pl_buffer_free(&solver->schur.partial_sums);
    pl_buffer_free(&solver->work);
    pl_buffer_free(&solver->column_values);
    pl_buffer_free(&solver->component_sums);
    pl_arena_free(&solver->arena);
}
