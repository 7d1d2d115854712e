"""Output files under failures and signals, and the progress line."""

import os
import pty
import re
import resource
import select
import signal
import subprocess
import time

import pytest

OLD_CONTENTS = "old contents\n"
ROWS = b"1,2,21\n3,1,13\n2,2,22\n" * 50_000
FIT = "fit", "data.csv", "-y", "y"
PREDICT = "predict", "model", "data.csv"
WRITERS = {"model": (*FIT, "-o"), "report": (*FIT, "--report"), "predictions": (*PREDICT, "-o")}

each_writer = pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def start_process(cli, *arguments, **options):
    """A command that waits for more rows on its standard input."""
    process = subprocess.Popen(
        [cli.path, *arguments], cwd=cli.directory, stdin=subprocess.PIPE, bufsize=0, **options
    )
    process.stdin.write(b"a,b,y\n")
    return process


def write_rows_until(process, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        process.stdin.write(ROWS)


@each_writer
def test_full_disk_preserves_existing_file(cli, model, write, writer):
    write("out", OLD_CONTENTS)
    write("data.csv", b"a,b,y," + b"c" * 5000 + b"\n" + b"1,2,21,0\n3,1,13,1\n2,2,22,5\n" * 2000)
    before = read_directory(cli.directory)
    message = cli.fails(
        *writer, "out", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    )
    assert "cannot write out" in message
    assert read_directory(cli.directory) == before


def test_late_parse_error_preserves_existing_file(cli, model, write):
    write("out", OLD_CONTENTS)
    write("data.csv", b"a,b,y\n" + ROWS * 10 + b"1,oops,3\n")
    before = read_directory(cli.directory)
    for writer in WRITERS.values():
        assert "line 1500002" in cli.fails(*writer, "out")
    assert read_directory(cli.directory) == before


def test_stdout_write_error_fails_the_command(cli, model, write):
    write("out", OLD_CONTENTS)
    with open("/dev/full", "w") as full:
        streams = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        for arguments in (*FIT, "-o", "out"), PREDICT, ("show", "model"), ("--help",):
            assert "No space left" in cli.fails(*arguments, **streams)
    assert (cli.directory / "out").read_text() == OLD_CONTENTS


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signal_preserves_existing_file(cli, model, write, number):
    out = write("out", OLD_CONTENTS)
    before = read_directory(cli.directory)
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with start_process(cli, "predict", "model", "-", "-o", "out", **options) as process:
        write_rows_until(
            process, lambda: any(p.stat().st_size for p in cli.directory.glob(".purelin*"))
        )
        process.send_signal(number)
        assert process.wait() == -number
    assert out.read_text() == OLD_CONTENTS
    if number != signal.SIGKILL:
        assert read_directory(cli.directory) == before


@pytest.mark.parametrize("path", ["nowhere/out", ".", "out/", "data.csv/out"])
def test_an_unwritable_output_is_found_before_any_row_is_read(cli, model, path):
    with start_process(cli, "fit", "-", "-y", "y", "-o", path, stderr=subprocess.PIPE) as process:
        assert process.wait(timeout=60) == 1
        assert f"cannot write {path}" in process.stderr.read().decode()


@each_writer
def test_input_is_rejected_as_output(cli, model, writer):
    (cli.directory / "soft").symlink_to("data.csv")
    os.link(cli.directory / "data.csv", cli.directory / "hard")
    before = read_directory(cli.directory)
    for path in "data.csv", "./data.csv", "soft", "hard":
        assert "also an input" in cli.fails(*writer, path, status=2)
    assert read_directory(cli.directory) == before


def test_aliased_paths_are_rejected(cli, model):
    assert "also an input" in cli.fails(*PREDICT, "-o", "model", status=2)
    assert "both name" in cli.fails(*FIT, "-o", "out", "--report", "./out", status=2)
    with open(cli.directory / "data.csv", "a") as data:
        cli(*PREDICT, status=2, capture_output=False, stdout=data)


@each_writer
def test_links_are_followed_and_modes_kept(cli, model, writer):
    (cli.directory / "store").mkdir()
    link, real = cli.directory / "link", cli.directory / "store" / "real"
    link.symlink_to("store/real")
    cli(*writer, "link", umask=0o027)
    assert real.stat().st_mode & 0o777 == 0o640
    written = real.read_bytes()
    real.write_text(OLD_CONTENTS)
    real.chmod(0o600)
    cli(*writer, "link")
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (written, 0o600)


@each_writer
def test_standard_output_and_pipes_are_written_in_place(cli, model, write, writer):
    cli(*writer, "out")
    expected = (cli.directory / "out").read_bytes()
    assert cli(*writer, "-").stdout.encode(errors="surrogateescape") == expected

    log = write("log", OLD_CONTENTS)
    with open(log, "a") as stream:
        cli(*writer, "/dev/stdout", capture_output=False, stdout=stream)
    assert log.read_bytes() == OLD_CONTENTS.encode() + expected

    os.mkfifo(cli.directory / "pipe")
    with subprocess.Popen(["cat", "pipe"], cwd=cli.directory, stdout=subprocess.PIPE) as reader:
        cli(*writer, "pipe")
        assert reader.stdout.read() == expected


def test_a_closed_pipe_ends_the_command(cli, model, write):
    write("data.csv", b"a,b,y\n" + ROWS * 5)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([cli.path, *PREDICT], cwd=cli.directory, **pipes) as process:
        assert process.stdout.readline() == b"predicted_y\n"
        process.stdout.close()
        assert process.wait(timeout=60) == 1
        assert process.stderr.read().endswith(b"cannot write standard output: Broken pipe\n")


def test_progress_shows_on_a_terminal_and_is_erased(cli):
    controller, terminal = pty.openpty()
    with start_process(
        cli, "fit", "-", "-y", "y", stdout=subprocess.DEVNULL, stderr=terminal
    ) as process:
        write_rows_until(process, lambda: select.select([controller], [], [], 0.01)[0])
    displayed = b""
    while select.select([controller], [], [], 0.2)[0]:
        displayed += os.read(controller, 1 << 16)
    os.close(controller)
    os.close(terminal)
    assert re.match(rb"\rtraining: [\d.]+[kM] rows, [\d.]+[kM] rows/s", displayed)
    assert b"\r\x1b[K" in displayed
