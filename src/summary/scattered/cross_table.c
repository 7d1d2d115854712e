#include "summary/scattered/cross_table.h"

#include "kernel/scatter.h"
#include "util/norm.h"

#include <stdlib.h>
#include <string.h>

/* A corner covers all the levels if it has at most this many cells for each level, */
constexpr size_t CELLS_PER_LEVEL = 16;
/* or if it has fewer cells than there are entries, and fits the last-level cache. */
constexpr size_t MAX_CACHED_CELLS = 1 << 20;
/* The log is sorted when it has this many entries for each sorted one and each level. */
constexpr size_t LOG_RATIO = 8;
constexpr size_t MIN_LOG_ENTRIES = 1 << 14;
constexpr size_t MAX_RANK_SORT = 128;
/* A row that has one column in so many is put in order by a scan of all the columns. */
constexpr size_t MAX_SCANNED_RATIO = 12;

static size_t count_logged(const pl_cross_table *table)
{
    return table->keys.size / sizeof(pl_level_pair);
}

typedef void cell_visitor(void *context, pl_level_pair pair, pl_dd weight);

[[gnu::always_inline]] static inline void visit_cell(pl_table_map map, size_t row, size_t column,
                                                     pl_dd weight, cell_visitor *visit,
                                                     void *context)
{
    uint32_t a = map.rows ? map.rows[row] : (uint32_t)row,
             b = map.columns ? map.columns[column] : (uint32_t)column;
    if (a != PL_NO_LEVEL && b != PL_NO_LEVEL)
        visit(context, map.transposes ? (pl_level_pair){b, a} : (pl_level_pair){a, b}, weight);
}

/* A combination may come several times. */
[[gnu::always_inline]] static inline void visit_cells(const pl_cross_table *table, pl_table_map map,
                                                      cell_visitor *visit, void *context)
{
    const double *high = table->corner.data, *low = table->corner_low.data;
    for (size_t i = 0, cell = 0; i < table->corner_rows; i++)
        for (size_t j = 0; j < table->corner_columns; j++, cell++)
            if (high[cell] != 0)
                visit_cell(map, i, j, (pl_dd){high[cell], low ? low[cell] : 0}, visit, context);
    const pl_sparse_rows *sorted = &table->sorted.weights;
    for (size_t i = 0; i < sorted->rows; i++)
        for (size_t p = sorted->offsets[i]; p < sorted->offsets[i + 1]; p++)
            visit_cell(map, i, sorted->columns[p], pl_get_table_weight(&table->sorted, p), visit,
                       context);
    const pl_level_pair *keys = table->keys.data;
    const pl_dd *weights = table->weights.data;
    for (size_t p = 0, count = count_logged(table); p < count; p++)
        visit_cell(map, keys[p].row, keys[p].column, weights ? weights[p] : pl_dd_of(1), visit,
                   context);
}

/* ---- Sorting ---- */

typedef struct {
    size_t *next; /* by row */
    uint32_t *columns;
    double *high, *low;
} bucket_sort;

static void count_cell(void *context, pl_level_pair pair, pl_dd)
{
    ((bucket_sort *)context)->next[pair.row + 1]++;
}

static void store_cell(void *context, pl_level_pair pair, pl_dd weight)
{
    const bucket_sort *sort = context;
    size_t p = sort->next[pair.row]++;
    sort->columns[p] = pair.column;
    sort->high[p] = weight.high;
    if (sort->low)
        sort->low[p] = weight.low;
}

static int compare_columns(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* The columns are distinct, so a column's rank is the number of smaller ones. Counting those
 * mispredicts no branch. It reads up to three columns past the last. */
static void sort_columns(uint32_t *columns, size_t count)
{
    typedef int32_t quad [[gnu::vector_size(4 * sizeof(int32_t))]];
    if (count > MAX_RANK_SORT) {
        qsort(columns, count, sizeof *columns, compare_columns);
        return;
    }
    uint32_t sorted[MAX_RANK_SORT + 1];
    for (size_t i = 0; i < count; i += 4) {
        quad keys, ranks = {};
        memcpy(&keys, columns + i, sizeof keys);
        for (size_t j = 0; j < count; j++)
            ranks -= keys > (int32_t)columns[j];
        for (size_t lane = 0; lane < 4; lane++)
            sorted[i + lane < count ? (size_t)ranks[lane] : MAX_RANK_SORT] = (uint32_t)keys[lane];
    }
    for (size_t i = 0; i < count; i++)
        columns[i] = sorted[i];
}

/* Moves the entries from `first` to `end` down to `kept`, summed by column and in order. Returns
 * their new end. `totals` has a zero for each column. */
static size_t combine_row(bucket_sort sort, size_t first, size_t end, size_t kept, pl_dd *totals,
                          size_t column_count)
{
    size_t count = 0;
    for (size_t p = first; p < end; p++) {
        uint32_t column = sort.columns[p];
        sort.columns[kept + count] = column;
        count += totals[column].high == 0;
        if (sort.low)
            totals[column] = pl_dd_add(totals[column], (pl_dd){sort.high[p], sort.low[p]});
        else
            totals[column].high += sort.high[p];
    }
    if (column_count > MAX_SCANNED_RATIO * count)
        sort_columns(sort.columns + kept, count);
    else
        for (uint32_t column = 0, next = 0; next < count; next += totals[column++].high != 0)
            sort.columns[kept + next] = column;
    for (size_t p = kept; p < kept + count; p++) {
        sort.high[p] = totals[sort.columns[p]].high;
        if (sort.low)
            sort.low[p] = totals[sort.columns[p]].low;
        totals[sort.columns[p]] = (pl_dd){};
    }
    return kept + count;
}

/* The offset in the corner of each level of the result, or SIZE_MAX. Check the arena. */
static size_t *invert_map(pl_arena *arena, const uint32_t *map, size_t count, size_t stride,
                          size_t result_count)
{
    size_t *offsets = (size_t *)pl_arena_doubles(arena, result_count, 1);
    if (offsets)
        memset(offsets, 0xFF, result_count * sizeof *offsets);
    for (size_t level = 0; offsets && level < count; level++)
        if (!map || map[level] != PL_NO_LEVEL)
            offsets[map ? map[level] : level] = level * stride;
    return offsets;
}

PL_VECTORIZED static size_t count_corner_entries(const pl_cross_table *table)
{
    double count = 0;
    size_t cell_count = table->corner_rows * table->corner_columns;
#pragma omp simd reduction(+ : count)
    for (size_t cell = 0; cell < cell_count; cell++)
        count += table->corner.data[cell] != 0 ? 1.0 : 0.0;
    return (size_t)count;
}

size_t pl_count_table_entries(const pl_cross_table *table)
{
    return count_corner_entries(table) + pl_count_nonzeros(table->sorted.weights) +
           count_logged(table);
}

static bool is_covered(const pl_cross_table *table)
{
    return table->row_count <= table->corner_rows && table->column_count <= table->corner_columns;
}

/* Reads a table that is all corner in the order of the result, without a branch for each cell. */
static bool gather_corner(const pl_cross_table *table, pl_table_map map, pl_arena *arena,
                          pl_level_table *sorted)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena scratch = {};
    size_t capacity = count_corner_entries(table) + 1, next = 0;
    const size_t *a = invert_map(&scratch, map.rows, table->row_count, table->corner_columns,
                                 map.transposes ? map.column_count : map.row_count),
                 *b = invert_map(&scratch, map.columns, table->column_count, 1,
                                 map.transposes ? map.row_count : map.column_count),
                 *rows = map.transposes ? b : a, *columns = map.transposes ? a : b;
    size_t *offsets = pl_arena_calloc(arena, map.row_count + 1, sizeof *offsets);
    uint32_t *indices = (uint32_t *)pl_arena_doubles(arena, capacity / 2 + 1, 1);
    double *high = pl_arena_doubles(arena, capacity, 1),
           *low = table->corner_low.data ? pl_arena_doubles(arena, capacity, 1) : nullptr;
    if (scratch.failed || arena->failed)
        return false;
    for (size_t i = 0; i < map.row_count; offsets[++i] = next)
        for (size_t j = 0; rows[i] != SIZE_MAX && j < map.column_count; j++) {
            if (columns[j] == SIZE_MAX)
                continue;
            double weight = high[next] = table->corner.data[rows[i] + columns[j]];
            indices[next] = (uint32_t)j;
            if (low)
                low[next] = table->corner_low.data[rows[i] + columns[j]];
            next += weight > 0;
        }
    *sorted = (pl_level_table){{map.row_count, offsets, indices, high}, low};
    return true;
}

bool pl_sort_table(const pl_cross_table *table, pl_table_map map, pl_arena *arena,
                   pl_level_table *sorted)
{
    if (is_covered(table))
        return gather_corner(table, map, arena, sorted);
    size_t rows = map.row_count, *offsets = pl_arena_calloc(arena, rows + 2, sizeof *offsets);
    if (!offsets)
        return false;
    bucket_sort sort = {.next = offsets + 1};
    visit_cells(table, map, count_cell, &sort);
    for (size_t i = 0; i < rows; i++)
        sort.next[i + 1] += sort.next[i];
    size_t total = sort.next[rows];
    sort.columns = (uint32_t *)pl_arena_doubles(arena, total / 2 + 2, 1);
    sort.high = pl_arena_doubles(arena, total, 1);
    sort.low = table->has_fractions ? pl_arena_doubles(arena, total, 1) : nullptr;
    [[gnu::cleanup(pl_arena_free)]] pl_arena scratch = {};
    pl_dd *totals = pl_arena_calloc(&scratch, map.column_count, sizeof *totals);
    if (arena->failed || !totals)
        return false;
    visit_cells(table, map, store_cell, &sort);
    for (size_t i = 0, first = 0; i < rows; i++) {
        size_t end = offsets[i + 1];
        offsets[i + 1] = combine_row(sort, first, end, offsets[i], totals, map.column_count);
        first = end;
    }
    *sorted = (pl_level_table){{rows, offsets, sort.columns, sort.high}, sort.low};
    return true;
}

/* ---- Adding ---- */

void pl_add_cell(pl_cross_table *table, pl_level_pair pair, pl_dd weight)
{
    size_t cell = pair.row * table->corner_columns + pair.column;
    double *high = table->corner.data, *low = table->corner_low.data;
    if (pair.row >= table->corner_rows || pair.column >= table->corner_columns) {
        if (table->weights.data)
            ((pl_dd *)table->weights.data)[count_logged(table)] = weight;
        ((pl_level_pair *)table->keys.data)[count_logged(table)] = pair;
        table->keys.size += sizeof pair;
    } else if (low) {
        pl_dd sum = pl_dd_add((pl_dd){high[cell], low[cell]}, weight);
        high[cell] = sum.high;
        low[cell] = sum.low;
    } else {
        high[cell] += weight.high;
    }
}

static void add_visited_cell(void *table, pl_level_pair pair, pl_dd weight)
{
    pl_add_cell(table, pair, weight);
}

static void add_count(void *context, pl_level_pair pair, pl_dd count)
{
    pl_cross_table *table = context;
    table->corner.data[pair.row * table->corner_columns + pair.column] += count.high;
}

void pl_add_pairs(pl_cross_table *table, const uint32_t *rows, const uint32_t *columns,
                  const double *weights, size_t count)
{
    size_t height = table->corner_rows, width = table->corner_columns;
    double *cells = table->corner.data;
    if (weights || table->has_fractions)
        for (size_t i = 0; i < count; i++)
            pl_add_cell(table, (pl_level_pair){rows[i], columns[i]},
                        pl_dd_of(weights ? weights[i] : 1));
    else if (is_covered(table))
        for (size_t i = 0; i < count; i++) {
            __builtin_prefetch(
                &cells[rows[i + PL_CODE_LOOKAHEAD] * width + columns[i + PL_CODE_LOOKAHEAD]], 1);
            cells[rows[i] * width + columns[i]]++;
        }
    else if (!height && !table->weights.data) {
        pl_level_pair *keys = (pl_level_pair *)table->keys.data + count_logged(table);
        for (size_t i = 0; i < count; i++)
            keys[i] = (pl_level_pair){rows[i], columns[i]};
        table->keys.size += count * sizeof *keys;
    } else
        for (size_t i = 0; i < count; i++)
            if (rows[i] < height && columns[i] < width)
                cells[rows[i] * width + columns[i]]++;
            else
                pl_add_cell(table, (pl_level_pair){rows[i], columns[i]}, pl_dd_of(1));
}

static bool allocate_zeros(pl_buffer *buffer, size_t count)
{
    return pl_buffer_reserve(buffer, count, 1, 0) &&
           memset(buffer->data, 0, count * sizeof(double));
}

/* Moves everything into a corner that covers the levels. If they have grown, it leaves space. */
static bool enlarge_corner(pl_cross_table *table, size_t row_count, size_t column_count)
{
    pl_cross_table grown = {
        .corner_rows =
            row_count + (table->corner_rows && row_count > table->corner_rows ? row_count / 4 : 0),
        .corner_columns =
            column_count +
            (table->corner_columns && column_count > table->corner_columns ? column_count / 4 : 0),
        .has_fractions = table->has_fractions};
    grown.corner_rows = pl_max(grown.corner_rows, table->corner_rows);
    grown.corner_columns = pl_max(grown.corner_columns, table->corner_columns);
    size_t cells = grown.corner_rows * grown.corner_columns;
    bool allocated = allocate_zeros(&grown.corner, cells) &&
                     (!grown.has_fractions || allocate_zeros(&grown.corner_low, cells));
    if (allocated)
        visit_cells(table, (pl_table_map){}, add_visited_cell, &grown);
    pl_cross_table_free(allocated ? table : &grown);
    if (allocated)
        *table = grown;
    return allocated;
}

static bool sort_log(pl_cross_table *table, size_t row_count, size_t column_count)
{
    pl_cross_table sorted = {.has_fractions = table->has_fractions};
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_level_table full;
    if (!pl_sort_table(table, (pl_table_map){.row_count = row_count, .column_count = column_count},
                       &arena, &full))
        return false;
    size_t count = pl_count_nonzeros(full.weights); /* the copy has no space for the repeats */
    sorted.sorted = (pl_level_table){
        {row_count,
         pl_arena_memdup(&sorted.arena, full.weights.offsets, row_count + 1, sizeof(size_t)),
         pl_arena_memdup(&sorted.arena, full.weights.columns, count, sizeof(uint32_t)),
         pl_arena_memdup(&sorted.arena, full.weights.values, count, sizeof(double))},
        full.weights_low ? pl_arena_memdup(&sorted.arena, full.weights_low, count, sizeof(double))
                         : nullptr};
    bool allocated = !sorted.arena.failed;
    pl_cross_table_free(allocated ? table : &sorted);
    if (allocated)
        *table = sorted;
    return allocated;
}

/* `needs_weights` says that the entries are not all ones. */
static bool reserve_log(pl_cross_table *table, size_t count, bool needs_weights)
{
    size_t logged = count_logged(table);
    bool had_weights = table->weights.data;
    if (!pl_vector_reserve(&table->keys, logged + count, sizeof(pl_level_pair)) ||
        ((needs_weights || had_weights) &&
         !pl_vector_reserve(&table->weights, logged + count, sizeof(pl_dd))))
        return false;
    for (size_t p = 0; needs_weights && !had_weights && p < logged; p++)
        ((pl_dd *)table->weights.data)[p] = pl_dd_of(1);
    return true;
}

static bool reserve(pl_cross_table *table, size_t row_count, size_t column_count, size_t count,
                    size_t expected_count, bool has_fractions, bool needs_weights)
{
    size_t level_count = row_count + column_count, cells = row_count * column_count,
           sorted_count = pl_count_nonzeros(table->sorted.weights),
           entry_count = pl_max(expected_count, count + count_logged(table) + sorted_count);
    bool is_dense = cells <= pl_min(CELLS_PER_LEVEL * level_count, 4 * entry_count) ||
                    cells <= pl_min(entry_count, MAX_CACHED_CELLS),
         fits = row_count <= table->corner_rows && column_count <= table->corner_columns;
    if (!fits && is_dense && !enlarge_corner(table, row_count, column_count))
        return false;
    fits |= is_dense;
    if (!fits &&
        count_logged(table) > MIN_LOG_ENTRIES + LOG_RATIO * pl_max(level_count, sorted_count / 4) &&
        !sort_log(table, row_count, column_count))
        return false;
    if (has_fractions && table->corner.data && !table->corner_low.data &&
        !allocate_zeros(&table->corner_low, table->corner_rows * table->corner_columns))
        return false;
    table->has_fractions |= has_fractions;
    table->row_count = row_count;
    table->column_count = column_count;
    return fits || reserve_log(table, count, needs_weights);
}

bool pl_reserve_table(pl_cross_table *table, size_t row_count, size_t column_count, size_t count,
                      size_t expected_count, bool is_weighted)
{
    return reserve(table, row_count, column_count, count, expected_count, is_weighted, is_weighted);
}

bool pl_reserve_table_merge(pl_cross_table *table, const pl_cross_table *other, pl_table_map map)
{
    size_t count = pl_count_table_entries(other);
    return reserve(table, map.row_count, map.column_count, count, 0, other->has_fractions,
                   count > count_logged(other) || other->weights.data);
}

void pl_merge_tables(pl_cross_table *table, const pl_cross_table *other, pl_table_map map)
{
    if (!is_covered(table) || !is_covered(other) || table->has_fractions) {
        visit_cells(other, map, add_visited_cell, table);
        return;
    }
    for (size_t i = 0; i < other->row_count;
         i++) /* adding the zeros is faster than skipping them */
        for (size_t j = 0; j < other->column_count; j++)
            visit_cell(map, i, j, pl_dd_of(other->corner.data[i * other->corner_columns + j]),
                       add_count, table);
}

void pl_cross_table_free(pl_cross_table *table)
{
    pl_buffer_free(&table->corner);
    pl_buffer_free(&table->corner_low);
    pl_vector_free(&table->keys);
    pl_vector_free(&table->weights);
    pl_arena_free(&table->arena);
    *table = (pl_cross_table){};
}
