/* A block: encoded rows, as reducers and predictions read them. */
#pragma once

#include "data/schema.h"
#include "util/buffer.h"
#include "util/double_double.h"
#include "util/sparse.h"

typedef struct {
    const purelin_schema *schema;
    purelin_matrix x;      /* the numeric inputs, with their powers and delays */
    purelin_matrix x_low;  /* the low halves of the powers, if requested; else a null view */
    purelin_matrix codes;  /* level indices: a column of doubles for each factor and delay */
    pl_sparse_rows sparse; /* if it has rows: all the inputs, and x has no columns */
    purelin_matrix y;      /* no columns for a classifier */
    const double *classes; /* a classifier's level indices; -1 for an unseen class */
    const double *weights; /* nullptr for ones */
    pl_dd weight;          /* their sum */
    double min_weight, max_weight;   /* of those above 0 */
    const struct pl_decoder *origin; /* for pl_get_precision */
    bool checked;                    /* no raw cell is invalid, so a NaN is a missing cell */
    size_t first_row; /* in the table, or for matrices from a source in their chunk */
} pl_block;

/* What a consumer returns for a number that is not finite. The encoder then looks for the cell. */
#define PL_NOT_FINITE(error)                                                                       \
    PL_BAD_DATA(error, "the values are too large: a power or a product of them overflows")

/* An odd number of cache lines, so that a block's columns fall in different cache sets. */
static inline size_t pl_block_stride(size_t rows)
{
    return pl_round_up(rows, 8) | 8;
}

/* Sets the sum and the range of the weights, and returns how many are above 0. */
size_t pl_measure_weights(pl_block *block);

/* Whether some inputs are not in x. */
static inline bool pl_has_sparse_inputs(const pl_block *block)
{
    return block->codes.columns || block->sparse.rows;
}

/* Rows `first` to first + count. The sum and the range of the weights stay the whole block's. */
pl_block pl_slice_block(const pl_block *block, size_t first, size_t count);

/* The class that a model's first output stands for: of two classes, only the second has one. */
static inline size_t pl_get_first_class(const purelin_schema *schema)
{
    return pl_get_expansion(schema, schema->input_count, PL_MODEL_LEVELS).first;
}

/* Writes a model's targets less `shift`, which may be nullptr, as the kernel's `pack` does. A
 * classifier's are -1 and 1. */
void pl_pack_targets(const pl_block *block, const double *shift, double *out, size_t stride);

/* One worker's memory for the blocks of a pass. A zeroed one is empty. */
typedef struct {
    pl_buffer entries, kernel_work, dense_weights;
} pl_block_workspace;

void pl_free_block_workspace(pl_block_workspace *workspace);

/* For the online rules and the solvers that factor rows: replaces the codes by dummies in x, and
 * the classes by dummies in y. With PL_MODEL_LEVELS those of y are -1 and 1. False if allocation
 * fails. */
bool pl_densify_block(pl_block *block, pl_coding coding, pl_buffer *storage);

/* The indices of x's columns among the expanded inputs, in a block that has codes. Returns their
 * count. `indices` may be nullptr. */
size_t pl_list_numeric_columns(const purelin_schema *schema, pl_coding coding, size_t *indices);

/* The inputs that are not in x, from the block's row `first` on: its sparse rows, or an entry of 1
 * for each code but a baseline's. A code that is NaN gives an entry of NaN, in column 0. The levels
 * of absorbed inputs follow the m expanded inputs. A delayed factor's columns are in any order.
 * False if allocation fails. */
bool pl_get_sparse_inputs(const pl_block *block, pl_coding coding, size_t first, size_t count,
                          pl_buffer *storage, pl_sparse_rows *rows);
