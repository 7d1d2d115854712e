/* Tails of the F and t distributions, through the regularized incomplete beta function. */
#include "solve/distributions.h"

#include <math.h>

/* log Gamma(a + b) - log Gamma(a), which for a large a would cancel as written. */
static double get_log_gamma_ratio(double a, double b)
{
    int sign = 0;
    if (a < 100)
        return lgamma_r(a + b, &sign) - lgamma_r(a, &sign);
    double c = a + b;
    double stirling =
        (1 / c - 1 / a) / 12 - (pow(c, -3) - pow(a, -3)) / 360 + (pow(c, -5) - pow(a, -5)) / 1260;
    return (a - 0.5) * log1p(b / a) + b * (log(c) - 1) + stirling;
}

/* I_x(a, b) for x below about a / (a + b), by the even part of its continued fraction, whose terms
 * do not cancel when x is near 1. y is 1 - x. */
static double evaluate_incomplete_beta(double a, double b, double x, double y)
{
    constexpr int MAX_TERMS = 100000;
    double gap = a * y - b * x + 1, fraction = a * gap / (a + 1), upper = fraction, lower = 0;
    for (int term = 1; term < MAX_TERMS; term++) {
        double n = term, middle = a + 2 * n - 1, even = n * (b - n) * x / middle;
        double numerator = (a + n - 1) * (a + b + n - 1) * x * even / middle,
               denominator = n + even + (a + n) * (gap + n * (1 + y)) / (middle + 2);
        upper = denominator + numerator / upper;
        lower = 1 / (denominator + numerator * lower);
        fraction *= upper * lower;
        if (fabs(upper * lower - 1) < 1e-15)
            break;
    }
    int sign = 0;
    double log_beta = lgamma_r(fmin(a, b), &sign) - get_log_gamma_ratio(fmax(a, b), fmin(a, b));
    double log_x = x < 0.5 ? log(x) : log1p(-y), log_y = y < 0.5 ? log(y) : log1p(-x);
    return exp(a * log_x + b * log_y - log_beta) / fraction;
}

double pl_get_f_tail(double f, double numerator, double denominator)
{
    if (!(f >= 0 && numerator > 0 && denominator > 0))
        return NAN;
    if (isinf(f * numerator))
        return 0;
    double a = denominator / 2, b = numerator / 2, total = denominator + numerator * f;
    double x = denominator / total, y = numerator * f / total;
    return x < (a + 1) / (a + b + 2) ? evaluate_incomplete_beta(a, b, x, y)
                                     : 1 - evaluate_incomplete_beta(b, a, y, x);
}

double pl_get_t_critical(double tail, double degrees)
{
    constexpr int MAX_STEPS = 100;
    if (!(degrees > 0))
        return NAN;
    double log_peak = get_log_gamma_ratio(degrees / 2, 0.5) - log(M_PI * degrees) / 2, t = 1;
    /* The tail is convex, so Newton's method converges to the root from below. */
    for (int i = 0; i < MAX_STEPS; i++) {
        double density = exp(log_peak - (degrees + 1) / 2 * log1p(t * t / degrees));
        double step = (pl_get_f_tail(t * t, 1, degrees) - tail) / (2 * density);
        t += step;
        if (fabs(step) < 1e-9 * t)
            break;
    }
    return t;
}
