/* Numbers of any type to doubles, and to the names that they have as levels. */
#pragma once

#include <math.h>

#include "util/matrix.h"
#include "util/number.h"

/* Converts the first column of a view. True if an integer was rounded. */
bool pl_convert_column(purelin_matrix column, double *out);

/* Sets each offset to value - base, or to `size` unless that is an integer from 0 to size - 1. */
void pl_compute_offsets(const double *values, size_t count, double base, int32_t size,
                        int32_t *offsets);

/* From here on, doubles do not hold every integer. */
constexpr double PL_MAX_EXACT_INTEGER = 0x1p53;

static inline bool pl_is_exact_integer(double value)
{
    return fabs(value) < PL_MAX_EXACT_INTEGER && value == (double)(int64_t)value;
}

static inline bool pl_is_wide_integer(purelin_type type)
{
    return type == PURELIN_I64 || type == PURELIN_U64;
}

/* An exact integer's name, and the inverse: false for any other text, such as 02, +2 or 2.0. */
purelin_string_view pl_format_integer(double value, char text[PL_NUMBER_TEXT_SIZE]);
bool pl_parse_integer_name(const char *name, double *value);

/* The value that a float type stores for a number. Other types leave it unchanged. */
double pl_round_to_type(double value, purelin_type type);

/* An integer with all its digits, False or True, or the shortest decimal that the type stores as
 * this element. */
purelin_string_view pl_format_element(const char *element, purelin_type type,
                                      char text[PL_NUMBER_TEXT_SIZE]);
