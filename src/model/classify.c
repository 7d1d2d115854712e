/* With many classes, the outputs are first screened in 16-bit integers.
 *
 * The inputs are centered, and scaled so that every column of weights has about the same magnitude.
 * A row x and the longest row of weights w are then scaled to the norm N, and rounded. Each moves
 * by at most E = sqrt(m) / 2, so by the Cauchy-Schwarz inequality an output's error is at most
 *
 *     |x| |w| E (2 N + E) / N^2
 *
 * Only the classes within twice that of the best are evaluated in doubles. If even those cannot
 * separate the best two, the rows take the route of a prediction, and so break ties as it does. */
#include "model/classify.h"

#include "model/model.h"
#include "util/matrix.h"
#include "util/norm.h"

/* N: no element overflows 16 bits, and no sum of up to PURELIN_MAX_INPUTS products 32 bits. */
constexpr double QUANTIZED_NORM = 32700;
/* With fewer, rounding the rows or scanning the sums costs what the integers save. */
constexpr size_t MIN_SCREENED_INPUTS = 16;
constexpr size_t MIN_SCREENED_OUTPUTS = 24;
/* A class that is evaluated alone costs about as much as this many in a matrix product. */
constexpr size_t CANDIDATE_COST = 8;
/* Screening stops once this many more tiles have failed than succeeded. */
constexpr ptrdiff_t MAX_EXCESS_FAILURES = 4;
/* Rows are converted this many at a time, so a column-major array is read by whole cache lines. */
constexpr size_t PACKED_ROWS = 16;

typedef struct {
    pl_layer layer;
    pl_int16_product product;
    int16_t *rows;         /* a writable alias of product.x */
    double *shift, *scale; /* [m] */
    double *bias;          /* [k], for shifted inputs */
    double *packed;        /* [PACKED_ROWS][product.inputs] */
    double *outputs;       /* [k], of one row */
    double weight_norm;    /* the largest, after scaling */
    double max_offset;     /* a bound on the terms that the bias and the shift contribute */
    ptrdiff_t excess_failures;
} class_screen;

PL_VECTORIZED static double compute_dot(const double *a, const double *b, size_t count)
{
    double sum = 0;
#pragma omp simd simdlen(16) reduction(+ : sum)
    for (size_t j = 0; j < count; j++)
        sum += a[j] * b[j];
    return sum;
}

PL_VECTORIZED static void quantize_row(const double *values, double norm, size_t count,
                                       int16_t *out)
{
    double factor = QUANTIZED_NORM / norm;
#pragma omp simd
    for (size_t j = 0; j < count; j++)
        out[j] = (int16_t)(int32_t)(values[j] * factor + copysign(0.5, values[j]));
}

/* ---- The weights ---- */

/* Any shift is valid, and the mean of the first rows is near enough to the best. */
static void choose_shift(class_screen *screen, purelin_matrix x)
{
    purelin_matrix rows = pl_slice_rows(x, 0, PACKED_ROWS);
    size_t stride = screen->product.inputs;
    pl_get_kernel()->pack_rows(&rows, (pl_affine_transform){}, screen->packed, stride);
    for (size_t i = 0; i < PACKED_ROWS; i++)
        for (size_t j = 0; j < x.columns; j++)
            screen->shift[j] += screen->packed[i * stride + j] / PACKED_ROWS;
}

/* False if the weights are too large or too small for the bound. */
PL_VECTORIZED static bool quantize_weights(class_screen *screen, int16_t *table)
{
    size_t m = screen->layer.inputs, k = screen->layer.outputs, stride = screen->product.inputs;
    const double *weights = screen->layer.weights;
    double *scale = screen->scale, *units = screen->packed, *scaled = units + stride,
           max_square = 0, shift_square = 0;
    for (size_t c = 0; c < k; c++)
#pragma omp simd
        for (size_t j = 0; j < m; j++)
            scale[j] = pl_fmax(fabs(weights[c * m + j]), scale[j]);
    for (size_t j = 0; j < m; j++) {
        units[j] = pl_unit_scale(scale[j]);
        scale[j] = scale[j] > 0 ? 1 / units[j] : 0;
        shift_square += pow(screen->shift[j] * scale[j], 2);
    }
    for (size_t c = 0; c < k; c++) {
        double square = 0;
#pragma omp simd reduction(+ : square)
        for (size_t j = 0; j < m; j++)
            square += pow(weights[c * m + j] * units[j], 2);
        max_square = pl_fmax(square, max_square);
        screen->bias[c] = screen->layer.bias[c] + compute_dot(weights + c * m, screen->shift, m);
        screen->max_offset = pl_fmax(fabs(screen->layer.bias[c]), screen->max_offset);
    }
    screen->weight_norm = sqrt(max_square);
    screen->max_offset += sqrt(shift_square) * screen->weight_norm;
    if (!pl_square_in_range(max_square) || !isfinite(2 * screen->max_offset))
        return false;
    for (size_t c = 0; c < k; c++) {
#pragma omp simd
        for (size_t j = 0; j < m; j++)
            scaled[j] = weights[c * m + j] * units[j];
        quantize_row(scaled, screen->weight_norm, m, screen->rows);
        for (size_t j = 0; j < m; j += 2)
            memcpy(table + pl_get_int16_index(stride, c, j), screen->rows + j, 2 * sizeof *table);
    }
    return true;
}

static class_screen *make_screen(const pl_block_layer *layer, const pl_block *block,
                                 pl_sum_state *state)
{
    pl_arena *arena = &state->arena;
    size_t m = pl_round_up(layer->inputs, PL_PAD),
           k = pl_round_up(layer->outputs, 2 * PL_INT16_BAND);
    class_screen *screen = pl_arena_calloc(arena, 1, sizeof *screen);
    int16_t *rows = pl_arena_calloc(arena, (PL_CLASSIFIED_ROWS + k) * m, sizeof *rows);
    int32_t *sums = pl_arena_calloc(arena, PL_CLASSIFIED_ROWS * k, sizeof *sums);
    double *numbers = pl_arena_zeros(arena, (2 + PACKED_ROWS) * m + 2 * k, 1);
    if (arena->failed)
        return nullptr;
    int16_t *table = rows + PL_CLASSIFIED_ROWS * m;
    *screen = (class_screen){.product = {PL_CLASSIFIED_ROWS, m, k, rows, table, sums},
                             .rows = rows,
                             .shift = numbers,
                             .scale = numbers + m,
                             .bias = numbers + 2 * m,
                             .outputs = numbers + 2 * m + k,
                             .packed = numbers + 2 * (m + k)};
    if (!pl_get_dense_layer(layer, block, &state->workspace, &screen->layer))
        return nullptr;
    choose_shift(screen, block->x);
    screen->excess_failures = quantize_weights(screen, table) ? 0 : MAX_EXCESS_FAILURES;
    return screen;
}

/* ---- The rows ---- */

/* False if a row's norm is out of range, or not finite. */
static bool quantize_rows(class_screen *screen, purelin_matrix x, double *norms)
{
    size_t stride = screen->product.inputs;
    for (size_t i = 0; i < x.rows; i++) {
        if (i % PACKED_ROWS == 0) {
            purelin_matrix rows = pl_slice_rows(x, i, pl_min(x.rows - i, PACKED_ROWS));
            pl_get_kernel()->pack_rows(&rows,
                                       (pl_affine_transform){screen->shift, screen->scale, nullptr},
                                       screen->packed, stride);
        }
        const double *row = screen->packed + i % PACKED_ROWS * stride;
        double square = compute_dot(row, row, x.columns);
        if (!pl_square_in_range(square))
            return false;
        norms[i] = sqrt(square);
        quantize_row(row, norms[i], x.columns, screen->rows + i * stride);
    }
    return true;
}

/* The classes whose screened outputs reach a threshold. */
typedef struct {
    double threshold;
    size_t count, index_sum;
} candidate_set;

PL_VECTORIZED static candidate_set find_candidates(const class_screen *screen, const int32_t *sums,
                                                   double unit, double margin)
{
    const double *bias = screen->bias;
    double *outputs = screen->outputs, best = -INFINITY, count = 0, index_sum = 0;
    int k = (int)screen->layer.outputs;
#pragma omp simd simdlen(16) reduction(max : best)
    for (int c = 0; c < k; c++) {
        outputs[c] = unit * sums[c] + bias[c];
        best = pl_fmax(outputs[c], best);
    }
    double threshold = best - margin;
#pragma omp simd simdlen(16) reduction(+ : count, index_sum)
    for (int c = 0; c < k; c++) {
        double is_candidate = outputs[c] >= threshold ? 1 : 0;
        count += is_candidate;
        index_sum += is_candidate * c;
    }
    return (candidate_set){threshold, (size_t)count, (size_t)index_sum};
}

/* Evaluates the candidates in doubles. False unless the best exceeds the others by `margin`. */
static bool compare_candidates(const class_screen *screen, purelin_matrix row, double threshold,
                               double margin, size_t *chosen)
{
    const pl_layer *layer = &screen->layer;
    double best = -INFINITY, second = -INFINITY;
    pl_get_kernel()->pack_rows(&row, (pl_affine_transform){}, screen->packed,
                               screen->product.inputs);
    for (size_t c = 0; c < layer->outputs; c++) {
        if (screen->outputs[c] < threshold)
            continue;
        double output =
            layer->bias[c] +
            compute_dot(screen->packed, layer->weights + c * layer->inputs, layer->inputs);
        second = pl_fmax(pl_fmin(output, best), second);
        *chosen = output > best ? c : *chosen;
        best = pl_fmax(output, best);
    }
    return best - second > margin;
}

/* False if the rows must be multiplied in doubles. */
static bool screen_rows(class_screen *screen, purelin_matrix x, size_t *classes)
{
    double norms[PL_CLASSIFIED_ROWS];
    if (!quantize_rows(screen, x, norms))
        return false;
    screen->product.rows = pl_round_up(x.rows, PL_INT16_ROWS);
    pl_get_kernel()->multiply_int16(&screen->product);
    /* The margin of 1e-6 covers the rounding of the scaled values and their norms. */
    double m = (double)x.columns, displacement = sqrt(m) / 2 * (1 + 1e-6);
    size_t evaluated = 0;
    for (size_t i = 0; i < x.rows; i++) {
        double terms = norms[i] * screen->weight_norm,
               unit = terms / (QUANTIZED_NORM * QUANTIZED_NORM);
        /* Four times the error of any evaluation in doubles: a prediction's, and three here. */
        double rounding = 4 * (m + 4) * PL_ROUNDOFF * (terms + screen->max_offset),
               bound = unit * displacement * (2 * QUANTIZED_NORM + displacement) + rounding;
        candidate_set candidates = find_candidates(
            screen, screen->product.sums + i * screen->product.outputs, unit, 2 * bound);
        classes[i] = candidates.index_sum;
        if (candidates.count == 1)
            continue;
        evaluated += candidates.count;
        if (evaluated * CANDIDATE_COST > x.rows * screen->layer.outputs ||
            !compare_candidates(screen, pl_slice_rows(x, i, 1), candidates.threshold, 2 * rounding,
                                &classes[i]))
            return false;
    }
    return true;
}

static bool repays_screen(const pl_block *block, size_t k)
{
    return block->x.rows == PL_CLASSIFIED_ROWS && block->x.columns >= MIN_SCREENED_INPUTS &&
           k >= MIN_SCREENED_OUTPUTS && pl_get_kernel()->lanes > 2; /* see dot_int16 */
}

purelin_status pl_classify_rows(const pl_block_layer *layer, const pl_block *block,
                                pl_sum_state *state, size_t *classes, purelin_error *error)
{
    size_t k = layer->outputs;
    bool is_dense = !pl_has_sparse_inputs(block);
    if (is_dense && !state->cache && repays_screen(block, k) &&
        !(state->cache = make_screen(layer, block, state)))
        return PL_NO_MEMORY(error);
    class_screen *screen = state->cache;
    if (is_dense && screen && screen->excess_failures < MAX_EXCESS_FAILURES) {
        bool succeeded = screen_rows(screen, block->x, classes);
        screen->excess_failures += succeeded ? -1 : 1;
        if (succeeded)
            return PURELIN_OK;
    }
    double *outputs = pl_buffer_reserve(&state->work, block->x.rows, k, 0);
    purelin_status status =
        outputs ? pl_multiply_block(layer, block, false, &state->workspace, outputs, error)
                : PL_NO_MEMORY(error);
    for (size_t i = 0; !status && i < block->x.rows; i++)
        classes[i] = (size_t)pl_choose_class(outputs + i * k, k);
    return status;
}
