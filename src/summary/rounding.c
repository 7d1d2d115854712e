/* What a summary records about the rounding of its input values.
 *
 * A value x of a type with unit roundoff u may be u |x| from the number that was meant, unless it
 * is an integer that the type holds exactly. For each input the moments keep
 *
 *     excess = sum_i s_i (u_i^2 - u_double^2),   with u_i = 0 in a block of exact integers,
 *
 * which adds up over blocks and shards, and stays 0 for ordinary doubles. */
#include "data/encoder.h"
#include "summary/moments.h"
#include "util/matrix.h"
#include "util/norm.h"

constexpr double DOUBLE_ROUNDOFF_SQUARED = PL_ROUNDOFF * PL_ROUNDOFF;

/* Integers up to `max` are exact. Below `min` the type's rounding is far smaller than the distance
 * between two integers, so that it hides no signal, and the column is not inspected. */
typedef struct {
    double min, max;
} integer_range;

static integer_range get_integer_range(purelin_type type)
{
    return type == PURELIN_F16   ? (integer_range){1, 0x1p11}
           : type == PURELIN_F32 ? (integer_range){0x1p8, 0x1p24}
                                 : (integer_range){0x1p30, 0x1p53};
}

/* A long block is sampled, because reading it again would cost as much as summing it. */
static bool has_exact_integers(const purelin_matrix *x, size_t column, purelin_type type,
                               double mean)
{
    constexpr size_t MAX_SAMPLES = 512;
    if (!pl_is_float(type))
        return true;
    integer_range range = get_integer_range(type);
    if (fabs(mean) < range.min &&
        fabs(pl_load_double(pl_element_address(x, 0, column), x->type)) < range.min)
        return false;
    size_t step = pl_ceil_div(x->rows, MAX_SAMPLES) | 1;
    for (size_t i = 0; i < x->rows; i += step) {
        double value = pl_load_double(pl_element_address(x, i, column), x->type);
        if (!(fabs(value) <= range.max) || value != (double)(int64_t)value)
            return false;
    }
    return true;
}

/* Finds whether the inputs of sparse rows are exact integers, in one pass when it is first needed.
 */
typedef struct {
    pl_sparse_rows rows;
    size_t m;
    double max_magnitude;
    double *magnitudes; /* [m]: each input's largest, or infinity if it has a fraction */
    bool is_measured;
} sparse_integers;

static bool has_exact_nonzeros(sparse_integers *integers, size_t column, purelin_type type)
{
    integer_range range = get_integer_range(type);
    if (!pl_is_float(type) || integers->max_magnitude < range.min)
        return !pl_is_float(type);
    double *magnitudes = integers->magnitudes;
    if (!integers->is_measured) {
        pl_sparse_rows rows = integers->rows;
        memset(magnitudes, 0, integers->m * sizeof *magnitudes);
        for (size_t p = rows.offsets[0]; p < rows.offsets[rows.rows]; p++) {
            double value = fabs(rows.values[p]), *max = &magnitudes[rows.columns[p]];
            *max = pl_fmax(value <= 0x1p53 && value == (double)(int64_t)value ? value : INFINITY,
                           *max);
        }
        integers->is_measured = true;
    }
    return range.min <= magnitudes[column] && magnitudes[column] <= range.max;
}

void pl_record_rounding(pl_moments *moments, const pl_block *block, const double *means)
{
    moments->min_weight = pl_fmin(block->min_weight, moments->min_weight);
    moments->max_weight = pl_fmax(block->max_weight, moments->max_weight);
    const purelin_schema *schema = block->schema;
    pl_sparse_rows sparse = block->sparse;
    size_t nonzero_count = pl_count_nonzeros(sparse);
    double max_magnitude =
        !sparse.rows    ? pl_max_distance(means, moments->m, 0)
        : nonzero_count ? pl_max_distance(sparse.values + sparse.offsets[0], nonzero_count, 0)
                        : 0;
    sparse_integers integers = {sparse, moments->m, max_magnitude,
                                .magnitudes = moments->block_mean};
    if (pl_has_double_inputs(block) && max_magnitude < get_integer_range(PURELIN_F64).min)
        return;
    for (size_t raw = 0, first = 0; raw < schema->input_count; raw++) {
        const purelin_column *column = pl_column(schema, raw);
        purelin_type type = pl_get_precision(block, raw);
        size_t taps = schema->delay_count;
        for (size_t j = first; !column->categorical && j < first + taps; j++) {
            bool is_exact = sparse.rows ? has_exact_nonzeros(&integers, j, type)
                                        : has_exact_integers(&block->x, j, type, means[j]);
            double roundoff = is_exact ? 0 : pl_type_roundoff(type);
            moments->excess_roundoff[j] +=
                block->weight.high * (roundoff * roundoff - DOUBLE_ROUNDOFF_SQUARED);
        }
        if (!column->categorical)
            first += taps * schema->degree;
        else if (!block->codes.columns && !column->absorbed) /* x has its dummies */
            first += taps * column->level_count;
    }
}

void pl_assume_rounding(pl_moments *moments, const purelin_schema *schema)
{
    moments->min_weight = moments->max_weight = moments->weight.high;
    for (size_t raw = 0, j = 0; raw < schema->input_count; raw++) {
        pl_expansion expansion = pl_get_expansion(schema, raw, PL_ALL_LEVELS);
        double roundoff = pl_type_roundoff(schema->inputs[raw].precision);
        for (size_t end = j + expansion.terms * expansion.taps; j < end; j++)
            moments->excess_roundoff[j] =
                moments->weight.high * (roundoff * roundoff - DOUBLE_ROUNDOFF_SQUARED);
    }
}
