/* Right-hand sides and residuals of the level system, reduced to those of S. */
#include "linalg/levels/traversal.h"
#include "util/norm.h"

constexpr size_t LANES = PL_LEVEL_LANES;

enum { ENERGY, SQUARE_NORM, ROUNDING };

bool pl_reserve_level_residual(pl_schur_operator *schur, const pl_level_rhs *rhs, pl_buffer *work,
                               pl_level_residual *result)
{
    size_t width = rhs->width, level_count = schur->eliminated_count + schur->size;
    if (!pl_buffer_reserve(work, level_count + schur->size + 3, width, 0))
        return false;
    double *panel = work->data + level_count * width, *sums = panel + schur->size * width;
    *result = (pl_level_residual){rhs, work->data, panel, sums, sums + width, sums + 2 * width};
    return pl_reserve_schur_width(schur, width);
}

pl_level_rhs pl_make_zero_rhs(const pl_schur_operator *schur, size_t width, pl_arena *arena)
{
    size_t level_count = schur->eliminated_count + schur->size;
    return (pl_level_rhs){width, pl_arena_zeros(arena, level_count, 2 * width),
                          pl_arena_zeros(arena, level_count, width)};
}

/* ---- The right-hand side of S ---- */

/* The partial sums are [size + 1][width], and the last row has the energy. */
PL_VECTORIZED static void add_range_rhs(const void *context, size_t first, size_t end)
{
    pl_traversal job = *(const pl_traversal *)context;
    pl_lanes *sums = (pl_lanes *)pl_get_partial_sums(&job, first);
    size_t stride = job.width / LANES;
    for (size_t row = first; !job.factor && row < end; row++)
        for (size_t group = 0; group < stride; group++) {
            pl_lanes rhs = ((const pl_lanes *)job.result->rhs->rhs)[2 * row * stride + group],
                     value = rhs * job.schur->inverses[row].high;
            sums[job.schur->size * stride + group] += rhs * value;
            pl_scatter_row(&job, row, &value, sums + group, stride);
        }
}

void pl_reduce_level_rhs(const pl_schur_operator *schur, const pl_level_residual *result)
{
    size_t width = result->rhs->width, size = schur->size;
    pl_traverse_tables(
        pl_clear_partial_sums, add_range_rhs,
        (pl_traversal){schur, width, .result = result, .sum_count = (size + 1) * width});
    const double *rhs = result->rhs->rhs + 2 * schur->eliminated_count * width;
    for (size_t j = 0; j <= size; j++)
        for (size_t c = 0; c < width; c++) {
            double sum = 0;
            for (size_t thread = 0; thread < schur->threads; thread++)
                sum += pl_get_thread_sums(schur, thread)[j * width + c];
            if (j < size)
                result->schur_residual[j * width + c] = rhs[2 * j * width + c] - sum;
            else
                result->energy[c] = result->square_norm[c] = sum;
        }
}

/* ---- Residuals ---- */

/* Double-doubles. These functions take pointers, because the ABI of vectors depends on the clone.
 */
typedef struct {
    pl_lanes high, low;
} dd_lanes;

/* sum += a b, rounded once. */
[[gnu::always_inline]] static inline void add_fused(pl_lanes *sum, double a, const pl_lanes *b)
{
    pl_lanes x = *b, y = *sum;
    *sum =
        (pl_lanes){fma(a, x[0], y[0]), fma(a, x[1], y[1]), fma(a, x[2], y[2]), fma(a, x[3], y[3])};
}

/* sum += term, not normalized. */
[[gnu::always_inline]] static inline void add_lanes(dd_lanes *sum, const dd_lanes *term)
{
    pl_lanes high = sum->high + term->high, part = high - sum->high;
    sum->low += ((sum->high - (high - part)) + (term->high - part)) + term->low;
    sum->high = high;
}

/* sum += weight value, not normalized. */
[[gnu::always_inline]] static inline void add_weighted(dd_lanes *sum, pl_dd weight, bool has_low,
                                                       const pl_lanes *value)
{
    dd_lanes term = {weight.high * *value, -(weight.high * *value)};
    add_fused(&term.low, weight.high, value);
    if (has_low)
        term.low += weight.low * *value;
    add_lanes(sum, &term);
}

/* Normalizes the sum, so that the error of many additions grows only linearly. */
[[gnu::always_inline]] static inline void store_sum(pl_lanes *target, size_t stride,
                                                    const dd_lanes *sum)
{
    pl_lanes high = sum->high + sum->low;
    target[PL_HIGH * stride] = high;
    target[PL_LOW * stride] = sum->low - (high - sum->high);
}

/* Solves for a level of the first factor, given the sum over the others. `remainder` is what
 * rounding takes from `value`. */
[[gnu::always_inline]] static inline void solve_first_level(const pl_traversal *job, size_t row,
                                                            size_t group, const dd_lanes *sum,
                                                            pl_lanes *totals, pl_lanes *value,
                                                            pl_lanes *remainder)
{
    size_t stride = job->width / LANES, at = row * stride + group;
    const pl_lanes *rhs = (pl_lanes *)job->result->rhs->rhs + at + row * stride;
    pl_dd diagonal = job->schur->system.diagonal[row];
    double inverse = job->schur->inverses[row].high;
    dd_lanes rest = {rhs[0], rhs[stride]};
    add_lanes(&rest, &(dd_lanes){-sum->high, -sum->low});
    pl_lanes x = (rest.high + rest.low) / diagonal.high;
    add_fused(&rest.high, -diagonal.high, &x);
    pl_lanes residual = rest.high + (rest.low - diagonal.low * x);
    *remainder = residual * inverse;
    totals[ENERGY * stride] += x * rhs[0];
    totals[SQUARE_NORM * stride] += x * diagonal.high * x;
    totals[ROUNDING * stride] += residual * *remainder;
    ((pl_lanes *)job->result->rhs->solution)[at] = *value = x;
    ((pl_lanes *)job->result->residual)[at] = residual;
}

[[gnu::always_inline]] static inline void add_row_residual(const pl_traversal *job, size_t row,
                                                           size_t group, pl_lanes *sums)
{
    size_t f = job->factor, stride = job->width / LANES;
    const pl_lanes *input = (const pl_lanes *)job->input + group;
    dd_lanes sum = {};
    for (size_t g = f + 1; g < job->factor_count; g++) {
        pl_level_table table = job->tables[g];
        const pl_lanes *panel = input + job->starts[g] * stride;
        if (!group) {
            pl_prefetch_columns(job, g, row, panel, stride * sizeof *panel, 1);
            pl_prefetch_columns(job, g, row, sums + job->starts[g] * PL_PLANES * stride,
                                PL_PLANES * stride * sizeof *sums, 2);
        }
        for (size_t e = table.weights.offsets[row], end = table.weights.offsets[row + 1]; e < end;
             e++)
            add_weighted(&sum, pl_get_table_weight(&table, e), table.weights_low,
                         &panel[table.weights.columns[e] * stride]);
    }
    pl_lanes value = {}, remainder = {};
    if (f) {
        pl_lanes *target = sums + (job->starts[f] + row) * PL_PLANES * stride;
        add_lanes(&sum, &(dd_lanes){target[PL_HIGH * stride], target[PL_LOW * stride]});
        store_sum(target, stride, &sum);
        value = input[(job->starts[f] + row) * stride];
    } else {
        solve_first_level(job, row, group, &sum, sums + job->schur->size * PL_PLANES * stride,
                          &value, &remainder);
    }
    for (size_t g = f + 1; g < job->factor_count; g++) {
        pl_level_table table = job->tables[g];
        pl_lanes *panel = sums + job->starts[g] * PL_PLANES * stride;
        for (size_t e = table.weights.offsets[row], end = table.weights.offsets[row + 1]; e < end;
             e++) {
            pl_lanes *target = panel + table.weights.columns[e] * (PL_PLANES * stride);
            pl_dd weight = pl_get_table_weight(&table, e);
            sum = (dd_lanes){target[PL_HIGH * stride], target[PL_LOW * stride]};
            add_weighted(&sum, weight, table.weights_low, &value);
            store_sum(target, stride, &sum);
            target[PL_UNROUNDED * stride] += weight.high * remainder;
        }
    }
}

PL_VECTORIZED static void add_range_residual(const void *context, size_t first, size_t end)
{
    pl_traversal job = *(const pl_traversal *)context;
    pl_lanes *sums = (pl_lanes *)pl_get_partial_sums(&job, first);
    for (size_t row = first; row < end; row++)
        for (size_t group = 0; group < job.width / LANES; group++)
            add_row_residual(&job, row, group, sums + group);
}

/* Adds up the threads' partial sums. */
PL_VECTORIZED static void finish_residual(const pl_schur_operator *schur,
                                          const pl_level_residual *result)
{
    size_t width = result->rhs->width;
    for (size_t c = 0; c < width; c++) {
        result->energy[c] = result->square_norm[c] = result->rounding[c] = 0;
        for (size_t thread = 0; thread < schur->threads; thread++) {
            const double *totals =
                pl_get_thread_sums(schur, thread) + schur->size * PL_PLANES * width + c;
            result->energy[c] += totals[ENERGY * width];
            result->square_norm[c] += totals[SQUARE_NORM * width];
            result->rounding[c] += totals[ROUNDING * width];
        }
    }
    for (size_t j = 0; j < schur->size; j++)
        for (size_t c = 0; c < width; c++) {
            size_t level = schur->eliminated_count + j;
            const double *rhs = result->rhs->rhs + 2 * level * width + c;
            double x = result->rhs->solution[level * width + c], unrounded = 0;
            pl_dd residual =
                pl_dd_add_product((pl_dd){rhs[0], rhs[width]}, schur->diagonal[j], pl_dd_of(-x));
            for (size_t thread = 0; thread < schur->threads; thread++) {
                const double *sums = pl_get_thread_sums(schur, thread) + j * PL_PLANES * width + c;
                residual = pl_dd_subtract(residual, (pl_dd){sums[0], sums[PL_LOW * width]});
                unrounded += sums[PL_UNROUNDED * width];
            }
            result->residual[level * width + c] = residual.high;
            result->schur_residual[j * width + c] = residual.high - unrounded;
            result->energy[c] += x * rhs[0];
            result->square_norm[c] += x * schur->diagonal[j].high * x;
        }
}

void pl_compute_level_residual(const pl_schur_operator *schur, const pl_level_residual *result)
{
    size_t width = result->rhs->width;
    pl_traverse_tables(pl_clear_partial_sums, add_range_residual,
                       (pl_traversal){schur, width,
                                      result->rhs->solution + schur->eliminated_count * width,
                                      result, .sum_count = (schur->size + 1) * PL_PLANES * width});
    finish_residual(schur, result);
}
