#include "mpi/transport.h"

#include <stdlib.h>

#include "util/error.h"
#include "util/size.h"

/* MPI counts are ints, so longer buffers are split into several messages. A test lowers this. */
#ifndef PL_MAX_MESSAGE_BYTES
#define PL_MAX_MESSAGE_BYTES (1 << 30)
#endif

constexpr int TAG = 0;

static int get_message_size(size_t offset, size_t size)
{
    return (int)pl_min(size - offset, PL_MAX_MESSAGE_BYTES);
}

static purelin_status allocate_bytes(purelin_bytes *bytes, uint64_t size, purelin_error *error)
{
    *bytes = (purelin_bytes){malloc(size ? size : 1), size};
    return bytes->data ? PURELIN_OK : PL_NO_MEMORY(error);
}

int pl_get_rank(MPI_Comm comm)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

int pl_get_rank_count(MPI_Comm comm)
{
    int count = 0;
    MPI_Comm_size(comm, &count);
    return count;
}

purelin_status pl_prefix_rank(MPI_Comm comm, purelin_status status, purelin_error *error)
{
    if (status && pl_get_rank_count(comm) > 1) {
        purelin_error cause = *error;
        pl_set_error(error, "rank %d: %s", pl_get_rank(comm), cause.message);
    }
    return status;
}

purelin_status pl_sync_status(MPI_Comm comm, purelin_status status, purelin_error *error)
{
    int count = pl_get_rank_count(comm), first = status ? pl_get_rank(comm) : count,
        code = (int)status;
    MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm);
    if (first == count)
        return status;
    MPI_Bcast(&code, 1, MPI_INT, first, comm);
    MPI_Bcast(error->message, sizeof error->message, MPI_CHAR, first, comm);
    return (purelin_status)code;
}

purelin_status pl_broadcast(MPI_Comm comm, purelin_bytes *bytes, purelin_error *error)
{
    uint64_t size = bytes->size;
    MPI_Bcast(&size, 1, MPI_UINT64_T, 0, comm);
    purelin_status status = pl_get_rank(comm) ? allocate_bytes(bytes, size, error) : PURELIN_OK;
    status = pl_sync_status(comm, pl_prefix_rank(comm, status, error), error);
    for (size_t offset = 0; !status && offset < size; offset += PL_MAX_MESSAGE_BYTES)
        MPI_Bcast((char *)bytes->data + offset, get_message_size(offset, size), MPI_BYTE, 0, comm);
    return status;
}

/* The sender sends its size, or 0 if it has failed. The receiver replies with that size, or with 0
 * if it has failed or cannot allocate the buffer. */
static void send_bytes(MPI_Comm comm, int destination, purelin_status status, purelin_bytes bytes)
{
    uint64_t size = status ? 0 : bytes.size;
    MPI_Send(&size, 1, MPI_UINT64_T, destination, TAG, comm);
    MPI_Recv(&size, 1, MPI_UINT64_T, destination, TAG, comm, MPI_STATUS_IGNORE);
    for (size_t offset = 0; offset < size; offset += PL_MAX_MESSAGE_BYTES)
        MPI_Send((const char *)bytes.data + offset, get_message_size(offset, size), MPI_BYTE,
                 destination, TAG, comm);
}

static purelin_status receive_bytes(MPI_Comm comm, int source, purelin_status status,
                                    purelin_bytes *bytes, purelin_error *error)
{
    uint64_t size = 0;
    MPI_Recv(&size, 1, MPI_UINT64_T, source, TAG, comm, MPI_STATUS_IGNORE);
    if (!status)
        status = pl_prefix_rank(comm, allocate_bytes(bytes, size, error), error);
    size = status ? 0 : size;
    MPI_Send(&size, 1, MPI_UINT64_T, source, TAG, comm);
    for (size_t offset = 0; offset < size; offset += PL_MAX_MESSAGE_BYTES)
        MPI_Recv((char *)bytes->data + offset, get_message_size(offset, size), MPI_BYTE, source,
                 TAG, comm, MPI_STATUS_IGNORE);
    return status;
}

/* A binomial tree: rank r receives from r + 1, r + 2, r + 4 and so on, up to r's lowest set bit.
 * Adjacent ranges merge in rank order, so the result is reproducible bit for bit. */
purelin_status pl_reduce(MPI_Comm comm, purelin_status status, purelin_bytes *bytes,
                         pl_merge_function *merge, void *context, purelin_error *error)
{
    if ((status = pl_sync_status(comm, status, error)))
        return status;
    int rank = pl_get_rank(comm), count = pl_get_rank_count(comm), step = 1;
    for (; step < count && !(rank & step); step *= 2) {
        purelin_bytes received = {}, merged = {};
        if (rank + step < count)
            status = receive_bytes(comm, rank + step, status, &received, error);
        if (!status && received.size) {
            status = merge(context, *bytes, received, &merged, error);
            free((void *)bytes->data);
            *bytes = merged;
        }
        free((void *)received.data);
    }
    if (rank)
        send_bytes(comm, rank - step, status, *bytes);
    return pl_sync_status(comm, status, error);
}
