/* All the rows of a source, in memory, as the nonzeros of a model's inputs. */
#pragma once

#include "summary/summary.h"

typedef struct {
    /* A row's columns are in any order, and may repeat: a value that needs more precision than a
     * double is two entries. The first offset is 0. The arrays may be the caller's. */
    pl_sparse_rows x;
    const double *weights; /* above 0; nullptr for ones */
    double *targets;       /* [rows][k]; for a classifier, the index of the output that is +1 */
} pl_row_block;

typedef struct {
    pl_arena arena, *worker_arenas;
    size_t worker_count;
    pl_row_block *blocks;
    size_t block_count, rows, nonzeros, m, k;
    bool has_classes;
    pl_dd weight; /* of all the rows */
} pl_row_store;

/* Fills a zeroed store, and a zeroed summary with the model's schema and the row counts. Free the
 * store and clear the summary even if it fails. */
purelin_status pl_store_rows(pl_reader *reader, pl_row_store *store, purelin_summary *summary,
                             purelin_error *error);
void pl_row_store_free(pl_row_store *store);

/* The cost of one pass over stored rows, in flops. `entry_count` counts the nonzeros and the rows.
 */
static inline double pl_estimate_entry_flops(double entry_count, double output_count)
{
    constexpr double NONZERO_COST = 50;
    constexpr double OUTPUT_COST = 20; /* for each nonzero */
    return entry_count * (NONZERO_COST + OUTPUT_COST * output_count);
}

static inline double pl_get_row_weight(const pl_row_block *block, size_t row)
{
    return block->weights ? block->weights[row] : 1;
}

static inline double pl_get_target(const pl_row_store *store, const pl_row_block *block, size_t row,
                                   size_t output)
{
    if (store->has_classes)
        return block->targets[row] == (double)(ptrdiff_t)output ? 1 : -1;
    return block->targets[row * store->k + output];
}

/* Writable arrays for sparse rows. */
typedef struct {
    size_t rows, count; /* written so far */
    size_t *offsets;
    uint32_t *columns;
    double *values;
} pl_row_builder;

/* The caller checks the arena. */
pl_row_builder pl_allocate_rows(pl_arena *arena, size_t rows, size_t capacity);

/* Omits zeros. */
static inline void pl_append_entry(pl_row_builder *builder, size_t column, double value)
{
    builder->columns[builder->count] = (uint32_t)column;
    builder->values[builder->count] = value;
    builder->count += value != 0;
}

static inline void pl_end_row(pl_row_builder *builder)
{
    builder->offsets[++builder->rows] = builder->count;
}

static inline pl_sparse_rows pl_get_built_rows(const pl_row_builder *builder)
{
    return (pl_sparse_rows){builder->rows, builder->offsets, builder->columns, builder->values};
}
