"""Reference solutions of min sum_i s_i (y_i - w x_i - b)^2 + ridge |w|^2.

A is the expanded inputs and B the outputs, centred if there is a bias, with row i multiplied by
sqrt(s_i). Results are rounded to doubles only when they are returned.
"""

import copy
import math

import numpy as np
import scipy.linalg
from flint import arb, arb_mat, ctx

# A ridge of 2^-200 times the least squared column norm selects the least-norm solution. It changes
# the weights by 2^-200 cond^2, which is below 1e-36 up to a condition number of 1e12.
VANISHING_RIDGE_BITS = 200
# The pseudoinverse divides by that ridge twice, and 240 bits remain. Differences of scale between
# columns enter it up to the sixth power.
BASE_PRECISION_BITS = 2 * VANISHING_RIDGE_BITS + 240
PRECISION_BITS_PER_SCALE_BIT = 6
# Each refinement step gains 16 - log10(cond^2) digits, and LongDoubleProblem has cond < 1000.
REFINEMENT_STEPS = 3

convert_to_arb = np.frompyfunc(arb, 1, 1)


def convert_to_matrix(array):
    return arb_mat(*array.shape, array.ravel().tolist())


def convert_to_array(matrix):
    return np.array(matrix.entries(), dtype=object).reshape(matrix.nrows(), matrix.ncols())


def expand_powers(bases, terms):
    """Returns the expanded inputs as arb values. The working precision holds them exactly."""
    values = convert_to_arb(bases)
    for index, term in enumerate(terms):
        if term.power > 1:
            values[:, index] **= term.power
    return values


def evaluate_outputs(bases, terms, weights, bias):
    """Returns the exact outputs [n, k], rounded to doubles."""
    products = convert_to_matrix(expand_powers(bases, terms)) * convert_to_matrix(weights.T)
    return (convert_to_array(products) + convert_to_arb(bias)).astype(float)


def choose_precision(design):
    powers = np.array([term.power for term in design.terms])
    sizes, ranges = np.abs(design.bases).max(axis=0), np.ptp(design.bases, axis=0)
    varying = ranges > 0
    high_bits = powers[sizes > 0] * np.log2(sizes[sizes > 0])
    low_bits = (powers[varying] - 1) * np.log2(sizes[varying]) + np.log2(ranges[varying])
    scale_bits = np.ptp([0, *high_bits, *low_bits]) + math.log2(design.row_weights.max() + 1) / 2
    return BASE_PRECISION_BITS + PRECISION_BITS_PER_SCALE_BIT * math.ceil(scale_bits)


class Problem:
    """The quantities in doubles that the tolerances need."""

    def __init__(self, design, has_bias, centered, means):
        input_count = len(design.terms)
        self.design, self.has_bias = design, has_bias
        self.weight_sum = math.fsum(design.row_weights)
        self.matrix = centered[:, :input_count]
        self.norms, self.target_norms = np.split(np.linalg.norm(centered, axis=0), [input_count])
        self.means, self.target_means = np.split(means, [input_count])
        self.target_sds = self.target_norms / math.sqrt(self.weight_sum)
        self.uncentered_norms = np.hypot(self.norms, self.means * math.sqrt(self.weight_sum))


class ExactProblem(Problem):
    """Works in at least 640 bits, in the space of the inputs or of the rows, if that is smaller."""

    def __init__(self, design, has_bias):
        ctx.prec = self.precision = choose_precision(design)
        input_count = len(design.terms)
        values = np.hstack(
            [expand_powers(design.bases, design.terms), convert_to_arb(design.targets)]
        )
        self.row_weights = convert_to_arb(design.row_weights)
        self.exact_weight_sum = self.row_weights.sum()
        self.exact_means = np.full(values.shape[1], arb(0))
        if has_bias:
            origin = values[0]  # subtracting it first makes constant columns exactly zero
            values = values - origin
            shift = self.row_weights @ values / self.exact_weight_sum
            values, self.exact_means = values - shift, origin + shift
        if (design.row_weights != 1).any():
            values = values * np.array([[weight.sqrt()] for weight in self.row_weights])
        super().__init__(design, has_bias, values.astype(float), self.exact_means.astype(float))
        self.a_array = values[:, :input_count]
        self.a = convert_to_matrix(self.a_array)
        self.b = convert_to_matrix(values[:, input_count:])
        self.is_wide = input_count > len(values)
        least_norm = self.norms[self.norms > 0].min() if self.norms.any() else 1.0
        self.vanishing_ridge = arb(least_norm) ** 2 / 2**VANISHING_RIDGE_BITS
        self.systems, self.inverses = {}, {}

    def perturb(self, norms, rng):
        """Returns a copy whose column j of A has changed by a random vector of norm norms[j]."""
        ctx.prec = self.precision
        changes = convert_to_arb(rng.standard_normal(self.matrix.shape))
        if self.has_bias:
            roots = np.array([weight.sqrt() for weight in self.row_weights])
            changes -= np.outer(roots, roots @ changes / self.exact_weight_sum)
        other = copy.copy(self)
        factors = norms / np.linalg.norm(changes.astype(float), axis=0)
        other.a_array = self.a_array + changes * convert_to_arb(factors)
        other.a, other.systems, other.inverses = convert_to_matrix(other.a_array), {}, {}
        return other

    def get_system(self, excluded=()):
        """Returns A with the `excluded` columns zeroed, and its Gram matrix A'A or AA'."""
        ctx.prec = self.precision
        if excluded not in self.systems:
            a = self.a
            if excluded:
                array = self.a_array.copy()
                array[:, list(excluded)] = arb(0)
                a = convert_to_matrix(array)
            self.systems[excluded] = a, a * a.transpose() if self.is_wide else a.transpose() * a
        return self.systems[excluded]

    def invert_shifted(self, gram, ridge):
        identity = arb_mat(gram.nrows(), gram.nrows(), 1)
        shifted = gram + identity * (arb(ridge) if ridge else self.vanishing_ridge)
        return shifted.solve(identity, algorithm="approx")

    def get_inverse(self, ridge, excluded=()):
        """Returns the inverse of the Gram matrix plus the ridge."""
        gram = self.get_system(excluded)[1]
        if (ridge, excluded) not in self.inverses:
            self.inverses[ridge, excluded] = self.invert_shifted(gram, ridge)
        return self.inverses[ridge, excluded]

    def solve_weights(self, ridge, excluded=()):
        transposed = self.get_system(excluded)[0].transpose()
        inverse = self.get_inverse(ridge, excluded)
        return transposed * (inverse * self.b) if self.is_wide else inverse * (transposed * self.b)

    def solve(self, ridge, output, excluded=()):
        """Returns the weights, the bias and the root mean square residual of one output."""
        all_weights = self.solve_weights(ridge, excluded)
        weights = np.array([all_weights[j, output] for j in range(len(self.norms))])
        bias = self.exact_means[len(weights) + output] - self.exact_means[: len(weights)] @ weights
        return weights.astype(float), float(bias), self.compute_rmse(weights, bias, output)

    def compute_rmse(self, weights, bias, output):
        ctx.prec = self.precision
        weights = convert_to_arb(weights)
        selector = arb_mat([[int(index == output)] for index in range(self.b.ncols())])
        residuals = self.b * selector - self.a * convert_to_matrix(weights[:, None])
        means = self.exact_means
        mean_residual = means[len(weights) + output] - means[: len(weights)] @ weights - arb(bias)
        squares = (residuals.transpose() * residuals)[0, 0]
        return math.sqrt(float(squares / self.exact_weight_sum + mean_residual * mean_residual))

    def compute_hat_trace(self, ridge, excluded=()):
        inverse = self.get_inverse(ridge, excluded)
        return inverse.nrows() - inverse.trace() * (arb(ridge) if ridge else self.vanishing_ridge)

    def compute_rank(self, excluded=()):
        return round(float(self.compute_hat_trace(0, excluded)))

    def compute_leverage_complements(self, ridge):
        """Returns 1 - h_ii for each row."""
        inverse = self.get_inverse(ridge)
        product = inverse * self.a if self.is_wide else self.a * inverse
        leverages = (convert_to_array(product) * self.a_array).sum(axis=1)
        if self.has_bias:
            leverages += self.row_weights / self.exact_weight_sum
        return (1 - leverages).astype(float)

    def compute_scores(self, criterion, ridge):
        """Returns the score of each output. The residual without row i is r_i / (1 - h_ii)."""
        weights = self.solve_weights(ridge)
        residuals = self.b - self.a * weights
        if criterion == "loo":
            complements = self.compute_leverage_complements(ridge)
            held_out = convert_to_array(residuals).astype(float) / complements[:, None]
            return (held_out**2).sum(axis=0) / self.weight_sum
        row_count = residuals.nrows()
        freedom = row_count - int(self.has_bias) - self.compute_hat_trace(ridge)
        squares = convert_to_array(residuals.transpose() * residuals).diagonal().astype(float)
        return squares / self.weight_sum * float(row_count / freedom) ** 2

    def bound_weight_change(self, ridge, output, excluded, perturbations, target_perturbation):
        """Bounds |D dw| to first order, if column j of A changes by perturbations[j] in norm.

        With H the inverse of A'A + ridge, dw = H A' (db - dA w) + H dA' r. At ridge 0 and constant
        rank, H is the pseudoinverse and dw gains (I - H A'A) dA' A H w (Wedin's expansion).
        """
        a = self.get_system(excluded)[0]
        gram = a.transpose() * a
        inverse = self.invert_shifted(gram, ridge)
        sandwich = inverse * gram * inverse
        weights = self.solve_weights(ridge, excluded).transpose().tolist()[output]
        rmse = self.solve(ridge, output, excluded)[2]

        def compute_scaled_norm(matrix):
            entries = convert_to_array(matrix) * norms[:, None] * convert_to_arb(perturbations)
            return np.linalg.norm(entries.astype(float), axis=0).sum()

        norms = convert_to_arb(self.norms)
        scaled_trace = float(convert_to_array(sandwich).diagonal() @ (norms * norms))
        weight_sizes = np.abs(np.array(weights).astype(float))
        bound = math.sqrt(abs(scaled_trace)) * (target_perturbation + perturbations @ weight_sizes)
        residual_norm = rmse * math.sqrt(self.weight_sum)
        bound += compute_scaled_norm(inverse if ridge else sandwich) * residual_norm
        if not ridge:
            row = arb_mat([weights])
            dual_norm = abs((row * sandwich * row.transpose())[0, 0].mid()).sqrt()
            bound += compute_scaled_norm(inverse * (self.vanishing_ridge * dual_norm))
        return bound


class LongDoubleProblem(Problem):
    """For large, well-conditioned, full-rank data: Cholesky, refined in long double."""

    def __init__(self, design, has_bias):
        assert np.finfo(np.longdouble).nmant >= 63, "long double has fewer than 64 bits"
        input_count = len(design.terms)
        values = np.hstack([design.bases, design.targets]).astype(np.longdouble)
        row_weights = design.row_weights.astype(np.longdouble)
        self.long_means = np.zeros(values.shape[1], dtype=np.longdouble)
        self.mean_corrections = self.long_means.copy()
        if has_bias:
            for shift in (self.long_means, self.mean_corrections):
                shift += row_weights @ values / row_weights.sum()
                values -= shift
        values *= np.sqrt(row_weights)[:, None]
        super().__init__(design, has_bias, values.astype(float), self.long_means.astype(float))
        self.a, self.b = values[:, :input_count], values[:, input_count:]
        self.gram = self.matrix.T @ self.matrix

    def compute_mean_residual(self, weights, bias, output):
        coefficients = np.concatenate([-weights, np.arange(self.b.shape[1]) == output])
        return (self.long_means @ coefficients - bias) + self.mean_corrections @ coefficients

    def solve(self, ridge, output, excluded=()):
        assert not excluded, f"LongDoubleProblem cannot exclude columns {excluded}"
        factor = scipy.linalg.cho_factor(self.gram + ridge * np.eye(len(self.gram)))
        weights = np.zeros(len(self.gram), dtype=np.longdouble)
        for _ in range(REFINEMENT_STEPS):
            gradient = (self.b[:, output] - self.a @ weights) @ self.a - ridge * weights
            weights += scipy.linalg.cho_solve(factor, gradient.astype(float))
        bias = self.compute_mean_residual(weights, 0, output)
        return weights.astype(float), float(bias), self.compute_rmse(weights, bias, output)

    def compute_rmse(self, weights, bias, output):
        residuals = self.b[:, output] - self.a @ weights
        mean_residual = self.compute_mean_residual(weights, bias, output)
        return math.sqrt(residuals @ residuals / self.weight_sum + mean_residual**2)

    def compute_rank(self):
        return int(np.linalg.matrix_rank(self.gram, hermitian=True))
