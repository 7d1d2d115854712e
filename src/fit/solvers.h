/* The table of solvers, which every interface reads. */
#pragma once

#include "solve/methods.h"

typedef enum {
    PL_RUNS_ON_CUDA = 1 << 0,
    PL_NEEDS_FULL_RANK = 1 << 1,
    PL_NEEDS_CORE_BLAS = 1 << 2,     /* forms X'X by the calls of core.c */
    PL_NEEDS_QR_FORM = 1 << 3,       /* never forms X'X */
    PL_NEEDS_LOW_PRECISION = 1 << 4, /* forms X'X in float32 or bfloat16 */
    PL_NEEDS_ROWS = 1 << 5,          /* keeps the nonzeros in memory, and forms no summary */
} pl_solver_flag;

typedef struct {
    purelin_solver about;
    unsigned flags;
    pl_method methods[2]; /* none: the plan chooses */
} pl_solver;

/* Finds the solver that the options name, and checks them before any row is read. */
purelin_status pl_find_solver(const purelin_options *options, const purelin_schema *schema,
                              bool rewinds, const pl_solver **solver, purelin_error *error);
/* Checks that it can fit these columns, from this reader or with nullptr from a summary. */
purelin_status pl_check_solver_rows(const pl_solver *solver, const purelin_options *options,
                                    const purelin_schema *schema, const pl_reader *reader,
                                    purelin_error *error);
