"""Small problems whose answers follow from their construction, run through the command."""

import re

import numpy as np
import pytest
from pytest import approx

U, V = np.array([-1, -1, 1, 1]), np.array([-1, 1, -1, 1])
CUBIC = np.arange(-300, -199, 10)
YEAR, KM = np.array([2001, 2001, 2003, 2003]), np.array([1e5, 9e5, 1e5, 9e5])
NONLINEAR = {"x": [0, 1, 2], "y": [0, 0, 3]}

# name: columns, options, weights, bias, rank
CASES = {
    "timestamps": ({"x": 1.7e9 + np.arange(4), "y": [1, 3, 5, 7]}, "", [2], -3399999999, 1),
    "years": (
        {"year": YEAR, "km": KM, "y": 100 * YEAR - 0.05 * KM - 190000},
        "",
        [100, -0.05],
        -190000,
        2,
    ),
    "huge scale": ({"u": 1e150 * U, "v": V, "y": U + 2 * V + 3}, "", [1e-150, 2], 3, 2),
    "tiny scale": ({"u": 1e-150 * U, "v": V, "y": U + 2 * V + 3}, "", [1e150, 2], 3, 2),
    "cubic": (
        {"x": CUBIC, "y": (CUBIC + 250) ** 3 / 1000},
        "--poly 3",
        [187.5, 0.75, 0.001],
        15625,
        3,
    ),
    "all dummies": (
        {
            "a": [1, 1, 0, 0, 0, 0],
            "b": [0, 0, 1, 1, 0, 0],
            "c": [0, 0, 0, 0, 1, 1],
            "y": [1, 1, 2, 2, 6, 6],
        },
        "",
        [-2, -1, 3],
        3,
        2,
    ),
    "duplicate inputs": ({"a": [0, 1, 2], "b": [0, 1, 2], "y": [0, 1, 2]}, "", [0.5, 0.5], 0, 1),
    "constant": ({"a": [0, 1, 2], "b": [0.1] * 3, "y": [1, 3, 5]}, "", [2, 0], 1, 1),
    "wide": ({"a": [1, 0], "b": [0, 1], "c": [0, 0], "y": [1, 3]}, "", [-1, 1, 0], 2, 1),
    "weighted": ({**NONLINEAR, "s": [1, 1, 2]}, "--row-weights s", [18 / 11], -6 / 11, 1),
    "weighted ridge": ({**NONLINEAR, "s": [1, 1, 2]}, "--row-weights s --ridge 1", [6 / 5], 0, 1),
    "no bias": (NONLINEAR, "--no-bias", [1.2], 0, 1),
    "delays": (
        {"x": [1, 3, 1, 2, 1, 3, 3, 2], "y": ["", "", 5, 6.1, 4, 6, 6.9, 8]},
        "--delays 2,0-1",
        [177 / 185, 713 / 740, 767 / 740],
        73 / 740,
        3,
    ),
    "missing code": ({"x": [0, 1, -200, 2], "y": [1, 3, 9, 5]}, "--na -200", [2], 1, 1),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_known_answer(cli, table, case):
    columns, options, weights, bias, rank = case
    result = cli.json("fit", table(**columns), "-y", "y", *options.split())
    assert result["weights"] == [[approx(w, rel=1e-10, abs=0 if w else 1e-12) for w in weights]]
    assert result["bias"] == [approx(bias, rel=1e-10, abs=1e-12)]
    assert result["rank"] == rank


def test_integers_too_large_for_doubles_never_give_a_zero_weight(cli, table):
    path = table(x=[1_700_000_000_000_000_000 + i for i in range(4)], y=[1, 3, 5, 7])
    assert "'x'" in cli.fails("fit", path, "-y", "y").replace('"', "'")


def test_zero_weight_row_has_no_effect(cli, table):
    options = "-y", "y", "--row-weights", "s", "--stats"
    plain = cli.json("fit", table(**NONLINEAR, s=[1, 1, 2]), *options)
    padded = cli.json("fit", table(x=[5, 0, 1, 2], y=[1e6, 0, 0, 3], s=[0, 1, 1, 2]), *options)
    for key in "rows", "degrees_of_freedom", "weights", "std_errors":
        np.testing.assert_allclose(padded[key], plain[key], rtol=1e-13)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (["NA"] * 3, [1, 1, 1], "missing|empty"),
        ([0, 0, 3], [0, 0, 0], "weight"),
        ([0, 0, 3], [1, -1, 1], "line 3.*weight|weight.*line 3"),
    ],
)
def test_unusable_rows_are_rejected(cli, table, y, weights, message):
    path = table(x=[0, 1, 2], y=y, s=weights)
    assert re.search(message, cli.fails("fit", path, "-y", "y", "--row-weights", "s"))


def test_a_named_solver_fails_on_a_singular_system(cli, table):
    path = table(a=[0, 1, 2], b=[0, 1, 2], y=[0, 1, 2])
    for solver in "cholesky", "qr", "gauss", "cramer":
        assert cli("fit", path, "-y", "y", "--solver", solver, status=1).stdout == ""


@pytest.mark.parametrize(
    ("labels", "predicted"),
    [("nnny", "nnny"), ("nyyy", "nyyy"), ("nyyn", "nnnn")],
    ids=["and", "or", "xor"],
)
def test_logic_gates(cli, table, labels, predicted):
    path = table(u=U, v=V, gate=labels)
    cli("fit", path, "-y", "gate", "-o", "model")
    assert cli("predict", "model", path).stdout.split() == ["predicted_gate", *predicted]


@pytest.mark.parametrize(
    ("solver", "weights", "bias"), [("lms", [1.56, 1.52], 0.92), ("batch-lms", [4.9, 4.1], 2.3)]
)
def test_one_epoch_of_the_widrow_hoff_rule(cli, table, solver, weights, bias):
    path = table(a=[1, 2, 2, 3], b=[2, 1, 3, 1], t=[4, 5, 7, 7])
    result = cli.json("fit", path, "-y", "t", "--solver", solver, "--rate", 0.1, "--epochs", 1)
    assert [*result["weights"][0], *result["bias"]] == approx([*weights, bias], rel=1e-13)


def test_rule_reports_stop_reason(cli, table):
    path = table(a=[2, 1, -2, -1], b=[2, -2, 2, 1], t=[0, 1, 0, 1])
    fit = "fit", path, "-y", "t", "--solver", "batch-lms", "--rate", 0.01
    assert "at rate 0.01: reached the goal after 64 epochs" in cli(*fit, "--goal", 0.1).stdout
    assert "stopped after 5 epochs" in cli(*fit, "--epochs", 5).stdout
    assert "converged after" in cli(*fit).stdout


def test_divergence_error_suggests_stable_rate(cli, table):
    path = table(x=range(100), y=range(1, 200, 2))
    assert "3.0445e-06" in cli.fails(
        "fit", path, "-y", "y", "--solver", "batch-lms", "--rate", 0.01
    )
