/* Control-group quotas, and the memory that this process may use. */
#pragma once

#include <stddef.h>

/* The limits of Linux's control groups: CPU time in cores, rounded up, and memory in bytes.
 * SIZE_MAX if there is no limit. */
size_t pl_read_cpu_quota(void);
size_t pl_read_memory_quota(void);

/* Physical memory in bytes, at most the memory quota. */
size_t pl_get_memory_limit(void);

/* Whether `size` more bytes would exceed the memory quota, under which malloc succeeds and the
 * kernel kills the process later. `allocated` counts earlier blocks, resident or not. */
bool pl_exceeds_memory_quota(size_t allocated, size_t size);
