"""Pickles that version 0.1.0 wrote still load, and training continues from them.

fixtures/release-0.1.0.pickle holds a dict of these objects, with X and Y as below:

    model        fit(X, Y)
    classifier   fit(X, ["1", "1", "2", "2"], classify=True)
    summary      Summary(categorical="g", na=-1).add(X, Y)
    new_summary  Summary(categorical="g", na=-1)
    estimator    LinearRegression().fit([[0], [1]], [1, 3])
"""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

X = {"x": [0, 1, 0, 1], "g": ["a", "a", "b", "b"]}
Y = [1, 3, 11, 13]

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


@pytest.fixture
def objects():
    return pickle.loads((Path(__file__).parent / "fixtures/release-0.1.0.pickle").read_bytes())


def test_models(objects):
    assert_allclose(objects["model"].predict(X), Y)
    assert objects["classifier"].predict(X).tolist() == ["1", "1", "2", "2"]


@pytest.mark.parametrize(("name", "rows"), [("summary", 9), ("new_summary", 5)])
def test_summaries(name, rows, objects):
    summary = objects[name].add(X, Y).add({"g": ["c", "c"], "x": [-1, 2]}, [0, 25])
    assert summary.rows == rows
    assert_allclose(summary.solve().weights, [[2, 10, 20]])


def test_estimator(objects):
    assert_allclose(objects["estimator"].predict([[2]]), [5])
    assert_allclose(objects["estimator"].partial_fit([[2]], [11]).coef_, [5])
