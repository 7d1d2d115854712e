/* Error messages. Each function accepts a null error.
 *
 * A message names an option by its field in backquotes, as in `delimiter`, so that the command and
 * the Python package can substitute their own spelling. */
#pragma once

#include "purelin.h"

[[gnu::format(printf, 2, 3)]] void pl_set_error(purelin_error *error, const char *format, ...);
[[gnu::format(printf, 2, 3)]] void pl_append_error(purelin_error *error, const char *format, ...);
/* Appends the first few dozen names, and the count of the others. */
void pl_append_names(purelin_error *error, const char *const *names, size_t count);

static inline purelin_error *pl_clear_error(purelin_error *error)
{
    if (error)
        error->message[0] = '\0';
    return error;
}

/* These set the message and evaluate to the status. */
#define PL_FAIL(error, status, ...) (pl_set_error(error, __VA_ARGS__), (status))
#define PL_BAD_DATA(error, ...) PL_FAIL(error, PURELIN_BAD_DATA, __VA_ARGS__)
#define PL_BAD_ARGUMENT(error, ...) PL_FAIL(error, PURELIN_BAD_ARGUMENT, __VA_ARGS__)
#define PL_NO_MEMORY(error) PL_FAIL(error, PURELIN_NO_MEMORY, "out of memory")
#define PL_NULL_ARGUMENT(error) PL_BAD_ARGUMENT(error, "%s was given a NULL pointer", __func__)

constexpr size_t PL_MAX_ESCAPE_BYTES = 6;
constexpr size_t PL_EXCERPT_BYTES = 64;

/* Removes the first character of a nonempty `text`, writes it in a form that is safe to display,
 * and returns the end of that form. A control character, line or paragraph separator, or
 * bidirectional embedding, override or isolate becomes \uXXXX, and an invalid byte \xXX.
 * `destination` needs PL_MAX_ESCAPE_BYTES + 1 bytes. */
char *pl_escape_next(purelin_string_view *text, char *destination);

/* User text for a message: escaped, and truncated after PL_EXCERPT_BYTES. */
typedef struct {
    char text[PL_EXCERPT_BYTES + PL_MAX_ESCAPE_BYTES + sizeof "..."];
} pl_excerpt;

pl_excerpt pl_make_excerpt(purelin_string_view text);
pl_excerpt pl_make_name_excerpt(const char *name);
