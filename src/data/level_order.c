/* The order of a model's levels. Sorting is an MSD radix sort on 64-bit keys: a level's rank in the
 * level_order, its value, or 8 bytes of its name at a time. */
#include <stdlib.h>

#include "data/convert.h"
#include "data/dictionary.h"

constexpr int RADIX_BITS = 8;
constexpr size_t MAX_INSERTION_COUNT = 24;
/* Names that share more bytes than this are sorted by comparison, which bounds the recursion. */
constexpr size_t MAX_RADIX_BYTES = 64;

typedef struct {
    uint64_t key;
    const char *name;
} sort_item;

static bool parse_value(const char *name, double *value)
{
    if (pl_parse_integer_name(name, value))
        return true;
    const char *end = strchr(name, '\0');
    return pl_parse_number(name, end, '.', value) == end && isfinite(*value);
}

static void sort_by_insertion(sort_item *items, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        sort_item item = items[i];
        size_t j = i;
        for (; j && items[j - 1].key > item.key; j--)
            items[j] = items[j - 1];
        items[j] = item;
    }
}

// NOLINTBEGIN(misc-no-recursion): each level consumes RADIX_BITS of at most MAX_RADIX_BYTES
static void sort_by_key(sort_item *items, size_t count, sort_item *scratch)
{
    if (count <= MAX_INSERTION_COUNT) {
        sort_by_insertion(items, count);
        return;
    }
    uint64_t min = items->key, max = min;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        is_sorted &= items[i].key >= max;
        min = pl_min(min, items[i].key);
        max = pl_max(max, items[i].key);
    }
    if (is_sorted)
        return;
    int shift = 64 - RADIX_BITS - __builtin_clzll((max - min) | 1U << (RADIX_BITS - 1));
    uint32_t starts[(1 << RADIX_BITS) + 1] = {};
    size_t bucket_count = ((max - min) >> shift) + 1;
    for (size_t i = 0; i < count; i++)
        starts[(items[i].key - min) >> shift]++;
    for (size_t b = 0; b < bucket_count; b++)
        starts[b + 1] += starts[b];
    for (size_t i = count; i--;)
        scratch[--starts[(items[i].key - min) >> shift]] = items[i];
    memcpy(items, scratch, count * sizeof *items);
    for (size_t b = 0; shift && b < bucket_count; b++)
        if (starts[b + 1] - starts[b] > 1)
            sort_by_key(items + starts[b], starts[b + 1] - starts[b], scratch);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const sort_item *)left)->name, ((const sort_item *)right)->name);
}

static void sort_by_name(sort_item *items, size_t count, size_t offset, sort_item *scratch);

/* Sorts by key, and equal keys by the names' bytes from `offset` on. */
static void sort_items(sort_item *items, size_t count, size_t offset, sort_item *scratch)
{
    sort_by_key(items, count, scratch);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && items[end].key == items[first].key)
            end++;
        bool has_ended = offset && !(items[first].key & 0xFF); /* equal names */
        if (end - first > 1 && !has_ended)
            sort_by_name(items + first, end - first, offset, scratch);
    }
}

static void sort_by_name(sort_item *items, size_t count, size_t offset, sort_item *scratch)
{
    if (offset >= MAX_RADIX_BYTES) {
        qsort(items, count, sizeof *items, compare_names);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const unsigned char *bytes = (const unsigned char *)items[i].name + offset;
        uint64_t key = 0;
        for (size_t b = 0; b < sizeof key; b++, bytes += *bytes != 0)
            key = key << 8 | *bytes;
        items[i].key = key;
    }
    sort_items(items, count, offset + sizeof items->key, scratch);
}
// NOLINTEND(misc-no-recursion)

/* An integer that increases with the value. */
static uint64_t get_value_key(double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &(double){value + 0.0}, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

bool pl_sort_levels(const purelin_column *column, const char **sorted)
{
    size_t count = column->level_count, ranked_count = 0, end = count;
    [[gnu::cleanup(pl_arena_free)]] pl_arena arena = {};
    sort_item *items = (sort_item *)pl_arena_doubles(&arena, count, 2),
              *scratch = (sort_item *)pl_arena_doubles(&arena, count, 2);
    ptrdiff_t *ranks = column->level_order_count ? (ptrdiff_t *)scratch : nullptr;
    if (arena.failed || (ranks && !pl_find_names(column->levels, count, column->level_order,
                                                 column->level_order_count, ranks)))
        return false;
    bool is_numeric = true;
    for (size_t i = count; i--;) {
        const char *name = column->levels[i];
        double value = 0;
        is_numeric = is_numeric && parse_value(name, &value);
        if (ranks && ranks[i] >= 0)
            items[ranked_count++] = (sort_item){(uint64_t)ranks[i], name};
        else
            items[--end] = (sort_item){get_value_key(value), name};
    }
    sort_by_key(items, ranked_count, scratch);
    (is_numeric ? sort_items : sort_by_name)(items + end, count - end, 0, scratch);
    for (size_t i = 0; i < count; i++)
        sorted[i] = items[i].name;
    return true;
}

/* `value` is the name's for a search by value, and otherwise NaN. */
static ptrdiff_t search_levels(const purelin_column *column, const char *name, double value)
{
    for (size_t first = 0, end = column->level_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        int order = strcmp(name, column->levels[middle]);
        double other = 0;
        if (!order)
            return (ptrdiff_t)middle;
        if (!isnan(value) && parse_value(column->levels[middle], &other) && value != other)
            order = value < other ? -1 : 1;
        first = order > 0 ? middle + 1 : first;
        end = order < 0 ? middle : end;
    }
    return -1;
}

ptrdiff_t pl_search_levels(const purelin_column *column, const char *name)
{
    double value = 0;
    ptrdiff_t index = parse_value(name, &value) ? search_levels(column, name, value) : -1;
    return index >= 0 ? index : search_levels(column, name, NAN);
}
