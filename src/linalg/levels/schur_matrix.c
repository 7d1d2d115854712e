/* Gustavson's sparse product: row j of the upper triangle is that of R, less w_ij / p_i times row i
 * of W for each level i of the first factor that occurs with j. A level with d entries in W costs
 * d (d + 1) / 2 products. */
#include "linalg/levels/schur_matrix.h"

#include "runtime/threads.h"
#include "util/norm.h"

/* ---- The cost ---- */

static size_t count_row_entries(const pl_schur_operator *schur, size_t row)
{
    size_t count = 0;
    for (size_t g = 1; g < schur->system.factor_count; g++)
        count += pl_count_nonzeros(
            pl_slice_sparse_rows(pl_get_level_table(schur, 0, g)->weights, row, 1));
    return count;
}

/* Sets in adjacent[k] the bits of sampled[j] for every level j that shares a row of W with k. */
static void mark_adjacent_levels(const pl_schur_operator *schur, const uint64_t *sampled,
                                 uint64_t *adjacent)
{
    for (size_t row = 0; row < schur->eliminated_count; row++) {
        uint64_t bits = 0;
        for (size_t g = 1; g < schur->system.factor_count; g++) {
            pl_sparse_rows table = pl_get_level_table(schur, 0, g)->weights;
            for (size_t e = table.offsets[row]; e < table.offsets[row + 1]; e++)
                bits |= sampled[schur->starts[g] + table.columns[e]];
        }
        for (size_t g = 1; bits && g < schur->system.factor_count; g++) {
            pl_sparse_rows table = pl_get_level_table(schur, 0, g)->weights;
            for (size_t e = table.offsets[row]; e < table.offsets[row + 1]; e++)
                adjacent[schur->starts[g] + table.columns[e]] |= bits;
        }
    }
}

purelin_status pl_estimate_schur_cost(const pl_schur_operator *schur, pl_schur_cost *cost,
                                      purelin_error *error)
{
    constexpr size_t SAMPLE_SIZE = 64;
    /* A bound below this fraction of the tables' entries needs no sample. */
    constexpr double NEGLIGIBLE_FRACTION = 0.125;
    double size = (double)schur->size, product_count = 0;
    size_t other_entry_count = schur->entry_count; /* of R */
    for (size_t row = 0; row < schur->eliminated_count; row++) {
        size_t count = count_row_entries(schur, row);
        product_count += (double)count * (double)(count + 1) / 2;
        other_entry_count -= count;
    }
    *cost = (pl_schur_cost){product_count, size * (size + 1) / 2};
    if (schur->size <= SAMPLE_SIZE ||
        cost->entry_count <= NEGLIGIBLE_FRACTION * (double)schur->entry_count)
        return PURELIN_OK;

    pl_arena arena = {};
    uint64_t *sampled = pl_arena_calloc(&arena, 2 * schur->size, sizeof *sampled);
    if (!sampled)
        return PL_NO_MEMORY(error);
    uint64_t *adjacent = sampled + schur->size;
    for (size_t s = 0; s < SAMPLE_SIZE; s++)
        sampled[(2 * s + 1) * schur->size / (2 * SAMPLE_SIZE)] = (uint64_t)1 << s;
    mark_adjacent_levels(schur, sampled, adjacent);
    size_t count = 0;
    for (size_t k = 0; k < schur->size; k++)
        count += (size_t)__builtin_popcountll(adjacent[k]);
    cost->entry_count =
        pl_fmin(((double)count / SAMPLE_SIZE + 1) * size / 2 + (double)other_entry_count,
                cost->entry_count);
    pl_arena_free(&arena);
    return PURELIN_OK;
}

/* ---- The upper triangle ---- */

/* An entry of W: its row, and its index within that row of its table. */
typedef struct {
    uint32_t row, index;
} entry_position;

typedef struct {
    pl_dd value;
    uint32_t column;
} upper_entry;

/* Entries from `first` in the output of one thread. The diagonal is the first of them. */
typedef struct {
    size_t first;
    uint32_t count, thread;
} upper_row;

typedef struct {
    alignas(64) pl_dd *sums; /* [size]: zero between rows */
    bool *is_listed;         /* [size]: whether `pattern` has the column */
    uint32_t *pattern;
    pl_vector entries; /* upper_entry */
} row_accumulator;

typedef struct {
    const pl_schur_operator *schur;
    size_t *column_offsets; /* [size + 1], into `positions` */
    entry_position *positions;
    row_accumulator *accumulators; /* [threads] */
    upper_row *rows;
    size_t rows_per_item; /* consecutive rows often read the same rows of W */
    size_t max_entry_count;
    atomic_size_t entry_count;
    atomic_bool is_out_of_memory;
} formation;

/* Lists by column the entries of the tables from factor 1 + first to factor `end`. */
static void transpose_tables(const void *context, size_t first, size_t end)
{
    const formation *job = context;
    const pl_schur_operator *schur = job->schur;
    size_t offset = 0;
    for (size_t g = 1; g <= end; g++) {
        pl_sparse_rows table = pl_get_level_table(schur, 0, g)->weights;
        if (g <= first) {
            offset += pl_count_nonzeros(table);
            continue;
        }
        size_t *cursors = job->column_offsets + schur->starts[g] + 1;
        for (size_t e = table.offsets[0]; e < table.offsets[table.rows]; e++)
            cursors[table.columns[e]]++;
        for (size_t j = 0; j < schur->system.level_counts[g]; j++) {
            size_t count = cursors[j];
            cursors[j] = offset;
            offset += count;
        }
        for (size_t row = 0; row < table.rows; row++)
            for (size_t start = table.offsets[row], e = start; e < table.offsets[row + 1]; e++)
                job->positions[cursors[table.columns[e]]++] =
                    (entry_position){(uint32_t)row, (uint32_t)(e - start)};
    }
}

/* Adds `multiplier` times a table's entries from `first` to `end`, whose column 0 is level `start`.
 * Returns the new length of the pattern. */
[[gnu::always_inline]] static inline size_t add_entries(row_accumulator accumulator, size_t count,
                                                        pl_dd multiplier, pl_level_table table,
                                                        size_t start, size_t first, size_t end)
{
    for (size_t e = first; e < end; e++) {
        size_t k = start + table.weights.columns[e];
        if (!accumulator.is_listed[k]) {
            accumulator.is_listed[k] = true;
            accumulator.pattern[count++] = (uint32_t)k;
        }
        accumulator.sums[k] =
            pl_dd_add_product(accumulator.sums[k], multiplier, pl_get_table_weight(&table, e));
    }
    return count;
}

/* Accumulates row j, a level of factor f, and returns the length of its pattern. */
PL_VECTORIZED static size_t accumulate_row(const formation *job, const row_accumulator *workspace,
                                           size_t f, size_t j)
{
    const pl_schur_operator *schur = job->schur;
    row_accumulator accumulator = *workspace;
    size_t factor_count = schur->system.factor_count, count = 1;
    accumulator.sums[j] = schur->diagonal[j];
    accumulator.is_listed[j] = true;
    accumulator.pattern[0] = (uint32_t)j;
    for (size_t g = f + 1; g < factor_count; g++) {
        const pl_level_table *table = pl_get_level_table(schur, f, g);
        const size_t *offsets = table->weights.offsets + (j - schur->starts[f]);
        count = add_entries(accumulator, count, pl_dd_of(1), *table, schur->starts[g], offsets[0],
                            offsets[1]);
    }
    const pl_level_table *factor_table = pl_get_level_table(schur, 0, f);
    for (size_t p = job->column_offsets[j]; p < job->column_offsets[j + 1]; p++) {
        size_t row = job->positions[p].row,
               entry = factor_table->weights.offsets[row] + job->positions[p].index;
        pl_dd multiplier = pl_dd_scale(
            pl_dd_multiply(pl_get_table_weight(factor_table, entry), schur->inverses[row]), -1);
        for (size_t g = f; g < factor_count; g++) {
            const pl_level_table *table = pl_get_level_table(schur, 0, g);
            const size_t *offsets = table->weights.offsets + row;
            count = add_entries(accumulator, count, multiplier, *table, schur->starts[g],
                                g == f ? entry : offsets[0], offsets[1]);
        }
    }
    return count;
}

/* Takes the rows from the last, so that the long rows of small factors start first. */
static void form_rows(void *context, size_t item, size_t thread)
{
    formation *job = context;
    const pl_schur_operator *schur = job->schur;
    row_accumulator *accumulator = &job->accumulators[thread];
    pl_vector *output = &accumulator->entries;
    if (job->is_out_of_memory || job->entry_count > job->max_entry_count ||
        !pl_poll_progress(schur->system.progress))
        return;
    size_t f = schur->system.factor_count - 1, previous_size = output->size;
    size_t first = item * job->rows_per_item;
    for (size_t index = first; index < pl_min(first + job->rows_per_item, schur->size); index++) {
        size_t j = schur->size - 1 - index;
        while (j < schur->starts[f])
            f--;
        size_t count = accumulate_row(job, accumulator, f, j);
        upper_row row = {output->size / sizeof(upper_entry), (uint32_t)count, (uint32_t)thread};
        if (!pl_vector_reserve(output, row.first + count, sizeof(upper_entry))) {
            job->is_out_of_memory = true;
            return;
        }
        for (size_t e = 0; e < count; e++) {
            uint32_t k = accumulator->pattern[e];
            ((upper_entry *)output->data)[row.first + e] = (upper_entry){accumulator->sums[k], k};
            accumulator->sums[k] = (pl_dd){};
            accumulator->is_listed[k] = false;
        }
        output->size += count * sizeof(upper_entry);
        job->rows[j] = row;
    }
    job->entry_count += (output->size - previous_size) / sizeof(upper_entry);
}

static const upper_entry *get_upper_entries(const formation *job, size_t j)
{
    return (upper_entry *)job->accumulators[job->rows[j].thread].entries.data + job->rows[j].first;
}

/* False if allocation fails. */
static bool mirror_triangle(const formation *job, pl_schur_matrix *matrix, pl_arena *arena)
{
    size_t size = job->schur->size, entry_count = 2 * job->entry_count - size;
    *matrix = (pl_schur_matrix){size, pl_arena_calloc(arena, size + 2, sizeof(size_t)),
                                pl_arena_calloc(arena, entry_count, sizeof(uint32_t)),
                                (pl_dd *)pl_arena_doubles(arena, entry_count, 2)};
    if (arena->failed)
        return false;
    size_t *counts = matrix->offsets + 2, *cursors = matrix->offsets + 1;
    for (size_t j = 0; j < size; j++) {
        counts[j] += cursors[j] + job->rows[j].count;
        for (size_t e = 1; e < job->rows[j].count; e++)
            counts[get_upper_entries(job, j)[e].column]++;
    }
    for (size_t j = 0; j < size; j++)
        for (size_t e = 0; e < job->rows[j].count; e++) {
            upper_entry entry = get_upper_entries(job, j)[e];
            matrix->columns[cursors[j]] = entry.column;
            matrix->values[cursors[j]++] = entry.value;
            if (e) {
                matrix->columns[cursors[entry.column]] = (uint32_t)j;
                matrix->values[cursors[entry.column]++] = entry.value;
            }
        }
    return true;
}

purelin_status pl_form_schur_matrix(const pl_schur_operator *schur, size_t max_entry_count,
                                    pl_schur_matrix *matrix, pl_arena *arena, purelin_error *error)
{
    constexpr size_t MAX_ROWS_PER_ITEM = 64;
    constexpr size_t MIN_ITEM_COUNT = 256;
    size_t size = schur->size, threads = schur->threads, table_count = 0, position_count = 0;
    while (++table_count < schur->system.factor_count)
        position_count += pl_count_nonzeros(pl_get_level_table(schur, 0, table_count)->weights);
    pl_arena scratch = {};
    formation job = {
        .schur = schur,
        .column_offsets = pl_arena_calloc(&scratch, size + 1, sizeof(size_t)),
        .positions = (entry_position *)pl_arena_doubles(&scratch, position_count, 1),
        .accumulators = pl_arena_calloc(&scratch, threads, sizeof(row_accumulator)),
        .rows = pl_arena_calloc(&scratch, size, sizeof(upper_row)),
        .rows_per_item = pl_clamp(size / MIN_ITEM_COUNT, 1, MAX_ROWS_PER_ITEM),
        .max_entry_count = max_entry_count,
    };
    /* The padding keeps different threads' small arrays in different pages. */
    size_t padded_size = size + (threads > 1 ? 4096 : 0);
    for (size_t thread = 0; !scratch.failed && thread < threads; thread++)
        job.accumulators[thread] = (row_accumulator){
            .sums = pl_arena_calloc(&scratch, padded_size, sizeof(pl_dd)),
            .is_listed = pl_arena_calloc(&scratch, padded_size, sizeof(bool)),
            .pattern = pl_arena_calloc(&scratch, padded_size, sizeof(uint32_t)),
        };
    *matrix = (pl_schur_matrix){};
    if (!scratch.failed) {
        pl_parallel_for(transpose_tables, &job, table_count - 1, 1, threads);
        pl_parallel_for_dynamic(form_rows, &job, pl_ceil_div(size, job.rows_per_item), threads);
    }
    purelin_status status = PURELIN_OK;
    if (!pl_poll_progress(schur->system.progress))
        status = PL_CANCELLED(error);
    else if (scratch.failed || job.is_out_of_memory ||
             (job.entry_count <= max_entry_count && !mirror_triangle(&job, matrix, arena)))
        status = PL_NO_MEMORY(error);
    for (size_t thread = 0; job.accumulators && thread < threads; thread++)
        pl_vector_free(&job.accumulators[thread].entries);
    pl_arena_free(&scratch);
    return status;
}
