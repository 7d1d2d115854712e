/* The inner loops. The sources in this directory are compiled once for each instruction set, and
 * the widest that the processor supports is selected on first use. A kernel neither allocates nor
 * fails: NaN and infinity propagate to its results. Views hold float64, float32 or float16, with
 * any strides and alignment. */
#pragma once

#include "runtime/progress.h"
#include "util/double_double.h"

/* The widest vector. A column that a kernel writes must be allocated to a multiple of this. */
enum { PL_PAD = 8 };

/* What packing does to each element: (x - shift[column]) * scale[column] * row_scale[row].
 * Any of the three may be nullptr. */
typedef struct {
    const double *shift, *scale, *row_scale;
} pl_affine_transform;

/* The precision of X'X off its diagonal. Every other sum is always in float64. */
typedef enum { PL_FLOAT64, PL_FLOAT32, PL_BFLOAT16 } pl_arithmetic;

/* Sums over rows, with x and y less their shifts, and s the row's weight. */
typedef struct {
    purelin_matrix x, y;
    const double *weights; /* nullptr: ones */
    const double *shift;   /* [m + k], or nullptr */
    /* Added to, column-major: m columns of s x x' (the upper triangle; below it is undefined), k of
     * s x y', and one of s x. */
    double *gram;
    size_t stride;
    double *y_sums, *y_squares; /* [k], added to */
    size_t threads;
    pl_progress *progress;    /* once cancelled, the sums are left incomplete */
    pl_arithmetic arithmetic; /* PL_BFLOAT16 only where pl_has_bfloat16 */
} pl_products;

/* outputs = (x - shift) weights' + bias. */
typedef struct {
    size_t inputs, outputs;
    const double *weights;      /* [outputs][inputs] */
    const double *bias, *shift; /* either may be nullptr */
} pl_layer;

constexpr size_t PL_INT16_ROWS = 6;
constexpr size_t PL_INT16_BAND = 16;

/* sums = x weights', modulo 2^32. The sizes are multiples of PL_INT16_ROWS, of 2, and of twice
 * PL_INT16_BAND. */
typedef struct {
    size_t rows, inputs, outputs;
    const int16_t *x;       /* [rows][inputs] */
    const int16_t *weights; /* see pl_get_int16_index */
    int32_t *sums;          /* [rows][outputs] */
} pl_int16_product;

/* The weights are [outputs / PL_INT16_BAND][inputs / 2][PL_INT16_BAND][2]. */
static inline size_t pl_get_int16_index(size_t inputs, size_t output, size_t input)
{
    return (output / PL_INT16_BAND * inputs + input / 2 * 2) * PL_INT16_BAND +
           output % PL_INT16_BAND * 2 + input % 2;
}

/* Residuals r = z[target] - bias - sum_j coefficient_j z[basis_j] of several problems, where z is a
 * row of [x y] times `scale`. */
typedef struct {
    purelin_matrix x, y;
    purelin_matrix x_low; /* the low halves, where x is double-double; else a nullptr view */
    const double *weights, *scale;
    const size_t *basis, *targets;
    size_t rank, problems;
    const pl_dd *coefficients; /* [problems][rank + 1], the bias last */
    pl_dd *sums;               /* [problems][rank + 2], added to: s r z[basis], s r, s r^2 */
    const double *shift;       /* [m], or nullptr: subtracted from x first, which must be exact */
    /* If not nullptr, in place of y: column c is 1 in the rows of first_class + c, and else -1. */
    const double *classes;
    size_t first_class;
    /* Optional, in double-double only: [problems][rows]. Each is added to its row's target, which
     * may then be PL_NO_TARGET, and is replaced by s r. */
    pl_dd *partial_residuals;
} pl_residuals;

constexpr size_t PL_NO_TARGET = SIZE_MAX;

/* An upper triangle R in column-major storage, as Cholesky and QR leave it. */
typedef struct {
    double *data;
    size_t size, stride;
} pl_triangle;

/* x becomes R x, R' x, R^-1 x or R^-T x, as in BLAS's DTRMV and DTRSV. */
typedef enum {
    PL_TRMV,
    PL_TRMV_TRANSPOSED,
    PL_TRSV,
    PL_TRSV_TRANSPOSED,
    PL_TRIANGULAR_OP_COUNT
} pl_triangular_op;

static inline bool pl_runs_backward(pl_triangular_op op)
{
    return op == PL_TRMV_TRANSPOSED || op == PL_TRSV;
}

/* A W = B, for a positive definite A. Solving overwrites A's upper triangle with R, where A = R'R,
 * and B with W. What lies below the diagonal is undefined afterwards. */
typedef struct {
    pl_triangle a;
    double *rhs; /* B: `count` columns, with A's stride */
    size_t count, threads;
} pl_system;

/* Row-major doubles. A whole vector may be read at the end of each row. */
typedef struct {
    const double *data;
    size_t count, columns, stride;
} pl_dense_rows;

/* Over one output's weights w: w^2, (w norm unit)^2, and w mean. */
typedef struct {
    double squares, scaled_squares, mean_dot;
} pl_weight_sums;

/* A group of rows to centre. The anchor is the index of the row with the largest weight. */
typedef struct {
    size_t count, anchor, stride;
    const double *weight_fractions, *sqrt_weights; /* for each row: s / sum s, and sqrt(s) */
    double *rows, *mean, *mean_low;
} pl_row_group;

/* Defined in rules.h. */
typedef struct pl_adaptive pl_adaptive;
typedef struct pl_samples pl_samples;
/* Defined in scatter.h. */
typedef struct pl_exact_products pl_exact_products;
typedef struct pl_scatter pl_scatter;

typedef struct {
    const char *name;
    size_t lanes; /* doubles in a vector */

    /* Packs into column-major doubles, padding each column with zeros to whole vectors. */
    void (*pack)(const purelin_matrix *view, pl_affine_transform transform, double *out,
                 size_t stride);
    /* The same, row-major. */
    void (*pack_rows)(const purelin_matrix *view, pl_affine_transform transform, double *out,
                      size_t stride);
    bool (*all_finite)(const purelin_matrix *view);

    /* Each `_work` returns the doubles of aligned workspace that its kernel needs. */
    size_t (*products_work)(const pl_products *job);
    void (*products)(const pl_products *job, double *work);

    /* Writes [rows][outputs], and returns whether all of it is finite. */
    size_t (*multiply_work)(size_t rows, const pl_layer *layer);
    bool (*multiply)(const purelin_matrix *x, const pl_layer *layer, double *outputs, double *work);
    void (*multiply_int16)(const pl_int16_product *job);

    /* In double-double arithmetic. */
    size_t (*residuals_work)(size_t rows, size_t m, size_t k);
    void (*residuals)(const pl_residuals *job, double *work);
    /* The same sums in doubles, where the targets are columns of y. `shift` is near the means. */
    size_t (*float64_residuals_work)(size_t m, size_t problems);
    void (*float64_residuals)(const pl_residuals *job, const double *shift, double *work);

    /* False if A is not positive definite. `work` holds solve_work doubles for each thread. */
    size_t (*solve_work)(size_t size);
    bool (*solve)(const pl_system *system, double *work);
    void (*apply_triangle)(pl_triangle r, pl_triangular_op op, double *x);

    /* Centres the view into group->rows from `column` on, and writes its means. It drops the anchor
     * and the rows of weight 0, and may overwrite a vector's width of later columns. */
    void (*center_rows)(const pl_row_group *group, const purelin_matrix *view, size_t column);
    /* These accumulate: each column's squares; the upper triangle of F F'; and `factors`
     * ([count][rows]) times F. */
    void (*add_squares)(pl_dense_rows rows, double *squares);
    void (*add_row_products)(pl_dense_rows rows, double *products, size_t stride);
    void (*add_combinations)(pl_dense_rows rows, const double *factors, size_t count, double *out,
                             size_t stride);

    pl_weight_sums (*sum_weights)(const double *weights, const double *norms, double unit,
                                  const double *means, size_t count);

    /* Writes [rows][stride]: u' (L D L')^-1 u for each row u and each of `stride` bidiagonal L, a
     * multiple of PL_PAD. The tables are [columns][stride], of -L(j, j - 1) and of 1 / D. */
    void (*quadratic_forms)(pl_dense_rows rows, const double *subdiagonals, const double *inverses,
                            size_t stride, double *out);

    /* Gives the same bits however the samples are divided among calls. */
    size_t (*adapt_work)(const pl_adaptive *layer);
    void (*adapt)(pl_adaptive *layer, const pl_samples *samples, double *work);
    void (*exact_products)(const pl_exact_products *job);
    void (*scatter)(const pl_scatter *job);
} pl_kernel;

const pl_kernel *pl_get_kernel(void);

/* Whether a kernel's bfloat16 dot products are faster than its float32 ones. */
bool pl_has_bfloat16(const pl_kernel *kernel);

/* The kernels that this processor supports, the widest first; nullptr past the last. */
const pl_kernel *pl_kernel_at(size_t index);
