"""The device cuda. Without a GPU, or without the build option, only its error is tested."""

import concurrent.futures

import numpy as np
import purelin
import pytest
from exact import ExactSolution


def get_cuda_error():
    try:
        purelin.fit([[0.0], [1.0]], [0.0, 1.0], device="cuda")
    except RuntimeError as error:
        return str(error)
    return None


needs_gpu = pytest.mark.skipif(get_cuda_error() is not None, reason="no CUDA device")


def make_problem(n, m, k, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, m)) + rng.normal(size=m) * 100
    return rng, x, x @ rng.normal(size=(m, k)) + rng.normal(size=(n, k))


def solve_with_lapack(x, y, row_weights=None):
    weights = np.ones(len(x)) if row_weights is None else row_weights
    x, y = (z - np.average(z, axis=0, weights=weights) for z in (x.astype(float), y))
    sqrt_weights = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(x * sqrt_weights, y * sqrt_weights, rcond=None)[0].T


@pytest.mark.skipif(get_cuda_error() is None, reason="there is a CUDA device")
def test_an_unavailable_device_is_an_error(cli, write):
    assert "CUDA" in get_cuda_error()
    rows = write("rows.csv", "x,y\n1,2\n2,4\n3,7\n")
    assert "CUDA" in cli.fails("fit", rows, "-y", "y", "--device", "cuda")
    with pytest.raises(RuntimeError, match="CUDA"):
        purelin.Summary().add([[0.0]], [0.0], device="cuda")


def test_unknown_devices_and_unsupported_solvers_are_rejected():
    with pytest.raises(ValueError, match="choose cpu or cuda"):
        purelin.fit([[0.0], [1.0]], [0.0, 1.0], device="tpu")
    with pytest.raises(ValueError, match="does not run on"):
        purelin.fit([[0.0], [1.0]], [0.0, 1.0], device="cuda", solver="qr")


@needs_gpu
@pytest.mark.parametrize("layout", ["C", "F", "strided", "float32", "weighted"])
@pytest.mark.parametrize(
    ("n", "m", "k"), [(50, 3, 1), (900_001, 5, 2), (70_003, 131, 9), (9001, 1601, 3)]
)
def test_every_layout_agrees_with_lapack(n, m, k, layout):
    rng, x, y = make_problem(n, m, k)
    row_weights = rng.integers(0, 4, size=n).astype(float) if layout == "weighted" else None
    x = {
        "F": np.asfortranarray,
        "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        "float32": np.float32,
    }.get(layout, np.asarray)(x)
    expected = solve_with_lapack(x, y, row_weights)
    for solver in ["auto", "cholesky"]:
        model = purelin.fit(x, y, row_weights=row_weights, solver=solver, device="cuda")
        np.testing.assert_allclose(model.weights, expected, rtol=0, atol=1e-10)
    repeated = purelin.fit(x, y, row_weights=row_weights, solver=solver, device="cuda")
    assert np.array_equal(repeated.weights, model.weights)


@needs_gpu
@pytest.mark.parametrize("decades", [0, 3, 6, 9])
def test_the_accuracy_guarantee_holds(decades):
    rng = np.random.default_rng(decades)
    x = rng.normal(size=(300_000, 1)) + 10.0**-decades * rng.normal(size=(300_000, 3)) + 50
    y = x @ [1.0, 2.0, 3.0] + rng.normal(size=len(x))
    model = purelin.fit(x, y, device="cuda")
    digits = ExactSolution(x, y).count_digits(model)
    assert digits >= max(10, model.report["digits"] - 1)


@needs_gpu
@pytest.mark.parametrize(("n", "m"), [(2_000_000, 3), (20_000, 700)])
def test_dependent_columns_and_bad_cells_are_found(n, m):
    _, x, y = make_problem(n, m, 1)
    x[:, 0], x[:, 1] = np.arange(n) % 7 / 10, np.arange(n) % 11 / 10
    x[:, 2] = x[:, 0] + x[:, 1]
    model = purelin.fit(x, y, device="cuda")
    assert model.report["rank"] == m - 1
    np.testing.assert_allclose(model.weights, purelin.fit(x, y).weights, rtol=1e-9, atol=1e-9)
    x[n - 2, 1] = np.nan
    with pytest.raises(ValueError, match=f"row {n - 1} "):
        purelin.fit(x, y, device="cuda")


@needs_gpu
def test_files_summaries_and_concurrent_fits(cli, tmp_path):
    _, x, y = make_problem(60_000, 200, 1)
    expected = solve_with_lapack(x, y)
    np.save(tmp_path / "rows.npy", np.c_[x, y])
    result = cli.json("fit", "rows.npy", "-y", "201", "--device", "cuda")
    np.testing.assert_allclose(result["weights"], expected, rtol=0, atol=1e-10)

    summary = purelin.Summary()
    for rows in np.array_split(np.arange(len(x)), [100, 5000, 40_000]):
        summary.add(x[rows], y[rows], device="cuda")
    np.testing.assert_allclose(summary.solve().weights, expected, rtol=0, atol=1e-10)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: purelin.fit(x, y, device="cuda"), range(8)):
            np.testing.assert_allclose(model.weights, expected, rtol=0, atol=1e-10)
