#include "cli/print.h"

#include <math.h>

#include "cli/describe.h"
#include "cli/fit_info.h"
#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/text_table.h"

constexpr int DIGITS = 6;
constexpr int MAX_ROWS = 40;   /* about a screen */
constexpr int MAX_OUTPUTS = 6; /* side by side */
constexpr int MAX_CLASSES = 12;

typedef struct {
    FILE *out;
    const purelin_report *report;
    bool full, abridged;
} printer;

/* Returns how many of `count` items to show. */
static size_t limit_count(printer *self, size_t count, size_t limit)
{
    if (self->full || count <= limit)
        return count;
    self->abridged = true;
    return limit;
}

static void add_ellipsis_row(text_table *table, size_t count, size_t shown_count, const char *noun)
{
    if (shown_count == count)
        return;
    table_add(table, ALIGN_LEFT, format_string("... %s", format_count(count - shown_count, noun)));
    table_end_row(table);
}

/* Starts with an empty line and the header row. */
static text_table begin_table(const printer *self, const char *corner, const char *const *names,
                              size_t count, size_t shown_count)
{
    text_table table = {.full = self->full};
    table_end_row(&table);
    table_add(&table, ALIGN_LEFT, corner);
    for (size_t i = 0; i < shown_count; i++)
        table_add_name(&table, ALIGN_RIGHT, names[i]);
    if (shown_count < count)
        table_add(&table, ALIGN_LEFT, format_string("... %zu more", count - shown_count));
    table_end_row(&table);
    return table;
}

static void add_row(text_table *table, const char *name, const double *values, size_t count,
                    size_t stride)
{
    table_add_name(table, ALIGN_LEFT, name);
    for (size_t i = 0; i < count; i++)
        table_add_number(table, values[i * stride], DIGITS);
    table_end_row(table);
}

static void add_unidentified_row(text_table *table, const char *name)
{
    table_add_name(table, ALIGN_LEFT, name);
    table_add(table, ALIGN_RIGHT, NOT_IDENTIFIED);
    table_end_row(table);
}

static void print_abridged_note(const printer *self)
{
    if (self->abridged)
        fputs("\nThis is abridged: --full or --json gives everything.\n", self->out);
}

/* ---- Weights ---- */

static bool has_ridge(const purelin_report *report)
{
    for (size_t i = 0; report->ridge && i < report->output_count; i++)
        if (report->ridge[i] > 0)
            return true;
    return report->ridge_count > 0;
}

/* The estimated MSE on new rows at each output's chosen penalty. */
static const double *get_validation_mse(const purelin_report *report, size_t outputs)
{
    double *mse = allocate(outputs, sizeof *mse);
    for (size_t i = 0; i < outputs; i++) {
        mse[i] = NAN;
        for (size_t g = 0; g < report->ridge_count; g++)
            if (report->ridge_grid[g] == report->ridge[i])
                mse[i] = report->ridge_scores[i * report->ridge_count + g];
    }
    return mse;
}

static void print_weights(printer *self)
{
    const purelin_report *report = self->report;
    size_t m = report->input_count, inputs = limit_count(self, m, MAX_ROWS);
    size_t k = limit_count(self, report->output_count, MAX_OUTPUTS);
    text_table table = begin_table(self, "weights", report->outputs, report->output_count, k);
    if (report->has_bias)
        add_row(&table, "(bias)", report->bias, k, 1);
    for (size_t j = 0; j < inputs; j++)
        if (is_identified(report, j))
            add_row(&table, report->inputs[j], report->weights + j, k, m);
        else
            add_unidentified_row(&table, report->inputs[j]);
    add_ellipsis_row(&table, m, inputs, "more input");

    table_end_row(&table);
    if (has_ridge(report))
        add_row(&table, report->ridge_count ? "ridge chosen" : "ridge", report->ridge, k, 1);
    if (report->ridge_count)
        add_row(&table, "cross-validated MSE", get_validation_mse(report, k), k, 1);
    add_row(&table, "training MSE", report->mse, k, 1);
    add_row(&table, format_string("training %s", get_r2_label(report)), report->r2, k, 1);
    if (report->within_r2)
        add_row(&table, "within R²", report->within_r2, k, 1);
    table_print(&table, self->out);
}

/* ---- Statistics ---- */

static void add_estimate(text_table *table, const char *name, double estimate, double std_error,
                         double t, double p, const double *interval)
{
    table_add_name(table, ALIGN_LEFT, name);
    table_add_number(table, estimate, DIGITS);
    table_add_number(table, std_error, 4);
    table_add_number(table, t, 4);
    table_add(table, ALIGN_RIGHT, format_p_value(p));
    table_add(table, ALIGN_LEFT, p < 0.001 ? "***" : p < 0.01 ? "**" : p < 0.05 ? "*" : "");
    table_add_number(table, interval[0], DIGITS);
    table_add_number(table, interval[1], DIGITS);
    table_end_row(table);
}

static void print_statistics(printer *self, size_t i)
{
    static const char *const headers[] = {"estimate", "std error", "t value", "p value",
                                          "",         "2.5%",      "97.5%"};
    const purelin_report *report = self->report;
    size_t m = report->input_count, inputs = limit_count(self, m, MAX_ROWS);
    text_table table = begin_table(self, format_name(report->outputs[i], MAX_NAME_WIDTH), headers,
                                   COUNT_OF(headers), COUNT_OF(headers));
    if (report->has_bias)
        add_estimate(&table, "(bias)", report->bias[i], report->bias_std_error[i],
                     report->bias_t_value[i], report->bias_p_value[i],
                     report->bias_interval + 2 * i);
    for (size_t j = 0, index = i * m; j < inputs; j++, index++)
        if (is_identified(report, j))
            add_estimate(&table, report->inputs[j], report->weights[index],
                         report->std_errors[index], report->t_values[index],
                         report->p_values[index], report->intervals + 2 * index);
        else
            add_unidentified_row(&table, report->inputs[j]);
    add_ellipsis_row(&table, m, inputs, "more input");
    table_print(&table, self->out);

    double degrees_of_freedom = *report->degrees_of_freedom;
    fprintf(self->out, "\nResidual SD %s on %.0f degrees of freedom\n",
            format_number(report->residual_sd[i], DIGITS), degrees_of_freedom);
    fprintf(self->out, "Training MSE %s, %s %s, adjusted %s%s\n",
            format_number(report->mse[i], DIGITS), get_r2_label(report),
            format_number(report->r2[i], DIGITS), format_number(report->adjusted_r2[i], DIGITS),
            format_within_r2(report, i));
    fprintf(self->out, "F %s on %zu and %.0f degrees of freedom, p value %s\n",
            format_number(report->f_statistic[i], DIGITS), report->rank, degrees_of_freedom,
            format_p_value(report->f_p_value[i]));
}

/* ---- Classes ---- */

/* `confusion` may be null. */
static void print_accuracy(printer *self, const char *label, double accuracy,
                           const double *confusion)
{
    const purelin_report *report = self->report;
    fprintf(self->out, "\n%s %s%%\n", label, format_number(100 * accuracy, DIGITS));
    if (!confusion)
        return;
    size_t c = report->class_count, classes = limit_count(self, c, MAX_CLASSES);
    text_table table = begin_table(self, "actual \\ predicted", report->classes, c, classes);
    for (size_t actual = 0; actual < classes; actual++) {
        table_add_name(&table, ALIGN_LEFT, report->classes[actual]);
        for (size_t predicted = 0; predicted < classes; predicted++)
            table_add(&table, ALIGN_RIGHT,
                      format_string("%.0f", confusion[actual * c + predicted]));
        table_end_row(&table);
    }
    add_ellipsis_row(&table, c, classes, "more row");
    table_print(&table, self->out);
}

/* ---- Models and scores ---- */

static void print_absorbed(printer *self, const purelin_schema *schema)
{
    size_t count = limit_count(self, self->report->absorbed_count, MAX_ROWS);
    for (const purelin_column *column = schema->inputs; count; column++)
        if (column->absorbed) {
            fprintf(self->out, "%s\n", describe_absorbed(column));
            count--;
        }
}

void print_model(FILE *out, const purelin_model *model, bool full)
{
    const purelin_report *report = purelin_model_report(model);
    printer self = {out, report, full, false};
    fprintf(out, "%s\n%s\n", describe_training(report), describe_solver(report));
    print_absorbed(&self, purelin_model_schema(model));
    if (report->std_errors) {
        for (size_t i = 0; i < limit_count(&self, report->output_count, MAX_OUTPUTS); i++)
            print_statistics(&self, i);
        fputs("\np value below: *** 0.001, ** 0.01, * 0.05\n", out);
    } else {
        print_weights(&self);
    }
    if (report->class_count == 2)
        fprintf(out, "\nAn output above 0 means %s; any other, %s.\n",
                format_name(report->classes[1], MAX_NAME_WIDTH),
                format_name(report->classes[0], MAX_NAME_WIDTH));
    if (report->accuracy)
        print_accuracy(&self, "Training accuracy", *report->accuracy, report->confusion);
    print_abridged_note(&self);
}

void print_scores(FILE *out, const purelin_model *model, const purelin_scores *scores, bool full)
{
    const purelin_report *report = purelin_model_report(model);
    printer self = {out, report, full, false};
    fprintf(out, "Scored on %s%s.\n", format_count(scores->rows, "row"),
            scores->dropped_rows ? format_string(" (%zu dropped)", scores->dropped_rows) : "");
    if (report->class_count) {
        print_accuracy(&self, "Accuracy", scores->accuracy, scores->confusion);
    } else {
        const char *headers[] = {"MSE", "RMSE", get_r2_label(report)};
        size_t k = limit_count(&self, report->output_count, MAX_ROWS);
        text_table table =
            begin_table(&self, "output", headers, COUNT_OF(headers), COUNT_OF(headers));
        for (size_t i = 0; i < k; i++) {
            double errors[] = {scores->mse[i], sqrt(scores->mse[i]), scores->r2[i]};
            add_row(&table, report->outputs[i], errors, COUNT_OF(errors), 1);
        }
        add_ellipsis_row(&table, report->output_count, k, "more output");
        table_print(&table, out);
    }
    print_abridged_note(&self);
}

/* ---- The columns that a model reads ---- */

static void print_list(printer *self, const char *label, const char *const *items, size_t count)
{
    size_t listed_count = limit_count(self, count, MAX_LISTED_NAMES);
    for (size_t i = 0; i < listed_count; i++)
        fprintf(self->out, "%s%s", i ? ", " : label, format_name(items[i], MAX_NAME_WIDTH));
    if (listed_count < count)
        fprintf(self->out, " and %zu more", count - listed_count);
    if (count)
        fputc('\n', self->out);
}

void print_columns(FILE *out, const purelin_model *model, bool full)
{
    const purelin_schema *schema = purelin_model_schema(model);
    printer self = {out, purelin_model_report(model), full, false};
    const char **names = allocate(schema->input_count, sizeof *names);
    for (size_t j = 0; j < schema->input_count; j++)
        names[j] = schema->inputs[j].name;
    print_list(&self, "Columns read: ", names, schema->input_count);

    for (size_t j = 0, listed = 0; j < schema->input_count && (full || listed < MAX_LISTED_NAMES);
         j++) {
        const purelin_column *column = &schema->inputs[j];
        if (!column->categorical)
            continue;
        print_list(&self,
                   format_string("Levels of %s: ", format_name(column->name, MAX_NAME_WIDTH)),
                   column->levels, column->level_count);
        listed++;
    }
    if (schema->degree > 1)
        fprintf(out, "Powers: up to %zu\n", schema->degree);

    const char **delays = allocate(schema->delay_count, sizeof *delays);
    for (size_t i = 0; i < schema->delay_count; i++)
        delays[i] = format_string("%zu", schema->delays[i]);
    if (get_max_delay(schema))
        print_list(&self, "Delays: ", delays, schema->delay_count);
    print_list(&self, "Codes for a missing cell: ", schema->missing_codes,
               schema->missing_code_count);
}
