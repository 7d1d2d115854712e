"""Random fits with absorbed factors, against rational arithmetic on explicit dummies."""

import math
import pickle
from dataclasses import dataclass
from itertools import pairwise

import columns
import numpy as np
import pandas as pd
import purelin
from columns import draw_option
from flint import fmpq, fmpq_mat
from tolerances import MAX_DIGITS_OVERESTIMATE, RMSE_FLOOR, WEIGHT_TOLERANCE, is_mse_close

# Standard errors come from a factorization that is not refined.
STD_ERROR_TOLERANCE = 1e-7
# The documented range of the guarantee: the condition number of the inputs within the levels, times
# the largest ratio of an input's norm to its norm within the levels.
MAX_AMPLIFICATION = 1e9
# An input that varies within the levels by less than this, relative to its magnitude and in units
# of its type's roundoff, is near the rank threshold.
MIN_ROUNDOFFS = 1e3


@dataclass
class Case:
    inputs: dict
    factors: dict
    targets: np.ndarray
    row_weights: np.ndarray
    options: dict
    boundaries: list  # of a summary's batches; empty for a fit


def draw_levels(rng, row_count, earlier):
    kind = draw_option(rng, {"uniform": 3, "skewed": 2, "sorted": 2, "nested": len(earlier)})
    level_count = rng.integers(1, row_count // 4 + 2)
    if kind == "nested":
        return earlier[-1] // 2
    codes = (level_count * rng.random(row_count) ** (3 if kind == "skewed" else 1)).astype(int)
    return np.sort(codes) if kind == "sorted" else codes


def draw_case(seed):
    rng = np.random.default_rng(seed)
    row_count, factors = int(rng.choice([12, 30, 65, 130])), []
    for _ in range(rng.integers(1, 5)):
        factors.append(draw_levels(rng, row_count, factors))
    generators = [draw_option(rng, columns.NUMERIC_GENERATORS) for _ in range(rng.integers(5))]
    inputs = [generate(rng, row_count) for generate in generators]
    effects = [columns.quantize(rng.standard_normal(row_count), 20)[codes] for codes in factors]
    if rng.random() < 0.3:  # the effects determine it, or nearly
        noise = draw_option(rng, {0: 2, 1e-3: 1, 1e-7: 1})
        inputs.append(sum(effects) + noise * rng.standard_normal(row_count))
    if rng.random() < 0.15:
        inputs += columns.draw_near_dependence(rng, row_count)
    signal = sum(effects) * draw_option(rng, {1: 4, 1e6: 1})
    for values in inputs:
        offsets = values.astype(float) - float(values[0])
        signal = signal + rng.standard_normal() * offsets / (np.abs(offsets).max() or 1)
    noise = draw_option(rng, {0: 1, 1e-9: 1, 0.1: 4, 100: 1})
    targets = signal[:, None] + noise * rng.standard_normal((row_count, rng.integers(1, 4)))
    row_weights = draw_option(rng, {None: 5, 1: 3, 8: 1})
    if row_weights:
        row_weights = 10 ** rng.uniform(0, row_weights, row_count) * (rng.random(row_count) < 0.9)
    options = {"threads": int(rng.integers(1, 4)), "bias": bool(rng.random() < 0.8)}
    options |= {"ridge": 10 ** rng.uniform(-6, 3)} if rng.random() < 0.25 else {"stats": True}
    boundaries = sorted({0, row_count, *rng.integers(row_count, size=3).tolist()})
    return Case(
        {f"x{j}": values for j, values in enumerate(inputs)},
        {f"f{j}": codes for j, codes in enumerate(factors)},
        targets + draw_option(rng, {0: 3, 1e6: 1}),
        row_weights,
        options,
        boundaries if rng.random() < 0.35 else [],
    )


def fit_case(case, frame):
    if not case.boundaries:
        keywords = {"absorb": list(case.factors), "row_weights": case.row_weights}
        return purelin.fit(frame, case.targets, **keywords, **case.options)
    total = purelin.Summary(absorb=list(case.factors))
    for rows in map(slice, *zip(*pairwise(case.boundaries), strict=True)):
        row_weights = None if case.row_weights is None else case.row_weights[rows]
        shard = purelin.Summary(absorb=list(case.factors))
        total.merge(
            pickle.loads(pickle.dumps(shard.add(frame[rows], case.targets[rows], row_weights)))
        )
    return total.solve(**case.options)


def to_rational(array):
    cells = [fmpq(*value.as_integer_ratio()) for value in array.ravel().tolist()]
    return fmpq_mat(*array.shape, cells)


def to_floats(matrix):
    cells = [float(value) for value in matrix.entries()]
    return np.array(cells).reshape(matrix.nrows(), matrix.ncols())


def select(matrix, rows, column_indices):
    return fmpq_mat(
        len(rows), len(column_indices), [matrix[i, j] for i in rows for j in column_indices]
    )


class Reference:
    """The Gram matrix of [X Y] within the levels, and the solution that it gives."""

    def __init__(self, case):
        row_count, m = len(case.targets), len(case.inputs)
        weights = np.ones(row_count) if case.row_weights is None else case.row_weights
        self.rows = rows = np.flatnonzero(weights)
        self.weights, self.m = weights[rows], m
        self.values = np.column_stack(
            [*(v.astype(float) for v in case.inputs.values()), case.targets]
        )[rows]
        dummies = np.hstack(
            [c[rows, None] == np.unique(c[rows]) for c in case.factors.values()]
        ).astype(int)
        echelon, self.level_rank = to_rational(dummies).rref()
        basis = to_rational(dummies[:, (to_floats(echelon)[: self.level_rank] != 0).argmax(axis=1)])
        scaling, self.exact = to_rational(np.diag(self.weights)), to_rational(self.values)
        projector = basis.transpose() * scaling
        self.within = self.exact - basis * (projector * basis).solve(projector * self.exact)
        self.gram = self.within.transpose() * scaling * self.within
        self.within_norms = np.sqrt(to_floats(self.gram).diagonal())
        shifted = self.values - self.values[self.weights.argmax()]
        self.norms = np.sqrt(self.weights @ (shifted - np.average(shifted, 0, self.weights)) ** 2)
        self.identified = np.flatnonzero(self.within_norms[:m]).tolist()
        self.system = select(self.gram, self.identified, self.identified)
        for i in range(len(self.identified)):
            self.system[i, i] += fmpq(*float(case.options.get("ridge", 0)).as_integer_ratio())

    def is_resolved(self, case):
        """Whether the inputs that vary within the levels are well clear of the rank threshold."""
        if not self.identified:
            return True
        gram = select(self.gram, self.identified, self.identified)
        if gram.rank() < len(self.identified):
            return False
        # Each input's distance from the span of the others and of the dummies.
        distances = to_floats(gram.inv()).diagonal() ** -0.5
        dtypes = [v.dtype if v.dtype.kind == "f" else float for v in case.inputs.values()]
        roundings = np.array([np.finfo(dtype).eps for dtype in dtypes]) * np.sqrt(
            self.weights @ self.values[:, : self.m] ** 2
        )
        limits = np.maximum(
            self.norms[: self.m] / MAX_AMPLIFICATION,
            np.minimum(MIN_ROUNDOFFS * roundings, self.norms[: self.m] / 100),
        )
        return bool((distances > limits[self.identified]).all())

    def solve(self):
        """Returns the weights [k, m] and the residuals [n, k]."""
        outputs, rows = range(self.m, self.values.shape[1]), range(len(self.rows))
        solution = self.system.solve(select(self.gram, self.identified, outputs))
        residuals = (
            select(self.within, rows, outputs)
            - select(self.within, rows, self.identified) * solution
        )
        weights = np.zeros((len(outputs), self.m))
        weights[:, self.identified] = to_floats(solution).T
        return weights, to_floats(residuals)


def compare_case(seed):
    """Returns the failed checks, or None if the case is too near the rank threshold to judge."""
    case = draw_case(seed)
    reference, frame = Reference(case), pd.DataFrame(case.inputs | case.factors)
    model = pickle.loads(pickle.dumps(fit_case(case, frame)))
    if not reference.is_resolved(case):
        return None
    report, m, root = model.report, reference.m, math.sqrt(reference.weights.sum())
    weights, residuals = reference.solve()
    degrees = len(reference.rows) - reference.level_rank - len(reference.identified)
    predictions = model.predict(frame.iloc[reference.rows]).reshape(residuals.shape)
    checks = {"identified": np.flatnonzero(report["identified"]).tolist() == reference.identified}
    for c, target_norm in enumerate(reference.norms[m:]):
        scale = max(np.linalg.norm(reference.norms[:m] * weights[c]), target_norm, 1e-300)
        error = np.linalg.norm(reference.norms[:m] * (model.weights[c] - weights[c])) / scale
        checks[f"weights {c}: {error:.1e}"] = error <= WEIGHT_TOLERANCE
        max_error = 10 ** (MAX_DIGITS_OVERESTIMATE - report["digits"])
        checks[f"digits {c}: {report['digits']} for {error:.1e}"] = error <= max_error
        # A prediction is a sum of doubles, with a rounding for each term.
        terms = np.abs(reference.values) @ np.abs([*weights[c], *np.eye(len(weights))[c]])
        rounding = (m + 8) * np.finfo(float).eps * terms.max()
        misfit = reference.values[:, m + c] - predictions[:, c] - residuals[:, c]
        misfit = math.sqrt(reference.weights @ misfit**2)
        checks[f"fitted values {c}: {misfit:.1e}"] = (
            misfit <= WEIGHT_TOLERANCE * scale + root * rounding
        )
        rmse = math.sqrt(reference.weights @ residuals[:, c] ** 2) / root
        floor = RMSE_FLOOR * target_norm / root + rounding
        checks[f"mse {c}: {report['mse'][c]}, not {rmse**2}"] = is_mse_close(
            report["mse"][c], rmse, floor
        )
        if "stats" in case.options and degrees and reference.identified and rmse > 1e4 * floor:
            variances = to_floats(reference.system.inv()).diagonal() * (rmse * root) ** 2 / degrees
            ratios = report["std_errors"][c, reference.identified] / np.sqrt(variances)
            tolerance = STD_ERROR_TOLERANCE + 1e-15 * report["condition"]
            checks[f"standard errors {c}: {ratios}"] = np.abs(ratios - 1).max() <= tolerance
    if "stats" in case.options:
        checks[f"degrees of freedom: {report['degrees_of_freedom']}, not {degrees}"] = (
            report["degrees_of_freedom"] == degrees
        )
    return [name for name, passed in checks.items() if not passed]
