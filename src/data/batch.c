#include "data/batch.h"

#include "data/convert.h"

/* For one of several batches. A shorter slice costs more to start than to sum. */
constexpr size_t MIN_SLICE_ROWS = 4096;

const char *pl_role_name(purelin_role role)
{
    return role == PURELIN_INPUT ? "inputs" : role == PURELIN_TARGET ? "targets" : "row weights";
}

purelin_status pl_check_column_count(purelin_role role, size_t count, size_t expected,
                                     purelin_error *error)
{
    if (count == expected)
        return PURELIN_OK;
    return PL_BAD_DATA(error, "the %s have %zu columns, where %zu %s expected", pl_role_name(role),
                       count, expected, expected == 1 ? "is" : "are");
}

static purelin_status check_view(const purelin_matrix *view, purelin_role role,
                                 purelin_error *error)
{
    if ((unsigned)view->type <= PURELIN_BOOL && (view->data || !view->rows || !view->columns))
        return PURELIN_OK;
    return PL_BAD_ARGUMENT(error, "the view of the %s needs data and a known type",
                           pl_role_name(role));
}

static purelin_status check_matrix(const purelin_matrix *view, const purelin_schema *schema,
                                   purelin_role role, size_t rows, purelin_error *error)
{
    purelin_status status = check_view(view, role, error);
    if (!status && view->rows != rows)
        return PL_BAD_DATA(error, "the inputs have %zu rows, but the %s have %zu", rows,
                           pl_role_name(role), view->rows);
    return status || !rows
               ? status
               : pl_check_column_count(role, view->columns, pl_role_width(schema, role), error);
}

static purelin_status check_csr(const purelin_column_group *group, purelin_error *error)
{
    const purelin_matrix *views[] = {&group->values, &group->csr->row_offsets,
                                     &group->csr->column_indices};
    bool valid = views[1]->rows && views[2]->rows == views[0]->rows;
    for (size_t i = 0; i < 3; i++)
        valid &= !check_view(views[i], group->role, nullptr) && views[i]->columns == 1;
    return valid ? PURELIN_OK
                 : PL_BAD_DATA(error, "the sparse matrix is damaged: its values, row offsets and "
                                      "column indices must be vectors of matching lengths");
}

static purelin_status check_group(const purelin_column_group *group, size_t end_row,
                                  purelin_error *error)
{
    if ((unsigned)group->role >= PL_ROLE_COUNT)
        return PL_BAD_ARGUMENT(error, "a column group has the unknown role %d", (int)group->role);
    purelin_status status =
        group->csr ? check_csr(group, error) : check_view(&group->values, group->role, error);
    size_t rows = group->csr ? group->csr->row_offsets.rows - 1 : group->values.rows;
    if (!status && rows < end_row)
        return PL_BAD_DATA(error, "the batch ends at row %zu, but its %s have %zu rows", end_row,
                           pl_role_name(group->role), rows);
    for (size_t j = 0; !status && group->columns && j < pl_group_width(group); j++) {
        const purelin_column *column = &group->columns[j];
        if ((unsigned)column->usage > PURELIN_AS_NUMBERS ||
            (column->categorical && column->level_count && !column->levels))
            status = PL_BAD_ARGUMENT(error, "a column of the %s needs a known usage and its levels",
                                     pl_role_name(group->role));
    }
    return status;
}

purelin_status pl_check_data(const purelin_data *data, const purelin_schema *schema,
                             bool with_targets, purelin_error *error)
{
    purelin_status status = PURELIN_OK;
    for (size_t b = 0; b < data->batch_count; b++) {
        const purelin_batch *batch = data->batches ? &data->batches[b] : nullptr;
        if (!batch || !batch->groups)
            return PL_BAD_ARGUMENT(error, "batch %zu or its column groups are NULL", b + 1);
        for (size_t g = 0; !status && g < batch->group_count; g++)
            status = check_group(&batch->groups[g], batch->offset + batch->rows, error);
    }
    if (data->batch_count)
        return status;
    size_t rows = data->x.rows;
    status = check_matrix(&data->x, schema, PURELIN_INPUT, rows, error);
    if (!status && with_targets)
        status = check_matrix(&data->y, schema, PURELIN_TARGET, rows, error);
    if (!status && with_targets && data->row_weights.data)
        status = check_matrix(&data->row_weights, schema, PURELIN_ROW_WEIGHT, rows, error);
    return status;
}

size_t pl_count_rows(const purelin_data *data)
{
    size_t rows = data->batch_count ? 0 : data->x.rows;
    for (size_t b = 0; b < data->batch_count; b++)
        rows += data->batches[b].rows;
    return rows;
}

purelin_status pl_scatter_sparse_rows(const purelin_batch *batch, const purelin_column_group *group,
                                      size_t first, size_t first_column, purelin_matrix out,
                                      bool *rounded, purelin_error *error)
{
    constexpr size_t TILE = 128;
    const purelin_csr *csr = group->csr;
    double offsets[TILE + 1], values[TILE], indices[TILE];
    size_t tile_start = 0, tile_size = 0; /* of the nonzeros that have been converted */
    for (size_t row = 0; row < out.rows; row++) {
        if (row % TILE == 0)
            pl_convert_column(pl_slice_rows(csr->row_offsets, batch->offset + first + row,
                                            pl_min(TILE, out.rows - row) + 1),
                              offsets);
        const double *range = offsets + row % TILE;
        bool valid = range[0] >= 0 && range[0] <= range[1] &&
                     range[1] <= (double)(ptrdiff_t)group->values.rows;
        for (ptrdiff_t next = valid ? (ptrdiff_t)range[0] : 0; valid && (double)next < range[1];
             next++) {
            if ((size_t)next - tile_start >= tile_size) {
                tile_start = (size_t)next;
                tile_size = pl_min(TILE, group->values.rows - tile_start);
                *rounded |=
                    pl_convert_column(pl_slice_rows(group->values, tile_start, tile_size), values);
                pl_convert_column(pl_slice_rows(csr->column_indices, tile_start, tile_size),
                                  indices);
            }
            size_t i = (size_t)next - tile_start;
            valid = indices[i] >= 0 && indices[i] < (double)(ptrdiff_t)csr->column_count;
            size_t column = valid ? (size_t)(ptrdiff_t)indices[i] - first_column : SIZE_MAX;
            if (column < out.columns)
                *(double *)pl_element_address(&out, row, column) += values[i];
        }
        size_t index = batch->first_row + first + row;
        if (!valid)
            return PL_BAD_DATA(
                error,
                "the sparse matrix is damaged: row %zu (index %zu) has an index out of range",
                index + 1, index);
    }
    return PURELIN_OK;
}

bool pl_next_slice(pl_slicer *slicer, purelin_batch *slice)
{
    const purelin_data *data = slicer->data;
    for (; slicer->batch_index < pl_max(data->batch_count, 1); slicer->batch_index++) {
        *slice = data->batch_count ? data->batches[slicer->batch_index]
                                   : (purelin_batch){.rows = data->x.rows};
        size_t max_rows = pl_max(pl_ceil_div(slice->rows, slicer->worker_count),
                                 data->batch_count > 1 ? MIN_SLICE_ROWS : 0);
        slice->rows = pl_min(max_rows, slice->rows - slicer->offset);
        slice->offset += slicer->offset;
        slice->first_row = slicer->first_row;
        slicer->first_row += slice->rows;
        slicer->offset = slice->rows ? slicer->offset + slice->rows : 0;
        if (slice->rows)
            return true;
    }
    return false;
}
