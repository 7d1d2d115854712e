"""purelin summarize, and summaries as DATA."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import purelin
import pytest
from sharding import (
    SHARD_COUNTS,
    TABLES,
    assert_agree,
    assert_known_answer,
    assert_same_numbers,
    load_table,
    make_sorted_levels,
    write_shards,
)


def summarize_each(cli, files, *options):
    for file in files:
        cli("summarize", file, "-y", "y", "-o", f"{file}.sum", *options)
    return [f"{file}.sum" for file in files]


@pytest.fixture
def daily_summaries(cli, tmp_path):
    """Two days of rows, a.csv and b.csv, and their summaries, with the targets y and z."""
    rng = np.random.default_rng(4)
    for day in "ab":
        table = pd.DataFrame(rng.normal(size=(50, 5)), columns=list("uvwyz"))
        table["g"] = rng.choice(["red", day], 50)
        table.y += table.u - 2 * table.v
        table.to_csv(tmp_path / f"{day}.csv", index=False)
        cli("summarize", f"{day}.csv", "-y", "y,z", "-o", f"{day}.sum")


@pytest.mark.parametrize("count", SHARD_COUNTS)
@pytest.mark.parametrize("name", TABLES)
def test_shards_agree_with_one_process(cli, tmp_path, request, name, count):
    table = load_table(name, request)
    table.to_csv(tmp_path / "all.csv", index=False)
    actual = cli.json("fit", *summarize_each(cli, write_shards(table, count, tmp_path)))
    assert_agree(actual, cli.json("fit", "all.csv", "-y", "y"), table)
    assert_known_answer(name, actual)


@pytest.mark.parametrize(
    "options",
    [
        "--ridge 3",
        "--ridge gcv",
        "--no-bias",
        "--stats",
        "-x g,v",
        "--ignore u,g",
        "-x 1-3 --ignore V",
        "--solver svd",
        "--solver batch-lms --epochs 20",
    ],
)
def test_a_refit_equals_a_fit_of_the_rows(cli, daily_summaries, options):
    expected = cli.json("fit", "a.csv", "b.csv", "-y", "y,z", *options.split())
    assert_same_numbers(cli.json("fit", "a.sum", "b.sum", *options.split()), expected)


def test_a_refit_on_one_target(cli, daily_summaries):
    expected = cli.json("fit", "a.csv", "b.csv", "-y", "z", "--ignore", "y")
    assert_same_numbers(cli.json("fit", "a.sum", "b.sum", "-y", "z"), expected)


def test_summaries_merge_and_mix_with_rows(cli, daily_summaries):
    expected = cli.json("fit", "a.csv", "b.csv", "-y", "y,z")
    assert_same_numbers(cli.json("fit", "b.csv", "a.sum"), expected)
    for data in "a.sum b.sum", "a.sum b.csv", "a.csv b.csv -y y,z":
        assert cli.json("summarize", *data.split(), "-o", "both") == {
            "rows": 100,
            "dropped_rows": 0,
            "inputs": list("uvwg"),
            "targets": list("yz"),
        }
        assert_same_numbers(cli.json("fit", "both"), expected)
    fewer = cli.json("fit", "a.csv", "b.csv", "-y", "y", "-x", "g,u")
    assert_same_numbers(cli.json("fit", "a.sum", "b.csv", "-y", "y", "-x", "g,u"), fewer)


def test_rows_merged_with_summary_use_its_encoding(cli, tmp_path):
    rng = np.random.default_rng(5)
    for day in range(2):
        columns = {"x": rng.normal(size=60), "zip": rng.integers(day, day + 7, 60)}
        pd.DataFrame(columns).assign(y=rng.normal(size=60), s=rng.random(60)).replace(
            {"zip": {2: -200}}
        ).to_csv(tmp_path / f"{day}.csv", index=False)
    encoding = ["--poly", "2", "--delays", "0,1", "--categorical", "zip", "--na=-200"]
    weights = "--row-weights", "s"
    summarize_each(cli, ["0.csv"], *encoding, *weights)
    expected = cli.json("fit", "0.csv", "1.csv", "-y", "y", *encoding, *weights)
    assert_same_numbers(cli.json("fit", "0.csv.sum", "1.csv", *weights), expected)
    assert_same_numbers(cli.json("fit", "0.csv.sum", "1.csv", *weights, *encoding), expected)


def test_shards_with_one_class_each_make_a_classifier(cli, tmp_path):
    rng = np.random.default_rng(6)
    table = pd.DataFrame({"x": rng.normal(size=90), "y": np.repeat(list("cab"), 30)})
    files = write_shards(table, 4, tmp_path)
    actual = cli.json("fit", *summarize_each(cli, files), "-o", "model")
    expected = cli.json("fit", *files, "-y", "y")
    assert actual["classes"] == list("abc")
    assert np.allclose(actual["weights"], expected["weights"], rtol=1e-10, atol=0)
    assert cli.json("score", "model", *files)["accuracy"] == expected["accuracy"]


def test_summaries_are_read_from_pipes(cli, daily_summaries):
    line = '"$0" summarize a.csv -y y,z -o - | "$0" fit - <(cat b.sum) --json'
    piped = subprocess.run(["bash", "-c", line, cli.path], cwd=cli.directory, capture_output=True)
    assert piped.stdout.decode() == cli("fit", "a.sum", "b.sum", "--json").stdout


def test_refit_report_has_no_row_plots(cli, daily_summaries, tmp_path):
    cli("fit", "a.sum", "--report", "page.html")
    assert "none are plotted" in (tmp_path / "page.html").read_text()


def test_a_summary_from_python_is_a_shard(cli, tmp_path):
    summary = purelin.Summary()
    summary.add(np.arange(20.0), 2 * np.arange(20.0) + 1)
    summary.save(tmp_path / "one")
    assert np.allclose(cli.json("fit", "one")["weights"], 2)
    assert "given twice" in cli.fails("fit", "one", "one")


@pytest.mark.parametrize(
    "data",
    ["a.sum a.sum", "a.sum copy.sum", "a.sum a.csv", "both.sum b.sum", "b.sum a.sum again.sum"],
)
def test_duplicate_shard_is_rejected(cli, daily_summaries, tmp_path, data):
    shutil.copy(tmp_path / "a.sum", tmp_path / "copy.sum")
    cli("summarize", "a.csv", "b.csv", "-y", "y,z", "-o", "both.sum")
    pd.read_csv(tmp_path / "a.csv", dtype=str).iloc[::-1, ::-1].to_csv(
        tmp_path / "turned.csv", index=False
    )
    cli("summarize", "turned.csv", "-y", "z,y", "-o", "again.sum")
    message = cli.fails("fit", *data.split())
    assert "the same shard is given twice" in message
    assert f"cannot merge {data.split()[-1]} with {data.split()[0]}" in message


@pytest.mark.parametrize(
    ("options", "substring"),
    [
        ("-y y,z --ignore w", "input 'w' is in one summary but not"),
        ("-y y --ignore z", "target 'z' is in one summary but not"),
        ("-y y,z --categorical u", "'u' holds levels in one summary and numbers"),
        ("-y y,z --poly 3", "powers up to 1, and the other up to 3"),
        ("-y y,z --delays 0-1", "different delays"),
    ],
)
def test_schema_mismatch_is_reported(cli, daily_summaries, tmp_path, options, substring):
    cli("summarize", "b.csv", "-o", "odd.sum", *options.split())
    message = cli.fails("summarize", "a.sum", "odd.sum", "-o", "both")
    assert "cannot merge odd.sum with a.sum" in message
    assert substring in message
    assert not (tmp_path / "both").exists()


def test_column_absent_from_some_shards_can_be_ignored(cli, daily_summaries):
    cli("summarize", "a.csv", "-y", "y,z", "--ignore", "w", "-o", "narrow.sum")
    expected = cli.json("fit", "a.csv", "b.csv", "-y", "y,z", "--ignore", "w")
    assert_same_numbers(cli.json("fit", "narrow.sum", "b.sum", "--ignore", "w"), expected)
    message = cli.fails("fit", "narrow.sum", "b.sum", "-x", "w")
    assert "narrow.sum: the summary has no input 'w'" in message


@pytest.mark.parametrize(
    "options",
    [
        *("--ridge loo", "--solver lms", "--solver rls", "--poly 2", "--delays 1"),
        *("--categorical u", "-y y --classify", "--row-weights w", "--na 7", "--missing error"),
        *("--target-file b.csv", "--skip 1", "-y u", "-x y", "--ignore nothing"),
    ],
)
def test_options_that_need_rows_are_rejected(cli, daily_summaries, options):
    message = cli.fails("fit", "a.sum", *options.split(), status=2)
    assert "the rows" in message
    assert "summar" in message


def test_excluded_column_reports_its_dropped_rows(cli, tmp_path):
    summaries = summarize_each(cli, write_shards(make_sorted_levels(), 3, tmp_path))
    notes = cli("fit", *summaries, "--ignore", "kind").stderr
    assert "'kind' is left out, but it was missing in 900 rows" in notes
    assert "left out" not in cli("fit", *summaries).stderr


def test_a_summary_without_rows(cli, daily_summaries, write):
    write("none.csv", "u,v,w,y,z,g\n")
    assert "Summarized 0 rows" in cli("summarize", "none.csv", "-y", "y,z", "-o", "none").stdout
    assert "no rows" in cli.fails("fit", "none")
    assert cli.json("fit", "none", "a.csv", "-y", "y,z")["rows"] == 50


def test_other_commands_reject_summaries(cli, daily_summaries):
    cli("fit", "a.sum", "-o", "model")
    for command in "predict model", "score model", "compare":
        assert "b.sum is a summary" in cli.fails(*command.split(), "b.sum")
    assert "summary, where a model is expected" in cli.fails("show", "b.sum")


def test_failure_preserves_existing_summary(cli, daily_summaries, tmp_path, write):
    old = (tmp_path / "b.sum").read_bytes()
    write("cut.sum", old[:-9])
    write("bad.csv", (tmp_path / "b.csv").read_text() + "1,2,oops,4,5,red\n")
    assert "cut.sum: the summary is damaged" in cli.fails("summarize", "cut.sum", "-o", "b.sum")
    assert "bad.csv, line 52" in cli.fails("summarize", "a.sum", "bad.csv", "-o", "b.sum")
    assert "also an input" in cli.fails("summarize", "a.sum", "b.sum", "-o", "b.sum", status=2)
    assert (tmp_path / "b.sum").read_bytes() == old
    assert "with -o" in cli.fails("summarize", "a.sum", status=2)
