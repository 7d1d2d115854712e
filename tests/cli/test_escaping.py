"""User text must not act as a spreadsheet formula or as a terminal's control sequence."""

import csv
import io
import json
import os
import pty
import subprocess

import pytest

FORMULAS = ["=1+1", "@x", "-2+3", "+A1", '=HYPERLINK("a","b")', "\t=1+1", " =1+1", "-1e3+A1"]
LITERALS = ["-5", "+1.5e-3", "-1,5", "-", "+", "a=b", "'quoted", ""]
# ESC, DEL, CSI, a line separator, a right-to-left override and a right-to-left isolate
CONTROLS = "\x1b\x7f\x9b\u2028\u202e\u2067"
ESCAPED = r"\u001b\u007f\u009b\u2028\u202e\u2067"
NAME = f"a{CONTROLS}z"


@pytest.fixture
def write_rows(tmp_path):
    def write_csv(name, rows):
        with open(tmp_path / name, "w", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        return name

    return write_csv


def read_first_column(text, delimiter=","):
    return [row[0] for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)]


def run_on_terminal(cli, *arguments):
    controller, terminal = pty.openpty()
    subprocess.run([cli.path, *arguments], cwd=cli.directory, stdout=terminal, check=True)
    os.write(terminal, b"\0")
    output = b""
    while not output.endswith(b"\0"):
        output += os.read(controller, 1 << 16)
    os.close(controller)
    os.close(terminal)
    return output.decode()


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_kept_formulas_get_an_apostrophe(cli, model, write_rows, tmp_path, name, delimiter):
    cells = ["=id", *FORMULAS, *LITERALS]
    write_rows("new.csv", [[cells[0], "a", "b"], *([cell, -1, 0] for cell in cells[1:])])
    arguments = "predict", model, "new.csv", "--keep", 1, "-o", name
    assert f"apostrophe to {1 + len(FORMULAS)} cells" in cli(*arguments).stderr
    expected = ["'=id", *(f"'{cell}" for cell in FORMULAS), *LITERALS]
    assert read_first_column((tmp_path / name).read_text(), delimiter) == expected
    assert cli(*arguments, "--verbatim").stderr == ""
    assert read_first_column((tmp_path / name).read_text(), delimiter) == cells


def test_formula_labels_get_an_apostrophe(cli, table):
    labels = ["=1+1", "=1+1", "-", "-"]
    cli("fit", table(x=[0, 1, 8, 9], y=labels), "-y", "y", "-o", "model")
    process = cli("predict", "model", "data.csv")
    assert process.stdout.split()[1:] == ["'=1+1", "'=1+1", "-", "-"]
    assert "apostrophe to 2 cells" in process.stderr
    assert cli("predict", "model", "data.csv", "--verbatim").stdout.split()[1:] == labels


@pytest.fixture
def control_fit(write_rows):
    """The arguments of a fit with control characters in its names and labels."""
    rows = [[0, 0, NAME], [1, 1, NAME], [8, 8, "b"], [9, 9, "b"], ["", 1, "b"]]
    write_rows("data.csv", [[NAME, "copy", f"y{NAME}"], *rows])
    return "fit", "data.csv", "-y", 3, "-o", "model", "--report", "report.html"


def test_controls_are_escaped_in_tables_messages_and_reports(cli, control_fit, tmp_path):
    fit = cli(*control_fit)
    texts = [
        fit.stdout,
        fit.stderr,
        (tmp_path / "report.html").read_text(),
        cli("show", "model").stdout,
        cli("score", "model", "data.csv").stdout,
        cli.fails("fit", "data.csv", "-y", "absent", status=2),
        cli.fails("show", NAME),
    ]
    for text in texts:
        assert set(text).isdisjoint(CONTROLS)
        assert f"a{ESCAPED}z" in text


def test_json_escapes_controls_losslessly(cli, control_fit):
    text = cli(*control_fit, "--json").stdout
    assert set(text).isdisjoint(CONTROLS)
    assert json.loads(text)["inputs"] == [NAME, "copy"]


def test_predictions_escape_controls_only_on_a_terminal(cli, control_fit):
    cli(*control_fit)
    arguments = "predict", "model", "data.csv", "--keep", "3"
    piped = cli(*arguments).stdout
    assert piped.count(NAME) == 6
    assert run_on_terminal(cli, *arguments).count(f"a{ESCAPED}z") == 6
    assert run_on_terminal(cli, *arguments, "--verbatim").count(NAME) == 6


def test_joiners_and_right_to_left_letters_are_not_escaped(cli, write_rows):
    name = "\u0645\u06cc\u200c\u0631\u0648\u0645"
    assert name in cli("fit", write_rows("data.csv", [[name, "y"], [0, 1], [1, 3]]), "-y", 2).stdout


def test_invalid_utf8_is_escaped(cli):
    assert r"m\xe4rz" in cli.fails("show", os.fsdecode(b"m\xe4rz"))
