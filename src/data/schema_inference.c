/* For batches, the first one's groups give the columns. A column of strings gets its type from
 * data/inference.h. Then the levels are listed, so that a fit knows its width before it starts. */
#include "data/schema_inference.h"

#include <stdlib.h>

#include "data/convert.h"
#include "data/inference.h"
#include "data/level_listing.h"

constexpr size_t TILE_ROWS = 1024;
/* After this many bytes, a message lists no further column. */
constexpr size_t MAX_MESSAGE_BYTES = 1500;

/* A decoder that visits the batches in turn. */
typedef struct {
    purelin_source source;
    pl_decoder decoder;
    pl_slicer slicer;
} batch_reader;

static purelin_status open_reader(batch_reader *reader, const purelin_data *data,
                                  const purelin_schema *schema, purelin_error *error)
{
    *reader = (batch_reader){.source = {.resident = data},
                             .decoder = {.schema = *schema,
                                         .inserts_levels = true,
                                         .reads_targets = true,
                                         .source = &reader->source},
                             .slicer = {.data = data, .worker_count = 1}};
    return pl_decoder_init(&reader->decoder, error);
}

/* False at the end, or on a failure. */
static bool bind_next_batch(batch_reader *reader, purelin_status *status, purelin_error *error)
{
    purelin_batch slice;
    return !*status && pl_next_slice(&reader->slicer, &slice) &&
           !(*status = pl_decoder_bind(&reader->decoder, reader->slicer.data, slice,
                                       slice.first_row > 0, error));
}

/* ---- Names ---- */

static purelin_status list_columns(pl_arena *arena, const purelin_batch *batch,
                                   purelin_schema *schema, purelin_role role, purelin_error *error)
{
    size_t count = 0;
    bool is_plain = true;
    for (size_t g = 0; g < batch->group_count; g++)
        if (batch->groups[g].role == role) {
            is_plain &= !count && !batch->groups[g].columns;
            count += pl_group_width(&batch->groups[g]);
        }
    pl_set_role_columns(schema, role, nullptr, count);
    if (is_plain)
        return PURELIN_OK;

    purelin_schema unnamed = {};
    pl_set_role_columns(&unnamed, role, nullptr, count);
    if (!pl_schema_name_columns(arena, &unnamed))
        return PL_NO_MEMORY(error);
    purelin_column *column = (purelin_column *)pl_role_columns(&unnamed, role);
    pl_set_role_columns(schema, role, column, count);
    pl_hash_map names = {};
    purelin_status status = PURELIN_OK;
    for (const purelin_column_group *group = batch->groups;
         group < batch->groups + batch->group_count; group++)
        for (size_t j = 0; !status && group->role == role && j < pl_group_width(group);
             j++, column++) {
            purelin_column stored = *pl_describe_stored_column((pl_stored_column){group, j});
            bool is_number = !stored.categorical && pl_is_float(group->values.type);
            column->name = stored.name ? stored.name : column->name;
            column->precision = stored.precision ? stored.precision
                                : is_number      ? group->values.type
                                                 : PURELIN_F64;
            stored.usage = stored.absorbed ? PURELIN_AS_LEVELS : stored.usage;
            column->absorbed = stored.absorbed;
            column->usage = stored.categorical ? stored.usage : PURELIN_AS_STORED;
            column->categorical = stored.usage == PURELIN_AS_LEVELS ||
                                  (stored.categorical && stored.usage == PURELIN_AS_STORED);
            column->level_order = stored.level_order;
            column->level_order_count = role == PURELIN_INPUT ? stored.level_order_count : 0;
            if (pl_hash_map_find(&names, pl_string_from(column->name)))
                status = PL_BAD_DATA(error, "several columns are named '%s'",
                                     pl_make_name_excerpt(column->name).text);
            else if (!pl_hash_map_insert(&names, pl_string_from(column->name), 0))
                status = PL_NO_MEMORY(error);
        }
    pl_hash_map_free(&names);
    return status;
}

/* ---- Types ---- */

/* Adds each dictionary entry that a row of the current batch has. */
static bool profile_batch(const pl_decoder *decoder, size_t column, pl_column_profile *profile)
{
    pl_stored_column stored = pl_get_stored_column(decoder, column);
    const purelin_column_group *group = stored.group;
    const purelin_batch *batch = &decoder->batch;
    const purelin_column *dictionary = pl_describe_stored_column(stored);
    if (!dictionary->categorical || dictionary->usage != PURELIN_AS_INFERRED || group->csr)
        return true;
    struct {
        size_t count, first_row;
    } *entries = calloc(dictionary->level_count + 1, sizeof *entries);
    for (size_t first = 0; entries && first < batch->rows; first += TILE_ROWS) {
        double indices[TILE_ROWS];
        size_t rows = pl_min(TILE_ROWS, batch->rows - first), offset = batch->offset + first;
        pl_convert_column(pl_submatrix(group->values, offset, rows, stored.index, 1), indices);
        for (size_t i = 0; i < rows; i++)
            if (indices[i] >= 0 && indices[i] < (double)dictionary->level_count &&
                pl_is_valid_row(group, offset + i) && !entries[(ptrdiff_t)indices[i]].count++)
                entries[(ptrdiff_t)indices[i]].first_row = batch->first_row + first + i;
    }
    bool allocated = entries;
    for (size_t e = 0; allocated && e < dictionary->level_count; e++) {
        size_t ahead = pl_min(e + PL_PREFETCH_DISTANCE, dictionary->level_count - 1);
        if (entries[ahead].count && dictionary->levels[ahead])
            pl_hash_map_prefetch(&profile->distinct, pl_string_from(dictionary->levels[ahead]));
        if (entries[e].count && dictionary->levels[e])
            allocated =
                pl_profile_add(profile, pl_string_trim(pl_string_from(dictionary->levels[e])), true,
                               entries[e].first_row, entries[e].count);
    }
    free(entries);
    return allocated;
}

/* Appends one line to the message for each column that is neither numbers nor levels. */
static purelin_status decide_types(const purelin_schema *schema, const pl_column_profile *profiles,
                                   purelin_error *error)
{
    purelin_status status = PURELIN_OK;
    for (size_t j = 0; j < pl_column_count(schema); j++) {
        if (!profiles[j].format)
            continue;
        bool *categorical = (bool *)&pl_column(schema, j)->categorical;
        size_t row = 0;
        purelin_error cause;
        purelin_status failure = pl_infer_type(&profiles[j], categorical, &row, &cause);
        /* Strings that are all missing leave the type open to a later batch of a summary. */
        *categorical |= !profiles[j].numbers.count && !profiles[j].texts.count &&
                        (j < schema->input_count || schema->target_count == 1);
        if (!failure)
            continue;
        if (!status)
            pl_clear_error(error);
        if (error && strlen(error->message) < MAX_MESSAGE_BYTES)
            pl_append_error(error, "%srow %zu (index %zu), column '%s': %s", status ? "\n" : "",
                            row + 1, row, pl_column_name(schema, j).text, cause.message);
        status = failure;
    }
    return status;
}

static purelin_status infer_types(const purelin_data *data, const purelin_schema *schema,
                                  purelin_error *error)
{
    batch_reader reader;
    purelin_status status = open_reader(&reader, data, schema, error);
    const pl_number_format format = {.decimal = '.', .codes = &reader.decoder.missing_codes};
    size_t count = pl_column_count(schema);
    pl_column_profile *profiles = calloc(count, sizeof *profiles);
    status = profiles ? status : PL_NO_MEMORY(error);
    for (size_t j = 0; !status && j < count; j++)
        if (pl_column(schema, j)->usage == PURELIN_AS_INFERRED)
            profiles[j] = (pl_column_profile){.format = &format,
                                              .role = pl_column_role(schema, j),
                                              .target_count = schema->target_count};
    while (bind_next_batch(&reader, &status, error))
        for (size_t j = 0; !status && j < count; j++)
            if (profiles[j].format && !profile_batch(&reader.decoder, j, &profiles[j]))
                status = PL_NO_MEMORY(error);
    if (!status)
        status = decide_types(schema, profiles, error);
    for (size_t j = 0; profiles && j < count; j++)
        pl_profile_free(&profiles[j]);
    free(profiles);
    pl_decoder_free(&reader.decoder);
    return status;
}

/* ---- Levels ---- */

static purelin_status confirm_inferred_levels(const purelin_column *column, purelin_error *error)
{
    pl_level_set set = {};
    purelin_error cause;
    purelin_status status = PURELIN_OK;
    for (size_t i = 0; !status && i < column->level_count; i++)
        status = pl_level_set_add(&set, pl_string_from(column->levels[i]), &cause);
    pl_level_set_free(&set);
    return status ? PL_FAIL(error, status, "column '%s': %s",
                            pl_make_name_excerpt(column->name).text, cause.message)
                  : PURELIN_OK;
}

/* Only a listing `by_row` knows the row of every error. */
static purelin_status list_levels(pl_arena *arena, const purelin_data *data, purelin_schema *schema,
                                  bool by_row, purelin_error *error)
{
    batch_reader reader;
    pl_decoder *decoder = &reader.decoder;
    purelin_status status = open_reader(&reader, data, schema, error);
    size_t count = pl_column_count(schema), row_count = pl_count_rows(data);
    pl_level_listing *listings = pl_arena_calloc(&decoder->arena, count, sizeof *listings);
    status = listings ? status : PL_NO_MEMORY(error);
    for (size_t j = 0; !status && j < count; j++)
        listings[j] = (pl_level_listing){decoder, j, row_count, .by_row = by_row};
    while (bind_next_batch(&reader, &status, error))
        for (size_t j = 0; !status && j < count; j++)
            if (pl_column(schema, j)->categorical)
                status = pl_list_batch_levels(&listings[j], error);
    for (size_t j = 0; listings && j < count; j++) {
        status = status ? status : pl_finish_listing(&listings[j], error);
        pl_vector_free(&listings[j].marks);
        /* Sorted names need no hashing later. The decoder, whose list this is, is finished. */
        const purelin_column *column = pl_column(&decoder->schema, j);
        if (!status && listings[j].by_row && !listings[j].dictionary && column->level_count &&
            !pl_sort_levels(column, (const char **)column->levels))
            status = PL_NO_MEMORY(error);
    }
    for (size_t j = 0; !status && j < pl_column_count(schema); j++)
        if (pl_column(schema, j)->usage == PURELIN_AS_INFERRED)
            status = confirm_inferred_levels(pl_column(&decoder->schema, j), error);
    if (!status && !pl_schema_copy(arena, &decoder->schema, schema))
        status = PL_NO_MEMORY(error);
    pl_decoder_free(decoder);
    return status;
}

static purelin_status infer_schema(pl_arena *arena, const purelin_data *data,
                                   purelin_schema *schema, purelin_error *error)
{
    purelin_status status = list_columns(arena, data->batches, schema, PURELIN_INPUT, error);
    if (!status)
        status = list_columns(arena, data->batches, schema, PURELIN_TARGET, error);
    if (!status)
        status = pl_schema_check(schema, error);
    if (status || !schema->target_count)
        return status;
    *schema = pl_schema_with_defaults(schema);
    bool has_strings = false;
    for (size_t j = 0; j < pl_column_count(schema); j++)
        has_strings |= pl_column(schema, j)->usage == PURELIN_AS_INFERRED;
    if (has_strings &&
        ((status = infer_types(data, schema, error)) || (status = pl_schema_check(schema, error))))
        return status;
    if (pl_has_levels(schema) && (status = list_levels(arena, data, schema, false, error)) &&
        status != PURELIN_NO_MEMORY)
        status = list_levels(arena, data, schema, true, error);
    return status ? status : pl_check_input_count(schema, error);
}

/* A summary's categorical column without levels has had only missing cells, so strings may still
 * turn out to be numbers. */
static purelin_status infer_open_types(pl_arena *arena, const purelin_data *data,
                                       purelin_schema *schema, purelin_error *error)
{
    bool is_copy = false;
    for (size_t j = 0; j < pl_column_count(schema); j++)
        if (pl_column(schema, j)->categorical && !pl_column(schema, j)->level_count &&
            !pl_column(schema, j)->absorbed) {
            if (!is_copy && !(is_copy = pl_schema_copy(arena, schema, schema)))
                return PL_NO_MEMORY(error);
            ((purelin_column *)pl_column(schema, j))->usage = PURELIN_AS_INFERRED;
        }
    return is_copy ? infer_types(data, schema, error) : PURELIN_OK;
}

purelin_status pl_get_data_schema(pl_arena *arena, const purelin_data *data,
                                  const purelin_schema *known, bool with_targets,
                                  purelin_schema *schema, purelin_error *error)
{
    bool is_known = known && (data->batch_count || !data->schema);
    *schema = is_known       ? *known
              : data->schema ? *data->schema
                             : (purelin_schema){.input_count = data->x.columns,
                                                .target_count = data->y.columns};
    purelin_status status = pl_check_data(data, schema, with_targets, error);
    if (!status && is_known && with_targets && data->batch_count)
        return infer_open_types(arena, data, schema, error);
    if (status || is_known)
        return status;
    if (data->batch_count)
        status = infer_schema(arena, data, schema, error);
    else if (!known || data->schema != known)
        status = pl_schema_check(schema, error);
    *schema = pl_schema_with_defaults(schema);
    return status;
}

/* ---- The public functions ---- */

typedef struct {
    purelin_schema schema;
    pl_arena arena;
} owned_schema;

purelin_status purelin_schema_infer(const purelin_data *data, purelin_schema **schema,
                                    purelin_error *error)
{
    if (schema)
        *schema = nullptr;
    if (!data || !schema)
        return PL_NULL_ARGUMENT(error);
    pl_arena arena = {};
    owned_schema *owned = pl_arena_calloc(&arena, 1, sizeof *owned);
    purelin_status status =
        owned ? pl_get_data_schema(&arena, data, nullptr, true, &owned->schema, error)
              : PL_NO_MEMORY(error);
    if (!status && !(pl_schema_copy(&arena, &owned->schema, &owned->schema) &&
                     pl_schema_name_columns(&arena, &owned->schema)))
        status = PL_NO_MEMORY(error);
    if (status) {
        pl_arena_free(&arena);
        return status;
    }
    owned->arena = arena;
    *schema = &owned->schema;
    return PURELIN_OK;
}

void purelin_schema_free(purelin_schema *schema)
{
    if (schema)
        pl_arena_free(&((owned_schema *)schema)->arena);
}
