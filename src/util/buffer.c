#include "util/buffer.h"

#include <stdlib.h>

constexpr size_t MIN_CAPACITY = 16;
/* The pages of a string list double in size between these. */
constexpr size_t MIN_PAGE_BYTES = 128;
constexpr size_t MAX_PAGE_BYTES = 1 << 20;

double *pl_buffer_reserve(pl_buffer *buffer, size_t rows, size_t columns, size_t kept)
{
    size_t size = pl_saturating_multiply(rows, columns);
    if (buffer->data && size <= buffer->size)
        return buffer->data;
    pl_buffer grown = {.size = size};
    grown.data = pl_arena_doubles(&grown.arena, size, 1);
    if (!grown.data)
        return nullptr;
    if (buffer->data)
        memcpy(grown.data, buffer->data, kept * sizeof(double));
    pl_buffer_free(buffer);
    *buffer = grown;
    return grown.data;
}

void pl_buffer_free(pl_buffer *buffer)
{
    pl_arena_free(&buffer->arena);
    *buffer = (pl_buffer){};
}

bool pl_vector_reserve(pl_vector *vector, size_t count, size_t item_size)
{
    size_t size = 0;
    if (ckd_mul(&size, count, item_size))
        return false;
    if (vector->data && size <= vector->capacity)
        return true;
    size_t capacity = pl_max(size, vector->capacity + vector->capacity / 2 + MIN_CAPACITY);
    void *data = realloc(vector->data, capacity);
    if (!data)
        return false;
    vector->data = data;
    vector->capacity = capacity;
    return true;
}

bool pl_vector_append(pl_vector *vector, const void *bytes, size_t size)
{
    if (!pl_vector_reserve(vector, vector->size + size, 1))
        return false;
    if (size)
        memcpy((char *)vector->data + vector->size, bytes, size);
    vector->size += size;
    return true;
}

void pl_vector_free(pl_vector *vector)
{
    free(vector->data);
    *vector = (pl_vector){};
}

struct pl_string_page {
    struct pl_string_page *next;
    size_t size, capacity;
    char text[];
};

static bool reserve_items(pl_string_list *list, size_t count)
{
    if (count <= list->capacity)
        return true;
    size_t capacity = pl_max(count, 2 * list->capacity + MIN_CAPACITY);
    const char **items = realloc(list->items, pl_saturating_multiply(capacity, sizeof *items));
    if (!items)
        return false;
    list->items = items;
    list->capacity = capacity;
    return true;
}

bool pl_string_list_append(pl_string_list *list, purelin_string_view string)
{
    if (!reserve_items(list, list->count + 1))
        return false;
    struct pl_string_page *page = list->pages;
    if (!page || string.length >= page->capacity - page->size) {
        size_t capacity = pl_max(
            string.length + 1, page ? pl_min(2 * page->capacity, MAX_PAGE_BYTES) : MIN_PAGE_BYTES);
        if (!(page = malloc(sizeof *page + capacity)))
            return false;
        *page = (struct pl_string_page){.next = list->pages, .capacity = capacity};
        list->pages = page;
    }
    char *copy = page->text + page->size;
    if (string.length)
        memcpy(copy, string.text, string.length);
    copy[string.length] = '\0';
    page->size += string.length + 1;
    list->items[list->count++] = copy;
    return true;
}

bool pl_string_list_borrow(pl_string_list *list, const char *const *strings, size_t count)
{
    if (!reserve_items(list, list->count + count))
        return false;
    for (size_t i = 0; i < count; i++)
        list->items[list->count++] = strings[i];
    return true;
}

void pl_string_list_free(pl_string_list *list)
{
    for (struct pl_string_page *page = list->pages, *next = nullptr; page; page = next) {
        next = page->next;
        free(page);
    }
    free(list->items);
    *list = (pl_string_list){};
}
