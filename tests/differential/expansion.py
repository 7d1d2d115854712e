"""Row selection and the expansion of powers, levels and delays, independent of purelin."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np


class Term(NamedTuple):
    """One expanded input."""

    column: str
    delay: int
    power: int = 1
    level: str | None = None

    @property
    def name(self):
        level = "" if self.level is None else f"={self.level}"
        power = f"^{self.power}" if self.power > 1 else ""
        return self.column + level + power + (f"[t-{self.delay}]" if self.delay else "")


@dataclass
class Design:
    """The rows of positive weight. Expanded input j is bases[:, j] ** terms[j].power, exactly."""

    terms: list
    classes: list | None
    rows: np.ndarray  # indices into the case's rows
    bases: np.ndarray
    targets: np.ndarray
    row_weights: np.ndarray


def find_present(array):
    """Returns a mask of the rows that have no missing cell."""
    if array.dtype == object:
        return np.not_equal(array, None)
    return ~np.isnan(array.reshape(len(array), -1)).any(axis=1)


def find_complete_rows(case, batches, factors=()):
    """Returns a mask of the rows with every tap present and, given `factors`, of a known level."""
    present = np.logical_and.reduce([find_present(array) for array in case.inputs.values()])
    for name, levels in factors:
        present &= np.array([level in levels for level in case.inputs[name]])
    delays = case.encoding.get("delays", (0,))
    complete = np.zeros(case.row_count, dtype=bool)
    for batch in batches or [slice(0, case.row_count)]:
        rows = np.arange(batch.start + max(delays), batch.stop)
        complete[rows] = np.logical_and.reduce([present[rows - delay] for delay in delays])
    return complete


def select_rows(case, complete):
    """Returns the indices of the complete rows that have a target and a positive weight."""
    kept = complete & find_present(case.targets)
    return np.flatnonzero(kept if case.row_weights is None else kept & (case.row_weights > 0))


def list_levels(case, rows):
    """Returns (name, sorted levels) for each factor, over every tap of `rows`."""
    taps = np.concatenate([rows - delay for delay in case.encoding.get("delays", (0,))])
    return [
        (name, sorted(set(array[taps]), reverse=case.reverses_levels))
        for name, array in case.inputs.items()
        if array.dtype == object
    ]


def list_terms(case, rows):
    delays = case.encoding.get("delays", (0,))
    powers = range(1, case.encoding.get("poly", 1) + 1)
    factors = dict(list_levels(case, rows))
    terms = []
    for name in case.inputs:
        if name in factors:
            replaces_bias = not case.has_bias and name == next(iter(factors))
            levels = factors[name][0 if case.is_penalized or replaces_bias else 1 :]
            terms += [Term(name, delay, level=level) for level in levels for delay in delays]
        else:
            terms += [Term(name, delay, power) for power in powers for delay in delays]
    return terms


def gather_bases(inputs, terms, rows):
    bases = np.empty((len(terms), len(rows)))
    for index, term in enumerate(terms):
        values = inputs[term.column][rows - term.delay]
        bases[index] = values if term.level is None else values == term.level
    return bases.T


def build_design(case, terms, classes, rows):
    targets = case.targets[rows]
    if classes is not None:
        outputs = np.array(classes[1:] if len(classes) == 2 else classes, dtype=object)
        targets = np.where(targets[:, None] == outputs, 1.0, -1.0)
    row_weights = np.ones(len(rows)) if case.row_weights is None else case.row_weights[rows]
    bases = gather_bases(case.inputs, terms, rows)
    return Design(terms, classes, rows, bases, targets, row_weights)


def expand_case(case):
    """Returns the design of the training rows. Delays restart in each batch."""
    rows = select_rows(case, find_complete_rows(case, case.batches))
    classes = sorted(set(case.targets[rows])) if case.is_classifier else None
    return build_design(case, list_terms(case, rows), classes, rows)


def remove_rounding(case, design):
    """Returns the design with the exactly dependent values instead of the rounded ones."""
    inputs = {**case.inputs, **case.unrounded_inputs}
    return replace(design, bases=gather_bases(inputs, design.terms, design.rows))


def find_determined_powers(design, has_bias):
    """Returns a mask of the powers that lower powers and the bias determine exactly.

    By the Vandermonde determinant, d distinct values support powers 0 to d - 1, and d distinct
    nonzero values support powers 1 to d.
    """
    determined = np.zeros(len(design.terms), dtype=bool)
    for index, term in enumerate(design.terms):
        if term.power > 1:
            values = np.unique(design.bases[:, index])
            max_power = len(values) - 1 if has_bias else np.count_nonzero(values)
            determined[index] = term.power > max_power
    return determined
