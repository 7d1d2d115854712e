/* A hash map from byte strings to integers. A zeroed one is empty. */
#pragma once

#include "util/buffer.h"

typedef struct {
    struct pl_hash_map_entry *entries;
    size_t count, capacity;
    pl_vector long_keys;
    pl_arena arena; /* holds the entries of a large map */
} pl_hash_map;

static inline purelin_string_view pl_view_word(const uint64_t *word)
{
    return (purelin_string_view){(const char *)word, sizeof *word};
}

/* nullptr if the key is absent. */
uint32_t *pl_hash_map_find(const pl_hash_map *map, purelin_string_view key);
/* These look up many keys, with their cache misses overlapped. An absent word gives 0, and an
 * absent or null name -1. */
void pl_hash_map_find_words(const pl_hash_map *map, const uint64_t *keys, size_t count,
                            uint32_t *values);
void pl_hash_map_find_names(const pl_hash_map *map, const char *const *names, size_t count,
                            ptrdiff_t *values);

/* A loop prefetches this many keys ahead, which covers the latency of main memory. */
constexpr size_t PL_PREFETCH_DISTANCE = 32;
void pl_hash_map_prefetch(const pl_hash_map *map, purelin_string_view key);

/* Copies the key, unless it is present: it then keeps its value. False if allocation fails. */
bool pl_hash_map_insert(pl_hash_map *map, purelin_string_view key, uint32_t value);
/* Inserts names `first` to `end`, each with its index. */
bool pl_hash_map_insert_names(pl_hash_map *map, const char *const *names, size_t first, size_t end);
/* Ensures capacity for `count` keys in total. */
bool pl_hash_map_reserve(pl_hash_map *map, size_t count);
void pl_hash_map_free(pl_hash_map *map);
