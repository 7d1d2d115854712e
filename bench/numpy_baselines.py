"""purelin's jobs written in NumPy for speed.

Each works in the data's own type, and takes the means out of the Gram matrix afterwards. With
`centered` it works on a centred copy in doubles instead, which is slower and keeps more digits.
"""

import functools

import numpy as np
import scipy.special
from problems import Problem, Solution


@functools.lru_cache(maxsize=1)
def ones(n: int, dtype: np.dtype) -> np.ndarray:
    """A product with these is much faster than `mean`. They are kept, so as not to be timed."""
    return np.ones(n, dtype)


class Rows:
    """X and Y, weighted, with their means; `shift` scales the means still to be subtracted."""

    def __init__(self, problem: Problem, centered: bool) -> None:
        x, y, weights = problem.x, problem.y, problem.row_weights
        if centered:
            x, y = x.astype(np.float64), y.astype(np.float64)
        elif not x.flags.forc:
            x = x.copy()
        self.weights = ones(len(x), x.dtype) if weights is None else weights.astype(x.dtype)
        self.total = len(x) if weights is None else self.weights.sum()
        self.x_mean, self.y_mean = self.weights @ x / self.total, self.weights @ y / self.total
        self.shift = 0 if centered else self.total
        if centered:
            x -= self.x_mean
            y -= self.y_mean
        if weights is not None:
            sqrt_weights = np.sqrt(self.weights)[:, None]
            x, y = x * sqrt_weights, y * sqrt_weights
        self.x, self.y = x, y

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray]:
        shift = self.shift * self.x_mean[:, None]
        return self.x.T @ self.x - shift * self.x_mean, self.x.T @ self.y - shift * self.y_mean

    def target_squares(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.y, self.y) - self.shift * self.y_mean**2

    def solution(self, w: np.ndarray, ridge: np.ndarray | float = 0.0) -> Solution:
        return Solution(w.T, self.y_mean - self.x_mean @ w, ridge)


def bare_fit(problem: Problem) -> Solution:
    """X'X and a solve, with no bias."""
    x, y = problem.x, problem.y
    return Solution(np.linalg.solve(x.T @ x, x.T @ y).T, np.zeros(y.shape[1]))


def fit(problem: Problem, centered: bool = False) -> Solution:
    rows = Rows(problem, centered or problem.wide)
    if not problem.wide:
        return rows.solution(np.linalg.solve(*rows.normal_equations()))
    sqrt_weights = np.sqrt(rows.weights)  # centring leaves X X' singular along these
    return rows.solution(
        rows.x.T @ np.linalg.solve(rows.x @ rows.x.T + np.outer(sqrt_weights, sqrt_weights), rows.y)
    )


def add(problem: Problem, batch: int, centered: bool = False) -> Solution:
    """Sums [X 1]' [X 1 Y] batch by batch, then solves. Here `centered` is about the first row."""
    n, m, k = problem.shape
    x_origin, y_origin = (part[0].astype(np.float64) * centered for part in (problem.x, problem.y))
    a, b = np.zeros((m + 1, m + 1)), np.zeros((m + 1, k))
    all_weights = ones(n, problem.x.dtype) if problem.row_weights is None else problem.row_weights
    for first in range(0, n, batch):
        x, y, weights = (
            part[first : first + batch] for part in (problem.x, problem.y, all_weights)
        )
        if centered:
            x, y, weights = x - x_origin, y - y_origin, weights.astype(np.float64)
        weighted = x if problem.unweighted else x * weights[:, None]
        a[:m, :m] += weighted.T @ x
        b[:m] += weighted.T @ y
        a[m, :m] += weights @ x
        b[m] += weights @ y
    a[:m, m], a[m, m] = a[m, :m], all_weights.sum(dtype=np.float64)
    w = np.linalg.solve(a, b)
    return Solution(w[:m].T, w[m] + y_origin - x_origin @ w[:m])


def stats(problem: Problem, centered: bool = False) -> Solution:
    """A fit, with each weight's p-value and 95% interval."""
    n, m, _ = problem.shape
    rows = Rows(problem, centered)
    a, b = rows.normal_equations()
    inverse, degrees_of_freedom = np.linalg.inv(a), n - m - 1
    w = inverse @ b
    variance = (rows.target_squares() - (w * b).sum(axis=0)) / degrees_of_freedom
    errors = np.sqrt(np.outer(np.diag(inverse), variance))
    margin = scipy.special.stdtrit(degrees_of_freedom, 0.975) * errors
    solution = rows.solution(w)
    solution.tests = (
        2 * scipy.special.stdtr(degrees_of_freedom, -abs(w / errors)),
        w - margin,
        w + margin,
    )
    return solution


def ridge(problem: Problem, choice: str, grid: np.ndarray, centered: bool = False) -> Solution:
    """Chooses each output's penalty, by `gcv` or `loo`, from one eigendecomposition."""
    rows = Rows(problem, centered or problem.wide or choice == "loo")
    x, y = rows.x, rows.y
    if problem.wide:
        values, vectors = np.linalg.eigh(x @ x.T)
        values, projected = values.clip(0), vectors.T @ y
        products = np.sqrt(values)[:, None] * projected
    else:
        a, b = rows.normal_equations()
        values, vectors = np.linalg.eigh(a)
        projected = products = vectors.T @ b
    shrink = 1 / (values + grid[:, None])
    if choice == "gcv":
        losses = rows.target_squares() - (shrink + grid[:, None] * shrink**2) @ products**2
        scores = losses / (len(x) - 1 - shrink @ values)[:, None] ** 2
    else:
        z = vectors * np.sqrt(values) if problem.wide else x @ vectors
        inflation = (1 - rows.weights / rows.total - shrink @ (z * z).T) ** -2
        pairs = zip(inflation, shrink, strict=True)
        scores = np.array([each @ (y - z @ (by[:, None] * products)) ** 2 for each, by in pairs])
    best = scores.argmin(axis=0)
    w = vectors @ (shrink[best].T * projected)
    return rows.solution(x.T @ w if problem.wide else w, grid[best])
