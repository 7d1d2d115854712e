/* The operator A is the core's matrix, deflated and with the components' shift, and M is the
 * matrix's diagonal.
 *
 * For a random z, conjugate gradients on A y = A z leave in z - y its part in the null space of A,
 * and in any eigenvector that they have not resolved. Each null vector that is found fixes one
 * level at 0, until A is definite on the others. */
#include "linalg/levels/iterative_core.h"

#include "runtime/threads.h"
#include "util/norm.h"

constexpr size_t LANES = PL_LEVEL_LANES;

/* A probe has a variance of 1 along every eigenvector. So four probes all fall below this norm with
 * a probability of 1e-8 if an eigenvector is unresolved. */
constexpr double RESOLVED_NORM = 1e-2;
/* A bound on the rounding of A z, relative to z. Lower eigenvalues cannot be told from 0. */
constexpr double PRODUCT_NOISE = 1e-11;

void pl_free_iterative_core(pl_iterative_core *core)
{
    pl_arena_free(&core->arena);
    pl_buffer_free(&core->panels);
    pl_buffer_free(&core->component_sums);
    pl_buffer_free(&core->coefficients);
    pl_buffer_free(&core->cg_work);
    pl_vector_free(&core->columns);
    *core = (pl_iterative_core){};
}

static purelin_status describe_implicit_core(pl_iterative_core *core, purelin_error *error)
{
    size_t size = core->schur->size;
    pl_dd *diagonal = pl_arena_calloc(&core->arena, size, sizeof *diagonal);
    core->matrix = (pl_core_matrix){.size = size,
                                    .levels = pl_arena_calloc(&core->arena, size, sizeof(uint32_t)),
                                    .diagonal = pl_arena_zeros(&core->arena, size, 1)};
    if (core->arena.failed || !pl_reserve_schur_width(core->schur, LANES))
        return PL_NO_MEMORY(error);
    pl_compute_schur_diagonal(core->schur, diagonal);
    for (size_t j = 0; j < size; j++) {
        core->matrix.levels[j] = (uint32_t)j;
        if (diagonal[j].high > PL_NULL_QUOTIENT * core->schur->diagonal[j].high)
            core->matrix.diagonal[j] = diagonal[j].high;
    }
    return PURELIN_OK;
}

purelin_status pl_build_iterative_core(pl_iterative_core *core, pl_schur_operator *schur,
                                       pl_sparse_ldl *ldl, const pl_components *components,
                                       purelin_error *error)
{
    pl_free_iterative_core(core);
    core->schur = schur;
    purelin_status status = ldl ? pl_extract_core_matrix(ldl, &core->matrix, &core->arena, error)
                                : describe_implicit_core(core, error);
    pl_core_matrix matrix = core->matrix;
    if (status || !matrix.size)
        return status;
    core->components = pl_restrict_components(components, matrix.levels, matrix.diagonal,
                                              matrix.size, &core->null_count, &core->arena);
    core->inverse_diagonal = pl_arena_doubles(&core->arena, matrix.size, 1);
    if (core->arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < matrix.size; j++) {
        core->inverse_diagonal[j] = matrix.diagonal[j] > 0 ? 1 / matrix.diagonal[j] : 0;
        core->null_count += matrix.diagonal[j] == 0;
    }
    if (!schur->system.is_definite)
        return PURELIN_OK;
    /* Deflation alone solves for a factor with one level in the core, such as a bias. */
    for (size_t p = 0; p < core->components.count; p++)
        if (core->components.partitions[p].local.count == 1)
            core->inverse_diagonal[core->components.partitions[p].local.first] = 0;
    return pl_build_deflation(schur, ldl, &matrix, &core->deflation, &core->arena, error);
}

/* ---- The operator ---- */

typedef struct {
    pl_core_matrix matrix;
    size_t width;
    const double *input;
    double *output;
} core_product;

PL_VECTORIZED static void multiply_rows(const void *context, size_t first, size_t end)
{
    core_product job = *(const core_product *)context;
    for (size_t j = first; j < end; j++)
        for (size_t lane = 0; lane < job.width; lane += LANES) {
            const double *input = job.input + lane;
            pl_lanes sum = job.matrix.diagonal[j] * *(const pl_lanes *)(input + j * job.width);
            for (size_t e = job.matrix.offsets[j]; e < job.matrix.offsets[j + 1]; e++)
                sum += job.matrix.values[e] *
                       *(const pl_lanes *)(input + job.matrix.columns[e] * job.width);
            *(pl_lanes *)(job.output + j * job.width + lane) = sum;
        }
}

/* One of two arrays of coefficients for the deflation. */
static double *clear_coefficients(const pl_iterative_core *core, size_t index)
{
    size_t count = core->deflation.count * core->width;
    return memset(core->coefficients.data + index * count, 0, count * sizeof(double));
}

static void multiply_core(void *context, const double *input, double *output)
{
    constexpr size_t ROWS_PER_RANGE = 64;
    constexpr double FLOPS_PER_ELEMENT = 10; /* limited by memory */
    const pl_iterative_core *core = context;
    pl_core_matrix matrix = core->matrix;
    if (matrix.offsets)
        pl_parallel_for(
            multiply_rows, &(core_product){matrix, core->width, input, output}, matrix.size,
            ROWS_PER_RANGE,
            pl_threads_for(FLOPS_PER_ELEMENT * (double)(matrix.offsets[matrix.size] * core->width),
                           pl_max(core->schur->system.threads, 1)));
    else
        pl_multiply_schur(core->schur, input, output, core->width);
    const pl_deflation *deflation = &core->deflation;
    double *coefficients = clear_coefficients(core, 0);
    pl_add_coefficients(deflation, 1, deflation->images, input, core->width, coefficients);
    pl_add_combination(deflation, -1, deflation->images, coefficients, core->width, output);
    pl_add_component_shift(&core->components, input, output, core->width,
                           core->component_sums.data);
}

/* Reserves `panel_count` panels and the other workspace. False if allocation fails. */
static bool reserve_workspace(pl_iterative_core *core, size_t width, size_t panel_count)
{
    core->width = width;
    return pl_buffer_reserve(&core->panels, panel_count * core->matrix.size, width, 0) &&
           pl_buffer_reserve(&core->component_sums, core->components.max_component_count, width,
                             0) &&
           pl_buffer_reserve(&core->coefficients, 2 * core->deflation.count, width, 0) &&
           pl_vector_reserve(&core->columns, width, sizeof(pl_cg_column)) &&
           (core->matrix.offsets || pl_reserve_schur_width(core->schur, width));
}

/* Solves for the first panel, with the settings in core->columns, and writes the second. */
static purelin_status run_cg(pl_iterative_core *core, bool uses_preconditioner_norm,
                             size_t max_iterations, purelin_error *error)
{
    pl_cg_system system = {.size = core->matrix.size,
                           .width = core->width,
                           .multiply = multiply_core,
                           .inverse_diagonal = core->inverse_diagonal,
                           .context = core,
                           .uses_preconditioner_norm = uses_preconditioner_norm,
                           .max_iterations = max_iterations,
                           .threads = core->schur->system.threads,
                           .progress = core->schur->system.progress,
                           .work = &core->cg_work};
    pl_cg_column *columns = core->columns.data;
    for (size_t c = 0; c < core->width; c++)
        columns[c].min_eigenvalue = core->min_eigenvalue;
    purelin_status status = pl_solve_by_cg(
        &system, core->panels.data, core->panels.data + system.size * system.width, columns, error);
    for (size_t c = 0; !status && c < core->width; c++) {
        if (columns[c].state == PL_CG_UNFINISHED)
            return PL_FAIL(error, PURELIN_UNSOLVED,
                           "conjugate gradients on %zu levels of the factors did not converge in "
                           "%zu iterations: the levels are too weakly connected",
                           system.size, max_iterations);
        if (columns[c].min_eigenvalue > 0 &&
            (core->min_eigenvalue == 0 || columns[c].min_eigenvalue < core->min_eigenvalue))
            core->min_eigenvalue = columns[c].min_eigenvalue;
    }
    return status;
}

/* Adds the energies of the deflated part and of the last solve. The shift's share of the latter is
 * that of a null vector, so it does not count. `work` is a panel. */
static void add_energies(const pl_iterative_core *core, const double *solution,
                         const double *coefficients, double *work, double *energies)
{
    size_t size = core->matrix.size, width = core->width;
    const pl_cg_column *columns = core->columns.data;
    memset(work, 0, size * width * sizeof *work);
    pl_add_component_shift(&core->components, solution, work, width, core->component_sums.data);
    for (size_t c = 0; c < width; c++) {
        double energy = columns[c].norm * columns[c].norm;
        for (size_t j = 0; j < size; j++)
            energy -= solution[j * width + c] * work[j * width + c];
        energies[c] += fabs(energy) + columns[c].error * columns[c].error;
        for (size_t k = 0; k < core->deflation.count; k++)
            energies[c] += coefficients[k * width + c] * coefficients[k * width + c];
    }
}

purelin_status pl_solve_iterative_core(pl_iterative_core *core, double *panel, size_t width,
                                       pl_core_tolerance tolerance, double *energies,
                                       purelin_error *error)
{
    size_t size = core->matrix.size;
    if (!size)
        return PURELIN_OK;
    if (!reserve_workspace(core, width, 2))
        return PL_NO_MEMORY(error);
    double *rhs = core->panels.data, *solution = rhs + size * width;
    pl_cg_column *columns = core->columns.data;
    for (size_t c = 0; c < width; c++)
        columns[c] = (pl_cg_column){.tolerance = tolerance.absolute ? tolerance.absolute[c] : 0,
                                    .relative_tolerance = tolerance.relative};
    for (size_t j = 0; j < size; j++)
        memcpy(rhs + j * width, panel + core->matrix.levels[j] * width, width * sizeof *rhs);
    const pl_deflation *deflation = &core->deflation;
    double *coefficients = clear_coefficients(core, 1);
    pl_add_coefficients(deflation, 1, deflation->basis, rhs, width, coefficients);
    pl_add_combination(deflation, -1, deflation->images, coefficients, width, rhs);
    purelin_status status = run_cg(core, false, PL_MAX_CORE_ITERATIONS, error);
    if (status)
        return status;
    add_energies(core, solution, coefficients, rhs, energies);
    pl_add_coefficients(deflation, -1, deflation->images, solution, width, coefficients);
    pl_add_combination(deflation, 1, deflation->basis, coefficients, width, solution);
    for (size_t j = 0; j < size; j++)
        memcpy(panel + core->matrix.levels[j] * width, solution + j * width, width * sizeof *panel);
    return PURELIN_OK;
}

/* ---- Probes ---- */

/* The greatest norm in M of the probes' columns, and which column has it. */
static double find_largest_probe(const pl_iterative_core *core, const double *probes,
                                 size_t *column)
{
    double max_square = 0;
    for (size_t c = 0; c < core->width; c++) {
        double square = 0;
        for (size_t j = 0; j < core->matrix.size; j++)
            square += probes[j * core->width + c] * core->matrix.diagonal[j] *
                      probes[j * core->width + c];
        if (!(square <= max_square)) {
            max_square = square;
            *column = c;
        }
    }
    return sqrt(max_square);
}

/* Removes from the probes what conjugate gradients resolve, and writes the norm that remains. */
static purelin_status reduce_probes(pl_iterative_core *core, double *probes, double noise,
                                    size_t max_iterations, double *norm, purelin_error *error)
{
    size_t count = core->matrix.size * core->width, column = 0;
    pl_cg_column *columns = core->columns.data;
    *norm = find_largest_probe(core, probes, &column);
    /* The first solve trusts its error bound. Later ones go on to the level of the noise, which
     * takes up to this many times its iterations. */
    constexpr size_t LATER_ITERATIONS = 3;
    for (bool is_first = true;; is_first = false) {
        for (size_t c = 0; c < core->width; c++)
            columns[c] = (pl_cg_column){.tolerance = is_first ? RESOLVED_NORM / 2 : 0,
                                        .rhs_noise = noise * *norm};
        multiply_core(core, probes, core->panels.data);
        purelin_status status =
            run_cg(core, true, (is_first ? 1 : LATER_ITERATIONS) * max_iterations, error);
        if (status)
            return status;
        for (size_t at = 0; at < count; at++)
            probes[at] -= core->panels.data[count + at];
        double previous_norm = *norm;
        *norm = find_largest_probe(core, probes, &column);
        if (*norm <= RESOLVED_NORM || (!is_first && !(*norm < previous_norm / 2)))
            return PURELIN_OK;
    }
}

/* Fixes one level for each clearly independent probe, by Gaussian elimination with complete
 * pivoting. Returns how many. The next probes find any null vector that is left. */
static size_t fix_null_levels(pl_iterative_core *core, double *probes, double initial_norm)
{
    constexpr double MIN_RELATIVE_NORM = 1e-2;
    size_t width = core->width, count = 0, column = 0;
    double *pivot_row = core->panels.data;
    for (; find_largest_probe(core, probes, &column) >= MIN_RELATIVE_NORM * initial_norm; count++) {
        size_t pivot = 0;
        double max_square = 0;
        for (size_t j = 0; j < core->matrix.size; j++) {
            double value = probes[j * width + column],
                   square = value * core->matrix.diagonal[j] * value;
            if (square > max_square) {
                max_square = square;
                pivot = j;
            }
        }
        core->inverse_diagonal[pivot] = 0;
        memcpy(pivot_row, probes + pivot * width, width * sizeof *probes);
        for (size_t j = 0; j < core->matrix.size; j++) {
            double multiplier = probes[j * width + column] / pivot_row[column];
            for (size_t c = 0; c < width; c++)
                probes[j * width + c] -= multiplier * pivot_row[c];
        }
    }
    return count;
}

purelin_status pl_probe_iterative_core(pl_iterative_core *core, size_t max_iterations,
                                       size_t max_null_count, purelin_error *error)
{
    constexpr size_t MAX_WIDTH = 32;
    /* With fewer than three factors without penalties, the components explain every null vector. */
    bool may_be_singular = core->components.unpenalized_count > 2;
    size_t size = core->matrix.size, width = LANES;
    uint64_t random_state = core->probed_null_count;
    while (size) {
        if (!reserve_workspace(core, width, 3))
            return PL_NO_MEMORY(error);
        double *probes = core->panels.data + 2 * size * width, norm = 0;
        for (size_t j = 0; j < size; j++)
            for (size_t c = 0; c < width; c++)
                probes[j * width + c] =
                    sqrt(core->inverse_diagonal[j]) * pl_draw_probe_value(&random_state);
        core->min_eigenvalue = 0;
        purelin_status status = reduce_probes(core, probes, may_be_singular ? PRODUCT_NOISE : 0,
                                              max_iterations, &norm, error);
        if (status || norm <= RESOLVED_NORM)
            return status;
        size_t count = may_be_singular && isfinite(norm) ? fix_null_levels(core, probes, norm) : 0;
        core->null_count += count;
        core->probed_null_count += count;
        if (!count || core->probed_null_count > max_null_count)
            return PL_FAIL(error, PURELIN_UNSOLVED,
                           "conjugate gradients cannot separate the effects of %zu levels of the "
                           "factors: the row weights or penalties that connect them are too small",
                           size);
        if (2 * count > width)
            width = pl_min(2 * width, MAX_WIDTH);
    }
    return PURELIN_OK;
}
