"""The accuracy guarantee on seeded, ill-conditioned data. PURELIN_SEEDS sets the case count."""

import math
import os

import numpy as np
import purelin
import pytest
import scipy.linalg
from exact import ExactSolution

SEEDS = range(int(os.environ.get("PURELIN_SEEDS", "24")))


def make_conditioned_inputs(rng, n, m, condition):
    """Centered columns whose singular values span the condition number."""
    u = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, m))])[0][:, 1:]
    v = np.linalg.qr(rng.normal(size=(m, m)))[0]
    return (u * np.geomspace(1, 1 / condition, m)) @ v.T * math.sqrt(n)


def make_full_rank_problem(seed, max_rows=30_000):
    """Full rank, with any condition up to 1e12, offsets, mixed scales and any residual."""
    rng = np.random.default_rng(seed)
    m = int(rng.integers(1, 9))
    n = int(rng.choice([m + 3, 300, max_rows]))
    decades = rng.uniform(0, 12)
    x = make_conditioned_inputs(rng, n, m, 10**decades)
    y = x @ rng.normal(size=m) + 10 ** rng.uniform(-10, 3) * rng.normal(size=n)
    # An offset rounds the values, and must leave them independent beyond that rounding.
    x += rng.choice([0, 1]) * rng.normal(size=m) * 10 ** rng.uniform(0, 12.5 - decades)
    x *= 10 ** (rng.choice([0, 1]) * rng.uniform(-8, 8, size=m))
    y += rng.normal() * 10 ** rng.uniform(-1, 5)
    row_weights = 10 ** rng.uniform(-1, 1, size=n) if rng.random() < 0.3 else None
    return rng, np.asarray(x, order=rng.choice(["C", "F"])), y, row_weights


def make_rank_deficient_problem(seed):
    """Exactly dependent columns of every rank, with widely different scales."""
    rng = np.random.default_rng(seed)
    m = int(rng.integers(2, 10))
    rank = int(rng.integers(1, m))
    n = int(rng.choice([rank + 1, 200, 20_000]))
    mixing = rng.integers(-3, 4, size=(rank, m)) * (rng.random(size=(rank, m)) < 0.6)
    basis = rng.integers(-1000, 1000, size=(n, rank))
    x = (basis @ mixing + rng.choice([0, 10**6]) * rng.integers(-9, 9, size=m)).astype(float)
    x *= 2.0 ** (rng.choice([0, 1]) * rng.integers(-20, 20, size=m))
    y = basis @ rng.normal(size=rank) + rng.choice([0, 100]) * rng.normal(size=n) + 50
    return rng, x, y, np.linalg.matrix_rank(mixing)


def assert_digits(model, exact, min_digits=10):
    correct_digits = exact.count_digits(model)
    assert correct_digits >= min_digits, model.report
    assert model.report["digits"] <= correct_digits + 1, model.report


def summarize_in_shards(rng, x, y, row_weights=None):
    """A summary of the rows, split at random, added in batches and merged in a random order."""
    boundaries = np.sort(rng.integers(0, len(y), size=rng.integers(0, 12)))
    shards = [purelin.Summary() for _ in range(rng.integers(1, 5))]
    for rows in np.split(np.arange(len(y)), boundaries):
        weights = None if row_weights is None else row_weights[rows]
        shards[rng.integers(len(shards))].add(x[rows], y[rows], row_weights=weights)
    while len(shards) > 1:
        other = shards.pop(rng.integers(len(shards)))
        shards[rng.integers(len(shards))].merge(other)
    return shards[0]


def count_householder_digits(x, y, row_weights, exact):
    """Returns the correct digits of LAPACK's QR of all the centered rows."""
    weights = np.ones(len(y)) if row_weights is None else row_weights
    z = np.c_[x, y]
    for _ in range(2):
        z = z - np.average(z, axis=0, weights=weights)
    r = np.linalg.qr(z * np.sqrt(weights)[:, None], mode="r")
    m = x.shape[1]
    return -math.log10(
        exact.compute_weight_error(scipy.linalg.solve_triangular(r[:m, :m], r[:m, m])) + 1e-17
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_in_memory_keep_ten_digits(seed):
    _, x, y, row_weights = make_full_rank_problem(seed)
    exact = ExactSolution(x, y, row_weights)
    for solver, threads in [("auto", 1), ("auto", 3), ("qr", 2), ("svd", 1)]:
        model = purelin.fit(x, y, row_weights=row_weights, solver=solver, threads=threads)
        assert_digits(model, exact)
        assert model.report["rank"] == x.shape[1]
        assert model.report["mse"][0] == pytest.approx(exact.compute_mse(model), rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", SEEDS)
def test_ridge_and_no_bias_keep_ten_digits(seed):
    rng, x, y, row_weights = make_full_rank_problem(1000 + seed, max_rows=10_000)
    options = {
        "ridge": 10 ** rng.uniform(-9, 3) * len(y) * x.var(axis=0).min(),
        "bias": bool(seed % 2),
    }
    options["ridge"] = max(options["ridge"], 1e-24 * (x**2).sum())
    exact = ExactSolution(x, y, row_weights, **options)
    model = purelin.fit(x, y, row_weights=row_weights, **options)
    assert_digits(model, exact)
    assert model.report["mse"][0] == pytest.approx(exact.mse, rel=1e-6, abs=0)


# With some BLAS kernels, the shortfall that docs/accuracy.md describes is 1.3 digits here.
XFAIL_MERGE_ROUNDING = pytest.mark.xfail(
    reason="a QR updated many times rounds more than a single one"
)


@pytest.mark.parametrize(
    "seed", [pytest.param(s, marks=XFAIL_MERGE_ROUNDING) if s == 8 else s for s in SEEDS]
)
def test_single_pass_matches_householder_qr(seed):
    rng, x, y, row_weights = make_full_rank_problem(2000 + seed)
    exact = ExactSolution(x, y, row_weights)
    model = summarize_in_shards(rng, x, y, row_weights).solve()
    # The error of QR depends on the row order, so take the worst of a few permutations.
    orders = [rng.permutation(len(y)) for _ in range(4)]
    householder = min(
        count_householder_digits(
            x[rows], y[rows], None if row_weights is None else row_weights[rows], exact
        )
        for rows in orders
    )
    assert -math.log10(exact.compute_weight_error(model.weights[0]) + 1e-17) >= min(
        10, householder - 1
    )
    assert model.report["digits"] <= max(exact.count_digits(model), 0) + 1


@pytest.mark.parametrize("seed", SEEDS)
def test_dependent_columns_give_the_minimum_norm_solution(seed):
    rng, x, y, rank = make_rank_deficient_problem(seed)
    exact = ExactSolution(x, y)
    for solver in ["auto", "svd"]:
        model = purelin.fit(x, y, solver=solver)
        assert_digits(model, exact)
        assert model.report["rank"] == rank
    sharded = summarize_in_shards(rng, x, y).solve()
    assert sharded.report["rank"] == rank
    assert_digits(sharded, exact, min_digits=0)
    for solver in ["cholesky", "qr", "gauss", "cramer"]:
        with pytest.raises(ValueError, match=r"dependent|singular"):
            purelin.fit(x, y, solver=solver)


@pytest.mark.parametrize("seed", SEEDS)
def test_unrefined_solvers_bound_their_error_or_fail(seed):
    _, x, y, row_weights = make_full_rank_problem(3000 + seed, max_rows=3000)
    exact = ExactSolution(x, y, row_weights)
    centered = x - x.mean(axis=0)
    for solver in ["cholesky", "gauss", "cramer"]:
        try:
            model = purelin.fit(x, y, row_weights=row_weights, solver=solver)
        except ValueError:
            assert np.linalg.cond(centered / np.linalg.norm(centered, axis=0)) > 3e3
        else:
            assert model.report["solver"] == solver
            assert_digits(model, exact, min_digits=min(5, model.report["digits"] - 1))


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_powers_are_formed_exactly(seed):
    rng = np.random.default_rng(seed)
    degree = int(rng.integers(2, 8))
    x = rng.uniform(-1, 1, size=(int(rng.choice([40, 20_000])), 1)) + 10 ** rng.uniform(
        0, 11 / degree - 0.6
    )
    y = np.sin(3 * x[:, 0]) + 0.1 * rng.normal(size=len(x))
    assert_digits(purelin.fit(x, y, poly=degree), ExactSolution(x, y, poly=degree))


@pytest.mark.parametrize(
    ("m", "ridge", "decades", "repeat"),
    [
        (70, 0, 0, False),
        (70, 0, 6, False),
        (70, 0, 0, True),
        (70, 0.5, 0, True),
        (70, 1e-6, 5, True),
    ],
)
def test_more_inputs_than_rows(m, ridge, decades, repeat):
    rng = np.random.default_rng(m + decades)
    x = (rng.normal(size=(12, m)) + 100) * 10 ** rng.uniform(-decades, decades, size=m)
    y = rng.normal(size=12) + 3
    if repeat:
        x[5] = x[2]
    model = purelin.fit(x, y, ridge=ridge)
    assert_digits(model, ExactSolution(x, y, ridge=ridge))
    assert model.report["rank"] == 11 - repeat


@pytest.mark.parametrize("decades", [0, 6])
def test_very_wide_ridge_matches_the_dual_formula(decades):
    import mpmath

    rng = np.random.default_rng(decades)
    x = rng.normal(size=(5, 5000))
    x[:, :2] *= 10.0**decades
    y = rng.normal(size=5)
    rows = mpmath.matrix(x.tolist())
    expected = rows.T * mpmath.lu_solve(
        rows * rows.T + 2 * mpmath.eye(5), mpmath.matrix(y.tolist())
    )
    norms = np.linalg.norm(x, axis=0)
    difference = purelin.fit(x, y, ridge=2.0, bias=False).weights[0] - np.array(
        [float(w) for w in expected]
    )
    assert np.linalg.norm(norms * difference) < 1e-10 * np.linalg.norm(y)


@pytest.mark.parametrize("batch_rows", [1, 40, 100, 1000])
def test_large_collinear_rows_after_well_conditioned_rows(batch_rows):
    rng = np.random.default_rng(0)
    large_rows = 1e7 * rng.normal(size=(3000, 1)) + rng.normal(size=(3000, 3))
    x = np.r_[rng.normal(size=(3000, 3)), large_rows]
    y = x @ [1.0, -2.0, 3.0] + rng.normal(size=len(x))
    summary = purelin.Summary()
    for first in range(0, len(y), batch_rows):
        summary.add(x[first : first + batch_rows], y[first : first + batch_rows])
    exact = ExactSolution(x, y)
    assert_digits(
        summary.solve(), exact, min_digits=min(10, count_householder_digits(x, y, None, exact) - 1)
    )


def test_mse_of_large_exact_rows_after_noisy_rows():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(2000, 3)) * np.repeat([1, 1e7], 1000)[:, None]
    y = x @ [1.0, -2.0, 3.0] + rng.normal(size=len(x))
    summary = purelin.Summary()
    for first in range(0, len(y), 100):
        summary.add(x[first : first + 100], y[first : first + 100])
    assert summary.solve().report["mse"][0] == pytest.approx(ExactSolution(x, y).mse, rel=1e-6)


@pytest.mark.parametrize("ridge", [0, [0.5, 2] * 30])
@pytest.mark.parametrize(("n", "m"), [(12, 900), (40, 41), (150, 3000), (700, 3), (300, 40)])
def test_many_outputs_at_any_thread_count(n, m, ridge):
    rng = np.random.default_rng(n)
    x, y = rng.normal(size=(n, m)) + 9, rng.normal(size=(n, 60)) + 2
    u, values, vt = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    u, values, vt = u[:, : n - 1], values[: n - 1, None], vt[: n - 1]
    expected = vt.T @ (values / (values**2 + ridge) * (u.T @ (y - y.mean(axis=0))))
    for threads in (1, 2, 5):
        model = purelin.fit(x, y, ridge=ridge, threads=threads)
        assert abs(model.weights.T - expected).max() <= 1e-10 * abs(expected).max()
        assert abs(model.bias - (y - x @ expected).mean(axis=0)).max() <= 1e-9


@pytest.mark.parametrize(("rows", "batch_count"), [(32, 30_000), (300, 10_000)])
def test_rounding_error_does_not_accumulate_over_batches(rows, batch_count):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    x[:, 1] = x[:, 0] + 0.02 * x[:, 1]
    y = x @ [1.0, 2, 3] + rng.normal(size=rows)
    summary = purelin.Summary()
    for _ in range(batch_count):
        summary.add(x, y)
    assert_digits(summary.solve(), ExactSolution(x, y))  # repeated rows have the same solution


@pytest.mark.parametrize(("x_scale", "y_scale"), [(1e100, 1e-150), (1e100, 1e-115), (1e-60, 1e200)])
@pytest.mark.parametrize("ridge", [0, 1])
def test_underdetermined_at_extreme_scales(x_scale, y_scale, ridge):
    rng = np.random.default_rng(0)
    x, y = x_scale * rng.normal(size=(3, 40)), y_scale * rng.normal(size=3)
    model, exact = (
        purelin.fit(x, y, ridge=ridge * x_scale**2),
        ExactSolution(x, y, ridge=ridge * x_scale**2),
    )
    assert_digits(model, exact)
    assert not ridge or model.report["mse"][0] == pytest.approx(exact.mse, rel=1e-6, abs=0)


def test_underdetermined_ignores_a_numerically_constant_input():
    rng = np.random.default_rng(0)
    x, y = 50 * rng.normal(size=(6, 40)), rng.normal(size=6)
    x[:, 0] = [0.1 + 0.2, 0.3] * 3
    model = purelin.fit(x, y)
    assert model.weights[0, 0] == 0 and "'c1'" in model.report["notes"][-1]
    assert ExactSolution(x[:, 1:], y).compute_weight_error(model.weights[0, 1:]) <= 1e-10


@pytest.mark.parametrize("ridge", [0, 1])
def test_underdetermined_resolves_years_in_float16(ridge):
    rng = np.random.default_rng(0)
    x, y = (50 * rng.normal(size=(6, 40))).astype(np.float16), rng.normal(size=6)
    x[:, 0] = [2018, 2019, 2020, 2021, 2019, 2020]
    assert_digits(purelin.fit(x, y, ridge=ridge), ExactSolution(x, y, ridge=ridge))


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("noise", [1e-3, 1e-5, 1e-7, 1e-9])
@pytest.mark.parametrize("condition", [1, 300, 1e4])
def test_small_residuals_keep_ten_digits_in_every_refinement_mode(condition, noise, offset):
    rng = np.random.default_rng(5)
    x = make_conditioned_inputs(rng, 3000, 5, condition) + offset
    y = x @ rng.normal(size=5) + noise * rng.normal(size=len(x))
    row_weights = rng.uniform(0.1, 10, size=len(x))
    for ridge in (0, 1e-3):
        model = purelin.fit(x, y, row_weights=row_weights, ridge=ridge)
        exact = ExactSolution(x, y, row_weights, ridge)
        assert_digits(model, exact)
        assert model.report["mse"][0] == pytest.approx(exact.compute_mse(model), rel=1e-6, abs=0)
