#include "pass/reducer.h"

#include "runtime/threads.h"

typedef struct {
    purelin_status status;
    purelin_error error;
} worker_result;

typedef struct {
    const pl_job *job;
    void *first_state;
    char *other_states;
    pl_finish_hook *finish;
    worker_result *results; /* of `finish` */
} reduction;

static void *get_state(const reduction *run, size_t worker)
{
    size_t stride = pl_round_up(run->job->reducer->state_size, 64); /* separate cache lines */
    return worker ? run->other_states + (worker - 1) * stride : run->first_state;
}

static purelin_status reduce_block(void *context, size_t worker, const pl_block *block,
                                   purelin_error *error)
{
    const reduction *run = context;
    return run->job->reducer->reduce(run->job, get_state(run, worker), block, error);
}

void pl_set_finish_hook(pl_scan_job *scan, pl_finish_hook *finish)
{
    ((reduction *)scan->consumer.context)->finish = finish;
}

static void finish_worker(void *context, size_t worker, size_t)
{
    const reduction *run = context;
    worker_result *result = &run->results[worker];
    result->status = run->finish(get_state(run, worker), &result->error);
}

/* Of several failures, it returns that of the first worker. */
static purelin_status finish_workers(reduction *run, size_t count, pl_arena *arena,
                                     purelin_error *error)
{
    if (count == 1)
        return run->finish(run->first_state, error);
    if (!(run->results = pl_arena_calloc(arena, count, sizeof *run->results)))
        return PL_NO_MEMORY(error);
    pl_parallel_for_dynamic(finish_worker, run, count, count);
    for (size_t w = 0; w < count; w++)
        if (run->results[w].status)
            return PL_FAIL(error, run->results[w].status, "%s", run->results[w].error.message);
    return PURELIN_OK;
}

purelin_status pl_reduce_on_threads(pl_reader *reader, const pl_job *job, void *state,
                                    purelin_error *error)
{
    const pl_reducer *reducer = job->reducer;
    reduction run = {.job = job, .first_state = state};
    pl_scan_job scan = {.consumer = {.schema = job->schema ? job->schema : reader->source->schema,
                                     .coding = job->schema ? PL_MODEL_LEVELS : PL_ALL_LEVELS,
                                     .needs_low_halves = job->needs_low_halves,
                                     .context = &run,
                                     .consume = reduce_block},
                        .worker_count = pl_get_worker_count(reader, job->flops_per_row)};
    purelin_status status =
        reducer->configure ? reducer->configure(job, reader, &scan, error) : PURELIN_OK;
    size_t count = scan.worker_count;
    pl_arena arena = {};
    if (!status && count > 1 &&
        !(run.other_states =
              pl_arena_calloc(&arena, count - 1, pl_round_up(reducer->state_size, 64))))
        status = PL_NO_MEMORY(error);

    for (size_t w = 0; !status && w < count; w++)
        status = reducer->init(job, get_state(&run, w), reader, count, error);
    if (!status)
        status = pl_scan(reader, &scan, reducer->get_counts(state), error);
    if (!status && run.finish)
        status = finish_workers(&run, count, &arena, error);
    for (size_t w = 1; run.other_states && w < count; w++) {
        if (!status)
            status = reducer->merge(job, state, get_state(&run, w), error);
        reducer->free(get_state(&run, w));
    }
    pl_arena_free(&arena);
    return status;
}
