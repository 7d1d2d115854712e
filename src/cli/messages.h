/* Notes and errors, on standard error. */
#pragma once

#include "purelin_table.h"
#include "util/error.h"

/* `kind` is "error" or "note". */
void print_message(const char *kind, const char *message);
[[gnu::format(printf, 1, 2)]] void print_note(const char *format, ...);
/* The table may be null. */
void print_table_notes(const purelin_table *table);

/* Returns a copy with pl_escape_next applied to every character. */
const char *escape_text(const char *text, bool keeps_newlines);
/* "1 row", "2 rows". */
const char *format_count(size_t count, const char *noun);
