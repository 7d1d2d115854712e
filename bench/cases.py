"""The sweep's cases: random shapes, operations, layouts and interfaces."""

import math
from dataclasses import dataclass, replace

import harness
import native
import numpy as np

MAX_ROWS, MAX_INPUTS, MAX_OUTPUTS = 10**8, 8000, 1000
PENALTIES = 30
# A peer spends microseconds of Python, and a pass over its whole Gram matrix, on every batch.
MAX_BATCHES, MAX_BATCH_ELEMENTS = 3000, 10**9

# How often each choice is drawn.
OPERATIONS = {"fit": 50, "add": 15, "predict": 13, "stats": 6, "gcv": 5, "loo": 5}
OPERATIONS |= {"save": 3, "load": 3}
INTERFACES = {"c": 40, "python": 45, "command": 15}
LAYOUTS = {"C": 50, "F": 30, "strided": 20}


@dataclass(frozen=True)
class Case:
    case: int
    operation: str
    interface: str
    n: int
    m: int
    k: int
    batch: int  # rows, for `add`
    layout: str
    type: str
    weighted: bool
    offset: bool
    threads: str  # "1" or "all"
    kernel: str  # "native" or "avx2"

    @property
    def size(self) -> int:
        """The bytes that the operation must read or write."""
        if self.operation in ("save", "load"):
            return 8 * self.k * (self.m + 1)
        return np.dtype(self.type).itemsize * self.n * (self.m + self.k + self.weighted)

    @property
    def operations(self) -> float:
        """The arithmetic that the operation needs in double precision, by the usual methods."""
        n, m, k, side = self.n, self.m, self.k, min(self.n, self.m)
        if self.operation in ("save", "load", "predict"):
            return 2 * n * m * k if self.operation == "predict" else 0
        extra_operations = {
            "stats": 2 * m**3 / 3,
            "gcv": 4 * side**3 / 3,
            "loo": 4 * side**3 / 3 + 2 * n * side * (side + PENALTIES * (k + 1)),
        }
        return native.fit_operations(n, m, k) + extra_operations.get(self.operation, 0)

    def estimate_seconds(self) -> float:
        """For all contenders and the reference."""
        cores = (1 if self.threads == "1" else harness.THREADS) / (1 + (self.kernel == "avx2"))
        cost_factor = 3 if self.operation in ("gcv", "loo") else 1
        return cost_factor * (self.size / 3e8 + self.operations / (1.5e10 * cores))

    def is_feasible(self, max_bytes: float) -> bool:
        n, m, k = self.n, self.m, self.k
        if 8 * max(n * (m * (1 + (self.layout == "strided")) + k), m * k) > max_bytes:
            return False
        if self.operation in ("add", "stats") and n <= m + 1:
            return False
        batches = n / self.batch if self.batch else 1
        return 1 <= batches <= MAX_BATCHES and batches * m * (m + k) <= MAX_BATCH_ELEMENTS


def pick(rng: np.random.Generator, frequencies: dict[str, int]) -> str:
    probabilities = np.array([*frequencies.values()]) / sum(frequencies.values())
    return str(rng.choice(list(frequencies), p=probabilities))


def draw_log_uniform(rng: np.random.Generator, minimum: int, maximum: int) -> int:
    return int(math.exp(rng.uniform(math.log(minimum), math.log(maximum + 1))))


def draw(seed: int, index: int, max_bytes: float) -> Case:
    """The case depends on these arguments alone, so any one can be run again."""
    rng = np.random.default_rng([seed, index])

    operation = pick(rng, OPERATIONS)
    # The command takes no batches, and saves only as part of a fit.
    interface = pick(rng, {"c": 1, "python": 1} if operation in ("add", "save") else INTERFACES)
    has_rows = operation not in ("save", "load")
    trains = has_rows and operation != "predict"
    case = Case(
        *(index, operation, interface, 0, 0, 0),
        batch=int(rng.choice((1, 100, 10_000))) if operation == "add" else 0,
        layout=pick(rng, {"C": 2, "F": 1} if interface == "command" else LAYOUTS)
        if has_rows
        else "C",
        type=pick(rng, {"float64": 4, "float32": has_rows}),
        weighted=trains and rng.random() < 0.2,
        offset=trains and rng.random() < 0.2,
        threads=pick(rng, {"1": 3, "all": 7}),
        kernel=pick(rng, {"native": 3, "avx2": 1}),
    )
    one_output = rng.random() < 0.5
    while True:
        n, m = (
            draw_log_uniform(rng, 10, MAX_ROWS) if has_rows else 10,
            draw_log_uniform(rng, 1, MAX_INPUTS),
        )
        case = replace(case, n=n, m=m, k=1 if one_output else draw_log_uniform(rng, 2, MAX_OUTPUTS))
        if case.is_feasible(max_bytes):
            return case
