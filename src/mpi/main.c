/* purelin-mpi: the command `fit`, with the table partitioned among the ranks. Rank 0 runs the
 * program as usual. Once it has validated its arguments and needs to read rows, it broadcasts them,
 * and the other ranks run the same fit without printing. */
#include <argz.h>
#include <stdlib.h>

#include "cli/fit.h"
#include "cli/memory.h"
#include "cli/options.h"
#include "mpi/transport.h"
#include "purelin_mpi.h"
#include "util/error.h"

const char program_name[] = "purelin-mpi";

static char **pending_arguments; /* from the command's name on; null once broadcast */

/* Sends the arguments as an argz vector. With none, the other ranks exit. */
static purelin_status broadcast_arguments(char **argv, purelin_error *error)
{
    char *joined = nullptr;
    size_t size = 0;
    check_allocation(argz_create(argv, &joined, &size) == 0);
    pending_arguments = nullptr;
    purelin_status status = pl_broadcast(MPI_COMM_WORLD, &(purelin_bytes){joined, size}, error);
    free(joined);
    return status;
}

/* ---- The steps of a fit that every rank takes ---- */

static purelin_status check_same_files(purelin_table *table, purelin_error *error)
{
    uint32_t local = 0;
    purelin_status status = purelin_table_digest(table, &local, error);
    uint32_t root_digest = local;
    MPI_Bcast(&root_digest, 1, MPI_UINT32_T, 0, MPI_COMM_WORLD);
    if (!status && local != root_digest)
        status = PL_BAD_DATA(
            error, "DATA is not the same here as on rank 0, and all ranks must see the same "
                   "files; for files that only one machine has, use 'purelin summarize'");
    return pl_sync_status(MPI_COMM_WORLD, pl_prefix_rank(MPI_COMM_WORLD, status, error), error);
}

static purelin_status open_part(const purelin_table_options *options, purelin_table **table,
                                purelin_error *error)
{
    purelin_status status =
        pending_arguments ? broadcast_arguments(pending_arguments, error) : PURELIN_OK;
    if (status)
        return status;
    purelin_table_options local = *options;
    local.part = (size_t)pl_get_rank(MPI_COMM_WORLD);
    local.part_count = (size_t)pl_get_rank_count(MPI_COMM_WORLD);
    status = purelin_table_open(&local, table, error);
    /* An error on rank 0 applies to all ranks, so it gets no prefix. */
    status = pl_sync_status(
        MPI_COMM_WORLD, local.part ? pl_prefix_rank(MPI_COMM_WORLD, status, error) : status, error);
    return status ? status : check_same_files(*table, error);
}

static purelin_status fit_parts(const purelin_source *source, const purelin_options *options,
                                purelin_model **model, purelin_error *error)
{
    return purelin_mpi_fit_source(MPI_COMM_WORLD, source, options, model, error);
}

/* The table already holds the first operand of the merge. */
static purelin_status merge_part(void *table, purelin_bytes, purelin_bytes second,
                                 purelin_bytes *merged, purelin_error *error)
{
    purelin_status status = purelin_table_merge_part(table, second, error);
    return status ? status : purelin_table_encode_part(table, merged, error);
}

static purelin_status gather_parts(purelin_table *table, label_detector *labels,
                                   purelin_error *error)
{
    MPI_Allreduce(MPI_IN_PLACE, labels, sizeof *labels, MPI_BYTE, MPI_BOR, MPI_COMM_WORLD);
    purelin_bytes encoded = {};
    purelin_status status = purelin_table_encode_part(table, &encoded, error);
    status = pl_reduce(MPI_COMM_WORLD, status, &encoded, merge_part, table, error);
    free((void *)encoded.data);
    return status || pl_get_rank(MPI_COMM_WORLD) ? status : purelin_table_join_parts(table, error);
}

static purelin_status run_mpi_fit(const cli_settings *settings, purelin_error *error)
{
    return run_fit(
        settings, &(fit_steps){open_part, fit_parts, gather_parts, pl_get_rank(MPI_COMM_WORLD) > 0},
        error);
}

/* ---- The program ---- */

/* Rank 0 reports any failure. */
static void run_secondary_rank(const command *fit)
{
    purelin_error error;
    purelin_bytes joined = {};
    if (!pl_broadcast(MPI_COMM_WORLD, &joined, &error) && joined.size) {
        int count = (int)argz_count(joined.data, joined.size);
        char **argv = allocate(count + 1, sizeof *argv);
        argz_extract(joined.data, joined.size, argv);
        cli_settings settings = {};
        if (parse_options(fit, count, argv, &settings, &error))
            MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE); /* the ranks run different releases */
        run_mpi_fit(&settings, &error);
    }
    free((void *)joined.data);
}

int main(int argc, char **argv)
{
    start_program();
    int provided = 0, exit_status = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    command fit = fit_command;
    fit.summary = "train as 'purelin fit' does, on all the ranks of an MPI job";
    fit.examples = "  mpirun -n 4 purelin-mpi fit houses.csv -y price -o houses.safetensors\n";
    fit.run = run_mpi_fit;
    if (pl_get_rank(MPI_COMM_WORLD) > 0) {
        run_secondary_rank(&fit);
    } else {
        pending_arguments = argv + 1;
        exit_status = run_program((const command *[]){&fit, nullptr}, argc, argv);
        if (pending_arguments)
            broadcast_arguments((char *[]){nullptr}, &(purelin_error){});
    }
    MPI_Finalize();
    return exit_status;
}
