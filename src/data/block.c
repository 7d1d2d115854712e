#include "data/block.h"

#include "kernel/kernel.h"
#include "util/matrix.h"
#include "util/norm.h"

PL_VECTORIZED static size_t measure_weights(pl_block *block)
{
    constexpr size_t TILE_ROWS = 64; /* so few add up accurately in doubles */
    size_t rows = block->x.rows, positive_count = block->weights ? 0 : rows;
    block->weight = pl_dd_of((double)positive_count);
    double min_weight = block->weights ? INFINITY : 1, max_weight = block->weights ? 0 : 1;
    for (size_t first = 0; block->weights && first < rows; first += TILE_ROWS) {
        double sum = 0;
        size_t end = pl_min(first + TILE_ROWS, rows);
#pragma omp simd reduction(+ : sum, positive_count) reduction(min : min_weight)                    \
    reduction(max : max_weight)
        for (size_t i = first; i < end; i++) {
            double weight = block->weights[i];
            sum += weight;
            positive_count += weight > 0;
            min_weight = pl_fmin(weight > 0 ? weight : INFINITY, min_weight);
            max_weight = pl_fmax(weight, max_weight);
        }
        block->weight = pl_dd_add(block->weight, pl_dd_of(sum));
    }
    block->min_weight = min_weight;
    block->max_weight = max_weight;
    return positive_count;
}

size_t pl_measure_weights(pl_block *block)
{
    return measure_weights(block);
}

pl_block pl_slice_block(const pl_block *block, size_t first, size_t count)
{
    pl_block slice = *block;
    slice.x = pl_slice_rows(block->x, first, count);
    slice.x_low = pl_slice_rows(block->x_low, first, count);
    slice.codes = pl_slice_rows(block->codes, first, count);
    slice.y = pl_slice_rows(block->y, first, count);
    if (block->sparse.rows)
        slice.sparse = pl_slice_sparse_rows(block->sparse, first, count);
    slice.classes = block->classes ? block->classes + first : nullptr;
    slice.weights = block->weights ? block->weights + first : nullptr;
    slice.first_row += first;
    return slice;
}

void pl_free_block_workspace(pl_block_workspace *workspace)
{
    pl_buffer *buffers[] = {&workspace->entries, &workspace->kernel_work,
                            &workspace->dense_weights};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        if (buffers[i]->data)
            pl_buffer_free(buffers[i]);
}

/* A column for each level, `step` apart: 1 where the code is that level's, and otherwise `off`. */
PL_VECTORIZED static void write_dummies(double *out, size_t step, const double *codes,
                                        pl_expansion levels, double off, size_t rows)
{
    for (size_t term = 0; term < levels.terms; term++) {
        double level = (double)(levels.first + term), *dummy = out + term * step;
#pragma omp simd
        for (size_t i = 0; i < rows; i++)
            dummy[i] = (codes[i] == level ? 1 : off) + 0 * codes[i]; /* NaN stays NaN */
    }
}

void pl_pack_targets(const pl_block *block, const double *shift, double *out, size_t stride)
{
    purelin_matrix y = block->y;
    if (block->classes) {
        pl_expansion classes =
            pl_get_expansion(block->schema, block->schema->input_count, PL_MODEL_LEVELS);
        write_dummies(out, stride, block->classes, classes, -1, y.rows);
        y = pl_column_major(out, y.rows, shift ? classes.terms : 0, stride);
    }
    if (y.columns)
        pl_get_kernel()->pack(&y, (pl_affine_transform){.shift = shift}, out, stride);
}

static void densify_inputs(const pl_block *block, pl_coding coding, double *x, double *x_low,
                           size_t stride)
{
    const purelin_schema *schema = block->schema;
    size_t rows = block->x.rows, size = rows * sizeof *x;
    for (size_t j = 0, first = 0, numeric = 0, coded = 0; j < schema->input_count; j++) {
        pl_expansion expansion = pl_get_expansion(schema, j, coding);
        size_t end = first + expansion.terms * expansion.taps;
        bool categorical = schema->inputs[j].categorical;
        for (size_t tap = 0; categorical && tap < expansion.taps; tap++)
            write_dummies(x + (first + tap) * stride, expansion.taps * stride,
                          (const double *)pl_element_address(&block->codes, 0, coded++), expansion,
                          0, rows);
        for (; first < end; first++, numeric += !categorical) {
            if (!categorical)
                memcpy(x + first * stride, pl_element_address(&block->x, 0, numeric), size);
            if (x_low && categorical)
                memset(x_low + first * stride, 0, size);
            else if (x_low)
                memcpy(x_low + first * stride, pl_element_address(&block->x_low, 0, numeric), size);
        }
    }
}

bool pl_densify_block(pl_block *block, pl_coding coding, pl_buffer *storage)
{
    const purelin_schema *schema = block->schema;
    size_t rows = block->x.rows, stride = pl_block_stride(rows),
           m = block->codes.columns ? pl_input_count(schema, coding) : 0,
           k = block->classes ? pl_output_count(schema, coding) : 0,
           low_count = block->x_low.data ? m : 0;
    double *x = pl_buffer_reserve(storage, m + k + low_count, stride, 0);
    if (!x)
        return false;
    double *y = x + m * stride, *x_low = low_count ? y + k * stride : nullptr;
    if (block->codes.columns) {
        densify_inputs(block, coding, x, x_low, stride);
        block->x = pl_column_major(x, rows, m, stride);
        block->x_low = pl_column_major(x_low, rows, low_count, stride);
        block->codes.columns = 0;
    }
    if (block->classes) {
        write_dummies(y, stride, block->classes,
                      pl_get_expansion(schema, schema->input_count, coding),
                      coding == PL_ALL_LEVELS ? 0 : -1, rows);
        block->y = pl_column_major(y, rows, k, stride);
    }
    return true;
}

size_t pl_list_numeric_columns(const purelin_schema *schema, pl_coding coding, size_t *indices)
{
    size_t count = 0;
    for (size_t j = 0, first = 0; j < schema->input_count; j++) {
        pl_expansion expansion = pl_get_expansion(schema, j, coding);
        size_t width = expansion.terms * expansion.taps;
        for (size_t i = 0; !pl_column(schema, j)->categorical && i < width; i++, count++)
            if (indices)
                indices[count] = first + i;
        first += width;
    }
    return count;
}

/* Where the levels of one column of codes lie among the inputs: at start + step * level. */
typedef struct {
    const double *codes;
    size_t start, step;
    double first_level;
} code_layout;

/* In the order of their inputs, so those of the absorbed factors come last. */
static void list_code_layouts(const pl_block *block, pl_coding coding, code_layout *layouts)
{
    const purelin_schema *schema = block->schema;
    code_layout *absorbed = layouts + block->codes.columns - pl_count_absorbed(schema);
    size_t effect = pl_input_count(schema, coding);
    for (size_t j = 0, first = 0, coded = 0; j < schema->input_count; j++) {
        const purelin_column *column = &schema->inputs[j];
        pl_expansion levels = pl_get_expansion(schema, j, coding);
        for (size_t tap = 0; column->categorical && tap < levels.taps; tap++)
            *(column->absorbed ? absorbed++ : layouts++) =
                (code_layout){(const double *)pl_element_address(&block->codes, 0, coded++),
                              column->absorbed ? effect : first + tap - levels.first * levels.taps,
                              levels.taps, (double)levels.first};
        first += levels.terms * levels.taps;
        effect += column->absorbed ? column->level_count : 0;
    }
}

bool pl_get_sparse_inputs(const pl_block *block, pl_coding coding, size_t first, size_t count,
                          pl_buffer *storage, pl_sparse_rows *rows)
{
    if (block->sparse.rows) {
        *rows = pl_slice_sparse_rows(block->sparse, first, count);
        return true;
    }
    size_t width = block->codes.columns, layout_size = width * sizeof(code_layout) / sizeof(double);
    double *values = pl_buffer_reserve(storage, 2 * count * width + layout_size + count + 1, 1, 0);
    if (!values)
        return false;
    code_layout *layouts = (code_layout *)(values + count * width);
    size_t *offsets = (size_t *)(layouts + width), next = offsets[0] = 0;
    uint32_t *columns = (uint32_t *)(offsets + count + 1);
    if (width)
        list_code_layouts(block, coding, layouts);
    for (size_t i = 0; i < count; offsets[++i] = next)
        for (const code_layout *layout = layouts; layout < layouts + width; layout++) {
            double code = layout->codes[first + i];
            columns[next] =
                isnan(code) ? 0
                            : (uint32_t)(layout->start + layout->step * (size_t)(ptrdiff_t)code);
            values[next] = isnan(code) ? NAN : 1;
            next += !(code < layout->first_level);
        }
    *rows = (pl_sparse_rows){count, offsets, columns, values};
    return true;
}
