/* Sums by level, and products in double-double. Columns lie along the lanes.
 *
 * A sum of products that starts at an offset above twice its magnitude changes by an exact
 * difference at each step, so one fused multiply-add finds the step's rounding error. That takes 6
 * operations for each product, where two-sum takes 12. */
#include "kernel/scatter.h"

#include "kernel/internal.h"

/* A plain sum of so few terms is within PL_ROUNDING. */
constexpr double MAX_PLAIN_TERMS = 32;
enum { TILE = 4 }; /* independent sums, which hide the latency of an addition */

ALWAYS_INLINE dd_vector load_record(const double *record, size_t width)
{
    return (dd_vector){load(record), load(record + width)};
}

ALWAYS_INLINE void store_record(double *record, size_t width, dd_vector value)
{
    store(record, value.high);
    store(record + width, value.low);
}

/* Renormalizing keeps the error of a long sum at 2^-106 of the sum for each term. */
ALWAYS_INLINE void add_to_record(double *record, size_t width, dd_vector term, bool is_exact)
{
    dd_vector sum = two_sum(load(record), term.high);
    sum.low = load(record + width) + (is_exact ? sum.low + term.low : sum.low);
    vector high = sum.high + sum.low;
    store_record(record, width, is_exact ? (dd_vector){high, sum.low - (high - sum.high)} : sum);
}

ALWAYS_INLINE dd_vector multiply_exactly(dd_vector a, dd_vector b)
{
    vector product = a.high * b.high, error = fma_vector(a.high, b.high, -product);
    return (dd_vector){product, multiply_add(a.low, b.high, multiply_add(a.high, b.low, error))};
}

ALWAYS_INLINE void shift_rows(pl_scatter job, bool is_exact)
{
    size_t width = job.width;
    for (size_t i = 0; i < job.rows; i++)
        for (size_t j = 0, index = 2 * width * i; j < width; j += LANES, index += LANES) {
            dd_vector value = two_sum(load(job.values + index), -load(job.shift + j));
            if (is_exact) {
                vector scale = load(job.scale + j);
                value = two_sum(
                    value.high * scale,
                    (job.has_low ? value.low + load(job.values + index + width) : value.low) *
                        scale);
                store_record(job.values + index, width, value);
            } else {
                store(job.values + index, value.high);
            }
            if (job.weights && is_exact)
                store_record(job.weighted + index, width,
                             multiply_exactly(value, (dd_vector){broadcast(job.weights[i]), {}}));
            else if (job.weights)
                store(job.weighted + index, value.high * job.weights[i]);
        }
}

/* The low half sums a few rows of weight 1 in plain doubles, and its first entry counts them. */
ALWAYS_INLINE void add_plain_row(double *record, size_t width, const double *row)
{
    double count = record[width] + 1;
    UNROLLED_FOR (size_t j = 0; j < width; j += LANES)
        store(record + width + j, load(record + width + j) + load(row + j));
    for (size_t j = 0; __builtin_expect(count >= MAX_PLAIN_TERMS, false) && j < width; j += LANES)
        store_record(record + j, width, two_sum(load(record + j), load(record + width + j)));
}

ALWAYS_INLINE void add_to_levels(pl_scatter job, size_t width, bool is_exact, bool is_plain)
{
    for (size_t f = 0; f < job.factor_count; f++) {
        const uint32_t *codes = job.codes + f * job.code_stride;
        double *sums = job.sums[f];
        for (size_t i = 0; i < job.rows; i++) {
            double *record = sums + 2 * width * codes[i];
            const double *later = sums + 2 * width * codes[i + PL_CODE_LOOKAHEAD],
                         *row = job.weighted + 2 * width * i;
            if (is_plain)
                add_plain_row(record, width, row);
            UNROLLED_FOR (size_t j = 0; j < (is_plain ? 0 : width); j += LANES) {
                __builtin_prefetch(later + 2 * j, 1);
                add_to_record(record + j, width, load_record(row + j, width), is_exact);
            }
        }
    }
}

ALWAYS_INLINE void scatter(pl_scatter job, bool is_exact, bool is_plain)
{
    shift_rows(job, is_exact);
    UNROLLED_FOR (size_t width = LANES; width <= 4 * LANES; width += LANES)
        if (job.width == width)
            add_to_levels(job, width, is_exact, is_plain);
    if (job.width > 4 * LANES)
        add_to_levels(job, job.width, is_exact, is_plain);
}

void scatter_rows(const pl_scatter *job)
{
    if (job->is_exact)
        scatter(*job, true, false);
    else if (job->weights)
        scatter(*job, false, false);
    else
        scatter(*job, false, true);
}

ALWAYS_INLINE dd_vector add_product(dd_vector sum, dd_vector a, dd_vector b)
{
    dd_vector product = multiply_exactly(a, b), next = two_sum(sum.high, product.high);
    return (dd_vector){next.high, sum.low + (next.low + product.low)};
}

/* The same, where sum.high includes the offset. */
ALWAYS_INLINE dd_vector add_offset_product(dd_vector sum, dd_vector a, dd_vector b)
{
    vector high = fma_vector(a.high, b.high, sum.high),
           error = fma_vector(a.high, b.high, sum.high - high);
    return (dd_vector){high,
                       sum.low + multiply_add(a.low, b.high, multiply_add(a.high, b.low, error))};
}

/* Records i to i + count, or with a `count` of 0 the squares, at the columns from j on. */
ALWAYS_INLINE void add_tile(pl_exact_products job, size_t i, size_t count, size_t j,
                            bool is_symmetrized)
{
    size_t width = job.width;
    dd_vector sums[TILE] = {};
    vector offsets[TILE] = {};
    UNROLLED_FOR (size_t t = 0; t < (is_symmetrized ? 0 : pl_max(count, 1)); t++)
        sums[t].high = offsets[t] =
            3 * load(job.norms + j) * (count ? broadcast(job.norms[i + t]) : load(job.norms + j));
    for (size_t row = 0; row < job.rows; row++) {
        const double *a = job.a + 2 * width * row,
                     *b = job.b + (is_symmetrized ? 1 : 2) * width * row;
        dd_vector b_j = is_symmetrized ? (dd_vector){load(b + j), {}} : load_record(b + j, width),
                  a_j = load_record(a + j, width);
        UNROLLED_FOR (size_t t = 0; t < pl_max(count, 1); t++) {
            dd_vector a_i =
                count ? (dd_vector){broadcast(a[i + t]), broadcast(a[width + i + t])} : a_j;
            sums[t] = is_symmetrized
                          ? add_product(add_product(sums[t], a_i, b_j), a_j,
                                        count ? (dd_vector){broadcast(b[i + t]), {}} : b_j)
                          : add_offset_product(sums[t], a_i, b_j);
        }
    }
    UNROLLED_FOR (size_t t = 0; t < pl_max(count, 1); t++)
        add_to_record((count ? job.products + 2 * width * (i + t) : job.squares) + j, width,
                      two_sum(sums[t].high - offsets[t], sums[t].low), true);
}

ALWAYS_INLINE void add_tiles(pl_exact_products job, bool is_symmetrized)
{
    for (size_t j = job.first / LANES * LANES; j < job.width; j += LANES) {
        size_t end = pl_min(job.end, j + LANES);
        for (size_t i = job.first; i < end; i += TILE) {
            UNROLLED_FOR (size_t count = 1; count <= TILE; count++)
                if (pl_min(end - i, TILE) == count)
                    add_tile(job, i, count, j, is_symmetrized);
        }
        if (job.squares && j + LANES > job.end)
            add_tile(job, 0, 0, j, is_symmetrized);
    }
}

static void compute_norms(pl_exact_products job)
{
    for (size_t j = 0; j < job.width; j += LANES) {
        vector squares = {};
        for (size_t index = j; index < 2 * job.width * job.rows; index += 2 * job.width)
            squares = multiply_add(load(job.a + index), load(job.b + index), squares);
        UNROLLED_FOR (size_t lane = 0; lane < LANES; lane++)
            job.norms[j + lane] = sqrt(fabs(squares[lane]));
    }
}

void add_exact_products(const pl_exact_products *job)
{
    if (job->is_symmetrized) {
        add_tiles(*job, true);
        return;
    }
    if (!job->has_norms)
        compute_norms(*job);
    add_tiles(*job, false);
}
