"""The same table gives the same model and predictions in C, the command and Python."""

import subprocess
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
import purelin
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

ROWS = 24
RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, ROWS))
DAY = 86_400 * 10**9
START_TIME = 1_700_000_000_123_456_789

# In the order of purelin_type.
C_TYPES = [np.dtype(code) for code in "dfeqihbQIHB?"]
INPUT, TARGET, ROW_WEIGHT = range(3)
AS_STORED, AS_INFERRED, AS_LEVELS, AS_NUMBERS = range(4)


@dataclass
class Case:
    """The target is the column y, and the row weights are the column w, if there is one."""

    columns: dict  # Arrow arrays, or what converts to them
    design: dict = field(default_factory=dict)  # the expected inputs, with NaN in dropped rows
    outputs: np.ndarray | None = None  # a classifier's expected targets
    classes: list | None = None
    categorical: str = ""
    classify: bool = False
    na: str = ""

    def __post_init__(self):
        self.table = pa.table({"y": Y} | self.columns)


def repeat(*values):
    return [values[i % len(values)] for i in range(ROWS)]


def make_level_case(cells, levels, **options):
    """`levels` gives each cell's expected level, or None for a missing one."""
    names = sorted(set(levels) - {None})
    design = {
        f"g={name}": [np.nan if level is None else level == name for level in repeat(*levels)]
        for name in names[1:]
    }
    return Case({"g": repeat(*cells), "x": X}, design | {"x": X}, **options)


def make_class_case(labels, classes, **options):
    y = repeat(*labels)
    signs = np.where(np.array(y)[:, None] == sorted(labels), 1.0, -1.0)
    outputs = signs if len(labels) > 2 else signs[:, 1:]
    return Case({"x": X, "y": y}, {"x": X}, outputs, classes, **options)


NUMBERS = {
    dtype.name: (
        RNG.integers(0, 2 if dtype.kind == "b" else 100, ROWS) / 4 ** (dtype.kind == "f")
    ).astype(dtype)
    for dtype in C_TYPES
}
WITH_NULLS = {"a": repeat(1, 5, None, 2, 9, 4, 7), "b": [None, *X[1:]]}
CASES = {
    "numeric types": Case(NUMBERS, NUMBERS),
    "Unicode forms": make_level_case(
        ["caf\u00e9", "cafe\u0301", "bar", "th\u00e9"],
        ["caf\u00e9", "caf\u00e9", "bar", "th\u00e9"],
    ),
    "no-break spaces": make_level_case(
        ["New York", "New\u00a0York", "\u00a0Bath", "Bath "],
        ["New York", "New York", "Bath", "Bath"],
    ),
    "decades": make_level_case(*2 * [["20s", "30s", "40s"]]),
    "declared times": make_level_case(*2 * [["10:15", "12:30", "18:00"]], categorical="g"),
    "numbered labels": make_level_case(*2 * [["1_Good", "2_Fair", "3_Poor"]]),
    "quoted codes": make_level_case(*2 * [["01220", "01350", "20500"]]),
    "quoted NA": make_level_case(*2 * [["AF", "EU", "NA"]]),
    "declared levels": make_level_case([2.0, 2.5, 7.0], ["2", "2.5", "7"], categorical="g"),
    "null numbers": Case(WITH_NULLS, WITH_NULLS),
    "null levels": make_level_case(["a", "b", None, "c", "#N/A"], ["a", "b", None, "c", None]),
    "text code in another case": make_level_case(
        ["a", "b", "Refused", "c", "REFUSED"], ["a", "b", None, "c", None], na="refused"
    ),
    "numeric code": Case({"a": repeat(1, -200, 4, 9)}, {"a": repeat(1, None, 4, 9)}, na="-200.0"),
    "text classes": make_class_case(["cat", "ant", "bee"], ["ant", "bee", "cat"]),
    "numeric classes": make_class_case([10.0, 2.0], ["2", "10"], classify=True),
    "row weights": Case({"x": X, "w": repeat(1, 0, 3, 2)}, {"x": X}),
    "nanosecond times": Case(
        {"t": START_TIME + DAY * np.arange(ROWS)}, {"t": START_TIME + DAY * np.arange(ROWS)}
    ),
}
# Each is rejected by a message that matches the pattern.
INVALID_CASES = {
    "currency": (Case({"bad": repeat("$1,200", "$950")}), "'bad'"),
    "units": (Case({"bad": repeat("12 kg", "7.5 kg")}), "'bad'"),
    "dates": (Case({"bad": repeat("2020-01-01", "2020-01-02")}), "'bad'"),
    "times": (Case({"bad": repeat("10:15", "12:30")}), "time"),
    "a word among numbers": (Case({"bad": repeat("1.5", "2.5", "4.5", "oops")}), "'oops'"),
    "identifiers": (Case({"bad": [f"id{i}" for i in range(ROWS)]}), "identifier"),
    "levels that differ in case": (Case({"bad": repeat("yes", "Yes", "no")}), "differ only in"),
    "infinity": (Case({"bad": [*X[1:], np.inf]}), "'bad'"),
    "lost integer digits": (Case({"bad": START_TIME + np.arange(ROWS)}), "precision"),
    "negative weights": (Case({"x": X, "w": repeat(1, -1)}), "negative"),
}


def write_csv(table, path):
    """Strings are quoted and numbers are not, as R writes them. Booleans are 0 and 1."""

    def format_cell(cell):
        return f'"{cell}"' if isinstance(cell, str) else "" if cell is None else str(+cell)

    rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    path.write_text("".join(",".join(map(format_cell, row)) + "\n" for row in rows), "utf-8")
    return path


def run_program(directory, *command):
    """The standard output. A failure is a ValueError, as in Python."""
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120)
    assert process.returncode in (0, 1), process.stderr
    if process.returncode:
        raise ValueError(process.stderr)
    return process.stdout


class Interface:
    """Fits a case into the model file at `path`, or predicts a table from that file."""

    def __init__(self, build, directory):
        self.build, self.directory = build, directory


class Command(Interface):
    def run(self, table, *arguments):
        csv = write_csv(table, self.directory / "table.csv")
        run_program(self.directory, self.build / "purelin", *arguments, csv)

    def fit(self, case, path):
        options = ["--row-weights=w"] * ("w" in case.columns) + ["--classify"] * case.classify
        options += [f"--categorical={case.categorical}"] * bool(case.categorical)
        options += [f"--na={case.na}"] * bool(case.na)
        self.run(case.table, "fit", "-y", "y", "-o", path, *options)

    def predict(self, table, path):
        scores = ["--scores"] * (purelin.load(path).classes is not None)
        self.run(table, "predict", "-o", "outputs.npy", *scores, path)
        return np.load(self.directory / "outputs.npy")


class CFile(Interface):
    def describe(self, case):
        csv = write_csv(case.table, self.directory / "table.csv")
        return ["file", csv, "w" * ("w" in case.columns), case.categorical, "1" * case.classify]

    def run(self, *arguments):
        return run_program(self.directory, self.build / "tests/interfaces/client", *arguments)

    def fit(self, case, path):
        self.run("fit", path, case.na, *self.describe(case))

    def predict(self, table, path):
        case = Case({})
        case.table = table
        return np.array(self.run("predict", path, "", *self.describe(case)).split(), float)


class CBatches(CFile):
    def describe(self, case):
        arguments = ["batches", str(len(case.table))]
        for name in case.table.column_names:
            column, usage = case.table[name].combine_chunks(), AS_STORED
            if pa.types.is_string(column.type):
                encoded = column.dictionary_encode()
                entries = "".join(f"{entry}\0" for entry in encoded.dictionary.to_pylist())
                (self.directory / f"{name}.levels").write_text(entries, "utf-8")
                column, usage = encoded.indices, AS_INFERRED
            if name == case.categorical or (name == "y" and case.classify):
                usage = AS_LEVELS
            cells = column.to_pylist()
            values = np.array([cell or 0 for cell in cells], column.type.to_pandas_dtype())
            values.tofile(self.directory / f"{name}.values")
            validity = np.packbits([cell is not None for cell in cells], bitorder="little")
            validity.tofile(self.directory / f"{name}.validity")
            role = {"y": TARGET, "w": ROW_WEIGHT}.get(name, INPUT)
            arguments += map(str, [name, role, C_TYPES.index(values.dtype), usage])
        return arguments


class Arrow(Interface):
    def convert(self, table):
        return pa.concat_tables([table[:5], table[5:]])

    def fit(self, case, path):
        inputs = case.table.drop_columns([n for n in "yw" if n in case.table.column_names])
        frame = self.convert(case.table)
        model = purelin.fit(
            self.convert(inputs),
            self.convert(case.table.select(["y"])),
            row_weights=frame["w"] if "w" in case.columns else None,
            categorical=case.categorical or None,
            classify=case.classify or None,
            na=case.na or None,
            missing="drop",
        )
        model.save(path)

    def predict(self, table, path):
        return purelin.load(path).predict(self.convert(table), scores=True, missing="drop")


class Pandas(Arrow):
    def convert(self, table):
        return table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


class Polars(Arrow):
    def convert(self, table):
        return pl.from_arrow(table)


@pytest.fixture(params=[CFile, CBatches, Command, Pandas, Polars, Arrow])
def interface(request, build, tmp_path):
    return request.param(build, tmp_path)


def solve_with_numpy(case):
    """The weights [k, m], the fitted values [n, k], and the number of rows used."""
    design = np.column_stack([np.array(column, float) for column in case.design.values()])
    targets = Y[:, None] if case.outputs is None else case.outputs
    weights = np.array(case.columns.get("w", np.ones(ROWS)), float)
    used = ~np.isnan(design).any(axis=1) & (weights > 0)
    scale, root = design[used].std(axis=0), np.sqrt(weights[used, None])
    design = np.c_[(design - design[used].mean(axis=0)) / scale, np.ones(ROWS)]
    solution = np.linalg.lstsq(root * design[used], root * targets[used])[0]
    return solution[:-1].T / scale, design @ solution, used.sum()


@pytest.mark.parametrize("name", CASES)
def test_fit_gives_the_same_model(name, interface, tmp_path):
    case = CASES[name]
    interface.fit(case, tmp_path / "model")
    report, (weights, _, row_count) = (
        purelin.load(tmp_path / "model").report,
        solve_with_numpy(case),
    )
    assert report["inputs"] == list(case.design)
    assert report.get("classes") == case.classes
    assert report["rows"] == row_count
    assert_allclose(report["weights"], weights, rtol=1e-9)


@pytest.mark.parametrize("name", CASES)
def test_one_saved_model_gives_the_same_predictions(name, interface, build, tmp_path):
    case = CASES[name]
    Command(build, tmp_path).fit(case, tmp_path / "model")
    reordered = case.table.select(case.table.column_names[::-1])
    outputs = interface.predict(reordered, tmp_path / "model")
    assert_allclose(outputs.reshape(ROWS, -1), solve_with_numpy(case)[1], rtol=0, atol=1e-9)


def test_booleans_match_the_words_true_and_false(interface, tmp_path):
    flags = repeat(True, False, False)
    words = pa.table({"g": [str(flag).upper() for flag in flags]})
    expected = np.where(flags, Y[flags].mean(), Y[np.logical_not(flags)].mean())
    purelin.fit({"g": flags}, Y).save(tmp_path / "model")
    assert_allclose(interface.predict(words, tmp_path / "model").ravel(), expected)
    assert_allclose(purelin.fit(words, Y).predict({"g": flags}), expected)


@pytest.mark.parametrize("name", INVALID_CASES)
def test_invalid_tables_are_rejected(name, interface, tmp_path):
    case, pattern = INVALID_CASES[name]
    with pytest.raises(ValueError, match=pattern):
        interface.fit(case, tmp_path / "model")
    assert not (tmp_path / "model").exists()
