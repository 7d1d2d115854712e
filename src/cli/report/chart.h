/* Plots as inline SVG, styled by the classes in style.css. */
#pragma once

#include <stdio.h>

typedef struct {
    const char *label;
    bool logarithmic;
    bool has_range;
    double low, high; /* of the values, or of their logarithms */
} axis;

typedef struct {
    FILE *out;
    axis x, y;
} chart;

constexpr int PLOT_WIDTH = 300;
constexpr int PLOT_HEIGHT = 240;

/* Extends the axis range to include `value`, unless that cannot be plotted. */
void axis_include(axis *self, double value);
/* Returns the value at `fraction` (0 to 1) of the axis. */
double axis_get_value(const axis *self, double fraction);

/* Pads the ranges, and draws the frame. */
void chart_begin(chart *self, const char *title);
void chart_draw_point(const chart *self, double x, double y, const char *style);
void chart_draw_line(const chart *self, const double *x, const double *y, size_t count,
                     const char *style);
/* A straight line from edge to edge. */
void chart_draw_reference_line(const chart *self, double left_y, double right_y);
/* `caption` is HTML. */
void chart_end(const chart *self, const char *caption);

/* Returns user text with its control characters and HTML's special characters escaped. */
const char *escape_html(const char *text);
