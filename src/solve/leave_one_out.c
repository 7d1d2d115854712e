/* Leave-one-out cross-validation (PRESS). With e_i a row's residual and h_i its leverage, its
 * leave-one-out residual is e_i / (1 - h_i). From its weight s and its row u of U,
 *
 *     e = y - u'(U'y - r),   1 - h = 1 - s (1 / sum s + u'u) + s alpha u'(S + alpha)^-1 u
 *
 * in one pass of 2 n m (m + k g) flops for g penalties. As h nears 1, 1 - h cancels. Where h = 1
 * without a penalty (the only row of a level; any row if m >= n), only the terms in alpha count. */
#include "model/layer.h"
#include "solve/spectrum.h"
#include "util/matrix.h"

constexpr size_t BLOCK_ROWS = 192;

/* A job's counts. */
enum { INPUTS, OUTPUTS, DIRECTIONS, PENALTIES, INTERPOLATES, EXACT, TRANSPOSED, PARAMETER_COUNT };
/* Its first numbers. Its last sum counts the rows whose 1 - h was not resolved. */
enum { BIAS_LEVERAGE, LEVERAGE_ERROR };

/* An estimated error may be this many times too low. */
constexpr double ERROR_MARGIN = 8;
/* Ill-conditioning elsewhere never makes more than MAX_NOISE count as noise. A coordinate along a
 * nearly dependent input may have up to MAX_COORDINATE_NOISE. */
constexpr double MAX_NOISE = 1e-6;
constexpr double MAX_COORDINATE_NOISE = 1e-2;
/* Below this, 1 - h may have lost digits that an exact spectrum keeps. */
constexpr double SMALL_GAP = 1e-2;

/* Offsets into a job's numbers. `fits` and `residuals` are [directions][k][penalties]. The vectors
 * and their biases map a centered row to u. The last four exist only for an exact spectrum. */
typedef struct {
    size_t fit_stride; /* an odd number of cache lines */
    size_t alphas, multipliers, inverses, fits, means, target_lows, vectors, vector_biases;
    size_t rotation, residuals, target_norms, noise_floors, size;
} job_layout;

static job_layout get_layout(size_t m, size_t k, size_t directions, size_t penalties, bool exact)
{
    job_layout layout = {
        .fit_stride = k * penalties | PL_PAD, .alphas = PL_PAD, .multipliers = PL_PAD + penalties};
    layout.inverses = layout.multipliers + directions * penalties;
    layout.fits = layout.inverses + directions * penalties;
    layout.means = layout.fits + directions * layout.fit_stride;
    layout.target_lows = layout.means + m + k;
    layout.vectors = layout.target_lows + k;
    layout.vector_biases = layout.vectors + directions * m;
    layout.rotation = layout.vector_biases + directions;
    layout.residuals = layout.rotation + (exact ? directions * directions : 0);
    layout.target_norms = layout.residuals + (exact ? directions * layout.fit_stride : 0);
    layout.noise_floors = layout.target_norms + (exact ? k : 0);
    layout.size = layout.noise_floors + (exact ? directions : 0);
    return layout;
}

/* A block of rows, and its workspace. */
typedef struct {
    const pl_job *job;
    job_layout layout;
    size_t k, rows;
    const double *u, *weights;
    double *y;            /* [k][BLOCK_ROWS], centered */
    double *gains, *fits; /* [rows][penalties] and [rows][k][penalties] */
    double *squares;      /* [k][penalties] */
    double *cleaned;      /* [2][directions] */
    size_t unresolved_rows;
} loo_block;

/* Allocates from `work`, after `reserved` doubles for the caller. */
static bool allocate_block(loo_block *rows, pl_buffer *work, size_t reserved)
{
    size_t penalties = rows->job->counts[PENALTIES], sums = rows->layout.fit_stride;
    reserved = pl_round_up(reserved, PL_PAD);
    size_t size =
        BLOCK_ROWS * (rows->k + penalties + sums) + sums + 2 * rows->job->counts[DIRECTIONS];
    if (!pl_buffer_reserve(work, reserved + size, 1, 0))
        return false;
    rows->y = work->data + reserved;
    rows->gains = rows->y + BLOCK_ROWS * rows->k;
    rows->fits = rows->gains + BLOCK_ROWS * penalties;
    rows->squares = memset(rows->fits + BLOCK_ROWS * sums, 0, sums * sizeof(double));
    rows->cleaned = rows->squares + sums;
    return true;
}

static double get_target(const loo_block *rows, size_t i, size_t c)
{
    return rows->y[c * BLOCK_ROWS + i] - rows->job->numbers[rows->layout.target_lows + c];
}

/* For a row of leverage 1, replaces its gains and fits by the penalty's terms alone. Such a row
 * lies in the span of some inputs, so its coordinates past them in the graded QR are exactly 0;
 * noise there would outweigh a small penalty. False if its residual shows that the leverage is
 * below 1. */
static bool keep_penalty_terms(const loo_block *rows, size_t i, double weight)
{
    const double *numbers = rows->job->numbers, *rotation = numbers + rows->layout.rotation;
    size_t directions = rows->job->counts[DIRECTIONS], penalties = rows->job->counts[PENALTIES],
           stride = rows->layout.fit_stride;
    const double *u = rows->u + i * directions;
    double *fits = rows->fits + i * stride, noise = ERROR_MARGIN * numbers[LEVERAGE_ERROR],
           *coordinates = memset(rows->cleaned, 0, 2 * directions * sizeof(double)),
           *cleaned = coordinates + directions;
    for (size_t c = 0; c < rows->k; c++) {
        double residual = get_target(rows, i, c) - fits[c * penalties];
        for (size_t j = 0; j < directions; j++)
            residual -= u[j] * numbers[rows->layout.residuals + j * stride + c * penalties];
        if (sqrt(weight) * fabs(residual) >
            ERROR_MARGIN * noise * numbers[rows->layout.target_norms + c])
            return false;
    }
    const pl_kernel *kernel = pl_get_kernel();
    kernel->add_combinations((pl_dense_rows){rotation, directions, directions, directions}, u, 1,
                             coordinates, 0);
    for (size_t a = 0; a < directions; a++)
        if (!(sqrt(weight) * fabs(coordinates[a]) > numbers[rows->layout.noise_floors + a]))
            coordinates[a] = 0;
    for (size_t j = 0; j < directions; j++)
        for (size_t a = 0; a < directions; a++)
            cleaned[j] += rotation[j * directions + a] * coordinates[a];
    kernel->quadratic_forms((pl_dense_rows){cleaned, 1, directions, directions},
                            numbers + rows->layout.multipliers, numbers + rows->layout.inverses,
                            penalties, rows->gains + i * penalties);
    memset(fits, 0, stride * sizeof *fits);
    kernel->add_combinations(
        (pl_dense_rows){numbers + rows->layout.residuals, directions, rows->k * penalties, stride},
        cleaned, 1, fits, 0);
    return true;
}

PL_VECTORIZED static void add_rows(loo_block *rows)
{
    const double *numbers = rows->job->numbers, *alphas = numbers + rows->layout.alphas;
    size_t directions = rows->job->counts[DIRECTIONS], penalties = rows->job->counts[PENALTIES],
           sums = rows->layout.fit_stride;
    bool interpolates = rows->job->counts[INTERPOLATES], exact = rows->job->counts[EXACT];
    double min_gap = exact ? pl_fmin(ERROR_MARGIN * numbers[LEVERAGE_ERROR], MAX_NOISE)
                           : pl_fmin(numbers[LEVERAGE_ERROR] / PL_LOSS_TOLERANCE, SMALL_GAP);
    const pl_kernel *kernel = pl_get_kernel();
    kernel->quadratic_forms((pl_dense_rows){rows->u, rows->rows, directions, directions},
                            numbers + rows->layout.multipliers, numbers + rows->layout.inverses,
                            penalties, rows->gains);
    memset(rows->fits, 0, rows->rows * sums * sizeof(double));
    kernel->add_combinations(
        (pl_dense_rows){numbers + rows->layout.fits, directions, rows->k * penalties, sums},
        rows->u, rows->rows, rows->fits, sums);
    for (size_t i = 0; i < rows->rows; i++) {
        const double *u = rows->u + i * directions;
        double weight = rows->weights ? rows->weights[i] : 1, leverage = numbers[BIAS_LEVERAGE],
               *gain = rows->gains + i * penalties;
        if (weight == 0)
            continue;
        for (size_t j = 0; !interpolates && j < directions; j++)
            leverage += u[j] * u[j];
        double unpenalized = 1 - weight * leverage;
        bool fitted = interpolates;
        if (!interpolates && unpenalized < min_gap) {
            fitted = exact && keep_penalty_terms(rows, i, weight);
            rows->unresolved_rows += !fitted;
        }
        unpenalized = fitted ? 0 : unpenalized;
#pragma omp simd
        for (size_t g = 0; g < penalties; g++) {
            double denominator = unpenalized + weight * alphas[g] * gain[g];
            gain[g] = weight / (denominator * denominator);
        }
        for (size_t c = 0; c < rows->k; c++) {
            double target = fitted ? 0 : get_target(rows, i, c),
                   *squares = rows->squares + c * penalties;
            const double *fit = rows->fits + i * sums + c * penalties;
#pragma omp simd
            for (size_t g = 0; g < penalties; g++)
                squares[g] += gain[g] * (target - fit[g]) * (target - fit[g]);
        }
    }
}

static void add_to_sums(const loo_block *rows, pl_dd *sums)
{
    size_t last = rows->job->sum_count - 1;
    for (size_t i = 0; i < last; i++)
        sums[i] = pl_dd_add(sums[i], pl_dd_of(rows->squares[i]));
    sums[last].high += (double)rows->unresolved_rows;
}

static purelin_status add_loo_errors(const pl_job *job, void *context, const pl_block *block,
                                     purelin_error *error)
{
    pl_sum_state *state = context;
    size_t m = job->counts[INPUTS], k = job->counts[OUTPUTS], directions = job->counts[DIRECTIONS];
    job_layout layout = get_layout(m, k, directions, job->counts[PENALTIES], job->counts[EXACT]);
    loo_block rows = {job, layout, .k = k};
    const double *means = job->numbers + layout.means;
    pl_block_layer layer = {
        m, directions, 0, job->numbers + layout.vectors, job->counts[TRANSPOSED], means};
    if (!allocate_block(&rows, &state->work, BLOCK_ROWS * directions))
        return PL_NO_MEMORY(error);
    rows.u = state->work.data;
    for (size_t first = 0; first < block->x.rows; first += BLOCK_ROWS) {
        pl_block tile = pl_slice_block(block, first, pl_min(block->x.rows - first, BLOCK_ROWS));
        rows.rows = tile.x.rows;
        rows.weights = tile.weights;
        pl_pack_targets(&tile, means + m, rows.y, BLOCK_ROWS);
        purelin_status status =
            pl_multiply_block(&layer, &tile, true, &state->workspace, state->work.data, error);
        if (status)
            return status;
        add_rows(&rows);
    }
    add_to_sums(&rows, state->sums);
    return PURELIN_OK;
}

const pl_reducer pl_leave_one_out_reducer = PL_SUM_REDUCER("leave-one-out", add_loo_errors);

/* The same for an array whose every row is fitted, and whose U is known. */
static purelin_status add_known_rows(const pl_job *job, job_layout layout,
                                     const pl_problem *problem, const double *coordinates,
                                     pl_dd *sums, purelin_error *error)
{
    purelin_data data;
    pl_get_plain_matrices(problem->reader, &data);
    loo_block rows = {.job = job, .layout = layout, .k = problem->k};
    [[gnu::cleanup(pl_buffer_free)]] pl_buffer work = {};
    if (!allocate_block(&rows, &work, BLOCK_ROWS))
        return PL_NO_MEMORY(error);
    rows.weights = data.row_weights.data ? work.data : nullptr;
    for (size_t first = 0; first < data.x.rows; first += BLOCK_ROWS) {
        rows.rows = pl_min(data.x.rows - first, BLOCK_ROWS);
        rows.u = coordinates + first * job->counts[DIRECTIONS];
        purelin_matrix weights = pl_slice_rows(data.row_weights, first, rows.rows);
        if (rows.weights)
            pl_get_kernel()->pack(&weights, (pl_affine_transform){}, work.data, BLOCK_ROWS);
        add_rows(&rows);
    }
    add_to_sums(&rows, sums);
    return PURELIN_OK;
}

static void fill_tables(const pl_problem *problem, const pl_penalties *penalties, job_layout layout,
                        double *numbers)
{
    const pl_spectrum *spectrum = penalties->spectrum;
    size_t k = problem->k, directions = spectrum->count, width = penalties->stride;
    numbers[BIAS_LEVERAGE] = problem->options->no_bias ? 0 : 1 / problem->moments->weight.high;
    numbers[LEVERAGE_ERROR] = spectrum->leverage_error;
    if (spectrum->exact) {
        memcpy(numbers + layout.rotation, spectrum->rotation,
               directions * directions * sizeof *numbers);
        memcpy(numbers + layout.target_norms, problem->norms + problem->m, k * sizeof *numbers);
        for (size_t a = 0; a < directions; a++)
            numbers[layout.noise_floors + a] =
                fmax(fmin(ERROR_MARGIN * spectrum->leverage_error, MAX_NOISE),
                     fmin(ERROR_MARGIN * spectrum->coordinate_errors[a], MAX_COORDINATE_NOISE));
    }
    memcpy(numbers + layout.alphas, penalties->alphas, width * sizeof *numbers);
    memcpy(numbers + layout.multipliers, penalties->multipliers,
           directions * width * sizeof *numbers);
    memcpy(numbers + layout.inverses, penalties->inverses, directions * width * sizeof *numbers);
    for (size_t c = 0; c < k; c++) {
        pl_compute_ridge_residuals(penalties, c, numbers + layout.fits + c * width,
                                   layout.fit_stride);
        if (spectrum->exact)
            pl_compute_ridge_residuals(penalties, c, numbers + layout.residuals + c * width,
                                       layout.fit_stride);
        for (size_t j = 0; !spectrum->interpolates && j < directions; j++) {
            double *fit = numbers + layout.fits + j * layout.fit_stride + c * width,
                   projection = spectrum->projections[c * directions + j];
#pragma omp simd
            for (size_t g = 0; g < width; g++)
                fit[g] = projection - fit[g];
        }
    }
}

/* The biases complete the centering: with the low parts of the means, and in sparse data with each
 * mean that is below its standard deviation, whose terms then cancel by less than a digit. Returns
 * whether the vectors are transposed. Check the arena. */
static bool fill_vectors(pl_arena *arena, const pl_problem *problem, const pl_spectrum *spectrum,
                         job_layout layout, double *numbers)
{
    const pl_moments *moments = problem->moments;
    const purelin_source *source = problem->reader->source;
    size_t m = problem->m, k = problem->k;
    double *shifts = memcpy(numbers + layout.means, moments->mean, (m + k) * sizeof *numbers),
           *offsets = pl_arena_memdup(arena, moments->mean_low, m, sizeof *offsets);
    if (!offsets)
        return false;
    memcpy(numbers + layout.target_lows, moments->mean_low + m, k * sizeof *numbers);
    memcpy(numbers + layout.vectors, spectrum->vectors, spectrum->count * m * sizeof *numbers);
    bool is_sparse = source->row_nonzeros > 0 || pl_count_input_factors(problem->schema) ||
                     problem->reader->remote; /* a cluster may have sparse parts */
    for (size_t j = 0; is_sparse && j < m; j++)
        if (fabs(shifts[j]) <= problem->norms[j] * problem->unit_sd) {
            offsets[j] += shifts[j];
            shifts[j] = 0;
        }
    for (size_t i = 0; i < spectrum->count; i++) {
        double sum = 0;
#pragma omp simd simdlen(8) reduction(+ : sum)
        for (size_t j = 0; j < m; j++)
            sum += spectrum->vectors[i * m + j] * offsets[j];
        numbers[layout.vector_biases + i] = -sum;
    }
    pl_block_layer layer = {m, spectrum->count, .parameters = numbers + layout.vectors};
    pl_prepare_layer(arena, &layer, problem->schema, source);
    if (layer.transposed)
        memcpy(numbers + layout.vectors, layer.parameters,
               pl_count_parameters(&layer) * sizeof *numbers);
    return layer.transposed;
}

purelin_status pl_score_by_loo(pl_arena *arena, const pl_problem *problem,
                               const pl_penalties *penalties, double *scores, purelin_error *error)
{
    const pl_spectrum *spectrum = penalties->spectrum;
    size_t k = problem->k, directions = spectrum->count, width = penalties->stride;
    job_layout layout =
        get_layout(spectrum->coordinates ? 0 : problem->m, k, directions, width, spectrum->exact);
    double *numbers = pl_arena_zeros(arena, layout.size, 1);
    pl_dd *sums = pl_arena_calloc(arena, k * width + 1, sizeof *sums);
    if (!numbers || !sums)
        return PL_NO_MEMORY(error);
    fill_tables(problem, penalties, layout, numbers);
    size_t counts[PARAMETER_COUNT] = {problem->m,     k, directions, width, spectrum->interpolates,
                                      spectrum->exact};
    pl_job job = {.reducer = &pl_leave_one_out_reducer,
                  .schema = problem->schema,
                  .flops_per_row = 2 * (double)layout.size + 16 * (double)(k * width),
                  .sum_count = k * width + 1,
                  .counts = counts,
                  .count_count = PARAMETER_COUNT,
                  .numbers = numbers,
                  .number_count = layout.size};
    purelin_status status = PURELIN_OK;
    if (spectrum->coordinates) {
        status = add_known_rows(&job, layout, problem, spectrum->coordinates, sums, error);
    } else {
        counts[TRANSPOSED] = fill_vectors(arena, problem, spectrum, layout, numbers);
        status = arena->failed
                     ? PL_NO_MEMORY(error)
                     : pl_sum_rows_again(problem->reader, &job, problem->rows, sums, error);
    }
    if (!status && sums[k * width].high > 0)
        return PL_FAIL(error, PURELIN_UNSOLVED,
                       "leave-one-out (loo) cannot be computed: %.0f of the rows have a leverage "
                       "within %.0e of 1, as an extreme value or row weight gives; use gcv",
                       sums[k * width].high, ERROR_MARGIN * spectrum->leverage_error);
    for (size_t c = 0; c < k; c++)
        for (size_t g = 0; g < penalties->count; g++)
            scores[c * penalties->count + g] =
                sums[c * width + g].high / problem->moments->weight.high;
    return status;
}
