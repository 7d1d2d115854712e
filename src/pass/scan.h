/* A scan: reads a source once, on several threads, and passes its blocks to a consumer. */
#pragma once

#include "data/encoder.h"
#include "pass/reader.h"

typedef struct {
    pl_block_consumer consumer;
    size_t worker_count;
    bool in_order; /* blocks come one at a time, in the order of the rows */
    /* Optional, with the consumer's context. The first two run concurrently, before and after a
     * chunk's blocks. The third follows, in the order of the chunks. */
    purelin_status (*begin_chunk)(void *context, size_t worker, const purelin_batch *chunk,
                                  purelin_error *error);
    purelin_status (*end_chunk)(void *context, size_t worker, purelin_error *error);
    purelin_status (*commit)(void *context, size_t worker, purelin_error *error);
} pl_scan_job;

/* On success it adds to the counts. Of several failures, it returns that of the earliest chunk. */
purelin_status pl_scan(pl_reader *reader, const pl_scan_job *job, pl_row_counts *counts,
                       purelin_error *error);
