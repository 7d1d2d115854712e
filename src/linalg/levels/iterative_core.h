/* Jacobi-preconditioned conjugate gradients on the levels that were not eliminated. */
#pragma once

#include "linalg/conjugate_gradients.h"
#include "linalg/levels/components.h"
#include "linalg/levels/deflation.h"

typedef struct {
    pl_arena arena;
    pl_schur_operator *schur;
    pl_core_matrix matrix;
    pl_components components;
    pl_deflation deflation;   /* empty unless G is definite */
    double *inverse_diagonal; /* 0 for a level whose solution is fixed at 0 */
    size_t null_count;        /* the dimension of the matrix's null space */
    size_t probed_null_count; /* the part of it that only the probes found */
    double min_eigenvalue;    /* the least Ritz value so far */
    /* The workspace for panels of `width` columns. */
    size_t width;
    pl_buffer panels, component_sums, coefficients, cg_work;
    pl_vector columns; /* pl_cg_column */
} pl_iterative_core;

/* Takes the core of `ldl`, or all of S if that is nullptr. Frees what `core` held. */
[[nodiscard]] purelin_status pl_build_iterative_core(pl_iterative_core *core,
                                                     pl_schur_operator *schur, pl_sparse_ldl *ldl,
                                                     const pl_components *components,
                                                     purelin_error *error);
void pl_free_iterative_core(pl_iterative_core *core);

/* Solves for random right-hand sides, to find the least eigenvalue and the null vectors that the
 * components do not explain. Fails with PURELIN_UNSOLVED if a solve takes more than
 * `max_iterations`, or if there are more than `max_null_count` such vectors. */
[[nodiscard]] purelin_status pl_probe_iterative_core(pl_iterative_core *core, size_t max_iterations,
                                                     size_t max_null_count, purelin_error *error);

/* When a solve stops, in the energy norm. */
typedef struct {
    const double *absolute; /* [width], or nullptr for zeros */
    double relative;
} pl_core_tolerance;

/* Overwrites the core's rows of a panel of S by the solution. Adds to energies[width] the squared
 * energy norm of the exact solution, or an estimate a little above it. */
[[nodiscard]] purelin_status pl_solve_iterative_core(pl_iterative_core *core, double *panel,
                                                     size_t width, pl_core_tolerance tolerance,
                                                     double *energies, purelin_error *error);

/* Enough for a condition number of 1e6, or far more if only a few eigenvalues are small. */
constexpr size_t PL_MAX_CORE_ITERATIONS = 20'000;
