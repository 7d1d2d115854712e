#pragma once

#include "solve/solution.h"

/* Writes the minimum-norm weights of these outputs, their losses and their errors to the model. */
purelin_status pl_export_solution(pl_solution *solution, purelin_model *model,
                                  purelin_error *error);
void pl_set_loss(const pl_problem *problem, size_t output, double residual_norm,
                 purelin_model *model);
void pl_record_weight_error(purelin_model *model, double weight_error);

/* pl_set_loss, marking the loss as stale if the export changes the predictions enough: by
 * `rounding_norm` from rounding the weights, or by `null_norm` from a step along null vectors. */
void pl_export_loss(pl_problem *problem, size_t output, double residual_norm, double rounding_norm,
                    double null_norm, purelin_model *model);
/* Corrects the bias, the MSE and R^2 of the outputs so marked. */
purelin_status pl_measure_stale_losses(pl_problem *problem, purelin_model *model,
                                       purelin_error *error);

/* minimum_norm.c: projects the unscaled weights, [k][varying] in order, off the null vectors. */
purelin_status pl_minimize_norm(pl_solution *solution, pl_dd *weights, purelin_error *error);

/* stats.c: adds standard errors and tests to the report of an exported solution. */
purelin_status pl_compute_statistics(pl_solution *solution, purelin_model *model,
                                     purelin_error *error);
