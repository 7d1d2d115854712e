/* Finds the range of a file's indices before the first pass. It reads only the digits before each
 * colon, which takes a fraction of the time of parsing the values. */
#include <math.h>

#include "io/svmlight/svmlight.h"

typedef struct {
    uint64_t min_index, max_index, entry_count;
} index_statistics;

/* Scans text without comments. Returns the first index that exceeds the limit, or null. */
static const char *scan_entries(const char *text, const char *end, index_statistics *statistics)
{
    index_statistics local = *statistics;
    for (; (text = memchr(text, ':', (size_t)(end - text))); text++) {
        uint64_t non_digits = pl_mark_non_digits(pl_load_digits(text - sizeof non_digits));
        const char *digits = non_digits ? text - __builtin_clzll(non_digits) / 8 : text;
        while (pl_is_digit(digits[-1])) /* eight or more */
            digits--;
        if (digits == text)
            continue;
        uint64_t index = 0;
        pl_parse_index(digits, &index);
        if (index > PURELIN_MAX_INPUTS)
            return digits;
        local.min_index = pl_min(local.min_index, index);
        local.max_index = pl_max(local.max_index, index);
        local.entry_count++;
    }
    *statistics = local;
    return nullptr;
}

static purelin_status scan_block(const pl_file_block *block, index_statistics *statistics,
                                 purelin_error *error)
{
    const char *text = pl_get_padded_text(&block->bytes).text, *end = text + block->span.size;
    while (text < end) {
        const char *comment = memchr(text, '#', (size_t)(end - text));
        const char *index = scan_entries(text, comment ? comment : end, statistics);
        if (index) {
            pl_set_file_error(error, block->file, pl_find_line(block, index),
                              "the index of '%s' exceeds the limit of %d inputs; renumber or hash "
                              "the indices into a smaller range",
                              pl_make_excerpt(pl_get_token(index)).text, PURELIN_MAX_INPUTS);
            return PURELIN_TOO_LARGE;
        }
        text = comment ? pl_skip_line(pl_string_between(comment, end)) : end;
    }
    return PURELIN_OK;
}

purelin_status pl_scan_indices(pl_table_file *file, pl_index_range *range, purelin_error *error)
{
    if (!file->input.is_seekable)
        return PL_BAD_ARGUMENT(error,
                               "%s is too long to scan for its largest index; give the indices "
                               "with `features`, such as 1-1000, or save it to a file first",
                               file->input.label);
    [[gnu::cleanup(pl_cursor_close)]] pl_cursor cursor = {};
    [[gnu::cleanup(pl_file_block_free)]] pl_file_block block = {.file = file};
    index_statistics statistics = {range->count ? range->first : 1,
                                   range->count ? range->first + range->count - 1 : 0, 0};
    purelin_status status = pl_cursor_open(&cursor, file, error);
    if (!status)
        status = pl_csv_seek(&cursor, PL_FULL_RANGE, error);
    while (!status && !cursor.is_finished) {
        block.position = cursor.position;
        if (!(status = pl_csv_claim(&cursor, 0, &block, error)))
            status = scan_block(&block, &statistics, error);
    }
    double lines = (double)(cursor.position - file->text.line);
    file->row_nonzeros = fmax((double)statistics.entry_count / fmax(lines, 1), 1);
    *range =
        (pl_index_range){statistics.min_index, statistics.max_index + 1 - statistics.min_index};
    return status;
}
