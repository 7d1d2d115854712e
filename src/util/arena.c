#include "util/arena.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "purelin.h"
#include "util/limits.h"

enum {
    CACHE_LINE = 64,
    HUGE_PAGE = 2 << 20,
#ifdef PL_SANITIZED
    SHARED_SLAB = 0, /* a slab for each request, so that overruns are seen */
#else
    SHARED_SLAB = 4096,
#endif
};

struct pl_slab {
    struct pl_slab *next;
    size_t counted_size; /* its share of large_slab_bytes */
};

static atomic_size_t large_slab_bytes;

static char *align_up(char *address, size_t alignment)
{
    return address + -(uintptr_t)address % alignment;
}

static char *add_slab(pl_arena *arena, size_t size)
{
    /* Faulting in small pages costs as much as the arithmetic on a wide summary. */
    size_t alignment = size >= HUGE_PAGE / 2 ? HUGE_PAGE : CACHE_LINE;
    size_t counted_size = alignment == HUGE_PAGE ? pl_round_up(size, HUGE_PAGE) : 0;
    struct pl_slab *slab = counted_size && pl_exceeds_memory_quota(large_slab_bytes, counted_size)
                               ? nullptr
                               : malloc(sizeof *slab + alignment + pl_max(counted_size, size));
    if (!slab) {
        arena->failed = true;
        return nullptr;
    }
    if (counted_size)
        large_slab_bytes += counted_size;
    *slab = (struct pl_slab){arena->slabs, counted_size};
    arena->slabs = slab;
    char *start = align_up((char *)(slab + 1), alignment);
#ifdef MADV_HUGEPAGE
    if (counted_size)
        madvise(start, counted_size, MADV_HUGEPAGE);
#endif
    return start;
}

static void *allocate(pl_arena *arena, size_t count, size_t item_size)
{
    size_t size = pl_saturating_multiply(count, item_size);
    if (size > PTRDIFF_MAX / 2) {
        arena->failed = true;
        return nullptr;
    }
    if (size >= SHARED_SLAB / 4 + 1 || !SHARED_SLAB)
        return add_slab(arena, size);
    size = pl_round_up(pl_max(size, 1), CACHE_LINE);
    if (size > arena->spare_size) {
        char *slab = add_slab(arena, SHARED_SLAB);
        if (!slab)
            return nullptr;
        arena->spare = slab;
        arena->spare_size = SHARED_SLAB;
    }
    char *start = arena->spare;
    arena->spare += size;
    arena->spare_size -= size;
    return start;
}

void *pl_arena_calloc(pl_arena *arena, size_t count, size_t size)
{
    void *items = allocate(arena, count, size);
    return items ? memset(items, 0, count * size) : nullptr;
}

double *pl_arena_zeros(pl_arena *arena, size_t rows, size_t columns)
{
    return pl_arena_calloc(arena, pl_saturating_multiply(rows, columns), sizeof(double));
}

double *pl_arena_doubles(pl_arena *arena, size_t rows, size_t columns)
{
    return allocate(arena, pl_saturating_multiply(rows, columns), sizeof(double));
}

void *pl_arena_memdup(pl_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = allocate(arena, count, size);
    return copy && count ? memcpy(copy, items, count * size) : copy;
}

char *pl_arena_vsprintf(pl_arena *arena, const char *format, va_list arguments)
{
    va_list copy;
    va_copy(copy, arguments);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, copy) + 1;
    va_end(copy);
    char *text = allocate(arena, size, 1);
    if (text)
        vsnprintf(text, size, format, arguments);
    return text;
}

char *pl_arena_sprintf(pl_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = pl_arena_vsprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void pl_arena_free(pl_arena *arena)
{
    /* The arena may itself lie in one of its slabs. */
    struct pl_slab *slab = arena->slabs;
    *arena = (pl_arena){};
    while (slab) {
        struct pl_slab *next = slab->next;
        if (slab->counted_size)
            large_slab_bytes -= slab->counted_size;
        free(slab);
        slab = next;
    }
}

void purelin_free(const void *memory)
{
    free((void *)memory);
}
