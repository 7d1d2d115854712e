/* A one-line progress meter for terminals: rows read, rows per second, and the pass's ETA. */
#pragma once

#include "purelin_table.h"

/* Returns `options`, with the progress callback set if standard error is a terminal. One task runs
 * at a time. `table` may be null. */
purelin_options progress_start(const char *task, const purelin_table *table,
                               purelin_options options);
/* Erases the line. */
void progress_end(void);
/* The callback, for a caller that wraps it. */
bool progress_update(void *context, size_t pass, size_t rows);

double get_monotonic_seconds(void);
