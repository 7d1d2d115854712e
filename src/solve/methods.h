/* The methods that a plan can list. Each is skipped unless its precondition holds, and the next is
 * tried if it fails or misses the tolerances. */
#pragma once

#include "solve/solution.h"

typedef enum : uint8_t {
    PL_NO_METHOD,
    PL_DUAL_CHOLESKY,    /* if pl_is_underdetermined, and without `stats`; see dual.h */
    PL_DUAL_QR,          /* likewise, with a ridge and many inputs */
    PL_MIXED,            /* if the moments are in low precision */
    PL_CHOLESKY,         /* if the moments have a Gram matrix; refined */
    PL_PIVOTED_CHOLESKY, /* if that factorization failed, and without a ridge; refined */
    PL_PIVOTED_QR,       /* with an SVD if the rank is in doubt; refined */
    PL_SVD,              /* the same, always with the SVD */
    PL_REFINED_QR,       /* PL_PIVOTED_QR without null constraints */
    PL_UNREFINED_QR,     /* if the moments are in QR form; enough to find the rank */
    PL_PLAIN_CHOLESKY,   /* these three are not refined, and fail below six digits */
    PL_GAUSS,
    PL_CRAMER,
} pl_method;

typedef struct {
    pl_method methods[8]; /* in order, ended by PL_NO_METHOD */
    bool needs_full_rank; /* a dependent or constant input is an error */
    bool may_drop_inputs; /* where the exact weights would cancel in doubles */
} pl_method_chain;

static inline bool pl_is_dual(pl_method method)
{
    return method == PL_DUAL_CHOLESKY || method == PL_DUAL_QR;
}

/* For auxiliary solves that must handle any rank, whatever the plan is. */
extern const pl_method_chain pl_rank_revealing_chain;

/* Tries the chain's primal methods in order. */
purelin_status pl_run_methods(pl_solution *solution, const pl_method_chain *chain,
                              purelin_error *error);

/* powers.c: the same, repeated until every dependence that it finds also holds for powers. */
purelin_status pl_solve_with_true_rank(pl_solution *solution, const pl_method_chain *chain,
                                       purelin_error *error);
/* Solves again without the powers that lower powers determine, if there are any. */
purelin_status pl_drop_redundant_powers(pl_solution *solution, const pl_method_chain *chain,
                                        purelin_error *error);

/* factored_copy.c: a copy of the moments in QR form, to be freed after any status. If the rows can
 * be read again, its gram_error is at most `tolerance`. */
purelin_status pl_copy_factored(pl_problem *problem, double tolerance, pl_moments *copy,
                                purelin_error *error);
/* The same from a refined solution of every output, if it is accurate enough. `copy` is zeroed. */
purelin_status pl_factor_from_solution(pl_solution *solution, double tolerance, pl_moments *copy,
                                       purelin_error *error);
/* An unsolved solution for every output, without a ridge. Check the problem's arena. */
pl_solution pl_make_unpenalized(pl_problem *problem);
