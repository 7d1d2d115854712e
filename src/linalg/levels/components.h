/* The null vectors of G that connected components explain. Two factors without penalties form a
 * bipartite graph, and each of its components gives a null vector: 1 on its levels of one factor,
 * and -1 on those of the other.
 *
 * If G is definite, each factor counts as one component, a null vector of the deflated matrix of
 * deflation.h. Centering then does nothing. */
#pragma once

#include "linalg/levels/schur_operator.h"

/* The component of each of `count` consecutive rows of a panel. */
typedef struct {
    size_t first, count;
    uint32_t *labels;
} pl_component_labels;

/* The components that one factor forms with an earlier one, its partner. */
typedef struct {
    size_t component_count;
    pl_component_labels local, partner; /* partner.count is 0 for the first factor */
    double *inverse_weights; /* by component: 1 / the weight of its rows in `local`, or 0 */
} pl_partition;

typedef struct {
    size_t unpenalized_count; /* of the factors; 0 if G is definite */
    size_t count;
    pl_partition *partitions; /* by increasing factor: its two finest, at most */
    const double *weights;    /* by row */
    size_t max_component_count;
} pl_components;

/* These two set arena->failed if allocation fails. */
pl_components pl_find_components(const pl_schur_operator *schur, pl_arena *arena);
/* The same components for a panel of only `levels`, which increase, with new weights. Writes the
 * number of independent null vectors that they explain on the rows of positive weight. */
pl_components pl_restrict_components(const pl_components *components, const uint32_t *levels,
                                     const double *weights, size_t size, size_t *null_count,
                                     pl_arena *arena);

/* The functions below need work[max_component_count][width]. */

/* Adds null vectors to a panel's columns, to remove each partition's weighted means in turn. The
 * transposed operation makes right-hand sides orthogonal to those null vectors. */
void pl_center_components(const pl_components *components, double *panel, size_t width,
                          bool is_transposed, double *work);
/* output += W M input, where W has the weights and M sums the partitions' projections on their
 * means. Added to S, it moves the explained zero eigenvalues to about 1, and changes a solution
 * only by a null vector. */
void pl_add_component_shift(const pl_components *components, const double *input, double *output,
                            size_t width, double *work);
