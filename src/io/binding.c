/* Finds the selected fields in each file, by name. */
#include "data/column_names.h"
#include "io/diagnostics.h"
#include "io/selection.h"

static purelin_status set_absent_error(const pl_selection *selection, const pl_table_file *file,
                                       const pl_string_list *absent, purelin_error *error)
{
    const purelin_schema *model = selection->model;
    pl_set_error(error, "%s has no column%s ", file->input.label, absent->count == 1 ? "" : "s");
    pl_append_names(error, absent->items, absent->count);
    pl_append_error(error, ", which the %s; its columns are ",
                    model ? "model needs" : "first file has");
    pl_append_names(error, file->names.items, file->names.count);
    if (model && absent->count == selection->target_count &&
        strcmp(absent->items[0], model->targets[0].name) == 0)
        pl_append_error(error, "; give the targets with `targets` or `target_paths`");
    else if (file->text.width && !file->has_header)
        pl_append_error(error, "; if the first row holds names, give `header=present`");
    return PURELIN_BAD_DATA;
}

static purelin_status find_cells(const pl_selection *selection, const pl_table_file *file,
                                 uint32_t *cells, purelin_error *error)
{
    [[gnu::cleanup(pl_name_index_free)]] pl_name_index names = pl_index_names(&file->names);
    [[gnu::cleanup(pl_string_list_free)]] pl_string_list absent = {};
    const pl_field *kept = selection->fields + selection->field_count;
    for (size_t i = 0; i < file->field_count + file->kept_count; i++) {
        const pl_field *field = i < file->field_count ? &file->fields[i] : kept++;
        purelin_string_view name = pl_string_from(field->name);
        uint32_t column = (uint32_t)field->column;
        bool is_at_same_index =
            field->column < names.count && pl_string_is(name, names.names[column]);
        if ((!is_at_same_index && !pl_name_index_find(&names, name, &column)) ||
            (column == PL_NAME_ABSENT && !pl_string_list_append(&absent, name)))
            return PL_NO_MEMORY(error);
        if (column == PL_NAME_REPEATED)
            return PL_BAD_DATA(error, "%s has more than one column named '%s'", file->input.label,
                               pl_make_excerpt(name).text);
        cells[i] = column == PL_NAME_ABSENT ? 0 : file->columns[column].cell;
    }
    return absent.count ? set_absent_error(selection, file, &absent, error) : PURELIN_OK;
}

/* A later file may have columns that the first lacks, but only if they have names. */
static purelin_status check_extra_columns(const pl_selection *selection, const pl_table_file *file,
                                          bool uses_all_columns, purelin_error *error)
{
    const pl_table_file *first = file->is_target_file ? selection->targets : selection->data;
    if (!file->has_header && !first->has_header && file->names.count != first->names.count)
        return PL_BAD_DATA(error, "%s has %zu columns, but %s has %zu", file->input.label,
                           file->names.count, first->input.label, first->names.count);
    if (!uses_all_columns || file->names.count <= first->names.count)
        return PURELIN_OK;
    [[gnu::cleanup(pl_name_index_free)]] pl_name_index names = pl_index_names(&first->names);
    for (size_t i = 0; i < file->names.count; i++) {
        uint32_t index = 0;
        if (!pl_name_index_find(&names, pl_string_from(file->names.items[i]), &index))
            return PL_NO_MEMORY(error);
        if (index == PL_NAME_ABSENT && !file->columns[i].is_optional)
            pl_add_note(file, NOTE_EXTRA_COLUMN, 0, 1,
                        "left out the column '%s', which the first file lacks",
                        pl_make_name_excerpt(file->names.items[i]).text);
    }
    return PURELIN_OK;
}

static bool is_evenly_spaced(const uint32_t *cells, size_t count)
{
    for (size_t i = 2; i < count; i++)
        if (cells[i] - cells[i - 1] != cells[1] - cells[0])
            return false;
    return true;
}

purelin_status pl_bind_fields(const pl_selection *selection, pl_table_file *file,
                              purelin_error *error)
{
    bool has_targets = file->is_target_file || selection->targets == selection->data;
    bool uses_all_columns = !selection->model && !file->context->options.inputs;
    size_t first_target = file->is_target_file ? 0 : selection->first_target;
    file->fields = selection->fields + selection->first_target - first_target;
    file->field_count = first_target + (has_targets ? selection->target_count : 0);
    file->kept_count = file->is_target_file ? 0 : selection->kept_count;
    if (!uses_all_columns) /* then a value in an unnamed column is not lost data */
        file->text.empty_cells.size = 0;
    uint32_t *cells =
        pl_arena_calloc(&file->context->arena, file->field_count + file->kept_count, sizeof *cells);
    purelin_status status =
        cells ? check_extra_columns(selection, file, uses_all_columns, error) : PL_NO_MEMORY(error);
    if (status || (status = find_cells(selection, file, cells, error)))
        return status;
    file->has_constant_stride =
        is_evenly_spaced(cells, pl_min(first_target, selection->input_count)) &&
        is_evenly_spaced(cells + first_target, file->field_count - first_target);
    file->cell_indices = cells;
    return PURELIN_OK;
}
