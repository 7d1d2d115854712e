"""purelin-mpi and purelin_mpi_fit, with all ranks on this machine, over shared memory."""

import csv
import gzip
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sharding import (
    SHARD_COUNTS,
    TABLES,
    assert_agree,
    assert_known_answer,
    assert_same_numbers,
    load_table,
    make_collinear,
    make_sorted_levels,
    write_shards,
)

LOCAL_ONLY = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers forbid the others
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",  # or each failed job lingers for seconds
}


@pytest.fixture
def mpirun(build, tmp_path):
    if not (build / "purelin-mpi").exists():
        pytest.skip("built without MPI")

    def run(*arguments, status=0):
        process = subprocess.run(
            ["mpirun", "--oversubscribe", "--timeout", "60", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | LOCAL_ONLY,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert process.returncode == status, process.stderr
        return process

    return run


@pytest.fixture
def fit(mpirun, build):
    def run(ranks, *arguments, status=0):
        return mpirun("-n", ranks, build / "purelin-mpi", "fit", *arguments, status=status)

    return run


@pytest.fixture
def compare_with_serial(fit, cli):
    """Checks the result and the notes against those of `purelin fit`, and gives the notes."""

    def check(ranks, line):
        actual, expected = fit(ranks, *line.split(), "--json"), cli("fit", *line.split(), "--json")
        assert_same_numbers(json.loads(actual.stdout), json.loads(expected.stdout))
        assert actual.stderr == expected.stderr
        return actual.stderr

    return check


def make_lines(count):
    return [f"{i},{i * i % 17},{i % 5 + 0.25}\n" for i in range(count)]


@pytest.mark.parametrize("ranks", SHARD_COUNTS)
@pytest.mark.parametrize("name", TABLES)
def test_ranks_agree_with_one_process(fit, cli, tmp_path, request, name, ranks):
    table = load_table(name, request)
    files = write_shards(table, ranks, tmp_path)
    table.to_csv(tmp_path / "all.csv", index=False)
    if len(table) > 1000 and ranks != 3:  # large enough to divide
        files = ["all.csv"]
    actual = json.loads(fit(ranks, *files, "-y", "y", "--json").stdout)
    assert_agree(actual, cli.json("fit", "all.csv", "-y", "y"), table)
    assert_known_answer(name, actual)


def test_accuracy_bound_requires_refinement(fit, cli, tmp_path):
    table = make_collinear()
    table.to_csv(tmp_path / "all.csv", index=False)
    refined, unrefined = (
        json.loads(fit(3, "all.csv", "-y", "y", "--json", "--solver", solver).stdout)
        for solver in ("auto", "cholesky")
    )
    assert refined["passes"] > 1
    with pytest.raises(AssertionError):
        assert_agree(unrefined, refined, table)


@pytest.mark.parametrize(
    "options",
    [
        "-y y --ridge loo",
        "-y y --stats --poly 3 --no-bias",
        "-y kind",
        "-y y --solver qr --threads 2",
        "-y y --solver batch-lms --epochs 30",
        "-y y --solver mixed",
        "-y y --delays 0,2",
    ],
)
def test_fit_options_match_serial_fit(compare_with_serial, tmp_path, options):
    make_sorted_levels().fillna({"kind": "lime"}).to_csv(tmp_path / "all.csv", index=False)
    compare_with_serial(3, f"all.csv {options}")


@pytest.mark.parametrize(("order", "kind"), [("C", "f8"), ("F", "f4")])
def test_arrays_are_partitioned_with_their_targets(compare_with_serial, tmp_path, order, kind):
    rng = np.random.default_rng(7)
    x = np.array(rng.normal(size=(1001, 4)), kind, order=order)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", np.digitize(x.sum(axis=1), [-1, 1]))
    assert "add --classify" in compare_with_serial(7, "x.npy --target-file y.npy")


def test_more_inputs_than_rows(compare_with_serial, tmp_path):
    np.save(tmp_path / "wide.npy", np.random.default_rng(8).normal(size=(20, 301)))
    compare_with_serial(3, "wide.npy -y 301")


def test_quoted_line_breaks(compare_with_serial, tmp_path):
    table = make_sorted_levels()
    table["kind"] = table.kind.replace({"fig": 'a "fig",\n1,2\n', "plum": "\nplum"})
    table.to_csv(tmp_path / "all.csv", index=False)
    compare_with_serial(7, "all.csv -y y")


def test_notes_from_any_rank_are_printed_once(compare_with_serial, write):
    lines = make_lines(9000)
    lines[5000:5000] = ["# recalibrated\n"]
    lines[8000:8000] = ["# again\n"]
    for name in "a.csv", "b.csv":
        write(name, "Readings\n\na,b,y\n" + "".join(lines) + "\nSource: a meter\n")
    notes = compare_with_serial(7, "a.csv b.csv -y y")
    assert "line 5004: skipped '# recalibrated' as a comment (and 3 more" in notes
    assert "as a title; the table starts at line 3 (and 1 more" in notes


def test_unsplittable_files_are_read_by_one_rank(compare_with_serial, fit, write):
    text = "a,b,y\n" + "".join(make_lines(90_000))
    write("a.csv", text)
    write("b.csv.gz", gzip.compress(text.encode(), 1))
    compare_with_serial(3, "a.csv b.csv.gz -y y")
    notes = fit(2, "a.csv", "-y", "y", "--delays", "0-1").stderr
    assert "a.csv: one process read the whole file, because delays" in notes


def test_model_and_report_match_serial_fit(fit, cli, tmp_path):
    make_sorted_levels().to_csv(tmp_path / "all.csv", index=False)
    printed = fit(3, "all.csv", "-y", "y", "-o", "model", "--report", "many.html").stdout
    assert printed.splitlines()[0] in cli("show", "model").stdout
    cli("fit", "all.csv", "-y", "y", "--report", "one.html")
    many, one = ((tmp_path / f"{name}.html").read_text() for name in ("many", "one"))
    assert many.count("<svg") == one.count("<svg") > 1
    assert abs(len(many) - len(one)) < 100  # with every rank's rows in the plots


def test_summaries_need_only_the_first_rank(compare_with_serial, cli, tmp_path):
    make_collinear().to_csv(tmp_path / "all.csv", index=False)
    cli("summarize", "all.csv", "-y", "y", "-o", "all.sum")
    compare_with_serial(2, "all.sum --ridge 1")


def insert_bad_cell(lines):
    lines[59_000] = "1,oops,2\n"


def insert_two_bad_rows(lines):
    lines[38_000] = "1,2\n"
    insert_bad_cell(lines)


def insert_case_variants(lines):
    for i, line in enumerate(lines):
        lines[i] = ("Male" if i > 59_000 else "male" if i < 100 else "female") + line[
            line.find(",") :
        ]


@pytest.mark.parametrize(
    ("corrupt", "substring"),
    [
        (insert_bad_cell, "rank 2: data.csv, line 59002, column 'b'"),
        (insert_two_bad_rows, "rank 1: data.csv, line 38002: 2 cells"),
        (insert_case_variants, "column 'a': the levels 'male' and 'Male' differ only"),
    ],
)
def test_bad_input_on_one_rank_ends_the_job(fit, cli, write, tmp_path, corrupt, substring):
    lines = make_lines(60_000)
    corrupt(lines)
    write("data.csv", "a,b,y\n" + "".join(lines))
    write("model", "the old model")
    job = fit(3, "data.csv", "-y", "y", "-o", "model", status=1)
    assert substring in job.stderr
    assert job.stderr.count("purelin: error") == 1
    assert job.stdout == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "model"]
    assert (tmp_path / "model").read_text() == "the old model"
    assert substring.split(": ")[-1] in cli.fails("fit", "data.csv", "-y", "y")


@pytest.mark.parametrize(
    ("line", "status", "substring"),
    [
        ("data.csv --tagret y", 2, "'purelin-mpi fit --help' lists"),
        ("data.csv -y z", 2, "no column 'z'"),
        ("data.csv -y y --solver nlms", 2, "rows on several machines cannot give"),
        ("- -y y", 2, "by one process"),
        ("pipe -y y", 2, "only one process can read"),
        ("data.csv other.csv -y y", 1, "rank 1: other.csv has no column 'b'"),
    ],
)
def test_errors_are_printed_once(fit, write, tmp_path, line, status, substring):
    write("data.csv", "a,b,y\n" + "".join(make_lines(9)))
    write("other.csv", "a,c,y\n" + "".join(make_lines(8)))
    os.mkfifo(tmp_path / "pipe")
    assert fit(2, *line.split(), status=status).stderr.count(substring) == 1


@pytest.mark.parametrize(
    ("other", "substring"), [(1, "DATA is not the same"), (None, "cannot read")]
)
def test_ranks_must_see_the_same_files(mpirun, build, tmp_path, other, substring):
    job = []
    for name, seed in ("here", 0), ("there", other):
        (tmp_path / name).mkdir()
        if seed is not None:
            np.save(tmp_path / name / "x.npy", np.random.default_rng(seed).random((50, 3)))
        job += [":", "-n", 1, "--wdir", tmp_path / name, build / "purelin-mpi"]
        job += ["fit", "x.npy", "-y", 3]
    assert f"rank 1: {substring}" in mpirun(*job[1:], status=1).stderr


def test_help_is_printed_once(fit):
    assert fit(2, "--help").stdout.count("Usage: purelin-mpi fit") == 1


@pytest.mark.parametrize("ranks", SHARD_COUNTS)
@pytest.mark.parametrize("environment", [[], ["-x", "OMP_NUM_THREADS=4"]], ids=["cores", "omp"])
def test_purelin_mpi_fit(mpirun, build, ranks, environment):
    job = mpirun("-n", ranks, "--bind-to", "none", *environment, build / "tests/scale/check_ranks")
    assert len(job.stdout.split()) == 9


def test_example_builds_against_installed_library(mpirun, libdir, root, tmp_path, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(libdir / "pkgconfig"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libdir))
    line = 'mpicc -Wall -Wextra -Werror "$0" $(pkg-config --cflags --libs purelin-mpi) -o ranks'
    subprocess.run(["sh", "-c", line, root / "docs/examples/ranks.c"], cwd=tmp_path, check=True)
    assert mpirun("-n", 4, "./ranks").stdout == "4000 rows: y = 2 a -3 b +5\n"


def test_the_benchmark_runs(mpirun, root, build, tmp_path):
    command = [sys.executable, root / "bench/scaling.py", "--quick", "--output", tmp_path]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(build / "src/python")}, check=True)
    for name in "scaling", "scaling-dask":
        (row,) = csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines())
        assert float(row["digits alike"]) >= 10


@pytest.mark.slow
def test_messages_past_two_gigabytes(mpirun, build):
    assert mpirun("-n", 2, build / "tests/scale/check_long_messages").stderr == ""
