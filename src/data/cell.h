/* Parses and classifies the text of one cell, which is trimmed and unquoted. */
#pragma once

#include "util/hash_map.h"
#include "util/unicode.h"

/* User-defined missing values. A numeric code matches any spelling of its value, and a text matches
 * in any case and Unicode form. A zeroed set is empty. */
typedef struct {
    pl_string_list texts;
    pl_vector numbers; /* double */
    pl_hash_map keys;  /* the texts, as given and case-folded */
} pl_missing_codes;

/* False if allocation fails. */
bool pl_missing_codes_add(pl_missing_codes *codes, purelin_string_view code);
void pl_missing_codes_free(pl_missing_codes *codes);

static inline bool pl_is_missing_number(const pl_missing_codes *codes, double value)
{
    for (size_t i = 0; i < codes->numbers.size / sizeof value; i++)
        if (((const double *)codes->numbers.data)[i] == value)
            return true;
    return false;
}

typedef struct {
    char decimal;
    bool is_decimal_known; /* if so, the other mark may group thousands */
    const pl_missing_codes *codes;
} pl_number_format;

typedef enum {
    PL_CELL_NUMBER,
    PL_CELL_MISSING, /* its value is NaN */
    PL_CELL_INFINITE,
    PL_CELL_INEXACT, /* an integer that was rounded to a double */
    PL_CELL_TEXT
} pl_cell_kind;

pl_cell_kind pl_parse_cell(purelin_string_view cell, const pl_number_format *format, double *value);

/* Whether the cell is a finite number under this decimal mark, with or without grouping. */
bool pl_parses_as_number(purelin_string_view cell, char decimal);

/* Whether a cell of a categorical column is missing. See pl_profile_add for `is_string`. */
bool pl_is_missing_level(purelin_string_view cell, bool is_string, const pl_number_format *format);

/* The length of the error value, such as #DIV/0!, that starts the text; 0 if there is none. */
size_t pl_match_spreadsheet_error(purelin_string_view text);

/* All but the first are formatted values, which are not levels by default. */
typedef enum {
    PL_TEXT_PLAIN,
    PL_TEXT_OTHER_DECIMAL, /* a number under an explicit or a different decimal mark */
    PL_TEXT_DATE,          /* or a time */
    PL_TEXT_QUANTITY       /* a number with a unit, a currency sign or accounting parentheses */
} pl_text_kind;

pl_text_kind pl_classify_text(purelin_string_view cell);

/* Appends why the cell is not a usable number, and how to fix that. */
void pl_explain_cell(purelin_string_view cell, const pl_number_format *format,
                     purelin_error *error);
