"""Random cases, each against the fastest peer of equal accuracy and against the machine's limit."""

import argparse
import multiprocessing
import os
import secrets
import statistics
import sys
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any
from unittest import mock

import cases
import harness
import run_case
import run_sparse_case
import sparse_cases
from harness import Table, at_least, at_most
from problems import GUARANTEED_DIGITS

Row = dict[str, Any]

# Libraries read these as they load, so each kernel has a process of its own. oneDAL has such a
# switch only for the MKL inside it.
ENVIRONMENTS = {
    "native": {},
    "avx2": {
        "PURELIN_KERNEL": "avx2",
        "OPENBLAS_CORETYPE": "Haswell",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    },
}
MIN_SPEEDUP = 1 / 1.1
# No one case may take more than this share of the time.
MAX_TIME_FRACTION = 0.1
# The last case of every so many has factors, class labels or sparse rows.
SPARSE_PERIOD = 4
OPERATIONS = [*cases.OPERATIONS, *sparse_cases.OPERATIONS]


def condition(text: str) -> tuple[str, str]:
    name, _, values = text.partition("=")
    names = [field.name for field in fields(sparse_cases.SparseCase)]
    if name not in names or not values:
        raise argparse.ArgumentTypeError(f"give NAME=VALUE, with a name from {', '.join(names)}")
    return name, values


def parse() -> argparse.Namespace:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**6), help="to repeat a run"
    )
    parser.add_argument(
        "--seconds", type=float, help="start no case after this long (300, or 170 with --sparse)"
    )
    parser.add_argument(
        "--sparse", action="store_true", help="only factors, class labels and sparse rows"
    )
    parser.add_argument("--cases", type=int, default=10_000, help="how many to draw at most")
    parser.add_argument(
        "--only",
        type=condition,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="such as case=17,23 or operation=fit or m=100-500; may be repeated",
    )
    options = parser.parse_args()
    options.seconds = options.seconds or (10 if options.quick else 170 if options.sparse else 300)
    if options.sparse:
        options.only.append(("operation", ",".join(sparse_cases.OPERATIONS)))
    return options


def matches(value: object, expected: str) -> bool:
    minimum, dash, maximum = expected.partition("-")
    if dash and isinstance(value, int):
        return float(minimum) <= value <= float(maximum)
    return str(value).lower() == expected.lower()


def measure_in_worker(case: cases.Case, *settings: float) -> Row:
    if isinstance(case, sparse_cases.SparseCase):
        return run_sparse_case.measure(case, *settings)
    return run_case.measure(case, *settings)


def measure(workers: dict[str, ProcessPoolExecutor], case: cases.Case, *settings: float) -> Row:
    if case.kernel not in workers:
        workers[case.kernel] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        with mock.patch.dict(os.environ, ENVIRONMENTS[case.kernel]):
            return workers[case.kernel].submit(measure_in_worker, case, *settings).result()
    except BrokenExecutor:
        del workers[case.kernel]
        return {"failure": "the process died"}
    except Exception as error:
        return {"failure": f"{type(error).__name__}: {error}"}


def sweep(options: argparse.Namespace, table: Table) -> list[int]:
    """Adds the cases that fit in the time to the table. Returns those left out as too long."""
    size, budget = (4e6, 0.002) if options.quick else (2e9, 0.05)
    deadline, too_long = time.monotonic() + options.seconds, []
    workers: dict[str, ProcessPoolExecutor] = {}
    has_avx2 = " avx2" in Path("/proc/cpuinfo").read_text()
    for index in range(options.cases):
        if time.monotonic() > deadline:
            break
        draw = cases.draw if (index + 1) % SPARSE_PERIOD else sparse_cases.draw
        case = draw(options.seed, index, size)
        expected = (
            any(matches(getattr(case, name, None), value) for value in values.split(","))
            for name, values in options.only
        )
        if not all(expected) or (case.kernel == "avx2" and not has_avx2):
            continue
        named = "case" in dict(options.only)
        if not named and case.estimate_seconds() > MAX_TIME_FRACTION * options.seconds:
            too_long.append(index)
        else:
            table.add(asdict(case) | measure(workers, case, size, budget))
    for worker in workers.values():
        worker.shutdown()
    return too_long


def summarize(rows: list[Row], output: Path) -> None:
    fits = [row for row in rows if row["operation"] == "fit"]
    groups = {"all fits": fits}
    for key in ("interface", "type", "kernel", "threads"):
        for value in sorted({row[key] for row in fits}):
            groups[f"fits, {key} {value}"] = [row for row in fits if row[key] == value]
    for operation in OPERATIONS[1:]:
        groups[operation] = [row for row in rows if row["operation"] == operation]
    title = "Geometric means. `behind` counts float64 cases over 10% slower than their peer."
    with Table(output, "sweep-summary", title) as table:
        for name, group in groups.items():
            if not group:
                continue
            means = {
                key: statistics.geometric_mean(row[key] for row in group)
                for key in ("speed-up", "over any peer", "times the limit")
            }
            behind = sum(r["type"] == "float64" and r["speed-up"] < MIN_SPEEDUP for r in group)
            table.add(
                {"group": name, "cases": len(group), **means}
                | {"target": at_least(means["speed-up"], 3 if group is fits else None)}
                | {"behind": behind, "behind target": at_most(behind, 0)}
            )


def list_cases_behind(rows: list[Row], output: Path) -> None:
    behind = [row for row in rows if row["speed-up"] < MIN_SPEEDUP]
    title = f"Over 10% slower than their peer: {len(behind)} of {len(rows)} cases"
    (output / "sweep-behind.csv").unlink(missing_ok=True)
    with Table(output, "sweep-behind", title) as table:
        for row in behind:
            table.add(row)


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure  # here, so that the workers do not load it

    figure = Figure(figsize=(9, 4.8), layout="constrained")
    axes = figure.subplots()
    for marker, operation in zip("osD^v<Px>*ph", OPERATIONS, strict=True):
        group = [row for row in rows if row["operation"] == operation]
        times, ratios = ([row[key] for row in group] for key in ("seconds", "speed-up"))
        axes.loglog(times, ratios, marker, label=operation, markersize=5, alpha=0.75)
    axes.axhline(1, color="black", linewidth=1)
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="purelin's time, seconds", ylabel="speed-up over the fastest equal peer")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    options = parse()
    print(
        f"Seed {options.seed}; to repeat a case: --seed {options.seed} --only case=N\n", flush=True
    )
    with Table(options.output, "sweep", "Every case, the worst first") as table:
        too_long = sweep(options, table)
        table.rows.sort(key=lambda row: row.get("speed-up", 0))
    measured: list[Row] = [row for row in table.rows if "failure" not in row]
    if measured:
        summarize(measured, options.output)
        list_cases_behind(measured, options.output)
        plot(measured, options.output / "sweep.png")
    if too_long:
        print(f"\nLeft out as too long for {options.seconds:g} seconds: cases {too_long}")
    accurate = {row["case"] for row in measured if row["digits"] >= GUARANTEED_DIGITS}
    if failed := [row["case"] for row in table.rows if row["case"] not in accurate]:
        sys.exit(f"These cases failed or kept under {GUARANTEED_DIGITS} digits: {failed}")


if __name__ == "__main__":
    main()
