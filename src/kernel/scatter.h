/* The jobs of the kernels for sums by level, and for products in double-double.
 *
 * A record is `width` double-doubles: their high halves, then their low halves. The width is a
 * multiple of the kernel's lanes. */
#pragma once

#include "kernel/kernel.h"
#include "util/matrix.h"
#include "util/size.h"

/* Rows that the kernels take at a time. A sum of so few keeps 31 digits without renormalizing. */
constexpr size_t PL_PANEL_ROWS = 64;
/* The scatter reads this many codes past the last row, to prefetch their records. */
constexpr size_t PL_CODE_LOOKAHEAD = 12;

static inline size_t pl_get_record_width(size_t columns)
{
    return pl_round_up(columns, pl_max(pl_get_kernel()->lanes, 4));
}

static inline pl_dd pl_get_entry(const double *record, size_t width, size_t j)
{
    return (pl_dd){record[j], record[width + j]};
}

static inline void pl_set_entry(double *record, size_t width, size_t j, pl_dd value)
{
    record[j] = value.high;
    record[width + j] = value.low;
}

/* Adds s (z - shift) scale, for each row z of weight s, to the record of its level in each factor.
 */
struct pl_scatter {
    size_t rows, width;
    /* Otherwise each term is rounded, `scale` is ignored, and the records are not normalized. */
    bool is_exact;
    bool has_low; /* otherwise the low halves of z are 0, and are not read */
    const double *shift, *scale, *weights;
    double *values;   /* a record for each row: z, which becomes (z - shift) scale */
    double *weighted; /* receives s times that; it is `values` if `weights` is nullptr */
    size_t factor_count, code_stride;
    const uint32_t *codes; /* [factor_count][code_stride] */
    double *const *sums;   /* [factor_count]: a record for each level */
};

/* Adds sum_r a_r[i] b_r[j] to entry j of record i, for i from `first` to `end` and at least for
 * j >= i. */
struct pl_exact_products {
    size_t rows, width, first, end;
    const double *a, *b; /* a record for each row */
    /* Adds b_r[i] a_r[j] too. Then b has only high halves, and its rows are `width` apart. */
    bool is_symmetrized;
    double *products;
    double *squares; /* nullptr, or a record that gains sum_r a_r[j] b_r[j], for j >= end */
    /* Unless symmetrized, a_r is b_r times a number whose sign is the same in all rows, and these
     * are the roots of |sum_r a_r[j] b_r[j]|. The kernel writes them unless `has_norms`. */
    double *norms;
    bool has_norms;
};
