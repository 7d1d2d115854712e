#include "solve/effects/eliminate.h"

#include "runtime/threads.h"
#include "util/limits.h"
#include "util/norm.h"

/* An operation on a double-double that is not in the cache. */
constexpr double FLOPS_PER_ENTRY = 100;

/* ---- The system of the levels ---- */

typedef struct {
    pl_elimination *elimination;
    size_t *order, count; /* the eliminated factors, from the most levels to the fewest */
    pl_level_table *tables;
    pl_arena *arenas; /* by thread */
} table_sort;

static size_t order_factors(const pl_layout *layout, size_t *order)
{
    size_t count = 0;
    for (size_t f = 0; f < layout->sums->factor_count; f++) {
        if (!layout->factors[f].absorbed)
            continue;
        size_t i = count++;
        for (; i && layout->factors[order[i - 1]].level_count < layout->factors[f].level_count; i--)
            order[i] = order[i - 1];
        order[i] = f;
    }
    return count;
}

static void sort_table(void *context, size_t item, size_t thread)
{
    const table_sort *job = context;
    size_t f = item / job->count, g = item % job->count;
    pl_arena *arena = &job->arenas[thread];
    if (f < g &&
        !pl_sort_layout_table(&job->elimination->layout, job->order[f], job->order[g], arena,
                              &job->tables[f * job->elimination->system.factor_count + g]))
        arena->failed = true;
}

/* The bias is a factor with one level, which every row has. */
static pl_level_table make_bias_table(pl_arena *arena, const pl_dd *level_weights, size_t count)
{
    size_t *offsets = pl_arena_calloc(arena, count + 1, sizeof *offsets);
    uint32_t *columns = pl_arena_calloc(arena, count, sizeof *columns);
    double *weights = pl_arena_doubles(arena, 2, count);
    for (size_t level = 0; !arena->failed && level < count; level++) {
        offsets[level + 1] = level + 1;
        pl_set_entry(weights, count, level, level_weights[level]);
    }
    return (pl_level_table){{count, offsets, columns, weights},
                            weights ? weights + count : nullptr};
}

static bool list_level_weights(pl_elimination *elimination)
{
    const pl_layout *layout = &elimination->layout;
    const pl_level_sums *sums = layout->sums;
    pl_dd *weights = elimination->level_weights =
        pl_arena_calloc(&elimination->arena, elimination->level_count, sizeof *weights);
    if (!weights)
        return false;
    weights[elimination->level_count - 1] =
        layout->weight; /* the bias, unless a level replaces it */
    for (size_t f = 0; f < sums->factor_count; f++)
        for (size_t level = 0; layout->factors[f].absorbed && level < sums->factors[f].level_count;
             level++)
            if (layout->factors[f].levels[level] != PL_NO_LEVEL)
                weights[elimination->starts[f] + layout->factors[f].levels[level]] =
                    pl_get_entry(pl_get_level_record(sums, f, level), sums->width, 0);
    return true;
}

static bool build_system(pl_elimination *elimination, double penalty,
                         const pl_execution_context *execution)
{
    const pl_layout *layout = &elimination->layout;
    pl_arena *arena = &elimination->arena;
    size_t max_count = layout->sums->factor_count + 1,
           *order = pl_arena_calloc(arena, 3 * max_count, sizeof *order);
    pl_level_table *tables = pl_arena_calloc(arena, max_count * max_count, sizeof *tables);
    elimination->table_arenas = pl_arena_calloc(arena, execution->threads, sizeof(pl_arena));
    if (arena->failed)
        return false;
    size_t count = order_factors(layout, order), *level_counts = order + max_count;
    bool has_bias = penalty > 0;
    elimination->starts = level_counts + max_count;
    level_counts[count] = has_bias;
    for (size_t f = 0; f < count; f++) {
        elimination->starts[order[f]] = elimination->level_count;
        elimination->level_count += level_counts[f] = layout->factors[order[f]].level_count;
    }
    elimination->level_count += has_bias;
    if (!list_level_weights(elimination))
        return false;
    pl_dd *diagonal = has_bias ? pl_arena_memdup(arena, elimination->level_weights,
                                                 elimination->level_count, sizeof *diagonal)
                               : elimination->level_weights;
    for (size_t level = 0; has_bias && diagonal && level + 1 < elimination->level_count; level++)
        diagonal[level] = pl_dd_add(diagonal[level], pl_dd_of(penalty));
    for (size_t f = 0; has_bias && f < count; f++)
        tables[f * (count + 1) + count] = make_bias_table(
            arena, elimination->level_weights + elimination->starts[order[f]], level_counts[f]);
    elimination->system = (pl_level_system){count + has_bias,
                                            level_counts,
                                            diagonal,
                                            tables,
                                            has_bias,
                                            execution->threads,
                                            execution->progress,
                                            elimination->within.width};

    pl_parallel_for_dynamic(
        sort_table, &(table_sort){elimination, order, count, tables, elimination->table_arenas},
        count * count,
        pl_threads_for(FLOPS_PER_ENTRY * (double)elimination->level_count, execution->threads));
    for (size_t thread = 0; thread < execution->threads; thread++)
        arena->failed |= elimination->table_arenas[thread].failed;
    return !arena->failed;
}

/* ---- Its right-hand sides, D'S Z ---- */

typedef struct {
    const pl_layout *layout;
    size_t factor, width;
    double *records; /* of that factor's levels */
} rhs_task;

PL_VECTORIZED static void center_level_sums(const void *context, size_t first, size_t end)
{
    rhs_task task = *(const rhs_task *)context;
    const pl_layout *layout = task.layout;
    const pl_level_sums *sums = layout->sums;
    const uint32_t *levels = layout->factors[task.factor].levels;
    size_t count = layout->m + layout->k, numeric_count = sums->m + sums->k;
    for (size_t level = first; level < end; level++) {
        if (levels[level] == PL_NO_LEVEL)
            continue;
        const double *sum = pl_get_level_record(sums, task.factor, level);
        double *record = memset(task.records + 2 * task.width * levels[level], 0,
                                2 * task.width * sizeof *record);
        pl_dd weight = pl_get_entry(sum, sums->width, 0);
        for (size_t i = 1; i <= numeric_count; i++)
            pl_set_entry(record, task.width, layout->numeric[i], pl_get_entry(sum, sums->width, i));
#pragma omp simd
        for (size_t j = 0; j < count; j++)
            pl_set_entry(record, task.width, j,
                         pl_dd_subtract(pl_get_entry(record, task.width, j),
                                        pl_dd_multiply(weight, layout->means[j])));
    }
}

/* Adds the weights that the levels share with the dummies of factor g. */
static bool add_dummy_sums(const rhs_task *task, size_t g)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_level_table table;
    if (!pl_sort_layout_table(task->layout, task->factor, g, &arena, &table))
        return false;
    for (size_t level = 0; level < table.weights.rows; level++)
        for (size_t p = table.weights.offsets[level]; p < table.weights.offsets[level + 1]; p++) {
            const pl_factor_layout *factor = &task->layout->factors[g];
            size_t columns[] = {pl_get_dummy_column(factor, table.weights.columns[p]),
                                factor->dominant_column};
            double *record = task->records + 2 * task->width * level;
            for (size_t i = 0; i < 2 && !pl_is_dominant(factor, columns[0]); i++)
                if (columns[i] != SIZE_MAX)
                    pl_set_entry(
                        record, task->width, columns[i],
                        pl_dd_add(pl_get_entry(record, task->width, columns[i]),
                                  pl_dd_scale(pl_get_table_weight(&table, p), i ? -1 : 1)));
        }
    return true;
}

static bool build_rhs(const pl_elimination *elimination, double *rhs)
{
    const pl_layout *layout = &elimination->layout;
    size_t width = elimination->within.width, factor_count = layout->sums->factor_count;
    memset(rhs + 2 * width * (elimination->level_count - 1), 0,
           2 * width * sizeof *rhs); /* the bias's */
    for (size_t f = 0; f < factor_count; f++) {
        if (!layout->factors[f].absorbed)
            continue;
        rhs_task task = {layout, f, width, rhs + 2 * width * elimination->starts[f]};
        size_t count = layout->sums->factors[f].level_count;
        pl_parallel_for(
            center_level_sums, &task, count, 0,
            pl_threads_for(FLOPS_PER_ENTRY * (double)(count * width), elimination->system.threads));
        for (size_t g = 0; g < factor_count; g++)
            if (!layout->factors[g].absorbed && !add_dummy_sums(&task, g))
                return false;
    }
    return true;
}

/* ---- The Schur complement ---- */

typedef struct {
    const pl_level_rhs *rhs;
    size_t m, step;
    double *partial_sums; /* m + 1 records for each range of levels */
    pl_progress *progress;
} product_task;

static void sum_explained(const void *context, size_t first, size_t end)
{
    const product_task *task = context;
    size_t width = task->rhs->width;
    double *products = task->partial_sums + first / task->step * (task->m + 1) * 2 * width;
    for (size_t level = first;
         level < end && (level % (1024 * PL_PANEL_ROWS) || pl_poll_progress(task->progress));
         level += PL_PANEL_ROWS)
        pl_get_kernel()->exact_products(&(pl_exact_products){
            pl_min(end - level, PL_PANEL_ROWS), width, 0, task->m,
            task->rhs->rhs + 2 * width * level, task->rhs->solution + width * level, true, products,
            .squares = products + 2 * width * task->m});
}

static bool subtract_explained(pl_elimination *elimination, const pl_level_rhs *rhs,
                               pl_arena *arena)
{
    pl_exact_gram *within = &elimination->within;
    size_t m = within->m, width = within->width, level_count = elimination->level_count,
           threads = pl_threads_for(12 * (double)(level_count * (m + 1) * width),
                                    elimination->system.threads),
           step = pl_round_up(pl_ceil_div(level_count, threads), PL_PANEL_ROWS);
    double *partial_sums = pl_arena_zeros(arena, threads * (m + 1), 2 * width);
    if (!partial_sums)
        return false;
    pl_parallel_for(sum_explained,
                    &(product_task){rhs, m, step, partial_sums, elimination->system.progress},
                    level_count, step, threads);
    for (size_t part = 0; part < threads; part++)
        for (size_t i = 0; i <= m; i++, partial_sums += 2 * width)
            for (size_t j = i; j < m + within->k; j++)
                pl_set_entry(
                    pl_get_exact_record(within, i), width, j,
                    pl_dd_subtract(pl_get_entry(pl_get_exact_record(within, i), width, j),
                                   pl_dd_scale(pl_get_entry(partial_sums, width, j), 0.5)));
    return true;
}

/* What remains of a column that the factors determine is rounding error, of either sign. */
static void clear_determined(const pl_exact_gram *within, double fit_error)
{
    double noise = PL_EXACT_GRAM_NOISE + 16 * fit_error * fit_error;
    for (size_t j = 0; j < within->m + within->k; j++) {
        if (pl_get_exact_entry(within, j, j).high > noise * within->squares[j])
            continue;
        for (size_t i = 0; i < (j < within->m ? within->m + within->k : within->m + 1); i++) {
            size_t other = j >= within->m && i == within->m ? j : i;
            pl_set_entry(pl_get_exact_record(within, pl_min(other, j)), within->width,
                         pl_max(other, j), (pl_dd){});
        }
    }
}

static purelin_status solve_levels(pl_elimination *elimination, purelin_error *error)
{
    const pl_exact_gram *within = &elimination->within;
    size_t count = elimination->level_count, width = within->width;
    if (3 * count * width * sizeof(double) > pl_get_memory_limit())
        return PL_FAIL(
            error, PURELIN_TOO_LARGE,
            "%zu levels and %zu other inputs and outputs need %zu MB of memory, more than "
            "this process may use",
            count, within->m + within->k, 3 * count * width * sizeof(double) / 1000000);
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    elimination->solution = pl_arena_doubles(&elimination->arena, count, width);
    pl_level_rhs rhs = {width, pl_arena_doubles(&arena, count, 2 * width), elimination->solution};
    double *errors = pl_arena_zeros(&arena, width, 1);
    if (arena.failed || !rhs.solution || !build_rhs(elimination, rhs.rhs))
        return PL_NO_MEMORY(error);
    purelin_status status = pl_level_solver_new(&elimination->system, &elimination->solver, error);
    if (status || (status = pl_solve_levels(elimination->solver, &rhs, false, errors,
                                            &elimination->min_eigenvalue, error)))
        return status;
    if (!subtract_explained(elimination, &rhs, &arena))
        return PL_NO_MEMORY(error);
    for (size_t j = 0; j < within->m + within->k; j++)
        if (within->squares[j] > 0)
            elimination->fit_error =
                fmax(elimination->fit_error, errors[j] / sqrt(within->squares[j]));
    elimination->solution_error =
        elimination->fit_error / sqrt(fmin(elimination->min_eigenvalue, 1));
    clear_determined(within, elimination->fit_error);
    return pl_poll_progress(elimination->system.progress) ? PURELIN_OK : PL_CANCELLED(error);
}

purelin_status pl_eliminate(pl_elimination *elimination, const pl_level_sums *sums,
                            const purelin_schema *sum_schema, const purelin_schema *schema,
                            double penalty, const pl_execution_context *execution,
                            purelin_error *error)
{
    *elimination = (pl_elimination){};
    if (!pl_make_layout(&elimination->arena, sums, sum_schema, schema, PL_MODEL_LEVELS,
                        &elimination->layout))
        return PL_NO_MEMORY(error);
    purelin_status status =
        pl_expand_exactly(&elimination->arena, &elimination->layout, &elimination->within, error);
    if (!status && !build_system(elimination, penalty, execution))
        status = PL_NO_MEMORY(error);
    return status ? status : solve_levels(elimination, error);
}

void pl_elimination_free(pl_elimination *elimination)
{
    pl_level_solver_free(elimination->solver);
    for (size_t thread = 0; thread < elimination->system.threads; thread++)
        pl_arena_free(&elimination->table_arenas[thread]);
    pl_arena_free(&elimination->arena);
}
