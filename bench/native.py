"""Times the C side of the benchmarks, in c/, on NumPy's arrays. The clock runs in C."""

import ctypes
import math
from ctypes import c_bool, c_char_p, c_double, c_int, c_size_t, c_ssize_t, c_void_p
from dataclasses import dataclass
from typing import Any

import harness
import numpy as np
from problems import Pool, Problem, Solution

RIDGE_CHOICES = {"gcv": 1, "loo": 2}
TYPES = {"float64": 0, "float32": 1}


class Matrix(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("shape", c_size_t * 2),
        ("strides", c_ssize_t * 2),
    )


class Build(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("version", "blas", "kernel")),
        ("threads", c_size_t),
    )


class Fields(ctypes.Structure):
    """`bench_job` in c/job.h."""

    _fields_ = (
        *((name, Matrix) for name in ("x", "y", "row_weights")),
        *((name, c_char_p) for name in ("solver", "path")),
        *((name, c_size_t) for name in ("threads", "batch")),
        *((name, c_bool) for name in ("no_bias", "stats")),
        ("ridge_choice", c_int),
        ("grid", c_void_p),
        ("grid_count", c_size_t),
        *((name, c_void_p) for name in ("weights", "bias", "ridge", "outputs")),
        ("method", c_char_p),
        ("passes", c_size_t),
        ("model", c_void_p),
        ("error", ctypes.c_char * 2048),
    )


library = ctypes.CDLL(str(harness.BUILD / "bench" / "libbench.so"))
library.bench_best_time.argtypes = (c_void_p, ctypes.POINTER(Fields), c_double)
library.bench_best_time.restype = c_double
library.purelin_about.restype = Build


def about() -> str:
    build = library.purelin_about()
    return f"{build.version.decode()}, kernel {build.kernel.decode()}, {build.blas.decode()}"


def view(array: np.ndarray | None) -> Matrix:
    if array is None:
        return Matrix()
    array = array[:, None] if array.ndim == 1 else array
    return Matrix(array.ctypes.data, TYPES[array.dtype.name], array.shape, array.strides)


class Job:
    """A problem as C sees it. Keywords set the fields of the same name."""

    def __init__(self, problem: Problem, grid: np.ndarray | None = None, **fields: Any) -> None:
        _, m, k = problem.shape
        self.problem, self.grid = problem, grid  # C holds pointers into these
        self.result = Solution(np.zeros((k, m)), np.zeros(k), np.zeros(k))
        self.fields = Fields(
            *map(view, (problem.x, problem.y, problem.row_weights)),
            no_bias=not problem.bias,
            weights=self.result.weights.ctypes.data,
            bias=self.result.bias.ctypes.data,
            ridge=np.asarray(self.result.ridge).ctypes.data,
            **fields,
        )
        if grid is not None:
            self.fields.grid, self.fields.grid_count = grid.ctypes.data, len(grid)

    def run(self, work: str, budget: float = 0.0) -> float:
        """The shortest time of the C function bench_WORK; with no budget it runs once."""
        seconds = library.bench_best_time(library[f"bench_{work}"], self.fields, budget)
        if math.isnan(seconds):
            raise RuntimeError(self.fields.error.decode())
        return seconds

    def time(self, work: str, budget: float) -> tuple[float, Solution]:
        harness.wait_until_idle()
        seconds = self.run(work)
        if seconds < max(harness.RETRY_SECONDS, budget / 2):
            seconds = min(seconds, self.run(work, budget - seconds))
        if self.fields.model:
            self.run("report")
            self.result.method = self.fields.method.decode()
        return seconds, self.result

    def __del__(self) -> None:
        self.run("release")


@dataclass
class Limits:
    """The machine's best rates on some number of threads."""

    bytes_per_second: float
    flops: float

    @staticmethod
    def measure(pool: Pool, threads: int, budget: float) -> "Limits":
        """OpenBLAS must already be set to this many threads."""
        side = min(2000, math.isqrt(len(pool.numbers)))
        square, column = pool.inputs(side, side), pool.inputs(len(pool.numbers), 1)
        outputs = np.zeros((side, side))
        read = Job(Problem(column, column), threads=threads, outputs=outputs.ctypes.data)
        multiply = Job(Problem(square, square), outputs=outputs.ctypes.data)
        return Limits(
            column.nbytes / read.time("read", budget)[0],
            2 * side**3 / multiply.time("dgemm", 2 * budget)[0],
        )

    def seconds(self, size: float, operations: float) -> float:
        """The least time to read `size` bytes and do this much double-precision arithmetic."""
        return max(size / self.bytes_per_second, operations / self.flops)

    def __str__(self) -> str:
        return f"read {self.bytes_per_second / 1e9:.1f} GB/s, DGEMM {self.flops / 1e9:.0f} GFLOP/s"


def fit_operations(n: int, m: int, k: int) -> float:
    """Half a Gram matrix on the smaller side, its factor, and the products with the targets."""
    side = min(n, m)
    return n * m * (side + 2 * k) + side**3 / 3 + 2 * side**2 * k
