/* Centering is implicit, which keeps the rows sparse but cancels digits where a mean exceeds its
 * standard deviation. Such a column is nearly full, so it is shifted explicitly. */
#include "solve/iterative/design.h"

#include "runtime/threads.h"
#include "util/norm.h"

/* A column is shifted if its mean is more than this share of its sum of squares. */
constexpr double MAX_MEAN_SHARE = 0.9;

/* Each shift gains as many digits as a rounded sum has, which is at least 8. */
constexpr size_t MAX_SHIFTS = 5;

/* A column that varies by less than this, relative to its mean, is constant, as in problem.c. */
constexpr double CONSTANT_VARIATION = 4 * PL_ROUNDOFF;

/* With fewer nonzeros for each column, the columns' vectors are a notable part of an iteration. */
constexpr size_t MIN_NONZEROS_PER_COLUMN = 32;

/* A residual of 10^-32 times such a norm can be squared, and two such norms multiplied. */
constexpr double MAX_SQUARE = 1e200;

double pl_estimate_pass_flops(const pl_design *design, size_t width)
{
    constexpr double COLUMN_COST = 150; /* for each output, with an iteration's vector updates */
    double entries = (double)(design->store.nonzeros + design->store.rows);
    return pl_estimate_entry_flops(entries, (double)width) +
           COLUMN_COST * (double)(design->size * width);
}

size_t pl_count_pass_threads(const pl_design *design, size_t width)
{
    /* Each thread clears and adds its own sums, which must not outweigh its share of the rows. */
    size_t max_threads = (design->store.nonzeros + design->store.rows) / (2 * design->size + 1);
    return pl_threads_for(pl_estimate_pass_flops(design, width),
                          pl_clamp(max_threads, 1, design->threads));
}

/* Numbers the columns in order of first occurrence, which puts the frequent ones together. */
static bool drop_empty_columns(pl_design *design)
{
    pl_row_store *store = &design->store;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    uint32_t *numbers = pl_arena_calloc(&arena, store->m, sizeof *numbers), /* from 1 */
        *columns = pl_arena_calloc(&store->arena, store->nonzeros, sizeof *columns), count = 0;
    design->inputs = pl_arena_calloc(&store->arena, store->m + 1, sizeof *design->inputs);
    if (arena.failed || store->arena.failed)
        return false;
    for (pl_row_block *block = store->blocks; block < store->blocks + store->block_count; block++) {
        size_t nonzeros = pl_count_nonzeros(block->x);
        for (size_t p = 0; p < nonzeros; p++) {
            uint32_t input = design->inputs[count] = block->x.columns[p], number = numbers[input];
            count += !number;
            numbers[input] = number = number ? number : count;
            columns[p] = number - 1;
        }
        block->x.columns = columns;
        columns += nonzeros;
    }
    design->size = count;
    return true;
}

/* ---- Inputs ---- */

typedef struct {
    double sum, square, magnitude; /* the last is unweighted, and shows an underflow of `square` */
} column_sums;

typedef struct {
    const pl_design *design;
    column_sums *sums; /* [threads][size] */
    size_t threads;
} column_pass;

static void sum_columns(void *context, size_t thread, size_t)
{
    const column_pass *pass = context;
    const pl_row_store *store = &pass->design->store;
    column_sums *sums = pass->sums + thread * pass->design->size;
    memset(sums, 0, pass->design->size * sizeof *sums);
    for (const pl_row_block *block = store->blocks; block < store->blocks + store->block_count;
         block++) {
        pl_sparse_rows x = block->x;
        size_t end = pl_get_first_row(block, thread + 1, pass->threads);
        for (size_t i = pl_get_first_row(block, thread, pass->threads); i < end; i++) {
            double weight = pl_get_row_weight(block, i);
            for (size_t p = x.offsets[i]; p < x.offsets[i + 1]; p++) {
                column_sums *column = &sums[x.columns[p]];
                double value = x.values[p];
                column->sum += weight * value;
                column->square += weight * value * value;
                column->magnitude += fabs(value);
            }
        }
    }
}

static purelin_status check_square(double square, bool is_zero, const char *name,
                                   purelin_error *error)
{
    if (is_zero || (square > 1 / MAX_SQUARE && square < MAX_SQUARE))
        return PURELIN_OK;
    return PL_FAIL(error, PURELIN_UNSOLVED,
                   "the squares of '%s' are too %s for the solver cg; rescale it",
                   pl_make_name_excerpt(name).text, square < 1 ? "small" : "large");
}

static bool is_constant(double square, double shift, double weight)
{
    /* Doubles in the range of int64 may be exact integers. */
    double variation = fabs(shift) >= 0x1p53 && fabs(shift) <= 0x1p64 ? PL_ROUNDOFF * PL_ROUNDOFF
                                                                      : CONSTANT_VARIATION;
    return sqrt(square / weight) <= variation * fabs(shift);
}

/* Sets the means and the squares, and lists the columns that need a shift. */
static purelin_status measure_columns(pl_design *design, column_pass *pass,
                                      const purelin_report *report, uint32_t *offset_columns,
                                      size_t *offset_count, purelin_error *error)
{
    pl_parallel_for_dynamic(sum_columns, pass, pass->threads, pass->threads);
    double weight = design->store.weight.high;
    design->max_square = 0;
    *offset_count = 0;
    for (size_t j = 0; j < design->size; j++) {
        column_sums total = pass->sums[j];
        for (size_t thread = 1; thread < pass->threads; thread++) {
            column_sums part = pass->sums[thread * design->size + j];
            total = (column_sums){total.sum + part.sum, total.square + part.square,
                                  total.magnitude + part.magnitude};
        }
        double shift = design->shifts[j].high;
        bool constant =
            shift == 0 ? total.magnitude == 0 : is_constant(total.square, shift, weight);
        purelin_status status = check_square(total.square, constant,
                                             report->inputs[pl_get_input_index(design, j)], error);
        if (status)
            return status;
        double mean = design->means[j] = design->has_bias ? total.sum / weight : 0;
        design->squares[j] = constant ? 0 : pl_fmax(total.square - mean * total.sum, 0);
        design->max_square = pl_fmax(design->squares[j], design->max_square);
        if (!constant && mean * total.sum > MAX_MEAN_SHARE * total.square)
            offset_columns[(*offset_count)++] = (uint32_t)j;
    }
    return PURELIN_OK;
}

/* `cells` is zero on entry and on return. */
static pl_sparse_rows shift_rows(pl_design *design, pl_sparse_rows x, const uint32_t *columns,
                                 size_t count, const bool *is_shifted, pl_dd *cells)
{
    size_t capacity = 2 * count * x.rows;
    for (size_t p = 0; p < pl_count_nonzeros(x); p++)
        capacity += !is_shifted[x.columns[p]];
    pl_row_builder builder = pl_allocate_rows(&design->store.arena, x.rows, capacity);
    for (size_t i = 0; builder.values && i < x.rows; i++) {
        for (size_t p = x.offsets[i]; p < x.offsets[i + 1]; p++)
            if (is_shifted[x.columns[p]])
                cells[x.columns[p]] = pl_dd_add(cells[x.columns[p]], pl_dd_of(x.values[p]));
            else
                pl_append_entry(&builder, x.columns[p], x.values[p]);
        for (const uint32_t *j = columns; j < columns + count; j++) {
            pl_dd value = pl_dd_subtract(cells[*j], pl_dd_of(design->means[*j]));
            pl_append_entry(&builder, *j, value.high);
            pl_append_entry(&builder, *j, value.low);
            cells[*j] = pl_dd_of(0);
        }
        pl_end_row(&builder);
    }
    return pl_get_built_rows(&builder);
}

static bool shift_columns(pl_design *design, const uint32_t *columns, size_t count)
{
    pl_row_store *store = &design->store;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    bool *is_shifted = pl_arena_calloc(&arena, design->size, sizeof *is_shifted);
    pl_dd *cells = pl_arena_calloc(&arena, design->size, sizeof *cells);
    if (arena.failed)
        return false;
    for (const uint32_t *j = columns; j < columns + count; j++) {
        is_shifted[*j] = true;
        design->shifts[*j] = pl_dd_add(design->shifts[*j], pl_dd_of(design->means[*j]));
    }
    store->nonzeros = 0;
    for (pl_row_block *block = store->blocks; block < store->blocks + store->block_count; block++) {
        block->x = shift_rows(design, block->x, columns, count, is_shifted, cells);
        store->nonzeros += pl_count_nonzeros(block->x);
    }
    return !store->arena.failed;
}

static purelin_status center_inputs(pl_design *design, const purelin_report *report,
                                    purelin_error *error)
{
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    column_pass pass = {design, .threads = pl_count_pass_threads(design, 1)};
    pass.sums = (column_sums *)pl_arena_doubles(&arena, pass.threads * design->size,
                                                sizeof(column_sums) / sizeof(double));
    uint32_t *offset_columns = pl_arena_calloc(&arena, design->size, sizeof *offset_columns);
    if (arena.failed)
        return PL_NO_MEMORY(error);
    for (size_t shifts = 0, count = 0;; shifts++) {
        purelin_status status =
            measure_columns(design, &pass, report, offset_columns, &count, error);
        if (status || !count || shifts == MAX_SHIFTS)
            return status;
        if (!shift_columns(design, offset_columns, count))
            return PL_NO_MEMORY(error);
    }
}

/* ---- Targets ---- */

/* An output is +1 on the weight of its class, and -1 on the rest. */
static void measure_classes(pl_design *design)
{
    const pl_row_store *store = &design->store;
    pl_dd *weights = design->target_means;
    for (const pl_row_block *block = store->blocks; block < store->blocks + store->block_count;
         block++)
        for (size_t i = 0; i < block->x.rows; i++)
            if (block->targets[i] >= 0) {
                pl_dd *weight = &weights[(size_t)block->targets[i]];
                *weight = pl_dd_add(*weight, pl_dd_of(pl_get_row_weight(block, i)));
            }
    for (size_t c = 0; c < store->k; c++) {
        pl_dd share = pl_dd_divide(weights[c], store->weight),
              rest = pl_dd_subtract(pl_dd_of(1), share);
        design->target_means[c] = design->has_bias ? pl_dd_subtract(share, rest) : pl_dd_of(0);
        design->target_squares[c] =
            store->weight.high * (design->has_bias ? 4 * share.high * rest.high : 1);
    }
}

/* Sums the deviations of each target from its current mean, and corrects that. */
static void measure_deviations(pl_design *design, column_sums *sums)
{
    const pl_row_store *store = &design->store;
    size_t k = store->k;
    pl_dd *means = design->target_means;
    memset(sums, 0, k * sizeof *sums);
    for (const pl_row_block *block = store->blocks; block < store->blocks + store->block_count;
         block++)
        for (size_t i = 0; i < block->x.rows; i++)
            for (size_t c = 0; c < k; c++) {
                double weight = pl_get_row_weight(block, i),
                       deviation = block->targets[i * k + c] - means[c].high - means[c].low;
                sums[c].sum += weight * deviation;
                sums[c].square += weight * deviation * deviation;
                sums[c].magnitude += fabs(deviation);
            }
    for (size_t c = 0; c < k; c++) {
        double change = design->has_bias ? sums[c].sum / store->weight.high : 0;
        means[c] = pl_dd_add(means[c], pl_dd_of(change));
        design->target_squares[c] = sums[c].square - change * sums[c].sum;
    }
}

static purelin_status measure_targets(pl_design *design, const purelin_report *report,
                                      purelin_error *error)
{
    pl_row_store *store = &design->store;
    column_sums *sums = pl_arena_calloc(&store->arena, store->k, sizeof *sums);
    if (!sums)
        return PL_NO_MEMORY(error);
    /* From its first value, a constant target's deviations are exactly 0. */
    for (size_t c = 0; design->has_bias && c < store->k; c++)
        design->target_means[c] = pl_dd_of(store->blocks->targets[c]);
    measure_deviations(design, sums);
    if (design->has_bias)
        measure_deviations(design, sums);
    purelin_status status = PURELIN_OK;
    for (size_t c = 0; !status && c < store->k; c++)
        status = check_square(design->target_squares[c], sums[c].magnitude == 0, report->outputs[c],
                              error);
    return status;
}

purelin_status pl_prepare_design(pl_design *design, const purelin_report *report,
                                 purelin_error *error)
{
    pl_row_store *store = &design->store;
    design->size = store->m;
    if (store->nonzeros < MIN_NONZEROS_PER_COLUMN * store->m && !drop_empty_columns(design))
        return PL_NO_MEMORY(error);
    design->shifts = pl_arena_calloc(&store->arena, design->size, sizeof(pl_dd));
    design->means = pl_arena_doubles(&store->arena, design->size, 1);
    design->squares = pl_arena_doubles(&store->arena, design->size, 1);
    design->target_means = pl_arena_calloc(&store->arena, store->k, sizeof(pl_dd));
    design->target_squares = pl_arena_doubles(&store->arena, store->k, 1);
    if (store->arena.failed)
        return PL_NO_MEMORY(error);
    purelin_status status = center_inputs(design, report, error);
    if (!status && store->has_classes)
        measure_classes(design);
    return status || store->has_classes ? status : measure_targets(design, report, error);
}
