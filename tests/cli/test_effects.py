"""--absorb and --effects, and the output of models with many levels or classes."""

import csv
import json

import numpy as np
import pytest
from pytest import approx


@pytest.fixture
def panel(table):
    """Writes data.csv, in which the unit determines `size`, and returns its columns."""
    random = np.random.default_rng(0)
    unit, year = random.integers(0, 30, 400), random.integers(2000, 2005, 400)
    x = random.normal(size=400) + unit / 10
    y = 2 * x + np.sin(unit) + year % 3 + random.normal(size=400)
    columns = {"unit": unit, "x": x, "size": unit % 7, "year": year, "y": y}
    table(**columns)
    return columns


def fit_with_dummies(panel):
    """The weight of x, and the fitted values."""
    dummies = [panel[name][:, None] == np.unique(panel[name]) for name in ("unit", "year")]
    design = np.column_stack([panel["x"], *dummies])
    weights = np.linalg.lstsq(design, panel["y"])[0]
    return weights[0], design @ weights


def read_csv(path, **options):
    with path.open(newline="") as file:
        return list(csv.reader(file, **options))


@pytest.mark.parametrize("options", ["-x x", "-x unit,x", "--ignore size"])
def test_absorbed_columns_are_inputs_however_they_are_listed(cli, panel, options):
    result = cli.json("fit", "data.csv", "-y", "y", "--absorb", "unit,year", *options.split())
    assert (result["inputs"], result["absorbed"]) == (["x"], ["unit", "year"])
    assert result["weights"] == [[approx(fit_with_dummies(panel)[0], rel=1e-10)]]


def test_effects_and_weights_give_the_fitted_values(cli, panel):
    arguments = ["data.csv", "-y", "y", "-x", "x", "--absorb", "unit,year"]
    result = cli.json("fit", *arguments, "--effects", "fit.csv", "-o", "model")
    header, *rows = read_csv(cli.directory / "fit.csv")
    assert header == ["column", "level", "effect_y"]
    effects = {(column, int(level)): float(effect) for column, level, effect in rows}
    fitted = result["bias"][0] + result["weights"][0][0] * panel["x"]
    for name in "unit", "year":
        fitted += [effects[name, level] for level in panel[name]]
    assert fitted == approx(fit_with_dummies(panel)[1])
    assert result["effects"] == [list(effects.values())]
    assert [level for _, level, _ in rows] == [*np.concatenate(result["absorbed_levels"])]

    process = cli("show", "model", "--effects", "-", "--json")
    assert process.stdout == (cli.directory / "fit.csv").read_text()
    assert json.loads(process.stderr) == result
    compared = cli.json("compare", *arguments)["solvers"][0]
    assert (compared["mse"], compared["digits"] > 10) == (approx(result["mse"][0]), True)


def test_each_output_has_its_effects_and_levels_are_escaped(cli, table):
    table(g=["=1+1", "=1+1", "b", "b"], x=[0, 1, 0, 1], u=[0, 1, 2, 3], v=[6, 7, 0, 1])
    process = cli("fit", "data.csv", "-y", "u,v", "--absorb", "g", "--effects", "e.tsv", "-o", "m")
    assert "prefixed an apostrophe to 1 cell" in process.stderr
    _, first, second = read_csv(cli.directory / "e.tsv", delimiter="\t")
    assert first[:2] == ["g", "'=1+1"]
    assert [*map(float, first[2:] + second[2:])] == approx([-1, 3, 1, -3])
    assert "\ng,=1+1," in cli("show", "m", "--effects", "-", "--verbatim").stdout


@pytest.mark.parametrize("options", [[], ["--stats"]])
def test_results_describe_the_effects(cli, panel, options):
    arguments = ["fit", "data.csv", "-y", "y", "--absorb", "unit,year", *options]
    within_r2 = f"{cli.json(*arguments, '--report', 'page.html')['within_r2'][0]:.6g}"
    for text in cli(*arguments).stdout, (cli.directory / "page.html").read_text():
        assert "Absorbed unit: 30 levels." in text
        assert "Absorbed year: 5 levels." in text
        assert f"within R² {within_r2}" in " ".join(text.split())
        assert "size not identified" in " ".join(text.replace("<td>", " ").split())


def test_summaries_keep_their_absorbed_columns(cli, panel):
    cli("summarize", "data.csv", "-y", "y", "--absorb", "unit,year", "-o", "sum")
    for options in [], ["--absorb", "unit,year"]:
        result = cli.json("fit", "sum", "-x", "x", *options)
        assert result["weights"] == [[approx(fit_with_dummies(panel)[0], rel=1e-10)]]
    assert cli.json("fit", "sum", "-x", "x", "--ignore", "year")["absorbed"] == ["unit"]
    message = cli.fails("fit", "sum", "--absorb", "unit", status=2)
    assert "'year' was summarized with --absorb" in message
    message = cli.fails("fit", "sum", "--absorb", "unit,year,size", status=2)
    assert "'size' was summarized without --absorb" in message


def test_a_target_with_delays_is_the_input_beside_absorbed_columns(cli, table):
    table(g=[0, 1] * 10, y=np.sin(np.arange(20) ** 2))
    result = cli.json("fit", "data.csv", "-y", "y", "--delays", 1, "--absorb", "g")
    assert result["inputs"] == ["y[t-1]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--absorb y", "'y' is in both --absorb and --target"),
        ("--absorb unit --ignore unit", "'unit' is in both --absorb and --ignore"),
        ("--absorb size --row-weights size", "'size' is in both --absorb and --row-weights"),
        ("--effects e.csv", "--effects needs a model that is fitted with --absorb"),
        ("--absorb unit --effects e.npy", "--effects cannot write .npy files"),
        ("--absorb unit --effects e.csv -o e.csv", "--output and --effects both name e.csv"),
    ],
)
def test_contradictory_options_are_rejected(cli, panel, options, message):
    assert message in cli.fails("fit", "data.csv", "-y", "y", *options.split(), status=2)


def test_wage_panel_matches_published_estimates(cli, data):
    options = "-y lwage -x expersq,union,married,educ --absorb nr,year --stats"
    result = cli.json("fit", data / "real" / "wagepan.csv", *options.split())
    assert result["weights"][0][1] == approx(0.0800018553492, rel=1e-10)
    assert result["std_errors"][0][1] == approx(0.019310306834, rel=1e-10)
    assert result["degrees_of_freedom"] == 3805
    assert result["within_r2"] == [approx(0.0215684148924, rel=1e-10)]
    assert result["identified"] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-y x --categorical g", "... 4959 more inputs"),
        ("-y x --absorb g", "Absorbed g: 5000 levels."),
        ("-y g --classify", "Training accuracy"),
    ],
)
def test_thousands_of_levels_give_short_results(cli, table, options, expected):
    table(g=np.arange(15_000) // 3, x=np.sin(np.arange(15_000)))
    process = cli("fit", "data.csv", *options.split(), "-o", "model", "--report", "page.html")
    assert expected in process.stdout
    assert len(process.stdout + process.stderr + cli("show", "model").stdout) < 15_000
    assert (cli.directory / "page.html").stat().st_size < 400_000


def test_a_report_on_a_long_pipe_with_levels_has_statistics(cli):
    rows = "".join(f"{'ab'[i % 2]},{i % 2 + i % 3},{' ' * 1000}\n" for i in range(6)) * 6000
    result = cli.json("fit", "-", "-y", "y", "-x", "g", "--report", "page", stdin="g,y,z\n" + rows)
    assert "could not be read again" in (cli.directory / "page").read_text()
    assert result["std_errors"] == [[approx(np.sqrt(4 * (2 / 3) / 35_998))]]


def test_eliminated_factor_under_a_ridge_reports_no_iterations(cli, table):
    rows = np.arange(2400)
    table(unit=rows % 1200, y=np.sin(rows))
    result = cli("fit", "data.csv", "-y", "y", "--categorical", "unit", "--ridge", 1)
    assert "rank unknown" in result.stdout and "iteration" not in result.stdout
