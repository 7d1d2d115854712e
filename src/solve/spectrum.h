/* The column space of the centered X, in an orthonormal basis U where S = U'X X'U is tridiagonal.
 * The ridge residual in that space is
 *
 *     r = alpha (S + alpha I)^-1 U'y
 *
 * so each penalty alpha costs one tridiagonal solve. This is accurate enough to rank penalties, but
 * not to compute weights. */
#pragma once

#include "model/model.h"
#include "pass/sums.h"
#include "solve/problem.h"

/* The estimated relative error up to which a penalty's score is accepted: six digits. */
constexpr double PL_SCORE_TOLERANCE = 1e-8;

#define PL_SPECTRUM_FAILED(error)                                                                  \
    PL_FAIL(error, PURELIN_UNSOLVED, "the eigensolver for the ridge penalties did not converge")

typedef struct {
    size_t count;
    double *diagonal, *offdiagonal; /* [count]: S(j, j) and S(j, j + 1) */
    double min, max;                /* of its eigenvalues that exceed the inputs' rounding */
    double *projections;            /* [k][count]: U'y */
    double *residual_squares;       /* [k]: |y - U U'y|^2 */
    bool interpolates;              /* U spans all rows, so that residual is zero */
    /* Leave-one-out needs U's rows, and gets one of these. */
    double *vectors;       /* [count][m]: they map a centered row of X to its row of U */
    double *coordinates;   /* [rows of the array][count] */
    double leverage_error; /* absolute, estimated */
    /* From graded_spectrum.c, where S is diagonal: */
    double *rotation;          /* [count][count]: each column of U, in the basis of the graded QR */
    double *coordinate_errors; /* [count]: of a row's coordinates in the graded QR */
    bool exact;                /* no Gram matrix was used, so a leverage of 1 is detectable */
} pl_spectrum;

/* By the fastest method that keeps the scores' digits, or with `exact` by the most accurate. */
purelin_status pl_find_spectrum(pl_arena *arena, pl_problem *problem, bool exact,
                                pl_spectrum *spectrum, purelin_error *error);

/* graded_spectrum.c: the same for any inputs, into a spectrum whose arrays are allocated. */
purelin_status pl_find_graded_spectrum(pl_arena *arena, pl_problem *problem, bool exact,
                                       pl_spectrum *spectrum, purelin_error *error);

/* ---- penalties.c ---- */

/* S + alpha = L D L' at each penalty. The tables are [spectrum's count][stride]. */
typedef struct {
    const pl_spectrum *spectrum;
    size_t count, stride; /* the last penalty is repeated, to fill whole vectors */
    double *alphas;
    double *multipliers, *inverses; /* -L(j, j - 1), and 1 / D */
} pl_penalties;

/* Returns false if out of memory. */
bool pl_factor_penalties(pl_arena *arena, const pl_spectrum *spectrum, const double *grid,
                         size_t count, pl_penalties *penalties);

/* One output's r at each penalty, with `stride` from one of its entries to the next. */
void pl_compute_ridge_residuals(const pl_penalties *penalties, size_t output, double *residuals,
                                size_t stride);

/* The trace of alpha (S + alpha)^-1 at each penalty. `work` holds a row of a table. */
void pl_compute_traces(const pl_penalties *penalties, double *traces, double *work);

/* ---- leave_one_out.c ---- */

/* The leave-one-out MSE, [k][count], at each penalty. Returns PURELIN_UNSOLVED if a row's leverage
 * is too close to 1 for this spectrum. */
purelin_status pl_score_by_loo(pl_arena *arena, const pl_problem *problem,
                               const pl_penalties *penalties, double *scores, purelin_error *error);
extern const pl_reducer pl_leave_one_out_reducer;

/* ridge.c: sets the model's penalties, grid and scores. */
purelin_status pl_choose_ridge(pl_problem *problem, purelin_model *model, purelin_error *error);
