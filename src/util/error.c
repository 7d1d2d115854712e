#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "util/string_view.h"

/* A list ends at this length of the message, so that advice fits after it. */
constexpr size_t MAX_LIST_BYTES = 1200;

void pl_set_error(purelin_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void pl_append_error(purelin_error *error, const char *format, ...)
{
    if (!error)
        return;
    size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
}

static bool is_control(utf8proc_int32_t code_point)
{
    const utf8proc_property_t *property = utf8proc_get_property(code_point);
    if (property->category == UTF8PROC_CATEGORY_CC || property->category == UTF8PROC_CATEGORY_ZL ||
        property->category == UTF8PROC_CATEGORY_ZP)
        return true;
    int direction = property->bidi_class;
    return direction == UTF8PROC_BIDI_CLASS_LRE || direction == UTF8PROC_BIDI_CLASS_RLE ||
           direction == UTF8PROC_BIDI_CLASS_LRO || direction == UTF8PROC_BIDI_CLASS_RLO ||
           direction == UTF8PROC_BIDI_CLASS_LRI || direction == UTF8PROC_BIDI_CLASS_RLI ||
           direction == UTF8PROC_BIDI_CLASS_FSI || direction == UTF8PROC_BIDI_CLASS_PDI ||
           direction == UTF8PROC_BIDI_CLASS_PDF;
}

char *pl_escape_next(purelin_string_view *text, char *destination)
{
    utf8proc_int32_t code_point = 0;
    const char *start = text->text;
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)start,
                                               (utf8proc_ssize_t)text->length, &code_point);
    *text = pl_string_skip(*text, length > 0 ? (size_t)length : 1);
    if (length <= 0)
        return destination + sprintf(destination, "\\x%02x", (unsigned char)*start);
    if (is_control(code_point))
        return destination + sprintf(destination, "\\u%04x", (unsigned)code_point);
    return mempcpy(destination, start, (size_t)length);
}

pl_excerpt pl_make_excerpt(purelin_string_view text)
{
    pl_excerpt excerpt = {};
    char *end = excerpt.text;
    while (text.length && end < excerpt.text + PL_EXCERPT_BYTES)
        end = pl_escape_next(&text, end);
    if (text.length)
        strcpy(end, "...");
    return excerpt;
}

pl_excerpt pl_make_name_excerpt(const char *name)
{
    return pl_make_excerpt(pl_string_from(name));
}

void pl_append_names(purelin_error *error, const char *const *names, size_t count)
{
    size_t listed = 0;
    for (; error && listed < count && strlen(error->message) < MAX_LIST_BYTES; listed++)
        pl_append_error(error, "%s'%s'", listed ? ", " : "",
                        pl_make_name_excerpt(names[listed]).text);
    if (listed < count)
        pl_append_error(error, " and %zu more", count - listed);
}
