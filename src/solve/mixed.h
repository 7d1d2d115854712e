#pragma once

#include "solve/solution.h"

typedef struct {
    pl_gram_backend backend;
    double speed;          /* of its products, relative to doubles */
    double min_eigenvalue; /* several times what rounding can give a null direction */
    double rounding;       /* of one value, which averages out over the rows */
} pl_precision;

extern const pl_precision pl_float32_precision, pl_bfloat16_precision;

/* Whether a factor with these singular values is usable, and its contraction factor. */
bool pl_exceeds_rounding(const pl_precision *precision, pl_singular_range sigma);
double pl_estimate_contraction(const pl_precision *precision, pl_singular_range sigma, double rows,
                               double m);
/* Whether the inputs' products are within the range of float32. */
bool pl_fits_float32(const pl_problem *problem);

/* Returns PURELIN_UNSOLVED if the precision is too low. */
purelin_status pl_solve_mixed(pl_solution *solution, purelin_error *error);
