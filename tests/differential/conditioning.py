"""The documented rank rule, and whether a case lies clearly on one side of it.

A direction v is null if |A v| <= sum_j |v_j| t_j. The singular values of A diag(1 / t) decide it:
one below 1 belongs to a null direction, and one above sqrt(m) to no null direction.
"""

import numpy as np
from expansion import find_determined_powers

UNIT_ROUNDOFF = 2.0**-53
# The constants of the rank rule.
FACTORIZATION_NOISE = 1e-14
ROUNDINGS_PER_VALUE = 4
MAX_TYPE_ROUNDING = 1e-4
DECIMAL_ROUNDING = 5e-15
MAX_DECIMAL_ROUNDING = 1e-6
# A singular value above this is clearly not null. As t_j >= 1e-14 |a_j|, it also limits the
# condition number to about 1e12.
MIN_RESOLVED_VALUE = 100
# A singular value below this is null by a factor of 2. Rounding a column of data gives 0.05 to 0.5.
MAX_NULL_VALUE = 0.5
# The reduced model keeps only directions that exceed MIN_RESOLVED_VALUE by another factor of 100.
MIN_REDUCED_MODEL_VALUE = 1e4


def get_unit_roundoff(case, term, values):
    """Returns the unit roundoff of a column's type, or 0 for integers that the type holds."""
    dtype = case.inputs[term.column].dtype
    if dtype.kind != "f":
        return 0.0
    if case.has_float32_batch and dtype == np.float64:
        dtype = np.float32
    roundoff = float(np.finfo(dtype).eps) / 2
    are_integers = (values == np.round(values)).all() and np.abs(values).max() <= 1 / roundoff
    return 0.0 if are_integers else roundoff


def compute_power_rounding(problem):
    """Returns the norm of the error of rounding each power to doubles."""
    is_power = np.array([term.power > 1 for term in problem.design.terms])
    return UNIT_ROUNDOFF * problem.uncentered_norms * is_power


def compute_thresholds(case, problem):
    """Returns t."""
    design, norms, sizes = problem.design, problem.norms, problem.uncentered_norms
    roundoffs = np.array(
        [
            get_unit_roundoff(case, term, values) if term.power == 1 else 0.0
            for term, values in zip(design.terms, design.bases.T, strict=True)
        ]
    )
    data_rounding = (roundoffs > 0) * np.maximum(
        np.minimum(ROUNDINGS_PER_VALUE * roundoffs * sizes, MAX_TYPE_ROUNDING * norms),
        np.minimum(DECIMAL_ROUNDING * sizes, MAX_DECIMAL_ROUNDING * norms),
    )
    power_rounding = ROUNDINGS_PER_VALUE * compute_power_rounding(problem)
    thresholds = FACTORIZATION_NOISE * norms + data_rounding + power_rounding
    # A column of non-integers is constant if its centred norm is below this limit.
    constant_limits = (roundoffs > 0) * ROUNDINGS_PER_VALUE * UNIT_ROUNDOFF * sizes
    is_nearly_constant = norms < MIN_RESOLVED_VALUE * constant_limits
    return np.where(is_nearly_constant, np.maximum(thresholds, constant_limits), thresholds)


class Conditioning:
    """`rank` is the exact rank of the data before any rounding of its dependent columns."""

    def __init__(self, case, problem, rank):
        self.problem, self.rank = problem, rank
        self.thresholds = compute_thresholds(case, problem)
        self.determined = find_determined_powers(problem.design, problem.has_bias)
        self.candidates = np.flatnonzero((problem.norms > 0) & ~self.determined)
        values = self.compute_singular_values(self.candidates)
        self.is_rank_clear = (
            (values[:rank] > MIN_RESOLVED_VALUE).all()
            and (not case.unrounded_inputs or (values[rank:] < MAX_NULL_VALUE).all())
            and self.are_powers_resolved()
        )

    def compute_singular_values(self, indices):
        scaled = self.problem.matrix[:, indices] / self.thresholds[indices]
        return np.linalg.svd(scaled, compute_uv=False)

    def are_powers_resolved(self):
        """Whether doubles separate the powers of each column. Other columns can hide a failure."""
        groups = {}
        for index in self.candidates:
            term = self.problem.design.terms[index]
            groups.setdefault((term.column, term.delay, term.level), []).append(index)
        return all(
            self.compute_singular_values(indices).min() > MIN_RESOLVED_VALUE
            for indices in groups.values()
            if len(indices) > 1
        )

    def is_ridge_resolved(self, ridge):
        """Whether A stacked on sqrt(ridge) I has a scaled condition number below about 1e12."""
        if not ridge:
            return self.is_rank_clear
        problem, root = self.problem, np.sqrt(ridge)
        scales = FACTORIZATION_NOISE * np.hypot(problem.norms, root)
        scales += ROUNDINGS_PER_VALUE * compute_power_rounding(problem) * (problem.norms > 0)
        if (root / scales).min() > MIN_RESOLVED_VALUE:
            return True
        stacked = np.vstack([problem.matrix / scales, np.diag(root / scales)])
        return np.linalg.svd(stacked, compute_uv=False).min() > MIN_RESOLVED_VALUE

    def list_reduced_model_exclusions(self):
        """Selects well-separated columns greedily, low powers first, and returns the others."""
        terms, selected = self.problem.design.terms, []
        for index in sorted(self.candidates, key=lambda index: terms[index].power):
            if len(selected) == self.rank:
                break
            if self.compute_singular_values([*selected, index]).min() > MIN_REDUCED_MODEL_VALUE:
                selected.append(index)
        return tuple(sorted(set(range(len(terms))).difference(selected)))
