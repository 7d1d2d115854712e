#include "data/decoder.h"

#include <stdio.h>
#include <stdlib.h>

#include "data/block.h"
#include "data/column_matching.h"
#include "data/convert.h"
#include "kernel/kernel.h"

purelin_status pl_decoder_init(pl_decoder *decoder, purelin_error *error)
{
    purelin_schema *schema = &decoder->schema;
    pl_arena *arena = &decoder->arena;
    if (decoder->inserts_levels && pl_has_levels(schema) && pl_schema_name_columns(arena, schema)) {
        schema->inputs =
            pl_arena_memdup(arena, schema->inputs, schema->input_count, sizeof(purelin_column));
        schema->targets =
            pl_arena_memdup(arena, schema->targets, schema->target_count, sizeof(purelin_column));
    }
    for (size_t i = 0; i < schema->missing_code_count; i++)
        if (!pl_missing_codes_add(&decoder->missing_codes,
                                  pl_string_from(schema->missing_codes[i])))
            return PL_NO_MEMORY(error);
    return arena->failed ? PL_NO_MEMORY(error) : PURELIN_OK;
}

void pl_decoder_free(pl_decoder *decoder)
{
    for (size_t j = 0; decoder->columns && j <= pl_column_count(&decoder->schema); j++)
        if (decoder->columns[j])
            pl_column_decoder_free(decoder->columns[j]);
    for (pl_role_binding *role = decoder->roles; role < decoder->roles + PL_ROLE_COUNT; role++) {
        if (role->columns.data)
            pl_vector_free(&role->columns);
        if (role->values.data)
            pl_buffer_free(&role->values);
    }
    if (decoder->schema.missing_code_count)
        pl_missing_codes_free(&decoder->missing_codes);
    pl_arena_free(&decoder->arena);
}

purelin_status pl_locate_error(const pl_decoder *decoder, size_t row, size_t column,
                               purelin_status status, purelin_error *error)
{
    if (!error || !status || status == PURELIN_NO_MEMORY)
        return status;
    const purelin_source *source = decoder->source;
    const purelin_schema *schema = &decoder->schema;
    purelin_error cause = *error;
    size_t index = decoder->batch.first_row + row;
    char location[1024];
    if (source->locate)
        source->locate(source->context, decoder->worker, row, location, sizeof location);
    else if (source->resident || !decoder->from_matrices)
        snprintf(location, sizeof location, "row %zu (index %zu)", index + 1, index);
    else
        snprintf(location, sizeof location, "row %zu of a chunk", row + 1);
    purelin_role role = pl_column_role(schema, column);
    if (role == PURELIN_ROW_WEIGHT)
        return PL_FAIL(error, status, "%s, the row weight: %s", location, cause.message);
    return PL_FAIL(error, status, "%s, %s column %zu ('%s'): %s", location,
                   role == PURELIN_INPUT ? "input" : "target",
                   column - pl_role_start(schema, role) + 1, pl_column_name(schema, column).text,
                   cause.message);
}

/* ---- Binding ---- */

pl_stored_column pl_get_stored_column(const pl_decoder *decoder, size_t column)
{
    purelin_role role = pl_column_role(&decoder->schema, column);
    const pl_role_binding *binding = &decoder->roles[role];
    size_t index = column - pl_role_start(&decoder->schema, role);
    return binding->group ? (pl_stored_column){binding->group, index}
                          : ((const pl_stored_column *)binding->columns.data)[index];
}

/* Matches the `count` stored columns of a role by name, and unnamed ones by position. */
static purelin_status bind_columns(pl_decoder *decoder, purelin_role role, size_t count,
                                   purelin_error *error)
{
    pl_role_binding *binding = &decoder->roles[role];
    const purelin_batch *batch = &decoder->batch;
    size_t width = pl_role_width(&decoder->schema, role),
           start = pl_role_start(&decoder->schema, role), listed = 0;
    pl_arena arena = {};
    pl_stored_column *stored = pl_arena_calloc(&arena, count, sizeof *stored);
    const char **names = pl_arena_calloc(&arena, count, sizeof *names);
    size_t *indices = pl_arena_calloc(&arena, width, sizeof *indices);
    purelin_status status =
        arena.failed || !pl_vector_reserve(&binding->columns, width, sizeof *stored)
            ? PL_NO_MEMORY(error)
            : PURELIN_OK;
    bool named = false, in_order = count == width;
    for (size_t g = 0; !status && g < batch->group_count; g++)
        for (size_t j = 0; batch->groups[g].role == role && j < pl_group_width(&batch->groups[g]);
             j++, listed++) {
            stored[listed] = (pl_stored_column){&batch->groups[g], j};
            const char *name = pl_describe_stored_column(stored[listed])->name;
            named |= name != nullptr;
            if (!name && listed < width)
                name = pl_column(&decoder->schema, start + listed)->name;
            names[listed] = name ? name : "";
        }
    if (!status)
        status = pl_match_columns(&decoder->schema, role, named ? names : nullptr, count,
                                  !decoder->from_matrices, indices, error);
    for (size_t j = 0; !status && j < width; j++) {
        pl_stored_column column = ((pl_stored_column *)binding->columns.data)[j] =
            stored[indices[j]];
        binding->translated |= pl_describe_stored_column(column)->categorical;
        in_order &= indices[j] == j;
    }
    binding->group = in_order ? binding->group : nullptr;
    pl_arena_free(&arena);
    return status;
}

static purelin_status bind_role(pl_decoder *decoder, purelin_role role, purelin_error *error)
{
    pl_role_binding *binding = &decoder->roles[role];
    const purelin_schema *schema = &decoder->schema;
    const purelin_batch *batch = &decoder->batch;
    size_t count = 0, group_count = 0;
    binding->group = nullptr;
    for (size_t g = 0; g < batch->group_count; g++)
        if (batch->groups[g].role == role) {
            count += pl_group_width(&batch->groups[g]);
            binding->group = group_count++ ? nullptr : &batch->groups[g];
        }
    binding->present = group_count || role != PURELIN_ROW_WEIGHT;
    binding->translated = role == PURELIN_INPUT
                              ? !decoder->numeric_inputs
                              : role == PURELIN_TARGET && pl_is_classifier(schema);
    if (!binding->present)
        return PURELIN_OK;
    const purelin_column_group *group = binding->group;
    return group && (!group->columns || group->columns == pl_role_columns(schema, role))
               ? pl_check_column_count(role, count, pl_role_width(schema, role), error)
               : bind_columns(decoder, role, count, error);
}

/* Presents x, y and the row weights as three groups. */
static void wrap_matrices(pl_decoder *decoder, const purelin_data *data)
{
    const purelin_schema *schema = data->schema ? data->schema : decoder->source->schema;
    const purelin_matrix *views[] = {&data->x, &data->y, &data->row_weights};
    for (int role = 0; role < PL_ROLE_COUNT; role++)
        decoder->matrices[role] = (purelin_column_group){
            .role = role, .values = *views[role], .columns = pl_role_columns(schema, role)};
    decoder->batch.groups = decoder->matrices;
    decoder->batch.group_count = data->row_weights.data ? PL_ROLE_COUNT : PURELIN_ROW_WEIGHT;
}

purelin_status pl_decoder_bind(pl_decoder *decoder, const purelin_data *data, purelin_batch slice,
                               bool continues, purelin_error *error)
{
    decoder->batch = slice;
    continues &= decoder->from_matrices == !data->batch_count;
    decoder->has_missing = data->has_missing;
    decoder->from_matrices = !data->batch_count;
    if (decoder->from_matrices)
        wrap_matrices(decoder, data);
    if (continues && decoder->from_matrices) {
        decoder->roles[PURELIN_ROW_WEIGHT].group = &decoder->matrices[PURELIN_ROW_WEIGHT];
        decoder->roles[PURELIN_ROW_WEIGHT].present =
            decoder->reads_targets && data->row_weights.data;
        return PURELIN_OK;
    }
    purelin_status status = PURELIN_OK;
    for (int role = 0; !status && role < (decoder->reads_targets ? PL_ROLE_COUNT : 1); role++)
        status = bind_role(decoder, role, error);
    /* Resident batches all exist at once, so one address means one dictionary. */
    bool may_keep = !status && continues && decoder->source->resident;
    for (size_t j = 0; decoder->columns && j <= pl_column_count(&decoder->schema); j++) {
        pl_column_decoder *state = decoder->columns[j];
        if (state && state->has_dictionary &&
            !(may_keep && j < pl_column_count(&decoder->schema) &&
              state->translated_levels ==
                  pl_describe_stored_column(pl_get_stored_column(decoder, j))->levels))
            pl_column_decoder_reset(state);
    }
    return status;
}

/* ---- Columns ---- */

pl_column_decoder *pl_get_column_decoder(pl_decoder *decoder, size_t column)
{
    const purelin_schema *schema = &decoder->schema;
    pl_arena *arena = &decoder->arena;
    if (!decoder->columns)
        decoder->columns = pl_arena_calloc(arena, pl_column_count(schema) + 1, sizeof(void *));
    if (decoder->columns && !decoder->columns[column]) {
        pl_column_decoder initial = {.column = *pl_column(schema, column),
                                     .missing_codes = &decoder->missing_codes,
                                     .inserts_levels = decoder->inserts_levels,
                                     .unseen = column < schema->input_count ? -NAN : -1};
        decoder->columns[column] = pl_arena_memdup(arena, &initial, 1, sizeof initial);
    }
    return decoder->columns ? decoder->columns[column] : nullptr;
}

static void report_unseen_levels(const pl_decoder *decoder, size_t column, pl_string_list *names)
{
    const purelin_options *options = decoder->options;
    if (decoder->callback_lock && options->unseen_level && column < decoder->schema.input_count) {
        pthread_mutex_lock(decoder->callback_lock);
        for (size_t i = 0; i < names->count; i++)
            options->unseen_level(options->unseen_level_context, column, names->items[i]);
        pthread_mutex_unlock(decoder->callback_lock);
    }
    pl_string_list_free(names);
}

static purelin_status translate(pl_decoder *decoder, size_t column,
                                const purelin_column *dictionary, purelin_matrix stored,
                                size_t first, double *values, purelin_error *error)
{
    pl_column_decoder *state = pl_get_column_decoder(decoder, column);
    if (!state)
        return PL_NO_MEMORY(error);
    size_t row = 0;
    state->batch_rows = decoder->batch.rows;
    purelin_status status = pl_translate_column(state, dictionary, stored, values, &row, error);
    if (state->unseen_names.count)
        report_unseen_levels(decoder, column, &state->unseen_names);
    if (decoder->inserts_levels && state->column.categorical) /* pl_decoder_init copied it */
        *(purelin_column *)pl_column(&decoder->schema, column) = state->column;
    return pl_locate_error(decoder, first + row, column, status, error);
}

static purelin_status record_rounding_error(pl_decoder *decoder, size_t column,
                                            const double *values, size_t count,
                                            purelin_error *error)
{
    pl_row_counts *counts = &decoder->counts;
    for (size_t i = 0; decoder->reads_targets && i < count; i++)
        if (fabs(values[i]) >= 0x1p53 && isfinite(values[i])) {
            if (!pl_reserve_row_counts(counts, &decoder->arena, &decoder->schema))
                return PL_NO_MEMORY(error);
            counts->rounding_errors[column] =
                fmax(counts->rounding_errors[column], ldexp(1, ilogb(values[i]) - 53));
            counts->has_rounding_errors = true;
        }
    return PURELIN_OK;
}

/* Finishes a column whose elements, `stored`, have been converted to `values`. */
static purelin_status finish_column(pl_decoder *decoder, size_t column, purelin_matrix stored,
                                    size_t first, double *values, bool rounded,
                                    purelin_error *error)
{
    pl_stored_column source = pl_get_stored_column(decoder, column);
    const purelin_column *used = pl_column(&decoder->schema, column),
                         *described = pl_describe_stored_column(source),
                         *dictionary = described->categorical ? described : nullptr;
    if (decoder->from_matrices && dictionary && !used->categorical)
        return PL_BAD_DATA(error, "column '%s' holds levels, where numbers are expected",
                           pl_column_name(&decoder->schema, column).text);
    if (decoder->from_matrices && !dictionary && used->categorical) {
        if (decoder->schema.levels_renumbered)
            return PL_BAD_DATA(error,
                               "the model numbers its levels differently from its training data, "
                               "so the indices in column '%s' are ambiguous; give the data the "
                               "training schema, or purelin_model_schema(model)",
                               used->name);
        dictionary = used;
    }
    for (size_t i = 0; source.group->validity && i < stored.rows; i++)
        if (!pl_is_valid_row(source.group, decoder->batch.offset + first + i))
            values[i] = NAN;
    const pl_vector *codes = &decoder->missing_codes.numbers;
    for (size_t c = 0; !dictionary && c < codes->size / sizeof(double); c++) {
        double code = pl_round_to_type(((const double *)codes->data)[c],
                                       described->precision ? described->precision
                                                            : source.group->values.type);
        for (size_t i = 0; i < stored.rows; i++)
            values[i] = values[i] == code ? NAN : values[i];
    }
    purelin_status status =
        dictionary || used->categorical
            ? translate(decoder, column, dictionary, stored, first, values, error)
            : PURELIN_OK;
    if (!status &&
        (rounded || described->has_rounded_integers || (dictionary && !used->categorical)))
        status = record_rounding_error(decoder, column, values, stored.rows, error);
    return status;
}

/* Decodes the raw columns from `column` on, which are adjacent in one group, into column-major
 * doubles. Sparse rows and floats are read in a single sweep. */
static purelin_status decode_adjacent(pl_decoder *decoder, size_t column, size_t first,
                                      purelin_matrix out, purelin_error *error)
{
    pl_stored_column source = pl_get_stored_column(decoder, column);
    const purelin_column_group *group = source.group;
    purelin_matrix stored = group->csr ? out
                                       : pl_submatrix(group->values, decoder->batch.offset + first,
                                                      out.rows, source.index, out.columns);
    double *values = (double *)out.data;
    size_t stride = (size_t)out.column_stride / sizeof *values;
    bool packs = !group->csr && pl_is_float(stored.type) && out.columns > 1, rounded = false;
    purelin_status status = PURELIN_OK;
    if (group->csr) {
        for (size_t j = 0; j < out.columns; j++)
            memset(values + j * stride, 0, out.rows * sizeof *values);
        status = pl_scatter_sparse_rows(&decoder->batch, group, first, source.index, out, &rounded,
                                        error);
    } else if (packs) {
        pl_get_kernel()->pack(&stored, (pl_affine_transform){}, values, stride);
    }
    for (size_t j = 0; !status && j < out.columns; j++, values += stride) {
        purelin_matrix elements = pl_submatrix(stored, 0, out.rows, j, 1);
        if (!group->csr && !packs)
            rounded = pl_convert_column(elements, values);
        status = finish_column(decoder, column + j, elements, first, values, rounded, error);
    }
    return status;
}

purelin_status pl_decode_column(pl_decoder *decoder, size_t column, size_t first, size_t rows,
                                double *values, purelin_error *error)
{
    return decode_adjacent(decoder, column, first, pl_column_major(values, rows, 1, rows), error);
}

/* ---- Roles ---- */

purelin_status pl_decode_columns(pl_decoder *decoder, purelin_role role, size_t first, size_t rows,
                                 size_t headroom, purelin_matrix *view, purelin_error *error)
{
    pl_role_binding *binding = &decoder->roles[role];
    size_t width = pl_role_width(&decoder->schema, role),
           start = pl_role_start(&decoder->schema, role);
    size_t stride = pl_block_stride(headroom + rows + (headroom ? PL_PAD : 0));
    *view = (purelin_matrix){.rows = rows};
    if (!width)
        return PURELIN_OK;
    if (!pl_buffer_reserve(&binding->values, width, stride, 0))
        return PL_NO_MEMORY(error);
    *view = pl_column_major(binding->values.data + headroom, rows, width, stride);
    const pl_stored_column *stored = binding->columns.data;
    purelin_status status = PURELIN_OK;
    for (size_t j = 0, end = 0; !status && j < width; j = end) {
        end = binding->group ? width : j + 1;
        while (end < width && stored[end].group == stored[j].group &&
               stored[end].index == stored[end - 1].index + 1)
            end++;
        status = decode_adjacent(decoder, start + j, first,
                                 pl_submatrix(*view, 0, rows, j, end - j), error);
    }
    return status;
}

/* Whether one group has the role's numbers, and no column needs finish_column. */
static bool is_uniform(const pl_decoder *decoder, purelin_role role)
{
    const pl_role_binding *binding = &decoder->roles[role];
    const purelin_column_group *group = binding->group;
    if (!group || binding->translated || group->validity || decoder->missing_codes.numbers.size)
        return false;
    for (size_t j = 0; group->columns && decoder->reads_targets && j < pl_group_width(group); j++)
        if (group->columns[j].has_rounded_integers)
            return false;
    return true;
}

const purelin_column_group *pl_get_sparse_group(const pl_decoder *decoder)
{
    const purelin_column_group *group = decoder->roles[PURELIN_INPUT].group;
    return group && group->csr && is_uniform(decoder, PURELIN_INPUT) ? group : nullptr;
}

bool pl_is_viewable(const pl_decoder *decoder, purelin_role role)
{
    const purelin_column_group *group = decoder->roles[role].group;
    return !decoder->roles[role].present ||
           (is_uniform(decoder, role) && !group->csr && pl_is_float(group->values.type));
}

/* Converts row-major integers or sparse rows in the order in which they are stored. */
static purelin_status decode_rows(pl_decoder *decoder, purelin_role role, size_t first, size_t rows,
                                  purelin_matrix *view, bool *rounded, purelin_error *error)
{
    pl_role_binding *binding = &decoder->roles[role];
    size_t width = pl_group_width(binding->group);
    double *values = pl_buffer_reserve(&binding->values, rows, width, 0);
    if (!values)
        return PL_NO_MEMORY(error);
    *view = pl_row_major(values, rows, width, width);
    if (binding->group->csr) {
        memset(values, 0, rows * width * sizeof *values);
        return pl_scatter_sparse_rows(&decoder->batch, binding->group, first, 0, *view, rounded,
                                      error);
    }
    purelin_matrix runs =
        pl_transpose(pl_slice_rows(binding->group->values, decoder->batch.offset + first, rows));
    if (runs.column_stride == (ptrdiff_t)width * runs.row_stride)
        runs = pl_submatrix(runs, 0, rows * width, 0, 1);
    for (size_t i = 0; i < runs.columns; i++)
        *rounded |= pl_convert_column(pl_submatrix(runs, 0, runs.rows, i, 1), values + i * width);
    return PURELIN_OK;
}

purelin_status pl_decode_view(pl_decoder *decoder, purelin_role role, size_t first, size_t rows,
                              purelin_matrix *view, purelin_error *error)
{
    const purelin_column_group *group = decoder->roles[role].group;
    if (is_uniform(decoder, role)) {
        const purelin_matrix *stored = &group->values;
        if (!group->csr && pl_is_float(stored->type)) {
            *view = pl_slice_rows(*stored, decoder->batch.offset + first, rows);
            return PURELIN_OK;
        }
        if (group->csr ||
            (stored->columns > 1 && labs(stored->column_stride) < labs(stored->row_stride))) {
            bool rounded = false; /* only pl_decode_columns finds in which column */
            purelin_status status = decode_rows(decoder, role, first, rows, view, &rounded, error);
            if (status || !rounded)
                return status;
        }
    }
    return pl_decode_columns(decoder, role, first, rows, 0, view, error);
}
