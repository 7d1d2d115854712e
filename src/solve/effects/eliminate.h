/* Eliminates factors from the normal equations (Frisch-Waugh-Lovell). With their dummies D, the
 * other centered columns Z = [X Y], and G = D'S D + penalty I,
 *
 *     C = G^+ D'S Z,   within = Z'S Z - (D'S Z)' C
 *
 * The weights w solve the small system `within`, and the factors' coefficients are C_y - C_x w. The
 * subtraction is in double-double, and of second order in the error of C. */
#pragma once

#include "linalg/levels/level_solver.h"
#include "summary/scattered/exact_gram.h"

typedef struct {
    pl_arena arena;
    pl_layout layout; /* whose absorbed factors are eliminated */
    pl_exact_gram within;
    pl_level_system system;
    pl_arena *table_arenas; /* one for each thread */
    pl_level_solver *solver;
    size_t *starts;     /* by factor of the layout: its first level in the system */
    size_t level_count; /* under a penalty, the last level is the bias */
    pl_dd *level_weights;
    double *solution; /* C, [level_count][within.width] */
    /* Relative to the columns' norms: the error of D C, and that of C scaled to unit dummies. */
    double fit_error, solution_error;
    double min_eigenvalue; /* see pl_solve_levels */
} pl_elimination;

/* `schema` is a model's, for the summary's columns. Free the elimination after any status. */
purelin_status pl_eliminate(pl_elimination *elimination, const pl_level_sums *sums,
                            const purelin_schema *sum_schema, const purelin_schema *schema,
                            double penalty, const pl_execution_context *execution,
                            purelin_error *error);
void pl_elimination_free(pl_elimination *elimination);
