"""Compares a fitted model with the reference. To add a check, list it in CHECKS."""

import math
from functools import cached_property

import expansion
import fitting
import numpy as np
from conditioning import (
    ROUNDINGS_PER_VALUE,
    UNIT_ROUNDOFF,
    Conditioning,
    compute_power_rounding,
)
from prediction_checks import check_predictions
from reference import ExactProblem, LongDoubleProblem
from ridge_checks import check_default_grid, check_given_ridge, check_ridge_scores
from threadpoolctl import ThreadpoolController
from tolerances import (
    MAX_DIGITS_OVERESTIMATE,
    MSE_TOLERANCE,
    RMSE_FLOOR,
    SUMMARY_ERROR_FACTOR,
    WEIGHT_TOLERANCE,
    is_mse_close,
)

# The OpenBLAS of NumPy and SciPy, whose threads busy-wait and compete with those of purelin.
REFERENCE_BLAS = ThreadpoolController().select(prefix="libscipy_openblas")

# The least denominator of the bias's error, in standard deviations of the target.
BIAS_FLOOR = 1e-3
# Covers the terms that a first-order bound omits, for dependences that hold up to rounding.
HIGHER_ORDER_FACTOR = 2
# The backward error of a Householder QR and of its updates, in unit roundoffs for each column.
QR_ROUNDOFFS = 8
# Rounding a coefficient to a double changes it by one unit roundoff, and a solver's last
# operations on it by a few more.
COEFFICIENT_ROUNDOFFS = 4
# A few operations in double-double arithmetic.
DOUBLE_DOUBLE_ROUNDOFF = 16 * UNIT_ROUNDOFF**2
# Rounding that moves the predictions by less than this, in standard deviations of the target, adds
# under 1e-6 of its variance to the MSE.
MIN_HARM = 1e-3
# Above this, the documentation requires a model that doubles can hold, if that fits better.
MAX_HARM = 1e-2
# Leave-one-out may fail if 1 - h_ii is about 1e-12 or less, here with a margin of 100. A leverage
# of exactly 1 is not a reason, and the vanishing ridge gives it a complement below 1e-36.
UNRESOLVED_LEVERAGE_COMPLEMENTS = (1e-34, 1e-10)
# With more inputs than this, fewer rows, and a tiny ridge, a fit may fail. A ridge is tiny if the
# normal equations cannot give 10 digits: below 1e-6 of the sum of the squared column norms.
MAX_FALLBACK_INPUTS = 4096
TINY_RELATIVE_RIDGE = 1e-6


class Comparison:
    """A case, its reference and its model, with the outcome of the checks."""

    def __init__(self, case, directory):
        self.case, self.directory = case, directory
        self.design = expansion.expand_case(case)
        problem_type = LongDoubleProblem if case.shape == "mixed_precision" else ExactProblem
        self.problem = self.unrounded = problem_type(self.design, case.has_bias)
        if case.unrounded_inputs:
            unrounded_design = expansion.remove_rounding(case, self.design)
            self.unrounded = ExactProblem(unrounded_design, case.has_bias)
        self.conditioning = Conditioning(case, self.problem, self.unrounded.compute_rank())
        self.outputs = range(self.design.targets.shape[1])
        self.model = None
        self.failures = []  # (kind, message)
        self.skips = set()

    def require(self, condition, kind, message):
        if not condition:
            self.failures.append((kind, message))
        return condition

    def get_ridge(self, output):
        return float(self.model.report["ridge"][output])

    def get_exclusions(self, output):
        """Returns the indices of the inputs that must have weight 0."""
        return () if self.get_ridge(output) else self.redundant_powers + self.aliased_dummies

    @cached_property
    def aliased_dummies(self):
        """The level that replaces the bias, at every delay but the first."""
        if self.case.has_bias or self.case.is_penalized:
            return ()
        dummies = [index for index, term in enumerate(self.design.terms) if term.level is not None]
        return tuple(dummies[1 : len(self.case.encoding.get("delays", (0,)))])

    @cached_property
    def redundant_powers(self):
        """The powers that lower powers determine, unless those depend on other inputs too."""
        determined, terms = self.conditioning.determined, self.design.terms
        groups = {}
        for index in np.flatnonzero(self.problem.norms > 0).tolist():
            groups.setdefault((terms[index].column, terms[index].delay), []).append(index)
        redundant = []
        for group in map(np.array, groups.values()):
            if determined[group].any():
                other_rank = self.unrounded.compute_rank(tuple(group.tolist()))
                if other_rank + np.sum(~determined[group]) == self.conditioning.rank:
                    redundant += group[determined[group]].tolist()
        return tuple(sorted(redundant))

    @cached_property
    def avoids_cancellation(self):
        """Whether the model says that doubles cannot hold the exact solution."""
        return any("cancel" in note for note in self.model.report.get("notes", []))

    def is_resolved(self, output):
        return self.conditioning.is_ridge_resolved(self.get_ridge(output))

    def get_weight_reference(self, output):
        return self.problem if self.get_ridge(output) else self.unrounded

    @cached_property
    def solutions(self):
        """(weights, bias, rmse) of the reference for each output."""
        return [
            self.get_weight_reference(output).solve(
                self.get_ridge(output), output, self.get_exclusions(output)
            )
            for output in self.outputs
        ]

    @cached_property
    def model_rmses(self):
        return compute_model_rmses(self.problem, self.model)

    @cached_property
    def complete_rows(self):
        """The mask of the rows that the model can predict, when it gets them in one batch."""
        factors = expansion.list_levels(self.case, self.design.rows)
        return expansion.find_complete_rows(self.case, None, factors)

    @cached_property
    def column_roundings(self):
        """The norm by which one rounding changes each column of A in a summary."""
        problem = self.problem
        return UNIT_ROUNDOFF * problem.norms + compute_power_rounding(problem) * (problem.norms > 0)

    def compute_rmse_floor(self, output, weights):
        floor = RMSE_FLOOR * self.problem.target_sds[output]
        if self.case.batches:
            backward_error = QR_ROUNDOFFS * self.column_roundings @ np.abs(weights)
            floor += backward_error / math.sqrt(self.problem.weight_sum)
        return floor


def compute_model_rmses(problem, model):
    return [
        problem.compute_rmse(weights, bias, output)
        for output, (weights, bias) in enumerate(zip(model.weights, model.bias, strict=True))
    ]


def is_error_permitted(comparison, error):
    case, problem = comparison.case, comparison.problem
    if case.criterion == "loo" and "leverage" in str(error):
        lower, upper = UNRESOLVED_LEVERAGE_COMPLEMENTS
        complements = problem.compute_leverage_complements(0)
        # With a ridge, the complement of a heavy row is about the ratio of the row weights.
        row_weights = comparison.design.row_weights
        has_heavy_row = np.median(row_weights) < upper * row_weights.max()
        return has_heavy_row or ((lower < complements) & (complements < upper)).any()
    if len(problem.norms) > MAX_FALLBACK_INPUTS and "ridge" in str(error):
        max_ridge = TINY_RELATIVE_RIDGE * problem.norms @ problem.norms
        return 0 < case.options.get("ridge", 0) < max_ridge
    return False


def check_schema(comparison):
    """Returns whether the model has the expected inputs and outputs, as the other checks assume."""
    design, model = comparison.design, comparison.model
    names, expected = list(model.report["inputs"]), [term.name for term in design.terms]
    classes = None if model.classes is None else model.classes.tolist()
    return comparison.require(
        names == expected, "inputs", f"{names}, expected {expected}"
    ) and comparison.require(
        classes == design.classes, "classes", f"{classes}, expected {design.classes}"
    )


def check_rank(comparison):
    rank, expected = comparison.model.report["rank"], comparison.conditioning.rank
    if comparison.conditioning.is_rank_clear:
        comparison.require(rank == expected, "rank", f"{rank}, expected {expected}")
    else:
        comparison.skips.add("rank: near the threshold")


def measure_errors(comparison, output):
    """Returns the errors of the weights and of the bias, and the denominator of each."""
    problem, model = comparison.problem, comparison.model
    weights, bias, _ = comparison.solutions[output]
    weight_scale = max(np.linalg.norm(problem.norms * weights), problem.target_norms[output])
    bias_scale = max(
        abs(problem.target_means[output]) + np.abs(weights * problem.means).sum(),
        BIAS_FLOOR * problem.target_sds[output],
    )
    weight_error = np.linalg.norm(problem.norms * (model.weights[output] - weights)) / weight_scale
    return weight_error, abs(model.bias[output] - bias) / bias_scale, weight_scale, bias_scale


def bound_perturbation_errors(comparison, output):
    """Bounds |D dw| and |db| from the rounding of dependent inputs and from a summary's QR."""
    problem, reference = comparison.problem, comparison.get_weight_reference(output)
    perturbations = HIGHER_ORDER_FACTOR * np.linalg.norm(problem.matrix - reference.matrix, axis=0)
    perturbations += DOUBLE_DOUBLE_ROUNDOFF * problem.norms  # the limit of refinement
    target_perturbation = 0.0
    if comparison.case.batches:
        perturbations += SUMMARY_ERROR_FACTOR * comparison.column_roundings
        target_perturbation = SUMMARY_ERROR_FACTOR * UNIT_ROUNDOFF * problem.target_norms[output]
    if comparison.case.shape == "mixed_precision":  # well-conditioned, and never a summary
        return 0.0, 0.0
    ridge, excluded = comparison.get_ridge(output), comparison.get_exclusions(output)
    bound = reference.bound_weight_change(
        ridge, output, excluded, perturbations, target_perturbation
    )
    varying = problem.norms > 0
    mean_change = np.abs(problem.means - reference.means) @ np.abs(comparison.solutions[output][0])
    leverage = np.linalg.norm(problem.means[varying] / problem.norms[varying])
    return bound, bound * leverage + HIGHER_ORDER_FACTOR * mean_change


def check_weights(comparison):
    for output in comparison.outputs:
        weights = comparison.model.weights[output]
        must_be_zero = comparison.problem.norms == 0
        if comparison.is_resolved(output) and not comparison.avoids_cancellation:
            must_be_zero[list(comparison.get_exclusions(output))] = True
        comparison.require(
            not weights[must_be_zero].any(),
            "zero weights",
            f"inputs {np.flatnonzero(must_be_zero)} have weights {weights[must_be_zero].tolist()}",
        )
        if not comparison.is_resolved(output):
            comparison.skips.add("weights: near the rank threshold, or condition above 1e12")
            continue
        if comparison.avoids_cancellation:
            continue
        weight_error, bias_error, weight_scale, bias_scale = measure_errors(comparison, output)
        if weight_error <= WEIGHT_TOLERANCE and bias_error <= WEIGHT_TOLERANCE:
            continue
        weight_bound, bias_bound = bound_perturbation_errors(comparison, output)
        for kind, error, bound in [
            ("weights", weight_error, weight_bound / weight_scale),
            ("bias", bias_error, bias_bound / bias_scale),
        ]:
            assert math.isfinite(bound), f"the bound on the error of the {kind} is {bound}"
            tolerance = max(WEIGHT_TOLERANCE, bound)
            message = f"output {output}: error {error:.2e}, tolerance {tolerance:.2e}"
            if not comparison.require(error <= tolerance, kind, message):
                break


def is_ill_posed(comparison, output):
    """Whether a change below the working precision could move the weights past their tolerance.

    purelin takes entries of a null vector that are within its noise to be 0, and its estimate of
    the digits assumes that they are. Beside far smaller inputs, such entries decide the least norm.
    """
    if comparison.conditioning.rank == len(comparison.problem.norms):
        return False
    if comparison.case.shape == "very_wide":  # the bound needs an exact m by m inverse: hours
        return False
    weight_scale = measure_errors(comparison, output)[2]
    bound = bound_perturbation_errors(comparison, output)[0] / weight_scale
    return bound > (1 if comparison.case.batches else WEIGHT_TOLERANCE)


def check_digits(comparison):
    report = comparison.model.report
    for output in comparison.outputs:
        # Without a penalty, the digits refer to the data as given, at the reported rank.
        # A summary takes a dependence within its noise to be exact, with a penalty too.
        ridge, case = comparison.get_ridge(output), comparison.case
        has_other_rank = report["rank"] != comparison.conditioning.rank
        is_ambiguous = has_other_rank or case.unrounded_inputs
        is_ambiguous = is_ambiguous or not comparison.conditioning.are_powers_resolved()
        if is_ambiguous and (case.batches or not ridge):
            comparison.skips.add("digits: no exact solution at the reported rank")
            continue
        error = max(*measure_errors(comparison, output)[:2], UNIT_ROUNDOFF)
        digits = max(-math.log10(error), 0)
        if report["digits"] > digits + MAX_DIGITS_OVERESTIMATE and is_ill_posed(comparison, output):
            comparison.skips.add("digits: they depend on a dependence being exact")
            continue
        comparison.require(
            report["digits"] <= digits + MAX_DIGITS_OVERESTIMATE,
            "digits",
            f"output {output}: reported {report['digits']:.1f}, actual {digits:.1f}",
        )


def compare_mse(comparison, kind, result, problem, rmses):
    for output, rmse in enumerate(rmses):
        floor = comparison.compute_rmse_floor(output, comparison.model.weights[output])
        mse, r2 = float(result["mse"][output]), float(result["r2"][output])
        message = f"output {output}: {mse:.9g}, expected {rmse**2:.9g}"
        if not comparison.require(is_mse_close(mse, rmse, floor), kind, message):
            continue
        variance = problem.target_sds[output] ** 2
        expected = 1 - rmse**2 / variance
        # The tolerance of the MSE, and the rounding of the subtraction from 1.
        tolerance = (MSE_TOLERANCE * rmse**2 + floor * (2 * rmse + floor)) / variance
        # score subtracts the target's squared mean from its mean square, in double-double.
        offset = problem.target_means[output] ** 2 / variance
        tolerance += DOUBLE_DOUBLE_ROUNDOFF * offset * (1 - expected) * (kind == "score")
        comparison.require(
            abs(r2 - expected) <= tolerance + 2 * UNIT_ROUNDOFF,
            f"{kind} r2",
            f"output {output}: {r2:.17g}, expected {expected:.17g}",
        )


def check_mse(comparison):
    report = comparison.model.report
    compare_mse(comparison, "mse", report, comparison.problem, comparison.model_rmses)


def check_score(comparison):
    case, design, model = comparison.case, comparison.design, comparison.model
    problem, rmses = comparison.problem, comparison.model_rmses
    rows = expansion.select_rows(case, comparison.complete_rows)
    if not np.array_equal(rows, design.rows):  # delays now cross the boundaries of the batches
        if case.is_classifier and set(case.targets[rows]) != set(design.classes):
            comparison.skips.add("score: a class occurs only at the boundary of a batch")
            return
        design = expansion.build_design(case, design.terms, design.classes, rows)
        problem = ExactProblem(design, case.has_bias)
        rmses = compute_model_rmses(problem, model)
    result = model.score(
        fitting.build_inputs(case),
        fitting.build_targets(case),
        row_weights=case.row_weights,
        missing=case.encoding.get("missing"),
        threads=case.options["threads"],
    )
    compare_mse(comparison, "score", result, problem, rmses)


def compute_unweighted_scale(comparison, output):
    """The target's standard deviation, at least its unweighted one, which no row weight shrinks."""
    return max(comparison.problem.target_sds[output], comparison.design.targets[:, output].std())


def check_objective(comparison):
    """The objective is that of the exact solution or, if that is unresolved, of a reduced model."""
    problem, conditioning = comparison.problem, comparison.conditioning
    root_weight_sum = math.sqrt(problem.weight_sum)
    for output in comparison.outputs:
        ridge = comparison.get_ridge(output)
        if comparison.is_resolved(output) and comparison.get_weight_reference(output) is problem:
            kind, tolerance = "objective", 0.0
            weights, bias, rmse = comparison.solutions[output]
        else:
            excluded = conditioning.list_reduced_model_exclusions()
            weights, bias, rmse = problem.solve(ridge, output, excluded)
            # Discarding null directions changes each column by up to its threshold.
            kind = "reduced model"
            tolerance = conditioning.thresholds @ np.abs(weights) / root_weight_sum
            # A summary cannot be refined, so its backward error also acts on the model's weights.
            # The rank rule keeps only directions that exceed their rounding ROUNDINGS_PER_VALUE
            # times, which limits that effect to this fraction of the target's standard deviation.
            tolerance += min(
                comparison.compute_rmse_floor(output, comparison.model.weights[output]),
                problem.target_sds[output] / ROUNDINGS_PER_VALUE,
            )
            # The exact solution's terms may cancel more than the reduced model's.
            model_terms = problem.uncentered_norms @ np.abs(comparison.model.weights[output])
            tolerance += min(
                COEFFICIENT_ROUNDOFFS * UNIT_ROUNDOFF * model_terms / root_weight_sum,
                MAX_HARM * compute_unweighted_scale(comparison, output),
            )
        term_sizes = abs(bias) + problem.uncentered_norms @ np.abs(weights) / root_weight_sum
        tolerance += COEFFICIENT_ROUNDOFFS * UNIT_ROUNDOFF * term_sizes
        tolerance += comparison.compute_rmse_floor(output, weights)
        penalty_scale = math.sqrt(ridge) / root_weight_sum
        expected = math.hypot(rmse, penalty_scale * np.linalg.norm(weights))
        actual = math.hypot(
            comparison.model_rmses[output],
            penalty_scale * np.linalg.norm(comparison.model.weights[output]),
        )
        tolerance += MSE_TOLERANCE / 2 * expected
        comparison.require(
            actual <= expected + tolerance,
            kind,
            f"output {output}: root mean objective {actual:.9g}, "
            f"reference {expected:.9g}, tolerance {tolerance:.2e}",
        )


def check_cancellation(comparison):
    """A model may leave the exact solution only where rounding that to doubles does harm."""
    if not comparison.avoids_cancellation:
        return
    comparison.skips.add("weights: doubles cannot hold the exact solution")
    problem, model = comparison.problem, comparison.model
    harm = max(
        UNIT_ROUNDOFF * problem.uncentered_norms @ np.abs(weights) / problem.target_norms[output]
        for output, (weights, _, _) in enumerate(comparison.solutions)
    )
    is_resolved = all(map(comparison.is_resolved, comparison.outputs))
    comparison.require(
        harm > MIN_HARM or not is_resolved or comparison.case.batches,
        "cancellation",
        f"only {harm:.1e}",
    )
    comparison.require(model.report["digits"] == 0, "cancellation", "digits must be 0")


CHECKS = [
    check_rank,
    check_given_ridge,
    check_weights,
    check_digits,
    check_mse,
    check_score,
    check_objective,
    check_cancellation,
    check_ridge_scores,
    check_default_grid,
    check_predictions,
]


@REFERENCE_BLAS.wrap(limits=1)
def compare_case(case, directory):
    """Fits the case, runs every check, and returns the Comparison. Files go in `directory`."""
    comparison = Comparison(case, directory)
    try:
        comparison.model = fitting.fit_case(case, directory)
    except (ValueError, np.linalg.LinAlgError) as error:
        if comparison.require(is_error_permitted(comparison, error), "fit error", str(error)):
            comparison.skips.add("all checks: a documented error")
        return comparison
    if check_schema(comparison):
        for check in CHECKS:
            check(comparison)
    return comparison
