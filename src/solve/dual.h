/* The dual form, in the space of the q < m rows of F, for one group of outputs. */
#pragma once

#include "solve/methods.h"

typedef struct {
    pl_problem *problem;
    const pl_moments *moments;
    purelin_model *model;
    const size_t *outputs;
    size_t q, m, k;
    double ridge;
    pl_arena *arena;
    pl_triangle factor;
    pl_singular_range sigma;
    double *y, *c, *r;           /* [k][q]: targets, combinations of rows, residuals */
    double *w;                   /* [k][m]: the model's, if these are all of its outputs */
    double *errors, *term_norms; /* [k]; the latter bounds the uncentered norm of w_j x_j */
    double solve_error;          /* relative, after any correction */

    double power_rounding;       /* the norm of the problem's power_errors */
    double max_norm, max_offset; /* the largest norm of an input, and of its mean */
} pl_dual;

/* c is about y / |F|^2, so an extreme target is solved for at a norm near 1. */
static inline double pl_get_target_scale(const pl_dual *system, size_t c)
{
    constexpr double EXTREME = 1e8;
    double norm = system->problem->norms[system->m + system->outputs[c]];
    return norm < EXTREME && norm > 1 / EXTREME ? 1 : pl_unit_scale(norm);
}

/* Estimates an output's error, and writes its weights and bias to the model. */
void pl_finish_dual_output(const pl_dual *system, size_t c, const double *w);

/* dual_qr.c: for a ridge above 0. Returns PURELIN_UNSOLVED if refinement does not converge. */
purelin_status pl_solve_dual_by_qr(pl_dual *system, purelin_error *error);

/* ---- underdetermined.c ---- */

/* In underdetermined data, marks the constant inputs and zeroes them in F. */
purelin_status pl_clear_constants(pl_problem *problem, purelin_error *error);
/* Tries the chain's dual methods, and exports the result. The solution's rank becomes that of F, or
 * SIZE_MAX if the ridge hides it. */
purelin_status pl_solve_dual(pl_solution *solution, const pl_method_chain *chain,
                             purelin_model *model, purelin_error *error);
purelin_status pl_find_dual_rank(pl_problem *problem, size_t *rank, purelin_error *error);
