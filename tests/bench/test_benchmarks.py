"""Each benchmark runs at its small size, and reports sound answers. No test judges a time."""

import csv
import itertools
import subprocess
import sys

import pytest


@pytest.fixture
def bench(root, tmp_path):
    """Runs a benchmark, and returns the rows of its main table."""

    def run(name, *options):
        command = [sys.executable, root / "bench" / f"{name}.py", "--quick", "--output", tmp_path]
        process = subprocess.run([*command, *options], capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
        assert "Processor:" in process.stdout
        return list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))

    return run


def test_solvers(bench, tmp_path):
    rows = bench("solvers")
    assert len({row["method"] for row in rows}) == 5
    assert min(float(row["digits"]) for row in rows) > 12
    assert (tmp_path / "solvers.png").read_bytes().startswith(b"\x89PNG")


def test_core(bench):
    assert min(float(row["digits"]) for row in bench("core")) >= 10


def test_peers(bench, tmp_path):
    bench("peers")
    rows = list(csv.DictReader((tmp_path / "peers-digits.csv").read_text().splitlines()))
    names = "purelin.fit", "estimator", "NumPy"
    assert min(float(row[name]) for row in rows for name in names) >= 10


def test_ridge(bench):
    rows = {row["measure"]: row for row in bench("ridge")}
    assert rows["outputs with the same choice"]["target"].endswith("met")


def test_nist(bench, data):
    rows = {row["set"]: row for row in bench("nist", "--data", data / "nist")}
    assert len(rows) == 11
    assert float(rows["Filip"]["purelin"]) >= 13
    assert float(rows["Filip"]["bare DPOSV"]) < 2


def test_sweep_covers_every_operation_and_repeats_a_case(bench, tmp_path):
    options = "--seed", "74", "--seconds", "600", "--cases", "28", "--only", "kernel=native"
    rows = bench("sweep", *options)
    assert {row["interface"] for row in rows} == {"c", "python", "estimator", "command"}
    assert {row["operation"] for row in rows} == {
        *("fit", "add", "predict", "stats", "gcv", "loo", "save", "load"),
        *("factors", "absorb", "classes", "sparse"),
    }
    assert min(float(row["peer digits"]) for row in rows) >= 10

    path = tmp_path / "sweep-behind.csv"
    behind = csv.DictReader(path.read_text().splitlines() if path.exists() else [])
    expected = {row["case"] for row in rows if float(row["speed-up"]) < 1 / 1.1}
    assert {row["case"] for row in behind} == expected

    # --sparse excludes the dense case 0, and keeps case 3.
    (again,) = bench("sweep", *options, "--sparse", "--only", "case=0,3")
    (first,) = (row for row in rows if row["case"] == "3")
    assert all(again[key] == first[key] for key in ("operation", "n", "m", "k", "layout", "levels"))


def test_sparse_runs_each_interface_and_skips_a_missing_peer(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("RSCRIPT", str(tmp_path / "missing"))
    jobs = "factors", "difficult-1m", "tall-skewed", "classes"
    rows = bench("sparsity", "--jobs", *jobs, "--peers", "fixest", "scikit-learn")
    interfaces = "python", "estimator", "command"
    expected = set(itertools.product(jobs, interfaces)) - {("difficult-1m", "estimator")}
    assert {(row["job"], row["interface"]) for row in rows} == expected
    assert min(float(row["digits"]) for row in rows) >= 10
    assert {row["job"] for row in rows if row["speed-up"]} == {"tall-skewed", "classes"}
    assert "fixest is not installed" in (tmp_path / "sparsity-difficult-1m.csv").read_text()
