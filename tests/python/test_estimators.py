"""purelin.sklearn against scikit-learn's own checks and estimators."""

import gc
import inspect
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import purelin.sklearn
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks


def make_estimators(name, **parameters):
    return (getattr(module, name)(**parameters) for module in (purelin.sklearn, linear_model))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", purelin.sklearn.__all__)
def test_check_estimator(name):
    estimator = getattr(purelin.sklearn, name)()
    estimator_checks.check_estimator(estimator)
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"])
def test_parameters_match_sklearn(name):
    ours, theirs = (
        inspect.signature(type(each)).parameters.values() for each in make_estimators(name)
    )
    assert [(p.name, p.kind, p.default) for p in ours] == [
        (p.name, p.kind, p.default) for p in theirs
    ]


GRID = np.logspace(-1, 3, 9)
REGRESSORS = [
    ("LinearRegression", {}),
    ("LinearRegression", {"fit_intercept": False, "n_jobs": -1}),
    ("Ridge", {}),
    ("Ridge", {"alpha": [3], "solver": "svd", "fit_intercept": False}),
    ("RidgeCV", {}),
    ("RidgeCV", {"alphas": GRID, "fit_intercept": False}),
    ("RidgeCV", {"alphas": GRID, "alpha_per_target": True}),
    ("RidgeCV", {"alphas": GRID, "scoring": "r2", "fit_intercept": False}),
    ("RidgeCV", {"alphas": GRID, "scoring": "neg_mean_squared_error", "gcv_mode": "svd"}),
    ("RidgeCV", {"alphas": GRID, "scoring": "neg_root_mean_squared_error"}),
    ("RidgeCV", {"alphas": GRID[::2], "cv": 2, "scoring": "neg_mean_absolute_error"}),
]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
@pytest.mark.parametrize(("name", "parameters"), REGRESSORS)
def test_regressors_match_sklearn(name, parameters, outputs, weighted, rng):
    X = rng.standard_normal((40, 5)) + 1
    y = X @ rng.standard_normal((5, *outputs)) + 3 * rng.standard_normal((40, *outputs))
    weights = rng.integers(1, 4, 40) if weighted else None
    ours, theirs = (each.fit(X, y, weights) for each in make_estimators(name, **parameters))
    for attribute in ("coef_", "intercept_", "alpha_", "best_score_", "rank_", "n_features_in_"):
        if hasattr(theirs, attribute):
            assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), strict=True)
    for rows in (X, X.tolist(), X[:1]):
        assert_allclose(ours.predict(rows), theirs.predict(rows), strict=True)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(
    "labels", [["b", "a"], ["10", "9", "2"], [7, -1, 3], [5], [[0, 1, 1], [1, 0, 1], [1, 1, 0]]]
)
@pytest.mark.parametrize("form", [np.asarray, lambda y: pd.DataFrame(y).squeeze()])
def test_classifier_matches_sklearn(labels, class_weight, form, rng):
    X, y = rng.standard_normal((60, 4)), form(rng.choice(labels, 60))
    ours, theirs = (
        each.fit(X, y) for each in make_estimators("RidgeClassifier", class_weight=class_weight)
    )
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-13, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-13, strict=True)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
def test_partial_fit_is_exact(name, start, rng):
    X, y, weights = rng.random((30_000, 6)), rng.random((30_000, 2)), rng.random(30_000)
    ours, theirs = make_estimators(name)
    getattr(ours, start)(X[:200], y[:200], weights[:200])
    with pytest.raises(ValueError, match="NaN"):
        ours.partial_fit(X[:2], np.full((2, 2), np.nan))
    for rows in (slice(200, 201), slice(201, None)):
        ours = pickle.loads(pickle.dumps(ours)).partial_fit(X[rows], y[rows], weights[rows])
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-13)
    assert_allclose(ours.fit(X[:50], y[:50]).coef_, theirs.fit(X[:50], y[:50]).coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["noisy", "exact", "frame", "few rows"])
def test_partial_fit_continues_a_large_fit(kind, fit_intercept, rng):
    n, m = (120, 200) if kind == "few rows" else (9000, 7)
    X, weights = rng.standard_normal((n, m)) + 1, rng.random(n)
    y = X @ rng.standard_normal(m) + (kind != "exact") * rng.standard_normal(n)
    X = pd.DataFrame(X).add_prefix("x") if kind == "frame" else X
    ours, theirs = make_estimators("LinearRegression", fit_intercept=fit_intercept)
    ours = pickle.loads(pickle.dumps(ours.fit(X[: n // 2], y[: n // 2], weights[: n // 2])))
    ours.partial_fit(X[n // 2 :], y[n // 2 :], weights[n // 2 :])
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-11)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["one-hot", "513 inputs", "wide", "near", "exact target"])
def test_partial_fit_continues_any_fit(kind, fit_intercept, name, rng):
    X = rng.random({"513 inputs": (1400, 513), "wide": (40, 600)}.get(kind, (8000, 5)))
    if kind == "one-hot":
        X = np.c_[np.eye(4)[rng.integers(4, size=len(X))], X]
    if kind == "near":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    y = X @ rng.standard_normal(X.shape[1]) + (kind != "exact target") * rng.standard_normal(len(X))
    half, estimator = len(X) // 2, getattr(purelin.sklearn, name)(fit_intercept=fit_intercept)
    estimator = pickle.loads(pickle.dumps(estimator.fit(X[:half].copy(), y[:half])))
    report = estimator.partial_fit(X[half:], y[half:]).model_.report
    center = fit_intercept * np.c_[X, y].mean(axis=0)
    penalty_rows = np.eye(X.shape[1]) * (name == "Ridge")
    targets = np.r_[y - center[-1], np.zeros(X.shape[1])]
    expected = np.linalg.lstsq(np.r_[X - center[:-1], penalty_rows], targets, rcond=1e-10)[0]
    assert np.linalg.norm(estimator.coef_ - expected) <= 1e-10 * np.linalg.norm(expected)
    assert report["rank"] == np.linalg.matrix_rank(X - center[:-1], rtol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X).add_prefix("x")])
def test_partial_fit_continues_a_fit_in_mixed_precision(form, rng):
    X, y = rng.standard_normal((31_000, 700)), rng.standard_normal(31_000)
    first_batch, second_batch = form(X[:30_000]), form(X[30_000:])
    estimator = purelin.sklearn.LinearRegression().fit(first_batch, y[:30_000])
    assert estimator.model_.report["solver"] == "mixed"
    unpickled = pickle.loads(pickle.dumps(estimator))
    estimator.partial_fit(second_batch, y[30_000:])
    X, y = X - X.mean(axis=0), y - y.mean()
    assert_allclose(estimator.coef_, np.linalg.solve(X.T @ X, X.T @ y), rtol=0, atol=1e-13)
    with pytest.raises(ValueError, match="changed or freed"):
        unpickled.partial_fit(second_batch, y[30_000:])


def test_partial_fit_detects_a_reused_buffer_and_keeps_no_rows(rng):
    X, y = rng.standard_normal((30_000, 700)), rng.standard_normal(30_000)
    estimator, reference = purelin.sklearn.LinearRegression().fit(X, y), weakref.ref(X)
    X[:1000] = X[1000:2000]
    with pytest.raises(ValueError, match="changed or freed"):
        estimator.partial_fit(X[:9], y[:9])
    del X
    gc.collect()
    assert reference() is None


def test_r2_scoring_weights_outputs_equally(rng):
    X = rng.standard_normal((40, 5))
    y = np.c_[X.sum(axis=1) + 3 * rng.standard_normal(40), 100 * X[:, 0]]
    ours, theirs = (
        each.fit(X, y) for each in make_estimators("RidgeCV", alphas=GRID, scoring="r2")
    )
    assert ours.alpha_ == theirs.alpha_ != purelin.sklearn.RidgeCV(GRID).fit(X, y).alpha_
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-11)


def test_lms():
    X, y = [(1, 2), (2, 1), (2, 3), (3, 1)], [4, 5, 7, 7]
    layer = purelin.sklearn.LMSRegressor(rule="lms", rate=0.1, epochs=1).fit(X, y)
    assert_allclose([*layer.coef_, layer.intercept_], [1.56, 1.52, 0.92])
    assert_allclose(layer.loss_curve_, [np.mean((layer.predict(X) - y) ** 2)])


def test_in_a_pipeline_and_a_search(rng):
    X = pd.DataFrame(rng.standard_normal((60, 4)), columns=list("abcd"))
    y = X.a + 2 * rng.standard_normal(60)
    scaler = StandardScaler().set_output(transform="pandas")
    ours, theirs = (
        GridSearchCV(make_pipeline(scaler, each), {"ridge__alpha": GRID[::2]}, cv=3).fit(X, y)
        for each in make_estimators("Ridge")
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))
    assert ours.best_estimator_[-1].model_.report["inputs"] == list("abcd")


def test_predict_uses_modified_coefficients():
    X = np.array([[0.0, 1], [1, 0], [1, 1]])
    layer = purelin.sklearn.LinearRegression().fit(X, [10, 1, 11])
    layer.intercept_ += 100
    assert_allclose(layer.predict(X), [110, 101, 111])
    layer.fit(X, [10, 1, 11]).coef_[1] = 0
    assert_allclose(layer.predict(X), [0, 1, 1], atol=1e-14)
    assert_allclose(pickle.loads(pickle.dumps(layer)).predict(X), [0, 1, 1], atol=1e-14)
    blank = purelin.sklearn.LinearRegression()
    blank.coef_, blank.intercept_ = np.array([1.0, 2]), 3
    assert_allclose(blank.predict(X), [5, 4, 6])


def test_a_pickle_holds_the_weights_once(rng):
    estimator = purelin.sklearn.RidgeClassifier().fit(rng.random((40, 500)), np.arange(40))
    pickled = pickle.dumps(estimator)
    assert len(pickled) < 1.5 * estimator.coef_.nbytes
    assert_array_equal(pickle.loads(pickled).coef_, estimator.coef_, strict=True)


def test_validation_copies_nothing(rng, measure_peak_memory):
    X = rng.random((200_000, 20), np.float32)
    layer = purelin.sklearn.LinearRegression(n_jobs=2)
    for data in (X, pd.DataFrame(X).add_prefix("x").astype({"x0": float})):
        assert measure_peak_memory(lambda: layer.fit(data, X[:, 0])) < 1_500_000  # noqa: B023


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LinearRegression", {"positive": True}),
        ("LinearRegression", {"tol": 0.1}),
        ("LinearRegression", {"fit_intercept": "no"}),
        ("Ridge", {"solver": "sag"}),
        ("Ridge", {"alpha": -1}),
        ("RidgeClassifier", {"positive": True}),
        ("RidgeCV", {"scoring": "max_error"}),
        ("RidgeCV", {"gcv_mode": "qr"}),
        ("RidgeCV", {"store_cv_results": True}),
        ("RidgeCV", {"alpha_per_target": True, "cv": 2}),
        ("LMSRegressor", {"rule": "qr"}),
    ],
)
def test_unsupported_parameters(name, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        getattr(purelin.sklearn, name)(**parameters).fit([[0], [1], [2], [3]], [0, 1, 0, 1])


def test_the_package_imports_only_numpy():
    program = "import sys, purelin; purelin.fit({'x': [1, 2]}, [1, 2]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "numpy" in loaded
    assert not {"sklearn", "scipy", "pandas", "polars", "pyarrow", "dask"} & set(loaded)


def test_partial_fit_refuses_an_old_pickle_that_has_no_summary():
    x = np.random.default_rng(0).normal(size=(20, 2))
    estimator = purelin.sklearn.LinearRegression().fit(x, x[:, 0])
    estimator.__dict__.update(_summary=purelin.Summary(), _unproven=True)
    with pytest.raises(ValueError, match="no exact summary"):
        estimator.partial_fit(x, x[:, 0])
    assert estimator.fit(x, x[:, 0]).partial_fit(x, x[:, 0]).model_.report["rows"] == 40


def test_ridge_summary_resolves_unpenalized_mse():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 20))
    y = x @ rng.normal(size=20) + 1e-9 * rng.normal(size=3000)
    estimator = purelin.sklearn.Ridge(1).fit(x, y).set_params(alpha=0).partial_fit(x, y)
    expected = np.linalg.lstsq(np.c_[x, np.ones(3000)], y)[1] / 3000
    assert_allclose(estimator.model_.report["mse"], expected, rtol=1e-4)


@pytest.mark.parametrize("per_target", [False, True])
def test_r2_scoring_with_a_constant_target(per_target, rng):
    X = rng.standard_normal((40, 5))
    y = np.c_[X.sum(axis=1) + 3 * rng.standard_normal(40), np.full(40, 2.0)]
    pair = make_estimators("RidgeCV", alphas=GRID, scoring="r2", alpha_per_target=per_target)
    ours, theirs = (each.fit(X, y) for each in pair)
    assert np.max(theirs.alpha_) > GRID[0]
    assert_allclose(ours.alpha_, theirs.alpha_)
    assert_allclose(ours.best_score_, theirs.best_score_)


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_metadata_routing(cv, rng):
    X = rng.standard_normal((40, 5))
    y = X.sum(axis=1) + 3 * rng.standard_normal(40)
    metadata = {"sample_weight": rng.random(40)}
    if isinstance(cv, GroupKFold):
        metadata["groups"] = np.arange(40) % 7
    with config_context(enable_metadata_routing=True):
        pair = make_estimators("RidgeCV", alphas=GRID[::2], cv=cv)
        ours, theirs = (each.fit(X, y, **metadata) for each in pair)
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_)
    assert_allclose(ours.coef_, theirs.coef_)


def test_ransac_needs_no_min_samples(rng):
    X = rng.standard_normal((60, 2))
    y = X @ [2, 3] + 0.01 * rng.standard_normal(60) + 50 * (np.arange(60) < 6)
    ours, theirs = (
        linear_model.RANSACRegressor(each, random_state=0).fit(X, y)
        for each in make_estimators("LinearRegression")
    )
    assert_array_equal(ours.inlier_mask_, theirs.inlier_mask_)
    assert_allclose(ours.estimator_.coef_, theirs.estimator_.coef_)


def test_frames_are_positional_and_numeric():
    X = pd.DataFrame({"x": pd.Categorical([0, 1, 2, 5])})
    y = pd.Series([1.0, 3, 5, 11], index=[3, 2, 1, 0])
    assert_allclose(purelin.sklearn.LinearRegression().fit(X, y).coef_, [2])
