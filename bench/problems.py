"""Least-squares problems to time, and the correct digits of a solution to one."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg

# What purelin guarantees. A peer with this many digits, or with purelin's, is equally accurate.
GUARANTEED_DIGITS = 10
# A correction this small leaves an error far smaller still.
CONVERGED = 1e-13


@dataclass
class Solution:
    weights: np.ndarray  # [k, m]
    bias: np.ndarray  # [k]
    ridge: np.ndarray | float = 0.0  # the penalty of each output
    method: str = ""
    tests: tuple[np.ndarray, ...] = ()  # p-values and intervals, where they were asked for


@dataclass
class Problem:
    x: np.ndarray  # [n, m]
    y: np.ndarray  # [n, k]
    row_weights: np.ndarray | None = None
    bias: bool = True

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.x), self.x.shape[1], self.y.shape[1]

    @property
    def wide(self) -> bool:
        """Whether the unknowns outnumber the rows."""
        return self.x.shape[1] + self.bias > len(self.x)

    @property
    def unweighted(self) -> bool:
        """Whether every row weight is 1."""
        return self.row_weights is None


def layer(m: int, k: int) -> np.ndarray:
    """Weights [k, m] that give targets of about the inputs' own size."""
    return np.random.default_rng([m, k]).standard_normal((k, m)) / math.sqrt(m)


class Pool:
    """Numbers uniform in [-0.5, 0.5), drawn once. Inputs of every shape are views of them."""

    def __init__(self, size: float) -> None:
        self.numbers = np.random.default_rng(0).random(int(size) // 8)
        self.numbers -= 0.5

    def inputs(self, n: int, m: int, layout: str = "C") -> np.ndarray:
        """In C or F order, or `strided`: every second column of a C array."""
        if layout == "strided":
            return self.numbers[: 2 * n * m].reshape(n, 2 * m)[:, ::2]
        numbers = self.numbers[: n * m]
        return numbers.reshape(n, m) if layout == "C" else numbers.reshape(m, n).T

    def problem(self, x: np.ndarray, k: int = 1, bias: bool = True) -> Problem:
        """Targets that are a linear function of x, plus noise of as much variance."""
        y = np.ascontiguousarray(x @ layer(x.shape[1], k).T)
        y += self.numbers[::-1][: y.size].reshape(y.shape)
        y += bias
        return Problem(x, y, bias=bias)


class Reference:
    """The answer by other means than purelin's: SciPy's Cholesky on a centred copy, refined.

    With residuals in doubles it is good to about 14 digits on well-conditioned problems. Long
    doubles, which are slow, take it past double precision. Where inputs outnumber rows it is the
    answer of least norm. `gram` saves forming that matrix; refinement corrects an inexact one.
    """

    def __init__(
        self, problem: Problem, precision: type = np.float64, gram: np.ndarray | None = None
    ) -> None:
        self.problem, self.precision, self.wide = problem, precision, problem.wide
        self.row_weights = np.ones(len(problem.x))
        if problem.row_weights is not None:
            self.row_weights[:] = problem.row_weights
        self.x, self.x_mean = self.centered(problem.x)
        self.y, self.y_mean = self.centered(problem.y)
        self.x_norms = np.sqrt(np.einsum("ij,ij->j", self.x, self.x))
        self.y_norms = np.sqrt(np.einsum("ij,ij->j", self.y, self.y))
        self.gram = self.form_gram() if gram is None else gram
        self.solved: dict[bytes, np.ndarray] = {}

    def centered(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        changes = self.problem.bias or not self.problem.unweighted
        copy: np.ndarray = columns.astype(self.precision, copy=changes)
        mean: np.ndarray = np.zeros(copy.shape[1], self.precision)
        for _ in range(2 * self.problem.bias):  # the second round removes the first one's rounding
            part = self.row_weights @ copy / self.row_weights.sum()
            copy -= part
            mean += part
        if not self.problem.unweighted:
            copy *= np.sqrt(self.row_weights)[:, None]
        return copy, mean

    def form_gram(self) -> np.ndarray:
        x = self.x.astype(np.float64, copy=False)
        if not self.wide:
            return x.T @ x
        # Centring leaves X X' singular along this direction, in which the targets have no part.
        null = np.sqrt(self.row_weights) * self.problem.bias
        return x @ x.T + np.outer(null, null)

    def solve(self, y: np.ndarray, ridge: float) -> np.ndarray:
        x = self.x
        factor = scipy.linalg.cho_factor(self.gram + ridge * np.eye(len(self.gram)))
        z: np.ndarray = np.zeros((len(self.gram), y.shape[1]), self.precision)
        last = math.inf
        while True:
            left = y - x @ (x.T @ z) if self.wide else x.T @ (y - x @ z)
            step = scipy.linalg.cho_solve(factor, (left - ridge * z).astype(np.float64))
            z += step
            size = abs(step).max()
            if not CONVERGED * abs(z).max() < size < last / 2:
                return x.T @ z if self.wide else z
            last = size

    def weights(self, ridges: np.ndarray) -> np.ndarray:
        """[k, m], with a penalty for each output."""
        if ridges.tobytes() not in self.solved:
            weights: np.ndarray = np.empty((len(ridges), self.x.shape[1]), self.precision)
            for ridge in np.unique(ridges):
                weights[ridges == ridge] = self.solve(self.y[:, ridges == ridge], ridge).T
            self.solved[ridges.tobytes()] = weights
        return self.solved[ridges.tobytes()]

    def digits(self, solution: Solution) -> float:
        """In the worst neuron, at the solution's penalties, in the accuracy guarantee's norm."""
        exact = self.weights(np.zeros(len(self.y_mean)) + solution.ridge)
        size = np.maximum(np.linalg.norm(exact * self.x_norms, axis=1), self.y_norms)
        errors = np.linalg.norm((solution.weights - exact) * self.x_norms, axis=1) / size
        if self.problem.bias:
            size = abs(self.y_mean) + abs(exact) @ abs(self.x_mean)
            bias = self.y_mean - exact @ self.x_mean
            errors = np.maximum(errors, abs(solution.bias - bias) / size)
        return count_digits(errors.max())


def count_digits(error: float) -> float:
    """The correct digits, from 0 to 16, that a relative error leaves."""
    return -math.log10(max(float(error), 1e-16)) if error < 1 else 0.0
