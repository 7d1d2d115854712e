/* Least squares as a textbook gives it: plain loops on one thread, with no library.
 *
 * Each method works on the m by m + k matrix [A | B], held row by row. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

/* Cofactor expansion takes m! steps: this many inputs would take days. */
enum { MAX_COFACTOR_INPUTS = 16 };

/* Products of many pivots overflow a double. */
typedef long double determinant(double *a, size_t m);

/* [A | B] = X' [X | Y], followed by workspace for an m by m matrix. */
static double *form_normal_equations(const bench_job *job)
{
    size_t m = job->x.columns, k = job->y.columns, width = m + k;
    double *system = calloc(m * (width + m), sizeof *system);
    for (size_t row = 0; system && row < job->x.rows; row++) {
        const double *x = (const double *)job->x.data + row * m;
        const double *y = (const double *)job->y.data + row * k;
        for (size_t i = 0; i < m; i++) {
            for (size_t j = 0; j < m; j++)
                system[i * width + j] += x[i] * x[j];
            for (size_t c = 0; c < k; c++)
                system[i * width + m + c] += x[i] * y[c];
        }
    }
    return system;
}

/* Makes the first m columns upper triangular, by partial pivoting. Returns their determinant. */
static long double eliminate(double *a, size_t m, size_t width)
{
    long double product = 1;
    for (size_t step = 0; step < m && product != 0; step++) {
        size_t pivot = step;
        for (size_t i = step + 1; i < m; i++)
            if (fabs(a[i * width + step]) > fabs(a[pivot * width + step]))
                pivot = i;
        double *top = a + step * width;
        for (size_t j = step; pivot != step && j < width; j++) {
            double swapped = top[j];
            top[j] = a[pivot * width + j];
            a[pivot * width + j] = swapped;
        }
        product *= pivot == step ? top[step] : -top[step];
        for (size_t i = step + 1; product != 0 && i < m; i++) {
            double multiple = a[i * width + step] / top[step];
            for (size_t j = step; j < width; j++)
                a[i * width + j] -= multiple * top[j];
        }
    }
    return product;
}

static long double det_by_elimination(double *a, size_t m)
{
    return eliminate(a, m, m);
}

/* The minor of the rows from `row` on, and of the columns whose bits are clear in `used`. */
static double compute_minor(const double *a, size_t m, size_t row, unsigned used)
{
    if (row == m)
        return 1;
    double sum = 0, sign = 1;
    for (size_t j = 0; j < m; j++)
        if (!(used >> j & 1)) {
            sum += sign * a[row * m + j] * compute_minor(a, m, row + 1, used | 1U << j);
            sign = -sign;
        }
    return sum;
}

static long double det_by_cofactors(double *a, size_t m)
{
    return compute_minor(a, m, 0, 0);
}

/* Copies A to the workspace after the system, with its column j replaced by the system's `column`.
 */
static double *replace_column(double *system, size_t m, size_t width, size_t j, size_t column)
{
    double *copy = system + m * width;
    for (size_t i = 0; i < m; i++) {
        memcpy(copy + i * m, system + i * width, m * sizeof *copy);
        copy[i * m + j] = system[i * width + column];
    }
    return copy;
}

/* w_j = det A_j / det A. */
static bool cramer(bench_job *job, determinant *det)
{
    size_t m = job->x.columns, k = job->y.columns;
    double *system = form_normal_equations(job);
    if (!system)
        return bench_fail(job, "out of memory");
    long double det_a = det(replace_column(system, m, m + k, 0, 0), m);
    for (size_t c = 0; det_a != 0 && c < k; c++)
        for (size_t j = 0; j < m; j++)
            job->weights[c * m + j] =
                (double)(det(replace_column(system, m, m + k, j, m + c), m) / det_a);
    free(system);
    return det_a != 0 || bench_fail(job, "A is singular");
}

bool bench_cramer_cofactors(bench_job *job)
{
    if (job->x.columns > MAX_COFACTOR_INPUTS)
        return bench_fail(job, "too many inputs for cofactor expansion");
    return cramer(job, det_by_cofactors);
}

bool bench_cramer_elimination(bench_job *job)
{
    return cramer(job, det_by_elimination);
}

bool bench_gauss(bench_job *job)
{
    size_t m = job->x.columns, k = job->y.columns, width = m + k;
    double *system = form_normal_equations(job);
    if (!system)
        return bench_fail(job, "out of memory");
    bool nonsingular = eliminate(system, m, width) != 0;
    for (size_t c = 0; nonsingular && c < k; c++) {
        double *w = job->weights + c * m;
        for (size_t i = m; i--;) {
            double remainder = system[i * width + m + c];
            for (size_t j = i + 1; j < m; j++)
                remainder -= system[i * width + j] * w[j];
            w[i] = remainder / system[i * width + i];
        }
    }
    free(system);
    return nonsingular || bench_fail(job, "A is singular");
}
