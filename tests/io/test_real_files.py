"""Published files, as they were saved, against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
from sample_tables import assert_fits

UNNAMED = {"header": None, "sep": r"\s+"}

# The file's targets, the column to ignore, and what pandas has to be told.
FILES = {
    "winequality-red.csv": ("quality", None, {"sep": ";"}),
    "penguins.csv": ("body_mass_g", None, {}),
    "auto-mpg-bom.csv": ("mpg", "carname", {"encoding": "utf-8-sig"}),
    "auto-mpg.data": ("c1", "c9", UNNAMED),
    "ENB2012_data.csv": ("Y1,Y2", None, {}),
    "airfoil_self_noise.dat": ("c6", None, UNNAMED),
    "iris.data": ("c5", None, {"header": None}),
    "insurance.csv": ("charges", None, {}),
    "mtcars.csv": ("mpg", None, {"index_col": 0}),
    "hour.csv": ("cnt", "dteday", {}),
}


@pytest.mark.parametrize("name", FILES)
def test_weights(cli, data, name):
    targets, ignored, options = FILES[name]
    path = data / "real" / name
    frame = pd.read_csv(path, na_values="?", **options)
    if "header" in options:
        frame.columns = [f"c{i + 1}" for i in frame.columns]
    frame = frame.drop(columns=ignored or []).dropna()
    x = pd.get_dummies(frame.drop(columns=targets.split(",")), prefix_sep="=", drop_first=True)
    y = frame[targets.split(",")]
    if name == "iris.data":
        y = 2.0 * pd.get_dummies(y) - 1

    result = cli.json("fit", path, "-y", targets, *(["--ignore", ignored] if ignored else []))
    assert sorted(result["inputs"]) == sorted(x.columns)
    assert_fits(result, x[result["inputs"]], y)


@pytest.mark.parametrize(
    ("name", "target", "mse"),
    [
        ("cohorts.csv", "n", 301619236.978),
        ("aus_arrivals.csv", "Arrivals", 1475794723.65),
        ("guImmun.csv", "pcInd81", 0.0378438660531),
    ],
)
def test_labels_that_start_with_digits(cli, data, name, target, mse):
    result = cli.json("fit", data / "real" / name, "-y", target)
    assert result["mse"] == pytest.approx([mse], rel=1e-10)


def test_sunspots(cli, data):
    path = data / "real" / "monthly-sunspots.csv"
    series = pd.read_csv(path)["Sunspots"].to_numpy()
    result = cli.json("fit", path, "-y", "Sunspots", "--ignore", "Month", "--delays", "1,2")
    assert_fits(result, np.column_stack([series[1:-1], series[:-2]]), series[2:])
    assert "is a date" in cli.fails("fit", path, "-y", "Sunspots")
