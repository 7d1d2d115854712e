"""Threads, forks and Ctrl-C."""

import multiprocessing
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import purelin
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def map_concurrently(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items, timeout=60))


def test_concurrent_fits(rng):
    problems = [rng.standard_normal((3000, m)) for m in (4, 60, 300) * 4]

    def fit_and_predict(table):
        return purelin.fit(table[:, 1:], table[:, 0]).predict(table[:, 1:])

    for concurrent, single_process in zip(
        map_concurrently(fit_and_predict, problems), map(fit_and_predict, problems), strict=True
    ):
        assert_array_equal(concurrent, single_process)


def test_a_shared_summary(rng, solve_with_numpy):
    batches, summary = rng.standard_normal((200, 500, 21)), purelin.Summary()
    map_concurrently(lambda batch: summary.add(batch[:, 1:], batch[:, 0]).solve(), batches)
    table = batches.reshape(-1, 21)
    assert summary.rows == len(table)
    assert_allclose(
        summary.solve().weights, solve_with_numpy(table[:, 1:], table[:, 0])[0], atol=1e-14
    )


def test_merges_in_both_directions():
    summaries = [purelin.Summary().add([0, 1], [1, 3]) for _ in range(2)]
    map_concurrently(lambda i: summaries[i % 2].merge(summaries[1 - i % 2]), range(40))
    assert_allclose(summaries[0].solve().weights, [[2]])


def test_a_shared_filter(rng):
    """Each call is the same, so any order of whole calls gives the same weights."""
    x, d = rng.standard_normal((2, 5000))
    shared, single_process = (purelin.Filter("lms", rate=1e-6, delays=range(32)) for _ in range(2))
    map_concurrently(lambda _: shared.process(x, d), range(40))
    for _ in range(40):
        single_process.process(x, d)
    assert_array_equal(shared.weights, single_process.weights)


def test_after_a_fork(rng):
    X, y = rng.standard_normal((5000, 200)), rng.standard_normal(5000)
    expected = purelin.fit(X, y, threads=2).weights

    def run_child():
        assert_array_equal(purelin.fit(X, y, threads=2).weights, expected)

    process = multiprocessing.get_context("fork").Process(target=run_child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def make_endless_rows(rng):
    """Rows that would take hours, as a broadcast view."""
    return np.broadcast_to(rng.standard_normal(32), (10**12, 32)), np.broadcast_to(1.0, 10**12)


@pytest.mark.parametrize("call", [purelin.fit, purelin.Summary().add])
@pytest.mark.parametrize("form", [np.asarray, lambda X: dict(enumerate(X.T))])
def test_ctrl_c(call, form, rng):
    """The timer's thread can only run if the GIL is released."""
    X, y = make_endless_rows(rng)
    X, previous = form(X), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            call(X, y)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_progress_can_stop_a_fit(rng):
    def progress(passes, rows):
        if rows:
            raise TimeoutError(f"in pass {passes}")

    with pytest.raises(TimeoutError, match="in pass 1"):
        purelin.fit(*make_endless_rows(rng), progress=progress)
