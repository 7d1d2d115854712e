/* Factorizations in the space of the inputs. One that fails returns PURELIN_UNSOLVED. */
#pragma once

#include "solve/solution.h"

/* cholesky.c: the first requires independent inputs. The second excludes those that appear
 * dependent, which only their residuals can confirm. */
purelin_status pl_solve_cholesky(pl_solution *solution, purelin_error *error);
purelin_status pl_solve_pivoted_cholesky(pl_solution *solution, purelin_error *error);
/* The scaled [A B], column-major with both triangles. Returns nullptr if out of memory. */
double *pl_build_normal_equations(pl_solution *solution);

/* qr_svd.c: an SVD finds the rank where that is in doubt, or always. The first requires the moments
 * in QR form; the second converts them, and refines. */
purelin_status pl_solve_qr(pl_solution *solution, bool always_svd, purelin_error *error);
purelin_status pl_solve_refined_qr(pl_solution *solution, bool always_svd, purelin_error *error);

/* null_constraints.c: the latter, solved again if a small ridge leaves it inaccurate. */
purelin_status pl_solve_constrained_qr(pl_solution *solution, bool always_svd,
                                       purelin_error *error);

/* textbook.c: these overwrite the coefficients that pl_solve_cholesky found. */
purelin_status pl_solve_gauss(pl_solution *solution, purelin_error *error);
purelin_status pl_solve_cramer(pl_solution *solution, purelin_error *error);
purelin_status pl_check_cramer(size_t m, size_t k, purelin_error *error);
