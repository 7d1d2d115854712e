#include "pass/cluster.h"

#include <errno.h>

#include "io/safetensors/json_values.h"

static pl_tensor describe_numbers(const double *numbers, size_t count)
{
    return (pl_tensor){"numbers", 1, {count}, numbers};
}

static purelin_status encode_job(const pl_job *job, void **bytes, size_t *size,
                                 purelin_error *error)
{
    errno = 0;
    json_t *metadata = json_pack("{sosos[sbfII]}", "schema",
                                 job->schema ? pl_schema_to_json(job->schema) : json_null(),
                                 "counts", pl_counts_to_json(job->counts, job->count_count), "job",
                                 job->reducer->name, job->needs_low_halves, job->flops_per_row,
                                 (json_int_t)job->sum_count, (json_int_t)job->number_count);
    pl_tensor numbers = describe_numbers(job->numbers, job->number_count);
    return pl_container_encode("request", metadata, &numbers, 1, bytes, size, error);
}

static purelin_status decode_job(const pl_reducer *const *reducers, pl_container *container,
                                 pl_arena *arena, pl_job *job, purelin_error *error)
{
    const char *name = "";
    int needs_low_halves = 0;
    json_int_t sum_count = 0, number_count = 0;
    bool valid =
        json_unpack(pl_container_get_json(container, "job"), "[sbFII]", &name, &needs_low_halves,
                    &job->flops_per_row, &sum_count, &number_count) == 0;
    while (*reducers && strcmp((*reducers)->name, name) != 0)
        reducers++;
    const void *numbers =
        pl_container_get_tensor(container, describe_numbers(nullptr, (size_t)number_count));
    if (valid && numbers && *reducers) {
        job->needs_low_halves = needs_low_halves;
        job->sum_count = (size_t)sum_count;
        job->number_count = (size_t)number_count;
        job->numbers = pl_arena_memdup(arena, numbers, job->number_count, sizeof(double));
        job->counts = pl_counts_from_json(arena, pl_container_get_json(container, "counts"),
                                          &job->count_count);
    }
    purelin_schema *schema = pl_arena_calloc(arena, 1, sizeof *schema);
    if (!job->numbers || !job->counts || !schema)
        return pl_report_corruption(container, "it requests no known pass", error);
    job->reducer = *reducers;
    if (json_equal(pl_container_get_json(container, "schema"), json_null()))
        return PURELIN_OK;
    job->schema = schema;
    return pl_read_schema(container, arena, schema, error);
}

purelin_status pl_run_pass(pl_reader *reader, const pl_job *job, void *state, purelin_error *error)
{
    const purelin_cluster *cluster = reader->remote;
    if (!cluster)
        return pl_reduce_on_threads(reader, job, state, error);
    pl_progress_begin_pass(&reader->progress);
    void *request = nullptr;
    size_t size = 0;
    purelin_bytes answer = {};
    purelin_status status = encode_job(job, &request, &size, error);
    if (!status)
        status = cluster->run(cluster->context, (purelin_bytes){request, size}, &answer, error);
    purelin_free(request);
    return status ? status : job->reducer->decode(job, answer, state, error);
}

static purelin_status answer_job(const pl_job *job, pl_arena *arena, const purelin_source *source,
                                 const purelin_options *options, const purelin_bytes *answers,
                                 size_t answer_count, purelin_bytes *result, purelin_error *error)
{
    const pl_reducer *reducer = job->reducer;
    void *state = pl_arena_calloc(arena, 1, reducer->state_size), *bytes = nullptr;
    if (!state)
        return PL_NO_MEMORY(error);
    purelin_status status = PURELIN_OK;
    if (source) {
        pl_reader reader;
        if (!(status = pl_reader_open(&reader, source, job->schema, true, options, error)))
            status = pl_reduce_on_threads(&reader, job, state, error);
        pl_reader_close(&reader);
    }
    for (size_t i = 0; !status && i < answer_count; i++) {
        void *part = i ? pl_arena_calloc(arena, 1, reducer->state_size) : state;
        status = part ? reducer->decode(job, answers[i], part, error) : PL_NO_MEMORY(error);
        if (!status && i)
            status = reducer->merge(job, state, part, error);
        if (part && i)
            reducer->free(part);
    }
    if (!status)
        status = reducer->encode(job, state, &bytes, &result->size, error);
    result->data = bytes;
    reducer->free(state);
    return status;
}

purelin_status pl_answer_request(const pl_reducer *const *reducers, purelin_bytes request,
                                 const purelin_source *source, const purelin_options *options,
                                 const purelin_bytes *answers, size_t answer_count,
                                 purelin_bytes *result, purelin_error *error)
{
    if (!result)
        return PL_NULL_ARGUMENT(error);
    *result = (purelin_bytes){};
    pl_container container;
    pl_arena arena = {};
    pl_job job = {};
    purelin_status status =
        pl_container_open(&container, "request", request.data, request.size, error);
    if (!status)
        status = decode_job(reducers, &container, &arena, &job, error);
    pl_container_close(&container);
    if (!status && job.reducer)
        status = answer_job(&job, &arena, source, options, answers, answer_count, result, error);
    pl_arena_free(&arena);
    return status;
}
