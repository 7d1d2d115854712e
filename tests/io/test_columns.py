"""Choosing columns, their types and levels, and missing cells."""

import csv
import io
import json

import numpy as np
import pytest
from sample_tables import (
    add_column,
    assert_fits,
    assert_fits_table,
    encode_npy,
    format_lines,
    format_table,
    make_table,
    one_hot,
)

TABLE = make_table()


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        (["-x", "count,size"], [2, 0]),
        (["-x", "2-3"], [1, 2]),
        (["-x", " PRICE ,1,price"], [1, 0]),
        (["--ignore", "2"], [0, 2]),
        (["-x", "1-", "--ignore", "size,y"], [1, 2]),
    ],
)
def test_lists_of_columns(cli, write, options, columns):
    result = cli.json("fit", write("t.csv", format_table(TABLE)), "-y", "y", *options)
    assert_fits(result, TABLE[:, columns], TABLE[:, 3])


def test_exact_names_take_precedence(cli, write):
    path = write("t.csv", format_table(TABLE, names=["Y", "1", '"a, b"', "y"]))
    result = cli.json("fit", path, "-y", "y", "-x", "a, b,1,Y")
    assert_fits(result, TABLE[:, [2, 1, 0]], TABLE[:, 3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "'size', 'price', 'count', 'y'"),
        (["-y", "z"], "no column 'z'; the columns are 'size'"),
        (["-y", "5"], "1-4"),
        (["-y", "0"], "1-4"),
        (["-y", "3-2"], "increasing"),
        (["-y", "1-4"], "no column left"),
        (["-y", "y", "-x", "1-4"], "both an input and a target"),
        (["-y", "y", "--row-weights", "1,2"], "one column"),
        (["-y", "1,2", "--classify"], "one target"),
    ],
)
def test_invalid_selections(cli, write, options, cause):
    assert cause in cli.fails("fit", write("t.csv", format_table(TABLE)), *options, status=2)


def test_repeated_names(cli, write):
    path = write("t.csv", format_table(TABLE, names=["a", "b", "a", "y"]))
    assert "columns 1 and 3 are both named 'a'" in cli.fails("fit", path, "-y", "y")
    assert_fits(cli.json("fit", path, "-y", "y", "--ignore", "1"), TABLE[:, 1:3], TABLE[:, 3])


def test_row_weights_repeat_rows(cli, write):
    result = cli.json(
        "fit", write("t.csv", format_table(TABLE)), "-y", "y", "--row-weights", "count"
    )
    repeated = np.repeat(TABLE, TABLE[:, 2].astype(int), axis=0)
    assert_fits({**result, "rows": len(repeated)}, repeated[:, :2], repeated[:, 3])


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_levels_after_the_first_block(cli, write, threads):
    table = make_table(60_000)
    labels = ["mid", "top"] * 30_000
    labels[35_000:35_003] = ['say "hi"'] * 3
    labels[-2:] = ["a, first"] * 2
    cells = ['"' + label.replace('"', '""') + '"' for label in labels]
    path = write("t.csv", add_column("kind", cells, table))
    result = cli.json("fit", path, "-y", "y", "--threads", threads)
    assert result["inputs"][:3] == ["kind=mid", 'kind=say "hi"', "kind=top"]
    assert_fits(result, np.column_stack([one_hot(labels), table[:, :3]]), table[:, 3])
    assert result == cli.json("fit", path, "-y", "y", "--threads", threads)


def test_numbers_as_levels(cli, write):
    path = write("t.csv", add_column("k", ["1", "2.0", "007", "1.0", "2", "007"] * 2, TABLE))
    result = cli.json("fit", path, "-y", "y", "--categorical", "k")
    assert len(result["inputs"]) == 5
    assert set(result["inputs"][:2]) < {"k=1", "k=2", "k=007"}


@pytest.mark.parametrize("variant", ["CAFÉ", "café.", "\uff43afé"])
def test_levels_that_look_alike(cli, write, variant):
    path = write("t.csv", add_column("k", ["café", "bar"] * 5 + [variant] * 2, TABLE))
    assert "line 12, column 'k': the levels 'café' and" in cli.fails("fit", path, "-y", "y")
    assert len(cli.json("fit", path, "-y", "y", "--categorical", "k")["inputs"]) == 5


def test_one_message_lists_every_unusable_column(cli, write):
    rows = [
        f"{'oops' if i == 3 else i},{i % 2}.5 kg,${i % 3},2020-01-0{i % 2 + 1},id{i},"
        f"{'inf' if i == 4 else i},{7 if i == 5 else 'ab'[i % 2]},{i * i}"
        for i in range(9)
    ]
    text = "\n".join(["mixed,mass,cost,day,key,far,kind,y", *rows])
    lines = cli.fails("fit", write("t.csv", text), "-y", "y").strip().splitlines()
    expected = [
        "line 5, column 'mixed': 'oops' is text among numbers",
        "column 'mass': '0.5 kg' is a number with a unit",
        "column 'cost': '$0' is a number with a unit, a currency",
        "column 'day': '2020-01-01' is a date",
        "column 'key': 'id0' is one of nearly as many distinct values as rows",
        "line 6, column 'far': 'inf' is infinite",
        "line 7, column 'kind': '7' is a number among text",
    ]
    for line, cause in zip(lines, expected, strict=True):
        assert cause in line


@pytest.mark.parametrize(
    ("value", "last", "cause"),
    [
        ("1", "1e999", "infinite"),
        ("1", "infant", "text among numbers"),
        ("1", "1.2.3", "text among numbers"),
        ("1", "-", "--na"),
        ("a", "3", "number among text"),
    ],
)
def test_a_late_cell_never_retypes_its_column(cli, write, value, last, cause):
    path = write("t.csv", add_column("k", [value] * 29_999 + [last], make_table(30_000)))
    message = cli.fails("fit", path, "-y", "y")
    assert "line 30001, column 'k'" in message
    assert cause in message


def write_labels(write, labels):
    return write("t.csv", "k,y\n" + "".join(f"{k},{i % 7}\n" for i, k in enumerate(labels)))


@pytest.mark.parametrize("template", ["k{:0100}", '"{:0100}"'])
@pytest.mark.parametrize("from_pipe", [False, True])
def test_levels_that_repeat_only_after_the_first_block(cli, write, template, from_pipe):
    """The first block has about 2,500 rows, which all differ."""
    path = write_labels(write, (template.format(i % 4500) for i in range(13_500)))
    stdin = (cli.directory / path).read_bytes() if from_pipe else None
    report = cli.json("fit", "-" if from_pipe else path, "-y", "y", stdin=stdin)
    assert len(report["inputs"]) == 4499


@pytest.mark.parametrize("template", ["{}", "person_number_{}"])
def test_absorbed_levels_from_several_workers(cli, write, template):
    labels = [i * 7919 % 70_000 for i in range(140_000)]
    rows = (f"{template.format(k)},{i % 3},{2 * (i % 3) + k % 11}\n" for i, k in enumerate(labels))
    path = write("t.csv", "k,x,y\n" + "".join(rows))
    cli("fit", path, "-y", "y", "--absorb", "k", "--threads", 3, "-o", "model")
    outputs = [float(line) for line in cli("predict", "model", path).stdout.split()[1:]]
    expected = [2 * (i % 3) + k % 11 for i, k in enumerate(labels)]
    np.testing.assert_allclose(outputs, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("template", ["id{}", '"{:09}"'])
@pytest.mark.parametrize("row_count", [60_000, 300_000])
def test_identifiers_beyond_the_first_block(cli, write, template, row_count):
    path = write_labels(write, (template.format(i) for i in range(row_count)))
    message = cli.fails("fit", path, "-y", "y")
    assert "line 2, column 'k'" in message
    assert "like an identifier" in message
    assert "absorb" in message


def test_integers_that_no_double_holds(cli, write):
    for step, suffix in [(1, ""), (1, ".0"), (2**20, "")]:
        x = [1_700_000_000_000_000_000 + step * i for i in range(4)]
        text = "x,y\n" + "".join(f"{x[i]}{suffix},{2 * i + 1}\n" for i in range(4))
        array = np.column_stack([x, [1, 3, 5, 7]])
        for path in write("t.csv", text), write("t.npy", encode_npy(array)):
            if step == 1:
                assert "precision" in cli.fails("fit", path, "-y", "2")
            else:
                assert cli.json("fit", path, "-y", "2")["weights"][0][0] == pytest.approx(2 / step)


def test_rounded_integers_that_are_far_apart(cli, write):
    x = [1_700_000_000_000_000_001 + 86_400 * 10**9 * day for day in range(30)]
    array = np.column_stack([x, 2 * np.arange(30)])
    text = "x,y\n" + "".join(f"{time},{y}\n" for time, y in array)
    for path in write("t.csv", text), write("t.npy", encode_npy(array)):
        slope = cli.json("fit", path, "-y", "2")["weights"][0][0]
        assert slope * 86_400e9 == pytest.approx(2, rel=1e-10)


@pytest.mark.parametrize(
    "cell", ["", " ", '""', "NA", "n/a", "NaN", "-nan", "NULL", "?", "-200.0", "x"]
)
def test_missing_cells(cli, write, cell):
    lines = format_lines(TABLE)
    path = write("t.csv", "\n".join([lines[0], f"1,{cell},3,4", *lines[1:]]))
    result = cli.json("fit", path, "-y", "y", "--na=-200,X")
    assert_fits_table(result, TABLE)
    assert result["dropped_rows"] == 1
    assert cli.json("fit", path, "-y", "y", "--ignore", "price")["dropped_rows"] == 0
    message = cli.fails("fit", path, "-y", "y", "--na=-200,X", "--missing", "error")
    assert "line 2, column 'price'" in message


def test_a_late_value_in_an_unnamed_column(cli, write):
    text = format_table(make_table(30_000)).replace(",", ",,") + "1,9,2,,3,,4\n"
    assert "line 30002: cell 2 holds '9'" in cli.fails("fit", write("t.csv", text), "-y", "y")


def test_autoregression_keeps_missing_rows_in_position(cli, write):
    series = np.round(np.random.default_rng(0).normal(size=30), 3)
    cells = ["" if i == 10 else str(value) for i, value in enumerate(series)]
    result = cli.json("fit", write("t.csv", "\n".join(["s", *cells])), "-y", "s", "--delays", "1")
    rows = np.array([i for i in range(1, 30) if i not in (10, 11)])
    assert_fits(result, series[rows - 1, None], series[rows])


# ---- With a model ----


@pytest.fixture
def model(cli, write):
    """y = a + 10 b + 100 [k = on], with -9 for a missing cell."""
    text = "a,b,k,y\n0,0,off,0\n1,0,off,1\n0,1,off,10\n0,0,on,100\n2,3,on,132\n"
    cli("fit", write("train.csv", text), "-y", "y", "--na=-9", "-o", "model")
    return "model"


def read_predictions(run):
    return [float(row["predicted_y"]) for row in csv.DictReader(io.StringIO(run.stdout))]


def test_predict_gives_a_row_for_each_row(cli, write, model):
    text = "K;extra;b;a\non;x;2;1,5\n;;;\nnew;x;2;1\noff;x;-9;1\n\noff;x;1;1\n;;;\n"
    expected = [121.5, np.nan, np.nan, np.nan, 11]
    np.testing.assert_allclose(
        read_predictions(cli("predict", model, write("t.csv", text))), expected
    )


def test_predict_names_the_absent_columns(cli, write, model):
    assert "no columns 'a', 'k'" in cli.fails("predict", model, write("t.csv", "b,z\n1,2\n"))


def test_kept_cells_are_unchanged(cli, write, model):
    cells = ["007", "1.50", 'a "b", c\nd', "", " x ", "NA", "9007199254740993"]
    stream = io.StringIO()
    csv.writer(stream).writerows([["a", "b", "k", "id"], *([1, 1, "on", cell] for cell in cells)])
    run = cli("predict", model, write("t.csv", stream.getvalue()), "--keep", "id,a")
    assert [row[:2] for row in csv.reader(io.StringIO(run.stdout))][1:] == [[c, "1"] for c in cells]


def test_unnamed_columns_match_by_position(cli, write, model):
    run = cli("predict", model, write("t.csv", "1,2,on\n3,4,off\n"))
    np.testing.assert_allclose(read_predictions(run), [121, 43])
    assert "in order" in run.stderr
    assert "4 unnamed columns" in cli.fails("predict", model, write("u.csv", "1,2,on,4\n" * 2))


def test_zero_padded_names_are_not_default_names(cli, write):
    cli("fit", write("train.csv", "c01,c02,y\n0,0,0\n1,0,1\n0,1,10\n"), "-y", "y", "-o", "model")
    path = write("t.csv", "c02,c03\n1,2\n")
    assert "no column 'c01'" in cli.fails("predict", "model", path)


def test_score_finds_its_target(cli, write, model):
    inputs = write("x.csv", "a,b,k\n1,1,on\n2,1,off\n")
    for arguments in [
        [write("t.csv", "y,a,b,k\n113,1,1,on\n12,2,1,off\n")],
        [write("u.csv", "z,a,b,k\n113,1,1,on\n12,2,1,off\n"), "-y", "z"],
        [inputs, "--target-file", write("y.txt", "113\n12\n")],
    ]:
        scores = json.loads(cli("score", model, *arguments, "--json").stdout)
        assert scores["mse"] == pytest.approx([2])
    assert "no column 'y'" in cli.fails("score", model, inputs)


def test_a_model_with_the_level_na(cli, write):
    text = '"k","y"\n"NA",5\n"AF",1\n"NA",7\n"AF",3\n'
    cli("fit", write("train.csv", text), "-y", "y", "-o", "model")
    quoted = write("quoted.csv", '"id","k"\n1,"NA"\n2,NA\n3,"AF"\n')
    np.testing.assert_allclose(read_predictions(cli("predict", "model", quoted)), [6, np.nan, 2])
    plain = write("plain.csv", "id,k\n1,NA\n2,\n3,AF\n")
    np.testing.assert_allclose(read_predictions(cli("predict", "model", plain)), [6, np.nan, 2])


def test_stored_missing_codes_match_in_any_case(cli, write):
    path = write("train.csv", "x,y\n1,2\n2,4\nfehlt ö,9\n3,6\n")
    cli("fit", path, "-y", "y", "--na", "fehlt ö", "-o", "model")
    run = cli("predict", "model", write("t.csv", "x\n4\nFEHLT\u00a0O\u0308\n5\n"))
    np.testing.assert_allclose(read_predictions(run), [8, np.nan, 10])
