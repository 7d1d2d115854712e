/* The only list of a report's values. JSON, the Python report and the model file all follow it. */
#include <math.h>

#include "model/model.h"

#define FIELD(group, name, kind, shape) {group, #name, kind, offsetof(purelin_report, name), shape}

static const pl_field FIELDS[] = {
    FIELD(PL_ALWAYS, rows, PL_COUNT, ""),
    FIELD(PL_ALWAYS, dropped_rows, PL_COUNT, ""),
    FIELD(PL_ALWAYS, inputs, PL_TEXTS, "m"),
    FIELD(PL_ALWAYS, outputs, PL_TEXTS, "k"),
    FIELD(PL_ALWAYS, weights, PL_REALS, "km"),
    FIELD(PL_ALWAYS, bias, PL_REALS, "k"),
    FIELD(PL_ALWAYS, has_bias, PL_FLAG, ""),
    FIELD(PL_ALWAYS, rank, PL_COUNT, ""),
    FIELD(PL_ALWAYS, solver, PL_TEXT, ""),
    FIELD(PL_ALWAYS, passes, PL_COUNT, ""),
    FIELD(PL_ALWAYS, condition, PL_REAL, ""),
    FIELD(PL_ALWAYS, digits, PL_REAL, ""),
    FIELD(PL_ALWAYS, ridge, PL_REALS, "k"),
    FIELD(PL_ALWAYS, mse, PL_REALS, "k"),
    FIELD(PL_ALWAYS, r2, PL_REALS, "k"),
    FIELD(PL_ALWAYS, input_sd, PL_REALS, "m"),
    FIELD(PL_ALWAYS, target_sd, PL_REALS, "k"),
    FIELD(PL_ALWAYS, missing_cells, PL_COUNTS, "r"),
    FIELD(PL_NOTES, notes, PL_TEXTS, "n"),
    FIELD(PL_RIDGE_CURVE, ridge_grid, PL_REALS, "g"),
    FIELD(PL_RIDGE_CURVE, ridge_scores, PL_REALS, "kg"),
    FIELD(PL_STATISTICS, std_errors, PL_REALS, "km"),
    FIELD(PL_STATISTICS, t_values, PL_REALS, "km"),
    FIELD(PL_STATISTICS, p_values, PL_REALS, "km"),
    FIELD(PL_STATISTICS, intervals, PL_REALS, "km2"),
    FIELD(PL_STATISTICS, bias_std_error, PL_REALS, "k"),
    FIELD(PL_STATISTICS, bias_t_value, PL_REALS, "k"),
    FIELD(PL_STATISTICS, bias_p_value, PL_REALS, "k"),
    FIELD(PL_STATISTICS, bias_interval, PL_REALS, "k2"),
    FIELD(PL_STATISTICS, residual_sd, PL_REALS, "k"),
    FIELD(PL_STATISTICS, f_statistic, PL_REALS, "k"),
    FIELD(PL_STATISTICS, f_p_value, PL_REALS, "k"),
    FIELD(PL_STATISTICS, adjusted_r2, PL_REALS, "k"),
    FIELD(PL_STATISTICS, degrees_of_freedom, PL_COUNTS, ""),
    FIELD(PL_EPOCHS, epochs, PL_COUNT, ""),
    FIELD(PL_EPOCHS, rate, PL_REALS, ""),
    FIELD(PL_EPOCHS, stopped, PL_TEXT, ""),
    FIELD(PL_EPOCHS, mse_by_epoch, PL_REALS, "e"),
    FIELD(PL_CLASSES, classes, PL_TEXTS, "c"),
    FIELD(PL_ACCURACY, accuracy, PL_REALS, ""),
    FIELD(PL_CONFUSION, confusion, PL_COUNTS, "cc"),
    FIELD(PL_ITERATIONS, iterations, PL_COUNT, ""),
    FIELD(PL_EFFECTS, absorbed, PL_TEXTS, "a"),
    FIELD(PL_EFFECTS, effects, PL_REALS, "kl"),
    FIELD(PL_EFFECTS, within_r2, PL_REALS, "k"),
    FIELD(PL_EFFECTS, identified, PL_COUNTS, "m"),
};

const pl_field *pl_get_field(size_t index)
{
    return index < sizeof FIELDS / sizeof *FIELDS ? &FIELDS[index] : nullptr;
}

size_t pl_get_extent(const purelin_model *model, char dimension)
{
    const purelin_report *report = &model->report;
    switch (dimension) {
    case 'm':
        return report->input_count;
    case 'k':
        return report->output_count;
    case 'r':
        return pl_column_count(&model->schema) + 1;
    case 'n':
        return report->note_count;
    case 'g':
        return report->ridge_count;
    case 'e':
        return report->epochs;
    case 'c':
        return report->class_count;
    case 'a':
        return report->absorbed_count;
    case 'l':
        return report->effect_count;
    default:
        return 2;
    }
}

size_t *pl_get_variable_extent(purelin_model *model, const pl_field *field)
{
    return field->shape[0] == 'n'   ? &model->report.note_count
           : field->shape[0] == 'g' ? &model->report.ridge_count
                                    : nullptr;
}

bool pl_read_field(const purelin_model *model, const pl_field *entry, purelin_field *field)
{
    if ((entry->group == PL_EPOCHS && !model->report.stopped) ||
        (entry->group == PL_ITERATIONS && !model->report.iterations))
        return false;
    const void *member = (const char *)&model->report + entry->offset;
    *field = (purelin_field){.name = entry->name,
                             .whole = entry->kind == PL_COUNT || entry->kind == PL_COUNTS ||
                                      entry->kind == PL_FLAG};
    for (const char *dimension = entry->shape; *dimension; dimension++)
        field->shape[field->dimensions++] = pl_get_extent(model, *dimension);
    if (entry->kind == PL_COUNT || entry->kind == PL_FLAG) {
        field->single =
            entry->kind == PL_FLAG ? *(const bool *)member : (double)*(const size_t *)member;
        field->numbers = &field->single;
    } else if (entry->kind == PL_REAL) {
        field->numbers = member;
    } else if (entry->kind == PL_TEXT) {
        field->texts = member;
    } else if (entry->kind == PL_TEXTS) {
        field->texts = *(const char *const *const *)member;
    } else {
        field->numbers = *(const double *const *)member;
    }
    return field->numbers || field->texts;
}

bool purelin_model_field(const purelin_model *model, size_t index, purelin_field *field)
{
    for (size_t i = 0; model && field && pl_get_field(i); i++)
        if (pl_read_field(model, pl_get_field(i), field) && index-- == 0) {
            if (pl_get_field(i)->offset == offsetof(purelin_report, rank) &&
                model->report.rank == PURELIN_UNKNOWN_RANK)
                field->single = NAN;
            return true;
        }
    return false;
}
