"""X, Y and the row weights as the extension takes them: plain arrays, or column groups.

Pickles name `Schema` and `Encoding`, so both keep their module and their attributes.
"""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _core
from ._columns import (
    Chunk,
    Column,
    Dictionary,
    PackedStrings,
    Table,
    are_native,
    are_strings,
    as_table,
    drop_unused_entries,
    format_entry,
    is_number,
    is_pandas,
)

Missing = Literal["error", "drop"] | None
Delays = int | Iterable[int] | None
ColumnSelection = str | int | Iterable[str | int] | None
MissingCodes = str | float | Iterable[str | float] | None

INPUT, TARGET, ROW_WEIGHT = range(3)  # purelin_role
AS_STORED, AS_INFERRED, AS_LEVELS, AS_NUMBERS = range(4)  # purelin_usage
AS_ABSORBED = 4  # AS_LEVELS, with purelin_column.absorbed set


class Schema(NamedTuple):
    """As purelin_schema, whose columns come from the data."""

    inputs: None = None
    targets: None = None
    degree: int = 1
    delays: tuple[int, ...] = (0,)
    missing_codes: tuple[str, ...] = ()
    target_axis: bool = False


# The name, the usage, the dictionary, and whether that is ordered.
Field = tuple[str | None, int, tuple[str, ...] | Dictionary | None, bool]
Group = tuple[int, tuple[Field, ...] | None, tuple[Chunk, ...]]  # role, fields, chunks
# The schema and has_missing, then either the groups and the row count, or x, y and the row weights.
Data = tuple[Schema | None, bool, *tuple[Any, ...]]
# The absorbed inputs whose levels were strings, and None if the classes were. The library stores
# every level as text, so "1" could not otherwise be told from 1.
TextColumns = frozenset[str | None]
NO_TEXT: TextColumns = frozenset()
TEXT_CLASSES: TextColumns = frozenset([None])


def restore_text_columns(pickled: TextColumns | bool) -> TextColumns:
    """Pickles of the first release say only whether the classes were strings."""
    return TEXT_CLASSES if pickled is True else pickled or NO_TEXT


def _has_text(column: Column) -> bool:
    entries = column.dictionary
    if isinstance(entries, list):
        return any(isinstance(entry, str) for entry in entries)
    return isinstance(entries, PackedStrings)


def _as_iterable(values: Any) -> Iterable[Any]:
    if values is None:
        return ()
    return values if np.iterable(values) and not isinstance(values, str) else (values,)


def _parse_delays(delays: Delays) -> tuple[int, ...]:
    if isinstance(delays, str):
        raise TypeError(f"delays takes numbers, such as range(4) or [1, 2, 12], not {delays!r}")
    taps = sorted(set(map(operator.index, islice(_as_iterable(delays), _core.MAX_DELAY + 2))))
    if not taps or taps[0] < 0 or taps[-1] > _core.MAX_DELAY:
        raise ValueError(f"delays must list taps, each 0 or more and at most {_core.MAX_DELAY}")
    return tuple(taps)


def check_row_order(*arguments: Any) -> None:
    """Rows pair by position, so pandas indexes must not be permutations of one another."""
    indexes: list[Any] = []
    for argument in arguments:
        if argument is None or type(argument) is np.ndarray:
            continue
        for data in argument.values() if isinstance(argument, Mapping) else [argument]:
            if is_pandas(data) and not any(map(data.index.equals, indexes)):
                indexes.append(data.index)
    for a, b in combinations(indexes, 2):
        if (len(a), a.nlevels) == (len(b), b.nlevels) and a.isin(b).all() and b.isin(a).all():
            raise ValueError(
                "two pandas indexes have the same row labels in different orders; align them with "
                ".loc[index], or pass .to_numpy() to pair the rows by position"
            )


def _get_names(table: Table) -> tuple[str, ...] | None:
    """In a fit, labels that only repeat the positions, as pandas's defaults do, are no names."""
    labels = table.labels or ()
    if not labels or all(label in (None, "", j) for j, label in enumerate(labels)):
        return None
    return tuple(map(str, labels))


def _describe_column(column: Column, name: str | None, usage: int) -> Field:
    """`usage` is AS_INFERRED where the caller has declared none."""
    values = column.dictionary
    if values is None:
        return name, usage, None, False
    if usage == AS_INFERRED and (column.is_category or not len(values)):
        usage = AS_STORED
    if not isinstance(values, list):
        return name, usage, values, column.is_ordered
    if are_strings(values):
        return name, usage, tuple(values), column.is_ordered
    if usage == AS_INFERRED:
        objects = [value for value in values if not isinstance(value, str | bytes | None)]
        for value in objects:
            if not is_number(value):
                raise ValueError(f"it holds {value!r}, which is neither a real number nor text")
        usage = AS_NUMBERS if objects else usage  # any text among numbers must be a missing code
    return name, usage, tuple(map(format_entry, values)), column.is_ordered


def _make_groups(
    table: Table,
    role: int,
    names: Sequence[str] | None,
    usage: int = AS_STORED,
    usages: Mapping[int, int] = {},
    indices: Iterable[int] | None = None,
) -> list[Group]:
    """One group for a matrix, and otherwise one for each column in `indices` (by default, all).

    `usages` overrides `usage` for the columns at those indices.
    """
    if table.matrix is not None:
        if not names and not usages:
            return [(role, None, (table.matrix,))]
        fields: list[Field] = [(None, usage, None, False)] * table.width
        if names:
            fields = [(name, usage, None, False) for name in names]
        for j, declared in usages.items():
            fields[j] = fields[j][0], declared, None, False
        return [(role, tuple(fields), (table.matrix,))]
    groups: list[Group] = []
    errors = []
    for j in range(table.width) if indices is None else indices:
        try:
            column = table.get_column(j)
            field = _describe_column(column, names[j] if names else None, usages.get(j, usage))
            groups.append((role, (field,), column.chunks))
        except ValueError as error:
            errors.append(f"column {names[j] if names else j + 1!r}: {error}")
    if errors:
        raise ValueError("\n".join(errors))
    return groups


def _get_names_to_match(table: Table, role: int) -> tuple[str, ...] | None:
    """None if the columns are matched by position."""
    is_lone_target = role == TARGET and table.width == 1
    if is_lone_target or not table.labels or table.labels in ((None,), ("",)):
        return None
    return tuple(map(str, table.labels))


def select_columns(data: Any, role: int, expected: tuple[str, ...]) -> Table:
    """The columns of `data` that match `expected`, under those names and in that order."""
    table = as_table(data)
    if (names := _get_names_to_match(table, role)) and names != expected:
        indices = _core.match_columns(expected, role, names)
        return Table(table.rows, len(indices), expected, lambda j: table.get_column(indices[j]))
    if table.width != len(expected):
        role_name = "inputs" if role == INPUT else "targets"
        raise ValueError(f"the {role_name} have {table.width} columns, not {len(expected)}")
    return replace(table, labels=expected)


def _read_tables(X: Any, Y: Any, row_weights: Any) -> tuple[Table, Table, list[Group]]:
    """The inputs, the targets, and the groups of the row weights."""
    check_row_order(X, Y, row_weights)
    inputs, targets = as_table(X), as_table(Y)
    weights = None if row_weights is None else as_table(row_weights)
    for name, table in (("targets", targets), ("row weights", weights)):
        if table and table.rows != (rows := inputs.rows):
            raise ValueError(f"the inputs have {rows} rows, but the {name} have {table.rows}")
    if weights and weights.width != 1:
        raise ValueError(f"the row weights have {weights.width} columns, where 1 is expected")
    return inputs, targets, _make_groups(weights, ROW_WEIGHT, None, AS_NUMBERS) if weights else []


def _drops_missing(missing: Missing, has_codes: bool) -> bool:
    if missing not in ("error", "drop", None):
        raise ValueError(f"missing must be 'error' or 'drop', not {missing!r}")
    return missing == "drop" if missing else has_codes


class Columns:
    """The columns that a model, a summary or a filter already has.

    What costs time for each column is read on demand, because sparse matrices have millions.
    """

    def __init__(self, handle: "_core.ModelHandle | _core.SummaryHandle") -> None:
        self._handle, self._names = handle, dict[int, tuple[str, ...]]()
        description = _core.describe_columns(handle) or (0, False, False)
        self.input_count, self.has_codes, self.has_target_axis = description

    @cached_property
    def has_levels(self) -> bool:
        """Then a plain array's numbers would be read as level indices."""
        return _core.has_levels(self._handle)

    def get_names(self, role: int) -> tuple[str, ...]:
        if role not in self._names:
            self._names[role] = _core.get_names(self._handle, role)
        return self._names[role]

    def _select_groups(self, table: Table, role: int) -> list[Group]:
        """Only the columns that the library will use, so that the others may have any type."""
        names, indices = _get_names_to_match(table, role), None
        if names is not None and names != self.get_names(role):
            indices = sorted(_core.match_columns(self.get_names(role), role, names))
        if table.matrix is None:
            read = table.get_column
            table = Table(table.rows, table.width, None, lambda j: drop_unused_entries(read(j)))
        return _make_groups(table, role, names, indices=indices)

    def match_inputs(self, X: Any, missing: Missing) -> Data:
        check_row_order(X)
        inputs = as_table(X)
        groups = self._select_groups(inputs, INPUT)
        return None, _drops_missing(missing, self.has_codes), tuple(groups), inputs.rows

    def match_data(self, X: Any, Y: Any, row_weights: Any, missing: Missing) -> Data:
        drops = _drops_missing(missing, self.has_codes)
        if are_native(X, Y, row_weights) and not self.has_levels:
            return None, drops, X, Y, row_weights
        inputs, targets, weights = _read_tables(X, Y, row_weights)
        groups = self._select_groups(inputs, INPUT)
        groups += self._select_groups(targets, TARGET) + weights
        return None, drops, tuple(groups), inputs.rows


def _find_column(keyword: str, item: str | int, names: tuple[str, ...] | None, width: int) -> int:
    """The index of the input that an item of `categorical` or `absorb` refers to."""
    if isinstance(item, (bool, np.bool_)):
        raise ValueError(f"{keyword} takes names or indices, not a mask")
    if isinstance(item, str) and names:
        try:
            return _core.match_columns((item,), INPUT, names)[0]
        except ValueError as error:
            raise ValueError(f"{keyword} names {item!r}: {error}") from None
    if isinstance(item, str):
        default_name = re.fullmatch("c([1-9][0-9]*)", item.strip().lower())
        if not default_name or int(default_name[1]) > width:
            raise ValueError(f"{keyword} names {item!r}, but the columns are 'c1' to 'c{width}'")
        return int(default_name[1]) - 1
    if not -width <= operator.index(item) < width:
        raise ValueError(f"{keyword} has the index {item}, but there are {width} columns")
    return operator.index(item) % width


class Encoding:
    """The keywords that say how raw columns become inputs and outputs."""

    is_known = True  # False in a summary whose columns came from a file or another summary
    absorb: Sequence[str | int] = ()  # pickles of the first release lack it

    def __init__(
        self,
        poly: int = 1,
        delays: Delays = None,
        categorical: ColumnSelection = None,
        classify: bool | None = None,
        missing: Missing = None,
        na: MissingCodes = None,
        absorb: ColumnSelection = None,
    ) -> None:
        if not 1 <= operator.index(poly) <= _core.MAX_DEGREE:
            raise ValueError(f"poly must be 1 or more, and at most {_core.MAX_DEGREE}, not {poly}")
        taps = (0,) if delays is None else _parse_delays(delays)
        codes = tuple(map(str, _as_iterable(na)))
        self.schema = Schema(degree=poly, delays=taps, missing_codes=codes)
        self.categorical, self.absorb = [*_as_iterable(categorical)], [*_as_iterable(absorb)]
        self.classify, self.missing = classify, missing
        self.drops = _drops_missing(missing, bool(codes))

    def describe(self, X: Any, Y: Any, row_weights: Any = None) -> tuple[Data, TextColumns]:
        """Data to train on, and which of its labels are text."""
        if not (self.categorical or self.absorb or self.classify) and are_native(X, Y, row_weights):
            schema = self.schema if Y.ndim == 1 else self.schema._replace(target_axis=True)
            return (schema, self.drops, X, Y, row_weights), NO_TEXT
        inputs, targets, weights = _read_tables(X, Y, row_weights)
        names, usage = _get_names(inputs), AS_NUMBERS if inputs.is_numeric else AS_INFERRED
        usages, text_columns = {}, NO_TEXT
        for item in self.categorical:
            usages[_find_column("categorical", item, names, inputs.width)] = AS_LEVELS
        if self.absorb:
            inputs = replace(inputs, get_column=cache(inputs.get_column))
        for item in self.absorb:
            usages[_find_column("absorb", item, names, inputs.width)] = AS_ABSORBED
        groups = _make_groups(inputs, INPUT, names, usage, usages)
        for j, declared in usages.items():
            if declared == AS_ABSORBED and not inputs.matrix and _has_text(inputs.get_column(j)):
                text_columns |= {names[j] if names else f"c{j + 1}"}
        usage = AS_NUMBERS if targets.is_numeric or self.classify is False else AS_INFERRED
        classes = dict.fromkeys(range(targets.width), AS_LEVELS) if self.classify else {}
        if targets.matrix is None:
            targets = replace(targets, get_column=cache(targets.get_column))
        groups += _make_groups(targets, TARGET, _get_names(targets), usage, classes) + weights
        if targets.matrix is None and targets.width and _has_text(targets.get_column(0)):
            text_columns |= TEXT_CLASSES
        schema = self.schema._replace(target_axis=not targets.is_vector)
        return (schema, self.drops, tuple(groups), inputs.rows), text_columns
