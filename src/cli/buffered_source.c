#include "cli/buffered_source.h"

#include "cli/fit_info.h"
#include "cli/memory.h"
#include "cli/source_observer.h"
#include "util/buffer.h"

typedef struct {
    purelin_schema schema;
    pl_vector x, y, row_weights;
    pl_vector row_offsets, column_indices; /* int64_t and int32_t, if x holds nonzeros */
    purelin_csr csr;
    purelin_column_group groups[2];
    purelin_batch batch;
    size_t *level_capacities; /* for each input, then each target */
    size_t rows;
    bool has_missing;
} row_buffer;

/* Appends `gap` rows of NaN and then the matrix, whose width is unset if it has no rows. Returns
 * whether it appended a NaN. */
static bool append_matrix(pl_vector *values, size_t gap, const purelin_matrix *matrix,
                          size_t columns)
{
    size_t start = values->size / sizeof(double);
    values->size += (gap + matrix->rows) * columns * sizeof(double);
    check_allocation(pl_vector_reserve(values, values->size, 1));
    double *cell = (double *)values->data + start;
    bool has_nan = false;
    for (size_t row = 0; row < gap + matrix->rows; row++)
        for (size_t column = 0; column < columns; column++, cell++) {
            *cell = row < gap ? NAN : get_cell(matrix, row - gap, column);
            has_nan |= isnan(*cell);
        }
    return has_nan;
}

/* Likewise, with one NaN in each row of the gap. */
static bool append_sparse_rows(row_buffer *self, size_t gap, const purelin_column_group *group)
{
    const purelin_csr *csr = group->csr;
    int64_t offset = (int64_t)(self->x.size / sizeof(double));
    for (size_t row = 0; row < gap; row++)
        check_allocation(
            pl_vector_append(&self->row_offsets, &(int64_t){++offset}, sizeof offset) &&
            pl_vector_append(&self->column_indices, &(int32_t){}, sizeof(int32_t)));
    for (size_t row = 1; row < csr->row_offsets.rows; row++) {
        int64_t end = offset + ((const int32_t *)csr->row_offsets.data)[row];
        check_allocation(pl_vector_append(&self->row_offsets, &end, sizeof end));
    }
    check_allocation(pl_vector_append(&self->column_indices, csr->column_indices.data,
                                      group->values.rows * sizeof(int32_t)));
    return append_matrix(&self->x, gap, &group->values, 1);
}

/* Copies the new levels, which are valid only until the next claim, and records the rounding that
 * the buffered doubles no longer show. `latest` may be null. */
static void update_columns(const purelin_column *buffered, const purelin_column *latest,
                           size_t count, purelin_type type, size_t *capacities)
{
    for (size_t j = 0; latest && j < count; j++) {
        purelin_column *column = (purelin_column *)&buffered[j];
        column->has_rounded_integers |= latest[j].has_rounded_integers;
        if (!column->precision)
            column->precision = latest[j].precision ? latest[j].precision : type;
        if (latest[j].level_count <= column->level_count)
            continue;
        const char **levels = (const char **)column->levels;
        if (latest[j].level_count > capacities[j]) {
            capacities[j] = 2 * latest[j].level_count;
            levels = allocate(capacities[j], sizeof *levels);
            for (size_t i = 0; i < column->level_count; i++)
                levels[i] = column->levels[i];
        }
        for (size_t i = column->level_count; i < latest[j].level_count; i++)
            levels[i] = format_string("%s", latest[j].levels[i]);
        column->levels = levels;
        column->level_count = latest[j].level_count;
    }
}

static void append_chunk(row_buffer *self, const purelin_chunk *chunk)
{
    const purelin_data *data = &chunk->data;
    const purelin_schema *schema = &self->schema, *latest = data->schema ? data->schema : schema;
    /* Missing rows between two series keep the second's delays from reading the first. */
    size_t gap = chunk->starts_series && self->rows ? get_max_delay(schema) : 0;
    const purelin_column_group *sparse = get_sparse_inputs(data);
    bool has_nan = sparse ? append_sparse_rows(self, gap, sparse)
                          : append_matrix(&self->x, gap, &data->x, schema->input_count);
    has_nan |= append_matrix(&self->y, gap, get_targets(data), schema->target_count);
    if (data->row_weights.data || self->row_weights.data)
        has_nan |= append_matrix(&self->row_weights, gap, &data->row_weights, 1);
    /* Without the test of has_nan, every timed fit might search for missing cells. */
    self->has_missing |= has_nan && (gap || data->has_missing);
    self->rows += gap + get_targets(data)->rows;
    update_columns(schema->inputs, sparse ? sparse->columns : latest->inputs, schema->input_count,
                   data->x.type, self->level_capacities);
    update_columns(
        schema->targets, sparse ? data->batches->groups[PURELIN_TARGET].columns : latest->targets,
        schema->target_count, data->y.type, self->level_capacities + schema->input_count);
}

static const purelin_column *copy_columns(const purelin_column *columns, size_t count)
{
    purelin_column *copies = allocate(count, sizeof *copies);
    for (size_t j = 0; j < count; j++)
        copies[j] = columns[j];
    return copies;
}

static void create_sparse_batch(row_buffer *self)
{
    size_t count = self->x.size / sizeof(double);
    purelin_column *label = (purelin_column *)self->schema.targets;
    label->usage = label->categorical ? PURELIN_AS_LEVELS : PURELIN_AS_STORED;
    label->categorical = false;
    self->csr =
        (purelin_csr){{self->row_offsets.data, PURELIN_I64, self->rows + 1, 1, sizeof(int64_t), 0},
                      {self->column_indices.data, PURELIN_I32, count, 1, sizeof(int32_t), 0},
                      self->schema.input_count};
    self->groups[0] =
        (purelin_column_group){PURELIN_INPUT, purelin_row_major(self->x.data, count, 1),
                               self->schema.inputs, .csr = &self->csr};
    self->groups[1] = (purelin_column_group){
        PURELIN_TARGET, purelin_row_major(self->y.data, self->rows, 1), .columns = label};
    self->batch = (purelin_batch){self->groups, COUNT_OF(self->groups), .rows = self->rows};
}

purelin_status buffer_rows(const purelin_source *source, size_t max_bytes,
                           const purelin_options *options, purelin_data *data, bool *complete,
                           purelin_error *error)
{
    size_t m = source->schema->input_count, k = source->schema->target_count;
    row_buffer *self = allocate(1, sizeof *self);
    self->schema = *source->schema;
    self->level_capacities = allocate(m + k, sizeof(size_t));
    self->schema.inputs = copy_columns(source->schema->inputs, m);
    self->schema.targets = copy_columns(source->schema->targets, k);
    check_allocation(pl_vector_append(&self->row_offsets, &(int64_t){}, sizeof(int64_t)));

    /* With one worker, each column has one list of levels, which only grows. */
    purelin_status status = source->begin ? source->begin(source->context, 1, error) : PURELIN_OK;
    bool found = true;
    while (!status && found &&
           self->x.size + self->column_indices.size + self->y.size < max_bytes) {
        purelin_chunk chunk = {};
        status = source->claim(source->context, 0, &found, error);
        if (!status && found && !(status = source->read(source->context, 0, &chunk, error)))
            append_chunk(self, &chunk);
        if (options->progress)
            options->progress(options->progress_context, 1, self->rows);
    }
    *complete = !found;
    *data = (purelin_data){.schema = &self->schema, .has_missing = self->has_missing};
    if (source->row_nonzeros > 0) {
        create_sparse_batch(self);
        data->batches = &self->batch;
        data->batch_count = 1;
        return status;
    }
    data->x = purelin_row_major(self->x.data, self->rows, m);
    data->y = purelin_row_major(self->y.data, self->rows, k);
    if (self->row_weights.data)
        data->row_weights = purelin_row_major(self->row_weights.data, self->rows, 1);
    return status;
}
