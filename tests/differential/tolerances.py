"""The documented accuracy, which every check applies."""

import math

# The accuracy that docs/accuracy.md specifies: 10 digits in the weights and the bias, an estimate
# of the digits that is at most one too high, and 6 digits in an MSE or a ridge score.
WEIGHT_TOLERANCE = 1e-10
MAX_DIGITS_OVERESTIMATE = 1
MSE_TOLERANCE = 1e-6
# The absolute tolerance of the square root of an MSE, in standard deviations of the target.
RMSE_FLOOR = 1e-11
# A summary may be two digits less accurate than a QR whose backward error is one unit roundoff.
SUMMARY_ERROR_FACTOR = 100


def is_mse_close(mse, expected_rmse, rmse_floor):
    tolerance = MSE_TOLERANCE / 2 * expected_rmse + rmse_floor
    return mse >= 0 and abs(math.sqrt(mse) - expected_rmse) <= tolerance
