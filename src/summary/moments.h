/* The numeric part of a summary: the weighted means of Z = [X Y], and its centered moments
 *
 *     sum_i s_i (z_i - mean)(z_i - mean)'  =  Gram  +  F'F  +  diag(0, residual_norms^2)
 *
 * of which X'X, X'Y and the diagonal of Y'Y are stored. The Gram matrix is fast, but squares the
 * condition number. The matrix F does not: it buffers small blocks, and becomes the R of a QR
 * factorization for ill-conditioned data. Two groups of rows merge by adding their terms, with one
 * more row of F for the difference of their means:
 *
 *     sqrt(s_a s_b / (s_a + s_b)) (mean_b - mean_a)
 *
 * A failed call may move moments between the terms but preserves their sum, except that
 * pl_moments_add may have added part of a block of more than PL_GROUP_ROWS rows. */
#pragma once

#include "data/block.h"
#include "kernel/kernel.h"
#include "summary/sparse_products.h"

constexpr size_t PL_GROUP_ROWS = 256; /* rows appended to F at a time, in cache */

typedef enum {
    PL_GRAM,         /* always the Gram matrix; another pass can correct an inaccurate one */
    PL_GRAM_CHECKED, /* the Gram matrix while pl_check_gram accepts it, and then QR */
    PL_QR            /* always QR */
} pl_accumulation_mode;

typedef struct {
    size_t threads; /* for one block's arithmetic */
    pl_progress *progress;
    pl_gram_backend backend;
    bool is_overdetermined; /* rows are known to outnumber inputs */
} pl_execution_context;

typedef struct {
    size_t m, k;
    pl_accumulation_mode mode;
    pl_dd weight;
    double *mean, *mean_low; /* [m + k], as double-doubles */
    double *residual_norms;  /* [k]: of the targets, eliminated from F by QR */
    /* [m + k]: from the last pl_check_gram, a diagonal matrix below X'X, and a lower bound on each
     * output's loss. Both stay valid as rows are added. */
    double *lower_bounds;
    double *block_mean; /* [2][m + k]: working memory */
    /* The relative error in the weights from a Gram matrix that was converted to rows of F. */
    double gram_error;
    double *excess_roundoff;       /* [m]; see rounding.c */
    double min_weight, max_weight; /* of the rows, and above 0 */

    bool has_gram;
    pl_buffer gram;         /* as in pl_products, then Y's sums of squares and sums */
    size_t addend_count;    /* the additions to it so far */
    pl_buffer compensation; /* their rounding errors, for Kahan summation */
    pl_buffer rows;         /* F, row-major */
    size_t row_count;

    pl_arena arena;
    pl_buffer block_gram, work;
    pl_buffer dense_columns, tile; /* for blocks with sparse rows or class labels */
} pl_moments;

static inline size_t pl_get_gram_stride(const pl_moments *moments)
{
    return pl_round_up(moments->m, PL_PAD) | PL_PAD;
}
static inline size_t pl_get_row_stride(const pl_moments *moments)
{
    return pl_round_up(moments->m + moments->k + PL_PAD - 1, PL_PAD) | PL_PAD;
}
static inline size_t pl_get_squares_offset(const pl_moments *moments)
{
    return pl_get_gram_stride(moments) * (moments->m + moments->k + 1);
}
static inline size_t pl_get_gram_size(const pl_moments *moments)
{
    return pl_get_squares_offset(moments) + 2 * moments->k;
}

/* The offset of entry (i, j) of Z'Z in the Gram buffer. Of Y'Y, only the diagonal exists. */
static inline size_t pl_get_gram_offset(const pl_moments *moments, size_t i, size_t j)
{
    size_t row = pl_min(i, j), column = pl_max(i, j);
    return row < moments->m ? column * pl_get_gram_stride(moments) + row
                            : pl_get_squares_offset(moments) + row - moments->m;
}

static inline double pl_get_gram(const pl_moments *moments, size_t i, size_t j)
{
    return moments->gram.data[pl_get_gram_offset(moments, i, j)];
}
static inline double *pl_get_row(const pl_moments *moments, size_t i)
{
    return moments->rows.data + i * pl_get_row_stride(moments);
}
static inline pl_dense_rows pl_get_columns(const pl_moments *moments, size_t first, size_t end)
{
    return (pl_dense_rows){moments->rows.data + first, moments->row_count, end - first,
                           pl_get_row_stride(moments)};
}
static inline pl_dd pl_get_mean(const pl_moments *moments, size_t j)
{
    return (pl_dd){moments->mean[j], moments->mean_low[j]};
}

/* The moments can be freed after any status. */
purelin_status pl_moments_init(pl_moments *moments, size_t m, size_t k, pl_accumulation_mode mode,
                               purelin_error *error);
/* New moments whose column j is the old column indices[j], or zeros for -1. nullptr makes a copy.
 */
purelin_status pl_moments_remap(pl_moments *to, size_t m, size_t k, const pl_moments *from,
                                const ptrdiff_t *indices, purelin_error *error);
/* Appends outputs that have been 0 so far, or removes the last outputs. */
purelin_status pl_resize_outputs(pl_moments *moments, size_t k, purelin_error *error);
void pl_moments_free(pl_moments *moments);
void pl_free_workspace(pl_moments *moments);

/* Moves the means into F, which makes the moments those about the origin. */
purelin_status pl_moments_uncenter(pl_moments *moments, purelin_error *error);

/* Turns targets of 0 and 1 into -1 and 1. */
void pl_moments_encode_signs(pl_moments *moments);

/* The centered norm of each of the m + k columns of finalized moments. */
void pl_compute_norms(const pl_moments *moments, double *norms, size_t threads);

/* Reserves capacity for more rows of F. */
purelin_status pl_reserve_rows(pl_moments *moments, size_t extra_rows, purelin_error *error);

/* Merges a group's weight and mean. Appends a row to F, which must have the capacity. */
void pl_merge_mean(pl_moments *moments, pl_dd weight, const double *high, const double *low);

/* Fails if the moments would exceed PURELIN_MAX_SUMMARY_INPUTS or the memory limit. */
purelin_status pl_check_size(size_t rows, size_t m, purelin_error *error);

static inline purelin_status pl_check_width(size_t m, purelin_error *error)
{
    return pl_check_size(m, m, error);
}

/* Every operation on F partitions the columns alike, so they stay in each thread's cache. */
size_t pl_get_row_threads(size_t rows, size_t m, size_t threads);

/* ---- rounding.c ---- */

/* Records the rounding and the weights of a block that was added. `means` are near those of its x;
 * sparse rows need none. If it has codes, the moments are those of the numeric inputs. */
void pl_record_rounding(pl_moments *moments, const pl_block *block, const double *means);

/* For a saved summary without that record: equal weights, and the schema's precision. */
void pl_assume_rounding(pl_moments *moments, const purelin_schema *schema);

/* ---- accumulate.c ---- */

/* Whether the targets are class labels that were not expanded to dummies in y. */
static inline bool pl_has_class_labels(const pl_block *block)
{
    return block->classes && !block->y.columns;
}
bool pl_has_finite_classes(const pl_block *block);
/* Whether a block has class labels, of too many classes to write their dummies. */
bool pl_sums_by_class(const pl_moments *moments, const pl_block *block);

/* Writes `count` rows of m doubles: every `step`-th sparse row. */
void pl_densify_rows(pl_sparse_rows rows, size_t count, size_t step, size_t m, double *out);

/* Appends a dense block to F. */
purelin_status pl_append_rows(pl_moments *moments, const pl_block *block,
                              const pl_execution_context *execution, purelin_error *error);
/* Adds a block, which may have sparse rows, and class labels below k. Its codes are ignored. Only
 * the second records its rounding. */
purelin_status pl_accumulate(pl_moments *moments, const pl_block *block,
                             const pl_execution_context *execution, purelin_error *error);
purelin_status pl_moments_add(pl_moments *moments, const pl_block *block,
                              const pl_execution_context *execution, purelin_error *error);
purelin_status pl_moments_merge(pl_moments *moments, const pl_moments *other,
                                const pl_execution_context *execution, purelin_error *error);

/* Leaves either a Gram matrix or at most m rows of F, and frees the workspace. */
purelin_status pl_moments_finalize(pl_moments *moments, const pl_execution_context *execution,
                                   purelin_error *error);

/* ---- gram.c ---- */

/* Add a block, or F, to the Gram matrix. If that would be inaccurate or out of range, they add
 * nothing and set the mode to PL_QR. A block's mean is written to `mean` (m + k high parts, then
 * the low parts) for the caller to merge. */
purelin_status pl_accumulate_block(pl_moments *moments, const pl_block *block,
                                   const pl_execution_context *execution, double *mean,
                                   purelin_error *error);
purelin_status pl_accumulate_rows(pl_moments *moments, const pl_execution_context *execution,
                                  purelin_error *error);

/* Writes the Gram matrix plus `addend` to `sum`, which may alias either, and must become the Gram
 * matrix. */
purelin_status pl_add_to_gram(pl_moments *moments, const double *addend, double *sum,
                              size_t threads, purelin_error *error);

/* ---- factored.c ---- */

/* Converts the Gram matrix to rows of F, and reduces F to at most m rows by QR. */
purelin_status pl_factor_moments(pl_moments *moments, const pl_execution_context *execution,
                                 purelin_error *error);

/* Converts the Gram matrix of one sparse block to rows of F. They are accurate if the inputs are
 * well-conditioned, apart from those that are exactly a constant plus a signed sum of others. */
purelin_status pl_factor_block_moments(pl_moments *moments, const pl_block *block,
                                       const pl_execution_context *execution, bool *is_accurate,
                                       purelin_error *error);

/* Tests whether a solve with `gram` would meet PL_WEIGHT_TOLERANCE and PL_LOSS_TOLERANCE. */
purelin_status pl_check_gram(pl_moments *moments, const double *gram,
                             const pl_execution_context *execution, bool *is_accurate,
                             purelin_error *error);
