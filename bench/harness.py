"""What every benchmark shares: its options, timing, the machine's description, tables and CSV."""

import argparse
import csv
import importlib.metadata
import math
import os
import platform
import re
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import threadpoolctl

T = TypeVar("T")

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("PURELIN_BUILD", "build")
THREADS = len(os.sched_getaffinity(0))

# OpenBLAS's cores that have AVX-512 kernels.
AVX512_CORES = {"skylakex", "cooperlake", "sapphirerapids"}
# A first call may pay for start-up and fresh pages, so one shorter than this always has a second.
RETRY_SECONDS = 1.0


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark takes."""
    options = argparse.ArgumentParser(description=description, allow_abbrev=False)
    options.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    options.add_argument(
        "--output", type=Path, default=BUILD / "results", help="the directory for CSV and plots"
    )
    return options


def run_process(*command: object) -> None:
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr.strip())


def wait_until_idle() -> None:
    """Waits, for a second at most, until the last contender's threads have stopped spinning."""
    for _ in range(50):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.002:
            return


def warm_memory(size: int) -> None:
    """Touches and frees this many bytes.

    A virtual machine may hand idle memory back to its host, and then take thirty times as long to
    map it. That would count against a contender that makes copies.
    """
    np.ones(size, np.uint8)


def best_time(
    work: Callable[[], T], budget: float = 1.0, scratch_bytes: int = 0
) -> tuple[float, T]:
    """The shortest time of one call, and its result.

    Calls repeat while another fits in `budget` seconds, so slow work runs once. `scratch_bytes` is
    about how many bytes the work may allocate.
    """
    wait_until_idle()
    warm_memory(scratch_bytes)
    best, deadline = math.inf, time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        result = work()
        end = time.perf_counter()
        retry = best == math.inf and end - start < RETRY_SECONDS
        best = min(best, end - start)
        if end + best > deadline and not retry:
            return best, result
        del result


def describe_machine(
    packages: Iterable[str] = (), blas: str | None = None, avx512_disabled: bool = False
) -> None:
    """Prints the processor, threads, packages' versions and every OpenBLAS loaded so far.

    Call it after the imports. `blas` is what purelin says of its own build, and
    `avx512_disabled` suppresses the warning about unused AVX-512.
    """
    cpu = Path("/proc/cpuinfo").read_text()
    fields = (re.search(rf"^{key}\s*: (.*)", cpu, re.M) for key in ("model name", "cpu family"))
    processor = ", family ".join(field[1] for field in fields if field) or platform.machine()
    print(f"Processor: {processor}; {THREADS} threads")
    versions = [f"Python {platform.python_version()}"]
    for package in packages:
        try:
            versions.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            versions.append(f"no {package}")
    print("Versions:", ", ".join(versions))
    if blas:
        print("purelin:", blas)
    for pool in threadpoolctl.threadpool_info():
        if pool["internal_api"] == "openblas":
            core, file = pool["architecture"], Path(pool["filepath"])
            print(f"OpenBLAS {pool['version']}, core {core}: {file.parent.name}/{file.name}")
            if " avx512f" in cpu and not avx512_disabled and core.lower() not in AVX512_CORES:
                print("  It leaves AVX-512 unused; for fair times set OPENBLAS_CORETYPE=SkylakeX")


def at_least(value: float, target: float | None) -> str:
    """A cell that gives a target and whether it is met; empty where there is none."""
    return "" if target is None else f">= {target:g} {'met' if value >= target else 'MISSED'}"


def at_most(value: float, target: float | None) -> str:
    return "" if target is None else f"<= {target:g} {'met' if value <= target else 'MISSED'}"


def format_cell(cell: object) -> str:
    """Formats a cell: three significant digits, and a dash for what was not measured."""
    if cell is None:
        return "-"
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1000 <= abs(cell) < 1e7 else f"{cell:.3g}"
    return str(cell)


class Table:
    """Rows that go to OUTPUT/NAME.csv as they come, and are printed aligned at the end.

    with Table(options.output, "core", "A whole fit") as table:
        table.add({"m": 8, "seconds": seconds, "ratio": ratio, "target": at_least(ratio, 4.5)})
    """

    def __init__(self, output: Path, name: str, title: str) -> None:
        output.mkdir(parents=True, exist_ok=True)
        self.path, self.title = output / f"{name}.csv", title
        self.rows: list[dict[str, Any]] = []

    def __enter__(self) -> "Table":
        return self

    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row))

    def add(self, row: dict[str, object]) -> None:
        self.rows.append(row)
        with self.path.open("w", newline="") as file:
            writer = csv.DictWriter(file, self.columns())
            writer.writeheader()
            writer.writerows(self.rows)

    def __exit__(self, *_: object) -> None:
        columns = self.columns()
        lines = [columns] + [
            [format_cell(row.get(column)) for column in columns] for row in self.rows
        ]
        widths = [max(map(len, values)) for values in zip(*lines, strict=True)]
        print(f"\n{self.title}")
        for line in lines:
            print("  ".join(map(str.rjust, line, widths)).rstrip(), flush=True)
