"""The device cuda against CuPy and PyTorch, from ordinary host memory, and against the CPU."""

import concurrent.futures
import importlib.util
import time
from collections.abc import Callable

import numpy as np
import purelin
from harness import THREADS, Table, at_least, best_time, describe_machine, parser

Solver = Callable[[np.ndarray, np.ndarray], np.ndarray]


def fit_cupy(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    cupy = importlib.import_module("cupy")
    x, y = cupy.asarray(x), cupy.asarray(y)
    return cupy.linalg.solve(x.T @ x, x.T @ y).get()


def fit_torch(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    torch = importlib.import_module("torch")
    x, y = torch.from_numpy(x).cuda(), torch.from_numpy(y).cuda()
    return torch.linalg.solve(x.T @ x, x.T @ y).cpu().numpy()


def normal_numbers(count: int) -> np.ndarray:
    numbers = np.empty(count)
    parts = zip(
        np.random.default_rng().spawn(THREADS), np.array_split(numbers, THREADS), strict=True
    )
    with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda part: part[0].standard_normal(out=part[1]), parts))
    return numbers


def time_first_call(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(x: np.ndarray, peers: dict[str, Solver], target: float | None) -> dict[str, object]:
    rng = np.random.default_rng()
    y = x @ rng.normal(size=x.shape[1]) + rng.normal(size=len(x))
    first = time_first_call(lambda: purelin.fit(x, y, device="cuda"))
    seconds, model = best_time(lambda: purelin.fit(x, y, device="cuda"))
    on_cpu, cpu_model = best_time(lambda: purelin.fit(x, y))
    np.testing.assert_allclose(model.weights, cpu_model.weights, rtol=0, atol=1e-9)
    times = {
        name: best_time(lambda peer=peer: peer(x, y), budget=3)[0]
        for name, peer in peers.items()
        if time_first_call(lambda peer=peer: peer(x, y))
    }
    ratio = min(times.values()) / seconds
    return {
        "m": x.shape[1],
        "order": "F" if x.flags.f_contiguous else "C",
        "first call": first,
        "purelin": seconds,
        **times,
        "ratio": ratio,
        "target": at_least(ratio, target),
        "purelin on the CPU": on_cpu,
        "ratio to the CPU": on_cpu / seconds,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--widths", type=int, nargs="+", default=[256, 1000, 4000])
    arguments.add_argument("--orders", nargs="+", choices=["C", "F"], default=["C"])
    options = arguments.parse_args()
    peers = {"cupy": fit_cupy, "torch": fit_torch}
    peers = {name: peer for name, peer in peers.items() if importlib.util.find_spec(name)}
    if not peers:
        raise SystemExit(
            "This benchmark needs a GPU, a build with -Dcuda=enabled, and CuPy or PyTorch."
        )
    describe_machine(["numpy", "cupy-cuda13x", "torch"], purelin.about()["blas"])
    numbers = normal_numbers(40_000_000 if options.quick else 400_000_000)
    with Table(
        options.output, "gpu", f"{numbers.nbytes / 1e9:.1f} GB, one output, seconds"
    ) as table:
        for m in options.widths:
            for order in options.orders:
                x = numbers[: len(numbers) // m * m].reshape((-1, m), order=order)
                table.add(compare(x, peers, None if options.quick else 2))


if __name__ == "__main__":
    main()
