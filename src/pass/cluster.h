/* Reducers on a cluster. A job becomes a request, every part of the rows answers with an encoded
 * state, and the answers merge. A request uses the container of model files, so that a damaged one
 * is refused. */
#pragma once

#include "pass/reducer.h"

/* The pass: as pl_reduce_on_threads, wherever the reader's rows are. */
purelin_status pl_run_pass(pl_reader *reader, const pl_job *job, void *state, purelin_error *error);

/* Answers a request for one of `reducers`, a list that ends in nullptr: from a source if that is
 * not nullptr, and otherwise by merging earlier answers. */
purelin_status pl_answer_request(const pl_reducer *const *reducers, purelin_bytes request,
                                 const purelin_source *source, const purelin_options *options,
                                 const purelin_bytes *answers, size_t answer_count,
                                 purelin_bytes *result, purelin_error *error);
