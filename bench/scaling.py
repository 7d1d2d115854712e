"""Scaling out: two single-threaded MPI ranks against one, and purelin.dask.fit against Dask's own
least squares on a local cluster of processes."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import dask.array
import distributed
import harness
import numpy as np
import polars
import purelin.dask

RANKS_TARGET, DASK_TARGET = 1.8, 3.0

# All ranks on this machine, over shared memory.
MPIRUN = ["mpirun", "--oversubscribe"]
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

# The format, the rows in a block, the inputs, and how often the file repeats the block.
RANK_JOBS = [("csv", 100_000, 20, 96), ("npy", 50_000, 256, 24), ("npy", 10_000, 1000, 24)]
DASK_JOBS = [(8_000_000, 8), (2_000_000, 50), (400_000, 250)]


def block(rows: int, inputs: int) -> np.ndarray:
    """Inputs, then a target whose weights are all near 1."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, inputs))
    return np.c_[x, x.sum(axis=1) + rng.standard_normal(rows)]


def write_file(path: Path, values: np.ndarray, repeats: int) -> None:
    with path.open("wb") as file:
        if path.suffix == ".npy":
            shape = len(values) * repeats, values.shape[1]
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            body = values.tobytes()
        else:
            body = (
                polars.DataFrame(values).write_csv(include_header=False, float_precision=6).encode()
            )
        for _ in range(repeats):
            file.write(body)
        os.fsync(file.fileno())


def time_ranks(ranks: int, path: Path, target: int, budget: float) -> tuple[float, np.ndarray]:
    """The whole job's time, from mpirun's start, and its weights."""
    command = [*MPIRUN, "-n", ranks, harness.BUILD / "purelin-mpi", "fit", path, "-y", target]
    seconds, job = harness.best_time(
        lambda: subprocess.run(
            [*map(str, command), "--threads", "1", "--json"],
            env=os.environ | MPI_SETTINGS,
            capture_output=True,
            check=True,
        ),
        budget,
    )
    return seconds, np.array(json.loads(job.stdout)["weights"][0])


def digits(actual: np.ndarray, expected: np.ndarray) -> float:
    return float(
        -np.log10(max(np.linalg.norm(actual - expected) / np.linalg.norm(expected), 1e-17))
    )


def compare_ranks(table: harness.Table, directory: Path, quick: bool) -> None:
    budget = 0 if quick else 1
    write_file(directory / "tiny.npy", block(10, 1), 1)
    idle = [0.0 if quick else time_ranks(n, directory / "tiny.npy", 2, 1)[0] for n in (1, 2)]
    for kind, rows, inputs, repeats in [("csv", 2000, 5, 1)] if quick else RANK_JOBS:
        path = directory / f"rows.{kind}"
        write_file(path, block(rows, inputs), repeats)
        (one, expected), (two, actual) = (
            time_ranks(n, path, inputs + 1, 7 * budget) for n in (1, 2)
        )
        table.add(
            {
                "file": f"{path.stat().st_size / 1e6:.0f} MB {kind}",
                "inputs": inputs,
                "1 rank, s": one,
                "2 ranks, s": two,
                "of which start-up": idle[1],
                "digits alike": digits(actual, expected),
                "ratio less start-up": (one - idle[0]) / (two - idle[1]),
                "ratio": one / two,
                "target": harness.at_least(one / two, None if quick else RANKS_TARGET),
            }
        )
        path.unlink()


def compare_dask(table: harness.Table, rows: int, inputs: int, quick: bool) -> None:
    """Both get the same chunks, already in the workers' memory, and fit no bias."""
    rng = dask.array.random.default_rng(0)
    chunk = rows // (4 * harness.THREADS)
    x = rng.standard_normal((rows, inputs), chunks=(chunk, -1))
    x, y = dask.persist(x, x.sum(axis=1) + rng.standard_normal(rows, chunks=chunk))
    distributed.wait([x, y])
    budget = 0 if quick else 3
    our_seconds, model = harness.best_time(lambda: purelin.dask.fit(x, y, bias=False), budget)
    peer_seconds, weights = harness.best_time(
        lambda: dask.array.linalg.lstsq(x, y)[0].compute(), budget
    )
    table.add(
        {
            "rows": rows,
            "inputs": inputs,
            "purelin.dask.fit, s": our_seconds,
            "dask lstsq, s": peer_seconds,
            "digits alike": digits(model.weights[0], weights),
            "ratio": peer_seconds / our_seconds,
            "target": harness.at_least(peer_seconds / our_seconds, None if quick else DASK_TARGET),
        }
    )


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=["mpi", "dask"], help="one engine")
    options = parser.parse_args()
    harness.describe_machine(["numpy", "dask", "distributed"])
    if options.only != "dask" and not (harness.BUILD / "purelin-mpi").exists():
        print("purelin was built without MPI, so no ranks are timed")
    elif options.only != "dask":
        title = "purelin-mpi fit, one thread a rank, with the file in the page cache"
        with (
            tempfile.TemporaryDirectory() as directory,
            harness.Table(options.output, "scaling", title) as table,
        ):
            compare_ranks(table, Path(directory), options.quick)
    if options.only != "mpi":
        title = f"Dask, on {harness.THREADS} local processes of one thread"
        with (
            distributed.LocalCluster(
                n_workers=harness.THREADS,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
            ) as cluster,
            distributed.Client(cluster),
            harness.Table(options.output, "scaling-dask", title) as table,
        ):
            for rows, inputs in [(20_000, 8)] if options.quick else DASK_JOBS:
                compare_dask(table, rows, inputs, options.quick)


if __name__ == "__main__":
    main()
