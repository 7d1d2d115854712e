"""Which cells are levels, numbers or missing."""

import numpy as np
import pytest
from sample_tables import (
    add_column,
    assert_fits,
    assert_fits_table,
    format_table,
    make_table,
    one_hot,
)

TABLE = make_table(24)


def quote(cells):
    return [f'"{cell}"' for cell in cells]


def fit_with_column(cli, write, cells, *options, table=TABLE):
    return cli.json("fit", write("t.csv", add_column("k", cells, table)), "-y", "y", *options)


def assert_fits_levels(result, labels, table=TABLE):
    """`labels` has None for each row that is missing."""
    rows = [row for row, label in enumerate(labels) if label is not None]
    labels = [labels[row] for row in rows]
    assert result["inputs"][:-3] == [f"k={level}" for level in sorted(set(labels))[1:]]
    assert_fits(result, np.column_stack([one_hot(labels), table[rows, :3]]), table[rows, 3])


@pytest.mark.parametrize(
    "levels",
    [
        ["1_Good", "2_Poor"],
        ["1Fam", "2fmCon"],
        ["1981 Q1", "1981 Q2"],
        ["3 or more", "2 or less"],
        ["1935-", "1940-"],
        ["10am", "11 am"],
        ["(1) North", "(2) South"],
        ["1. Male", "2. Female"],
        ["30s", "40s"],
        ["$10-$20", "$20+"],
        ["01", "23", "46", "7p"],
        ["Na", "Ca", "K"],
        ["Nan", "Bob"],
        ["1st", "2nd"],
        ["10-19", "20-29"],
        ["TRUE", "FALSE"],
    ],
    ids=str,
)
def test_labels_are_levels(cli, write, levels):
    labels = levels * (len(TABLE) // len(levels))
    assert_fits_levels(fit_with_column(cli, write, labels), labels)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (['"$1,200"', '"$1,300"'], "a currency"),
        (["12 kg", "13 kg"], "a unit"),
        (["12kg", "13kg"], "a unit"),
        (["1.5psi", "2.5psi"], "a unit"),
        (["5 per cent", "6 per cent"], "a unit"),
        (["5%", "6%"], "a unit"),
        (["(12)", "(13)"], "another sign"),
        (["12:30", "13:30"], "a date or a time"),
        (['"1"', '"2"', '"3"', '"unknown"'], "text among numbers"),
        (["01", "02"] * 11 + ["03", "O1"], "text among numbers"),
    ],
    ids=str,
)
def test_formatted_numbers_are_not_levels(cli, write, cells, cause):
    path = write("t.csv", add_column("k", cells * (len(TABLE) // len(cells)), TABLE))
    assert cause in cli.fails("fit", path, "-y", "y")


@pytest.mark.parametrize("levels", [["01220", "10115", "80331"], ["4", "6", "8"]], ids=str)
def test_quoted_digits_are_levels(cli, write, levels):
    assert_fits_levels(fit_with_column(cli, write, quote(levels * 8)), levels * 8)


def test_a_quoted_code_may_first_appear_late(cli, write):
    table = make_table(30_000)
    labels = ["4", "6"] * 14_999 + ["8", "8"]
    assert_fits_levels(fit_with_column(cli, write, quote(labels), table=table), labels, table)


@pytest.mark.parametrize("values", [np.arange(24) ** 2, [0.5, 1, 2] * 8], ids=["unique", "real"])
def test_other_quoted_numbers_are_numbers(cli, write, values):
    result = fit_with_column(cli, write, quote(values))
    assert_fits_table(result, np.column_stack([values, TABLE]))


def test_quotes_mean_nothing_in_a_file_that_quotes_numbers(cli, write):
    table = np.column_stack([[4, 6, 8] * 8, TABLE])
    text = format_table(table, names=["k", "a", "b", "c", "y"], format_cell='"{:.10g}"'.format)
    assert_fits_table(cli.json("fit", write("t.csv", text), "-y", "y"), table)
    text = '"k","y"\n"NA","9"\n"AF","1"\n"EU","2"\n"AF","3"\n'
    assert cli.json("fit", write("u.csv", text), "-y", "y")["dropped_rows"] == 1


def test_quoted_na_is_a_level(cli, write):
    cells = ['"NA"', '"AF"', '"EU"', "NA"] * 6
    assert_fits_levels(fit_with_column(cli, write, cells), ["NA", "AF", "EU", None] * 6)
    result = fit_with_column(cli, write, cells[:4] + cells[1:3] * 10, "--na", "NA")
    assert_fits_levels(result, [None, "AF", "EU", None] + ["AF", "EU"] * 10)


@pytest.mark.parametrize(
    "cell", ["NA", "na", "N/A", "NaN", "nan", "NULL", "null", "#N/A", "#DIV/0!", '"#REF!"', '""']
)
def test_missing_cells_in_any_column(cli, write, cell):
    result = fit_with_column(cli, write, ["a", "b", "b", cell] * 6)
    assert_fits_levels(result, ["a", "b", "b", None] * 6)
    result = fit_with_column(cli, write, [cell, *range(23)])
    assert_fits_table(result, np.column_stack([range(23), TABLE[1:]]))


@pytest.mark.parametrize("cell", ["Na", "Nan", "Null", '"NA"'])
def test_a_numeric_column_accepts_any_missing_word(cli, write, cell):
    result = fit_with_column(cli, write, [*range(23), cell])
    assert_fits_table(result, np.column_stack([range(23), TABLE[:-1]]))


def test_unicode_forms_are_one_level(cli, write):
    result = fit_with_column(cli, write, ["A", "\u010cé x", "C\u030ce\u0301\u00a0x"] * 8)
    assert_fits_levels(result, ["A", "\u010cé x", "\u010cé x"] * 8)


def test_missing_codes_match_levels_in_any_form(cli, write):
    result = fit_with_column(cli, write, ["a", "b", "b", "E\u0301TE\u0301"] * 6, "--na", "été")
    assert_fits_levels(result, ["a", "b", "b", None] * 6)
