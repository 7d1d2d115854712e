"""Checks of the penalty, its grid and its cross-validation scores."""

import math

import numpy as np
from conditioning import MIN_RESOLVED_VALUE
from tolerances import (
    MSE_TOLERANCE,
    SUMMARY_ERROR_FACTOR,
    is_mse_close,
)

# Random perturbations that sample the sensitivity of a score.
PERTURBATION_COUNT = 4
# Adjacent penalties of the default grid bracket the minimum, where the score is flat.
GRID_SCORE_TOLERANCE = 0.05
# The reference looks for a lower score at this many penalties, spaced logarithmically from
# MIN_PROBE times the least squared column norm to the greatest, and at LIMIT_PROBE times the least,
# which represents the limit at ridge 0.
PROBE_COUNT = 5
MIN_PROBE = 1e-6
LIMIT_PROBE = 1e-16


def check_given_ridge(comparison):
    options, report = comparison.case.options, comparison.model.report
    if not comparison.case.criterion:
        ridge, expected = np.asarray(report["ridge"]), options.get("ridge", 0)
        comparison.require((ridge == expected).all(), "ridge", f"{ridge}, expected {expected}")
    elif "ridge_grid" in options:
        grid, expected = sorted(report["ridge_grid"]), options["ridge_grid"]
        comparison.require(grid == expected, "ridge_grid", f"{grid}, expected {expected}")


def measure_score_sensitivity(comparison, ridge, output, score):
    """How far the root of an exact score moves under the backward error of a QR factorization."""
    rng = np.random.default_rng(comparison.case.seed)
    sizes = SUMMARY_ERROR_FACTOR * comparison.column_roundings
    perturbed_scores = [
        comparison.problem.perturb(sizes, rng).compute_scores(comparison.case.criterion, ridge)
        for _ in range(PERTURBATION_COUNT)
    ]
    comparison.skips.add("ridge_scores: only as accurate as a backward-stable QR")
    return max(abs(math.sqrt(scores[output]) - math.sqrt(score)) for scores in perturbed_scores)


def pool_scores(case, scores):
    """A classifier's outputs, along the last axis, share the penalty of the least mean score."""
    scores = np.array(scores, dtype=float)
    if case.is_classifier:
        scores[...] = scores.mean(axis=-1, keepdims=True)
    return scores


def check_ridge_scores(comparison):
    case, report, conditioning = comparison.case, comparison.model.report, comparison.conditioning
    if not case.criterion:
        return
    grid, scores = np.asarray(report["ridge_grid"]), np.asarray(report["ridge_scores"])
    indices = {0, len(grid) - 1, case.seed % len(grid)}
    criteria = pool_scores(case, scores.T).T
    for output in comparison.outputs:
        chosen = np.flatnonzero(grid == comparison.get_ridge(output))
        criterion = criteria[output]
        comparison.require(
            len(chosen) and criterion[chosen[0]] <= criterion.min() * (1 + MSE_TOLERANCE),
            "chosen ridge",
            f"output {output}: {comparison.get_ridge(output):.3g}, "
            f"but the least score is at {grid[criterion.argmin()]:.3g}",
        )
        indices.update(chosen.tolist())
    has_exact_rank = conditioning.is_rank_clear and not case.unrounded_inputs
    for index in sorted(indices):
        ridge = float(grid[index])
        if not has_exact_rank and not conditioning.is_ridge_resolved(ridge):
            comparison.skips.add("ridge_scores: condition above 1e12 at some penalties")
            continue
        for output, expected in enumerate(comparison.problem.compute_scores(case.criterion, ridge)):
            weights = comparison.problem.solve(ridge, output)[0] if case.batches else None
            floor = comparison.compute_rmse_floor(output, weights)
            if not is_mse_close(scores[output, index], math.sqrt(expected), floor):
                floor += measure_score_sensitivity(comparison, ridge, output, expected)
            comparison.require(
                is_mse_close(scores[output, index], math.sqrt(expected), floor),
                f"ridge_scores {case.criterion}",
                f"output {output}, ridge {ridge:.3g} (index {index} of {len(grid)}): "
                f"{scores[output, index]:.9g}, expected {expected:.9g}",
            )


def check_default_grid(comparison):
    """No penalty scores more than GRID_SCORE_TOLERANCE below the chosen one."""
    case, problem, conditioning = comparison.case, comparison.problem, comparison.conditioning
    if not case.criterion or "ridge_grid" in case.options or not problem.norms.any():
        return
    squared_norms = problem.norms[problem.norms > 0] ** 2
    probes = np.geomspace(MIN_PROBE * squared_norms.min(), squared_norms.max(), PROBE_COUNT)
    probes *= 10 ** np.random.default_rng(case.seed).random()
    probes = [LIMIT_PROBE * float(squared_norms.min()), *probes.tolist()]
    if not conditioning.is_rank_clear or case.unrounded_inputs:
        probes = [ridge for ridge in probes if conditioning.is_ridge_resolved(ridge)]
    if case.unrounded_inputs:  # the grid must not fit a direction that is only rounding
        rounding = np.linalg.norm(problem.matrix - comparison.unrounded.matrix)
        probes = [ridge for ridge in probes if ridge > (MIN_RESOLVED_VALUE * rounding) ** 2]
    if not probes:
        comparison.skips.add("default grid: condition above 1e12 at every probe")
        return
    scores = pool_scores(case, [problem.compute_scores(case.criterion, ridge) for ridge in probes])
    for output in comparison.outputs:
        ridge, best = comparison.get_ridge(output), scores[:, output].argmin()
        chosen_score = pool_scores(case, problem.compute_scores(case.criterion, ridge))[output]
        limit = math.sqrt(scores[best, output] * (1 + GRID_SCORE_TOLERANCE))
        if conditioning.rank + case.has_bias == len(comparison.design.rows):
            limit += MIN_PROBE * problem.target_sds[output]  # no residual shows how low to go
        floor = comparison.compute_rmse_floor(output, comparison.model.weights[output])
        comparison.require(
            math.sqrt(chosen_score) <= limit + floor,
            "default grid",
            f"output {output}: ridge {ridge:.3g} scores {chosen_score:.6g}, "
            f"ridge {probes[best]:.3g} scores {scores[best, output]:.6g}",
        )
