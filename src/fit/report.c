#include "fit/report.h"

#include "model/score.h"

PL_VECTORIZED static void compute_deviations(const pl_problem *problem, purelin_model *model)
{
    double root = sqrt(problem->moments->weight.high);
    size_t columns = problem->m + problem->k; /* the targets' follow the inputs' */
#pragma omp simd
    for (size_t j = 0; j < columns; j++)
        model->input_sd[j] = problem->norms[j] / root;
    for (size_t i = 0; i < problem->constraints.count; i++)
        for (size_t j = 0; j < problem->m; j++) {
            double entry = problem->constraints.rows[i * problem->m + j] / root,
                   variance = (model->input_sd[j] - entry) * (model->input_sd[j] + entry);
            if (entry != 0)
                model->input_sd[j] = variance > PL_ROUNDING * entry * entry ? sqrt(variance) : 0;
        }
}

purelin_status pl_finish_report(purelin_model *model, const pl_problem *problem,
                                const pl_row_counts *counts, pl_reader *reader,
                                const pl_progress *progress, purelin_error *error)
{
    purelin_report *report = &model->report;
    if (problem->norms)
        compute_deviations(problem, model);
    report->has_bias = !progress->options->no_bias;
    report->rows = counts->rows;
    report->dropped_rows = counts->dropped_rows;
    memcpy(model->missing_cells, counts->missing_cells,
           (pl_column_count(&model->schema) + 1) * sizeof(double));
    /* A direct method propagates an overflow to the bias, so only a rule's weights are scanned. */
    size_t k = report->output_count, m = report->input_count;
    purelin_matrix biases = purelin_row_major(model->bias, 1, k),
                   weights = purelin_row_major(model->weights, report->stopped ? k : 0, m);
    if (!pl_get_kernel()->all_finite(&biases) || !pl_get_kernel()->all_finite(&weights))
        return PL_FAIL(error, PURELIN_UNSOLVED,
                       "the weights overflow; rescale the inputs or the targets");
    purelin_status status =
        report->class_count && reader ? pl_measure_accuracy(model, reader, error) : PURELIN_OK;
    report->passes = progress->pass;
    return status;
}
