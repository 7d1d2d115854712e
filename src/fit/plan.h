#pragma once

#include "fit/solvers.h"

typedef struct {
    const pl_solver *solver;
    bool learns_first; /* an online rule runs its first epoch in place of the summary's pass */
    /* Above 0, conjugate gradients go first, and may take this many flops. If that is finite, the
     * rest of the plan follows their failure. */
    double cg_flops;

    pl_accumulation_mode mode;
    pl_gram_backend backend; /* the precision and the device of that pass */
    pl_method_chain chain;
    /* With more inputs than this, large factors are eliminated as absorbed ones are. */
    size_t max_dense_inputs;
} pl_plan;

/* Checks the options, and makes every choice that precedes the first pass. `reader` is nullptr if
 * the summary already exists. */
purelin_status pl_make_plan(const purelin_options *options, const purelin_schema *schema,
                            pl_reader *reader, pl_plan *plan, purelin_error *error);
