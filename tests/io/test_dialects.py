"""One table, saved as people and programs save it, gives one result or a clear message."""

import json
import os

import numpy as np
import pytest
from sample_tables import (
    NAMES,
    assert_fits,
    assert_fits_table,
    format_lines,
    format_table,
    make_table,
)

TABLE = make_table()
LINES = format_lines(TABLE)
PLAIN = format_table(TABLE)
SEMICOLONS = format_table(TABLE, delimiter=";")
GROUPED = format_table(TABLE, delimiter=";", format_cell="{:,.2f}".format)
SUMS = ",".join(f"{value:.2f}" for value in TABLE.sum(0))


def join_lines(*lines):
    return "\n".join(lines) + "\n"


def add_row_labels(*footer):
    return join_lines(
        "id," + LINES[0], *(f"r{i},{line}" for i, line in enumerate(LINES[1:])), *footer
    )


ACCEPTED = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "doubled cr": PLAIN.replace("\n", "\r\r\n"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 3).replace("\r\n", "\r", 1),
    "no last line end": PLAIN[:-1],
    "end-of-file mark": PLAIN + "\x1a",
    "byte-order mark": "\ufeff" + PLAIN,
    "semicolons": SEMICOLONS,
    "tabs": format_table(TABLE, delimiter="\t"),
    "bars": format_table(TABLE, delimiter="|"),
    "spaces": format_table(TABLE, delimiter=" "),
    "aligned": format_table(TABLE, delimiter=" \t", format_cell="{:12.2f}".format).replace(
        "\n", "  \r\n"
    ),
    "padded": format_table(TABLE, delimiter=" , "),
    "quoted": format_table(TABLE, names=[f'"{name}"' for name in NAMES], format_cell='"{}"'.format),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "decimal commas and tabs": format_table(TABLE, delimiter="\t").replace(".", ","),
    "decimal commas and spaces": format_table(TABLE, delimiter=" ").replace(".", ","),
    "quoted decimal commas": format_table(TABLE, format_cell=lambda v: f'"{v}"'.replace(".", ",")),
    "thousands commas": format_table(TABLE, format_cell='"{:,.2f}"'.format),
    "thousands points": GROUPED.translate(str.maketrans(",.", ".,")),
    "thousands spaces": GROUPED.translate(str.maketrans(",.", "\u202f,")),
    "exponents": format_table(TABLE, format_cell="{:.18e}".format),
    "fortran exponents": format_table(TABLE, format_cell="{:.12E}".format).replace("E", "D"),
    "plus signs": format_table(TABLE, format_cell="{:+.2f}".format),
    "typographic minus": PLAIN.replace("-", "\u2212"),
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "trailing separators below the header": join_lines(
        LINES[0], *(f"{line}," for line in LINES[1:])
    ),
    "trailing separator in the header": join_lines(LINES[0] + ",", *LINES[1:]),
    "empty columns": join_lines(*("," + line.replace(",", ",,", 1) for line in LINES)),
    "blank rows": join_lines("", *LINES[:4], "", "  ", ",,,", *LINES[4:], ",,,", "", ""),
    "comments above": join_lines("# exported, with care", '#, "', *PLAIN.split()),
    "many comments above": "# a long, long preamble\n" * 20_000 + PLAIN,
    "separator line": "sep=;\r\n" + SEMICOLONS,
}

ACCEPTED_WITH_NOTE = {
    "title": (
        join_lines("Sales in 2020", "", *LINES),
        "line 1: skipped 'Sales in 2020' as a title",
    ),
    "padded title": (join_lines("Sales,,,", ",,,", *LINES), "starts at line 3"),
    "details": (join_lines("Source,survey", "Rows,12", *LINES), "starts at line 3"),
    "groups": (join_lines("item,item,item,result", *LINES), "starts at line 2"),
    "units": (join_lines(LINES[0], "m2,EUR,-,1/s", *LINES[1:]), "line 2: skipped 'm2,EUR,-,1/s'"),
    "commented header": ("# " + format_table(TABLE, delimiter=" "), "as the header"),
    "comment among rows": (join_lines(*LINES[:3], "#1,2,3,4", *LINES[3:]), "line 4: skipped"),
    "joined files": (join_lines(*LINES[:5], LINES[0], *LINES[5:]), "line 6: skipped"),
    "totals": (join_lines(*LINES, "Total," + SUMS.partition(",")[2]), "line 14: skipped 'Total"),
    "footnote": (join_lines(*LINES, "", "Source: a survey"), "line 15: skipped"),
    "row index": (add_row_labels().removeprefix("id"), "row index"),
    "row names of R": (
        join_lines(
            " ".join(NAMES), *(f'"r{i}" ' + x for i, x in enumerate(format_lines(TABLE, " ", [])))
        ),
        "row index",
    ),
}

REJECTED = {
    "empty": ("", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header alone": (join_lines(LINES[0]), "no rows"),
    "short row": (
        join_lines(*LINES[:5], "1,2,3", *LINES[5:]),
        "line 6: 3 cells where the header has 4",
    ),
    "long row": (join_lines(*LINES[:5], "1,2,3,4,5", *LINES[5:]), "line 6: 5 cells"),
    "short first row": (join_lines(LINES[0], "1,2", *LINES[1:]), "line 2: 2 cells"),
    "short header": (join_lines("a,b,y", *LINES[1:]), "line 2: 4 cells where the header has 3"),
    "cut off, like decimal commas": ("x,y\n1,2\n2,4\n3,7\n4", "may be cut off"),
    "unquoted thousands": ("x,y\n1,000,2\n2,500,4\n3,000,7\n", "line 2: 3 cells"),
    "repeated row names": ("x y\na 1 2\nb 2 4\na 3 7\n", "line 2: 3 cells"),
    "decimal commas, like row names": ("x,y\n1,5,2\n2,25,4\n3,5,7\n", "line 2: 3 cells"),
    "cut off": (PLAIN + "1.5,2", "may be cut off"),
    "unquoted decimal commas": (PLAIN.replace(".", ","), "cells where the header has 4"),
    "open quote": (join_lines(*LINES[:5], '1,"2,3,4', *LINES[5:]), "line 6: a quote"),
    "stray quotes": (join_lines(*LINES[:5], '"1,2,3,4', '"1,2,3,4'), "line 6: a quote opens"),
    "comma of either kind": ('x,y\n"1,234",1\n"2,345",2\n987,4\n', "--decimal"),
    "point of either kind": ("x;y\n1.234;1\n2.345;2\n987;4\n", "--decimal"),
    "two decimal marks": (SEMICOLONS + "1,5;2;3;4\n", "line 14, column 'size'"),
    "latin-1": ("größe,y\n1,2\n2,4\n".encode("latin-1"), "--encoding"),
    "utf-16": (PLAIN.encode("utf-16"), "--encoding UTF-16"),
    "binary": (b"PAR1\x15\x00\x15" * 50, "neither UTF-8 text nor .npy"),
}


@pytest.mark.parametrize("kernel", ["", "baseline"])
@pytest.mark.parametrize("name", ACCEPTED)
def test_accepted_without_a_note(cli, write, name, kernel):
    path = write("t.csv", ACCEPTED[name])
    run = cli("fit", path, "-y", "y", "--json", env={**os.environ, "PURELIN_KERNEL": kernel})
    result = json.loads(run.stdout)
    assert_fits_table(result, TABLE)
    assert (result["inputs"], result["dropped_rows"], run.stderr) == (NAMES[:-1], 0, "")


@pytest.mark.parametrize("name", ACCEPTED_WITH_NOTE)
def test_accepted_with_a_note(cli, write, name):
    text, note = ACCEPTED_WITH_NOTE[name]
    run = cli("fit", write("t.csv", text), "-y", "y", "--json")
    assert_fits_table(json.loads(run.stdout), TABLE)
    assert json.loads(run.stdout)["inputs"] == NAMES[:-1]
    assert note in run.stderr


@pytest.mark.parametrize("name", REJECTED)
def test_rejected(cli, write, name):
    text, cause = REJECTED[name]
    assert cause in cli.fails("fit", write("t.csv", text), "-y", "y")


@pytest.mark.parametrize(
    ("delimiter", "decimal", "name"),
    [(",", ".", "commas"), (";", ",", "semicolons"), ("\t", ",", "tabs"), (" ", ",", "spaces")],
)
def test_the_detected_dialect_is_noted_without_a_header(cli, write, delimiter, decimal, name):
    text = format_table(TABLE, delimiter=delimiter, names=[]).replace(".", decimal)
    run = cli("fit", write("t.txt", text), "-y", "c4", "--json")
    assert_fits_table(json.loads(run.stdout), TABLE)
    assert f"4 columns separated by {name}" in run.stderr


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "Grand Total", "Mean"])
def test_a_labelled_totals_row_is_skipped(cli, write, label):
    path = write("t.csv", add_row_labels(f"{label},{SUMS}", ",,,,"))
    run = cli("fit", path, "-y", "y", "--ignore", "id", "--json")
    assert_fits_table(json.loads(run.stdout), TABLE)
    assert "totals row" in run.stderr


def test_max_is_a_name_unless_it_follows_other_statistics(cli, write):
    for footer, rows in [(["Max,1,2,3,4"], 13), (["Mean,1,2,3,4", "Max,1,2,3,4"], 12)]:
        path = write("t.csv", add_row_labels(*footer))
        assert cli.json("fit", path, "-y", "y", "--ignore", "id")["rows"] == rows


def test_a_unique_average_level_is_noted(cli, write):
    path = write("t.csv", "k,x,y\na,1,2\nb,2,4\na,3,7\nb,5,5\nAverage,2.75,4.5\n")
    assert "line 6: read 'Average" in cli("fit", path, "-y", "y").stderr


def test_two_integer_columns_under_a_title_are_not_decimal_commas(cli, write):
    path = write("t.csv", "Title\nx,y\n1,2\n2,4\n3,7\n")
    assert_fits(cli.json("fit", path, "-y", "y"), [[1], [2], [3]], [2, 4, 7])


def test_an_invalid_first_row_is_not_a_header(cli, write):
    path = write("t.csv", join_lines("1.5,oops,3,2", *LINES[1:]))
    assert "--header or --no-header" in cli.fails("fit", path, "-y", "4")
    assert "line 1, column 'c2'" in cli.fails("fit", path, "-y", "4", "--no-header")


def test_a_level_named_total_is_data(cli, write):
    path = write("t.csv", "firm,y\nShell,1\nTotal,5\nShell,3\nTotal,7\n")
    assert_fits(cli.json("fit", path, "-y", "y"), [[0], [1], [0], [1]], [1, 5, 3, 7])


def test_a_last_row_that_equals_the_sums_is_data(cli, write):
    text = "n,y\n" + "".join(f"{2**i},{3 * 2**i + 1}\n" for i in range(11))
    run = cli("fit", write("t.csv", text), "-y", "y", "--json")
    result = json.loads(run.stdout)
    assert (result["rows"], result["weights"][0][0], run.stderr) == (11, pytest.approx(3), "")


@pytest.mark.parametrize("names", [["# of rooms", "a", "b"], ["# beds", "# baths", "b"]])
def test_a_hash_that_is_part_of_a_name(cli, write, names):
    result = cli.json("fit", write("t.csv", format_table(TABLE, names=[*names, "y"])), "-y", "y")
    assert result["inputs"] == names
    assert_fits_table(result, TABLE)


def test_a_model_finds_a_name_with_or_without_its_hash(cli, write):
    plain = write("plain.csv", format_table(TABLE, names=["of rooms", "a", "b", "y"]))
    marked = write("marked.csv", format_table(TABLE, names=["# of rooms", "a", "b", "y"]))
    cli("fit", plain, "-y", "y", "-o", "model")
    assert cli("predict", "model", marked).stdout == cli("predict", "model", plain).stdout


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("row_name", ["{}", "row{}", '"{}"'])
def test_row_names_without_a_header_cell(cli, write, delimiter, row_name):
    header, *rows = format_lines(TABLE, delimiter)
    text = join_lines(header, *(row_name.format(i + 1) + delimiter + x for i, x in enumerate(rows)))
    run = cli("fit", write("t.txt", text), "-y", "y", "--json")
    assert_fits_table(json.loads(run.stdout), TABLE)
    assert json.loads(run.stdout)["inputs"] == NAMES[:-1]
    assert "row index" in run.stderr


def test_a_last_letter_that_could_take_an_accent(cli, write):
    path = write("t.csv", "y,k\n1,ba\n2,ca\n3,ba\n4,ca".encode("cp1258"))
    assert cli.json("fit", path, "-y", "y", "--encoding", "CP1258")["inputs"] == ["k=ca"]


def test_numbers_as_names(cli, write):
    table = np.random.default_rng(1).normal(size=(9, 4))
    options = {"format_cell": lambda value: repr(float(value))}
    frame = write("frame.csv", format_table(table, names=["0", "1", "2", "3"], **options))
    assert_fits_table(cli.json("fit", frame, "-y", "3"), table)
    years = write(
        "years.csv", format_table(table, names=["2017", "2018", "2019", "2020"], **options)
    )
    assert_fits_table(cli.json("fit", years, "-y", "2020"), table)
    narrow = write("narrow.csv", format_table(table[:, :2], names=["0", "1"], **options))
    assert "--header or --no-header" in cli.fails("fit", narrow, "-y", "1")
    assert_fits_table(cli.json("fit", narrow, "-y", "1", "--header"), table[:, :2])
    assert cli.json("fit", narrow, "-y", "2", "--no-header")["rows"] == 10


def test_options_override_detection(cli, write):
    path = write("t.csv", "1:2:3\n" * 3 + "x:y\n1.234:1\n2.345:2\n987:4\n")
    result = cli.json("fit", path, "-y", "y", "--skip", 3, "--delimiter", ":", "--decimal", ",")
    assert_fits(result, [[1234], [2345], [987]], [1, 2, 4])
    assert "--delimiter" in cli.fails("fit", path, "-y", "y", status=2)
    for option, value in [("--delimiter", "ab"), ("--decimal", ";"), ("--encoding", "klingon")]:
        assert option in cli.fails("fit", path, "-y", "y", option, value, status=2)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16le", "windows-1252"])
def test_encodings(cli, write, encoding):
    table = make_table(9000)
    path = write("t.csv", format_table(table, names=["größe", "€", "n", "y"]).encode(encoding))
    result = cli.json("fit", path, "-y", "y", "--encoding", encoding)
    assert_fits_table(result, table)
    assert result["inputs"] == ["größe", "€", "n"]
    assert "is not UTF-8 at byte 3" in cli.fails(
        "fit", write("bad.csv", b"x,\xff\n"), "-y", "1", "--encoding", "UTF-8"
    )


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("comment", ['"a,""b""\n1,2,3,4,5\r\n"', '5" disk', ' "a,\nb" '])
def test_quotes_across_blocks(cli, write, threads, comment):
    table = make_table(20_000)
    header, *rows = format_lines(table)
    text = join_lines("remark," + header, *(f"{comment},{row}" for row in rows))
    options = ["-y", "y", "--ignore", "remark", "--threads", threads]
    assert_fits_table(cli.json("fit", write("t.csv", text), *options), table)
    message = cli.fails("fit", write("bad.csv", text + "z,1,oops,3,4\n"), *options)
    assert f"line {text.count(chr(10)) + 1}, column 'price': 'oops'" in message


def test_limits(cli, write):
    wide = write("wide.csv", "1," * 2_000_001 + "1\n")
    assert "limit of 2000000" in cli.fails("fit", wide, "-y", "1")
    for start in [b"", b'x,y\n1,2\n3,"' + b"4\n" * 99]:
        assert "limit of 64 MiB" in cli.fails(
            "fit", "-", "-y", "1", stdin=start + b"7" * (80 << 20)
        )
