#include "cli/report/figures.h"

#include <math.h>

#include "cli/fit_info.h"
#include "cli/memory.h"
#include "cli/report/chart.h"
#include "cli/text_table.h"

static void end_sample_plot(const chart *plot, const sample *rows, const char *caption)
{
    if (rows->count < rows->total_rows)
        caption = format_string("A random %zu of the %zu training rows. %s", rows->count,
                                rows->total_rows, caption);
    chart_end(plot, caption);
}

void plot_predictions(FILE *out, const sample *rows, size_t i)
{
    chart plot = {out, {.label = "actual"}, {0}};
    for (size_t row = 0; row < rows->count; row++) {
        axis_include(&plot.x, rows->rows[row].actual[i]);
        axis_include(&plot.x, rows->rows[row].predicted[i]);
    }
    plot.y = plot.x;
    plot.y.label = "predicted";
    chart_begin(&plot, "Predicted against actual");
    for (size_t row = 0; row < rows->count; row++)
        chart_draw_point(&plot, rows->rows[row].actual[i], rows->rows[row].predicted[i], "dot");
    chart_draw_reference_line(&plot, plot.y.low, plot.y.high);
    end_sample_plot(&plot, rows, "A perfect fit lies on the dashed line.");
}

void plot_residuals(FILE *out, const sample *rows, size_t i)
{
    chart plot = {out, {.label = "predicted"}, {.label = "actual − predicted"}};
    const sample_row *end = rows->rows + rows->count;
    for (const sample_row *row = rows->rows; row < end; row++) {
        axis_include(&plot.x, row->predicted[i]);
        axis_include(&plot.y, row->actual[i] - row->predicted[i]);
        axis_include(&plot.y, row->predicted[i] - row->actual[i]);
    }
    chart_begin(&plot, "Residuals");
    for (const sample_row *row = rows->rows; row < end; row++)
        chart_draw_point(&plot, row->predicted[i], row->actual[i] - row->predicted[i], "dot");
    chart_draw_reference_line(&plot, 0, 0);
    end_sample_plot(&plot, rows,
                    "Curvature suggests a missing term, and a changing width unequal variances.");
}

void plot_ridge_curve(FILE *out, const purelin_report *report, size_t i)
{
    const double *scores = report->ridge_scores + i * report->ridge_count;
    chart plot = {out,
                  {.label = "ridge penalty", .logarithmic = true},
                  {.label = "cross-validated MSE", .logarithmic = true}};
    for (size_t g = 0; g < report->ridge_count; g++) {
        axis_include(&plot.x, report->ridge_grid[g]);
        axis_include(&plot.y, scores[g]);
    }
    chart_begin(&plot, "Ridge curve");
    chart_draw_line(&plot, report->ridge_grid, scores, report->ridge_count, "curve");
    for (size_t g = 0; g < report->ridge_count; g++)
        if (report->ridge_grid[g] == report->ridge[i])
            chart_draw_point(&plot, report->ridge[i], scores[g], "chosen");
    chart_end(&plot, format_string("The dot marks the penalty chosen, %s.",
                                   format_number(report->ridge[i], 4)));
}

void plot_learning_curve(FILE *out, const purelin_report *report, double direct_mse)
{
    constexpr int MAX_LINEAR_EPOCHS = 200;  /* more epochs get a logarithmic axis */
    constexpr double MIN_MSE_RATIO = 1e-12; /* a perfect direct fit would flatten the curve */
    const double *errors = report->mse_by_epoch;
    size_t count = report->epochs;
    double *epochs = allocate(count, sizeof *epochs);
    chart plot = {out,
                  {.label = "epoch", .logarithmic = count > MAX_LINEAR_EPOCHS},
                  {.label = "training MSE", .logarithmic = true}};
    for (size_t e = 0; e < count; e++) {
        epochs[e] = (double)e + 1;
        axis_include(&plot.x, epochs[e]);
        axis_include(&plot.y, errors[e]);
    }
    bool shows_direct_mse = direct_mse > MIN_MSE_RATIO * errors[count - 1];
    if (shows_direct_mse)
        axis_include(&plot.y, direct_mse);
    chart_begin(&plot, "Learning curve");
    if (shows_direct_mse)
        chart_draw_reference_line(&plot, direct_mse, direct_mse);
    chart_draw_line(&plot, epochs, errors, count, "curve");
    chart_draw_point(&plot, epochs[count - 1], errors[count - 1], "chosen");
    const char *caption =
        format_string("The direct solve's MSE%s is %s.",
                      shows_direct_mse ? ", the dashed line," : "", format_number(direct_mse, 6));
    chart_end(&plot, isnan(direct_mse) ? "" : caption);
}

/* ---- The decision boundary ---- */

bool has_boundary(const purelin_model *model)
{
    const purelin_schema *schema = purelin_model_schema(model);
    size_t classes = purelin_model_report(model)->class_count;
    return classes && classes <= CLASS_COLOR_COUNT && schema->input_count == 2 &&
           !schema->inputs[0].categorical && !schema->inputs[1].categorical &&
           !get_max_delay(schema);
}

/* Classifies every pixel, which shows curved boundaries and many classes alike. */
static purelin_status classify_pixels(const chart *plot, const purelin_model *model,
                                      ptrdiff_t (*classes)[PLOT_WIDTH], purelin_error *error)
{
    size_t k = purelin_model_report(model)->output_count;
    double points[PLOT_WIDTH][2], *outputs = allocate(PLOT_WIDTH * k, sizeof *outputs);
    purelin_data data = {.x = purelin_row_major(*points, PLOT_WIDTH, 2)};
    for (size_t pixel_y = 0; pixel_y < PLOT_HEIGHT; pixel_y++) {
        for (size_t pixel_x = 0; pixel_x < PLOT_WIDTH; pixel_x++) {
            points[pixel_x][0] = axis_get_value(&plot->x, ((double)pixel_x + 0.5) / PLOT_WIDTH);
            points[pixel_x][1] =
                axis_get_value(&plot->y, 1 - ((double)pixel_y + 0.5) / PLOT_HEIGHT);
        }
        purelin_status status = purelin_predict(model, &data, nullptr, outputs, error);
        if (status)
            return status;
        for (size_t pixel_x = 0; pixel_x < PLOT_WIDTH; pixel_x++)
            classes[pixel_y][pixel_x] = purelin_class_of(model, outputs + pixel_x * k);
    }
    return PURELIN_OK;
}

static void draw_region(FILE *out, ptrdiff_t (*classes)[PLOT_WIDTH], ptrdiff_t class)
{
    fprintf(out, "<path class='region c%td' d='", class);
    for (int pixel_y = 0; pixel_y < PLOT_HEIGHT; pixel_y++)
        for (int start = 0, end = 0; start < PLOT_WIDTH; start = end) {
            while (end < PLOT_WIDTH && classes[pixel_y][end] == classes[pixel_y][start])
                end++;
            if (classes[pixel_y][start] == class)
                fprintf(out, "M%d %dH%dv1H%dz", start, pixel_y, end, start);
        }
    fputs("'/>\n", out);
}

purelin_status plot_decision_boundary(FILE *out, const purelin_model *model, const sample *rows,
                                      purelin_error *error)
{
    const purelin_report *report = purelin_model_report(model);
    const purelin_column *inputs = purelin_model_schema(model)->inputs;
    const sample_row *end = rows->rows + rows->count;
    chart plot = {out, {.label = inputs[0].name}, {.label = inputs[1].name}};
    for (const sample_row *row = rows->rows; row < end; row++) {
        axis_include(&plot.x, row->inputs[0]);
        axis_include(&plot.y, row->inputs[1]);
    }
    chart_begin(&plot, "Decision boundary");
    ptrdiff_t (*classes)[PLOT_WIDTH] = allocate(PLOT_HEIGHT, sizeof *classes);
    purelin_status status = classify_pixels(&plot, model, classes, error);
    if (status)
        return status;
    for (size_t c = 0; c < report->class_count; c++)
        draw_region(out, classes, (ptrdiff_t)c);
    for (const sample_row *row = rows->rows; row < end; row++)
        chart_draw_point(&plot, row->inputs[0], row->inputs[1],
                         format_string("point c%.0f", row->actual[0]));
    const char *caption = "Shading is the predicted class, and a dot the actual one:";
    for (size_t c = 0; c < report->class_count; c++)
        caption = format_string("%s <span class=c%zu>●</span>&nbsp;%s", caption, c,
                                escape_html(report->classes[c]));
    end_sample_plot(&plot, rows, caption);
    return PURELIN_OK;
}
