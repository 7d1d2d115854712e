/* A model's file: the tensors `weight`, `bias` and any `effects`, its schema, and the rest of its
 * report. The report's real values are stored as binary, so they keep every bit and depend on no
 * locale. */
#include <errno.h>
#include <string.h>

#include "io/safetensors/json_values.h"
#include "kernel/kernel.h"
#include "model/model.h"

/* The schema and the tensors hold some fields, and missing_cells is all zeros if no row was
 * dropped. */
static bool is_stored(const purelin_model *model, const pl_field *field)
{
    static const char *const derived[] = {"inputs", "outputs",  "classes", "weights",
                                          "bias",   "absorbed", "effects", nullptr};
    return !pl_string_is_one_of(pl_string_from(field->name), derived) &&
           (field->offset != offsetof(purelin_report, missing_cells) || model->report.dropped_rows);
}

static size_t count_elements(const purelin_model *model, const pl_field *field)
{
    size_t element_count = 1;
    for (const char *dimension = field->shape; *dimension; dimension++)
        element_count *= pl_get_extent(model, *dimension);
    return element_count;
}

/* ---- Writing ---- */

/* Real values are appended to `reals`, and the JSON holds their range [begin, end]. */
static json_t *field_to_json(const purelin_model *model, const pl_field *field,
                             const purelin_field *value, pl_vector *reals)
{
    size_t element_count = count_elements(model, field), begin = reals->size / sizeof(double);
    switch (field->kind) {
    case PL_COUNT:
        return json_integer((json_int_t)value->single);
    case PL_FLAG:
        return json_boolean(value->single != 0);
    case PL_TEXT:
        return json_string(value->texts[0]);
    case PL_TEXTS:
        return pl_strings_to_json(value->texts, element_count);
    default:
        return pl_vector_append(reals, value->numbers, element_count * sizeof(double))
                   ? pl_counts_to_json((size_t[]){begin, begin + element_count}, 2)
                   : nullptr;
    }
}

static json_t *report_to_json(const purelin_model *model, pl_vector *reals)
{
    json_t *report = json_object();
    purelin_field value;
    for (size_t i = 0; report && pl_get_field(i); i++) {
        const pl_field *field = pl_get_field(i);
        if (is_stored(model, field) && pl_read_field(model, field, &value) &&
            json_object_set_new(report, field->name, field_to_json(model, field, &value, reals)) !=
                0) {
            json_decref(report);
            report = nullptr;
        }
    }
    return report;
}

purelin_status purelin_model_encode(const purelin_model *model, void **bytes, size_t *size,
                                    purelin_error *error)
{
    if (bytes)
        *bytes = nullptr;
    if (!model || !bytes || !size)
        return PL_NULL_ARGUMENT(error);
    size_t m = model->report.input_count, k = model->report.output_count, count = 2;
    [[gnu::cleanup(pl_vector_free)]] pl_vector reals = {};
    errno = 0;
    json_t *metadata = json_pack("{soso}", "schema", pl_schema_to_json(&model->schema), "report",
                                 report_to_json(model, &reals));
    pl_tensor tensors[4] = {{"weight", 2, {k, m}, model->weights}, {"bias", 1, {k}, model->bias}};
    if (model->report.effect_count)
        tensors[count++] =
            (pl_tensor){"effects", 2, {k, model->report.effect_count}, model->effects};
    tensors[count++] = (pl_tensor){PL_REALS_KEY, 1, {reals.size / sizeof(double)}, reals.data};
    return pl_container_encode("model", metadata, tensors, count, bytes, size, error);
}

/* ---- Reading ---- */

/* Returns the range [begin, end] of `reals`, or nullptr if it is invalid for the field. */
static const double *reals_from_json(purelin_model *model, const pl_field *field,
                                     const json_t *value, const pl_tensor *reals)
{
    size_t begin = 0, end = 0, *length = pl_get_variable_extent(model, field);
    if (json_array_size(value) != 2 || !pl_count_from_json(json_array_get(value, 0), &begin) ||
        !pl_count_from_json(json_array_get(value, 1), &end) || begin > end || end > reals->shape[0])
        return nullptr;
    if (length)
        *length = end - begin;
    const double *values = (const double *)reals->data + begin;
    bool is_valid = end - begin == count_elements(model, field) &&
                    (field->kind != PL_COUNTS || pl_are_counts(values, end - begin));
    return is_valid ? values : nullptr;
}

static bool field_from_json(purelin_model *model, const pl_field *field, const json_t *value,
                            const pl_tensor *reals)
{
    void *destination = (char *)&model->report + field->offset;
    size_t *length = pl_get_variable_extent(model, field);
    switch (field->kind) {
    case PL_COUNT:
        return pl_count_from_json(value, destination);
    case PL_FLAG:
        *(bool *)destination = json_is_true(value);
        return json_is_boolean(value);
    case PL_TEXT:
        *(const char **)destination =
            json_is_string(value) ? pl_arena_sprintf(&model->arena, "%s", json_string_value(value))
                                  : nullptr;
        return *(const char **)destination != nullptr;
    case PL_TEXTS:
        *(const char ***)destination =
            length ? pl_strings_from_json(&model->arena, value, length) : nullptr;
        return *(const char ***)destination != nullptr;
    case PL_REAL:
        const double *real = reals_from_json(model, field, value, reals);
        *(double *)destination = real ? *real : 0;
        return real != nullptr;
    default:
        *(const double **)destination = reals_from_json(model, field, value, reals);
        return *(const double **)destination != nullptr;
    }
}

/* The invariants that users of a report rely on. */
static bool is_consistent(const purelin_report *report)
{
    return (report->rank <= report->input_count || report->rank == PURELIN_UNKNOWN_RANK) &&
           (!report->ridge_grid || report->ridge_count) &&
           (!report->accuracy || report->class_count) && (!report->confusion || report->accuracy) &&
           (!report->within_r2 || report->effect_count);
}

/* A group's fields are all present or all absent, so users need to test only one of them. */
static bool report_from_json(purelin_model *model, pl_container *container)
{
    const json_t *report = pl_container_get_json(container, "report");
    pl_tensor reals = pl_container_decode_reals(container, &model->arena);
    if (!reals.data)
        return false;
    bool present[PL_FIELD_GROUPS] = {[PL_ALWAYS] = true,
                                     [PL_EFFECTS] = model->report.effect_count > 0};
    for (size_t i = 0; pl_get_field(i); i++)
        present[pl_get_field(i)->group] |=
            json_object_get(report, pl_get_field(i)->name) != nullptr;
    for (size_t i = 0; pl_get_field(i); i++) {
        const pl_field *field = pl_get_field(i);
        if (present[field->group] && is_stored(model, field) &&
            !field_from_json(model, field, json_object_get(report, field->name), &reals))
            return false;
    }
    return is_consistent(&model->report);
}

static purelin_status read_model(pl_container *container, purelin_model **model,
                                 purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    purelin_schema schema;
    purelin_status status = pl_read_schema(container, &arena, &schema, error);
    if (status)
        return status;
    size_t m = pl_input_count(&schema, PL_MODEL_LEVELS),
           k = pl_output_count(&schema, PL_MODEL_LEVELS), l = pl_count_effects(&schema);
    const void *weights =
        pl_container_get_tensor(container, (pl_tensor){"weight", 2, {k, m}, nullptr});
    const void *bias = pl_container_get_tensor(container, (pl_tensor){"bias", 1, {k}, nullptr});
    const void *effects =
        pl_container_get_tensor(container, (pl_tensor){"effects", 2, {k, l}, nullptr});
    if (!weights || !bias || (l && !effects) ||
        (pl_is_classifier(&schema) && schema.targets[0].level_count < 2))
        return pl_report_corruption(container, "its tensors do not match its schema", error);
    status = pl_model_new(&schema, model, error);
    if (status)
        return status;
    memcpy((*model)->weights, weights, k * m * sizeof(double));
    memcpy((*model)->bias, bias, k * sizeof(double));
    if (l)
        memcpy((*model)->effects, effects, k * l * sizeof(double));
    purelin_matrix parameters = purelin_row_major((*model)->weights, 1, k * (m + 1 + l));
    if (!pl_get_kernel()->all_finite(&parameters))
        return pl_report_corruption(container, "a weight is not finite", error);
    return report_from_json(*model, container)
               ? PURELIN_OK
               : pl_report_corruption(container, "its report is not valid", error);
}

purelin_status purelin_model_decode(const void *bytes, size_t size, purelin_model **model,
                                    purelin_error *error)
{
    if (model)
        *model = nullptr;
    if (!model || (!bytes && size))
        return PL_NULL_ARGUMENT(error);
    pl_container container;
    purelin_status status = pl_container_open(&container, "model", bytes, size, error);
    if (!status)
        status = read_model(&container, model, error);
    if (status) {
        purelin_model_free(*model);
        *model = nullptr;
    }
    pl_container_close(&container);
    return status;
}
