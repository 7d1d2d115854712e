#include "util/number.h"

#include <charconv>
#include <cmath>
#include <cstring>

#include <fast_float/fast_float.h>

const char *pl_parse_number(const char *text, const char *end, char decimal, double *value)
{
    if (end - text > 1 && text[0] == '+' && text[1] != '-')
        text++;
    const fast_float::parse_options options(fast_float::chars_format::general, decimal);
    const auto result = fast_float::from_chars_advanced(text, end, *value, options);
    // Newer versions call 1e999 and 1e-999 out of range, but still give infinity and zero.
    return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

size_t pl_format_number(double value, char text[PL_NUMBER_TEXT_SIZE])
{
    if (std::isnan(value)) {
        std::memcpy(text, "NaN", sizeof "NaN");
        return std::strlen(text);
    }
    char *end = std::to_chars(text, text + PL_NUMBER_TEXT_SIZE - 1, value).ptr;
    *end = '\0';
    return static_cast<size_t>(end - text);
}

double pl_round_to_digits(double value, int digits)
{
    char text[PL_NUMBER_TEXT_SIZE];
    const char *end =
        std::to_chars(text, text + sizeof text, value, std::chars_format::general, digits).ptr;
    pl_parse_number(text, end, '.', &value);
    return value;
}
