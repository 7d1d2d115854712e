#include "pass/sums.h"

#include <errno.h>
#include <stdlib.h>

#include "io/safetensors/container.h"
#include "pass/cluster.h"

purelin_status pl_configure_sums(const pl_job *, const pl_reader *, pl_scan_job *scan,
                                 purelin_error *)
{
    scan->consumer.accepts_codes = scan->consumer.accepts_sparse = true;
    return PURELIN_OK;
}

purelin_status pl_init_sums(const pl_job *job, void *state, pl_reader *, size_t,
                            purelin_error *error)
{
    pl_sum_state *total = state;
    /* The padding keeps two workers' sums out of one cache line. */
    total->sums = calloc(job->sum_count + 64 / sizeof(pl_dd), sizeof(pl_dd));
    return total->sums ? PURELIN_OK : PL_NO_MEMORY(error);
}

purelin_status pl_merge_sums(const pl_job *job, void *state, void *other, purelin_error *)
{
    pl_sum_state *total = state, *part = other;
    for (size_t i = 0; i < job->sum_count; i++)
        total->sums[i] = pl_dd_add(total->sums[i], part->sums[i]);
    pl_add_row_counts(&total->counts, job->schema, &part->counts, nullptr);
    return PURELIN_OK;
}

pl_row_counts *pl_get_sum_counts(void *state)
{
    return &((pl_sum_state *)state)->counts;
}

purelin_status pl_encode_sums(const pl_job *job, const void *state, void **bytes, size_t *size,
                              purelin_error *error)
{
    const pl_sum_state *total = state;
    pl_tensor sums = {"sums", 1, {total->sums ? 2 * job->sum_count : 0}, total->sums};
    errno = 0;
    json_t *metadata = json_pack("{s[II]}", "rows", (json_int_t)total->counts.rows,
                                 (json_int_t)total->counts.dropped_rows);
    return pl_container_encode("answer", metadata, &sums, total->sums != nullptr, bytes, size,
                               error);
}

purelin_status pl_decode_sums(const pl_job *job, purelin_bytes bytes, void *state,
                              purelin_error *error)
{
    pl_sum_state *total = state;
    pl_container container;
    json_int_t rows = 0, dropped_rows = 0;
    purelin_status status = pl_container_open(&container, "answer", bytes.data, bytes.size, error);
    const void *sums =
        status ? nullptr
               : pl_container_get_tensor(&container,
                                         (pl_tensor){"sums", 1, {2 * job->sum_count}, nullptr});
    if (!status && (json_unpack(pl_container_get_json(&container, "rows"), "[II]", &rows,
                                &dropped_rows) != 0 ||
                    (!sums && rows)))
        status = pl_report_corruption(&container, "it does not fit its request", error);
    if (!status && !(status = pl_init_sums(job, total, nullptr, 1, error)) && sums)
        memcpy(total->sums, sums, job->sum_count * sizeof(pl_dd));
    total->counts = (pl_row_counts){.rows = (size_t)rows, .dropped_rows = (size_t)dropped_rows};
    pl_container_close(&container);
    return status;
}

void pl_free_sums(void *state)
{
    pl_sum_state *total = state;
    free(total->sums);
    pl_buffer_free(&total->work);
    pl_free_block_workspace(&total->workspace);
    pl_arena_free(&total->arena);
}

void pl_bind_residual_rows(pl_residuals *job, const pl_block *block)
{
    job->x = block->x;
    job->y = block->y;
    job->x_low = block->x_low;
    job->weights = block->weights;
    job->classes = block->classes;
    job->first_class = block->classes ? pl_get_first_class(block->schema) : 0;
}

purelin_status pl_sum_rows(pl_reader *reader, const pl_job *job, pl_dd *sums, pl_row_counts *counts,
                           purelin_error *error)
{
    pl_sum_state total = {};
    purelin_status status = pl_run_pass(reader, job, &total, error);
    if (!status && total.sums)
        memcpy(sums, total.sums, job->sum_count * sizeof *sums);
    *counts = total.counts;
    pl_free_sums(&total);
    return status;
}

purelin_status pl_sum_rows_again(pl_reader *reader, const pl_job *job, size_t rows, pl_dd *sums,
                                 purelin_error *error)
{
    pl_row_counts counts;
    purelin_status status = pl_sum_rows(reader, job, sums, &counts, error);
    return status ? status : pl_check_same_rows(rows, counts.rows, error);
}
