/* A model's error on given rows. The targets' variance comes from sums about each block's
 * largest-weight row, shifted to the origin in double-double, so that an offset costs no digits. */
#include <pthread.h>
#include <stdlib.h>

#include "model/classify.h"
#include "model/exact_losses.h"
#include "model/model.h"
#include "model/score.h"
#include "util/matrix.h"
#include "util/norm.h"

constexpr size_t TILE_ROWS = 192;

/* A job's numbers are a layer's parameters, and these are its counts. */
enum { INPUTS, OUTPUTS, EFFECTS, TRANSPOSED, CLASSES_ONLY, CONFUSION_CLASSES, PARAMETER_COUNT };
/* The first sums. With CLASSES_ONLY, a confusion matrix of CONFUSION_CLASSES follows them. */
enum { WEIGHT, CORRECT_ROWS, TOTAL_COUNT };
/* Otherwise these follow for each output. */
enum { LOSS, RESIDUAL, SUM, SQUARES, SUMS_PER_OUTPUT };

static void add_output(pl_dd *sums, pl_block_loss *losses, const double *y, const double *predicted,
                       size_t k, const double *weights, double weight, size_t rows)
{
    size_t pivot = 0;
    for (size_t i = 1; weights && i < rows; i++)
        pivot = weights[i] > weights[pivot] ? i : pivot;
    double loss = 0, residual = 0, sum = 0, squares = 0;
#pragma omp simd simdlen(8) reduction(+ : loss, residual, sum, squares)
    for (size_t i = 0; i < rows; i++) {
        double s = weights ? weights[i] : 1, difference = y[i] - predicted[i * k],
               deviation = y[i] - y[pivot];
        loss += s * difference * difference;
        residual += s * difference;
        sum += s * deviation;
        squares += s * deviation * deviation;
    }
    pl_dd origin = pl_dd_of(y[pivot]),
          total = pl_dd_add(pl_dd_multiply(origin, pl_dd_of(weight)), pl_dd_of(sum));
    pl_dd shift = pl_dd_multiply(origin, pl_dd_add(total, pl_dd_of(sum)));
    losses->loss = pl_dd_add(losses->loss, pl_dd_of(loss));
    losses->residual = pl_dd_add(losses->residual, pl_dd_of(residual));
    sums[SUM] = pl_dd_add(sums[SUM], total);
    sums[SQUARES] = pl_dd_add(sums[SQUARES], pl_dd_add(shift, pl_dd_of(squares)));
}

static pl_block_layer get_job_layer(const pl_job *job)
{
    const size_t *counts = job->counts;
    return (pl_block_layer){counts[INPUTS], counts[OUTPUTS],    counts[EFFECTS],
                            job->numbers,   counts[TRANSPOSED], nullptr};
}

static size_t get_output_offset(size_t output)
{
    return TOTAL_COUNT + SUMS_PER_OUTPUT * output;
}

/* A job whose workers are all threads of this process, and so can share one confusion matrix. */
typedef struct {
    pl_job job;
    size_t classes;
    double *confusion;
    pthread_mutex_t *lock;
} confusion_job;

/* `shared` may be nullptr. */
static void count_classes(const pl_block *tile, const double *predicted, size_t k,
                          const confusion_job *shared, pl_dd *sums)
{
    size_t cells[TILE_ROWS], count = 0;
    for (size_t i = 0; i < tile->x.rows; i++) {
        if (tile->classes[i] < 0)
            continue;
        size_t actual = (size_t)tile->classes[i],
               chosen = (size_t)pl_choose_class(predicted + i * k, k);
        sums[CORRECT_ROWS].high += actual == chosen;
        cells[count++] = shared ? actual * shared->classes + chosen : 0;
    }
    if (!shared)
        return;
    pthread_mutex_lock(shared->lock);
    for (size_t i = 0; i < count; i++)
        shared->confusion[cells[i]]++;
    pthread_mutex_unlock(shared->lock);
}

static bool are_targets_finite(const pl_block *block)
{
    purelin_matrix y =
        block->classes ? pl_column_major(block->classes, block->y.rows, 1, 0) : block->y;
    return pl_get_kernel()->all_finite(&y);
}

/* state->work must hold two tiles of outputs. */
static purelin_status add_in_doubles(const pl_block_layer *layer, const confusion_job *shared,
                                     const pl_block *block, pl_sum_state *state,
                                     pl_block_loss *losses, purelin_error *error)
{
    size_t k = layer->outputs;
    double *y = state->work.data, *predicted = y + k * TILE_ROWS;
    pl_dd *sums = state->sums;
    for (size_t first = 0; first < block->x.rows; first += TILE_ROWS) {
        size_t rows = pl_min(block->x.rows - first, TILE_ROWS);
        pl_block tile = pl_slice_block(block, first, rows);
        purelin_status status =
            pl_multiply_block(layer, &tile, false, &state->workspace, predicted, error);
        if (status || !are_targets_finite(&tile))
            return status ? status : PL_NOT_FINITE(error);
        pl_pack_targets(&tile, nullptr, y, TILE_ROWS);
        double weight = tile.weights ? 0 : (double)rows;
        for (size_t i = 0; tile.weights && i < rows; i++)
            weight += tile.weights[i];
        sums[WEIGHT] = pl_dd_add(sums[WEIGHT], pl_dd_of(weight));
        for (size_t c = 0; c < k; c++)
            add_output(sums + get_output_offset(c), losses + c, y + c * TILE_ROWS, predicted + c, k,
                       tile.weights, weight, rows);
        if (tile.classes)
            count_classes(&tile, predicted, k, shared, sums);
    }
    return PURELIN_OK;
}

/* ---- The reducers ---- */

static purelin_status add_losses(const pl_job *job, const confusion_job *shared,
                                 pl_sum_state *state, const pl_block *block, purelin_error *error)
{
    pl_block_layer layer = get_job_layer(job);
    size_t k = layer.outputs, work_size = 2 * k * TILE_ROWS + block->x.columns,
           loss_size = k * sizeof(pl_block_loss) / sizeof(double);
    double *work = pl_buffer_reserve(&state->work, work_size + loss_size, 1, 0);
    if (!work)
        return PL_NO_MEMORY(error);
    pl_block_loss *losses = memset(work + work_size, 0, k * sizeof *losses);
    purelin_status status = add_in_doubles(&layer, shared, block, state, losses, error);
    if (!status && !pl_resolve_losses(&layer, block, &state->workspace, work, losses))
        status = PL_NO_MEMORY(error);
    for (size_t c = 0; !status && c < k; c++) {
        pl_dd *sums = state->sums + get_output_offset(c);
        sums[LOSS] = pl_dd_add(sums[LOSS], losses[c].loss);
        sums[RESIDUAL] = pl_dd_add(sums[RESIDUAL], losses[c].residual);
    }
    return status;
}

static purelin_status add_classes(const pl_job *job, pl_sum_state *state, const pl_block *block,
                                  purelin_error *error)
{
    pl_block_layer layer = get_job_layer(job);
    size_t classes = job->counts[CONFUSION_CLASSES], chosen[PL_CLASSIFIED_ROWS];
    purelin_status status = are_targets_finite(block) ? PURELIN_OK : PL_NOT_FINITE(error);
    for (size_t first = 0; !status && first < block->x.rows; first += PL_CLASSIFIED_ROWS) {
        pl_block tile =
            pl_slice_block(block, first, pl_min(block->x.rows - first, PL_CLASSIFIED_ROWS));
        status = pl_classify_rows(&layer, &tile, state, chosen, error);
        for (size_t i = 0; !status && i < tile.x.rows; i++) {
            state->sums[CORRECT_ROWS].high += tile.classes[i] == (double)chosen[i];
            if (classes && tile.classes[i] >= 0)
                state->sums[TOTAL_COUNT + (size_t)tile.classes[i] * classes + chosen[i]].high++;
        }
    }
    return status;
}

static purelin_status add_scores(const pl_job *job, void *state, const pl_block *block,
                                 purelin_error *error)
{
    return job->counts[CLASSES_ONLY] ? add_classes(job, state, block, error)
                                     : add_losses(job, nullptr, state, block, error);
}

static purelin_status add_scores_and_confusion(const pl_job *job, void *state,
                                               const pl_block *block, purelin_error *error)
{
    return add_losses(job, (const confusion_job *)job, state, block, error);
}

const pl_reducer pl_score_reducer = PL_SUM_REDUCER("scores", add_scores);
static const pl_reducer CONFUSION_REDUCER = PL_SUM_REDUCER("confusion", add_scores_and_confusion);

/* ---- Passes ---- */

/* The job borrows from the model and the arena. Check the arena. */
static pl_job describe_job(pl_arena *arena, const purelin_model *model, const pl_reader *reader,
                           bool classes_only)
{
    pl_block_layer layer = pl_get_layer(model);
    double flops = pl_prepare_layer(arena, &layer, &model->schema, reader->source);
    size_t k = layer.outputs, classes = model->report.class_count;
    classes = classes_only && classes <= PURELIN_MAX_CONFUSION_CLASSES ? classes : 0;
    size_t counts[] = {layer.inputs, k,      layer.effect_count, layer.transposed,
                       classes_only, classes};
    return (pl_job){.reducer = &pl_score_reducer,
                    .schema = &model->schema,
                    .needs_low_halves = !classes_only,
                    .flops_per_row = flops + 64 * (double)k,
                    .sum_count =
                        classes_only ? TOTAL_COUNT + classes * classes : get_output_offset(k),
                    .counts = pl_arena_memdup(arena, counts, PARAMETER_COUNT, sizeof *counts),
                    .count_count = PARAMETER_COUNT,
                    .numbers = layer.parameters,
                    .number_count = pl_count_parameters(&layer)};
}

purelin_status pl_measure_residuals(const purelin_model *model, pl_reader *reader, size_t rows,
                                    pl_residual_moments *moments, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_job job = describe_job(&arena, model, reader, false);
    pl_dd *sums = pl_arena_calloc(&arena, job.sum_count, sizeof *sums);
    purelin_status status =
        arena.failed ? PL_NO_MEMORY(error) : pl_sum_rows_again(reader, &job, rows, sums, error);
    for (size_t c = 0; !status && c < model->report.output_count; c++) {
        const pl_dd *output_sums = sums + get_output_offset(c);
        double mean = output_sums[RESIDUAL].high / sums[WEIGHT].high;
        moments[c] = (pl_residual_moments){
            mean, pl_fmax(output_sums[LOSS].high / sums[WEIGHT].high - mean * mean, 0)};
    }
    return status;
}

purelin_status pl_measure_accuracy(purelin_model *model, pl_reader *reader, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_report *report = &model->report;
    pl_job job = describe_job(&arena, model, reader, true);
    pl_dd *sums = pl_arena_calloc(&arena, job.sum_count, sizeof *sums);
    size_t cell_count = job.sum_count - TOTAL_COUNT;
    double *results = pl_arena_doubles(&model->arena, 1 + cell_count, 1);
    purelin_status status = arena.failed || !results
                                ? PL_NO_MEMORY(error)
                                : pl_sum_rows_again(reader, &job, report->rows, sums, error);
    if (status)
        return status;
    results[0] = sums[CORRECT_ROWS].high / (double)report->rows;
    for (size_t i = 0; i < cell_count; i++)
        results[1 + i] = sums[TOTAL_COUNT + i].high;
    report->accuracy = results;
    report->confusion = cell_count ? results + 1 : nullptr;
    return PURELIN_OK;
}

static void compute_scores(const purelin_report *report, const pl_dd *sums, double *mse, double *r2)
{
    for (size_t c = 0; c < report->output_count; c++) {
        const pl_dd *output_sums = sums + get_output_offset(c);
        pl_dd variation = pl_dd_multiply(output_sums[SQUARES], sums[WEIGHT]);
        if (report->has_bias)
            variation =
                pl_dd_subtract(variation, pl_dd_multiply(output_sums[SUM], output_sums[SUM]));
        double total = variation.high / sums[WEIGHT].high;
        mse[c] = output_sums[LOSS].high / sums[WEIGHT].high;
        r2[c] =
            total > 0x1p-100 * output_sums[SQUARES].high ? 1 - output_sums[LOSS].high / total : NAN;
    }
}

/* `classes` is the size of the confusion matrix, which needs a local reader; or 0 for none. */
static purelin_status score_rows(const purelin_model *model, pl_reader *reader, size_t classes,
                                 purelin_scores **scores, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t k = model->report.output_count;
    pl_job job = describe_job(&arena, model, reader, false);
    pl_dd *sums = pl_arena_calloc(&arena, job.sum_count, sizeof *sums);
    purelin_scores *result =
        arena.failed ? nullptr
                     : calloc(1, sizeof *result + (2 * k + classes * classes) * sizeof(double));
    if (!result)
        return PL_NO_MEMORY(error);
    double *mse = (double *)(result + 1), *r2 = mse + k;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    job.reducer = classes ? &CONFUSION_REDUCER : job.reducer;
    confusion_job shared = {job, classes, classes ? r2 + k : nullptr, &lock};
    pl_row_counts counts = {};
    purelin_status status = pl_sum_rows(reader, &shared.job, sums, &counts, error);
    if (!status && !counts.rows)
        status =
            PL_BAD_DATA(error, "there are no rows to score%s",
                        counts.dropped_rows ? ": each has a missing cell or an unseen level" : "");
    if (status) {
        free(result);
        return status;
    }
    compute_scores(&model->report, sums, mse, r2);
    double accuracy =
        model->report.class_count ? sums[CORRECT_ROWS].high / (double)counts.rows : NAN;
    *result =
        (purelin_scores){counts.rows, counts.dropped_rows, mse, r2, accuracy, shared.confusion};
    *scores = result;
    return PURELIN_OK;
}

purelin_status pl_score(const purelin_model *model, pl_reader *reader, purelin_scores **scores,
                        purelin_error *error)
{
    return score_rows(model, reader, 0, scores, error);
}

purelin_status purelin_score_source(const purelin_model *model, const purelin_source *source,
                                    const purelin_options *options, purelin_scores **scores,
                                    purelin_error *error)
{
    if (scores)
        *scores = nullptr;
    if (!model || !scores)
        return PL_NULL_ARGUMENT(error);
    pl_reader reader;
    purelin_status status = pl_open_for_model(&reader, model, source, true, options, error);
    size_t classes = model->report.class_count;
    if (!status)
        status = score_rows(model, &reader,
                            classes <= PURELIN_MAX_SCORED_CONFUSION_CLASSES ? classes : 0, scores,
                            error);
    pl_reader_close(&reader);
    return status;
}

purelin_status purelin_score(const purelin_model *model, const purelin_data *data,
                             const purelin_options *options, purelin_scores **scores,
                             purelin_error *error)
{
    return purelin_score_source(model, &(purelin_source){.resident = data}, options, scores, error);
}
