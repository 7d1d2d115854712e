/* The minimum-norm solution. With dependent inputs X_d = X_b C, all weights (u - C z, z) predict as
 * the basic solution u does. Their norm is minimal at (I + C'C) z = C'u; then x = u - C z also has
 * (I + C C') x = u. The smaller system, of order p, is solved by QR in O(m p^2) flops, and refined
 * in double-double since C may be badly scaled. The last step enters the error estimate. */
#include "runtime/blas.h"
#include "solve/export_solution.h"

constexpr int MAX_STEPS = 12;
constexpr double STEP_TOLERANCE = 1e-24;

/* G is C or its transpose, over the basis inputs that some dependent one involves. */
typedef struct {
    pl_dd *g; /* column-major */
    size_t rows, columns;
    bool transposed;
    size_t *involved;
    pl_triangle factor; /* of I + G'G */
    pl_dd *x, *other, *p, *q;
    double *step;
} projection;

static size_t list_involved(const pl_solution *solution, size_t *involved)
{
    size_t count = 0;
    for (size_t i = 0; i < solution->rank; i++) {
        size_t p = solution->k;
        while (p < solution->rhs_count && pl_get_coefficients(solution, p)[i].high == 0)
            p++;
        if (p < solution->rhs_count)
            involved[count++] = i;
    }
    return count;
}

static bool build_projection(pl_arena *arena, const pl_solution *solution, projection *system)
{
    size_t dependent = solution->varying - solution->rank,
           *involved = pl_arena_calloc(arena, solution->rank, sizeof *involved);
    size_t count = involved ? list_involved(solution, involved) : 0;
    size_t rows = pl_max(count, dependent), columns = pl_min(count, dependent),
           stride = rows + columns;
    pl_dd *g = pl_arena_calloc(arena, rows * columns, sizeof *g);
    double *factor = pl_arena_zeros(arena, columns, stride);
    *system = (projection){.g = g,
                           .rows = rows,
                           .columns = columns,
                           .transposed = dependent > count,
                           .involved = involved,
                           .factor = {factor, columns, stride},
                           .x = pl_arena_calloc(arena, columns, sizeof *g),
                           .other = pl_arena_calloc(arena, rows, sizeof *g),
                           .p = pl_arena_calloc(arena, rows, sizeof *g),
                           .q = pl_arena_calloc(arena, columns, sizeof *g),
                           .step = pl_arena_zeros(arena, pl_factor_qr_work(columns, 0), 1)};
    if (arena->failed)
        return false;
    for (size_t d = 0; d < dependent; d++)
        for (size_t b = 0; b < count; b++) {
            size_t p = solution->k + d, row = system->transposed ? d : b,
                   column = system->transposed ? b : d;
            double units =
                pl_get_input_scale(solution, involved[b]) / pl_get_rhs_scale(solution, p);
            g[column * rows + row] =
                pl_dd_scale(pl_get_coefficients(solution, p)[involved[b]], units);
            factor[column * stride + row] = g[column * rows + row].high;
        }
    for (size_t j = 0; j < columns; j++)
        factor[j * stride + rows + j] = 1;
    return true;
}

/* Solves q + G' other - x = 0, with other = p - G x. Returns |last step| / |first step|. */
static double solve_projection(projection *system)
{
    size_t rows = system->rows, columns = system->columns;
    memset(system->x, 0, columns * sizeof(pl_dd));
    memcpy(system->other, system->p, rows * sizeof(pl_dd));
    double first = 0, last = INFINITY;
    for (int iteration = 0; iteration < MAX_STEPS; iteration++) {
        for (size_t j = 0; j < columns; j++) {
            pl_dd gradient = pl_dd_subtract(system->q[j], system->x[j]);
            for (size_t i = 0; i < rows; i++)
                gradient = pl_dd_add_product(gradient, system->g[j * rows + i], system->other[i]);
            system->step[j] = gradient.high;
        }
        pl_solve_triangular(system->factor, PL_TRSV_TRANSPOSED, system->step, 1, columns);
        double length = pl_norm(system->step, columns, 1);
        first = iteration ? first : length;
        if (length <= STEP_TOLERANCE * first || !(length < last))
            return first > 0 ? length / first : length;
        last = length;
        pl_solve_triangular(system->factor, PL_TRSV, system->step, 1, columns);
        for (size_t j = 0; j < columns; j++) {
            system->x[j] = pl_dd_add(system->x[j], pl_dd_of(system->step[j]));
            for (size_t i = 0; i < rows; i++)
                system->other[i] = pl_dd_subtract_product(system->other[i], system->g[j * rows + i],
                                                          pl_dd_of(system->step[j]));
        }
    }
    return last / first;
}

static double minimize_output_norm(projection *system, pl_dd *basis, pl_dd *dependent)
{
    size_t count = system->transposed ? system->columns : system->rows;
    for (size_t b = 0; b < count; b++)
        (system->transposed ? system->q : system->p)[b] = basis[system->involved[b]];
    double relative_error = solve_projection(system);
    for (size_t b = 0; b < count; b++)
        basis[system->involved[b]] = (system->transposed ? system->x : system->other)[b];
    for (size_t d = 0; d < system->rows + system->columns - count; d++)
        dependent[d] = system->transposed ? pl_dd_scale(system->other[d], -1) : system->x[d];
    return relative_error;
}

purelin_status pl_minimize_norm(pl_solution *solution, pl_dd *weights, purelin_error *error)
{
    projection system;
    if (!build_projection(&solution->arena, solution, &system))
        return PL_NO_MEMORY(error);
    pl_blas_enter(pl_blas_threads(system.rows, system.columns, system.columns,
                                  solution->problem->execution.threads));
    pl_factor_qr(system.factor.data, system.factor.stride, system.factor.stride, system.columns, 0,
                 system.step);
    double max_error = 0;
    for (size_t c = 0; c < solution->k; c++) {
        pl_dd *basis = weights + c * solution->varying;
        max_error = fmax(max_error, minimize_output_norm(&system, basis, basis + solution->rank));
    }
    solution->null_error += max_error;
    pl_blas_leave();
    return PURELIN_OK;
}
