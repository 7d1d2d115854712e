#include "cli/memory.h"

#include <stdio.h>
#include <stdlib.h>

static pl_arena arena;

void check_allocation(bool succeeded)
{
    if (!succeeded) {
        fputs("purelin: error: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
}

void *allocate(size_t count, size_t size)
{
    void *memory = pl_arena_calloc(&arena, count, size);
    check_allocation(memory);
    return memory;
}

char *format_string(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = pl_arena_vsprintf(&arena, format, arguments);
    va_end(arguments);
    check_allocation(text);
    return text;
}
