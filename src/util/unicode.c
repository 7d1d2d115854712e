#include "util/unicode.h"

#include <utf8proc.h>

bool pl_is_utf8(purelin_string_view text)
{
    while (text.length) {
        utf8proc_int32_t code_point = 0;
        utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text.text,
                                                   (utf8proc_ssize_t)text.length, &code_point);
        if (length <= 0 || !code_point)
            return false;
        text = pl_string_skip(text, (size_t)length);
    }
    return true;
}

static utf8proc_int32_t map_space(utf8proc_int32_t code_point, void *)
{
    return utf8proc_category(code_point) == UTF8PROC_CATEGORY_ZS ? ' ' : code_point;
}

/* Decomposes into code points, which utf8proc then composes and encodes in place. */
static bool transform(purelin_string_view text, utf8proc_option_t options, pl_vector *storage,
                      purelin_string_view *result)
{
    options |= UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    *result = pl_string_trim(text);
    utf8proc_ssize_t capacity = 0, count = (utf8proc_ssize_t)text.length;
    while (count > capacity) {
        capacity = count;
        if (!pl_vector_reserve(storage, (size_t)capacity + 1, sizeof(utf8proc_int32_t)))
            return false;
        count = utf8proc_decompose_custom((const utf8proc_uint8_t *)text.text,
                                          (utf8proc_ssize_t)text.length, storage->data, capacity,
                                          options, map_space, nullptr);
    }
    if (count > 0 && (count = utf8proc_reencode(storage->data, count, options)) >= 0)
        *result = pl_string_trim((purelin_string_view){storage->data, (size_t)count});
    return true;
}

// NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): the options are a set of flags
bool pl_normalize_text(purelin_string_view text, pl_vector *storage, purelin_string_view *result)
{
    unsigned char bits = 0;
    for (size_t i = 0; i < text.length; i++)
        bits |= (unsigned char)text.text[i];
    *result = pl_string_trim(text);
    return bits < 0x80 || transform(text, 0, storage, result);
}

bool pl_fold_case(purelin_string_view text, pl_vector *storage, purelin_string_view *key)
{
    return transform(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD, storage, key);
}
// NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange)
