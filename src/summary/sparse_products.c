/* X'X, X'Y and the column sums of sparse rows, in r^2 / 2 products for a row of r nonzeros.
 *
 * The rows are packed a tile at a time. The dense inputs and Y are shifted into a row-major panel,
 * which the dense kernel multiplies by itself. Each other nonzero adds a multiple of its row of the
 * panel to its column's sums. The nonzeros are multiplied among themselves by Gustavson's method:
 * the tile is transposed, and each column of X'X is summed in an accumulator that stays in cache.
 * A class label is one more nonzero of its row, in column m + class. */
#include "summary/sparse_products.h"

#include "runtime/threads.h"
#include "util/matrix.h"
#include "util/norm.h"

/* Above this fraction of nonzeros, a column's dense products are faster. */
constexpr double MAX_DENSITY = 0.25;
/* With at most this fraction of the weight on its nonzeros, centering an unshifted column at most
 * halves its sum of squares (by the Cauchy-Schwarz inequality). */
constexpr double MAX_WEIGHT_FRACTION = 0.5;
constexpr size_t MIN_TILE_CELLS = 1 << 15; /* in the L2 cache */
constexpr size_t ENTRIES_PER_CELL = 4;     /* a tile makes one pass over the Gram matrix */
constexpr size_t MIN_TILE_ROWS = 1024;     /* for the dense kernel's speed */
constexpr size_t MAX_PANEL_ROWS = 32768;   /* for its accuracy, in one call */
constexpr size_t CACHE_LINE = 64;
constexpr size_t PREFETCH_DISTANCE = 12;  /* in rows */
constexpr size_t COLUMNS_PER_ITEM = 32;   /* that a thread claims at a time */
constexpr double FLOPS_PER_NONZERO = 500; /* the time to multiply it by its row */

bool pl_find_dense_columns(const pl_block *block, size_t m, pl_buffer *storage,
                           pl_dense_columns *dense)
{
    double *weights = pl_buffer_reserve(storage, 2, m, 0);
    if (!weights)
        return false;
    memset(weights, 0, 2 * m * sizeof *weights);
    uint32_t *counts = (uint32_t *)(weights + m), *inputs = counts + m, count = 0;
    pl_sparse_rows rows = block->sparse;
    for (size_t p = rows.offsets[0]; p < rows.offsets[rows.rows]; p++)
        counts[rows.columns[p]]++;
    for (size_t i = 0; block->weights && i < rows.rows; i++)
        for (size_t p = rows.offsets[i]; p < rows.offsets[i + 1]; p++)
            weights[rows.columns[p]] += block->weights[i];
    for (uint32_t j = 0; j < m; j++)
        if (counts[j] > MAX_DENSITY * (double)rows.rows ||
            weights[j] > MAX_WEIGHT_FRACTION * block->weight.high)
            inputs[count++] = j;
    uint32_t *indices = counts;
    size_t other_nonzeros = 0;
    for (uint32_t j = 0, next = 0; j < m; j++) {
        bool is_dense = next < count && inputs[next] == j;
        other_nonzeros += is_dense ? 0 : counts[j];
        indices[j] = is_dense ? next++ : count;
    }
    *dense = (pl_dense_columns){m, count, inputs, indices, other_nonzeros};
    return true;
}

/* Nanoseconds for one row of `dense` dense inputs and `sparse` other nonzeros, as measured with
 * AVX2. Only their ratios matter. */
static double estimate_row_time(double dense, double sparse)
{
    constexpr double DENSE_PRODUCT = 0.045;
    constexpr double DENSE_CELL = 0.7;
    constexpr double MIXED_PRODUCT = 0.15;
    constexpr double SPARSE_PRODUCT = 0.9;
    constexpr double SPARSE_NONZERO = 8;
    return dense * (dense / 2 * DENSE_PRODUCT + DENSE_CELL) +
           sparse * (sparse / 2 * SPARSE_PRODUCT + SPARSE_NONZERO + dense * MIXED_PRODUCT);
}

bool pl_is_dense_faster(const pl_block *block, size_t m, pl_buffer *storage)
{
    constexpr double PACKING_ROW = 20; /* on the same scale */
    constexpr double PACKING_NONZERO = 3;
    double rows = (double)block->sparse.rows,
           nonzeros = (double)pl_count_nonzeros(block->sparse) / rows,
           budget = estimate_row_time((double)m, 0) - PACKING_ROW - PACKING_NONZERO * nonzeros;
    pl_dense_columns dense;
    return budget <= 0 ||
           (budget <= estimate_row_time(0, nonzeros) &&
            pl_find_dense_columns(block, m, storage, &dense) &&
            budget <= estimate_row_time((double)dense.count, (double)dense.other_nonzeros / rows));
}

/* A value times the square root of its row's weight. */
typedef struct [[gnu::packed]] {
    double value;
    uint32_t column;
} nonzero;

/* The nonzeros of a row, from its first to one of the transposed column. */
typedef struct {
    uint32_t first, last;
} row_prefix;

typedef struct {
    const pl_sparse_products *job;
    size_t m, k;
    size_t first_row, row_count;
    size_t width;         /* of the panel: the dense inputs, Y, a 1, and padding */
    double *panel;        /* [row_count][width] */
    double *zero_row;     /* [width]: the dense inputs of a row of zeros, shifted */
    double *panel_sums;   /* [m][width]: partial sums of each sparse input times the panel */
    double *panel_gram;   /* as in pl_products, then Y's sums of squares and sums */
    double *accumulators; /* [threads][accumulator_stride] */
    size_t panel_stride, accumulator_stride;
    nonzero *nonzeros;
    uint32_t *row_starts;    /* [row_count + 1]: of the nonzeros */
    row_prefix *prefixes;    /* by column */
    uint32_t *starts, *ends; /* [m]: of each column's prefixes */
} tile;

/* The entry (i, j) of X'X. */
static double *get_entry(const pl_products *products, size_t i, size_t j)
{
    return products->gram + pl_max(i, j) * products->stride + pl_min(i, j);
}

static void flush_panel_sums(const tile *rows, size_t j)
{
    const pl_products *products = &rows->job->products;
    pl_dense_columns dense = rows->job->dense;
    double *sums = rows->panel_sums + j * rows->width;
    for (size_t i = 0; i < dense.count; i++)
        *get_entry(products, dense.inputs[i], j) += sums[i];
    for (size_t c = 0; c < products->y.columns; c++)
        *get_entry(products, j, rows->m + c) += sums[dense.count + c];
    *get_entry(products, j, rows->m + rows->k) += sums[dense.count + products->y.columns];
    memset(sums, 0, rows->width * sizeof *sums);
}

/* Fills the panel and the nonzeros, and counts each input's nonzeros in `ends`. */
PL_VECTORIZED static void pack_tile(const tile *rows)
{
    const pl_sparse_products *job = rows->job;
    const purelin_matrix y = job->products.y;
    const pl_sparse_rows input = job->rows;
    const double *shift = job->products.shift, *weights = job->products.weights;
    const uint32_t *dense_indices = job->dense.indices;
    size_t dense_count = job->dense.count, width = rows->width;
    nonzero *nonzeros = rows->nonzeros;
    uint32_t *counts = memset(rows->ends, 0, rows->m * sizeof *counts),
             next = rows->row_starts[0] = 0;
    for (size_t row = 0; row < rows->row_count; rows->row_starts[++row] = next) {
        size_t i = rows->first_row + row;
        double root = weights ? sqrt(weights[i]) : 1, *dense = rows->panel + row * width;
        for (size_t j = 0; j < width; j += PL_SUM_LANES)
            memcpy(dense + j, rows->zero_row + j, PL_SUM_LANES * sizeof *dense);
        if (root == 0)
            continue;
        if (job->labels.classes)
            nonzeros[next++] =
                (nonzero){root, (uint32_t)(rows->m + (size_t)job->labels.classes[i])};
        for (size_t p = input.offsets[i], end = input.offsets[i + 1]; p < end; p++) {
            uint32_t j = input.columns[p], index = dense_indices[j];
            double value = input.values[p];
            dense[index] = value - shift[j]; /* both stores are made, which saves a branch */
            nonzeros[next] = (nonzero){value * root, j};
            next += index == dense_count;
            counts[j]++;
        }
        for (size_t c = 0; c < y.columns; c++)
            dense[dense_count + c] =
                pl_load_double(pl_element_address(&y, i, c), y.type) - shift[rows->m + c];
        dense[dense_count + y.columns] = 1;
    }
}

/* Lists the prefixes by column, and multiplies the nonzeros by the panel. */
PL_VECTORIZED static void transpose_tile(const tile *rows)
{
    constexpr size_t LINE_PREFIXES = CACHE_LINE / sizeof(row_prefix);
    pl_dense_columns dense = rows->job->dense;
    uint32_t *ends = rows->ends, start = 0, label_count = rows->job->labels.classes != nullptr;
    for (size_t j = 0; j < rows->m; j++) {
        uint32_t count = dense.indices[j] == dense.count ? ends[j] : 0;
        rows->starts[j] = ends[j] = start;
        start += count;
    }
    const double *weights = rows->job->products.weights;
    const nonzero *nonzeros = rows->nonzeros;
    row_prefix *prefixes = rows->prefixes;
    double *panel_sums = rows->panel_sums;
    for (size_t row = 0, width = rows->width; row < rows->row_count; row++) {
        const double *panel_row = rows->panel + row * width;
        double root = weights ? sqrt(weights[rows->first_row + row]) : 1;
        uint32_t first = rows->row_starts[row], row_end = rows->row_starts[row + 1];
        for (uint32_t p = first + label_count; p < row_end; p++) {
            uint32_t j = nonzeros[p].column, end = ends[j]++;
            __builtin_prefetch(prefixes + end + LINE_PREFIXES, 1);
            prefixes[end] = (row_prefix){first, p};
            pl_add_scaled_row(panel_sums + j * width, panel_row, nonzeros[p].value * root, width);
            if ((end + 1) % PL_MAX_ADDENDS == 0)
                flush_panel_sums(rows, j);
        }
    }
    for (size_t j = 0; j < rows->m; j++)
        if (ends[j] > rows->starts[j])
            flush_panel_sums(rows, j);
}

/* Every load precedes the stores, so a repeated index adds its product once. That lets a prefix end
 * without a branch on its length. */
static inline void add_products(const nonzero *nonzeros, const size_t indices[4], double factor,
                                double *accumulator)
{
    uint32_t columns[4];
    double sums[4];
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        columns[i] = nonzeros[indices[i]].column;
        sums[i] = accumulator[columns[i]] + factor * nonzeros[indices[i]].value;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        accumulator[columns[i]] = sums[i];
}

/* Adds the products of column j's prefixes from `first` to `end`. Leaves the accumulator zero. */
static inline void multiply_prefixes(const tile *rows, size_t j, size_t first, size_t end,
                                     double *accumulator)
{
    const nonzero *nonzeros = rows->nonzeros;
    const row_prefix *prefixes = rows->prefixes;
    const pl_products *products = &rows->job->products;
    double *column = get_entry(products, 0, j);
    for (size_t i = first; i < end; i++) {
        row_prefix later = prefixes[i + PREFETCH_DISTANCE];
        const char *start = (const char *)(nonzeros + later.first),
                   *stop = (const char *)(nonzeros + later.last + 1) - 1;
        __builtin_prefetch(start);
        __builtin_prefetch(stop);
        __builtin_prefetch(start + (stop - start) / 2);
        __builtin_prefetch(column + pl_min((i - first) * CACHE_LINE / sizeof *column, j), 1, 2);
        size_t p = prefixes[i].first, last = prefixes[i].last;
        double factor = nonzeros[last].value;
        for (; p + 3 < last; p += 4)
            add_products(nonzeros, (size_t[]){p, p + 1, p + 2, p + 3}, factor, accumulator);
        add_products(nonzeros, (size_t[]){p, pl_min(p + 1, last), pl_min(p + 2, last), last},
                     factor, accumulator);
    }
#pragma omp simd
    for (size_t i = 0; i <= j; i++) {
        column[i] += accumulator[i];
        accumulator[i] = 0;
    }
    for (size_t i = first; rows->job->labels.classes && i < end; i++) {
        size_t output = nonzeros[prefixes[i].first].column;
        *get_entry(products, j, output) += accumulator[output];
        accumulator[output] = 0;
    }
}

PL_VECTORIZED static void multiply_columns(void *context, size_t item, size_t thread)
{
    const tile *rows = context;
    if (!pl_poll_progress(rows->job->products.progress))
        return;
    for (size_t j = item * COLUMNS_PER_ITEM; j < pl_min((item + 1) * COLUMNS_PER_ITEM, rows->m);
         j++) {
        size_t end = rows->ends[j], count = end - rows->starts[j],
               step =
                   pl_ceil_div(count, pl_max(count / PL_MAX_ADDENDS, 1)); /* no short remainder */
        for (size_t first = rows->starts[j]; first < end; first += step)
            multiply_prefixes(rows, j, first, pl_min(first + step, end),
                              rows->accumulators + thread * rows->accumulator_stride);
    }
}

static size_t get_panel_gram_size(const tile *rows)
{
    return (rows->job->dense.count + rows->k + 1) * rows->panel_stride + 2 * rows->k;
}

/* Adds the products among the columns of the panel, for `count` of its rows from `first` on. */
static purelin_status multiply_panel(const tile *rows, size_t first, size_t count, pl_buffer *work,
                                     purelin_error *error)
{
    const pl_products *total = &rows->job->products;
    pl_dense_columns dense = rows->job->dense;
    pl_class_labels labels = rows->job->labels;
    size_t k = rows->k, size = get_panel_gram_size(rows), row = rows->first_row + first;
    double *gram = memset(rows->panel_gram, 0, size * sizeof *gram),
           *panel = rows->panel + first * rows->width;
    pl_products part = {
        .x = pl_row_major(panel, count, dense.count, rows->width),
        .y = pl_row_major(panel + dense.count, count, total->y.columns, rows->width),
        .weights = total->weights ? total->weights + row : nullptr,
        .gram = gram,
        .stride = rows->panel_stride,
        .y_sums = gram + size - k,
        .y_squares = gram + size - 2 * k,
        .threads =
            pl_threads_for_shared_data((double)(count * dense.count * rows->width), total->threads),
        .progress = total->progress};
    purelin_status status =
        labels.classes ? pl_form_class_products(&part, (pl_class_labels){labels.classes + row, k},
                                                PL_BACKEND_FLOAT64, work, error)
                       : pl_form_products(&part, PL_BACKEND_FLOAT64, work, error);
    for (size_t j = 0; j <= dense.count + k; j++) {
        double *column =
            get_entry(total, 0, j < dense.count ? dense.inputs[j] : rows->m + j - dense.count);
        for (size_t i = 0; i < pl_min(j + 1, dense.count); i++)
            column[dense.inputs[i]] += gram[j * part.stride + i];
    }
    for (size_t c = 0; c < k; c++) {
        total->y_sums[c] += part.y_sums[c];
        total->y_squares[c] += part.y_squares[c];
    }
    return status;
}

static purelin_status add_tile(tile *rows, pl_buffer *work, purelin_error *error)
{
    pack_tile(rows);
    transpose_tile(rows);
    size_t count = rows->row_starts[rows->row_count];
    pl_parallel_for_dynamic(
        multiply_columns, rows, pl_ceil_div(rows->m, COLUMNS_PER_ITEM),
        pl_threads_for_shared_data((double)count * FLOPS_PER_NONZERO, rows->job->products.threads));
    purelin_status status =
        pl_poll_progress(rows->job->products.progress) ? PURELIN_OK : PL_CANCELLED(error);
    for (size_t first = 0; !status && first < rows->row_count; first += MAX_PANEL_ROWS)
        status = multiply_panel(rows, first, pl_min(MAX_PANEL_ROWS, rows->row_count - first), work,
                                error);
    return status;
}

/* Allocates for tiles of `row_count` rows. False if that fails. */
static bool allocate_tile(tile *rows, size_t row_count, pl_buffer *storage)
{
    pl_sparse_rows input = rows->job->rows;
    size_t m = rows->m, count = 0;
    for (size_t first = 0; first < input.rows; first += row_count)
        count = pl_max(count, pl_count_nonzeros(pl_slice_sparse_rows(
                                  input, first, pl_min(row_count, input.rows - first))));
    enum { ZERO_ROW, SUMS, ACCUMULATORS, PREFIXES, GRAM, PANEL, RANGES, NONZEROS, PART_COUNT };
    size_t sizes[] = {[ZERO_ROW] = rows->width,
                      [SUMS] = m * rows->width,
                      [ACCUMULATORS] = rows->job->products.threads * rows->accumulator_stride,
                      [PREFIXES] = count + PREFETCH_DISTANCE,
                      [GRAM] = get_panel_gram_size(rows),
                      [PANEL] = row_count * rows->width,
                      [RANGES] = m + row_count / 2 + 1,
                      [NONZEROS] = (count + row_count + 1) * sizeof(nonzero) / sizeof(double) + 1},
           offsets[PART_COUNT + 1] = {};
    for (size_t part = 0; part < PART_COUNT; part++)
        offsets[part + 1] = offsets[part] + pl_round_up(sizes[part], PL_PAD);
    double *data = pl_buffer_reserve(storage, offsets[PART_COUNT], 1, 0);
    if (!data)
        return false;
    memset(data, 0, offsets[GRAM] * sizeof *data);
    rows->zero_row = data + offsets[ZERO_ROW];
    rows->panel_sums = data + offsets[SUMS];
    rows->accumulators = data + offsets[ACCUMULATORS];
    rows->prefixes = (row_prefix *)(data + offsets[PREFIXES]);
    rows->panel_gram = data + offsets[GRAM];
    rows->panel = data + offsets[PANEL];
    rows->starts = (uint32_t *)(data + offsets[RANGES]);
    rows->ends = rows->starts + m;
    rows->row_starts = rows->ends + m;
    rows->nonzeros = (nonzero *)(data + offsets[NONZEROS]);
    return true;
}

purelin_status pl_form_sparse_products(const pl_sparse_products *job, pl_buffer *storage,
                                       pl_buffer *work, purelin_error *error)
{
    pl_dense_columns dense = job->dense;
    size_t m = dense.m, targets = job->products.y.columns, k = targets + job->labels.count,
           total = job->rows.rows;
    tile rows = {job,
                 m,
                 k,
                 .width = pl_round_up(dense.count + targets + 1, PL_SUM_LANES),
                 .panel_stride = dense.count ? pl_round_up(dense.count, PL_PAD) | PL_PAD : 0,
                 .accumulator_stride = pl_round_up(m + k, PL_PAD)};
    size_t tile_cells = pl_max(m * (m / 2 + k) / ENTRIES_PER_CELL, MIN_TILE_CELLS),
           tile_count = pl_clamp((pl_count_nonzeros(job->rows) + total * rows.width) / tile_cells,
                                 1, pl_ceil_div(total, MIN_TILE_ROWS)),
           step = pl_ceil_div(total, tile_count);
    if (!allocate_tile(&rows, step, storage))
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < dense.count; i++)
        rows.zero_row[i] = -job->products.shift[dense.inputs[i]];
    purelin_status status = PURELIN_OK;
    for (; !status && rows.first_row < total; rows.first_row += step) {
        rows.row_count = pl_min(step, total - rows.first_row);
        status = add_tile(&rows, work, error);
    }
    return status;
}
