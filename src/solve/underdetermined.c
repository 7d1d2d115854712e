/* The dual form, for more inputs than rows. The minimum-norm weights lie in the row space of F:
 *
 *     w = F' c,   (F F' + ridge I) c = y
 *
 * Cholesky solves that in q^2 m flops for q rows, unless they are nearly dependent. One correction
 * from the residual reduces the error from u cond(F)^2 to u cond(F). */
#include <cblas.h>
#include <lapacke.h>

#include "runtime/blas.h"
#include "runtime/threads.h"
#include "solve/dual.h"
#include "solve/export_solution.h"

/* From this width on, refining a ridge system in the dual is cheaper than the primal methods. */
constexpr size_t MIN_REFINED_INPUTS = 256;
constexpr size_t OUTPUT_BLOCK = 24;
constexpr size_t FLOPS_PER_WEIGHT = 48; /* the cost of storing and finishing one */

/* A solve with a smaller estimated error is not corrected. */
constexpr double MIN_CORRECTED_ERROR = 1e-12;

PL_VECTORIZED static size_t count_constants(const pl_problem *problem)
{
    size_t count = 0, m = problem->m;
#pragma omp simd reduction(+ : count)
    for (size_t j = 0; j < m; j++)
        count += problem->norms[j] <= problem->tolerances[j];
    return count;
}

purelin_status pl_clear_constants(pl_problem *problem, purelin_error *error)
{
    if (!pl_is_underdetermined(problem) || !count_constants(problem))
        return PURELIN_OK;
    bool penalized = pl_is_penalized(problem->options);
    problem->constants = pl_arena_calloc(&problem->arena, problem->m, sizeof(bool));
    if (!problem->constants)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < problem->m; j++) {
        problem->constants[j] =
            pl_is_constant(problem, j) && (problem->norms[j] == 0 || !penalized);
        for (size_t i = 0;
             problem->constants[j] && problem->norms[j] > 0 && i < problem->moments->row_count; i++)
            pl_get_row(problem->moments, i)[j] = 0;
    }
    return PURELIN_OK;
}

/* w += F' r. The first step starts from zero, and the last one finishes the outputs. */
typedef struct {
    const pl_dual *system;
    bool first, last;
} update_task;

static void update_columns(const void *context, size_t first, size_t end)
{
    const pl_dual *system = ((const update_task *)context)->system;
    for (size_t c = 0; ((const update_task *)context)->first && c < system->k; c++)
        memset(system->w + c * system->m + first, 0, (end - first) * sizeof(double));
    pl_get_kernel()->add_combinations(pl_get_columns(system->moments, first, end), system->r,
                                      system->k, system->w + first, system->m);
}

/* A few outputs at a time, which stay in cache until they are finished. */
static void update_outputs(const void *context, size_t first, size_t end)
{
    const update_task *task = context;
    const pl_dual *system = task->system;
    size_t m = system->m;
    /* Weights that are copied to the model at once can reuse one block of the buffer. */
    bool reuses_buffer = task->first && task->last && system->w != system->model->weights;
    for (size_t block = first; block < end; block += OUTPUT_BLOCK) {
        size_t count = pl_min(end - block, OUTPUT_BLOCK);
        double *w = system->w + (reuses_buffer ? first : block) * m;
        if (task->first)
            memset(w, 0, count * m * sizeof *w);
        pl_get_kernel()->add_combinations(pl_get_columns(system->moments, 0, m),
                                          system->r + block * system->q, count, w, m);
        for (size_t c = 0; task->last && c < count; c++)
            pl_finish_dual_output(system, block + c, w + c * m);
    }
}

static void update_weights(update_task task)
{
    const pl_dual *system = task.system;
    size_t q = system->q, m = system->m, k = system->k,
           max_threads = system->problem->execution.threads,
           threads = pl_threads_for_shared_data(
               (double)(2 * q + FLOPS_PER_WEIGHT) * (double)(m * k), max_threads);
    for (size_t i = 0; i < k * q; i++)
        system->c[i] += system->r[i];
    if (k >= threads * OUTPUT_BLOCK / 2 && k > PL_PAD) {
        pl_parallel_for(update_outputs, &task, k, 0, threads);
        return;
    }
    pl_parallel_for(update_columns, &task, m, 0,
                    pl_max(pl_get_row_threads(q, m, max_threads), threads));
    for (size_t c = 0; task.last && c < k; c++)
        pl_finish_dual_output(system, c, system->w + c * m);
}

/* r = (F F' + ridge)^-1 (y - ridge c - F w). */
static void find_correction(const pl_dual *system)
{
    size_t q = system->q, m = system->m, k = system->k;
    int stride = (int)pl_get_row_stride(system->moments);
    const double *f = system->moments->rows.data;
    for (size_t i = 0; i < k * q; i++)
        system->r[i] = system->y[i] - system->ridge * system->c[i];
    pl_blas_enter(pl_blas_threads(q, 2 * (m + q), k, system->problem->execution.threads));
    if (k == 1)
        cblas_dgemv(CblasColMajor, CblasTrans, (int)m, (int)q, -1, f, stride, system->w, 1, 1,
                    system->r, 1);
    else
        cblas_dgemm(CblasColMajor, CblasTrans, CblasNoTrans, (int)q, (int)k, (int)m, -1, f, stride,
                    system->w, (int)m, 1, system->r, (int)q);
    pl_solve_triangular(system->factor, PL_TRSV_TRANSPOSED, system->r, k, q);
    pl_solve_triangular(system->factor, PL_TRSV, system->r, k, q);
    pl_blas_leave();
}

static bool is_accurate(const pl_dual *system)
{
    /* Without a ridge, the rows must be independent beyond the inputs' tolerances. */
    if (system->ridge == 0 &&
        system->sigma.min <= 2 * pl_norm(system->problem->tolerances, system->m, 1))
        return false;
    for (size_t c = 0; c < system->k; c++)
        if (!(system->errors[c] <= PL_WEIGHT_TOLERANCE))
            return false;
    return true;
}

static purelin_status solve_by_cholesky(pl_dual *system, purelin_error *error)
{
    pl_problem *problem = system->problem;
    size_t q = system->q, k = system->k;
    purelin_status status = pl_copy_row_products(problem, system->arena, k, &system->factor, error);
    if (status)
        return status;
    pl_triangle factor = system->factor;
    double *rhs = factor.data + q * factor.stride;
    for (size_t i = 0; i < q; i++)
        factor.data[i * factor.stride + i] += system->ridge;
    for (size_t c = 0; c < k; c++)
        memcpy(rhs + c * factor.stride, system->y + c * q, q * sizeof *rhs);
    if (!pl_square_in_range(factor.data[0]) ||
        !pl_solve_positive_definite((pl_system){factor, rhs, k, problem->execution.threads},
                                    system->arena))
        return system->arena->failed ? PL_NO_MEMORY(error) : PURELIN_UNSOLVED;
    system->sigma = pl_estimate_singular_range(factor, system->r, problem->execution.threads);
    double condition = system->sigma.max / system->sigma.min,
           contraction = system->solve_error = PL_ROUNDING * condition * condition;
    for (size_t c = 0; c < k; c++)
        memcpy(system->r + c * q, rhs + c * factor.stride, q * sizeof *rhs);
    bool corrects = contraction > MIN_CORRECTED_ERROR;
    update_weights((update_task){system, true, !corrects});
    if (corrects) {
        find_correction(system);
        system->solve_error *= contraction;
        update_weights((update_task){system, false, true});
    }
    return contraction < 1 && is_accurate(system) ? PURELIN_OK : PURELIN_UNSOLVED;
}

static void export_outputs(const pl_dual *system, bool by_qr, purelin_model *model)
{
    for (size_t c = 0; c < system->k; c++) {
        size_t output = system->outputs[c];
        double residual = system->moments->residual_norms[output];
        if (system->ridge > 0)
            residual = pl_hypot(residual, system->ridge *
                                              pl_norm(system->c + c * system->q, system->q, 1) /
                                              pl_get_target_scale(system, c));
        pl_export_loss(system->problem, output, residual, PL_ROUNDOFF * system->term_norms[c], 0,
                       model);
        system->problem->stale_losses[output] |= by_qr; /* refinement has moved the weights */
        pl_record_weight_error(model, system->errors[c]);
    }
    model->report.condition = fmax(model->report.condition, system->sigma.max / system->sigma.min);
    model->report.solver = by_qr ? "dual-qr" : "dual-cholesky";
}

purelin_status pl_solve_dual(pl_solution *solution, const pl_method_chain *chain,
                             purelin_model *model, purelin_error *error)
{
    pl_problem *problem = solution->problem;
    size_t q = problem->moments->row_count, m = problem->m, k = solution->k;
    pl_arena *arena = &solution->arena;
    pl_dual system = {
        .problem = problem,
        .moments = problem->moments,
        .model = model,
        .outputs = solution->outputs,
        .q = q,
        .m = m,
        .k = k,
        .ridge = solution->ridge,
        .arena = arena,
        .y = pl_arena_doubles(arena, k, q),
        .c = pl_arena_zeros(arena, k, q),
        .r = pl_arena_zeros(arena, k, q),
        .w = k == problem->k ? model->weights : pl_arena_doubles(arena, k, m),
        .errors = pl_arena_zeros(arena, k, 1),
        .term_norms = pl_arena_zeros(arena, k, 1),
        .power_rounding = problem->power_count ? pl_norm(problem->power_errors, m, 1) : 0,
        .max_norm = pl_max_distance(problem->norms, m, 0),
        .max_offset = pl_max_distance(problem->moments->mean, m, 0) / problem->unit_sd};
    if (arena->failed)
        return PL_NO_MEMORY(error);
    for (size_t c = 0; c < k; c++) {
        double scale = pl_get_target_scale(&system, c);
        for (size_t i = 0; i < q; i++)
            system.y[c * q + i] = pl_get_row(system.moments, i)[m + solution->outputs[c]] * scale;
    }

    purelin_status status = PURELIN_UNSOLVED;
    const pl_method *method = chain->methods;
    for (; status == PURELIN_UNSOLVED && pl_is_dual(*method); method++) {
        if (*method == PL_DUAL_CHOLESKY)
            status = solve_by_cholesky(&system, error);
        else if (solution->ridge > 0 && m >= MIN_REFINED_INPUTS)
            status = pl_solve_dual_by_qr(&system, error);
    }
    if (status)
        return status;
    export_outputs(&system, method[-1] == PL_DUAL_QR, model);
    bool is_hidden =
        solution->ridge > 0 &&
        !(system.sigma.min > 2 * (sqrt(solution->ridge) + pl_norm(problem->tolerances, m, 1)) +
                                 PL_GRAM_NOISE * system.sigma.max);
    solution->rank = is_hidden ? SIZE_MAX : q;
    return PURELIN_OK;
}

/* With each input in units of its tolerance, a singular value above sqrt(m), which bounds sum |v_j|
 * for a unit vector v, is not null. */
static purelin_status count_singular_values(const pl_problem *problem, pl_arena *arena,
                                            size_t *rank, purelin_error *error)
{
    constexpr size_t BLOCK = 64;
    size_t q = problem->moments->row_count, m = problem->m, work_size = BLOCK * (2 * q + BLOCK) + m;
    double *transpose = pl_arena_doubles(arena, q, m), *sigma = pl_arena_doubles(arena, q, 1),
           *work = pl_arena_doubles(arena, work_size, 1);
    if (arena->failed)
        return PL_NO_MEMORY(error);
    /* The rounding of an input cannot be told apart among its powers here. */
    const double *tolerances = problem->power_count ? problem->noise : problem->tolerances;
    for (size_t i = 0; i < q; i++)
        for (size_t j = 0; j < m; j++)
            transpose[i * m + j] =
                pl_is_constant(problem, j) ? 0 : pl_get_row(problem->moments, i)[j] / tolerances[j];
    pl_blas_enter(pl_blas_threads(q, q, m, problem->execution.threads));
    int failed = LAPACKE_dgesvd_work(LAPACK_COL_MAJOR, 'N', 'N', (int)m, (int)q, transpose, (int)m,
                                     sigma, nullptr, 1, nullptr, 1, work, (int)work_size);
    pl_blas_leave();
    if (failed)
        return PL_FAIL(error, PURELIN_UNSOLVED, "the SVD did not converge");
    for (*rank = q; *rank && sigma[*rank - 1] <= sqrt((double)m);)
        --*rank;
    return PURELIN_OK;
}

/* A ridge hides this rank. Cholesky of F F' usually proves it full, which avoids the SVD. */
purelin_status pl_find_dual_rank(pl_problem *problem, size_t *rank, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_triangle factor;
    purelin_status status = pl_copy_row_products(problem, &arena, 1, &factor, error);
    if (status)
        return status;
    size_t q = *rank = factor.size, threads = problem->execution.threads;
    double *work = factor.data + q * factor.stride;
    if (pl_square_in_range(factor.data[0]) &&
        pl_solve_positive_definite((pl_system){factor, work, 0, threads}, &arena)) {
        pl_singular_range sigma = pl_estimate_singular_range(factor, work, threads);
        if (sigma.min > 2 * pl_norm(problem->tolerances, problem->m, 1) +
                            PL_GRAM_NOISE * sqrt((double)q) * sigma.max)
            return PURELIN_OK;
    }
    return count_singular_values(problem, &arena, rank, error);
}
