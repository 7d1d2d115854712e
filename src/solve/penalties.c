/* Solves (S + alpha I) r = alpha U'y by L D L', in O(m) flops for each penalty alpha and output,
 * vectorized over the penalties. S is positive semidefinite, so no pivoting is needed. */
#include "solve/spectrum.h"

PL_VECTORIZED static void factor_shifted(const pl_penalties *penalties)
{
    const pl_spectrum *s = penalties->spectrum;
    for (size_t j = 0; j < s->count; j++) {
        double *multipliers = penalties->multipliers + j * penalties->stride,
               *inverses = penalties->inverses + j * penalties->stride,
               offdiagonal = j ? s->offdiagonal[j - 1] : 0, diagonal = s->diagonal[j];
        const double *previous = j ? inverses - penalties->stride : penalties->alphas;
#pragma omp simd
        for (size_t g = 0; g < penalties->stride; g++) {
            multipliers[g] = -offdiagonal * previous[g];
            inverses[g] = 1 / (diagonal + penalties->alphas[g] + multipliers[g] * offdiagonal);
        }
    }
}

bool pl_factor_penalties(pl_arena *arena, const pl_spectrum *spectrum, const double *grid,
                         size_t count, pl_penalties *penalties)
{
    size_t stride = pl_round_up(count, PL_PAD);
    double *alphas = pl_arena_doubles(arena, 2 * spectrum->count + 1, stride);
    if (!alphas)
        return false;
    for (size_t g = 0; g < stride; g++)
        alphas[g] = grid[pl_min(g, count - 1)];
    *penalties = (pl_penalties){spectrum, count,           stride,
                                alphas,   alphas + stride, alphas + (spectrum->count + 1) * stride};
    factor_shifted(penalties);
    return true;
}

PL_VECTORIZED static void compute_residuals(const pl_penalties *penalties, size_t output,
                                            double *residuals, size_t stride)
{
    size_t count = penalties->spectrum->count, width = penalties->stride;
    const double *projections = penalties->spectrum->projections + output * count,
                 *alphas = penalties->alphas;
    for (size_t j = 0; j < count; j++) {
        double *row = residuals + j * stride, projection = projections[j];
        const double *multipliers = penalties->multipliers + j * width,
                     *previous = j ? row - stride : alphas;
#pragma omp simd
        for (size_t g = 0; g < width; g++)
            row[g] = projection + multipliers[g] * previous[g];
    }
    for (size_t j = count; j--;) {
        bool last = j + 1 == count; /* the first row of `multipliers` is zero */
        double *row = residuals + j * stride;
        const double *inverses = penalties->inverses + j * width,
                     *multipliers = penalties->multipliers + (last ? 0 : j + 1) * width,
                     *next = last ? alphas : row + stride;
#pragma omp simd
        for (size_t g = 0; g < width; g++)
            row[g] = alphas[g] * inverses[g] * row[g] + multipliers[g] * next[g];
    }
}

void pl_compute_ridge_residuals(const pl_penalties *penalties, size_t output, double *residuals,
                                size_t stride)
{
    compute_residuals(penalties, output, residuals, stride);
}

void pl_compute_traces(const pl_penalties *penalties, double *traces, double *work)
{
    size_t width = penalties->stride;
    memset(traces, 0, width * sizeof *traces);
    memset(work, 0, width * sizeof *work);
    for (size_t j = penalties->spectrum->count; j--;) {
        const double *inverses = penalties->inverses + j * width,
                     *multipliers = penalties->multipliers + j * width;
#pragma omp simd
        for (size_t g = 0; g < width; g++) {
            double entry = penalties->alphas[g] * inverses[g] + work[g];
            traces[g] += entry;
            work[g] = multipliers[g] * multipliers[g] * entry;
        }
    }
}
