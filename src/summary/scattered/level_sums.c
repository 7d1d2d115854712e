/* Adds rows to the sums of a scattered summary. With d numeric columns and f factors, a row costs
 * O(d^2 + d f + f^2), whatever the number of levels. */
#include "summary/scattered/level_sums.h"

#include "util/norm.h"

/* Up to this many levels, intersecting bit masks counts a pair of factors faster than its rows do.
 */
constexpr size_t MAX_MASKED_LEVELS = 8;

purelin_status pl_level_sums_new(const purelin_schema *schema, bool is_exact,
                                 pl_level_sums **result, purelin_error *error)
{
    bool has_classes = pl_is_classifier(schema);
    size_t m = pl_list_numeric_columns(schema, PL_ALL_LEVELS, nullptr),
           k = has_classes ? 0 : schema->target_count, width = pl_get_record_width(1 + m + k),
           count = pl_count_input_factors(schema) + has_classes;
    purelin_status status = pl_check_width(m, error);
    if (status)
        return status;
    pl_arena arena = {};
    pl_level_sums *sums = pl_arena_calloc(&arena, 1, sizeof *sums);
    double *numbers = pl_arena_zeros(&arena, 1 + PL_SCRATCH_RECORDS + m + 2, 2 * width);
    pl_factor_sums *factors = pl_arena_calloc(&arena, count, sizeof *factors);
    pl_cross_table *tables = pl_arena_calloc(&arena, count * (count - 1) / 2, sizeof *tables);
    if (arena.failed) {
        pl_arena_free(&arena);
        return PL_NO_MEMORY(error);
    }
    *sums = (pl_level_sums){m,
                            k,
                            width,
                            is_exact,
                            .shift = numbers,
                            .scale = numbers + width,
                            .products = numbers + 2 * width * (1 + PL_SCRATCH_RECORDS),
                            .factor_count = count,
                            .factors = factors,
                            .tables = tables,
                            .scratch = numbers + 2 * width,
                            .arena = arena};
    for (size_t j = 0; j < width; j++)
        sums->scale[j] = 1;
    for (size_t j = 0; j < pl_column_count(schema); j++)
        for (size_t tap = 0; pl_column(schema, j)->categorical &&
                             tap < pl_get_expansion(schema, j, PL_ALL_LEVELS).taps;
             tap++)
            *factors++ = (pl_factor_sums){.column = j, .tap = tap};
    *result = sums;
    return pl_moments_init(&sums->numeric, m, k, PL_GRAM, error);
}

void pl_level_sums_free(pl_level_sums *sums)
{
    if (!sums)
        return;
    for (size_t g = 0; g < sums->factor_count; g++) {
        pl_buffer_free(&sums->factors[g].records);
        for (size_t f = 0; f < g; f++)
            pl_cross_table_free(pl_get_table(sums, f, g));
    }
    pl_moments_free(&sums->numeric);
    pl_buffer_free(&sums->work);
    pl_arena_free(&sums->arena);
}

bool pl_reserve_levels(pl_level_sums *sums, const purelin_schema *schema)
{
    for (pl_factor_sums *factor = sums->factors; factor < sums->factors + sums->factor_count;
         factor++) {
        size_t size = 2 * sums->width * pl_column(schema, factor->column)->level_count,
               used = 2 * sums->width * factor->level_count;
        if (size > factor->records.size &&
            !pl_buffer_reserve(&factor->records, pl_max(size, 2 * used), 1, used))
            return false;
        if (size > used)
            memset(factor->records.data + used, 0, (size - used) * sizeof(double));
    }
    return true;
}

void pl_count_levels(pl_level_sums *sums, const purelin_schema *schema)
{
    for (size_t f = 0; f < sums->factor_count; f++)
        sums->factors[f].level_count = pl_column(schema, sums->factors[f].column)->level_count;
}

/* ---- The origin ---- */

/* Column j of z, for j > 0. */
static const double *get_column(const pl_block *block, size_t j)
{
    size_t m = block->x.columns;
    return (const double *)(j <= m ? pl_element_address(&block->x, 0, j - 1)
                                   : pl_element_address(&block->y, 0, j - 1 - m));
}

/* Taken about the heaviest row, so that it is exact for a constant column. */
static double compute_mean(const pl_block *block, const double *column)
{
    size_t rows = block->x.rows, anchor = 0;
    for (size_t i = 0; block->weights && i < rows; i++)
        anchor = block->weights[i] > block->weights[anchor] ? i : anchor;
    double offset = 0, inverse_weight = 1 / block->weight.high;
#pragma omp simd reduction(+ : offset)
    for (size_t i = 0; i < rows; i++)
        offset += (block->weights ? block->weights[i] : 1) * inverse_weight *
                  (column[i] - column[anchor]);
    return column[anchor] + offset;
}

static void update_origin(pl_level_sums *sums, const pl_block *block)
{
    size_t width = sums->width, size = 2 * width * sizeof(double); /* the scale follows the shift */
    double *shift = memcpy(sums->scratch, sums->shift, size), *scale = shift + width;
    bool moves = block->weight.high > PL_SHIFT_WEIGHT_RATIO * sums->weight.high, changes = moves;
    for (size_t j = 1; j < pl_count_sum_columns(sums); j++) {
        const double *column = get_column(block, j);
        shift[j] = moves ? compute_mean(block, column) : shift[j];
        if (!sums->is_exact)
            continue;
        double distance = pl_max_distance(column, block->x.rows,
                                          sums->weight.high > 0 ? sums->shift[j] : shift[j]);
        scale[j] = pl_choose_scale(sums, j, distance * sqrt(block->max_weight));
        changes |= scale[j] != sums->scale[j];
    }
    if (changes)
        pl_change_origin(sums, shift, scale);
}

/* ---- Adding a block ---- */

PL_VECTORIZED static void convert_codes(const double *codes, size_t rows, uint32_t *integers)
{
#pragma omp simd
    for (size_t i = 0; i < rows; i++)
        integers[i] = (uint32_t)(int32_t)codes[i];
    memset(integers + rows, 0, PL_CODE_LOOKAHEAD * sizeof *integers);
}

/* Writes z as records. Packing pads each row with zeros, up to a vector past the record. */
static void pack_panel(const pl_level_sums *sums, const pl_block *block, size_t first, size_t rows,
                       double *values)
{
    const pl_kernel *kernel = pl_get_kernel();
    size_t stride = 2 * sums->width;
    purelin_matrix x = pl_slice_rows(block->x, first, rows),
                   y = pl_slice_rows(block->y, first, rows),
                   low = pl_slice_rows(block->x_low, first, rows);
    if (!first || low.data) { /* the kernel leaves the constant and the padding as they are */
        memset(values, 0, rows * stride * sizeof *values);
        for (size_t i = 0; i < rows; i++)
            values[i * stride] = 1;
    }
    if (x.columns)
        kernel->pack_rows(&x, (pl_affine_transform){}, values + 1, stride);
    if (y.columns)
        kernel->pack_rows(&y, (pl_affine_transform){}, values + 1 + sums->m, stride);
    if (low.data && low.columns)
        kernel->pack_rows(&low, (pl_affine_transform){}, values + sums->width + 1, stride);
    for (size_t i = 0; low.data && i < rows; i++) /* that padding can reach the next row */
        values[i * stride] = 1;
}

/* A bit for each row, in `word_count` words for each of a factor's levels. */
static void build_masks(const uint32_t *codes, size_t rows, size_t word_count, uint64_t *masks)
{
    memset(masks, 0, MAX_MASKED_LEVELS * word_count * sizeof *masks);
    for (size_t bit = 0; bit < 64; bit++) /* consecutive updates are to different words */
        for (size_t word = 0; 64 * word + bit < rows; word++)
            masks[codes[64 * word + bit] * word_count + word] |= UINT64_C(1) << bit;
}

PL_VECTORIZED static void count_masked_pairs(const pl_level_sums *sums, size_t f, size_t g,
                                             const uint64_t *masks, size_t word_count)
{
    for (uint32_t row = 0; row < sums->factors[f].level_count; row++)
        for (uint32_t column = 0; column < sums->factors[g].level_count; column++) {
            const uint64_t *a = masks + (f * MAX_MASKED_LEVELS + row) * word_count,
                           *b = masks + (g * MAX_MASKED_LEVELS + column) * word_count;
            int count = 0;
            for (size_t word = 0; word < word_count; word++)
                count += __builtin_popcountll(a[word] & b[word]);
            pl_add_cell(pl_get_table(sums, f, g), (pl_level_pair){row, column}, pl_dd_of(count));
        }
}

static bool add_to_tables(pl_level_sums *sums, const pl_block *block, const uint32_t *codes,
                          size_t code_stride, uint64_t *masks, size_t expected_rows)
{
    size_t rows = block->x.rows, word_count = pl_ceil_div(rows, 64);
    const pl_factor_sums *factors = sums->factors;
    /* With so many rows, the table of two masked factors is dense, and takes any count. */
    bool may_mask =
        !block->weights && rows >= MAX_MASKED_LEVELS * MAX_MASKED_LEVELS && sums->factor_count > 2;
    for (size_t g = 0; g < sums->factor_count; g++) {
        bool is_masked = may_mask && factors[g].level_count <= MAX_MASKED_LEVELS;
        if (is_masked)
            build_masks(codes + g * code_stride, rows, word_count,
                        masks + g * MAX_MASKED_LEVELS * word_count);
        for (size_t f = 0; f < g; f++) {
            pl_cross_table *table = pl_get_table(sums, f, g);
            if (!pl_reserve_table(table, factors[f].level_count, factors[g].level_count, rows,
                                  expected_rows, block->weights))
                return false;
            if (is_masked && factors[f].level_count <= MAX_MASKED_LEVELS)
                count_masked_pairs(sums, f, g, masks, word_count);
            else
                pl_add_pairs(table, codes + f * code_stride, codes + g * code_stride,
                             block->weights, rows);
        }
    }
    return true;
}

purelin_status pl_add_to_levels(pl_level_sums *sums, const pl_block *block, size_t expected_rows,
                                purelin_error *error)
{
    size_t rows = block->x.rows, width = sums->width, count = sums->factor_count,
           panel_size = 2 * width * pl_min(rows, PL_PANEL_ROWS) + PL_PAD,
           code_stride = 2 * pl_block_stride((rows + PL_CODE_LOOKAHEAD + 1) / 2);
    double *values = pl_buffer_reserve(
        &sums->work,
        2 * panel_size + count * (1 + code_stride / 2 + MAX_MASKED_LEVELS * pl_ceil_div(rows, 64)),
        1, 0);
    if (!values || !pl_reserve_levels(sums, block->schema))
        return PL_NO_MEMORY(error);
    pl_count_levels(sums, block->schema);
    update_origin(sums, block);
    sums->weight = pl_dd_add(sums->weight, block->weight);

    uint32_t *codes = (uint32_t *)(values + 2 * panel_size);
    double **records = (double **)(codes + count * code_stride);
    for (size_t f = 0; f < count; f++) {
        convert_codes(f < block->codes.columns
                          ? (const double *)pl_element_address(&block->codes, 0, f)
                          : block->classes,
                      rows, codes + f * code_stride);
        records[f] = sums->factors[f].records.data;
    }
    const pl_kernel *kernel = pl_get_kernel();
    double *weighted = block->weights ? values + panel_size : values;
    for (size_t first = 0; first < rows; first += PL_PANEL_ROWS) {
        size_t panel_rows = pl_min(rows - first, PL_PANEL_ROWS);
        pack_panel(sums, block, first, panel_rows, values);
        kernel->scatter(&(pl_scatter){panel_rows, width, sums->is_exact, block->x_low.data,
                                      sums->shift, sums->scale,
                                      block->weights ? block->weights + first : nullptr, values,
                                      weighted, count, code_stride, codes + first, records});
        if (sums->is_exact)
            kernel->exact_products(&(pl_exact_products){
                panel_rows, width, 0, sums->m + 1, weighted, values, false, sums->products,
                pl_get_product_record(sums, sums->m + 1), .norms = sums->scratch});
    }
    purelin_matrix products = pl_row_major(sums->products, sums->is_exact, width, 0);
    if (!pl_get_kernel()->all_finite(&products))
        return PL_NOT_FINITE(error);
    return add_to_tables(sums, block, codes, code_stride, (uint64_t *)(records + count),
                         expected_rows)
               ? PURELIN_OK
               : PL_NO_MEMORY(error);
}
