"""Tables to partition, and a comparison of two fits by the documented accuracy bound."""

from fractions import Fraction

import numpy as np
import pandas as pd

TOLERANCE = 1e-10
SHARD_COUNTS = 1, 2, 3, 7


def make_timestamps():
    return pd.DataFrame({"x": 1.7e9 + np.arange(4), "y": [1, 3, 5, 7]})


def make_subsecond_timestamps():
    """Many fractional timestamps, all within a second."""
    rng = np.random.default_rng(1)
    x = 1.7e9 + np.sort(rng.random(20_000))
    return pd.DataFrame({"x": x, "y": 2 * (x - 1.7e9) + rng.normal(size=len(x))})


def make_dummies():
    """Every dummy of three groups, which makes them dependent."""
    return pd.DataFrame(np.repeat(np.eye(3), 2, axis=0), columns=list("abc")).assign(
        y=[1, 1, 2, 2, 6, 6]
    )


def make_many_dummies():
    return make_dummies().loc[np.repeat([0, 2, 4], [5000, 300, 1100])]


def make_collinear():
    """So badly conditioned that the normal equations alone keep few digits."""
    rng = np.random.default_rng(2)
    trend = np.linspace(0, 1, 3000)
    x = np.c_[trend, trend, trend] + 2e-5 * rng.normal(size=(3000, 3)) + [1950, 0, 100]
    return pd.DataFrame(x, columns=list("abc")).assign(
        y=x @ [1, -2, 3] + 1e-5 * rng.normal(size=3000)
    )


def make_sorted_levels():
    """Each shard sees other levels. The first level in sorted order comes last, after a run of
    rows that have none."""
    rng = np.random.default_rng(3)
    kind = np.repeat(["pear", "plum", None, "fig", "apple"], [700, 500, 900, 600, 300])
    x = rng.normal(size=len(kind))
    y = 3 * x + pd.factorize(kind)[0] + rng.normal(size=len(x))
    return pd.DataFrame({"kind": kind, "x": np.where(x > 2.5, np.nan, x), "y": y})


SYNTHETIC_TABLES = {
    make.__name__.removeprefix("make_"): make
    for make in (
        make_timestamps,
        make_subsecond_timestamps,
        make_dummies,
        make_many_dummies,
        make_collinear,
        make_sorted_levels,
    )
}
TABLES = [*SYNTHETIC_TABLES, "longley", "penguins"]


def load_table(name, request):
    """Skips the test if a public data set is absent."""
    if name in SYNTHETIC_TABLES:
        return SYNTHETIC_TABLES[name]()
    data = request.getfixturevalue("data")
    if name == "longley":
        return pd.read_csv(data / "nist/Longley.csv")
    penguins = pd.read_csv(data / "real/penguins.csv").rename(columns={"body_mass_g": "y"})
    return penguins.sort_values("species", kind="stable")


def write_shards(table, count, directory):
    """Writes row ranges as files. With three or more, the first is empty, and odd ones have their
    columns reversed."""
    row_ranges = np.array_split(np.arange(len(table)), count - (count > 2))
    names = []
    for i, row_range in enumerate([[]] * (count > 2) + row_ranges):
        names.append(f"{i}.csv")
        table.iloc[row_range, :: -1 if i % 2 else 1].to_csv(directory / names[-1], index=False)
    return names


def compute_mse(fit, x, y):
    """The MSE of the returned weights. The first row is predicted exactly, as its terms cancel."""
    weights, origin = fit["weights"][0], x.iloc[0]
    terms = [
        Fraction(weight) * Fraction(cell) for weight, cell in zip(weights, origin, strict=True)
    ]
    return np.mean((y - float(Fraction(fit["bias"][0]) + sum(terms)) - (x - origin) @ weights) ** 2)


def assert_agree(actual, expected, table):
    """`actual` and `expected` are the JSON of two fits of a table's column y."""
    for key in "rows", "dropped_rows", "inputs", "outputs", "rank":
        assert actual[key] == expected[key], key
    columns = pd.get_dummies(table.dropna(), prefix_sep="=", dtype=float)
    x, y = columns[expected["inputs"]], columns["y"]
    weights, difference = (
        np.array(expected["weights"][0]),
        np.subtract(actual["weights"], expected["weights"])[0],
    )
    size = max(np.linalg.norm(x.std() * weights), y.std())
    assert np.linalg.norm(x.std() * difference) <= TOLERANCE * size
    bias_size = abs(y.mean()) + np.abs(weights * x.mean()).sum()
    assert abs(actual["bias"][0] - expected["bias"][0]) <= TOLERANCE * bias_size
    # Each MSE is that of its own weights, which may differ in their last bits.
    expected_mse = expected["mse"][0] + (compute_mse(actual, x, y) - compute_mse(expected, x, y))
    assert np.allclose(actual["mse"], expected_mse, rtol=1e-6, atol=(TOLERANCE * size) ** 2)


def assert_known_answer(name, actual):
    known = {
        "timestamps": ([2], -3399999999),
        "dummies": ([-2, -1, 3], 3),
        "many_dummies": ([-2, -1, 3], 3),
    }
    if name in known:
        weights, bias = known[name]
        assert np.allclose(actual["weights"][0], weights, rtol=TOLERANCE, atol=0)
        assert np.allclose(actual["bias"][0], bias, rtol=TOLERANCE, atol=0)


def assert_same_numbers(actual, expected, rtol=1e-9):
    """Every field of two results but those that describe the solver."""
    assert actual.keys() == expected.keys()
    for key in expected.keys() - {"solver", "passes", "digits", "condition"}:
        if key in ("inputs", "outputs", "classes", "notes", "stopped") or "absorbed" in key:
            assert actual[key] == expected[key], key
        else:
            numbers = np.array(expected[key], dtype=float)
            atol = rtol * np.abs(np.nan_to_num(numbers)).max(initial=0)
            np.testing.assert_allclose(
                np.array(actual[key], dtype=float), numbers, rtol, atol, True, key
            )
