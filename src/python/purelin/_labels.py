"""Classes and levels in their original types, and the effects of absorbed levels."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ._columns import Array, format_entry, is_number


def parse_labels(names: list[str]) -> Array | None:
    """The booleans, integers or floats that these labels were named after, if there are any."""
    if all(name.lower() in ("false", "true") for name in names):
        return np.array([name.lower() == "true" for name in names])
    with suppress(ValueError):
        values = [int(name) if name.lstrip("-").isdecimal() else float(name) for name in names]
        if list(map(format_entry, values)) == names and all(map(math.isfinite, values)):
            array = np.array(values)
            if array.tolist() == values:
                return array
            is_unsigned = all(isinstance(value, int) and value >= 0 for value in values)
            return np.array(values, np.uint64 if is_unsigned else object)  # float64 rounded them
    return None


class Effects(Mapping[Any, Any]):
    """A read-only mapping from one absorbed column's levels to their effects.

    levels      [l]: integers, floats, booleans or strings
    estimates   [l] if Y had one dimension, and otherwise [l, k]
    """

    def __init__(self, name: str, levels: Array, estimates: Array, outputs: list[str]) -> None:
        levels.flags.writeable = estimates.flags.writeable = False
        self.name, self.levels, self.estimates, self._outputs = name, levels, estimates, outputs

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        """The levels in increasing order, and their indices. A dict would take 6x the memory."""
        order = np.argsort(self.levels, kind="stable")
        return self.levels[order], order

    def __getitem__(self, level: Any) -> Any:
        levels, order = self._sorted
        if isinstance(level, str) if isinstance(levels[0], str) else is_number(level):
            with suppress(OverflowError, ValueError):
                # A key of another type would make NumPy convert every level.
                key = np.array(level, levels.dtype)
                index = levels.searchsorted(key)
                if index < len(levels) and levels.item(index) == level:
                    return self.estimates[order[index]]
        raise KeyError(level)

    def __iter__(self) -> Iterator[Any]:
        return map(self.levels.item, range(len(self)))

    def __len__(self) -> int:
        return len(self.levels)

    def to_pandas(self) -> Any:
        """A Series indexed by level, or for [l, k] a DataFrame with a column for each output."""
        import pandas  # type: ignore[import-untyped]

        index = pandas.Index(self.levels, name=self.name)
        if self.estimates.ndim == 1:
            return pandas.Series(self.estimates, index, name=self._outputs[0], copy=True)
        return pandas.DataFrame(self.estimates, index, self._outputs, copy=True)

    def __repr__(self) -> str:
        return f"<purelin.Effects of {self.name!r} levels={len(self)}>"
