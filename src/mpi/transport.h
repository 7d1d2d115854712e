/* Collective operations on byte buffers. Every rank makes each call and gets the same status and
 * message, so that a failure cannot cause a deadlock. `error` is never null. */
#pragma once

#include <mpi.h>

#include "purelin.h"

int pl_get_rank(MPI_Comm comm);
int pl_get_rank_count(MPI_Comm comm);

/* Prefixes a failure's message with this rank's number. Not collective. */
purelin_status pl_prefix_rank(MPI_Comm comm, purelin_status status, purelin_error *error);

/* Gives every rank the status and message of the lowest rank that failed. */
purelin_status pl_sync_status(MPI_Comm comm, purelin_status status, purelin_error *error);

/* Copies rank 0's bytes to the other ranks, which free them even on failure. */
purelin_status pl_broadcast(MPI_Comm comm, purelin_bytes *bytes, purelin_error *error);

/* Merges the bytes of two adjacent ranges of ranks into a new buffer. */
typedef purelin_status pl_merge_function(void *context, purelin_bytes first, purelin_bytes second,
                                         purelin_bytes *merged, purelin_error *error);

/* Merges all ranks' bytes into rank 0's, unless any `status` is a failure. Each rank frees its
 * `bytes` afterwards, even on failure. */
purelin_status pl_reduce(MPI_Comm comm, purelin_status status, purelin_bytes *bytes,
                         pl_merge_function *merge, void *context, purelin_error *error);
