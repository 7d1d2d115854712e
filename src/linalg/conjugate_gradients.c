/* With z = M^-1 r and rho = r'z, an iteration is
 *
 *     alpha = rho / p'A p,   x += alpha p,   r -= alpha A p,   beta = rho+ / rho,   p = z + beta p
 *
 * Its coefficients are the factors of the Lanczos matrix, T = L diag(1 / alpha) L' with sqrt(beta)
 * below L's unit diagonal. For any mu below the eigenvalues, the error e satisfies
 *
 *     mu |e|_M^2 <= |e|_A^2 <= rho^2 / (mu |p|_M^2)
 *
 * which is a form of the Gauss-Radau bound that tolerates an inexact mu (Meurant and Tichy, 2019).
 */
#include "linalg/conjugate_gradients.h"

#include "runtime/threads.h"
#include "util/double_double.h"
#include "util/norm.h"

/* mu is this fraction of the least Ritz value, which may not have converged. */
constexpr double RITZ_MARGIN = 0.5;

/* A residual or a Rayleigh quotient below this, relative to |A|, is rounding error. */
constexpr double ROUNDING_LEVEL = 4 * PL_ROUNDOFF;

/* A vector update is limited by memory: an element takes as long as this many operations. */
constexpr double FLOPS_PER_ELEMENT = 30;

typedef struct {
    double alpha, beta;
} step_coefficients;

/* The scalar recurrences of one column. */
typedef struct {
    double rho;
    double pp, xp, xx;     /* inner products in M */
    double energy;         /* x'A x */
    double max_quotient;   /* of the directions' Rayleigh quotients */
    double min_eigenvalue; /* the last computed; later Ritz values are no larger */
} recurrence;

typedef struct {
    const pl_cg_system *system;
    double *x, *r, *p, *q; /* q holds A p, and then z if the preconditioner is a callback */
    double *alpha, *beta;  /* [width] */
    double *partial_sums;  /* [threads][sum_stride] */
    size_t threads, step, sum_stride;
    recurrence *recurrences;
    pl_vector history; /* step_coefficients[iteration][width] */
} iteration;

/* ---- Vector updates ---- */

typedef enum { DOT_P_Q, DOT_R_Q, UPDATE_R, UPDATE_R_DIAGONAL, UPDATE_P, UPDATE_P_DIAGONAL } update;

/* Updates the element `at`, in row i and column c, and returns its term of an inner product. */
[[gnu::always_inline]] static inline double update_element(const iteration *it,
                                                           const double *diagonal, update kind,
                                                           size_t at, size_t i, size_t c)
{
    if (kind == DOT_P_Q || kind == DOT_R_Q)
        return (kind == DOT_P_Q ? it->p[at] : it->r[at]) * it->q[at];
    if (kind == UPDATE_R || kind == UPDATE_R_DIAGONAL) {
        double r = it->r[at] -= it->alpha[c] * it->q[at];
        return kind == UPDATE_R ? 0 : r * diagonal[i] * r;
    }
    double p = it->p[at], z = kind == UPDATE_P ? it->q[at] : diagonal[i] * it->r[at];
    it->x[at] += it->alpha[c] * p;
    it->p[at] = z + it->beta[c] * p;
    return 0;
}

[[gnu::always_inline]] static inline void update_rows(iteration it, update kind, size_t first,
                                                      size_t end)
{
    size_t width = it.system->width;
    const double *diagonal = it.system->inverse_diagonal;
    double *sums = it.partial_sums + first / it.step * it.sum_stride;
    if (width == 1) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (size_t i = first; i < end; i++)
            sum += update_element(&it, diagonal, kind, i, i, 0);
        *sums = sum;
        return;
    }
    memset(sums, 0, width * sizeof *sums);
    for (size_t i = first; i < end; i++) {
#pragma omp simd
        for (size_t c = 0; c < width; c++) {
            double term = update_element(&it, diagonal, kind, i * width + c, i, c);
            if (kind == DOT_P_Q || kind == DOT_R_Q || kind == UPDATE_R_DIAGONAL)
                sums[c] += term;
        }
    }
}

typedef struct {
    const iteration *it;
    update kind;
} update_task;

PL_VECTORIZED static void update_range(const void *context, size_t first, size_t end)
{
    const update_task *task = context;
    switch (task->kind) {
    case DOT_P_Q:
        update_rows(*task->it, DOT_P_Q, first, end);
        break;
    case DOT_R_Q:
        update_rows(*task->it, DOT_R_Q, first, end);
        break;
    case UPDATE_R:
        update_rows(*task->it, UPDATE_R, first, end);
        break;
    case UPDATE_R_DIAGONAL:
        update_rows(*task->it, UPDATE_R_DIAGONAL, first, end);
        break;
    case UPDATE_P:
        update_rows(*task->it, UPDATE_P, first, end);
        break;
    case UPDATE_P_DIAGONAL:
        update_rows(*task->it, UPDATE_P_DIAGONAL, first, end);
        break;
    }
}

/* Leaves the columns' inner products in partial_sums[width]. */
static void update_panel(const iteration *it, update kind)
{
    size_t size = it->system->size;
    pl_parallel_for(update_range, &(update_task){it, kind}, size, it->step, it->threads);
    for (size_t range = 1; range * it->step < size; range++)
        for (size_t c = 0; c < it->system->width; c++)
            it->partial_sums[c] += it->partial_sums[range * it->sum_stride + c];
}

/* r -= alpha q, and leaves rho in partial_sums. */
static void update_residual(const iteration *it)
{
    const pl_cg_system *system = it->system;
    update_panel(it, system->precondition ? UPDATE_R : UPDATE_R_DIAGONAL);
    if (system->precondition) {
        system->precondition(system->context, it->r, it->q);
        update_panel(it, DOT_R_Q);
    }
}

/* ---- Ritz values ---- */

/* How many eigenvalues of column c's T are below `shift`, by the stationary qd transform. */
static size_t count_ritz_values(const iteration *it, size_t c, size_t order, double shift)
{
    const step_coefficients *steps = it->history.data;
    size_t count = 0;
    double offset = -shift;
    for (size_t j = 0; j < order; j++) {
        step_coefficients step = steps[j * it->system->width + c];
        double pivot = 1 + step.alpha * offset;
        count += pivot <= 0;
        offset = step.beta * offset / (pivot == 0 ? -PL_ROUNDOFF : pivot) - shift;
    }
    return count;
}

/* The Ritz value of this index, in increasing order, to about 1%. */
static double find_ritz_value(const iteration *it, size_t c, size_t order, size_t index)
{
    constexpr int BISECTIONS = 13;
    double quotient = it->recurrences[c].max_quotient;
    double low = quotient * 0x1p-60, high = quotient * 0x1p60;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = sqrt(low) * sqrt(high);
        *(count_ritz_values(it, c, order, middle) > index ? &high : &low) = middle;
    }
    return index ? high : low;
}

/* ---- Stopping ---- */

static void estimate_error(const iteration *it, const recurrence *state, pl_cg_column *column)
{
    double mu = column->eigenvalue_bound > 0 ? column->eigenvalue_bound
                                             : RITZ_MARGIN * state->min_eigenvalue;
    bool uses_m = it->system->uses_preconditioner_norm;
    column->norm = sqrt(uses_m ? state->xx : state->energy);
    column->error = state->rho == 0 ? 0
                    : isinf(mu)     ? INFINITY
                                    : state->rho / sqrt(state->pp) / (uses_m ? mu : sqrt(mu));
}

static bool meets_tolerance(const pl_cg_column *column)
{
    return column->error <= pl_fmax(column->tolerance, column->relative_tolerance * column->norm);
}

static void update_min_eigenvalue(const iteration *it, size_t c, pl_cg_column *column)
{
    recurrence *state = &it->recurrences[c];
    if (column->iterations)
        state->min_eigenvalue =
            pl_fmin(find_ritz_value(it, c, column->iterations, 0), state->min_eigenvalue);
    estimate_error(it, state, column);
}

static void update_state(const iteration *it, size_t c, pl_cg_column *column)
{
    const recurrence *state = &it->recurrences[c];
    /* The stale eigenvalue underestimates the error, so most iterations need no bisection. */
    estimate_error(it, state, column);
    if (meets_tolerance(column) || column->iterations == 1)
        update_min_eigenvalue(it, c, column);
    double rounding =
        ROUNDING_LEVEL * pl_fmax(state->max_quotient, column->max_eigenvalue) * sqrt(state->xx);
    if (meets_tolerance(column))
        column->state = PL_CG_CONVERGED;
    else if (!(sqrt(state->rho) > rounding + column->rhs_noise))
        column->state = PL_CG_STAGNATED;
}

static void finish_column(const iteration *it, size_t c, pl_cg_column *column)
{
    update_min_eigenvalue(it, c, column);
    size_t order = column->iterations;
    if (order) {
        column->min_eigenvalue = it->recurrences[c].min_eigenvalue;
        column->max_eigenvalue =
            pl_fmax(find_ritz_value(it, c, order, order - 1), column->max_eigenvalue);
    }
}

/* ---- The iteration ---- */

/* Sets alpha, which is 0 for a column that has stopped, from p'A p in partial_sums. */
static void choose_step_lengths(const iteration *it, pl_cg_column *columns)
{
    for (size_t c = 0; c < it->system->width; c++) {
        recurrence *state = &it->recurrences[c];
        it->alpha[c] = 0;
        if (columns[c].state != PL_CG_UNFINISHED)
            continue;
        double quotient = it->partial_sums[c] / state->pp;
        state->max_quotient = pl_fmax(quotient, state->max_quotient);
        if (quotient > ROUNDING_LEVEL * pl_fmax(state->max_quotient, columns[c].max_eigenvalue))
            it->alpha[c] = state->rho / it->partial_sums[c];
        else
            columns[c].state = PL_CG_STAGNATED;
    }
}

/* Sets beta from the new rho in partial_sums. Returns whether any column continues. */
static bool advance_recurrences(const iteration *it, step_coefficients *steps,
                                pl_cg_column *columns)
{
    bool continues = false;
    for (size_t c = 0; c < it->system->width; c++) {
        recurrence *state = &it->recurrences[c];
        it->beta[c] = 0;
        if (columns[c].state != PL_CG_UNFINISHED)
            continue;
        double alpha = it->alpha[c], rho = it->partial_sums[c], beta = rho / state->rho;
        steps[c] = (step_coefficients){alpha, it->beta[c] = beta};
        state->energy += alpha * state->rho;
        state->xx += alpha * (2 * state->xp + alpha * state->pp);
        state->xp = beta * (state->xp + alpha * state->pp);
        state->pp = rho + beta * beta * state->pp;
        state->rho = rho;
        columns[c].iterations++;
        update_state(it, c, &columns[c]);
        continues |= columns[c].state == PL_CG_UNFINISHED;
    }
    return continues;
}

static purelin_status iterate(iteration *it, pl_cg_column *columns, purelin_error *error)
{
    const pl_cg_system *system = it->system;
    size_t width = system->width;
    update direction_update = system->precondition ? UPDATE_P : UPDATE_P_DIAGONAL;
    bool continues = false;
    update_residual(it);
    for (size_t c = 0; c < width; c++) {
        double rho = it->partial_sums[c], known = columns[c].min_eigenvalue;
        it->recurrences[c] =
            (recurrence){.rho = rho, .pp = rho, .min_eigenvalue = known > 0 ? known : INFINITY};
        columns[c].state = PL_CG_UNFINISHED;
        columns[c].iterations = 0;
        update_state(it, c, &columns[c]);
        continues |= columns[c].state == PL_CG_UNFINISHED;
    }
    update_panel(it, direction_update);
    for (size_t i = 0; continues && i < system->max_iterations; i++) {
        if (!pl_poll_progress(system->progress))
            return PL_CANCELLED(error);
        if (!pl_vector_reserve(&it->history, (i + 1) * width, sizeof(step_coefficients)))
            return PL_NO_MEMORY(error);
        it->history.size += width * sizeof(step_coefficients);
        system->multiply(system->context, it->p, it->q);
        update_panel(it, DOT_P_Q);
        choose_step_lengths(it, columns);
        update_residual(it);
        continues =
            advance_recurrences(it, (step_coefficients *)it->history.data + i * width, columns);
        update_panel(it, direction_update);
    }
    for (size_t c = 0; c < width; c++)
        finish_column(it, c, &columns[c]);
    return PURELIN_OK;
}

purelin_status pl_solve_by_cg(const pl_cg_system *system, double *rhs, double *solution,
                              pl_cg_column *columns, purelin_error *error)
{
    size_t width = system->width, elements = system->size * width;
    size_t stride = pl_round_up(elements + 1, 8);
    pl_arena arena = {};
    iteration it = {.system = system, .x = solution, .r = rhs, .sum_stride = pl_round_up(width, 8)};
    it.threads = pl_threads_for(FLOPS_PER_ELEMENT * (double)elements, pl_max(system->threads, 1));
    it.step = pl_items_per_thread(pl_max(system->size, 1), it.threads);
    it.p = pl_buffer_reserve(system->work, 2, stride, 0);
    it.alpha = pl_arena_zeros(&arena, 1, width);
    it.beta = pl_arena_zeros(&arena, 1, width);
    it.partial_sums = pl_arena_zeros(&arena, it.threads, it.sum_stride);
    it.recurrences = pl_arena_calloc(&arena, width, sizeof *it.recurrences);
    purelin_status status = PURELIN_OK;
    if (!it.p || arena.failed) {
        status = PL_NO_MEMORY(error);
    } else {
        it.q = it.p + stride;
        memset(it.p, 0, 2 * stride * sizeof *it.p);
        memset(solution, 0, elements * sizeof *solution);
        status = iterate(&it, columns, error);
    }
    pl_vector_free(&it.history);
    pl_arena_free(&arena);
    return status;
}
