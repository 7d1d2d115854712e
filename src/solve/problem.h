/* A least-squares problem: finalized moments, and the tolerances that define their rank. */
#pragma once

#include "linalg/triangular.h"
#include "summary/scattered/exact_gram.h"
#include "summary/summary.h"
#include "util/accuracy.h"
#include "util/norm.h"
#include "util/options.h"

/* A Gram matrix resolves no relative residual below about the square root of its rounding error. */
constexpr double PL_GRAM_NOISE = 1e-7;

/* The columns that hold the powers of one numeric input at one delay. */
typedef struct {
    size_t first, step, count;
} pl_powers;

typedef struct {
    pl_moments *moments; /* a method may replace them by their QR form */
    const purelin_schema *schema;
    const purelin_options *options;
    pl_reader *reader; /* nullptr if the rows cannot be read again */
    size_t rows, m, k;
    pl_execution_context execution; /* its backend is the one that formed the moments */
    pl_constraints constraints;
    pl_moments *qr_moments; /* optional, zeroed: receives the QR form, if a solution yields it */

    bool is_scattered; /* the moments came from level sums, as those of another pass should */
    /* If factors were eliminated: the moments in double-double, and those factors' rank if needed.
     */
    const pl_exact_gram *exact;
    size_t absorbed_rank;

    pl_arena arena;
    bool is_small;        /* the cost of another pass is negligible */
    double unit_sd;       /* the standard deviation of a column of norm 1 */
    double *norms;        /* [m + k], centered if there is a bias */
    double *noise;        /* [m]: the arithmetic's rounding error in each input, as a norm */
    double *tolerances;   /* [m]: that plus the rounding error of its values; see problem.c */
    double *power_errors; /* [m]: the error from rounding a power to a double, as a norm */
    bool *constants;      /* [m], of underdetermined data; nullptr if there are none */
    pl_powers *powers;
    size_t power_count;                  /* 0 at degree 1 */
    bool *redundant;                     /* [m]: powers that lower ones determine; may be nullptr */
    size_t first_aliased, aliased_count; /* see pl_exclude_aliased_dummies */
    bool *stale_losses;     /* [k]: the exported weights' loss differs from the solution's */
    double max_rounding;    /* the largest change of the predictions by export, relative to |y| */
    bool powers_unresolved; /* a power is redundant only because the powers are rounded */
    bool drops_inputs;      /* see pl_raise_tolerances */
    double *row_products;   /* the cache of pl_copy_row_products */
} pl_problem;

/* Borrows the moments of a prepared summary. Free the arena after any status. */
purelin_status pl_problem_init(pl_problem *problem, purelin_summary *summary, pl_reader *reader,
                               const purelin_options *options, pl_execution_context execution,
                               purelin_error *error);

/* Sets the tolerances from these centered norms, with at least this relative noise. */
void pl_set_tolerances(pl_problem *problem, double *norms, double min_noise);
/* Without a bias, the first factor has every level, and its dummies sum to 1 at each delay. So its
 * first level is redundant at all delays but the first. Makes those inputs count as constant. */
void pl_exclude_aliased_dummies(pl_problem *problem);

/* Raises the tolerances, so that inputs whose weights would cancel in doubles are dropped. */
void pl_raise_tolerances(pl_problem *problem);

/* Replaces the moments by those of another pass, in doubles. */
purelin_status pl_summarize_again(pl_problem *problem, pl_accumulation_mode mode,
                                  purelin_error *error);
/* Replaces the moments by their QR form: from the rows, if they can be read again. */
purelin_status pl_factor_problem(pl_problem *problem, purelin_error *error);

/* Whether F has fewer rows than inputs, and the dual form is worth using. */
bool pl_is_underdetermined(const pl_problem *problem);

/* row_products.c: a copy of the upper triangle of F F', followed by `extra_columns`. */
purelin_status pl_copy_row_products(pl_problem *problem, pl_arena *arena, size_t extra_columns,
                                    pl_triangle *copy, purelin_error *error);

static inline bool pl_can_refine(const pl_problem *problem)
{
    return problem->reader || problem->exact;
}

/* The rows, less the degrees of freedom of the bias and of any eliminated factors. */
static inline size_t pl_count_free_rows(const pl_problem *problem)
{
    return problem->rows - !problem->options->no_bias - problem->absorbed_rank;
}

static inline bool pl_is_constant(const pl_problem *problem, size_t input)
{
    return problem->norms[input] <= problem->tolerances[input];
}

static inline bool pl_is_aliased(const pl_problem *problem, size_t input)
{
    return input - problem->first_aliased < problem->aliased_count;
}

/* An input's mean if subtracting it is exact (by Sterbenz's lemma), and otherwise 0. */
static inline double pl_get_exact_shift(const pl_problem *problem, size_t input)
{
    double mean = problem->moments->mean[input];
    return 4 * problem->norms[input] <= fabs(mean) * sqrt(problem->moments->min_weight) ? mean : 0;
}
