#include "io/safetensors/base64.h"

#include <stdint.h>
#include <string.h>

constexpr char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr int NO_DIGIT = 0x80;

static inline void encode_group(const uint8_t *source, char *destination)
{
    unsigned bits = (unsigned)source[0] << 16 | (unsigned)source[1] << 8 | source[2];
    destination[0] = DIGITS[bits >> 18];
    destination[1] = DIGITS[bits >> 12 & 63];
    destination[2] = DIGITS[bits >> 6 & 63];
    destination[3] = DIGITS[bits & 63];
}

void pl_base64_encode(const void *bytes, size_t size, char *text)
{
    const uint8_t *source = bytes;
    for (; size >= 3; size -= 3, source += 3, text += 4)
        encode_group(source, text);
    if (size) {
        uint8_t last[3] = {};
        encode_group(memcpy(last, source, size), text);
        memset(text + size + 1, '=', 3 - size);
    }
}

static inline bool decode_group(const uint8_t *values, const uint8_t *source, uint8_t *destination)
{
    unsigned a = values[source[0]], b = values[source[1]], c = values[source[2]],
             d = values[source[3]];
    destination[0] = (uint8_t)(a << 2 | b >> 4);
    destination[1] = (uint8_t)(b << 4 | c >> 2);
    destination[2] = (uint8_t)(c << 6 | d);
    return !((a | b | c | d) & NO_DIGIT);
}

bool pl_base64_decode(const char *text, size_t length, void *bytes, size_t *size)
{
    *size = 0;
    if (!length || length % 4)
        return !length;
    uint8_t values[UINT8_MAX + 1], last[4], *destination = bytes;
    memset(values, NO_DIGIT, sizeof values);
    for (size_t i = 0; DIGITS[i]; i++)
        values[(uint8_t)DIGITS[i]] = (uint8_t)i;
    bool valid = true;
    for (size_t offset = 0; offset + 4 < length; offset += 4, destination += 3)
        valid &= decode_group(values, (const uint8_t *)text + offset, destination);
    memcpy(last, text + length - 4, 4);
    size_t padding = last[3] != '=' ? 0 : last[2] != '=' ? 1 : 2;
    memset(last + 4 - padding, DIGITS[0], padding);
    *size = length / 4 * 3 - padding;
    return valid && decode_group(values, last, destination);
}
