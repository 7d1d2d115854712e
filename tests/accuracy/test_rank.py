"""The numerical rank keeps signal, and excludes rounding error and redundant powers."""

import mpmath
import numpy as np
import pandas as pd
import purelin
import pytest
from exact import ExactSolution
from numpy.testing import assert_allclose


def fit_summary(x, y, row_weights=None, poly=1, **options):
    return purelin.Summary(poly=poly).add(x, y, row_weights).solve(**options)


both_interfaces = pytest.mark.parametrize("fit", [purelin.fit, fit_summary])


@both_interfaces
@pytest.mark.parametrize(
    "x",
    [
        np.arange(1011, 1016).astype(np.float16),
        np.arange(2015, 2025).astype(np.float16),
        np.arange(2050, 2060, 2).astype(np.float16),
        np.arange(16_000_000, 16_000_005).astype(np.float32),
        17 * 10**17 + 256 * np.arange(5),
        1.7e18 + 256 * np.arange(5),
    ],
)
def test_a_column_near_the_resolution_of_its_type_keeps_its_slope(fit, x):
    report = fit(x, 2 * x.astype(float)).report
    assert_allclose([report["weights"][0, 0], report["r2"][0]], [2, 1], rtol=1e-10)


@both_interfaces
@pytest.mark.parametrize(
    ("x", "center", "degree"),
    [
        (np.arange(2000, 2025, dtype=np.float32), 2012, 3),
        (np.linspace(40.73, 40.77, 200, dtype=np.float32), 40.75, 2),
    ],
)
def test_rounded_powers_have_full_rank(fit, x, center, degree):
    report = fit(x, (x.astype(float) - center) ** degree, poly=degree).report
    assert report["rank"] == degree
    assert_allclose([report["weights"][0, -1], report["r2"][0]], 1, rtol=1e-8)


@both_interfaces
@pytest.mark.parametrize("heavy_count", [1, 2])
def test_dominant_row_weights_preserve_the_rank(fit, heavy_count):
    x = np.random.default_rng(0).uniform(1, 2, (50, 3)).astype(np.float32)
    row_weights = np.r_[[1e16] * heavy_count, np.ones(50 - heavy_count)]
    report = fit(x, x @ np.array([1.0, 2, 3]), row_weights=row_weights).report
    assert report["rank"] == 3
    assert_allclose(report["weights"], [[1, 2, 3]], rtol=1e-6)


def test_one_float32_row_does_not_raise_the_tolerance():
    times, last = 1.7e9 + 0.5 * np.arange(200), np.float32([1.7e9])
    summary = purelin.Summary().add(times, 2 * times).add(last, 2 * last.astype(float))
    assert_allclose(summary.solve().weights, [[2]], rtol=1e-10)


@both_interfaces
def test_exact_integers_in_float32_may_differ_by_one(fit):
    rng = np.random.default_rng(0)
    start, duration = rng.integers(8_000_000, 16_000_000, 100), rng.integers(2, size=100)
    report = fit(np.c_[start, start + duration].astype(np.float32), 3.0 * duration).report
    assert_allclose(report["weights"], [[-3, 3]], rtol=1e-6)


@both_interfaces
@pytest.mark.parametrize("degree", [1, 3])
def test_float32_celsius_and_kelvin_are_dependent(fit, degree):
    rng = np.random.default_rng(0)
    celsius = rng.uniform(-10, 35, 500)
    x = np.c_[celsius, celsius + 273.15].astype(np.float32)
    report = fit(x, celsius + rng.standard_normal(500), poly=degree).report
    assert report["rank"] == degree
    assert abs(report["weights"]).max() < 10


def test_a_time_printed_to_15_digits_depends_on_the_row_number(cli, data):
    result = cli.json("fit", data / "real/AirPassengers.csv", "-y", "value", "-x", "rownames,time")
    assert result["rank"] == 1 and "dependent" in result["notes"][0]
    assert result["mse"][0] == pytest.approx(2091.7994, abs=5e-5)
    assert abs(np.array(result["weights"])).max() < 10


@both_interfaces
def test_a_sum_that_differs_only_by_rounding_is_constant(fit):
    x = np.c_[np.arange(6.0), [0.1 + 0.2, 0.3] * 3]
    assert fit(x, [1, 4, 5, 8, 9, 12.0]).weights[0, 1] == 0


def test_square_of_a_binary_input_is_dropped(cli, data):
    path, columns = data / "real/wagepan.csv", ["exper", "union", "married"]
    result = cli.json("fit", path, "-y", "lwage", "-x", ",".join(columns), "--poly", 2, "--stats")
    table = pd.read_csv(path)
    x = np.c_[table["exper"], table["exper"] ** 2, table[columns[1:]], np.ones(len(table))]
    weights, loss = np.linalg.lstsq(x, table["lwage"])[:2]
    errors = np.sqrt(loss / (len(x) - 5) * np.linalg.inv(x.T @ x).diagonal())
    assert_allclose(result["weights"][0], [*weights[:3], 0, weights[3], 0], rtol=1e-10)
    assert result["std_errors"][0][2] == pytest.approx(errors[2], rel=1e-9)


@both_interfaces
@pytest.mark.parametrize("row_count", [30, 3000])
def test_three_distinct_values_support_two_powers(fit, row_count):
    x = np.resize([1.0, 2, 5], row_count)
    assert_allclose(fit(x, 1 + 2 * x + 3 * x**2, poly=4).weights, [[2, 3, 0, 0]], rtol=1e-10)


@pytest.mark.parametrize("repeats", [1, 25])
def test_minimum_norm_among_powers_of_a_timestamp(repeats):
    rows = [(1700172800, 8, 8), (1700259200, 5, 1), (1700432000, 7, 7), (1700518400, 2, 8)]
    x, y = np.tile(np.array(rows, float), (repeats, 1)), np.tile([1.0, 3, 0, 3], repeats)
    model = purelin.fit(x, y, poly=3)
    assert model.weights[0, 2] == pytest.approx(3.5331e-20, rel=1e-4)
    assert ExactSolution(x, y, poly=3).count_digits(model) >= 10
    assert model.report["mse"][0] == pytest.approx(model.score(x, y)["mse"][0], rel=1e-6, abs=0)
    assert_allclose(model.predict(x), y, atol=1e-6)


@pytest.mark.parametrize("ridge", [1e-6, 1e-12])
def test_a_tiny_ridge_on_equal_rows_of_many_inputs(ridge):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((5, 4097)), rng.standard_normal(5)
    x[1] = x[0]
    rows = mpmath.matrix(x.tolist())
    dual = mpmath.lu_solve(rows * rows.T + ridge * mpmath.eye(5), mpmath.matrix(y.tolist()))
    expected = np.array([float(weight) for weight in rows.T * dual])
    weights = purelin.fit(x, y, ridge=ridge, bias=False).weights[0]
    assert np.linalg.norm(weights - expected) <= 1e-10 * np.linalg.norm(expected)


def test_a_ridge_too_small_for_many_inputs_is_an_error():
    x = np.random.default_rng(0).standard_normal((5, 4097))
    x[1] = x[0]
    with pytest.raises(ValueError, match=r"ridge = 1e-40 is too small"):
        purelin.fit(x, np.arange(5.0), ridge=1e-40)


def test_minimum_norm_does_not_amplify_decimal_rounding():
    month = np.arange(144)
    time = np.array([float(f"{1949 + index / 12:.11f}") for index in month])
    y = 100 + month + 0.01 * month**2 + 40 * np.sin(month)
    expected = np.polynomial.Polynomial.fit(month[2:], y[2:], 3)(month[2:])
    report = purelin.fit(time[:, None], y, delays=[1, 2], poly=3).report
    assert report["mse"][0] <= np.mean((y[2:] - expected) ** 2) + 1e-4 * y.var()


@both_interfaces
def test_a_power_lost_to_rounding_is_not_reported_as_accurate(fit):
    year = np.tile(np.arange(1976.0, 1985), 100)
    y = (year - 1980) ** 5
    report = fit(year[:, None], y, poly=5).report
    assert report["digits"] == 0 or report["mse"][0] < 1e-4 * y.var()
