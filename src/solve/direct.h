#pragma once

#include "solve/methods.h"

/* A basis of the inputs' null space, unscaled, in the problem's arena. */
typedef struct {
    size_t count;
    pl_dd *entries;  /* [count][m] */
    bool *dependent; /* [m]: their support, and the constant inputs */
} pl_null_vectors;

/* Selects the ridge penalties, solves for every output, and fills in the model. */
purelin_status pl_solve_directly(pl_problem *problem, const pl_method_chain *chain,
                                 purelin_model *model, purelin_error *error);
/* The same for one penalty, but lists the null vectors in place of a note. They have no unit
 * vectors yet for the constant inputs, but space for them. */
purelin_status pl_solve_with_null_vectors(pl_problem *problem, const pl_method_chain *chain,
                                          purelin_model *model, pl_null_vectors *null_vectors,
                                          purelin_error *error);
