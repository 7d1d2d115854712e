"""The solver cg against exact solutions, dense SVDs and the direct solvers."""

import math
import os

import numpy as np
import purelin
import pytest
import scipy.sparse
from exact import ExactSolution

SEEDS = range(int(os.environ.get("PURELIN_SEEDS", "8")))


def fit_by_cg(x, y, **options):
    model = purelin.fit(x, y, solver="cg", **options)
    assert model.report["solver"] == "cg"
    return model


def assert_guarantee(x, y, min_digits=10, **options):
    """Fits the nonzeros of a dense matrix, and compares with the exact solution."""
    model = fit_by_cg(scipy.sparse.csr_array(x), y, **options)
    options.pop("refine", None)
    exact = ExactSolution(x, y, **options)
    correct_digits = exact.count_digits(model)
    assert correct_digits >= min_digits, model.report
    assert 10 <= model.report["digits"] <= correct_digits + 1
    actual, expected = np.ravel(model.report["mse"])[0], max(exact.compute_mse(model), 0)
    deviation = float(exact.norms[-1] / exact.total**0.5)
    assert (
        math.isclose(actual, expected, rel_tol=1e-6)
        or abs(math.sqrt(actual) - math.sqrt(expected)) <= 1e-11 * deviation
    )
    return model


def make_sparse_inputs(rng, n, m, density=0.3):
    return rng.normal(size=(n, m)) * (rng.random(size=(n, m)) < density)


def make_one_hot(rng, n, *level_counts):
    """Factors whose level frequencies follow a power law."""
    blocks = []
    for count in level_counts:
        frequencies = np.arange(1, count + 1) ** -1.5
        blocks.append(np.eye(count)[rng.choice(count, size=n, p=frequencies / frequencies.sum())])
    return np.hstack(blocks)


def compute_weight_error(x, y, actual, expected):
    """In the norm of the guarantee, for the worst output."""
    norms = np.linalg.norm(x - x.mean(axis=0), axis=0)
    scales = np.maximum(
        np.linalg.norm(expected * norms, axis=-1), np.linalg.norm(y - y.mean(axis=0), axis=0)
    )
    return np.max(np.linalg.norm((actual - expected) * norms, axis=-1) / scales)


def solve_by_svd(x, y, ridge):
    """The minimum-norm weights, [k, m], where the nonzero singular values are far from 0."""
    u, sigma, vt = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
    factors = np.where(sigma > 1e-9 * sigma[0], sigma / (sigma**2 + ridge + 1e-300), 0)
    return ((y - y.mean(axis=0)).T @ u * factors) @ vt


def assert_same_model(actual, expected):
    assert actual.report["inputs"] == expected.report["inputs"]
    assert actual.report["outputs"] == expected.report["outputs"]
    np.testing.assert_allclose(actual.weights, expected.weights, rtol=0, atol=1e-8)
    np.testing.assert_allclose(actual.bias, expected.bias, rtol=0, atol=1e-8)
    for field in ["mse", "r2", "input_sd", "target_sd", "ridge", "rows", "dropped_rows"]:
        np.testing.assert_allclose(actual.report[field], expected.report[field], rtol=1e-7)


@pytest.mark.parametrize("seed", SEEDS)
def test_badly_scaled_columns_with_large_means(seed):
    rng = np.random.default_rng(seed)
    x = make_sparse_inputs(rng, 200, 9)
    y = x @ rng.normal(size=9) + 10 ** rng.uniform(-12, 2) * rng.normal(size=200)
    x[:, :3] += rng.normal(size=3) * 10 ** rng.uniform(0, 12, size=3)
    x[0, 2] = 0  # a nearly full column
    x *= 10 ** rng.uniform(-8, 8, size=9)
    assert_guarantee(
        x,
        y + 10 ** rng.uniform(-1, 8),
        row_weights=10 ** rng.uniform(-3, 3, size=200) if seed % 2 else None,
        ridge=10 ** rng.uniform(-10, 10) if seed % 3 else 0.0,
    )


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("distance", [1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("bias", [True, False])
def test_nearly_duplicate_columns(distance, noise, bias):
    """Without noise, the targets excite the least eigenvalue by only distance^2."""
    rng = np.random.default_rng(0)
    x = make_sparse_inputs(rng, 150, 10)
    x[:, 1] = x[:, 0] + distance * x[:, 1]
    y = x @ rng.normal(size=10) + noise * rng.normal(size=150)
    model = assert_guarantee(x, y, bias=bias)
    assert 0.5 / distance < model.report["condition"] < 10 / distance


@pytest.mark.parametrize("distance", [1e-8, 1e-10, 1e-12])
@pytest.mark.parametrize("has_exact_duplicate", [False, True])
def test_unresolvable_eigenvalue_is_an_error(distance, has_exact_duplicate):
    """The residual vanishes long before the two weights are right."""
    rng = np.random.default_rng(0)
    x = make_sparse_inputs(rng, 150, 10)
    x[:, 1] = x[:, 0] + distance * x[:, 1]
    x[:, 3] = x[:, 2 if has_exact_duplicate else 3]
    y = x @ rng.normal(size=10)
    with pytest.raises(Exception, match=r"cg did not converge.*larger .?ridge"):
        fit_by_cg(x, y)
    assert_guarantee(x, y, ridge=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_dependent_columns_get_minimum_norm_weights(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[make_one_hot(rng, 300, 6, 4), rng.integers(-9, 9, size=(300, 3)).astype(float)]
    x[:, -1] = 4 * x[:, -2] - x[:, 0]
    y = x @ rng.normal(size=13) + seed % 2 * rng.normal(size=300)
    x[:, -3] = x[:, -3] * 1e6 + 1.7e15
    assert_guarantee(x, y, ridge=[0.0, 0.0, 1e-7, 1e-20][seed // 2 % 4])


@pytest.mark.parametrize("seed", SEEDS)
def test_more_columns_than_rows_with_contradictory_rows(seed):
    rng = np.random.default_rng(seed)
    x = make_sparse_inputs(rng, 8, 16, density=0.5) * 10 ** rng.uniform(-1, 1, size=16)
    x[1] = x[0]
    assert_guarantee(
        x, rng.normal(size=8), ridge=[0.0, 1e-18, 1e-9, 1.0][seed // 2 % 4], bias=bool(seed % 2)
    )


@pytest.mark.parametrize("ridge", [0, 1e-15, 1e-6, 1])
def test_skewed_one_hot_columns_converge_quickly(ridge):
    rng = np.random.default_rng(0)
    x = make_one_hot(rng, 6000, 100, 30, 3)
    y = x @ rng.normal(size=(133, 2)) + rng.normal(size=(6000, 2))
    model = fit_by_cg(scipy.sparse.csr_array(x), y, ridge=ridge)
    assert compute_weight_error(x, y, model.weights, solve_by_svd(x, y, ridge)) < 1e-10
    assert 0 < model.report["iterations"] < 600


@pytest.mark.parametrize("seed", SEEDS)
def test_dependent_columns_of_different_scales(seed):
    """Rounding moves the weights along null vectors, which no residual shows."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-99, 99, size=(40, 5)) @ rng.integers(-3, 4, size=(5, 8))
    assert_guarantee(x * 2.0 ** rng.permutation(np.arange(0, 16, 2)), rng.normal(size=40))


@pytest.mark.parametrize("ridge", [1e-9, 0.1])
def test_wide_columns_of_similar_norms_converge_quickly(ridge, rng):
    x, y = make_sparse_inputs(rng, 200, 2000, density=0.05), rng.normal(size=(200, 1))
    model = fit_by_cg(scipy.sparse.csr_array(x), y, ridge=ridge)
    assert compute_weight_error(x, y, model.weights, solve_by_svd(x, y, ridge)) < 1e-10
    assert model.report["iterations"] < 60


def test_slow_convergence_is_an_error():
    """Each of these eigenvalues could be resolved, but together they take too many iterations."""
    rng = np.random.default_rng(0)
    x = np.geomspace(1, 1e-6, 150)[:, None] * np.linalg.qr(rng.normal(size=(150, 150)))[0]
    with pytest.raises(Exception, match="did not converge in 15000 iterations"):
        fit_by_cg(x, rng.normal(size=150), bias=False)


def test_dependence_within_rounding_is_exact():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 4)).round(2)
    x[:, 2] = (x[:, 0] + x[:, 1]).round(2)
    y = rng.normal(size=200)
    assert compute_weight_error(x, y, fit_by_cg(x, y).weights, solve_by_svd(x, y, 0)) < 1e-10


def test_refine_gives_full_precision():
    rng = np.random.default_rng(0)
    x = make_sparse_inputs(rng, 100, 20)
    assert_guarantee(x, rng.normal(size=100), min_digits=15, ridge=1.0, refine=True)


def test_weights_shrunk_by_a_large_ridge_have_relative_accuracy():
    rng = np.random.default_rng(0)
    x, y = make_sparse_inputs(rng, 100, 20), rng.normal(size=100)
    expected = (x - x.mean(axis=0)).T @ y / 1e30
    np.testing.assert_allclose(fit_by_cg(x, y, ridge=1e30).weights[0], expected, rtol=1e-9)


def test_constant_and_empty_columns_get_weight_zero():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=50), np.full(50, 0.3), np.zeros(50)]
    x[::2, 1] = 0.1 + 0.2
    y = np.c_[2 * x[:, 0] + 1, np.full(50, 0.7)]
    model = fit_by_cg(x, y, row_weights=rng.random(50))
    np.testing.assert_allclose(model.weights, [[2, 0, 0], [0, 0, 0]], rtol=1e-12)
    np.testing.assert_allclose(model.bias, [1, 0.7], rtol=1e-12)
    model = fit_by_cg(scipy.sparse.csr_array((50, 3)), y[:, 0])
    assert not model.weights.any()
    np.testing.assert_allclose(model.bias, y[:, 0].mean())


@pytest.mark.parametrize("output_count", [2, 3, 7, 10, 16, 19, 24, 27])
def test_panels_of_outputs_on_hashed_columns(output_count):
    rng = np.random.default_rng(output_count)
    x = make_sparse_inputs(rng, 60, 2500 if output_count == 7 else 100, density=0.1)
    y = rng.normal(size=(60, output_count)) * 10 ** rng.uniform(-5, 5, size=output_count)
    nonzeros, columns = scipy.sparse.csr_array(x), np.arange(x.shape[1]) * 3
    hashed = scipy.sparse.csr_array(
        (nonzeros.data, nonzeros.indices * 3, nonzeros.indptr), shape=(60, 10_000)
    )
    weights = fit_by_cg(hashed, y, ridge=2.0).weights
    assert compute_weight_error(x, y, weights[:, columns], solve_by_svd(x, y, 2.0)) < 1e-10
    assert not np.delete(weights, columns, axis=1).any()


def test_each_output_has_its_own_ridge():
    rng = np.random.default_rng(0)
    x, y = make_sparse_inputs(rng, 80, 30), rng.normal(size=(80, 4))
    ridges = [3.0, 0.0, 3.0, 1e4]
    assert_same_model(fit_by_cg(x, y, ridge=ridges), purelin.fit(x, y, ridge=ridges, solver="svd"))
    with pytest.raises(ValueError, match="2 ridge penalties were given for 4 outputs"):
        fit_by_cg(x, y, ridge=[1.0, 2.0])


@pytest.mark.parametrize("class_count", [0, 2, 5])
@pytest.mark.parametrize(
    "options", [{}, {"bias": False}, {"ridge": 0.5}, {"poly": 3, "delays": [0, 2]}], ids=str
)
def test_factors_classes_and_dropped_rows_match_the_direct_solver(options, class_count):
    rng = np.random.default_rng(0)
    n = 400
    x = {
        "city": rng.choice(["Oslo", "Bern", "Riga", "Graz"], size=n),
        "size": np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n)),
        "floor": rng.choice(["top", "low", "mid"], size=n),
    }
    y = rng.choice(list("edcba")[:class_count], size=n) if class_count else rng.normal(size=n)
    row_weights = rng.integers(0, 4, size=n).astype(float)
    x["city"][-1], row_weights[-1] = "Zug", 0  # a level that is not part of the model
    options = {**options, "row_weights": row_weights, "missing": "drop"}
    assert_same_model(fit_by_cg(x, y, **options), purelin.fit(x, y, solver="svd", **options))


@pytest.mark.parametrize("is_pipe", [False, True])
def test_workers_that_read_different_levels_agree(cli, write, is_pipe):
    rng = np.random.default_rng(0)
    n = 150_000
    levels = (n - np.arange(n)) // 10_000 + rng.integers(0, 3, size=n)
    rows = zip(levels, rng.integers(0, 10**9, size=n), rng.integers(0, 3, size=n), strict=True)
    text = "group,x,label\n" + "".join(f"g{g},{x},class{c + g // 9}\n" for g, x, c in rows)
    arguments = [
        "fit",
        "-" if is_pipe else write("rows.csv", text),
        "--target",
        "label",
        "--threads",
        3,
    ]
    actual, expected = (
        cli.json(*arguments, "--solver", solver, stdin=text if is_pipe else None)
        for solver in ["cg", "auto"]
    )
    assert (actual["inputs"], actual["classes"]) == (expected["inputs"], expected["classes"])
    np.testing.assert_allclose(actual["weights"], expected["weights"], rtol=1e-6)


def test_threads_give_reproducible_and_accurate_weights():
    rng = np.random.default_rng(0)
    x = scipy.sparse.random_array((20_000, 300), density=0.03, format="csr", rng=rng)
    y = rng.normal(size=(20_000, 6))
    first, second = (fit_by_cg(x, y, ridge=1e-3, threads=3) for _ in range(2))
    np.testing.assert_array_equal(first.weights, second.weights)
    assert_same_model(first, purelin.fit(x, y, ridge=1e-3, solver="cholesky"))


def test_values_out_of_range_are_errors():
    x, y = np.random.default_rng(0).normal(size=(2, 20, 2))
    with pytest.raises(Exception, match="squares of 'c2' are too large"):
        fit_by_cg(x * [1, 1e170], y)
    with pytest.raises(Exception, match="squares of 'y1' are too small"):
        fit_by_cg(x, y * [1e-170, 1])
    x[7, 1] = np.inf
    with pytest.raises(ValueError, match=r"row 8.*infinite"):
        fit_by_cg(x, y)
