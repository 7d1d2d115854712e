"""Training on Dask arrays.

The library's driver runs in the caller's process. Each of its passes over the rows, refinement
included, runs on every chunk on the worker that holds it, and the results merge in a tree.
"""

import math
import uuid
from itertools import accumulate
from typing import Any, Unpack

import dask.array
from dask.array.core import Array
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from . import _core
from ._data import (
    NO_TEXT,
    TEXT_CLASSES,
    ColumnSelection,
    Delays,
    Encoding,
    Missing,
    MissingCodes,
    check_row_order,
)
from ._model import Model, Options

__all__ = ["fit"]

# A result is small relative to a chunk, and a merge costs less than scheduling a task does.
_MERGE_FAN_IN = 16


def _run(request: bytes, encoding: Encoding, options: Options, chunk: int, *blocks: Any) -> bytes:
    try:
        if not any(block.shape[0] for block in blocks):
            return _core.pass_run(request, options)
        return _core.pass_run(request, options, encoding.describe(*blocks)[0])
    except ValueError as error:
        raise type(error)(f"chunk {chunk}: {error}") from None


def _merge(request: bytes, first: bytes, *others: bytes) -> bytes:
    for other in others:
        first = _core.pass_merge(request, first, other)
    return first


def _align_chunks(arrays: list[Any]) -> list[Array]:
    """The arrays with the first one's row chunks, with each row in one chunk."""
    aligned: list[Array] = []
    for array in map(dask.array.asarray, arrays):
        if array.ndim not in (1, 2):
            raise ValueError(f"expected one or two dimensions, but the shape is {array.shape}")
        first = aligned[0] if aligned else array
        if _has_known_length(array) and _has_known_length(first):
            if len(array) != len(first):
                raise ValueError(f"the inputs have {len(first)} rows, but another has {len(array)}")
            array = array.rechunk({0: first.chunks[0]})
        elif array.numblocks[0] != first.numblocks[0]:
            raise ValueError("the chunks' sizes are unknown; call compute_chunk_sizes() first")
        aligned.append(array.rechunk({1: -1}) if array.npartitions > array.numblocks[0] else array)
    return aligned


def _has_known_length(array: Array) -> bool:
    return bool(array.shape[0] == array.shape[0])  # an unknown length is NaN


def _prepend_history(arrays: list[Array], history: int) -> list[Array]:
    """Each chunk, preceded by the `history` rows that its delays need."""
    if not all(map(_has_known_length, arrays)):
        raise ValueError("delays need the chunks' sizes; call compute_chunk_sizes() first")
    sizes = arrays[0].chunks[0]
    slices = [
        slice(max(end - size - history, 0), end)
        for size, end in zip(sizes, accumulate(sizes), strict=True)
        if size
    ]
    return [
        dask.array.concatenate([array[rows].rechunk(-1) for rows in slices]) for array in arrays
    ]


def _build_graph(
    request: bytes, encoding: Encoding, options: Options, arrays: list[Array]
) -> Delayed:
    name = f"purelin-{uuid.uuid4().hex}"
    tasks: dict[Any, Any] = {}
    for i in range(arrays[0].numblocks[0]):
        blocks = [(array.name, i, 0)[: array.ndim + 1] for array in arrays]
        tasks[name, len(tasks)] = (_run, request, encoding, options, i, *blocks)
    level = list(tasks)
    while len(level) > 1:
        for first in range(0, len(level), _MERGE_FAN_IN):
            tasks[name, len(tasks)] = (_merge, request, *level[first : first + _MERGE_FAN_IN])
        level = list(tasks)[level[-1][1] + 1 :]
    return Delayed(level[0], HighLevelGraph.from_collections(name, tasks, arrays), layer=name)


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
    """As `purelin.fit`, on the current Dask scheduler or client.

    The rows may be read more than once, so persist arrays that are costly to compute. `device`
    and `threads` apply to each task. `threads` is 1 by default: Dask runs a task on every core.
    """
    encoding = Encoding(poly, delays, categorical, classify, missing, na, absorb)
    if any(hasattr(data, "columns") for data in (X, Y)):
        raise TypeError("expected arrays, not frames; convert a Dask frame by to_dask_array()")
    check_row_order(X, Y, row_weights)
    arrays = _align_chunks([X, Y] if row_weights is None else [X, Y, row_weights])
    text_columns = TEXT_CLASSES if arrays[1].dtype.kind in "OUST" else NO_TEXT
    if arrays[0].dtype.kind in "UST":
        text_columns |= {f"c{j + 1}" for j in range(math.prod(arrays[0].shape[1:]))}
    if encoding.schema.delays[-1] and arrays[0].size:
        arrays = _prepend_history(arrays, encoding.schema.delays[-1])
    task_options = Options(threads=options.get("threads") or 1, device=options.get("device"))

    def run(request: bytes) -> bytes:
        result: bytes = _build_graph(request, encoding, task_options, arrays).compute()
        return result

    return Model(_core.fit_cluster(run, options), text_columns, encoding.drops)
