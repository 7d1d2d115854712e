"""What replacing a file preserves, for the library's saves and the command's outputs alike."""

import os
import struct
import subprocess
import sys

import pytest

ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
OTHER_ID = 12345
OLD_CONTENTS = b"old contents\n" * 1000  # longer than the model
SAVE = """
import os, sys, purelin
model = purelin.load("model")
if len(sys.argv) > 2:
    os.setgid(int(sys.argv[2]))
    os.setuid(int(sys.argv[2]))
model.save(sys.argv[1])
"""

requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change an owner")


@pytest.fixture
def expected(cli, write, tmp_path):
    write("data.csv", "x,y\n1,3\n2,5\n4,9\n")
    cli("fit", "data.csv", "-y", "y", "-o", "model")
    return (tmp_path / "model").read_bytes()


@pytest.fixture(params=["library", "command"])
def save(request, cli, expected):
    """Writes the bytes of `expected` to a path, in a child process."""
    program = {
        "library": [sys.executable, "-c", SAVE],
        "command": [cli.path, "fit", "data.csv", "-y", "y", "-o"],
    }[request.param]

    def save_model(path, **options):
        options = {"stdout": subprocess.DEVNULL, "check": True, "timeout": 60, **options}
        process = subprocess.run([*program, path], cwd=cli.directory, **options)
        assert not list(cli.directory.rglob(".purelin*"))
        return process

    return save_model


def set_xattr_or_skip(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"cannot set {name}: {error}")


def encode_acl():
    """user::rw-, user:OTHER_ID:r--, group::---, mask::r--, other::---"""
    entries = (1, 6, -1), (2, 4, OTHER_ID), (4, 0, -1), (16, 4, -1), (32, 0, -1)
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def test_dangling_symlinks_are_followed(save, expected, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "store/link")
    (tmp_path / "store/link").symlink_to("target")
    save("link", umask=0o027)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "store/target").read_bytes() == expected
    assert (tmp_path / "store/target").stat().st_mode & 0o777 == 0o640


def test_symlink_loop_is_an_error(save, tmp_path):
    (tmp_path / "link").symlink_to("link")
    process = save("link", check=False, stderr=subprocess.PIPE)
    assert process.returncode == 1
    assert b"cannot write link: Too many levels" in process.stderr


@pytest.mark.parametrize("mode", ["ab", "wb"])
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/{}", "/proc/self/fd/{}"])
def test_open_descriptor_is_written_at_its_offset(save, expected, tmp_path, path, mode):
    with open(tmp_path / "log", mode, buffering=0) as log:
        log.write(b"before\n")
        redirection = {"stdout": log} if path == "/dev/stdout" else {"pass_fds": [log.fileno()]}
        save(path.format(log.fileno()), **redirection)
        log.write(b"after\n")
    assert (tmp_path / "log").read_bytes() == b"before\n" + expected + b"after\n"


def test_fifo_is_written_directly(save, expected, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with subprocess.Popen(["cat", tmp_path / "fifo"], stdout=subprocess.PIPE) as reader:
        save("fifo")
        assert reader.stdout.read() == expected
    assert (tmp_path / "fifo").is_fifo()


def test_replacement_is_atomic_and_keeps_the_mode(save, expected, write):
    path = write("out", OLD_CONTENTS)
    path.chmod(0o604)
    with open(path, "rb") as reader:
        save("out")
        assert reader.read() == OLD_CONTENTS
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (expected, 0o604)


@pytest.mark.parametrize(("name", "value"), [("user.origin", b"a"), (ACCESS_ACL, encode_acl())])
def test_extended_attributes_are_kept(save, expected, write, name, value):
    path = write("out", OLD_CONTENTS)
    set_xattr_or_skip(path, name, value)
    mode = path.stat().st_mode
    save("out")
    assert (path.read_bytes(), path.stat().st_mode) == (expected, mode)
    assert os.getxattr(path, name) == value


def test_default_acl_applies_only_to_new_files(save, write, tmp_path):
    write("old", OLD_CONTENTS)
    set_xattr_or_skip(tmp_path, DEFAULT_ACL, encode_acl())
    save("old")
    save("new")
    assert ACCESS_ACL not in os.listxattr(tmp_path / "old")
    assert os.getxattr(tmp_path / "new", ACCESS_ACL) == encode_acl()


@pytest.mark.parametrize("old_contents", [b"short", OLD_CONTENTS], ids=["shorter", "longer"])
def test_hard_links_are_kept(save, expected, write, tmp_path, old_contents):
    os.link(write("out", old_contents), tmp_path / "link")
    save("out")
    assert (tmp_path / "link").samefile(tmp_path / "out")
    assert (tmp_path / "link").read_bytes() == expected


@requires_root
def test_owner_is_kept(save, expected, write):
    path = write("out", OLD_CONTENTS)
    os.chown(path, OTHER_ID, OTHER_ID + 1)
    save("out")
    assert path.read_bytes() == expected
    assert (path.stat().st_uid, path.stat().st_gid) == (OTHER_ID, OTHER_ID + 1)


@requires_root
def test_owner_is_kept_by_an_unprivileged_writer(expected, write, tmp_path):
    """The child drops its privileges, and cannot search the test directory's parents."""
    path = write("out", OLD_CONTENTS)
    path.chmod(0o666)
    tmp_path.chmod(0o777)
    subprocess.run([sys.executable, "-c", SAVE, "out", str(OTHER_ID)], cwd=tmp_path, check=True)
    assert (path.read_bytes(), path.stat().st_uid) == (expected, 0)
