#include "job.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

static double read_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double bench_best_time(bench_work *work, bench_job *job, double budget)
{
    double best = INFINITY, deadline = read_clock() + budget;
    for (;;) {
        double start = read_clock();
        if (!work(job))
            return NAN;
        double end = read_clock();
        best = fmin(best, end - start);
        if (end + best > deadline)
            return best;
    }
}

bool bench_fail(bench_job *job, const char *message)
{
    snprintf(job->error.message, sizeof job->error.message, "%s", message);
    return false;
}
