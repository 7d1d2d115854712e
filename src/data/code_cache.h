/* Maps the stored values of one column to nonzero codes: by a table for a dense range of integers,
 * and otherwise by a hash map. */
#pragma once

#include "util/hash_map.h"
#include "util/matrix.h"

/* The most values that one lookup takes. */
constexpr size_t PL_LOOKUP_ROWS = 256;
/* A table may always cover this many integers, such as class labels and years. */
constexpr size_t PL_SMALL_TABLE_SIZE = 4096;
constexpr size_t PL_MAX_TABLE_SIZE = INT32_MAX - 1;

/* A zeroed cache is empty, and needs pl_extend_code_table before a lookup. A function that returns
 * false has failed to allocate, unless it says otherwise. */
typedef struct {
    purelin_type type; /* of the stored elements */
    pl_vector table;   /* int32_t: of `size` integers from `base` on, and then a 0 */
    double base;
    int32_t size;
    int32_t identity_size; /* table[i] is i + 1 below this, which needs no lookup */
    pl_hash_map others;
} pl_code_cache;

void pl_code_cache_clear(pl_code_cache *cache, purelin_type type);
void pl_code_cache_free(pl_code_cache *cache);

/* Ensures a table of at least this size. */
bool pl_extend_code_table(pl_code_cache *cache, size_t size);
/* Gives each of the integers the code i + 1, and skips NaN. The cache must have no table entries.
 */
bool pl_store_integer_codes(pl_code_cache *cache, const double *values, size_t count);

/* `element` is the stored one, and is read only if a double cannot hold it. */
bool pl_store_code(pl_code_cache *cache, double value, const char *element, int32_t code);
/* 0 if the value has no code. */
int32_t pl_find_code(const pl_code_cache *cache, double value, const char *element);
/* The same for the values of a column. True if all the codes are positive. A value that was stored
 * before the table covered it gives 0. */
bool pl_find_codes(pl_code_cache *cache, purelin_matrix stored, const double *values,
                   int32_t *codes);
