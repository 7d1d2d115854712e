/* Applies type inference to the first block of a text file. Where a column has many distinct
 * values there, later blocks show whether they repeat. */
#include "io/csv/csv.h"

constexpr size_t MAX_DETAILED_BYTES = 1500; /* of a message, after which columns are only named */
/* The text that is read to find repeats: a fraction of a second's worth, or what a pipe buffers. */
constexpr size_t MAX_SAMPLE_BYTES = 256 << 20;
constexpr size_t MAX_PIPE_SAMPLE_BYTES = 32 << 20;

typedef struct {
    size_t index;
    pl_column_profile profile;
} profiled_field;

static void append_type_error(const pl_file_block *block, size_t row, size_t field,
                              purelin_error *cause, purelin_error *errors)
{
    size_t length = strlen(errors->message);
    if (length > MAX_DETAILED_BYTES) {
        pl_append_error(errors, "%s'%s'", strstr(errors->message, "\nalso ") ? ", " : "\nalso ",
                        pl_make_name_excerpt(block->file->fields[field].name).text);
        return;
    }
    pl_locate_cell_error(block, row, field, PURELIN_BAD_DATA, cause);
    pl_append_error(errors, "%s%s", length ? "\n" : "", cause->message);
}

/* False if allocation fails. */
static bool profile_field(const pl_file_block *block, size_t index, pl_column_profile *profile)
{
    const pl_table_file *file = block->file;
    const pl_field *field = &file->fields[index];
    for (size_t row = 0; row < block->row_count; row++) {
        size_t grid_row = pl_get_grid_row(block, row), cell = file->cell_indices[index];
        purelin_string_view text = pl_get_cell(&block->grid, grid_row, cell);
        bool is_string = file->text.quotes_mark_strings &&
                         pl_is_quoted(pl_get_raw_cell(&block->grid, grid_row, cell));
        if (!(field->known && pl_parse_bool(text) >= 0) &&
            !pl_profile_add(profile, text, is_string && !field->known, row, 1))
            return false;
    }
    return true;
}

static purelin_status read_rows(pl_cursor *cursor, pl_file_block *block, purelin_error *error)
{
    block->file = cursor->file;
    block->position = cursor->position;
    purelin_status status = pl_csv_claim(cursor, 0, block, error);
    return status ? status : pl_filter_rows(block, SIZE_MAX, error);
}

/* False if allocation fails. */
static bool add_later_cells(const pl_file_block *block, profiled_field *field)
{
    size_t cell = block->file->cell_indices[field->index];
    field->profile.is_sample = !block->is_last;
    for (size_t row = 0; row < block->row_count; row++)
        if (!pl_profile_add_later(&field->profile,
                                  pl_get_cell(&block->grid, pl_get_grid_row(block, row), cell)))
            return false;
    return true;
}

/* Reads on while some field needs more rows. */
static purelin_status count_repeats(pl_cursor *cursor, profiled_field *fields, size_t count,
                                    purelin_error *error)
{
    [[gnu::cleanup(pl_file_block_free)]] pl_file_block block = {};
    size_t max_bytes = cursor->file->input.is_seekable ? MAX_SAMPLE_BYTES : MAX_PIPE_SAMPLE_BYTES;
    purelin_status status = PURELIN_OK;
    for (size_t bytes = 0; !status && count && !cursor->is_finished && bytes < max_bytes;
         bytes += block.span.size) {
        status = read_rows(cursor, &block, error);
        for (size_t i = 0; !status && i < count; i++)
            if (pl_profile_needs_rows(&fields[i].profile) && !add_later_cells(&block, &fields[i]))
                status = PL_NO_MEMORY(error);
        while (count && !pl_profile_needs_rows(&fields[count - 1].profile))
            count--;
    }
    return status;
}

static void decide_type(const pl_file_block *block, size_t index, const pl_column_profile *profile,
                        purelin_error *errors)
{
    pl_field *field = &block->file->fields[index];
    purelin_error cause;
    size_t row = 0;
    bool is_categorical = false;
    purelin_status status = pl_infer_type(profile, &is_categorical, &row, &cause);
    if (field->known && !profile->formatted.count &&
        profile->texts.count > profile->numbers.count) {
        row = profile->texts.position;
        status = PL_BAD_DATA(&cause, "'%s' is text, where the model was trained on numbers",
                             pl_make_excerpt(profile->texts.text).text);
    }
    if (status)
        append_type_error(block, row, index, &cause, errors);
    field->categorical = field->is_inferred = is_categorical && !field->known;
    field->has_codes = profile->code_count > 0;
}

purelin_status pl_csv_infer_types(pl_table_file *file, size_t target_count, bool *has_rows,
                                  purelin_error *type_errors, purelin_error *error)
{
    [[gnu::cleanup(pl_cursor_close)]] pl_cursor cursor = {};
    [[gnu::cleanup(pl_file_block_free)]] pl_file_block block = {};
    [[gnu::cleanup(pl_vector_free)]] pl_vector undecided = {}; /* profiled_field */
    purelin_status status = pl_cursor_open(&cursor, file, error);
    if (status || (status = pl_csv_seek(&cursor, PL_FULL_RANGE, error)) ||
        (status = read_rows(&cursor, &block, error)))
        return status;
    *has_rows = block.row_count > 0;
    for (size_t i = 0; !status && i < file->field_count; i++) {
        if (file->fields[i].categorical)
            continue;
        profiled_field field = {i,
                                {.format = &file->number_format,
                                 .role = file->fields[i].role,
                                 .target_count = target_count,
                                 .is_sample = !block.is_last}};
        bool allocated = profile_field(&block, i, &field.profile);
        if (allocated && (file->fields[i].known || !pl_profile_needs_rows(&field.profile)))
            decide_type(&block, i, &field.profile, type_errors);
        else if (allocated && pl_vector_append(&undecided, &field, sizeof field))
            continue;
        else
            status = PL_NO_MEMORY(error);
        pl_profile_free(&field.profile);
    }
    profiled_field *fields = undecided.data;
    size_t count = undecided.size / sizeof *fields;
    status = status ? status : count_repeats(&cursor, fields, count, error);
    for (size_t i = 0; i < count; i++) {
        if (!status)
            decide_type(&block, fields[i].index, &fields[i].profile, type_errors);
        pl_profile_free(&fields[i].profile);
    }
    return status;
}
