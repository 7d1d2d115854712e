#include "device/ring.h"

#include "device/device.h"
#include "runtime/threads.h"
#include "util/arena.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pl_ring shared_ring;
static int ring_device; /* the device that was current at first use */

static bool record_failure(pl_ring *ring, bool failed, bool out_of_memory, const char *failure)
{
    if (failed && !ring->failure) {
        ring->failure = failure;
        ring->out_of_memory = out_of_memory;
    }
    return !ring->failure;
}

bool pl_cuda_ok(pl_ring *ring, cudaError_t result)
{
    return record_failure(ring, result != cudaSuccess, result == cudaErrorMemoryAllocation,
                          cudaGetErrorString(result));
}

bool pl_cublas_ok(pl_ring *ring, cublasStatus_t result)
{
    return record_failure(ring, result != CUBLAS_STATUS_SUCCESS,
                          result == CUBLAS_STATUS_ALLOC_FAILED, cublasGetStatusString(result));
}

bool pl_cusolver_ok(pl_ring *ring, cusolverStatus_t result)
{
    return record_failure(ring, result != CUSOLVER_STATUS_SUCCESS,
                          result == CUSOLVER_STATUS_ALLOC_FAILED, "cuSOLVER failed");
}

purelin_status pl_check_cuda(purelin_error *error)
{
    int count = 0;
    cudaError_t result = cudaGetDeviceCount(&count);
    if (result == cudaSuccess && count > 0)
        return PURELIN_OK;
    return PL_FAIL(error, PURELIN_UNAVAILABLE, "no CUDA device can be used: %s",
                   cudaGetErrorString(result));
}

/* Creates only the missing resources, so that a failed initialisation can be retried. */
static void create_resources(pl_ring *ring)
{
    size_t bytes = PL_SLOT_DOUBLES * sizeof(double);
    if (!ring->copy_stream && pl_cuda_ok(ring, cudaGetDevice(&ring_device)))
        pl_cuda_ok(ring, cudaStreamCreateWithFlags(&ring->copy_stream, cudaStreamNonBlocking));
    if (!ring->failure && !ring->compute_stream)
        pl_cuda_ok(ring, cudaStreamCreateWithFlags(&ring->compute_stream, cudaStreamNonBlocking));
    if (!ring->failure && !ring->blas && pl_cublas_ok(ring, cublasCreate(&ring->blas)))
        pl_cublas_ok(ring, cublasSetStream(ring->blas, ring->compute_stream));
    for (pl_slot *slot = ring->slots; slot < ring->slots + PL_SLOTS; slot++) {
        if (!ring->failure && !slot->host)
            pl_cuda_ok(ring, cudaMallocHost((void **)&slot->host, bytes));
        if (!ring->failure && !slot->device)
            pl_cuda_ok(ring, cudaMalloc((void **)&slot->device, bytes));
        if (!ring->failure && !slot->copied)
            pl_cuda_ok(ring, cudaEventCreateWithFlags(&slot->copied, cudaEventDisableTiming));
        if (!ring->failure && !slot->used)
            pl_cuda_ok(ring, cudaEventCreateWithFlags(&slot->used, cudaEventDisableTiming));
    }
}

static int caller_device;

pl_ring *pl_ring_acquire(void)
{
    pthread_mutex_lock(&lock);
    shared_ring.failure = nullptr;
    if (pl_cuda_ok(&shared_ring, cudaGetDevice(&caller_device)) && shared_ring.copy_stream)
        pl_cuda_ok(&shared_ring, cudaSetDevice(ring_device));
    create_resources(&shared_ring);
    return &shared_ring;
}

purelin_status pl_ring_release(pl_ring *ring, void *memory, purelin_error *error)
{
    pl_cuda_ok(ring, cudaStreamSynchronize(ring->copy_stream));
    pl_cuda_ok(ring, cudaStreamSynchronize(ring->compute_stream));
    pl_cuda_ok(ring, cudaFree(memory));
    cudaSetDevice(caller_device);
    purelin_status status = PURELIN_OK;
    if (ring->failure)
        status = PL_FAIL(error, ring->out_of_memory ? PURELIN_NO_MEMORY : PURELIN_UNAVAILABLE,
                         "the CUDA device failed: %s", ring->failure);
    pthread_mutex_unlock(&lock);
    return status;
}

/* The columns of a matrix that one slot holds. */
typedef struct {
    pl_slot *slot;
    size_t first, count, bytes;
} column_range;

static column_range get_column_range(pl_ring *ring, const pl_transfer *matrix, size_t index)
{
    size_t step = PL_SLOT_DOUBLES / matrix->rows, first = pl_min(index * step, matrix->columns);
    size_t count = pl_min(matrix->columns - first, step);
    return (column_range){&ring->slots[index % PL_SLOTS], first, count,
                          count * matrix->rows * sizeof(double)};
}

typedef struct {
    const pl_transfer *matrix;
    column_range range;
} column_visit;

static void visit_columns(const void *context, size_t first, size_t end)
{
    const pl_transfer *matrix = ((const column_visit *)context)->matrix;
    column_range range = ((const column_visit *)context)->range;
    for (size_t j = first; j < end; j++)
        matrix->visit(matrix->context, range.first + j, range.slot->host + j * matrix->rows);
}

static void visit_range(pl_ring *ring, const pl_transfer *matrix, column_range range)
{
    constexpr size_t STEP = 16;
    if (pl_cuda_ok(ring, cudaEventSynchronize(range.slot->copied)))
        pl_parallel_for(visit_columns, &(column_visit){matrix, range}, range.count, STEP,
                        matrix->threads);
}

static void copy_range(pl_ring *ring, const pl_transfer *matrix, column_range range,
                       enum cudaMemcpyKind direction)
{
    double *device = matrix->device + range.first * matrix->rows, *host = range.slot->host;
    bool is_upload = direction == cudaMemcpyHostToDevice;
    if (!ring->failure && range.count &&
        pl_cuda_ok(ring, cudaMemcpyAsync(is_upload ? device : host, is_upload ? host : device,
                                         range.bytes, direction, ring->compute_stream)))
        pl_cuda_ok(ring, cudaEventRecord(range.slot->copied, ring->compute_stream));
}

void pl_upload(pl_ring *ring, const pl_transfer *matrix)
{
    for (size_t i = 0; !ring->failure && get_column_range(ring, matrix, i).count; i++) {
        visit_range(ring, matrix, get_column_range(ring, matrix, i));
        copy_range(ring, matrix, get_column_range(ring, matrix, i), cudaMemcpyHostToDevice);
    }
}

void pl_download(pl_ring *ring, const pl_transfer *matrix)
{
    copy_range(ring, matrix, get_column_range(ring, matrix, 0), cudaMemcpyDeviceToHost);
    for (size_t i = 0; !ring->failure && get_column_range(ring, matrix, i).count; i++) {
        copy_range(ring, matrix, get_column_range(ring, matrix, i + 1), cudaMemcpyDeviceToHost);
        visit_range(ring, matrix, get_column_range(ring, matrix, i));
    }
}
