/* The design matrix Xc = X - 1 mean', with row weights S, as stored rows and their statistics.
 * Without a bias, every mean is 0. */
#pragma once

#include "solve/iterative/row_store.h"

typedef struct {
    pl_row_store store;
    bool has_bias;
    size_t threads;

    size_t size;      /* the stored columns; inputs that have no nonzeros may have none */
    uint32_t *inputs; /* [size]: the input of each; nullptr if they are the same */
    pl_dd *shifts;    /* [size]: what was subtracted, exactly, from each stored column */
    double *means;    /* [size]: of the stored columns; at most about 3 standard deviations */
    double *squares;  /* [size]: squared centered norms; 0 marks a constant column */
    double max_square;

    pl_dd *target_means;    /* [k] */
    double *target_squares; /* [k] */
} pl_design;

/* Completes a design that has rows in its store, `has_bias` and `threads`. It allocates in the
 * store's arena. `report` names the columns in messages. */
purelin_status pl_prepare_design(pl_design *design, const purelin_report *report,
                                 purelin_error *error);

static inline size_t pl_get_input_index(const pl_design *design, size_t column)
{
    return design->inputs ? design->inputs[column] : column;
}

/* A pass gives each thread the same fraction of every block. */
static inline size_t pl_get_first_row(const pl_row_block *block, size_t thread, size_t threads)
{
    return block->x.rows * thread / threads;
}

/* The time of a pass with `width` outputs, in floating-point operations of a matrix product. */
double pl_estimate_pass_flops(const pl_design *design, size_t width);
size_t pl_count_pass_threads(const pl_design *design, size_t width);
