#include "cli/messages.h"

#include <stdio.h>

#include "cli/memory.h"
#include "cli/options.h"
#include "util/string_view.h"

const char *escape_text(const char *text, bool keeps_newlines)
{
    purelin_string_view rest = pl_string_from(text);
    char *escaped = allocate(rest.length + 1, PL_MAX_ESCAPE_BYTES), *end = escaped;
    while (rest.length) {
        if (keeps_newlines && *rest.text == '\n') {
            *end++ = '\n';
            rest = pl_string_skip(rest, 1);
        } else {
            end = pl_escape_next(&rest, end);
        }
    }
    return escaped;
}

void print_message(const char *kind, const char *message)
{
    fprintf(stderr, "purelin: %s: %s\n", kind, escape_text(substitute_flags(message), true));
}

void print_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char message[sizeof(purelin_error)];
    vsnprintf(message, sizeof message, format, arguments);
    print_message("note", message);
    va_end(arguments);
}

void print_table_notes(const purelin_table *table)
{
    for (size_t i = 0; purelin_table_note(table, i); i++)
        print_message("note", purelin_table_note(table, i));
}

const char *format_count(size_t count, const char *noun)
{
    return format_string("%zu %s%s", count, noun, count == 1 ? "" : "s");
}
