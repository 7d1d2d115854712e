"""svmlight text through the command. scikit-learn writes the files, and NumPy solves them."""

import gzip
import io
import re

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

# label = 1 + 2 f1 + 3 f2 + 4 f3
ROWS = "3 1:1\n4 2:1\n5 3:1\n1\n8 1:0.5 2:2\n11 1:1 3:2\n"
WEIGHTS = [2, 3, 4]


def make_problem(row_count=200, column_count=12):
    random = np.random.default_rng(0)
    x = random.normal(size=(row_count, column_count))
    x *= random.random(x.shape) < 0.3
    return x, x @ random.normal(size=column_count) + random.normal(size=row_count)


def dump(x, y, **options):
    file = io.BytesIO()
    dump_svmlight_file(x, y, file, **options)
    return file.getvalue()


def solve(x, y):
    return np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[0][:-1]


def parse_predictions(process):
    return [float(line) for line in process.stdout.splitlines()[1:]]


@pytest.fixture
def model(cli, write):
    cli("fit", write("rows.svm", ROWS), "-o", "model")
    return "model"


@pytest.mark.parametrize("first_index", [0, 1])
def test_scikit_learn_files_are_read_in_blocks(cli, write, first_index):
    x, y = make_problem(12_000)
    query_ids = np.arange(len(y)) // 10
    text = dump(x, y, zero_based=not first_index, comment='"a 99:1', query_id=query_ids)
    result = cli.json("fit", write("data", text), "--threads", 2, "-o", "model")
    assert result["inputs"] == [f"f{j + first_index}" for j in range(12)]
    assert result["weights"][0] == approx(solve(x, y), rel=1e-10)
    process = cli("predict", "model", "data")
    assert parse_predictions(process) == approx(x @ result["weights"][0] + result["bias"][0])
    assert "line 5: left out 'qid:0'" in process.stderr
    assert "(and 11999 more like it)" in process.stderr
    assert cli.json("score", "model", "data")["mse"] == approx(result["mse"])
    message = cli.fails("fit", write("bad", text + b"1 2:x\n"))
    assert "bad, line 12005: '2:x' has a value that is not a number" in message


@pytest.mark.parametrize(
    "text",
    [
        ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        ROWS.replace("\n", ' # 9:1, "\n\n'),
        ROWS.replace(" ", " \t ").replace("\n", " \n "),
        "\ufeff" + ROWS.rstrip(),
        "1\n" * 30 + ROWS,
        re.sub(r"(?m)^(?=\d)|(?<=:)", "+", ROWS),
        ROWS.replace("1:1 3:2", "3:2 0000000001:1e0 2:0"),
    ],
)
def test_spellings_give_the_same_weights(cli, write, text):
    assert cli.json("fit", write("data", text))["weights"][0] == approx(WEIGHTS)


def test_files_and_pipes_share_their_indices(cli, write):
    lines = ROWS.splitlines(keepends=True)
    write("a", "".join(lines[:2]))
    write("b.gz", gzip.compress("".join(lines[2:4]).encode()))
    write("labels", "1\n")
    write("empty", "")
    result = cli.json("fit", "a", "b.gz", "labels", "empty", "-", stdin="".join(lines[4:]))
    assert (result["rows"], result["weights"][0]) == (7, approx(WEIGHTS))


def test_a_long_pipe_needs_its_indices(cli):
    text = ROWS.replace("\n", " #" + "x" * 1000 + "\n") * 6000
    assert "--features" in cli.fails("fit", "-", stdin=text, status=2)
    assert cli.json("fit", "-", "--features", 3, stdin=text)["weights"][0] == approx(WEIGHTS)


def test_an_index_is_the_same_input_in_every_file(cli, write, model):
    process = cli(
        "predict", model, write("new", "0 0:9 1:1\n1,2 3:1 99999999999999999999999:1\n2:1")
    )
    assert parse_predictions(process) == approx([3, 5, 4])
    assert "new, line 1: left out '0:9', as the model has no input" in process.stderr
    assert parse_predictions(cli("predict", model, write("new", "7\n7\n"))) == approx([1, 1])
    assert parse_predictions(cli("predict", model, write("new", "f3,f2,f1\n1,0,0\n"))) == approx(
        [5]
    )

    cli("fit", write("zero", ROWS.replace("1:", "0:")), "-o", model)
    assert parse_predictions(cli("predict", model, write("new", "0 3:1\n"))) == approx([5])


def test_a_model_of_other_data_needs_the_indices(cli, write):
    cli("fit", write("data", "a,b,y\n0,0,0\n1,0,1\n0,1,10\n"), "-y", "y", "-o", "model")
    write("new", "0 1:1\n")
    assert "--features 0-1 or --features 1-2" in cli.fails("predict", "model", "new", status=2)
    for indices, expected in ("0-1", 10), ("1-2", 1):
        process = cli("predict", "model", "new", "--features", indices)
        assert parse_predictions(process) == approx([expected])


@pytest.mark.parametrize(
    ("options", "columns"), [(["-x", "f7,f2,f3"], [7, 2, 3]), (["--ignore", "3-"], [0, 1])]
)
def test_inputs_can_be_selected(cli, write, options, columns):
    x, y = make_problem()
    result = cli.json("fit", write("data", dump(x, y)), *options, "-o", "model")
    assert result["weights"][0] == approx(solve(x[:, columns], y))
    assert cli.json("score", "model", "data")["mse"] == approx(result["mse"])


def test_labels_become_classes(cli, write):
    x, y = make_problem(column_count=2)
    text = re.sub(rb"(?m)^1 ", b"+1 ", dump(x, np.sign(y)))
    assert "add --classify" in cli("fit", write("data", text)).stderr
    result = cli.json("fit", "data", "--classify", "-o", "model", "--report", "page.html")
    assert result["classes"] == ["-1", "1"]
    assert result["weights"][0] == approx(solve(x, np.sign(y)))
    predicted = parse_predictions(cli("predict", "model", "data"))
    assert result["accuracy"] == approx(np.mean(predicted == np.sign(y)))

    np.savetxt(cli.directory / "dense", np.c_[x, np.sign(y)], "%.16g")
    cli("fit", "dense", "-y", 3, "--classify", "--report", "dense.html")
    actual, expected = (
        re.findall("<circle.*?>", (cli.directory / name).read_text())
        for name in ("page.html", "dense.html")
    )
    assert (len(actual), actual) == (len(y), expected)


def test_missing_values_drop_their_rows(cli, write):
    write("data", ROWS + "nan 1:1\n9 2:NA\n9 3:-200\n")
    result = cli.json("fit", "data", "--na=-200")
    assert (result["dropped_rows"], result["weights"][0]) == (3, approx(WEIGHTS))
    assert "line 7: 'nan' is missing" in cli.fails("fit", "data", "--missing", "error")


def test_rounded_integers_are_not_fitted_silently(cli, write):
    text = "".join(f"{i} 1:{1700000000000000001 + 100 * i}\n" for i in range(20))
    assert "'f1'" in cli.fails("fit", write("data", text))


def test_summaries_merge_under_the_same_indices(cli, write):
    x, y = make_problem()
    x[:100, -1] = 0
    write("a", dump(x[:100], y[:100]))
    write("b", dump(x[100:], y[100:]))
    cli("summarize", "a", "-o", "narrow.sum")
    assert "outside 0-10; summarize all" in cli.fails("fit", "narrow.sum", "b")
    for name in "ab":
        cli("summarize", name, "--features", "0-11", "-o", f"{name}.sum")
    for second in "b.sum", "b":
        assert cli.json("fit", "a.sum", second)["weights"][0] == approx(solve(x, y))


@pytest.mark.parametrize("options", [[], ["--delays", "0-1"], ["--classify"]])
def test_compare_solves_the_same_problem_as_fit(cli, write, options):
    x, y = make_problem(column_count=3)
    arguments = [write("a", dump(x[:90], y[:90] > 0)), write("b", dump(x[90:], y[90:] > 0))]
    fitted = cli.json("fit", *arguments, *options)
    compared = cli.json("compare", *arguments, *options, "--epochs", 1)
    assert compared["rows"] == fitted["rows"]
    assert compared["solvers"][0]["mse"] == approx(fitted["mse"][0])


def test_many_inputs_give_short_results(cli, write):
    random = np.random.default_rng(0)
    x = sparse.random_array((300, 100_000), density=1e-4, rng=random, format="csr")
    y = random.normal(size=300)
    write("data", dump(x, y))
    process = cli("fit", "data", "--features", "0-99999", "--ridge", 1, "--no-bias", "-o", "model",
                  "--report", "page.html")  # fmt: skip
    assert len(process.stdout + process.stderr) < 5000
    assert (cli.directory / "page.html").stat().st_size < 100_000
    expected = x.T @ np.linalg.solve((x @ x.T).toarray() + np.eye(300), y)
    assert np.abs(cli.json("show", "model")["weights"][0] - expected).max() < 1e-9


def test_compare_does_not_expand_many_sparse_inputs(cli, write):
    write("data", "".join(f"{i % 3} {30 * i + 1}:1\n" for i in range(1000)))
    errors = {
        row["solver"]: row["error"] for row in cli.json("compare", "data", "--ridge", 1)["solvers"]
    }
    assert (errors["auto"], errors["cg"]) == (None, None)
    assert errors["qr"].endswith("a dense matrix of 228 MiB")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 1:1 2:5", "the index of input 'f2' is repeated"),
        ("1 2:1 2:1", "the index of input 'f2' is repeated"),
        ("1 2:", "'2:' has no value"),
        ("1 2", "'2' is not index:value"),
        ("1 -2:1", "'-2:1' is not index:value"),
        ("1 2:1,5", "'2:1,5' has a value that is not a number"),
        ("1 2:1e999", "'2:1e999' is infinite"),
        ("1,3 2:1", "'1,3' lists several labels"),
        ("2:1 3:1", "'2:1' starts a row that has no label"),
        ("a,b,y", "'a,b,y' is not a number"),
        ("spam 2:1", "'spam' is not a number"),
        ("1 2000001:1", "the index of '2000001:1' exceeds the limit"),
        ("1 18446744073709551617:1", "the index of '18446744073709551617:1' exceeds the limit"),
    ],
)
def test_errors_name_the_line_and_the_cause(cli, write, line, message):
    assert f"data, line 7: {message}" in cli.fails("fit", write("data", ROWS + line))


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--features 2", 1, "line 3: '3:1' has an index outside 1-2"),
        ("--features 3000000", 1, "exceed the limit of 2000000"),
        ("--features 5-2", 2, "--features takes a range"),
        ("--absorb f1", 2, "--absorb does not apply"),
        ("-y f1", 2, "whose target is each row's label"),
    ],
)
def test_options_that_do_not_fit_are_rejected(cli, write, options, status, message):
    assert message in cli.fails("fit", write("data", ROWS), *options.split(), status=status)


@pytest.mark.parametrize(
    ("text", "options"),
    [("1,12:30\n", []), ("1 12:30:00\n", []), ("1 12:30\n", ["--delimiter", "space"])],
)
def test_times_are_not_entries(cli, write, text, options):
    rows = text * 3 + text.replace("12", "13") * 3
    result = cli.json("fit", write("data", rows), "-y", 1, "--categorical", 2, *options)
    assert result["inputs"][0].startswith("c2=13:30")
