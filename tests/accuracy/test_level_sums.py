"""Factors that are summed by level, against least squares on explicit dummies."""

import numpy as np
import purelin
import pytest


def make_dummies(*factors):
    return np.column_stack([codes[:, None] == np.unique(codes)[1:] for codes in factors])


def solve_dense(design, y):
    """The weights of minimum norm, with a bias."""
    return np.linalg.lstsq(design - design.mean(axis=0), y - y.mean(), rcond=1e-10)[0]


def fit_once(columns, y, **options):
    """Through a summary, so that no second pass can correct the sums."""
    summary = purelin.Summary(**options)
    for rows in np.array_split(np.arange(len(y)), 3):
        summary.add({name: column[rows] for name, column in columns.items()}, y[rows])
    return summary.solve()


@pytest.mark.parametrize("fit", [purelin.fit, fit_once])
def test_many_factors_of_few_levels(fit, rng):
    factors = {f"f{j}": rng.integers(2 + j % 9, size=3001) for j in range(30)}
    y = rng.standard_normal(3001) + factors["f3"]
    model = fit(factors, y, categorical=list(factors))
    expected = solve_dense(make_dummies(*factors.values()), y)
    np.testing.assert_allclose(model.weights[0], expected, atol=1e-11)


@pytest.mark.parametrize("fit", [purelin.fit, fit_once])
@pytest.mark.parametrize("keyword", ["categorical", "absorb"])
@pytest.mark.parametrize(("x_exponent", "y_exponent"), [(500, 0), (-500, 0), (-600, -400)])
def test_extreme_scales(fit, keyword, x_exponent, y_exponent, rng):
    codes, (x, y) = rng.integers(7, size=200), rng.standard_normal((2, 200))
    columns = {"x": np.ldexp(x, x_exponent), "f": codes}
    model = fit(columns, np.ldexp(y, y_exponent), **{keyword: ["f"]})
    expected = solve_dense(np.c_[x, make_dummies(codes)], y)[0]
    assert np.ldexp(model.weights[0, 0], x_exponent - y_exponent) == pytest.approx(expected, 1e-11)


@pytest.mark.parametrize("absorb", [[], ["h"]])
def test_levels_with_nearly_all_the_rows(absorb, rng):
    f, g = (np.where(rng.random(2000) < 0.97, 1, rng.integers(4, size=2000)) for _ in range(2))
    h, (x, y) = rng.integers(9, size=2000), rng.standard_normal((2, 2000))
    model = purelin.fit({"x": x, "f": f, "g": g, "h": h}, y, categorical=list("fgh"), absorb=absorb)
    expected = solve_dense(np.c_[x, make_dummies(f, g, h)], y)
    np.testing.assert_allclose(model.weights[0, :7], expected[:7], atol=1e-11)


def test_nested_factors_on_many_rows_get_the_minimum_norm(rng):
    city, (x, noise) = rng.integers(40, size=30_000), rng.standard_normal((2, 30_000))
    state, y = city % 7, x + np.sin(city) + noise
    model = purelin.fit({"x": x, "city": city, "state": state}, y, categorical=["city", "state"])
    expected = solve_dense(np.c_[x, make_dummies(city, state)], y)
    np.testing.assert_allclose(model.weights[0], expected, atol=1e-11)
    assert model.report["rank"] == 40 and model.report["passes"] <= 2


def test_panel_with_small_factors(rng):
    """The firms are iterated on, and the years' and the regions' columns are dense."""
    person, year = np.divmod(np.arange(8000), 8)
    firm, region = rng.integers(400, size=8000), rng.integers(5, size=8000)
    x, y = rng.standard_normal((2, 8000)) + np.sin(firm) + year
    factors = {"person": person, "firm": firm, "year": year, "region": region}
    model = purelin.fit({"x": x} | factors, y, absorb=list(factors), stats=True)
    design = np.c_[np.ones(8000), x, make_dummies(*factors.values())]
    expected = np.linalg.solve(design.T @ design, design.T @ y)
    np.testing.assert_allclose(model.predict({"x": x} | factors), design @ expected, atol=1e-9)
    assert model.report["degrees_of_freedom"] == 8000 - design.shape[1]


def test_a_refit_selects_columns_of_a_summary(cli, rng):
    f, g, (x, z, y) = *rng.integers(5, size=(2, 300)), rng.standard_normal((3, 300))
    rows = zip(x, f, z, g, y, strict=True)
    text = "x,f,z,g,y\n" + "".join(f"{a},f{b},{c},g{d},{e}\n" for a, b, c, d, e in rows)
    cli("summarize", "-", "-y", "y", "-o", "all.sum", stdin=text)
    result = cli.json("fit", "all.sum", "--ignore", "x,f")
    expected = solve_dense(np.c_[z, make_dummies(g)], y)
    np.testing.assert_allclose(result["weights"][0], expected, atol=1e-12)
