#include "cli/report/sample.h"

#include <math.h>
#include <stdlib.h>

#include "cli/memory.h"
#include "cli/progress.h"
#include "cli/source_observer.h"
#include "util/buffer.h"
#include "util/error.h"
#include "util/number.h"

typedef struct {
    purelin_data data;
    pl_vector outputs;
} worker_chunk;

typedef struct {
    sample *result;
    const purelin_report *report;
    const purelin_schema *schema; /* the source's */
    worker_chunk *chunks;         /* these last until the process exits */
    unsigned short random_state[3];
} sampler;

static void record_chunk(void *context, size_t worker, const purelin_chunk *chunk)
{
    ((sampler *)context)->chunks[worker].data = chunk->data;
}

static purelin_status record_outputs(void *context, size_t worker, const double *outputs,
                                     size_t rows, purelin_error *error)
{
    const sampler *self = context;
    size_t size = rows * self->report->output_count * sizeof *outputs;
    pl_vector *copy = &self->chunks[worker].outputs;
    copy->size = 0;
    return pl_vector_append(copy, outputs, size) ? PURELIN_OK : PL_NO_MEMORY(error);
}

static bool is_training_row(const purelin_data *data, size_t row, const double *outputs)
{
    bool used = !isnan(outputs[0]);
    for (size_t i = 0; i < get_targets(data)->columns; i++)
        used &= !isnan(get_cell(get_targets(data), row, i));
    return used && (!data->row_weights.data || get_cell(&data->row_weights, row, 0) > 0);
}

static double find_class_index(const sampler *self, const purelin_data *data, size_t row)
{
    const purelin_column *target = (data->schema ? data->schema : self->schema)->targets;
    double cell = get_cell(get_targets(data), row, 0), number = 0;
    for (size_t c = 0; c < self->report->class_count; c++) {
        const char *name = self->report->classes[c];
        if (get_sparse_inputs(data)
                ? pl_parse_number(name, name + strlen(name), '.', &number) && number == cell
                : !strcmp(name, target->levels[(size_t)cell]))
            return (double)c;
    }
    return NAN;
}

static void copy_row(const sampler *self, const purelin_data *data, size_t row,
                     const double *outputs, sample_row *destination)
{
    for (size_t j = 0; j < pl_min(self->schema->input_count, COUNT_OF(destination->inputs)); j++)
        destination->inputs[j] = get_input(data, row, j);
    if (self->report->class_count) {
        destination->actual[0] = find_class_index(self, data, row);
        return;
    }
    for (size_t i = 0; i < pl_min(get_targets(data)->columns, PLOTTED_OUTPUTS); i++) {
        destination->actual[i] = get_cell(get_targets(data), row, i);
        destination->predicted[i] = outputs[i];
    }
}

/* Reservoir sampling. Chunks commit in order, so the same data gives the same sample. */
static purelin_status sample_chunk(void *context, size_t worker, purelin_error *)
{
    sampler *self = context;
    sample *result = self->result;
    const worker_chunk *chunk = &self->chunks[worker];
    for (size_t row = 0; row < get_targets(&chunk->data)->rows; row++) {
        const double *outputs = (double *)chunk->outputs.data + row * self->report->output_count;
        if (!is_training_row(&chunk->data, row, outputs))
            continue;
        result->total_rows++;
        size_t slot = result->count < SAMPLE_ROWS
                          ? result->count++
                          : (size_t)(erand48(self->random_state) * (double)result->total_rows);
        if (slot < SAMPLE_ROWS)
            copy_row(self, &chunk->data, row, outputs, &result->rows[slot]);
    }
    return PURELIN_OK;
}

purelin_status sample_rows(sample *self, const purelin_model *model, const purelin_table *table,
                           size_t threads, purelin_error *error)
{
    const purelin_source *source = purelin_table_source(table);
    purelin_options options =
        progress_start("sampling", table, (purelin_options){.threads = threads});
    *self = (sample){.rows = allocate(SAMPLE_ROWS, sizeof *self->rows)};
    sampler state = {self, purelin_model_report(model), source->schema,
                     .chunks = allocate(get_max_workers(&options), sizeof *state.chunks)};
    source_observer observer = {source, record_chunk, &state};
    purelin_source wrapped = wrap_source(&observer);
    purelin_sink sink = {&state, record_outputs, sample_chunk};
    purelin_status status = purelin_predict_source(model, &wrapped, &options, &sink, error);
    progress_end();
    return status;
}
