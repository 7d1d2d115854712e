"""A whole default fit from C, against the bare DSYRK + DGEMV + DPOSV and the machine's limits."""

import argparse
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import harness
import native
import numpy as np
from harness import Table, at_least, at_most
from problems import Pool, Problem, Reference

# (m, k, layout)
SHAPES = (
    *((m, 1, "C") for m in (3, 8, 11, 16, 32, 50, 64, 100, 128, 256, 512, 1000)),
    *((m, 1, "F") for m in (8, 32, 100, 256)),
    *((m, k, "C") for m, k in ((8, 4), (32, 10), (128, 10), (256, 100))),
)
QUICK_SHAPES = ((3, 1, "C"), (64, 1, "C"), (8, 1, "F"), (8, 4, "C"))


def target(m: int, k: int, layout: str) -> float:
    if k > 1 or layout != "C":
        return 1
    return 4.5 if m <= 32 else {64: 3.5, 128: 2.3, 256: 1.6}.get(m, 1)


def compare_with_bare(pool: Pool, options: argparse.Namespace, budget: float) -> None:
    limits = native.Limits.measure(pool, harness.THREADS, budget)
    title = (
        f"{pool.numbers.nbytes / 1e6:g} MB of inputs, in seconds; purelin also fits a bias.\n"
        f"The limit is the longer of one read and the arithmetic in doubles: {limits}"
    )
    with Table(options.output, "core", title) as table:
        for m, k, layout in QUICK_SHAPES if options.quick else SHAPES:
            n = len(pool.numbers) // m
            problem = pool.problem(pool.inputs(n, m, layout), k)
            seconds, solution = native.Job(problem).time("fit", budget * (1 + m / 500))
            bare, _ = native.Job(problem).time("bare", budget * (1 + m / 500))
            limit = limits.seconds(8 * n * (m + k), native.fit_operations(n, m, k))
            table.add(
                {"n": n, "m": m, "k": k, "layout": layout, "method": solution.method}
                | {"digits": Reference(problem).digits(solution), "purelin": seconds, "bare": bare}
                | {"limit": limit, "times the limit": seconds / limit, "speed-up": bare / seconds}
                | {"target": at_least(bare / seconds, target(m, k, layout))}
            )


def small_fit(pool: Pool, options: argparse.Namespace, budget: float) -> None:
    problem = pool.problem(pool.inputs(100, 5))
    ours, bare = (1e6 * native.Job(problem).time(work, budget / 4)[0] for work in ("fit", "bare"))
    with Table(options.output, "core-small", "A small fit, in microseconds") as table:
        table.add({"n": 100, "m": 5, "purelin": ours, "bare": bare, "target": at_most(ours, 10)})


def resident_megabytes(field: str) -> float:
    found = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[0]) * 1024 / 1e6


def measure_fit_memory(n: int, m: int) -> float:
    """How far a fit raises the peak resident memory. It needs a process of its own."""
    rng = np.random.default_rng(0)
    job = native.Job(Problem(rng.random((n, m)), rng.random((n, 1))))
    before = resident_megabytes("VmRSS")
    job.run("fit")
    return resident_megabytes("VmHWM") - before


def extra_memory(size: int, options: argparse.Namespace) -> None:
    title = "Memory that a fit adds to the process, in MB, with the code that it pages in"
    with Table(options.output, "core-memory", title) as table:
        for m in (16,) if options.quick else (16, 256, 1000):
            row: dict[str, object] = {"m": m, "threads * m^2": 8e-6 * harness.THREADS * m * m}
            for part in (size,) if options.quick else (size // 4, size):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                    extra = executor.submit(measure_fit_memory, part // 8 // m, m).result()
                row[f"on {part / 1e6:g} MB"] = extra
            table.add(row)


def collinear(x: np.ndarray) -> np.ndarray:
    """The pool's numbers are multiples of 2^-53 below 1/2, so the sum is exact."""
    x = x.copy()
    x[:, -1] = x[:, 0] + x[:, 1]
    return x


def ill_conditioned(x: np.ndarray) -> np.ndarray:
    """Singular values from 1 to 1e-6, rotated so that no scaling of the columns helps."""
    m = x.shape[1]
    rotation, _ = np.linalg.qr(np.random.default_rng(m).standard_normal((m, m)))
    return x @ (np.logspace(0, -6, m)[:, None] * rotation)


def time_ill_posed_data(pool: Pool, options: argparse.Namespace, budget: float) -> None:
    kinds = {
        "clean": (lambda x: x, None),
        "collinear": (collinear, 3),
        "condition 1e6": (ill_conditioned, 5),
    }
    title = f"What hard data costs, on {pool.numbers.nbytes / 2e6:g} MB"
    with Table(options.output, "core-hard", title) as table:
        for m in (16,) if options.quick else (8, 32, 128, 256):
            n, seconds = len(pool.numbers) // 2 // m, {}
            for kind, (make, maximum) in kinds.items():
                job = native.Job(pool.problem(make(pool.inputs(n, m))))
                seconds[kind], solution = job.time("fit", budget)
                ratio = seconds[kind] / seconds["clean"]
                table.add(
                    {"n": n, "m": m, "data": kind, "method": solution.method}
                    | {"passes": job.fields.passes, "seconds": seconds[kind]}
                    | {"times a clean fit": ratio, "target": at_most(ratio, maximum)}
                )


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.describe_machine(["numpy"], native.about())
    size, budget = (2_000_000, 0.005) if options.quick else (800_000_000, 0.7)
    pool = Pool(size)
    compare_with_bare(pool, options, budget)
    small_fit(pool, options, budget)
    time_ill_posed_data(pool, options, budget)
    extra_memory(size, options)


if __name__ == "__main__":
    main()
