#include "fit/row_checks.h"

static purelin_status fail_on_missing_cells(const purelin_summary *summary, purelin_error *error)
{
    constexpr size_t MAX_NAMES = 12;
    const pl_row_counts *counts = &summary->counts;
    size_t columns = pl_column_count(&summary->schema), total = counts->dropped_rows + counts->rows;
    double max_count = 0;
    for (size_t j = 0; j <= columns; j++)
        max_count = fmax(max_count, counts->missing_cells[j]);
    if (max_count == 0)
        return PL_BAD_DATA(
            error,
            "missing cells in columns since left out dropped %zu of %zu rows; summarize "
            "the rows again without those columns",
            counts->dropped_rows, total);
    pl_set_error(error, "missing cells would drop %zu of %zu rows, most of them in ",
                 counts->dropped_rows, total);
    for (size_t j = 0, count = 0; j <= columns && count < MAX_NAMES; j++)
        if (counts->missing_cells[j] >= max_count / 10)
            pl_append_error(error, "%s'%s' (%.0f)", count++ ? ", " : "",
                            j < columns ? pl_column_name(&summary->schema, j).text
                                        : "the row weight",
                            counts->missing_cells[j]);
    pl_append_error(error, "; leave such columns out (`ignore`), or fill them in");
    return PURELIN_BAD_DATA;
}

purelin_status pl_check_row_counts(const purelin_summary *summary, purelin_error *error)
{
    if (summary->counts.dropped_rows > summary->counts.rows)
        return fail_on_missing_cells(summary, error);
    if (summary->counts.rows)
        return PURELIN_OK;
    return PL_BAD_DATA(error, "there are no rows to train on: none were given, %s",
                       summary->has_columns && pl_max_delay(&summary->schema)
                           ? "or none has a full history"
                           : "or every row weight is 0");
}
