"""The estimators on sparse matrices and many classes, against scikit-learn and NumPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from purelin.sklearn import LinearRegression, Ridge, RidgeClassifier, RidgeCV
from scipy import sparse
from sklearn import linear_model
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder


def make_problem(rng, rows, columns, row_nonzeros=8):
    X = sparse.random_array((rows, columns), density=row_nonzeros / columns, format="csr", rng=rng)
    return X, X @ rng.normal(size=columns) + rng.normal(size=rows)


def solve_dense(X, y, alpha, row_weights=None):
    """The minimum-norm weights [m] or [k, m], from the columns that have nonzeros."""
    used = np.unique(X.indices)
    scale = np.sqrt(np.ones(len(y)) if row_weights is None else row_weights)
    x, y = (a - np.average(a, 0, row_weights) for a in (X[:, used].toarray(), y))
    u, s, vt = np.linalg.svd(x * scale[:, None], full_matrices=False)
    gains = np.divide(s, s**2 + alpha, out=np.zeros_like(s), where=s > 1e-10 * s[0])
    weights = np.zeros((*y.shape[1:], X.shape[1]))
    weights[..., used] = (y.T * scale) @ u * gains @ vt
    return weights


def assert_ten_digits(actual, expected):
    assert np.linalg.norm(actual - expected) <= 1e-10 * np.linalg.norm(expected)


@pytest.mark.parametrize("encoder", [OneHotEncoder, TfidfVectorizer, HashingVectorizer])
@pytest.mark.parametrize("estimator", [LinearRegression, Ridge, RidgeClassifier])
def test_pipelines(estimator, encoder, rng):
    words = rng.integers(100, size=(80, 4))
    rows = words if encoder is OneHotEncoder else [" ".join(f"w{w}" for w in row) for row in words]
    y = words[:, 0] % 3 if estimator is RidgeClassifier else rng.normal(size=80)
    targets = 2 * np.eye(3)[y] - 1 if estimator is RidgeClassifier else y
    pipeline = pickle.loads(pickle.dumps(make_pipeline(encoder(), estimator()).fit(rows, y)))
    X = pipeline[0].transform(rows)
    weights = solve_dense(X, targets, alpha=estimator is not LinearRegression)
    assert_ten_digits(pipeline[1].coef_, weights)
    outputs = X @ weights.T
    outputs += (targets - outputs).mean(axis=0)
    if estimator is RidgeClassifier:
        assert_ten_digits(pipeline.decision_function(rows), outputs)
        assert pipeline.score(rows, y) == np.mean(outputs.argmax(axis=1) == y)
    else:
        assert_ten_digits(pipeline.predict(rows), outputs)


@pytest.mark.parametrize("form", ["bsr", "coo", "csc", "csr", "dia", "dok", "lil"])
@pytest.mark.filterwarnings("ignore:Constructing a DIA", "ignore:Can't check dok")
def test_every_format(form, rng):
    X, y = make_problem(rng, 40, 12, 3)
    estimator = Ridge().fit(X.asformat(form), y)
    assert_ten_digits(estimator.coef_, solve_dense(X, y, 1))
    assert_ten_digits(
        estimator.predict(X.asformat(form)), X @ estimator.coef_ + estimator.intercept_
    )


@pytest.mark.parametrize("solver", ["sparse_cg", "lsqr"])
def test_iterative_solvers(solver, rng):
    X, y = make_problem(rng, 300, 50)
    estimator = Ridge(solver=solver).fit(X[:200], y[:200])
    assert estimator.solver_ == "cg"
    assert estimator.n_iter_ == estimator.model_.report["iterations"] > 1
    assert_ten_digits(estimator.coef_, solve_dense(X[:200], y[:200], 1))
    assert_ten_digits(estimator.partial_fit(X[200:], y[200:]).coef_, solve_dense(X, y, 1))


def test_rank_is_absent_where_unknown(rng):
    estimator = LinearRegression().fit(sparse.eye_array(40_000), rng.normal(size=40_000))
    assert estimator.model_.report["rank"] is None
    assert not hasattr(estimator, "rank_")


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("columns", [600, 2**16])
def test_partial_fit_on_wide_rows(columns, start, rng):
    X, y = make_problem(rng, 90, columns)
    row_weights = np.r_[np.ones(30), rng.random(30), np.ones(30)]
    first_batch = X[:30]
    estimator = getattr(Ridge(), start)(first_batch, y[:30])
    first_batch.data[:] = 0
    estimator = pickle.loads(pickle.dumps(estimator))
    with pytest.raises(ValueError, match="NaN"):
        estimator.partial_fit(X[:1], [np.nan])
    estimator.partial_fit(X[30:60].tocsc(), y[30:60], row_weights[30:60])
    estimator.partial_fit(X[60:], y[60:])
    assert_ten_digits(estimator.coef_, solve_dense(X, y, 1, row_weights))


def test_a_large_sparse_input_is_borrowed(rng, monkeypatch):
    monkeypatch.setattr("purelin._deferred.MAX_COPIED_NONZEROS", 100)
    X, y = make_problem(rng, 60, 600)
    first_batch = X[:40]
    estimator = Ridge().fit(first_batch, y[:40])
    pickled = pickle.dumps(estimator)
    assert first_batch.data.tobytes() not in pickled
    first_batch.data[:] *= 2
    for each in (estimator, pickle.loads(pickled)):
        with pytest.raises(ValueError, match="changed or freed"):
            each.partial_fit(X[40:], y[40:])
    first_batch.data[:] /= 2
    del first_batch
    assert_ten_digits(estimator.partial_fit(X[40:], y[40:]).coef_, solve_dense(X, y, 1))


def test_partial_fit_summarizes_rows_that_outgrow_a_summary(rng, monkeypatch):
    monkeypatch.setattr("purelin._estimator.MAX_SPARSE_SUMMARY_INPUTS", 10)
    X, y = make_problem(rng, 3000, 20)
    estimator = Ridge().fit(X[:10], y[:10])
    for rows in (slice(10, 20), slice(20, 2000), slice(2000, None)):
        estimator.partial_fit(X[rows], y[rows])
    assert_ten_digits(estimator.coef_, solve_dense(X, y, 1))
    assert len(pickle.dumps(estimator)) < X.data.nbytes / 10


@pytest.mark.parametrize("shape", [(200, 30), (200, 600), (20, 2**14)])
def test_ridge_cv(shape, rng):
    X, y = make_problem(rng, *shape)
    ours, theirs = RidgeCV().fit(X, y), linear_model.RidgeCV().fit(X.toarray(), y)
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-9)
    assert_ten_digits(ours.coef_, theirs.coef_)


def test_ridge_cv_on_a_matrix_too_large_for_leave_one_out(rng):
    X, y = sparse.eye_array(40_000, format="csr"), rng.normal(size=40_000)
    with pytest.raises(ValueError, match="needs a direct solver; pass cv"):
        RidgeCV().fit(X, y)
    assert_ten_digits(RidgeCV([3], cv=2).fit(X, y).coef_, (y - y.mean()) / 4)


def test_many_classes_need_no_matrix(rng, measure_peak_memory):
    X, y = rng.normal(size=(20_000, 3)), rng.integers(400, size=20_000) * 3
    X[:, 0] += y
    estimator = RidgeClassifier()
    assert measure_peak_memory(lambda: estimator.fit(X, y).predict(X)) < 4_000_000
    expected = estimator.classes_[estimator.decision_function(X).argmax(axis=1)]
    assert_array_equal(estimator.predict(X), expected)
    estimator.intercept_[7] = 100
    assert (estimator.predict(X) == estimator.classes_[7]).all()


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("class_weight", [{"c7": 0}, {"c7": 3}])
def test_class_weights_and_penalties(class_weight, fit_intercept, rng):
    X, y = rng.normal(size=(60, 4)) + 1, np.array([f"c{i % 20}" for i in range(60)], object)
    parameters = {"class_weight": class_weight, "fit_intercept": fit_intercept}
    ours, theirs = (
        each(np.arange(1.0, 21), **parameters).fit(X, y)
        for each in (RidgeClassifier, linear_model.RidgeClassifier)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-13, strict=True)
    assert_array_equal(ours.predict(X.tolist()), theirs.predict(X))
