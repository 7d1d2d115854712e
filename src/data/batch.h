/* Batches: validating the caller's, and slicing rows in memory among workers. */
#pragma once

#include "data/schema.h"
#include "util/matrix.h"

enum { PL_ROLE_COUNT = PURELIN_ROW_WEIGHT + 1 };

/* "inputs", "targets" or "row weights". */
const char *pl_role_name(purelin_role role);
purelin_status pl_check_column_count(purelin_role role, size_t count, size_t expected,
                                     purelin_error *error);

static inline size_t pl_group_width(const purelin_column_group *group)
{
    return group->csr ? group->csr->column_count : group->values.columns;
}

static inline bool pl_is_valid_row(const purelin_column_group *group, size_t row)
{
    size_t bit = group->validity_offset + row;
    return !group->validity || (group->validity[bit / 8] >> bit % 8 & 1);
}

/* Checks that the views are usable and have enough rows. Matrices must also fit the schema. */
purelin_status pl_check_data(const purelin_data *data, const purelin_schema *schema,
                             bool with_targets, purelin_error *error);
size_t pl_count_rows(const purelin_data *data);

/* Adds a CSR group's nonzeros, from the batch's row `first` and the group's column `first_column`
 * on, to the zeroed doubles of `out`. Sets *rounded if an integer was rounded. */
purelin_status pl_scatter_sparse_rows(const purelin_batch *batch, const purelin_column_group *group,
                                      size_t first, size_t first_column, purelin_matrix out,
                                      bool *rounded, purelin_error *error);

/* Set the first two fields, and zero the others. */
typedef struct {
    const purelin_data *data;
    size_t worker_count;
    size_t batch_index, offset, first_row;
} pl_slicer;

/* Divides each batch into one slice for each worker. A slice of matrices has no groups. False past
 * the last. */
bool pl_next_slice(pl_slicer *slicer, purelin_batch *slice);
