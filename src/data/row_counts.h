/* What a pass records about its rows, apart from their values. */
#pragma once

#include "data/schema.h"

/* The arrays are optional, and indexed by raw column. */
typedef struct {
    size_t rows, dropped_rows;
    double *missing_cells;   /* the rows that the column dropped */
    double *rounding_errors; /* the largest error from converting its integers to doubles */
    bool has_rounding_errors;
} pl_row_counts;

/* Allocates both arrays as zeros, unless they exist. False if allocation fails. */
bool pl_reserve_row_counts(pl_row_counts *counts, pl_arena *arena, const purelin_schema *schema);

/* Adds counts whose column indices[j] is the schema's column j. nullptr means the same columns. */
void pl_add_row_counts(pl_row_counts *total, const purelin_schema *schema,
                       const pl_row_counts *part, const ptrdiff_t *indices);

/* Refuses a column whose rounding error would reach its tenth digit. `deviations` has the standard
 * deviation of each expanded column of a model; nullptr refuses any error. */
purelin_status pl_check_rounding_errors(const pl_row_counts *counts, const purelin_schema *schema,
                                        const double *deviations, purelin_error *error);

/* For a later pass of a fit, which must find as many rows as the first. */
purelin_status pl_check_same_rows(size_t before, size_t now, purelin_error *error);
