/* Allocation with checked sizes. An arena frees together what was allocated together, and remembers
 * a failure, so that a run of allocations needs one check. */
#pragma once

#include <stdarg.h>

#include "util/size.h"

typedef struct {
    struct pl_slab *slabs;
    char *spare; /* small requests share a slab */
    size_t spare_size;
    bool failed;
} pl_arena;

/* Zeroed and aligned to a cache line. nullptr if allocation fails or the size overflows. */
void *pl_arena_calloc(pl_arena *arena, size_t count, size_t size);
double *pl_arena_zeros(pl_arena *arena, size_t rows, size_t columns);
/* The same, not zeroed. */
double *pl_arena_doubles(pl_arena *arena, size_t rows, size_t columns);
void *pl_arena_memdup(pl_arena *arena, const void *items, size_t count, size_t size);
[[gnu::format(printf, 2, 3)]] char *pl_arena_sprintf(pl_arena *arena, const char *format, ...);
[[gnu::format(printf, 2, 0)]] char *pl_arena_vsprintf(pl_arena *arena, const char *format,
                                                      va_list arguments);
/* Frees everything, and leaves the arena ready for use. */
void pl_arena_free(pl_arena *arena);
