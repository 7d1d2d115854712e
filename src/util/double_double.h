/* A number held as the unevaluated sum of two doubles: about 32 digits. */
#pragma once

#include <math.h>

#define PL_ROUNDOFF 0x1p-53

typedef struct {
    double high, low;
} pl_dd;

static inline pl_dd pl_dd_of(double value)
{
    return (pl_dd){value, 0};
}

/* a + b, exactly. */
static inline pl_dd pl_two_sum(double a, double b)
{
    double sum = a + b, b_part = sum - a;
    return (pl_dd){sum, (a - (sum - b_part)) + (b - b_part)};
}

static inline pl_dd pl_dd_add(pl_dd a, pl_dd b)
{
    pl_dd sum = pl_two_sum(a.high, b.high);
    return pl_two_sum(sum.high, sum.low + (a.low + b.low));
}

static inline pl_dd pl_dd_subtract(pl_dd a, pl_dd b)
{
    return pl_dd_add(a, (pl_dd){-b.high, -b.low});
}

static inline pl_dd pl_dd_multiply(pl_dd a, pl_dd b)
{
    double high = a.high * b.high;
    double low = fma(a.high, b.high, -high) + (a.high * b.low + a.low * b.high);
    double sum = high + low;
    return (pl_dd){sum, low - (sum - high)};
}

/* sum + a b, with an error of about 1e-32 (|sum| + |a b|). */
[[gnu::always_inline]] static inline pl_dd pl_dd_add_product(pl_dd sum, pl_dd a, pl_dd b)
{
    double product = a.high * b.high;
    double low = fma(a.high, b.low, fma(a.low, b.high, fma(a.high, b.high, -product)));
    pl_dd total = pl_two_sum(sum.high, product);
    low = total.low + (sum.low + low);
    double high = total.high + low;
    return (pl_dd){high, low - (high - total.high)};
}

static inline pl_dd pl_dd_subtract_product(pl_dd sum, pl_dd a, pl_dd b)
{
    return pl_dd_add_product(sum, a, (pl_dd){-b.high, -b.low});
}

static inline pl_dd pl_dd_divide(pl_dd a, pl_dd b)
{
    double high = a.high / b.high;
    return pl_two_sum(high, pl_dd_subtract(a, pl_dd_multiply(b, pl_dd_of(high))).high / b.high);
}

/* Exact, for a power of two. */
static inline pl_dd pl_dd_scale(pl_dd a, double power_of_two)
{
    return (pl_dd){a.high * power_of_two, a.low * power_of_two};
}
