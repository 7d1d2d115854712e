#include "util/string_view.h"

#include <stdlib.h>

#define NO_BREAK_SPACE "\xC2\xA0"

static bool is_padding(char c)
{
    return c > 0 && c <= ' ';
}

purelin_string_view pl_string_trim(purelin_string_view text)
{
    const char *start = text.text;
    const char *end = start + text.length;
    for (size_t step = 1; step && start < end; start += step)
        step = is_padding(*start)
                   ? 1
                   : 2 * pl_string_starts_with(pl_string_between(start, end), NO_BREAK_SPACE);
    for (size_t step = 1; step && start < end; end -= step) {
        bool no_break = end - start >= 2 &&
                        pl_string_starts_with(pl_string_between(end - 2, end), NO_BREAK_SPACE);
        step = is_padding(end[-1]) ? 1 : 2 * no_break;
    }
    return pl_string_between(start, end);
}

bool pl_string_is_one_of(purelin_string_view text, const char *const *words)
{
    for (; *words; words++) {
        size_t match_length = 0;
        while (match_length < text.length && (*words)[match_length] &&
               pl_to_lower(text.text[match_length]) == (*words)[match_length])
            match_length++;
        if (match_length == text.length && !(*words)[match_length])
            return true;
    }
    return false;
}

int pl_parse_bool(purelin_string_view text)
{
    if (pl_string_is_one_of(text, (const char *const[]){"true", nullptr}))
        return 1;
    return pl_string_is_one_of(text, (const char *const[]){"false", nullptr}) ? 0 : -1;
}

size_t pl_count_digits(purelin_string_view text)
{
    size_t count = 0;
    while (count < text.length && pl_is_digit(text.text[count]))
        count++;
    return count;
}

purelin_string_view pl_string_next_item(purelin_string_view *rest)
{
    purelin_string_view item = *rest;
    const char *comma = memchr(item.text, ',', item.length);
    if (comma)
        item = pl_string_between(item.text, comma);
    *rest = comma ? pl_string_skip(*rest, item.length + 1) : (purelin_string_view){};
    return item;
}

char *pl_string_duplicate(purelin_string_view text)
{
    char *copy = malloc(text.length + 1);
    if (copy)
        *(char *)mempcpy(copy, text.text, text.length) = '\0';
    return copy;
}
