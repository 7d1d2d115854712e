"""Runs one of the sweep's cases: purelin through one interface, then its peers."""

import contextlib
import functools
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cases
import contenders
import harness
import native
import numpy as np
import numpy_baselines
import purelin
import safetensors.numpy
import sklearn.linear_model
import threadpoolctl
from contenders import Result, fit_estimator, get_solution, onedal
from harness import best_time, run_process
from problems import Pool, Problem, Reference, count_digits

Peers = dict[str, Callable[[Problem], Any]]

GRID = np.logspace(-1, 6, cases.PENALTIES)
# These do a faster peer's work and more, so they run only while no peer has been accurate enough.
FALLBACK_PEERS = ("NumPy centred", "scikit-learn")


@functools.cache
def measure_python_startup() -> float:
    """The start-up time of a peer run as a command. It includes only the import of NumPy."""
    return best_time(partial(run_process, sys.executable, "-c", "import numpy"), 0.5)[0]


class CaseRunner:
    """A case's data and contenders. A subclass defines time_purelin, get_peers, digits."""

    def __init__(self, case: cases.Case, pool: Pool, directory: Path, budget: float) -> None:
        self.case, self.directory, self.budget = case, directory, budget
        self.threads = 1 if case.threads == "1" else harness.THREADS
        self.model_path, self.method = directory / "model.safetensors", ""
        problem = pool.problem(pool.inputs(case.n, case.m, case.layout), case.k)
        x, y = problem.x, problem.y.astype(case.type, copy=False)
        if case.offset or case.type != "float64":
            strided = case.layout == "strided"
            x = (pool.inputs(case.n, 2 * case.m) if strided else x).astype(case.type)
            x = x[:, ::2] if strided else x
        if case.offset:  # as far from zero as leaves a column half of its digits
            x += np.finfo(case.type).eps ** -np.random.default_rng(0).uniform(0.1, 0.5, case.m)
        weights = (1 + pool.numbers[-case.n :]).astype(case.type)
        self.problem = Problem(x, y, weights if case.weighted else None)

    def time_purelin(self) -> tuple[float, Any]:
        raise NotImplementedError

    def get_peers(self) -> Peers:
        raise NotImplementedError

    def digits(self, result: Any) -> float:
        raise NotImplementedError

    def run_as_script(self, peer: Callable[[Problem], Any]) -> Any:
        """The peer's work on the files that the command was given."""
        return peer(self.problem)

    def job(self, **fields: Any) -> native.Job:
        path = bytes(self.model_path)
        return native.Job(self.problem, threads=self.threads, path=path, **fields)

    def command(self, *arguments: object) -> float:
        return best_time(partial(run_process, harness.BUILD / "purelin", *arguments), self.budget)[
            0
        ]

    def run_all(self) -> tuple[Result, list[Result]]:
        n, m, k = self.problem.shape
        scratch_bytes = 8 * (2 * n * (m + k + 2) + 4 * min(n, m) ** 2 + 2 * m * k)
        harness.warm_memory(scratch_bytes)
        seconds, result = self.time_purelin()
        ours = Result("purelin", seconds, self.digits(result))
        peers: list[Result] = []
        scripted = self.case.interface == "command"
        for name, peer in self.get_peers().items():
            if name in FALLBACK_PEERS and any(other.as_accurate_as(ours) for other in peers):
                continue
            work = partial(self.run_as_script, peer) if scripted else partial(peer, self.problem)
            with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
                seconds, result = best_time(work, self.budget, scratch_bytes)
                seconds += measure_python_startup() if scripted else 0
                peers.append(Result(name, seconds, self.digits(result)))
        return ours, peers


class TrainingRunner(CaseRunner):
    def time_purelin(self) -> tuple[float, Any]:
        variants = {"c": self.time_c, "python": self.time_python, "command": self.time_command}
        seconds, solution = variants[self.case.interface]()
        self.method = solution.method
        return seconds, solution

    def time_c(self) -> tuple[float, Any]:
        operation, batch = self.case.operation, self.case.batch
        choice = native.RIDGE_CHOICES.get(operation, 0)
        job = self.job(
            stats=operation == "stats",
            ridge_choice=choice,
            grid=GRID if choice else None,
            batch=batch,
        )
        return job.time("add" if batch else "fit", self.budget)

    def time_python(self) -> tuple[float, Any]:
        operation, batch = self.case.operation, self.case.batch
        work = partial(contenders.add, batch=batch) if batch else partial(contenders.fit)
        if operation == "stats":
            work = partial(work, stats=True)
        elif operation in native.RIDGE_CHOICES:
            work = partial(work, ridge=operation, ridge_grid=GRID)
        seconds, model = best_time(partial(work, self.problem, threads=self.threads), self.budget)
        return seconds, get_solution(model)

    def time_command(self) -> tuple[float, Any]:
        case, x, options = self.case, self.problem.x, ["--threads", self.threads]
        if self.problem.row_weights is not None:
            x = np.column_stack([x, self.problem.row_weights])
            options += ["--row-weights", case.m + 1]
        np.save(self.directory / "x.npy", np.asfortranarray(x) if case.layout == "F" else x)
        np.save(self.directory / "y.npy", self.problem.y)
        if case.operation != "fit":
            options += ["--stats"] if case.operation == "stats" else ["--ridge", case.operation]
        files = self.directory / "x.npy", "--target-file", self.directory / "y.npy"
        seconds = self.command("fit", *files, "-o", self.model_path, *options)
        return seconds, get_solution(purelin.load(self.model_path))

    def run_as_script(self, peer: Callable[[Problem], Any]) -> Any:
        x, y = (np.asarray(np.load(self.directory / name, "r")) for name in ("x.npy", "y.npy"))
        solution = peer(Problem(x[:, :-1], y, x[:, -1]) if self.case.weighted else Problem(x, y))
        np.savez(self.directory / "peer.npz", solution.weights, solution.bias)
        return solution

    def get_peers(self) -> Peers:
        case, linear = self.case, sklearn.linear_model
        numpy_baselines.ones(case.n, self.problem.x.dtype)
        variants: dict[str, Callable[..., Any]] = {
            "fit": numpy_baselines.fit,
            "add": partial(numpy_baselines.add, batch=case.batch),
            "stats": numpy_baselines.stats,
        }
        baseline = variants.get(
            case.operation, partial(numpy_baselines.ridge, choice=case.operation, grid=GRID)
        )
        peers: Peers = {"NumPy": baseline}
        # oneDAL hands row weights to scikit-learn, and always forms the m by m matrix.
        if onedal and not case.weighted and not self.problem.wide:
            if case.operation == "fit":
                peers["oneDAL"] = partial(
                    fit_estimator, onedal.LinearRegression(n_jobs=self.threads)
                )
            elif case.batch > 1:
                peers["oneDAL"] = lambda problem: contenders.partial_fit_estimator(
                    onedal.IncrementalLinearRegression(n_jobs=self.threads), problem, case.batch
                )
        peers["NumPy centred"] = partial(baseline, centered=True)
        if case.operation == "fit":
            peers["scikit-learn"] = partial(fit_estimator, linear.LinearRegression())
        elif case.operation == "loo":
            peers["scikit-learn"] = partial(
                fit_estimator, linear.RidgeCV(GRID, alpha_per_target=True)
            )
        return peers

    @functools.cached_property
    def reference(self) -> Reference:
        return Reference(self.problem)

    def digits(self, result: Any) -> float:
        return self.reference.digits(result)


class ModelRunner(CaseRunner):
    """Starts from a model of the case's shape, trained on a few rows, and saved."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model = contenders.fit(Problem(self.problem.x[:10], self.problem.y[:10]))
        self.model.save(self.model_path)
        self.weights, self.bias = np.array(self.model.weights), np.array(self.model.bias)


class PredictionRunner(ModelRunner):
    def time_purelin(self) -> tuple[float, Any]:
        x = self.problem.x
        if self.case.interface == "python":
            return best_time(partial(self.model.predict, x, threads=self.threads), self.budget)
        if self.case.interface == "c":
            outputs = np.ones(self.problem.y.shape)
            job = self.job(outputs=outputs.ctypes.data)
            job.run("load")
            return job.time("predict", self.budget)[0], outputs
        input_path, output_path = self.directory / "x.npy", self.directory / "outputs.npy"
        np.save(input_path, x)
        arguments = self.model_path, input_path, "-o", output_path, "--threads", self.threads
        return self.command("predict", *arguments), np.load(output_path, "r")

    def run_as_script(self, peer: Callable[[Problem], Any]) -> Any:
        outputs = peer(replace(self.problem, x=np.asarray(np.load(self.directory / "x.npy", "r"))))
        write_durably(self.directory / "peer.npy", partial(np.save, arr=outputs))
        return outputs

    def get_peers(self) -> Peers:
        def layer(dtype: str) -> Callable[[Problem], np.ndarray]:
            weights, bias = self.weights.astype(dtype).T, self.bias.astype(dtype)
            # C writes to an array that its caller made, so there NumPy has one too.
            out = np.ones(self.problem.y.shape, dtype) if self.case.interface == "c" else None

            def predict(problem: Problem) -> np.ndarray:
                outputs = np.matmul(problem.x, weights, out)
                outputs += bias
                return outputs

            return predict

        return {f"NumPy {dtype}": layer(dtype) for dtype in sorted({self.case.type, "float64"})}

    def digits(self, result: Any) -> float:
        rows = np.linspace(0, self.case.n - 1, 10, dtype=int)
        exact = self.problem.x[rows].astype(np.longdouble) @ self.weights.T + self.bias
        return count_digits(abs(result[rows].reshape(exact.shape) - exact).max() / abs(exact).max())


def write_durably(path: Path, write: Callable[[Any], object]) -> None:
    """As purelin writes: to the disk under another name, which then replaces the file."""
    with open(f"{path}.part", "wb") as file:
        write(file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(file.name, path)


class StorageRunner(ModelRunner):
    """Saving and loading. Each contender's result is a function that gives the weights back."""

    def time_purelin(self) -> tuple[float, Any]:
        operation, path = self.case.operation, self.model_path
        if self.case.interface == "command":
            seconds = self.command("show", path)
        elif self.case.interface == "c":
            job = self.job()
            job.run("load")
            seconds, _ = job.time(operation, self.budget)
        else:
            work = self.model.save if operation == "save" else purelin.load
            seconds, _ = best_time(partial(work, path), self.budget)
        return seconds, lambda: {"weight": purelin.load(path).weights}

    def get_peers(self) -> Peers:
        tensors = {"weight": self.weights, "bias": self.bias}

        def peer(name: str, encode: Callable, decode: Callable) -> Callable[[Problem], Any]:
            path = self.directory / name

            def load() -> Any:
                return decode(path.read_bytes())

            def save(_: Problem) -> Any:
                write_durably(path, lambda file: file.write(encode(tensors)))
                return load

            save(self.problem)
            return save if self.case.operation == "save" else lambda _: load().copy

        return {
            "safetensors": peer("peer.safetensors", safetensors.numpy.save, safetensors.numpy.load),
            "pickle": peer("peer.pickle", pickle.dumps, pickle.loads),
        }

    def digits(self, result: Any) -> float:
        return count_digits(abs(result()["weight"] - self.weights).max())


@functools.cache
def get_machine_limits(size: float) -> tuple[Pool, dict[str, native.Limits]]:
    """This process's pool of numbers, and its limits on one thread and on all."""
    pool, limits = Pool(size), {}
    if onedal:  # its first fit starts its threads
        fit_estimator(onedal.LinearRegression(), pool.problem(pool.inputs(100, 5)))
    for name, threads in (("1", 1), ("all", harness.THREADS)):
        with threadpoolctl.threadpool_limits(threads, "blas"):
            limits[name] = native.Limits.measure(pool, threads, min(0.3, size / 1e9))
    harness.describe_machine(contenders.PACKAGES, native.about(), "PURELIN_KERNEL" in os.environ)
    print(f"Limits on one thread: {limits['1']}; on all: {limits['all']}\n", flush=True)
    return pool, limits


def measure(case: cases.Case, size: float, min_budget: float) -> dict[str, object]:
    pool, limits = get_machine_limits(size)
    limit = limits[case.threads].seconds(case.size, case.operations)
    runner_class = {"predict": PredictionRunner, "save": StorageRunner, "load": StorageRunner}.get(
        case.operation, TrainingRunner
    )
    with tempfile.TemporaryDirectory() as directory:
        runner = runner_class(case, pool, Path(directory), min(1, min_budget + 30 * limit))
        with threadpoolctl.threadpool_limits(runner.threads, "blas"):
            ours, peers = runner.run_all()
    return compare_results(runner.method, ours, peers, limit)


def compare_results(
    method: str, ours: Result, peers: list[Result], limit: float
) -> dict[str, object]:
    harness.wait_until_idle()  # the next case may be another process's
    peer = contenders.select_fastest_accurate(peers, ours)
    return {
        "method": method,
        "digits": ours.digits,
        "seconds": ours.seconds,
        "peer": peer.name,
        "peer digits": peer.digits,
        "speed-up": peer.seconds / ours.seconds,
        "over any peer": min(other.seconds for other in peers) / ours.seconds,
        "times the limit": ours.seconds / limit,
    }
