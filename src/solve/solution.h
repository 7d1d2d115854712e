/* The solution for the outputs that share one ridge penalty.
 *
 * Every column is scaled by a power of two to a norm near 1. A method selects a basis of
 * independent inputs, factors it as R'R = A + ridge I, and solves one right-hand side p for each
 * output, then one for each dependent input, which gives a null vector. Errors are estimates. */
#pragma once

#include "model/model.h"
#include "solve/problem.h"

/* Larger entries in the unscaled null vectors make the minimum-norm problem ill-conditioned. */
constexpr double PL_MAX_NULL_ENTRY = 1e4;

typedef struct {
    pl_problem *problem;
    double ridge;
    const size_t *outputs; /* [k] */
    size_t k;
    bool ignores_rounding; /* the tolerances are the noise alone, as under a ridge */

    pl_arena arena;
    const char *method;       /* for the report; nullptr until a factorization succeeds */
    const double *tolerances; /* the problem's, or its noise */
    double *scale;            /* [m + problem->k] */
    size_t *order;            /* [m]: the basis, the dependent inputs, and the constant ones */
    size_t rank, varying;     /* how many inputs are in the basis, and are not constant */
    pl_triangle factor;
    pl_singular_range sigma; /* of the factor */
    double *means, mean_rms; /* [rank], scaled; and their root mean square */
    double sum_roundoff;     /* the relative error of a double-double sum of the shifted inputs */
    double contraction;      /* the relative error of one solve with the factor */

    size_t rhs_count;    /* k + varying - rank, the length of these arrays: */
    size_t *targets;     /* columns of [X Y] */
    pl_dd *coefficients; /* rank + 1 each, the bias last */
    double *magnitudes;  /* max(|w|, |y|), which errors are relative to */
    double *bias_scale;  /* what the bias's error is relative to */
    double *losses;      /* sums of squared residuals */
    double *errors;      /* relative */
    double *loss_errors; /* absolute */

    /* Set by pl_find_dependence: */
    bool *dependent;      /* [m]: the support of the null vectors */
    double null_error;    /* the relative error that they cause in the weights */
    double amplification; /* of the basic solution's error, by minimizing the norm */
    double *removed;      /* [rhs_count - k][rank]: their entries that were zeroed as noise */

    /* Set by pl_solve_constrained_qr: */
    bool is_constrained;     /* the factor does not show the rank */
    double truncation_error; /* relative, for a residual of norm 1 */
} pl_solution;

/* Discards any earlier result, chooses the scales, and orders the constant inputs last. */
purelin_status pl_solution_reset(pl_solution *solution, purelin_error *error);
/* Allocates the right-hand sides, once the basis is selected. */
purelin_status pl_allocate_rhs(pl_solution *solution, purelin_error *error);
/* Stores scaled coefficients, and computes their bias. */
void pl_set_coefficients(pl_solution *solution, size_t p, const double *coefficients);
/* Updates the magnitude and the bias scale. Returns the coefficients' product with the means. */
double pl_measure_coefficients(pl_solution *solution, size_t p);

/* The norm of a per-input quantity, scaled, over the first `count` inputs in order. */
double pl_get_scaled_norm(const pl_solution *solution, const double *values, size_t count);
/* The residual norm up to which right-hand side p is a null vector. */
double pl_get_null_threshold(const pl_solution *solution, size_t p, const double *tolerances);

/* The backward error of a stable solve, and its effects on the coefficients and the loss. */
double pl_get_backward_error(const pl_solution *solution);
double pl_get_stable_error(const pl_solution *solution, size_t p);
double pl_get_stable_loss_error(const pl_solution *solution, size_t p);

size_t pl_get_solver_threads(const pl_solution *solution);
/* R^-1, with R's stride. Returns nullptr if out of memory. */
double *pl_invert_factor(const pl_solution *solution, pl_arena *arena);
/* The row norms of R^-1: each coefficient's sensitivity to a residual of norm 1. Returns nullptr if
 * out of memory. */
double *pl_compute_sensitivities(pl_solution *solution);

static inline pl_dd *pl_get_coefficients(const pl_solution *solution, size_t p)
{
    return solution->coefficients + p * (solution->rank + 1);
}

/* The scales of the ith input in order, and of right-hand side p. */
static inline double pl_get_input_scale(const pl_solution *solution, size_t i)
{
    return solution->scale[solution->order[i]];
}
static inline double pl_get_rhs_scale(const pl_solution *solution, size_t p)
{
    return solution->scale[solution->targets[p]];
}

/* Whether the null vectors' entries are used, and not only their count. */
static inline bool pl_needs_null_vectors(const pl_solution *solution)
{
    return (solution->k || solution->ignores_rounding) && !solution->problem->drops_inputs;
}

/* The ridge term alpha |w|^2, scaled. */
static inline double pl_get_penalty(const pl_solution *solution, size_t p)
{
    if (solution->ridge == 0)
        return 0;
    const pl_dd *w = pl_get_coefficients(solution, p);
    double root = sqrt(solution->ridge), penalty = 0;
    for (size_t i = 0; i < solution->rank; i++) {
        double term = root * pl_get_input_scale(solution, i) * w[i].high;
        penalty += term * term;
    }
    return penalty;
}

/* The larger of the coefficients' error and the bias's, which is its component along the means. */
static inline double pl_get_total_error(const pl_solution *solution, size_t p)
{
    double along = solution->magnitudes[p] * solution->mean_rms, scale = solution->bias_scale[p];
    return solution->errors[p] * (along > scale ? along / scale : 1);
}

/* The limiting accuracy of refinement, set by the rounding of double-double sums. */
static inline double pl_get_error_floor(const pl_solution *solution, size_t p)
{
    return solution->sum_roundoff * sqrt(solution->losses[p]) /
           (solution->sigma.min * solution->sigma.min * solution->magnitudes[p]);
}

/* ---- dependence.c ---- */

/* Zeroes the noise in the null vectors, once for each solve. */
purelin_status pl_find_dependence(pl_solution *solution, purelin_error *error);
/* The ridge solution's component along null vector p, for a residual of norm 1. */
double pl_estimate_truncation(const pl_solution *solution, size_t p, double ridge);
/* `inputs` has the problem's index of each of the model's inputs, or SIZE_MAX for an eliminated
 * one; nullptr if they are the same. Check the model's arena. */
void pl_note_dependence(purelin_model *model, const pl_problem *problem, const bool *dependent,
                        const size_t *inputs);
