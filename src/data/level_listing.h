/* Lists the levels of one column of resident batches. Each row only marks its dictionary entry or
 * its integer, and the marked ones become levels afterwards: in the dictionary's order, or in
 * increasing order. Other numbers are decoded row by row. */
#pragma once

#include "data/decoder.h"

/* Set the fields down to `by_row`, zero the others, and free the marks in the end. */
typedef struct {
    pl_decoder *decoder; /* its schema gets the levels */
    size_t column;
    size_t row_count; /* of all the batches */
    bool by_row;

    const purelin_column *dictionary; /* nullptr for integers */
    purelin_type type;
    pl_vector marks; /* bool: for `size` values from `base` on, and then one for all others */
    double base;
    size_t size, first_unmarked;
} pl_level_listing;

/* Adds the batch that the decoder is bound to. */
purelin_status pl_list_batch_levels(pl_level_listing *listing, purelin_error *error);
/* Turns the marks into levels. The message of a failure has no location. */
purelin_status pl_finish_listing(pl_level_listing *listing, purelin_error *error);
