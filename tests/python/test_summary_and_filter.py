"""Summaries and filters."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import purelin
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_batches_merges_and_copies(dtype, rng, solve_with_numpy, tmp_path):
    X, Y = rng.integers(0, 99, (60_000, 3)).astype(dtype), rng.standard_normal((60_000, 2))
    first = purelin.Summary().add(pd.DataFrame(X[:9], columns=list("abc")), Y[:9])
    first.add(X[9:9], Y[9:9]).add(X[9:40_000], Y[9:40_000]).save(tmp_path / "first")
    rest = purelin.Summary().add(pd.DataFrame(X[40_000:, ::-1], columns=list("cba")), Y[40_000:])
    copies = [copy.copy(first), pickle.loads(pickle.dumps(first))]
    for summary in (*copies, purelin.Summary.load(tmp_path / "first")):
        assert summary.merge(rest).rows == 60_000
        assert_allclose(summary.solve().weights, solve_with_numpy(X, Y)[0], atol=1e-14)
    assert first.rows == 40_000
    fewer = copies[0].select(["c", "a"]).solve()
    assert_allclose(fewer.weights, solve_with_numpy(X[:, [2, 0]], Y)[0], atol=1e-14)


def test_timestamps_a_row_at_a_time():
    summary = purelin.Summary()
    for i in range(4):
        summary.add([1.7e9 + i], [1 + 2 * i])
    model = summary.solve()
    assert_allclose([model.weights[0, 0], model.bias[0]], [2, -3399999999], rtol=1e-10)


def test_later_batches_add_levels_and_classes():
    summary = pickle.loads(pickle.dumps(purelin.Summary(categorical=0, classify=True)))
    for group, label in [(30, "7"), (4, "8"), (100, "9")]:
        summary.add(np.full(2, group), [label] * 2)
    model = summary.solve()
    assert model.report["inputs"] == ["c1=30", "c1=100"]
    assert model.predict([4, 100, 30]).tolist() == ["8", "9", "7"]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("first_rows", [0, 1])
def test_first_batch_without_levels(library, first_rows):
    frame, y = pd.DataFrame({"g": [None, *"abab"]}, dtype="string"), np.array([9, 1, 3, 1, 3])
    summary = purelin.Summary(missing="drop").add(library(frame[:first_rows]), y[:first_rows])
    assert_allclose(summary.add(library(frame[1:]), y[1:]).solve().weights, [[2]])


def test_failed_call_leaves_summary_unchanged():
    summary = purelin.Summary()
    with pytest.raises(ValueError, match="no rows"):
        summary.solve()
    with pytest.raises(ValueError, match="NaN"):
        summary.add(np.full((2, 5), np.nan), [1, 2])
    summary.add([0, 1], [1, 3])
    for X in (np.array([5, np.nan]), np.ones((2, 2)), np.ones((2, 2), np.int8), ["a", "b"]):
        with pytest.raises(ValueError):
            summary.add(X, np.zeros(2))
    with pytest.raises(ValueError, match="itself"):
        summary.merge(summary)
    with pytest.raises(ValueError, match="in one summary but not in the other"):
        summary.merge(purelin.Summary().add({"x": [1]}, [1]))
    assert summary.rows == 2
    assert_allclose(summary.solve().weights, [[2]])


@pytest.mark.parametrize("by_sample", [False, True])
def test_the_widrow_hoff_rule(by_sample):
    x, d = [(1, 2), (2, 1), (2, 3), (3, 1)], [4, 5, 7, 7]
    layer = purelin.Filter("lms", rate=0.1)
    outputs = list(map(layer.process, x, d)) if by_sample else layer.process(x, d)
    assert_allclose(outputs, [0, 2, 6, 5.8])
    assert_allclose(layer.weights, [[1.56, 1.52]])
    assert_allclose(layer.bias, [0.92])
    assert layer.model.report["rank"] is None


@pytest.mark.parametrize("rule", ["lms", "nlms", "rls"])
def test_delay_line_persists_between_calls(rule, rng):
    x = rng.integers(-9, 9, 40_000, np.int16)  # as from a sound file
    d = np.column_stack([np.convolve(x, taps)[: len(x)] for taps in ([3, 2, 1], [0, 0, -1])])
    one_call, parts = (purelin.Filter(rule, delays=range(3), bias=False) for _ in range(2))
    outputs = one_call.process(x, d)
    slices = [slice(0, 1), slice(1, 1), slice(1, 100), slice(100, None)]
    assert_allclose(np.concatenate([parts.process(x[i], d[i]) for i in slices]), outputs, atol=1e-9)
    assert_array_equal(np.flatnonzero(np.isnan(outputs[:, 0])), [0, 1])
    assert_allclose(one_call.weights, [[3, 2, 1], [0, 0, -1]], atol=1e-6)


def test_starting_from_a_model():
    model = purelin.fit({"x": [0, 1, 0, 1], "g": list("aabb")}, [1, 3, 11, 13])
    layer = purelin.Filter("lms", rate=0.1, start=model)
    assert layer.process({"g": "b", "x": 2}, 16) == pytest.approx(15)
    assert_allclose(layer.weights, [[2.2, 10.1]])
    with pytest.raises(ValueError, match="takes its delays"):
        purelin.Filter(start=model, delays=[1])


def test_failed_call_leaves_filter_unchanged():
    with pytest.raises(ValueError, match="lms, nlms or rls"):
        purelin.Filter("svd")
    layer = purelin.Filter("lms", rate=0.5, bias=False)
    with pytest.raises(ValueError, match="no weights"):
        layer.model.save("unreached")
    layer.process(1, 2)
    with pytest.raises(ValueError, match="row 2"):
        layer.process([1, 1], [5, np.nan])
    with pytest.raises(ValueError, match="rate"):
        layer.process(np.full(500, 10.0), np.ones(500))
    assert_allclose(layer.weights, [[1]])


@pytest.mark.parametrize("initial_rows", [5, 2000])
@pytest.mark.parametrize("rows", [1, 100, 256])
def test_invalid_small_batch_is_rolled_back(initial_rows, rows):
    z = np.random.default_rng(rows).standard_normal((initial_rows + rows, 4))
    summary = purelin.Summary().add(z[:initial_rows, :3], z[:initial_rows, 3])
    batch = z[initial_rows:].copy()
    batch[-1, 3] = np.inf
    with pytest.raises(ValueError, match=f"row {rows} "):
        summary.add(batch[:, :3], batch[:, 3])
    with pytest.raises(ValueError, match="negative"):
        summary.add(z[initial_rows:, :3], z[initial_rows:, 3], -np.ones(rows))
    assert summary.rows == initial_rows
    model = summary.add(z[initial_rows:, :3], z[initial_rows:, 3]).solve()
    expected = np.linalg.lstsq(np.c_[z[:, :3], np.ones(len(z))], z[:, 3])[0]
    np.testing.assert_allclose([*model.weights[0], *model.bias], expected, atol=1e-12)


def test_float32_batch_raises_rank_tolerance():
    parts = np.random.default_rng(0).standard_normal((60, 2))
    x, y = np.c_[parts, parts.sum(axis=1)], parts[:, 0]
    summary = purelin.Summary().add(x[:30], y[:30]).add(x[30:].astype("f"), y[30:])
    assert summary.solve().report["rank"] == 2


MISSING_COLUMNS = {
    "objects": pd.Series([None, None], dtype=object),
    "strings": pd.Series([None, None], dtype="str"),
    "empty strings": ["", ""],
    "floats": [np.nan, np.nan],
    "polars strings": pl.Series([None, None], dtype=pl.String),
    "Arrow nulls": pa.array([None, None]),
}


@pytest.mark.parametrize("missing_column", MISSING_COLUMNS.values(), ids=MISSING_COLUMNS)
@pytest.mark.parametrize(
    ("x", "inputs"),
    [([0, 1, 0, 1], ["x", "z"]), (["0.0", "1.0"] * 2, ["x", "z"]), (list("abab"), ["x=b", "z"])],
)
def test_a_batch_without_complete_rows_decides_no_types(missing_column, x, inputs):
    summary = purelin.Summary(missing="drop").add({"x": missing_column, "z": [1, 2]}, [1, 2])
    for _ in range(2):
        summary.add({"unused": [1j] * 4, "z": [0, 0, 1, 1], "x": x}, [1, 3, 6, 8])
    model = summary.solve()
    assert model.report["inputs"] == inputs
    assert (model.report["rows"], model.report["dropped_rows"]) == (8, 2)
    assert_allclose(model.weights, [[2, 5]])


def test_targets_are_typed_by_the_first_complete_rows():
    summary = purelin.Summary(missing="drop").add([1, 2], MISSING_COLUMNS["strings"])
    with pytest.raises(ValueError, match="inputs have 2 columns, not 1"):
        summary.add(np.ones((4, 2)), [1, 3, 5, 7])
    assert_allclose(summary.add([0, 1, 2, 3], [1, 3, 5, 7]).solve().weights, [[2]])
    summary = purelin.Summary(missing="drop").add([1, 2], MISSING_COLUMNS["objects"])
    assert summary.add([0, 1, 2, 3], list("aabb")).solve().classes.tolist() == ["a", "b"]


def test_declared_levels_survive_a_batch_without_complete_rows(tmp_path):
    summary = purelin.Summary(missing="drop", categorical=0, poly=2)
    summary.add({"g": [None], "z": [1]}, [1]).save(tmp_path / "summary")
    loaded, merged = purelin.Summary.load(tmp_path / "summary"), purelin.Summary().merge(summary)
    for continued in (copy.copy(summary), summary, loaded, merged):
        continued.add({"z": [0, 1, 2, 3], "g": [7, 9, 7, 9]}, [0, 3, 4, 11])
        assert continued.solve().report["inputs"] == ["g=9", "z", "z^2"]


def test_arrays_after_a_merge_that_brought_levels():
    summary = purelin.Summary(missing="drop").add(np.array([np.nan]), np.array([1.0]))
    summary.merge(purelin.Summary(categorical=0).add([1, 0], [5, 3]))
    summary.add(np.array([0.0, 1.0]), np.array([3.0, 5.0]))
    assert_allclose(summary.solve().predict([0, 1]), [3, 5])
