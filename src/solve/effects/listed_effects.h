/* Turns the effects of eliminated, listed factors into weights. */
#pragma once

#include "solve/effects/effects_fit.h"

/* Makes the model of job->schema from that of the reduced schema. Beside absorbed factors, it fails
 * with PURELIN_UNSOLVED if the listed ones are part of a dependence. */
purelin_status pl_list_effects(pl_effects_fit *fit, purelin_model **model, purelin_error *error);
