"""Every statistic, against statsmodels, SciPy and mpmath."""

import mpmath
import numpy as np
import purelin
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

TABLE_KEYS = {
    "params": ("bias", "weights"),
    "bse": ("bias_std_error", "std_errors"),
    "tvalues": ("bias_t_value", "t_values"),
    "pvalues": ("bias_p_value", "p_values"),
}
FIT_STATISTICS = {
    "f_statistic": "fvalue",
    "f_p_value": "f_pvalue",
    "r2": "rsquared",
    "adjusted_r2": "rsquared_adj",
}


def make_problem(n, m, k=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, m)) + rng.normal(size=m)
    y = x @ rng.normal(size=(m, k)) * 3 / np.sqrt(n) + rng.normal(size=(n, k)) + 0.1
    return x, y, rng.uniform(0.2, 5, size=n)


def fit_statsmodels(x, y, row_weights=None, bias=True):
    design = np.c_[np.ones(len(x)), x] if bias else x
    weights = 1.0 if row_weights is None else row_weights
    return sm.WLS(y, design, weights, hasconst=bias).fit(method="qr")


def get_table_column(report, bias_key, key, output=0):
    """One column of the table, the bias first."""
    values = [report[bias_key][output], *report[key][output]]
    return np.array(values, float)


def assert_fit_statistics(report, expected, output=0):
    for key, name in FIT_STATISTICS.items():
        assert_allclose(report[key][output], getattr(expected, name), rtol=1e-8, err_msg=key)
    assert_allclose(report["residual_sd"][output], np.sqrt(expected.scale), rtol=1e-10)
    assert report["degrees_of_freedom"] == expected.df_resid


def assert_statistics(report, expected, output=0, bias=True):
    first = 0 if bias else 1
    for name, keys in TABLE_KEYS.items():
        actual = get_table_column(report, *keys, output)[first:]
        assert_allclose(actual, getattr(expected, name), rtol=1e-8, err_msg=name)
    intervals = get_table_column(report, "bias_interval", "intervals", output)[first:]
    assert_allclose(intervals, expected.conf_int(), rtol=1e-8)
    assert_fit_statistics(report, expected, output)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "m"), [(5, 3), (60, 1), (5000, 12)])
def test_the_table_matches_statsmodels(n, m, weighted, bias):
    x, y, row_weights = make_problem(n, m, k=2)
    row_weights = row_weights if weighted else None
    summary = purelin.Summary().add(x, y, row_weights)
    for model in (
        purelin.fit(x, y, row_weights=row_weights, bias=bias, stats=True),
        summary.solve(bias=bias, stats=True),
    ):
        for output in range(2):
            assert_statistics(
                model.report, fit_statsmodels(x, y[:, output], row_weights, bias), output, bias
            )
        assert bias or np.isnan(model.report["bias_std_error"]).all()


@pytest.mark.parametrize("solver", ["cholesky", "qr", "svd", "gauss", "cramer"])
def test_every_direct_solver_gives_the_table(solver):
    x, y, row_weights = make_problem(200, 4)
    model = purelin.fit(x, y, row_weights=row_weights, solver=solver, stats=True)
    assert_statistics(model.report, fit_statsmodels(x, y[:, 0], row_weights))


def test_command_with_levels_weights_and_missing_cells(cli, write):
    x, y, row_weights = make_problem(40, 1)
    groups = np.arange(40) % 3
    rows = zip(x[:, 0], groups, row_weights, y[:, 0], strict=True)
    lines = [f"{a},{'cab'[g]},{s},{t}\n" for a, g, s, t in rows]
    path = write("rows.csv", "".join(["x,g,s,y\n", "9,a,0,1e6\n", ",b,1,5\n", *lines]))
    report = cli.json("fit", path, "-y", "y", "--row-weights", "s", "--stats")
    assert report["inputs"] == ["x", "g=b", "g=c"]
    assert_statistics(
        report, fit_statsmodels(np.c_[x, groups == 2, groups == 0], y[:, 0], row_weights)
    )


@pytest.mark.parametrize("n", [30, 30_000])
@pytest.mark.parametrize("kind", ["sum", "all dummies", "constant"])
def test_only_aliased_columns_lack_statistics(kind, n):
    x, y, row_weights = make_problem(n, 4)
    x = np.round(x, 2)
    if kind == "all dummies":
        x[:, 2], x[:, 3] = np.arange(n) % 3 == 0, np.arange(n) % 3 == 1
    extra = {"sum": x[:, 2] + x[:, 3], "all dummies": 1 - x[:, 2] - x[:, 3], "constant": [7] * n}
    report = purelin.fit(np.c_[x, extra[kind]], y, row_weights=row_weights, stats=True).report
    expected = fit_statsmodels(x, y[:, 0], row_weights)
    defined = {"sum": [0, 1, 2], "all dummies": [1, 2], "constant": [0, 1, 2, 3, 4]}[kind]
    for name in ("bse", "tvalues", "pvalues"):
        actual = get_table_column(report, *TABLE_KEYS[name])
        assert_allclose(actual[defined], getattr(expected, name)[defined], rtol=1e-8)
        assert np.isnan(np.delete(actual, defined)).all()
    assert_fit_statistics(report, expected)


def test_offsets_and_scales_change_only_the_units():
    x, y, _ = make_problem(5000, 3)
    x = np.round(x * 1024)
    scales = 2.0 ** np.array([-60, 0, 60])
    report = purelin.fit((x + 2.0**40) * scales, y, stats=True).report
    expected = fit_statsmodels(x, y[:, 0])
    assert_allclose(report["std_errors"][0] * scales, expected.bse[1:], rtol=1e-10)
    assert_allclose(report["p_values"][0], expected.pvalues[1:], rtol=1e-8)


def compute_two_sided_p(t, degrees):
    with mpmath.workdps(40):
        square = mpmath.mpf(float(t)) ** 2
        return float(mpmath.betainc(degrees / 2, 0.5, 0, degrees / (degrees + square), True))


@pytest.mark.parametrize(("n", "noise"), [(3, 1e-12), (12, 1e-14), (40, 1e-7), (400, 0.2)])
def test_tiny_p_values_keep_their_digits(n, noise):
    x, errors, _ = make_problem(n, 1)
    report = purelin.fit(x, x + noise * errors, stats=True).report
    expected = compute_two_sided_p(report["t_values"][0][0], n - 2)
    assert 0 < expected < 1e-10
    assert_allclose([report["p_values"][0][0], report["f_p_value"][0]], expected, rtol=1e-9)


@pytest.mark.parametrize("doublings", [10, 25, 40])
def test_huge_degrees_of_freedom(doublings):
    """Merging a summary with its copy doubles the rows. Small weights keep t moderate."""
    x, noise, _ = make_problem(64, 4)
    noise = fit_statsmodels(x, noise[:, 0]).resid
    rows = 64 * 2**doublings
    summary = purelin.Summary().add(x, noise + x @ [0.01, 1, 3, 12] / np.sqrt(rows))
    for _ in range(doublings):
        summary.merge(purelin.Summary().merge(summary))
    report = summary.solve(stats=True).report
    degrees, t = rows - 5, report["t_values"][0]
    assert report["degrees_of_freedom"] == degrees
    assert_allclose(report["p_values"][0], 2 * scipy.stats.t.sf(abs(t), degrees), rtol=1e-8)
    half_widths = np.ptp(report["intervals"][0], axis=1) / 2
    critical = scipy.stats.t.isf(0.025, degrees)
    assert_allclose(half_widths, critical * report["std_errors"][0], rtol=1e-9)


@pytest.mark.parametrize("n", [2, 4])
def test_zero_degrees_of_freedom_give_nan(n):
    x, y, _ = make_problem(n, 3)
    report = purelin.fit(x, y, stats=True).report
    assert report["degrees_of_freedom"] == 0
    for key in ("std_errors", "p_values", "intervals", "residual_sd", "f_statistic", "adjusted_r2"):
        assert np.isnan(report[key]).all(), key


@pytest.mark.parametrize("ridge", [0.5, "gcv", "loo"])
def test_statistics_reject_a_ridge(ridge):
    x, y, _ = make_problem(20, 2)
    with pytest.raises(ValueError, match="statistics require a ridge penalty of 0"):
        purelin.fit(x, y, ridge=ridge, stats=True)
