"""Passes over codes, class labels and sparse rows, against NumPy and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pandas as pd
import purelin
import pytest
from exact import ExactSolution
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse


def draw_sparse(generator, rows, columns, density):
    values = generator.standard_normal((rows, columns))
    return values * (generator.random((rows, columns)) < density)


def make_frame(numbers, codes):
    """Returns a frame with a factor between two numbers, and its columns with every dummy."""
    frame = pd.DataFrame({"a": numbers[:, 0], "f": pd.Categorical(codes), "b": numbers[:, 1]})
    return frame, np.column_stack([numbers[:, 0], np.eye(codes.max() + 1)[codes], numbers[:, 1]])


@pytest.mark.parametrize("outputs", [1, 3, 21])
@pytest.mark.parametrize("layout", ["codes", "csr"])
def test_predictions_and_scores_equal_the_dense_product(layout, outputs):
    generator = np.random.default_rng(1)
    X, dense = make_frame(generator.standard_normal((1300, 2)), np.arange(1300) % 17)
    if layout == "csr":
        dense = draw_sparse(generator, 1300, 19, 0.1)
        X = sparse.csr_array(dense)
    Y, row_weights = generator.standard_normal((1300, outputs)), generator.integers(0, 3, 1300)
    model = purelin.fit(X, Y, ridge=1)
    expected = dense @ model.weights.T + model.bias
    assert_allclose(model.predict(X), expected, atol=1e-14)
    assert_allclose(model.predict(X[5:6]), expected[5:6], atol=1e-14)
    mse = np.average((Y - expected) ** 2, axis=0, weights=row_weights)
    assert_allclose(model.score(X, Y, row_weights=row_weights)["mse"], mse, rtol=1e-13)


def test_sparse_score_resolves_the_residuals_of_an_exact_fit():
    generator = np.random.default_rng(2)
    dense = draw_sparse(generator, 250, 5, 0.5)
    y = dense @ generator.standard_normal(5) + 0.1
    model = purelin.fit(dense, y)
    to_fractions = np.vectorize(Fraction)
    residuals = to_fractions(y) - to_fractions(dense) @ to_fractions(model.weights[0])
    expected = float(np.mean((residuals - Fraction(model.bias[0])) ** 2))
    assert 0 < expected < 1e-30
    assert_allclose(model.score(sparse.csr_array(dense), y)["mse"], expected, rtol=1e-10)


def test_sparse_overflow_is_an_error():
    model = purelin.fit([[0.0], [1.0]], [0.0, 1e10])
    with pytest.raises(ValueError, match="too large"):
        model.predict(sparse.csr_array([[1e308]]))


def test_refinement_on_sparse_rows_with_an_offset_and_a_dependent_column():
    generator = np.random.default_rng(3)
    dense = np.round(64 * draw_sparse(generator, 600, 6, 0.3))
    dense[:, 0] = 1e13 + generator.integers(0, 100, 600)
    dense[:, 2] = dense[:, 1] * (1 + 1e-6 * generator.standard_normal(600))
    dense[:, 5] = dense[:, 3] - 2 * dense[:, 4]
    y, row_weights = generator.standard_normal(600), generator.integers(0, 3, 600)
    X = sparse.csr_array(dense)
    model = purelin.fit(X, y, row_weights=row_weights, refine=True)
    assert model.report["passes"] > 1 and model.report["rank"] == 5
    assert ExactSolution(dense, y, row_weights).count_digits(model) > 14


@pytest.mark.parametrize("class_count", [2, 3])
def test_refinement_on_codes_and_classes(class_count):
    generator = np.random.default_rng(4)
    codes, labels = generator.integers(0, 4, 700), generator.integers(0, class_count, 700)
    numbers = generator.standard_normal((700, 2)) * [1e-6, 1] + np.outer(codes, [1, 0])
    X, dense = make_frame(numbers, codes)
    model = purelin.fit(X, pd.Categorical(labels), refine=True)
    targets = np.where(labels == class_count - 1, 1, -1)
    assert ExactSolution(np.delete(dense, 1, axis=1), targets).count_digits(model, -1) > 14


@pytest.mark.parametrize("layout", ["codes", "csr"])
def test_leave_one_out_equals_refitting(layout):
    """One level has nearly all the rows, and one number a large offset."""
    generator = np.random.default_rng(5)
    codes = np.maximum(np.arange(220) // 3 - 68, 0)
    numbers = generator.integers(0, 100, (220, 2)) * np.array([1.0, 1.0])
    X, dense = make_frame(numbers + np.array([1e12, 0]), codes)
    X = sparse.csr_array(dense) if layout == "csr" else X
    y, grid = generator.standard_normal(220), [0.01, 1, 100]
    model = purelin.fit(X, y, ridge="loo", ridge_grid=grid)
    design = np.column_stack([np.ones(220), make_frame(numbers, codes)[1]])
    for alpha, score in zip(grid, model.report["ridge_scores"][0], strict=True):
        penalty = np.sqrt(alpha) * np.eye(design.shape[1])[1:]
        rows, targets = np.vstack([design, penalty]), np.r_[y, np.zeros(len(penalty))]
        errors = [
            y[i] - design[i] @ np.linalg.lstsq(np.delete(rows, i, 0), np.delete(targets, i))[0]
            for i in range(220)
        ]
        assert_allclose(score, np.mean(np.square(errors)), rtol=1e-10)


@pytest.mark.parametrize("kind", ["normal", "float32", "scaled", "collinear", "tied", "weak"])
@pytest.mark.parametrize("class_count", [70, 130])
def test_training_accuracy_is_that_of_predict(kind, class_count):
    generator = np.random.default_rng(6)
    labels = np.arange(20 * class_count) % class_count
    X = generator.standard_normal((len(labels), 37))
    if kind == "float32":
        X = np.asfortranarray(X, np.float32)
    elif kind == "scaled":
        X = (X + 1e6) * np.logspace(-100, 100, 37)
    elif kind == "collinear":
        X = X[:, :1] + 0.01 * X
    elif (
        kind == "tied"
    ):  # pairs of classes have the same rows, and so equal outputs but for rounding
        X[1::2] = X[::2]
    model = purelin.fit(X, pd.Categorical(labels), ridge=1e12 if kind == "weak" else 0)
    expected = np.zeros((class_count, class_count), int)
    np.add.at(expected, (labels, model.predict(X, scores=True).argmax(axis=1)), 1)
    assert model.report["accuracy"] == expected.trace() / len(labels)
    assert_array_equal(model.report.get("confusion"), expected if class_count <= 100 else None)
    scores = model.score(X, pd.Categorical(labels), threads=2)
    assert scores["accuracy"] == model.report["accuracy"]
    assert_array_equal(scores["confusion"], expected)
