/* The reducer that makes a summary. */
#include "device/device.h"
#include "pass/cluster.h"
#include "runtime/threads.h"
#include "summary/row_buffer.h"
#include "summary/scattered/level_sums.h"
#include "summary/summary.h"
#include "util/limits.h"

/* From this width on, the memory of a summary for each worker matters. */
constexpr size_t LARGE_WIDTH = 1024;
/* A sparse matrix of so few cells, zeros included, is summed faster as a dense one. */
constexpr size_t SMALL_MATRIX_CELLS = 1 << 15;
/* Times in flops of the dense kernel: for a sparse product, for a nonzero, and to merge an entry.
 */
constexpr double PRODUCT_COST = 40;
constexpr double NONZERO_COST = 500;
constexpr double MERGE_COST = 100;

/* A job's counts. */
enum { MODE, BACKEND, ROUNDS_POWERS, PARAMETER_COUNT };

typedef struct {
    purelin_summary summary; /* until the pass finishes, its moments may have spare classes */
    pl_row_buffer buffer;
    pl_execution_context execution;
    size_t merge_threads, expected_rows, class_capacity;
} summary_state;

static pl_gram_backend get_product_backend(pl_gram_backend backend)
{
    return backend >= PL_BACKEND_SCATTER ? PL_BACKEND_FLOAT64 : backend;
}

/* Absorbed inputs have no other form. */
static bool uses_level_sums(const pl_job *job, const purelin_schema *schema)
{
    return job->counts[BACKEND] >= PL_BACKEND_SCATTER ? pl_count_input_factors(schema)
                                                      : pl_count_absorbed(schema);
}

static void configure_level_sums(const pl_job *job, const pl_reader *reader, pl_scan_job *scan)
{
    constexpr double ROW_COST = 500;
    constexpr double FACTOR_COST = 8; /* in numeric columns */
    constexpr size_t MAX_CACHED_LEVELS = 1 << 16;
    const purelin_schema *schema = reader->source->schema;
    size_t numeric_count = pl_list_numeric_columns(schema, PL_ALL_LEVELS, nullptr);
    double width = (double)numeric_count + FACTOR_COST * (double)pl_count_input_factors(schema);
    scan->consumer.accepts_codes = true;

    scan->consumer.needs_low_halves =
        job->counts[BACKEND] != PL_BACKEND_SCATTER && !job->counts[ROUNDS_POWERS];
    scan->worker_count = pl_get_worker_count(reader, ROW_COST + width * width);
    /* Each worker has sums for all the levels that are known in advance, which are then merged. */
    size_t level_count = pl_count_effects(schema) + pl_input_count(schema, PL_ALL_LEVELS),
           worker_bytes = level_count * 2 * sizeof(double) *
                          pl_get_record_width(1 + numeric_count + schema->target_count);
    if (level_count > MAX_CACHED_LEVELS && reader->source->rows)
        scan->worker_count = pl_clamp(
            pl_min(reader->source->rows / level_count, pl_get_memory_limit() / 4 / worker_bytes), 1,
            scan->worker_count);
}

/* Adds the buffered rows, and removes the spare classes. */
static purelin_status finish(void *context, purelin_error *error)
{
    summary_state *state = context;
    pl_moments *moments = &state->summary.moments;
    purelin_status status = PURELIN_OK;
    if (state->buffer.offsets.data) {
        status = pl_row_buffer_flush(&state->buffer, moments, &state->execution, error);
        pl_row_buffer_free(&state->buffer);
    }
    const purelin_schema *schema = &state->summary.schema;
    return !status && pl_is_classifier(schema) && moments->k > schema->targets->level_count
               ? pl_resize_outputs(moments, schema->targets->level_count, error)
               : status;
}

/* Another worker must save more time than merging its sums takes. */
static size_t get_sparse_worker_count(const pl_reader *reader, size_t m, size_t k)
{
    double nonzeros = reader->source->row_nonzeros,
           flops = nonzeros * (nonzeros / 2 * PRODUCT_COST + NONZERO_COST),
           merge_flops = MERGE_COST * (double)m * ((double)m / 2 + (double)k),
           max_workers = sqrt((double)reader->source->rows * flops / merge_flops);
    return (size_t)fmax(fmin((double)pl_get_worker_count(reader, flops), max_workers), 1);
}

/* Workers with separate sums are faster than threads that share each block, but each holds about
 * four m by m arrays. */
static purelin_status configure(const pl_job *job, const pl_reader *reader, pl_scan_job *scan,
                                purelin_error *error)
{
    const purelin_schema *schema = reader->source->schema;
    if (!schema->target_count)
        return PL_BAD_DATA(error, "there are no targets");
    if (uses_level_sums(job, schema)) {
        configure_level_sums(job, reader, scan);
        return PURELIN_OK;
    }
    size_t m = pl_input_count(schema, PL_ALL_LEVELS), k = pl_output_count(schema, PL_ALL_LEVELS),
           rows = reader->source->rows, backend = job->counts[BACKEND];
    bool one_call = pl_takes_one_call(backend),
         needs_dense_rows = one_call || job->counts[MODE] == PL_QR || (rows && rows <= m) ||
                            m > PURELIN_MAX_SUMMARY_INPUTS;
    scan->consumer.accepts_codes =
        !needs_dense_rows && pl_is_classifier(schema) && !pl_count_input_factors(schema);
    scan->consumer.accepts_sparse = !needs_dense_rows && !(rows && rows * m <= SMALL_MATRIX_CELLS);
    size_t workers = pl_get_worker_count(reader, (double)m * (double)(m + 2 * k) *
                                                     (job->counts[MODE] == PL_QR ? 16 : 1));
    if (scan->consumer.accepts_sparse && reader->source->resident &&
        reader->source->row_nonzeros > 0 && schema->input_count == m)
        workers = pl_min(workers, get_sparse_worker_count(reader, m, k));
    size_t max_workers =
        m < LARGE_WIDTH
            ? workers
            : pl_clamp(pl_get_memory_limit() / (8 * m * (m + k) * sizeof(double)), 1, workers);
    bool shares_blocks =
        reader->source->resident && (one_call || rows <= m || max_workers < workers ||
                                     (m >= LARGE_WIDTH && rows < workers * m));
    pl_set_finish_hook(scan, finish);
    scan->worker_count = shares_blocks ? 1 : max_workers;
    scan->consumer.single_block = backend == PL_BACKEND_CORE || (one_call && pl_is_plain(schema));
    purelin_status status = pl_check_device(reader->progress.options, error);
    return status ? status : pl_check_size(rows, m, error);
}

bool pl_declares_levels(const purelin_source *source)
{
    const purelin_schema *schema = source->schema;
    bool declared = false;
    for (size_t j = 0; j < pl_column_count(schema); j++)
        declared |= pl_column(schema, j)->level_count > 0;
    return declared && !(source->resident && source->resident->batch_count);
}

static purelin_status init(const pl_job *job, void *context, pl_reader *reader, size_t worker_count,
                           purelin_error *error)
{
    summary_state *state = context;
    purelin_summary *summary = &state->summary;
    const purelin_schema *schema = reader->source->schema;
    pl_gram_backend backend = job->counts[BACKEND];
    purelin_status status = uses_level_sums(job, schema)
                                ? pl_init_scattered(summary, schema, job->counts[MODE],
                                                    backend != PL_BACKEND_SCATTER, error)
                                : pl_summary_init(summary, schema, job->counts[MODE], error);

    summary->schema.levels_renumbered |=
        pl_has_levels(&summary->schema) && pl_declares_levels(reader->source);
    state->execution = (pl_execution_context){worker_count == 1 ? reader->threads : 1,
                                              &reader->progress, get_product_backend(backend),
                                              reader->source->rows > summary->moments.m};
    state->expected_rows = reader->source->rows / worker_count;
    state->merge_threads = reader->threads;
    return status;
}

/* Appends the classes that a worker's schema has gained. The moments grow geometrically. */
static purelin_status add_classes(summary_state *state, const purelin_schema *schema,
                                  purelin_error *error)
{
    pl_moments *moments = &state->summary.moments;
    size_t count = schema->targets->level_count;
    if (!pl_append_levels(&state->summary, schema, schema->input_count, &state->class_capacity))
        return PL_NO_MEMORY(error);
    return count > moments->k
               ? pl_resize_outputs(moments, pl_max(count, moments->k + moments->k / 2), error)
               : PURELIN_OK;
}

static purelin_status reduce(const pl_job *, void *context, const pl_block *block,
                             purelin_error *error)
{
    summary_state *state = context;
    purelin_summary *summary = &state->summary, grown = {};
    purelin_status status = PURELIN_OK;
    if (summary->sums)
        return pl_add_scattered(summary, block, state->expected_rows, &state->execution, error);
    if (pl_has_class_labels(block))
        status = add_classes(state, block->schema, error);
    else if (!block->sparse.rows &&
             (block->x.columns != summary->moments.m || block->y.columns != summary->moments.k))
        status = pl_replace_summary(
            summary, &grown,
            pl_summary_project(&grown, block->schema, PL_ALL_LEVELS, summary, error));
    return status ? status
                  : pl_row_buffer_add(&state->buffer, &summary->moments, block, &state->execution,
                                      error);
}

static purelin_status merge(const pl_job *, void *context, void *other, purelin_error *error)
{
    summary_state *state = context, *part = other;
    if (!state->summary.has_columns) {
        *state = *part;
        *part = (summary_state){};
        return PURELIN_OK;
    }
    pl_execution_context execution = state->execution;
    execution.threads = state->merge_threads;
    purelin_status status = pl_summary_merge(&state->summary, &part->summary, &execution, error);
    pl_moments *moments = &state->summary.moments;
    if (!moments->block_gram.data) { /* finalizing needs one, and new pages are slow to fault in */
        moments->block_gram = part->summary.moments.gram;
        part->summary.moments.gram = (pl_buffer){};
    }
    return status;
}

static pl_row_counts *get_counts(void *context)
{
    return &((summary_state *)context)->summary.counts;
}

static purelin_status encode(const pl_job *, const void *context, void **bytes, size_t *size,
                             purelin_error *error)
{
    return purelin_summary_encode(&((const summary_state *)context)->summary, bytes, size, error);
}

static purelin_status decode(const pl_job *job, purelin_bytes bytes, void *context,
                             purelin_error *error)
{
    summary_state *state = context;
    purelin_summary *decoded = nullptr;
    purelin_status status = purelin_summary_decode(bytes.data, bytes.size, &decoded, error);
    if (status)
        return status;
    state->summary = *decoded;
    state->summary.moments.mode = job->counts[MODE];
    state->merge_threads = pl_get_thread_count(nullptr);
    purelin_free(decoded);
    return PURELIN_OK;
}

static void free_state(void *context)
{
    summary_state *state = context;
    pl_summary_clear(&state->summary);
    pl_row_buffer_free(&state->buffer);
}

const pl_reducer pl_summary_reducer = {
    "summary", sizeof(summary_state), configure, init, reduce, merge, get_counts, encode, decode,
    free_state};

static purelin_status run_summary_pass(purelin_summary *summary, pl_reader *reader,
                                       pl_accumulation_mode mode, pl_gram_backend backend,
                                       purelin_error *error)
{
    /* Leverages are computed from the rounded powers, with which the sums must then agree. */
    bool rounds_powers = reader->progress.options->ridge_choice == PURELIN_RIDGE_LOO;
    pl_job job = {
        .reducer = &pl_summary_reducer,
        .counts = (size_t[]){[MODE] = mode, [BACKEND] = backend, [ROUNDS_POWERS] = rounds_powers},
        .count_count = PARAMETER_COUNT};
    summary_state state = {};
    purelin_status status = pl_run_pass(reader, &job, &state, error);
    if (status)
        pl_row_buffer_free(&state.buffer);
    *summary = state.summary;
    summary->backend = get_product_backend(backend);
    return status;
}

purelin_status pl_summarize(purelin_summary *summary, pl_reader *reader, pl_accumulation_mode mode,
                            pl_gram_backend backend, purelin_error *error)
{
    purelin_status status = run_summary_pass(summary, reader, mode, backend, error);
    bool is_usable = true;
    if (!status && summary->sums && !summary->sums->is_exact)
        status = pl_complete_products(
            summary, &(pl_execution_context){reader->threads, .progress = &reader->progress},
            &is_usable, error);
    if (status || is_usable)
        return status;
    pl_summary_clear(summary);
    return run_summary_pass(summary, reader, mode, PL_BACKEND_EXACT_SCATTER, error);
}

/* ---- A small batch ---- */

bool pl_adds_in_place(const purelin_summary *summary, const pl_reader *reader)
{
    const purelin_data *data = reader->source->resident;
    const purelin_schema *schema = &summary->schema;
    return summary->has_columns && data && !data->batch_count && !data->schema &&
           data->x.rows <= PL_GROUP_ROWS && !data->has_missing &&
           !pl_requests_cuda(reader->progress.options) && pl_is_plain(schema);
}

typedef struct {
    pl_moments *moments;
    pl_execution_context execution;
} in_place_state;

static purelin_status add_block(void *context, size_t, const pl_block *block, purelin_error *error)
{
    const in_place_state *state = context;
    return pl_moments_add(state->moments, block, &state->execution, error);
}

purelin_status pl_add_in_place(purelin_summary *summary, pl_reader *reader, purelin_error *error)
{
    in_place_state state = {&summary->moments,
                            {reader->threads, &reader->progress, PL_BACKEND_FLOAT64, false}};
    pl_scan_job scan = {.consumer = {.schema = &summary->schema,
                                     .coding = PL_ALL_LEVELS,
                                     .is_plain = true,
                                     .single_block = true,
                                     .context = &state,
                                     .consume = add_block},
                        .worker_count = 1};
    pl_accumulation_mode mode = summary->moments.mode;
    purelin_status status = pl_scan(reader, &scan, &summary->counts, error);
    if (status && summary->moments.has_gram)
        summary->moments.mode = mode; /* the rows that required QR were not added */
    return status;
}
