/* A uniform sample of the training rows with their predictions, from one more pass. */
#pragma once

#include "purelin_table.h"

constexpr int SAMPLE_ROWS = 2000;
constexpr int PLOTTED_OUTPUTS = 6;

typedef struct {
    double inputs[2];                  /* the first two raw inputs */
    double actual[PLOTTED_OUTPUTS];    /* a classifier has one: the index of the class */
    double predicted[PLOTTED_OUTPUTS]; /* not for a classifier */
} sample_row;

typedef struct {
    sample_row *rows;
    size_t count, total_rows;
} sample;

purelin_status sample_rows(sample *self, const purelin_model *model, const purelin_table *table,
                           size_t threads, purelin_error *error);
