/* Selects ridge penalties on a grid. One O(m^3) reduction (spectrum.h) gives the fit at every
 * penalty. GCV = n RSS / (n - trace H)^2 needs no pass over the rows; leave-one-out needs one. */
#include "solve/spectrum.h"

/* The grid's ends, relative to the smallest and the largest eigenvalue. */
constexpr double GRID_LOWER_RATIO = 1e-6;
constexpr double GRID_UPPER_RATIO = 1e3;
/* On a near-perfect fit, its first penalty adds at most this fraction to the residual's norm, */
constexpr double MAX_ADDED_RESIDUAL = 1e-3;
/* unless it is this far below the smallest eigenvalue, and so changes none of the 10 digits. */
constexpr double MIN_LOWER_RATIO = 1e-13;
constexpr double STEPS_PER_DECADE = 3;
/* Of one row to all others. Past this, 1 - h for that row keeps fewer than six digits. */
constexpr double MAX_WEIGHT_RATIO = 1e10;
constexpr size_t MIN_GRID = 30;
constexpr size_t MAX_GRID = 300;
constexpr size_t SUBDIVISIONS = 6;

static size_t fill_grid(const pl_problem *problem, const pl_spectrum *spectrum, double *grid)
{
    double min = spectrum->count ? spectrum->min : 1, max = spectrum->count ? spectrum->max : 1,
           lower_ratio = GRID_LOWER_RATIO;
    for (size_t c = 0; !spectrum->interpolates && c < problem->k; c++)
        lower_ratio = pl_fmin(MAX_ADDED_RESIDUAL * sqrt(spectrum->residual_squares[c]) /
                                  problem->norms[problem->m + c],
                              lower_ratio);
    double low = log10(min) + log10(fmax(lower_ratio, MIN_LOWER_RATIO)),
           high = log10(GRID_UPPER_RATIO * max);
    size_t count = (size_t)fmin(fmax((high - low) * STEPS_PER_DECADE, MIN_GRID), MAX_GRID);
    for (size_t g = 0; g < count; g++)
        grid[g] = pow(10, low + (high - low) * (double)g / (double)(count - 1));
    return count;
}

PL_VECTORIZED static purelin_status score_by_gcv(pl_arena *arena, const pl_problem *problem,
                                                 const pl_penalties *penalties, double *scores,
                                                 purelin_error *error)
{
    const pl_spectrum *spectrum = penalties->spectrum;
    size_t count = penalties->count, width = penalties->stride;
    double *gains = pl_arena_doubles(arena, spectrum->count + 2, width),
           rows = (double)problem->rows;
    if (!gains)
        return PL_NO_MEMORY(error);
    double *losses = gains + width, *residuals = losses + width;
    pl_compute_traces(penalties, gains, losses);
    for (size_t g = 0; g < count; g++) {
        double alpha = penalties->alphas[g], constraints = (double)problem->constraints.count,
               degrees =
                   (double)pl_count_free_rows(problem) + constraints - (double)spectrum->count +
                   (gains[g] - constraints * alpha / (problem->constraints.eigenvalue + alpha));
        gains[g] = pow(rows / degrees, 2) / problem->moments->weight.high;
    }
    for (size_t c = 0; c < problem->k; c++) {
        pl_compute_ridge_residuals(penalties, c, residuals, width);
        memset(losses, 0, width * sizeof *losses);
        for (size_t j = 0; j < spectrum->count; j++) {
#pragma omp simd
            for (size_t g = 0; g < width; g++)
                losses[g] += residuals[j * width + g] * residuals[j * width + g];
        }
#pragma omp simd
        for (size_t g = 0; g < count; g++)
            scores[c * count + g] = (spectrum->residual_squares[c] + losses[g]) * gains[g];
    }
    return PURELIN_OK;
}

/* The index of the first minimum of the scores, summed over `outputs` rows. */
static size_t find_best_penalty(const double *scores, size_t count, size_t outputs)
{
    size_t best = 0;
    double min = INFINITY;
    for (size_t g = 0; g < count; g++) {
        double total = 0;
        for (size_t c = 0; c < outputs; c++)
            total += scores[c * count + g];
        best = total < min ? g : best;
        min = pl_fmin(total, min);
    }
    return best;
}

/* Writes the grid and the scores to the model's report. */
static purelin_status score_grid(pl_arena *arena, const pl_problem *problem,
                                 const pl_spectrum *spectrum, const double *grid, size_t count,
                                 purelin_model *model, purelin_error *error)
{
    double *scores = pl_arena_doubles(&model->arena, problem->k + 1, count);
    pl_penalties penalties;
    if (!scores || !pl_factor_penalties(arena, spectrum, grid, count, &penalties))
        return PL_NO_MEMORY(error);
    model->report.ridge_count = count;
    model->report.ridge_grid = memcpy(scores + problem->k * count, grid, count * sizeof *grid);
    model->report.ridge_scores = scores;
    return problem->options->ridge_choice == PURELIN_RIDGE_GCV
               ? score_by_gcv(arena, problem, &penalties, scores, error)
               : pl_score_by_loo(arena, problem, &penalties, scores, error);
}

/* With few rows, a sharp minimum can lie between grid points. Writes a grid that is finer around
 * such minima, and returns its size, or 0 if parabolic interpolation predicts little gain. */
static size_t subdivide_grid(const purelin_report *report, double *grid)
{
    constexpr double MIN_MEAN_GAIN = 0.03;
    size_t count = report->ridge_count, size = 0;
    bool subdivided[MAX_GRID] = {}; /* the interval below each penalty */
    double total_gain = 0;
    for (size_t c = 0; c < report->output_count; c++) {
        size_t best = find_best_penalty(report->ridge_scores + c * count, count, 1);
        const double *score = report->ridge_scores + c * count + best;
        if (best == 0 || best + 1 == count)
            continue;
        double gain = (score[-1] + score[1] - 2 * *score) / (8 * *score); /* at most */
        if (gain > MIN_MEAN_GAIN)
            subdivided[best] = subdivided[best + 1] = true;
        total_gain += pl_fmin(gain, 1);
    }
    if (!(total_gain > MIN_MEAN_GAIN * (double)report->output_count))
        return 0;
    for (size_t g = 0; g < count; g++) {
        for (size_t part = 1; subdivided[g] && part < SUBDIVISIONS; part++)
            grid[size++] =
                report->ridge_grid[g - 1] *
                pow(report->ridge_grid[g] / report->ridge_grid[g - 1], (double)part / SUBDIVISIONS);
        grid[size++] = report->ridge_grid[g];
    }
    return size;
}

static purelin_status score_penalties(pl_problem *problem, bool exact, purelin_model *model,
                                      bool *was_exact, purelin_error *error)
{
    const purelin_options *options = problem->options;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_spectrum spectrum;
    purelin_status status = pl_find_spectrum(&arena, problem, exact, &spectrum, error);
    *was_exact = spectrum.exact;
    if (status)
        return status;
    if (options->ridge_count)
        return score_grid(&arena, problem, &spectrum, options->ridges, options->ridge_count, model,
                          error);
    double grid[MAX_GRID * SUBDIVISIONS];
    size_t count = fill_grid(problem, &spectrum, grid);
    status = score_grid(&arena, problem, &spectrum, grid, count, model, error);
    count = status ? 0 : subdivide_grid(&model->report, grid);
    return count ? score_grid(&arena, problem, &spectrum, grid, count, model, error) : status;
}

purelin_status pl_choose_ridge(pl_problem *problem, purelin_model *model, purelin_error *error)
{
    size_t k = problem->k;
    for (size_t j = 0; j < problem->m + k; j++)
        if (problem->norms[j] > 0 && !pl_square_in_range(problem->norms[j] * problem->norms[j]))
            return PL_FAIL(
                error, PURELIN_UNSOLVED,
                "the squares of '%s' are too large or too small to choose a ridge by; rescale it",
                j < problem->m ? model->report.inputs[j] : model->report.outputs[j - problem->m]);
    const pl_moments *moments = problem->moments;
    double weight_ratio =
        moments->max_weight / (moments->weight.high - moments->max_weight + moments->weight.low);
    if (problem->options->ridge_choice == PURELIN_RIDGE_LOO && problem->rows > 1 &&
        !(weight_ratio < MAX_WEIGHT_RATIO))
        return PL_FAIL(error, PURELIN_UNSOLVED,
                       "leave-one-out (loo) cannot be computed: the row weight %g gives its row a "
                       "leverage within %.0e of 1; use gcv",
                       moments->max_weight, 1 / MAX_WEIGHT_RATIO);
    bool was_exact = false;
    purelin_status status = score_penalties(problem, false, model, &was_exact, error);
    if (status == PURELIN_UNSOLVED && !was_exact)
        status = score_penalties(problem, true, model, &was_exact, error);
    const double *grid = model->report.ridge_grid, *scores = model->report.ridge_scores;
    size_t count = model->report.ridge_count;
    /* A classifier's outputs are compared with one another, so they must shrink alike. */
    bool is_shared = problem->options->ridge_shared || pl_is_classifier(problem->schema);
    for (size_t c = 0; !status && c < k; c++)
        model->ridge[c] = !is_shared ? grid[find_best_penalty(scores + c * count, count, 1)]
                          : c        ? model->ridge[0]
                                     : grid[find_best_penalty(scores, count, k)];
    return status;
}
