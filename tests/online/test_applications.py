"""The learning rules in use: real files, classes, and delays."""

import numpy as np
import purelin
import pytest
from numpy.testing import assert_allclose

REAL_FILES = {
    "winequality-red.csv": "-y quality",
    "penguins.csv": "-y body_mass_g",
    "auto-mpg.data": "-y 1 --ignore 9",
    "ENB2012_data.csv": "-y Y1,Y2",
    "airfoil_self_noise.dat": "-y 6 --poly 3",
    "iris.data": "-y 5",
    "insurance.csv": "-y charges",
    "mtcars.csv": "-y mpg --no-bias",
    "hour.csv": "-y cnt --ignore dteday,casual,registered --categorical hr",
    "monthly-sunspots.csv": "-y 2 -x 2 --delays 1-12",
}


@pytest.mark.parametrize("name", REAL_FILES)
def test_with_no_rate_real_files_reach_the_direct_mse(cli, data, name):
    path, arguments = data / "real" / name, REAL_FILES[name].split()
    direct = cli.json("fit", path, *arguments)
    assert "epochs" not in direct
    for rule in ("lms", "batch-lms", "rls"):
        result = cli.json("fit", path, *arguments, "--solver", rule, "-o", "model")
        assert (result["solver"], result["stopped"]) == (rule, "converged")
        assert len(result["mse_by_epoch"]) == result["epochs"]
        assert_allclose(result["mse"], direct["mse"], rtol=2e-4)
        if "classes" in direct:
            assert abs(result["accuracy"] - direct["accuracy"]) <= 0.02
        else:
            assert_allclose(cli.json("score", "model", path)["mse"], result["mse"], rtol=1e-6)


def test_wine_weights_are_in_the_users_units(data):
    table = np.loadtxt(data / "real" / "winequality-red.csv", delimiter=";", skiprows=1)
    x, y = table[:, :-1], table[:, -1]
    min_mse = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[1][0] / len(x)
    model = purelin.fit(x, y, solver="lms")
    assert np.mean((x @ model.weights[0] + model.bias[0] - y) ** 2) <= 1.01 * min_mse


def test_iris_has_one_neuron_per_class(cli, data):
    path = data / "real" / "iris.data"
    x = np.loadtxt(path, delimiter=",", usecols=range(4))
    signs = 2 * np.repeat(np.eye(3), 50, axis=0) - 1
    expected = np.linalg.lstsq(np.c_[x, np.ones(150)], signs)[0]
    for solver in ("auto", "rls"):
        result = cli.json("fit", path, "-y", "5", "--solver", solver)
        assert_allclose(result["weights"], expected[:4].T, atol=1e-9)
        assert result["confusion"] == [[50, 0, 0], [0, 34, 16], [0, 7, 43]]


@pytest.mark.parametrize("solver", ["auto", "lms", "batch-lms", "nlms", "rls"])
@pytest.mark.parametrize("labels", ["nnny", "nyyy"], ids=["and", "or"])
def test_a_line_separates_and_and_or(solver, labels):
    x = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
    model = purelin.fit(x, np.array(list(labels)), solver=solver)
    assert "".join(model.predict(x)) == labels
    assert model.report["accuracy"] == 1


@pytest.mark.parametrize("solver", ["auto", "batch-lms", "rls"])
def test_no_line_separates_xor(solver):
    x = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
    model = purelin.fit(x, np.array(list("nyyn")), solver=solver)
    assert_allclose(np.append(model.weights, model.bias), 0, atol=1e-9)


@pytest.mark.parametrize(
    ("solver", "tolerance"), [("auto", 1e-13), ("rls", 1e-9), ("batch-lms", 1e-5)]
)
def test_delays_find_the_exact_weights(cli, write, solver, tolerance):
    rows = zip((1, 3, 1, 2, 1, 3, 3, 2), ("", "", 5, 6.1, 4, 6, 6.9, 8), strict=True)
    write("series.csv", "x,t\n" + "".join(f"{x},{t}\n" for x, t in rows))
    result = cli.json("fit", "series.csv", "-y", "t", "--delays", "0-2", "--solver", solver)
    assert result["rows"] == 6
    assert_allclose(result["weights"], [[177 / 185, 713 / 740, 767 / 740]], rtol=0, atol=tolerance)
    assert_allclose(result["bias"], [73 / 740], rtol=0, atol=tolerance)


def test_sunspot_autoregression(cli, data):
    path = data / "real" / "monthly-sunspots.csv"
    series = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
    lagged = np.column_stack(
        [series[12 - d : -d] for d in (1, 2, 12)] + [np.ones(len(series) - 12)]
    )
    expected = np.linalg.lstsq(lagged, series[12:])[0]
    for solver in ("auto", "rls"):
        result = cli.json(
            "fit", path, "-y", "2", "-x", "2", "--delays", "1,2,12", "--solver", solver
        )
        assert_allclose(result["weights"][0] + result["bias"], expected, rtol=1e-9)


def test_lms_with_powers_levels_delays_and_missing_values(cli, write):
    rng = np.random.default_rng(0)
    x, y, group = rng.uniform(-1, 1, 200), rng.uniform(-1, 1, 200), rng.choice(list("cab"), 200)
    x[50] = np.nan
    write(
        "data.csv",
        "x,g,y\n" + "".join(f"{a},{g},{b}\n" for a, g, b in zip(x, group, y, strict=True)),
    )
    options = ["--poly", 2, "--delays", "0,1", "--solver", "lms", "--rate", 0.01, "--epochs", 2]
    result = cli.json("fit", "data.csv", "-y", "y", *options)
    terms = [x, x * x, group == "b", group == "c"]
    rows = np.column_stack(
        [term[1 - d : 200 - d] for term in terms for d in (0, 1)] + [np.ones(199)]
    )
    weights = np.zeros(9)
    for row, target in 2 * list(zip(rows, y[1:], strict=True)):
        if not np.isnan(row).any():
            weights += 0.01 * (target - weights @ row) * row
    assert (result["rows"], result["dropped_rows"]) == (197, 2)
    assert_allclose(result["weights"][0] + result["bias"], weights, rtol=0, atol=1e-13)


def test_a_filters_model_is_saved_with_unknown_fields_null(cli):
    adaptive_filter = purelin.Filter("lms", rate=0.1)
    adaptive_filter.process(np.array([[1.0, 2], [2, 1], [2, 3], [3, 1]]), np.array([4.0, 5, 7, 7]))
    adaptive_filter.model.save(cli.directory / "model")
    shown = cli.json("show", "model")
    assert_allclose(shown["weights"], [[1.56, 1.52]])
    assert (shown["rank"], shown["digits"], shown["rate"]) == (None, None, 0.1)


def test_targets_whose_squares_underflow_are_rejected(cli, write):
    path = write("tiny.csv", "x,y\n1,1e-200\n2,3e-200\n3,4e-200\n")
    assert "too small" in cli.fails("fit", path, "-y", "y", "--solver", "lms")
