/* Base64 as in RFC 4648, with padding and without line breaks. */
#pragma once

#include "util/size.h"

static inline size_t pl_base64_length(size_t size)
{
    return 4 * pl_ceil_div(size, 3);
}

/* The text is not terminated. */
void pl_base64_encode(const void *bytes, size_t size, char *text);
/* `bytes` needs capacity for `length` bytes. False if the text is malformed. */
bool pl_base64_decode(const char *text, size_t length, void *bytes, size_t *size);
