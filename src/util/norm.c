#include "util/norm.h"

#include <cblas.h>

PL_VECTORIZED static double sum_of_squares(const double *values, size_t count)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}

double pl_norm(const double *values, size_t count, size_t stride)
{
    double sum = stride == 1 ? sum_of_squares(values, count) : 0;
    for (size_t i = 0; stride != 1 && i < count; i++)
        sum += values[i * stride] * values[i * stride];
    return pl_square_in_range(sum) ? sqrt(sum) : cblas_dnrm2((int)count, values, (int)stride);
}

PL_VECTORIZED static double find_max_distance(const double *values, size_t count, double center)
{
    double max = 0;
#pragma omp simd simdlen(16) reduction(max : max)
    for (size_t i = 0; i < count; i++)
        max = pl_fmax(fabs(values[i] - center), max);
    return max;
}

double pl_max_distance(const double *values, size_t count, double center)
{
    return find_max_distance(values, count, center);
}
