"""What purelin is compared with is right: the textbook's solvers, the peers and the reference."""

import importlib
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, RidgeCV

METHODS = ("cramer_cofactors", "cramer_elimination", "gauss", "per_neuron", "bare")


@pytest.fixture
def bench(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")
    names = "numpy_baselines", "contenders", "native", "problems"
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})


def rows(n, m, k):
    """Inputs of unequal scales, so that elimination has to swap rows."""
    rng = np.random.default_rng([n, m, k])
    x = (1 + rng.standard_normal((n, m))) * np.geomspace(1, 10, m)
    return x, x @ rng.standard_normal((m, k)) / 10 + rng.standard_normal((n, k))


def exact_weights(x, y):
    with mpmath.workdps(50):
        x, y = mpmath.matrix(x), mpmath.matrix(y)
        return np.array(((x.T * x) ** -1 * (x.T * y)).T.tolist(), float)


def solve(bench, method, x, y):
    job = bench.native.Job(bench.problems.Problem(x, y, bias=False))
    job.run(method)
    return job.result.weights


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("m", "k"), [(1, 1), (2, 1), (5, 3), (6, 2)])
def test_methods_agree_with_fifty_digit_arithmetic(bench, method, m, k):
    x, y = rows(30, m, k)
    assert_allclose(solve(bench, method, x, y), exact_weights(x, y), rtol=1e-10)


@pytest.mark.parametrize("k", [1, 3])
def test_the_bare_calls_take_columns(bench, k):
    x, y = rows(30, 4, k)
    assert_allclose(solve(bench, "bare", np.asfortranarray(x), y), exact_weights(x, y), rtol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_methods_refuse_a_singular_system(bench, method):
    with pytest.raises(RuntimeError, match="singular|not positive definite"):
        solve(bench, method, np.ones((4, 2)), np.ones((4, 1)))


def test_the_read_limit_reads_every_number(bench):
    x, total = np.arange(1003.0)[:, None], np.zeros(1)
    bench.native.Job(bench.problems.Problem(x, x), threads=3, outputs=total.ctypes.data).run("read")
    assert total[0] == 1002 * 1003 / 2


def test_the_reference_counts_digits(bench):
    x, y = rows(30, 4, 2)
    reference = bench.problems.Reference(bench.problems.Problem(x, y, bias=False), np.longdouble)
    exact = exact_weights(x, y)
    assert reference.digits(bench.problems.Solution(exact, np.zeros(2))) > 15
    assert 6 <= reference.digits(bench.problems.Solution(exact * (1 + 1e-6), np.zeros(2))) < 7
    assert reference.digits(bench.problems.Solution(exact * np.nan, np.zeros(2))) == 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(60, 8, 3), (12, 30, 3)])
def test_the_numpy_peers_and_the_reference_agree_with_scikit_learn(bench, shape, weighted):
    weights = np.linspace(0.5, 2, shape[0]) if weighted else None
    problem, grid = bench.problems.Problem(*rows(*shape), weights), np.logspace(-1, 4, 12)
    reference, peers = bench.problems.Reference(problem), bench.numpy_baselines
    unpenalized = bench.contenders.fit_estimator(LinearRegression(), problem)
    chosen = bench.contenders.fit_estimator(RidgeCV(grid, alpha_per_target=True), problem)
    answers = [unpenalized, chosen]
    for centered in (False, True):
        answers += [peers.fit(problem, centered), peers.ridge(problem, "gcv", grid, centered)]
        if not problem.wide:
            answers += [peers.add(problem, 7, centered), peers.stats(problem, centered)]
    assert min(map(reference.digits, answers)) > 11
    assert_allclose(peers.ridge(problem, "loo", grid).ridge, chosen.ridge)
