/* Solves a level system. */
#pragma once

#include "linalg/levels/level_system.h"

typedef struct pl_level_solver pl_level_solver;

/* Factors G, or prepares to iterate on it, and finds its rank. Borrows the system's arrays. Fails
 * with PURELIN_UNSOLVED if an iteration does not converge. The solver is nullptr after a failure.
 */
purelin_status pl_level_solver_new(const pl_level_system *system, pl_level_solver **solver,
                                   purelin_error *error);
void pl_level_solver_free(pl_level_solver *solver);

/* Improves `solution` from the guess that it holds, if `has_guess`, and otherwise writes it. Then
 * adds the residual B - G C to `rhs`, in double-double, so that C' rhs is B' G^+ B to second order
 * in the error. errors[width] estimates each column's error e in the energy norm, sqrt(e'G e),
 * which is refined until it is about 1e-15 sqrt(C'G C), or at the level of C's rounding.
 * *min_eigenvalue estimates the least positive one of G, scaled to a unit diagonal. The guess for
 * the first factor is not read. Fails with PURELIN_UNSOLVED if an iteration does not converge. */
purelin_status pl_solve_levels(pl_level_solver *solver, const pl_level_rhs *rhs, bool has_guess,
                               double *errors, double *min_eigenvalue, purelin_error *error);

/* The rank of G. An eigenvalue of the scaled G up to about 1e-22 counts as 0, unless G is definite.
 */
size_t pl_get_level_rank(const pl_level_solver *solver);
