#include "cli/report/chart.h"

#include <math.h>
#include <string.h>

#include "cli/memory.h"
#include "cli/messages.h"
#include "cli/text_table.h"

constexpr int MARGIN_LEFT = 68;
constexpr int MARGIN_TOP = 8;
constexpr int MARGIN_RIGHT = 20;
constexpr int MARGIN_BOTTOM = 44;
constexpr int MAX_TICKS = 6;
constexpr int LABEL_WIDTH = 40;

constexpr double PADDING = 0.05;
/* A narrower range is rounding error, and too small for distinct ticks. */
constexpr double MIN_RELATIVE_RANGE = 1e-12;
constexpr double MIN_RANGE = 1e-290;

const char *escape_html(const char *text)
{
    text = escape_text(text, false);
    char *html = allocate(strlen(text) + 1, sizeof "&#38;"), *end = html;
    for (; *text; text++)
        end += sprintf(end, strchr("&<>\"'", *text) ? "&#%d;" : "%c", *text);
    return html;
}

static double apply_scale(const axis *self, double value)
{
    return self->logarithmic ? log10(value) : value;
}

void axis_include(axis *self, double value)
{
    value = apply_scale(self, value);
    if (!isfinite(value))
        return;
    self->low = self->has_range ? fmin(self->low, value) : value;
    self->high = self->has_range ? fmax(self->high, value) : value;
    self->has_range = true;
}

double axis_get_value(const axis *self, double fraction)
{
    double value = self->low + fraction * (self->high - self->low);
    return self->logarithmic ? pow(10, value) : value;
}

static double axis_get_fraction(const axis *self, double value)
{
    return (apply_scale(self, value) - self->low) / (self->high - self->low);
}

static void pad_axis(axis *self)
{
    double magnitude = fmax(fabs(self->low), fabs(self->high)), range = self->high - self->low;
    if (range <= fmax(MIN_RELATIVE_RANGE * magnitude, MIN_RANGE))
        range = magnitude > MIN_RANGE ? magnitude : 1;
    self->low -= PADDING * range;
    self->high += PADDING * range;
}

/* 1, 2 or 5 times a power of ten. */
static double choose_tick_step(double range, int max_ticks)
{
    double min_step = range / max_ticks, power = pow(10, floor(log10(min_step)));
    double ratio = min_step / power;
    return power * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
}

static void draw_ticks(FILE *out, axis scale, bool is_vertical)
{
    constexpr int SHORT_DIGITS = 6; /* longer labels need fewer ticks on the x axis */
    bool decades = scale.logarithmic && scale.high - scale.low >= 2;
    double low = decades ? scale.low : axis_get_value(&scale, 0);
    double high = decades ? scale.high : axis_get_value(&scale, 1);
    double magnitude = fmax(fabs(low), fabs(high));
    int digits = (int)fmax(SHORT_DIGITS, ceil(log10(magnitude / (high - low))) + 2);
    double step =
        choose_tick_step(high - low, digits > SHORT_DIGITS && !is_vertical ? 2 : MAX_TICKS);
    step = decades ? ceil(step) : step;
    for (int i = 0; i <= MAX_TICKS; i++) {
        double position = (ceil(low / step) + i) * step;
        if (!(position <= high))
            break;
        double value = decades ? pow(10, position) : position,
               fraction = axis_get_fraction(&scale, value);
        const char *text = format_number(value, decades ? 3 : digits);
        if (is_vertical)
            fprintf(out,
                    "<path class=grid d='M0 %.1fh%d'/>"
                    "<text class=end x=-6 y=%.1f>%s</text>\n",
                    (1 - fraction) * PLOT_HEIGHT, PLOT_WIDTH, (1 - fraction) * PLOT_HEIGHT + 4,
                    text);
        else
            fprintf(out, "<path class=grid d='M%.1f 0v%d'/><text x=%.1f y=%d>%s</text>\n",
                    fraction * PLOT_WIDTH, PLOT_HEIGHT, fraction * PLOT_WIDTH, PLOT_HEIGHT + 16,
                    text);
    }
}

void chart_begin(chart *self, const char *title)
{
    FILE *out = self->out;
    pad_axis(&self->x);
    pad_axis(&self->y);
    fprintf(out, "<figure><h3>%s</h3>\n<svg role=img aria-label='%s' viewBox='%d %d %d %d'>\n",
            title, title, -MARGIN_LEFT, -MARGIN_TOP, MARGIN_LEFT + PLOT_WIDTH + MARGIN_RIGHT,
            MARGIN_TOP + PLOT_HEIGHT + MARGIN_BOTTOM);
    draw_ticks(out, self->x, false);
    draw_ticks(out, self->y, true);
    fprintf(out, "<path class=frame d='M0 0H%dV%dH0z'/>\n", PLOT_WIDTH, PLOT_HEIGHT);
    fprintf(out, "<text class=label x=%d y=%d>%s</text>", PLOT_WIDTH / 2,
            PLOT_HEIGHT + MARGIN_BOTTOM - 7, escape_html(format_name(self->x.label, LABEL_WIDTH)));
    fprintf(out, "<text class=label transform='rotate(-90)' x=%d y=%d>%s</text>\n",
            -PLOT_HEIGHT / 2, 12 - MARGIN_LEFT,
            escape_html(format_name(self->y.label, LABEL_WIDTH)));
}

static bool convert_to_pixels(const chart *self, double *x, double *y)
{
    *x = axis_get_fraction(&self->x, *x) * PLOT_WIDTH;
    *y = (1 - axis_get_fraction(&self->y, *y)) * PLOT_HEIGHT;
    return isfinite(*x) && isfinite(*y);
}

void chart_draw_point(const chart *self, double x, double y, const char *style)
{
    if (convert_to_pixels(self, &x, &y))
        fprintf(self->out, "<circle class='%s' cx='%.1f' cy='%.1f' r='2.6'/>\n", style, x, y);
}

void chart_draw_line(const chart *self, const double *x, const double *y, size_t count,
                     const char *style)
{
    fprintf(self->out, "<polyline class='%s' points='", style);
    double last_x = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        double pixel_x = x[i], pixel_y = y[i];
        /* Draw at most one point per pixel column. */
        if (convert_to_pixels(self, &pixel_x, &pixel_y) &&
            (fabs(pixel_x - last_x) >= 1 || i + 1 == count)) {
            fprintf(self->out, "%.1f,%.1f ", pixel_x, pixel_y);
            last_x = pixel_x;
        }
    }
    fputs("'/>\n", self->out);
}

void chart_draw_reference_line(const chart *self, double left_y, double right_y)
{
    double x[] = {axis_get_value(&self->x, 0), axis_get_value(&self->x, 1)},
           y[] = {left_y, right_y};
    chart_draw_line(self, x, y, 2, "rule");
}

void chart_end(const chart *self, const char *caption)
{
    fprintf(self->out, "</svg><figcaption>%s</figcaption></figure>\n", caption);
}
