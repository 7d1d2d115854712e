#pragma once

/* P(F > f) with these degrees of freedom. With 1 and d, and f = t^2, it is Student's P(|T| > t). */
double pl_get_f_tail(double f, double numerator, double denominator);

/* The t with P(|T| > t) = tail. */
double pl_get_t_critical(double tail, double degrees);
