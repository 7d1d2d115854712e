/* The decoder converts a batch's column groups to a schema's raw columns, as floating-point
 * matrices. Each worker has one. A missing cell becomes NaN, and a level its index in the schema.
 * An unseen level of an input becomes a NaN with its sign bit set, and an unseen class -1. */
#pragma once

#include <pthread.h>

#include "data/batch.h"
#include "data/column_decoder.h"
#include "data/row_counts.h"

typedef struct {
    const purelin_column_group *group;
    size_t index;
} pl_stored_column;

static inline const purelin_column *pl_describe_stored_column(pl_stored_column stored)
{
    static const purelin_column unnamed;
    return stored.group->columns ? &stored.group->columns[stored.index] : &unnamed;
}

/* The columns of one role in the current batch. */
typedef struct {
    bool present;
    /* Either one group has them all in order, or `columns` has a pl_stored_column for each. */
    const purelin_column_group *group;
    pl_vector columns;
    bool translated; /* some are categorical, or have a dictionary */
    pl_buffer values;
} pl_role_binding;

/* Set the fields down to `options`, and zero the others. */
typedef struct pl_decoder {
    purelin_schema schema; /* gains the new levels if `inserts_levels` */
    bool inserts_levels, reads_targets;
    bool numeric_inputs; /* no input of the schema is categorical */
    const purelin_source *source;
    size_t worker;
    pthread_mutex_t *callback_lock; /* held during options->unseen_level; may be nullptr */
    const purelin_options *options;

    pl_row_counts counts; /* its arrays are allocated when first needed */
    purelin_batch batch;
    bool has_missing, from_matrices;
    purelin_column_group matrices[PL_ROLE_COUNT];
    pl_role_binding roles[PL_ROLE_COUNT];
    pl_missing_codes missing_codes;
    pl_column_decoder **columns; /* by raw column; each is allocated when first needed */
    pl_arena arena;
} pl_decoder;

purelin_status pl_decoder_init(pl_decoder *decoder, purelin_error *error);
void pl_decoder_free(pl_decoder *decoder);

/* Finds the schema's columns in a slice of checked data. `continues` says that it follows the
 * previous slice in one pass, so that matrices have the same columns and extended dictionaries. */
purelin_status pl_decoder_bind(pl_decoder *decoder, const purelin_data *data, purelin_batch slice,
                               bool continues, purelin_error *error);

/* Whether a role's rows are read in place. */
bool pl_is_viewable(const pl_decoder *decoder, purelin_role role);
/* The CSR group that has all the inputs, if they need no translation; otherwise nullptr. */
const purelin_column_group *pl_get_sparse_group(const pl_decoder *decoder);
pl_stored_column pl_get_stored_column(const pl_decoder *decoder, size_t column);
/* nullptr if allocation fails. */
pl_column_decoder *pl_get_column_decoder(pl_decoder *decoder, size_t column);

/* These decode `rows` rows of a present role from `first` on, into a view that is valid until the
 * next call for that role. The first gives any layout. The second gives columns of doubles, each
 * with `headroom` writable elements before it. */
purelin_status pl_decode_view(pl_decoder *decoder, purelin_role role, size_t first, size_t rows,
                              purelin_matrix *view, purelin_error *error);
purelin_status pl_decode_columns(pl_decoder *decoder, purelin_role role, size_t first, size_t rows,
                                 size_t headroom, purelin_matrix *view, purelin_error *error);
/* One raw column. */
purelin_status pl_decode_column(pl_decoder *decoder, size_t column, size_t first, size_t rows,
                                double *values, purelin_error *error);

/* Puts the location of a cell of the slice before the message, and returns the status. */
purelin_status pl_locate_error(const pl_decoder *decoder, size_t row, size_t column,
                               purelin_status status, purelin_error *error);
