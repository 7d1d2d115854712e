/* The process's GPU state: library handles, and a ring of pinned buffers.
 *
 * Uploads from pageable memory reach a fraction of the bus bandwidth. So host threads pack one
 * pinned slot while the previous one is uploaded and the one before that is multiplied. The state
 * is slow to create, so it lives until the process ends, and one call uses it at a time. */
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolverDn.h>

#include "util/error.h"

enum { PL_SLOTS = 4, PL_SLOT_DOUBLES = 4 << 20 };

typedef struct {
    double *host, *device;
    cudaEvent_t copied, used; /* `host` may be accessed; `device` may be overwritten */
} pl_slot;

typedef struct {
    cudaStream_t copy_stream, compute_stream;
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    pl_slot slots[PL_SLOTS];
    /* The first failure. Later calls on a failed stream fail too, so one final check suffices. */
    const char *failure;
    bool out_of_memory;
} pl_ring;

/* Locks the ring. Release it even if it has failed. */
pl_ring *pl_ring_acquire(void);
/* Synchronises the streams, frees the device pointer `memory`, and reports any failure. */
purelin_status pl_ring_release(pl_ring *ring, void *memory, purelin_error *error);

/* Each records a failed result, and returns whether no call has failed yet. */
bool pl_cuda_ok(pl_ring *ring, cudaError_t result);
bool pl_cublas_ok(pl_ring *ring, cublasStatus_t result);
bool pl_cusolver_ok(pl_ring *ring, cusolverStatus_t result);

/* Moves a column-major matrix through the slots. `visit` reads or writes one column in a slot, and
 * is called on several threads at once. */
typedef struct {
    double *device;
    size_t rows, columns;
    void (*visit)(void *context, size_t column, double *data);
    void *context;
    size_t threads;
} pl_transfer;

void pl_upload(pl_ring *ring, const pl_transfer *matrix);
void pl_download(pl_ring *ring, const pl_transfer *matrix);
