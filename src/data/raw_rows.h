/* Decoded rows, and the checks that select those which a fit may use. */
#pragma once

#include "data/decoder.h"
#include "util/sparse.h"

/* Decoded rows of the slice, from `first` on. */
typedef struct {
    size_t first, count;
    purelin_matrix roles[PL_ROLE_COUNT];
    pl_sparse_rows sparse; /* if it has rows, the inputs' matrix has no columns */
    bool is_finite;        /* known to be, and without a history that may not be */
} pl_raw_rows;

static inline double *pl_get_raw_column(const purelin_schema *schema, const pl_raw_rows *raw,
                                        size_t column)
{
    purelin_role role = pl_column_role(schema, column);
    return (double *)pl_element_address(&raw->roles[role], 0, column - pl_role_start(schema, role));
}

static inline size_t pl_count_raw_columns(const purelin_schema *schema, const pl_raw_rows *raw)
{
    return schema->input_count + raw->roles[PURELIN_TARGET].columns +
           raw->roles[PURELIN_ROW_WEIGHT].columns;
}

bool pl_are_rows_finite(const pl_raw_rows *raw);
/* Fails at the first cell that is infinite, or missing where that is an error. */
purelin_status pl_check_cells(const pl_decoder *decoder, const pl_raw_rows *raw,
                              purelin_error *error);
/* Lists the rows from `first` to `end` that have a full history, a weight above 0 and no missing
 * cell, or with `keeps_all` every row. `rows` has capacity for twice as many. */
size_t pl_select_rows(pl_decoder *decoder, const pl_raw_rows *raw, size_t first, size_t end,
                      size_t first_complete, bool keeps_all, size_t *rows);
