"""The sweep's cases with factors, class labels or sparse rows: their shapes, and their data."""

import math
from dataclasses import dataclass, replace

import cases
import numpy as np
import sparse_problems as problems
from sparse_problems import SparseProblem

# How often each choice is drawn.
OPERATIONS = {"factors": 25, "absorb": 25, "classes": 15, "sparse": 35}
FACTOR_LAYOUTS = {"uniform": 35, "skewed": 30, "sorted": 20, "nested": 15}
LAYOUTS = {
    "factors": FACTOR_LAYOUTS,
    "absorb": FACTOR_LAYOUTS,
    "classes": {"uniform": 1, "skewed": 1, "sorted": 1},
    "sparse": {"uniform": 30, "zipf": 30, "onehot": 20, "mixed": 20},
}
MIN_ROWS, MAX_ROWS = 300, 3_000_000
MAX_LEVELS, MAX_CLASSES, MAX_SPARSE_INPUTS = 50_000, 2000, 300_000
# Fewer rows for each level would leave few degrees of freedom.
MIN_LEVEL_ROWS = 5
# The columns that the layout `mixed` stores in every row.
DENSE_COLUMNS = 4
# The largest system that a peer factors: about a second.
MAX_DENSE_ORDER = 4000
# From this order, an iterative peer may be faster than a direct one.
MIN_ITERATIVE_ORDER = 300
# With these, a case takes a few seconds at most, so that a run covers many.
MAX_BYTES, MAX_SECONDS = 2e8, 6


@dataclass(frozen=True)
class SparseCase(cases.Case):
    """`m` counts the numeric inputs, and `k` the outputs or classes.

    `layout` is the distribution of the levels, the labels or the nonzeros. `nested` factors each
    group the levels of the one before; `mixed` rows are uniform, with some dense columns.
    """

    levels: str = ""  # of each factor, such as 265x24; skewed rows may use fewer
    nonzeros: int = 0  # in a sparse row
    labels: bool = False
    correlation: float = 0.0  # between the dense columns
    ridge: float = 0.0

    @property
    def level_counts(self) -> list[int]:
        return [int(count) for count in self.levels.split("x") if count]

    @property
    def size(self) -> int:
        itemsize = np.dtype(self.type).itemsize
        inputs = (itemsize + 4) * self.nonzeros or itemsize * self.m + 4 * len(self.level_counts)
        return self.n * (inputs + 8 * ((1 if self.labels else self.k) + self.weighted))

    @property
    def operations(self) -> float:
        """A lower bound: one product with the nonzeros, or the dense columns' Gram matrix."""
        return 2 * self.n * (self.nonzeros or self.m**2 / 2)

    @property
    def order(self) -> int:
        """Of the system that a direct method factors, after eliminating the largest factor."""
        return min(self.n, self.m + sum(self.level_counts[1:]))

    @property
    def suits_iteration(self) -> bool:
        return self.operation != "classes" and self.order >= MIN_ITERATIVE_ORDER

    def estimate_seconds(self) -> float:
        """For all contenders and the reference, on one core."""
        n, m, k = self.n, self.m, self.k
        seconds = self.size / (1e7 if self.interface == "command" else 4e7)
        if self.order <= MAX_DENSE_ORDER:
            seconds += self.order**3 / 2e10 + n * self.nonzeros**2 / 1e8
        if self.suits_iteration:  # up to some hundreds of iterations for each output
            row_elements = self.nonzeros or m + len(self.level_counts)
            return seconds + k * (n * (row_elements + 3) + 3 * m) / 1.5e6
        return seconds + n * k * ((self.nonzeros or m) + 20) / 1e9

    def is_feasible(self, max_bytes: float) -> bool:
        scale = min(1, max_bytes / MAX_BYTES)
        level_count = sum(self.level_counts) + self.k * self.labels
        return (
            self.size <= scale * MAX_BYTES
            and self.estimate_seconds() <= scale * MAX_SECONDS
            and MIN_LEVEL_ROWS * (level_count + self.m * bool(self.levels)) <= self.n
            and 2 * self.nonzeros <= self.m
        )


def draw_shape(rng: np.random.Generator, case: SparseCase, factor_count: int) -> SparseCase:
    def draw_size(minimum: int, maximum: int) -> int:
        return cases.draw_log_uniform(rng, minimum, maximum)

    case = replace(case, n=draw_size(MIN_ROWS, MAX_ROWS))
    if case.operation == "classes":
        return replace(case, m=draw_size(2, 1000), k=draw_size(2, MAX_CLASSES))
    k = draw_size(2, 20) if case.k > 1 else 1
    if case.operation == "sparse":
        nonzeros = draw_size(1, 20 if case.layout == "onehot" else 200)
        nonzeros += DENSE_COLUMNS * (case.layout == "mixed")
        return replace(case, m=draw_size(20, MAX_SPARSE_INPUTS), k=k, nonzeros=nonzeros)
    counts = sorted((draw_size(2, MAX_LEVELS) for _ in range(factor_count)), reverse=True)
    return replace(case, m=draw_size(1, 50), k=k, levels="x".join(map(str, counts)))


def draw(seed: int, index: int, max_bytes: float) -> SparseCase:
    """The case depends on these arguments alone, so any one can be run again."""
    rng = np.random.default_rng([seed, index])
    operation = cases.pick(rng, OPERATIONS)
    layout, has_factors = cases.pick(rng, LAYOUTS[operation]), operation in ("factors", "absorb")
    frequencies = {"python": 60, "estimator": 0 if has_factors else 30, "command": 15}
    interface = cases.pick(rng, frequencies)
    labels = operation == "classes" or (operation == "sparse" and rng.random() < 0.25)
    has_dense_columns = operation != "sparse" or layout == "mixed"
    is_file = interface == "command"  # svmlight has one target and no row weights
    case = SparseCase(
        *(index, operation, interface, 0, 0),
        k=2 if labels or (not is_file and rng.random() < 0.2) else 1,
        batch=0,
        layout=layout,
        type=cases.pick(rng, {"float64": 4, "float32": not has_factors}),
        weighted=not is_file and rng.random() < 0.2,
        offset=False,
        threads=cases.pick(rng, {"1": 0 if interface == "estimator" else 3, "all": 7}),
        kernel=cases.pick(rng, {"native": 3, "avx2": 1}),
        labels=labels,
        correlation=float(rng.choice((0.3, 0.9, 0.99))) * has_dense_columns,
        ridge=0.0 if has_factors else float(rng.choice((0.1, 1, 1, 10))),
    )
    factor_count = int(rng.integers(1 + (layout == "nested"), 5))
    while not (case := draw_shape(rng, case, factor_count)).is_feasible(max_bytes):
        pass
    return case


def draw_codes(rng: np.random.Generator, n: int, level_count: int, layout: str) -> np.ndarray:
    if layout == "skewed":
        codes = problems.draw_zipf(rng, level_count, n)
    else:
        codes = rng.integers(level_count, size=n)
    return np.sort(codes) if layout == "sorted" else codes


def draw_factors(rng: np.random.Generator, case: SparseCase) -> list[np.ndarray]:
    """Rows are sorted by the first factor only."""
    first, *counts = case.level_counts
    factors = [draw_codes(rng, case.n, first, case.layout)]
    for previous, count in zip(case.level_counts, counts, strict=False):
        if case.layout == "nested":
            factors.append(factors[-1] * count // previous)
        else:
            factors.append(draw_codes(rng, case.n, count, case.layout.replace("sorted", "uniform")))
    return factors


def draw_sparse_problem(rng: np.random.Generator, case: SparseCase) -> SparseProblem:
    shape = case.n, case.nonzeros
    columns, values = rng.integers(case.m, size=shape), rng.standard_normal(shape)
    if case.layout == "zipf":  # as in text: positive values, and rows of about unit norm
        columns = rng.permutation(case.m)[problems.draw_zipf(rng, case.m, shape)]
        values = abs(values) / math.sqrt(case.nonzeros)
    elif case.layout == "onehot":
        level_count = case.m // case.nonzeros
        columns = columns % level_count + level_count * np.arange(case.nonzeros)
        values = np.ones(shape)
    elif case.layout == "mixed":
        columns[:, :DENSE_COLUMNS] = np.arange(DENSE_COLUMNS)
        values[:, :DENSE_COLUMNS] = problems.draw_inputs(
            rng, case.n, DENSE_COLUMNS, case.correlation
        )
    x = problems.make_sparse_rows(columns, values, case.m).astype(case.type)
    y = problems.draw_targets(rng, x, case.k)
    return SparseProblem(x, problems.compact_codes(y.argmax(axis=1)) if case.labels else y)


def draw_problem(case: SparseCase) -> SparseProblem:
    rng = np.random.default_rng([case.n, case.m, case.k])
    if case.operation == "sparse":
        problem = draw_sparse_problem(rng, case)
    elif case.operation == "classes":
        x = problems.draw_inputs(rng, case.n, case.m, case.correlation).astype(case.type)
        problem = problems.draw_class_problem(rng, x, draw_codes(rng, case.n, case.k, case.layout))
    else:
        x = problems.draw_inputs(rng, case.n, case.m, case.correlation)
        problem = problems.draw_factor_problem(rng, x, draw_factors(rng, case), case.k)
    row_weights = rng.uniform(0.5, 1.5, case.n) if case.weighted else None
    absorbed = case.operation == "absorb"
    return replace(problem, absorbed=absorbed, ridge=case.ridge, row_weights=row_weights)
