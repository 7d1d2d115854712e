#include "io/selection.h"

#include "data/column_names.h"
#include "data/schema.h"
#include "io/diagnostics.h"

typedef struct {
    size_t *columns, count;
} index_list;

enum {
    IS_IGNORED = 1,
    IS_WEIGHT = 2,
    IS_TARGET = 4,
    IS_KEPT = 8,
    IS_CATEGORICAL = 16,
    IS_ABSORBED = 32,
    IS_INPUT = 64
};

/* The working state of pl_select_fields. */
typedef struct {
    pl_selection *selection;
    const purelin_table_options *options;
    const pl_table_file *data, *target_file; /* the second may be null */
    index_list inputs, ignored, weights, targets, kept, absorbed;
    uint8_t *roles; /* of the data's columns, then of the target file's */
    pl_arena arena;
} column_selector;

static void mark_roles(uint8_t *roles, index_list list, uint8_t role)
{
    for (size_t i = 0; i < list.count; i++)
        roles[list.columns[i]] |= role;
}

static purelin_status resolve_lists(column_selector *self, purelin_error *error)
{
    const purelin_table_options *options = self->options;
    const struct {
        const char *text, *label;
        index_list *list;
        uint8_t role;
    } lists[] = {{options->targets, "`targets`", &self->targets, self->target_file ? 0 : IS_TARGET},
                 {options->inputs, "`inputs`", &self->inputs, 0},
                 {options->ignore, "`ignore`", &self->ignored, IS_IGNORED},
                 {options->row_weights, "`row_weights`", &self->weights, IS_WEIGHT},
                 {options->keep, "`keep`", &self->kept, IS_KEPT},
                 {options->absorb, "`absorb`", &self->absorbed, IS_ABSORBED}};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        const pl_table_file *file = i == 0 ? self->selection->targets : self->data;
        index_list *list = lists[i].list;
        if (!(list->columns = pl_arena_calloc(&self->arena, file->names.count, sizeof(size_t))))
            return PL_NO_MEMORY(error);
        if (!lists[i].text)
            continue;
        purelin_status status =
            purelin_select_columns(lists[i].text, lists[i].label, file->names.items,
                                   file->names.count, list->columns, &list->count, error);
        if (status == PURELIN_BAD_ARGUMENT && file->text.width == 1)
            pl_append_error(error, "; if there should be more, give `delimiter`");
        else if (status == PURELIN_BAD_ARGUMENT && file->text.width && !file->has_header)
            pl_append_error(error, "; if the first row holds names, give `header=present`");
        if (status)
            return status;
        mark_roles(self->roles, *list, lists[i].role);
    }
    if (self->weights.count > 1)
        return PL_BAD_ARGUMENT(error, "`row_weights` takes one column, not %zu",
                               self->weights.count);
    return PURELIN_OK;
}

/* Selects the columns that are not optional, and have none of the `excluded` roles. */
static void select_remaining(const pl_table_file *file, const uint8_t *roles, uint8_t excluded,
                             index_list *list)
{
    list->count = 0;
    for (size_t column = 0; column < file->names.count; column++)
        if (!file->columns[column].is_optional && !(roles && roles[column] & excluded))
            list->columns[list->count++] = column;
}

static void fill_fields(pl_field *fields, const pl_table_file *file, index_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        fields[i].column = list.columns[i];
        fields[i].name = file->names.items[list.columns[i]];
    }
}

/* Allocates the fields, and fills in the row weights and the kept columns. */
static bool create_fields(column_selector *self, size_t input_count, size_t target_count)
{
    size_t first_target = input_count + self->weights.count, count = first_target + target_count;
    pl_field *fields =
        pl_arena_calloc(&self->data->context->arena, count + self->kept.count, sizeof *fields);
    if (!fields)
        return false;
    pl_selection *selection = self->selection;
    *selection = (pl_selection){selection->model, selection->data, selection->targets,
                                fields,           input_count,     first_target,
                                target_count,     count,           self->kept.count};
    for (size_t i = input_count; i < count; i++)
        fields[i].role = i < first_target ? PURELIN_ROW_WEIGHT : PURELIN_TARGET;
    fill_fields(fields + input_count, self->data, self->weights);
    fill_fields(fields + count, self->data, self->kept);
    return true;
}

/* ---- Training ---- */

static purelin_status check_absorbed(const column_selector *self, purelin_error *error)
{
    for (size_t i = 0; i < self->absorbed.count; i++) {
        size_t column = self->absorbed.columns[i];
        uint8_t roles = self->roles[column];
        if (roles & (IS_TARGET | IS_WEIGHT | IS_IGNORED))
            return PL_BAD_ARGUMENT(error, "'%s' is in both `absorb` and %s",
                                   pl_make_name_excerpt(self->data->names.items[column]).text,
                                   roles & IS_TARGET   ? "`targets`"
                                   : roles & IS_WEIGHT ? "`row_weights`"
                                                       : "`ignore`");
    }
    return PURELIN_OK;
}

/* Appends the columns that are neither ignored nor inputs already. `list` may be the inputs. */
static void append_inputs(column_selector *self, index_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        size_t column = list.columns[i];
        if (!(self->roles[column] & (IS_IGNORED | IS_INPUT)))
            self->inputs.columns[self->inputs.count++] = column;
        self->roles[column] |= IS_INPUT;
    }
}

static purelin_status select_inputs(column_selector *self, purelin_error *error)
{
    const pl_table_file *data = self->data;
    bool excludes_delay_zero = self->options->delay_count && self->options->delays[0] > 0;
    index_list *inputs = &self->inputs;
    if (!self->options->inputs)
        select_remaining(data, self->roles, IS_IGNORED | IS_WEIGHT | IS_TARGET, inputs);
    index_list candidates = *inputs;
    bool is_autoregressive = excludes_delay_zero && !self->target_file && !self->options->inputs;
    for (size_t i = 0; i < candidates.count; i++)
        is_autoregressive &= (self->roles[candidates.columns[i]] & IS_ABSORBED) != 0;
    inputs->count = 0;
    append_inputs(self, candidates);
    if (is_autoregressive)
        append_inputs(self, self->targets);
    append_inputs(self, self->absorbed);
    for (size_t i = 0; !excludes_delay_zero && i < inputs->count; i++)
        if (self->roles[inputs->columns[i]] & IS_TARGET)
            return PL_BAD_ARGUMENT(
                error,
                "'%s' is both an input and a target, which it can be only with "
                "`delays` that leave out 0",
                pl_make_name_excerpt(data->names.items[inputs->columns[i]]).text);
    if (inputs->count)
        return PURELIN_OK;
    pl_set_error(error, "%s has no column left to be an input", data->input.label);
    if (data->text.width == 1)
        pl_append_error(error, ": it was read as one column; check `delimiter`, or give `delays` "
                               "to predict a series from its past");
    return PURELIN_BAD_ARGUMENT;
}

/* A model finds its columns by name. */
static purelin_status check_unique_names(const pl_table_file *file, const pl_field *fields,
                                         size_t count, purelin_error *error)
{
    [[gnu::cleanup(pl_hash_map_free)]] pl_hash_map columns = {};
    for (const pl_field *field = fields; field < fields + count; field++) {
        purelin_string_view name = pl_string_from(field->name);
        const uint32_t *previous = pl_hash_map_find(&columns, name);
        if (previous && *previous != field->column)
            return PL_BAD_FILE(
                error, file, 0,
                "columns %u and %zu are both named '%s'; rename one, or `ignore` it by number",
                *previous + 1, field->column + 1, pl_make_excerpt(name).text);
        if (!previous && !pl_hash_map_insert(&columns, name, (uint32_t)field->column))
            return PL_NO_MEMORY(error);
    }
    return PURELIN_OK;
}

/* `categorical` may name the columns of a target file too, numbered after those of the data. */
static purelin_status resolve_categorical(column_selector *self, purelin_error *error)
{
    const pl_string_list *data = &self->data->names, *targets = &self->selection->targets->names;
    size_t count = data->count + (self->target_file ? targets->count : 0);
    const char **names = pl_arena_calloc(&self->arena, count, sizeof *names);
    index_list list = {pl_arena_calloc(&self->arena, count, sizeof *list.columns), 0};
    if (!names || !list.columns)
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < count; i++)
        names[i] = i < data->count ? data->items[i] : targets->items[i - data->count];
    purelin_status status = purelin_select_columns(self->options->categorical, "`categorical`",
                                                   names, count, list.columns, &list.count, error);
    mark_roles(self->roles, list, IS_CATEGORICAL);
    return status;
}

static purelin_status select_for_training(column_selector *self, purelin_error *error)
{
    const purelin_table_options *options = self->options;
    const pl_table_file *data = self->data, *target_file = self->target_file;
    if (!options->targets && target_file)
        select_remaining(target_file, nullptr, 0, &self->targets);
    if (!self->targets.count) {
        pl_set_error(error, "name the target with `targets`; the columns of %s are ",
                     data->input.label);
        pl_append_names(error, data->names.items, data->names.count);
        return PURELIN_BAD_ARGUMENT;
    }
    if (options->classify && self->targets.count > 1)
        return PL_BAD_ARGUMENT(error, "`classify` takes one target, not %zu", self->targets.count);
    purelin_status status = check_absorbed(self, error);
    if (status || (status = select_inputs(self, error)) ||
        (options->categorical && (status = resolve_categorical(self, error))))
        return status;
    if (!create_fields(self, self->inputs.count, self->targets.count))
        return PL_NO_MEMORY(error);
    const pl_selection *selection = self->selection;
    pl_field *fields = selection->fields, *targets = fields + selection->first_target;
    uint8_t *target_roles = self->roles + (target_file ? data->names.count : 0);
    fill_fields(fields, data, self->inputs);
    fill_fields(targets, selection->targets, self->targets);
    mark_roles(target_roles, self->targets, options->classify ? IS_CATEGORICAL : 0);
    for (size_t i = 0; i < selection->input_count; i++) {
        fields[i].absorbed = self->roles[fields[i].column] & IS_ABSORBED;
        fields[i].categorical = self->roles[fields[i].column] & (IS_CATEGORICAL | IS_ABSORBED);
    }
    for (size_t i = 0; i < selection->target_count; i++)
        targets[i].categorical = target_roles[targets[i].column] & IS_CATEGORICAL;
    if (!target_file)
        return check_unique_names(data, fields, selection->field_count, error);
    status = check_unique_names(data, fields, selection->first_target, error);
    return status ? status : check_unique_names(target_file, targets, self->targets.count, error);
}

/* ---- Matching a model ---- */

/* Counts the `columns` that the file has by name, other than as optional columns or targets. */
static bool count_named(const purelin_column *columns, size_t count, const pl_table_file *file,
                        const uint8_t *roles, size_t *named_count)
{
    [[gnu::cleanup(pl_name_index_free)]] pl_name_index names = pl_index_names(&file->names);
    for (size_t i = 0; i < count; i++) {
        uint32_t index = PL_NAME_ABSENT;
        if (!pl_name_index_find(&names, pl_string_from(columns[i].name), &index))
            return false;
        *named_count += index == PL_NAME_REPEATED ||
                        (index != PL_NAME_ABSENT && !(roles && roles[index] & IS_TARGET) &&
                         !file->columns[index].is_optional);
    }
    return true;
}

/* Inputs match by position where the file or the model has no names, and the counts agree. */
static purelin_status match_inputs_by_position(column_selector *self, purelin_error *error)
{
    const purelin_schema *model = self->selection->model;
    const pl_table_file *data = self->data;
    size_t count = model->input_count, named_inputs = 0, named_targets = 0;
    index_list *candidates = &self->inputs;
    bool is_unnamed = pl_has_default_names(model, PURELIN_INPUT);
    if (data->has_header && !is_unnamed)
        return PURELIN_OK;
    if (!count_named(model->inputs, count, data, self->roles, &named_inputs) ||
        !count_named(model->targets, model->target_count, data, nullptr, &named_targets))
        return PL_NO_MEMORY(error);
    select_remaining(data, self->roles, IS_WEIGHT | IS_TARGET, candidates);
    if (candidates->count != count)
        select_remaining(data, self->roles, IS_WEIGHT | IS_TARGET | IS_KEPT, candidates);
    bool is_autoregressive = model->delay_count && model->delays[0] > 0 && named_targets;
    bool is_too_wide =
        !data->has_header && is_unnamed && !named_targets && candidates->count > count;
    if ((named_inputs == count && !is_too_wide) || is_autoregressive ||
        (candidates->count != count && data->has_header))
        return PURELIN_OK;
    const char *advice = data->context->is_prediction ? "; list the others in `keep`"
                                                      : "; list the targets in `targets`";
    if (candidates->count != count)
        return PL_BAD_DATA(error, "%s has %zu unnamed columns, but the model has %zu inputs%s",
                           data->input.label, candidates->count, count,
                           candidates->count > count ? advice : "");
    pl_add_note(data, NOTE_BY_POSITION, 0, 1,
                "took the columns in order as the model's inputs, as there are no names to match");
    fill_fields(self->selection->fields, data, *candidates);
    return PURELIN_OK;
}

static purelin_status match_targets(column_selector *self, purelin_error *error)
{
    const pl_selection *selection = self->selection;
    index_list *list = &self->targets;
    size_t count = selection->target_count, named_count = 0;
    if (self->options->targets && list->count != count)
        return PL_BAD_ARGUMENT(error, "`targets` gives %zu columns, but the model has %zu",
                               list->count, count);
    if (!self->options->targets && self->target_file) {
        if (!count_named(selection->model->targets, count, self->target_file, nullptr,
                         &named_count))
            return PL_NO_MEMORY(error);
        select_remaining(self->target_file, nullptr, 0, list);
        if (named_count == count || list->count != count ||
            (self->target_file->has_header && named_count))
            list->count = 0;
    }
    fill_fields(selection->fields + selection->first_target, selection->targets, *list);
    return PURELIN_OK;
}

static purelin_status select_for_model(column_selector *self, purelin_error *error)
{
    const purelin_schema *model = self->selection->model;
    size_t input_count = model->input_count;
    size_t target_count = self->data->context->is_prediction ? 0 : model->target_count;
    if (!create_fields(self, input_count, target_count))
        return PL_NO_MEMORY(error);
    for (size_t i = 0; i < input_count + target_count; i++) {
        pl_field *field = &self->selection->fields[pl_get_field_index(self->selection, i)];
        field->known = i < input_count ? &model->inputs[i] : &model->targets[i - input_count];
        field->name = field->known->name;
        field->categorical = field->known->categorical;
        field->absorbed = field->known->absorbed;
        field->column = SIZE_MAX;
    }
    purelin_status status = match_inputs_by_position(self, error);
    return status || !target_count ? status : match_targets(self, error);
}

purelin_status pl_select_fields(pl_selection *selection, purelin_error *error)
{
    const pl_table_file *data = selection->data, *targets = selection->targets;
    column_selector self = {selection, &data->context->options, data,
                            .target_file = targets == data ? nullptr : targets};
    self.roles = pl_arena_calloc(&self.arena, data->names.count + targets->names.count, 1);
    purelin_status status = self.roles ? resolve_lists(&self, error) : PL_NO_MEMORY(error);
    if (!status)
        status = (selection->model ? select_for_model : select_for_training)(&self, error);
    pl_arena_free(&self.arena);
    return status;
}
