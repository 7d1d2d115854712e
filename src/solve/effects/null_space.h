/* The null space of the Gram matrix G of the eliminated levels. */
#pragma once

#include "solve/effects/eliminate.h"

/* Overwrites the columns of panel[level_count][width] by their orthogonal projections on that null
 * space, and writes the Euclidean norms of their errors to errors[width]. The width is a multiple
 * of 4, and the elimination has no penalty. */
purelin_status pl_project_on_null_space(const pl_elimination *elimination, double *panel,
                                        size_t width, double *errors, purelin_error *error);
