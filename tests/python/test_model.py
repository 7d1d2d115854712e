"""The keywords of fit, and what a model does."""

import gc
import pickle
import sys

import numpy as np
import purelin
import pytest
import safetensors.numpy
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

X3, Y3 = np.array([0.0, 1, 2]), np.array([0.0, 0, 3])


@pytest.mark.parametrize(
    ("keywords", "weights", "bias"),
    [
        ({}, [1.5], -0.5),
        ({"bias": False}, [1.2], 0),
        ({"row_weights": [1, 1, 2]}, [18 / 11], -6 / 11),
        ({"row_weights": np.array([1.0, 1, 2]), "ridge": 1}, [6 / 5], 0),
        ({"ridge": np.float32(1)}, [1], 0),
        ({"ridge": np.array(1)}, [1], 0),
        ({"ridge": "loo", "ridge_grid": [1]}, [1], 0),
        ({"poly": 2}, [-1.5, 1.5], 0),
        ({"delays": 1}, [3], 0),
        ({"categorical": 0}, [0, 3], 0),
        ({"na": 0.5, "refine": True, "threads": 1, "device": "cpu"}, [1.5], -0.5),
        ({"solver": "batch-lms", "rate": 0.1, "epochs": 1}, [0.6], 0.3),
    ],
)
def test_keywords(keywords, weights, bias):
    model = purelin.fit(X3, Y3, **keywords)
    assert_allclose(model.weights, [weights], atol=1e-14)
    assert_allclose(model.bias, [bias], atol=1e-14)


def test_a_penalty_for_each_output():
    model = purelin.fit(X3, np.column_stack([Y3, Y3]), ridge=[0, 1])
    assert_allclose(model.weights, [[1.5], [1]])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ridge": -1}, "ridge must be"),
        ({"ridge": np.nan}, "ridge must be"),
        ({"ridge": "best"}, "'gcv' or 'loo'"),
        ({"ridge": []}, "one or more numbers"),
        ({"ridge": [1, 2]}, "2"),
        ({"ridge_grid": [1]}, "need ridge="),
        ({"ridge": 1, "stats": True}, "ridge"),
        ({"solver": "magic"}, "no solver 'magic'"),
        ({"solver": "lms", "epochs": 0}, "epochs must be"),
        ({"solver": "lms", "rate": 0}, "rate must be"),
        ({"rate": 0.1}, "requires the solver lms"),
        ({"threads": 1.5}, "threads must be"),
        ({"poly": 0}, "poly must be"),
        ({"poly": 10**30}, "at most"),
        ({"delays": [-1]}, "delays must"),
        ({"delays": []}, "delays must"),
        ({"delays": range(10**12)}, "at most"),
        ({"categorical": "x"}, "the columns are 'c1'"),
        ({"categorical": 1}, "index 1, but there are 1 columns"),
        ({"categorical": [True]}, "not a mask"),
        ({"missing": "fill"}, "missing must be"),
        ({"row_weights": [1, -1, 1]}, "row 2 .* negative"),
        ({"row_weights": [1, 1]}, "row weights have 2"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(ValueError, match=message):
        purelin.fit(X3, Y3, **keywords)


def test_an_unknown_keyword():
    with pytest.raises(TypeError, match="alpha"):
        purelin.fit(X3, Y3, alpha=1)


def test_a_singular_system():
    X = np.column_stack([X3, X3])
    assert_allclose(purelin.fit(X, X3).weights, [[0.5, 0.5]])
    with pytest.raises(np.linalg.LinAlgError, match="dependent"):
        purelin.fit(X, X3, solver="cholesky")


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda X: X.astype(np.int32)])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
def test_shapes(outputs, form, rng):
    X = rng.integers(0, 50, (20, 4)).astype(float)
    model = purelin.fit(form(X), form(rng.integers(0, 9, (20, *outputs))))
    k = outputs[0] if outputs else 1
    assert (model.weights.shape, model.bias.shape) == ((k, 4), (k,))
    expected = (X @ model.weights.T + model.bias).reshape(20, *outputs)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(each.predict(form(X)), expected, strict=True)
        assert_allclose(each.predict(form(X[3])), expected[3], strict=True)
        assert each.predict(X[:0]).shape == (0, *outputs)
    for wrong in (X[:, :3], X[0, :3]):
        with pytest.raises(ValueError, match="3 columns, where 4 are expected"):
            model.predict(form(wrong))


def test_one_number_and_no_inputs():
    assert purelin.fit(X3, Y3).predict(3) == pytest.approx(4)
    assert_allclose(purelin.fit(np.empty((3, 0), object), Y3).bias, [1])


def test_weights_are_read_only():
    model = purelin.fit(X3, Y3)
    with pytest.raises(ValueError, match="read-only"):
        model.weights[0] = 7
    with pytest.raises(AttributeError):
        model.bias = np.zeros(1)


def test_report_and_score(rng):
    X, y = rng.standard_normal((50, 3)), rng.standard_normal(50)
    model, peer = purelin.fit(X, y, stats=True), sm.OLS(y, sm.add_constant(X)).fit()
    report = model.report
    assert (report["rows"], report["degrees_of_freedom"], report["outputs"]) == (50, 46, ["y"])
    assert report["has_bias"] is True
    assert_allclose(report["intervals"], [peer.conf_int()[1:]])
    scores = model.score(X[:9], y[:9], row_weights=np.arange(9))
    assert scores["rows"] == 8
    assert_allclose(scores["mse"], [np.average(peer.resid[:9] ** 2, weights=np.arange(9))])


@pytest.mark.parametrize(
    "labels", [["b", "a", "c"], ["10", "9", "2"], [10, -9, 2], [0.5, 1.0, 2.25], [True, False]]
)
def test_classes_keep_their_type(labels):
    y = np.repeat(labels, 4)
    X = np.repeat(np.eye(len(labels)), 4, axis=0)
    model = pickle.loads(pickle.dumps(purelin.fit(X, y, classify=True)))
    assert_array_equal(model.predict(X), y, strict=True)
    assert model.predict(X[0]) == labels[0]
    signs = np.where(y[:, None] == model.classes, 1, -1)
    assert_allclose(model.predict(X, scores=True), signs if len(labels) > 2 else signs[:, 1])
    assert_array_equal(model.score(X, y)["confusion"], 4 * np.eye(len(labels)))
    X[0, 0] = np.nan
    assert model.predict(X, missing="drop").tolist() == [None, *y[1:]]


@pytest.mark.parametrize("form", [np.array, list])
def test_predict_inherits_missing_from_the_fit(form):
    rows = form([[np.nan], [4.0]])
    models = [
        purelin.fit(X3, Y3, missing="drop"),
        purelin.Summary(missing="drop").add(X3, Y3).solve(),
    ]
    for model in (*models, pickle.loads(pickle.dumps(models[0]))):
        assert_allclose(model.predict(rows), [np.nan, 5.5])
        assert model.score(rows, [0, 0])["dropped_rows"] == 1
        with pytest.raises(ValueError, match="NaN"):
            model.predict(rows, missing="error")


@pytest.mark.parametrize("dtype", ["float64", "float16", "int16"])
def test_missing_codes_apply_to_plain_arrays(dtype, tmp_path):
    x, y = np.array([0, 1, -9999, 2]).astype(dtype), np.array([1, 3, 0, 5])
    purelin.Summary(na=-9999).add(x, y).add(x, y).save(tmp_path / "summary")
    summary = purelin.Summary.load(tmp_path / "summary").add(x, y).add(x, y)
    for model in (purelin.fit(x, y, na=-9999), summary.solve()):
        assert_allclose(model.predict(x), [1, 3, np.nan, 5])
    layer = purelin.Filter(start=model)
    assert_allclose(layer.process(x, y), [1, 3, np.nan, 5])


def test_text_target_is_rejected_without_classify():
    with pytest.raises(ValueError, match="'a', where finite numbers are expected"):
        purelin.fit(X3, ["a", "b", "a"], classify=False)


def test_files(rng, tmp_path):
    X, path = rng.standard_normal((30, 4)), tmp_path / "modèle.safetensors"
    model = purelin.fit(X, rng.standard_normal((30, 2)))
    model.save(path)
    assert_array_equal(purelin.load(str(path)).predict(X), model.predict(X))
    layer = safetensors.numpy.load_file(path)
    assert_allclose(X @ layer["weight"].T + layer["bias"], model.predict(X), atol=1e-14)
    with pytest.raises(FileNotFoundError, match="absent"):
        purelin.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        model.save(tmp_path / "absent" / "model")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="modèle"):
        purelin.load(path)


def test_calls_leak_no_references():
    x, bad = np.arange(3, dtype=np.int8), np.array([0, np.nan, 1])

    def count_blocks_after(times):
        for _ in range(times):
            model = purelin.fit({"x": x}, ["a", "b", "a"], ridge=[1])
            assert model.report and model.score(x, ["a", "b", "a"]) and len(model.predict(X3))
            with pytest.raises(ValueError):
                model.predict(bad, scores=True)
        gc.collect()
        return sys.getallocatedblocks()

    blocks = count_blocks_after(200)
    counts = [sys.getrefcount(array) for array in (x, bad, X3)]
    assert count_blocks_after(1000) - blocks < 500  # a leak in any call would add 1000
    assert [sys.getrefcount(array) for array in (x, bad, X3)] == counts
