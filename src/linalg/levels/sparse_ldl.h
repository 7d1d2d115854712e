/* A partial factorization L D L' of the positive semidefinite Schur complement, in minimum-degree
 * order and double-double precision. The levels that it has not eliminated are the core. */
#pragma once

#include "linalg/levels/schur_matrix.h"

typedef struct pl_sparse_ldl pl_sparse_ldl;

typedef struct {
    size_t max_degree;         /* of a pivot */
    size_t max_core_entries;   /* of the core's matrix, estimated from a sample of its rows */
    size_t max_dense_size;     /* a core of this size is eliminated whatever those two limits */
    size_t max_factor_entries; /* of L */
} pl_ldl_limits;

/* The Schur complement on the core, rounded to doubles. Its rows' columns are in no order. */
typedef struct {
    size_t size;
    uint32_t *levels; /* [size], increasing */
    double *diagonal; /* [size]: 0 for a level whose row is zero but for rounding */
    size_t *offsets;  /* [size + 1]; nullptr if the core is all of S, applied through the tables */
    uint32_t *columns;
    double *values;
} pl_core_matrix;

/* Borrows `schur` and the matrix's arrays. nullptr if allocation fails. */
pl_sparse_ldl *pl_sparse_ldl_new(const pl_schur_operator *schur, pl_schur_matrix matrix);
void pl_sparse_ldl_free(pl_sparse_ldl *ldl);

/* Eliminates levels until it reaches a limit. A later call with higher limits continues. */
[[nodiscard]] purelin_status pl_eliminate_levels(pl_sparse_ldl *ldl, pl_ldl_limits limits,
                                                 purelin_error *error);
[[nodiscard]] purelin_status pl_extract_core_matrix(pl_sparse_ldl *ldl, pl_core_matrix *core,
                                                    pl_arena *arena, purelin_error *error);
size_t pl_count_zero_pivots(const pl_sparse_ldl *ldl);

/* These overwrite a panel by (L D)^-1 or by L'^-1 times it. Between them, the caller solves the
 * core's system on the core's rows. A zero pivot's level gets the solution 0. The first
 * adds to energies[width] the eliminated levels' share of the solution's squared energy norm. */
void pl_substitute_forward(const pl_sparse_ldl *ldl, double *panel, size_t width, double *energies);
void pl_substitute_backward(const pl_sparse_ldl *ldl, double *panel, size_t width);
