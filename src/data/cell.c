#include "data/cell.h"

#include <math.h>
#include <stdio.h>

#include "util/error.h"
#include "util/number.h"

#define MINUS_SIGN "\xE2\x88\x92"

constexpr size_t GROUP_DIGITS = 3;          /* between thousands separators */
constexpr size_t MAX_FORMATTED_LENGTH = 64; /* bytes of a number with separators */
constexpr size_t MAX_FOLDED_LENGTH = 256;   /* a longer missing code has to match exactly */

static const char *const MISSING_WORDS[] = {"na", "n/a", "nan", "null", "?", nullptr};

static bool parse_entire(purelin_string_view text, char decimal, double *value)
{
    const char *end = text.text + text.length;
    return pl_parse_number(text.text, end, decimal, value) == end;
}

static size_t match_prefix(purelin_string_view text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (pl_string_starts_with(text, *prefixes))
            return strlen(*prefixes);
    return 0;
}

/* ---- Missing values ---- */

bool pl_missing_codes_add(pl_missing_codes *codes, purelin_string_view code)
{
    if (pl_hash_map_find(&codes->keys, code))
        return true;
    double value = 0;
    if (parse_entire(code, '.', &value) && !pl_vector_append(&codes->numbers, &value, sizeof value))
        return false;
    [[gnu::cleanup(pl_vector_free)]] pl_vector storage = {};
    return pl_string_list_append(&codes->texts, code) &&
           pl_hash_map_insert(&codes->keys, code, 0) && pl_fold_case(code, &storage, &code) &&
           (pl_hash_map_find(&codes->keys, code) || pl_hash_map_insert(&codes->keys, code, 0));
}

void pl_missing_codes_free(pl_missing_codes *codes)
{
    pl_string_list_free(&codes->texts);
    pl_vector_free(&codes->numbers);
    pl_hash_map_free(&codes->keys);
}

static bool is_missing_code(purelin_string_view cell, const pl_missing_codes *codes)
{
    if (!codes || !codes->keys.count)
        return false;
    /* A byte decomposes into at most 6 code points, so that folding never allocates. */
    int32_t code_points[6 * MAX_FOLDED_LENGTH + 1];
    pl_vector storage = {code_points, 0, sizeof code_points};
    return pl_hash_map_find(&codes->keys, cell) ||
           (cell.length <= MAX_FOLDED_LENGTH && pl_fold_case(cell, &storage, &cell) &&
            pl_hash_map_find(&codes->keys, cell));
}

size_t pl_match_spreadsheet_error(purelin_string_view text)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",   "#NAME?",
                                         "#NUM!", "#NULL!",  "#SPILL!", "#CALC!",  "#ERROR!",
                                         "#NV",   "#WERT!",  "#ZAHL!",  "#BEZUG!", nullptr};
    return pl_string_starts_with(text, "#") ? match_prefix(text, errors) : 0;
}

/* ---- Formatted numbers ---- */

static size_t match_separator(purelin_string_view text, const pl_number_format *format)
{
    /* Space, apostrophes, and the no-break, narrow and thin spaces. */
    static const char *const separators[] = {
        " ", "'", "\xE2\x80\x99", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", nullptr};
    if (format->is_decimal_known && pl_string_starts_with(text, format->decimal == '.' ? "," : "."))
        return 1;
    return match_prefix(text, separators);
}

/* Rewrites a typographic minus, thousands separators and Fortran's 1.0D+03 as a plain number. */
static purelin_string_view normalize_number(purelin_string_view cell,
                                            const pl_number_format *format,
                                            char scratch[MAX_FORMATTED_LENGTH])
{
    char *out = scratch;
    size_t sign = match_prefix(cell, (const char *const[]){"-", "+", MINUS_SIGN, nullptr});
    if (sign && cell.text[0] != '+')
        *out++ = '-';
    cell = pl_string_skip(cell, sign);
    size_t digits = pl_count_digits(cell);
    bool is_grouped = digits >= 1 && digits <= GROUP_DIGITS && cell.text[0] != '0';
    if (!digits && (!cell.length || cell.text[0] != format->decimal))
        return (purelin_string_view){scratch, 0};
    for (;; digits = GROUP_DIGITS) {
        out = mempcpy(out, cell.text, digits);
        cell = pl_string_skip(cell, digits);
        size_t separator = is_grouped ? match_separator(cell, format) : 0;
        if (!separator || pl_count_digits(pl_string_skip(cell, separator)) != GROUP_DIGITS)
            break;
        cell = pl_string_skip(cell, separator);
    }
    for (size_t offset = 0; offset < cell.length; offset++) {
        bool is_fortran_exponent = offset > 0 && offset + 1 < cell.length &&
                                   pl_to_lower(cell.text[offset]) == 'd' &&
                                   !pl_is_digit(cell.text[offset + 1]);
        *out++ = (char)(is_fortran_exponent ? 'e' : cell.text[offset]);
    }
    return pl_string_between(scratch, out);
}

/* Whether the cell is an integer, written in full, that differs from its parsed `value`. */
static bool loses_digits(purelin_string_view cell, double value, char decimal)
{
    if (fabs(value) < 0x1p53)
        return false;
    while (cell.text[0] == '-' || cell.text[0] == '+' || cell.text[0] == '0')
        cell = pl_string_skip(cell, 1);
    size_t digits = pl_count_digits(cell);
    for (size_t offset = digits; offset < cell.length; offset++)
        if (cell.text[offset] != '0' && cell.text[offset] != decimal)
            return false;
    char exact[320];
    snprintf(exact, sizeof exact, "%.0f", fabs(value));
    return !pl_string_is((purelin_string_view){cell.text, digits}, exact);
}

pl_cell_kind pl_parse_cell(purelin_string_view cell, const pl_number_format *format, double *value)
{
    char scratch[MAX_FORMATTED_LENGTH];
    if (!parse_entire(cell, format->decimal, value)) {
        *value = NAN;
        if (pl_match_spreadsheet_error(cell) == cell.length /* or it is empty */ ||
            pl_string_is_one_of(cell, MISSING_WORDS) || is_missing_code(cell, format->codes))
            return PL_CELL_MISSING;
        if (cell.length > MAX_FORMATTED_LENGTH)
            return PL_CELL_TEXT;
        cell = normalize_number(cell, format, scratch);
        if (!parse_entire(cell, format->decimal, value))
            return PL_CELL_TEXT;
    }
    if (isnan(*value) || (format->codes && pl_is_missing_number(format->codes, *value))) {
        *value = NAN;
        return PL_CELL_MISSING;
    }
    if (isinf(*value))
        return PL_CELL_INFINITE;
    return loses_digits(cell, *value, format->decimal) ? PL_CELL_INEXACT : PL_CELL_NUMBER;
}

bool pl_is_missing_level(purelin_string_view cell, bool is_string, const pl_number_format *format)
{
    /* No tool writes a missing value in these ways. They are elements, units and names. */
    static const char *const names[] = {"Nan", "Na", "nA", "Null", nullptr};
    if (!pl_string_is_one_of(cell, MISSING_WORDS))
        return pl_parse_cell(cell, format, &(double){}) == PL_CELL_MISSING;
    return is_missing_code(cell, format->codes) ||
           (!is_string && match_prefix(cell, names) < cell.length);
}

/* ---- Text that looks like a number or a date ---- */

/* Matches a prefix of the text. In the pattern, 9 is a digit, 8 an optional digit, and / any date
 * separator. */
static bool matches_pattern(purelin_string_view text, const char *pattern)
{
    size_t offset = 0;
    for (; *pattern; pattern++) {
        char c = (char)(offset < text.length ? text.text[offset] : '\0');
        bool is_match = pl_is_digit(*pattern) ? pl_is_digit(c)
                        : *pattern == '/'     ? c == '/' || c == '-' || c == '.'
                                              : c == *pattern;
        if (!is_match && *pattern != '8')
            return false;
        offset += is_match;
    }
    return offset == text.length || !pl_is_digit(text.text[offset]);
}

static bool has_month_name(purelin_string_view cell)
{
    static const char *const months[] = {
        "jan",  "feb",    "mar",       "apr",     "may",      "jun",      "jul",   "aug",   "sep",
        "sept", "oct",    "nov",       "dec",     "january",  "february", "march", "april", "june",
        "july", "august", "september", "october", "november", "december", nullptr};
    bool has_month = false;
    bool has_digit = false;
    for (size_t offset = 0, word_start = 0; offset <= cell.length; offset++) {
        if (offset < cell.length && pl_is_letter(cell.text[offset]))
            continue;
        has_month |= pl_string_is_one_of(
            (purelin_string_view){cell.text + word_start, offset - word_start}, months);
        has_digit |= offset < cell.length && pl_is_digit(cell.text[offset]);
        word_start = offset + 1;
    }
    return has_month && has_digit;
}

static bool is_date(purelin_string_view cell)
{
    static const char *const patterns[] = {"9999/98", "98/98/9988", "98/9999", "98:99"};
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
        if (matches_pattern(cell, patterns[i]) &&
            (pl_string_contains(cell, '/') || pl_string_contains(cell, ':') ||
             pl_string_contains(cell, '-') || i == 1))
            return true;
    return has_month_name(cell);
}

/* Whether the text that follows a number is a unit. After a space any word is, other than a time of
 * day or a period such as Q1. Without a space, labels such as 3rd, 2Story and 4WD are as common. */
static bool is_unit(purelin_string_view number, purelin_string_view suffix)
{
    static const char *const units[] = {
        "kg", "mg", "lb", "lbs", "oz", "km", "cm",  "mm",  "mi",  "ft",  "in",  "m2",   "m3",
        "ml", "cl", "cc", "ms",  "hr", "yr", "sec", "min", "hrs", "yrs", "kw",  "kwh",  "hp",
        "hz", "kb", "mb", "gb",  "tb", "bn", "ghz", "mhz", "mph", "eur", "usd", nullptr};
    static const char *const times[] = {"am", "pm", "a.m.", "p.m.", nullptr};
    if (number.text[number.length - 1] == ' ')
        return number.text[number.length - 2] != '.' && !pl_string_is_one_of(suffix, times) &&
               !(strchr("QHMW", suffix.text[0]) && pl_is_digits(pl_string_skip(suffix, 1)));
    return !pl_is_letter(suffix.text[0]) || pl_string_contains(suffix, '/') ||
           pl_string_contains(number, '.') || pl_string_contains(number, ',') ||
           (suffix.length == 1 && strchr("ghkmltKLMVW", suffix.text[0])) ||
           pl_string_is_one_of(suffix, units);
}

static bool is_quantity(purelin_string_view cell)
{
    static const char *const prefixes[] = {"-",    "+",    "(",    " ",        "$",    "€",
                                           "£",    "¥",    "₹",    "R$",       "US$",  "USD ",
                                           "EUR ", "GBP ", "CHF ", MINUS_SIGN, nullptr};
    /* Ranges and numbered labels are categories: 10-19, (0,5], 3 or more, 1_Good, (1) North. */
    static const char *const connectors[] = {"-",   "–",   "_",    ":",  "]",  "=",
                                             "to ", "or ", "and ", "& ", ") ", nullptr};
    bool has_prefix = match_prefix(cell, prefixes) > 0;
    for (size_t size = 1; size; cell = pl_string_skip(cell, size))
        size = match_prefix(cell, prefixes);
    purelin_string_view suffix = cell;
    while (suffix.length && strchr("0123456789.,' ", suffix.text[0]))
        suffix = pl_string_skip(suffix, 1);
    if (!pl_count_digits(cell) || match_prefix(suffix, connectors) ||
        cell.text[cell.length - 1] == '+')
        return false;
    return has_prefix ||
           (suffix.length && is_unit(pl_string_between(cell.text, suffix.text), suffix));
}

bool pl_parses_as_number(purelin_string_view cell, char decimal)
{
    pl_number_format format = {.decimal = decimal, .is_decimal_known = true};
    return pl_parse_cell(cell, &format, &(double){}) == PL_CELL_NUMBER;
}

pl_text_kind pl_classify_text(purelin_string_view cell)
{
    if (pl_parses_as_number(cell, '.') || pl_parses_as_number(cell, ','))
        return PL_TEXT_OTHER_DECIMAL;
    return is_date(cell) ? PL_TEXT_DATE : is_quantity(cell) ? PL_TEXT_QUANTITY : PL_TEXT_PLAIN;
}

void pl_explain_cell(purelin_string_view cell, const pl_number_format *format, purelin_error *error)
{
    pl_text_kind text_kind = pl_classify_text(cell);
    pl_append_error(error, "'%s' ", pl_make_excerpt(cell).text);
    if (pl_parse_cell(cell, format, &(double){}) == PL_CELL_INFINITE)
        pl_append_error(error, "is infinite; list it in `missing_codes` to treat it as missing");
    else if (text_kind == PL_TEXT_OTHER_DECIMAL && !format->is_decimal_known)
        pl_append_error(error, "may have a decimal comma or a thousands separator; say which with "
                               "`decimal=,` or `decimal=.`");
    else if (text_kind == PL_TEXT_OTHER_DECIMAL)
        pl_append_error(error, "does not have the decimal mark '%c'; check `decimal`",
                        format->decimal);
    else if (text_kind == PL_TEXT_DATE)
        pl_append_error(error, "is a date or a time; convert it to a number, leave the column out "
                               "(`ignore`), or list it in `categorical`");
    else if (text_kind == PL_TEXT_QUANTITY)
        pl_append_error(error, "is a number with a unit, a currency or another sign; convert it, "
                               "leave the column out (`ignore`), or list it in `categorical`");
    else
        pl_append_error(
            error, "is text among numbers; correct it, list it in `missing_codes` if it means "
                   "missing, leave the column out (`ignore`), or list the column in `categorical`");
}
