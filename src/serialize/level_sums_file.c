#include "serialize/level_sums_file.h"

#include "io/safetensors/json_values.h"
#include "util/norm.h"

enum { ORIGIN, PRODUCTS, LEVELS, CELLS };
enum { CELL_SIZE = 4 }; /* the two levels, and the two halves of their weight */

/* The weights of one factor's levels add up to the total within this fraction. */
constexpr double WEIGHT_TOLERANCE = 1e-9;

static size_t get_level_count(const pl_level_sums *sums, const purelin_schema *schema,
                              size_t factor)
{
    return pl_column(schema, sums->factors[factor].column)->level_count;
}

static size_t count_tables(const pl_level_sums *sums)
{
    return sums->factor_count * (sums->factor_count - 1) / 2;
}

static void list_tensors(const pl_level_sums *sums, const purelin_schema *schema, size_t cell_count,
                         pl_tensor *tensors)
{
    size_t count = pl_count_sum_columns(sums), level_count = 0;
    for (size_t f = 0; f < sums->factor_count; f++)
        level_count += get_level_count(sums, schema, f);
    tensors[ORIGIN] = (pl_tensor){"origin", 2, {2, count}, nullptr};
    tensors[PRODUCTS] = (pl_tensor){"products", 2, {sums->m + 2, 2 * count}, nullptr};
    tensors[LEVELS] = (pl_tensor){"level_sums", 2, {level_count, 2 * count}, nullptr};
    tensors[CELLS] = (pl_tensor){"cells", 2, {cell_count, CELL_SIZE}, nullptr};
}

/* Copies the first `count` entries of records, whose widths may differ. */
static void copy_records(void *to, size_t to_width, const void *from, size_t from_width,
                         size_t count, size_t record_count)
{
    for (size_t half = 0; half < 2 * record_count; half++)
        memcpy((char *)to + half * to_width * sizeof(double),
               (const char *)from + half * from_width * sizeof(double), count * sizeof(double));
}

/* ---- Writing ---- */

static double *write_cells(double *cells, const pl_level_table *table)
{
    for (size_t row = 0; row < table->weights.rows; row++)
        for (size_t p = table->weights.offsets[row]; p < table->weights.offsets[row + 1]; p++) {
            pl_dd weight = pl_get_table_weight(table, p);
            cells = mempcpy(
                cells, (double[]){(double)row, table->weights.columns[p], weight.high, weight.low},
                CELL_SIZE * sizeof *cells);
        }
    return cells;
}

json_t *pl_write_level_sums(pl_arena *arena, const pl_level_sums *sums,
                            const purelin_schema *schema, pl_tensor *tensors)
{
    size_t count = pl_count_sum_columns(sums), table_count = count_tables(sums), cell_count = 0,
           *cell_counts = pl_arena_calloc(arena, table_count, sizeof *cell_counts);
    pl_level_table *tables = pl_arena_calloc(arena, table_count, sizeof *tables);
    for (size_t g = 1, t = 0; g < sums->factor_count; g++)
        for (size_t f = 0; f < g; f++, t++) {
            pl_table_map map = {.row_count = get_level_count(sums, schema, f),
                                .column_count = get_level_count(sums, schema, g)};
            if (arena->failed || !pl_sort_table(pl_get_table(sums, f, g), map, arena, &tables[t]))
                return nullptr;
            cell_count += cell_counts[t] = pl_count_nonzeros(tables[t].weights);
        }
    list_tensors(sums, schema, cell_count, tensors);
    double *data[PL_LEVEL_TENSOR_COUNT];
    for (size_t t = 0; t < PL_LEVEL_TENSOR_COUNT; t++)
        tensors[t].data = data[t] = pl_arena_zeros(arena, tensors[t].shape[0], tensors[t].shape[1]);
    if (arena->failed)
        return nullptr;
    copy_records(data[ORIGIN], count, sums->shift, sums->width, count, 1);
    for (size_t i = 0; i <= sums->m + 1; i++)
        for (size_t j = i; j < count; j++)
            pl_set_entry(data[PRODUCTS] + 2 * count * i, count, j,
                         pl_get_entry(pl_get_product_record(sums, i), sums->width, j));
    for (size_t f = 0; f < sums->factor_count; f++) {
        copy_records(data[LEVELS], count, sums->factors[f].records.data, sums->width, count,
                     sums->factors[f].level_count);
        data[LEVELS] += 2 * count * get_level_count(sums, schema, f);
    }
    for (size_t t = 0; t < table_count; t++)
        data[CELLS] = write_cells(data[CELLS], &tables[t]);
    return pl_counts_to_json(cell_counts, table_count);
}

/* ---- Reading ---- */

static bool is_close(double sum, double expected)
{
    return fabs(sum - expected) <= WEIGHT_TOLERANCE * expected;
}

/* Whether the scales and the weights are those that rows can give. */
static bool are_valid_sums(const pl_level_sums *sums)
{
    bool is_valid = sums->shift[0] == 0 && sums->scale[0] == 1 &&
                    is_close(sums->products[0], sums->weight.high);
    for (size_t j = 0; j < pl_count_sum_columns(sums); j++)
        is_valid &= sums->scale[j] == pl_unit_scale(1 / sums->scale[j]) &&
                    pl_get_product(sums, j, j).high >= 0;
    for (size_t f = 0; f < sums->factor_count; f++) {
        pl_dd total = {};
        for (size_t level = 0; level < sums->factors[f].level_count; level++) {
            pl_dd weight = pl_get_entry(pl_get_level_record(sums, f, level), sums->width, 0);
            is_valid &= fabs(weight.low) <= DBL_EPSILON * weight.high;
            total = pl_dd_add(total, weight);
        }
        is_valid &= is_close(total.high, sums->weight.high);
    }
    return is_valid;
}

/* Clears *is_valid unless the cells add up to the weights of both factors' levels. */
static bool read_table(pl_level_sums *sums, size_t f, size_t g, const char *cells, size_t count,
                       bool *is_valid)
{
    size_t rows = sums->factors[f].level_count, columns = sums->factors[g].level_count;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    pl_dd *margins = pl_arena_calloc(&arena, rows + columns, sizeof *margins);
    pl_cross_table *table = pl_get_table(sums, f, g);
    if (!margins || !pl_reserve_table(table, rows, columns, count, 0, true))
        return false;
    for (size_t p = 0; p < count; p++) {
        double cell[CELL_SIZE];
        memcpy(cell, cells + p * sizeof cell, sizeof cell);
        pl_dd weight = {cell[2], cell[3]};
        if (!(*is_valid = pl_are_counts(cell, 2) && cell[0] < (double)rows &&
                          cell[1] < (double)columns && weight.high > 0 &&
                          fabs(weight.low) <= DBL_EPSILON * weight.high))
            return true;
        pl_level_pair pair = {(uint32_t)cell[0], (uint32_t)cell[1]};
        pl_add_cell(table, pair, weight);
        margins[pair.row] = pl_dd_add(margins[pair.row], weight);
        margins[rows + pair.column] = pl_dd_add(margins[rows + pair.column], weight);
    }
    for (size_t i = 0; i < rows + columns; i++)
        *is_valid &= is_close(
            margins[i].high, *pl_get_level_record(sums, i < rows ? f : g, i < rows ? i : i - rows));
    return true;
}

static bool find_tensors(const pl_container *container, pl_tensor *tensors)
{
    for (pl_tensor *tensor = tensors; tensor < tensors + PL_LEVEL_TENSOR_COUNT; tensor++) {
        purelin_matrix values = purelin_row_major(nullptr, 1, pl_count_elements(tensor));
        if (!(values.data = tensor->data = pl_container_get_tensor(container, *tensor)) ||
            !pl_get_kernel()->all_finite(&values))
            return false;
    }
    return true;
}

purelin_status pl_read_level_sums(pl_container *container, const purelin_schema *schema,
                                  pl_level_sums *sums, purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    size_t table_count = 0, cell_count = 0, count = pl_count_sum_columns(sums);
    const size_t *cell_counts =
        pl_counts_from_json(&arena, pl_container_get_json(container, "scattered"), &table_count);
    bool is_valid = cell_counts && table_count == count_tables(sums);
    for (size_t t = 0; is_valid && t < table_count; t++)
        is_valid = (cell_count += cell_counts[t]) <= container->data_size;
    pl_tensor tensors[PL_LEVEL_TENSOR_COUNT];
    list_tensors(sums, schema, cell_count, tensors);
    if (!is_valid || !find_tensors(container, tensors))
        return pl_report_corruption(container, "its level sums do not match its schema", error);
    if (!pl_reserve_levels(sums, schema))
        return PL_NO_MEMORY(error);
    pl_count_levels(sums, schema);
    copy_records(sums->shift, sums->width, tensors[ORIGIN].data, count, count, 1);
    copy_records(sums->products, sums->width, tensors[PRODUCTS].data, count, count, sums->m + 2);
    const char *levels = tensors[LEVELS].data, *cells = tensors[CELLS].data;
    for (pl_factor_sums *factor = sums->factors; factor < sums->factors + sums->factor_count;
         factor++) {
        copy_records(factor->records.data, sums->width, levels, count, count, factor->level_count);
        levels += 2 * count * factor->level_count * sizeof(double);
    }
    is_valid = are_valid_sums(sums);
    for (size_t g = 1; g < sums->factor_count; g++)
        for (size_t f = 0; is_valid && f < g;
             f++, cells += *cell_counts++ * CELL_SIZE * sizeof(double))
            if (!read_table(sums, f, g, cells, *cell_counts, &is_valid))
                return PL_NO_MEMORY(error);
    return is_valid
               ? PURELIN_OK
               : pl_report_corruption(container, "its level sums contradict each other", error);
}
