"""A host program's locale, a file's name, and more elements than an int can count."""

import os
import subprocess
import sys

import numpy as np
import pytest

ROUND_TRIP_SCRIPT = """
import locale, numpy as np, purelin
rows = np.random.default_rng(0).standard_normal((30, 4))
def round_trip(path):
    purelin.fit(rows[:, 1:], rows[:, 0], ridge="gcv").save(path)
    purelin.load(path).save(path + ".again")
round_trip("plain")
locale.setlocale(locale.LC_ALL, "de_DE")
assert locale.localeconv()["decimal_point"] == ","
round_trip("german")
"""


@pytest.fixture(scope="module")
def german_environment(tmp_path_factory):
    """An environment with a locale whose decimal mark is a comma."""
    locale_directory = tmp_path_factory.mktemp("locales")
    subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", locale_directory / "de_DE"], check=True
    )
    return {**os.environ, "LOCPATH": str(locale_directory)}


def test_model_bytes_do_not_depend_on_locale(german_environment, tmp_path):
    subprocess.run(
        [sys.executable, "-c", ROUND_TRIP_SCRIPT], env=german_environment, cwd=tmp_path, check=True
    )
    names = ["plain", "plain.again", "german", "german.again"]
    assert len({(tmp_path / name).read_bytes() for name in names}) == 1


def test_command_ignores_decimal_comma_locale(cli, german_environment):
    rows = "x,y\n0.5,1.25\n1.5,1.75\n2.5,2.25\n"
    result = cli.json(
        "fit", "-", "-y", "y", stdin=rows, env={**german_environment, "LC_ALL": "de_DE"}
    )
    np.testing.assert_allclose([result["weights"][0][0], result["bias"][0]], [0.5, 1], rtol=1e-13)


def test_shard_name_may_be_invalid_utf8(cli, write):
    name = os.fsdecode(b"m\xe4rz.csv")
    write(name, "x,y\n1,3\n2,5\n4,9\n")
    cli("summarize", name, "-y", "y", "-o", "summary")
    np.testing.assert_allclose(cli.json("fit", "summary")["weights"], [[2]], rtol=1e-13)


@pytest.mark.slow
def test_more_than_two_billion_elements(cli, tmp_path):
    """The file is 16 GiB, and sparse."""
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", float, (2**21 + 1, 1024))
    rows[-1, [0, -1]] = 1, 2
    rows.flush()
    result = cli.json("fit", "rows.npy", "-y", "1024", timeout=1800)
    assert result["rows"] == 2**21 + 1
    np.testing.assert_allclose(result["weights"], [[2] + [0] * 1022], atol=1e-12)
