#include "reference.h"

typedef long double real;

/* Overwrites x with RLS's gain, and updates P. */
static void update_rls(real *p, real *x, size_t width, real s, real forget)
{
    real *px = calloc(width + 1, sizeof *px), total = forget / s;
    for (size_t i = 0; i < width * width; i++)
        px[i / width] += p[i] * x[i % width];
    for (size_t j = 0; j < width; j++)
        total += x[j] * px[j];
    for (size_t i = 0; i < width * width; i++)
        p[i] = (p[i] - px[i / width] * px[i % width] / total) / forget;
    for (size_t j = 0; j < width; j++)
        x[j] = px[j] / total;
    free(px);
}

/* Overwrites x with the gain that multiplies each error. */
static void compute_gain(const purelin_options *options, real *p, real *x, size_t width, real s)
{
    if (strcmp(options->solver, "rls") == 0 && s > 0) {
        update_rls(p, x, width, s, options->forget != 0 ? options->forget : 1);
        return;
    }
    real square = 0.001;
    for (size_t j = 0; j < width; j++)
        square += x[j] * x[j];
    for (size_t j = 0; j < width; j++)
        x[j] *= options->rate * s / (strcmp(options->solver, "nlms") == 0 ? square : 1);
}

void train_reference(purelin_data data, const purelin_options *options, double *weights,
                     double *outputs)
{
    size_t n = data.x.rows, m = data.x.columns, k = data.y.columns, width = m + 1;
    const double *inputs = data.x.data, *targets = data.y.data, *s = data.row_weights.data;
    real *w = calloc(width * (2 * k + width + 1) + k, sizeof *w), *applied = w + k * width,
         *p = applied + k * width, *x = p + width * width, *errors = x + width;
    for (size_t j = 0; j < width; j++)
        p[j * width + j] = options->rate;
    for (size_t step = 0; step < n * (options->epochs ? options->epochs : 1); step++) {
        size_t i = step % n;
        if (i == 0 || strcmp(options->solver, "batch-lms") != 0)
            memcpy(applied, w, k * width * sizeof *w);
        for (size_t j = 0; j < width; j++)
            x[j] = j < m ? inputs[i * m + j] : !options->no_bias;
        for (size_t c = 0; c < k; c++) {
            real output = 0;
            for (size_t j = 0; j < width; j++)
                output += applied[c * width + j] * x[j];
            errors[c] = targets[i * k + c] - output;
            if (outputs)
                outputs[i * k + c] = (double)output;
        }
        compute_gain(options, p, x, width, s ? s[i] : 1);
        for (size_t j = 0; j < k * width; j++)
            w[j] += errors[j / width] * x[j % width];
    }
    for (size_t j = 0; j < k * width; j++)
        weights[j] = (double)w[j];
    free(w);
}

void assert_weights(const purelin_report *report, const double *weights, double tolerance)
{
    size_t m = report->input_count;
    for (size_t c = 0; c < report->output_count; c++)
        for (size_t j = 0; j <= m; j++)
            assert_close(j < m ? report->weights[c * m + j] : report->bias[c],
                         weights[c * (m + 1) + j], tolerance);
}

purelin_data make_noisy_data(size_t n, size_t m, size_t k)
{
    static double *elements;
    free(elements);
    elements = random_numbers(n * (m + k) + k * m);
    double *y = elements + n * m;
    const double *w = y + n * k;
    for (size_t i = 0; i < n * k; i++) {
        y[i] = 0.5 + 0.1 * y[i];
        for (size_t j = 0; j < m; j++)
            y[i] += w[i % k * m + j] * elements[i / k * m + j];
    }
    return (purelin_data){.x = purelin_row_major(elements, n, m), .y = purelin_row_major(y, n, k)};
}
