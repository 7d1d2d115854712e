/* Progress and cancellation for one call. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "util/error.h"

typedef struct {
    const purelin_options *options;
    pthread_t caller;
    size_t pass;
    double next_report; /* seconds on the monotonic clock */
    atomic_size_t rows;
    atomic_bool cancelled;
} pl_progress;

void pl_progress_init(pl_progress *progress, const purelin_options *options);
void pl_progress_begin_pass(pl_progress *progress);

/* False once the call is cancelled. Any thread may call it, and `progress` may be nullptr. */
bool pl_poll_progress(pl_progress *progress);

#define PL_CANCELLED(error) PL_FAIL(error, PURELIN_CANCELLED, "cancelled")
