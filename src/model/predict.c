/* y = W x + b, plus the effects of absorbed inputs. */
#include "model/model.h"
#include "pass/scan.h"

typedef struct {
    alignas(64) pl_buffer outputs;
    pl_block_workspace workspace;
    size_t first_row, rows; /* of its chunk */
} worker_state;

typedef struct {
    const purelin_model *model;
    pl_block_layer layer;
    double *outputs;          /* for all the rows, */
    const purelin_sink *sink; /* or each chunk's go to a sink */
    worker_state *workers;
} prediction;

static purelin_status predict_block(void *context, size_t worker, const pl_block *block,
                                    purelin_error *error)
{
    const prediction *job = context;
    worker_state *state = &job->workers[worker];
    size_t k = job->layer.outputs;
    double *outputs = job->sink ? state->outputs.data + (block->first_row - state->first_row) * k
                                : job->outputs + block->first_row * k;
    return pl_multiply_block(&job->layer, block, block->checked, &state->workspace, outputs, error);
}

static purelin_status begin_chunk(void *context, size_t worker, const purelin_batch *chunk,
                                  purelin_error *error)
{
    const prediction *job = context;
    worker_state *state = &job->workers[worker];
    state->first_row = chunk->first_row;
    state->rows = chunk->rows;
    return pl_buffer_reserve(&state->outputs, chunk->rows, job->layer.outputs, 0)
               ? PURELIN_OK
               : PL_NO_MEMORY(error);
}

static purelin_status end_chunk(void *context, size_t worker, purelin_error *error)
{
    const prediction *job = context;
    const worker_state *state = &job->workers[worker];
    return job->sink->take(job->sink->context, worker, state->outputs.data, state->rows, error);
}

static purelin_status commit_chunk(void *context, size_t worker, purelin_error *error)
{
    const prediction *job = context;
    return job->sink->commit(job->sink->context, worker, error);
}

static purelin_status predict(prediction job, const purelin_source *source,
                              const purelin_options *options, purelin_error *error)
{
    const purelin_model *model = job.model;
    pl_reader reader;
    purelin_status status = pl_open_for_model(&reader, model, source, false, options, error);
    size_t count = 0;
    if (status)
        goto done;
    if (!job.sink && !job.outputs && reader.source->rows) {
        status = PL_BAD_ARGUMENT(error, "purelin_predict was given a NULL pointer");
        goto done;
    }
    job.layer = pl_get_layer(model);
    double flops = pl_prepare_layer(&reader.arena, &job.layer, &model->schema, reader.source);
    count = pl_get_worker_count(&reader, flops + 32 * (double)job.layer.outputs);
    worker_state only_worker = {};
    job.workers =
        count > 1 ? pl_arena_calloc(&reader.arena, count, sizeof only_worker) : &only_worker;
    pl_scan_job scan = {.consumer = {.schema = &model->schema,
                                     .coding = PL_MODEL_LEVELS,
                                     .is_plain = model->plain,
                                     .skips_targets = true,
                                     .keeps_all_rows = true,
                                     .accepts_codes = true,
                                     .accepts_sparse = true,
                                     .context = &job,
                                     .consume = predict_block},
                        .worker_count = count,
                        .begin_chunk = job.sink ? begin_chunk : nullptr,
                        .end_chunk = job.sink ? end_chunk : nullptr,
                        .commit = job.sink && job.sink->commit ? commit_chunk : nullptr};
    status = reader.arena.failed ? PL_NO_MEMORY(error)
                                 : pl_scan(&reader, &scan, &(pl_row_counts){}, error);
done:
    for (size_t w = 0; job.workers && w < count; w++) {
        pl_buffer_free(&job.workers[w].outputs);
        pl_free_block_workspace(&job.workers[w].workspace);
    }
    pl_reader_close(&reader);
    return status;
}

purelin_status purelin_predict(const purelin_model *model, const purelin_data *data,
                               const purelin_options *options, double *outputs,
                               purelin_error *error)
{
    if (!model || !data)
        return PL_NULL_ARGUMENT(error);
    return predict((prediction){.model = model, .outputs = outputs},
                   &(purelin_source){.resident = data}, options, error);
}

purelin_status purelin_predict_source(const purelin_model *model, const purelin_source *source,
                                      const purelin_options *options, const purelin_sink *sink,
                                      purelin_error *error)
{
    if (!model || !sink || !sink->take)
        return PL_NULL_ARGUMENT(error);
    return predict((prediction){.model = model, .sink = sink}, source, options, error);
}
