"""Summaries of sparse rows and of class labels, which never write their zeros."""

import numpy as np
import purelin
import pytest
import scipy.sparse
from exact import ExactSolution

both_thread_counts = pytest.mark.parametrize("threads", [1, 3])


def make_sparse(rng, rows, densities):
    """A dense array whose columns have those fractions of nonzeros."""
    shape = (rows, len(densities))
    return rng.normal(1, 1, shape) * (rng.random(shape) < densities)


def encode_signs(labels):
    return np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)


def solve_reference(x, y, row_weights=None, ridge=0.0):
    """Returns the weights, the bias and the norms of [x y], by NumPy's SVD of the centered rows."""
    z = np.column_stack([x, y]).astype(np.longdouble)
    means = np.average(z, axis=0, weights=row_weights)
    z = (z - means).astype(float)
    if row_weights is not None:
        z *= np.sqrt(row_weights)[:, None]
    m, norms = x.shape[1], np.linalg.norm(z, axis=0)
    z = np.vstack([z, np.sqrt(ridge) * np.eye(m, z.shape[1])])
    scale = np.where(norms[:m] > 0, norms[:m], 1)
    weights = np.linalg.lstsq(z[:, :m] / scale, z[:, m:], rcond=None)[0].T / scale
    return weights, (means[m:] - weights @ means[:m]).astype(float), norms


def assert_matches_reference(model, x, y, row_weights=None, ridge=0.0):
    """Requires 11 digits in the norm of the accuracy guarantee."""
    weights, bias, norms = solve_reference(x, y, row_weights, ridge)
    m = x.shape[1]
    errors = np.linalg.norm((model.weights - weights) * norms[:m], axis=1)
    assert np.all(
        errors <= 1e-11 * np.maximum(np.linalg.norm(weights * norms[:m], axis=1), norms[m:])
    )
    bias_scale = np.abs(bias) + np.abs(weights) @ np.abs(x).mean(axis=0)
    assert np.all(np.abs(model.bias - bias) <= 1e-10 * bias_scale)


@both_thread_counts
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "densities",
    [np.full(60, 0.03), np.full(40, 0.5), 1 / np.arange(50, 0, -1), np.r_[0, np.full(30, 0.2)]],
    ids=["uniform", "dense", "zipf", "threshold"],
)
def test_sparse_rows_need_one_pass(densities, is_weighted, threads):
    rng = np.random.default_rng(0)
    x = make_sparse(rng, 4000, densities)
    y = x @ rng.normal(size=(x.shape[1], 5)) + rng.normal(1e3, 1, (len(x), 5))
    row_weights = rng.random(len(x)) * (rng.random(len(x)) < 0.9) if is_weighted else None
    model = purelin.fit(scipy.sparse.csr_array(x), y, row_weights=row_weights, threads=threads)
    assert (model.report["solver"], model.report["passes"]) == ("cholesky", 1)
    assert_matches_reference(model, x, y, row_weights)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_blocks_in_place_and_sorted_copies_share_a_buffer(index_type):
    """Only the second of three blocks has unsorted indices. The inputs are orthogonal, so that
    each weight is a ratio of sums."""
    rng = np.random.default_rng(12)
    rows, m = 70_000, 600
    columns, values, y = rng.integers(0, m, rows), rng.normal(size=rows), rng.normal(size=rows)
    offsets = np.arange(rows + 1)
    offsets[40_001:] += 1  # row 40,000 repeats its column, with a zero
    x = scipy.sparse.csr_array(
        (np.insert(values, 40_000, 0), np.insert(columns, 40_000, columns[40_000]), offsets)
    )
    x.indices, x.indptr = x.indices.astype(index_type), x.indptr.astype(index_type)
    model = purelin.fit(x, y, bias=False, threads=1)
    expected = np.bincount(columns, values * y) / np.bincount(columns, values**2)
    np.testing.assert_allclose(model.weights[0], expected, rtol=0, atol=1e-13)


def test_timestamps_and_constants_beside_sparse_columns_do_not_cancel():
    rng = np.random.default_rng(1)
    x = make_sparse(rng, 5000, np.full(20, 0.05))
    x[:, 3] = 1.7e9 + rng.integers(0, 1000, len(x))
    x[:, 7] = 0.1
    x[:, 11] = 2020 * (rng.random(len(x)) < 0.999)
    y = x[:, :6] @ rng.normal(size=6) + 100 * rng.normal(size=len(x))
    model = purelin.fit(scipy.sparse.csr_array(x), y)
    assert (model.report["passes"], model.report["rank"], model.weights[0, 7]) == (1, 19, 0)
    x[:, 7] = 0
    assert_matches_reference(model, x, y)


def test_rare_nonzeros_with_most_of_the_weight_do_not_cancel():
    rng = np.random.default_rng(2)
    x = make_sparse(rng, 4000, np.full(10, 0.1))
    is_heavy = rng.random(len(x)) < 0.1
    x[:, 0] = is_heavy
    y = x @ rng.normal(size=10) + rng.normal(size=len(x))
    row_weights = np.where(is_heavy, 1e9, 1)
    summary = purelin.Summary()
    summary.add(scipy.sparse.csr_array(x), y, row_weights=row_weights)
    assert_matches_reference(summary.solve(), x, y, row_weights)


@pytest.mark.parametrize("has_labels", [False, True])
def test_long_sums_of_equal_values_keep_the_estimated_digits(has_labels):
    """The rows repeat, so that the exact solution is that of one period."""
    rng = np.random.default_rng(3)
    x = 0.1 * (rng.random((120, 4)) < 0.17)
    labels = np.minimum(rng.integers(0, 16, len(x)), 9)
    y = encode_signs(labels)[:, -1]
    repeats = np.tile(np.arange(len(x)), 4000)
    targets = (labels if has_labels else y)[repeats]
    model = purelin.fit(scipy.sparse.csr_array(x)[repeats], targets, classify=has_labels, threads=1)
    exact = ExactSolution(x, y)
    norms = np.array(exact.norms, dtype=float)
    error = (model.weights[-1] - np.array(list(exact.weights), dtype=float)) * norms[:-1]
    assert model.report["passes"] == 1 + has_labels  # a classifier also scores the rows
    assert np.linalg.norm(error) <= 1e-14 * norms[-1]


@both_thread_counts
@pytest.mark.parametrize("class_count", [3, 40, 500])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
def test_labels_equal_their_signs(convert, class_count, threads):
    rng = np.random.default_rng(4)
    x = make_sparse(rng, 3000, np.r_[1, 1, np.full(12, 0.1)])
    labels = rng.integers(0, class_count, len(x))
    row_weights = rng.random(len(x)) + 0.1
    model = purelin.fit(convert(x), labels, classify=True, row_weights=row_weights, threads=threads)
    assert_matches_reference(model, x, encode_signs(labels), row_weights)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_class_with_nearly_all_the_weight_does_not_cancel(convert):
    rng = np.random.default_rng(5)
    x = make_sparse(rng, 4000, np.r_[1, np.full(9, 0.1)])
    labels = rng.integers(0, 20, len(x)) * (rng.random(len(x)) < 0.5)
    row_weights = np.where(labels == 0, 1e12, 1)
    summary = purelin.Summary(classify=True)
    summary.add(convert(x), labels, row_weights=row_weights)
    model = summary.solve()
    indicator = np.where(labels == 0, 0.0, -2.0)  # the first output, less 1
    weights, _, norms = solve_reference(x, indicator, row_weights)
    assert np.linalg.norm((model.weights[0] - weights[0]) * norms[:-1]) <= 1e-13 * norms[-1]
    total = model.report["mse"][0] / (1 - model.report["r2"][0]) * row_weights.sum()
    assert total == pytest.approx(norms[-1] ** 2, rel=1e-10)


@both_thread_counts
@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_classes_may_first_appear_in_late_blocks(convert, threads):
    rng = np.random.default_rng(6)
    x = make_sparse(rng, 140_000, [1, 0.1])
    labels = np.arange(len(x)) // 6000
    model = purelin.fit(convert(x), labels, classify=True, threads=threads)
    assert_matches_reference(model, x, encode_signs(labels))


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_missing_label_is_located(convert):
    rng = np.random.default_rng(7)
    labels = rng.integers(0, 50, 4000).astype(float)
    labels[1234] = np.nan
    with pytest.raises(ValueError, match="index 1234"):
        purelin.fit(convert(make_sparse(rng, 4000, np.full(10, 0.1))), labels, classify=True)


@pytest.mark.parametrize("scale", [1e-160, 1e160])
def test_sparse_rows_whose_squares_are_out_of_range(scale):
    rng = np.random.default_rng(8)
    x = make_sparse(rng, 4000, np.full(10, 0.1))
    y = x @ rng.normal(size=10) + rng.normal(size=len(x))
    model = purelin.fit(scipy.sparse.csr_array(x * scale), y)
    np.testing.assert_allclose(model.weights * scale, solve_reference(x, y)[0], rtol=1e-10)


def make_one_hot(rng, rows):
    """Three factors with all their levels, of which the first is skewed, and one number."""
    codes = [rng.geometric(0.15, rows) % 30, rng.integers(0, 20, rows), rng.integers(0, 3, rows)]
    dummies = [np.eye(column.max() + 1)[column] for column in codes]
    return np.hstack([*dummies, rng.normal(2000, 10, (rows, 1))])


def summarize_batches(x, y, row_weights=None):
    summary = purelin.Summary()
    for batch in np.array_split(np.arange(len(x)), 3):
        weights = None if row_weights is None else row_weights[batch]
        summary.add(scipy.sparse.csr_array(x[batch]), y[batch], row_weights=weights)
    return summary


@pytest.mark.parametrize("is_weighted", [False, True])
def test_dependent_one_hot_columns_read_once(is_weighted):
    rng = np.random.default_rng(9)
    x = make_one_hot(rng, 6000)
    y = x @ rng.normal(size=x.shape[1]) + rng.normal(size=len(x))
    row_weights = rng.random(len(x)) if is_weighted else None
    summary = summarize_batches(x, y, row_weights)
    report = summary.solve().report
    assert (report["rank"], report["digits"] >= 10) == (x.shape[1] - 3, True)
    assert_matches_reference(summary.solve(ridge=1.0), x, y, row_weights, ridge=1.0)


def test_nearly_dependent_one_hot_columns_keep_their_rank():
    rng = np.random.default_rng(10)
    x = make_one_hot(rng, 6000)
    x[:, 50] *= 1 + 1e-7 * rng.normal(size=len(x))
    y = x @ rng.normal(size=x.shape[1]) + rng.normal(size=len(x))
    assert summarize_batches(x, y).solve().report["rank"] == x.shape[1] - 2


def test_near_perfect_fit_of_one_hot_columns_keeps_its_loss():
    rng = np.random.default_rng(11)
    x = make_one_hot(rng, 6000)[:, :-1]
    noise = 1e-7 * rng.normal(size=len(x))
    model = summarize_batches(x, x @ rng.integers(-9, 9, x.shape[1]) + noise).solve()
    residuals = noise - x @ np.linalg.lstsq(x, noise, rcond=None)[0]
    assert model.report["mse"][0] == pytest.approx(np.mean(residuals**2), rel=1e-6, abs=0)
