#include "runtime/progress.h"

#include <time.h>

constexpr double REPORT_INTERVAL_SECONDS = 0.05;

void pl_progress_init(pl_progress *progress, const purelin_options *options)
{
    *progress = (pl_progress){.options = options, .caller = pthread_self()};
}

void pl_progress_begin_pass(pl_progress *progress)
{
    progress->pass++;
    progress->rows = 0;
}

bool pl_poll_progress(pl_progress *progress)
{
    if (!progress || !progress->options->progress)
        return true;
    if (!progress->cancelled && pthread_equal(progress->caller, pthread_self())) {
        struct timespec clock;
        clock_gettime(CLOCK_MONOTONIC, &clock);
        double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
        if (now >= progress->next_report) {
            const purelin_options *options = progress->options;
            progress->next_report = now + REPORT_INTERVAL_SECONDS;
            progress->cancelled =
                !options->progress(options->progress_context, progress->pass, progress->rows);
        }
    }
    return !progress->cancelled;
}
