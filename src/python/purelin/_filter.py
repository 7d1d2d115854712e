"""Learning online, sample by sample."""

import threading
from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._columns import as_row
from ._data import NO_TEXT, Delays, Encoding, Missing
from ._model import Model


class Filter:
    """An adaptive filter: a layer that learns from each sample as it arrives.

    rule     "lms", "nlms" or "rls"
    rate     the rule's step, or RLS's first variance; a safe one by default
    forget   RLS's forgetting factor
    delays, poly, bias, missing    as for `fit`
    start    a model, whose columns, delays, bias and weights replace those and zeros

    The first samples decide the columns. A call that fails leaves the filter as it was. Threads
    may share one, because calls are serialized.
    """

    def __init__(
        self,
        rule: Literal["lms", "nlms", "rls"] = "nlms",
        *,
        rate: float | None = None,
        forget: float | None = None,
        delays: Delays = None,
        poly: int = 1,
        bias: bool = True,
        missing: Missing = None,
        start: Model | None = None,
    ) -> None:
        if start is not None and (delays is not None or poly != 1):
            raise ValueError("a filter that starts from a model takes its delays and powers")
        self._options = {"solver": rule, "rate": rate, "forget": forget, "bias": bias}
        self._encoding = Encoding(poly, delays, missing=missing)
        self._text_columns = NO_TEXT if start is None else start._text_columns
        self._lock = threading.Lock()
        self._handle: _core.FilterHandle | None = None
        if start is None:  # invalid options should fail here, not at the first sample
            _core.filter_new((None, False, np.zeros(1), np.zeros(1), None), self._options)
        else:
            self._handle = _core.filter_new(start._handle, self._options)
            self._columns = start._columns

    def process(self, x: Any, d: Any) -> Any:
        """Learns from inputs x and desired outputs d, and returns each output before its update.

        A block is x [n] or [n, m], with d [n] or [n, k]. One sample is a number d, with x a number
        or [m]. The delay line continues from the last call; until it is full, the outputs are NaN
        and nothing is learned.
        """
        if np.isscalar(d):
            return self._process_block(as_row(x), np.asarray([d]))[0]
        return self._process_block(x, d)

    def _process_block(self, x: Any, d: Any) -> Any:
        with self._lock:
            if self._handle is None:
                data, self._text_columns = self._encoding.describe(x, d)
                handle = _core.filter_new(data, self._options)
                outputs = _core.filter_process(handle, data)
                self._handle, self._columns = handle, Model(_core.filter_model(handle))._columns
                return outputs
            data = self._columns.match_data(x, d, None, self._encoding.missing)
            return _core.filter_process(self._handle, data)

    @property
    def model(self) -> Model:
        """The layer as it is now, to predict with, save, or start another filter from."""
        with self._lock:
            if self._handle is None:
                raise ValueError("the filter has no weights until it has seen a sample")
            return Model(_core.filter_model(self._handle), self._text_columns, self._encoding.drops)

    @property
    def weights(self) -> NDArray[np.float64]:
        """W as it is now, [k, m]."""
        return self.model.weights

    @property
    def bias(self) -> NDArray[np.float64]:
        """b as it is now, [k]."""
        return self.model.bias

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Filter cannot be pickled; keep its model, and pass that as start=")
