"""purelin's Python package and the estimators that it is compared with, behind one signature."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import purelin
from problems import GUARANTEED_DIGITS, Problem, Solution

try:
    import sklearnex.linear_model as onedal
except ImportError:
    onedal = None

PACKAGES = ("numpy", "scipy", "scikit-learn", "scikit-learn-intelex")


def get_solution(model: Any) -> Solution:
    return Solution(model.weights, model.bias, model.report["ridge"], model.report["solver"])


def fit(problem: Problem, **options: Any) -> Any:
    return purelin.fit(
        problem.x, problem.y, row_weights=problem.row_weights, bias=problem.bias, **options
    )


def add(problem: Problem, batch: int, **options: Any) -> Any:
    summary, x, y, weights = purelin.Summary(), problem.x, problem.y, problem.row_weights
    for first in range(0, len(x), batch):
        rows = slice(first, first + batch)
        summary.add(
            x[rows], y[rows], row_weights=None if weights is None else weights[rows], **options
        )
    return summary.solve(**options)


def get_estimator_solution(estimator: Any) -> Solution:
    weights = np.atleast_2d(estimator.coef_)
    return Solution(weights, estimator.intercept_, getattr(estimator, "alpha_", 0.0))


def fit_estimator(estimator: Any, problem: Problem) -> Solution:
    """Fits anything with scikit-learn's interface."""
    y = problem.y[:, 0] if problem.y.shape[1] == 1 else problem.y
    return get_estimator_solution(estimator.fit(problem.x, y, sample_weight=problem.row_weights))


def partial_fit_estimator(estimator: Any, problem: Problem, batch: int) -> Solution:
    for first in range(0, len(problem.x), batch):
        estimator.partial_fit(problem.x[first : first + batch], problem.y[first : first + batch])
    return get_estimator_solution(estimator)


@dataclass
class Result:
    name: str
    seconds: float
    digits: float

    def as_accurate_as(self, ours: "Result") -> bool:
        return self.digits >= min(ours.digits, GUARANTEED_DIGITS)


def select_fastest_accurate(peers: list[Result], ours: Result) -> Result:
    """The fastest peer of equal accuracy; where there is none, the most accurate."""
    equal = [peer for peer in peers if peer.as_accurate_as(ours)]
    return min(equal or [max(peers, key=lambda peer: peer.digits)], key=lambda peer: peer.seconds)
