/* purelin, called as a C program calls it. */
#include <string.h>

#include "job.h"

static purelin_options get_options(const bench_job *job)
{
    return (purelin_options){.solver = job->solver,
                             .no_bias = job->no_bias,
                             .stats = job->stats,
                             .ridge_choice = job->ridge_choice,
                             .ridges = job->grid,
                             .ridge_count = job->grid_count,
                             .threads = job->threads};
}

static purelin_matrix slice_rows(purelin_matrix matrix, size_t first, size_t count)
{
    if (matrix.data) {
        matrix.data = (const char *)matrix.data + (ptrdiff_t)first * matrix.row_stride;
        matrix.rows = count < matrix.rows - first ? count : matrix.rows - first;
    }
    return matrix;
}

static purelin_data slice_data(const bench_job *job, size_t first, size_t count)
{
    return (purelin_data){.x = slice_rows(job->x, first, count),
                          .y = slice_rows(job->y, first, count),
                          .row_weights = slice_rows(job->row_weights, first, count)};
}

bool bench_release(bench_job *job)
{
    purelin_model_free(job->model);
    job->model = nullptr;
    return true;
}

bool bench_fit(bench_job *job)
{
    purelin_options options = get_options(job);
    purelin_data data = slice_data(job, 0, job->x.rows);
    bench_release(job);
    return !purelin_fit(&data, &options, &job->model, &job->error);
}

/* Includes the solve, since a summary may put off work on small batches until then. */
bool bench_add(bench_job *job)
{
    purelin_options options = get_options(job);
    purelin_summary *summary = nullptr;
    bench_release(job);
    purelin_status status = purelin_summary_new(&summary, &job->error);
    for (size_t first = 0; !status && first < job->x.rows; first += job->batch) {
        purelin_data batch = slice_data(job, first, job->batch);
        status = purelin_summary_add(summary, &batch, &options, &job->error);
    }
    if (!status)
        status = purelin_summary_solve(summary, &options, &job->model, &job->error);
    purelin_summary_free(summary);
    return !status;
}

bool bench_predict(bench_job *job)
{
    purelin_options options = {.threads = job->threads};
    purelin_data data = {.x = job->x};
    return !purelin_predict(job->model, &data, &options, job->outputs, &job->error);
}

bool bench_save(bench_job *job)
{
    return !purelin_model_save(job->model, job->path, &job->error);
}

bool bench_load(bench_job *job)
{
    bench_release(job);
    return !purelin_model_load(job->path, &job->model, &job->error);
}

bool bench_report(bench_job *job)
{
    const purelin_report *report = purelin_model_report(job->model);
    size_t column = report->output_count * sizeof(double);
    memcpy(job->weights, report->weights, report->input_count * column);
    memcpy(job->bias, report->bias, column);
    memcpy(job->ridge, report->ridge, column);
    job->method = report->solver;
    job->passes = report->passes;
    return true;
}
