"""purelin's Python package against NumPy, oneDAL and scikit-learn: fits and predictions."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import contenders
import harness
import native
import numpy as np
import numpy_baselines
import purelin.sklearn
import sklearn.linear_model
from contenders import Result, fit_estimator, onedal
from harness import Table, at_least, at_most, best_time
from problems import Pool, Problem, Reference, Solution

# The outputs to try at each width.
WIDTHS = {
    m: (1,) if m in (8, 16, 64) else (1, 10)
    for m in (8, 16, 32, 64, 128, 256, 512, 1000, 2000, 4000)
}
QUICK_WIDTHS = {8: (1,), 32: (1, 10)}
MIN_ROWS_PER_INPUT = 25
# scikit-learn is several times slower than the others, so it runs with one output, up to here.
SKLEARN_WIDTH = 1000


def target(m: int, k: int) -> float | None:
    if m < 512:
        return None if k > 1 else 4 if m <= 32 else 3 if m <= 64 else 2
    has_bfloat16 = (
        "bf16" in Path("/proc/cpuinfo").read_text() and purelin.about()["kernel"] == "avx512"
    )
    return 1.5 if k > 1 else 2.2 if has_bfloat16 else 1.6


def fitters(with_sklearn: bool) -> dict[str, Callable[[Problem], Solution]]:
    chosen: dict[str, Callable[[Problem], Solution]] = {
        "estimator": partial(fit_estimator, purelin.sklearn.LinearRegression()),
        "NumPy": numpy_baselines.bare_fit,
    }
    if onedal:
        chosen["oneDAL"] = partial(fit_estimator, onedal.LinearRegression())
    if with_sklearn:
        chosen["sklearn"] = partial(fit_estimator, sklearn.linear_model.LinearRegression())
    return chosen


def compare(reference: Reference, budget: float) -> tuple[dict[str, object], list[Result]]:
    """One row of the table, and every contender's result."""
    problem = reference.problem
    n, m, k = problem.shape
    seconds, model = best_time(partial(contenders.fit, problem), budget)
    results = [Result("purelin.fit", seconds, reference.digits(contenders.get_solution(model)))]
    no_bias = Reference(replace(problem, bias=False), gram=reference.gram)
    for name, fitter in fitters(k == 1 and m <= SKLEARN_WIDTH).items():
        scratch_bytes = 32 * m * m + 3 * problem.x.nbytes * (name == "sklearn")
        seconds, solution = best_time(partial(fitter, problem), budget, scratch_bytes)
        case_reference = no_bias if name == "NumPy" else reference
        results.append(Result(name, seconds, case_reference.digits(solution)))
    return {"n": n, "m": m, "k": k, "method": model.report["solver"]}, results


def large_fits(size: int, options: argparse.Namespace, budget: float) -> None:
    widths = QUICK_WIDTHS if options.quick else WIDTHS
    if options.widths:
        widths = {m: WIDTHS.get(m, (1,)) for m in options.widths}
    pool = Pool(max(size, 8 * MIN_ROWS_PER_INPUT * max(widths) ** 2))
    title = (
        "Seconds a fit. NumPy is X'X and a solve, and alone fits no bias. The speed-up is that of\n"
        "the slower of purelin.fit and the estimator, over the fastest peer of equal accuracy."
    )
    with (
        Table(options.output, "peers-digits", "Correct digits of those fits") as digits,
        Table(options.output, "peers", title) as times,
    ):
        for m, outputs in widths.items():
            x, gram = pool.inputs(max(size // 8 // m, MIN_ROWS_PER_INPUT * m), m), None
            for k in outputs:
                reference = Reference(pool.problem(x, k), gram=gram)
                shape, results = compare(reference, budget * (1 + min(m, 1000) / 500))
                gram, ours = reference.gram, max(results[:2], key=lambda result: result.seconds)
                peer = contenders.select_fastest_accurate(results[2:], ours)
                ratio = peer.seconds / ours.seconds
                digits.add(shape | {result.name: result.digits for result in results})
                times.add(
                    shape
                    | {result.name: result.seconds for result in results}
                    | {"peer": peer.name, "speed-up": ratio}
                    | {"target": at_least(ratio, target(m, k))}
                )


def time_mixed_precision_fallback(options: argparse.Namespace, budget: float) -> None:
    """Collinear data is refined anyway, so `refine` changes only that mixed is not tried."""
    widths = [16] if options.quick else [512, 2000]
    pool = Pool(8 * MIN_ROWS_PER_INPUT * widths[-1] ** 2)
    title = (
        "Seconds a fit on collinear data, where the default tries mixed precision and rejects it"
    )
    with Table(options.output, "peers-collinear", title) as table:
        for m in widths:
            x = pool.inputs(MIN_ROWS_PER_INPUT * m, m)
            x[:, 2] = x[:, 0] + x[:, 1]
            problem = pool.problem(x)
            tried, untried = (
                best_time(partial(purelin.fit, problem.x, problem.y, refine=refine), 3 * budget)[0]
                for refine in (False, True)
            )
            table.add(
                {"n": len(x), "m": m, "default": tried, "without trying": untried}
                | {"ratio": tried / untried, "target": at_most(tried / untried, 1.3)}
            )


def small_fit(pool: Pool, options: argparse.Namespace, budget: float) -> None:
    """Also runs every contender once, so that none pays for its start-up in a later time."""
    problem = pool.problem(pool.inputs(100, 5))
    candidates = {"purelin.fit": contenders.fit, **fitters(with_sklearn=True)}
    for work in candidates.values():
        work(problem)
    seconds = {
        name: best_time(partial(work, problem), budget)[0] for name, work in candidates.items()
    }
    with Table(options.output, "peers-small", "A fit of 100 rows and 5 inputs") as table:
        for name, time in seconds.items():
            ratio, ours = seconds["sklearn"] / time, name in ("purelin.fit", "estimator")
            table.add(
                {"contender": name, "microseconds": 1e6 * time, "speed-up over sklearn": ratio}
                | {"target": at_least(ratio, 10 if ours else None)}
            )


def predict_numpy(x: np.ndarray, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return x @ weights.T + bias


def predictions(options: argparse.Namespace, budget: float) -> None:
    shapes = ((8, 1),) if options.quick else ((8, 1), (64, 1), (64, 10), (256, 100))
    lengths = (1, 1000) if options.quick else (1, 1000, 1_000_000)
    pool = Pool(8 * lengths[-1] * shapes[-1][0])
    with Table(options.output, "peers-predict", "Seconds to predict") as table:
        for m, k in shapes:
            problem = pool.problem(pool.inputs(4 * m, m), k)
            model = contenders.fit(problem)
            estimator = purelin.sklearn.LinearRegression().fit(problem.x, problem.y)
            candidates = {
                "model.predict": model.predict,
                "estimator": estimator.predict,
                "X @ W.T + b": partial(predict_numpy, weights=model.weights, bias=model.bias),
            }
            for n in lengths:
                x, limit = pool.inputs(n, m), budget if n > 1000 else budget / 10
                row = {
                    name: best_time(partial(work, x), limit, scratch_bytes=16 * n * k)[0]
                    for name, work in candidates.items()
                }
                ratio = row["X @ W.T + b"] / max(row["model.predict"], row["estimator"])
                table.add(
                    {"n": n, "m": m, "k": k, **row, "speed-up": ratio, "target": at_least(ratio, 1)}
                )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--widths", type=int, nargs="+", help="fit at these m, and predict at none")
    options = parser.parse_args()
    harness.describe_machine(contenders.PACKAGES, native.about())
    size, budget = (1_000_000, 0.002) if options.quick else (800_000_000, 0.6)
    small_fit(Pool(4000), options, budget / 3)
    if not options.widths:
        predictions(options, budget)
        time_mixed_precision_fallback(options, budget)
    large_fits(size, options, budget)


if __name__ == "__main__":
    main()
