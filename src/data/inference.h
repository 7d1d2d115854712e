/* Type inference: whether a column of text holds numbers or levels. Files and batches share it. */
#pragma once

#include <pthread.h>

#include "data/cell.h"

/* The cells of one kind, and the first of them. */
typedef struct {
    size_t count, position;
    purelin_string_view text;
} pl_occurrence;

/* Set the first four fields, and zero the others. */
typedef struct {
    const pl_number_format *format;
    purelin_role role;
    size_t target_count;
    bool is_sample; /* more rows follow those profiled */

    pl_occurrence numbers, texts;
    size_t code_count,
        string_code_count;   /* the numbers that are only digits; those marked as text */
    pl_occurrence formatted; /* the texts that are dates, quantities and the like */
    pl_occurrence infinite;
    pl_occurrence ambiguous;   /* missing in a numeric column, but a level in a categorical one */
    bool has_leading_zero;     /* one of the codes */
    bool has_missing_word;     /* a string that means missing, such as "NA" or "?" */
    pl_hash_map distinct;      /* texts and codes, to their pl_text_kind */
    size_t unclassified_count; /* the texts and codes that `formatted` does not represent */
    size_t later_count;        /* the cells from pl_profile_add_later */
} pl_column_profile;

/* Adds a cell that `count` rows have. `is_string` says that its source marks it as text, by its
 * type or by quotes that numbers lack. The text must outlive the profile. False if allocation
 * fails. */
bool pl_profile_add(pl_column_profile *profile, purelin_string_view cell, bool is_string,
                    size_t position, size_t count);

/* Whether the column may be levels, but more rows must show that its values repeat. */
bool pl_profile_needs_rows(const pl_column_profile *profile);
/* Adds a cell of such a row, which counts only for that. False if allocation fails. */
bool pl_profile_add_later(pl_column_profile *profile, purelin_string_view cell);

/* A column that is neither is an error, whose message has the cause and whose cell is at
 * *position. The caller adds the location. */
purelin_status pl_infer_type(const pl_column_profile *profile, bool *categorical, size_t *position,
                             purelin_error *error);
void pl_profile_free(pl_column_profile *profile);

/* The levels of one column whose type is inferred, from any number of threads. A zeroed set is
 * empty. */
typedef struct {
    pl_string_list names;
    pl_hash_map keys;
    pl_vector scratch;
    pthread_mutex_t lock;
} pl_level_set;

/* Adds a normalized level, which must confirm the type: there are at most
 * PURELIN_MAX_INFERRED_LEVELS, and no two look alike. The caller adds the location. */
purelin_status pl_level_set_add(pl_level_set *set, purelin_string_view name, purelin_error *error);
void pl_level_set_free(pl_level_set *set);

purelin_status pl_check_level_length(purelin_string_view name, purelin_error *error);
