/* The total row weight of each combination of two factors' levels, in double-double.
 *
 * The combinations in a dense corner are summed in place. Others are appended to a log, which is
 * sorted into sparse rows when it outgrows them. So memory follows the levels and the distinct
 * combinations, and an addition costs O(1) amortized. */
#pragma once

#include "linalg/levels/level_system.h"
#include "util/buffer.h"

constexpr uint32_t PL_NO_LEVEL = UINT32_MAX;

/* A zeroed one is empty. */
typedef struct {
    size_t row_count, column_count; /* the levels so far */
    size_t corner_rows, corner_columns;
    pl_buffer corner, corner_low; /* the latter once a weight is not a count */
    pl_vector keys, weights;      /* the log: pl_level_pair; pl_dd, or none for ones */
    bool has_fractions;           /* some weight is not a count */
    pl_level_table sorted;
    pl_arena arena; /* of `sorted` */
} pl_cross_table;

typedef struct {
    uint32_t row, column;
} pl_level_pair;

/* How a table's levels become another's. A map of nullptr is the identity, and PL_NO_LEVEL omits a
 * level. The counts are those of the result. */
typedef struct {
    const uint32_t *rows, *columns;
    bool transposes; /* after mapping */
    size_t row_count, column_count;
} pl_table_map;

/* The functions that return bool give false if allocation fails, and then leave the sums unchanged.
 */

/* Prepares for `count` more entries, among these many levels. `expected_count` is the number of
 * entries that are likely to come in all. With `is_weighted` they may have any weights. */
bool pl_reserve_table(pl_cross_table *table, size_t row_count, size_t column_count, size_t count,
                      size_t expected_count, bool is_weighted);
/* These add reserved entries. `weights` is nullptr for ones. The levels are followed by
 * PL_CODE_LOOKAHEAD zeros. */
void pl_add_pairs(pl_cross_table *table, const uint32_t *rows, const uint32_t *columns,
                  const double *weights, size_t count);
void pl_add_cell(pl_cross_table *table, pl_level_pair pair, pl_dd weight);

bool pl_reserve_table_merge(pl_cross_table *table, const pl_cross_table *other, pl_table_map map);
void pl_merge_tables(pl_cross_table *table, const pl_cross_table *other, pl_table_map map);

/* The number of combinations that occur; more, if the log repeats some. */
size_t pl_count_table_entries(const pl_cross_table *table);
/* The table as sparse rows, in the arena. */
bool pl_sort_table(const pl_cross_table *table, pl_table_map map, pl_arena *arena,
                   pl_level_table *sorted);
void pl_cross_table_free(pl_cross_table *table);
