#include "failing_allocator.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void __real_free(void *memory);
typeof(json_loadb) __real_json_loadb;

static atomic_long request_count, live_count;
static long first_failure, last_failure;
static bool is_parsing_json;

static bool should_fail(void)
{
    if (is_parsing_json)
        return false;
    long index = ++request_count;
    if (index < first_failure || index > last_failure)
        return false;
    errno = ENOMEM;
    return true;
}

static void *track_allocation(void *memory)
{
    live_count += memory != nullptr;
    return memory;
}

void *__wrap_malloc(size_t size)
{
    return should_fail() ? nullptr : track_allocation(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return should_fail() ? nullptr : track_allocation(__real_calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t size)
{
    return !memory ? __wrap_malloc(size) : should_fail() ? nullptr : __real_realloc(memory, size);
}

void *__wrap_reallocarray(void *memory, size_t count, size_t size)
{
    return __wrap_realloc(memory, count * size);
}

void __wrap_free(void *memory)
{
    live_count -= memory != nullptr;
    __real_free(memory);
}

/* The offset makes free() invalid on Jansson's memory, as in a host with a custom allocator. */
constexpr int OFFSET = 16;

static void *allocate_json(size_t size)
{
    char *memory = __wrap_malloc(size + OFFSET);
    return memory ? memory + OFFSET : nullptr;
}

static void free_json(void *memory)
{
    __wrap_free(memory ? (char *)memory - OFFSET : nullptr);
}

/* No failure is injected inside this one call. Jansson 2.14's lexer ignores a failure to grow its
 * token buffer, and then aborts on an assertion or reads past the buffer. */
json_t *__wrap_json_loadb(const char *text, size_t length, size_t flags, json_error_t *error)
{
    is_parsing_json = true;
    json_t *value = __real_json_loadb(text, length, flags, error);
    is_parsing_json = false;
    return value;
}

void install_json_allocator(void)
{
    json_set_alloc_funcs(allocate_json, free_json);
}

void start_failing_allocations(long first, long last)
{
    request_count = 0;
    first_failure = first;
    last_failure = last;
}

bool stop_failing_allocations(void)
{
    last_failure = 0;
    return request_count >= first_failure;
}

long count_live_allocations(void)
{
    return live_count;
}
