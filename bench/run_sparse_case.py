"""Runs one of the sweep's cases with factors, class labels or sparse rows."""

import faulthandler
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import harness
import run_case
import scipy.sparse as sp
import sparse_contenders as contenders
import threadpoolctl
from contenders import Result
from sparse_cases import MAX_DENSE_ORDER, SparseCase, draw_problem
from sparse_problems import Reference, SparseProblem

# NumPy writes every zero, so it takes part up to these sizes of its matrix and of their product.
MAX_DENSE_ELEMENTS, MAX_DENSE_OPERATIONS = 2e7, 1e10
# scikit-learn runs at each of these, until it is as accurate as purelin.
TOLERANCES = (1e-11, 1e-13, 1e-15)
# A case that takes this many seconds ends its process, and fails.
TIMEOUT = 60


def select_peers(problem: SparseProblem) -> Iterator[tuple[str, Callable[..., contenders.Work]]]:
    """The peers other than scikit-learn that can solve the problem in a few seconds."""
    (n, m), counts = problem.x.shape, problem.level_counts
    width, is_dense = m + sum(counts), not (counts or sp.issparse(problem.x))
    if is_dense or (
        n * width <= MAX_DENSE_ELEMENTS and n * width * min(n, width) <= MAX_DENSE_OPERATIONS
    ):
        yield "NumPy", contenders.prepare_numpy
    if is_dense:
        return
    if min(n, m + sum(counts[1:])) <= MAX_DENSE_ORDER:
        yield "SciPy", contenders.prepare_scipy
    elif problem.absorbed and problem.y.shape[1] == 1 and contenders.is_installed("pyfixest"):
        yield "pyfixest", contenders.prepare_pyfixest
    if width <= min(n, MAX_DENSE_ORDER) and contenders.is_installed("tabmat"):
        yield "tabmat", contenders.prepare_tabmat


def run_all(case: SparseCase, budget: float, directory: Path) -> tuple[str, Result, list[Result]]:
    """Returns purelin's solver and result, and the peers' results."""
    problem, peers = draw_problem(case), []
    threads = 1 if case.threads == "1" else harness.THREADS
    reference = Reference(problem)
    harness.warm_memory(4 * case.size)
    seconds, fit, method = contenders.time_purelin(
        problem, case.interface, threads, budget, directory
    )
    ours, overhead = Result("purelin", seconds, reference.count_digits(fit)), 0.0
    if case.interface == "command":
        overhead = run_case.measure_python_startup() + contenders.time_reader(directory, budget)[1]

    def measure_peer(name: str, prepare: Callable[..., contenders.Work]) -> Result:
        work = prepare(problem)
        if case.labels and case.interface != "estimator":
            work = contenders.prepare_scoring(problem, work)
        with threadpoolctl.threadpool_limits(threads):
            seconds, fit = harness.best_time(work, budget, 4 * case.size)
        peers.append(Result(name, seconds + overhead, reference.count_digits(fit)))
        return peers[-1]

    for name, prepare in select_peers(problem):
        measure_peer(name, prepare)
    if case.suits_iteration or not any(peer.as_accurate_as(ours) for peer in peers):
        for tolerance in TOLERANCES:
            prepare = partial(contenders.prepare_sklearn, tolerance=tolerance)
            result = measure_peer("scikit-learn", prepare)
            if any(peer.as_accurate_as(ours) and peer.seconds <= result.seconds for peer in peers):
                break
    return method, ours, peers


def measure(case: SparseCase, size: float, min_budget: float) -> dict[str, object]:
    limit = run_case.get_machine_limits(size)[1][case.threads].seconds(case.size, case.operations)
    faulthandler.dump_traceback_later(TIMEOUT, exit=True)
    try:
        with tempfile.TemporaryDirectory() as directory:
            results = run_all(case, min_budget + 30 * limit, Path(directory))
    finally:
        faulthandler.cancel_dump_traceback_later()
    return run_case.compare_results(*results, limit)
