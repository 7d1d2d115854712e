#include "online/reduced_problem.h"

#include <cblas.h>
#include <float.h>
#include <lapacke.h>

#include "runtime/blas.h"

/* The epochs that a rule needs grow with the condition number of X'X. Past these limits they
 * reach many thousands, so the inputs are decorrelated as well as scaled. */
constexpr double MAX_CONDITION = 200;
constexpr double MAX_BATCH_CONDITION = 2000;
/* The fraction of the targets' squares below which a loss is rounding: errors of some 500 ulps. */
constexpr double NOISE_FRACTION = 1e-26;

static double square(double value)
{
    return value * value;
}

/* Columns of mean 0, if there is a bias, and of mean square 1. A constant one becomes zeros. */
static void standardize(pl_reduced_problem *reduced, const pl_problem *problem)
{
    size_t m = problem->m;
    double *scale = pl_arena_zeros(&reduced->arena, m, 1),
           sqrt_weight = sqrt(problem->moments->weight.high);
    for (size_t j = 0; scale && j < m; j++)
        if (!pl_is_constant(problem, j))
            scale[j] = sqrt_weight / problem->norms[j];
    reduced->frame.scale = scale;
    reduced->frame.shift = problem->moments->mean;
}

static void copy_rows(pl_reduced_problem *reduced, const pl_problem *problem)
{
    const pl_moments *moments = problem->moments;
    const pl_frame *frame = &reduced->frame;
    size_t m = problem->m, stride = pl_weight_stride(m), last = moments->row_count;
    for (size_t i = 0; i < last; i++) {
        for (size_t j = 0; j < m; j++)
            reduced->x[i * stride + j] =
                pl_get_row(moments, i)[j] * (frame->scale ? frame->scale[j] : 1);
        for (size_t c = 0; c < problem->k; c++)
            reduced->y[c * reduced->rows + i] = pl_get_row(moments, i)[m + c];
    }
    /* Without a bias the means are zeros, and so is their row. */
    double sqrt_weight = problem->options->no_bias ? 0 : sqrt(moments->weight.high);
    reduced->x[last * stride + m] = sqrt_weight;
    if (problem->options->rate == 0)
        return; /* the frame is centred */
    for (size_t j = 0; j < m; j++)
        reduced->x[last * stride + j] = sqrt_weight * moments->mean[j];
    for (size_t c = 0; c < problem->k; c++)
        reduced->y[c * reduced->rows + last] = sqrt_weight * moments->mean[m + c];
}

static void init_losses(pl_reduced_problem *reduced, const pl_problem *problem,
                        const purelin_model *direct)
{
    const pl_moments *moments = problem->moments;
    size_t m = problem->m;
    for (size_t c = 0; c < problem->k; c++) {
        pl_output_loss *loss = &reduced->losses[c];
        loss->initial = square(problem->norms[m + c]);
        if (problem->options->rate != 0)
            loss->initial += moments->weight.high * square(moments->mean[m + c]);
        loss->minimum = direct->mse[c] * moments->weight.high;
        loss->noise =
            NOISE_FRACTION * (loss->initial + moments->weight.high * square(moments->mean[m + c]));
        for (size_t i = 0; i < moments->row_count; i++) {
            double residual = pl_get_row(moments, i)[m + c];
            for (size_t j = 0; j < m; j++)
                residual -= pl_get_row(moments, i)[j] * direct->weights[c * m + j];
            loss->offset += square(residual);
        }
    }
}

/* The singular values of x's leading submatrix, descending, and optionally its right vectors. */
static purelin_status compute_svd(const pl_reduced_problem *reduced, size_t rows, size_t columns,
                                  double *values, double *vectors, purelin_error *error)
{
    size_t stride = pl_weight_stride(reduced->frame.m), count = pl_min(rows, columns);
    size_t work_size = (vectors ? 5 * count * count : 0) + 128 * (rows + columns);
    if (!count)
        return PURELIN_OK;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    double *copy = pl_arena_memdup(&arena, reduced->x, rows * stride, sizeof *copy),
           *left = pl_arena_doubles(&arena, vectors ? count : 0, rows),
           *work = pl_arena_doubles(&arena, work_size, 1);
    int *indices = pl_arena_calloc(&arena, 8 * count, sizeof *indices);
    if (arena.failed || work_size > INT32_MAX)
        return PL_NO_MEMORY(error);
    pl_blas_enter(pl_blas_threads(count, rows, 8 * columns, reduced->threads));
    int failed = LAPACKE_dgesdd_work(LAPACK_COL_MAJOR, vectors ? 'S' : 'N', (int)columns, (int)rows,
                                     copy, (int)stride, values, vectors, (int)columns, left,
                                     (int)count, work, (int)work_size, indices);
    pl_blas_leave();
    return failed ? PL_FAIL(error, PURELIN_UNSOLVED,
                            "the decomposition that finds a safe rate did not converge")
                  : PURELIN_OK;
}

/* Changes to `rank` uncorrelated combinations of the standardised inputs, each of mean square 1. */
static purelin_status decorrelate(pl_reduced_problem *reduced, double weight, size_t rank,
                                  double *values, purelin_error *error)
{
    pl_frame *frame = &reduced->frame;
    size_t m = frame->m, last = reduced->rows - 1, old_stride = pl_weight_stride(m),
           new_stride = pl_weight_stride(rank);
    double *whitening = pl_arena_doubles(&reduced->arena, pl_min(last, m), m),
           *x = pl_arena_zeros(&reduced->arena, reduced->rows, new_stride);
    purelin_status status = reduced->arena.failed
                                ? PL_NO_MEMORY(error)
                                : compute_svd(reduced, last, m, values, whitening, error);
    if (status)
        return status;
    for (size_t i = 0; i < rank * m; i++)
        whitening[i] *= sqrt(weight) / values[i / m];
    pl_blas_enter(pl_blas_threads(last, rank, m, reduced->threads));
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)last, (int)rank, (int)m, 1,
                reduced->x, (int)old_stride, whitening, (int)m, 0, x, (int)new_stride);
    pl_blas_leave();
    x[last * new_stride + rank] = reduced->x[last * old_stride + m];
    for (size_t i = 0; i < rank * m; i++)
        whitening[i] *= frame->scale[i % m];
    *frame = (pl_frame){
        .m = m, .k = frame->k, .inputs = rank, .shift = frame->shift, .whitening = whitening};
    reduced->x = x;
    reduced->max_eigenvalue = reduced->min_eigenvalue = weight;
    return PURELIN_OK;
}

static purelin_status analyze_spectrum(pl_reduced_problem *reduced, const pl_problem *problem,
                                       pl_rule rule, size_t rank, purelin_error *error)
{
    /* Once the inputs are centred, the bias is a direction of its own. */
    size_t uncentered = !reduced->frame.shift, rows = reduced->rows - 1 + uncentered,
           columns = problem->m + uncentered;
    double weight = problem->moments->weight.high;
    double *values = pl_arena_zeros(&reduced->arena, rows + 1, 1);
    purelin_status status =
        values ? compute_svd(reduced, rows, columns, values, nullptr, error) : PL_NO_MEMORY(error);
    if (status)
        return status;
    reduced->max_eigenvalue = uncentered ? square(values[0]) : fmax(square(values[0]), weight);
    for (rank = pl_min(rank, rows); rank && !(values[rank - 1] > PL_ROUNDING * values[0]);)
        rank--;
    reduced->min_eigenvalue = rank ? fmin(square(values[rank - 1]), weight) : weight;
    double max_condition = rule == PL_RLS         ? 0
                           : rule == PL_BATCH_LMS ? MAX_BATCH_CONDITION
                                                  : MAX_CONDITION;
    return !uncentered && rank && reduced->max_eigenvalue > max_condition * reduced->min_eigenvalue
               ? decorrelate(reduced, weight, rank, values, error)
               : PURELIN_OK;
}

purelin_status pl_reduce_problem(pl_reduced_problem *reduced, pl_problem *problem,
                                 const purelin_model *direct, purelin_error *error)
{
    size_t m = problem->m, k = problem->k;
    pl_rule rule = pl_find_rule(problem->options->solver);
    bool chooses_rate = problem->options->rate == 0;
    *reduced = (pl_reduced_problem){.frame = {.m = m, .k = k, .inputs = m},
                                    .threads = problem->execution.threads};
    purelin_status status = pl_factor_moments(problem->moments, &problem->execution, error);
    if (status)
        return status;
    size_t rows = reduced->rows = problem->moments->row_count + 1;
    reduced->x = pl_arena_zeros(&reduced->arena, rows, pl_weight_stride(m));
    reduced->y = pl_arena_zeros(&reduced->arena, k, rows);
    reduced->errors = pl_arena_zeros(&reduced->arena, k, rows);
    reduced->previous_errors = pl_arena_zeros(&reduced->arena, k, rows);
    reduced->losses = pl_arena_calloc(&reduced->arena, k, sizeof *reduced->losses);
    if (chooses_rate)
        standardize(reduced, problem);
    if (reduced->arena.failed)
        return PL_NO_MEMORY(error);
    copy_rows(reduced, problem);
    memcpy(reduced->errors, reduced->y, k * rows * sizeof(double));
    init_losses(reduced, problem, direct);
    for (size_t c = 0; c < k; c++) {
        if (!isfinite(reduced->losses[c].initial))
            return PL_NOT_FINITE(error);
        if (problem->norms[m + c] > 0 && reduced->losses[c].noise < DBL_MIN)
            return PL_BAD_DATA(
                error, "the targets are too small for a rule to measure its errors; rescale "
                       "them, or use a direct solver");
    }
    return chooses_rate || rule == PL_BATCH_LMS
               ? analyze_spectrum(reduced, problem, rule, direct->report.rank, error)
               : PURELIN_OK;
}

void pl_update_losses(pl_reduced_problem *reduced, const pl_learner *learner)
{
    size_t rows = reduced->rows, k = reduced->frame.k, width = reduced->frame.inputs + 1;
    int stride = (int)pl_weight_stride(reduced->frame.inputs);
    double *errors = reduced->errors;
    const double *previous_errors =
        memcpy(reduced->previous_errors, errors, k * rows * sizeof *errors);
    memcpy(errors, reduced->y, k * rows * sizeof *errors);
    pl_blas_enter(pl_blas_threads(k, rows, width, reduced->threads));
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)k, (int)rows, (int)width, -1,
                learner->layer.weights, stride, reduced->x, stride, 1, errors, (int)rows);
    pl_blas_leave();
    for (size_t c = 0; c < k; c++) {
        pl_output_loss *loss = &reduced->losses[c];
        double squares = 0;
        loss->change = 0;
        for (size_t i = c * rows; i < (c + 1) * rows; i++) {
            squares += square(errors[i]);
            loss->change += square(errors[i] - previous_errors[i]);
        }
        loss->excess = squares < loss->offset ? 0 : squares - loss->offset;
    }
}

void pl_run_batch_epoch(const pl_reduced_problem *reduced, pl_learner *learner)
{
    size_t rows = reduced->rows, k = reduced->frame.k, width = reduced->frame.inputs + 1;
    int stride = (int)pl_weight_stride(reduced->frame.inputs);
    pl_blas_enter(pl_blas_threads(k, rows, width, reduced->threads));
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, (int)k, (int)width, (int)rows,
                learner->layer.rate, reduced->errors, (int)rows, reduced->x, stride, 1,
                learner->layer.weights, stride);
    pl_blas_leave();
}
