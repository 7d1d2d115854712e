/* A table for a terminal, filled cell by cell. Numbers line up at their decimal points. */
#pragma once

#include <stdio.h>

typedef enum { ALIGN_LEFT, ALIGN_RIGHT, ALIGN_DECIMAL, ROW_END } alignment;

typedef struct {
    struct table_cell *first, *last;
    size_t column, column_count;
    bool full; /* disables the truncation of names */
} text_table;

void table_add(text_table *self, alignment align, const char *text);
/* Adds user text: escaped, and truncated unless `full`. */
void table_add_name(text_table *self, alignment align, const char *name);
/* NaN is shown as NA. */
void table_add_number(text_table *self, double value, int digits);
void table_end_row(text_table *self);
void table_print(const text_table *self, FILE *out);

/* Returns a copy with control characters escaped, truncated to `max_width` terminal columns. */
const char *format_name(const char *text, size_t max_width);
const char *format_number(double value, int digits);
