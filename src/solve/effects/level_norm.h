/* The weights of minimum norm, where eliminated factors take part in a linear dependence. */
#pragma once

#include "solve/direct.h"
#include "solve/effects/eliminate.h"

typedef struct {
    const pl_elimination *elimination; /* without a penalty */
    const pl_problem *problem;         /* the reduced one, solved */
    const pl_null_vectors *null_vectors;
    const double *norms; /* [m + k], about the means if there is a bias */
    bool has_bias;
    size_t first_baseline;  /* from this factor on, the first level's effect is 0 */
    purelin_model *model;   /* whose weights and effects are replaced */
    bool *dependent_levels; /* zeroed, in the order of the effects: receives the support */
} pl_level_norm_job;

/* Also updates the bias and the digits. */
purelin_status pl_minimize_level_norm(const pl_level_norm_job *job, purelin_error *error);
