"""Fixtures for every test: the built command, and the public data sets."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / os.environ.get("PURELIN_BUILD", "build")

# `import purelin` finds the built package, here and in the processes that tests start.
sys.path.insert(0, str(BUILD / "src" / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.getenv("PYTHONPATH")]))
# Meson and Ninja are installed beside this interpreter.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


class Command:
    """Runs purelin in a test's own directory."""

    def __init__(self, path, directory):
        self.path = path
        self.directory = directory

    def run(self, *arguments, stdin=None, **options):
        """The finished process, whatever its status. `stdin` is text or bytes for a pipe."""
        process = subprocess.run(
            [self.path, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
            **{"cwd": self.directory, "capture_output": True, "timeout": 120, **options},
        )
        process.stdout = (process.stdout or b"").decode(errors="surrogateescape")
        process.stderr = (process.stderr or b"").decode(errors="surrogateescape")
        return process

    def __call__(self, *arguments, status=0, **options):
        """The finished process, which must have this exit status."""
        process = self.run(*arguments, **options)
        assert process.returncode == status, process.stderr
        return process

    def json(self, *arguments, **options):
        """The result of a command that succeeds, with --json added."""
        return json.loads(self(*arguments, "--json", **options).stdout)

    def fails(self, *arguments, status=1, **options):
        """The message of a command that fails."""
        return self(*arguments, status=status, **options).stderr


@pytest.fixture(scope="session")
def root():
    """The repository."""
    return ROOT


@pytest.fixture(scope="session")
def build():
    """The build directory: build/, or the variable PURELIN_BUILD."""
    assert (BUILD / "purelin").is_file(), f"no command in {BUILD}: run scripts/test"
    return BUILD


@pytest.fixture(scope="session")
def libdir(build, tmp_path_factory):
    """Where an installation put the libraries."""
    stage = tmp_path_factory.mktemp("installed")
    install = ["meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", stage]
    subprocess.run(install, check=True)
    for found in stage.rglob("purelin*.pc"):
        found.write_text(re.sub("^prefix=", f"prefix={stage}", found.read_text()))
    return found.parent.parent


@pytest.fixture
def cli(build, tmp_path):
    return Command(build / "purelin", tmp_path)


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes, exactly as given, to a file in the test's directory."""

    def write_file(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets, with nist/ and real/. Tests skip without it."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("no public data sets in ../shared/data")
    return directory


@pytest.fixture
def rng():
    return np.random.default_rng(5)
