/* Fits in which factors are eliminated, so that their number of levels does not matter. */
#pragma once

#include "solve/effects/effects_fit.h"

/* The model has what pl_solve_directly fills in, and the standard deviations. */
purelin_status pl_solve_with_effects(const pl_effects_job *job, purelin_model **model,
                                     purelin_error *error);
