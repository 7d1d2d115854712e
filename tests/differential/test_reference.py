"""Tests of the reference itself, against known answers and against the definitions."""

from dataclasses import replace

import numpy as np
import pytest
from expansion import Design, Term
from reference import ExactProblem, LongDoubleProblem

# The reference rounds its results to doubles, and these tests add a few dozen of them.
TOLERANCE = {"rtol": 1e-14, "atol": 0}


def build_plain_design(x, y, row_weights):
    x, y = np.array(x, dtype=float), np.array(y, dtype=float)
    terms = [Term(f"c{index + 1}", 0) for index in range(x.shape[1])]
    return Design(terms, None, np.arange(len(x)), x, y[:, None], np.array(row_weights, dtype=float))


def draw_design(row_count, input_count):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, input_count)) + 5
    return build_plain_design(x, rng.standard_normal(row_count), rng.uniform(1, 5, row_count))


@pytest.mark.parametrize(
    ("x", "y", "row_weights", "ridge", "expected", "rank"),
    [
        ([[0], [1], [2]], [0, 0, 3], [1, 1, 2], 0, [18 / 11, -6 / 11], 1),
        ([[0], [1], [2]], [1, 1, 4], [1, 1, 2], 1, [6 / 5, 1], 1),
        ([[0, 0], [1, 2], [2, 4]], [1, 6, 11], [1, 1, 1], 0, [1, 2, 1], 1),
        ([[1, 0, 0], [0, 1, 0]], [1, 3], [1, 1], 0, [-1, 1, 0, 2], 1),
    ],
)
def test_solution_matches_known_answer(x, y, row_weights, ridge, expected, rank):
    problem = ExactProblem(build_plain_design(x, y, row_weights), has_bias=True)
    weights, bias, _ = problem.solve(ridge, 0)
    np.testing.assert_allclose([*weights, bias], expected, **TOLERANCE)
    assert problem.compute_rank() == rank


@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("input_count", [3, 12])
def test_leave_one_out_score_equals_refitting(input_count, has_bias):
    design, ridge = draw_design(8, input_count), 0.5
    squared_residuals = []
    for row in design.rows:
        subsets = [
            replace(
                design,
                bases=design.bases[mask],
                targets=design.targets[mask],
                row_weights=design.row_weights[mask],
            )
            for mask in (design.rows != row, design.rows == row)
        ]
        weights, bias, _ = ExactProblem(subsets[0], has_bias).solve(ridge, 0)
        squared_residuals.append(ExactProblem(subsets[1], True).compute_rmse(weights, bias, 0) ** 2)
    expected = np.average(squared_residuals, weights=design.row_weights)
    scores = ExactProblem(design, has_bias).compute_scores("loo", ridge)
    np.testing.assert_allclose(scores, [expected], **TOLERANCE)


@pytest.mark.parametrize("has_bias", [True, False])
def test_long_double_solution_matches_exact_solution(has_bias):
    design = draw_design(60, 5)
    actual, expected = (
        np.hstack(problem_type(design, has_bias).solve(0.5, 0))
        for problem_type in (LongDoubleProblem, ExactProblem)
    )
    np.testing.assert_allclose(actual, expected, **TOLERANCE)
