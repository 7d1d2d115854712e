/* Arithmetic on sizes. */
#pragma once

#include <stdckdint.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t pl_min(size_t a, size_t b)
{
    return a < b ? a : b;
}
static inline size_t pl_max(size_t a, size_t b)
{
    return a > b ? a : b;
}
static inline size_t pl_clamp(size_t a, size_t low, size_t high)
{
    return pl_max(low, pl_min(a, high));
}
static inline size_t pl_ceil_div(size_t count, size_t divisor)
{
    return (count + divisor - 1) / divisor;
}
static inline size_t pl_round_up(size_t count, size_t divisor)
{
    return pl_ceil_div(count, divisor) * divisor;
}

/* SIZE_MAX on overflow, which no allocation grants. */
static inline size_t pl_saturating_multiply(size_t a, size_t b)
{
    size_t product = 0;
    return ckd_mul(&product, a, b) ? SIZE_MAX : product;
}
