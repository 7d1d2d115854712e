/* One stored column to the values that a schema needs: numbers, or the indices of levels. Each
 * distinct dictionary entry or number is translated once, and then cached. */
#pragma once

#include "data/code_cache.h"
#include "data/dictionary.h"

/* Set the fields down to `unseen`, and zero the others. */
typedef struct {
    purelin_column column; /* the schema's, with the levels inserted so far */
    const pl_missing_codes *missing_codes;
    bool inserts_levels; /* otherwise a new level decodes to `unseen` */
    double unseen;

    size_t batch_rows; /* of the current batch; few rows do not pay for visiting every level */
    pl_dictionary levels;
    size_t search_count; /* lookups by binary search */
    pl_code_cache cache;
    bool has_dictionary; /* the cache is for translated_levels, or else for numbers */
    const char *const *translated_levels;
    pl_vector numbers;           /* double: what the codes of a numeric column stand for */
    size_t row_count;            /* translated with this cache */
    bool has_integer_levels;     /* the levels that integers name have been cached */
    bool has_all_levels;         /* so that a number without a code is a new level */
    pl_string_list unseen_names; /* for the caller to report and clear */
} pl_column_decoder;

/* Discards the cache, for a batch that may have another dictionary. */
void pl_column_decoder_reset(pl_column_decoder *decoder);
void pl_column_decoder_free(pl_column_decoder *decoder);

/* Translates `values` in place. They are the elements of `stored` as doubles: indices into the
 * levels of `dictionary`, or with nullptr numbers that are levels. A missing cell is NaN. On
 * failure the message has only the cause, and *row its location. */
purelin_status pl_translate_column(pl_column_decoder *decoder, const purelin_column *dictionary,
                                   purelin_matrix stored, double *values, size_t *row,
                                   purelin_error *error);

/* Inserts the levels of the values base + i for which marks[i] is set: indices into `dictionary`,
 * which must outlive the decoder, or with nullptr integers of that type. */
purelin_status pl_insert_marked_levels(pl_column_decoder *decoder, const purelin_column *dictionary,
                                       purelin_type type, double base, const bool *marks,
                                       size_t size, purelin_error *error);
