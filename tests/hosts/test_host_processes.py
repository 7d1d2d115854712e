"""Fits beside OpenMP and each build of OpenBLAS, after a fork, and under resource limits."""

import os
import resource
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import purelin
import pytest
import threadpoolctl

LIBRARY_DIRECTORY = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
OPENBLAS_LIBRARIES = ["openblas.so.0", "blas.so.3", "lapack.so.3"]
TIMEOUT = 120


@pytest.fixture(params=["pthread", "openmp", "serial"])
def run_host(request, build):
    """Runs host.c with one of Debian's builds of OpenBLAS, and returns its hashes."""
    directory = LIBRARY_DIRECTORY / f"openblas-{request.param}"
    if not directory.exists():
        pytest.skip(f"{directory} is not installed")
    openblas = " ".join(f"{directory}/lib{name}" for name in OPENBLAS_LIBRARIES)

    def run(steps, openmp_runtime=""):
        return subprocess.check_output(
            [build / "tests/hosts/host", *steps.split()],
            env=os.environ | {"LD_PRELOAD": f"{openmp_runtime} {openblas}"},
            timeout=TIMEOUT,
        ).split()

    return run


@pytest.mark.parametrize("openmp_runtime", ["libgomp.so.1", "libomp.so.5"])
def test_same_bits_beside_openmp_and_after_a_fork(run_host, openmp_runtime):
    expected = run_host("auto cholesky")
    assert len(expected) == 2
    assert run_host("openmp fork auto cholesky", openmp_runtime) == expected
    assert run_host("openmp auto cholesky fork auto cholesky", openmp_runtime) == 2 * expected


def test_fits_where_no_thread_can_start(run_host):
    """The host checks the weights. OpenBLAS's own threads, which cholesky uses, change the bits."""
    (expected,) = run_host("auto")
    for steps in ["no-threads auto cholesky", "fork no-threads auto cholesky"]:
        assert run_host(steps)[0] == expected


def test_more_threads_than_openblas_has_buffers():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120_000, 100))
    model = purelin.fit(X, X.sum(axis=1), solver="qr", threads=400)
    np.testing.assert_allclose(model.weights, 1, rtol=1e-12)


def get_default_threads(**variables):
    program = "import purelin; print(purelin.about()['threads'])"
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    return int(
        subprocess.check_output([sys.executable, "-c", program], env=environment | variables)
    )


def test_omp_num_threads_sets_the_default():
    assert get_default_threads(OMP_NUM_THREADS="1") == 1
    assert get_default_threads(OMP_NUM_THREADS="many") == get_default_threads()


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_limits_the_default(user_api):
    initial = purelin.about()["threads"]
    with threadpoolctl.threadpool_limits(initial + 1, user_api=user_api):
        assert purelin.about()["threads"] == initial + 1
    assert purelin.about()["threads"] == initial


def limit_address_space(kilobytes):
    return lambda: resource.setrlimit(resource.RLIMIT_AS, (1024 * kilobytes,) * 2)


@pytest.mark.parametrize("kilobytes", [180_000, 260_000, 340_000, 500_000])
def test_the_command_under_an_address_space_limit(cli, tmp_path, kilobytes):
    limit = limit_address_space(kilobytes)
    assert purelin.__version__ in cli("--version", preexec_fn=limit).stdout
    X = np.random.default_rng(0).standard_normal((2500, 1100))
    np.save(tmp_path / "rows.npy", np.c_[X, X.sum(axis=1)])
    for solver in ["auto", "cholesky"]:
        arguments = ["rows.npy", "-y", 1101, "--solver", solver, "--threads", 2, "-o", "model"]
        process = cli.run("fit", *arguments, preexec_fn=limit)
        if process.returncode and kilobytes < 500_000:
            assert process.returncode == 1 and "out of memory" in process.stderr
        else:
            assert process.returncode == 0, process.stderr
            np.testing.assert_allclose(purelin.load(tmp_path / "model").weights, 1, rtol=1e-10)


UNDER_A_LIMIT = """
import resource, sys, numpy as np
X = np.random.default_rng(0).standard_normal((2500, 1100))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + int(sys.argv[1]) * 2**20,) * 2)
import purelin
try:
    print(abs(purelin.fit(X, X.sum(axis=1)).weights - 1).max() < 1e-10)
except MemoryError:
    print("MemoryError")
"""


@pytest.mark.parametrize(("spare_megabytes", "expected"), [(120, "MemoryError"), (500, "True")])
def test_python_under_an_address_space_limit(spare_megabytes, expected):
    command = [sys.executable, "-c", UNDER_A_LIMIT, str(spare_megabytes)]
    assert subprocess.check_output(command, text=True, timeout=TIMEOUT).strip() == expected
