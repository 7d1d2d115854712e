/* The work that the benchmarks time from C. native.py loads it, and mirrors `bench_job`. */
#pragma once

#include <purelin.h>

typedef struct {
    purelin_matrix x, y, row_weights;
    const char *solver, *path;
    size_t threads, batch;
    bool no_bias, stats;
    purelin_ridge_choice ridge_choice;
    const double *grid;
    size_t grid_count;

    double *weights, *bias, *ridge; /* [k][m], [k], [k] */
    double *outputs;                /* [n][k] */
    const char *method;
    size_t passes;
    purelin_model *model; /* from the last fit or load */
    purelin_error error;
} bench_job;

/* Does the job once. On failure it returns false, with a message in job->error. */
typedef bool bench_work(bench_job *job);

/* The shortest time of one call, repeating while another fits in the budget; NaN on failure. */
double bench_best_time(bench_work *work, bench_job *job, double budget);
bool bench_fail(bench_job *job, const char *message);

/* purelin, through its public interface. `bench_report` copies the model's numbers to the job. */
bench_work bench_fit, bench_add, bench_predict, bench_save, bench_load, bench_report, bench_release;

/* Other ways to job->weights, without a bias. They take contiguous doubles, row by row; the two
 * that call BLAS also take an X that lies column by column. */
bench_work bench_bare, bench_per_neuron;
bench_work bench_cramer_cofactors, bench_cramer_elimination, bench_gauss;

/* The limits: one read of a contiguous X, and outputs = X Y for square, row-major X and Y. */
bench_work bench_read, bench_dgemm;
