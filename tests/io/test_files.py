"""Arrays, compression, pipes, several files and target files."""

import bz2
import gzip
import io
import lzma
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest
from sample_tables import (
    NAMES,
    assert_fits,
    assert_fits_table,
    encode_npy,
    format_table,
    make_table,
    one_hot,
)

TABLE = make_table(30_000)  # several blocks
TEXT = format_table(TABLE).encode()
SMALL = np.random.default_rng(0).integers(0, 100, (41, 5))


def compress_zip(content, names=("directory/t.csv",)):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("directory/", "")
        for name in names:
            archive.writestr(name, content)
        archive.writestr("__MACOSX/._t.csv", "\0")
    return stream.getvalue()


COMPRESSORS = {
    "gzip": lambda content: gzip.compress(content, 1),
    "gzip members": lambda content: gzip.compress(content[:99]) + gzip.compress(content[99:], 1),
    "xz": lambda content: lzma.compress(content, preset=0),
    "bzip2": bz2.compress,
    "zstd": lambda content: subprocess.check_output(["zstd", "-c"], input=content),
    "zip": compress_zip,
}


# ---- .npy ----


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
)
def test_every_type(cli, write, code, order):
    values = {"f": (SMALL - 50) / 7, "i": SMALL - 50, "u": SMALL * 2, "b": SMALL % 2}[code[0]]
    for byte_order, target in [("<", 4), (">", 2), ("<", 1)]:
        array = values.astype(byte_order + code, order=order)
        result = cli.json("fit", write("t.npy", encode_npy(array)), "-y", target + 1)
        assert_fits(result, np.delete(array, target, axis=1), array[:, target])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
def test_versions_and_long_arrays(cli, write, version, order):
    content = encode_npy(np.asarray(TABLE, order=order), version)
    result = cli.json("fit", write("t.npy", content), "-y", "4", "-x", "3,1", "--threads", 3)
    assert_fits(result, TABLE[:, [2, 0]], TABLE[:, 3])
    assert_fits_table(cli.json("fit", "-", "-y", "4", stdin=content), TABLE)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_missing_values_in_arrays(cli, write, dtype, order):
    array = SMALL.astype(dtype, order=order)
    array[-1, -1] = np.nan
    path = write("t.npy", encode_npy(array))
    assert_fits_table(cli.json("fit", path, "-y", "5"), SMALL[:-1])
    assert "row 41, column 'c5'" in cli.fails("fit", path, "-y", "5", "--missing", "error")
    array[0, 0] = -999
    assert_fits_table(
        cli.json("fit", write("u.npy", encode_npy(array)), "-y", "5", "--na=-999"), SMALL[1:-1]
    )
    array[0, 0] = np.inf
    assert "row 1" in cli.fails("fit", write("v.npy", encode_npy(array)), "-y", "5")


@pytest.mark.parametrize(("dtype", "code"), [("f2", -9999), ("f4", -999.9), ("i2", -9999)])
def test_a_missing_code_matches_at_the_precision_of_the_array(cli, write, dtype, code):
    array = SMALL.astype(dtype)
    array[0, 0] = code
    result = cli.json("fit", write("t.npy", encode_npy(array)), "-y", "5", f"--na={code}")
    assert_fits_table(result, SMALL[1:])


@pytest.mark.parametrize(("dtype", "value", "name"), [("f4", 0.1, "0.1"), ("b1", True, "1")])
def test_level_names_in_arrays(cli, write, dtype, value, name):
    path = write("t.npy", encode_npy(np.array([[0, 0], [value, 1], [0, 1], [value, 1]], dtype)))
    assert cli.json("fit", path, "-y", "2", "--categorical", "1")["inputs"] == [f"c1={name}"]


def test_levels_in_arrays(cli, write):
    array = np.column_stack([SMALL[:, 0] % 3, SMALL[:, 1:]])
    result = cli.json("fit", write("t.npy", encode_npy(array)), "-y", "5", "--categorical", "1")
    assert result["inputs"][:2] == ["c1=1", "c1=2"]
    assert_fits(result, np.column_stack([one_hot(array[:, 0]), array[:, 1:4]]), array[:, 4])


def test_conversion_keeps_the_precision_for_rank(cli, write):
    a, b, y = np.random.default_rng(0).normal(size=(3, 50)).astype("f4")
    path = write("t.npy", encode_npy(np.column_stack([a, y, b, a + b])))
    assert cli.json("fit", path, "-y", "2")["rank"] == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (encode_npy(SMALL.astype(complex)), "complex"),
        (encode_npy(SMALL.astype(str)), "strings"),
        (encode_npy(SMALL.astype(object)), "objects"),
        (encode_npy(SMALL.astype("M8[s]")), "dates"),
        (encode_npy(np.zeros(3, "f8,i4")), "structured"),
        (encode_npy(np.zeros((2, 2, 2))), "3 dimensions"),
        (encode_npy(np.zeros(())), "0 dimensions"),
        (encode_npy(np.zeros((0, 2))), "no rows"),
        (encode_npy(np.zeros((0, 3_000_000))), "limit"),
        (encode_npy(SMALL)[:-1], "cut off"),
        (encode_npy(SMALL)[:40], "cut off"),
        (gzip.compress(encode_npy(SMALL)[:-1]), "cut off"),
        (encode_npy(SMALL) * 2, "more bytes"),
        (gzip.compress(encode_npy(SMALL) * 2), "more bytes"),
        (gzip.compress(encode_npy(np.asfortranarray(SMALL))), "Fortran"),
        (encode_npy(SMALL).replace(b"shape", b"shope"), "damaged"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "limit"),
        (b"\x93NUMPY\x09\x00\x00\x00", "version 9"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_arrays(cli, write, content, cause):
    assert cause in cli.fails("fit", write("t.npy", content), "-y", "1")


# ---- Compression and pipes ----


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compression(cli, write, name):
    compressed = COMPRESSORS[name](TEXT)
    assert_fits_table(cli.json("fit", write("t", compressed), "-y", "y"), TABLE)
    assert_fits_table(cli.json("fit", "-", "-y", "y", stdin=compressed), TABLE)
    assert_fits_table(
        cli.json("fit", write("a", COMPRESSORS[name](encode_npy(SMALL))), "-y", "5"), SMALL
    )
    middle = len(compressed) // 2
    assert "cut off" in cli.fails("fit", write("cut", compressed[:middle]), "-y", "y")
    for offset in range(middle, middle + 4):
        flipped = compressed[:offset] + bytes([compressed[offset] ^ 1]) + compressed[offset + 1 :]
        assert "damaged" in cli.fails("fit", write("flipped", flipped), "-y", "y")


@pytest.mark.parametrize("name", ["gzip", "xz", "bzip2", "zstd"])
def test_concatenated_streams(cli, write, name):
    middle = TEXT.index(b"\n", len(TEXT) // 2) + 1
    first, second = COMPRESSORS[name](TEXT[:middle]), COMPRESSORS[name](TEXT[middle:])
    assert_fits_table(cli.json("fit", write("t", first + second), "-y", "y"), TABLE)
    for offset in 0, 1, 2:
        flipped = second[:offset] + bytes([second[offset] ^ 1]) + second[offset + 1 :]
        assert "damaged" in cli.fails("fit", write("flipped", first + flipped), "-y", "y")
    assert "cut off" in cli.fails("fit", write("cut", first + second[:3]), "-y", "y")


def test_unsupported_archives(cli, write):
    two = write("two.zip", compress_zip("x,y\n1,2\n2,3\n", ["a.csv", "b.csv"]))
    assert "more than one file" in cli.fails("fit", two, "-y", "y")
    workbook = write("book.xlsx", compress_zip("<xml/>", ["[Content_Types].xml"]))
    assert "spreadsheet" in cli.fails("fit", workbook, "-y", "y")
    with tarfile.open(cli.directory / "t.tgz", "w:gz") as archive:
        archive.add(write("t.csv", "x,y\n1,2\n2,3\n"), "t.csv")
    assert "tar archive" in cli.fails("fit", "t.tgz", "-y", "y")


def test_unreadable_paths(cli):
    assert "absent.csv: No such file" in cli.fails("fit", "absent.csv", "-y", "y")
    assert "Is a directory" in cli.fails("fit", ".", "-y", "y")
    assert "only once" in cli.fails("fit", "-", "-", "-y", "y", status=2)


def test_a_pipe_larger_than_the_buffer(cli):
    header, _, rows = TEXT.partition(b"\n")
    copies = (34 << 20) // len(rows) + 1
    result = cli.json("fit", "-", "-y", "y", stdin=header + b"\n" + rows * copies)
    assert result["rows"] == copies * len(TABLE)
    assert_fits_table({**result, "rows": len(TABLE)}, TABLE)


# ---- Several files ----


def test_files_are_matched_by_name(cli, write):
    reordered = format_table(
        TABLE[50:, ::-1], delimiter=";", names=[n.upper() for n in NAMES[::-1]]
    )
    paths = [
        write("empty.csv", format_table([])),
        write("a.csv", format_table(TABLE[:50])),
        write("b.gz", gzip.compress(reordered.replace(".", ",").encode(), 1)),
    ]
    assert_fits_table(cli.json("fit", *paths, "-y", "y"), TABLE)
    narrow = write("narrow.csv", "size,count,y\n1,2,3\n")
    assert "narrow.csv has no column 'price'" in cli.fails("fit", *paths, narrow, "-y", "y")
    wide = write("wide.csv", "size,price,count,y,z\n1,2,3,4,5\n")
    assert "left out the column 'z'" in cli("fit", *paths, wide, "-y", "y").stderr


def test_unnamed_files_must_be_equally_wide(cli, write):
    paths = write("a.npy", encode_npy(SMALL[:, :4])), write("b.npy", encode_npy(SMALL))
    assert "b.npy has 5 columns, but" in cli.fails("fit", *paths, "-y", "1")


def test_delays_reset_in_each_file(cli, write):
    parts = SMALL[:20, :2], SMALL[20:, :2]
    paths = [
        write(f"{i}.csv", format_table(part, names=["x", "y"])) for i, part in enumerate(parts)
    ]
    x = np.concatenate([part[:-1, :1] for part in parts])
    y = np.concatenate([part[1:, 1] for part in parts])
    assert_fits(cli.json("fit", *paths, "-y", "y", "--delays", "1"), x, y)


def format_with_comment(table, names):
    return format_table(table.reshape(len(table), -1), names=names).replace("\n", "\n# aside\n", 2)


@pytest.mark.parametrize("target_format", ["text", "npy"])
@pytest.mark.parametrize("data_format", ["text", "npy"])
def test_target_files(cli, write, data_format, target_format):
    def write_pair(name, x, y):
        data = encode_npy(x) if data_format == "npy" else format_with_comment(x, NAMES[:3])
        targets = encode_npy(y) if target_format == "npy" else format_with_comment(y, ["y"])
        return [write(name, data), "--target-file", write(name + ".y", targets)]

    x, y = TABLE[:, :3], TABLE[:, 3]
    result = cli.json(
        "fit", *write_pair("a", x[:7], y[:7]), *write_pair("b", x[7:], y[7:]), "--threads", 3
    )
    assert_fits_table(result, TABLE)
    assert result["outputs"] == ["y"]
    assert "rows" in cli.fails("fit", *write_pair("short", x, y[:-1]))
    assert "rows" in cli.fails("fit", *write_pair("long", x[:-1], y))


def test_a_missing_target_keeps_the_rows_aligned(cli, write):
    data = write("x.csv", "x\n1\n2\n3\n5\n")
    result = cli.json("fit", data, "--target-file", write("y.csv", "y\n1,5\n\n4\n9,5\n"))
    assert_fits(result, [[1], [3], [5]], [1.5, 4, 9.5])


def test_predict_rejects_an_array_of_another_width(cli, write):
    targets = write("y.npy", encode_npy(SMALL[:, 4]))
    cli("fit", write("x.npy", encode_npy(SMALL[:, :4])), "--target-file", targets, "-o", "model")
    for width in 3, 5:
        path = write("other.npy", encode_npy(SMALL[:, :width]))
        assert f"{width} unnamed columns, but the model has 4" in cli.fails(
            "predict", "model", path
        )
