/* Trains on pairs "x y" from standard input, a batch at a time, in constant memory. */
#include <stdio.h>
#include <stdlib.h>

#include <purelin.h>

enum { BATCH = 1024 };

static size_t read_batch(double *x, double *y)
{
    char line[256], *rest = NULL;
    size_t rows = 0;
    for (; rows < BATCH && fgets(line, sizeof line, stdin); rows++) {
        x[rows] = strtod(line, &rest);
        y[rows] = strtod(rest, NULL);
    }
    return rows;
}

int main(void)
{
    double x[BATCH], y[BATCH];
    purelin_summary *summary = NULL;
    purelin_model *model = NULL;
    purelin_error error;
    purelin_status status = purelin_summary_new(&summary, &error);
    for (size_t rows = 0; !status && (rows = read_batch(x, y));) {
        purelin_data batch = {.x = purelin_row_major(x, rows, 1),
                              .y = purelin_row_major(y, rows, 1)};
        status = purelin_summary_add(summary, &batch, NULL, &error);
    }
    if (!status)
        status = purelin_summary_solve(summary, &(purelin_options){.stats = true}, &model, &error);
    if (status) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        const purelin_report *report = purelin_model_report(model);
        printf("%zu rows: slope %g, standard error %g\n", report->rows, report->weights[0],
               report->std_errors[0]);
    }
    purelin_model_free(model);
    purelin_summary_free(summary);
    return status != PURELIN_OK;
}
