#include "cli/describe.h"

#include <math.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/text_table.h"

constexpr double MIN_P_VALUE = 1e-300; /* below this a p value may have underflowed */

const char *describe_training(const purelin_report *report)
{
    const char *outputs = report->class_count ? format_string("%zu classes", report->class_count)
                                              : format_count(report->output_count, "output");
    const char *dropped =
        report->dropped_rows ? format_string(" (%zu dropped)", report->dropped_rows) : "";
    return format_string("Trained on %s%s: %s, %s%s.", format_count(report->rows, "row"), dropped,
                         format_count(report->input_count, "input"), outputs,
                         report->has_bias ? "" : ", no bias");
}

static const char *describe_learning(const purelin_report *report, const char *solver)
{
    /* The rate of rls is only its initial variance. */
    bool has_rate = report->rate && !isnan(*report->rate) && strcmp(report->solver, "rls") != 0;
    const char *stop_reason = !strcmp(report->stopped, "goal")     ? "reached the goal after"
                              : !strcmp(report->stopped, "epochs") ? "stopped after"
                                                                   : "converged after";
    return format_string("Learned by %s%s: %s %s.", solver,
                         has_rate ? format_string(" at rate %g", *report->rate) : "", stop_reason,
                         format_count(report->epochs, "epoch"));
}

const char *describe_solver(const purelin_report *report)
{
    const char *solver = format_name(report->solver, MAX_NAME_WIDTH);
    if (report->stopped)
        return describe_learning(report, solver);
    bool has_rank = report->rank != PURELIN_UNKNOWN_RANK;
    if (!has_rank && !report->iterations && isnan(report->digits))
        return format_string("Learned online by %s.", solver);
    const char *text =
        format_string("Solved by %s: %s", solver,
                      has_rank             ? format_string("rank %zu", report->rank)
                      : report->iterations ? format_count(report->iterations, "iteration")
                                           : "rank unknown");
    if (!isnan(report->condition))
        text = format_string("%s, condition %.3g", text, report->condition);
    if (!isnan(report->digits))
        text = format_string("%s, about %.0f correct digits", text, floor(report->digits));
    return format_string("%s.", text);
}

const char *describe_absorbed(const purelin_column *column)
{
    return format_string("Absorbed %s: %s.", format_name(column->name, MAX_NAME_WIDTH),
                         format_count(column->level_count, "level"));
}

const char *describe_missing_cells(const purelin_schema *schema, size_t dropped_rows,
                                   const double *missing_counts)
{
    size_t inputs = schema->input_count, columns = inputs + schema->target_count, listed_count = 0;
    const char *list = "";
    for (size_t j = 0; missing_counts && j <= columns; j++) {
        if (!(missing_counts[j] > 0) || listed_count++ >= MAX_LISTED_NAMES)
            continue;
        const char *name = j < inputs    ? schema->inputs[j].name
                           : j < columns ? schema->targets[j - inputs].name
                                         : "the row weights";
        list = format_string("%s%s %.0f in %s", list,
                             listed_count > 1 ? "," : " for missing cells:", missing_counts[j],
                             format_name(name, MAX_NAME_WIDTH));
    }
    if (listed_count > MAX_LISTED_NAMES)
        list = format_string("%s, and some in %s", list,
                             format_count(listed_count - MAX_LISTED_NAMES, "more column"));
    return format_string("dropped %s%s", format_count(dropped_rows, "row"), list);
}

const char *get_fit_note(const purelin_model *model, size_t index)
{
    const purelin_report *report = purelin_model_report(model);
    if (report->dropped_rows && index-- == 0)
        return describe_missing_cells(purelin_model_schema(model), report->dropped_rows,
                                      report->missing_cells);
    return index < report->note_count ? report->notes[index] : nullptr;
}

void print_fit_notes(const purelin_model *model)
{
    for (size_t i = 0; get_fit_note(model, i); i++)
        print_note("%s", get_fit_note(model, i));
}

const char *get_r2_label(const purelin_report *report)
{
    return report->has_bias ? "R²" : "uncentred R²";
}

const char *format_within_r2(const purelin_report *report, size_t output)
{
    return report->within_r2
               ? format_string(", within R² %s", format_number(report->within_r2[output], 6))
               : "";
}

const char *format_p_value(double p)
{
    return p < MIN_P_VALUE ? format_string("<%g", MIN_P_VALUE) : format_number(p, 3);
}
