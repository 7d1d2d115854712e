#include "data/level_listing.h"

#include "data/convert.h"
#include "util/norm.h"

constexpr size_t TILE_ROWS = 1024;
/* Integers are marked while their range is at most this many for each row, or TILE_ROWS. */
constexpr size_t MAX_MARKS_PER_ROW = 4;
/* With the margins, an offset then has 31 bits. */
constexpr size_t MAX_MARK_COUNT = 1 << 29;

/* Extends the marks to `size` values from `base` on, which include the current ones. */
static bool extend_marks(pl_level_listing *listing, double base, size_t size)
{
    if (!pl_vector_reserve(&listing->marks, size + 1, sizeof(bool)))
        return false;
    bool *marks = listing->marks.data;
    size_t shift = listing->size ? (size_t)(listing->base - base) : 0, end = shift + listing->size;
    memmove(marks + shift, marks, listing->size);
    memset(marks, 0, shift);
    memset(marks + end, 0, size + 1 - end);
    listing->base = base;
    listing->size = size;
    return true;
}

/* False if a value is neither marked nor missing. */
static bool mark_values(pl_level_listing *listing, const double *values, size_t count)
{
    bool *marks = listing->marks.data, has_dictionary = listing->dictionary;
    int32_t offsets[TILE_ROWS], size = (int32_t)listing->size;
    pl_compute_offsets(values, count, listing->base, size, offsets);
    marks[size] = false;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        marks[offsets[i]] = true;
    bool has_others = false;
    for (size_t i = 0; marks[size] && i < count; i++)
        has_others |= (offsets[i] == size) & (has_dictionary ? values[i] >= 0 : !isnan(values[i]));
    return !has_others;
}

/* Extends the marks to integers outside their range. False if that is not possible or useful. */
static bool cover_integers(pl_level_listing *listing, const double *values, size_t count)
{
    double first = listing->size ? listing->base : INFINITY,
           last = listing->size ? first + (double)listing->size - 1 : -INFINITY, min = first,
           max = last;
    for (size_t i = 0; i < count; i++) {
        if (!isnan(values[i]) && !pl_is_exact_integer(2 * values[i]))
            return false;
        min = pl_fmin(floor(values[i]), min);
        max = pl_fmax(floor(values[i]), max);
    }
    /* Geometric growth keeps sorted integers at O(1) each. */
    double margin = floor((max - min) / 4);
    size_t max_count = pl_clamp(MAX_MARKS_PER_ROW * listing->row_count, TILE_ROWS, MAX_MARK_COUNT);
    if (max - min >= (double)max_count)
        return false;
    min -= min < first && listing->size ? margin : 0;
    max += max > last && listing->size ? margin : 0;
    return extend_marks(listing, min, (size_t)(max - min) + 1);
}

purelin_status pl_finish_listing(pl_level_listing *listing, purelin_error *error)
{
    if (!listing->size)
        return PURELIN_OK;
    pl_column_decoder *state = pl_get_column_decoder(listing->decoder, listing->column);
    if (!state)
        return PL_NO_MEMORY(error);
    purelin_status status =
        pl_insert_marked_levels(state, listing->dictionary, listing->type, listing->base,
                                listing->marks.data, listing->size, error);
    *(purelin_column *)pl_column(&listing->decoder->schema, listing->column) = state->column;
    listing->size = listing->first_unmarked = 0;
    return status;
}

/* Keeps the marks if the batch has the same dictionary or type as the previous one. */
static purelin_status begin_batch(pl_level_listing *listing, pl_stored_column stored,
                                  purelin_error *error)
{
    const purelin_column *column = pl_describe_stored_column(stored),
                         *dictionary = column->categorical ? column : nullptr,
                         *previous = listing->dictionary;
    purelin_type type = stored.group->values.type;
    size_t count = dictionary ? dictionary->level_count : 0;
    listing->by_row |=
        stored.group->csr || count > MAX_MARK_COUNT ||
        (!dictionary && (type == PURELIN_BOOL || listing->decoder->missing_codes.numbers.size));
    bool is_same = dictionary ? previous && previous->levels == dictionary->levels &&
                                    previous->level_count == count
                              : !previous && listing->type == type;
    if (is_same && listing->marks.data && !listing->by_row)
        return PURELIN_OK;
    purelin_status status = pl_finish_listing(listing, error);
    listing->dictionary = dictionary;
    listing->type = type;
    return status || listing->by_row || extend_marks(listing, 0, count) ? status
                                                                        : PL_NO_MEMORY(error);
}

/* Whether the remaining rows cannot add a level. */
static bool is_dictionary_marked(pl_level_listing *listing)
{
    const bool *marks = listing->marks.data;
    while (listing->dictionary && listing->first_unmarked < listing->size &&
           marks[listing->first_unmarked])
        listing->first_unmarked++;
    return listing->size && listing->first_unmarked == listing->size;
}

static bool mark_tile(pl_level_listing *listing, pl_stored_column stored, size_t offset,
                      size_t rows, double *values)
{
    const purelin_column_group *group = stored.group;
    pl_convert_column(pl_submatrix(group->values, offset, rows, stored.index, 1), values);
    for (size_t i = 0; group->validity && i < rows; i++)
        values[i] = pl_is_valid_row(group, offset + i) ? values[i] : NAN;
    return mark_values(listing, values, rows) ||
           (!listing->dictionary && cover_integers(listing, values, rows) &&
            mark_values(listing, values, rows));
}

purelin_status pl_list_batch_levels(pl_level_listing *listing, purelin_error *error)
{
    const purelin_batch *batch = &listing->decoder->batch;
    pl_stored_column stored = pl_get_stored_column(listing->decoder, listing->column);
    purelin_status status = begin_batch(listing, stored, error);
    for (size_t first = 0; !status && first < batch->rows && !is_dictionary_marked(listing);
         first += TILE_ROWS) {
        double values[TILE_ROWS];
        size_t rows = pl_min(TILE_ROWS, batch->rows - first);
        if (!listing->by_row && mark_tile(listing, stored, batch->offset + first, rows, values))
            continue;
        listing->by_row = true;
        if (!(status = pl_finish_listing(listing, error)))
            status =
                pl_decode_column(listing->decoder, listing->column, first, rows, values, error);
    }
    return status;
}
