"""A small table to write in many ways, and the independent solution that each must match."""

import io

import numpy as np

NAMES = ["size", "price", "count", "y"]


def make_table(rows=12, seed=0):
    """Rows of three inputs and a target, each with an exact short decimal form."""
    random = np.random.default_rng(seed)
    size = random.integers(-900, 900, rows) / 100
    price = random.integers(50_000, 2_000_000, rows) / 100
    count = random.integers(0, 50, rows)
    y = np.round(2 * size - price / 1000 + count + random.normal(size=rows), 2)
    return np.column_stack([size, price, count, y])


def format_lines(table, delimiter=",", names=NAMES, format_cell="{:.10g}".format):
    header = [delimiter.join(names)] if names else []
    return header + [delimiter.join(map(format_cell, row)) for row in table]


def format_table(table, **options):
    return "\n".join(format_lines(table, **options)) + "\n"


def add_column(name, cells, table):
    """The table as text, with a first column of these cells."""
    return "".join(f"{a},{b}\n" for a, b in zip([name, *cells], format_lines(table), strict=True))


def encode_npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version=version)
    return stream.getvalue()


def assert_fits(result, x, y):
    """The result is NumPy's least-squares fit of y on x, from all of their rows."""
    x, y = np.asarray(x, float), np.asarray(y, float).reshape(len(x), -1)
    centered = x - x.mean(0)
    weights = np.linalg.lstsq(centered, y - y.mean(0), rcond=1e-13)[0]
    scale = np.linalg.norm(centered, axis=0)[:, None]
    error = np.linalg.norm(scale * (np.transpose(result["weights"]) - weights), axis=0)
    assert result["rows"] == len(x)
    assert np.all(error <= 1e-8 * np.linalg.norm(y - y.mean(0), axis=0))
    size = np.abs(y.mean(0)) + np.abs(x.mean(0)) @ np.abs(weights)
    assert np.all(np.abs(result["bias"] - (y.mean(0) - x.mean(0) @ weights)) <= 1e-8 * size)


def assert_fits_table(result, table):
    assert_fits(result, table[:, :-1], table[:, -1])


def one_hot(labels):
    """A column for each level but the first in sorted order."""
    return np.column_stack([np.asarray(labels) == level for level in sorted(set(labels))[1:]])
