/* One arena that lasts until the process exits, for the main thread. A failed allocation exits. */
#pragma once

#include "util/arena.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Exits with an error message unless an allocation `succeeded`. */
void check_allocation(bool succeeded);
/* Zeroed. */
[[gnu::returns_nonnull]] void *allocate(size_t count, size_t size);
[[gnu::format(printf, 1, 2), gnu::returns_nonnull]] char *format_string(const char *format, ...);
