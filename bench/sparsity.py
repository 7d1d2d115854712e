"""Factors, fixed effects, sparse rows and class labels, against the tools that specialise in them.

Every contender uses all cores, and has the shortest time of the runs that fit in two seconds, or of
one run. Imports, R's start-up, JIT compilation and conversion to a contender's own format are not
timed. Peers use their default tolerances. fixest computes only the weights, and pyfixest also its
cheapest standard errors, which cannot be turned off; purelin also recovers the effects. A peer that
is killed at the timeout gives a lower bound on the speed-up.

The command's time is that of the whole process, which saves the model. Its peer's time is the sum
of reading the same file (polars, load_svmlight_file or numpy.load) and fitting in memory. An
estimator gets factors as CSR dummies, and does not absorb them.

Digits are measured against a solution by SciPy: those of the weights, and of the predictions where
the contender makes them. A peer that is not installed is skipped: the optional ones are tabmat,
pyfixest (and numba), and R's fixest, whose Rscript is in PATH or the variable RSCRIPT.
"""

import argparse
import functools
import math
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import harness
import native
import numpy as np
import sparse_contenders as contenders
import sparse_problems as problems
from harness import Table, at_least
from problems import GUARANTEED_DIGITS
from sparse_problems import DECIMALS, Fit, Reference, SparseProblem

# Only pyfixest's best backend has a target, so the others get this multiple of its time.
BACKEND_TIMEOUT_FACTOR = 1.5
# A tolerance at which scikit-learn keeps about ten digits. That run has no target.
TIGHT_TOLERANCE = 1e-11


def draw_factors(
    rng: np.random.Generator, n: int, level_counts: tuple[int, ...], absorbed: bool = False
) -> SparseProblem:
    factors = [rng.integers(min(count, n // 10), size=n) for count in level_counts]
    problem = problems.draw_factor_problem(rng, problems.draw_inputs(rng, n, 10), factors)
    return replace(problem, absorbed=absorbed)


def draw_panel(rng: np.random.Generator, n: int, is_difficult: bool) -> SparseProblem:
    """The panel of fixest's public benchmark: 10 years for each person, and 23 persons a firm.

    A row's firm is random, or in the difficult panel the next in a cycle, which connects each firm
    only to its neighbours.
    """
    rows, firm_count = np.arange(n, dtype=np.int32), round(n / 230)
    firms = rows % firm_count if is_difficult else rng.integers(firm_count, size=n, dtype=np.int32)
    factors, x = (rows // 10, firms, rows % 10), rng.standard_normal(n)
    y = x + 0.05 * x**2 + rng.standard_normal(n)
    for codes in factors:
        y += rng.standard_normal(codes.max() + 1)[codes]
    inputs = np.column_stack([x, x**2]).round(DECIMALS)
    return SparseProblem(inputs, y.round(DECIMALS)[:, None], factors, absorbed=True)


def draw_sparse(
    rng: np.random.Generator, n: int, aspect: float, nonzeros: int, is_skewed: bool
) -> SparseProblem:
    """Skewed columns have Zipf frequencies and positive values, as words do.

    Otherwise columns are equally frequent and values are normal, so that X'X is nearly a multiple
    of the identity: the best case for conjugate gradients without a preconditioner.
    """
    m, shape = max(round(n / aspect), 2 * nonzeros), (n, nonzeros)
    columns = problems.draw_zipf(rng, m, shape) if is_skewed else rng.integers(m, size=shape)
    values = rng.random(shape) if is_skewed else rng.standard_normal(shape)
    x = problems.make_sparse_rows(columns, values, m)
    return SparseProblem(x, problems.draw_targets(rng, x), ridge=1.0)


def draw_classes(rng: np.random.Generator, n: int) -> SparseProblem:
    x = rng.standard_normal((n, min(768, n // 50)), np.float32)
    return problems.draw_class_problem(rng, x, rng.integers(n // 200, size=n))


@dataclass
class Job:
    title: str
    rows: int
    draw: Callable[[np.random.Generator, int], SparseProblem]
    targets: dict[str, float]  # the speed-up to reach over each peer
    scoring_target: float | None = None  # that of a fit which also scores its rows


JOBS = {
    "factors": Job(
        "10 inputs, and factors of 265, 265 and 24 levels",
        2_000_000,
        partial(draw_factors, level_counts=(265, 265, 24)),
        {"tabmat": 4},
    ),
    "absorbed": Job(
        "10 inputs, and absorbed factors of 500,000 and 10 levels",
        5_000_000,
        partial(draw_factors, level_counts=(500_000, 10), absorbed=True),
        {"fixest": 10, "pyfixest": 10},
    ),
    **{
        f"{name}-{millions}m": Job(
            f"the {name} panel of persons, firms and years",
            millions * 10**6,
            partial(draw_panel, is_difficult=name == "difficult"),
            {"fixest": 2, "pyfixest": 4},
        )
        for millions in (1, 10)
        for name in ("simple", "difficult")
    },
    **{
        f"{name}-{frequencies}": Job(
            f"{inputs:,} sparse inputs of {frequencies} frequency, {nonzeros} a row",
            rows,
            partial(
                draw_sparse,
                aspect=rows / inputs,
                nonzeros=nonzeros,
                is_skewed=frequencies == "skewed",
            ),
            {"scikit-learn": 4},
        )
        for name, rows, inputs, nonzeros in (
            ("tall", 1_000_000, 2000, 20),
            ("wide", 200_000, 100_000, 50),
        )
        for frequencies in ("skewed", "uniform")
    },
    "classes": Job("768 floats, 1,000 classes", 200_000, draw_classes, {"scikit-learn": 3}, 2),
}


@dataclass
class Timing:
    name: str
    seconds: float = math.inf
    digits: float | None = None
    note: str = ""
    timed_out: bool = False  # then `seconds` is a lower bound


@functools.cache
def is_available(peer: str) -> bool:
    if peer == "fixest":
        return contenders.has_fixest()
    return peer == "scikit-learn" or contenders.is_installed(peer)


class JobRunner:
    """Times a job's contenders, and adds a row to `table` for each."""

    def __init__(self, job: Job, options: argparse.Namespace, table: Table) -> None:
        self.budget, self.timeout = 0.0 if options.quick else 2.0, options.timeout
        self.problem = job.draw(np.random.default_rng(0), 3000 if options.quick else job.rows)
        self.reference, self.table = Reference(self.problem), table

    def measure(self, name: str, run: Callable[[], tuple], timeout: float = math.inf) -> Timing:
        """`run` returns the time, the fit and optionally the solver's name."""
        try:
            seconds, fit, *solver = run()
            timing = Timing(name, seconds, self.reference.count_digits(fit), *solver)
        except TimeoutError:
            timing = Timing(name, timeout, note="timed out", timed_out=True)
        except Exception as error:
            timing = Timing(name, note=f"failed: {' '.join(str(error).split()) or repr(error)}")
        seconds = timing.seconds if math.isfinite(timing.seconds) else None
        self.table.add(
            {"contender": name, "seconds": seconds, "digits": timing.digits, "note": timing.note}
        )
        return timing

    def time_work(
        self, prepare: Callable[..., contenders.Work], *settings: float
    ) -> tuple[float, Fit]:
        x = self.problem.x
        scratch_bytes = 4 * (x.nbytes if isinstance(x, np.ndarray) else x.data.nbytes)
        return harness.best_time(prepare(self.problem, *settings), self.budget, scratch_bytes)

    def measure_pyfixest(self) -> Timing:
        best = Timing("pyfixest")
        for backend, package in contenders.PYFIXEST_BACKENDS.items():
            name = f"pyfixest {backend}"
            if not is_available(package):
                self.table.add({"contender": name, "note": f"skipped: {package} is not installed"})
                continue
            timeout = min(self.timeout, BACKEND_TIMEOUT_FACTOR * max(best.seconds, 1))
            run = partial(contenders.time_pyfixest, self.problem, backend, self.budget, timeout)
            best = min(best, self.measure(name, run, timeout), key=lambda timing: timing.seconds)
        return best

    def measure_peer(self, peer: str) -> Timing:
        if not is_available(peer):
            self.table.add({"contender": peer, "note": f"skipped: {peer} is not installed"})
            return Timing(peer)
        if peer == "pyfixest":
            return self.measure_pyfixest()
        if peer == "fixest":
            run = partial(contenders.time_fixest, self.problem, self.budget, self.timeout)
            return self.measure(peer, run, self.timeout)
        if peer == "tabmat":
            return self.measure(peer, partial(self.time_work, contenders.prepare_tabmat))
        run = partial(self.time_work, contenders.prepare_sklearn)
        timing = self.measure(peer, run)
        if not self.problem.has_labels:
            self.measure(f"{peer}, tol {TIGHT_TOLERANCE}", partial(run, TIGHT_TOLERANCE))
        return timing

    def measure_purelin(self, interface: str, directory: Path) -> Timing:
        settings = interface, harness.THREADS, self.budget, directory
        run = partial(contenders.time_purelin, self.problem, *settings)
        return self.measure(f"purelin {interface}", run)


def compare(ours: Timing, peer: Timing, target: float) -> dict[str, object]:
    row = {"seconds": ours.seconds, "digits": ours.digits, "peer": peer.name}
    if ours.digits is None:
        return row | {"seconds": None, "target": "FAILED"}
    if not math.isfinite(peer.seconds):
        return row | {"target": "no peer"}
    ratio = peer.seconds / ours.seconds
    row |= {"peer seconds": peer.seconds, "peer digits": peer.digits, "speed-up": ratio}
    if ours.digits < GUARANTEED_DIGITS:
        return row | {"target": "INACCURATE"}
    return row | {"target": at_least(ratio, target) + " (peer timed out)" * peer.timed_out}


def run_job(name: str, options: argparse.Namespace, results: Table) -> None:
    job = JOBS[name]
    title = f"{name}: {job.rows:,} rows; {job.title}" + " (reduced)" * options.quick
    with (
        Table(options.output, f"sparsity-{name}", title) as table,
        tempfile.TemporaryDirectory(dir=harness.BUILD) as directory,
    ):
        runner = JobRunner(job, options, table)
        timings = {
            interface: runner.measure_purelin(interface, Path(directory))
            for interface in options.interfaces
            if not (interface == "estimator" and runner.problem.absorbed)
        }
        peers = {
            peer: runner.measure_peer(peer) if peer in options.peers else Timing(peer)
            for peer in job.targets
        }
        reader, read_seconds = "", 0.0
        if "command" in timings and options.peers:
            reader, read_seconds = contenders.time_reader(Path(directory), runner.budget)
            table.add({"contender": reader, "seconds": read_seconds, "note": "reading only"})
    for interface, ours in timings.items():
        for family, peer in peers.items():
            target = (interface != "estimator" and job.scoring_target) or job.targets[family]
            if interface == "command" and reader:
                peer = replace(peer, name=f"{reader} + {peer.name}")
                peer.seconds += read_seconds
            results.add({"job": name, "interface": interface} | compare(ours, peer, target))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    interfaces, peers = contenders.INTERFACES, ("tabmat", "fixest", "pyfixest", "scikit-learn")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--interfaces", nargs="+", choices=interfaces, default=interfaces)
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument(
        "--timeout", type=float, default=30, help="seconds for a fit by fixest or pyfixest (30)"
    )
    options = parser.parse_args()
    harness.describe_machine(contenders.PACKAGES, native.about())
    with Table(options.output, "sparsity", "Each interface against each peer") as results:
        for name in options.jobs:
            run_job(name, options, results)
    failures = (row for row in results.rows if (row["digits"] or 0) < GUARANTEED_DIGITS)
    if failed := sorted({f"{row['job']} ({row['interface']})" for row in failures}):
        sys.exit(f"These failed or kept under {GUARANTEED_DIGITS} digits: {', '.join(failed)}")


if __name__ == "__main__":
    main()
