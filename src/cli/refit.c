#include "cli/refit.h"

#include "cli/describe.h"
#include "cli/memory.h"
#include "cli/messages.h"

constexpr char NEEDS_ROWS[] = "needs the rows, which a summary does not hold";

static bool contains_name(const name_set *set, const char *name)
{
    return pl_hash_map_find(&set->indices, pl_string_from(name));
}

/* Returns the name's index, and inserts it if it is absent. */
static size_t insert_name(name_set *set, const char *name)
{
    purelin_string_view key = pl_string_from(name);
    const uint32_t *index = pl_hash_map_find(&set->indices, key);
    check_allocation(index || (pl_hash_map_insert(&set->indices, key, set->list.count) &&
                               pl_string_list_append(&set->list, key)));
    return index ? *index : set->list.count - 1;
}

static void insert_columns(name_set *set, const purelin_column *columns, size_t count)
{
    for (size_t j = 0; j < count; j++)
        insert_name(set, columns[j].name);
}

static purelin_status resolve_list(const char *list, const char *option,
                                   const pl_string_list *known, const char *role,
                                   name_set *resolved, purelin_error *error)
{
    if (!list || resolved->list.count)
        return PURELIN_OK;
    size_t *indices = allocate(known->count, sizeof *indices), count = 0;
    purelin_status status =
        purelin_select_columns(list, option, known->items, known->count, indices, &count, error);
    if (status)
        pl_append_error(error, ". Those are the summaries' %s; any other %s", role, NEEDS_ROWS);
    for (size_t i = 0; !status && known->items && i < count; i++)
        insert_name(resolved, known->items[indices[i]]);
    return status;
}

purelin_status refit_resolve(refit *self, const purelin_summary *summary, purelin_error *error)
{
    const purelin_table_options *options = self->options;
    const purelin_schema *schema = purelin_summary_schema(summary);
    if (schema) {
        insert_columns(&self->known_inputs, schema->inputs, schema->input_count);
        insert_columns(&self->known_targets, schema->targets, schema->target_count);
    }
    const pl_string_list *inputs = &self->known_inputs.list;
    purelin_status status = resolve_list(options->targets, "--target", &self->known_targets.list,
                                         "targets", &self->targets, error);
    if (!status)
        status = resolve_list(options->inputs, "--inputs", inputs, "inputs", &self->inputs, error);
    if (!status)
        status = resolve_list(options->ignore, "--ignore", inputs, "inputs", &self->ignored, error);
    if (!status)
        status =
            resolve_list(options->absorb, "--absorb", inputs, "inputs", &self->absorbed, error);
    for (size_t i = 0; !status && i < self->absorbed.list.count; i++) {
        const char *name = self->absorbed.list.items[i];
        if (contains_name(&self->ignored, name))
            return PL_BAD_ARGUMENT(error, "'%s' is in both --absorb and --ignore", name);
        if (options->inputs)
            insert_name(&self->inputs, name);
    }
    for (size_t j = 0; !status && schema && j < schema->input_count; j++) {
        const char *name = schema->inputs[j].name;
        if (!schema->inputs[j].absorbed || contains_name(&self->ignored, name))
            continue;
        if (options->absorb && !contains_name(&self->absorbed, name))
            return PL_BAD_ARGUMENT(
                error, "'%s' was summarized with --absorb; list it there or in --ignore", name);
        if (options->inputs)
            insert_name(&self->inputs, name);
    }
    return status;
}

static void count_lost_rows(refit *self, const purelin_summary *summary)
{
    const purelin_schema *schema = purelin_summary_schema(summary);
    for (size_t j = 0, m = schema->input_count; j < m + schema->target_count; j++) {
        const char *name = j < m ? schema->inputs[j].name : schema->targets[j - m].name;
        const name_set *listed = j < m ? &self->inputs : &self->targets;
        bool is_excluded = (listed->list.count && !contains_name(listed, name)) ||
                           (j < m && contains_name(&self->ignored, name));
        size_t missing_count = purelin_summary_missing(summary, j);
        if (!is_excluded || !missing_count)
            continue;
        if (!contains_name(&self->lossy_columns, name))
            check_allocation(pl_vector_append(&self->lost_row_counts, &(size_t){}, sizeof(size_t)));
        ((size_t *)self->lost_row_counts.data)[insert_name(&self->lossy_columns, name)] +=
            missing_count;
    }
}

static purelin_status select_columns(typeof(purelin_summary_select) select,
                                     const char *const *names, size_t count,
                                     purelin_summary **summary, purelin_error *error)
{
    purelin_summary *all_columns = *summary;
    purelin_status status = select(all_columns, names, count, summary, error);
    purelin_summary_free(all_columns);
    return status ? PURELIN_BAD_DATA : PURELIN_OK;
}

purelin_status refit_select(refit *self, purelin_summary **summary, purelin_error *error)
{
    const purelin_schema *schema = purelin_summary_schema(*summary);
    if (!schema)
        return PURELIN_OK;
    for (size_t j = 0; j < schema->input_count; j++)
        if (!schema->inputs[j].absorbed && contains_name(&self->absorbed, schema->inputs[j].name))
            return PL_BAD_ARGUMENT(error, "'%s' was summarized without --absorb, so --absorb %s",
                                   schema->inputs[j].name, NEEDS_ROWS);
    count_lost_rows(self, *summary);
    const pl_string_list *inputs = &self->inputs.list, *targets = &self->targets.list;
    purelin_status status = PURELIN_OK;
    if (inputs->count || self->ignored.list.count) {
        size_t candidates = inputs->count ? inputs->count : schema->input_count, count = 0;
        const char **names = allocate(candidates, sizeof *names);
        for (size_t j = 0; j < candidates; j++) {
            names[count] = inputs->count ? inputs->items[j] : schema->inputs[j].name;
            count += !contains_name(&self->ignored, names[count]);
        }
        if (!count)
            return PL_BAD_ARGUMENT(error, "--ignore excludes every input");
        status = select_columns(purelin_summary_select, names, count, summary, error);
    }
    if (!status && targets->count)
        status = select_columns(purelin_summary_select_targets, targets->items, targets->count,
                                summary, error);
    return status;
}

void refit_print_notes(const refit *self)
{
    const pl_string_list *names = &self->lossy_columns.list;
    for (size_t i = 0; i < pl_min(names->count, MAX_LISTED_NAMES); i++)
        print_note(
            "'%s' is left out, but it was missing in %s, which the summaries therefore lack; "
            "summarize without it to use such rows",
            names->items[i], format_count(((size_t *)self->lost_row_counts.data)[i], "row"));
    if (names->count > MAX_LISTED_NAMES)
        print_note("the same applies to %s",
                   format_count(names->count - MAX_LISTED_NAMES, "more column"));
}

static purelin_status check_categorical(const char *list, const purelin_schema *schema,
                                        purelin_error *error)
{
    name_set *all = allocate(1, sizeof *all), *listed = allocate(1, sizeof *listed);
    insert_columns(all, schema->inputs, schema->input_count);
    insert_columns(all, schema->targets, schema->target_count);
    purelin_status status =
        resolve_list(list, "--categorical", &all->list, "columns", listed, error);
    for (size_t j = 0, m = schema->input_count; !status && j < m + schema->target_count; j++) {
        const purelin_column *column = j < m ? &schema->inputs[j] : &schema->targets[j - m];
        if (!column->categorical && contains_name(listed, column->name))
            status = PL_BAD_ARGUMENT(error, "'%s' was summarized as numbers, so --categorical %s",
                                     column->name, NEEDS_ROWS);
    }
    return status;
}

purelin_status refit_check_encoding(const purelin_table_options *options,
                                    const purelin_schema *schema, purelin_error *error)
{
    if (options->degree && options->degree != schema->degree)
        return PL_BAD_ARGUMENT(error, "the rows were summarized with --poly %zu, so --poly %zu %s",
                               schema->degree, options->degree, NEEDS_ROWS);
    if (options->delay_count &&
        (options->delay_count != schema->delay_count ||
         memcmp(options->delays, schema->delays, schema->delay_count * sizeof(size_t)) != 0))
        return PL_BAD_ARGUMENT(error, "the rows were summarized with other delays, so --delays %s",
                               NEEDS_ROWS);
    if (options->classify && !schema->targets[0].categorical)
        return PL_BAD_ARGUMENT(error, "'%s' was summarized as numbers, so --classify %s",
                               schema->targets[0].name, NEEDS_ROWS);
    return options->categorical ? check_categorical(options->categorical, schema, error)
                                : PURELIN_OK;
}

purelin_status refit_check_no_reading(const purelin_table_options *options, purelin_error *error)
{
    const struct {
        bool is_set;
        const char *name;
    } reading[] = {{options->target_path_count, "--target-file"},
                   {options->row_weights, "--row-weights"},
                   {options->missing_is_error, "--missing error"},
                   {options->missing_codes, "--na"},
                   {options->delimiter, "--delimiter"},
                   {options->decimal, "--decimal"},
                   {options->header == PURELIN_HEADER_PRESENT, "--header"},
                   {options->header == PURELIN_HEADER_ABSENT, "--no-header"},
                   {options->skip, "--skip"},
                   {options->encoding, "--encoding"},
                   {options->features, "--features"}};
    for (size_t i = 0; i < COUNT_OF(reading); i++)
        if (reading[i].is_set)
            return PL_BAD_ARGUMENT(error, "%s %s; give it when you summarize them", reading[i].name,
                                   NEEDS_ROWS);
    return PURELIN_OK;
}
