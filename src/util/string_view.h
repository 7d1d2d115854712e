/* Small operations on UTF-8 text, none of which depends on the locale. */
#pragma once

#include <string.h>

#include "purelin.h"

static inline purelin_string_view pl_string_from(const char *string)
{
    return (purelin_string_view){string, strlen(string)};
}
static inline purelin_string_view pl_string_between(const char *start, const char *end)
{
    return (purelin_string_view){start, (size_t)(end - start)};
}
static inline purelin_string_view pl_string_skip(purelin_string_view text, size_t offset)
{
    return (purelin_string_view){text.text + offset, text.length - offset};
}
static inline bool pl_string_equals(purelin_string_view a, purelin_string_view b)
{
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}
static inline bool pl_string_is(purelin_string_view text, const char *string)
{
    return pl_string_equals(text, pl_string_from(string));
}
static inline bool pl_string_starts_with(purelin_string_view text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text.length >= length && memcmp(text.text, prefix, length) == 0;
}
static inline bool pl_string_contains(purelin_string_view text, char byte)
{
    return memchr(text.text, byte, text.length) != nullptr;
}
static inline bool pl_is_digit(char c)
{
    return c >= '0' && c <= '9';
}
static inline char pl_to_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}
static inline bool pl_is_letter(char c)
{
    return pl_to_lower(c) >= 'a' && pl_to_lower(c) <= 'z';
}

/* Removes leading and trailing spaces, no-break spaces and control characters. */
purelin_string_view pl_string_trim(purelin_string_view text);
/* Whether `text` is one of the lower-case `words`, in any case. The list ends with nullptr. */
bool pl_string_is_one_of(purelin_string_view text, const char *const *words);
/* 1 for "true" and 0 for "false", in any case; otherwise -1. */
int pl_parse_bool(purelin_string_view text);
/* The number of leading digits. */
size_t pl_count_digits(purelin_string_view text);
static inline bool pl_is_digits(purelin_string_view text)
{
    return text.length && pl_count_digits(text) == text.length;
}
/* Splits off what precedes the first comma, and leaves `rest.text` null after the last item. */
purelin_string_view pl_string_next_item(purelin_string_view *rest);

/* A NUL-terminated copy from malloc, or nullptr. */
char *pl_string_duplicate(purelin_string_view text);
