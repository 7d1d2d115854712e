/* Calling OpenBLAS safely from any thread of any host process. */
#pragma once

#include "util/error.h"

/* Allocates OpenBLAS's working buffers, once in a process. Call it before any pl_blas_enter. */
[[nodiscard]] purelin_status pl_reserve_blas(purelin_error *error);

/* Brackets every BLAS and LAPACK call. OpenBLAS has one thread count for the whole process: callers
 * that request the same count share it, others wait, and the last to leave restores it. A nested
 * bracket keeps the outer one's count. No callback or task that calls BLAS may run inside one. */
void pl_blas_enter(size_t threads);
void pl_blas_leave(void);

/* The same for OpenBLAS's own threads as pl_threads_for, given an operation's three sizes. */
size_t pl_blas_threads(size_t a, size_t b, size_t c, size_t threads);
