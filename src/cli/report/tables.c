#include "cli/report/tables.h"

#include <math.h>

#include "cli/describe.h"
#include "cli/fit_info.h"
#include "cli/memory.h"
#include "cli/report/chart.h"
#include "cli/text_table.h"

constexpr int MAX_WEIGHTS = 40;
constexpr int MAX_CLASSES = 20;
constexpr int BAR_HALF_WIDTH = 150; /* pixels */

/* A weight times its input's standard deviation, with the confidence interval. */
typedef struct {
    size_t input;
    double effect, low, high;
} weight_bar;

/* False for an iterative rule that ran without a summary. */
static bool has_input_sd(const purelin_report *report)
{
    return report->input_count && !isnan(report->input_sd[0]);
}

static weight_bar compute_bar(const purelin_report *report, size_t i, size_t j)
{
    size_t index = i * report->input_count + j;
    double sd = has_input_sd(report) ? report->input_sd[j] : 1;
    const double *interval = report->intervals ? report->intervals + 2 * index : nullptr;
    return (weight_bar){j, report->weights[index] * sd, interval ? interval[0] * sd : NAN,
                        interval ? interval[1] * sd : NAN};
}

/* All the inputs in order, or the MAX_WEIGHTS longest bars by insertion into a sorted list. */
static const weight_bar *select_bars(const purelin_report *report, size_t i)
{
    size_t m = report->input_count;
    weight_bar *bars = allocate(MAX_WEIGHTS + 1, sizeof *bars);
    for (size_t j = 0; j < m; j++) {
        weight_bar bar = compute_bar(report, i, j);
        size_t rank = pl_min(j, MAX_WEIGHTS);
        for (; m > MAX_WEIGHTS && rank && fabs(bar.effect) > fmax(fabs(bars[rank - 1].effect), 0);
             rank--)
            bars[rank] = bars[rank - 1];
        bars[rank] = bar;
    }
    return bars;
}

/* `intervals` and `p_values` may be null. */
static void start_row(FILE *out, const char *name, size_t index, const double *weights,
                      const double *intervals, const double *p_values)
{
    fprintf(out, "<tr><th scope=row>%s<td>%s", escape_html(name), format_number(weights[index], 6));
    if (intervals)
        fprintf(out, "<td>%s to %s<td>%s", format_number(intervals[2 * index], 6),
                format_number(intervals[2 * index + 1], 6),
                escape_html(format_p_value(p_values[index])));
}

static void draw_bar(FILE *out, const weight_bar *bar, double scale)
{
    fprintf(out, "<td><svg class=bar viewBox='%d -10 %d 20'><path class=frame d='M0-10v20'/>",
            -BAR_HALF_WIDTH - 2, 2 * BAR_HALF_WIDTH + 4);
    if (isfinite(bar->effect * scale))
        fprintf(out, "<path class=%s d='M0-6H%.1fv12H0z'/>", bar->effect < 0 ? "down" : "up",
                bar->effect * scale);
    if (isfinite(bar->low * scale) && isfinite(bar->high * scale))
        fprintf(out, "<path class=whisker d='M%.1f-4v8m0-4H%.1fm0-4v8'/>", bar->low * scale,
                bar->high * scale);
    fputs("</svg>\n", out);
}

void write_weights_table(FILE *out, const purelin_report *report, size_t i)
{
    size_t m = report->input_count, count = pl_min(m, MAX_WEIGHTS);
    const weight_bar *bars = select_bars(report, i);
    double max_effect = 0;
    for (size_t j = 0; j < count; j++)
        max_effect = fmax(fmax(max_effect, fabs(bars[j].effect)), fmax(-bars[j].low, bars[j].high));

    fprintf(out,
            "<div class=scroll><table class=weights><tr><th>input<th>weight%s"
            "<th>weight%s, from %s to %s\n",
            report->intervals ? "<th>95% interval<th>p value" : "",
            has_input_sd(report) ? " × the input's SD" : "", format_number(-max_effect, 3),
            format_number(max_effect, 3));
    if (report->has_bias) {
        start_row(out, "(bias)", i, report->bias, report->bias_interval, report->bias_p_value);
        fputs("<td>\n", out);
    }
    for (const weight_bar *bar = bars; bar < bars + count; bar++) {
        if (!is_identified(report, bar->input)) {
            fprintf(out, "<tr><th scope=row>%s<td>%s<td colspan=%d>\n",
                    escape_html(report->inputs[bar->input]), NOT_IDENTIFIED,
                    report->intervals ? 3 : 1);
            continue;
        }
        start_row(out, report->inputs[bar->input], i * m + bar->input, report->weights,
                  report->intervals, report->p_values);
        draw_bar(out, bar, BAR_HALF_WIDTH / max_effect);
    }
    fputs("</table></div>\n", out);
    if (count < m)
        fprintf(out, "<p class=aside>The %zu of %zu inputs with the largest effect.</p>\n", count,
                m);
}

void write_confusion_table(FILE *out, const purelin_report *report)
{
    size_t c = report->class_count, count = pl_min(c, MAX_CLASSES);
    fprintf(out, "<div class=scroll><h3>Training accuracy %s%%</h3>\n",
            format_number(100 * *report->accuracy, 4));
    if (!report->confusion) {
        fputs("</div>\n", out);
        return;
    }
    fputs("<table class=confusion><tr><th>actual \\ predicted", out);
    for (size_t predicted = 0; predicted < count; predicted++)
        fprintf(out, "<th>%s", escape_html(report->classes[predicted]));
    for (size_t actual = 0; actual < count; actual++) {
        fprintf(out, "\n<tr><th scope=row>%s", escape_html(report->classes[actual]));
        for (size_t predicted = 0; predicted < count; predicted++)
            fprintf(out, "<td%s>%.0f", actual == predicted ? " class=right" : "",
                    report->confusion[actual * c + predicted]);
    }
    fputs("</table>\n", out);
    if (count < c)
        fprintf(out, "<p class=aside>The first %zu of %zu classes.</p>\n", count, c);
    fputs("</div>\n", out);
}
