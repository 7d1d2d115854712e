/* Worker w takes chunks w, w + workers, and so on. Reading and consuming run concurrently. Three
 * stages run in the order of the chunks: the claim, the exchange of the delay buffer, and the
 * commit.
 *
 * A worker is state, not a thread. A thread keeps its worker, unless the next chunk is for one that
 * no thread has. So the result does not depend on how many threads actually run. */
#include "pass/scan.h"

#include "runtime/thread_pool.h"

typedef enum { CLAIM, EXCHANGE, COMMIT, STAGE_COUNT } stage;

typedef struct {
    alignas(64) pl_encoder encoder;
    bool has_thread, is_bound;
} worker_state;

typedef struct {
    const purelin_source *source;
    const pl_scan_job *job;
    pl_slicer slicer;        /* for resident data */
    pl_delay_buffer history; /* between the chunks of several workers */
    size_t worker_count;
    worker_state *workers;

    pthread_mutex_t lock; /* guards the rest, and has_thread */
    pthread_cond_t changed;
    size_t next_chunk[STAGE_COUNT];
    size_t end_chunk; /* the first that failed or does not exist */
    purelin_status status;
    purelin_error *error;
} scan_state;

/* False if an earlier chunk has ended the scan. */
static bool enter_stage(scan_state *scan, stage which, size_t chunk)
{
    if (scan->worker_count == 1)
        return true;
    pthread_mutex_lock(&scan->lock);
    while (scan->next_chunk[which] != chunk && chunk < scan->end_chunk)
        pthread_cond_wait(&scan->changed, &scan->lock);
    bool running = chunk < scan->end_chunk;
    pthread_mutex_unlock(&scan->lock);
    return running;
}

static void leave_stage(scan_state *scan, stage which)
{
    if (scan->worker_count == 1)
        return;
    pthread_mutex_lock(&scan->lock);
    scan->next_chunk[which]++;
    pthread_cond_broadcast(&scan->changed);
    pthread_mutex_unlock(&scan->lock);
}

static void end_scan(scan_state *scan, size_t chunk, purelin_status status,
                     const purelin_error *error)
{
    pthread_mutex_lock(&scan->lock);
    if (chunk < scan->end_chunk) {
        scan->end_chunk = chunk;
        scan->status = status;
        if (status && scan->error)
            *scan->error = *error;
    }
    pthread_cond_broadcast(&scan->changed);
    pthread_mutex_unlock(&scan->lock);
}

/* Claims and reads the next chunk, and binds the worker's decoder to its rows, if it has any. */
static purelin_status read_chunk(scan_state *scan, worker_state *worker, purelin_chunk *chunk,
                                 purelin_batch *slice, bool *found, purelin_error *error)
{
    const purelin_source *source = scan->source;
    pl_decoder *decoder = &worker->encoder.decoder;
    const purelin_data *data = source->resident ? source->resident : &chunk->data;
    purelin_status status = PURELIN_OK;
    if (source->resident)
        *found = pl_next_slice(&scan->slicer, slice);
    else
        status = source->claim(source->context, decoder->worker, found, error);
    if (status || !*found)
        return status;
    leave_stage(scan, CLAIM);

    if (!source->resident) {
        if ((status = source->read(source->context, decoder->worker, chunk, error)) ||
            (status = pl_check_data(data, source->schema, decoder->reads_targets, error)))
            return status;
        if (data->batch_count > 1)
            return PL_BAD_ARGUMENT(error, "a chunk has %zu batches, but may have only one",
                                   data->batch_count);
        *slice = data->batch_count ? *data->batches : (purelin_batch){.rows = data->x.rows};
    }
    if (!slice->rows)
        return PURELIN_OK;
    bool continues = worker->is_bound;
    worker->is_bound = true;
    return pl_decoder_bind(decoder, data, *slice, continues, error);
}

/* Gives the worker the rows that precede its chunk, and leaves those that precede the next. */
static purelin_status exchange_history(scan_state *scan, pl_encoder *encoder, bool starts_series,
                                       size_t rows, purelin_error *error)
{
    if (starts_series)
        pl_delay_buffer_clear(&scan->history);
    pl_delay_buffer_copy(&encoder->history, &scan->history);
    purelin_matrix tail = {.rows = pl_min(rows, scan->history.length)};
    purelin_status status = tail.rows
                                ? pl_decode_columns(&encoder->decoder, PURELIN_INPUT,
                                                    rows - tail.rows, tail.rows, 0, &tail, error)
                                : PURELIN_OK;
    if (!status)
        pl_delay_buffer_append(&scan->history, tail);
    return status;
}

/* Clears *running where the scan ends at or before this chunk. */
static purelin_status run_chunk(scan_state *scan, worker_state *worker, size_t index, bool *running,
                                purelin_error *error)
{
    const pl_scan_job *job = scan->job;
    pl_encoder *encoder = &worker->encoder;
    void *context = job->consumer.context;
    size_t worker_index = encoder->decoder.worker;
    purelin_chunk chunk = {};
    purelin_batch slice = {};
    purelin_status status = read_chunk(scan, worker, &chunk, &slice, running, error);
    if (status || !*running)
        return status;
    if (scan->history.values) {
        if (!(*running = enter_stage(scan, EXCHANGE, index)) ||
            (status = exchange_history(scan, encoder, chunk.starts_series, slice.rows, error)))
            return status;
        leave_stage(scan, EXCHANGE);
    } else if (chunk.starts_series) {
        pl_delay_buffer_clear(&encoder->history);
    }
    if (job->in_order && !(*running = enter_stage(scan, COMMIT, index)))
        return PURELIN_OK;

    if ((job->begin_chunk && (status = job->begin_chunk(context, worker_index, &slice, error))) ||
        (slice.rows && (status = pl_encode_batch(encoder, error))) ||
        (job->end_chunk && (status = job->end_chunk(context, worker_index, error))))
        return status;
    if (job->commit && (!(*running = enter_stage(scan, COMMIT, index)) ||
                        (status = job->commit(context, worker_index, error))))
        return status;
    if (job->in_order || job->commit)
        leave_stage(scan, COMMIT);
    return PURELIN_OK;
}

/* Waits until the next chunk is for this thread's worker, or for one without a thread, which it
 * then adopts. False once the scan has ended. */
static bool wait_for_chunk(scan_state *scan, worker_state **worker, size_t *index)
{
    pthread_mutex_lock(&scan->lock);
    while ((*index = scan->next_chunk[CLAIM]) < scan->end_chunk) {
        worker_state *next = &scan->workers[*index % scan->worker_count];
        if (!next->has_thread || next == *worker) {
            if (*worker)
                (*worker)->has_thread = false;
            next->has_thread = true;
            *worker = next;
            break;
        }
        pthread_cond_wait(&scan->changed, &scan->lock);
    }
    bool found = *index < scan->end_chunk;
    pthread_mutex_unlock(&scan->lock);
    return found;
}

static void run_chunks(void *context, size_t thread)
{
    scan_state *scan = context;
    purelin_error error;
    worker_state *worker = thread == 0 ? scan->workers : nullptr;
    for (size_t index = 0; wait_for_chunk(scan, &worker, &index);) {
        bool running = true;
        purelin_status status = run_chunk(scan, worker, index, &running, pl_clear_error(&error));
        if (status || !running)
            end_scan(scan, index, status, &error);
    }
}

/* A single worker takes no locks. Callbacks always get an error to write to. */
static purelin_status run_scan(scan_state *scan)
{
    const purelin_source *source = scan->source;
    purelin_error error;
    purelin_status status =
        source->begin ? source->begin(source->context, scan->worker_count, pl_clear_error(&error))
                      : PURELIN_OK;
    if (!status && scan->worker_count > 1) {
        scan->workers->has_thread = true; /* the calling thread, which reports the progress */
        pl_run_tasks(run_chunks, scan, scan->worker_count);
        return scan->status;
    }
    for (bool running = true; !status && running;)
        status = run_chunk(scan, scan->workers, 0, &running, pl_clear_error(&error));
    if (status && scan->error)
        *scan->error = error;
    return status;
}

purelin_status pl_scan(pl_reader *reader, const pl_scan_job *job, pl_row_counts *counts,
                       purelin_error *error)
{
    const purelin_source *source = reader->source;
    const purelin_schema *schema = job->consumer.schema;
    /* The delay buffer holds level indices, and each worker numbers new levels differently. */
    size_t count = pl_max_delay(schema) && pl_has_levels(schema) ? 1 : job->worker_count;
    pl_arena arena = {};
    worker_state only_worker = {};
    scan_state scan = {
        .source = source,
        .job = job,
        .slicer = {.data = source->resident, .worker_count = count},
        .history = count > 1 ? pl_allocate_delay_buffer(&arena, schema) : (pl_delay_buffer){},
        .worker_count = count,
        .workers = count > 1 ? pl_arena_calloc(&arena, count, sizeof only_worker) : &only_worker,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .end_chunk = SIZE_MAX,
        .error = error};
    purelin_status status = arena.failed ? PL_NO_MEMORY(error) : PURELIN_OK;
    for (size_t w = 0; !status && w < count; w++) {
        pl_encoder *encoder = &scan.workers[w].encoder;
        encoder->decoder.worker = w;
        encoder->decoder.callback_lock = &scan.lock;
        status = pl_encoder_init(encoder, &job->consumer, source, &reader->progress, error);
    }
    pl_progress_begin_pass(&reader->progress);
    if (!status)
        status = run_scan(&scan);
    if (!status && reader->progress.cancelled)
        status = PL_CANCELLED(error);
    for (size_t w = 0; scan.workers && w < count; w++) {
        if (!status)
            pl_add_row_counts(counts, schema, &scan.workers[w].encoder.decoder.counts, nullptr);
        pl_encoder_free(&scan.workers[w].encoder);
    }
    pl_arena_free(&arena);
    return status;
}
