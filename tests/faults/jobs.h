/* Small training jobs that together run every solver path and fill every field of a report. */
#pragma once

#include "purelin.h"

typedef struct {
    const char *name;
    const char *expected_solver; /* if set, the solver that the report must name */
    purelin_data data;
    purelin_options options;
    bool large; /* enough for threads or float32 sums */
    bool saved; /* these jobs cover every part of the file formats */
} job;

/* Returns nullptr past the last job. */
const job *get_job(size_t index);

/* Some of two batches, with every kind of column. The last row of the second has a level that the
 * first lacks. */
purelin_data get_batches(size_t first, size_t count);
