/* A model's error on given rows. */
#pragma once

#include "kernel/kernel.h"
#include "pass/sums.h"

/* As purelin_score, without a confusion matrix. */
purelin_status pl_score(const purelin_model *model, pl_reader *reader, purelin_scores **scores,
                        purelin_error *error);
extern const pl_reducer pl_score_reducer;

/* Sets the report's accuracy, and up to PURELIN_MAX_CONFUSION_CLASSES its confusion matrix. */
purelin_status pl_measure_accuracy(purelin_model *model, pl_reader *reader, purelin_error *error);

typedef struct {
    double mean, variance;
} pl_residual_moments;

/* Each output's residuals on the training rows, which must still number `rows`. */
purelin_status pl_measure_residuals(const purelin_model *model, pl_reader *reader, size_t rows,
                                    pl_residual_moments *moments, purelin_error *error);
