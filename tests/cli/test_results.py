"""What fit, show, score and compare print."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pytest import approx
from safetensors.numpy import load_file

HOUSES = "houses.csv", "-y", "price"


def get_row_cells(text, name):
    """The cells after a name in a printed table."""
    return re.search(rf"^{re.escape(name)}  +(.*)", text, re.MULTILINE)[1].split()


def get_row_numbers(text, name):
    return [float(cell) for cell in get_row_cells(text, name) if "*" not in cell]


@pytest.fixture
def ols(samples):
    frame = pd.get_dummies(pd.read_csv(samples / "houses.csv"), prefix_sep="=", drop_first=True)
    return sm.OLS(frame.pop("price"), frame.astype(float).assign(**{"(bias)": 1.0})).fit()


def test_the_table_of_weights(cli, ols):
    process = cli("fit", *HOUSES)
    for name, weight in ols.params.items():
        assert get_row_numbers(process.stdout, name) == approx([weight], rel=1e-5)
    assert get_row_numbers(process.stdout, "training MSE") == approx([ols.ssr / ols.nobs], rel=1e-5)
    assert get_row_numbers(process.stdout, "training R²") == approx([ols.rsquared], rel=1e-5)
    assert process.stderr == ""


def test_the_table_of_statistics(cli, ols):
    text = cli("fit", *HOUSES, "--stats").stdout
    expected = pd.concat([ols.params, ols.bse, ols.tvalues, ols.pvalues, ols.conf_int()], axis=1)
    for name, row in expected.iterrows():
        assert get_row_numbers(text, name) == approx(list(row), rel=5e-3, abs=0)
    assert f"Residual SD {np.sqrt(ols.scale):.6g} on 74 degrees" in text
    assert f"adjusted {ols.rsquared_adj:.6g}" in text
    assert f"F {ols.fvalue:.6g} on 5 and 74 degrees of freedom, p value {ols.f_pvalue:.3g}" in text


def test_json_round_trips_and_show_matches_fit(cli, samples):
    result = cli.json("fit", *HOUSES, "--stats", "-o", "model")
    tensors = load_file(samples / "model")
    assert result["weights"] == tensors["weight"].tolist()
    assert result["bias"] == tensors["bias"].tolist()
    assert np.shape(result["intervals"]) == (1, 5, 2)
    assert type(result["rows"]) is int
    assert cli.json("show", "model") == result
    displayed = cli("show", "model").stdout
    assert "Levels of district: centre, harbour, suburb" in displayed
    assert displayed.endswith(cli("fit", *HOUSES, "--stats").stdout)


def test_dependent_columns_are_named_and_their_statistics_undefined(cli, table):
    path = table(left=[0, 1, 2, 5], right=[0, 1, 2, 5], y=[0, 1, 3, 4])
    assert cli.json("fit", path, "-y", "y", "--stats")["std_errors"] == [[None, None]]
    process = cli("fit", path, "-y", "y", "--stats")
    assert get_row_cells(process.stdout, "left")[1:] == ["NA"] * 5
    assert re.search("note: .*left.*right", process.stderr)


def test_r2_without_a_bias_is_labelled(cli, table):
    text = cli("fit", table(x=[0, 1, 2], y=[0, 0, 3]), "-y", "y", "--no-bias").stdout
    assert get_row_numbers(text, "training uncentred R²") == [0.8]
    assert "(bias)" not in text


def test_the_ridge_chosen_is_printed(cli, samples):
    result = cli.json("fit", *HOUSES, "--ridge", "loo")
    text = cli("fit", *HOUSES, "--ridge", "loo").stdout
    assert get_row_numbers(text, "ridge chosen") == approx(result["ridge"], rel=1e-5)
    best = min(result["ridge_scores"][0])
    assert get_row_numbers(text, "cross-validated MSE") == approx([best], rel=1e-5)


def test_dropped_rows_are_counted_by_column(cli, table):
    path = table(a=[1, "", "", 4, 5, 6, 7, 9], b=[2, 1, 4, "NA", 1, 7, 3, 3], y=range(8))
    process = cli("fit", path, "-y", "y")
    assert "5 rows (3 dropped)" in process.stdout
    assert "dropped 3 rows for missing cells: 2 in a, 1 in b" in process.stderr
    assert "line 3" in cli.fails("fit", path, "-y", "y", "--missing", "error")


def test_a_wide_model_is_abridged(cli, tmp_path):
    np.save(tmp_path / "wide.npy", np.random.default_rng(0).normal(size=(400, 320)))
    text = cli("fit", "wide.npy", "-y", "301-320").stdout
    assert len(text.splitlines()) < 55
    assert max(map(len, text.splitlines())) < 120
    assert "260 more inputs" in text
    assert (
        len(get_row_cells(cli("fit", "wide.npy", "-y", "301-320", "--full").stdout, "c300")) == 20
    )


def test_names_are_escaped_and_aligned(cli, write):
    names = ["größe", "面積", 'a "b"\\', "wipe\x1b[2J"]
    rows = np.random.default_rng(0).normal(size=(9, 5))
    header = 'größe,面積,"a ""b""\\",wipe\x1b[2J,y\n'
    write("data.csv", header + "".join(",".join(map(str, row)) + "\n" for row in rows))
    assert cli.json("fit", "data.csv", "-y", "y")["inputs"] == names
    text = cli("fit", "data.csv", "-y", "y").stdout
    assert "\x1b" not in text + cli.fails("fit", "data.csv", status=2)
    lines = {line[:2]: line for line in text.splitlines()}
    assert lines["gr"].index(".") == lines["面積"].index(".") + 2  # two double-width letters


def test_score(cli, model, table):
    path = table("new.csv", b=[0, 1, 2, ""], y=[1, 10, 23, 0], a=[0, 0, 1, 1])
    result = cli.json("score", model, path)
    assert (result["rows"], result["dropped_rows"]) == (3, 1)
    assert result["mse"] == approx([5 / 3])
    assert result["r2"] == approx([1 - 5 / 3 / np.var([1, 10, 23])])
    assert get_row_numbers(cli("score", model, path).stdout, "y")[0] == approx(5 / 3, rel=1e-5)


def test_a_classifier_reports_its_confusion(cli, samples):
    frame = pd.read_csv(samples / "houses.csv")
    x = sm.add_constant(frame[["area", "rooms"]]).to_numpy()
    targets = pd.get_dummies(frame["district"])
    outputs = x @ np.linalg.lstsq(x, 2.0 * targets.to_numpy() - 1)[0]
    confusion = targets.to_numpy(int).T @ np.eye(3, dtype=int)[outputs.argmax(axis=1)]

    fitted = cli("fit", "houses.csv", "-y", "district", "-x", "area,rooms", "-o", "model").stdout
    for text in fitted, cli("score", "model", "houses.csv").stdout:
        assert [get_row_numbers(text, name) for name in targets] == confusion.tolist()
        assert f"ccuracy {100 * confusion.trace() / 80:g}%" in text
    assert cli.json("score", "model", "houses.csv")["accuracy"] == confusion.trace() / 80


@pytest.mark.parametrize(
    ("values", "from_target_file", "has_note"),
    [
        ([0, 1], False, True),
        ([-1, 1], False, True),
        ([3, 5, 8], True, True),
        ([3, 4, 5, 6], False, False),
        ([0, 1, 0.5], True, False),
        (range(60), True, False),
    ],
)
def test_label_like_target_gets_a_note(cli, table, values, from_target_file, has_note):
    x, y = {"x": range(300)}, {"y": np.resize(values, 300)}
    if from_target_file:
        arguments = table(**x), "--target-file", table("y.csv", **y)
    else:
        arguments = table(**x, **y), "-y", "y"
    assert ("--classify" in cli("fit", *arguments).stderr) == has_note
    if has_note:
        assert cli("fit", *arguments, "--classify").stderr == ""


def run_compare(cli, *arguments, **options):
    return {row["solver"]: row for row in cli.json("compare", *arguments, **options)["solvers"]}


def test_compare_runs_every_solver(cli, ols, samples):
    listing = cli("fit", "--help").stdout.split("Solvers:\n")[1].split("\n\n")[0]
    rows = run_compare(cli, "-", "-y", "price", stdin=(samples / "houses.csv").read_text())
    assert list(rows) == [line.split()[0] for line in listing.splitlines()]
    for name in "auto", "cholesky", "qr", "svd", "gauss", "cramer":
        assert rows[name]["mse"] == approx(ols.ssr / ols.nobs, rel=1e-10)
        assert rows[name]["digits"] > 12
        assert rows[name]["seconds"] > 0


def test_compare_digits_match_true_error(cli, table):
    x = np.arange(20.0, 41.0)
    powers = x[:, None] ** np.arange(1, 5)
    arguments = table(x=x, y=powers.sum(axis=1)), "-y", "y", "--poly", 4
    weights = np.array(cli.json("fit", *arguments, "--solver", "cholesky")["weights"][0])
    input_sd = powers.std(axis=0)
    error = np.linalg.norm(input_sd * (weights - 1)) / powers.sum(axis=1).std()
    rows = run_compare(cli, *arguments)
    assert rows["cholesky"]["digits"] == approx(-np.log10(error), abs=0.1)
    assert rows["cholesky"]["digits"] < 12 < rows["auto"]["digits"]


def test_compare_reports_solver_errors(cli, table):
    path = table(a=[0, 1, 2, 5], b=[0, 1, 2, 5], y=[0, 1, 3, 4])
    rows = run_compare(cli, path, "-y", "y")
    assert rows["svd"]["digits"] > 12
    assert rows["cramer"]["digits"] is None
    assert rows["cramer"]["error"] in cli("compare", path, "-y", "y").stdout


def test_compare_resets_delays_between_files(cli, table):
    random = np.random.default_rng(1)
    paths = [table(f"{i}.csv", y=random.normal(10 * i, size=30), s=range(30)) for i in range(2)]
    arguments = *paths, "-y", "y", "-x", "y", "--delays", "1,3", "--row-weights", "s"
    assert [run_compare(cli, *arguments)["qr"]["mse"]] == approx(cli.json("fit", *arguments)["mse"])


def test_compare_and_fit_reject_inexact_integers(cli, tmp_path):
    np.save(tmp_path / "data.npy", np.array([[2**60 + i, 2 * i] for i in range(4)]))
    for command in "fit", "compare":
        assert "c1" in cli.fails(command, "data.npy", "-y", 2)


def test_compare_handles_levels_in_later_chunks(cli, table):
    group = ["m"] * 200_000 + ["z", "a"] * 50
    y = [i % 3 + ord(level) for i, level in enumerate(group)]
    arguments = table(group=group, y=y), "-y", "y"
    rows = run_compare(cli, *arguments, "--epochs", 1)
    assert [rows["auto"]["mse"]] == approx(cli.json("fit", *arguments)["mse"])
