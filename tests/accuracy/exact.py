"""Least squares in exact and 400-digit arithmetic, and the error norm of the guarantee."""

import math
from fractions import Fraction

import mpmath
import numpy as np

mpmath.mp.dps = 400

# A ridge this small selects the minimum-norm solution, and has no other effect.
VANISHING_RIDGE = mpmath.mpf(10) ** -160


def scale_to_integers(values):
    """Returns the values' numerators and their common denominator."""
    fractions = [Fraction(value) for value in values]
    denominator = max(value.denominator for value in fractions)
    return np.array([int(value * denominator) for value in fractions], dtype=object), denominator


class ExactSolution:
    """The solution for one target, with each double taken as exact."""

    def __init__(self, x, y, row_weights=None, ridge=0.0, bias=True, poly=1):
        columns = [
            [Fraction(float(value)) ** power for value in column]
            for column in np.asarray(x).T
            for power in range(1, poly + 1)
        ]
        m = len(columns)
        scaled = [scale_to_integers(column) for column in [*columns, y.tolist()]]
        weights, weight_denominator = scale_to_integers(
            [1] * len(y) if row_weights is None else row_weights.tolist()
        )
        total = mpmath.mpf(weights.sum()) / weight_denominator
        means = [
            mpmath.mpf(weights @ z) / (weight_denominator * d) / total * bias for z, d in scaled
        ]
        moments = mpmath.matrix(m + 1)
        for i, (left, left_denominator) in enumerate(scaled):
            weighted = weights * left
            for j, (right, right_denominator) in enumerate(scaled[: i + 1]):
                raw = mpmath.mpf(weighted @ right) / (
                    weight_denominator * left_denominator * right_denominator
                )
                moments[i, j] = moments[j, i] = raw - total * means[i] * means[j]

        a, b = moments[:m, :m], moments[:m, m]
        w = mpmath.lu_solve(a + mpmath.eye(m) * (ridge + VANISHING_RIDGE), b)
        self.weights = w
        self.bias = means[m] - mpmath.fdot(means[:m], w)
        self.mse = float((moments[m, m] - 2 * (w.T * b)[0] + (w.T * a * w)[0]) / total)
        self.means, self.moments, self.total = means, moments, total
        self.norms = [mpmath.sqrt(abs(moments[j, j])) for j in range(m + 1)]
        self.bias_scale = abs(means[m]) + sum(abs(w[j] * means[j]) for j in range(m))

    def compute_mse(self, model, output=0):
        """Returns the exact MSE of the model's weights and bias."""
        combination = mpmath.matrix([*(-model.weights[output]).tolist(), 1])
        mean = mpmath.fdot(self.means, combination) - float(model.bias[output])
        return float((combination.T * self.moments * combination)[0] / self.total + mean**2)

    def compute_weight_error(self, weights):
        def compute_scaled_norm(vector):
            return mpmath.norm([norm * v for norm, v in zip(self.norms, vector, strict=False)])

        differences = [
            float(actual) - expected for actual, expected in zip(weights, self.weights, strict=True)
        ]
        return float(
            compute_scaled_norm(differences)
            / max(compute_scaled_norm(self.weights), self.norms[-1])
        )

    def count_digits(self, model, output=0):
        """Returns the number of correct digits of one output's weights and bias."""
        bias_difference = abs(float(model.bias[output]) - self.bias)
        bias_error = (
            float(bias_difference / self.bias_scale) if self.bias_scale else float(bias_difference)
        )
        return -math.log10(max(self.compute_weight_error(model.weights[output]), bias_error, 1e-17))
