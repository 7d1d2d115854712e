/* The online filter: a learner, and an encoder whose delay buffer persists from call to call.
 * A call saves the state first, and restores it on failure. */
#include <stdlib.h>

#include "data/encoder.h"
#include "data/schema_inference.h"
#include "online/learner.h"
#include "util/matrix.h"
#include "util/options.h"

/* LMS is limited to the safe rate for the samples so far. NLMS removes half of each error. RLS
 * takes the customary initial variance. */
static const double DEFAULT_RATES[] = {[PL_LMS] = 1e100, [PL_NLMS] = 0.5, [PL_RLS] = 1000};

/* Far below overflow. A barely representable sample would stay in the delay buffer or the weights,
 * and make every later call overflow. */
constexpr double MAX_MAGNITUDE = 1e100;

struct purelin_filter {
    pl_arena arena;
    purelin_options options;
    purelin_schema schema;
    const purelin_schema *given_schema; /* numbers the levels of matrices without a schema */
    pl_learner learner;
    double *saved_weights;
    pl_delay_buffer saved_history;

    pl_progress progress;
    purelin_source source;
    pl_block_consumer consumer;
    pl_encoder encoder;
    double *outputs;
};

static purelin_status learn_block(void *context, size_t, const pl_block *block,
                                  purelin_error *error)
{
    purelin_filter *filter = context;
    pl_samples samples = {.x = block->x,
                          .y = block->y,
                          .weights = block->weights,
                          .outputs = filter->outputs + block->first_row * filter->learner.frame.k};
    return pl_learn_samples(&filter->learner, &samples, block->checked, error);
}

/* The filter's schema is the caller's with its levels sorted. */
static purelin_status adopt_schema(purelin_filter *filter, const purelin_schema *schema,
                                   purelin_error *error)
{
    purelin_status status = pl_schema_check(schema, error);
    if (status)
        return status;
    purelin_schema complete = pl_schema_with_defaults(schema),
                   *given = pl_arena_calloc(&filter->arena, 1, sizeof *given);
    bool copied = given && pl_schema_copy(&filter->arena, &complete, given) &&
                  pl_schema_copy(&filter->arena, &complete, &filter->schema);
    for (size_t j = 0; copied && j < pl_column_count(schema); j++) {
        const purelin_column *column = pl_column(&filter->schema, j);
        copied = !column->level_count || pl_sort_levels(column, (const char **)column->levels);
        for (size_t i = 0; i < column->level_count; i++)
            filter->schema.levels_renumbered |=
                strcmp(column->levels[i], pl_column(given, j)->levels[i]) != 0;
    }
    if (!copied)
        return PL_NO_MEMORY(error);
    filter->given_schema = given;
    pl_choose_baselines(&filter->schema, &filter->options);
    if (!schema->target_count || (pl_is_classifier(schema) && schema->targets->level_count < 2))
        return PL_BAD_ARGUMENT(error, "a filter needs a target: numbers, or two classes or more");
    return PURELIN_OK;
}

static purelin_status check_options(pl_rule rule, const purelin_options *options,
                                    const purelin_model *start, purelin_error *error)
{
    if (!rule || rule == PL_BATCH_LMS)
        return PL_BAD_ARGUMENT(error, "a filter's rule must be lms, nlms or rls");
    if (options->epochs || options->goal != 0)
        return PL_BAD_ARGUMENT(
            error, "a filter learns from each sample once, so it takes no epochs and no goal");
    if (options->device && strcmp(options->device, "cpu") != 0)
        return PL_BAD_ARGUMENT(error, "a filter runs only on the device cpu");
    if (rule == PL_NLMS && options->rate >= 2)
        return pl_fail_diverged(rule, options->rate, DEFAULT_RATES[rule], error);
    if (start && start->report.has_bias && options->no_bias)
        return PL_BAD_ARGUMENT(error,
                               "a filter without a bias cannot start from a model that has one");
    purelin_status status = pl_check_reserved(options, error);
    return status ? status : pl_check_rule_options(rule, options, error);
}

static purelin_status init_state(purelin_filter *filter, pl_rule rule, purelin_error *error)
{
    const purelin_schema *schema = &filter->schema;
    size_t m = pl_input_count(schema, PL_MODEL_LEVELS);
    pl_frame frame = {.m = m, .k = pl_output_count(schema, PL_MODEL_LEVELS), .inputs = m};
    filter->consumer = (pl_block_consumer){.schema = schema,
                                           .coding = PL_MODEL_LEVELS,
                                           .keeps_all_rows = true,
                                           .context = filter,
                                           .consume = learn_block};
    pl_progress_init(&filter->progress, &filter->options);
    purelin_status status =
        pl_count_absorbed(schema)
            ? PL_BAD_ARGUMENT(error, "a filter cannot learn the effects of absorbed columns")
            : pl_learner_init(&filter->learner, &filter->options, frame, DEFAULT_RATES[rule],
                              error);
    if (!status)
        status = pl_encoder_init(&filter->encoder, &filter->consumer, &filter->source,
                                 &filter->progress, error);
    if (status)
        return status;
    filter->saved_weights = pl_arena_doubles(&filter->arena, filter->learner.state_size, 1);
    filter->saved_history = pl_allocate_delay_buffer(&filter->arena, schema);
    return filter->arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}

static void import_weights(pl_adaptive *layer, const purelin_report *start)
{
    for (size_t c = 0, m = layer->inputs; c < layer->outputs; c++) {
        double *weights = layer->weights + c * pl_weight_stride(m);
        memcpy(weights, start->weights + c * m, m * sizeof *weights);
        weights[m] = start->bias[c];
    }
}

purelin_status purelin_filter_new(const purelin_schema *schema, const purelin_model *start,
                                  const purelin_options *options, purelin_filter **filter,
                                  purelin_error *error)
{
    if (filter)
        *filter = nullptr;
    if (!filter || (!schema && !start))
        return PL_NULL_ARGUMENT(error);
    options = pl_options_or_defaults(options);
    pl_rule rule = pl_find_rule(options->solver);
    purelin_status status = check_options(rule, options, start, error);
    purelin_filter *result = status ? nullptr : calloc(1, sizeof *result);
    if (!result)
        return status ? status : PL_NO_MEMORY(error);
    result->options =
        (purelin_options){.solver = pl_get_rule_name(rule),
                          .no_bias = start ? !start->report.has_bias : options->no_bias,
                          .rate = options->rate,
                          .forget = options->forget,
                          .progress = options->progress,
                          .progress_context = options->progress_context};
    if (!start)
        status = adopt_schema(result, schema, error);
    else if (!pl_schema_copy(&result->arena, &start->schema, &result->schema))
        status = PL_NO_MEMORY(error);
    if (!status)
        status = init_state(result, rule, error);
    if (status) {
        purelin_filter_free(result);
        return status;
    }
    if (start)
        import_weights(&result->learner.layer, &start->report);
    *filter = result;
    return PURELIN_OK;
}

/* Checks the inputs that will stay in the delay buffer. The kernel checks the others. */
static purelin_status check_buffered_inputs(purelin_filter *filter, purelin_error *error)
{
    pl_decoder *decoder = &filter->encoder.decoder;
    size_t rows = pl_min(decoder->batch.rows, pl_max_delay(&filter->schema)),
           first = decoder->batch.rows - rows;
    if (!rows)
        return PURELIN_OK;
    purelin_matrix x;
    purelin_status status = pl_decode_view(decoder, PURELIN_INPUT, first, rows, &x, error);
    size_t degree = filter->schema.degree;
    double max_value = degree > 1 ? pow(MAX_MAGNITUDE, 1 / (double)degree) : MAX_MAGNITUDE;
    for (size_t j = 0; !status && j < x.columns; j++)
        for (size_t i = 0; !pl_column(&filter->schema, j)->categorical && i < rows; i++) {
            double magnitude = fabs(pl_load_double(pl_element_address(&x, i, j), x.type));
            if (magnitude > max_value && !isinf(magnitude))
                return pl_locate_error(decoder, first + i, j,
                                       PL_BAD_DATA(error, "the value is too large for a filter"),
                                       error);
        }
    return status;
}

/* Errors far above the targets are divergence only if some step could have overshot. */
static purelin_status check_divergence(const pl_learner *learner, purelin_error *error)
{
    const pl_adaptive *layer = &learner->layer;
    bool finite = pl_learner_is_finite(learner);
    if (layer->stats.target_squares > MAX_MAGNITUDE * MAX_MAGNITUDE)
        return PL_NOT_FINITE(error);
    if (layer->rule == PL_RLS || pl_get_current_rate(learner) * layer->stats.max_power <= 2)
        return finite ? PURELIN_OK : PL_NOT_FINITE(error);
    double loss = 0;
    for (size_t c = 0; c < layer->outputs; c++)
        loss += layer->losses[c];
    return finite && loss <= PL_DIVERGENCE_RATIO * layer->stats.target_squares
               ? PURELIN_OK
               : pl_fail_diverged(layer->rule, layer->rate, pl_get_safe_rate(learner), error);
}

static purelin_status learn_rows(purelin_filter *filter, const purelin_data *data,
                                 purelin_error *error)
{
    pl_decoder *decoder = &filter->encoder.decoder;
    pl_slicer slicer = {.data = data, .worker_count = 1};
    purelin_status status = PURELIN_OK;
    for (purelin_batch slice; !status && pl_next_slice(&slicer, &slice);)
        if (!(status = pl_decoder_bind(decoder, data, slice, slice.first_row > 0, error)) &&
            !(status = check_buffered_inputs(filter, error)))
            status = pl_encode_batch(&filter->encoder, error);
    if (!status)
        status = pl_check_rounding_errors(&decoder->counts, &filter->schema, nullptr, error);
    if (decoder->counts.has_rounding_errors)
        memset(decoder->counts.rounding_errors, 0,
               (pl_column_count(&filter->schema) + 1) * sizeof(double));
    decoder->counts.has_rounding_errors = false;
    return status ? status : check_divergence(&filter->learner, error);
}

static purelin_status learn_or_restore(purelin_filter *filter, const purelin_data *data,
                                       purelin_error *error)
{
    pl_adaptive *layer = &filter->learner.layer;
    size_t size = filter->learner.state_size * sizeof(double);
    auto stats = layer->stats;
    memcpy(filter->saved_weights, layer->weights, size);
    pl_delay_buffer_copy(&filter->saved_history, &filter->encoder.history);
    purelin_status status = learn_rows(filter, data, error);
    if (status) {
        memcpy(layer->weights, filter->saved_weights, size);
        pl_delay_buffer_copy(&filter->encoder.history, &filter->saved_history);
        layer->stats = stats;
    }
    return status;
}

purelin_status purelin_filter_process(purelin_filter *filter, const purelin_data *data,
                                      double *outputs, purelin_error *error)
{
    if (!filter || !data)
        return PL_NULL_ARGUMENT(error);
    /* A filter that starts from a model gives bare matrices no schema, as purelin_predict does. */
    purelin_schema schema = filter->schema;
    purelin_status status =
        data->batch_count
            ? pl_check_data(data, &schema, true, error)
            : pl_get_data_schema(nullptr, data, filter->given_schema, true, &schema, error);
    if (status)
        return status;
    if (!outputs && pl_count_rows(data))
        return PL_NULL_ARGUMENT(error);
    filter->source = (purelin_source){.schema = &schema, .resident = data};
    filter->outputs = outputs;
    pl_progress_init(&filter->progress, &filter->options);
    pl_progress_begin_pass(&filter->progress);
    return learn_or_restore(filter, data, error);
}

purelin_status purelin_filter_model(const purelin_filter *filter, purelin_model **model,
                                    purelin_error *error)
{
    if (model)
        *model = nullptr;
    if (!filter || !model)
        return PL_NULL_ARGUMENT(error);
    purelin_model *result = nullptr;
    purelin_status status = pl_model_new(&filter->schema, &result, error);
    if (status)
        return status;
    const pl_adaptive *layer = &filter->learner.layer;
    pl_export_weights(&filter->learner, result);
    pl_report_no_summary(result);
    result->report.has_bias = layer->bias;
    result->report.rows = layer->stats.learned;
    result->report.passes = 1;
    /* The skipped rows, less those at the start that had no full history. */
    result->report.dropped_rows =
        layer->stats.skipped - pl_min(layer->stats.skipped, filter->encoder.history.filled_rows);
    double mean = 0;
    for (size_t c = 0; c < layer->outputs; c++) {
        result->mse[c] = layer->losses[c] / layer->stats.weight;
        result->r2[c] = NAN;
        mean += result->mse[c] / (double)layer->outputs;
    }
    double rate =
        layer->limits_rate && !layer->stats.learned ? NAN : pl_get_current_rate(&filter->learner);
    if (!pl_report_epochs(result, layer->rule, rate, &mean, 1, "epochs")) {
        purelin_model_free(result);
        return PL_NO_MEMORY(error);
    }
    *model = result;
    return PURELIN_OK;
}

void purelin_filter_free(purelin_filter *filter)
{
    if (!filter)
        return;
    pl_encoder_free(&filter->encoder);
    pl_arena_free(&filter->learner.arena);
    pl_arena_free(&filter->arena);
    free(filter);
}
