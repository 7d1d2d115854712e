/* Open addressing with linear probing, at a load factor of at most 2/3. A key of up to 8 bytes lies
 * in its entry, so that a lookup has one cache miss. Entries keep their hashes, and are nearly in
 * the order of those, so that growing reads and writes sequentially. */
#include "util/hash_map.h"

#include <stdlib.h>

constexpr size_t MIN_CAPACITY = 16;
constexpr size_t MAX_CAPACITY = UINT32_MAX;
/* From 1 MiB on, an arena gives huge pages. */
constexpr size_t MIN_ARENA_CAPACITY = 1 << 16;
/* So many lookups at a time cover the latency of main memory. */
constexpr size_t BATCH_SIZE = 256;
/* The low bits of a tag: 0 if the slot is empty, a short key's length + 1, or all ones. */
constexpr uint32_t LENGTH_MASK = 15;

typedef struct pl_hash_map_entry {
    uint64_t word; /* a short key, or the offset in long_keys of a key's length and bytes */
    uint32_t tag, value;
} entry;

static inline uint64_t load_bytes(const char *bytes, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return word;
}

static inline uint64_t mix_bits(uint64_t bits)
{
    bits *= 0x9E3779B97F4A7C15U; /* the golden ratio */
    return bits ^ bits >> 32;
}

/* The entry of a key, without its value or a long key's offset. */
[[gnu::always_inline]] static inline entry make_entry(purelin_string_view key)
{
    const char *text = key.text;
    size_t length = key.length;
    uint64_t word = length >= 8   ? load_bytes(text + length - 8, 8)
                    : length >= 4 ? load_bytes(text, 4) | load_bytes(text + length - 4, 4) << 32
                    : length      ? load_bytes(text, 1) | load_bytes(text + length / 2, 1) << 8 |
                                        load_bytes(text + length - 1, 1) << 16
                                  : 0;
    uint64_t hash = length << 56;
    for (size_t offset = 0; offset + 8 < length; offset += 8)
        hash = mix_bits(mix_bits(hash ^ load_bytes(text + offset, 8)));
    hash ^= word;
    uint32_t tag = (uint32_t)(mix_bits(mix_bits(hash ^ hash >> 32)) >> 32) & ~LENGTH_MASK;
    return (entry){.word = word, .tag = tag | (length <= 8 ? (uint32_t)length + 1 : LENGTH_MASK)};
}

static inline entry *get_first_slot(const pl_hash_map *map, uint32_t tag)
{
    return map->entries + (tag * (uint64_t)map->capacity >> 32);
}

static inline entry *get_next_slot(const pl_hash_map *map, entry *slot)
{
    return slot + 1 < map->entries + map->capacity ? slot + 1 : map->entries;
}

static purelin_string_view get_long_key(const pl_hash_map *map, const entry *slot)
{
    const char *stored = (const char *)map->long_keys.data + slot->word;
    return (purelin_string_view){stored + sizeof(uint32_t), load_bytes(stored, sizeof(uint32_t))};
}

/* The key's entry, or the empty slot in which to insert it. */
[[gnu::always_inline]] static inline entry *find_slot(const pl_hash_map *map,
                                                      purelin_string_view key, entry expected)
{
    entry *slot = get_first_slot(map, expected.tag);
    while (slot->tag && !(slot->tag == expected.tag &&
                          (key.length <= 8 ? slot->word == expected.word
                                           : pl_string_equals(get_long_key(map, slot), key))))
        slot = get_next_slot(map, slot);
    return slot;
}

uint32_t *pl_hash_map_find(const pl_hash_map *map, purelin_string_view key)
{
    entry *slot = map->count ? find_slot(map, key, make_entry(key)) : nullptr;
    return slot && slot->tag ? &slot->value : nullptr;
}

static inline void prefetch_slot(const pl_hash_map *map, uint32_t tag)
{
    const entry *slot = get_first_slot(map, tag);
    __builtin_prefetch(slot);
    __builtin_prefetch(get_next_slot(map, (entry *)slot));
}

void pl_hash_map_prefetch(const pl_hash_map *map, purelin_string_view key)
{
    if (map->capacity)
        prefetch_slot(map, make_entry(key).tag);
}

/* Each round probes one slot for every key that is left, without a branch to mispredict. */
static void find_word_batch(const pl_hash_map *map, const uint64_t *keys, size_t count,
                            uint32_t *values)
{
    entry *slots[BATCH_SIZE];
    uint32_t tags[BATCH_SIZE], pending[BATCH_SIZE];
    for (uint32_t i = 0; i < count; i++) {
        tags[i] = make_entry(pl_view_word(&keys[i])).tag;
        slots[i] = get_first_slot(map, tags[i]);
        pending[i] = i;
        __builtin_prefetch(slots[i]);
        __builtin_prefetch(get_next_slot(map, slots[i]));
    }
    for (size_t remaining = 0; count; count = remaining, remaining = 0)
        for (size_t p = 0; p < count; p++) {
            uint32_t i = pending[remaining] = pending[p];
            entry *slot = slots[i];
            remaining += (slot->tag != 0) & ((slot->tag != tags[i]) | (slot->word != keys[i]));
            values[i] = slot->value;
            slots[i] = get_next_slot(map, slot);
        }
}

void pl_hash_map_find_words(const pl_hash_map *map, const uint64_t *keys, size_t count,
                            uint32_t *values)
{
    if (!map->count)
        memset(values, 0, count * sizeof *values);
    for (size_t first = 0; map->count && first < count; first += BATCH_SIZE)
        find_word_batch(map, keys + first, pl_min(BATCH_SIZE, count - first), values + first);
}

/* Hashes a batch of names, and prefetches their slots. */
static void prepare_names(const pl_hash_map *map, const char *const *names, size_t count,
                          purelin_string_view *keys, entry *entries)
{
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(names[i]);
    for (size_t i = 0; i < count; i++) {
        entries[i] = make_entry(keys[i] = pl_string_from(names[i] ? names[i] : ""));
        prefetch_slot(map, entries[i].tag);
    }
}

static void find_name_batch(const pl_hash_map *map, const char *const *names, size_t count,
                            ptrdiff_t *values)
{
    purelin_string_view keys[BATCH_SIZE];
    entry entries[BATCH_SIZE];
    prepare_names(map, names, count, keys, entries);
    for (size_t i = 0; map->long_keys.size && i < count; i++) {
        entry *slot = get_first_slot(map, entries[i].tag);
        while (slot->tag && slot->tag != entries[i].tag)
            slot = get_next_slot(map, slot);
        if (slot->tag && keys[i].length > 8) {
            __builtin_prefetch((const char *)map->long_keys.data + slot->word);
            __builtin_prefetch((const char *)map->long_keys.data +
                               pl_min(slot->word + keys[i].length, map->long_keys.size));
        }
    }
    for (size_t i = 0; i < count; i++) {
        const entry *slot = find_slot(map, keys[i], entries[i]);
        values[i] = slot->tag && names[i] ? (ptrdiff_t)slot->value : -1;
    }
}

void pl_hash_map_find_names(const pl_hash_map *map, const char *const *names, size_t count,
                            ptrdiff_t *values)
{
    for (size_t i = 0; !map->count && i < count; i++)
        values[i] = -1;
    for (size_t first = 0; map->count && first < count; first += BATCH_SIZE)
        find_name_batch(map, names + first, pl_min(BATCH_SIZE, count - first), values + first);
}

static void free_entries(pl_hash_map *map)
{
    if (map->capacity < MIN_ARENA_CAPACITY)
        free(map->entries);
    else
        pl_arena_free(&map->arena);
}

bool pl_hash_map_reserve(pl_hash_map *map, size_t count)
{
    if (3 * count <= 2 * map->capacity)
        return true;
    pl_hash_map grown = {.count = map->count,
                         .capacity = pl_max(2 * pl_max(count, map->capacity), MIN_CAPACITY),
                         .long_keys = map->long_keys};
    if (grown.capacity <= MAX_CAPACITY)
        grown.entries = grown.capacity < MIN_ARENA_CAPACITY
                            ? calloc(grown.capacity, sizeof(entry))
                            : pl_arena_calloc(&grown.arena, grown.capacity, sizeof(entry));
    if (!grown.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        if (!map->entries[i].tag)
            continue;
        entry *slot = get_first_slot(&grown, map->entries[i].tag);
        while (slot->tag)
            slot = get_next_slot(&grown, slot);
        *slot = map->entries[i];
    }
    free_entries(map);
    *map = grown;
    return true;
}

static bool insert_entry(pl_hash_map *map, purelin_string_view key, entry added, uint32_t value)
{
    entry *slot = find_slot(map, key, added);
    if (slot->tag)
        return true;
    if (key.length > 8) {
        pl_vector *keys = &map->long_keys;
        uint32_t length = (uint32_t)key.length;
        added.word = keys->size;
        if (!pl_vector_reserve(keys, added.word + sizeof length + length, 1))
            return false;
        memcpy(mempcpy((char *)keys->data + added.word, &length, sizeof length), key.text, length);
        keys->size += sizeof length + length;
    }
    *slot = (entry){added.word, added.tag, value};
    map->count++;
    return true;
}

bool pl_hash_map_insert(pl_hash_map *map, purelin_string_view key, uint32_t value)
{
    return pl_hash_map_reserve(map, map->count + 1) &&
           insert_entry(map, key, make_entry(key), value);
}

bool pl_hash_map_insert_names(pl_hash_map *map, const char *const *names, size_t first, size_t end)
{
    bool allocated = pl_hash_map_reserve(map, map->count + end - first);
    for (; allocated && first < end; first += BATCH_SIZE) {
        purelin_string_view keys[BATCH_SIZE];
        entry entries[BATCH_SIZE];
        size_t count = pl_min(BATCH_SIZE, end - first);
        prepare_names(map, names + first, count, keys, entries);
        for (size_t i = 0; allocated && i < count; i++)
            allocated = insert_entry(map, keys[i], entries[i], (uint32_t)(first + i));
    }
    return allocated;
}

void pl_hash_map_free(pl_hash_map *map)
{
    if (!map->entries)
        return;
    free_entries(map);
    pl_vector_free(&map->long_keys);
    *map = (pl_hash_map){};
}
