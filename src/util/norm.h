/* Norms and scales that are safe from overflow and underflow. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* Builds a static function's plain loops a second time, for processors with AVX and fused
 * multiply-add. GCC would export any other function. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_THREAD__)
#define PL_VECTORIZED __attribute__((target_clones("fma", "default")))
#else
#define PL_VECTORIZED
#endif

/* The power of two that brings a positive norm near 1; 1 for a norm of 0. */
static inline double pl_unit_scale(double norm)
{
    enum { FRACTION = 52, BIAS = 1023 };
    /* Rounds the exponent to the nearest, and keeps the scale itself in range. */
    double scale = norm * M_SQRT2;
    scale = scale < DBL_MIN ? DBL_MIN : scale > 1 / DBL_MIN ? 1 / DBL_MIN : scale;
    uint64_t bits = 0;
    memcpy(&bits, &scale, sizeof bits);
    bits = (2 * (uint64_t)BIAS - (bits >> FRACTION)) << FRACTION;
    memcpy(&scale, &bits, sizeof bits);
    return norm > 0 && norm <= DBL_MAX ? scale : 1;
}

/* Whether a sum of squares is far enough from overflow and underflow to be trusted and added to. */
static inline bool pl_square_in_range(double sum)
{
    return sum > 1e-280 && sum < 1e280;
}

/* hypot, without its cost where nothing can overflow. */
static inline double pl_hypot(double a, double b)
{
    return pl_square_in_range(a * a + b * b) ? sqrt(a * a + b * b) : hypot(a, b);
}

/* fmax and fmin, without a call. They ignore a NaN in `a` only. */
static inline double pl_fmax(double a, double b)
{
    return a > b ? a : b;
}
static inline double pl_fmin(double a, double b)
{
    return a < b ? a : b;
}

/* The 2-norm. */
double pl_norm(const double *values, size_t count, size_t stride);
/* The maximum of |value - center|, or 0 for no values. */
double pl_max_distance(const double *values, size_t count, double center);
