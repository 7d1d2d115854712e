/* Recognizes svmlight text, and estimates its size, from a sample of its first lines. */
#include <math.h>

#include "io/svmlight/svmlight.h"
#include "util/number.h"

typedef enum { BLANK_LINE, LABEL_LINE, SPARSE_LINE, OTHER_LINE } line_kind;

bool pl_is_label_list(purelin_string_view token)
{
    while (token.text) {
        purelin_string_view item = pl_string_next_item(&token);
        const char *end = item.text + item.length;
        if (pl_parse_number(item.text, end, '.', &(double){}) != end)
            return false;
    }
    return true;
}

/* The value may be invalid, so that the reader reports it, but holds no delimiter or colon. */
static bool is_entry(purelin_string_view token)
{
    size_t length = pl_string_starts_with(token, "qid:") ? strlen("qid") : pl_count_digits(token);
    if (!length || token.text[length] != ':')
        return false;
    token = pl_string_skip(token, length + 1);
    for (const char *delimiter = ":,;|"; *delimiter; delimiter++)
        if (pl_string_contains(token, *delimiter))
            return false;
    return true;
}

static line_kind classify_line(const char *text)
{
    line_kind kind = BLANK_LINE;
    while (!pl_ends_row(*(text = pl_skip_blanks(text)))) {
        purelin_string_view token = pl_get_token(text);
        text += token.length;
        if (is_entry(token))
            kind = SPARSE_LINE;
        else if (kind == BLANK_LINE && pl_is_label_list(token))
            kind = LABEL_LINE;
        else
            return OTHER_LINE;
    }
    return kind;
}

bool pl_detect_svmlight(const pl_text_sample *sample, const purelin_schema *model)
{
    const purelin_table_options *options = &sample->file->context->options;
    if (options->features || options->delimiter || options->header == PURELIN_HEADER_PRESENT)
        return options->features != nullptr;
    /* A line such as 1,2,3 is far more often delimited text than labels without features. */
    const char *line = pl_get_padded_text(&sample->bytes).text;
    for (const char *next = nullptr; (next = pl_find_next_line(sample, line)); line = next) {
        line_kind kind = classify_line(line);
        if (kind == SPARSE_LINE || kind == OTHER_LINE ||
            (kind == LABEL_LINE && pl_string_contains(pl_get_token(pl_skip_blanks(line)), ',')))
            return kind == SPARSE_LINE;
    }
    /* No line has more than one number, so the rows cannot hold several dense inputs. */
    return model && model->input_count > 1 && pl_has_feature_names(model);
}

void pl_svmlight_describe(const pl_text_sample *sample)
{
    pl_table_file *file = sample->file;
    purelin_string_view text = pl_get_padded_text(&sample->bytes);
    size_t lines = pl_max(pl_count_lines(text), 1), entries = 0;
    for (size_t i = 0; i < text.length; i++)
        entries += text.text[i] == ':';
    file->text.delimiter = '\n';
    file->text.width = 1;
    file->text.line = sample->line;
    file->offset = sample->offset;
    file->row_nonzeros = fmax((double)entries / (double)lines, 1);
    pl_estimate_size(sample, text.length ? lines : 0, pl_max(text.length / lines, 1));
}
