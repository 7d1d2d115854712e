import shutil

import pytest


@pytest.fixture
def samples(root, tmp_path):
    """The files of docs/samples, in the test's directory."""
    shutil.copytree(root / "docs" / "samples", tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def table(write):
    """Writes named columns as CSV, with every digit."""

    def write_table(name="data.csv", /, **columns):
        rows = [columns, *zip(*columns.values(), strict=True)]
        return write(name, "".join(",".join(map(str, row)) + "\n" for row in rows))

    return write_table


@pytest.fixture
def model(cli, table):
    """A saved model of y = a + 10 b, trained on data.csv."""
    table(a=[0, 1, 0, 1], b=[0, 0, 1, 1], y=[0, 1, 10, 11])
    cli("fit", "data.csv", "-y", "y", "-o", "model")
    return cli.directory / "model"
