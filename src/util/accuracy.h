/* The accuracy guarantee's thresholds. Errors are relative, in docs/accuracy.md's norm. */
#pragma once

#include "util/double_double.h"

/* The estimated error at which weights are accepted: ten digits, with a margin for underestimates.
 */
#define PL_WEIGHT_TOLERANCE 3e-11

/* The same for a sum of squared residuals: six digits. */
#define PL_LOSS_TOLERANCE 1e-7

/* An RMS residual below this many standard deviations of the target is not resolved. */
#define PL_MIN_RESIDUAL 1e-12

/* Where all means are 0, the bias's error is relative to this times the target's standard
 * deviation. */
#define PL_MIN_BIAS 1e-3

/* The typical relative error of a sum over many rows, or of a factorisation. */
#define PL_ROUNDING (8 * PL_ROUNDOFF)
