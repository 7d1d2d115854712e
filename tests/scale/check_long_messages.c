/* On two ranks: a broadcast and a reduction of more bytes than an int counts. */
#include <limits.h>
#include <stdlib.h>

#include "mpi/transport.h"

constexpr size_t WORD_COUNT = INT_MAX / sizeof(size_t) + 1000;

static bool is_index_sequence(purelin_bytes bytes)
{
    const size_t *words = bytes.data;
    bool is_valid = bytes.size == WORD_COUNT * sizeof *words;
    for (size_t i = 0; is_valid && i < WORD_COUNT; i++)
        is_valid = words[i] == i;
    return is_valid;
}

static purelin_status check_received(void *was_received, purelin_bytes, purelin_bytes second,
                                     purelin_bytes *, purelin_error *)
{
    *(bool *)was_received = is_index_sequence(second);
    return PURELIN_OK;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    bool is_root = pl_get_rank(MPI_COMM_WORLD) == 0, was_reduced = false;
    size_t *words = is_root ? malloc(WORD_COUNT * sizeof *words) : nullptr;
    for (size_t i = 0; words && i < WORD_COUNT; i++)
        words[i] = i;
    purelin_bytes bytes = {words, words ? WORD_COUNT * sizeof *words : 0};
    purelin_error error;
    purelin_status status = pl_broadcast(MPI_COMM_WORLD, &bytes, &error);
    bool was_received = !status && is_index_sequence(bytes);
    status = pl_reduce(MPI_COMM_WORLD, status, &bytes, check_received, &was_reduced, &error);
    free((void *)bytes.data);
    MPI_Finalize();
    return status || !was_received || was_reduced != is_root;
}
