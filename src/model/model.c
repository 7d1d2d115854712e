#include "model/model.h"

#include <stdlib.h>

#include "util/norm.h"

static bool describe_effects(purelin_model *model, size_t effect_count)
{
    purelin_report *report = &model->report;
    const char **names =
        pl_arena_calloc(&model->arena, pl_count_absorbed(&model->schema), sizeof *names);
    for (size_t j = 0; names && j < model->schema.input_count; j++)
        if (model->schema.inputs[j].absorbed)
            names[report->absorbed_count++] = model->schema.inputs[j].name;
    report->absorbed = names;
    report->effect_count = effect_count;
    report->effects = model->effects;
    size_t m = report->input_count, k = report->output_count;
    report->within_r2 = model->within_r2 = pl_arena_doubles(&model->arena, k, 1);
    report->identified = model->identified = pl_arena_doubles(&model->arena, m, 1);
    if (model->arena.failed)
        return false;
    for (size_t c = 0; c < k; c++)
        model->within_r2[c] = NAN;
    for (size_t j = 0; j < m; j++)
        model->identified[j] = 1;
    return true;
}

purelin_status pl_model_new(const purelin_schema *schema, purelin_model **model,
                            purelin_error *error)
{
    purelin_model *result = calloc(1, sizeof *result);
    const char *const *inputs = nullptr, *const *outputs = nullptr;
    if (result && pl_schema_copy(&result->arena, schema, &result->schema)) {
        result->plain = pl_is_plain(schema);
        result->named_schema = result->schema;
        result->is_named = schema->inputs || !result->plain;
        if (!result->is_named)
            result->named_schema.inputs = (const purelin_column *)pl_arena_doubles(
                &result->arena, schema->input_count, sizeof(purelin_column) / sizeof(double));
        if (pl_schema_name_columns(&result->arena, &result->named_schema)) {
            inputs = pl_list_expanded_names(&result->arena, &result->schema, PURELIN_INPUT);
            outputs = pl_list_expanded_names(&result->arena, &result->schema, PURELIN_TARGET);
        }
    }
    size_t m = pl_input_count(schema, PL_MODEL_LEVELS),
           k = pl_output_count(schema, PL_MODEL_LEVELS);
    size_t effect_count = result && !result->plain ? pl_count_effects(schema) : 0;
    size_t other_count = (5 + effect_count) * k + m + pl_column_count(schema) + 1;
    double *numbers =
        inputs && outputs ? pl_arena_doubles(&result->arena, k * m + other_count, 1) : nullptr;
    if (!numbers) {
        purelin_model_free(result);
        return PL_NO_MEMORY(error);
    }
    memset(numbers + k * m, 0, other_count * sizeof *numbers);
    result->report = (purelin_report){
        .input_count = m, .output_count = k, .inputs = inputs, .outputs = outputs, .notes = inputs};
    result->report.weights = result->weights = numbers;
    result->report.bias = result->bias = numbers + k * m;
    result->effects = result->bias + k;
    result->report.ridge = result->ridge = result->effects + k * effect_count;
    result->report.mse = result->mse = result->ridge + k;
    result->report.r2 = result->r2 = result->mse + k;
    result->report.input_sd = result->input_sd = result->r2 + k;
    result->report.target_sd = result->target_sd = result->input_sd + m;
    result->report.missing_cells = result->missing_cells = result->target_sd + k;
    if (pl_is_classifier(schema)) {
        result->report.class_count = schema->targets[0].level_count;
        result->report.classes = result->schema.targets[0].levels;
    }
    if (effect_count && !describe_effects(result, effect_count)) {
        purelin_model_free(result);
        return PL_NO_MEMORY(error);
    }
    *model = result;
    return PURELIN_OK;
}

bool pl_model_add_note(purelin_model *model, const char *note)
{
    purelin_report *report = &model->report;
    const char **notes =
        note ? pl_arena_calloc(&model->arena, report->note_count + 1, sizeof *notes) : nullptr;
    if (!notes)
        return false;
    for (size_t i = 0; i < report->note_count; i++)
        notes[i] = report->notes[i];
    notes[report->note_count++] = note;
    report->notes = notes;
    return true;
}

purelin_status pl_open_for_model(pl_reader *reader, const purelin_model *model,
                                 const purelin_source *source, bool with_targets,
                                 const purelin_options *options, purelin_error *error)
{
    const purelin_schema *expected = &model->schema;
    const purelin_data *data = source ? source->resident : nullptr;
    /* With the model's schema, the level indices of bare matrices would escape validation. */
    bool is_bare = data && !data->schema && !data->batch_count;
    purelin_status status =
        pl_reader_open(reader, source, is_bare ? nullptr : expected, with_targets, options, error);
    if (status)
        return status;
    const purelin_schema *given = reader->source->schema;
    if (given->input_count != expected->input_count)
        return PL_BAD_DATA(error, "the data has %zu inputs, but the model takes %zu",
                           given->input_count, expected->input_count);
    if (with_targets && given->target_count != expected->target_count)
        return PL_BAD_DATA(error, "the data has %zu targets, but the model has %zu",
                           given->target_count, expected->target_count);
    return PURELIN_OK;
}

PL_VECTORIZED static ptrdiff_t find_maximum(const double *values, size_t count)
{
    double best = -INFINITY, nan_count = 0;
#pragma omp simd simdlen(16) reduction(max : best) reduction(+ : nan_count)
    for (size_t c = 0; c < count; c++) {
        best = pl_fmax(values[c], best);
        nan_count += isnan(values[c]) ? 1 : 0;
    }
    ptrdiff_t index = 0;
    while (nan_count == 0 && values[index] != best)
        index++;
    return nan_count == 0 ? index : -1;
}

ptrdiff_t pl_choose_class(const double *outputs, size_t k)
{
    constexpr size_t MIN_VECTORIZED_OUTPUTS = 32; /* fewer do not repay a second loop */
    if (k >= MIN_VECTORIZED_OUTPUTS)
        return find_maximum(outputs, k);
    size_t best = 0;
    for (size_t c = 0; c < k; c++) {
        if (isnan(outputs[c]))
            return -1;
        best = outputs[c] > outputs[best] ? c : best;
    }
    return k == 1 ? outputs[0] > 0 : (ptrdiff_t)best;
}

ptrdiff_t purelin_class_of(const purelin_model *model, const double *outputs)
{
    return model && outputs ? pl_choose_class(outputs, model->report.output_count) : -1;
}

void purelin_model_free(purelin_model *model)
{
    if (model)
        pl_arena_free(&model->arena);
    free(model);
}

const purelin_report *purelin_model_report(const purelin_model *model)
{
    return model ? &model->report : nullptr;
}

const purelin_schema *purelin_model_schema(const purelin_model *model)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (model && !model->is_named) {
        pthread_mutex_lock(&lock);
        for (size_t j = 0; !model->is_named && j < model->schema.input_count; j++)
            ((purelin_column *)model->named_schema.inputs)[j] =
                (purelin_column){.name = model->report.inputs[j]};
        ((purelin_model *)model)->is_named = true;
        pthread_mutex_unlock(&lock);
    }
    return model ? &model->named_schema : nullptr;
}
