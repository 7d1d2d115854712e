"""Each way to install, used from outside the checkout. Each compiles everything from scratch."""

import os
import subprocess
import sys
import sysconfig

import purelin
import pytest

# NumPy's and SciPy's own copies of OpenBLAS work before, between and after purelin's calls.
PROGRAM = """
import importlib, importlib.resources, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
import numpy as np, purelin, scipy.linalg, threadpoolctl

assert purelin.__file__.startswith(sys.prefix)
for name in ("py.typed", "_core.pyi", "sklearn.py", "dask.py"):
    assert (importlib.resources.files(purelin) / name).is_file()
X, y = np.hsplit(np.random.default_rng(0).standard_normal((3000, 301)), [300])
pools = threadpoolctl.threadpool_info()
for solver in ("auto", "cholesky", "svd"):
    weights = purelin.fit(X, y, bias=False, solver=solver).weights.T
    assert np.allclose(weights, scipy.linalg.solve(X.T @ X, X.T @ y), rtol=0, atol=1e-12)
assert threadpoolctl.threadpool_info() == pools
print(*{line.split()[-1] for line in open("/proc/self/maps")})
"""


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def install_and_use(source, root, directory):
    """Returns the files that Python loaded. The new environment borrows this one's packages."""
    python = directory / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", directory / "env")
    (packages,) = directory.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(python, "-m", "pip", "install", source, cwd=directory)
    command = directory / "env/bin/purelin"
    assert purelin.__version__ in run(command, "--version")
    run(command, "fit", root / "docs/samples/houses.csv", "-y", "price", "-o", directory / "model")
    assert purelin.load(directory / "model").report["rows"] == 80
    run(python, "-c", PROGRAM, "scipy.linalg", "purelin", cwd=directory)
    return run(python, "-c", PROGRAM, "purelin", "scipy.linalg", cwd=directory).split()


def test_the_self_contained_wheel(root, tmp_path):
    run(root / "scripts/wheel", tmp_path)
    (wheel,) = tmp_path.glob("purelin-*-abi3-manylinux*.whl")
    loaded = install_and_use(wheel, root, tmp_path)
    assert any("purelin.libs/libopenblas" in path for path in loaded)
    borrowed = [path for path in loaded if "site-packages" not in path]
    assert not [path for path in borrowed if any(map(path.count, ("blas", "lapack", "gomp")))]


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["", "git+file://"])
def test_from_the_sources(scheme, root, tmp_path):
    assert install_and_use(f"{scheme}{root}", root, tmp_path)
