/* Numbers to and from text: correctly rounded, whatever the locale. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PL_NUMBER_TEXT_SIZE = 32 }; /* capacity for any double and a terminator */

/* Reads the number that starts at `text`, with `decimal` as its decimal mark. Returns where it
 * ends, or NULL if there is none. It may be infinite or NaN. */
const char *pl_parse_number(const char *text, const char *end, char decimal, double *value);

/* Writes the shortest text that reads back as `value` (or NaN, inf, -inf), and a terminator.
 * Returns its length. */
size_t pl_format_number(double value, char text[PL_NUMBER_TEXT_SIZE]);

/* The double nearest to `value` rounded to so many significant decimal digits. */
double pl_round_to_digits(double value, int digits);

#ifdef __cplusplus
}
#endif
