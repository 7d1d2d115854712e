/* Left-looking elimination: a level's current row is its row of S, less one update for each earlier
 * pivot whose column has that level. Degrees are lower bounds, made exact when a level reaches the
 * front of the queue, so a level of high degree costs nothing until the end.
 *
 * Pivot k is v'S v for v = L'^-1 e_k, and its rounding error is proportional to v' diag(G) v, which
 * heavy rows elsewhere can make far larger than the level's own weight. For a random g, that is the
 * variance of entry k of L^-1 diag(G)^1/2 g, so a few such probes go through the elimination.
 *
 * Substitution uses the factors rounded to doubles, which gives a relative error of about
 * 1e-16 sqrt(cond S) in the energy norm. */
#include "linalg/levels/sparse_ldl.h"

#include <stdlib.h>

#include "util/norm.h"

constexpr uint32_t NONE = UINT32_MAX;
constexpr size_t PROBE_COUNT = 4;

/* An entry of L D. */
typedef struct {
    pl_dd value;
    uint32_t level;
} factor_entry;

/* A node in a level's list of the columns that have it. There is one for each factor_entry. */
typedef struct {
    uint32_t column, next;
} column_link;

/* The entries from `first` to `end`. Those from `first_active` on are not yet eliminated. */
typedef struct {
    pl_dd inverse_pivot;
    uint32_t level, first, first_active, end;
    bool is_absorbed; /* a later column has all its active levels, so it adds to no pattern */
} factor_column;

typedef struct {
    uint32_t degree;         /* a lower bound */
    uint32_t previous, next; /* among the levels of this degree */
    uint32_t first_link;
    uint32_t first_absorbed_link; /* of a second list, which find_row_pattern fills and skips */
} level_node;

typedef enum : uint8_t { ACTIVE, LISTED, ELIMINATED } level_state;

struct pl_sparse_ldl {
    pl_arena arena;
    const pl_schur_operator *schur;
    pl_schur_matrix matrix;
    level_node *nodes;
    level_state *states;
    uint32_t *buckets; /* the first level of each degree */
    size_t min_degree; /* no bucket below it has a level */
    double (*probes)[PROBE_COUNT];
    factor_column *columns;
    size_t column_count, zero_pivot_count;
    pl_vector entries, links;
    /* The current row: the levels off its diagonal, and its values by level. */
    uint32_t *pattern;
    pl_dd *sums;
};

/* ---- The queue ---- */

static void enqueue_level(pl_sparse_ldl *ldl, uint32_t level, size_t degree)
{
    level_node *node = &ldl->nodes[level];
    node->degree = (uint32_t)degree;
    node->previous = NONE;
    node->next = ldl->buckets[degree];
    if (node->next != NONE)
        ldl->nodes[node->next].previous = level;
    ldl->buckets[degree] = level;
    ldl->min_degree = pl_min(ldl->min_degree, degree);
}

static void dequeue_level(pl_sparse_ldl *ldl, uint32_t level)
{
    level_node node = ldl->nodes[level];
    *(node.previous == NONE ? &ldl->buckets[node.degree] : &ldl->nodes[node.previous].next) =
        node.next;
    if (node.next != NONE)
        ldl->nodes[node.next].previous = node.previous;
}

static size_t get_initial_degree(const pl_sparse_ldl *ldl, size_t level)
{
    return ldl->matrix.offsets[level + 1] - ldl->matrix.offsets[level] - 1;
}

pl_sparse_ldl *pl_sparse_ldl_new(const pl_schur_operator *schur, pl_schur_matrix matrix)
{
    size_t size = matrix.size;
    pl_arena arena = {};
    pl_sparse_ldl *ldl = pl_arena_calloc(&arena, 1, sizeof *ldl);
    pl_sparse_ldl initial = {
        .schur = schur,
        .matrix = matrix,
        .nodes = pl_arena_calloc(&arena, size, sizeof(level_node)),
        .states = pl_arena_calloc(&arena, size, sizeof(level_state)),
        .buckets = pl_arena_calloc(&arena, size, sizeof(uint32_t)),
        .probes = pl_arena_calloc(&arena, size, sizeof *initial.probes),
        .columns = pl_arena_calloc(&arena, size, sizeof(factor_column)),
        .pattern = pl_arena_calloc(&arena, size, sizeof(uint32_t)),
        .sums = pl_arena_calloc(&arena, size, sizeof(pl_dd)),
    };
    if (arena.failed) {
        pl_arena_free(&arena);
        return nullptr;
    }
    *ldl = initial;
    ldl->arena = arena;
    memset(ldl->buckets, 0xff, size * sizeof *ldl->buckets);
    uint64_t random_state = 0;
    for (size_t level = size; level--;) {
        ldl->nodes[level].first_link = ldl->nodes[level].first_absorbed_link = NONE;
        enqueue_level(ldl, (uint32_t)level, get_initial_degree(ldl, level));
        for (size_t c = 0; c < PROBE_COUNT; c++)
            ldl->probes[level][c] =
                sqrt(schur->diagonal[level].high) * pl_draw_probe_value(&random_state);
    }
    return ldl;
}

void pl_sparse_ldl_free(pl_sparse_ldl *ldl)
{
    if (!ldl)
        return;
    pl_vector_free(&ldl->entries);
    pl_vector_free(&ldl->links);
    pl_arena_free(&ldl->arena);
}

/* ---- Rows ---- */

/* Writes the pattern of a level's current row, and returns its degree. */
static size_t find_row_pattern(pl_sparse_ldl *ldl, uint32_t level)
{
    const factor_entry *entries = ldl->entries.data;
    column_link *links = ldl->links.data;
    level_node *node = &ldl->nodes[level];
    level_state *states = ldl->states;
    uint32_t *pattern = ldl->pattern;
    size_t degree = 0;
    states[level] = LISTED;
    for (size_t e = ldl->matrix.offsets[level]; e < ldl->matrix.offsets[level + 1]; e++) {
        uint32_t other = ldl->matrix.columns[e];
        if (states[other] == ACTIVE) {
            states[other] = LISTED;
            pattern[degree++] = other;
        }
    }
    for (uint32_t *cursor = &node->first_link; *cursor != NONE;) {
        uint32_t link = *cursor;
        factor_column column = ldl->columns[links[link].column];
        if (column.is_absorbed) {
            *cursor = links[link].next;
            links[link].next = node->first_absorbed_link;
            node->first_absorbed_link = link;
            continue;
        }
        cursor = &links[link].next;
        for (size_t e = column.first_active; e < column.end; e++) {
            uint32_t other = entries[e].level;
            if (states[other] == ACTIVE) {
                states[other] = LISTED;
                pattern[degree++] = other;
            }
        }
    }
    states[level] = ACTIVE;
    for (size_t e = 0; e < degree; e++)
        states[pattern[e]] = ACTIVE;
    return degree;
}

/* Subtracts from a level's row the updates of a list of columns. A pivot's entries leave the active
 * parts of those columns. */
PL_VECTORIZED static void subtract_updates(pl_sparse_ldl *ldl, uint32_t level, uint32_t first_link,
                                           bool is_pivot)
{
    factor_entry *entries = ldl->entries.data;
    const column_link *links = ldl->links.data;
    pl_dd *sums = ldl->sums;
    for (uint32_t link = first_link; link != NONE; link = links[link].next) {
        factor_column *column = &ldl->columns[links[link].column];
        size_t index = column->first_active;
        while (entries[index].level != level)
            index++;
        factor_entry entry = entries[index];
        pl_dd multiplier = pl_dd_scale(pl_dd_multiply(entry.value, column->inverse_pivot), -1);
        for (size_t e = column->first_active, end = column->end; e < end; e++)
            sums[entries[e].level] =
                pl_dd_add_product(sums[entries[e].level], multiplier, entries[e].value);
        if (is_pivot) {
            entries[index] = entries[column->first_active];
            entries[column->first_active++] = entry;
        }
    }
}

/* Computes the values of the row whose pattern was last found. */
static void compute_row_values(pl_sparse_ldl *ldl, uint32_t level, size_t degree, bool is_pivot)
{
    for (size_t e = 0; e < degree; e++)
        ldl->sums[ldl->pattern[e]] = (pl_dd){};
    for (size_t e = ldl->matrix.offsets[level]; e < ldl->matrix.offsets[level + 1]; e++)
        ldl->sums[ldl->matrix.columns[e]] = ldl->matrix.values[e];
    subtract_updates(ldl, level, ldl->nodes[level].first_link, is_pivot);
    subtract_updates(ldl, level, ldl->nodes[level].first_absorbed_link, is_pivot);
}

/* The diagonal of the row last computed, or 0 if it is rounding error. */
static double get_significant_diagonal(const pl_sparse_ldl *ldl, size_t level)
{
    double variance = 0, diagonal = ldl->sums[level].high;
    for (size_t c = 0; c < PROBE_COUNT; c++)
        variance += ldl->probes[level][c] * ldl->probes[level][c] / PROBE_COUNT;
    return diagonal > PL_NULL_QUOTIENT * pl_fmax(variance, ldl->schur->diagonal[level].high)
               ? diagonal
               : 0;
}

/* ---- Elimination ---- */

/* Eliminates the level whose pattern was last found. False if allocation fails. */
static bool eliminate_level(pl_sparse_ldl *ldl, uint32_t level, size_t degree)
{
    size_t first = ldl->entries.size / sizeof(factor_entry);
    if (first + degree >= NONE ||
        !pl_vector_reserve(&ldl->entries, first + degree, sizeof(factor_entry)) ||
        !pl_vector_reserve(&ldl->links, first + degree, sizeof(column_link)))
        return false;
    compute_row_values(ldl, level, degree, true);
    bool is_zero = get_significant_diagonal(ldl, level) == 0;
    size_t count = is_zero ? 0 : degree;
    pl_dd inverse = is_zero ? (pl_dd){} : pl_dd_divide(pl_dd_of(1), ldl->sums[level]);
    factor_entry *entries = ldl->entries.data;
    column_link *links = ldl->links.data;
    for (uint32_t link = ldl->nodes[level].first_link; count && link != NONE;
         link = links[link].next)
        ldl->columns[links[link].column].is_absorbed = true;
    for (size_t e = 0; e < count; e++) {
        uint32_t other = ldl->pattern[e];
        entries[first + e] = (factor_entry){ldl->sums[other], other};
        links[first + e] = (column_link){(uint32_t)ldl->column_count, ldl->nodes[other].first_link};
        ldl->nodes[other].first_link = (uint32_t)(first + e);
        for (size_t c = 0; c < PROBE_COUNT; c++)
            ldl->probes[other][c] -= ldl->sums[other].high * inverse.high * ldl->probes[level][c];
    }
    for (size_t e = 0; e < degree; e++) {
        uint32_t other = ldl->pattern[e];
        dequeue_level(ldl, other);
        enqueue_level(ldl, other, pl_max(pl_max(ldl->nodes[other].degree, count), 1) - 1);
    }
    dequeue_level(ldl, level);
    ldl->states[level] = ELIMINATED;
    ldl->entries.size += count * sizeof(factor_entry);
    ldl->columns[ldl->column_count++] = (factor_column){
        inverse, level, (uint32_t)first, (uint32_t)first, (uint32_t)(first + count), false};
    ldl->zero_pivot_count += is_zero;
    return true;
}

/* Counts each pair of entries at the level of lower initial degree, so that the estimate does not
 * depend on whether the sample has one of the few long rows. */
static double estimate_core_entries(pl_sparse_ldl *ldl)
{
    constexpr size_t MIN_SAMPLE_SIZE = 32;
    constexpr size_t MAX_SAMPLE_SIZE = 1024;
    constexpr size_t LEVELS_PER_SAMPLE = 256;
    size_t core_size = ldl->matrix.size - ldl->column_count, index = 0, pair_count = 0;
    size_t stride = pl_ceil_div(
        core_size, pl_clamp(core_size / LEVELS_PER_SAMPLE, MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE));
    for (uint32_t level = 0; level < ldl->matrix.size; level++) {
        if (ldl->states[level] == ELIMINATED || index++ % stride != stride / 2)
            continue;
        size_t degree = find_row_pattern(ldl, level), initial = get_initial_degree(ldl, level);
        for (size_t e = 0; e < degree; e++) {
            size_t other = get_initial_degree(ldl, ldl->pattern[e]);
            pair_count += other > initial ? 2 : other == initial;
        }
    }
    return (double)pair_count * (double)stride;
}

purelin_status pl_eliminate_levels(pl_sparse_ldl *ldl, pl_ldl_limits limits, purelin_error *error)
{
    /* A pivot up to this degree adds no more entries than it removes. */
    constexpr size_t MAX_DEGREE_WITHOUT_GROWTH = 3;
    /* The core's entries are estimated whenever it has shrunk by this fraction. */
    constexpr size_t ESTIMATE_DIVISOR = 16;
    /* A degree within this fraction of the least bound is low enough. */
    constexpr size_t DEGREE_SLACK_DIVISOR = 8;
    constexpr size_t ENTRIES_PER_POLL = 4096;
    size_t size = ldl->matrix.size, unpolled_count = 0;
    size_t next_estimate = ldl->column_count + (size - ldl->column_count) / ESTIMATE_DIVISOR;
    while (ldl->column_count < size) {
        while (ldl->buckets[ldl->min_degree] == NONE)
            ldl->min_degree++;
        size_t core_size = size - ldl->column_count, bound = ldl->min_degree;
        if (core_size > limits.max_dense_size && bound > MAX_DEGREE_WITHOUT_GROWTH) {
            if (bound > limits.max_degree ||
                ldl->entries.size / sizeof(factor_entry) > limits.max_factor_entries)
                break;
            if (ldl->column_count >= next_estimate) {
                if (estimate_core_entries(ldl) > (double)limits.max_core_entries)
                    break;
                next_estimate = ldl->column_count + core_size / ESTIMATE_DIVISOR;
            }
        }
        uint32_t level = ldl->buckets[bound];
        size_t degree = find_row_pattern(ldl, level);
        if (degree > bound + bound / DEGREE_SLACK_DIVISOR) {
            dequeue_level(ldl, level);
            enqueue_level(ldl, level, degree);
        } else if (!eliminate_level(ldl, level, degree)) {
            return PL_NO_MEMORY(error);
        }
        unpolled_count += degree + 1;
        if (unpolled_count >= ENTRIES_PER_POLL) {
            unpolled_count = 0;
            if (!pl_poll_progress(ldl->schur->system.progress))
                return PL_CANCELLED(error);
        }
    }
    return PURELIN_OK;
}

size_t pl_count_zero_pivots(const pl_sparse_ldl *ldl)
{
    return ldl->zero_pivot_count;
}

purelin_status pl_extract_core_matrix(pl_sparse_ldl *ldl, pl_core_matrix *core, pl_arena *arena,
                                      purelin_error *error)
{
    constexpr size_t ROWS_PER_POLL = 64;
    size_t size = ldl->matrix.size - ldl->column_count;
    *core = (pl_core_matrix){.levels = pl_arena_calloc(arena, size, sizeof(uint32_t)),
                             .diagonal = pl_arena_doubles(arena, size, 1),
                             .offsets = pl_arena_calloc(arena, size + 1, sizeof(size_t))};
    uint32_t *indices = pl_arena_calloc(arena, size ? ldl->matrix.size : 0, sizeof *indices);
    if (arena->failed)
        return PL_NO_MEMORY(error);
    for (uint32_t level = 0; core->size < size; level++)
        if (ldl->states[level] != ELIMINATED) {
            core->offsets[core->size + 1] =
                core->offsets[core->size] + find_row_pattern(ldl, level);
            indices[level] = (uint32_t)core->size;
            core->levels[core->size++] = level;
        }
    core->columns = pl_arena_calloc(arena, core->offsets[size], sizeof *core->columns);
    core->values = pl_arena_doubles(arena, core->offsets[size], 1);
    if (arena->failed)
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < size; j++) {
        if (j % ROWS_PER_POLL == 0 && !pl_poll_progress(ldl->schur->system.progress))
            return PL_CANCELLED(error);
        size_t degree = find_row_pattern(ldl, core->levels[j]);
        compute_row_values(ldl, core->levels[j], degree, false);
        core->diagonal[j] = get_significant_diagonal(ldl, core->levels[j]);
        for (size_t e = 0; e < degree; e++) {
            core->columns[core->offsets[j] + e] = indices[ldl->pattern[e]];
            core->values[core->offsets[j] + e] = ldl->sums[ldl->pattern[e]].high;
        }
    }
    return PURELIN_OK;
}

/* ---- Substitution ---- */

void pl_substitute_forward(const pl_sparse_ldl *ldl, double *panel, size_t width, double *energies)
{
    const factor_entry *entries = ldl->entries.data;
    for (size_t k = 0; k < ldl->column_count; k++) {
        factor_column column = ldl->columns[k];
        double *row = panel + column.level * width;
        for (size_t c = 0; c < width; c++) {
            double value = row[c];
            row[c] *= column.inverse_pivot.high;
            energies[c] += value * row[c];
        }
        for (size_t e = column.first; e < column.end; e++) {
            double *other = panel + entries[e].level * width, value = entries[e].value.high;
#pragma omp simd
            for (size_t c = 0; c < width; c++)
                other[c] -= value * row[c];
        }
    }
}

void pl_substitute_backward(const pl_sparse_ldl *ldl, double *panel, size_t width)
{
    const factor_entry *entries = ldl->entries.data;
    for (size_t k = ldl->column_count; k--;) {
        factor_column column = ldl->columns[k];
        double *row = panel + column.level * width;
        for (size_t e = column.first; e < column.end; e++) {
            const double *other = panel + entries[e].level * width;
            double multiplier = entries[e].value.high * column.inverse_pivot.high;
#pragma omp simd
            for (size_t c = 0; c < width; c++)
                row[c] -= multiplier * other[c];
        }
    }
}
