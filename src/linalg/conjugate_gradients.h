/* Preconditioned conjugate gradients for A X = B, where A is symmetric positive semidefinite, B is
 * in its range, and the preconditioner M is positive definite. A panel is row-major,
 * [size][width]. Its columns are independent, and each may have an A and an M of its own.
 *
 * Eigenvalues are those of M^-1 A, and the norms are |v|_A = sqrt(v'A v) and |v|_M. The errors are
 * those of the updated residual, which rounding separates from B - A X by about PL_ROUNDOFF |A|
 * |X|. For more accuracy, solve again for the true residual. */
#pragma once

#include "runtime/progress.h"
#include "util/buffer.h"

/* Overwrites the panel `output`, which is not `input`. */
typedef void pl_panel_operator(void *context, const double *input, double *output);

typedef struct {
    size_t size, width;
    pl_panel_operator *multiply;     /* by A */
    pl_panel_operator *precondition; /* by M^-1; nullptr to use inverse_diagonal */
    const double *inverse_diagonal;  /* [size]: M^-1 */
    void *context;
    bool uses_preconditioner_norm; /* tolerances and `error` are in |.|_M rather than |.|_A */
    size_t max_iterations;
    size_t threads; /* for the vector updates */
    pl_progress *progress;
    pl_buffer *work; /* grown as needed; the caller frees it */
} pl_cg_system;

typedef enum {
    PL_CG_UNFINISHED, /* max_iterations was reached */
    PL_CG_CONVERGED,
    /* The residual is at the level of rounding or of `rhs_noise`, or A is numerically singular
     * along the search direction. X is usable, and `error` estimates its error. */
    PL_CG_STAGNATED,
} pl_cg_state;

/* The settings and results of one column. Any setting may be 0. */
typedef struct {
    /* The column has converged when error <= max(tolerance, relative_tolerance |x|). */
    double tolerance, relative_tolerance;
    /* The size, in |.|_M^-1, of a component of b that may lie outside the range of a singular A.
     * Iterating on a smaller residual would diverge. */
    double rhs_noise;
    /* A lower bound on the positive eigenvalues, for `error` to rely on in place of Ritz values. */
    double eigenvalue_bound;
    /* The extreme Ritz values, which approach the extreme positive eigenvalues from inside. They
     * only widen the range that they hold on entry, as from an earlier solve. An eigenvalue that b
     * barely excites goes unnoticed: to find it, solve for a random b first. */
    double min_eigenvalue, max_eigenvalue;

    pl_cg_state state;
    size_t iterations;
    double error; /* an upper bound, if eigenvalue_bound or half of min_eigenvalue is a lower one */
    double norm;  /* |x|, in the norm of `error` */
} pl_cg_column;

/* Iterates from X = 0, and overwrites the panel `rhs` with the residual. Fails only if cancelled or
 * out of memory: each of columns[width] has its own state. A column of zeros converges at once. */
purelin_status pl_solve_by_cg(const pl_cg_system *system, double *rhs, double *solution,
                              pl_cg_column *columns, purelin_error *error);
