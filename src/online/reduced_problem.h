/* The reduced problem: at most m + 1 rows with the data's X'X and X'Y, in a rule's coordinates.
 *
 * They are the summary's triangle, and one row for the means. Any weights have the same gradient on
 * them as on the data, and a loss that differs by a constant. So a batch epoch, or the MSE after
 * any epoch, costs m^2 k whatever n is. It fails where the targets' squares overflow or underflow.
 */
#pragma once

#include "online/learner.h"
#include "solve/solution.h"

/* One output's losses, as sums of squares over the data. */
typedef struct {
    double initial; /* the loss of weights of zero */
    double minimum; /* the loss of the direct solution */
    double excess;  /* the current loss less the minimum */
    double change;  /* the outputs' squared distance from the previous measurement */
    double noise;   /* a loss that rounding could explain */
    double offset;  /* the direct solution's loss on the reduced problem */
} pl_output_loss;

typedef struct {
    pl_arena arena;
    pl_frame frame;
    size_t rows, threads;
    double *x;                        /* [rows][pl_weight_stride] */
    double *y;                        /* [k][rows] */
    double *errors, *previous_errors; /* likewise, of the last two measurements */
    pl_output_loss *losses;           /* [k] */
    /* The extreme eigenvalues of X'X, with the bias's column and without the null directions.
     * Computed only where a rate is to be chosen, or a batch rate checked. */
    double max_eigenvalue, min_eigenvalue;
} pl_reduced_problem;

/* With no rate in the options, it chooses coordinates in which the rule converges quickly. `direct`
 * holds the direct solution. Free the arena even on failure. */
purelin_status pl_reduce_problem(pl_reduced_problem *reduced, pl_problem *problem,
                                 const purelin_model *direct, purelin_error *error);

/* Updates `losses` for the learner's weights. */
void pl_update_losses(pl_reduced_problem *reduced, const pl_learner *learner);

/* One batch epoch from the weights last measured: W += rate E' X. */
void pl_run_batch_epoch(const pl_reduced_problem *reduced, pl_learner *learner);
