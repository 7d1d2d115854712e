/* Rank-revealing QR for columns whose sizes differ by many orders of magnitude. */
#pragma once

#include "util/arena.h"

typedef struct {
    double *data; /* column-major: `columns` to factor, then `extra` that are multiplied by Q' */
    size_t rows, columns, extra, stride;
    size_t *order; /* each column's input; permuted with the columns */
    /* By input: what its column was multiplied by, and its rounding before that. */
    const double *scale, *tolerances;
} pl_graded_matrix;

/* Overwrites the matrix with R, zeros below it. The pivot is the column with the largest unscaled
 * remainder, among those whose remainder is `margin` times its rounding, if there are any. Needs
 * pl_blas_enter. False if allocation fails. */
bool pl_factor_graded(const pl_graded_matrix *matrix, double margin, size_t *rank);
