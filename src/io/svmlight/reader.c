/* Parses a block of svmlight text into labels and compressed sparse rows. */
#include <inttypes.h>
#include <math.h>

#include "io/svmlight/svmlight.h"
#include "util/matrix.h"
#include "util/number.h"

constexpr size_t MIN_ENTRY_BYTES = sizeof "1:1";

/* Each function of a parser that returns text returns null on failure, and sets `status`. */
typedef struct {
    pl_file_block *block;
    pl_feature_map map;
    const char *start, *end;
    double fast_limit; /* a number of smaller magnitude is neither rounded nor a missing code */
    int32_t *inputs;
    double *values;
    size_t entry_count;
    purelin_status status;
    purelin_error *error;
} block_parser;

static uint64_t locate_row(const pl_file_block *block, size_t row)
{
    const uint32_t *offsets = block->rows.data;
    return pl_find_line(block, pl_get_padded_text(&block->bytes).text + offsets[row]);
}

/* The message is the token at `text`, followed by its cause. */
[[gnu::cold]] static const char *reject_token(block_parser *self, const char *text,
                                              const char *cause)
{
    self->status = PL_BAD_FILE(self->error, self->block->file, pl_find_line(self->block, text),
                               "'%s' %s", pl_make_excerpt(pl_get_token(text)).text, cause);
    return nullptr;
}

static void count_note(block_parser *self, pl_note_kind kind, const char *text)
{
    if (!self->block->notes[kind].count++)
        self->block->notes[kind].row = (size_t)(text - self->start);
}

static void publish_note(const block_parser *self, pl_note_kind kind, const char *cause)
{
    const pl_file_block *block = self->block;
    if (!block->is_first_read || !block->notes[kind].count)
        return;
    const char *text = self->start + block->notes[kind].row;
    pl_add_note(block->file, kind, pl_find_line(block, text), block->notes[kind].count,
                "left out '%s', %s", pl_make_excerpt(pl_get_token(text)).text, cause);
}

/* ---- Numbers ---- */

static bool record_rounded_integer(block_parser *self, size_t column)
{
    purelin_column **columns = &self->block->sparse.columns;
    if (!*columns && !(*columns = calloc(self->map.schema->input_count + 1, sizeof **columns)))
        return false;
    (*columns)[column].has_rounded_integers = true;
    return true;
}

/* Reads any cell at `text`, which ends the token that starts at `token`. */
static const char *read_cell(block_parser *self, const char *token, const char *text, size_t column,
                             double *value)
{
    const pl_table_file *file = self->block->file;
    purelin_string_view cell = pl_get_token(text);
    if (!cell.length)
        return reject_token(self, token, "has no value");
    pl_cell_kind kind = pl_parse_cell(cell, &file->number_format, value);
    if (kind == PL_CELL_INFINITE)
        return reject_token(self, token, "is infinite; list it in `missing_codes` to drop its row");
    if (kind == PL_CELL_TEXT && token != text)
        return reject_token(self, token, "has a value that is not a number");
    if (kind == PL_CELL_TEXT)
        return reject_token(self, token,
                            pl_string_contains(cell, ':') ? "starts a row that has no label"
                            : pl_is_label_list(cell)
                                ? "lists several labels, but a row may have only one; write "
                                  "multilabel data as one file for each label"
                                : "is not a number, as the label of svmlight text must be");
    if (kind == PL_CELL_MISSING && file->context->options.missing_is_error)
        return reject_token(self, token, "is missing; `missing_is_error=false` skips such rows");
    self->block->has_missing |= kind == PL_CELL_MISSING;
    if (kind == PL_CELL_INEXACT && !record_rounded_integer(self, column)) {
        self->status = PL_NO_MEMORY(self->error);
        return nullptr;
    }
    return text + cell.length;
}

static inline const char *read_number(block_parser *self, const char *token, const char *text,
                                      size_t column, double *value)
{
    const char *end = text + 1;
    if (pl_is_digit(*text) && pl_ends_token(*end)) /* indicators and counts */
        *value = *text - '0';
    else
        end = pl_parse_number(text, self->end, '.', value);
    return end && pl_ends_token(*end) && fabs(*value) < self->fast_limit
               ? end
               : read_cell(self, token, text, column, value);
}

/* ---- Rows ---- */

/* Skips a token that is not an entry with an index in the range. */
static const char *skip_token(block_parser *self, const char *text, bool is_entry)
{
    purelin_string_view token = pl_get_token(text);
    const pl_feature_map *map = &self->map;
    if (is_entry && map->is_exhaustive) {
        reject_token(self, text, "has an index outside ");
        pl_append_error(self->error, "%" PRIu64 "-%" PRIu64 "; %s", map->first,
                        map->first + map->count - 1,
                        self->block->file->context->options.new_feature_is_error
                            ? "summarize all the data with the same `features`"
                            : "`features` must cover every index");
        return nullptr;
    }
    if (!is_entry && !pl_string_starts_with(token, "qid:"))
        return reject_token(self, text, "is not index:value, with an integer index >= 0");
    count_note(self, is_entry ? NOTE_NEW_FEATURE : NOTE_QUERY_ID, text);
    return text + token.length;
}

/* Checks an unsorted row, whose entries start at `first`, for a repeated index. */
static bool check_unique(block_parser *self, size_t first, const char *text)
{
    const purelin_schema *schema = self->map.schema;
    bool **is_in_row = &self->block->sparse.is_in_row;
    if (!*is_in_row && !(*is_in_row = calloc(schema->input_count, sizeof **is_in_row))) {
        self->status = PL_NO_MEMORY(self->error);
        return false;
    }
    size_t end = first;
    for (; end < self->entry_count && !(*is_in_row)[self->inputs[end]]; end++)
        (*is_in_row)[self->inputs[end]] = true;
    for (size_t i = first; i < end; i++)
        (*is_in_row)[self->inputs[i]] = false;
    if (end < self->entry_count)
        self->status =
            PL_BAD_FILE(self->error, self->block->file, pl_find_line(self->block, text),
                        "the index of input '%s' is repeated",
                        pl_make_name_excerpt(schema->inputs[self->inputs[end]].name).text);
    return !self->status;
}

/* Reads up to the row's comment or line end. */
static const char *read_entries(block_parser *self, const char *text)
{
    const pl_feature_map map = self->map;
    size_t first = self->entry_count, count = first;
    uint32_t min_input = 0;
    bool is_sorted = true;
    while (text && !pl_ends_row(*(text = pl_skip_blanks(text)))) {
        uint64_t index = 0;
        const char *colon = pl_parse_index(text, &index);
        bool is_entry = colon > text && *colon == ':';
        if (!is_entry || index - map.first >= map.count) {
            text = skip_token(self, text, is_entry);
            continue;
        }
        uint32_t input = map.inputs ? map.inputs[index - map.first] : (uint32_t)(index - map.first);
        if (input == PL_EXCLUDED_FEATURE) {
            text += pl_get_token(text).length;
            continue;
        }
        text = read_number(self, text, colon + 1, input, &self->values[count]);
        self->inputs[count++] = (int32_t)input;
        is_sorted &= input >= min_input;
        min_input = input + 1;
    }
    self->entry_count = count;
    return text && (is_sorted || check_unique(self, first, text)) ? text : nullptr;
}

/* Prediction reads no label, so a row may have several or none. */
static const char *read_label(block_parser *self, const char *text, double *label)
{
    if (self->map.schema->target_count)
        return read_number(self, text, text, self->map.schema->input_count, label);
    purelin_string_view token = pl_get_token(text);
    return pl_string_contains(token, ':') ? text : text + token.length;
}

static void read_rows(block_parser *self)
{
    pl_file_block *block = self->block;
    uint32_t *text_offsets = block->rows.data;
    int32_t *offsets = block->sparse.offsets.data;
    double *labels = block->sparse.labels.data;
    size_t row = 0;
    offsets[0] = 0;
    for (const char *text = self->start; text < self->end;) {
        if (!pl_ends_row(*(text = pl_skip_blanks(text)))) {
            text_offsets[row] = (uint32_t)(text - self->start);
            if (!(text = read_label(self, text, &labels[row])) ||
                !(text = read_entries(self, text)))
                return;
            offsets[++row] = (int32_t)self->entry_count;
        }
        text = pl_skip_line(pl_string_between(text, self->end));
    }
    block->row_count = row;
}

/* ---- Blocks ---- */

static purelin_matrix make_vector_view(const pl_vector *vector, purelin_type type, size_t count)
{
    ptrdiff_t size = (ptrdiff_t)pl_type_size(type);
    return (purelin_matrix){vector->data, type, count, 1, size, size};
}

static void fill_batch(pl_file_block *block, const purelin_schema *schema, size_t entry_count)
{
    pl_sparse_block *sparse = &block->sparse;
    size_t rows = block->row_count;
    sparse->csr = (purelin_csr){make_vector_view(&sparse->offsets, PURELIN_I32, rows + 1),
                                make_vector_view(&sparse->indices, PURELIN_I32, entry_count),
                                schema->input_count};
    sparse->groups[0] = (purelin_column_group){
        PURELIN_INPUT, make_vector_view(&block->values, PURELIN_F64, entry_count), sparse->columns,
        .csr = &sparse->csr};
    sparse->groups[1] = (purelin_column_group){
        PURELIN_TARGET, make_vector_view(&sparse->labels, PURELIN_F64, rows),
        .columns = sparse->columns ? sparse->columns + schema->input_count : nullptr};
    sparse->batch = (purelin_batch){sparse->groups, 1 + schema->target_count, .rows = rows};
}

static purelin_status read_block(pl_file_block *block, purelin_error *error)
{
    const pl_table_context *context = block->file->context;
    pl_sparse_block *sparse = &block->sparse;
    size_t max_rows = block->span.lines + 1, max_entries = block->span.size / MIN_ENTRY_BYTES + 1;
    if (!pl_vector_reserve(&block->rows, max_rows, sizeof(uint32_t)) ||
        !pl_vector_reserve(&sparse->offsets, max_rows, sizeof(int32_t)) ||
        !pl_vector_reserve(&sparse->labels, max_rows, sizeof(double)) ||
        !pl_vector_reserve(&sparse->indices, max_entries, sizeof(int32_t)) ||
        !pl_vector_reserve(&block->values, max_entries, sizeof(double)))
        return PL_NO_MEMORY(error);
    const char *text = pl_get_padded_text(&block->bytes).text;
    block_parser parser = {block,
                           context->features,
                           text,
                           text + block->span.size,
                           .fast_limit = context->codes.numbers.size ? 0 : 0x1p53,
                           .inputs = sparse->indices.data,
                           .values = block->values.data,
                           .error = error};
    memset(block->notes, 0, sizeof block->notes);
    read_rows(&parser);
    if (parser.status)
        return parser.status;
    publish_note(&parser, NOTE_QUERY_ID, "as a query identifier is not an input");
    publish_note(&parser, NOTE_NEW_FEATURE, "as the model has no input with that index");
    fill_batch(block, context->features.schema, parser.entry_count);
    return PURELIN_OK;
}

const pl_file_format pl_svmlight_format = {true, pl_csv_seek, pl_csv_claim, read_block, locate_row};
