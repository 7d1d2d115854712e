/* The normal equations of a design and one ridge, A W = Xc'S Y with A = Xc'S Xc + ridge I, and
 * panels of approximate solutions. Eigenvalues are those of M^-1 A, for a diagonal M. */
#pragma once

#include "linalg/conjugate_gradients.h"
#include "solve/iterative/design.h"
#include "solve/iterative/gradient.h"

/* What all the solves of a fit share. */
typedef struct {
    const pl_design *design;
    pl_progress *progress;
    double flops_left;
    pl_buffer cg_work;
} pl_cg_context;

typedef struct {
    pl_cg_context *context;
    double ridge;
    double *inverse_diagonal; /* [size]: of M, at least A's diagonal; 0 for a constant column */
    double eigenvalue_bound;  /* below the positive eigenvalues */
    double min_eigenvalue, max_eigenvalue; /* Ritz values, where M is A's diagonal */

    /* With dependent columns, either M^-1 maps the row space of Xc to itself, */
    bool is_singular;
    double null_norm; /* |Xc M^-1/2| on the numerical null space */
    /* or A includes damping I, which pulls the weights toward an anchor. */
    double damping;
    double damping_gain; /* bounds the error that this causes, per unit of |W - anchor| in M^-1 */
} pl_normal_equations;

typedef struct {
    pl_arena arena;
    pl_normal_equations *equations;
    pl_gradient_kernel kernel;
    const size_t *outputs; /* of the first `output_count` columns; the others' targets are 0 */
    size_t output_count;
    bool is_exact;                    /* the weights and the gradient are in double-double */
    double *weights, *weights_low;    /* [size][width] */
    pl_dd biases[PL_MAX_PANEL_WIDTH]; /* for the shifted columns */
    double *gradient, *step;          /* [size][width] */
    double *anchor;                   /* likewise, with damping */
    pl_residual_sums residuals;
    size_t iterations, max_iterations;
} pl_panel;

/* Sets M to the diagonal of A, or to its maximum. */
void pl_set_preconditioner(pl_normal_equations *equations);

/* A panel of zero weights for up to PL_MAX_PANEL_WIDTH outputs, or one column for none. False if
 * allocation fails. Free the panel's arena in either case. */
bool pl_panel_init(pl_panel *panel, pl_normal_equations *equations, const size_t *outputs,
                   size_t count);
void pl_make_panel_exact(pl_panel *panel);

/* Computes the gradient and the residuals' sums from the weights. */
void pl_update_gradient(pl_panel *panel);

/* The weighted sum of the squares of a column's residuals, with the best bias. */
double pl_get_residual_square(const pl_panel *panel, size_t column);

/* The norms of the columns of a [size][width] array, in M^-1 or else in M. */
void pl_compute_panel_norms(const pl_panel *panel, const double *values, bool is_inverse,
                            double *norms);

/* Solves A step = gradient, with errors in M's norm, and leaves the updated residual. Fails with
 * PURELIN_UNSOLVED if the budget of the panel or of the fit runs out. */
purelin_status pl_solve_for_step(pl_panel *panel, pl_cg_column *columns, purelin_error *error);

/* Subtracts the step from the weights, and adjusts the biases. */
void pl_apply_step(pl_panel *panel);

/* A step of iterative refinement: the two above, and a new gradient. gaps[width] is the M^-1 norm
 * of its difference from the updated residual, which is rounding error. */
purelin_status pl_correct_weights(pl_panel *panel, pl_cg_column *columns, double *gaps,
                                  purelin_error *error);

/* The error for equations that are too ill-conditioned. */
purelin_status pl_report_divergence(const pl_panel *panel, purelin_error *error);

/* ---- probe.c ---- */

/* Sets eigenvalue_bound, and the fields for dependent columns. */
purelin_status pl_bound_eigenvalues(pl_normal_equations *equations, size_t output_count,
                                    purelin_error *error);

/* ---- refinement.c ---- */

/* Solves for a new panel's outputs, given eigenvalue_bound. errors[output_count] are relative, as
 * in docs/accuracy.md, and at most PL_WEIGHT_TOLERANCE. `tolerance` may ask for less. */
purelin_status pl_solve_panel(pl_panel *panel, double tolerance, double *errors,
                              purelin_error *error);
