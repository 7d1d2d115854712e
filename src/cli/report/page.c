#include "cli/report/page.h"

#include <math.h>
#include <string.h>

#include "cli/describe.h"
#include "cli/fit_info.h"
#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/report/chart.h"
#include "cli/report/figures.h"
#include "cli/report/tables.h"
#include "cli/text_table.h"

static const char STYLE_SHEET[] = {
#embed "style.css" suffix(, 0)
};

static void write_element(FILE *out, const char *tag, const char *text)
{
    fprintf(out, "<%s>%s</%s>\n", tag, escape_html(text), tag);
}

static const char *format_title(const cli_settings *settings, const purelin_model *model)
{
    const purelin_schema *schema = purelin_model_schema(model);
    size_t file_count = settings->data.path_count, target_count = schema->target_count;
    const char *path = settings->data.paths[0];
    return format_string("%s from %s",
                         target_count == 1 ? schema->targets[0].name
                                           : format_count(target_count, "output"),
                         file_count > 1      ? format_count(file_count, "file")
                         : strcmp(path, "-") ? basename(path)
                                             : "standard input");
}

static void write_page_header(FILE *out, const cli_settings *settings, const purelin_model *model,
                              const purelin_table *table)
{
    const purelin_report *report = purelin_model_report(model);
    const char *title = format_title(settings, model);
    fprintf(
        out,
        "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
        "<meta name=viewport content='width=device-width,initial-scale=1'>\n<style>\n%s</style>\n",
        STYLE_SHEET);
    write_element(out, "title", title);
    write_element(out, "h1", title);
    write_element(out, "p",
                  format_string("%s %s", describe_training(report), describe_solver(report)));
    const purelin_schema *schema = purelin_model_schema(model);
    for (size_t j = 0; report->absorbed_count && j < schema->input_count; j++)
        if (schema->inputs[j].absorbed)
            write_element(out, "p", describe_absorbed(&schema->inputs[j]));
    fputs("<ul class=aside>", out);
    for (size_t i = 0; purelin_table_note(table, i); i++)
        write_element(out, "li", substitute_flags(purelin_table_note(table, i)));
    for (size_t i = 0; get_fit_note(model, i); i++)
        write_element(out, "li", substitute_flags(get_fit_note(model, i)));
    fputs("</ul>\n", out);
}

static void write_output(FILE *out, const purelin_report *report, const sample *rows, size_t i)
{
    write_element(out, "h2", report->outputs[i]);
    fprintf(out, "<p>Training MSE %s, RMSE %s, %s %s%s", format_number(report->mse[i], 6),
            format_number(sqrt(report->mse[i]), 6), get_r2_label(report),
            format_number(report->r2[i], 6), format_within_r2(report, i));
    if (report->ridge && report->ridge[i] > 0)
        fprintf(out, ", with ridge %s", format_number(report->ridge[i], 6));
    fputs(".</p>\n", out);
    write_weights_table(out, report, i);
    fputs("<div class=figures>\n", out);
    if (rows->count && !report->class_count) {
        plot_predictions(out, rows, i);
        plot_residuals(out, rows, i);
    }
    if (report->ridge_count)
        plot_ridge_curve(out, report, i);
    fputs("</div>\n", out);
}

/* The MSE that an iterative rule converges to. NaN if the direct solver fails. */
static double compute_direct_mse(const cli_settings *settings, const purelin_table *table)
{
    purelin_options options =
        progress_start("solving directly", table, get_direct_options(&settings->fit));
    purelin_model *model = nullptr;
    purelin_fit_source(purelin_table_source(table), &options, &model, nullptr);
    progress_end();
    double mse = model ? get_mean_mse(purelin_model_report(model)) : NAN;
    purelin_model_free(model);
    return mse;
}

purelin_status write_report(const cli_settings *settings, const purelin_model *model,
                            const purelin_table *table, purelin_error *error)
{
    const purelin_report *report = purelin_model_report(model);
    bool rewinds = table && purelin_table_source(table)->rewinds;
    sample sampled = {};
    purelin_status status = PURELIN_OK;
    if (rewinds && (!report->class_count || has_boundary(model)))
        status = sample_rows(&sampled, model, table, settings->fit.threads, error);
    output_file *file = nullptr;
    if (status || (status = output_open(&file, settings->report, error)))
        return status;

    FILE *out = file->atomic.stream;
    write_page_header(out, settings, model, table);
    if (!rewinds)
        fputs("<p class=aside>The rows could not be read again, so none are plotted.</p>\n", out);
    fputs("<div class=figures>\n", out);
    if (report->epochs && report->mse_by_epoch)
        plot_learning_curve(out, report, rewinds ? compute_direct_mse(settings, table) : NAN);
    if (sampled.count && has_boundary(model))
        status = plot_decision_boundary(out, model, &sampled, error);
    if (report->accuracy)
        write_confusion_table(out, report);
    fputs("</div>\n", out);

    size_t k = report->output_count;
    for (size_t i = 0; i < pl_min(k, PLOTTED_OUTPUTS); i++)
        write_output(out, report, &sampled, i);
    if (k > PLOTTED_OUTPUTS)
        fprintf(out, "<p class=aside>The first %d of %zu outputs.</p>\n", PLOTTED_OUTPUTS, k);
    fprintf(out, "<footer>purelin %s</footer>\n</html>\n", purelin_about().version);
    return status ? status : output_close(file, error);
}
