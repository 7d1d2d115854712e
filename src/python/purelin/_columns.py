"""The buffers behind arrays, frames and sparse matrices. The library interprets their values.

Frame libraries are never imported here: an object of theirs implies that they already are.
"""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NATIVE_TYPES = frozenset(map(np.dtype, "dfebhilq?BHILQ"))
MAX_EXACT_INTEGER = 2**53
_MAX_PROBED_CELLS = 1000  # converting so few takes less time than slicing a frame
_MIN_ENTRIES_PER_ROW = 200  # passing so many dictionary entries takes as long as selecting one


class Chunk(NamedTuple):
    """Consecutive rows, as in purelin_column_group."""

    values: Array
    validity: Array | None = None
    validity_offset: int = 0
    csr: tuple[Array, Array, int] | None = None  # row offsets, column indices, column count


class PackedStrings(NamedTuple):
    """One or more strings in Arrow's layout."""

    offsets: NDArray[np.int64]
    data: NDArray[np.uint8]

    def get_entry(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()


# In a list, None is a missing value. The other forms need no Python object for each entry.
Dictionary = list[Any] | NDArray[np.int64] | PackedStrings


class Column(NamedTuple):
    """Numbers, or indices into `dictionary`."""

    chunks: tuple[Chunk, ...]
    dictionary: Dictionary | None = None
    is_category: bool = False  # its type declares levels
    is_ordered: bool = False  # the dictionary gives their order


@dataclass(slots=True)
class Table:
    rows: int
    width: int
    labels: tuple[Any, ...] | None
    get_column: Callable[[int], Column]
    matrix: Chunk | None = None  # all the columns, if they are numbers in one array
    is_vector: bool = False  # it has one dimension
    is_numeric: bool = False  # a category stands for its value, not for a level


def is_native(data: object) -> bool:
    """Whether the extension takes it as a plain array."""
    return type(data) is np.ndarray and data.dtype in NATIVE_TYPES


def are_native(X: Any, Y: Any, row_weights: object) -> bool:
    """As `is_native` on each, inlined because a one-row call cannot afford more calls."""
    if type(X) is type(Y) is np.ndarray and X.dtype in NATIVE_TYPES and Y.dtype in NATIVE_TYPES:
        return row_weights is None or is_native(row_weights)
    return False


def format_entry(value: Any) -> str:
    """A dictionary entry as text. The library reads an empty one as missing."""
    if isinstance(value, float) and value.is_integer() and abs(value) < MAX_EXACT_INTEGER:
        return str(int(value))
    return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)


def are_strings(values: Iterable[Any]) -> bool:
    return set(map(type, values)) == {str}


def is_number(value: Any) -> bool:
    return isinstance(value, (Real, Decimal, np.bool_))


def is_pandas(data: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, (pandas.Series, pandas.DataFrame))


def as_row(cells: Any) -> Any:
    """One row's cells, labelled or not, in a form that `as_table` reads as one row."""
    is_sequence = isinstance(cells, (list, tuple)) or hasattr(cells, "items")
    return [cells] if is_sequence else np.asanyarray(cells).reshape(1, -1)


def as_table(data: Any) -> Table:
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray):
        return _read_array(data)
    for module, type_names, read in _READERS:
        library = sys.modules.get(module)
        if library and isinstance(data, tuple(getattr(library, name) for name in type_names)):
            return read(data)
    if isinstance(data, Mapping):
        return _read_mapping(data)
    if isinstance(data, (list, tuple)) and data and all(hasattr(row, "items") for row in data):
        return _read_labeled_rows([dict(row.items()) for row in data], data)
    array = np.asarray(data)
    if not array.ndim:
        raise ValueError(f"expected an array, a frame or a sequence, not {type(data).__name__}")
    return _read_array(np.asarray(data, dtype=object) if array.dtype.kind in "US" else array)


def factorize(values: Array) -> tuple[list[Any], Array]:
    """The distinct values, and each row's index among them."""
    if values.dtype.kind in "OT":
        indices: dict[Any, int] = {}
        row_indices = [indices.setdefault(value, len(indices)) for value in values.tolist()]
        return list(indices), np.array(row_indices, np.intp)
    if values.dtype.kind in "if" and len(values):
        low, high = float(values.min()), float(values.max())
        if max(-low, high) < len(values):
            offsets = values.astype(np.intp, copy=False)
            if values.dtype.kind == "i" or (offsets == values).all():
                offsets = offsets - int(low) if low else offsets
                is_present = np.bincount(offsets) > 0  # counting is much faster than sorting
                found = is_present.nonzero()[0] + int(low)
                codes = offsets if is_present.all() else (np.cumsum(is_present) - 1)[offsets]
                return found.tolist(), codes
    unique = np.unique(values)
    return unique.tolist(), np.searchsorted(unique, values)


def drop_unused_entries(column: Column) -> Column:
    """If the column has far fewer rows than dictionary entries, it gets one entry a row."""
    entries, (chunk, *other_chunks) = column.dictionary, column.chunks
    if entries is None or other_chunks or chunk.validity is not None:
        return column
    count = len(entries.offsets if isinstance(entries, PackedStrings) else entries)
    if count < _MIN_ENTRIES_PER_ROW * max(len(chunk.values), 10):
        return column
    get_entry = entries.get_entry if isinstance(entries, PackedStrings) else entries.__getitem__
    used = [None if code < 0 else get_entry(code) for code in chunk.values.tolist()]
    return column._replace(chunks=(Chunk(np.arange(len(used))),), dictionary=used)


def _as_native(array: Array) -> Array:
    if array.dtype in NATIVE_TYPES:
        return array
    if array.dtype.kind not in "fiu":
        raise ValueError(f"values of type {array.dtype} are neither real numbers nor text")
    return array.astype(array.dtype.newbyteorder("=") if array.itemsize <= 8 else np.float64)


def _make_chunk(values: Array, is_null: Any = None) -> Chunk:
    validity = None if is_null is None else ~np.packbits(is_null, bitorder="little")
    return Chunk(_as_native(values), validity)


def _is_null(value: Any) -> bool:
    return value is None or type(value).__name__ in ("NAType", "NaTType") or value != value


def _read_objects(values: list[Any], codes: Array) -> Column:
    """From factorized objects: an array if they are numbers that one holds exactly."""
    if are_strings(values):
        return Column((Chunk(codes),), values)
    values = [None if _is_null(value) else value for value in values]
    if all(value is None or is_number(value) for value in values):
        numbers = np.array([*(False if value is None else value for value in values), False])
        present = (value for value in values if not isinstance(value, float | None))
        if numbers.dtype.kind in "biu" or all(abs(v) <= MAX_EXACT_INTEGER for v in present):
            numbers = numbers.astype(float) if numbers.dtype == object else numbers
            is_null = np.array([*(value is None for value in values), True])  # code -1 is last
            return Column((_make_chunk(numbers[codes], is_null[codes]),))
    return Column((Chunk(codes),), values)


def _read_vector(array: Array) -> Column:
    is_null = np.ma.getmaskarray(array) if np.ma.isMaskedArray(array) else None
    if array.dtype.kind not in "OUST":
        return Column((_make_chunk(np.asarray(array), is_null),))
    if is_null is not None:
        array = np.where(is_null, None, np.asarray(array, object))  # type: ignore[call-overload]
    return _read_objects(*factorize(array))


def _read_array(array: Array) -> Table:
    if array.dtype.names:
        return _read_mapping({name: array[name] for name in array.dtype.names})
    if type(array) is not np.ndarray and not np.ma.is_masked(array):
        array = np.asarray(array)
    if array.ndim not in (1, 2):
        raise ValueError(f"expected one or two dimensions, but the shape is {array.shape}")
    matrix = array if array.ndim == 2 else array[:, None]
    is_dense = type(array) is np.ndarray and array.dtype.kind in "fiub"
    chunk = _make_chunk(matrix) if is_dense else None
    rows, width = matrix.shape
    return Table(rows, width, None, lambda j: _read_vector(matrix[:, j]), chunk, array.ndim == 1)


def _read_mapping(columns: Mapping[Any, Any]) -> Table:
    tables = [as_table(column) for column in columns.values()]
    if not tables or any(table.width != 1 or table.rows != tables[0].rows for table in tables):
        raise ValueError("a mapping must hold one or more columns, all of one length")
    return Table(tables[0].rows, len(tables), tuple(columns), lambda j: tables[j].get_column(0))


def _read_labeled_rows(rows: list[dict[Any, Any]], originals: Iterable[Any]) -> Table:
    labels = rows[0].keys()
    if all(row.keys() == labels for row in rows) and all(len(x) == len(labels) for x in originals):
        return _read_mapping({label: [row[label] for row in rows] for label in labels})
    if not all(map(is_pandas, originals)) or any(isinstance(label, str) for label in labels):
        raise ValueError("the rows must all have the same labels, each once")
    return _read_array(np.asarray(originals))  # windows of a series, whose labels are times


def _read_pandas_dictionary(index: Any) -> Dictionary:
    if getattr(index.dtype, "storage", None) == "pyarrow":
        return _read_arrow_dictionary(sys.modules["pyarrow"].array(index.array))
    if index.dtype.kind in "iuf" and len(index):
        values = index.to_numpy()
        is_exact = values.dtype.kind == "i" or np.abs(values).max() < MAX_EXACT_INTEGER
        if is_exact and ((integers := values.astype(np.int64, copy=False)) == values).all():
            return cast(Array, integers)
    return cast(list[Any], index.tolist())


def _read_pandas_column(series: Any) -> Column:
    dtype = series.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return _read_arrow_column(sys.modules["pyarrow"].array(series.array))
    if dtype.name == "category":
        return Column(
            (Chunk(series.array.codes),), _read_pandas_dictionary(dtype.categories), True, True
        )
    if dtype.kind in "fiub" and hasattr(dtype, "numpy_dtype") and series.hasnans:
        values = series.to_numpy(dtype.numpy_dtype, na_value=0)
        return Column((_make_chunk(values, series.isna().to_numpy()),))
    if dtype.kind in "fiub" or (isinstance(dtype, np.dtype) and dtype.kind != "O"):
        return _read_vector(series.to_numpy())
    codes, values = series.factorize()
    if dtype.name.startswith("str"):
        return Column((Chunk(codes),), _read_pandas_dictionary(values))
    return _read_objects(values.tolist(), codes)


def _is_one_block(frame: Any) -> bool:
    """Whether the frame converts to a native array without a copy."""
    # An optional shortcut: converting even one row of a Categorical converts all of its levels.
    if not getattr(getattr(frame, "_mgr", None), "is_single_block", True):
        return False
    head = frame.iloc[:1] if math.prod(frame.shape) > _MAX_PROBED_CELLS else frame
    first = head.to_numpy()
    return first.dtype in NATIVE_TYPES and np.may_share_memory(first, head.to_numpy())


def _read_pandas(frame: Any) -> Table:
    if frame.ndim == 1:
        labels = None if isinstance(frame.name, (int, np.integer)) else (frame.name,)
        return Table(len(frame), 1, labels, lambda _: _read_pandas_column(frame), is_vector=True)
    rows, width = frame.shape
    matrix = Chunk(frame.to_numpy()) if width > 1 and _is_one_block(frame) else None
    labels = tuple(frame.columns.tolist())

    def get_column(j: int) -> Column:
        is_key = isinstance(labels[j], str) and frame.columns.is_unique  # twice as fast as iloc
        return _read_pandas_column(frame[labels[j]] if is_key else frame.iloc[:, j])

    return Table(rows, width, labels, get_column, matrix)


def _read_categorical(values: Any) -> Table:
    return _read_pandas(sys.modules["pandas"].Series(values, copy=False))


def _read_polars_column(series: Any) -> Column:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype in (polars.String, polars.Enum):
        if dtype == polars.String:
            series = series.cast(polars.Enum(series.drop_nulls().unique().sort()))
        indices, is_enum = _read_polars_column(series.to_physical()).chunks, dtype == polars.Enum
        return Column(indices, series.dtype.categories.to_list(), is_enum, is_enum)
    if dtype == polars.Categorical:  # its codes index a dictionary that other columns may share
        levels = series.drop_nulls().unique().sort()
        codes = levels.to_physical().to_numpy()
        renumbered = np.zeros(int(codes.max(initial=0)) + 1, np.int32)
        renumbered[codes] = np.arange(len(codes))
        indices = _read_polars_column(series.to_physical()).chunks
        indices = tuple(chunk._replace(values=renumbered[chunk.values]) for chunk in indices)
        return Column(indices, levels.cast(str).to_list(), True)
    if dtype.is_decimal() or dtype == polars.Null or str(dtype).endswith("Int128"):
        narrowed = series.cast(polars.Float64)  # NumPy has none of these types
        if (narrowed.abs() >= MAX_EXACT_INTEGER).any():
            return _read_vector(np.array(series.to_list(), object))
        series = narrowed
    elif not dtype.is_numeric() and dtype != polars.Boolean:
        raise ValueError(f"values of type {dtype} are neither real numbers nor text")
    if series.null_count():
        values = series.fill_null(strategy="zero").to_numpy()
        return Column((_make_chunk(values, series.is_null().to_numpy()),))
    chunks = series.get_chunks() if series.n_chunks() > 1 else [series]
    return Column(tuple(Chunk(chunk.to_numpy()) for chunk in chunks))


def _read_polars(frame: Any) -> Table:
    is_vector = len(frame.shape) == 1
    columns = [frame] if is_vector else frame.get_columns()
    labels = tuple(column.name for column in columns)
    rows, width = len(frame), len(columns)
    return Table(rows, width, labels, lambda j: _read_polars_column(columns[j]), None, is_vector)


def _read_arrow_chunk(array: Any) -> Chunk:
    dtype = np.dtype(array.type.to_pandas_dtype())
    array = array.cast("uint8") if dtype.kind == "b" else array  # from one bit a value
    bitmap, data = array.buffers()
    values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    validity = np.frombuffer(bitmap, np.uint8) if array.null_count else None
    return Chunk(values, validity, array.offset)


def _read_arrow_dictionary(array: Any) -> Dictionary:
    arrow = sys.modules["pyarrow"]
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    if len(array) and not array.null_count:
        if array.type in (arrow.string(), arrow.large_string()):
            array = array.cast(arrow.large_string())
            _, offsets, data = array.buffers()
            offsets = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
            return PackedStrings(offsets, np.frombuffer(data, np.uint8))
        if arrow.types.is_signed_integer(array.type):
            return cast(Array, array.cast(arrow.int64()).to_numpy())
    return cast(list[Any], array.to_pylist())


def _read_arrow_column(column: Any) -> Column:
    arrow, dtype = sys.modules["pyarrow"], column.type
    types = arrow.types
    column = column if hasattr(column, "chunks") else arrow.chunked_array([column])
    if types.is_integer(dtype) or types.is_floating(dtype) or types.is_boolean(dtype):
        chunks = tuple(_read_arrow_chunk(chunk) for chunk in column.chunks if len(chunk))
        return Column(chunks or (Chunk(np.empty(0, dtype.to_pandas_dtype())),))
    try:
        encoded = column.dictionary_encode().combine_chunks()
    except arrow.ArrowNotImplementedError:
        raise ValueError(f"values of type {dtype} are neither real numbers nor text") from None
    except arrow.ArrowInvalid:  # the chunks' dictionaries have nulls, or overflow the index type
        encoded = column.cast(dtype.value_type).dictionary_encode().combine_chunks()
    is_category = types.is_dictionary(dtype)
    if is_category or "string" in str(dtype):
        indices = _read_arrow_column(encoded.indices).chunks
        values = _read_arrow_dictionary(encoded.dictionary)
        return Column(indices, values, is_category, is_category and dtype.ordered)
    return _read_objects(encoded.dictionary.to_pylist(), np.asarray(encoded.indices.fill_null(-1)))


def _read_arrow(table: Any) -> Table:
    if not hasattr(table, "column_names"):
        return Table(len(table), 1, None, lambda _: _read_arrow_column(table), is_vector=True)
    labels = tuple(table.column_names)
    return Table(len(table), len(labels), labels, lambda j: _read_arrow_column(table.column(j)))


def _read_sparse(matrix: Any) -> Table:
    is_vector = matrix.ndim == 1
    csr = (matrix.reshape(-1, 1) if is_vector else matrix).tocsr()
    rows, width = csr.shape
    chunk = Chunk(_as_native(csr.data), csr=(csr.indptr, csr.indices, width))
    return Table(
        rows, width, None, lambda j: _read_vector(csr[:, [j]].toarray()[:, 0]), chunk, is_vector
    )


_READERS: list[tuple[str, tuple[str, ...], Callable[[Any], Table]]] = [
    ("pandas", ("DataFrame", "Series"), _read_pandas),
    ("pandas", ("Categorical",), _read_categorical),
    ("polars", ("DataFrame", "Series"), _read_polars),
    ("pyarrow", ("Table", "RecordBatch", "Array", "ChunkedArray"), _read_arrow),
    ("scipy.sparse", ("spmatrix", "sparray"), _read_sparse),
]
