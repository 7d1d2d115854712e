#include "summary/scattered/layout.h"

#include "runtime/threads.h"
#include "util/norm.h"

static void lay_out_factors(pl_arena *arena, const purelin_schema *sum_schema,
                            const purelin_schema *schema, pl_coding coding, pl_layout *layout)
{
    pl_factor_layout *factor = layout->factors;
    for (size_t j = 0, first = 0; j < pl_column_count(schema); j++) {
        const purelin_column *column = pl_column(schema, j);
        pl_expansion levels = pl_get_expansion(schema, j, coding);
        const uint32_t *map =
            column->categorical ? pl_map_levels(arena, pl_column(sum_schema, j), column) : nullptr;
        for (size_t tap = 0; column->categorical && tap < levels.taps; tap++)
            *factor++ =
                (pl_factor_layout){map,         column->level_count, column->absorbed, levels.first,
                                   first + tap, levels.taps,         SIZE_MAX};
        first += levels.terms * levels.taps;
    }
}

static void total_dummies(pl_layout *layout, size_t f)
{
    constexpr double MAX_OTHER_WEIGHT = 1.0 / 16; /* beside a dominant level */
    const pl_level_sums *sums = layout->sums;
    pl_factor_layout *factor = &layout->factors[f];
    pl_dd other_weight = {};
    for (size_t level = 0; level < sums->factors[f].level_count; level++) {
        size_t j = pl_get_dummy_column(factor, factor->levels[level]);
        pl_dd weight = pl_get_entry(pl_get_level_record(sums, f, level), sums->width, 0);
        if (weight.high > (1 - MAX_OTHER_WEIGHT) * layout->weight.high)
            factor->dominant_column = j;
        else
            other_weight = pl_dd_add(other_weight, weight);
        if (j != SIZE_MAX)
            layout->totals[j] = weight;
    }
    size_t j = factor->dominant_column;
    if (j != SIZE_MAX) {
        layout->totals[j] = pl_dd_scale(other_weight, -1);
        layout->shift[j] += 1 / layout->scale[j];
    }
}

bool pl_make_layout(pl_arena *arena, const pl_level_sums *sums, const purelin_schema *sum_schema,
                    const purelin_schema *schema, pl_coding coding, pl_layout *layout)
{
    size_t m = pl_input_count(schema, coding), k = pl_output_count(schema, coding);
    *layout = (pl_layout){sums,
                          m,
                          k,
                          pl_arena_calloc(arena, sums->width, sizeof(size_t)),
                          pl_arena_calloc(arena, sums->factor_count, sizeof(pl_factor_layout)),
                          pl_arena_zeros(arena, m + k, 1),
                          pl_arena_doubles(arena, m + k, 1),
                          pl_get_product(sums, 0, 0),
                          pl_arena_calloc(arena, m + k, sizeof(pl_dd)),
                          pl_arena_calloc(arena, m + k, sizeof(pl_dd))};
    if (!arena->failed)
        lay_out_factors(arena, sum_schema, schema, coding, layout);
    if (arena->failed)
        return false;
    for (size_t j = 0; j < m + k; j++) {
        bool is_sign = j >= m && coding == PL_MODEL_LEVELS;
        layout->scale[j] = is_sign ? 0.5 : 1;
        layout->shift[j] = is_sign ? -1 : 0;
    }
    pl_list_numeric_columns(schema, coding, layout->numeric + 1);
    for (size_t i = 1; i < pl_count_sum_columns(sums); i++) {
        size_t j = layout->numeric[i] = i <= sums->m ? layout->numeric[i] : m + i - 1 - sums->m;
        layout->shift[j] = sums->shift[i];
        layout->scale[j] = sums->scale[i];
        layout->totals[j] = pl_get_product(sums, 0, i);
    }
    for (size_t f = 0; f < sums->factor_count; f++)
        if (!layout->factors[f].absorbed)
            total_dummies(layout, f);
    for (size_t j = 0; layout->weight.high > 0 && j < m + k; j++)
        layout->means[j] = pl_dd_divide(layout->totals[j], layout->weight);
    return true;
}

bool pl_sort_layout_table(const pl_layout *layout, size_t f, size_t g, pl_arena *arena,
                          pl_level_table *table)
{
    const pl_factor_layout *factors = layout->factors;
    size_t a = pl_min(f, g), b = pl_max(f, g);
    return pl_sort_table(pl_get_table(layout->sums, a, b),
                         (pl_table_map){factors[a].levels, factors[b].levels, f > g,
                                        factors[f].level_count, factors[g].level_count},
                         arena, table);
}

/* ---- Products ---- */

typedef struct {
    const pl_layout *layout;
    pl_product_visitor *store;
    void *context;
    pl_dd **dominant_rows; /* by factor: its dominant column's products so far, or nullptr */
} product_visit;

static inline void visit_product(const product_visit *visit, size_t i, size_t j, pl_dd product)
{
    /* What is left of a constant column's square is the rounding of the subtraction. */
    constexpr double MIN_CENTERED_FRACTION = 1e-29;
    const pl_layout *layout = visit->layout;
    if (i == SIZE_MAX || j == SIZE_MAX || (i != j && pl_min(i, j) >= layout->m))
        return;
    pl_dd centered = pl_dd_subtract(product, pl_dd_multiply(layout->totals[i], layout->means[j]));
    bool is_constant = i == j && !(centered.high > MIN_CENTERED_FRACTION * product.high);
    visit->store(visit->context, pl_min(i, j), pl_max(i, j), is_constant ? (pl_dd){} : centered);
}

/* Counts a product of column j with a level of factor f that is not dominant. */
static inline void subtract_from_dominant(const product_visit *visit, size_t f, size_t j,
                                          pl_dd product)
{
    pl_dd *row = visit->dominant_rows[f];
    if (row && j != SIZE_MAX)
        row[j] = pl_dd_subtract(row[j], product);
}

static void visit_level(const product_visit *visit, size_t f, size_t level)
{
    const pl_layout *layout = visit->layout;
    const pl_factor_layout *factor = &layout->factors[f];
    const double *record = pl_get_level_record(layout->sums, f, level);
    size_t dummy = pl_get_dummy_column(factor, factor->levels[level]), width = layout->sums->width;
    if (pl_is_dominant(factor, dummy))
        return;
    for (size_t i = 0; i < pl_count_sum_columns(layout->sums); i++) {
        size_t j = i ? layout->numeric[i] : dummy;
        visit_product(visit, dummy, j, pl_get_entry(record, width, i));
        subtract_from_dominant(visit, f, j, pl_get_entry(record, width, i));
    }
    subtract_from_dominant(visit, f, factor->dominant_column,
                           pl_dd_scale(pl_get_entry(record, width, 0), -1));
}

PL_VECTORIZED static bool visit_table(const product_visit *visit, size_t f, size_t g)
{
    const pl_factor_layout *factors = visit->layout->factors;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_level_table table;
    if (!pl_sort_layout_table(visit->layout, f, g, &arena, &table))
        return false;
    for (size_t level = 0; level < table.weights.rows; level++)
        for (size_t p = table.weights.offsets[level]; p < table.weights.offsets[level + 1]; p++) {
            size_t i = pl_get_dummy_column(&factors[f], level),
                   j = pl_get_dummy_column(&factors[g], table.weights.columns[p]);
            if (pl_is_dominant(&factors[f], i) || pl_is_dominant(&factors[g], j))
                continue;
            pl_dd weight = pl_get_table_weight(&table, p);
            visit_product(visit, i, j, weight);
            subtract_from_dominant(visit, f, j, weight);
            subtract_from_dominant(visit, g, i, weight);
            subtract_from_dominant(visit, f, factors[g].dominant_column, pl_dd_scale(weight, -1));
            subtract_from_dominant(visit, g, factors[f].dominant_column, pl_dd_scale(weight, -1));
        }
    return true;
}

bool pl_visit_products(const pl_layout *layout, pl_product_visitor *store, void *context)
{
    const pl_level_sums *sums = layout->sums;
    const pl_factor_layout *factors = layout->factors;
    size_t count = pl_count_sum_columns(sums), column_count = layout->m + layout->k;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    product_visit visit = {layout, store, context,
                           pl_arena_calloc(&arena, sums->factor_count, sizeof(pl_dd *))};
    for (size_t f = 0; !arena.failed && f < sums->factor_count; f++)
        if (factors[f].dominant_column != SIZE_MAX)
            visit.dominant_rows[f] = pl_arena_calloc(&arena, column_count, sizeof(pl_dd));
    if (arena.failed)
        return false;
    for (size_t i = 1; i < count; i++)
        for (size_t j = i; j < (i <= sums->m ? count : i + 1); j++)
            visit_product(&visit, layout->numeric[i], layout->numeric[j],
                          pl_get_product(sums, i, j));
    for (size_t g = 0; g < sums->factor_count; g++) {
        for (size_t level = 0; !factors[g].absorbed && level < sums->factors[g].level_count;
             level++)
            visit_level(&visit, g, level);
        for (size_t f = 0; f < g; f++)
            if (!factors[f].absorbed && !factors[g].absorbed && !visit_table(&visit, g, f))
                return false;
    }
    for (size_t f = 0; f < sums->factor_count; f++)
        for (size_t j = 0; visit.dominant_rows[f] && j < column_count; j++)
            visit_product(&visit, factors[f].dominant_column, j, visit.dominant_rows[f][j]);
    return true;
}

/* ---- Moments ---- */

purelin_status pl_init_layout_moments(const pl_layout *layout, pl_moments *moments,
                                      purelin_error *error)
{
    const pl_moments *numeric = &layout->sums->numeric;
    purelin_status status = pl_moments_init(moments, layout->m, layout->k, PL_GRAM, error);
    if (status)
        return status;
    moments->weight = layout->weight;
    moments->min_weight = numeric->min_weight;
    moments->max_weight = numeric->max_weight;
    for (size_t i = 0; i < numeric->m; i++)
        moments->excess_roundoff[layout->numeric[1 + i]] = numeric->excess_roundoff[i];
    for (size_t j = 0; j < layout->m + layout->k; j++) {
        pl_dd mean = pl_get_layout_mean(layout, j);
        moments->mean[j] = mean.high;
        moments->mean_low[j] = mean.low;
    }
    return PURELIN_OK;
}

typedef struct {
    const pl_layout *layout;
    pl_moments *moments;
    bool is_in_range;
} gram_expansion;

PL_VECTORIZED static void fill_columns(const void *context, size_t first, size_t end)
{
    const gram_expansion *job = context;
    const pl_layout *layout = job->layout;
    for (size_t j = first; j < end; j++) {
        double *column = job->moments->gram.data + j * pl_get_gram_stride(job->moments),
               mean = layout->means[j].high / layout->scale[j];
        size_t height = pl_min(j + 1, layout->m);
#pragma omp simd
        for (size_t i = 0; i < height; i++) /* a dummy's scale is 1 */
            column[i] = 0 - layout->totals[i].high * mean;
    }
}

static void store_gram_entry(void *context, size_t i, size_t j, pl_dd product)
{
    gram_expansion *job = context;
    double entry = product.high / job->layout->scale[i] / job->layout->scale[j];
    job->moments->gram.data[pl_get_gram_offset(job->moments, i, j)] = entry;
    job->is_in_range &= i != j || product.high == 0 || pl_square_in_range(entry);
}

purelin_status pl_expand_gram(const pl_layout *layout, pl_moments *moments, size_t threads,
                              purelin_error *error)
{
    size_t m = layout->m, k = layout->k;
    purelin_status status = pl_check_width(m, error);
    if (status || !pl_buffer_reserve(&moments->gram, pl_get_gram_size(moments), 1, 0))
        return status ? status : PL_NO_MEMORY(error);
    gram_expansion job = {layout, moments, true};
    pl_parallel_for_columns(fill_columns, &job, m, m + k, threads);
    memset(moments->gram.data + pl_get_squares_offset(moments), 0, 2 * k * sizeof(double));
    if (!pl_visit_products(layout, store_gram_entry, &job))
        return PL_NO_MEMORY(error);
    if (!(moments->has_gram = job.is_in_range))
        pl_buffer_free(&moments->gram);
    return PURELIN_OK;
}
