/* The description and the state of a fit with eliminated factors. */
#pragma once

#include "solve/effects/level_norm.h"
#include "solve/methods.h"

typedef struct {
    const purelin_summary *summary; /* scattered and exact */
    const purelin_schema *schema;   /* the model's */
    /* That schema with more inputs marked as absorbed, or with none more. The coefficients of those
     * inputs become weights, which allows one given penalty, and only with a bias. Beside absorbed
     * inputs it needs a bias and no penalty. */
    const purelin_schema *reduced_schema;
    const pl_method_chain *chain;
    const purelin_options *options;
    pl_reader *reader; /* nullptr if the rows cannot be read again */
    pl_execution_context execution;
} pl_effects_job;

typedef struct {
    const pl_effects_job *job;
    pl_elimination elimination;
    double penalty; /* of the eliminated levels */
    purelin_options options;
    pl_problem problem;
    double *norms;        /* [m + k], about the means */
    purelin_model *model; /* of the reduced schema */
    /* If the effects become weights: */
    pl_null_vectors null_vectors;
    double *whole_norms;    /* [m + k], about the means if there is a bias */
    bool *dependent_levels; /* in the order of the effects; nullptr if the inputs are independent */
} pl_effects_fit;

static inline bool pl_is_listed(const pl_effects_fit *fit, size_t input)
{
    return fit->job->reduced_schema->inputs[input].absorbed &&
           !fit->job->schema->inputs[input].absorbed;
}
