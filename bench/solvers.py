"""The core recipe against the textbook's methods, as inputs, rows and outputs grow."""

import math
from pathlib import Path

import harness
import native
import numpy as np
from matplotlib.figure import Figure
from problems import Pool, Reference

# Each method's C function, and its operations beyond forming A and B, for m inputs and k outputs.
METHODS = {
    "Cramer, cofactors": ("cramer_cofactors", lambda m, k: (m * k + 1) * 30 * math.factorial(m)),
    "Cramer, elimination": ("cramer_elimination", lambda m, k: (m * k + 1) * m**3),
    "Gauss": ("gauss", lambda m, k: m**3 + 3 * m * m * k),
    "one solve a neuron": ("per_neuron", lambda m, k: k * m**3 // 30),
    "core recipe": ("fit", lambda m, k: 0),
}
LABELS = {"m": "inputs, m", "n": "rows, n", "k": "outputs, k"}

# For each size that grows: its values, and the two that stay fixed.
SERIES = {
    "m": ((2, 4, 6, 8, 9, 10, 16, 32, 64, 128, 256, 512, 1024), {"n": 4000, "k": 1}),
    "n": ((100, 1000, 10_000, 100_000, 300_000), {"m": 64, "k": 1}),
    "k": ((1, 4, 16, 64, 256), {"n": 2000, "m": 64}),
}
QUICK_SERIES = {
    "m": ((2, 6, 32), {"n": 200, "k": 1}),
    "n": ((50, 500), {"m": 5, "k": 1}),
    "k": ((1, 8), {"n": 200, "m": 5}),
}

# A few seconds of plain loops; a method is left out past this.
MAX_OPERATIONS = 10**10


def compare(pool: Pool, n: int, m: int, k: int, budget: float) -> list[dict[str, object]]:
    problem = pool.problem(pool.inputs(n, m), k, bias=False)
    reference = Reference(problem, np.longdouble)
    timed = {
        method: native.Job(problem, solver=b"cholesky").time(work, budget)
        for method, (work, operations) in METHODS.items()
        if operations(m, k) <= MAX_OPERATIONS
    }
    return [
        {"n": n, "m": m, "k": k, "method": method, "seconds": seconds}
        | {
            "times the core": seconds / timed["core recipe"][0],
            "digits": reference.digits(solution),
        }
        for method, (seconds, solution) in timed.items()
    ]


def plot(rows: list[dict[str, object]], series: dict, path: Path) -> None:
    figure = Figure(figsize=(10, 5.4), layout="constrained")
    panels = figure.subplots(2, 3, sharex="col", sharey="row", height_ratios=(3, 1))
    for (times, digits), (size, (_, fixed)) in zip(panels.T, series.items(), strict=True):
        for index, method in enumerate(METHODS):
            line = [row for row in rows if row["grows"] == size and row["method"] == method]
            style = {"color": f"C{4 - index}", "marker": "v^sDo"[index], "markersize": 4}
            sizes = [row[size] for row in line]
            times.loglog(sizes, [row["seconds"] for row in line], label=method, **style)
            digits.plot(sizes, [row["digits"] for row in line], **style)
        times.set_title(", ".join(f"{name} = {value}" for name, value in fixed.items()))
        digits.set(xlabel=LABELS[size], ylim=(10, 16.5))
        times.grid(alpha=0.3)
        digits.grid(alpha=0.3)
    panels[0, 0].set_ylabel("seconds")
    panels[1, 0].set_ylabel("correct digits")
    figure.legend(handles=panels[0, 0].lines, loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    harness.describe_machine(["numpy", "scipy"], native.about())
    series, size, budget = (QUICK_SERIES, 1e5, 0.002) if options.quick else (SERIES, 2e8, 0.1)
    pool = Pool(size)
    title = "Fits without a bias; digits against an answer refined in long doubles"
    with harness.Table(options.output, "solvers", title) as table:
        for grows, (values, fixed) in series.items():
            for value in values:
                for row in compare(pool, **fixed, **{grows: value}, budget=budget):
                    table.add({"grows": grows} | row)
    plot(table.rows, series, options.output / "solvers.png")


if __name__ == "__main__":
    main()
