"""Training from files: the command against polars, .npy against memory, and peak memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harness
import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[np.float64]

COMMAND = str(harness.BUILD / "purelin")
MEGABYTE = 10**6
SEED_ROWS = 20_000  # a file repeats this many different rows
KINDS = ["amber", "blue", "crimson", "dark green", "ecru", "fuchsia"]

# Each kind of file: its inputs, its decimals (None for all 17 digits), and the ratio to reach.
TEXT_FILES = {
    "short numbers": (32, 4, 2.0),
    "17 digits": (32, None, 2.0),
    "narrow": (3, 2, 2.0),
    "wide": (256, 4, 2.0),
    "quoted": (32, 4, 1.0),
    "categories": (8, 4, 1.0),
    "missing cells": (32, 4, 1.0),
}


def linear_rows(rows: int, inputs: int) -> Array:
    """Random inputs, then a target that is nearly linear in them."""
    random = np.random.default_rng(0)
    table = random.standard_normal((rows, inputs + 1))
    table[:, -1] += table[:, :-1] @ random.standard_normal(inputs)
    return table


def seed_text(kind: str) -> tuple[bytes, bytes]:
    """The header and some rows of one kind of file."""
    inputs, decimals, _ = TEXT_FILES[kind]
    random = np.random.default_rng(1)
    table = linear_rows(min(SEED_ROWS, 32 * SEED_ROWS // inputs), inputs)
    if kind == "missing cells":
        table[random.random(table.shape) < 0.005] = np.nan
    frame = pl.DataFrame(table, [f"x{j}" for j in range(inputs)] + ["y"]).fill_nan(None)
    for j in range(4 if kind == "categories" else 0):
        frame.insert_column(inputs + j, pl.Series(f"k{j}", random.choice(KINDS, len(table))))
    text = frame.write_csv(
        float_precision=decimals, quote_style="always" if kind == "quoted" else "necessary"
    )
    header, _, rows = text.encode().partition(b"\n")
    return header + b"\n", rows


def write_repeating(path: Path, start: bytes, body: bytes, copies: int) -> None:
    with path.open("wb") as file:
        file.write(start)
        for _ in range(copies):
            file.write(body)
        os.fsync(file.fileno())  # so that writing it back does not disturb the timings


def write_text(path: Path, kind: str, size: int) -> None:
    header, rows = seed_text(kind)
    write_repeating(path, header, rows, size // len(rows) + 1)


def run(*arguments: object) -> bytes:
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, check=True).stdout


def purelin_fit(*arguments: object) -> Array:
    return np.array(json.loads(run("fit", *arguments, "--json"))["weights"][0])


def polars_fit(path: Path, kind: str) -> Array:
    """read_csv, then the normal equations, centred after the product to spare a copy."""
    frame = pl.read_csv(path)
    if kind == "missing cells":
        frame = frame.drop_nulls()
    if kind == "categories":
        dummies = [(pl.col(f"k{j}") == k).alias(f"{j}{k}") for j in range(4) for k in KINDS[1:]]
        frame = frame.select(pl.col("^x.*$"), *dummies, "y")
    table = frame.to_numpy()
    sums = np.ones(len(table)) @ table
    products = table.T @ table - np.outer(sums, sums) / len(table)
    return np.asarray(np.linalg.solve(products[:-1, :-1], products[:-1, -1]), np.float64)


def compare(
    name: str,
    size: int,
    run_purelin: Callable[[], object],
    run_peer: Callable[[], object],
    target: float,
) -> dict[str, object]:
    """Times both, and checks that they agree."""
    our_time, our_result = harness.best_time(run_purelin, size / 400e6)
    their_time, their_result = harness.best_time(run_peer, size / 120e6)
    np.testing.assert_allclose(np.asarray(our_result), np.asarray(their_result), atol=1e-8)
    return {
        "job": name,
        "MB": size // MEGABYTE,
        "purelin s": our_time,
        "polars s": their_time,
        "ratio": their_time / our_time,
        "target": harness.at_least(their_time / our_time, target),
    }


def compare_predict(path: Path) -> dict[str, object]:
    model, output = path.with_name("model"), path.with_name("predictions.csv")
    fitted = json.loads(run("fit", path, "-y", "y", "-o", model, "--json"))

    def first_prediction() -> float:
        with output.open() as file:
            file.readline()
            return float(file.readline())

    def run_purelin() -> float:
        run("predict", model, path, "-o", output)
        return first_prediction()

    def run_peer() -> float:
        x = pl.read_csv(path, columns=fitted["inputs"]).to_numpy()
        pl.DataFrame({"y": x @ fitted["weights"][0] + fitted["bias"][0]}).write_csv(output)
        return first_prediction()

    return compare("predict", path.stat().st_size, run_purelin, run_peer, 1.0)


def text_files(options: argparse.Namespace, directory: Path) -> None:
    path = directory / "table.csv"
    title = "The whole command against polars' read_csv and NumPy, imports excluded"
    with harness.Table(options.output, "files_text", title) as table:
        for kind, (_, _, target) in TEXT_FILES.items():
            write_text(path, kind, (1 if options.quick else 300) * MEGABYTE)
            run_purelin, run_peer = (
                partial(purelin_fit, path, "-y", "y"),
                partial(polars_fit, path, kind),
            )
            table.add(compare(f"fit, {kind}", path.stat().st_size, run_purelin, run_peer, target))
            if kind == "short numbers":
                table.add(compare_predict(path))


def arrays(options: argparse.Namespace, directory: Path) -> None:
    import purelin  # only this part needs the package

    path = directory / "table.npy"
    title = "The whole command on a cached .npy file against purelin.fit on the same array"
    with harness.Table(options.output, "files_npy", title) as table:
        for inputs in (8, 32, 128, 256):
            seed = linear_rows(SEED_ROWS, inputs)
            rows = np.tile(seed, (1 if options.quick else 800 * MEGABYTE // seed.nbytes, 1))
            with path.open("wb") as file:
                np.save(file, rows)
                os.fsync(file.fileno())
            budget = rows.nbytes / 1e9
            in_memory, model = harness.best_time(
                partial(purelin.fit, rows[:, :-1], rows[:, -1]), budget
            )
            from_file, weights = harness.best_time(
                partial(purelin_fit, path, "-y", inputs + 1), budget
            )
            np.testing.assert_allclose(weights, model.weights[0], atol=1e-8)
            ratio = from_file / in_memory
            times = {"file s": from_file, "memory s": in_memory, "ratio": ratio}
            sizes = {"m": inputs, "MB": rows.nbytes // MEGABYTE}
            table.add({**sizes, **times, "target": harness.at_most(ratio, 1.5)})


def peak_megabytes(path: Path, piped: bool) -> float:
    """A child's peak includes its parent's size at the fork, so a small process starts it."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    script = 'cat "$1" | "$0" fit - -y y' if piped else '"$0" fit "$1" -y y'
    command = [sys.executable, "-S", "-c", launcher, "sh", "-c", script, COMMAND, str(path)]
    return int(subprocess.check_output(command)) * 1024 / MEGABYTE


def memory(options: argparse.Namespace, directory: Path) -> None:
    path = directory / "table.csv"
    write_text(path, "wide", MEGABYTE if options.quick else int(options.gigabytes * 1e9))
    with harness.Table(options.output, "files_memory", "Peak resident memory, m = 256") as table:
        for piped in False, True:
            peak = peak_megabytes(path, piped)
            source = {"from": "a pipe" if piped else "a file", "GB": path.stat().st_size / 1e9}
            table.add({**source, "peak MB": peak, "target": harness.at_most(peak, 200)})


def main() -> None:
    parts = {"text": text_files, "npy": arrays, "memory": memory}
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--gigabytes", type=float, default=1, help="the input for peak memory (1)")
    options = parser.parse_args()
    harness.describe_machine(["numpy", "polars"])
    for name, part in parts.items():
        if options.only in (None, name):
            with tempfile.TemporaryDirectory(dir=harness.BUILD) as directory:
                part(options, Path(directory))


if __name__ == "__main__":
    main()
