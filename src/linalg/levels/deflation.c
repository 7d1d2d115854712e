#include "linalg/levels/deflation.h"

#include <string.h>

void pl_add_coefficients(const pl_deflation *deflation, double sign, const double *vectors,
                         const double *panel, size_t width, double *coefficients)
{
    for (size_t k = 0; k < deflation->count; k++, vectors += deflation->size)
        for (size_t j = 0; j < deflation->size; j++) {
#pragma omp simd
            for (size_t c = 0; c < width; c++)
                coefficients[k * width + c] += sign * vectors[j] * panel[j * width + c];
        }
}

void pl_add_combination(const pl_deflation *deflation, double sign, const double *vectors,
                        const double *coefficients, size_t width, double *panel)
{
    for (size_t k = 0; k < deflation->count; k++, vectors += deflation->size)
        for (size_t j = 0; j < deflation->size; j++) {
#pragma omp simd
            for (size_t c = 0; c < width; c++)
                panel[j * width + c] += sign * vectors[j] * coefficients[k * width + c];
        }
}

/* Gram-Schmidt in the inner product of S: adds the vector that follows the basis to it, unless S
 * maps it to rounding error. `coefficients` has capacity for the basis. */
static void extend_basis(pl_deflation *deflation, const pl_schur_operator *schur,
                         const pl_core_matrix *core, double *coefficients)
{
    double *vector = deflation->basis + deflation->count * core->size,
           *image = deflation->images + deflation->count * core->size, energy = 0, square_norm = 0;
    /* One pass leaves an error of the size of what cancels. */
    for (int pass = 0; pass < 2; pass++) {
        memset(coefficients, 0, deflation->count * sizeof *coefficients);
        pl_add_coefficients(deflation, 1, deflation->basis, image, 1, coefficients);
        pl_add_combination(deflation, -1, deflation->basis, coefficients, 1, vector);
        pl_add_combination(deflation, -1, deflation->images, coefficients, 1, image);
    }
    for (size_t j = 0; j < core->size; j++) {
        energy += vector[j] * image[j];
        square_norm += vector[j] * schur->diagonal[core->levels[j]].high * vector[j];
    }
    if (!(energy > PL_NULL_QUOTIENT * square_norm))
        return;
    for (size_t j = 0; j < core->size; j++) {
        vector[j] /= sqrt(energy);
        image[j] /= sqrt(energy);
    }
    deflation->count++;
}

purelin_status pl_build_deflation(pl_schur_operator *schur, const pl_sparse_ldl *ldl,
                                  const pl_core_matrix *core, pl_deflation *deflation,
                                  pl_arena *arena, purelin_error *error)
{
    size_t count = schur->system.factor_count - 1, width = pl_round_up(count, PL_LEVEL_LANES);
    *deflation = (pl_deflation){0, core->size, pl_arena_doubles(arena, count, core->size),
                                pl_arena_doubles(arena, count, core->size)};
    [[gnu::cleanup(pl_arena_free)]] pl_arena scratch = {};
    [[gnu::cleanup(pl_buffer_free)]] pl_buffer work = {};
    pl_level_rhs rhs = pl_make_zero_rhs(schur, width, &scratch);
    pl_level_residual result = {};
    if (arena->failed || scratch.failed || !pl_reserve_level_residual(schur, &rhs, &work, &result))
        return PL_NO_MEMORY(error);
    /* The products cancel down to the penalties, so they are residuals in double-double. */
    double *indicators = rhs.solution + schur->eliminated_count * width;
    for (size_t c = 0; c < count; c++)
        for (size_t j = schur->starts[c + 1]; j < schur->starts[c + 2]; j++)
            indicators[j * width + c] = 1;
    pl_compute_level_residual(schur, &result);
    if (ldl)
        pl_substitute_forward(ldl, result.schur_residual, width, result.energy);
    for (size_t c = 0; c < count; c++) {
        for (size_t j = 0, at = deflation->count * core->size; j < core->size; j++, at++) {
            deflation->basis[at] = indicators[core->levels[j] * width + c];
            deflation->images[at] = -result.schur_residual[core->levels[j] * width + c];
        }
        extend_basis(deflation, schur, core, result.energy);
    }
    return PURELIN_OK;
}
