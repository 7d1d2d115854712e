"""Problems with factors, class labels or sparse rows, and the correct digits of a fit to one."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import problems
import pyarrow as pa
import scipy.sparse as sp

# Values are rounded, so that a text file holds exactly the numbers that are in memory.
DECIMALS = 4
# Digits are measured on at most this many evenly spaced outputs, and rows of predictions.
MAX_CHECKED_OUTPUTS, MAX_CHECKED_ROWS = 8, 2000
# The reference solves its normal equations to this relative residual, or raises an error.
MAX_RESIDUAL = 1e-13
# Well-connected factors need fewer iterations; the others' Schur complement factors cheaply.
MAX_SCHUR_ITERATIONS = 60
# Added to the unit diagonal of that singular matrix. Refinement removes its effect.
SCHUR_SHIFT = 1e-12


@dataclass
class Fit:
    weights: np.ndarray  # [k, m]; further columns, for levels, are ignored
    predict: Callable[[Any], np.ndarray] | None = None  # the outputs of rows, by indices or slice


@dataclass
class SparseProblem:
    x: Any  # [n, m], an ndarray or a CSR array
    y: np.ndarray  # [n, k], or class labels [n] from 0
    factors: tuple[np.ndarray, ...] = ()  # each [n] level codes; the most levels first
    absorbed: bool = False
    ridge: float = 0.0  # only without factors
    row_weights: np.ndarray | None = None

    @property
    def has_labels(self) -> bool:
        return self.y.ndim == 1

    @cached_property
    def level_counts(self) -> list[int]:
        return [int(codes.max()) + 1 for codes in self.factors]

    @cached_property
    def factor_names(self) -> list[str]:
        return [f"f{j + 1}" for j in range(len(self.factors))]

    @cached_property
    def input_names(self) -> list[str]:
        return [f"x{j + 1}" for j in range(self.x.shape[1])]

    @cached_property
    def effective_weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.row_weights is None else self.row_weights

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The inputs and factors. Absorbed factors are integers, and the others categorical."""
        columns = dict(zip(self.input_names, self.x.T, strict=True))
        for name, codes in zip(self.factor_names, self.factors, strict=True):
            columns[name] = codes if self.absorbed else pd.Categorical(codes)
        return pd.DataFrame(columns)

    @cached_property
    def design(self) -> Any:
        """x, then a dummy for each level but a factor's first."""
        return self.encode_rows(slice(None)) if self.factors else self.x

    def encode_rows(self, rows: Any) -> Any:
        if not self.factors:
            return self.x[rows]
        pairs = zip(self.factors, self.level_counts, strict=True)
        dummies = [encode_one_hot(codes[rows], count)[:, 1:] for codes, count in pairs]
        return sp.hstack([sp.csr_array(self.x[rows]), *dummies], "csr")

    def make_fit(self, weights: np.ndarray, bias: Any) -> Fit:
        """From weights for the columns of `design`."""
        weights = np.atleast_2d(weights)
        return Fit(weights, lambda rows: self.encode_rows(rows) @ weights.T + bias)


def encode_one_hot(codes: np.ndarray, level_count: int = 0) -> sp.csr_array:
    n = len(codes)
    arrays = np.ones(n), codes.astype(np.int32), np.arange(n + 1, dtype=np.int32)
    return sp.csr_array(arrays, (n, level_count or codes.max() + 1))


def compact_codes(codes: np.ndarray) -> np.ndarray:
    """Renumbers the levels that occur, from 0."""
    return (np.cumsum(np.bincount(codes) > 0, dtype=np.int32) - 1)[codes]


def draw_zipf(rng: np.random.Generator, level_count: int, size: Any) -> np.ndarray:
    """Level j has a probability of about 1 / (j + 1)."""
    return ((level_count + 1.0) ** rng.random(size)).astype(np.int32) - 1


def draw_inputs(rng: np.random.Generator, n: int, m: int, correlation: float = 0) -> np.ndarray:
    """Standard normal columns, of which each pair has this correlation."""
    x = rng.standard_normal((n, m))
    if correlation:
        x *= np.sqrt(1 - correlation)
        x += np.sqrt(correlation) * rng.standard_normal((n, 1))
    return x


def draw_targets(rng: np.random.Generator, x: Any, k: int = 1) -> np.ndarray:
    """A linear function of x, plus noise of as much variance."""
    signal = x @ rng.standard_normal((x.shape[1], k))
    return (1 + signal / signal.std() + rng.standard_normal(signal.shape)).round(DECIMALS)


def draw_factor_problem(
    rng: np.random.Generator, x: np.ndarray, factors: list[np.ndarray], k: int = 1
) -> SparseProblem:
    """The first factor also shifts an input, so that a fit without its effects is wrong."""
    factors = sorted(map(compact_codes, factors), key=lambda codes: -codes.max())
    x[:, 0] += rng.standard_normal(factors[0].max() + 1)[factors[0]]
    x.round(DECIMALS, out=x)
    y = draw_targets(rng, x, k)
    for codes in factors:
        y += rng.standard_normal((codes.max() + 1, k))[codes]
    return SparseProblem(x, y.round(DECIMALS), tuple(factors))


def draw_class_problem(
    rng: np.random.Generator, x: np.ndarray, labels: np.ndarray
) -> SparseProblem:
    """Shifts each row of x by its class's mean."""
    labels = compact_codes(labels)
    x += (0.3 * rng.standard_normal((labels.max() + 1, x.shape[1]))).astype(x.dtype)[labels]
    return SparseProblem(x, labels, ridge=1.0)


def make_sparse_rows(columns: np.ndarray, values: np.ndarray, m: int) -> sp.csr_array:
    """From the [n, nonzeros] entries of each row. Those in the same column are summed."""
    offsets = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    x = sp.csr_array((values.ravel(), columns.astype(np.int32).ravel(), offsets), (len(columns), m))
    x.sum_duplicates()
    x.data.round(DECIMALS, out=x.data)
    return x


def write_files(problem: SparseProblem, directory: Path) -> list[object]:
    """Writes CSV, svmlight or .npy. Returns the command's arguments, of which the path is first."""
    x, y = problem.x, problem.y
    if problem.factors:
        targets = [f"y{j + 1}" for j in range(y.shape[1])]
        names = problem.input_names + problem.factor_names + targets
        columns = dict(zip(names, [*x.T, *problem.factors, *y.T], strict=True))
        arguments: list[Any] = [directory / "rows.csv", "-y", ",".join(targets)]
        arguments += ["--absorb" if problem.absorbed else "--categorical"]
        arguments += [",".join(problem.factor_names)]
        pl.DataFrame(columns).write_csv(arguments[0])
    elif sp.issparse(x):
        arguments = [directory / "rows.svmlight"]
        entries = pl.DataFrame({"index": x.indices + 1, "value": x.data.astype(np.float64)})
        cells = entries.select(pl.format("{}:{}", "index", "value")).to_series().to_arrow()
        rows = pl.Series(pa.LargeListArray.from_arrays(x.indptr, cells)).list.join(" ")
        lines = pl.DataFrame({"y": y.ravel(), "x": rows})
        lines.write_csv(arguments[0], include_header=False, separator=" ", quote_style="never")
    else:
        arguments = [directory / "x.npy", "--target-file", directory / "y.npy"]
        np.save(arguments[0], x)
        np.save(arguments[2], y)
    with arguments[0].open() as file:
        os.fsync(file.fileno())  # so that writing it back does not disturb the timings
    return arguments + ["--classify"] * problem.has_labels + ["--ridge", problem.ridge]


def select_evenly(count: int, max_count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, max_count), dtype=int)


class Demeaner:
    """Subtracts a column's weighted projection on the factors' dummies.

    The first factor is eliminated exactly. The others' normal equations, scaled to a unit diagonal,
    are solved by SciPy's conjugate gradients or else by SuperLU, with refinement.
    """

    def __init__(self, factors: tuple[np.ndarray, ...], row_weights: np.ndarray) -> None:
        self.codes, self.row_weights = factors[0], row_weights
        self.totals = np.bincount(self.codes, row_weights)
        self.dummies, self.lu = None, None
        if len(factors) > 1:
            dummies = sp.hstack(list(map(encode_one_hot, factors[1:])), "csr")
            dummies.data /= np.sqrt(row_weights @ dummies)[dummies.indices]
            weighted = sp.diags_array(row_weights) @ dummies
            first = encode_one_hot(self.codes).T.tocsr()
            self.dummies, self.gram = dummies, dummies.T @ weighted
            self.cross = sp.diags_array(self.totals**-0.5) @ (first @ weighted)

    def subtract_means(self, column: np.ndarray) -> np.ndarray:
        means = np.bincount(self.codes, self.row_weights * column) / self.totals
        return column - means[self.codes]

    def solve_schur(self, gradient: np.ndarray, tolerance: float) -> np.ndarray:
        gram, cross = self.gram, self.cross
        if self.lu is None:
            schur = sp.linalg.LinearOperator(gram.shape, lambda v: gram @ v - cross.T @ (cross @ v))
            step, status = sp.linalg.cg(
                schur, gradient, rtol=0, atol=tolerance, maxiter=MAX_SCHUR_ITERATIONS
            )
            if status == 0:
                return step
            shifted = gram - cross.T @ cross + SCHUR_SHIFT * sp.eye_array(gram.shape[0])
            self.lu = sp.linalg.splu(shifted.tocsc(), diag_pivot_thresh=0)
        return self.lu.solve(gradient)

    def demean(self, column: np.ndarray) -> np.ndarray:
        tolerance, last_norm = MAX_RESIDUAL * np.sqrt(self.row_weights @ column**2), np.inf
        residuals = self.subtract_means(column)
        while self.dummies is not None:
            gradient = (self.row_weights * residuals) @ self.dummies
            norm = np.linalg.norm(gradient)
            if not tolerance / 50 < norm < last_norm / 2:
                if not norm <= tolerance:
                    raise ArithmeticError(f"the reference's residual {norm} exceeds {tolerance}")
                break
            step = self.solve_schur(gradient, tolerance / 20)
            residuals, last_norm = self.subtract_means(residuals - self.dummies @ step), norm
        return residuals


class Reference:
    """The solution by other means than purelin's, good to about 13 digits."""

    def __init__(self, problem: SparseProblem) -> None:
        y, row_weights = problem.y, problem.effective_weights
        self.rows = select_evenly(len(y), MAX_CHECKED_ROWS)
        if problem.has_labels:
            classes = np.arange(y.max() + 1) if y.max() > 1 else np.array([1])
            self.outputs = select_evenly(len(classes), MAX_CHECKED_OUTPUTS)
            y = np.where(y[:, None] == classes[self.outputs], 1.0, -1.0)
        else:
            self.outputs = select_evenly(y.shape[1], MAX_CHECKED_OUTPUTS)
            y = y[:, self.outputs]
        problem = replace(problem, y=y)
        self.total = row_weights.sum()
        self.y_mean = row_weights @ y / self.total
        self.y_norms = np.sqrt(row_weights @ (y - self.y_mean) ** 2)
        if problem.factors:
            self.solve_within(problem)
        else:
            (self.solve_sparse if sp.issparse(problem.x) else self.solve_dense)(problem)
            x = problem.x[self.rows]
            self.predictions = x @ self.weights.T + (self.y_mean - self.weights @ self.x_mean)

    def solve_dense(self, problem: SparseProblem) -> None:
        dense = problems.Reference(problems.Problem(problem.x, problem.y, problem.row_weights))
        self.weights = dense.weights(np.full(len(self.outputs), problem.ridge))
        self.x_mean, self.x_norms = dense.x_mean, dense.x_norms

    def solve_within(self, problem: SparseProblem) -> None:
        """By the Frisch-Waugh-Lovell theorem, the demeaned columns have the same weights."""
        row_weights = problem.effective_weights
        demeaner = Demeaner(problem.factors, row_weights)
        x, y = (
            np.array([demeaner.demean(column.copy()) for column in columns.T]).T
            for columns in (problem.x, problem.y)
        )
        dense = problems.Reference(problems.Problem(x, y, problem.row_weights, bias=False))
        self.weights = dense.weights(np.zeros(len(self.outputs)))
        self.predictions = problem.y[self.rows] - y[self.rows] + x[self.rows] @ self.weights.T
        x_mean = row_weights @ problem.x / self.total
        self.x_norms = np.sqrt(row_weights @ (problem.x - x_mean) ** 2)

    def solve_sparse(self, problem: SparseProblem) -> None:
        """Jacobi-preconditioned conjugate gradients on the centred normal equations."""
        x, row_weights = problem.x.astype(np.float64), problem.effective_weights
        self.x_mean = row_weights @ x / self.total
        squares = (row_weights @ x.power(2) - self.total * self.x_mean**2).clip(0)
        self.x_norms, scales = np.sqrt(squares), (squares + problem.ridge) ** -0.5

        def correlate(residuals: np.ndarray) -> np.ndarray:
            return scales * ((row_weights * (residuals - row_weights @ residuals / self.total)) @ x)

        def multiply(z: np.ndarray) -> np.ndarray:
            return correlate(x @ (scales * z)) + problem.ridge * scales**2 * z

        operator = sp.linalg.LinearOperator((len(scales),) * 2, multiply, dtype=float)
        self.weights = np.empty((len(self.outputs), len(scales)))
        for j, right in enumerate(map(correlate, problem.y.T)):
            z, _ = sp.linalg.cg(operator, right, rtol=MAX_RESIDUAL / 100, maxiter=10_000)
            residual = np.linalg.norm(right - multiply(z)) / self.y_norms[j]
            if not residual <= 10 * MAX_RESIDUAL:  # evaluating it adds rounding error
                raise ArithmeticError(f"the reference's relative residual is {residual}")
            # Dependent columns amplify rounding by 1 / ridge, so refine in extended precision.
            w = (scales * z).astype(np.longdouble)
            gradient = correlate(problem.y[:, j] - x @ w) - problem.ridge * scales * w
            gradient = gradient.astype(float)
            z += sp.linalg.cg(operator, gradient, rtol=1e-3, maxiter=10_000)[0]
            self.weights[j] = scales * z

    def count_digits(self, fit: Fit) -> float:
        """In the worst output: of the weights, in the accuracy guarantee's norm, and of the
        predictions, which cover the bias and the effects, relative to the target's deviation.
        """
        weights = fit.weights[self.outputs, : len(self.x_norms)]
        # An svmlight file does not record trailing empty columns, whose weights are 0.
        weights = np.pad(weights, ((0, 0), (0, len(self.x_norms) - weights.shape[1])))
        size = np.maximum(np.linalg.norm(self.weights * self.x_norms, axis=1), self.y_norms)
        errors = np.linalg.norm((weights - self.weights) * self.x_norms, axis=1) / size
        if fit.predict:
            predictions = fit.predict(self.rows).reshape(len(self.rows), -1)[:, self.outputs]
            squares = ((predictions - self.predictions) ** 2).mean(axis=0)
            errors = np.maximum(errors, np.sqrt(self.total * squares) / self.y_norms)
        return problems.count_digits(errors.max())
