"""Mixed-precision refinement: the solver `mixed`, and `auto` on many inputs."""

import numpy as np
import purelin
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

# The default selects mixed precision for the second shape, with or without bfloat16.
SHAPES = {"mixed": (3000, 70), "auto": (24_000, 800)}
both_solvers = pytest.mark.parametrize("solver", SHAPES)


@pytest.fixture(scope="module")
def samples():
    """Inputs in 1024ths, so that a column's sum with another or with an offset is exact."""
    rng = np.random.default_rng(0)
    return {name: rng.integers(-2048, 2049, size=shape) / 1024 for name, shape in SHAPES.items()}


def make_targets(x, row_weights=None):
    """Targets, and their exact weights and bias. Rows come in pairs with the same inputs and
    opposite residuals, which are therefore orthogonal to every input."""
    rng = np.random.default_rng(1)
    x[1::2] = x[::2]
    weights = rng.integers(-8, 9, size=x.shape[1]).astype(float)
    residuals = np.repeat(rng.integers(-30, 31, size=len(x) // 2), 2) * np.resize([1, -1], len(x))
    if row_weights is not None:
        residuals = residuals * row_weights.reshape(-1, 2)[:, ::-1].ravel()
    return x @ weights + 5 + residuals, weights, np.average(residuals**2, weights=row_weights)


def assert_accurate(model, x, weights, mse):
    """Requires ten digits, and an estimate that is at most one digit too high."""
    norms = x[:2000].std(axis=0, dtype=float)
    error = np.linalg.norm(norms * (model.weights[0] - weights)) / np.linalg.norm(norms * weights)
    assert error <= 1e-10
    assert error <= 10 ** (1 - model.report["digits"])
    assert model.report["mse"][0] == pytest.approx(mse, rel=1e-6)


@both_solvers
@pytest.mark.parametrize("layout", ["C", "Fortran", "float32", "weighted", "offset"])
def test_ten_digits_on_every_input_layout(samples, solver, layout):
    x = samples[solver] + (2.0**20 if layout == "offset" else 0)
    row_weights = np.resize([1.0, 2, 3, 1, 4, 4], len(x)) if layout == "weighted" else None
    y, weights, mse = make_targets(x, row_weights)
    x = np.asarray(x, "f" if layout == "float32" else "d", "F" if layout == "Fortran" else "C")
    model = purelin.fit(x, y, row_weights=row_weights, solver=solver, threads=2)
    assert (model.report["solver"], model.report["rank"]) == ("mixed", x.shape[1])
    assert_accurate(model, x, weights, mse)
    assert abs(model.bias[0] - 5) <= 1e-10 * (5 + abs(x[0] * weights).sum())


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("ridge", [0, 300, [1, 1e5]])
def test_ridge_and_several_outputs(samples, ridge, bias):
    x = samples["mixed"] + 0.25
    y = np.c_[make_targets(x)[0], x[:, 0] ** 2]
    model = purelin.fit(x, y, ridge=ridge, bias=bias, solver="mixed")
    centered = x - bias * x.mean(axis=0)
    for output, penalty in enumerate(np.broadcast_to(ridge, 2)):
        a = centered.T @ centered + penalty * np.eye(x.shape[1])
        expected = scipy.linalg.solve(a, centered.T @ y[:, output], assume_a="pos")
        assert_allclose(model.weights[output], expected, atol=1e-11 * np.linalg.norm(expected))


def test_constant_column_has_zero_weight(samples):
    x = samples["auto"].copy()
    x[:, 7] = 3
    y, weights, mse = make_targets(x)
    model = purelin.fit(x, y, threads=2)
    assert (model.report["solver"], model.report["rank"]) == ("mixed", x.shape[1] - 1)
    assert model.weights[0, 7] == 0
    assert_accurate(model, x, weights, mse)


def inject_defect(x, defect):
    if defect == "collinear":
        x[:, 2] = x[:, 0] + x[:, 1]
    elif defect == "ill-conditioned":
        x[:, 2] = x[:, 0] + x[:, 2] / 2**16
    elif defect == "outlier":  # the plan's evenly spaced sample skips these rows
        x[2:4, :2] = 2.0**24
    elif defect == "underflow":
        x *= 2.0**-80


DEFECTS = ["collinear", "ill-conditioned", "outlier", "underflow"]


@pytest.mark.parametrize("defect", DEFECTS)
def test_auto_falls_back_to_double_precision(samples, defect):
    x = samples["auto"].copy()
    scale = 2.0**80 if defect == "underflow" else 1
    inject_defect(x, defect)
    y, weights, mse = make_targets(x * scale)
    x[1::2] = x[::2]
    if defect == "collinear":
        weights[:3] -= weights[:3] @ [1, 1, -1] / 3 * np.array([1, 1, -1])
    model = purelin.fit(x, y, threads=2)
    assert model.report["solver"] != "mixed"
    assert model.report["rank"] == x.shape[1] - (defect == "collinear")
    assert_accurate(model, x, weights * scale, mse)


@pytest.mark.parametrize("defect", DEFECTS)
def test_mixed_fails_without_a_fallback(samples, defect):
    x = samples["mixed"].copy()
    inject_defect(x, defect)
    with pytest.raises(np.linalg.LinAlgError, match="the default solver handles them"):
        purelin.fit(x, make_targets(x)[0], solver="mixed")


@pytest.mark.parametrize("options", [{"stats": True}, {"ridge": "gcv"}, {"ridge": "loo"}])
def test_mixed_rejects_statistics_and_ridge_selection(samples, options):
    x = samples["mixed"]
    with pytest.raises(ValueError, match="precision is too low"):
        purelin.fit(x[:, 1:], x[:, 0], solver="mixed", **options)


def test_auto_uses_double_precision_for_statistics(samples):
    x = samples["auto"]
    assert purelin.fit(x[:, 1:], x[:, 0], stats=True, threads=2).report["solver"] == "cholesky"


def test_mixed_rejects_a_summary(samples):
    x = samples["mixed"]
    with pytest.raises(ValueError, match="needs the rows several times"):
        purelin.Summary().add(x[:, 1:], x[:, 0]).solve(solver="mixed")


@both_solvers
def test_error_locates_a_nan_cell(samples, solver):
    x = samples[solver].copy()
    x[2001, 5] = np.nan
    with pytest.raises(ValueError, match=r"2001.*NaN"):
        purelin.fit(x, x[:, 0], solver=solver)
