#include "cli/text_table.h"

#include <math.h>
#include <string.h>
#include <utf8proc.h>

#include "cli/memory.h"
#include "cli/messages.h"

constexpr int COLUMN_GAP = 2;
constexpr int MAX_NAME_CELL_WIDTH = 48;

constexpr double MIN_EXPONENT_VALUE = 1e7; /* exponent notation is not shorter below this */

typedef struct table_cell {
    struct table_cell *next;
    const char *text;
    alignment align;
    size_t column, width;
    size_t fraction_width; /* of a number, from its decimal point on */
} table_cell;

typedef struct {
    size_t width, integer_width, fraction_width;
} column_width;

/* Returns the length in bytes of the first character, which must be valid UTF-8. */
static size_t measure_character(const char *text, size_t *width)
{
    utf8proc_int32_t code_point = 0;
    size_t length = (size_t)utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code_point);
    *width = (size_t)utf8proc_charwidth(code_point);
    return length;
}

static size_t measure_width(const char *text)
{
    size_t total = 0;
    for (size_t width = 0; *text; total += width)
        text += measure_character(text, &width);
    return total;
}

/* Elides the middle, because the ends of a name hold its column and its level, power or delay. */
const char *format_name(const char *text, size_t max_width)
{
    static const char ellipsis[] = "...";
    text = escape_text(text, false);
    char *copy = allocate(strlen(text) + sizeof ellipsis, 1), *end = copy;
    size_t total = measure_width(text),
           kept_width = total > max_width ? (max_width - strlen(ellipsis)) / 2 : total;
    bool is_elided = false;
    for (size_t position = 0, width = 0; *text; position += width) {
        size_t length = measure_character(text, &width);
        if (position + width <= kept_width || total - position <= kept_width) {
            end = mempcpy(end, text, length);
        } else if (!is_elided) {
            end = stpcpy(end, ellipsis);
            is_elided = true;
        }
        text += length;
    }
    return copy;
}

const char *format_number(double value, int digits)
{
    if (isnan(value))
        return "NA";
    double magnitude = fabs(value);
    bool as_integer = magnitude >= pow(10, digits) - 0.5 && magnitude < MIN_EXPONENT_VALUE;
    return format_string(as_integer ? "%.*f" : "%.*g", as_integer ? 0 : digits,
                         magnitude == 0 ? 0.0 : value);
}

void table_add(text_table *self, alignment align, const char *text)
{
    table_cell *cell = allocate(1, sizeof *cell);
    *cell = (table_cell){nullptr, text, align, self->column, measure_width(text), 0};
    if (align == ALIGN_DECIMAL)
        cell->fraction_width = strlen(text) - strcspn(text, ".e");
    *(self->last ? &self->last->next : &self->first) = cell;
    self->last = cell;
    self->column_count = pl_max(self->column_count, self->column + 1);
    self->column = align == ROW_END ? 0 : self->column + 1;
}

void table_add_name(text_table *self, alignment align, const char *name)
{
    table_add(self, align, format_name(name, self->full ? SIZE_MAX : MAX_NAME_CELL_WIDTH));
}

void table_add_number(text_table *self, double value, int digits)
{
    table_add(self, ALIGN_DECIMAL, format_number(value, digits));
}

void table_end_row(text_table *self)
{
    table_add(self, ROW_END, "");
}

static column_width *measure_columns(const text_table *self)
{
    column_width *columns = allocate(self->column_count, sizeof *columns);
    for (const table_cell *cell = self->first; cell; cell = cell->next) {
        column_width *column = &columns[cell->column];
        if (cell->align == ALIGN_DECIMAL) {
            column->integer_width =
                pl_max(column->integer_width, cell->width - cell->fraction_width);
            column->fraction_width = pl_max(column->fraction_width, cell->fraction_width);
        }
        column->width = pl_max(pl_max(column->width, cell->width),
                               column->integer_width + column->fraction_width);
    }
    return columns;
}

void table_print(const text_table *self, FILE *out)
{
    const column_width *columns = measure_columns(self);
    size_t pending_spaces = 0; /* deferred, to avoid trailing spaces */
    for (const table_cell *cell = self->first; cell; cell = cell->next) {
        if (cell->align == ROW_END) {
            fputc('\n', out);
            pending_spaces = 0;
            continue;
        }
        const column_width *column = &columns[cell->column];
        size_t padding = column->width - cell->width;
        size_t right_padding = cell->align == ALIGN_LEFT ? padding
                               : cell->align == ALIGN_RIGHT
                                   ? 0
                                   : column->fraction_width - cell->fraction_width;
        pending_spaces += padding - right_padding;
        if (*cell->text) {
            fprintf(out, "%*s%s", (int)pending_spaces, "", cell->text);
            pending_spaces = 0;
        }
        pending_spaces += right_padding + COLUMN_GAP;
    }
}
