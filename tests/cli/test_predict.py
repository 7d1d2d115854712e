"""The predictions that the command writes."""

import csv
import io
import re
from decimal import Decimal

import numpy as np
import pytest
from pytest import approx


def parse_csv(text, **options):
    return list(csv.reader(io.StringIO(text, newline=""), **options))


def test_inputs_are_found_by_name(cli, model):
    header, row = parse_csv(cli("predict", model, "-", stdin="b,a\n2,1\n").stdout)
    assert header == ["predicted_y"]
    assert float(row[0]) == approx(21, rel=1e-14)


def test_a_missing_column_is_an_error_that_names_it(cli, model, table):
    process = cli.run("predict", model, table("new.csv", a=[1], other=[2]))
    assert process.returncode == 1
    assert re.search(r"\bb\b", process.stderr)
    assert process.stdout == ""


@pytest.mark.parametrize("outputs", [1, 3])
def test_predictions_are_ordered_and_round_trip(cli, tmp_path, outputs):
    random = np.random.default_rng(0)
    x = random.normal(size=(300_000, 4))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", x @ random.normal(size=(4, outputs)) + 7)
    result = cli.json("fit", "x.npy", "--target-file", "y.npy", "-o", "model")
    cli("predict", "model", "x.npy", "-o", "out.npy", "--threads", 3)
    cli("predict", "model", "x.npy", "-o", "out.csv", "--threads", 3)

    binary = np.load(tmp_path / "out.npy")
    expected = x @ np.transpose(result["weights"]) + result["bias"]
    np.testing.assert_allclose(binary, expected.squeeze(), rtol=0, atol=1e-13, strict=True)
    assert np.array_equal(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1), binary)
    lines = (tmp_path / "out.csv").read_text().splitlines()[1:100]
    assert all(cell == repr(float(cell)) for line in lines for cell in line.split(","))


def test_rows_without_a_prediction_are_nan_and_counted(cli, samples):
    cli("fit", "houses.csv", "-y", "price", "-x", "area,district", "-o", "model")
    text = "area,district\n50,centre\n,centre\n50,moon\n60,suburb\n"
    process = cli("predict", "model", "-", stdin=text)
    assert [row == "NaN" for row in process.stdout.split()[1:]] == [False, True, True, False]
    assert "NaN for 2 of 4 rows" in process.stderr


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_kept_cells_round_trip(cli, model, tmp_path, name, delimiter):
    cells = [
        "007",
        "1.50",
        "a,b",
        'say "hi"',
        "two\nlines",
        " padded ",
        "",
        "NA",
        "é\tè",
        "x" * 9999,
    ]
    with open(tmp_path / "new.csv", "w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(
            [['the "id"', "a", "b"], *([cell, 1, 2] for cell in cells)]
        )
    cli("predict", model, "new.csv", "--keep", "1,b", "-o", name)
    header, *rows = parse_csv((tmp_path / name).read_bytes().decode(), delimiter=delimiter)
    assert header == ['the "id"', "b", "predicted_y"]
    assert [row[:2] for row in rows] == [[cell, "2"] for cell in cells]


def test_a_classifier_writes_labels(cli, write, tmp_path):
    write("data.csv", 'x,kind\n0,"low, flat"\n1,"low, flat"\n8,élevé\n9,élevé\n')
    write("new.csv", "x\n0\nNA\n9\n")
    result = cli.json("fit", "data.csv", "-y", "kind", "-o", "model")
    scores = np.array([0, np.nan, 9]) * result["weights"][0][0] + result["bias"][0]

    header, *rows = parse_csv(cli("predict", "model", "new.csv", "--scores").stdout)
    assert header == ["predicted_kind", "score_élevé"]
    assert [row[0] for row in rows] == ["low, flat", "NaN", "élevé"]
    assert [float(row[1]) for row in rows] == approx(scores, nan_ok=True)
    cli("predict", "model", "new.csv", "-o", "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == ["low, flat", "", "élevé"]
    cli("predict", "model", "new.csv", "-o", "out.npy", "--scores")
    assert np.load(tmp_path / "out.npy") == approx(scores, nan_ok=True)


def test_numeric_labels_stay_numbers(cli, table, tmp_path):
    labels = [2, 2, 10, 10, 7, 7]
    path = table(a=[5, 6, 0, 1, 0, 1], b=[0, 1, 5, 6, 0, 1], y=labels)
    cli("fit", path, "-y", "y", "--classify", "-o", "model")
    assert cli("predict", "model", path).stdout.split()[1:] == list(map(str, labels))
    cli("predict", "model", path, "-o", "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == labels


def test_a_last_row_without_a_target_is_a_forecast(cli, table):
    path = table(t=range(9), y=[1, 1, 2, 3, 5, 8, 13, 21, ""])
    cli("fit", path, "-y", "y", "-x", "y", "--delays", "1-2", "-o", "model")
    predicted = [float(cell) for cell in cli("predict", "model", path).stdout.split()[1:]]
    assert predicted == approx([np.nan, np.nan, 2, 3, 5, 8, 13, 21, 34], nan_ok=True)


def test_numbers_match_python_repr(cli, table, tmp_path):
    result = cli.json("fit", table(x=[1, -1], y=[1, -1]), "-y", "y", "--no-bias", "-o", "model")
    assert result["weights"] == [[1]]
    random = np.random.default_rng(0)
    edges = np.r_[2.0 ** np.arange(-40, 50), 10.0 ** np.arange(-12, 16), 0.002, 0.3]
    values = np.r_[
        random.normal(size=50_000) * 10 ** random.uniform(-5, 10, 50_000),
        random.integers(1, 10**6, 20_000) / 10 ** random.integers(0, 9, 20_000),
        random.integers(1, 2**40, 50_000) / 2 ** random.integers(1, 30, 50_000),  # with ties
        edges,
        np.nextafter(edges, 0),
        np.nextafter(edges, np.inf),
    ]
    np.save(tmp_path / "x.npy", values[:, None])
    cells = cli("predict", "model", "x.npy").stdout.split()[1:]
    assert list(map(Decimal, cells)) == [Decimal(repr(value)) for value in values.tolist()]
    assert not any(re.search(r"^-?0\d|\.\d*0$|\.$", cell) for cell in cells)


@pytest.mark.parametrize("spellings", [("TRUE", "FALSE"), ("1", "0")])
def test_booleans_match_in_any_spelling(cli, write, spellings):
    yes, no = spellings
    write("train.csv", f"x,b,y\n1,{yes},11\n2,{no},2\n3,{yes},13\n5,{no},5\n")
    cli("fit", "train.csv", "-y", "y", "-o", "model")
    new = write("new.csv", "x,b\n1,True\n2,false\n4,true\n")
    predictions = cli("predict", "model", new).stdout.split()[1:]
    assert list(map(float, predictions)) == pytest.approx([11, 2, 14])


@pytest.mark.parametrize("command", ["predict", "score"])
def test_unseen_level_is_reported(cli, write, command):
    rows = "g,h,y\na,p,1\nb,p,2\na,q,4\nb,q,3\n"
    cli("fit", write("train.csv", rows), "-y", "y", "-o", "model")
    assert not cli(command, "model", "train.csv").stderr
    notes = cli(command, "model", write("new.csv", rows + "a,z,1\nb,r,1\n")).stderr
    assert "column 'h' has a level that the model has not seen, such as 'r'" in notes
    assert "'g'" not in notes
