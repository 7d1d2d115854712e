#include "data/row_counts.h"

#include <math.h>

constexpr double MAX_RELATIVE_ROUNDING_ERROR = 1e-10;

bool pl_reserve_row_counts(pl_row_counts *counts, pl_arena *arena, const purelin_schema *schema)
{
    size_t count = pl_column_count(schema) + 1;
    if (!counts->missing_cells && (counts->missing_cells = pl_arena_zeros(arena, 2, count)))
        counts->rounding_errors = counts->missing_cells + count;
    return counts->missing_cells;
}

void pl_add_row_counts(pl_row_counts *total, const purelin_schema *schema,
                       const pl_row_counts *part, const ptrdiff_t *indices)
{
    total->rows += part->rows;
    total->dropped_rows += part->dropped_rows;
    total->has_rounding_errors |= part->has_rounding_errors;
    if (!total->missing_cells || !(part->dropped_rows || part->has_rounding_errors))
        return;
    for (size_t j = 0; j <= pl_column_count(schema); j++) {
        size_t index = indices ? (size_t)indices[j] : j;
        total->missing_cells[j] += part->missing_cells[index];
        total->rounding_errors[j] = fmax(total->rounding_errors[j], part->rounding_errors[index]);
    }
}

purelin_status pl_check_rounding_errors(const pl_row_counts *counts, const purelin_schema *schema,
                                        const double *deviations, purelin_error *error)
{
    for (size_t j = 0, first = 0; counts->has_rounding_errors && j < pl_column_count(schema); j++) {
        double rounding_error = counts->rounding_errors[j];
        if (rounding_error > 0 &&
            !(deviations && rounding_error <= MAX_RELATIVE_ROUNDING_ERROR * deviations[first]))
            return PL_BAD_DATA(error,
                               "column '%s' has integers beyond 2^53 that would lose precision as "
                               "doubles, by up to %.0f; subtract an offset from the column",
                               pl_column_name(schema, j).text, rounding_error);
        pl_expansion expansion = pl_get_expansion(schema, j, PL_MODEL_LEVELS);
        first += expansion.terms * expansion.taps;
    }
    return PURELIN_OK;
}

purelin_status pl_check_same_rows(size_t before, size_t now, purelin_error *error)
{
    if (before == now)
        return PURELIN_OK;
    return PL_BAD_DATA(error,
                       "the data changed while it was being read: it had %zu rows, and now has %zu",
                       before, now);
}
