/* Each table is traversed by rows: a row gathers from its columns' levels and then scatters to
 * them. Each thread scatters into a panel of its own, and the panels are added in a fixed order. */
#pragma once

#include "linalg/levels/schur_operator.h"
#include "runtime/threads.h"

/* Interleaved ranges balance the threads where the rows are sorted by length. */
constexpr size_t PL_RANGES_PER_THREAD = 16;

typedef struct {
    const pl_schur_operator *schur;
    size_t width;
    const double *input; /* a panel */
    const pl_level_residual *result;
    size_t factor, step; /* whose rows are traversed, in ranges of `step` */
    size_t sum_count;    /* of each thread */
    /* Copies, which a loop can keep in registers. */
    const pl_level_table *tables; /* of `factor` */
    const size_t *starts;
    size_t factor_count;
} pl_traversal;

static inline double *pl_get_thread_sums(const pl_schur_operator *schur, size_t thread)
{
    return schur->partial_sums.data + thread * schur->partial_stride;
}

static inline double *pl_get_partial_sums(const pl_traversal *job, size_t first_row)
{
    return pl_get_thread_sums(job->schur, first_row / job->step % job->schur->threads);
}

static inline void pl_clear_partial_sums(const void *context, size_t first, size_t end)
{
    const pl_traversal *job = context;
    for (size_t thread = first; thread < end; thread++)
        memset(pl_get_thread_sums(job->schur, thread), 0, job->sum_count * sizeof(double));
}

/* Prefetches `line_count` cache lines of each panel row that a later row of table g refers to. */
[[gnu::always_inline]] static inline void pl_prefetch_columns(const pl_traversal *job, size_t g,
                                                              size_t row, const void *panel,
                                                              size_t row_size, size_t line_count)
{
    constexpr size_t ROWS_AHEAD = 4;
    constexpr size_t MIN_LEVEL_COUNT = 8192; /* fewer stay in the level 2 cache */
    pl_sparse_rows table = job->tables[g].weights;
    if (job->starts[g + 1] - job->starts[g] < MIN_LEVEL_COUNT || row + ROWS_AHEAD >= table.rows)
        return;
    for (size_t e = table.offsets[row + ROWS_AHEAD]; e < table.offsets[row + ROWS_AHEAD + 1]; e++)
        for (size_t line = 0; line < line_count; line++)
            __builtin_prefetch((const char *)panel + table.columns[e] * row_size + 64 * line);
}

/* Calls `initialize` on each thread's index, and then `work` on the rows of each factor. */
static inline void pl_traverse_tables(pl_range_work *initialize, pl_range_work *work,
                                      pl_traversal job)
{
    const pl_schur_operator *schur = job.schur;
    pl_parallel_for(initialize, &job, schur->threads, 1, schur->threads);
    job.starts = schur->starts;
    job.factor_count = schur->system.factor_count;
    /* The last factor has no table. */
    for (; job.factor < pl_max(job.factor_count - 1, 1); job.factor++) {
        job.tables = job.factor ? pl_get_level_table(schur, job.factor, 0) : schur->system.tables;
        size_t row_count = schur->system.level_counts[job.factor];
        job.step = pl_ceil_div(pl_max(row_count, 1), schur->threads * PL_RANGES_PER_THREAD);
        pl_parallel_for(work, &job, row_count, job.step, schur->threads);
    }
}

/* Adds `value` times a row of W to a panel whose rows are `stride` groups of lanes apart. */
[[gnu::always_inline]] static inline void pl_scatter_row(const pl_traversal *job, size_t row,
                                                         const pl_lanes *value, pl_lanes *panel,
                                                         size_t stride)
{
    pl_lanes factor = *value;
    for (size_t g = 1; g < job->factor_count; g++) {
        pl_sparse_rows table = job->tables[g].weights;
        pl_lanes *sums = panel + job->starts[g] * stride;
        for (size_t e = table.offsets[row], end = table.offsets[row + 1]; e < end; e++)
            sums[table.columns[e] * stride] += table.values[e] * factor;
    }
}
