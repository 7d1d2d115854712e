/* svmlight or LIBSVM text, whose rows are "label [qid:N] index:value ... [# comment]".
 *
 * Index i is always the input named "fi", so a model needs no guess at the base of a later file.
 * The text is split into blocks as delimited text is, with each line as one cell. */
#pragma once

#include <endian.h>
#include <stdlib.h>

#include "io/csv/csv.h"

/* ---- Tokens. Their text is padded, and ends with a line end. ---- */

static inline bool pl_ends_row(char byte)
{
    return byte == '\n' || byte == '\r' || byte == '#';
}

static inline bool pl_ends_token(char byte)
{
    return pl_is_blank(byte) || pl_ends_row(byte);
}

static inline const char *pl_skip_blanks(const char *text)
{
    while (pl_is_blank(*text))
        text++;
    return text;
}

static inline purelin_string_view pl_get_token(const char *text)
{
    size_t length = 0;
    while (!pl_ends_token(text[length]))
        length++;
    return (purelin_string_view){text, length};
}

constexpr uint64_t PL_EACH_BYTE = 0x0101010101010101;

/* Eight bytes, the first in the low bits, with each digit replaced by its value. */
static inline uint64_t pl_load_digits(const char *text)
{
    uint64_t word = 0;
    memcpy(&word, text, sizeof word);
    return le64toh(word) ^ PL_EACH_BYTE * '0';
}

/* The high bit of each byte of such a word that is not a digit. */
static inline uint64_t pl_mark_non_digits(uint64_t word)
{
    return (((word & PL_EACH_BYTE * 0x7F) + PL_EACH_BYTE * (0x80 - 10)) | word) &
           PL_EACH_BYTE * 0x80;
}

/* Reads the digits at `text`, and returns their end. The index saturates at UINT64_MAX. Indices
 * vary in length, so a loop over their digits would mispredict. */
static inline const char *pl_parse_index(const char *text, uint64_t *index)
{
    uint64_t word = pl_load_digits(text), non_digits = pl_mark_non_digits(word);
    if (!non_digits) {
        char *end = nullptr;
        *index = strtoull(text, &end, 10);
        return end;
    }
    int count = __builtin_ctzll(non_digits) / 8;
    word = word << (56 - 8 * count) << 8; /* then the digits are joined in twos, fours and eights */
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    *index = (word * 10000 + (word >> 32)) & UINT32_MAX;
    return text + count;
}

/* The number of the line that holds a byte of a block's text. */
static inline uint64_t pl_find_line(const pl_file_block *block, const char *byte)
{
    const char *start = pl_get_padded_text(&block->bytes).text;
    return pl_get_first_line(block) + pl_count_lines(pl_string_between(start, byte));
}

/* ---- features.c: the inputs that the indices are ---- */

typedef struct {
    uint64_t first, count;
} pl_index_range;

constexpr uint32_t PL_EXCLUDED_FEATURE = UINT32_MAX; /* in pl_feature_map.inputs */

/* Reads the option `features`. */
purelin_status pl_parse_index_range(const char *text, pl_index_range *range, purelin_error *error);
/* Whether every input is a number with the name of an index. */
bool pl_has_feature_names(const purelin_schema *model);
/* Rejects the options that name columns, which svmlight text lacks. */
purelin_status pl_check_svmlight_options(const pl_table_file *file, purelin_error *error);
/* Both set the feature map of the first file's table. For training, this one adds the columns to
 * `schema`. */
purelin_status pl_create_features(const pl_table_file *file, pl_index_range range,
                                  purelin_schema *schema, purelin_error *error);
/* Here `schema` is a copy of a model's, and `range` is empty unless `features` gave it. */
purelin_status pl_match_features(const pl_table_file *file, pl_index_range range,
                                 purelin_schema *schema, purelin_error *error);

/* ---- describe.c ---- */

/* Whether a token is a number, or a multilabel row's list of them. */
bool pl_is_label_list(purelin_string_view token);
/* `model` is null in training. */
bool pl_detect_svmlight(const pl_text_sample *sample, const purelin_schema *model);
void pl_svmlight_describe(const pl_text_sample *sample);

/* ---- index_scan.c ---- */

/* Widens a range, which starts zeroed, to a described file's indices, and refines the file's
 * row_nonzeros. It leaves syntax errors to the reader. */
purelin_status pl_scan_indices(pl_table_file *file, pl_index_range *range, purelin_error *error);

/* ---- reader.c ---- */

extern const pl_file_format pl_svmlight_format;
