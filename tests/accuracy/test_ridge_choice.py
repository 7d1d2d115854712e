"""Generalized cross-validation and leave-one-out, against brute force and scikit-learn."""

import mpmath
import numpy as np
import purelin
import pytest
from exact import ExactSolution
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifierCV, RidgeCV

GRID = np.geomspace(1e-3, 1e3, 7)
KINDS = ["tall", "wide", "square", "collinear", "offset", "badly scaled", "wide, badly scaled"]


def make_problem(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    n, m = (12, 30) if "wide" in kind else (12, 11) if kind == "square" else (40, 6)
    x = rng.normal(size=(n, m))
    if kind == "collinear":
        x = np.round(x * 64) / 64
        x[:, 2], x[:, 3] = x[:, 0] + x[:, 1], 3
    y = x @ rng.normal(size=(m, 2)) + [0.1, 4] * rng.normal(size=(n, 2)) + 2
    if "badly scaled" in kind:
        x *= np.geomspace(1e-3, 1e3, m)
    return x + (1e4 if kind == "offset" else 0), y, rng.uniform(0.2, 5, size=n)


def compute_smoother(x, weights, ridge, bias, new):
    """Returns the map from the targets to the predictions at new rows, by Householder QR."""
    fractions = weights / weights.sum() * bias
    center, roots = fractions @ x, np.sqrt(weights)[:, None]
    augmented = np.r_[roots * (x - center), np.sqrt(ridge) * np.eye(x.shape[1])]
    q, r = np.linalg.qr(augmented)
    solution = np.linalg.solve(r, q[: len(x)].T @ (roots * (np.eye(len(x)) - fractions)))
    return (new - center) @ solution + fractions


def compute_loo(x, y, weights, ridge, bias):
    residuals = []
    for i in range(len(x)):
        complement = np.arange(len(x)) != i
        residuals.append(
            y[i]
            - compute_smoother(x[complement], weights[complement], ridge, bias, x[i])
            @ y[complement]
        )
    return np.average(np.square(residuals), axis=0, weights=weights)


def compute_gcv(x, y, weights, ridge, bias):
    complement = np.eye(len(x)) - compute_smoother(x, weights, ridge, bias, x)
    return (
        np.average((complement @ y) ** 2, axis=0, weights=weights)
        / (np.trace(complement) / len(x)) ** 2
    )


BRUTE_FORCE = {"loo": compute_loo, "gcv": compute_gcv}


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("choice", BRUTE_FORCE)
def test_scores_match_brute_force(choice, kind, weighted, bias):
    x, y, weights = make_problem(kind)
    row_weights = weights if weighted else None
    weights = weights if weighted else np.ones(len(x))
    report = purelin.fit(
        x, y, row_weights=row_weights, bias=bias, ridge=choice, ridge_grid=GRID
    ).report
    expected = np.transpose([BRUTE_FORCE[choice](x, y, weights, ridge, bias) for ridge in GRID])
    assert_allclose(report["ridge_scores"], expected, rtol=1e-4)
    assert_array_equal(report["ridge"], GRID[np.argmin(report["ridge_scores"], axis=1)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("choice", BRUTE_FORCE)
def test_default_grid_finds_the_best_penalty(choice, kind):
    x, y, weights = make_problem(kind)
    model = purelin.fit(x, y, row_weights=weights, ridge=choice)
    chosen = model.report["ridge"]
    best = np.min([BRUTE_FORCE[choice](x, y, weights, ridge, True) for ridge in GRID], axis=0)
    for output, ridge in enumerate(chosen):
        score = BRUTE_FORCE[choice](x, y, weights, ridge, True)[output]
        assert score <= 1.05 * best[output]
        assert min(model.report["ridge_scores"][output]) == pytest.approx(score, rel=1e-3)
    assert ExactSolution(x, y[:, 1], weights, chosen[1]).count_digits(model, 1) >= 10


@pytest.mark.parametrize("choice", BRUTE_FORCE)
def test_default_grid_is_scale_equivariant(choice):
    x, y, _ = make_problem("tall")
    unscaled, scaled = (purelin.fit(x * scale, y, ridge=choice) for scale in (1, 2.0**-70))
    assert_allclose(scaled.report["ridge"] * 2.0**140, unscaled.report["ridge"], rtol=1e-9)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(("n", "m"), [(20_000, 40), (60, 400)])
def test_leave_one_out_matches_scikit_learn(n, m, shared):
    rng = np.random.default_rng(n)
    x, weights = rng.normal(size=(n, m)), rng.uniform(0.2, 5, size=n)
    y = x @ rng.normal(size=(m, 3)) + [3, 10, 30] * rng.normal(size=(n, 3))
    grid = np.geomspace(0.1, 1e5, 13)
    model = purelin.fit(
        x, y, row_weights=weights, ridge="loo", ridge_grid=grid, ridge_shared=shared
    )
    reference = RidgeCV(grid, alpha_per_target=not shared).fit(x, y, weights)
    assert_array_equal(model.report["ridge"], reference.alpha_)
    assert_allclose(model.weights, reference.coef_, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
def test_classifier_matches_scikit_learn(classes):
    x, y, weights = make_problem("tall")
    labels = np.argsort(np.argsort(y[:, 1])) * classes // len(y)
    options = {"ridge": "loo", "ridge_grid": GRID, "ridge_shared": True}
    model = purelin.fit(x, labels, row_weights=weights, classify=True, **options)
    reference = RidgeClassifierCV(GRID).fit(x, labels, weights)
    assert_array_equal(model.report["ridge"], reference.alpha_)
    assert_allclose(model.weights, np.atleast_2d(reference.coef_), atol=1e-10)


@pytest.mark.parametrize("choice", BRUTE_FORCE)
def test_zero_weight_rows_are_ignored(choice):
    x, y, weights = make_problem("tall")
    weights[:5], y[:5] = 0, 1e6
    all_rows, positive_rows = (
        purelin.fit(x[first:], y[first:], row_weights=weights[first:], ridge=choice).report
        for first in (0, 5)
    )
    assert_allclose(all_rows["ridge_scores"], positive_rows["ridge_scores"], rtol=1e-9)


@pytest.mark.parametrize("bias", [True, False])
def test_underdetermined_scores_match_with_and_without_a_second_pass(bias):
    rng = np.random.default_rng(3)
    x, y, weights = rng.normal(size=(300, 330)) + 5, rng.normal(size=(300, 2)), rng.random(300)
    weights[::7] = 0
    kept = weights > 0
    reference = RidgeCV(GRID, fit_intercept=bias, store_cv_results=True)
    reference.fit(x[kept], y[kept], weights[kept])
    scores = [
        purelin.fit(
            x, y, row_weights=weights, bias=bias, ridge="loo", ridge_grid=GRID, missing=missing
        ).report["ridge_scores"]
        for missing in ("error", "drop")
    ]
    for actual in scores:
        assert_allclose(actual, reference.cv_results_.sum(axis=0) / weights.sum(), rtol=1e-6)


def test_gcv_has_a_limit_for_an_interpolating_fit():
    rng = np.random.default_rng(6)
    x, y = rng.normal(size=(17, 16)), rng.normal(size=17)
    centered = x - x.mean(axis=0)
    inverse = np.linalg.pinv(centered @ centered.T, rcond=1e-12)
    limit = 17 * np.sum((inverse @ y) ** 2) / np.trace(inverse) ** 2  # as the penalty vanishes
    assert purelin.fit(x, y, ridge="gcv").report["ridge_scores"][0][0] == pytest.approx(limit, 1e-4)


def test_summary_supports_gcv_but_not_leave_one_out():
    x, y, weights = make_problem("tall")
    summary = purelin.Summary().add(x, y, weights)
    expected = np.transpose([compute_gcv(x, y, weights, ridge, True) for ridge in GRID])
    assert_allclose(summary.solve(ridge="gcv", ridge_grid=GRID).report["ridge_scores"], expected)
    with pytest.raises(ValueError, match="use gcv"):
        summary.solve(ridge="loo")


def test_leave_one_out_resolves_tiny_penalties_for_an_interpolating_fit():
    rng = np.random.default_rng(8)
    x = rng.normal(size=(15, 20))
    y = x[:, 1] + rng.normal(size=15) + 1e6
    weights = np.exp(2 * rng.normal(size=15))
    report = purelin.fit(x, y, row_weights=weights, ridge="loo").report
    ridge, residuals = report["ridge_grid"][0], []
    for row in range(len(y)):
        complement = np.arange(len(y)) != row
        exact = ExactSolution(x[complement], y[complement], weights[complement], ridge=ridge)
        fitted = exact.bias + sum(
            w * float(value) for w, value in zip(exact.weights, x[row], strict=True)
        )
        residuals.append(float(float(y[row]) - fitted))
    assert report["ridge_scores"][0][0] == pytest.approx(
        np.average(np.square(residuals), weights=weights), rel=1e-6
    )


@pytest.mark.parametrize("criterion", ["gcv", "loo"])
def test_small_input_is_resolved_next_to_a_timestamp(criterion):
    index = np.arange(365)
    x = np.c_[(1704067200 + 86400 * index) * 1e9, 7 * index % 11 / 10]
    report = purelin.fit(x, 3 * x[:, 1] + index % 2 / 10, ridge=criterion).report
    assert report["weights"][0, 1] == pytest.approx(3, abs=0.005)
    assert report["r2"][0] == pytest.approx(0.997, abs=0.0005)


def test_gcv_among_high_powers(cli, root):
    arguments = ["-y", "price", "--poly", 7, "--ridge", "gcv"]
    result = cli.json("fit", root / "docs/samples/houses.csv", *arguments)
    assert min(result["ridge_scores"][0]) <= 261


def compute_exact_loo(x, y, ridge, bias):
    residuals = []
    for i in range(len(y)):
        exact = ExactSolution(np.delete(x, i, axis=0), np.delete(y, i), ridge=ridge, bias=bias)
        residuals.append(float(y[i] - exact.bias - mpmath.fdot(x[i].tolist(), exact.weights)))
    return np.mean(np.square(residuals))


def test_leave_one_out_with_a_timestamp_and_a_row_of_leverage_1():
    x = np.array([(5, 8, 0), (9, -8, 1), (-5, 2, 0), (-9, 7, 0), (2, 7, 0), (-7, 4, 0)], float)
    x, y = np.c_[x, 1.7e12 + 3.6e6 * np.arange(6)], np.array([22.0, -3, -2, 5, 15, 0])
    report = purelin.fit(x, y, ridge="loo", bias=False).report
    expected = [compute_exact_loo(x, y, ridge, False) for ridge in report["ridge_grid"][::4]]
    np.testing.assert_allclose(report["ridge_scores"][0, ::4], expected, rtol=1e-6)
    assert compute_exact_loo(x, y, report["ridge"][0], False) <= 3.96


def test_leave_one_out_with_a_singleton_and_a_tiny_input():
    rng = np.random.default_rng(0)
    x = np.c_[np.arange(12) == 3, rng.standard_normal((12, 2)) * [1, 1e-6]]
    y = x @ [5, 1, 1e6] + 0.1 * rng.standard_normal(12)
    report = purelin.fit(x, y, ridge="loo").report
    expected = [compute_exact_loo(x, y, ridge, True) for ridge in report["ridge_grid"][::6]]
    np.testing.assert_allclose(report["ridge_scores"][0, ::6], expected, rtol=1e-6)


def test_gcv_on_a_near_perfect_fit():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 3))
    y = x @ [1.0, 2, 3] + 1e-9 * rng.standard_normal(300)
    unpenalized = ExactSolution(x, y).mse * (300 / 296) ** 2
    scores = purelin.fit(x, y, ridge="gcv").report["ridge_scores"]
    assert scores.min() == pytest.approx(unpenalized, rel=1e-5, abs=0)


@pytest.mark.parametrize("cause", ["value", "row weight"])
def test_leave_one_out_fails_on_an_unresolved_leverage(cause):
    rng = np.random.default_rng(0)
    x, y, extreme = rng.standard_normal(40), rng.standard_normal(40), np.r_[1e16, np.ones(39)]
    with pytest.raises(ValueError, match=r"leverage within .* use gcv"):
        if cause == "value":
            purelin.fit(np.r_[1e9, x[1:]], y, ridge="loo")
        else:
            purelin.fit(x, y, row_weights=extreme, ridge="loo")
