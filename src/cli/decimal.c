/* Formatting is most of the cost of writing predictions. For moderate magnitudes, the shortest
 * decimal can be found exactly with one 128-bit product.
 *
 * Let v = c / 2^s, and take the k for which 10^k / 2^s lies in (1, 10). The numbers that read back
 * as v, times 10^k, fill an interval of that width about c 10^k / 2^s. It holds at least one
 * integer, and at most one multiple of ten: that multiple is the shortest, or else the nearest
 * integer is. Its ends are never integers, since k <= s. */
#include "cli/decimal.h"

#include <endian.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;

constexpr int FRACTION_BITS = 52;
constexpr int UNIT_EXPONENT = 1075;
constexpr int MAX_FRACTION_DIGITS = 19;

/* Below this range, exponent notation may be shorter. Above it, the integer part has 9 digits. */
constexpr double MIN_FAST_VALUE = 0.002;
constexpr double MAX_FAST_VALUE = 1e8;
constexpr uint64_t ASCII_ZEROS = 0x3030303030303030;

/* clang-format off */
static const uint64_t POWERS_OF_TEN[MAX_FRACTION_DIGITS + 1] = {
    1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9,
    1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
};
/* clang-format on */

/* Returns one decimal digit per byte, the most significant in the lowest byte (SWAR). */
static uint64_t split_eight_digits(uint64_t number)
{
    uint64_t fours = number / 10000 | number % 10000 << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return tens | (twos - 10 * tens) << 8;
}

static void store_digits(char *text, uint64_t digits)
{
    uint64_t bytes = htole64(digits | ASCII_ZEROS);
    memcpy(text, &bytes, sizeof bytes);
}

static char *write_integer_part(char *text, uint64_t integer)
{
    uint64_t digits = split_eight_digits(integer);
    int leading_zeros = __builtin_ctzll(digits | 1ULL << 56) / 8;
    store_digits(text, digits >> 8 * leading_zeros);
    return text + 8 - leading_zeros;
}

/* Writes all MAX_FRACTION_DIGITS digits. */
static void write_fraction(char *text, uint64_t fraction)
{
    store_digits(text, split_eight_digits(fraction / POWERS_OF_TEN[16]) >> 8 * 5);
    store_digits(text + 3, split_eight_digits(fraction / POWERS_OF_TEN[8] % POWERS_OF_TEN[8]));
    store_digits(text + 11, split_eight_digits(fraction % POWERS_OF_TEN[8]));
}

char *format_decimal(double value, char text[PL_NUMBER_TEXT_SIZE])
{
    const uint64_t implicit_bit = 1ULL << FRACTION_BITS;
    double magnitude = fabs(value);
    uint64_t bits = 0;
    memcpy(&bits, &magnitude, sizeof bits);
    uint64_t c = bits % implicit_bit + implicit_bit;
    /* The rounding interval of a power of two is asymmetric. */
    if (!(magnitude >= MIN_FAST_VALUE && magnitude < MAX_FAST_VALUE) || c == implicit_bit ||
        magnitude == (int)magnitude)
        return text + pl_format_number(value, text);

    int s = UNIT_EXPONENT - (int)(bits >> FRACTION_BITS);
    int k = (s * 1233 >> 12) + 1; /* 1233 / 2^12 is log10(2) */
    uint128 center = (uint128)c * POWERS_OF_TEN[k];
    uint64_t half_width = POWERS_OF_TEN[k] / 2, odd = (uint64_t)(center >> s) & 1;
    uint64_t nearest = (uint64_t)((center + (1ULL << (s - 1)) - 1 + odd) >> s); /* ties to even */
    uint64_t multiple = (uint64_t)((center + half_width) >> s) / 10 * 10;
    bool shorter = multiple > (uint64_t)((center - half_width) >> s);
    uint64_t digits = nearest + shorter * (multiple - nearest); /* a branch would mispredict */

    uint64_t integer = (uint64_t)(int)magnitude;
    *text = '-';
    text = write_integer_part(text + (value < 0), integer);
    *text++ = '.';
    write_fraction(text,
                   (digits - integer * POWERS_OF_TEN[k]) * POWERS_OF_TEN[MAX_FRACTION_DIGITS - k]);
    text += k - shorter;
    while (text[-1] == '0')
        text--;
    return text;
}
