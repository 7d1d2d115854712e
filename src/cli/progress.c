#include "cli/progress.h"

#include <math.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "cli/memory.h"

constexpr double INITIAL_DELAY_SECONDS = 0.5; /* shorter tasks show no meter */
constexpr double REDRAW_SECONDS = 0.2;

static struct {
    const char *task;
    const purelin_table *table;
    size_t pass;
    double pass_start, last_call_time, next_draw_time;
    bool is_enabled, is_drawn;
} meter;

double get_monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static const char *format_si(double amount)
{
    static const char *const units[] = {"", "k", "M", "G", "T"};
    size_t unit = 0;
    for (; amount >= 999.5 && unit < 4; unit++)
        amount /= 1000;
    return format_string("%.3g%s", amount, units[unit]);
}

static void draw_meter(double rows, double seconds)
{
    const char *eta = "", *pass = meter.pass > 1 ? format_string(", pass %zu", meter.pass) : "";
    uint64_t bytes_read = 0, total_bytes = 0;
    purelin_table_progress(meter.table, &bytes_read, &total_bytes);
    if (bytes_read && bytes_read <= total_bytes) {
        double fraction = (double)bytes_read / (double)total_bytes;
        long remaining = lround(ceil(seconds * (1 - fraction) / fraction));
        eta = format_string(", %.0f%%, %ld:%02ld left", floor(100 * fraction), remaining / 60,
                            remaining % 60);
    }
    fprintf(stderr, "\r%s%s: %s rows, %s rows/s%s\033[K", meter.task, pass, format_si(rows),
            format_si(rows / seconds), eta);
}

bool progress_update(void *, size_t pass, size_t rows)
{
    double now = get_monotonic_seconds();
    if (pass != meter.pass) {
        meter.pass = pass;
        meter.pass_start = meter.last_call_time;
    }
    meter.last_call_time = now;
    if (meter.is_enabled && now >= meter.next_draw_time && now > meter.pass_start) {
        draw_meter((double)rows, now - meter.pass_start);
        meter.is_drawn = true;
        meter.next_draw_time = now + REDRAW_SECONDS;
    }
    return true;
}

purelin_options progress_start(const char *task, const purelin_table *table,
                               purelin_options options)
{
    double now = get_monotonic_seconds();
    meter = (typeof(meter)){task, table, .last_call_time = now,
                            .next_draw_time = now + INITIAL_DELAY_SECONDS,
                            .is_enabled = isatty(STDERR_FILENO)};
    options.progress = meter.is_enabled ? progress_update : nullptr;
    return options;
}

void progress_end(void)
{
    if (meter.is_drawn)
        fputs("\r\033[K", stderr);
    meter.is_drawn = false;
}
