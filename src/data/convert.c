#include "data/convert.h"

#include "util/norm.h"
#include "util/string_view.h"

/* The second loop has a constant stride, and so vectorizes. */
#define CONVERT(type, convert)                                                                     \
    for (size_t i = 0; stride != sizeof(type) && i < count; i++)                                   \
        out[i] = convert(*(type *)memcpy(&(type){}, data + (ptrdiff_t)i * stride, sizeof(type)));  \
    for (size_t i = 0; stride == sizeof(type) && i < count; i++)                                   \
        out[i] = convert(*(type *)memcpy(&(type){}, data + i * sizeof(type), sizeof(type)));       \
    break

PL_VECTORIZED static void convert(const char *data, ptrdiff_t stride, purelin_type type,
                                  size_t count, double *restrict out)
{
    switch (type) {
        // clang-format off
    case PURELIN_F64: CONVERT(double, );
    case PURELIN_F32: CONVERT(float, (double));
    case PURELIN_F16: CONVERT(uint16_t, pl_half_to_double);
    case PURELIN_I64: CONVERT(int64_t, (double));
    case PURELIN_I32: CONVERT(int32_t, (double));
    case PURELIN_I16: CONVERT(int16_t, (double));
    case PURELIN_I8: CONVERT(int8_t, (double));
    case PURELIN_U64: CONVERT(uint64_t, (double));
    case PURELIN_U32: CONVERT(uint32_t, (double));
    case PURELIN_U16: CONVERT(uint16_t, (double));
    case PURELIN_U8: CONVERT(uint8_t, (double));
    case PURELIN_BOOL: CONVERT(uint8_t, (bool));
        // clang-format on
    }
}

/* Converts contiguous int64 by placing each in the fraction of 1.5 * 2^52, which vectorizes without
 * AVX-512. False if one is 2^51 or more in magnitude, and `out` is then undefined. */
PL_VECTORIZED static bool convert_small_int64(const char *data, size_t count, double *restrict out)
{
    constexpr uint64_t OFFSET_BITS = 0x4338000000000000;
    uint64_t changed_bits = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits =
            *(uint64_t *)memcpy(&(uint64_t){}, data + i * sizeof bits, sizeof bits) + OFFSET_BITS;
        changed_bits |= bits ^ OFFSET_BITS;
        out[i] = *(double *)memcpy(&(double){}, &bits, sizeof bits) - 0x1.8p52;
    }
    return changed_bits >> 52 == 0;
}

bool pl_convert_column(purelin_matrix column, double *out)
{
    if (column.type == PURELIN_I64 && column.row_stride == sizeof *out &&
        convert_small_int64(column.data, column.rows, out))
        return false;
    if (column.type == PURELIN_F64 && column.row_stride == sizeof *out && column.rows)
        memcpy(out, column.data, column.rows * sizeof *out);
    else
        convert(column.data, column.row_stride, column.type, column.rows, out);
    for (size_t i = 0; pl_is_wide_integer(column.type) && i < column.rows; i++) {
        if (fabs(out[i]) < PL_MAX_EXACT_INTEGER)
            continue;
        uint64_t magnitude = 0;
        memcpy(&magnitude, pl_element_address(&column, i, 0), sizeof magnitude);
        magnitude = out[i] < 0 ? -magnitude : magnitude;
        if (magnitude >> __builtin_ctzll(magnitude) >> DBL_MANT_DIG)
            return true;
    }
    return false;
}

/* Adding 1.5 * 2^52 rounds to an integer, which is then in the low bits. */
PL_VECTORIZED static void compute_offsets(const double *values, size_t count, double base,
                                          double size, int32_t *offsets)
{
    constexpr double SHIFT = 0x1.8p52;
    double end = SHIFT + size;
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        double shifted = values[i] - base + SHIFT;
        bool is_valid =
            (shifted - SHIFT + base == values[i]) & (shifted >= SHIFT) & (shifted < end);
        union {
            double value;
            int64_t bits;
        } offset = {is_valid ? shifted : end};
        offsets[i] = (int32_t)offset.bits;
    }
}

void pl_compute_offsets(const double *values, size_t count, double base, int32_t size,
                        int32_t *offsets)
{
    compute_offsets(values, count, base, size, offsets);
}

static purelin_string_view format_digits(uint64_t magnitude, bool is_negative,
                                         char text[PL_NUMBER_TEXT_SIZE])
{
    size_t length = is_negative + 1;
    for (uint64_t rest = magnitude; rest >= 10; rest /= 10)
        length++;
    text[0] = '-';
    text[length] = '\0';
    for (size_t i = length; i > is_negative; magnitude /= 10)
        text[--i] = (char)('0' + magnitude % 10);
    return (purelin_string_view){text, length};
}

purelin_string_view pl_format_integer(double value, char text[PL_NUMBER_TEXT_SIZE])
{
    return format_digits((uint64_t)(int64_t)fabs(value), value < 0, text);
}

bool pl_parse_integer_name(const char *name, double *value)
{
    constexpr size_t MAX_DIGITS = 16;
    const char *digits = name + (*name == '-');
    int64_t magnitude = 0;
    size_t count = 0;
    for (; count < MAX_DIGITS && pl_is_digit(digits[count]); count++)
        magnitude = 10 * magnitude + digits[count] - '0';
    *value = (double)(digits > name ? -magnitude : magnitude);
    return count && !digits[count] && (*digits != '0' || !name[1]) &&
           fabs(*value) < PL_MAX_EXACT_INTEGER;
}

double pl_round_to_type(double value, purelin_type type)
{
    return type == PURELIN_F32 ? (float)value : type == PURELIN_F16 ? (_Float16)value : value;
}

purelin_string_view pl_format_element(const char *element, purelin_type type,
                                      char text[PL_NUMBER_TEXT_SIZE])
{
    double value = 0;
    convert(element, 0, type, 1, &value);
    if (type == PURELIN_BOOL)
        return pl_string_from(value ? "True" : "False");
    if (pl_is_exact_integer(value))
        return pl_format_integer(value, text);
    if (pl_is_wide_integer(type)) {
        uint64_t bits = 0;
        memcpy(&bits, element, sizeof bits);
        return format_digits(value < 0 ? -bits : bits, value < 0, text);
    }
    int digits = type == PURELIN_F64 ? DBL_DECIMAL_DIG : 1;
    while (digits < DBL_DECIMAL_DIG &&
           pl_round_to_type(pl_round_to_digits(value, digits), type) != value)
        digits++;
    return (purelin_string_view){text, pl_format_number(pl_round_to_digits(value, digits), text)};
}
