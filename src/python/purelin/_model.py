"""Training in one call, and the model that results."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from . import _core
from ._columns import Array, are_native, as_row
from ._core import predict_array
from ._data import (
    NO_TEXT,
    Columns,
    ColumnSelection,
    Delays,
    Encoding,
    Missing,
    MissingCodes,
    Schema,
    TextColumns,
    restore_text_columns,
)
from ._labels import Effects, parse_labels

WITH_TARGET_AXIS = Schema(target_axis=True)
Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Options(TypedDict, total=False):
    """The keywords that choose how to solve. `fit` describes them."""

    ridge: float | Sequence[float] | Array | Literal["gcv", "loo"]
    ridge_grid: Sequence[float] | Array | None
    ridge_shared: bool
    bias: bool
    solver: str
    stats: bool
    refine: bool
    accuracy: bool
    rate: float | None
    epochs: int | None
    goal: float | None
    forget: float | None
    threads: int | None
    device: str | None
    progress: Callable[[int, int], object] | None


class Model:
    """A trained layer, from `fit`, `load` or `Summary.solve`. Threads may share it."""

    def __init__(
        self, handle: "_core.ModelHandle", text_columns: TextColumns = NO_TEXT, drops: bool = False
    ) -> None:
        self._handle = handle
        self._text_columns = text_columns
        self._missing: Missing = "drop" if drops else None

    def _get_field(self, name: str) -> Any:
        return _core.model_report(self._handle, name).get(name)

    @cached_property
    def _parameters(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        weights, bias = self._get_field("weights"), self._get_field("bias")
        weights.flags.writeable = bias.flags.writeable = False  # predict would ignore a change
        return weights, bias

    @property
    def weights(self) -> NDArray[np.float64]:
        """W, [k, m]."""
        return self._parameters[0]

    @property
    def bias(self) -> NDArray[np.float64]:
        """b, [k]."""
        return self._parameters[1]

    @cached_property
    def report(self) -> dict[str, Any]:
        """What the fit found, under the keys of the command's JSON. `effects` is separate."""
        return _core.model_report(self._handle)

    @cached_property
    def classes(self) -> Array | None:
        """A classifier's labels, in the order of its outputs; otherwise None."""
        names = self._get_field("classes")
        if names is None:
            return None
        labels = None if None in self._text_columns else parse_labels(names)
        return np.array(names) if labels is None else labels

    @cached_property
    def effects(self) -> dict[str, Effects]:
        """For each absorbed column, by name: its levels and their effects."""
        factors = _core.get_absorbed_levels(self._handle, self._text_columns)
        remaining, outputs = self._get_field("effects"), self._get_field("outputs")
        effects = {}
        for name, levels in factors.items():
            estimates, remaining = np.split(remaining, [len(levels)], axis=1)
            parsed = None if name in self._text_columns else levels
            if isinstance(parsed, list):
                parsed = parse_labels(parsed)
            labels = np.array(levels, object) if parsed is None else parsed
            has_axis = len(outputs) > 1 or self._columns.has_target_axis
            effects[name] = Effects(
                name, labels, estimates.T if has_axis else estimates[0], outputs
            )
        return effects

    @cached_property
    def _columns(self) -> Columns:
        return Columns(self._handle)

    def predict(
        self, X: Any, *, scores: bool = False, missing: Missing = None, threads: int | None = None
    ) -> Any:
        """The outputs for each row: [n] if Y had one dimension, and otherwise [n, k].

        A classifier gives labels, or with `scores` its neurons' outputs. A frame's columns are
        found by name. Where the model has several inputs, an X of one dimension is a single row.
        NaN in X is an error unless `missing` is "drop", here or in the fit, and then that row
        predicts NaN. So does a row with an unseen level or too little history; its label is None.
        """
        if type(X) is ndarray and missing is None and (scores or self.classes is None):
            if threads is None:
                outputs = predict_array(self._handle, X, None, self._missing)
            else:
                outputs = predict_array(self._handle, X, None, self._missing, {"threads": threads})
            if outputs is not None:
                return outputs
        one_row = self._is_one_row(X)
        data = self._columns.match_inputs(as_row(X) if one_row else X, missing or self._missing)
        labels = None if scores else self.classes
        outputs = _core.predict(self._handle, data, {"threads": threads}, labels is not None)
        if labels is not None:
            is_complete = outputs.min(initial=0) >= 0
            outputs = (labels if is_complete else np.array([*labels.tolist(), None]))[outputs]
        return outputs[0] if one_row else outputs

    def _is_one_row(self, X: Any) -> bool:
        if np.isscalar(X):
            return True
        if isinstance(X, Mapping) and not hasattr(X, "ndim"):
            return not any(map(np.ndim, X.values()))
        if isinstance(X, (list, tuple)):
            is_vector = bool(X) and not np.ndim(X[0]) and not isinstance(X[0], Mapping)
        else:
            is_vector = getattr(X, "ndim", 2) == 1 and not getattr(X.dtype, "names", None)
        return is_vector and self._columns.input_count != 1

    def score(
        self,
        X: Any,
        Y: Any,
        *,
        row_weights: Any = None,
        missing: Missing = None,
        threads: int | None = None,
    ) -> dict[str, Any]:
        """rows, dropped_rows, mse [k] and r2 [k]; for a classifier, accuracy too.

        Up to 4,096 classes, it also has confusion.
        """
        data = self._columns.match_data(X, Y, row_weights, missing or self._missing)
        return _core.score(self._handle, data, {"threads": threads})

    def save(self, path: Path) -> None:
        """Writes a safetensors file, which the command and `load` read."""
        _core.save(self._handle, os.fsencode(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode, (_core.encode(self._handle), self._text_columns, bool(self._missing))

    def __repr__(self) -> str:
        k, m = len(self._get_field("bias")), len(self._get_field("input_sd"))
        rows, solver = self._get_field("rows"), self._get_field("solver")
        return f"<purelin.Model inputs={m} outputs={k} rows={rows} solver={solver!r}>"


def _decode(encoded: bytes, text_columns: TextColumns | bool, drops: bool = False) -> Model:
    """Pickles name this function."""
    return Model(_core.decode(encoded, True), restore_text_columns(text_columns), drops)


def load(path: Path) -> Model:
    """Reads a model that Python, the command or a C program saved."""
    return Model(_core.load(os.fsencode(path), True))


def fit(
    X: Any,
    Y: Any,
    *,
    row_weights: Any = None,
    poly: int = 1,
    delays: Delays = None,
    categorical: ColumnSelection = None,
    absorb: ColumnSelection = None,
    classify: bool | None = None,
    missing: Missing = None,
    na: MissingCodes = None,
    **options: Unpack[Options],
) -> Model:
    """Finds the W and b that minimise sum_i s_i |y_i - W x_i - b|^2 + ridge |W|^2.

    X is [n, m] or [n], and Y is [n, k] or [n]: arrays, frames (pandas, polars, Arrow, or a dict
    of columns) or SciPy sparse matrices. Text columns become levels.

    row_weights   s, [n]
    poly          add powers 2..poly of each numeric input
    delays        the taps of a delay line on every input, such as range(4)
    categorical   names or indices of further inputs to treat as levels
    absorb        names or indices of inputs whose levels get fixed effects, and not weights
    classify      Y holds labels; on by default where it is text
    missing       "error" (the default, unless `na` is given) or "drop", for rows with NaN
    na            further missing-value codes, such as -200; kept in the model

    ridge         a penalty (default 0), one for each output, or "gcv" or "loo" to choose
    ridge_grid    the penalties to choose from
    ridge_shared  choose one penalty for all outputs
    bias          False fits through the origin
    solver        a name from `purelin.solvers()`; "auto" by default
    stats         add standard errors, t, p, intervals and F to the report
    refine        read the rows again for the last digits
    accuracy      False skips the pass that scores a classifier on its training rows
    rate, epochs, goal, forget    for the iterative solvers
    threads       the cores available by default
    device        "cpu" or "cuda"
    progress      called periodically with the pass and its rows so far; an exception stops the fit
    """
    is_default = poly == 1 and delays is None and categorical is None and classify is None
    if is_default and absorb is missing is na is None and are_native(X, Y, row_weights):
        schema = None if Y.ndim == 1 else WITH_TARGET_AXIS
        return Model(_core.fit((schema, False, X, Y, row_weights), options))
    encoding = Encoding(poly, delays, categorical, classify, missing, na, absorb)
    data, text_columns = encoding.describe(X, Y, row_weights)
    return Model(_core.fit(data, options), text_columns, encoding.drops)
