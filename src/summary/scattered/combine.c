/* Changes the origin of level sums, and adds those of other rows. With b = (z - shift) scale,
 * another origin gives b' = ratio b + offset, which is linear in the record since b_0 = 1. */
#include "data/dictionary.h"
#include "runtime/threads.h"
#include "summary/scattered/level_sums.h"
#include "util/norm.h"

/* Scaled norms stay within this factor of 1, so that the low halves of their squares are normal. */
constexpr double MAX_SCALED_NORM = 1e100;

typedef struct {
    const pl_level_sums *from;
    pl_level_sums *to;        /* which is overwritten if it is `from`, and otherwise added to */
    size_t *columns;          /* of `from`, for each of `to` */
    double *ratios, *offsets; /* the latter is a record */
    size_t from_factor, to_factor;
    const uint32_t *levels; /* of `to`, for each of `from`; nullptr for the same */
} origin_change;

static double get_norm(const pl_level_sums *sums, size_t j)
{
    return sqrt(pl_get_product(sums, j, j).high) / sums->scale[j];
}

double pl_choose_scale(const pl_level_sums *sums, size_t j, double norm)
{
    norm = pl_fmax(get_norm(sums, j), norm);
    double scaled = norm * sums->scale[j];
    return norm == 0 || (scaled < MAX_SCALED_NORM && scaled > 1 / MAX_SCALED_NORM)
               ? sums->scale[j]
               : pl_unit_scale(norm);
}

/* `columns` is nullptr for the same ones. It uses all of to->scratch but its first record. */
static origin_change describe_change(pl_level_sums *to, const double *shift, const double *scale,
                                     const pl_level_sums *from, const size_t *columns)
{
    size_t width = to->width;
    origin_change change = {from, to, (size_t *)(to->scratch + 2 * width), to->scratch + 3 * width,
                            .offsets = to->scratch + 4 * width};
    for (size_t j = 0; j < pl_count_sum_columns(to); j++) {
        size_t old = change.columns[j] = columns ? columns[j] : j;
        change.ratios[j] = scale[j] / from->scale[old];
        pl_set_entry(change.offsets, width, j,
                     pl_dd_scale(pl_two_sum(from->shift[old], -shift[j]), scale[j]));
    }
    return change;
}

/* Entry j of a sum of multiples of b, whose entries for b_j and b_0 are given. */
static inline pl_dd transform(const origin_change *change, size_t j, pl_dd entry, pl_dd constant)
{
    return pl_dd_add(pl_dd_scale(entry, change->ratios[j]),
                     pl_dd_multiply(pl_get_entry(change->offsets, change->to->width, j), constant));
}

PL_VECTORIZED static void transform_levels(const void *context, size_t first, size_t end)
{
    origin_change change = *(const origin_change *)context;
    size_t width = change.to->width, from_width = change.from->width,
           count = pl_count_sum_columns(change.to);
    double kept = change.to != change.from;
    for (size_t level = first; level < end; level++) {
        const double *from = pl_get_level_record(change.from, change.from_factor, level);
        double *to = pl_get_level_record(change.to, change.to_factor,
                                         change.levels ? change.levels[level] : level);
        pl_dd weight = pl_two_sum(from[0], from[from_width]);
#pragma omp simd
        for (size_t j = 0; j < count; j++)
            pl_set_entry(
                to, width, j,
                pl_dd_add(pl_dd_scale(pl_get_entry(to, width, j), kept),
                          transform(&change, j, pl_get_entry(from, from_width, change.columns[j]),
                                    weight)));
    }
}

/* Record 0 is an operand of the others, and so comes last. */
PL_VECTORIZED static void transform_products(const origin_change *change)
{
    const pl_level_sums *from = change->from;
    pl_level_sums *to = change->to;
    const size_t *columns = change->columns;
    size_t count = pl_count_sum_columns(to);
    pl_dd weight = pl_get_product(from, 0, 0);
    for (size_t i = count; i--;) {
        pl_dd sum = transform(change, i, pl_get_product(from, 0, columns[i]), weight);
        double *record = pl_get_product_record(to, i);
        for (size_t j = i; j < (i <= to->m ? count : i + 1); j++) {
            pl_dd half = transform(change, i, pl_get_product(from, columns[i], columns[j]),
                                   pl_get_product(from, 0, columns[j])),
                  old = to == from ? (pl_dd){} : pl_get_entry(record, to->width, j);
            pl_set_entry(record, to->width, j, pl_dd_add(old, transform(change, j, half, sum)));
        }
    }
}

void pl_change_origin(pl_level_sums *sums, const double *shift, const double *scale)
{
    if (sums->weight.high > 0) {
        origin_change change = describe_change(sums, shift, scale, sums, nullptr);
        for (size_t f = 0; f < sums->factor_count; f++) {
            change.from_factor = change.to_factor = f;
            transform_levels(&change, 0, sums->factors[f].level_count);
        }
        if (sums->is_exact)
            transform_products(&change);
    }
    memcpy(sums->shift, shift, sums->width * sizeof *shift);
    memcpy(sums->scale, scale, sums->width * sizeof *scale);
}

/* ---- Merging ---- */

/* For each column and each factor of the total, that of the other sums; and the factors' levels. */
typedef struct {
    size_t *columns, *factors;
    uint32_t **levels; /* the total's index of each level of the other */
} sum_map;

uint32_t *pl_map_levels(pl_arena *arena, const purelin_column *from, const purelin_column *to)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena scratch = {};
    ptrdiff_t *indices = pl_arena_calloc(&scratch, from->level_count, sizeof *indices);
    uint32_t *levels = pl_arena_calloc(arena, from->level_count, sizeof *levels);
    arena->failed |= !indices || !pl_find_names(from->levels, from->level_count, to->levels,
                                                to->level_count, indices);
    for (size_t i = 0; !arena->failed && i < from->level_count; i++)
        levels[i] = (uint32_t)indices[i];
    return levels;
}

static bool map_columns(pl_arena *arena, const pl_level_sums *sums, const purelin_schema *schema,
                        const purelin_schema *other, const ptrdiff_t *raw_indices, sum_map *map)
{
    size_t *starts = pl_arena_calloc(arena, pl_column_count(other), sizeof *starts);
    *map = (sum_map){pl_arena_calloc(arena, sums->width, sizeof(size_t)),
                     pl_arena_calloc(arena, sums->factor_count, sizeof(size_t)),
                     pl_arena_calloc(arena, sums->factor_count, sizeof(uint32_t *))};
    if (arena->failed)
        return false;
    for (size_t j = 0, column = 1, factor = 0; j < pl_column_count(other); j++) {
        pl_expansion expansion = pl_get_expansion(other, j, PL_ALL_LEVELS);
        bool categorical = pl_column(other, j)->categorical;
        starts[j] = categorical ? factor : column;
        *(categorical ? &factor : &column) += expansion.taps * (categorical ? 1 : expansion.terms);
    }
    for (size_t j = 0, column = 1, factor = 0; j < pl_column_count(schema); j++) {
        pl_expansion expansion = pl_get_expansion(schema, j, PL_ALL_LEVELS);
        size_t old = (size_t)raw_indices[j];
        const purelin_column *to = pl_column(schema, j), *from = pl_column(other, old);
        for (size_t i = 0; !to->categorical && i < expansion.terms * expansion.taps; i++)
            map->columns[column++] = starts[old] + i;
        uint32_t *levels = to->categorical ? pl_map_levels(arena, from, to) : nullptr;
        for (size_t tap = 0; to->categorical && tap < expansion.taps; tap++, factor++) {
            map->factors[factor] = starts[old] + tap;
            map->levels[factor] = levels;
        }
    }
    return !arena->failed;
}

/* The other's table for the total's factors f < g, and how its levels map. */
static const pl_cross_table *map_table(const pl_level_sums *sums, const purelin_schema *schema,
                                       const pl_level_sums *other, const sum_map *map, size_t f,
                                       size_t g, pl_table_map *levels)
{
    size_t a = map->factors[f], b = map->factors[g];
    *levels = (pl_table_map){map->levels[a < b ? f : g], map->levels[a < b ? g : f], a > b,
                             pl_column(schema, sums->factors[f].column)->level_count,
                             pl_column(schema, sums->factors[g].column)->level_count};
    return pl_get_table(other, pl_min(a, b), pl_max(a, b));
}

static void choose_origin(pl_level_sums *sums, const pl_level_sums *other, const size_t *columns)
{
    size_t width = sums->width;
    double *shift = memcpy(sums->scratch, sums->shift, 2 * width * sizeof *shift),
           *scale = shift + width, root = sqrt(pl_fmin(sums->weight.high, other->weight.high));
    bool moves = other->weight.high > PL_SHIFT_WEIGHT_RATIO * sums->weight.high, changes = moves;
    for (size_t j = 1; j < pl_count_sum_columns(sums); j++) {
        double distance = fabs(other->shift[columns[j]] - shift[j]);
        if (sums->is_exact)
            scale[j] =
                pl_choose_scale(sums, j, pl_fmax(get_norm(other, columns[j]), root * distance));
        shift[j] = moves ? other->shift[columns[j]] : shift[j];
        changes |= scale[j] != sums->scale[j];
    }
    if (changes)
        pl_change_origin(sums, shift, scale);
}

static void merge_rounding(pl_moments *moments, const pl_moments *other, const size_t *columns)
{
    for (size_t j = 0; j < moments->m; j++)
        moments->excess_roundoff[j] += other->excess_roundoff[columns[j] - 1];
    moments->min_weight = pl_fmin(other->min_weight, moments->min_weight);
    moments->max_weight = pl_fmax(other->max_weight, moments->max_weight);
}

purelin_status pl_merge_level_sums(pl_level_sums *sums, const purelin_schema *schema,
                                   const pl_level_sums *other, const purelin_schema *other_schema,
                                   const ptrdiff_t *raw_indices,
                                   const pl_execution_context *execution, purelin_error *error)
{
    constexpr double FLOPS_PER_ENTRY = 200; /* it moves 32 bytes, at random */
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    sum_map map;
    pl_table_map levels;
    bool reserved = map_columns(&arena, sums, schema, other_schema, raw_indices, &map) &&
                    pl_reserve_levels(sums, schema);
    for (size_t g = 1; g < sums->factor_count; g++)
        for (size_t f = 0; reserved && f < g; f++) {
            const pl_cross_table *table = map_table(sums, schema, other, &map, f, g, &levels);
            reserved = pl_reserve_table_merge(pl_get_table(sums, f, g), table, levels);
        }
    if (!reserved)
        return PL_NO_MEMORY(error);
    purelin_status status =
        sums->is_exact ? PURELIN_OK
                       : pl_moments_merge(&sums->numeric, &other->numeric, execution, error);
    if (status || other->weight.high == 0)
        return status;
    pl_count_levels(sums, schema);

    choose_origin(sums, other, map.columns);
    origin_change change = describe_change(sums, sums->shift, sums->scale, other, map.columns);
    if (sums->is_exact) {
        transform_products(&change);
        merge_rounding(&sums->numeric, &other->numeric, map.columns + 1);
    }
    for (size_t g = 0; g < sums->factor_count; g++) {
        change.from_factor = map.factors[g];
        change.to_factor = g;
        change.levels = map.levels[g];
        size_t count = other->factors[map.factors[g]].level_count;
        pl_parallel_for(
            transform_levels, &change, count, 0,
            pl_threads_for(FLOPS_PER_ENTRY * (double)(count * sums->width), execution->threads));
        for (size_t f = 0; f < g; f++) {
            const pl_cross_table *table = map_table(sums, schema, other, &map, f, g, &levels);
            pl_merge_tables(pl_get_table(sums, f, g), table, levels);
        }
    }
    sums->weight = pl_dd_add(sums->weight, other->weight);
    return PURELIN_OK;
}
