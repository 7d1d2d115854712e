/* A Gram matrix in double-double, and its conversion to moments in either form. */
#pragma once

#include "summary/scattered/layout.h"

/* The relative error of an entry, from summing millions of rows. */
constexpr double PL_EXACT_GRAM_ROUNDING = 1e-30;
/* A remainder below this fraction of a column's square counts as zero. Its root is half of the
 * least rank tolerance, so the solvers still decide the rank. */
constexpr double PL_EXACT_GRAM_NOISE = 25 * PL_EXACT_GRAM_ROUNDING;

/* Its entries are those of the columns times `scale`. */
typedef struct {
    size_t m, k, width;
    const double *scale;
    double *records; /* m of them, right of the diagonal; then one of the targets' squares */
    double *squares; /* [m + k]: the first diagonal, to which the entries' errors are relative */
} pl_exact_gram;

static inline double *pl_get_exact_record(const pl_exact_gram *gram, size_t i)
{
    return gram->records + 2 * gram->width * pl_min(i, gram->m);
}

static inline pl_dd pl_get_exact_entry(const pl_exact_gram *gram, size_t i, size_t j)
{
    return pl_get_entry(pl_get_exact_record(gram, pl_min(i, j)), gram->width, pl_max(i, j));
}

/* The centered products of a layout's columns. */
purelin_status pl_expand_exactly(pl_arena *arena, const pl_layout *layout, pl_exact_gram *gram,
                                 purelin_error *error);

/* These replace the products of `moments`. The first leaves no Gram matrix if that would be out of
 * range. The second gives F, of min(m, max_rank) rows, where max_rank bounds the rank of [X Y]; it
 * is as accurate as a QR factorization of the rows would. It takes about 6 m^3 flops. */
purelin_status pl_round_exact_gram(const pl_exact_gram *gram, pl_moments *moments,
                                   purelin_error *error);
purelin_status pl_factor_exact_gram(const pl_exact_gram *gram, size_t max_rank, pl_moments *moments,
                                    const pl_execution_context *execution, purelin_error *error);
