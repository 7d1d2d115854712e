#include "model/layer.h"

#include "util/matrix.h"
#include "util/norm.h"

/* Working memory of up to this many doubles is on the stack, so a short row needs no malloc. */
constexpr size_t SMALL_WORK_SIZE = 512;
/* The entries of this many rows of codes, and their outputs, stay in the cache. */
constexpr size_t TILE_ROWS = 512;
/* Transposing repays its time and memory if each weight is read this often, by enough outputs to
 * fill a vector. */
constexpr double MIN_READS_TO_TRANSPOSE = 2;
constexpr size_t MIN_TRANSPOSED_OUTPUTS = 4;
/* The cost of reading one weight for a code or a nonzero, in floating-point operations. */
constexpr double GATHER_COST = 16;

/* ---- Preparation ---- */

static void transpose_parameters(const double *from, size_t outputs, size_t columns, double *to)
{
    constexpr size_t BAND_COLUMNS = 32; /* whole cache lines are read, and few are being written */
    for (size_t first = 0; first < columns; first += BAND_COLUMNS)
        for (size_t c = 0; c < outputs; c++)
            for (size_t j = first; j < pl_min(first + BAND_COLUMNS, columns); j++)
                to[j * outputs + c] = from[c * columns + j];
}

double pl_prepare_layer(pl_arena *arena, pl_block_layer *layer, const purelin_schema *schema,
                        const purelin_source *source)
{
    size_t m = layer->inputs, k = layer->outputs, l = layer->effect_count, dense_count = m;
    double entries = 0;
    if (source->row_nonzeros > 0 && m == schema->input_count) {
        entries = source->row_nonzeros;
        dense_count = 0;
    } else if (schema && (m != schema->input_count || l)) {
        dense_count = pl_list_numeric_columns(schema, PL_MODEL_LEVELS, nullptr);
        entries = (double)pl_count_input_factors(schema);
    }
    double rows = source->rows || source->resident ? (double)source->rows : INFINITY;
    if (k >= MIN_TRANSPOSED_OUTPUTS && entries > 0 && m + l &&
        rows * entries >= MIN_READS_TO_TRANSPOSE * (double)(m + l)) {
        const double *bias = pl_get_bias(layer);
        double *table = pl_arena_doubles(arena, m + 1 + l, k);
        if (!table)
            return 0;
        transpose_parameters(layer->parameters, k, m, table);
        transpose_parameters(bias + k, k, l, mempcpy(table + m * k, bias, k * sizeof *bias));
        layer->parameters = table;
        layer->transposed = true;
    }
    return (double)k * (2 * (double)dense_count + GATHER_COST * entries);
}

/* Copies the weights of x's columns, followed by their shifts. */
static bool select_dense_weights(const pl_block_layer *layer, const pl_block *block,
                                 pl_buffer *storage)
{
    size_t count = block->x.columns, k = layer->outputs;
    double *weights = pl_buffer_reserve(storage, k + 2, count, 0);
    if (!weights)
        return false;
    size_t *columns = (size_t *)(weights + (k + 1) * count);
    pl_list_numeric_columns(block->schema, PL_MODEL_LEVELS, columns);
    for (size_t c = 0; c < k; c++)
        for (size_t j = 0; j < count; j++)
            weights[c * count + j] = pl_get_weight(layer, c, columns[j]);
    for (size_t j = 0; layer->shift && j < count; j++)
        weights[k * count + j] = layer->shift[columns[j]];
    return true;
}

bool pl_get_dense_layer(const pl_block_layer *layer, const pl_block *block,
                        pl_block_workspace *workspace, pl_layer *dense)
{
    size_t count = block->x.columns, k = layer->outputs;
    *dense = (pl_layer){count, k, layer->parameters, pl_get_bias(layer), layer->shift};
    if (!count || (count == layer->inputs && !layer->transposed))
        return true;
    if (!workspace->dense_weights.data &&
        !select_dense_weights(layer, block, &workspace->dense_weights))
        return false;
    dense->weights = workspace->dense_weights.data;
    dense->shift = layer->shift ? dense->weights + k * count : nullptr;
    return true;
}

/* ---- Codes and nonzeros ---- */

/* Both of these add the entries in the same order, and so give the same bits. */
static void add_by_output(const pl_block_layer *layer, pl_sparse_rows rows, double *outputs)
{
    size_t m = layer->inputs, k = layer->outputs;
    for (size_t c = 0; c < k; c++) {
        const double *weights = layer->parameters + c * m;
        size_t effect_offset = (k - c) * m + k + c * layer->effect_count - m;
        for (size_t i = 0; i < rows.rows; i++) {
            double sum = outputs[i * k + c];
            for (size_t p = rows.offsets[i]; p < rows.offsets[i + 1]; p++) {
                size_t j = rows.columns[p];
                sum += rows.values[p] * weights[j + (j < m ? 0 : effect_offset)];
            }
            outputs[i * k + c] = sum;
        }
    }
}

PL_VECTORIZED static void add_by_entry(const pl_block_layer *layer, pl_sparse_rows rows,
                                       double *outputs)
{
    constexpr size_t PREFETCH_ENTRIES = 8;
    size_t m = layer->inputs, k = layer->outputs, last = rows.offsets[rows.rows] - 1;
    for (size_t i = 0; i < rows.rows; i++, outputs += k)
        for (size_t p = rows.offsets[i]; p < rows.offsets[i + 1]; p++) {
            size_t j = rows.columns[p], ahead = rows.columns[pl_min(p + PREFETCH_ENTRIES, last)];
            const double *weights = layer->parameters + (j + (j >= m)) * k, value = rows.values[p];
            __builtin_prefetch(layer->parameters + ahead * k);
            __builtin_prefetch(layer->parameters + ahead * k + k - 1);
#pragma omp simd
            for (size_t c = 0; c < k; c++)
                outputs[c] += value * weights[c];
        }
}

/* Gives each row an entry, less its shift, in every column outside x whose shift is not 0. */
static bool subtract_shifts(const pl_block_layer *layer, const pl_block *block, pl_buffer *storage,
                            pl_sparse_rows *rows)
{
    size_t m = layer->inputs, count = 0;
    for (size_t j = 0; j < m; j++)
        count += layer->shift[j] != 0;
    size_t capacity = pl_count_nonzeros(*rows) + rows->rows * count;
    double *row = pl_buffer_reserve(storage, 2 * (m + capacity) + rows->rows + 1, 1, 0);
    if (!row)
        return false;
    double *values = row + m;
    size_t *shifted = (size_t *)(values + capacity), *offsets = shifted + m, next = offsets[0] = 0;
    uint32_t *columns = (uint32_t *)(offsets + rows->rows + 1);
    memcpy(row, layer->shift, m * sizeof *row);
    for (size_t j = block->x.columns
                        ? pl_list_numeric_columns(block->schema, PL_MODEL_LEVELS, shifted)
                        : 0;
         j--;)
        row[shifted[j]] = 0;
    for (size_t j = count = 0; j < m; row[j++] = 0)
        if (row[j] != 0)
            shifted[count++] = j;

    for (size_t i = 0; i < rows->rows; offsets[++i] = next) {
        for (size_t p = rows->offsets[i]; p < rows->offsets[i + 1]; p++) {
            size_t j = columns[next] = rows->columns[p];
            if (j < m && layer->shift[j] != 0)
                row[j] = rows->values[p];
            else
                values[next++] = rows->values[p];
        }
        for (const size_t *j = shifted; j < shifted + count; row[*j++] = 0) {
            columns[next] = (uint32_t)*j;
            values[next++] = row[*j] - layer->shift[*j];
        }
    }
    *rows = (pl_sparse_rows){rows->rows, offsets, columns, values};
    return true;
}

static bool add_sparse_inputs(const pl_block_layer *layer, const pl_block *block,
                              pl_block_workspace *workspace, double *outputs)
{
    size_t step = block->sparse.rows ? block->sparse.rows : TILE_ROWS;
    for (size_t first = 0; first < block->x.rows; first += step) {
        pl_sparse_rows rows;
        if (!pl_get_sparse_inputs(block, PL_MODEL_LEVELS, first,
                                  pl_min(block->x.rows - first, step), &workspace->entries,
                                  &rows) ||
            (layer->shift && !subtract_shifts(layer, block, &workspace->kernel_work, &rows)))
            return false;
        (layer->transposed ? add_by_entry : add_by_output)(layer, rows,
                                                           outputs + first * layer->outputs);
    }
    return true;
}

/* ---- The product ---- */

purelin_status pl_multiply_block(const pl_block_layer *layer, const pl_block *block,
                                 bool allows_nonfinite, pl_block_workspace *workspace,
                                 double *outputs, purelin_error *error)
{
    const pl_kernel *kernel = pl_get_kernel();
    size_t rows = block->x.rows, k = layer->outputs;
    pl_layer dense;
    if (!pl_get_dense_layer(layer, block, workspace, &dense))
        return PL_NO_MEMORY(error);
    bool finite = true;
    if (dense.inputs) {
        alignas(64) double small_work[SMALL_WORK_SIZE];
        size_t size = kernel->multiply_work(rows, &dense);
        double *work = size <= SMALL_WORK_SIZE
                           ? small_work
                           : pl_buffer_reserve(&workspace->kernel_work, size, 1, 0);
        if (!work)
            return PL_NO_MEMORY(error);
        finite = kernel->multiply(&block->x, &dense, outputs, work);
    } else {
        for (size_t i = 0; i < rows; i++)
            for (size_t c = 0; c < k; c++)
                outputs[i * k + c] = dense.bias[c];
    }
    if (pl_has_sparse_inputs(block)) {
        if (!add_sparse_inputs(layer, block, workspace, outputs))
            return PL_NO_MEMORY(error);
        purelin_matrix all = pl_column_major(outputs, rows * k, 1, rows * k);
        finite = allows_nonfinite || kernel->all_finite(&all);
    }
    return finite || allows_nonfinite ? PURELIN_OK : PL_NOT_FINITE(error);
}
