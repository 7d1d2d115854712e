/* Union-find over the tables' entries, which stops early once a factor's levels are connected. */
#include "linalg/levels/components.h"

#include <string.h>

/* The dimension that two partitions span is that of a spanning forest. For more it is not. */
constexpr size_t PARTITIONS_PER_FACTOR = 2;

/* ---- Disjoint sets ---- */

static void reset_sets(uint32_t *parents, size_t count)
{
    for (size_t i = 0; i < count; i++)
        parents[i] = (uint32_t)i;
}

static uint32_t find_root(uint32_t *parents, uint32_t item)
{
    while (parents[item] != item)
        item = parents[item] = parents[parents[item]];
    return item;
}

/* False if the items were in one set already. A parent is never greater than its child. */
static bool merge_sets(uint32_t *parents, uint32_t a, uint32_t b)
{
    a = find_root(parents, a);
    b = find_root(parents, b);
    parents[pl_max(a, b)] = (uint32_t)pl_min(a, b);
    return a != b;
}

/* ---- Partitions ---- */

/* Labels the `count` columns of a table, and returns the number of components. */
static size_t label_columns(pl_sparse_rows table, uint32_t *labels, size_t count)
{
    size_t component_count = count;
    reset_sets(labels, count);
    for (size_t row = 0; row < table.rows && component_count > 1; row++)
        for (size_t e = table.offsets[row] + 1; e < table.offsets[row + 1]; e++)
            component_count -= merge_sets(labels, table.columns[e - 1], table.columns[e]);
    uint32_t next_label = 0;
    for (size_t j = 0; j < count; j++)
        labels[j] = labels[j] == j ? next_label++ : labels[labels[j]];
    return component_count;
}

static void weigh_partition(pl_partition *partition, const double *weights, pl_arena *arena)
{
    double *sums = partition->inverse_weights =
        pl_arena_zeros(arena, partition->component_count, 1);
    if (arena->failed)
        return;
    for (size_t j = 0; j < partition->local.count; j++)
        sums[partition->local.labels[j]] += weights[partition->local.first + j];
    for (size_t label = 0; label < partition->component_count; label++)
        sums[label] = sums[label] > 0 ? 1 / sums[label] : 0;
}

/* Every factor's diagonal sums to the total weight plus its penalties. */
static size_t mark_unpenalized_factors(const pl_schur_operator *schur, bool *is_unpenalized,
                                       pl_dd *totals)
{
    const pl_level_system *system = &schur->system;
    const pl_dd *diagonal = system->diagonal;
    size_t least = 0, count = 0;
    for (size_t f = 0; system->factor_count > 2 && f < system->factor_count; f++) {
        for (size_t j = 0; j < system->level_counts[f]; j++)
            totals[f] = pl_dd_add(totals[f], *diagonal++);
        if (pl_dd_subtract(totals[f], totals[least]).high < 0)
            least = f;
    }
    for (size_t f = 0; f < system->factor_count; f++) {
        is_unpenalized[f] =
            pl_dd_subtract(totals[f], totals[least]).high <= PL_NULL_QUOTIENT * totals[least].high;
        count += is_unpenalized[f];
    }
    return count;
}

/* Appends the finest partitions of factor g. */
static void add_partitions(const pl_schur_operator *schur, const bool *is_unpenalized, size_t g,
                           pl_components *components, pl_arena *arena)
{
    struct candidate {
        size_t partner, component_count;
        uint32_t *labels;
    } finest[PARTITIONS_PER_FACTOR + 1] = {};
    size_t count = schur->system.level_counts[g];
    for (size_t f = 0; f < g; f++) {
        if (!is_unpenalized[f])
            continue;
        size_t index = PARTITIONS_PER_FACTOR;
        uint32_t *labels = finest[index].labels;
        if (!labels && !(labels = pl_arena_calloc(arena, count, sizeof *labels)))
            return;
        struct candidate candidate = {
            f, label_columns(pl_get_level_table(schur, f, g)->weights, labels, count), labels};
        for (; index && finest[index - 1].component_count < candidate.component_count; index--)
            finest[index] = finest[index - 1];
        finest[index] = candidate;
    }
    /* A second partition of one component adds no null vector. */
    for (size_t index = 0; index < PARTITIONS_PER_FACTOR && finest[index].component_count > index;
         index++) {
        size_t f = finest[index].partner;
        pl_sparse_rows table = pl_get_level_table(schur, f, g)->weights;
        size_t partner_count = f ? table.rows : 0;
        pl_partition partition = {
            .component_count = finest[index].component_count,
            .local = {schur->starts[g], count, finest[index].labels},
            .partner = {schur->starts[f], partner_count,
                        pl_arena_calloc(arena, partner_count, sizeof(uint32_t))}};
        weigh_partition(&partition, components->weights, arena);
        if (arena->failed)
            return;
        for (size_t row = 0; row < partner_count; row++)
            partition.partner.labels[row] =
                partition.local.labels[table.columns[table.offsets[row]]];
        components->partitions[components->count++] = partition;
        components->max_component_count =
            pl_max(components->max_component_count, partition.component_count);
    }
}

static void add_trivial_partition(const pl_schur_operator *schur, size_t g,
                                  pl_components *components, pl_arena *arena)
{
    size_t count = schur->system.level_counts[g];
    components->partitions[components->count++] = (pl_partition){
        .component_count = 1,
        .local = {schur->starts[g], count, pl_arena_calloc(arena, count, sizeof(uint32_t))}};
    components->max_component_count = 1;
}

pl_components pl_find_components(const pl_schur_operator *schur, pl_arena *arena)
{
    size_t factor_count = schur->system.factor_count;
    bool *is_unpenalized = pl_arena_calloc(arena, factor_count, sizeof *is_unpenalized);
    pl_dd *totals = pl_arena_calloc(arena, factor_count, sizeof *totals);
    double *weights = pl_arena_doubles(arena, schur->size, 1);
    pl_components components = {
        .partitions =
            pl_arena_calloc(arena, factor_count * PARTITIONS_PER_FACTOR, sizeof(pl_partition)),
        .weights = weights};
    if (arena->failed)
        return components;
    for (size_t j = 0; j < schur->size; j++)
        weights[j] = schur->diagonal[j].high;
    if (!schur->system.is_definite)
        components.unpenalized_count = mark_unpenalized_factors(schur, is_unpenalized, totals);
    for (size_t g = 1; g < factor_count && !arena->failed; g++)
        if (schur->system.is_definite)
            add_trivial_partition(schur, g, &components, arena);
        else if (is_unpenalized[g])
            add_partitions(schur, is_unpenalized, g, &components, arena);
    return components;
}

/* The dimension that the components' indicators span in two partitions of the same rows, which may
 * be equal. It is the size of a spanning forest, with each row as an edge between its two labels.
 */
static size_t count_independent_components(const pl_partition *a, const pl_partition *b,
                                           const double *weights, uint32_t *parents)
{
    size_t count = 0;
    reset_sets(parents, a->component_count + b->component_count);
    for (size_t j = 0; j < a->local.count; j++)
        if (weights[a->local.first + j] > 0)
            count += merge_sets(parents, a->local.labels[j],
                                (uint32_t)a->component_count + b->local.labels[j]);
    return count;
}

pl_components pl_restrict_components(const pl_components *components, const uint32_t *levels,
                                     const double *weights, size_t size, size_t *null_count,
                                     pl_arena *arena)
{
    pl_components restricted = *components;
    restricted.weights = weights;
    restricted.partitions = pl_arena_calloc(arena, components->count, sizeof(pl_partition));
    uint32_t *parents =
        pl_arena_calloc(arena, 2 * components->max_component_count, sizeof *parents);
    *null_count = 0;
    for (size_t p = 0, first = 0; p < components->count && !arena->failed; p++) {
        const pl_partition *source = &components->partitions[p];
        while (first < size && levels[first] < source->local.first)
            first++;
        size_t count = 0;
        while (first + count < size &&
               levels[first + count] < source->local.first + source->local.count)
            count++;
        pl_partition *partition = &restricted.partitions[p];
        *partition = (pl_partition){
            .component_count = source->component_count,
            .local = {first, count, pl_arena_calloc(arena, count, sizeof(uint32_t))}};
        for (size_t j = 0; j < count && !arena->failed; j++)
            partition->local.labels[j] =
                source->local.labels[levels[first + j] - source->local.first];
        weigh_partition(partition, weights, arena);
        bool is_last = p + 1 == components->count || source[1].local.first != source->local.first;
        bool is_second = p && source[-1].local.first == source->local.first;
        if (is_last && !arena->failed)
            *null_count +=
                count_independent_components(partition - is_second, partition, weights, parents);
    }
    return restricted;
}

/* ---- Projections. Without `weights`, each row's weight is 1. ---- */

static void gather_rows(pl_component_labels rows, const double *weights, double sign,
                        const double *panel, size_t width, double *sums)
{
    for (size_t j = 0; j < rows.count; j++) {
        double weight = weights ? sign * weights[rows.first + j] : sign;
#pragma omp simd
        for (size_t c = 0; c < width; c++)
            sums[rows.labels[j] * width + c] += weight * panel[(rows.first + j) * width + c];
    }
}

static void scatter_means(pl_component_labels rows, const double *weights, double sign,
                          const double *inverse_weights, const double *sums, size_t width,
                          double *panel)
{
    for (size_t j = 0; j < rows.count; j++) {
        double weight = weights ? sign * weights[rows.first + j] : sign;
        double inverse = inverse_weights[rows.labels[j]];
#pragma omp simd
        for (size_t c = 0; c < width; c++)
            panel[(rows.first + j) * width + c] +=
                weight * (inverse * sums[rows.labels[j] * width + c]);
    }
}

void pl_center_components(const pl_components *components, double *panel, size_t width,
                          bool is_transposed, double *work)
{
    if (!components->unpenalized_count)
        return;
    /* Centering a factor changes only earlier ones, so it goes from the last to the first. */
    for (size_t p = 0; p < components->count; p++) {
        pl_partition partition =
            components->partitions[is_transposed ? p : components->count - 1 - p];
        const double *inverses = partition.inverse_weights;
        memset(work, 0, partition.component_count * width * sizeof *work);
        if (is_transposed) {
            gather_rows(partition.local, nullptr, 1, panel, width, work);
            gather_rows(partition.partner, nullptr, -1, panel, width, work);
            scatter_means(partition.local, components->weights, -1, inverses, work, width, panel);
        } else {
            gather_rows(partition.local, components->weights, 1, panel, width, work);
            scatter_means(partition.local, nullptr, -1, inverses, work, width, panel);
            scatter_means(partition.partner, nullptr, 1, inverses, work, width, panel);
        }
    }
}

void pl_add_component_shift(const pl_components *components, const double *input, double *output,
                            size_t width, double *work)
{
    for (size_t p = 0; p < components->count; p++) {
        pl_partition partition = components->partitions[p];
        memset(work, 0, partition.component_count * width * sizeof *work);
        gather_rows(partition.local, components->weights, 1, input, width, work);
        scatter_means(partition.local, components->weights, 1, partition.inverse_weights, work,
                      width, output);
    }
}
