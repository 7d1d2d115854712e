"""The file formats, read as docs/file-formats.md specifies them, and the frozen files of version 1.

The fixtures are `purelin fit rows.csv -y y --stats` and `purelin summarize rows.csv -y y`, as the
first release wrote them: never regenerate them. Their rows are y = 1 + 2 x + 3 [group = b] ± 1 in a
balanced design, and one row without x.
"""

import base64
import json
import shutil
import struct
import zlib

import numpy as np
import purelin
import pytest
from safetensors import safe_open

MODEL, SUMMARY = "model-1.safetensors", "summary-1.safetensors"


@pytest.fixture(autouse=True)
def fixtures(root, tmp_path):
    shutil.copytree(root / "tests" / "fixtures", tmp_path, dirs_exist_ok=True)


def read_safetensors(path):
    with safe_open(path, "numpy") as file:
        return file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118


def encode_safetensors(metadata, tensors):
    first = dict.fromkeys(["checksum", "format", "purelin", "version"])
    header, data = {"__metadata__": {**first, **metadata, "checksum": "00000000"}}, b""
    for name, tensor in tensors.items():
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": "F64", "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.tobytes()
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file = struct.pack("<Q", len(text)) + text + data
    return file.replace(b'"checksum":"00000000', b'"checksum":"%08x' % zlib.crc32(file))


def assert_known_fit(result):
    assert result["inputs"] == ["x", "group=b"] and result["outputs"] == ["y"]
    assert (result["rows"], result["dropped_rows"], result["rank"]) == (8, 1, 2)
    variance = 8 / 5  # the centred squares are 8 for x, 2 for the dummy and 58 for y
    expected = {
        "weights": [[2, 3]],
        "bias": [1],
        "mse": [1],
        "r2": [50 / 58],
        "input_sd": [1, 0.5],
        "std_errors": np.sqrt([[variance / 8, variance / 2]]),
        "f_statistic": [25 / variance],
        "degrees_of_freedom": 5,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(result[name], value, rtol=1e-13, err_msg=name)


def test_version_1_model_loads(cli, tmp_path):
    assert_known_fit(cli.json("show", MODEL))
    printed = cli("predict", MODEL, "-", stdin="group,x\nb,10\na,-1\n").stdout.split()
    np.testing.assert_allclose([float(cell) for cell in printed[1:]], [24, -1], rtol=1e-13)
    np.testing.assert_allclose(
        read_safetensors(tmp_path / MODEL)[1]["weight"], [[2, 3]], rtol=1e-13
    )


def test_version_1_summary_loads(cli, write):
    assert_known_fit(cli.json("fit", SUMMARY, "--stats"))
    write("more.csv", "x,group,y\n2,c,0\n")
    np.testing.assert_allclose(cli.json("fit", SUMMARY, "more.csv")["weights"], [[2, 3, -5]])
    cli("summarize", "rows.csv", "-y", "y", "-o", "again")
    assert "given twice" in cli.fails("fit", SUMMARY, "again")


@pytest.mark.parametrize("width", [3, 4, 5])  # one for each padding of base64
def test_model_file_matches_specification(tmp_path, width):
    rows = np.random.default_rng(1).standard_normal((30, width + 2))
    model = purelin.fit(rows[:, 2:], rows[:, :2])
    model.save(tmp_path / "model")
    metadata, tensors = read_safetensors(tmp_path / "model")
    assert sorted(tensors) == ["bias", "weight"]
    assert json.loads(metadata["schema"])["inputs"] == {"count": width, "precision": "F64"}
    assert json.loads(metadata["schema"])["targets"] == {"count": 2}
    assert "missing_cells" not in json.loads(metadata["report"])
    reals = np.frombuffer(base64.b64decode(metadata["reals"], validate=True), "<f8")
    input_sd = reals[slice(*json.loads(metadata["report"])["input_sd"])]
    np.testing.assert_allclose(input_sd, rows[:, 2:].std(axis=0), rtol=1e-13)
    (tmp_path / "copy").write_bytes(encode_safetensors({**metadata, "later": "1"}, tensors))
    np.testing.assert_equal(purelin.load(tmp_path / "copy").report, model.report)


def add_effects(path, effects):
    """Turns a model of two numbers into one with an absorbed factor between them."""
    metadata, tensors = read_safetensors(path)
    schema, report = json.loads(metadata["schema"]), json.loads(metadata["report"])
    schema["inputs"] = ["x", {"name": "firm", "absorbed": True, "levels": list("abc")}, "z"]
    reals = np.frombuffer(base64.b64decode(metadata["reals"]), "<f8")
    report["identified"] = [len(reals), len(reals) + 2]
    report["within_r2"] = [len(reals) + 2, len(reals) + 2 + len(tensors["bias"])]
    reals = np.r_[reals, 1, 0, np.full(len(tensors["bias"]), 0.5)]
    metadata |= {
        "version": "3",
        "schema": json.dumps(schema),
        "report": json.dumps(report),
        "reals": base64.b64encode(reals.tobytes()).decode(),
    }
    path.write_bytes(encode_safetensors(metadata, {**tensors, "effects": effects}))


@pytest.mark.parametrize("outputs", [1, 5])
def test_effects_are_predicted_scored_and_saved(tmp_path, outputs):
    generator = np.random.default_rng(3)
    X, Y = generator.standard_normal((40, 2)), generator.standard_normal((40, outputs))
    effects, firms = generator.standard_normal((outputs, 3)), np.arange(40) % 4
    purelin.fit(X, Y).save(tmp_path / "model")
    add_effects(tmp_path / "model", effects)
    model = purelin.load(tmp_path / "model")
    assert model.report["absorbed"] == ["firm"] and model.report["identified"].tolist() == [1, 0]
    columns = {"x": X[:, 0], "firm": np.array(list("abcd"))[firms], "z": X[:, 1]}
    unseen = np.full((1, outputs), np.nan)
    expected = X @ model.weights.T + model.bias + np.vstack([effects.T, unseen])[firms]
    with pytest.warns(UserWarning, match="'d' in column 'firm'"):
        np.testing.assert_allclose(model.predict(columns), expected, atol=1e-14)
    scores = model.score(columns, Y)
    assert scores["dropped_rows"] == 10
    np.testing.assert_allclose(scores["mse"], np.nanmean((Y - expected) ** 2, axis=0), rtol=1e-13)
    assert model.score(columns, np.nan_to_num(expected))["mse"].max() < 1e-30
    model.save(tmp_path / "copy")
    metadata, tensors = read_safetensors(tmp_path / "copy")
    assert metadata["version"] == "3"
    np.testing.assert_array_equal(tensors["effects"], effects)
    np.testing.assert_equal(purelin.load(tmp_path / "copy").report, model.report)


@pytest.mark.parametrize(
    ("effects", "cause"), [(np.zeros((1, 2)), "do not match"), (np.full((1, 3), np.nan), "finite")]
)
def test_invalid_effects_are_rejected(cli, tmp_path, effects, cause):
    purelin.fit(np.eye(3)[:, :2], [1, 2, 4]).save(tmp_path / "model")
    add_effects(tmp_path / "model", effects)
    assert cause in cli.fails("show", "model")


@pytest.mark.parametrize(("class_count", "version"), [(100, "1"), (101, "3")])
def test_confusion_matrix_is_saved_only_for_few_classes(tmp_path, class_count, version):
    X = np.random.default_rng(4).standard_normal((3 * class_count, 2))
    model = purelin.fit(X, [f"class {i // 3}" for i in range(len(X))])
    model.save(tmp_path / "model")
    assert read_safetensors(tmp_path / "model")[0]["version"] == version
    report = purelin.load(tmp_path / "model").report
    assert report["accuracy"] == model.report["accuracy"]
    assert ("confusion" in report) == (version == "1")


def test_version_1_model_keeps_a_large_confusion_matrix(tmp_path):
    purelin.fit(np.arange(101.0), np.arange(101), classify=True).save(tmp_path / "model")
    metadata, tensors = read_safetensors(tmp_path / "model")
    reals, confusion = base64.b64decode(metadata["reals"]), np.eye(101)
    span = [len(reals) // 8, len(reals) // 8 + confusion.size]
    metadata |= {
        "version": "1",
        "report": json.dumps({**json.loads(metadata["report"]), "confusion": span}),
        "reals": base64.b64encode(reals + confusion.tobytes()).decode(),
    }
    (tmp_path / "model").write_bytes(encode_safetensors(metadata, tensors))
    np.testing.assert_array_equal(purelin.load(tmp_path / "model").report["confusion"], confusion)


@pytest.mark.parametrize(("count", "form"), [(3, "factor"), (500, "gram")])
def test_summary_file_matches_specification(cli, tmp_path, count, form):
    rows = np.random.default_rng(2).standard_normal((count, 6)) + 3
    np.save(tmp_path / "rows.npy", rows)
    cli("summarize", "rows.npy", "-y", "5,6", "-o", "summary")
    tensors = read_safetensors(tmp_path / "summary")[1]
    expected = count * np.cov(rows.T, bias=True)
    moments = tensors[form] if form == "gram" else tensors[form].T @ tensors[form]
    squares = tensors["target_squares"] if form == "gram" else np.diag(moments)[4:]
    np.testing.assert_allclose(np.triu(moments[:4]), np.triu(expected[:4]), atol=1e-11)
    np.testing.assert_allclose(
        squares + tensors["leftover"] ** 2, np.diag(expected)[4:], rtol=1e-13
    )
    np.testing.assert_allclose(tensors["mean"].sum(axis=0), rows.mean(axis=0), rtol=1e-14)
    assert tensors["weight_sum"].sum() == count


@pytest.mark.parametrize(
    ("name", "key", "change", "cause"),
    [
        (MODEL, "version", lambda _: "4", "newer purelin"),
        (MODEL, "weight", lambda weight: weight * np.inf, "not finite"),
        (MODEL, "weight", np.transpose, "do not match"),
        (MODEL, "reals", lambda text: text[:-32], "report"),
        (MODEL, "reals", lambda text: "*" + text[1:], "report"),
        (
            MODEL,
            "reals",
            lambda text: "/" * len(text.rstrip("=")) + "=" * text.count("="),
            "report",
        ),
        (MODEL, "report", lambda text: text.replace('"rank":2', '"rank":3'), "report"),
        (MODEL, "report", lambda text: text.replace("t_values", "other"), "report"),
        (MODEL, "schema", lambda text: text.replace('"b"', '"a"'), "schema"),
        (SUMMARY, "missing_cells", np.negative, "sums"),
        (SUMMARY, "weight_sum", np.flip, "sums"),
        (SUMMARY, "rows", lambda _: str(2**63 - 1), "counts"),
        (SUMMARY, "shards", lambda text: json.dumps(json.loads(text) * 2), "shards"),
    ],
)
def test_invalid_contents_are_rejected_despite_valid_checksum(
    cli, tmp_path, name, key, change, cause
):
    metadata, tensors = read_safetensors(tmp_path / name)
    part = metadata if key in metadata else tensors
    part[key] = change(part[key])
    (tmp_path / name).write_bytes(encode_safetensors(metadata, tensors))
    assert cause in cli.fails("show" if name == MODEL else "fit", name)


def test_overflowed_summary_is_not_saved(cli, tmp_path):
    metadata, tensors = read_safetensors(tmp_path / SUMMARY)
    tensors["leftover"] = np.array([1.5e308])
    for name in "ab":
        (tmp_path / name).write_bytes(encode_safetensors({**metadata, "shards": "[]"}, tensors))
    assert "overflowed" in cli.fails("summarize", "a", "b", "-o", "both")
    assert not (tmp_path / "both").exists()


def test_too_few_rows_leave_no_degrees_of_freedom(cli, tmp_path):
    metadata, tensors = read_safetensors(tmp_path / SUMMARY)
    (tmp_path / SUMMARY).write_bytes(encode_safetensors({**metadata, "rows": "2"}, tensors))
    cli("fit", SUMMARY, "--stats", "-o", "model")
    assert cli.json("show", "model")["degrees_of_freedom"] == 0


@pytest.fixture
def scattered(tmp_path):
    """Saves a summary of two factors, and returns z = [1 x y], the row weights and the codes."""
    rng = np.random.default_rng(2)
    z, row_weights = np.c_[np.ones(60), rng.normal(5, size=(60, 2))], rng.uniform(1, 2, 60)
    codes = {"f": rng.integers(3, size=60), "g": rng.integers(4, size=60)}
    summary = purelin.Summary(categorical=["f"], absorb=["g"])
    summary.add(codes | {"x": z[:, 1]}, z[:, 2], row_weights=row_weights)
    summary.save(tmp_path / "scattered")
    return z, row_weights, codes


def test_scattered_summary_matches_specification(tmp_path, scattered):
    z, row_weights, codes = scattered
    metadata, tensors = read_safetensors(tmp_path / "scattered")
    assert metadata["version"] == "3"
    f, g = (
        codes[column["name"]][:, None] == np.array(column["levels"], int)
        for column in json.loads(metadata["schema"])["inputs"][:2]
    )
    shift, scale = tensors["origin"]
    weighted = row_weights[:, None] * (b := (z - shift) * scale)
    products, level_sums = (
        tensors[name].reshape(-1, 2, 3).sum(axis=1) for name in ("products", "level_sums")
    )
    np.testing.assert_allclose(products, np.triu(b.T @ weighted), atol=1e-12)
    np.testing.assert_allclose(level_sums, np.c_[f, g].T @ weighted, atol=1e-12)
    table, (rows, columns, high, low) = np.zeros((3, 4)), tensors["cells"].T
    table[rows.astype(int), columns.astype(int)] = high + low
    np.testing.assert_allclose(table, (row_weights * f.T) @ g, atol=1e-12)
    assert json.loads(metadata["scattered"]) == [np.count_nonzero(table)]


@pytest.mark.parametrize(
    ("name", "index", "value", "cause"),
    [
        ("origin", (1, 1), 3, "contradict each other"),
        ("origin", (0, 0), 1, "contradict each other"),
        ("products", (1, 1), -1, "contradict each other"),
        ("products", (0, 2), np.nan, "do not match its schema"),
        ("level_sums", (0, 0), 1000, "contradict each other"),
        ("cells", (0, 0), 3, "contradict each other"),
        ("cells", (0, 1), 0.5, "contradict each other"),
        ("cells", (0, 2), 1000, "contradict each other"),
    ],
)
def test_invalid_level_sums_are_rejected(cli, tmp_path, scattered, name, index, value, cause):
    metadata, tensors = read_safetensors(tmp_path / "scattered")
    tensors[name][index] = value
    (tmp_path / "invalid").write_bytes(encode_safetensors(metadata, tensors))
    assert cause in cli.fails("fit", "invalid")


@pytest.mark.parametrize("paths", [(SUMMARY, "more"), ("more", SUMMARY)])
def test_version_1_summary_merges_with_a_scattered_one(cli, write, tmp_path, paths):
    write("more.csv", "x,group,y\n2,c,0\n2,c,2\n")
    cli("summarize", "more.csv", "-y", "y", "-o", "more")
    assert "level_sums" in read_safetensors(tmp_path / "more")[1]
    np.testing.assert_allclose(cli.json("fit", *paths)["weights"], [[2, 3, -4]], rtol=1e-13)
