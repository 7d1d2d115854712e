/* Reducers: computations over all the rows whose partial results merge. */
#pragma once

#include "pass/scan.h"

typedef struct pl_reducer pl_reducer;

/* A reducer and its parameters. It is plain data, so that it can be sent to other machines. */
typedef struct {
    const pl_reducer *reducer;
    const purelin_schema *schema; /* a model's; or nullptr for the source's, with all its levels */
    bool needs_low_halves;
    double flops_per_row;
    size_t sum_count;
    /* The reducer defines the meaning of these. */
    const size_t *counts;
    size_t count_count;
    const double *numbers;
    size_t number_count;
} pl_job;

/* A state is `state_size` bytes. A zeroed one has no rows, and may be merged into and freed. */
struct pl_reducer {
    const char *name;
    size_t state_size;
    /* Optional: adjusts the scan, which starts with the workers that flops_per_row requires. */
    purelin_status (*configure)(const pl_job *job, const pl_reader *reader, pl_scan_job *scan,
                                purelin_error *error);
    /* Prepares a zeroed state for one of `worker_count` workers. */
    purelin_status (*init)(const pl_job *job, void *state, pl_reader *reader, size_t worker_count,
                           purelin_error *error);
    /* See pl_block_consumer. */
    purelin_status (*reduce)(const pl_job *job, void *state, const pl_block *block,
                             purelin_error *error);
    /* It may take the contents of `other`. */
    purelin_status (*merge)(const pl_job *job, void *state, void *other, purelin_error *error);
    /* Where a state keeps the counts of its rows, which the pass adds to. */
    pl_row_counts *(*get_counts)(void *state);
    /* The bytes come from malloc. `decode` fills a zeroed state. */
    purelin_status (*encode)(const pl_job *job, const void *state, void **bytes, size_t *size,
                             purelin_error *error);
    purelin_status (*decode)(const pl_job *job, purelin_bytes bytes, void *state,
                             purelin_error *error);
    void (*free)(void *state);
};

/* For `configure`: has `finish` run on every worker's state, in parallel, after the last block and
 * before the states merge. */
typedef purelin_status pl_finish_hook(void *state, purelin_error *error);
void pl_set_finish_hook(pl_scan_job *scan, pl_finish_hook *finish);

/* Reduces a local source into a zeroed state. Each worker has one, and they merge in order.
 * Free the state even if it fails. */
purelin_status pl_reduce_on_threads(pl_reader *reader, const pl_job *job, void *state,
                                    purelin_error *error);
