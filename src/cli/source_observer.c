#include "cli/source_observer.h"

static purelin_status begin(void *context, size_t workers, purelin_error *error)
{
    const purelin_source *inner = ((source_observer *)context)->inner;
    return inner->begin(inner->context, workers, error);
}

static purelin_status claim(void *context, size_t worker, bool *found, purelin_error *error)
{
    const purelin_source *inner = ((source_observer *)context)->inner;
    return inner->claim(inner->context, worker, found, error);
}

static purelin_status read_chunk(void *context, size_t worker, purelin_chunk *chunk,
                                 purelin_error *error)
{
    const source_observer *self = context;
    purelin_status status = self->inner->read(self->inner->context, worker, chunk, error);
    if (!status)
        self->observe(self->context, worker, chunk);
    return status;
}

static void locate(void *context, size_t worker, size_t row, char *text, size_t size)
{
    const purelin_source *inner = ((source_observer *)context)->inner;
    inner->locate(inner->context, worker, row, text, size);
}

purelin_source wrap_source(source_observer *self)
{
    purelin_source source = *self->inner;
    source.context = self;
    source.begin = source.begin ? begin : nullptr;
    source.claim = claim;
    source.read = read_chunk;
    source.locate = source.locate ? locate : nullptr;
    return source;
}

size_t get_max_workers(const purelin_options *options)
{
    return options->threads ? options->threads : purelin_about().threads;
}

double get_input(const purelin_data *data, size_t row, size_t column)
{
    const purelin_column_group *group = get_sparse_inputs(data);
    if (!group)
        return get_cell(&data->x, row, column);
    const int32_t *offsets = group->csr->row_offsets.data,
                  *indices = group->csr->column_indices.data;
    for (int32_t i = offsets[row]; i < offsets[row + 1]; i++)
        if ((size_t)indices[i] == column)
            return get_cell(&group->values, (size_t)i, 0);
    return 0;
}
