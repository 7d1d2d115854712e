/* Reference implementations of the rules: the textbook equations, in long double. */
#pragma once

#include "support.h"

/* Runs the options' rule at their rate from zeros, on row-major doubles. Writes the weights,
 * [k][m + 1] with the bias last, and the last epoch's outputs, [n][k], unless `outputs` is NULL. */
void train_reference(purelin_data data, const purelin_options *options, double *weights,
                     double *outputs);

void assert_weights(const purelin_report *report, const double *weights, double tolerance);

/* Random rows whose targets are linear in the inputs, plus noise. Valid until the next call. */
purelin_data make_noisy_data(size_t n, size_t m, size_t k);
