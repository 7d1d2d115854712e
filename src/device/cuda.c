/* Z'Z for Z = [X Y sqrt(s)] by cuBLAS, one slot of rows at a time, and the solve by cuSOLVER.
 * The GPU holds only the ring and Z'Z, so the rows may far exceed its memory. One stream adds the
 * slots in order, so results are bitwise reproducible. */
#include <stdlib.h>

#include "device/device.h"
#include "device/ring.h"
#include "runtime/threads.h"
#include "util/arena.h"
#include "util/matrix.h"

enum {
    SYRK_WIDTH = 3000, /* below it, DGEMM's better use of the GPU outweighs its double work */
    TILE_ROWS = 256,   /* the rows of a slot that one thread packs at a time */
    TILE_ELEMENTS = 1 << 15,
};

/* Rows of Z in a slot, in the source's storage order, so that packing transposes nothing. */
typedef struct {
    const pl_products *job;
    bool row_major;
    size_t columns, stride, first, rows;
    double *data;
} slice;

static void pack_submatrix(const slice *z, purelin_matrix view, size_t row, size_t rows,
                           size_t first_column, size_t count, size_t column,
                           const double *sqrt_weights)
{
    const pl_kernel *kernel = pl_get_kernel();
    purelin_matrix part = pl_submatrix(view, z->first + row, rows, first_column, count);
    pl_affine_transform transform = {z->job->shift ? z->job->shift + column : nullptr, nullptr,
                                     z->job->weights ? sqrt_weights : nullptr};
    if (z->row_major)
        kernel->pack_rows(&part, transform, z->data + row * z->stride + column, z->stride);
    else
        kernel->pack(&part, transform, z->data + column * z->stride + row, z->stride);
}

/* Packs columns `begin` to `end` of some rows, left to right, since packing pads to the right. */
static void pack_tile(const slice *z, size_t row, size_t rows, size_t begin, size_t end)
{
    const pl_products *job = z->job;
    size_t m = job->x.columns, last = z->columns - 1, targets = pl_max(begin, m);
    double sqrt_weights[TILE_ROWS];
    for (size_t i = 0; i < rows; i++)
        sqrt_weights[i] = job->weights ? sqrt(job->weights[z->first + row + i]) : 1;
    if (begin < m)
        pack_submatrix(z, job->x, row, rows, begin, pl_min(end, m) - begin, begin, sqrt_weights);
    if (targets < pl_min(end, last))
        pack_submatrix(z, job->y, row, rows, targets - m, pl_min(end, last) - targets, targets,
                       sqrt_weights);
    for (size_t i = 0; end == z->columns && i < rows; i++)
        z->data[z->row_major ? (row + i) * z->stride + last : last * z->stride + row + i] =
            sqrt_weights[i];
}

typedef struct {
    const slice *z;
    size_t height, width;
} tiling;

static void pack_tile_at(void *context, size_t index, size_t)
{
    const tiling *tiles = context;
    const slice *z = tiles->z;
    size_t tile_rows = pl_ceil_div(z->rows, tiles->height), row = index % tile_rows * tiles->height,
           column = index / tile_rows * tiles->width;
    pack_tile(z, row, pl_min(z->rows - row, tiles->height), column,
              pl_min(column + tiles->width, z->columns));
}

static void pack_slice(const slice *z)
{
    tiling tiles = {z,
                    z->row_major ? pl_clamp(TILE_ELEMENTS / z->columns, 1, TILE_ROWS) : TILE_ROWS,
                    z->row_major ? z->columns : TILE_ELEMENTS / TILE_ROWS};
    pl_parallel_for_dynamic(pack_tile_at, &tiles,
                            pl_ceil_div(z->rows, tiles.height) *
                                pl_ceil_div(z->columns, tiles.width),
                            pl_max(z->job->threads, 1));
}

static void add_slice(pl_ring *ring, pl_slot *slot, const slice *z, double *sums)
{
    static const double one = 1;
    size_t bytes = (z->row_major ? z->rows : z->columns) * z->stride * sizeof(double);
    pl_cuda_ok(ring, cudaStreamWaitEvent(ring->copy_stream, slot->used, 0));
    pl_cuda_ok(ring, cudaMemcpyAsync(slot->device, slot->host, bytes, cudaMemcpyHostToDevice,
                                     ring->copy_stream));
    pl_cuda_ok(ring, cudaEventRecord(slot->copied, ring->copy_stream));
    pl_cuda_ok(ring, cudaStreamWaitEvent(ring->compute_stream, slot->copied, 0));
    int p = (int)z->columns, rows = (int)z->rows, stride = (int)z->stride;
    cublasOperation_t left = z->row_major ? CUBLAS_OP_N : CUBLAS_OP_T,
                      right = z->row_major ? CUBLAS_OP_T : CUBLAS_OP_N;
    if (p < SYRK_WIDTH)
        pl_cublas_ok(ring, cublasDgemm(ring->blas, left, right, p, p, rows, &one, slot->device,
                                       stride, slot->device, stride, &one, sums, p));
    else
        pl_cublas_ok(ring, cublasDsyrk(ring->blas, CUBLAS_FILL_MODE_UPPER, left, p, rows, &one,
                                       slot->device, stride, &one, sums, p));
    pl_cuda_ok(ring, cudaEventRecord(slot->used, ring->compute_stream));
}

static void accumulate_column(void *context, size_t j, double *data)
{
    const pl_products *job = context;
    size_t m = job->x.columns, k = job->y.columns;
    for (size_t i = 0; i < pl_min(j + 1, m); i++)
        job->gram[j * job->stride + i] += data[i];
    if (j >= m && j < m + k)
        job->y_squares[j - m] += data[j];
    for (size_t c = 0; j == m + k && c < k; c++)
        job->y_sums[c] += data[m + c];
}

static purelin_status form_products(const pl_products *job, pl_buffer *, purelin_error *error)
{
    slice z = {.job = job,
               .row_major = labs(job->x.column_stride) <= labs(job->x.row_stride),
               .columns = job->x.columns + job->y.columns + 1};
    if (job->y.columns > PURELIN_MAX_SUMMARY_INPUTS)
        return PL_FAIL(error, PURELIN_TOO_LARGE, "the CUDA device takes at most %d outputs",
                       PURELIN_MAX_SUMMARY_INPUTS);
    size_t row_stride = pl_round_up(z.columns + PL_PAD - 2, PL_PAD),
           step = PL_SLOT_DOUBLES / row_stride / PL_PAD * PL_PAD;
    size_t bytes = z.columns * z.columns * sizeof(double);
    double *sums = nullptr;
    pl_ring *ring = pl_ring_acquire();
    if (!ring->failure && pl_cuda_ok(ring, cudaMalloc((void **)&sums, bytes)))
        pl_cuda_ok(ring, cudaMemsetAsync(sums, 0, bytes, ring->compute_stream));
    for (size_t i = 0; !ring->failure && z.first < job->x.rows && pl_poll_progress(job->progress);
         i++, z.first += step) {
        pl_slot *slot = &ring->slots[i % PL_SLOTS];
        z.rows = pl_min(job->x.rows - z.first, step);
        z.stride = z.row_major ? row_stride : pl_round_up(z.rows, PL_PAD);
        z.data = slot->host;
        if (pl_cuda_ok(ring, cudaEventSynchronize(slot->copied))) {
            pack_slice(&z);
            add_slice(ring, slot, &z, sums);
        }
    }
    pl_download(ring, &(pl_transfer){sums, z.columns, z.columns, accumulate_column, (void *)job,
                                     job->threads});
    return pl_ring_release(ring, sums, error);
}

/* ---- The solve ---- */

/* The context is A, which B follows. */
static void send_column(void *context, size_t j, double *data)
{
    const pl_triangle *a = context;
    memcpy(data, a->data + j * a->size, pl_min(j + 1, a->size) * sizeof *data);
}

static void receive_column(void *context, size_t j, double *data)
{
    const pl_triangle *a = context;
    memcpy(a->data + j * a->size, data, pl_min(j + 1, a->size) * sizeof *data);
}

static purelin_status solve(pl_system system, pl_arena *, bool *positive, purelin_error *error)
{
    size_t m = system.a.size, k = system.count, threads = system.threads;
    int n = (int)m, work_size = 0, info = -1;
    double *a = nullptr;
    pl_ring *ring = pl_ring_acquire();
    if (!ring->failure && !ring->solver && pl_cusolver_ok(ring, cusolverDnCreate(&ring->solver)))
        pl_cusolver_ok(ring, cusolverDnSetStream(ring->solver, ring->compute_stream));
    if (!ring->failure &&
        pl_cusolver_ok(ring, cusolverDnDpotrf_bufferSize(ring->solver, CUBLAS_FILL_MODE_UPPER, n,
                                                         nullptr, n, &work_size)))
        pl_cuda_ok(ring,
                   cudaMalloc((void **)&a,
                              (pl_round_up(m * (m + k), 32) + (size_t)work_size + 1) * sizeof *a));
    if (!ring->failure && a) {
        double *work = a + pl_round_up(m * (m + k), 32);
        int *result = (int *)(work + work_size);
        pl_upload(ring, &(pl_transfer){a, m, m + k, send_column, &system.a, threads});
        pl_cusolver_ok(ring, cusolverDnDpotrf(ring->solver, CUBLAS_FILL_MODE_UPPER, n, a, n, work,
                                              work_size, result));
        pl_cuda_ok(ring, cudaMemcpyAsync(&info, result, sizeof info, cudaMemcpyDeviceToHost,
                                         ring->compute_stream));
        pl_cusolver_ok(ring, cusolverDnDpotrs(ring->solver, CUBLAS_FILL_MODE_UPPER, n, (int)k, a, n,
                                              a + m * m, n, result));
        pl_download(ring, &(pl_transfer){a, m, m + k, receive_column, &system.a, threads});
    }
    purelin_status status = pl_ring_release(ring, a, error);
    *positive = info == 0;
    return status;
}

const pl_device pl_cuda_device = {form_products, solve};
