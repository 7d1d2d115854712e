#include "pass/reader.h"

#include "data/convert.h"

#include "data/schema_inference.h"
#include "runtime/threads.h"
#include "util/options.h"

/* The cost of one cell, in floating-point operations. */
constexpr double MEMORY_READ_COST = 32;
constexpr double PARSE_COST = 500;

static void init_reader(pl_reader *reader, const purelin_options *options)
{
    options = pl_options_or_defaults(options);
    reader->source = &reader->completed;
    reader->remote = nullptr;
    reader->threads = pl_get_thread_count(options);
    reader->arena = (pl_arena){};
    pl_progress_init(&reader->progress, options);
}

/* The mean, if every batch has its inputs in one CSR group; otherwise 0. */
static double count_row_nonzeros(const purelin_data *data)
{
    double total = 0;
    for (size_t b = 0; b < data->batch_count; b++) {
        const purelin_batch *batch = &data->batches[b];
        size_t input_groups = 0;
        for (const purelin_column_group *group = batch->groups;
             group < batch->groups + batch->group_count; group++) {
            if (group->role != PURELIN_INPUT)
                continue;
            if (!group->csr || input_groups++)
                return 0;
            double ends[2];
            for (size_t i = 0; i < 2; i++)
                pl_convert_column(
                    pl_slice_rows(group->csr->row_offsets, batch->offset + i * batch->rows, 1),
                    &ends[i]);
            total += fmax(fmin(ends[1] - ends[0], (double)group->values.rows), 1);
        }
    }
    return total > 0 ? total / fmax((double)pl_count_rows(data), 1) : 0;
}

purelin_status pl_reader_open(pl_reader *reader, const purelin_source *source,
                              const purelin_schema *known, bool with_targets,
                              const purelin_options *options, purelin_error *error)
{
    init_reader(reader, options);
    purelin_status status = pl_check_reserved(reader->progress.options, error);
    if (status)
        return status;
    if (source && source->resident) {
        status = pl_get_data_schema(&reader->arena, source->resident, known, with_targets,
                                    &reader->schema, error);
        reader->completed =
            (purelin_source){.schema = &reader->schema,
                             .rows = status ? 0 : pl_count_rows(source->resident),
                             .rewinds = true,
                             .resident = source->resident,
                             .read_cost = MEMORY_READ_COST,
                             .row_nonzeros = status ? 0 : count_row_nonzeros(source->resident)};
        return status;
    }
    if (!source || !source->schema || !source->claim || !source->read ||
        (source->rewinds && !source->begin))
        return PL_BAD_ARGUMENT(error,
                               "the data is NULL, or its source lacks a schema, claim, read, "
                               "or the begin that rewinding needs");
    reader->schema = pl_schema_with_defaults(source->schema);
    reader->completed = *source;
    reader->completed.schema = &reader->schema;
    reader->completed.read_cost = source->read_cost > 0 ? source->read_cost : PARSE_COST;
    return pl_schema_check(source->schema, error);
}

void pl_reader_open_cluster(pl_reader *reader, const purelin_cluster *cluster,
                            const purelin_options *options)
{
    init_reader(reader, options);
    reader->remote = cluster;
    reader->schema = pl_schema_with_defaults(&(purelin_schema){});
    reader->completed = (purelin_source){
        .schema = &reader->schema, .rewinds = cluster->rewinds, .read_cost = PARSE_COST};
}

void pl_reader_close(pl_reader *reader)
{
    pl_arena_free(&reader->arena);
}

size_t pl_get_worker_count(const pl_reader *reader, double flops_per_row)
{
    const purelin_source *source = reader->source;
    if (!source->rows && !source->resident)
        return reader->threads;
    double inputs =
        source->row_nonzeros > 0 ? source->row_nonzeros : (double)source->schema->input_count;
    flops_per_row += (inputs + (double)source->schema->target_count) * source->read_cost;
    return pl_threads_for((double)source->rows * flops_per_row, reader->threads);
}

bool pl_get_plain_matrices(const pl_reader *reader, purelin_data *matrices)
{
    const purelin_data *data = reader->source->resident;
    if (!data || !pl_is_plain(&reader->schema) || reader->schema.missing_code_count)
        return false;
    *matrices = *data;
    if (data->batch_count != 1)
        return !data->batch_count;
    *matrices = (purelin_data){.has_missing = data->has_missing};
    purelin_matrix *views[] = {&matrices->x, &matrices->y, &matrices->row_weights};
    const purelin_batch *batch = data->batches;
    for (size_t g = 0; g < batch->group_count; g++) {
        const purelin_column_group *group = &batch->groups[g];
        bool has_dictionary = false;
        for (size_t j = 0; group->columns && j < pl_group_width(group); j++)
            has_dictionary |= group->columns[j].categorical;
        if (group->csr || group->validity || has_dictionary || views[group->role]->rows)
            return false;
        *views[group->role] = pl_slice_rows(group->values, batch->offset, batch->rows);
    }
    return matrices->x.data && matrices->y.data;
}
