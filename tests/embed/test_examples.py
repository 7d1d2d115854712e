"""The C and C++ examples, against the installed library and with purelin as a subproject."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy.stats import linregress

X = np.arange(3000.0)
Y = 0.5 * X + 100 * np.sin(X)
LINE = linregress(X, Y)
OUTPUTS = {
    "batches.c": "rooms: 20\ndistrict=harbour: 50\nrows dropped: 1\n",
    "one_call.c": "y = 2 x1 + 3 x2 + 1\nat (10, 20): 81\n",
    "streaming.c": f"3000 rows: slope {LINE.slope:g}, standard error {LINE.stderr:g}\n",
    "row_source.c": "y = 1 + 2 t + 3 t^2 + 4 t^3\n",
    "from_csv.c": f"x: {LINE.slope:g}\nbias: {LINE.intercept:g}\n",
    "from_cpp.cpp": "100 degrees a volt, from -50\n",
}


def run(*command, stdin="", **variables):
    process = subprocess.run(
        command, input=stdin, env=os.environ | variables, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def run_example(name, program, **variables):
    text = "".join(f"{x} {y}\n" for x, y in zip(X, Y, strict=True))
    stdin = "x,y\n" + text.replace(" ", ",") if name == "from_csv.c" else text
    return run(program, stdin=stdin, **variables)


@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
@pytest.mark.parametrize("name", OUTPUTS)
def test_through_pkg_config(name, static, libdir, root, tmp_path):
    query = ["pkg-config", *["--static"] * static, "--cflags", "--libs", "purelin"]
    flags = run(*query, PKG_CONFIG_PATH=str(libdir / "pkgconfig"))
    if static:
        flags = flags.replace("-lpurelin", "-l:libpurelin.a")
    compiler = ["cc", "-std=c11"] if name.endswith(".c") else ["c++", "-std=c++11"]
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    program = tmp_path / "example"
    run(*compiler, *strict, root / "docs/examples" / name, "-o", program, *flags.split())
    assert ("libpurelin" in run("readelf", "-d", program)) != static
    assert run_example(name, program, LD_LIBRARY_PATH=str(libdir)) == OUTPUTS[name]


def test_the_shared_library_exports_the_header_and_no_more(libdir, root):
    symbols = run("nm", "-D", "--defined-only", "--format=just-symbols", libdir / "libpurelin.so")
    headers = [(root / "include" / name).read_text() for name in ("purelin.h", "purelin_table.h")]
    code = re.sub(r"/\*.*?\*/", "", "".join(headers), flags=re.S)
    assert set(symbols.split()) == set(re.findall(r"\b(purelin_\w+)\(", code))


def test_as_a_meson_subproject(root, tmp_path):
    project, built = tmp_path / "project", tmp_path / "built"
    shutil.copytree(root / "docs/examples", project)
    (project / "subprojects").mkdir()
    (project / "subprojects/purelin").symlink_to(root)
    # Unoptimised, it compiles in a quarter of the time.
    run("meson", "setup", built, project, "--force-fallback-for=purelin", "--buildtype=plain")
    run("ninja", "-C", built)
    for name, expected in OUTPUTS.items():
        assert run_example(name, built / name.split(".")[0]) == expected


def test_the_page_shows_the_example_that_is_compiled(root):
    (shown,) = re.findall(r"```c\n(.*?)```", (root / "docs/c.md").read_text(), flags=re.S)
    assert shown == (root / "docs/examples/one_call.c").read_text()


def test_an_older_compiler_gets_a_clear_message(root, tmp_path):
    if not shutil.which("gcc-12"):
        pytest.skip("gcc-12 is not installed")
    command = ["meson", "setup", tmp_path, root]
    process = subprocess.run(command, env=os.environ | {"CC": "gcc-12"}, capture_output=True)
    assert process.returncode and b"needs GCC 16 or later" in process.stdout
