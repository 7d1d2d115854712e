"""The cost of choosing a ridge penalty, and of a fit with far more inputs than rows."""

import argparse
from collections.abc import Callable
from functools import partial

import contenders
import harness
import native
import numpy as np
import numpy_baselines
import purelin.sklearn
import sklearn.linear_model
from contenders import fit_estimator, get_solution
from harness import Table, at_least, at_most, best_time
from problems import Pool, Problem, Reference, Solution, layer

GRID = np.logspace(0, 6, 30)


def choice(pool: Pool, n: int, m: int, k: int, options: argparse.Namespace, budget: float) -> None:
    # Signals of many strengths, so that the outputs want different penalties, inside the grid.
    x, strengths = pool.inputs(n, m), np.logspace(-1.5, 0.5, k)
    noise = np.random.default_rng(0).random((n, k))
    problem = Problem(x, x @ layer(m, k).T * strengths + noise)
    search = {"alphas": GRID, "alpha_per_target": True}
    fit = partial(contenders.fit, problem)
    one, _ = best_time(fit, budget)
    gcv, _ = best_time(partial(fit, ridge="gcv", ridge_grid=GRID), budget)
    loo, ours = best_time(
        partial(fit_estimator, purelin.sklearn.RidgeCV(**search), problem), 2 * budget
    )
    peer_fit = partial(fit_estimator, sklearn.linear_model.RidgeCV(**search), problem)
    peer, peer_result = best_time(peer_fit, budget, scratch_bytes=4 * x.nbytes)
    same = int(np.count_nonzero(ours.ridge == peer_result.ridge))
    title = (
        f"Choosing among {len(GRID)} penalties on {n} by {m}, for each of {k} outputs; "
        f"{len(np.unique(ours.ridge))} different ones win"
    )
    with Table(options.output, "ridge", title) as table:
        for measure, value, target in (
            ("one fit, seconds", one, ""),
            ("GCV, seconds", gcv, ""),
            ("GCV over one fit", gcv / one, at_most(gcv / one, 1.3)),
            ("leave-one-out, seconds", loo, ""),
            ("scikit-learn's RidgeCV, seconds", peer, ""),
            ("speed-up", peer / loo, at_least(peer / loo, 10)),
            ("outputs with the same choice", same, at_least(same, k)),
        ):
            table.add({"measure": measure, "value": value, "target": target})


def wide(pool: Pool, n: int, m: int, options: argparse.Namespace, budget: float) -> None:
    problem = pool.problem(pool.inputs(n, m))
    reference = Reference(problem)
    ours = {
        "purelin": {},
        "purelin, GCV": {"ridge": "gcv", "ridge_grid": GRID},
        "purelin, leave-one-out": {"ridge": "loo", "ridge_grid": GRID},
    }
    peers: dict[str, Callable[[Problem], Solution]] = {
        "NumPy, X X' and a solve": numpy_baselines.fit,
        "LinearRegression": partial(fit_estimator, sklearn.linear_model.LinearRegression()),
        "RidgeCV": partial(fit_estimator, sklearn.linear_model.RidgeCV(GRID)),
    }
    with Table(options.output, "ridge-wide", f"{n} rows of {m} inputs") as table:
        for name, keywords in ours.items():
            seconds, model = best_time(partial(contenders.fit, problem, **keywords), budget)
            digits = reference.digits(get_solution(model))
            table.add({"contender": name, "seconds": seconds, "digits": digits})
        for name, peer in peers.items():
            seconds, solution = best_time(partial(peer, problem), budget)
            table.add({"contender": name, "seconds": seconds, "digits": reference.digits(solution)})


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.describe_machine(contenders.PACKAGES[:3], native.about())
    tall, short, budget = (200_000, 256, 16), (200, 50_000), 1.0
    if options.quick:
        tall, short, budget = (2000, 16, 4), (20, 500), 0.002
    pool = Pool(8 * tall[0] * tall[1])
    choice(pool, *tall, options, budget)
    wide(pool, *short, options, budget)


if __name__ == "__main__":
    main()
