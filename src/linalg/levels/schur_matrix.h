/* The Schur complement S of schur_operator.h as a sparse matrix, in double-double precision. */
#pragma once

#include "linalg/levels/schur_operator.h"

/* Both triangles and the diagonal. A row's columns are in no particular order. */
typedef struct {
    size_t size;
    size_t *offsets; /* [size + 1] */
    uint32_t *columns;
    pl_dd *values;
} pl_schur_matrix;

typedef struct {
    double product_count; /* to form one triangle */
    double entry_count;   /* of one triangle, estimated from a sample of the rows */
} pl_schur_cost;

[[nodiscard]] purelin_status pl_estimate_schur_cost(const pl_schur_operator *schur,
                                                    pl_schur_cost *cost, purelin_error *error);

/* Leaves matrix->offsets nullptr if one triangle has more than `max_entry_count` entries. */
[[nodiscard]] purelin_status pl_form_schur_matrix(const pl_schur_operator *schur,
                                                  size_t max_entry_count, pl_schur_matrix *matrix,
                                                  pl_arena *arena, purelin_error *error);
