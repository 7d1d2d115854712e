/* The Schur complement S = R - W' P^-1 W of G = [P W; W' R], where the diagonal P is the block of
 * the first factor. These functions apply S through the tables, in one traversal each.
 *
 * S numbers its levels from 0, so its level j is level `eliminated_count + j` of G. A panel is
 * row-major, [size][width], with a width that is a multiple of PL_LEVEL_LANES. */
#pragma once

#include "linalg/levels/level_system.h"
#include "util/buffer.h"
#include "util/random.h"

constexpr size_t PL_LEVEL_LANES = 4;

/* Adjacent columns of a panel. With plain loops, GCC keeps a row's sums in memory. */
typedef double pl_lanes [[gnu::vector_size(PL_LEVEL_LANES * sizeof(double)),
                          gnu::aligned(sizeof(double)), gnu::may_alias]];

/* A Rayleigh quotient v'G v / v'diag(G) v up to this is rounding error of a double-double sum of
 * ten million terms, with a margin of 1,000. */
constexpr double PL_NULL_QUOTIENT = 1e-22;

typedef struct {
    pl_level_system system;
    size_t eliminated_count, size;
    size_t entry_count;    /* of all the tables */
    size_t *starts;        /* [factor_count + 1]: each factor's first level in S; 0 for the first */
    const pl_dd *diagonal; /* [size]: of R */
    pl_dd *inverses;       /* [eliminated_count]: P^-1 */
    size_t threads, partial_stride;
    pl_buffer partial_sums; /* [threads][partial_stride] */
    /* The last factors' columns of W' P^-1 W, [size][dense_width], which replace their tables of W
     * in a product. */
    size_t dense_factor_count, dense_width;
    double *dense_columns;
} pl_schur_operator;

/* A residual's partial sums are [size + 1][PL_PLANES][width]. The last row has the three sums of
 * pl_level_residual. */
enum { PL_HIGH, PL_LOW, PL_UNROUNDED, PL_PLANES };

/* One evaluation of the residual. Arrays of sums have one entry for each column. */
typedef struct {
    const pl_level_rhs *rhs;
    double *residual;       /* [levels][width]: B - G C */
    double *schur_residual; /* a panel: the same if the first factor's C were not rounded */
    double *energy;         /* C'B */
    double *square_norm;    /* C' diag(G) C */
    double *rounding;       /* the squared energy norm of the rounding of the first factor's C */
} pl_level_residual;

/* Sets arena->failed if allocation fails. */
void pl_init_schur_operator(pl_schur_operator *schur, const pl_level_system *system,
                            pl_arena *arena);
/* B = 0 and C = 0. Sets arena->failed if allocation fails. */
pl_level_rhs pl_make_zero_rhs(const pl_schur_operator *schur, size_t width, pl_arena *arena);

/* Prepares the traversals below for panels of up to `width` columns. False if allocation fails. */
[[nodiscard]] bool pl_reserve_schur_width(pl_schur_operator *schur, size_t width);
/* The same for the width of `rhs`, and points the arrays of `result` into `work`. */
[[nodiscard]] bool pl_reserve_level_residual(pl_schur_operator *schur, const pl_level_rhs *rhs,
                                             pl_buffer *work, pl_level_residual *result);

/* Forms the dense columns of small factors, such as years, where that makes products cheaper. False
 * if allocation fails. */
[[nodiscard]] bool pl_form_dense_columns(pl_schur_operator *schur, pl_arena *arena);
/* output = S input, in double precision. */
void pl_multiply_schur(const pl_schur_operator *schur, const double *input, double *output,
                       size_t width);
/* Fills `schur_residual`, `energy` and `square_norm` as the next function would if the other
 * factors' C were 0, but in double precision. */
void pl_reduce_level_rhs(const pl_schur_operator *schur, const pl_level_residual *result);
/* Solves for the first factor's C, given that of the others, and fills `result`, in double-double
 * precision. */
void pl_compute_level_residual(const pl_schur_operator *schur, const pl_level_residual *result);
/* Writes diagonal[size], that of S. */
void pl_compute_schur_diagonal(const pl_schur_operator *schur, pl_dd *diagonal);

static inline const pl_level_table *pl_get_level_table(const pl_schur_operator *schur, size_t f,
                                                       size_t g)
{
    return &schur->system.tables[f * schur->system.factor_count + g];
}
