"""Training on batches as they arrive."""

import os
import threading
from collections.abc import Iterable
from copy import copy
from typing import Any, Self, Unpack

from . import _core
from ._columns import are_native, as_table, is_native
from ._data import (
    INPUT,
    NO_TEXT,
    TARGET,
    Columns,
    ColumnSelection,
    Delays,
    Encoding,
    Missing,
    MissingCodes,
    TextColumns,
    check_row_order,
    restore_text_columns,
    select_columns,
)
from ._model import Model, Options, Path


def _is_empty(data: Any) -> bool:
    return not (len(data) if is_native(data) and data.ndim else as_table(data).rows)


class Summary:
    """The sufficient statistics of the rows, in a size that does not grow with them.

    The keywords are those of `fit`. The first batch decides the columns, and the first with a
    complete row decides their types. Later ones may order them differently, and add levels.
    Delays restart in each batch. A call that fails leaves the summary as it was. Threads may
    share one, because calls are serialized.
    """

    def __init__(
        self,
        *,
        poly: int = 1,
        delays: Delays = None,
        categorical: ColumnSelection = None,
        absorb: ColumnSelection = None,
        classify: bool | None = None,
        missing: Missing = None,
        na: MissingCodes = None,
    ) -> None:
        self._encoding = Encoding(poly, delays, categorical, classify, missing, na, absorb)
        self._text_columns = NO_TEXT
        self._set_handle(_core.summary_new())

    def _set_handle(self, handle: "_core.SummaryHandle") -> None:
        self._handle = handle
        self._lock = threading.Lock()
        self._clear_column_cache()

    def _clear_column_cache(self) -> None:
        self._accepts_arrays = False  # it is known to have columns, and no levels
        self._columns: Columns | None = None

    def _get_columns(self) -> Columns | None:
        if not self._columns and _core.describe_columns(self._handle):
            self._columns = Columns(self._handle)
            self._accepts_arrays = not (self._columns.has_levels or self._columns.has_codes)
        return self._columns

    def add(
        self,
        X: Any,
        Y: Any,
        row_weights: Any = None,
        *,
        threads: int | None = None,
        device: str | None = None,
    ) -> Self:
        """Adds a batch of rows, as `fit` would."""
        options: dict[str, Any] = {} if threads is None else {"threads": threads}
        if device is not None:
            options["device"] = device
        encoding = self._encoding
        with self._lock:
            if self._accepts_arrays and are_native(X, Y, row_weights):
                _core.summary_add(self._handle, (None, encoding.drops, X, Y, row_weights), options)
            elif columns := self._get_columns():
                if encoding.is_known and not _core.summary_rows(self._handle) and not _is_empty(X):
                    check_row_order(X, Y, row_weights)
                    X = select_columns(X, INPUT, columns.get_names(INPUT))
                    Y = select_columns(Y, TARGET, columns.get_names(TARGET))
                    self._add_with_inferred_types(X, Y, row_weights, options)
                else:
                    data = columns.match_data(X, Y, row_weights, encoding.missing)
                    _core.summary_add(self._handle, data, options)
            elif not (_is_empty(Y) and _is_empty(X)):  # an empty batch decides no columns
                data, self._text_columns = encoding.describe(X, Y, row_weights)
                _core.summary_add(self._handle, data, options)
                self._accepts_arrays = data[2] is X  # it was passed as a plain array
        return self

    def _add_with_inferred_types(self, X: Any, Y: Any, row_weights: Any, options: Any) -> None:
        """A column of missing cells shows no type, and a merge retypes a summary without rows."""
        data, text_columns = self._encoding.describe(X, Y, row_weights)
        batch = _core.summary_new()
        _core.summary_add(batch, data, options)
        _core.summary_merge(self._handle, batch)
        self._text_columns = text_columns
        self._clear_column_cache()

    def _fit_and_keep(self, X: Any, Y: Any, row_weights: Any, options: Options) -> Model:
        """`fit`, which leaves its rows in this new summary unless its solver forms no sums."""
        data, _ = self._encoding.describe(X, Y, row_weights)
        return Model(_core.fit(data, options, self._handle))

    def merge(self, other: "Summary") -> Self:
        """Adds another summary's rows. Columns and levels are matched by name."""
        if not isinstance(other, Summary):
            raise TypeError(f"only a Summary can be merged, not {type(other).__name__}")
        if other is self:
            raise ValueError("a summary cannot be merged with itself")
        first, second = sorted((self._lock, other._lock), key=id)  # so no two merges deadlock
        with first, second:
            if not _core.summary_rows(self._handle):  # it may take the other's columns or types
                if not self._get_columns() and other._get_columns():
                    self._encoding.is_known = False
                self._clear_column_cache()
            _core.summary_merge(self._handle, other._handle)
            self._text_columns |= other._text_columns
        return self

    def solve(self, **options: Unpack[Options]) -> Model:
        """The model of the rows so far. The keywords are those of `fit`."""
        with self._lock:
            handle = _core.summary_solve(self._handle, options)
            return Model(handle, self._text_columns, self._encoding.drops)

    def select(self, inputs: Iterable[str]) -> "Summary":
        """A new summary with only these raw inputs, absorbed ones included, in this order."""
        selected = Summary(missing=self._encoding.missing)
        selected._encoding.is_known = False
        with self._lock:
            names = (inputs,) if isinstance(inputs, str) else tuple(inputs)
            selected._set_handle(_core.summary_select(self._handle, names))
            selected._text_columns = self._text_columns
        return selected

    @property
    def rows(self) -> int:
        """The number of rows added."""
        with self._lock:
            return _core.summary_rows(self._handle)

    def save(self, path: Path) -> None:
        """Writes a file that `Summary.load` and the command read."""
        with self._lock:
            _core.save(self._handle, os.fsencode(path))

    @classmethod
    def load(cls, path: Path, *, missing: Missing = None) -> Self:
        summary = cls(missing=missing)
        summary._encoding.is_known = False
        summary._set_handle(_core.load(os.fsencode(path), False))
        return summary

    def __copy__(self) -> "Summary":
        duplicate = Summary().merge(self)
        duplicate._encoding = copy(self._encoding)
        return duplicate

    def __getstate__(self) -> tuple[bytes, Encoding, TextColumns]:
        with self._lock:
            return _core.encode(self._handle), self._encoding, self._text_columns

    def __setstate__(self, state: tuple[bytes, Encoding, TextColumns | bool]) -> None:
        encoded, self._encoding, text_columns = state
        self._text_columns = restore_text_columns(text_columns)
        self._set_handle(_core.decode(encoded, False))

    def __repr__(self) -> str:
        return f"<purelin.Summary rows={self.rows}>"
