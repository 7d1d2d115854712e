#include "data/raw_rows.h"

#include "kernel/kernel.h"

static bool are_nonzeros_finite(pl_sparse_rows rows)
{
    size_t count = pl_count_nonzeros(rows);
    if (!count)
        return true;
    purelin_matrix values = pl_column_major(rows.values + rows.offsets[0], count, 1, count);
    return pl_get_kernel()->all_finite(&values);
}

bool pl_are_rows_finite(const pl_raw_rows *raw)
{
    if (!are_nonzeros_finite(raw->sparse))
        return false;
    for (size_t role = 0; role < PL_ROLE_COUNT; role++)
        if (raw->roles[role].columns && !pl_get_kernel()->all_finite(&raw->roles[role]))
            return false;
    return true;
}

static purelin_status report_cell(const pl_decoder *decoder, size_t row, size_t column,
                                  double value, purelin_error *error)
{
    return pl_locate_error(decoder, row, column,
                           PL_BAD_DATA(error, "the value is %s",
                                       isinf(value) ? "infinite" : "NaN, null or a missing code"),
                           error);
}

purelin_status pl_check_cells(const pl_decoder *decoder, const pl_raw_rows *raw,
                              purelin_error *error)
{
    const purelin_schema *schema = &decoder->schema;
    purelin_status status = PURELIN_OK;
    size_t end = raw->count; /* a later column replaces the error only by one in an earlier row */
    const pl_sparse_rows *sparse = &raw->sparse;
    for (size_t i = 0; !status && i < sparse->rows; i++)
        for (size_t p = sparse->offsets[i]; !status && p < sparse->offsets[i + 1]; p++)
            if (isinf(sparse->values[p]) || (isnan(sparse->values[p]) && !decoder->has_missing))
                status = report_cell(decoder, raw->first + (end = i), sparse->columns[p],
                                     sparse->values[p], error);
    for (int role = 0; role < PL_ROLE_COUNT; role++)
        for (size_t j = 0; j < raw->roles[role].columns; j++) {
            purelin_matrix view = pl_submatrix(raw->roles[role], 0, end, j, 1);
            if (pl_get_kernel()->all_finite(&view))
                continue;
            size_t column = pl_role_start(schema, role) + j;
            bool categorical = pl_column(schema, column)->categorical;
            for (size_t i = 0; i < end; i++) {
                double value = pl_load_double(pl_element_address(&view, i, 0), view.type);
                if (isfinite(value) ||
                    (isnan(value) && (decoder->has_missing || (categorical && signbit(value)))))
                    continue; /* the last is an unseen level */
                status = report_cell(decoder, raw->first + i, column, value, error);
                end = i;
            }
        }
    return status;
}

size_t pl_select_rows(pl_decoder *decoder, const pl_raw_rows *raw, size_t first, size_t end,
                      size_t first_complete, bool keeps_all, size_t *rows)
{
    const purelin_schema *schema = &decoder->schema;
    const double *weights = raw->roles[PURELIN_ROW_WEIGHT].data;
    bool is_weighted = raw->roles[PURELIN_ROW_WEIGHT].columns;
    size_t count = 0, *last_missing = rows + (end - first); /* for each row, a column + 1 */
    for (size_t i = first; i < end; i++)
        if (keeps_all || (i >= first_complete && !(is_weighted && weights[i] == 0)))
            rows[count++] = i;
    if (keeps_all || raw->is_finite)
        return count;

    pl_row_counts *counts = &decoder->counts;
    memset(last_missing, 0, count * sizeof *last_missing);
    for (size_t i = 0; raw->sparse.rows && i < count; i++)
        for (size_t p = raw->sparse.offsets[rows[i]]; p < raw->sparse.offsets[rows[i] + 1]; p++)
            if (isnan(raw->sparse.values[p])) {
                counts->missing_cells[raw->sparse.columns[p]]++;
                last_missing[i] = (size_t)raw->sparse.columns[p] + 1;
            }
    for (size_t j = raw->sparse.rows ? schema->input_count : 0;
         j < pl_count_raw_columns(schema, raw); j++) {
        const double *column = pl_get_raw_column(schema, raw, j);
        bool is_delayed = j < schema->input_count && !pl_column(schema, j)->absorbed;
        size_t history = is_delayed ? pl_max_delay(schema) : 0;
        purelin_matrix span =
            pl_column_major(column + first - history, end - first + history, 1, 0);
        size_t taps = pl_get_kernel()->all_finite(&span) ? 0 : is_delayed ? schema->delay_count : 1;
        for (size_t tap = 0; tap < taps; tap++) {
            const double *delayed = column - (is_delayed ? schema->delays[tap] : 0);
            for (size_t i = 0; i < count; i++)
                if (isnan(delayed[rows[i]])) {
                    counts->missing_cells[j] += last_missing[i] != j + 1;
                    last_missing[i] = j + 1;
                }
        }
    }
    size_t selected = 0;
    for (size_t i = 0; i < count; i++)
        if (!last_missing[i])
            rows[selected++] = rows[i];
    counts->dropped_rows += count - selected;
    return selected;
}
