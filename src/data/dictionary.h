/* The levels of one column, numbered in order of insertion.
 *
 * A new level is named by its normalized text (pl_normalize_text). A known level, which comes from
 * a schema, keeps its name, and also matches that name's other spellings: 2.0 for 2, TRUE for True,
 * and any form of a number where the cell is stored as a number. */
#pragma once

#include "data/cell.h"

/* A zeroed dictionary is empty. Each function returns false if allocation fails. */
typedef struct {
    pl_string_list names;
    size_t known_count;
    size_t indexed_count; /* names are hashed by the first lookup after their insertion */
    bool has_normalized_names, has_aliases; /* of the known levels; added when first needed */
    pl_hash_map indices, aliases;
    pl_vector scratch;
} pl_dictionary;

/* Inserts a column's levels, which must outlive it, into an empty dictionary as known levels. */
bool pl_dictionary_init(pl_dictionary *dictionary, const purelin_column *known);

/* Sets *index to the level's index, or to -1. In that case *text becomes the name to insert, which
 * is valid until the next lookup. `is_number` says that the text is from pl_format_element. */
bool pl_dictionary_find(pl_dictionary *dictionary, purelin_string_view *text, bool is_number,
                        ptrdiff_t *index);
/* Its index is names.count - 1. */
bool pl_dictionary_insert(pl_dictionary *dictionary, purelin_string_view name);
/* Brings `indices` up to date with the names. */
bool pl_dictionary_index(pl_dictionary *dictionary);
void pl_dictionary_free(pl_dictionary *dictionary);

/* pl_is_missing_level, with a fast path for most names. */
static inline bool pl_is_missing_name(purelin_string_view name, bool is_string,
                                      const pl_number_format *format)
{
    bool is_name = name.length && !(format->codes && format->codes->keys.count) &&
                   (pl_is_digit(*name.text) || pl_is_letter(*name.text)) &&
                   pl_to_lower(*name.text) != 'n';
    return !is_name && pl_is_missing_level(name, is_string, format);
}

/* False also for text that contains NUL. */
static inline bool pl_is_ascii(purelin_string_view text)
{
    for (size_t i = 0; i < text.length; i++)
        if ((signed char)text.text[i] <= 0)
            return false;
    return true;
}

/* The index of each name in a list, by exact match, or -1. */
bool pl_find_names(const char *const *names, size_t count, const char *const *list,
                   size_t list_count, ptrdiff_t *indices);

/* Finds a name by binary search, without an index. -1 if it is absent, and possibly if the levels
 * are not sorted. */
ptrdiff_t pl_search_levels(const purelin_column *column, const char *name);

/* Sorts a column's levels into `sorted`: those in its level_order first, and the others by value if
 * all are numbers, or else by their bytes. */
bool pl_sort_levels(const purelin_column *column, const char **sorted);
