#include "level_design.h"

size_t draw_index(size_t count)
{
    return (size_t)((random_number() + 1) / 2 * (double)count);
}

design make_design(size_t factor_count, size_t max_row_count)
{
    design problem = {.factor_count = factor_count};
    problem.rows = pl_arena_calloc(&problem.arena, max_row_count, sizeof(design_row));
    return problem;
}

design_row *add_row(design *problem, const size_t *levels)
{
    design_row *row = &problem->rows[problem->row_count++];
    for (size_t f = 0; f < MAX_FACTORS; f++)
        row->levels[f] = (uint32_t)levels[f];
    row->weight = 1;
    return row;
}

void draw_weights(design *problem, double ratio)
{
    for (size_t i = 0; i < problem->row_count; i++)
        problem->rows[i].weight = pow(ratio, random_number() / 2);
}

typedef struct {
    uint64_t key;
    double weight;
} combination;

static int compare_keys(const void *a, const void *b)
{
    uint64_t left = ((const combination *)a)->key, right = ((const combination *)b)->key;
    return (left > right) - (left < right);
}

static pl_level_table build_table(design *problem, size_t f, size_t g)
{
    size_t row_count = problem->row_count, entry_count = 0;
    combination *sorted = calloc(row_count, sizeof *sorted);
    for (size_t i = 0; i < row_count; i++) {
        design_row row = problem->rows[i];
        sorted[i] = (combination){(uint64_t)row.levels[f] << 32 | row.levels[g], row.weight};
    }
    qsort(sorted, row_count, sizeof *sorted, compare_keys);
    size_t *offsets =
        pl_arena_calloc(&problem->arena, problem->level_counts[f] + 1, sizeof(size_t));
    uint32_t *columns = pl_arena_calloc(&problem->arena, row_count, sizeof *columns);
    double *high = pl_arena_zeros(&problem->arena, 2, row_count), *low = high + row_count;
    bool has_low = false;
    for (size_t i = 0; i < row_count; i++) {
        entry_count += !i || sorted[i].key != sorted[i - 1].key;
        size_t e = entry_count - 1;
        pl_dd sum = pl_dd_add((pl_dd){high[e], low[e]}, pl_dd_of(sorted[i].weight));
        columns[e] = (uint32_t)sorted[i].key;
        high[e] = sum.high;
        low[e] = sum.low;
        has_low |= sum.low != 0;
        offsets[(sorted[i].key >> 32) + 1] = entry_count;
    }
    free(sorted);
    return (pl_level_table){{problem->level_counts[f], offsets, columns, high},
                            has_low ? low : nullptr};
}

/* Drops the levels that no row has. */
static void compact_levels(design *problem, size_t f)
{
    size_t count = 0;
    for (size_t i = 0; i < problem->row_count; i++)
        count = pl_max(count, problem->rows[i].levels[f] + 1);
    uint32_t *indices = pl_arena_calloc(&problem->arena, count, sizeof *indices);
    for (size_t i = 0; i < problem->row_count; i++)
        indices[problem->rows[i].levels[f]] = 1;
    for (size_t j = 0; j < count; j++)
        if (indices[j])
            indices[j] = (uint32_t)problem->level_counts[f]++;
    for (size_t i = 0; i < problem->row_count; i++)
        problem->rows[i].levels[f] = indices[problem->rows[i].levels[f]];
    problem->level_count += problem->level_counts[f];
}

void build_system(design *problem, size_t threads)
{
    size_t factor_count = problem->factor_count, unpenalized_count = 0;
    for (size_t f = 0; f < factor_count; f++)
        compact_levels(problem, f);
    pl_level_table *tables =
        pl_arena_calloc(&problem->arena, factor_count * factor_count, sizeof *tables);
    pl_dd *diagonal = pl_arena_calloc(&problem->arena, problem->level_count, sizeof *diagonal);
    for (size_t f = 0, first = 0; f < factor_count; first += problem->level_counts[f++]) {
        for (size_t g = f + 1; g < factor_count; g++)
            tables[f * factor_count + g] = build_table(problem, f, g);
        for (size_t j = 0; j < problem->level_counts[f]; j++)
            diagonal[first + j] = pl_dd_of(problem->penalties[f]);
        for (size_t i = 0; i < problem->row_count; i++) {
            size_t level = problem->rows[i].levels[f] += (uint32_t)first;
            diagonal[level] = pl_dd_add(diagonal[level], pl_dd_of(problem->rows[i].weight));
        }
        unpenalized_count += problem->penalties[f] == 0;
    }
    problem->system = (pl_level_system){factor_count,  problem->level_counts,  diagonal,
                                        tables,        unpenalized_count <= 1, threads,
                                        .rhs_width = 4};
}

pl_dd predict_row(const design *problem, size_t i, const double *effects, size_t width)
{
    pl_dd sum = {};
    for (size_t f = 0; f < problem->factor_count; f++)
        sum = pl_dd_add(sum, pl_dd_of(effects[problem->rows[i].levels[f] * width]));
    return sum;
}

static void add_to_rhs(double *rhs, size_t width, pl_dd value)
{
    pl_dd sum = pl_dd_add((pl_dd){rhs[0], rhs[width]}, value);
    rhs[0] = sum.high;
    rhs[width] = sum.low;
}

double *multiply_rows(design *problem, const double *effects, size_t width)
{
    double *rhs = pl_arena_zeros(&problem->arena, problem->level_count, 2 * width);
    for (size_t i = 0; i < problem->row_count; i++)
        for (size_t c = 0; c < width; c++) {
            pl_dd term = pl_dd_multiply(predict_row(problem, i, effects + c, width),
                                        pl_dd_of(problem->rows[i].weight));
            for (size_t f = 0; f < problem->factor_count; f++)
                add_to_rhs(rhs + 2 * width * problem->rows[i].levels[f] + c, width, term);
        }
    for (size_t f = 0, level = 0; f < problem->factor_count; f++)
        for (size_t j = 0; j < problem->level_counts[f]; j++, level++)
            for (size_t c = 0; c < width; c++)
                add_to_rhs(rhs + 2 * width * level + c, width,
                           pl_dd_multiply(pl_dd_of(problem->penalties[f]),
                                          pl_dd_of(effects[level * width + c])));
    return rhs;
}

size_t count_null_vectors(design *problem)
{
    constexpr uint64_t PRIME = 2'147'483'647;
    size_t size = problem->level_count, null_count = 0;
    uint64_t *gram = pl_arena_calloc(&problem->arena, size * size, sizeof *gram);
    for (size_t i = 0; i < problem->row_count; i++)
        for (size_t f = 0; f < problem->factor_count; f++)
            for (size_t g = 0; g < problem->factor_count; g++)
                gram[problem->rows[i].levels[f] * size + problem->rows[i].levels[g]]++;
    /* In a semidefinite matrix, a zero pivot has a zero row. */
    for (size_t k = 0; k < size; k++) {
        uint64_t pivot = gram[k * size + k];
        null_count += !pivot;
        for (size_t i = k + 1; pivot && i < size; i++) {
            uint64_t multiplier = gram[i * size + k];
            for (size_t j = k + 1; multiplier && j < size; j++)
                gram[i * size + j] =
                    (gram[i * size + j] * pivot + (PRIME - multiplier) * gram[k * size + j]) %
                    PRIME;
        }
    }
    return null_count;
}
