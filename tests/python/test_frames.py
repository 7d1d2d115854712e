"""Frames: names, levels and missing cells, and models that pass between Python and the command."""

import io
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import purelin
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def to_chunked_table(frame):
    ends = [0, 1, len(frame) // 3, len(frame) // 3, len(frame)]
    table = pa.Table.from_pandas(frame, preserve_index=False)
    return pa.concat_tables(table[a:b] for a, b in pairwise(ends))


FORMS = {
    "pandas": lambda frame: frame,
    "pandas of objects": lambda frame: frame.astype(object),
    "nullable pandas": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "chunked polars": lambda frame: pl.from_arrow(to_chunked_table(frame), rechunk=False),
    "arrow": to_chunked_table,
    "dict": lambda frame: frame.to_dict("list"),
    "records": lambda frame: frame.to_records(index=False),
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


@pytest.fixture
def frame(rng):
    rows = 25_000
    return pd.DataFrame(
        {
            "size": rng.standard_normal(rows),
            "count": rng.integers(0, 9, rows, np.int16),
            "new": rng.random(rows) < 0.5,
            "town": rng.choice(["Örebro", "Bath", "Cork"], rows),
            "kind": pd.Categorical(rng.choice(["z", "m"], rows), ["m", "unused", "z"]),
        }
    )


def make_dummies(frame):
    return pd.get_dummies(frame.astype({"kind": str}), prefix_sep="=", drop_first=True).astype(
        float
    )


def test_names_and_levels(form, frame, rng, solve_with_numpy):
    y = rng.standard_normal(len(frame))
    model, (weights, bias) = purelin.fit(form(frame), y), solve_with_numpy(make_dummies(frame), y)
    assert model.report["inputs"] == list(make_dummies(frame))
    assert_allclose(model.weights, weights, atol=1e-12)
    shuffled = frame.iloc[:, ::-1].assign(extra="ignored").rename(columns={"size": " Size"})
    assert_allclose(
        model.predict(form(shuffled)), make_dummies(frame) @ weights[0] + bias, atol=1e-12
    )
    with pytest.raises(ValueError, match="lack 'count'; their columns are 'size', 'new'"):
        model.predict(form(frame.drop(columns="count")))


def test_missing_cells(form, frame, rng, solve_with_numpy):
    y = rng.standard_normal(len(frame))
    frame["count"] = frame["count"].astype(float)
    for row, column in enumerate(["size", "count", "town", "kind"]):
        frame.loc[20_000 + row, column] = None
    with pytest.raises(ValueError, match=r"index 20000.*'size'"):
        purelin.fit(form(frame), y)
    model, complete = purelin.fit(form(frame), y, missing="drop"), frame.notna().all(axis=1)
    assert model.report["dropped_rows"] == 4
    assert_allclose(
        model.weights, solve_with_numpy(make_dummies(frame[complete]), y[complete])[0], atol=1e-12
    )
    assert_array_equal(np.isnan(model.predict(form(frame), missing="drop")), ~complete)


def test_one_row_in_each_form(frame, rng):
    model = purelin.fit(frame, rng.standard_normal(len(frame)))
    row = frame.iloc[7]
    for each in (row, row[::-1], row.to_dict(), row.tolist(), row.to_numpy()):
        assert model.predict(each) == pytest.approx(model.predict(frame)[7], abs=1e-14)


def test_an_unseen_level():
    model = purelin.fit({"g": list("aabb")}, [1, 1, 3, 3])
    with pytest.warns(UserWarning, match="not seen 'c' in column 'g'"):
        assert_allclose(model.predict({"g": list("bca")}), [3, np.nan, 1])


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, copy=False).add_prefix("x"),
        lambda X: pd.DataFrame(X).add_prefix("x").astype({"x0": "float32"}),
        pl.from_numpy,
    ],
)
def test_numeric_frames_are_not_copied(convert, rng, measure_peak_memory):
    frame, y = convert(rng.standard_normal((100_000, 20))), rng.standard_normal(100_000)
    assert measure_peak_memory(lambda: purelin.fit(frame, y, threads=2)) < 100_000


def test_single_block_frame_with_permuted_columns(rng):
    frame = pd.DataFrame(rng.standard_normal((9, 4)), columns=list("abyz"))
    model = purelin.fit(frame[["a", "b"]], frame[["y", "z"]].assign(y=frame.a + 10 * frame.b))
    assert model.predict(pd.DataFrame([[2.0, 1.0]], columns=["b", "a"]))[0, 0] == pytest.approx(21)
    assert_array_equal(*(model.score(frame, frame[list(order)])["mse"] for order in ("yz", "zy")))


def test_a_model_without_names_takes_columns_in_order():
    model = purelin.fit([[0, 1], [1, 0], [1, 1]], [10, 1, 11])
    assert_allclose(model.predict(pd.DataFrame({"b": [1], "a": [2]})), [21])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_are_numbers(library):
    frame = library({"x": [Decimal("0.5"), Decimal("1.0"), Decimal("2.0")]})
    assert_allclose(purelin.fit(frame, [1, 2, 4]).weights, [[2]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1.5", "2", "oops", "2", "3", "4"], "'oops'"),
        (list("abcdef"), "identifier"),
        (pd.date_range("2020", periods=6), "neither"),
        (["2020-01-01", "2020-01-02"] * 3, "date"),
        (["$1.50", "$2"] * 3, "unit"),
        (["5 kg", "12.5 kg"] * 3, "unit"),
    ],
)
def test_ambiguous_columns_are_rejected(library, column, message):
    frame = library(pd.DataFrame({"p": column, "fine": range(6), "q": column}))
    with pytest.raises(ValueError, match=f"column 'p': .*{message}.*\n.*column 'q'"):
        purelin.fit(frame, np.arange(6), missing="drop")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_nulls_do_not_hide_lost_integer_digits(library):
    frame = library(pd.DataFrame({"t": pd.array([None, *range(2**60, 2**60 + 5)], "Int64")}))
    with pytest.raises(ValueError, match="lose precision"):
        purelin.fit(frame, np.arange(6), missing="drop")


def test_errors_name_python_keywords():
    with pytest.raises(ValueError, match="leave the column out, or list it in categorical=$"):
        purelin.fit({"id": list("abcdef")}, np.arange(6))
    with pytest.raises(ValueError, match="classify=True"):
        purelin.fit(np.arange(6), list("abcdef"))


def test_decimal_comma_error_names_no_option_of_the_file_reader():
    with pytest.raises(ValueError, match=r"'1,5' .*; convert the column to numbers$"):
        purelin.fit({"x": ["1,5", "2,5"] * 3}, np.arange(6))


def test_keywords_resolve_ambiguous_columns():
    model = purelin.fit({"p": list("112233")}, [1, 1, 2, 2, 6, 6], categorical="p")
    assert_allclose(model.weights, [[1, 5]])
    assert_allclose(model.predict(np.array([3.0, 1])), [6, 1])
    assert_allclose(purelin.fit({"p": [1, "oops", 2]}, [2, 0, 4], na="oops").weights, [[2]])


def test_duplicate_names_are_rejected():
    with pytest.raises(ValueError, match="several columns are named 'a'"):
        purelin.fit(pd.DataFrame(np.eye(2), columns=["a", "a"]), [1, 2])


ENCODINGS = [
    ("price", [], {}),
    ("price", ["--poly", 3, "--ridge", 2], {"poly": 3, "ridge": 2}),
    ("price", ["--delays", "0,2"], {"delays": [0, 2]}),
    ("price", ["--categorical", "rooms"], {"categorical": "rooms"}),
    ("price", ["--na", 26], {"na": 26}),
    ("district", [], {}),
    ("rooms", ["--classify"], {"classify": True}),
]


@pytest.mark.parametrize(("target", "options", "keywords"), ENCODINGS)
def test_models_pass_between_python_and_the_command(target, options, keywords, cli, root, tmp_path):
    path = root / "docs/samples/houses.csv"
    houses = pd.read_csv(path)
    ours = purelin.fit(houses.drop(columns=target), houses[target], **keywords)
    ours.save(tmp_path / "ours")
    printed = cli.json("fit", path, "-y", target, "-o", "theirs", *options)
    assert printed.keys() == ours.report.keys()
    assert printed["inputs"] == ours.report["inputs"]
    assert_allclose(printed["weights"], ours.weights, rtol=1e-9)
    by_command = pd.read_csv(io.StringIO(cli("predict", "ours", path).stdout)).iloc[:, 0]
    by_python = purelin.load(tmp_path / "theirs").predict(houses)
    assert by_command.isna().sum() <= 4
    pd.testing.assert_series_equal(by_command, pd.Series(by_python), check_names=False, rtol=1e-9)


@pytest.mark.parametrize("labels", [[2019, 2020, 2021], [0, 1, 2]])
def test_columns_labelled_by_numbers_are_found_in_any_order(labels, rng):
    frame = pd.DataFrame(rng.random((20, 3)), columns=labels)
    y = frame.to_numpy() @ [1, 10, 100]
    model = purelin.fit(frame, y)
    for rows in (frame[labels[::-1]], frame.to_numpy(), frame.set_axis(range(3), axis=1)):
        assert_allclose(model.predict(rows), y)


@pytest.mark.parametrize(
    "classes", [[-1, 1], [-3.0, 0.0, 2.0], [0.5, 1.0], [1, 2**60], np.int8([-100, 100])]
)
def test_numbers_as_classes(classes):
    groups = np.arange(300) % len(classes)
    X, y = np.eye(len(classes))[groups], np.asarray(classes)[groups]
    assert_array_equal(purelin.fit(X, y, classify=True).predict(X), y)


@pytest.mark.parametrize("trained_order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_default_labels_are_matched_by_label(trained_order, order, rng):
    frame = pd.DataFrame(rng.random((8, 2)))
    y = frame[0] + 10 * frame[1]
    assert_allclose(purelin.fit(frame[trained_order], y).predict(frame[order]), y)
    summary = purelin.Summary().add(frame[trained_order], y).add(frame[order], y)
    assert_allclose(summary.solve().predict(frame), y)


@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
def test_a_list_of_labeled_rows(labels, rng):
    frame = pd.DataFrame(rng.random((8, 2)), columns=labels)
    y = frame.to_numpy() @ [1, 10]
    rows = [row.iloc[:: 1 if i % 2 else -1] for i, row in frame.iterrows()]
    assert_allclose(purelin.fit(frame, y).predict(rows), y)
    assert_allclose(purelin.fit(rows, y).predict(frame), y)
    with pytest.raises(ValueError, match="same labels"):
        purelin.fit([pd.Series({"a": 1, "b": 2}), pd.Series({"a": 1, "c": 2})], [1, 2])


def test_windows_of_a_series_are_positional(rng):
    series = pd.Series(rng.random(9))
    windows = [series[i : i + 2] for i in range(8)]
    assert_allclose(purelin.fit(windows, series.diff()[1:]).weights, [[-1, 1]])


def test_permuted_indexes_are_rejected():
    x = pd.Series([0.0, 1, 2, 3])
    y, model = 2 * x + 1, purelin.fit(x, 2 * x + 1)
    permuted = y.sort_values(ascending=False)
    for call in (purelin.fit, purelin.Summary().add, model.score, purelin.Filter().process):
        with pytest.raises(ValueError, match="different orders"):
            call(x.to_frame(), permuted)
    with pytest.raises(ValueError, match="different orders"):
        purelin.fit(x.to_numpy(), y, row_weights=permuted)
    with pytest.raises(ValueError, match="different orders"):
        purelin.fit({"a": x, "b": permuted}, y.to_numpy())
    with pytest.raises(ValueError, match="different orders"):
        purelin.fit({"a": x, "b": x**2}, y).predict({"a": x, "b": permuted})
    assert_allclose(purelin.fit(x, y.set_axis([5, 6, 7, 8])).weights, [[2]])
    assert_allclose(purelin.fit(x, permuted.to_numpy()).weights, [[-2]])


CATEGORIES = {
    "pandas": lambda values, order: pd.DataFrame({"g": pd.Categorical(values, order)}),
    "arrow": lambda values, order: pa.table({"g": pd.Categorical(values, order, ordered=True)}),
    "polars": lambda values, order: pl.DataFrame(
        {"g": map(str, values)}, schema={"g": pl.Enum(map(str, order))}
    ),
}


@pytest.mark.parametrize("library", CATEGORIES)
@pytest.mark.parametrize("order", [["c", "b", "a"], [30, 20, 10]])
def test_categories_are_levels_in_their_declared_order(library, order):
    frame = CATEGORIES[library](2 * order[::-1], order)
    model = purelin.fit(frame, 2 * [8, 3, 1])
    assert model.report["inputs"] == [f"g={level}" for level in order[1:]]
    assert_allclose([*model.weights[0], *model.bias], [2, 7, 1])
    assert_allclose(model.predict({"g": order}), [1, 3, 8])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.array([0, 1, 2, None], "Int64")}),
        pd.DataFrame({"x": pd.array([0, 1, 2, None], "Float32")}),
        pd.DataFrame({"x": pd.arrays.SparseArray([0, 1, 2, np.nan])}),
        pl.DataFrame({"x": [0, 1, 2, None]}, schema={"x": pl.Int128}),
        pa.table({"x": pa.array([None, 7, 7, 0, 1, 2, None], "uint8")[3:]}),
    ],
)
def test_a_lone_column_with_a_late_null(frame):
    assert_allclose(purelin.fit(frame, [1, 3, 5, 0], missing="drop").weights, [[2]])


def test_int128_beyond_int64():
    frame = pl.DataFrame({"x": [0, 2**100, 2**101]}, schema={"x": pl.Int128})
    assert_allclose(purelin.fit(frame, [1, 3, 5]).weights, [[2.0**-99]])
    with pytest.raises(ValueError, match="precision"):
        purelin.fit(pl.DataFrame({"x": [2**100 + i for i in range(3)]}, frame.schema), [1, 3, 5])


@pytest.mark.parametrize("export", [pa.table, pl.DataFrame.to_arrow])
def test_arrow_dictionaries_that_differ_between_chunks(export):
    parts = (pl.DataFrame({"g": list(part)}, {"g": pl.Categorical}) for part in ("bab", "cca"))
    table = pa.concat_tables(map(export, parts))
    assert_allclose(purelin.fit(table, [3, 1, 3, 8, 8, 1]).weights, [[2, 7]])


def test_nulls_in_arrow_dictionaries():
    chunks = [
        pa.DictionaryArray.from_arrays([0, 1], entries) for entries in (["a", None], ["b", "a"])
    ]
    for column, y in ((pa.chunked_array(chunks), [1, 9, 3, 1]), (chunks[0], [1, 9])):
        assert purelin.fit(column, y, missing="drop").report["dropped_rows"] == 1


def test_sparse_inputs_with_chunked_targets(rng):
    X = scipy.sparse.random_array((50, 3), density=0.5, format="csr", rng=rng)
    y = pa.chunked_array(np.split(X @ [1, 2, 3], [7, 30]))
    assert_allclose(purelin.fit(X, y).weights, [[1, 2, 3]])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_unused_columns_may_have_any_type(library):
    frame = library(pd.DataFrame({"date": pd.date_range("2020", periods=2), "x": [3, 4]}))
    assert_allclose(purelin.fit({"x": [0, 1]}, [1, 3]).predict(frame), [7, 9])


@pytest.mark.parametrize(("word", "na"), [("?", None), ("NA", None), ("#N/A", None), ("x", "x")])
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
def test_integers_that_a_missing_word_turned_into_strings(read_csv, word, na):
    frame = read_csv(io.StringIO("x,y\n" + f"1,3\n2,5\n{word},0\n4,9\n" * 3))
    model = purelin.fit(frame[["x"]], frame["y"], missing="drop", na=na)
    assert (model.report["inputs"], model.report["rows"]) == (["x"], 9)
    assert_allclose(model.weights, [[2]])


def test_a_numeric_missing_code_leaves_digit_strings_as_levels():
    model = purelin.fit({"g": ["1", "2", "-9"] * 3}, [3, 5, 0] * 3, na=-9)
    assert model.report["inputs"] == ["g=2"]


def test_a_type_error_names_the_first_row_and_the_remedy():
    frame = pl.DataFrame({"time": ["13:30", "12:30"] * 2})
    with pytest.raises(ValueError, match=r"row 1 .*'13:30' is a date or a time.*categorical="):
        purelin.fit(frame, [3, 1, 3, 1])
    assert_allclose(purelin.fit(frame, [3, 1, 3, 1], categorical="time").weights, [[2]])


def test_a_nested_arrow_column_is_named_in_the_error():
    with pytest.raises(ValueError, match=r"column 'x': values of type list"):
        purelin.fit(pa.table({"x": [[1], [2]]}), [1, 2])


DICTIONARIES = {
    "integers": lambda codes, levels: pd.Categorical.from_codes(codes, levels - 5),
    "strings": lambda codes, levels: pd.Categorical.from_codes(codes, levels.astype(str)),
    "sliced Arrow strings": lambda codes, levels: pa.DictionaryArray.from_arrays(
        codes, pa.array(["unused", *levels.astype(str)])[1:]
    ),
}


@pytest.mark.parametrize("repeats", [1, 100])
@pytest.mark.parametrize("kind", DICTIONARIES)
def test_a_dictionary_needs_no_object_for_each_level(kind, repeats, measure_peak_memory):
    count = 50_000
    X = {"g": DICTIONARIES[kind](np.tile([3, 3, count - 1, count - 1], repeats), np.arange(count))}
    first, last = (3 - 5, count - 6) if kind == "integers" else (3, count - 1)
    model = purelin.fit(X, [0, 2, 6, 8] * repeats, bias=False)
    assert model.report["inputs"] == [f"g={first}", f"g={last}"]
    assert_allclose(model.predict(X), [1, 1, 7, 7] * repeats)
    assert measure_peak_memory(lambda: model.predict(X)) < 8 * count


def test_a_missing_cell_among_few_rows_of_a_large_dictionary():
    X = pd.DataFrame({"g": pd.Categorical.from_codes([7, -1, 7, 9], range(5000))})
    model = purelin.fit(X, [0, 0, 2, 7], missing="drop")
    assert_allclose(model.predict(X), [1, np.nan, 1, 7])


def test_a_polars_categorical_that_shares_its_dictionary():
    frame = pl.DataFrame({"other": list("vwxyz"), "g": ["z", None, "b", "z", "b"]})
    frame = frame.cast(pl.Categorical)
    model = purelin.fit(frame.select("g"), [6, 0, 0, 8, 2], missing="drop")
    assert model.report["inputs"] == ["g=z"]
    assert_allclose(model.predict(frame), [7, np.nan, 1, 7, 1])
