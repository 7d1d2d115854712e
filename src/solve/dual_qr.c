/* An underdetermined ridge system that is too ill-conditioned for F F'. (w, sqrt(ridge) c) is the
 * minimum-norm solution of [F sqrt(ridge) I] x = y. Pivoted QR of the transpose finds it in 2 q^2 m
 * flops, and sorting its rows by decreasing norm keeps small inputs accurate. With Q2 the first m
 * rows of the columns of Q past the first q, Q2 Q2' = ridge (F'F + ridge I)^-1, which preconditions
 * iterative refinement. That converges while |F| / sqrt(ridge) < 1e15. */
#include <lapacke.h>
#include <stdlib.h>

#include "runtime/blas.h"
#include "solve/dual.h"
#include "solve/refine.h"

constexpr int MAX_PASSES = 16;
constexpr double MAX_TERM = 1e140;       /* a pass that fails on larger terms has overflowed */
constexpr double STEP_TOLERANCE = 1e-13; /* relative; ends refinement */

typedef struct {
    double norm;
    size_t index;
} sorted_row;

static int compare_decreasing_norm(const void *a, const void *b)
{
    const sorted_row *left = a, *right = b;
    return left->norm != right->norm ? (left->norm < right->norm) - (left->norm > right->norm)
                                     : (left->index > right->index) - (left->index < right->index);
}

typedef struct {
    pl_dual *system;
    size_t height, work_size;
    sorted_row *rows; /* each row's input, or m plus its row of F */
    int *pivots;
    double *reflectors, *taus, *work;
    double *x; /* [k][height] */
} dual_qr;

static void enter_blas(const pl_dual *system)
{
    pl_blas_enter(pl_blas_threads(system->q, system->q + system->k, system->m,
                                  system->problem->execution.threads));
}

/* x = Q x, or Q'x if `transpose` is 'T'. */
static void apply_q(const dual_qr *qr, char transpose)
{
    int height = (int)qr->height;
    LAPACKE_dormqr_work(LAPACK_COL_MAJOR, 'L', transpose, height, (int)qr->system->k,
                        (int)qr->system->q, qr->reflectors, height, qr->taus, qr->x, height,
                        qr->work, (int)qr->work_size);
}

static void factor_transpose(const dual_qr *qr)
{
    pl_dual *system = qr->system;
    size_t q = system->q, m = system->m, height = qr->height;
    double root = sqrt(system->ridge);
    for (size_t j = 0; j < height; j++)
        qr->rows[j] = (sorted_row){j < m ? system->problem->norms[j] : root, j};
    qsort(qr->rows, height, sizeof *qr->rows, compare_decreasing_norm);
    for (size_t i = 0; i < q; i++)
        for (size_t j = 0; j < height; j++) {
            size_t index = qr->rows[j].index;
            qr->reflectors[i * height + j] = index < m ? pl_get_row(system->moments, i)[index]
                                             : index == m + i ? root
                                                              : 0;
        }
    LAPACKE_dgeqp3_work(LAPACK_COL_MAJOR, (int)height, (int)q, qr->reflectors, (int)height,
                        qr->pivots, qr->taus, qr->work, (int)qr->work_size);
    system->factor = (pl_triangle){qr->reflectors, q, height};
    system->sigma = pl_estimate_singular_range(system->factor, qr->work, 1);
    system->solve_error = 0;
}

static void solve_factored(const dual_qr *qr)
{
    const pl_dual *system = qr->system;
    size_t q = system->q, m = system->m, k = system->k, height = qr->height;
    for (size_t c = 0; c < k; c++)
        for (size_t i = 0; i < q; i++)
            qr->x[c * height + i] = system->y[c * q + (size_t)qr->pivots[i] - 1];
    pl_solve_triangular(system->factor, PL_TRSV_TRANSPOSED, qr->x, k, height);
    apply_q(qr, 'N');
    for (size_t c = 0; c < k; c++) {
        for (size_t j = 0; j < height; j++) {
            size_t index = qr->rows[j].index;
            if (index < m)
                system->w[c * m + index] = qr->x[c * height + j];
            else
                system->c[c * q + index - m] = qr->x[c * height + j] / sqrt(system->ridge);
        }
        pl_finish_dual_output(system, c, system->w + c * m);
    }
}

/* Leaves in x the step (F'F + ridge)^-1 g for each output's gradient g. */
static void find_steps(const dual_qr *qr, const pl_residual_pass *pass)
{
    const pl_dual *system = qr->system;
    size_t m = system->m, height = qr->height;
    double ridge = system->ridge;
    memset(qr->x, 0, system->k * height * sizeof *qr->x);
    for (size_t c = 0; c < system->k; c++) {
        const pl_dd *sums = pass->sums + c * (m + 2), *w = pass->coefficients + c * (m + 1);
        for (size_t j = 0; j < height; j++) {
            size_t input = qr->rows[j].index;
            if (input >= m)
                continue;
            pl_dd gradient =
                pl_dd_subtract_product(sums[input], pl_get_mean(system->moments, input), sums[m]);
            qr->x[c * height + j] =
                pl_dd_subtract_product(gradient, w[input], pl_dd_of(ridge)).high / ridge;
        }
    }
    enter_blas(system);
    apply_q(qr, 'T');
    for (size_t c = 0; c < system->k; c++)
        memset(qr->x + c * height, 0, system->q * sizeof *qr->x);
    apply_q(qr, 'N');
    pl_blas_leave();
}

/* Updates one output in the model, and returns the step's relative size. */
static double apply_step(const dual_qr *qr, const pl_residual_pass *pass, size_t c)
{
    const pl_dual *system = qr->system;
    const pl_problem *problem = system->problem;
    size_t m = system->m, output = system->outputs[c];
    pl_dd *w = pass->coefficients + c * (m + 1);
    if (!problem->options->no_bias)
        w[m] = pl_dd_add(w[m], pl_dd_divide(pass->sums[c * (m + 2) + m], system->moments->weight));
    double step_norm = 0, weight_norm = 0;
    for (size_t j = 0; j < qr->height; j++) {
        size_t input = qr->rows[j].index;
        if (input >= m || problem->norms[input] == 0)
            continue;
        pl_dd step = pl_dd_of(qr->x[c * qr->height + j]);
        w[input] = pl_dd_add(w[input], step);
        w[m] = pl_dd_subtract_product(w[m], pl_get_mean(system->moments, input), step);
        step_norm = pl_hypot(step_norm, step.high * problem->norms[input]);
        weight_norm = pl_hypot(weight_norm, w[input].high * problem->norms[input]);
        system->model->weights[output * m + input] = w[input].high;
    }
    system->model->bias[output] = w[m].high;
    return step_norm == 0 ? 0 : step_norm / pl_fmax(weight_norm, problem->norms[m + output]);
}

static purelin_status refine_weights(const dual_qr *qr, purelin_error *error)
{
    pl_dual *system = qr->system;
    const pl_problem *problem = system->problem;
    size_t m = system->m, k = system->k;
    pl_residual_pass pass = pl_allocate_residual_pass(system->arena, problem, m, k);
    if (system->arena->failed)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < m + problem->k; j++)
        pass.scale[j] = 1;
    for (size_t j = 0; j < m; j++)
        pass.basis[j] = j;
    for (size_t c = 0; c < k; c++) {
        size_t output = system->outputs[c];
        pass.targets[c] = m + output;
        for (size_t j = 0; j <= m; j++)
            pass.coefficients[c * (m + 1) + j] = pl_dd_of(
                j < m ? system->model->weights[output * m + j] : system->model->bias[output]);
    }
    for (int iteration = 0; iteration < MAX_PASSES; iteration++) {
        purelin_status status = pl_run_residual_pass(problem, &pass, k, false, error);
        double weight_norm = status ? pl_norm((double *)pass.coefficients, 2 * k * (m + 1), 1) : 0;
        if (status == PURELIN_BAD_DATA && !(weight_norm * system->max_norm < MAX_TERM))
            break;
        if (status)
            return status;
        find_steps(qr, &pass);
        bool converged = true;
        for (size_t c = 0; c < k; c++) {
            system->errors[c] = apply_step(qr, &pass, c);
            converged &= system->errors[c] <= STEP_TOLERANCE;
            if (!(system->errors[c] < 1 / PL_ROUNDOFF))
                iteration = MAX_PASSES; /* it diverges */
        }
        if (converged)
            return PURELIN_OK;
    }
    return PL_FAIL(
        error, PURELIN_UNSOLVED,
        "ridge = %g is too small for these %zu inputs: the rows are dependent, or nearly "
        "so, and the weights would keep fewer than 10 digits; use a larger ridge, or 0",
        system->ridge, m);
}

purelin_status pl_solve_dual_by_qr(pl_dual *system, purelin_error *error)
{
    constexpr size_t BLOCK = 64;
    size_t q = system->q, height = system->m + q, work_size = BLOCK * (q + system->k + 2 * BLOCK);
    pl_arena *arena = system->arena;
    dual_qr qr = {.system = system,
                  .height = height,
                  .work_size = work_size,
                  .rows = pl_arena_calloc(arena, height, sizeof(sorted_row)),
                  .pivots = pl_arena_calloc(arena, q, sizeof(int)),
                  .reflectors = pl_arena_doubles(arena, q, height),
                  .taus = pl_arena_doubles(arena, q, 1),
                  .work = pl_arena_doubles(arena, work_size, 1),
                  .x = pl_arena_zeros(arena, system->k, height)};
    if (arena->failed)
        return PL_NO_MEMORY(error);
    enter_blas(system);
    factor_transpose(&qr);
    solve_factored(&qr);
    pl_blas_leave();
    return system->problem->reader ? refine_weights(&qr, error) : PURELIN_OK;
}
