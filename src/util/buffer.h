/* Growable arrays. A zeroed one is empty. A failed allocation gives false or nullptr, and leaves
 * the array unchanged. */
#pragma once

#include "util/arena.h"
#include "util/string_view.h"

/* Aligned working memory that only grows, so that a loop over blocks allocates once. */
typedef struct {
    pl_arena arena;
    double *data;
    size_t size;
} pl_buffer;

/* Ensures capacity for rows * columns doubles, of which the first `kept` keep their values. */
double *pl_buffer_reserve(pl_buffer *buffer, size_t rows, size_t columns, size_t kept);
void pl_buffer_free(pl_buffer *buffer);

/* Items of any type, with amortized O(1) appends. */
typedef struct {
    void *data;
    size_t size, capacity; /* in bytes */
} pl_vector;

/* Ensures capacity for `count` items in total, and keeps the contents. */
bool pl_vector_reserve(pl_vector *vector, size_t count, size_t item_size);
bool pl_vector_append(pl_vector *vector, const void *bytes, size_t size);
void pl_vector_free(pl_vector *vector);

typedef struct {
    const char **items; /* NUL-terminated strings, which never move */
    size_t count, capacity;
    struct pl_string_page *pages; /* hold the copies, newest first */
} pl_string_list;

/* Appends a copy. */
bool pl_string_list_append(pl_string_list *list, purelin_string_view string);
/* Appends strings that outlive the list, without copying them. */
bool pl_string_list_borrow(pl_string_list *list, const char *const *strings, size_t count);
void pl_string_list_free(pl_string_list *list);
