/* Training on rows that are distributed over the ranks of an MPI job. Link with `pkg-config
 * purelin-mpi`. */
#ifndef PURELIN_MPI_H
#define PURELIN_MPI_H

#include <mpi.h>

#include "purelin.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Trains on the rows of all the ranks, each of which must make the call. All get the same model, or
 * else the same status and message: those of the lowest rank that failed.
 *
 * The ranks have the same columns, matched by name, and may have different levels. One without
 * rows may pass NULL. Delays do not cross from one rank's rows into another's.
 *
 * Rank 0's options apply to all ranks, `device` included, but each rank has its own `threads` and
 * `progress`. If no thread count is set (by `threads`, purelin_set_default_threads or
 * OMP_NUM_THREADS), ranks that share cores divide them. Only the calling thread calls MPI, so
 * MPI_THREAD_FUNNELED is enough. A failure of MPI itself aborts the job. */
purelin_status purelin_mpi_fit(MPI_Comm comm, const purelin_data *data,
                               const purelin_options *options, purelin_model **model,
                               purelin_error *error);
purelin_status purelin_mpi_fit_source(MPI_Comm comm, const purelin_source *source,
                                      const purelin_options *options, purelin_model **model,
                                      purelin_error *error);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
