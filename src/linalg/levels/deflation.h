/* With small penalties, a vector that is constant on one factor is almost a null vector of S, which
 * would slow conjugate gradients or defeat them. Deflation solves for those vectors exactly. If the
 * columns of Z span them, with U = S Z and Z'U = I, then S x = b has the solution
 *
 *     x = y + Z (Z'b - U'y),   where   (S - U U') y = b - U Z'b
 *
 * That matrix has Z as its null space, as S has without penalties. Here S is the core's matrix. */
#pragma once

#include "linalg/levels/sparse_ldl.h"

typedef struct {
    size_t count, size;
    double *basis, *images; /* [count][size]: Z and U */
} pl_deflation;

/* `ldl` is nullptr if the core is all of S. */
[[nodiscard]] purelin_status pl_build_deflation(pl_schur_operator *schur, const pl_sparse_ldl *ldl,
                                                const pl_core_matrix *core, pl_deflation *deflation,
                                                pl_arena *arena, purelin_error *error);

/* `vectors` is `basis` or `images`, and `coefficients` is [count][width]. */

/* coefficients += sign vectors' panel. */
void pl_add_coefficients(const pl_deflation *deflation, double sign, const double *vectors,
                         const double *panel, size_t width, double *coefficients);
/* panel += sign vectors coefficients. */
void pl_add_combination(const pl_deflation *deflation, double sign, const double *vectors,
                        const double *coefficients, size_t width, double *panel);
