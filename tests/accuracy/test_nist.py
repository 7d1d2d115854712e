"""NIST's linear least-squares reference sets, through the command with its default solver."""

import csv

import numpy as np
import pytest

DATASETS = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
DATASETS += [f"Wampler{number}" for number in range(1, 6)]


def read_rows(path, name):
    with path.open() as file:
        return [row for row in csv.DictReader(file) if row["dataset"] == name]


def assert_digits(actual, certified, digits):
    np.testing.assert_allclose(actual, np.array(certified, float), rtol=10.0**-digits, atol=0)


@pytest.fixture(params=DATASETS)
def reference(request, data):
    """A set's file, the options that choose its model, its certified terms and its summary."""
    name, directory = request.param, data / "nist"
    (summary,) = read_rows(directory / "summary.csv", name)
    options = ["-y", "y"]
    options += [] if name == "Longley" else ["--poly", summary["degree"]]
    options += [] if summary["intercept"] == "1" else ["--no-bias"]
    return directory / f"{name}.csv", options, read_rows(directory / "certified.csv", name), summary


def get_coefficients(report, summary, bias, weights):
    return (report[bias] if summary["intercept"] == "1" else []) + report[weights][0]


def test_every_weight_has_13_digits(cli, reference):
    path, options, certified, summary = reference
    report = cli.json("fit", path, *options)
    assert_digits(
        get_coefficients(report, summary, "bias", "weights"), [t["estimate"] for t in certified], 13
    )
    assert report["rank"] == len(report["inputs"])
    assert_digits(report["r2"], [summary["r_squared"]], 10)


def test_statistics_have_10_digits(cli, reference):
    path, options, certified, summary = reference
    report = cli.json("fit", path, *options, "--stats")
    assert_digits(
        get_coefficients(report, summary, "bias", "weights"), [t["estimate"] for t in certified], 13
    )
    if float(summary["residual_sd"]) == 0:
        y = np.loadtxt(path, delimiter=",", skiprows=1)[:, 0]
        assert report["residual_sd"][0] <= 1e-15 * np.linalg.norm(y)
        return
    errors = get_coefficients(report, summary, "bias_std_error", "std_errors")
    assert_digits(errors, [t["std_error"] for t in certified], 7 if path.stem == "Filip" else 10)
    assert_digits(report["residual_sd"], [summary["residual_sd"]], 10)
    assert_digits(report["f_statistic"], [summary["f_statistic"]], 10)
