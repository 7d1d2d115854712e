/* A fit across MPI ranks. Rank 0 runs the library's driver and broadcasts each pass request. Every
 * rank runs the pass on its rows, and the results are reduced. An empty request ends the fit. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/transport.h"
#include "purelin_mpi.h"
#include "util/error.h"
#include "util/size.h"

typedef struct {
    MPI_Comm comm;
    const purelin_source *source;
    const purelin_data *data;
    purelin_options options;
    size_t pass;
    purelin_bytes request, result;
} rank_context;

/* Whether OMP_NUM_THREADS or purelin_set_default_threads chose the default, which is `threads`. */
static bool is_explicit_default(size_t threads)
{
    const char *variable = getenv("OMP_NUM_THREADS");
    size_t previous = purelin_set_default_threads(threads); /* this is also its only getter */
    purelin_set_default_threads(previous);
    return previous || (variable && strtol(variable, nullptr, 10) > 0);
}

/* An explicit default, or else the available cores divided among the ranks that may run on them. */
static size_t get_thread_share(MPI_Comm comm)
{
    cpu_set_t allowed;
    int rank_counts[CPU_SETSIZE], max_ranks = 1;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        CPU_ZERO(&allowed);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        rank_counts[cpu] = CPU_ISSET(cpu, &allowed) != 0;
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Allreduce(MPI_IN_PLACE, rank_counts, CPU_SETSIZE, MPI_INT, MPI_SUM, node);
    MPI_Comm_free(&node);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && rank_counts[cpu] > max_ranks)
            max_ranks = rank_counts[cpu];
    size_t threads = purelin_about().threads;
    return is_explicit_default(threads) ? threads : pl_max(threads / (size_t)max_ranks, 1);
}

/* purelin_pass_run always reports pass 1, so this substitutes the fit's pass number. */
static bool report_progress(void *context, size_t, size_t rows)
{
    const rank_context *self = context;
    return self->options.progress(self->options.progress_context, self->pass, rows);
}

static purelin_status merge_results(void *context, purelin_bytes first, purelin_bytes second,
                                    purelin_bytes *merged, purelin_error *error)
{
    return purelin_pass_merge(((const rank_context *)context)->request, first, second, merged,
                              error);
}

/* Runs the request on the local rows, and reduces all results to rank 0. */
static purelin_status run_pass(rank_context *self, purelin_error *error)
{
    purelin_options local = {.device = self->options.device,
                             .threads = self->options.threads,
                             .progress = self->options.progress ? report_progress : nullptr,
                             .progress_context = self};
    self->pass++;
    purelin_free(self->result.data);
    purelin_status status =
        purelin_pass_run(self->request, self->source, self->data, &local, &self->result, error);
    status = pl_prefix_rank(self->comm, status, error);
    return pl_reduce(self->comm, status, &self->result, merge_results, self, error);
}

static purelin_status request_pass(void *context, purelin_bytes request, purelin_bytes *result,
                                   purelin_error *error)
{
    rank_context *self = context;
    self->request = request;
    purelin_status status = pl_broadcast(self->comm, &self->request, error);
    if (!status)
        status = run_pass(self, error);
    *result = self->result;
    return status;
}

static purelin_status run_driver(rank_context *self, bool rewinds, purelin_model **model,
                                 purelin_error *error)
{
    purelin_status status = purelin_fit_cluster(&(purelin_cluster){self, rewinds, request_pass},
                                                &self->options, model, error);
    purelin_error unused;
    pl_broadcast(self->comm, &(purelin_bytes){}, &unused);
    return status;
}

/* The driver may recover from a failed pass, so only an empty request ends the loop. */
static void serve_requests(rank_context *self)
{
    purelin_error unused;
    do {
        purelin_free(self->request.data);
        if (!pl_broadcast(self->comm, &self->request, &unused) && self->request.size)
            run_pass(self, &unused);
    } while (self->request.size);
    purelin_free(self->request.data);
}

/* `status` is the driver's. */
static purelin_status broadcast_model(MPI_Comm comm, purelin_status status, purelin_model **model,
                                      purelin_error *error)
{
    void *encoded = nullptr;
    size_t size = 0;
    if (*model)
        status = purelin_model_encode(*model, &encoded, &size, error);
    purelin_bytes bytes = {encoded, size};
    if (!(status = pl_sync_status(comm, status, error)))
        status = pl_broadcast(comm, &bytes, error);
    if (!status && !*model)
        status = purelin_model_decode(bytes.data, bytes.size, model, error);
    purelin_free(bytes.data);
    return pl_sync_status(comm, status, error);
}

static purelin_status fit_on_ranks(rank_context *self, purelin_model **model, purelin_error *error)
{
    size_t threads = get_thread_share(self->comm);
    if (!self->options.threads)
        self->options.threads = threads;
    int rewinds = !self->source || self->source->rewinds;
    MPI_Allreduce(MPI_IN_PLACE, &rewinds, 1, MPI_INT, MPI_LAND, self->comm);
    /* Every rank uses rank 0's device. */
    const char *name = self->options.device ? self->options.device : "cpu";
    purelin_bytes device = {name, strlen(name) + 1};
    bool is_root = pl_get_rank(self->comm) == 0;
    purelin_status status = pl_broadcast(self->comm, &device, error);
    self->options.device = device.data;
    if (!status && is_root)
        status = run_driver(self, rewinds, model, error);
    else if (!status)
        serve_requests(self);
    if (!is_root)
        purelin_free(device.data);
    purelin_free(self->result.data);
    return broadcast_model(self->comm, status, model, error);
}

static purelin_status fit_collectively(MPI_Comm comm, rank_context self,
                                       const purelin_options *options, purelin_model **model,
                                       purelin_error *error)
{
    int initialized = 0, finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (model)
        *model = nullptr;
    if (!initialized || finalized || comm == MPI_COMM_NULL)
        return PL_BAD_ARGUMENT(
            error, "an MPI fit needs MPI_Init, and a communicator other than MPI_COMM_NULL");
    if (options)
        self.options = *options;
    /* A duplicate communicator keeps these messages apart from the caller's. */
    MPI_Comm_dup(comm, &self.comm);
    MPI_Comm_set_errhandler(self.comm, MPI_ERRORS_ARE_FATAL);
    purelin_error cause = {};
    purelin_model *fitted = nullptr;
    purelin_status status = model ? PURELIN_OK : PL_BAD_ARGUMENT(&cause, "model is a NULL pointer");
    if (!(status = pl_sync_status(self.comm, pl_prefix_rank(self.comm, status, &cause), &cause)))
        status = fit_on_ranks(&self, &fitted, &cause);
    MPI_Comm_free(&self.comm);
    if (status || !model)
        purelin_model_free(fitted);
    else
        *model = fitted;
    if (status && error)
        *error = cause;
    return status;
}

purelin_status purelin_mpi_fit(MPI_Comm comm, const purelin_data *data,
                               const purelin_options *options, purelin_model **model,
                               purelin_error *error)
{
    return fit_collectively(comm, (rank_context){.data = data}, options, model, error);
}

purelin_status purelin_mpi_fit_source(MPI_Comm comm, const purelin_source *source,
                                      const purelin_options *options, purelin_model **model,
                                      purelin_error *error)
{
    return fit_collectively(comm, (rank_context){.source = source}, options, model, error);
}
