"""Rows that an estimator's `fit` did not summarise, in case `partial_fit` follows.

Mixed precision and conjugate gradients form no sums that could be continued, and forming them
would multiply the time of every such fit. So the rows are summarised on demand.
"""

import copy
import weakref
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse, vstack  # type: ignore[import-untyped]

from ._columns import Table, as_table
from ._model import Model
from ._summary import Summary

# The documented accuracy of the MSE: relative, and absolute in standard deviations of the target.
MSE_TOLERANCE = 1e-6
RMSE_FLOOR = 1e-11
# Copying so many takes milliseconds, and adds 12 MB to a pickle.
MAX_COPIED_NONZEROS = 2**20

_UNAVAILABLE = (
    "fit kept no summary of its rows, and its X has since been changed or freed, or was not "
    "pickled; keep X until the first partial_fit, or give the first batch to partial_fit too"
)


def _check_unchanged(model: Model, inputs: Any, targets: Any, row_weights: Any) -> None:
    """Raises ValueError unless the rows give the model its training MSE."""
    rmse = np.sqrt(model.score(inputs, targets, row_weights=row_weights)["mse"])
    floor = RMSE_FLOOR * model._get_field("target_sd")
    if not np.allclose(rmse, np.sqrt(model._get_field("mse")), rtol=MSE_TOLERANCE, atol=floor):
        raise ValueError(_UNAVAILABLE)


class DeferredRows:
    """Dense rows. The reference to them is weak, so that it does not keep them in memory."""

    def __init__(self, inputs: Table, y: Any, row_weights: Any) -> None:
        self._owner: weakref.ref[Any] | None = None
        if inputs.matrix is None:
            return
        owner = view = inputs.matrix.values
        while isinstance(owner.base, np.ndarray):  # a slice is often a temporary
            owner = owner.base
        self._owner = weakref.ref(owner)
        self._interface, self._labels = view.__array_interface__, inputs.labels
        self._owner_interface = owner.__array_interface__
        targets = as_table(y)
        columns = [copy.deepcopy(targets.get_column(c)) for c in range(targets.width)]
        self._targets = replace(targets, get_column=columns.__getitem__, matrix=None)
        self._row_weights = None if row_weights is None else np.array(row_weights)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface

    def __getstate__(self) -> dict[str, None]:
        return {"_owner": None}

    def summarize(self, model: Model) -> Summary:
        owner = self._owner() if self._owner else None
        if owner is None or owner.__array_interface__ != self._owner_interface:
            raise ValueError(_UNAVAILABLE)
        inputs = as_table(np.asarray(self))
        inputs.labels = self._labels
        _check_unchanged(model, inputs, self._targets, self._row_weights)
        return Summary().add(inputs, self._targets, self._row_weights)


@dataclass
class SparseRows:
    """Sparse rows, which take less memory than their summary until they have m^2 nonzeros.

    The reference is strong, because a sparse X is usually a vectorizer's temporary.
    """

    X: Any = None
    targets: Any = None  # [n, k]
    row_weights: Any = None
    is_borrowed: bool = False  # X is the caller's: it may change, and pickles omit it

    @classmethod
    def from_arguments(cls, X: Any, y: Any, row_weights: Any, may_borrow: bool) -> Self:
        """X is CSR."""
        is_borrowed = may_borrow and X.nnz > MAX_COPIED_NONZEROS
        targets = np.array(y.toarray() if issparse(y) else y, float)
        targets = targets[:, None] if targets.ndim == 1 else targets
        row_weights = None if row_weights is None else np.array(row_weights)
        return cls(X if is_borrowed else X.copy(), targets, row_weights, is_borrowed)

    def __getstate__(self) -> dict[str, Any]:
        return {"is_borrowed": True} if self.is_borrowed else self.__dict__

    def _check_available(self, model: Model) -> None:
        if self.X is None:
            raise ValueError(_UNAVAILABLE)
        if self.is_borrowed:
            _check_unchanged(model, self.X, self.targets, self.row_weights)

    def concatenate(self, batch: "SparseRows", model: Model) -> "SparseRows":
        self._check_available(model)
        if (found := batch.targets.shape[1]) != (expected := self.targets.shape[1]):
            raise ValueError(f"the targets have {found} columns, not {expected}")
        parts = self, batch
        stacked = SparseRows(vstack([self.X, batch.X], "csr"), np.r_[self.targets, batch.targets])
        if any(part.row_weights is not None for part in parts):
            stacked.row_weights = np.concatenate([part._get_weights() for part in parts])
        return stacked

    def _get_weights(self) -> Any:
        return np.ones(len(self.targets)) if self.row_weights is None else self.row_weights

    def summarize(self, model: Model) -> Summary:
        self._check_available(model)
        return Summary().add(self.X, self.targets, self.row_weights)
