"""Correct digits on NIST's Statistical Reference Datasets for linear least squares.

The directory holds NAME.csv for each set, with the response first; certified.csv, with the columns
dataset, term, estimate and std_error; and summary.csv, with dataset, degree, intercept and
residual_sd. The peers are given the powers as columns of doubles, as their users would give them.
"""

import csv
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import contenders
import harness
import native
import numpy as np
import purelin
import sklearn.linear_model
import statsmodels.api
from harness import Table, at_least, at_most
from problems import Problem, count_digits

CERTIFIED_DIGITS = 15.0


@dataclass
class Dataset:
    name: str
    x: np.ndarray
    y: np.ndarray
    degree: int
    bias: bool
    estimates: np.ndarray  # the bias first, where there is one
    std_errors: np.ndarray
    residual_sd: float

    @property
    def powers(self) -> np.ndarray:
        return np.hstack([self.x**power for power in range(1, self.degree + 1)])

    @property
    def design(self) -> np.ndarray:
        return self.with_bias(np.ones((len(self.x), 1)), self.powers)

    def with_bias(self, bias: Any, weights: Any) -> np.ndarray:
        return np.hstack([bias, weights]) if self.bias else np.asarray(weights)


def read(directory: Path) -> list[Dataset]:
    certified, summary = (
        list(csv.DictReader((directory / name).read_text().splitlines()))
        for name in ("certified.csv", "summary.csv")
    )
    sets = []
    for row in summary:
        name, degree, bias = row["dataset"], int(row["degree"]), row["intercept"] == "1"
        table = np.loadtxt(directory / f"{name}.csv", delimiter=",", skiprows=1)
        terms = [[t["estimate"], t["std_error"]] for t in certified if t["dataset"] == name]
        estimates, errors = np.array(terms, float).T
        x, y, residual_sd = table[:, 1:], table[:, 0].copy(), float(row["residual_sd"])
        sets.append(Dataset(name, x, y, degree, bias, estimates, errors, residual_sd))
    return sets


def digits(values: Any, certified: Any) -> float:
    """In the worst value."""
    return min(CERTIFIED_DIGITS, count_digits(np.max(abs((values - certified) / certified))))


def fit_purelin(data: Dataset) -> np.ndarray:
    model = purelin.fit(data.x, data.y, poly=data.degree, bias=data.bias)
    return data.with_bias(model.bias, model.weights[0])


def fit_dposv(data: Dataset) -> np.ndarray:
    problem = Problem(np.ascontiguousarray(data.design), data.y[:, None])
    return native.Job(problem).time("bare", 0)[1].weights[0]


def fit_with_estimator(module: Any, data: Dataset) -> np.ndarray:
    fitted = module.LinearRegression(fit_intercept=data.bias).fit(data.powers, data.y)
    return data.with_bias(fitted.intercept_, fitted.coef_)


METHODS: dict[str, Callable[[Dataset], np.ndarray]] = {
    "purelin": fit_purelin,
    "bare DPOSV": fit_dposv,
    "NumPy solve": lambda d: np.linalg.solve(d.design.T @ d.design, d.design.T @ d.y),
    "NumPy lstsq": lambda d: np.linalg.lstsq(d.design, d.y)[0],
    "scikit-learn": partial(fit_with_estimator, sklearn.linear_model),
    "statsmodels": lambda d: statsmodels.api.OLS(d.y, d.design).fit().params,
    "statsmodels QR": lambda d: statsmodels.api.OLS(d.y, d.design).fit(method="qr").params,
}
if contenders.onedal:
    METHODS["oneDAL"] = partial(fit_with_estimator, contenders.onedal)


def weights_row(data: Dataset) -> dict[str, object]:
    found: dict[str, float] = {}
    for name, method in METHODS.items():
        try:
            found[name] = digits(method(data), data.estimates)
        except (RuntimeError, np.linalg.LinAlgError):
            found[name] = 0.0
    return {"set": data.name, **found, "target": at_least(found["purelin"], 13)}


def statistics_row(data: Dataset) -> dict[str, object]:
    report = purelin.fit(data.x, data.y, poly=data.degree, bias=data.bias, stats=True).report
    residual_sd = report["residual_sd"][0]
    if data.residual_sd == 0:
        relative_sd = float(residual_sd / np.linalg.norm(data.y))
        return {"set": data.name, "SD / |y|": relative_sd, "SD target": at_most(relative_sd, 1e-15)}
    errors = data.with_bias(report.get("bias_std_error"), report["std_errors"][0])
    error_digits, sd_digits = digits(errors, data.std_errors), digits(residual_sd, data.residual_sd)
    return {
        "set": data.name,
        "standard errors": error_digits,
        "target": at_least(error_digits, 7 if data.name == "Filip" else 10),
        "residual SD": sd_digits,
        "SD target": at_least(sd_digits, 10),
    }


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--data", type=Path, help="the directory of NIST's sets")
    options = parser.parse_args()
    if not options.data:
        print("Skipped: give the directory of NIST's sets with --data.")
        return
    harness.describe_machine([*contenders.PACKAGES, "statsmodels"], native.about())
    warnings.simplefilter("ignore")  # the peers' rank warnings
    sets = read(options.data)
    for name, title, make_row in (
        ("nist", "Correct digits in the worst weight; a failed solve has 0", weights_row),
        ("nist-statistics", "Correct digits in purelin's statistics", statistics_row),
    ):
        with Table(options.output, name, title) as table:
            for data in sets:
                table.add(make_row(data))


if __name__ == "__main__":
    main()
