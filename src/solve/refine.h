#pragma once

#include "pass/sums.h"
#include "solve/solution.h"

typedef enum {
    PL_MEASURE_LOSSES, /* only those that the moments cannot resolve; the coefficients stay */
    PL_REFINE_MIXED,   /* in doubles, from a low-precision factor to a backward-stable error */
    PL_REFINE_FLOAT64, /* in doubles, to the tolerances */
    PL_REFINE_ALL,     /* in double-double, to the tolerances */
    PL_REFINE_OUTPUTS, /* likewise without the null vectors, once the amplification is known */
} pl_refinement_mode;

/* Reads the rows again, if possible, until the mode's tolerances are met or the steps stagnate. */
purelin_status pl_run_refinement(pl_solution *solution, pl_refinement_mode mode,
                                 purelin_error *error);
/* PL_REFINE_ALL, after PL_REFINE_FLOAT64 if that is expected to suffice. */
purelin_status pl_refine(pl_solution *solution, purelin_error *error);

/* residual_pass.c: one pass, as in pl_residuals. The caller fills in the basis, the targets, the
 * m + k scales and the coefficients. */
typedef struct {
    size_t rank, *basis, *targets;
    double *scale;
    pl_dd *coefficients, *sums;
    pl_dd *biases; /* workspace */
} pl_residual_pass;

/* For `count` right-hand sides. Check the arena. */
pl_residual_pass pl_allocate_residual_pass(pl_arena *arena, const pl_problem *problem, size_t rank,
                                           size_t count);
purelin_status pl_run_residual_pass(const pl_problem *problem, const pl_residual_pass *pass,
                                    size_t count, bool in_float64, purelin_error *error);
extern const pl_reducer pl_residual_reducer;

/* exact_residuals.c: the same sums, for a problem without a bias. */
void pl_compute_exact_residuals(const pl_exact_gram *gram, const pl_residual_pass *pass,
                                size_t count);
