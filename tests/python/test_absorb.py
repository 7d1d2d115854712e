"""Absorbed fits against explicit dummies in NumPy, and `model.effects`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import purelin
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def make_panel(rng, rows=400):
    firm, year = rng.integers(30, size=rows) * 7 - 20, rng.choice(["y1", "y2", "y3", "y4"], rows)
    X = pd.DataFrame({"a": rng.normal(size=rows) + firm / 50, "firm": firm})
    X = X.assign(b=rng.normal(size=rows), year=year)
    Y = np.c_[X.a + np.sin(firm) + (year == "y2"), X.b - firm / 9] + rng.normal(size=(rows, 2))
    return X, Y


def solve_with_dummies(X, Y, row_weights):
    """The weights of a and b, their standard errors, and the fitted values."""
    dummies = pd.get_dummies(X[["firm", "year"]].astype(str), drop_first=True)
    design = np.c_[X[["a", "b"]], dummies, np.ones(len(X))]
    scaled = design * np.sqrt(row_weights)[:, None]
    solution, squares, rank, _ = np.linalg.lstsq(scaled, Y * np.sqrt(row_weights)[:, None])
    variances = np.outer(squares / (len(X) - rank), np.diag(np.linalg.inv(scaled.T @ scaled))[:2])
    return solution[:2].T, np.sqrt(variances), design @ solution


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_matches_explicit_dummies(form, weighted, rng):
    X, Y = make_panel(rng)
    row_weights = rng.random(len(X)) + 0.5 if weighted else np.ones(len(X))
    weights, errors, fitted = solve_with_dummies(X, Y, row_weights)
    model = purelin.fit(
        form(X), Y, absorb=["firm", -1], row_weights=row_weights if weighted else None, stats=True
    )
    assert model.report["inputs"] == ["a", "b"]
    assert_allclose(model.weights, weights, rtol=1e-10)
    assert_allclose(model.report["std_errors"], errors, rtol=1e-9)
    assert_allclose(model.predict(form(X)), fitted, atol=1e-10)
    effects = sum(model.effects[name].to_pandas().loc[X[name]].values for name in ("firm", "year"))
    assert_allclose(X[["a", "b"]] @ model.weights.T + model.bias + effects, fitted, atol=1e-10)


def test_summaries_merge_and_pickle(rng):
    X, Y = make_panel(rng)
    weights, _, fitted = solve_with_dummies(X, Y, np.ones(len(X)))
    first, second = (purelin.Summary(absorb=["firm", "year"]) for _ in range(2))
    first.add(X[:9], Y[:9]).add(X[9:200], Y[9:200])
    model = pickle.loads(pickle.dumps(first)).merge(second.add(X[200:], Y[200:])).solve()
    assert_allclose(model.weights, weights, rtol=1e-10)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), fitted, atol=1e-10)


def test_dask(rng):
    dask_array = pytest.importorskip("dask.array")
    from purelin.dask import fit

    X, Y = make_panel(rng)
    weights, _, fitted = solve_with_dummies(X, Y, np.ones(len(X)))
    matrix = X.assign(year=X.year.str[1].astype(int)).to_numpy()
    model = fit(dask_array.from_array(matrix, chunks=(150, 4)), Y, absorb=[1, "c4"])
    assert_allclose(model.weights, weights, rtol=1e-10)
    assert_allclose(model.predict(matrix), fitted, atol=1e-10)
    assert list(model.effects["c4"]) == [1, 2, 3, 4]


@pytest.mark.parametrize("form", [pd.Series, lambda values: pd.Categorical(values, values[::-2])])
@pytest.mark.parametrize(
    "levels",
    [
        [-(2**63), 2**63 - 1],
        [1, 2**64 - 1],
        [0.5, 2.0],
        [False, True],
        ["10", "9"],
        ["007", "Zürich"],
    ],
)
def test_levels_keep_their_types(levels, form):
    low, high = levels
    X = pd.DataFrame({"g": form([low, low, high, high])})
    model = purelin.fit(X, [0, 2, 6, 8], absorb="g")
    for effects in (model.effects["g"], pickle.loads(pickle.dumps(model)).effects["g"]):
        assert dict(effects) == pytest.approx({low: -3, high: 3})
        assert {type(level) for level in effects} == {type(low)}


def test_effects_are_a_read_only_mapping(tmp_path):
    model = purelin.fit({"id": [5, 5, 8, 8]}, pd.Series([0, 2, 6, 8], name="wage"), absorb="id")
    model.save(tmp_path / "model")
    effects = purelin.load(tmp_path / "model").effects["id"]
    assert_array_equal(effects.levels, [5, 8], strict=True)
    assert effects[8] == effects[8.0] == effects[np.uint8(8)] == pytest.approx(3)
    assert not any(key in effects for key in (6, 9, 5.5, "5", None, np.nan, 2**70))
    expected = pd.Series([-3.0, 3], pd.Index([5, 8], name="id"), name="wage")
    pd.testing.assert_series_equal(effects.to_pandas(), expected)
    with pytest.raises(ValueError, match="read-only"):
        effects.estimates[0] = 0
    assert "effects" not in model.report
    assert purelin.fit([1, 2], [1, 2]).effects == {}


def test_an_unseen_level_predicts_nan():
    model = purelin.fit({"id": [5, 5, 8, 8]}, [0, 2, 6, 8], absorb="id")
    with pytest.warns(UserWarning, match="has not seen '6' in column 'id'"):
        assert_allclose(model.predict({"id": [8, 6]}), [7, np.nan])


@pytest.mark.parametrize(
    ("absorb", "message"),
    [("c3", "absorb names 'c3'"), (2, "absorb has the index 2"), ([True, False], "not a mask")],
)
def test_unknown_columns(absorb, message):
    with pytest.raises(ValueError, match=message):
        purelin.fit(np.eye(2), [1, 2], absorb=absorb)


def test_wage_panel(data):
    """The expected values are those of least squares with explicit dummies."""
    panel = pd.read_csv(data / "real/wagepan.csv")
    X = panel[["expersq", "union", "married", "educ", "nr", "year"]]
    report = purelin.fit(X, panel.lwage, absorb=["nr", "year"], stats=True).report
    assert_allclose(report["weights"][0, 1], 0.0800018553492, rtol=1e-10)
    assert_allclose(report["std_errors"][0, 1], 0.019310306834, rtol=1e-10)
    assert_allclose(report["within_r2"], [0.0215684148924], rtol=1e-10)
    assert report["degrees_of_freedom"] == 3805
    assert_array_equal(report["identified"], [1, 1, 1, 0])


def test_unbalanced_employment_panel(data):
    panel = pd.read_csv(data / "real/EmplUK.csv")
    X = np.log(panel[["wage", "capital"]]).join(panel[["firm", "year"]])
    model = purelin.fit(X, np.log(panel.emp), absorb=["firm", "year"])
    assert_allclose(model.weights, [[-0.273148228422, 0.564803599268]], rtol=1e-10)


@pytest.mark.parametrize("dependence", [None, "absorbed", "listed", "disconnected"])
def test_large_listed_factor_matches_the_dense_solve(dependence, rng):
    """`stats` forces the dense solve, whose own results are tested against explicit dummies."""
    person, year, city = (rng.integers(count, size=3000) for count in (200, 4, 60))
    city = city // 2 * 2 + person % 2 if dependence == "disconnected" else city
    z = {"absorbed": np.sin(person), "listed": city**2.0}.get(dependence, rng.normal(size=3000))
    x = {"person": person, "x": rng.normal(size=3000), "city": city, "year": year, "z": z}
    y = rng.normal(size=(3000, 2)) + (np.cos(city) + person % 5 + x["x"])[:, None]
    options = {"absorb": ["person", "year"], "categorical": "city"}
    options["row_weights"] = rng.uniform(0, 2, 3000)
    model, dense = (purelin.fit(x, y, stats=stats, **options) for stats in (False, True))
    for name in "weights", "bias", "mse", "r2", "within_r2", "identified", "rank", "input_sd":
        np.testing.assert_allclose(model.report[name], dense.report[name], atol=1e-10, err_msg=name)
    for name, effects in dense.effects.items():
        np.testing.assert_allclose(model.effects[name].estimates, effects.estimates, atol=1e-10)
    assert model.report["notes"] == dense.report["notes"]


def test_listed_factor_beyond_the_dense_limit(rng):
    person, city = rng.integers(50, size=200_000), rng.permutation(200_000) % 40_000
    model = purelin.fit(
        {"person": person, "city": city}, person + city % 9.0, absorb="person", categorical="city"
    )
    np.testing.assert_allclose(model.weights[0], np.arange(1, 40_000) % 9, atol=1e-10)


def test_disconnected_groups_get_a_note():
    columns = {"a": list("AABBCCDD"), "b": list("pqpqrsrs")}
    model = purelin.fit(columns, [1, 2, 3, 4, 50, 60, 70, 80], absorb=["a", "b"])
    assert "disconnected groups (1 redundant level)" in model.report["notes"][0]
