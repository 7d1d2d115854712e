"""purelin.dask.fit on a cluster of local processes."""

import dask
import dask.array as da
import numpy as np
import purelin.dask
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from statsmodels.datasets import longley


@pytest.fixture(scope="module", autouse=True)
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as local_client,
    ):
        yield local_client


def split_rows(count, *arrays):
    """In `count` chunks. From three on, one of them is empty."""
    sizes = [len(part) for part in np.array_split(arrays[0], count - (count > 2))]
    sizes[1:1] = [0] * (count > 2)
    return [da.from_array(array, (tuple(sizes), *array.shape[1:])) for array in arrays]


# The weights and bias that NIST's Statistical Reference Datasets certify.
LONGLEY = [15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359]
LONGLEY += [-0.0511041056535807, 1829.15146461355, -3482258.63459582]
CASES = {
    "Longley": (longley.load().exog.to_numpy(), longley.load().endog.to_numpy(), LONGLEY),
    "timestamps": (1.7e9 + np.arange(4.0), np.array([1, 3, 5, 7]), [2, -3399999999]),
    "dummies": (np.repeat(np.eye(3), 2, axis=0), np.array([1, 1, 2, 2, 6, 6]), [-2, -1, 3, 3]),
}


@pytest.mark.parametrize("chunks", [1, 2, 3, 7])
@pytest.mark.parametrize("case", CASES)
def test_agrees_with_one_process(case, chunks):
    X, y, exact = CASES[case]
    model, single_process = purelin.dask.fit(*split_rows(chunks, X, y)), purelin.fit(X, y)
    assert_allclose([*model.weights[0], *model.bias], exact, rtol=1e-11)
    assert_allclose(model.weights, single_process.weights, rtol=1e-11)
    assert (model.report["rows"], model.report["rank"]) == (len(y), single_process.report["rank"])


def test_refinement_is_distributed():
    x = np.arange(50_000.0) + 1e6
    X = np.column_stack([x, x + x % 3 / 64])
    model = purelin.dask.fit(*split_rows(40, X, X @ [3, -2]))  # two levels of merging
    assert model.report["passes"] > 1
    assert_allclose(model.weights, [[3, -2]], rtol=1e-10)


@pytest.mark.parametrize(
    "keywords",
    [
        {"ridge": "loo"},
        {"stats": True, "poly": 2, "bias": False},
        {"delays": [0, 3, 50]},
        {"categorical": 0},
        {"classify": True},
        {"solver": "qr"},
        {"solver": "batch-lms", "epochs": 5},
    ],
)
def test_keywords(keywords, rng):
    X = np.column_stack([np.arange(200) // 50, rng.standard_normal((200, 2))])
    y, weights = np.sort(rng.integers(0, 3, 200)), rng.random(200)
    single_process = purelin.fit(X, y, row_weights=weights, **keywords)
    arrays = split_rows(7, X)[0].rechunk({1: 2}), da.from_array(y, 64)
    model = purelin.dask.fit(*arrays, row_weights=weights, **keywords)
    assert model.report.keys() == single_process.report.keys()
    for key in {"rows", "weights", "bias", "mse", "std_errors", "confusion"} & model.report.keys():
        assert_allclose(model.report[key], single_process.report[key], atol=1e-11)


def test_levels_differ_between_chunks():
    groups = np.array(list("aaaabbccdefghijk"))
    y = np.array([ord(group) for group in groups])
    model = purelin.dask.fit(*split_rows(3, groups, y), categorical=0)
    assert_allclose(model.predict(groups), y)
    halves = np.where(y > y[7], "late", "early")
    classifier = purelin.dask.fit(*split_rows(7, y, halves))
    assert classifier.predict(y[[0, -1]]).tolist() == ["early", "late"]


def test_chunks_of_unknown_size():
    x = da.arange(20.0, chunks=5)
    x = x[x > 7]
    assert_allclose(purelin.dask.fit(x, 2 * x + 1).weights, [[2]])


def test_errors_reach_the_caller():
    x = np.arange(12.0)
    with pytest.raises(ValueError, match=r"chunk 1: row 3 .*is NaN"):
        purelin.dask.fit(*split_rows(2, np.where(x == 8, np.nan, x), x))
    with pytest.raises(ValueError, match="12 rows, but another has 11"):
        purelin.dask.fit(da.from_array(x), da.from_array(x[1:]))
    with pytest.raises(ValueError, match="lms"):
        purelin.dask.fit(*split_rows(2, x, x), solver="lms")


def test_device_reaches_every_task(monkeypatch):
    devices, run_pass = [], purelin._core.pass_run

    def record_device(request, options, *data):
        devices.append(options["device"])
        return run_pass(request, options, *data)

    monkeypatch.setattr(purelin._core, "pass_run", record_device)
    x = da.arange(12.0, chunks=4)
    with dask.config.set(scheduler="synchronous"):
        purelin.dask.fit(x, x, device="cpu")
    assert len(devices) >= 3
    assert set(devices) == {"cpu"}


def test_cuda_is_used_or_rejected_as_in_one_process():
    x = np.arange(12.0)
    try:
        purelin.fit(x, 2 * x, device="cuda")
    except RuntimeError:
        with pytest.raises(RuntimeError, match="(?i)cuda"):
            purelin.dask.fit(*split_rows(2, x, 2 * x), device="cuda")
    else:
        assert_allclose(purelin.dask.fit(*split_rows(2, x, 2 * x), device="cuda").weights, [[2]])
