"""The learning rules against scikit-learn and padasip, and their time to reach a given MSE."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import padasip
import purelin
from harness import Table, at_least, at_most, best_time
from numpy.typing import NDArray
from sklearn.linear_model import SGDRegressor

Array = NDArray[np.float64]

# Slow enough that further epochs still change the weights, and so are all run.
RATE = 1e-6
FURTHER_EPOCHS = 3


def make_data(n: int, m: int, k: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    x = rng.random((n, m))
    x -= 0.5
    return x, x @ rng.standard_normal((m, k)) + 0.1 * rng.standard_normal((n, k))


def sgd(x: Array, y: Array, epochs: int) -> Array:
    """The same updates as LMS makes. SGDRegressor takes one output at a time."""
    peer = SGDRegressor(
        penalty=None, learning_rate="constant", eta0=RATE, max_iter=epochs, tol=None, shuffle=False
    )
    return np.array([peer.fit(x, column).coef_.copy() for column in y.T])


def lms(x: Array, y: Array, epochs: int) -> Array:
    model = purelin.fit(x, y, solver="lms", rate=RATE, epochs=epochs)
    assert model.report["epochs"] == epochs
    return model.weights


def time_per_epoch(train: Callable[[int], object], first: int, more: int, budget: float) -> float:
    shorter, _ = best_time(partial(train, first), budget)
    longer, _ = best_time(partial(train, first + more), budget)
    return (longer - shorter) / more


def epochs(output: Path, n: int, budget: float) -> None:
    x, targets = make_data(n, 64, 16)
    with Table(output, "rules_epoch", f"An LMS epoch on {n:,} x 64, in seconds") as table:
        for k, target in ((1, 3), (16, 5)):
            y = np.ascontiguousarray(targets[:, :k])
            peer_seconds, expected = best_time(partial(sgd, x, y, 1), budget)
            our_seconds, actual = best_time(partial(lms, x, y, 1), budget)
            assert np.allclose(actual, expected, rtol=0, atol=1e-11)
            further = [
                time_per_epoch(partial(f, x, y), 2, FURTHER_EPOCHS, budget) for f in (lms, sgd)
            ]
            for job, (purelin_seconds, peer) in {
                "whole fit": (our_seconds, peer_seconds),
                "further": further,
            }.items():
                table.add(
                    {"outputs": k, "epoch": job, "purelin": purelin_seconds, "SGDRegressor": peer}
                    | {
                        "ratio": peer / purelin_seconds,
                        "target": at_least(peer / purelin_seconds, target),
                    }
                )


def batch_epochs(output: Path, n: int, budget: float) -> None:
    def train(summary: purelin.Summary, count: int) -> object:
        return summary.solve(solver="batch-lms", rate=1e-12, epochs=count)

    with Table(output, "rules_batch", "A batch epoch on 64 inputs, from the summary") as table:
        first = None
        for rows in (1000, n):
            summary = purelin.Summary()
            summary.add(*make_data(rows, 64, 1))
            seconds = time_per_epoch(partial(train, summary), 1, 10_000, budget / 4)
            first = first or seconds
            table.add(
                {"rows": rows, "microseconds": 1e6 * seconds, "growth": seconds / first}
                | {"target": at_most(seconds / first, 1.25)}
            )


FILTERS: dict[str, tuple[Any, float, dict[str, Any]]] = {
    "lms": (padasip.filters.FilterLMS, 0.01, {"rate": 0.01}),
    "nlms": (padasip.filters.FilterNLMS, 0.5, {"rate": 0.5}),
    "rls": (padasip.filters.FilterRLS, 0.999, {"forget": 0.999}),
}


def run_padasip(rule: str, rows: Array, d: Array) -> Any:
    kind, mu, _ = FILTERS[rule]
    return kind(rows.shape[1], mu=mu, w="zeros").run(d, rows)[0]


def run_filter(rule: str, x: Array, d: Array, delays: range | None = None) -> Any:
    return purelin.Filter(rule, bias=False, delays=delays, **FILTERS[rule][2]).process(x, d)


def filters(output: Path, n: int, budget: float) -> None:
    signal, d = (column[:, 0] for column in make_data(n, 1, 1))
    title = f"Filters on {n:,} samples, in nanoseconds a sample"
    with Table(output, "rules_filters", title) as table:
        for rule in FILTERS:
            for taps in (4, 16, 64):
                rows, desired = padasip.input_from_history(signal, taps), d[taps - 1 :]
                peer_seconds, expected = best_time(
                    partial(run_padasip, rule, rows, desired), budget / 4
                )
                our_seconds, actual = best_time(
                    partial(run_filter, rule, rows, desired), budget / 10
                )
                line, _ = best_time(partial(run_filter, rule, signal, d, range(taps)), budget / 10)
                ratio = peer_seconds / max(our_seconds, line)
                table.add(
                    {"rule": rule, "taps": taps, "matrix": 1e9 * our_seconds / n}
                    | {"delay line": 1e9 * line / n, "padasip": 1e9 * peer_seconds / n}
                    | {"difference": float(np.abs(actual - expected).max())}
                    | {"ratio": ratio, "target": at_least(ratio, 50)}
                )


def time_to_mse(output: Path, n: int, budget: float) -> None:
    title = "Time to within 1% of the least MSE, with no rate given, on badly scaled inputs"
    with Table(output, "rules_goal", title) as table:
        for rows, m in ((n // 500, 12), (n // 5, 64)):
            x, y = make_data(rows, m, 1)
            x = (x + 0.5 * x[:, :1] + 3) * np.geomspace(0.01, 1000, m)
            direct, model = best_time(partial(purelin.fit, x, y), budget / 4)
            goal = 1.01 * model.report["mse"][0]
            for rule in ("lms", "batch-lms", "nlms", "rls"):
                work = partial(purelin.fit, x, y, solver=rule, goal=goal)
                seconds, model = best_time(work, budget / 4)
                table.add(
                    {"rows": rows, "inputs": m, "rule": rule, "epochs": model.report["epochs"]}
                    | {"stopped": model.report["stopped"], "seconds": seconds}
                    | {"times direct": seconds / direct}
                )


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.describe_machine(["numpy", "scikit-learn", "padasip"])
    n, budget = (20_000, 0.02) if options.quick else (1_000_000, 1.0)
    epochs(options.output, n, budget)
    batch_epochs(options.output, n, budget)
    filters(options.output, n // 50, budget)
    time_to_mse(options.output, n, budget)


if __name__ == "__main__":
    main()
