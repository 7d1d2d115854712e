"""The reference and the peers for factors, class labels and sparse rows agree with dense lstsq."""

import importlib
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

# Each case's operation, layout, rows, inputs, outputs or classes, and further fields.
CASES = [
    ("factors", "uniform", 300, 3, 2, {"levels": "20"}),
    ("factors", "skewed", 300, 3, 1, {"levels": "40x9x3"}),
    ("absorb", "sorted", 300, 1, 2, {"levels": "30x12"}),
    ("absorb", "nested", 300, 2, 1, {"levels": "30x7x2"}),
    ("classes", "skewed", 300, 5, 12, {"labels": True, "ridge": 1.0}),
    ("classes", "sorted", 300, 5, 2, {"labels": True, "ridge": 1.0}),
    ("sparse", "zipf", 60, 150, 3, {"nonzeros": 6, "ridge": 0.1}),
    ("sparse", "uniform", 60, 150, 3, {"nonzeros": 6, "ridge": 1.0, "labels": True}),
    ("sparse", "onehot", 300, 30, 1, {"nonzeros": 3, "ridge": 1.0}),
    ("sparse", "mixed", 300, 30, 4, {"nonzeros": 7, "ridge": 10.0, "labels": True}),
]


@pytest.fixture
def bench(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    for path in (root / "bench").glob("*.py"):  # some tests have helpers of the same names
        monkeypatch.delitem(sys.modules, path.stem, raising=False)
    names = "cases", "contenders", "problems"
    return SimpleNamespace(**{name: importlib.import_module(f"sparse_{name}") for name in names})


def draw_problem(bench, operation, layout, n, m, k, fields, weighted=False):
    arguments = (
        0,
        operation,
        "python",
        n,
        m,
        k,
        0,
        layout,
        "float64",
        weighted,
        False,
        "1",
        "native",
    )
    return bench.cases.draw_problem(bench.cases.SparseCase(*arguments, correlation=0.9, **fields))


def fit_dense(bench, problem):
    """By NumPy's lstsq, with every dummy and zero, and the penalty as further rows."""
    x, y = problem.x.toarray() if sp.issparse(problem.x) else problem.x, problem.y
    if y.ndim == 1:
        y = np.where(y[:, None] == (np.unique(y) if y.max() > 1 else 1), 1.0, -1.0)
    dummies = [codes[:, None] == np.unique(codes) for codes in problem.factors]
    design, m = np.column_stack([x, np.ones(len(x)), *dummies]), x.shape[1]
    roots = np.sqrt(problem.effective_weights)[:, None]
    weights = np.linalg.lstsq(
        np.vstack([roots * design, np.sqrt(problem.ridge) * np.eye(m, design.shape[1])]),
        np.vstack([roots * y, np.zeros((m, y.shape[1]))]),
    )[0]
    return bench.problems.Fit(weights[:m].T, lambda rows: design[rows] @ weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_the_reference_and_the_peers_agree_with_lstsq(bench, case, weighted):
    problem, peers = draw_problem(bench, *case, weighted), bench.contenders
    reference = bench.problems.Reference(problem)
    assert reference.count_digits(fit_dense(bench, problem)) > 12
    works = [peers.prepare_numpy(problem), peers.prepare_scipy(problem)]
    works.append(peers.prepare_sklearn(problem, 1e-14))
    if case[0] != "classes" and problem.x.shape[1] < 60 and peers.is_installed("tabmat"):
        works.append(peers.prepare_tabmat(problem))
    assert min(reference.count_digits(work()) for work in works) > 10


def test_the_reference_factors_a_poorly_connected_panel(bench, monkeypatch):
    monkeypatch.setattr(bench.problems, "MAX_SCHUR_ITERATIONS", 3)
    rng, rows = np.random.default_rng(0), np.arange(600)
    factors = [rows // 4, rows % 62, rows % 4]
    problem = bench.problems.draw_factor_problem(rng, rng.standard_normal((600, 2)), factors)
    assert bench.problems.Reference(problem).count_digits(fit_dense(bench, problem)) > 12


@pytest.mark.parametrize("case", [CASES[1], CASES[8]], ids=lambda case: case[0])
def test_the_reference_detects_errors_in_weights_and_in_predictions(bench, case):
    problem = draw_problem(bench, *case)
    reference, exact = bench.problems.Reference(problem), fit_dense(bench, problem)
    assert 6 <= reference.count_digits(replace(exact, weights=exact.weights * (1 + 1e-6))) < 7
    shifted = replace(exact, predict=lambda rows: exact.predict(rows) + 1e-4 * problem.y.std())
    assert reference.count_digits(shifted) == pytest.approx(4, abs=1e-6)


def test_the_files_hold_the_exact_values(bench, tmp_path):
    problem = draw_problem(bench, *CASES[1])
    frame = pd.read_csv(bench.problems.write_files(problem, tmp_path)[0])
    assert_array_equal(frame, np.column_stack([problem.x, *problem.factors, problem.y]))

    problem = draw_problem(bench, *CASES[9])
    x, y = load_svmlight_file(bench.problems.write_files(problem, tmp_path)[0], zero_based=False)
    assert_array_equal(x.toarray(), problem.x.toarray())
    assert_array_equal(y, problem.y)
