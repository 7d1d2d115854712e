/* The report's plots. `i` is an output's index. */
#pragma once

#include <stdio.h>

#include "cli/report/sample.h"

constexpr int CLASS_COLOR_COUNT = 10; /* c0 to c9 in the style sheet */

void plot_predictions(FILE *out, const sample *rows, size_t i);
void plot_residuals(FILE *out, const sample *rows, size_t i);
void plot_ridge_curve(FILE *out, const purelin_report *report, size_t i);
/* `direct_mse` is the direct solver's MSE, or NaN if unknown. */
void plot_learning_curve(FILE *out, const purelin_report *report, double direct_mse);

/* Whether the model is a classifier of two numeric inputs. */
bool has_boundary(const purelin_model *model);
purelin_status plot_decision_boundary(FILE *out, const purelin_model *model, const sample *rows,
                                      purelin_error *error);
