/* The sums of a refinement pass from a Gram matrix in double-double, without the rows:
 *
 *     X'r = X'y - X'X w,   r'r = y'y - w'(X'y + X'r) */
#include "solve/refine.h"

/* The product of two columns of the pass. */
static pl_dd get_product(const pl_exact_gram *gram, const double *scale, size_t i, size_t j)
{
    return pl_dd_scale(pl_dd_scale(pl_get_exact_entry(gram, i, j), scale[i] / gram->scale[i]),
                       scale[j] / gram->scale[j]);
}

PL_VECTORIZED static void compute_sums(const pl_exact_gram *gram, const pl_residual_pass *pass,
                                       size_t p)
{
    size_t rank = pass->rank, target = pass->targets[p];
    const pl_dd *w = pass->coefficients + p * (rank + 1);
    pl_dd *sums = pass->sums + p * (rank + 2),
          loss = get_product(gram, pass->scale, target, target);
    double terms = sqrt(gram->squares[target]) * (pass->scale[target] / gram->scale[target]);
    for (size_t i = 0; i < rank; i++) {
        size_t column = pass->basis[i];
        pl_dd product = sums[i] = get_product(gram, pass->scale, column, target);
        for (size_t j = 0; j < rank; j++)
            sums[i] = pl_dd_subtract_product(
                sums[i], get_product(gram, pass->scale, column, pass->basis[j]), w[j]);
        loss = pl_dd_subtract_product(loss, w[i], pl_dd_add(product, sums[i]));
        terms += fabs(w[i].high) * sqrt(gram->squares[column]) *
                 (pass->scale[column] / gram->scale[column]);
    }
    sums[rank] = (pl_dd){};
    sums[rank + 1] = loss.high > PL_EXACT_GRAM_ROUNDING * terms * terms ? loss : (pl_dd){};
}

void pl_compute_exact_residuals(const pl_exact_gram *gram, const pl_residual_pass *pass,
                                size_t count)
{
    for (size_t p = 0; p < count; p++)
        compute_sums(gram, pass, p);
}
