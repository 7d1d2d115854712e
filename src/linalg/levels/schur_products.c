/* Products with S, and its diagonal. */
#include "linalg/levels/traversal.h"
#include "util/norm.h"

constexpr size_t LANES = PL_LEVEL_LANES;

/* ---- Dense columns ---- */

constexpr size_t MAX_DENSE_WIDTH = 32;

static size_t get_first_dense_level(const pl_schur_operator *schur)
{
    return schur->starts[schur->system.factor_count - schur->dense_factor_count];
}

PL_VECTORIZED static void add_range_columns(const void *context, size_t first, size_t end)
{
    pl_traversal job = *(const pl_traversal *)context;
    pl_lanes *sums = (pl_lanes *)pl_get_partial_sums(&job, first);
    size_t first_level = get_first_dense_level(job.schur);
    for (size_t row = first; !job.factor && row < end; row++) {
        double values[MAX_DENSE_WIDTH] = {};
        for (size_t g = job.factor_count - job.schur->dense_factor_count; g < job.factor_count;
             g++) {
            pl_sparse_rows table = job.tables[g].weights;
            for (size_t e = table.offsets[row]; e < table.offsets[row + 1]; e++)
                values[job.starts[g] - first_level + table.columns[e]] =
                    table.values[e] * job.schur->inverses[row].high;
        }
        for (size_t group = 0; group < job.width / LANES; group++)
            pl_scatter_row(&job, row, (pl_lanes *)values + group, sums + group, job.width / LANES);
    }
}

bool pl_form_dense_columns(pl_schur_operator *schur, pl_arena *arena)
{
    /* A group of lanes costs half a product to form, and a solve takes a dozen products or more. */
    constexpr size_t MIN_PRODUCTS = 12;
    size_t count = schur->system.factor_count, saved_entries = 0;
    for (size_t g = count - 1; g > 1 && schur->size - schur->starts[g] <= MAX_DENSE_WIDTH; g--) {
        size_t width = pl_round_up(schur->size - schur->starts[g], LANES);
        saved_entries += pl_count_nonzeros(pl_get_level_table(schur, 0, g)->weights);
        if (MIN_PRODUCTS * saved_entries >
            width / LANES * schur->entry_count / 2 + MIN_PRODUCTS * schur->size * width) {
            schur->dense_factor_count = count - g;
            schur->dense_width = width;
        }
    }
    size_t cell_count = schur->size * schur->dense_width;
    if (!cell_count || schur->dense_columns)
        return true;
    if (!pl_reserve_schur_width(schur, schur->dense_width) ||
        !(schur->dense_columns = pl_arena_zeros(arena, cell_count, 1)))
        return false;
    pl_traverse_tables(pl_clear_partial_sums, add_range_columns,
                       (pl_traversal){schur, schur->dense_width, .sum_count = cell_count});
    for (size_t thread = 0; thread < schur->threads; thread++)
        for (size_t at = 0; at < cell_count; at++)
            schur->dense_columns[at] += pl_get_thread_sums(schur, thread)[at];
    return true;
}

/* Subtracts the dense columns' share of a product, and that of their transpose. */
PL_VECTORIZED static void subtract_dense_product(const pl_schur_operator *schur,
                                                 const pl_lanes *input, pl_lanes *output,
                                                 size_t stride)
{
    size_t first = get_first_dense_level(schur), count = schur->size - first;
    pl_lanes totals[MAX_DENSE_WIDTH] = {};
    for (size_t j = 0; j < schur->size; j++) {
        const double *row = schur->dense_columns + j * schur->dense_width;
        pl_lanes sum = {}, value = j < first ? input[j * stride] : (pl_lanes){};
        for (size_t c = 0; c < count; c++) {
            sum += row[c] * input[(first + c) * stride];
            totals[c] += row[c] * value;
        }
        output[j * stride] -= sum;
    }
    for (size_t c = 0; c < count; c++)
        output[(first + c) * stride] -= totals[c];
}

/* ---- Products ---- */

/* A product's partial sums are [size][width / LANES] of these. The copy of the input shares a cache
 * line with the sum, so the scatter after a gather does not miss. */
typedef struct {
    pl_lanes input, sum;
} product_cell;

/* `cells` starts at one group of lanes, and its rows are `stride` groups apart. */
[[gnu::always_inline]] static inline void multiply_row(const pl_traversal *job, size_t row,
                                                       size_t stride, product_cell *cells)
{
    size_t f = job->factor,
           factor_count = job->factor_count - (f ? 0 : job->schur->dense_factor_count);
    pl_lanes value = {};
    for (size_t g = f + 1; g < factor_count; g++) {
        pl_sparse_rows table = job->tables[g].weights;
        const product_cell *panel = cells + job->starts[g] * stride;
        pl_prefetch_columns(job, g, row, panel, stride * sizeof *panel, 1);
        pl_lanes sum = {};
        for (size_t e = table.offsets[row], end = table.offsets[row + 1]; e < end; e++)
            sum += table.values[e] * panel[table.columns[e] * stride].input;
        value += sum;
    }
    if (f) {
        product_cell *cell = &cells[(job->starts[f] + row) * stride];
        cell->sum += value;
        value = cell->input;
    } else {
        value *= -job->schur->inverses[row].high;
    }
    for (size_t g = f + 1; g < factor_count; g++) {
        pl_sparse_rows table = job->tables[g].weights;
        product_cell *panel = cells + job->starts[g] * stride;
        for (size_t e = table.offsets[row], end = table.offsets[row + 1]; e < end; e++)
            panel[table.columns[e] * stride].sum += table.values[e] * value;
    }
}

PL_VECTORIZED static void multiply_range(const void *context, size_t first, size_t end)
{
    pl_traversal job = *(const pl_traversal *)context;
    product_cell *cells = (product_cell *)pl_get_partial_sums(&job, first);
    size_t stride = job.width / LANES;
    for (size_t row = first; row < end; row++)
        if (stride == 1)
            multiply_row(&job, row, 1, cells);
        else
            for (size_t group = 0; group < stride; group++)
                multiply_row(&job, row, stride, cells + group);
}

static void fill_cells(const void *context, size_t first, size_t end)
{
    const pl_traversal *job = context;
    for (size_t thread = first; thread < end; thread++) {
        product_cell *cells = (product_cell *)pl_get_thread_sums(job->schur, thread);
        for (size_t at = 0; at < job->schur->size * job->width / LANES; at++)
            cells[at] = (product_cell){.input = ((const pl_lanes *)job->input)[at]};
    }
}

void pl_multiply_schur(const pl_schur_operator *schur, const double *input, double *output,
                       size_t width)
{
    pl_traverse_tables(fill_cells, multiply_range, (pl_traversal){schur, width, .input = input});
    for (size_t j = 0, at = 0; j < schur->size; j++)
        for (size_t lane = 0; lane < width; lane += LANES, at++) {
            pl_lanes sum = schur->diagonal[j].high * ((const pl_lanes *)input)[at];
            for (size_t thread = 0; thread < schur->threads; thread++)
                sum += ((product_cell *)pl_get_thread_sums(schur, thread))[at].sum;
            ((pl_lanes *)output)[at] = sum;
        }
    for (size_t group = 0; schur->dense_columns && group < width / LANES; group++)
        subtract_dense_product(schur, (const pl_lanes *)input + group, (pl_lanes *)output + group,
                               width / LANES);
}

/* ---- The diagonal ---- */

PL_VECTORIZED static void add_range_diagonal(const void *context, size_t first, size_t end)
{
    const pl_traversal *job = context;
    const pl_schur_operator *schur = job->schur;
    pl_dd *sums = (pl_dd *)pl_get_partial_sums(job, first);
    for (size_t g = 1; !job->factor && g < schur->system.factor_count; g++) {
        pl_level_table table = *pl_get_level_table(schur, 0, g);
        for (size_t row = first; row < end; row++)
            for (size_t e = table.weights.offsets[row]; e < table.weights.offsets[row + 1]; e++) {
                pl_dd weight = pl_get_table_weight(&table, e),
                      *sum = &sums[schur->starts[g] + table.weights.columns[e]];
                *sum =
                    pl_dd_add_product(*sum, pl_dd_multiply(weight, schur->inverses[row]), weight);
            }
    }
}

void pl_compute_schur_diagonal(const pl_schur_operator *schur, pl_dd *diagonal)
{
    pl_traverse_tables(pl_clear_partial_sums, add_range_diagonal,
                       (pl_traversal){schur, .sum_count = 2 * schur->size});
    memcpy(diagonal, schur->diagonal, schur->size * sizeof *diagonal);
    for (size_t thread = 0; thread < schur->threads; thread++) {
        const pl_dd *sums = (pl_dd *)pl_get_thread_sums(schur, thread);
        for (size_t j = 0; j < schur->size; j++)
            diagonal[j] = pl_dd_subtract(diagonal[j], sums[j]);
    }
}
