#include "online/learner.h"

#include "util/matrix.h"

enum { WHITENED_ROWS = 192 }; /* amortises reading the whitening matrix */

static pl_layer get_whitener(const pl_frame *frame)
{
    return (pl_layer){.inputs = frame->m,
                      .outputs = frame->inputs,
                      .weights = frame->whitening,
                      .shift = frame->shift};
}

purelin_status pl_learner_init(pl_learner *learner, const purelin_options *options, pl_frame frame,
                               double default_rate, purelin_error *error)
{
    pl_rule rule = pl_find_rule(options->solver);
    *learner = (pl_learner){.frame = frame};
    pl_adaptive *layer = &learner->layer;
    *layer =
        (pl_adaptive){.rule = rule,
                      .inputs = frame.inputs,
                      .outputs = frame.k,
                      .bias = !options->no_bias,
                      .limits_rate = options->rate == 0 && (rule == PL_LMS || rule == PL_NLMS),
                      .rate = options->rate != 0 ? options->rate : default_rate,
                      .forget = options->forget != 0 ? options->forget : 1,
                      .target_transform = {.shift = frame.shift ? frame.shift + frame.m : nullptr}};
    if (!frame.whitening)
        layer->input_transform = (pl_affine_transform){.shift = frame.shift, .scale = frame.scale};
    if (rule == PL_RLS && frame.inputs > PURELIN_MAX_SUMMARY_INPUTS)
        return PL_FAIL(error, PURELIN_TOO_LARGE, "%zu inputs are too many: rls takes at most %d",
                       frame.inputs, PURELIN_MAX_SUMMARY_INPUTS);

    const pl_kernel *kernel = pl_get_kernel();
    pl_layer whitener = get_whitener(&frame);
    size_t stride = pl_weight_stride(frame.inputs), losses = pl_round_up(frame.k, PL_PAD);
    learner->state_size = frame.k * stride + losses +
                          (rule == PL_RLS ? 2 * stride + pl_factor_size(frame.inputs) : 0);
    layer->weights = pl_arena_zeros(&learner->arena, learner->state_size, 1);
    learner->work = pl_arena_doubles(
        &learner->arena,
        pl_max(kernel->adapt_work(layer),
               frame.whitening ? kernel->multiply_work(WHITENED_ROWS, &whitener) : 0),
        1);
    if (frame.whitening)
        learner->whitened = pl_arena_doubles(&learner->arena, WHITENED_ROWS, frame.inputs);
    if (learner->arena.failed)
        return PL_NO_MEMORY(error);
    layer->losses = layer->weights + frame.k * stride;
    if (rule == PL_RLS) {
        layer->variances = layer->losses + losses;
        layer->peaks = layer->variances + stride;
        layer->factor = layer->peaks + stride;
        for (size_t j = 0; j < stride; j++)
            layer->variances[j] = layer->rate;
    }
    return PURELIN_OK;
}

static void adapt_whitened(pl_learner *learner, const pl_samples *samples)
{
    const pl_kernel *kernel = pl_get_kernel();
    pl_layer whitener = get_whitener(&learner->frame);
    for (size_t first = 0; first < samples->x.rows; first += WHITENED_ROWS) {
        size_t rows = pl_min(samples->x.rows - first, WHITENED_ROWS);
        purelin_matrix x = pl_slice_rows(samples->x, first, rows);
        kernel->multiply(&x, &whitener, learner->whitened, learner->work);
        pl_samples part = {.x = purelin_row_major(learner->whitened, rows, whitener.outputs),
                           .y = pl_slice_rows(samples->y, first, rows),
                           .weights = samples->weights ? samples->weights + first : nullptr};
        kernel->adapt(&learner->layer, &part, learner->work);
    }
}

purelin_status pl_learn_samples(pl_learner *learner, const pl_samples *samples, bool allow_missing,
                                purelin_error *error)
{
    const pl_sample_stats *stats = &learner->layer.stats;
    size_t skipped = stats->skipped;
    if (learner->frame.whitening)
        adapt_whitened(learner, samples);
    else
        pl_get_kernel()->adapt(&learner->layer, samples, learner->work);
    return stats->overflowed || (stats->skipped > skipped && !allow_missing) ? PL_NOT_FINITE(error)
                                                                             : PURELIN_OK;
}

double pl_get_safe_rate(const pl_learner *learner)
{
    return PL_SAFE_STEP / learner->layer.stats.max_power;
}

double pl_get_current_rate(const pl_learner *learner)
{
    const pl_adaptive *layer = &learner->layer;
    return layer->limits_rate ? fmin(layer->rate, pl_get_safe_rate(learner)) : layer->rate;
}

bool pl_learner_is_finite(const pl_learner *learner)
{
    const pl_adaptive *layer = &learner->layer;
    size_t count = layer->outputs * (pl_weight_stride(layer->inputs) + 1); /* with the losses */
    purelin_matrix state = purelin_row_major(layer->weights, 1, count);
    return pl_get_kernel()->all_finite(&state);
}

void pl_export_weights(const pl_learner *learner, purelin_model *model)
{
    const pl_frame *frame = &learner->frame;
    size_t m = frame->m;
    for (size_t c = 0; c < frame->k; c++) {
        const double *learned = learner->layer.weights + c * pl_weight_stride(frame->inputs);
        double *weights = model->weights + c * m;
        for (size_t j = 0; j < m; j++)
            weights[j] =
                frame->whitening ? 0 : learned[j] * (frame->scale ? frame->scale[j] : 1) + 0.0;
        for (size_t i = 0; frame->whitening && i < frame->inputs; i++)
            for (size_t j = 0; j < m; j++)
                weights[j] += learned[i] * frame->whitening[i * m + j];
        pl_dd bias = pl_two_sum(learned[frame->inputs], frame->shift ? frame->shift[m + c] : 0);
        for (size_t j = 0; frame->shift && j < m; j++)
            bias = pl_dd_subtract(bias,
                                  pl_dd_multiply(pl_dd_of(weights[j]), pl_dd_of(frame->shift[j])));
        model->bias[c] = bias.high;
    }
}

bool pl_report_epochs(purelin_model *model, pl_rule rule, double rate, const double *history,
                      size_t epochs, const char *stopped)
{
    purelin_report *report = &model->report;
    report->solver = pl_get_rule_name(rule);
    report->epochs = epochs;
    report->rate = pl_arena_memdup(&model->arena, &rate, 1, sizeof rate);
    report->mse_by_epoch = pl_arena_memdup(&model->arena, history, epochs, sizeof *history);
    report->stopped = stopped;
    return !model->arena.failed;
}

void pl_report_no_summary(purelin_model *model)
{
    purelin_report *report = &model->report;
    report->rank = PURELIN_UNKNOWN_RANK;
    report->condition = report->digits = NAN;
    for (size_t j = 0; j < report->input_count + report->output_count; j++)
        model->input_sd[j] = NAN; /* the targets' follow the inputs' */
}

purelin_status pl_fail_diverged(pl_rule rule, double rate, double safe_rate, purelin_error *error)
{
    return PL_FAIL(error, PURELIN_UNSOLVED,
                   "%s diverges on this data at the rate %g; a safe rate is %.5g, or give no rate "
                   "and one is chosen",
                   pl_get_rule_name(rule), rate, safe_rate);
}
