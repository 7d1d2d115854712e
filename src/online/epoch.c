#include "online/epoch.h"

#include "util/matrix.h"

/* The operations between two checks for cancellation. */
constexpr double POLL_INTERVAL_FLOPS = 1e8;

purelin_status pl_check_rule_rows(const purelin_options *options, const pl_reader *reader,
                                  purelin_error *error)
{
    pl_rule rule = pl_find_rule(options->solver);
    if (!rule || rule == PL_BATCH_LMS)
        return PURELIN_OK;
    if (!reader || reader->remote)
        return PL_BAD_ARGUMENT(
            error,
            "%s learns from the rows one by one, in order, which %s cannot give; use "
            "batch-lms or a direct solver",
            pl_get_rule_name(rule), reader ? "rows on several machines" : "a summary");
    bool one_epoch = options->epochs == 1 || (rule == PL_RLS && !options->epochs);
    if (reader->source->rewinds ||
        (one_epoch && options->rate != 0 && !pl_has_levels(reader->source->schema)))
        return PURELIN_OK;
    return PL_BAD_ARGUMENT(
        error,
        "a long pipe can be read only once, so %s can run on it only for one epoch, at a "
        "given rate, and without levels or classes; save it to a file, or use batch-lms",
        pl_get_rule_name(rule));
}

typedef struct {
    pl_learner *learner;
    pl_moments *moments; /* nullptr, or summed in the same pass */
    pl_execution_context execution;
} epoch_context;

static purelin_status learn_block(void *context, size_t, const pl_block *block,
                                  purelin_error *error)
{
    epoch_context *job = context;
    const pl_frame *frame = &job->learner->frame;
    bool squared = frame->whitening || job->learner->layer.rule == PL_RLS;
    double row_cost = 4 * (double)(frame->m + 1) * (double)(frame->k + (squared ? frame->m : 0));
    size_t rows_per_poll = (size_t)(POLL_INTERVAL_FLOPS / row_cost) + 1;
    purelin_status status =
        job->moments ? pl_moments_add(job->moments, block, &job->execution, error) : PURELIN_OK;
    for (size_t first = 0; !status && first < block->x.rows; first += rows_per_poll) {
        size_t rows = pl_min(block->x.rows - first, rows_per_poll);
        pl_samples samples = {.x = pl_slice_rows(block->x, first, rows),
                              .y = pl_slice_rows(block->y, first, rows),
                              .weights = block->weights ? block->weights + first : nullptr};
        status = pl_poll_progress(job->execution.progress)
                     ? pl_learn_samples(job->learner, &samples, false, error)
                     : PL_CANCELLED(error);
    }
    return status;
}

static purelin_status scan_rows(epoch_context job, pl_reader *reader, const purelin_schema *schema,
                                pl_row_counts *counts, purelin_error *error)
{
    job.execution = (pl_execution_context){.threads = 1, .progress = &reader->progress};
    /* Further workers only read ahead, which resident data does not need. */
    pl_scan_job scan = {.consumer = {.schema = schema,
                                     .coding = PL_MODEL_LEVELS,
                                     .context = &job,
                                     .consume = learn_block},
                        .worker_count =
                            reader->source->resident ? 1 : pl_get_worker_count(reader, 0),
                        .in_order = true};
    return pl_scan(reader, &scan, counts, error);
}

purelin_status pl_run_first_epoch(pl_learner *learner, pl_reader *reader, purelin_summary *summary,
                                  purelin_error *error)
{
    purelin_status status =
        pl_summary_init(summary, reader->source->schema, PL_GRAM_CHECKED, error);
    if (status)
        return status;
    size_t m = summary->moments.m, k = summary->moments.k;
    if (!k)
        return PL_BAD_DATA(error, "there are no targets");
    status = pl_learner_init(learner, reader->progress.options,
                             (pl_frame){.m = m, .k = k, .inputs = m}, 0, error);
    epoch_context job = {.learner = learner,
                         .moments = reader->source->rewinds ? nullptr : &summary->moments};
    return status ? status : scan_rows(job, reader, &summary->schema, &summary->counts, error);
}

purelin_status pl_run_epoch(pl_learner *learner, pl_reader *reader, const purelin_schema *schema,
                            size_t rows, purelin_error *error)
{
    pl_row_counts counts = {};
    purelin_status status =
        scan_rows((epoch_context){.learner = learner}, reader, schema, &counts, error);
    return status ? status : pl_check_same_rows(rows, counts.rows, error);
}
