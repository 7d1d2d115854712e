#include "data/code_cache.h"

#include "data/convert.h"
#include "util/norm.h"

/* A table with up to this many entries for each value is no larger than a hash map. */
constexpr size_t MAX_ENTRIES_PER_VALUE = 8;

void pl_code_cache_clear(pl_code_cache *cache, purelin_type type)
{
    pl_hash_map_free(&cache->others);
    *cache = (pl_code_cache){.type = type, .table = cache->table};
    cache->table.size = 0;
}

void pl_code_cache_free(pl_code_cache *cache)
{
    pl_hash_map_free(&cache->others);
    pl_vector_free(&cache->table);
}

bool pl_extend_code_table(pl_code_cache *cache, size_t size)
{
    pl_vector *table = &cache->table;
    size_t bytes = (size + 1) * sizeof(int32_t);
    if (bytes <= table->size)
        return true;
    if (!pl_vector_reserve(table, bytes, 1))
        return false;
    memset((char *)table->data + table->size, 0, bytes - table->size);
    table->size = bytes;
    cache->size = (int32_t)size;
    return true;
}

static inline uint64_t get_key(purelin_type type, double value, const char *element)
{
    uint64_t key = 0;
    if (pl_is_wide_integer(type) && fabs(value) < PL_MAX_EXACT_INTEGER)
        return (uint64_t)(int64_t)value;
    memcpy(&key, pl_is_wide_integer(type) ? element : (char *)&(double){value + 0.0}, sizeof key);
    return key;
}

/* nullptr if the table does not cover the value. */
static int32_t *find_table_entry(const pl_code_cache *cache, double value)
{
    double offset = value - cache->base;
    return offset >= 0 && offset < cache->size && pl_is_exact_integer(value)
               ? (int32_t *)cache->table.data + (ptrdiff_t)offset
               : nullptr;
}

bool pl_store_code(pl_code_cache *cache, double value, const char *element, int32_t code)
{
    int32_t *entry = find_table_entry(cache, value);
    if (entry)
        *entry = code;
    return entry ||
           pl_hash_map_insert(&cache->others,
                              pl_view_word(&(uint64_t){get_key(cache->type, value, element)}),
                              (uint32_t)code);
}

bool pl_store_integer_codes(pl_code_cache *cache, const double *values, size_t count)
{
    double min = INFINITY, max = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        min = pl_fmin(values[i], min);
        max = pl_fmax(values[i], max);
    }
    if (min > max)
        return pl_extend_code_table(cache, PL_SMALL_TABLE_SIZE);
    bool is_dense = max - min < (double)pl_clamp(MAX_ENTRIES_PER_VALUE * count, PL_SMALL_TABLE_SIZE,
                                                 PL_MAX_TABLE_SIZE);
    cache->base = min;
    bool allocated = is_dense ? pl_extend_code_table(cache, (size_t)(max - min) + 1)
                              : pl_hash_map_reserve(&cache->others, cache->others.count + count);
    for (size_t i = 0; allocated && i < count; i++) {
        const double *ahead = &values[pl_min(i + PL_PREFETCH_DISTANCE, count - 1)];
        if (!is_dense)
            pl_hash_map_prefetch(&cache->others, pl_view_word(&(uint64_t){
                                                     get_key(cache->type, *ahead, (char *)ahead)}));
        /* A negative integer would share its key with a large unsigned one. */
        if (values[i] >= (cache->type == PURELIN_U64 ? 0 : min))
            allocated = pl_store_code(cache, values[i], (const char *)&values[i], (int32_t)i + 1);
    }
    return allocated;
}

int32_t pl_find_code(const pl_code_cache *cache, double value, const char *element)
{
    const int32_t *entry = find_table_entry(cache, value);
    if (entry && *entry)
        return *entry;
    const uint32_t *code = pl_hash_map_find(
        &cache->others, pl_view_word(&(uint64_t){get_key(cache->type, value, element)}));
    return code ? (int32_t)*code : 0;
}

/* These replace offsets into the table by codes, and return true if all of those are positive. */
static bool look_up_table(const int32_t *table, int32_t *codes, size_t count)
{
    int32_t sign = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        sign |= (codes[i] = table[codes[i]]) - 1;
    return sign >= 0;
}

PL_VECTORIZED static bool look_up_identity(int32_t size, int32_t *codes, size_t count)
{
    int32_t sign = 0;
#pragma omp simd reduction(| : sign)
    for (size_t i = 0; i < count; i++) {
        codes[i] = codes[i] < size ? codes[i] + 1 : 0;
        sign |= codes[i] - 1;
    }
    return sign >= 0;
}

bool pl_find_codes(pl_code_cache *cache, purelin_matrix stored, const double *values,
                   int32_t *codes)
{
    const int32_t *table = cache->table.data;
    pl_compute_offsets(values, stored.rows, cache->base, cache->size, codes);
    while (table[cache->identity_size] == cache->identity_size + 1)
        cache->identity_size++;
    uint64_t keys[PL_LOOKUP_ROWS];
    uint32_t found[PL_LOOKUP_ROWS], rows[PL_LOOKUP_ROWS];
    size_t count = 0;
    for (size_t i = 0, end = cache->others.count ? stored.rows : 0; i < end; i++)
        if (codes[i] == cache->size && !isnan(values[i])) {
            keys[count] = get_key(stored.type, values[i], pl_element_address(&stored, i, 0));
            rows[count++] = (uint32_t)i;
        }
    bool are_positive = cache->identity_size == cache->size
                            ? look_up_identity(cache->size, codes, stored.rows)
                            : look_up_table(table, codes, stored.rows);
    if (!count)
        return are_positive;
    pl_hash_map_find_words(&cache->others, keys, count, found);
    for (size_t i = 0; i < count; i++)
        codes[rows[i]] = (int32_t)found[i];
    int32_t sign = 0;
    for (size_t i = 0; i < stored.rows; i++)
        sign |= codes[i] - 1;
    return sign >= 0;
}
