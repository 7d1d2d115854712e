"""purelin's interfaces and its peers, on problems with factors, class labels or sparse rows.

A `prepare_` function converts the problem to its contender's own format, and returns the work to
time.
"""

import importlib.util
import multiprocessing
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import harness
import numpy as np
import polars as pl
import purelin
import purelin.sklearn
import scipy.linalg
import scipy.sparse as sp
import sklearn.datasets
import sklearn.linear_model
from sparse_problems import Fit, SparseProblem, encode_one_hot, write_files

Work = Callable[[], Fit]

INTERFACES = ("python", "estimator", "command")
PACKAGES = ("numpy", "scipy", "scikit-learn", "polars", "tabmat", "pyfixest", "numba")
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
# pyfixest's backends for the CPU that are not deprecated, and the package that each needs.
PYFIXEST_BACKENDS = {"within": "pyfixest", "rust": "pyfixest", "numba": "numba"}
# The rows of the fit that loads and compiles a peer's code.
WARM_UP_ROWS = 2000
# The largest array of class scores that a peer holds.
MAX_SCORE_ELEMENTS = 2**21


def is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def has_fixest() -> bool:
    command = [RSCRIPT, "-e", "library(fixest)"]
    return (
        bool(shutil.which(RSCRIPT)) and not subprocess.run(command, capture_output=True).returncode
    )


def make_model_fit(problem: SparseProblem, model: purelin.Model) -> Fit:
    if not problem.factors:
        weights = model.weights
        return Fit(
            weights, lambda rows: problem.x[rows, : weights.shape[1]] @ weights.T + model.bias
        )
    return Fit(model.weights, lambda rows: model.predict(problem.frame.iloc[rows]))


def time_purelin(
    problem: SparseProblem, interface: str, threads: int, budget: float, directory: Path
) -> tuple[float, Fit, str]:
    """The time, the fit and the solver's name. The command's files are left in `directory`."""
    y = problem.y.ravel() if problem.y.size == len(problem.y) else problem.y
    if interface == "estimator":
        estimator = make_estimator(purelin.sklearn, problem)
        work = partial(estimator.fit, problem.design, y, problem.row_weights)
        seconds, _ = harness.best_time(work, budget)
        fit = problem.make_fit(estimator.coef_, estimator.intercept_)
        return seconds, fit, estimator.model_.report["solver"]
    if interface == "python":
        options: dict[str, Any] = {"ridge": problem.ridge, "row_weights": problem.row_weights}
        options |= {"absorb": problem.factor_names} if problem.absorbed else {}
        options |= {"classify": True} if problem.has_labels else {}
        x = problem.frame if problem.factors else problem.x
        work = partial(purelin.fit, x, y, threads=threads, **options)
        seconds, model = harness.best_time(work, budget)
    else:
        path = directory / "model.safetensors"
        arguments = *write_files(problem, directory), "--threads", threads, "-o", path
        work = partial(harness.run_process, harness.BUILD / "purelin", "fit", *arguments)
        seconds, model = harness.best_time(work, budget)[0], purelin.load(path)
    return seconds, make_model_fit(problem, model), model.report["solver"]


def time_reader(directory: Path, budget: float) -> tuple[str, float]:
    """The name and time of the peers' reader for the file that `write_files` left."""
    if (path := directory / "rows.csv").exists():
        name, work = "polars", partial(pl.read_csv, path)
    elif (path := directory / "rows.svmlight").exists():
        name, work = "load_svmlight_file", partial(sklearn.datasets.load_svmlight_file, path)
    else:
        name, work = "numpy.load", partial(np.load, directory / "x.npy", "r")
    return name, harness.best_time(work, budget)[0]


def make_estimator(module: Any, problem: SparseProblem, **parameters: Any) -> Any:
    if problem.has_labels:
        return module.RidgeClassifier(problem.ridge, **parameters)
    if problem.ridge:
        return module.Ridge(problem.ridge, **parameters)
    return module.LinearRegression(**parameters)


def prepare_sklearn(problem: SparseProblem, tolerance: float | None = None) -> Work:
    """With a tolerance it works in doubles, and converting to them is part of the work."""
    parameters = {"tol": tolerance} if tolerance else {}
    estimator, x = make_estimator(sklearn.linear_model, problem, **parameters), problem.design

    def fit() -> Fit:
        inputs = x.astype(np.float64, copy=False) if tolerance else x
        estimator.fit(inputs, problem.y, problem.row_weights)
        return problem.make_fit(estimator.coef_, estimator.intercept_)

    return fit


def solve_semidefinite(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By Cholesky, or where that fails, with pivoting and a weight of 0 for dependent columns."""
    try:
        factor = scipy.linalg.cho_factor(a.T, check_finite=False)
        return scipy.linalg.cho_solve(factor, b, check_finite=False)
    except np.linalg.LinAlgError:
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(a, tol=1e-11 * a.diagonal().max())
        independent, solution = pivots[:rank] - 1, np.zeros(b.shape)
        solution[independent] = scipy.linalg.cho_solve(
            (factor[:rank, :rank], False), b[independent]
        )
        return solution


def to_dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else matrix


def scale_rows(matrix: Any, scales: np.ndarray | None) -> Any:
    if scales is None:
        return matrix
    return sp.diags_array(scales) @ matrix if sp.issparse(matrix) else scales[:, None] * matrix


def encode_targets(problem: SparseProblem) -> Any:
    """Labels become sparse indicators, so that X'Y is a sum by class."""
    if not problem.has_labels:
        return problem.y
    indicators = encode_one_hot(problem.y)
    return indicators[:, 1:] if indicators.shape[1] == 2 else indicators


def make_centered_fit(problem: SparseProblem, w: np.ndarray, x_mean: Any, y_mean: Any) -> Fit:
    """Maps the fit to indicators of 0 and 1 to that for -1 and 1."""
    bias = y_mean - x_mean @ w
    return problem.make_fit(*((2 * w.T, 2 * bias - 1) if problem.has_labels else (w.T, bias)))


def solve_normal_equations(
    problem: SparseProblem, gram: np.ndarray, x_sums: np.ndarray, correlate: Callable[[Any], Any]
) -> Fit:
    """Centres the sums, and solves. `correlate` multiplies by X'."""
    y, total = (
        scale_rows(encode_targets(problem), problem.row_weights),
        problem.effective_weights.sum(),
    )
    x_mean, y_mean = x_sums / total, np.ones(y.shape[0]) @ y / total
    gram -= np.outer(x_sums, x_mean)
    gram[np.diag_indices_from(gram)] += problem.ridge
    w = solve_semidefinite(gram, to_dense(correlate(y)) - np.outer(x_sums, y_mean))
    return make_centered_fit(problem, w, x_mean, y_mean)


def fit_products(problem: SparseProblem, x: Any) -> Fit:
    """X'X of a dense or sparse design in doubles, or X X' if that is smaller, and a solve."""
    x, weights = x.astype(np.float64, copy=False), problem.effective_weights
    roots = None if problem.row_weights is None else np.sqrt(weights)
    scaled, x_sums = scale_rows(x, roots), weights @ x
    if x.shape[1] <= x.shape[0]:
        gram = to_dense(scaled.T @ scaled)
        return solve_normal_equations(problem, gram, x_sums, lambda y: (y.T @ x).T)
    y, unit = to_dense(encode_targets(problem)), np.sqrt(weights / weights.sum())
    gram, y_mean = to_dense(scaled @ scaled.T), weights @ y / weights.sum()
    product = gram @ unit
    product -= unit * (unit @ product) / 2
    gram -= np.outer(unit, product) + np.outer(product, unit)  # centres the rows on both sides
    gram[np.diag_indices_from(gram)] += problem.ridge
    z = solve_semidefinite(gram, scale_rows(y - y_mean, roots))
    w = scaled.T @ (z - np.outer(unit, unit @ z))
    return make_centered_fit(problem, w, x_sums / weights.sum(), y_mean)


def prepare_numpy(problem: SparseProblem) -> Work:
    """Writing the zeros and the dummies is this method, so that is part of the work."""
    if not problem.factors:
        return lambda: fit_products(problem, to_dense(problem.x))
    frame = problem.frame

    def fit() -> Fit:
        columns = [np.asarray(frame[name])[:, None] for name in problem.input_names]
        for name, count in zip(problem.factor_names, problem.level_counts, strict=True):
            columns.append(np.asarray(frame[name])[:, None] == np.arange(1, count))
        return fit_products(problem, np.hstack(columns))

    return fit


def prepare_scipy(problem: SparseProblem) -> Work:
    """Sparse products and a Cholesky solve, after eliminating the first factor if there is one."""
    if not problem.factors:
        return partial(fit_products, problem, problem.x)
    first, m = encode_one_hot(problem.factors[0]).T.tocsr(), problem.x.shape[1]
    dummies = problem.design[:, m + first.shape[0] - 1 :]
    xy, k = np.hstack([problem.x, problem.y]), problem.y.shape[1]
    transposed = dummies.T.tocsr()

    def fit() -> Fit:
        numeric, levels = (scale_rows(part, problem.row_weights) for part in (xy, dummies))
        scales = (first @ problem.effective_weights) ** -0.5
        sums, counts = (scale_rows(first @ part, scales) for part in (numeric, levels))
        top = xy.T @ numeric - sums.T @ sums
        side = transposed @ numeric - counts.T @ sums
        if counts.nnz > 0.1 * np.prod(counts.shape):  # then the dense product is faster
            counts = counts.toarray()
        corner = (transposed @ levels).toarray() - to_dense(counts.T @ counts)
        gram = np.block([[top[:m, :m], side[:, :m].T], [side[:, :m], corner]])
        w = solve_semidefinite(gram, np.vstack([top[:m, m:], side[:, m:]]))
        effects = scale_rows(sums[:, -k:] - sums[:, :m] @ w[:m] - counts @ w[m:], scales)
        return problem.make_fit(np.vstack([w[:m], effects[1:] - effects[0], w[m:]]).T, effects[0])

    return fit


def prepare_tabmat(problem: SparseProblem) -> Work:
    """`sandwich`, `transpose_matvec` and a Cholesky solve."""
    import tabmat

    if problem.factors:
        parts = [tabmat.CategoricalMatrix(codes, drop_first=True) for codes in problem.factors]
        x = tabmat.SplitMatrix([tabmat.DenseMatrix(np.asfortranarray(problem.x)), *parts])
    else:
        x = tabmat.from_csc(sp.csc_matrix(problem.x, dtype=np.float64))
    weights = problem.effective_weights

    def correlate(y: Any) -> np.ndarray:
        return np.array([x.transpose_matvec(column.copy()) for column in to_dense(y).T]).T

    return lambda: solve_normal_equations(
        problem, x.sandwich(weights), x.transpose_matvec(weights), correlate
    )


def prepare_pyfixest(problem: SparseProblem, backend: str = "within") -> Work:
    """One output, at the default tolerance, with the cheapest standard errors and no effects."""
    import pyfixest

    demeaner = pyfixest.LsmrDemeaner if backend == "within" else pyfixest.MapDemeaner
    frame = problem.frame.assign(y=problem.y[:, 0])
    formula = f"y ~ {' + '.join(problem.input_names)} | {' + '.join(problem.factor_names)}"
    options = {"demeaner": demeaner(backend=backend), "vcov": "iid", "fixef_rm": "none"}
    options |= {"copy_data": False, "store_data": False, "lean": True}
    if problem.row_weights is not None:
        frame["weight"], options["weights"] = problem.row_weights, "weight"
    return lambda: Fit(pyfixest.feols(formula, frame, **options).coef().to_numpy()[None])


def prepare_scoring(problem: SparseProblem, work: Work) -> Work:
    """Adds a classifier's training accuracy, which purelin.fit and the command report."""

    def fit_and_score() -> Fit:
        fit = work()
        n, step = len(problem.y), max(MAX_SCORE_ELEMENTS // len(fit.weights), 1)
        for first in range(0, n, step):
            rows = slice(first, first + step)
            np.count_nonzero(fit.predict(rows).argmax(axis=1) == problem.y[rows])
        return fit

    return fit_and_score


def time_pyfixest(
    problem: SparseProblem, backend: str, budget: float, timeout: float
) -> tuple[float, Fit]:
    """In a child process, which can be killed at the timeout."""
    importlib.import_module("pyfixest")  # once, and not in every child
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def measure() -> None:
        try:
            rows = slice(WARM_UP_ROWS)
            factors = tuple(codes[rows] % 7 for codes in problem.factors)
            small = replace(problem, x=problem.x[rows], y=problem.y[rows], factors=factors)
            prepare_pyfixest(small, backend)()
            work = prepare_pyfixest(problem, backend)
            sender.send("ready")
            sender.send(harness.best_time(work, budget, 4 * problem.x.nbytes))
        except Exception as error:
            sender.send(RuntimeError(f"{type(error).__name__}: {error}"))

    child = multiprocessing.get_context("fork").Process(target=measure)
    child.start()
    sender.close()
    try:
        if (message := receiver.recv()) == "ready":
            if not receiver.poll(timeout + budget):
                raise TimeoutError
            message = receiver.recv()
        if isinstance(message, Exception):
            raise message
        return message
    finally:
        child.kill()
        child.join()


def time_fixest(problem: SparseProblem, budget: float, timeout: float) -> tuple[float, Fit]:
    """R loads the columns and warms up, prints "ready", and then runs its own clock."""
    with tempfile.NamedTemporaryFile() as file:
        for column in (problem.y, *problem.x.T, *problem.factors):
            file.write(column.tobytes())
        file.flush()
        sizes = *problem.x.shape, len(problem.factors), harness.THREADS, WARM_UP_ROWS, budget
        command = [RSCRIPT, Path(__file__).with_name("fixest.R"), file.name, *map(str, sizes)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                process.stdout.readline()
                if status := process.wait(timeout + budget):
                    raise RuntimeError(f"{RSCRIPT} exited with status {status}")
            except subprocess.TimeoutExpired:
                raise TimeoutError from None
            finally:
                process.kill()
            seconds, *weights = map(float, process.stdout.read().split())
    return seconds, Fit(np.array([weights]))
