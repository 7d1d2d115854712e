"""Which levels of a factor have a weight."""

import numpy as np
import purelin
import pytest
from numpy.testing import assert_allclose, assert_array_equal

TARGETS = [10.0, 12, 20, 22]


@pytest.mark.parametrize("solver", ["auto", "cholesky", "rls"])
def test_without_a_bias_the_first_factor_has_every_level(solver):
    rows = {"g": list("aabb"), "h": list("uvuv")}
    model = purelin.fit(rows, TARGETS, bias=False, solver=solver)
    assert model.report["inputs"] == ["g=a", "g=b", "h=v"]
    assert_allclose(model.weights, [[10, 20, 2]], rtol=1e-4 if solver == "rls" else 1e-12)


@pytest.mark.parametrize(("levels", "sign"), [("aabb", 1), ("zzbb", -1)])
def test_penalty_is_symmetric_in_the_levels(cli, write, levels, sign):
    rows = "".join(f"{level},{y}\n" for level, y in zip(levels, TARGETS, strict=True))
    result = cli.json("fit", write("rows.csv", "g,y\n" + rows), "-y", "y", "--ridge", 2, "-o", "m")
    assert_allclose([*result["weights"][0], *result["bias"]], [-2.5 * sign, 2.5 * sign, 16])
    assert result["rank"] == 1
    assert_allclose(result["input_sd"], 0.5)
    predictions = cli("predict", "m", "rows.csv").stdout.split()[1:]
    assert_allclose(np.array(predictions, float), [13.5, 13.5, 18.5, 18.5])


def test_tiny_penalty_on_a_summary_has_ten_digits():
    rng = np.random.default_rng(0)
    levels, y = rng.choice(list("abc"), 3000), rng.standard_normal(3000)
    means = np.array([y[levels == level].mean() for level in "abc"])
    model = purelin.Summary().add({"g": levels}, y).solve(ridge=1e-12)
    assert_allclose(model.weights[0], means - means.mean(), rtol=1e-10)


@pytest.mark.parametrize(("name", "expected"), [("no-bias", [0, 21]), ("ridge", [13, 19])])
def test_a_version_1_model_keeps_its_baseline(root, tmp_path, name, expected):
    """With the one dummy g=b: 42 / 2 through the origin, and 10 / (1 + 2/3) under ridge 2/3."""
    model = purelin.load(root / f"tests/fixtures/model-1-{name}.safetensors")
    assert model.report["inputs"] == ["g=b"]
    assert_allclose(model.predict({"g": ["a", "b"]}), expected, rtol=1e-14)
    model.save(tmp_path / "resaved")
    assert_array_equal(purelin.load(tmp_path / "resaved").weights, model.weights)


def test_single_level_factor_predicts_nan_for_an_unseen_level():
    model = purelin.fit({"g": list("aaaa"), "x": [0, 1, 2, 3]}, [1.0, 3, 5, 7])
    with pytest.warns(UserWarning, match="has not seen"):
        assert_allclose(model.predict({"g": ["a", "b"], "x": [4, 4]}), [9, np.nan])


def make_delayed_factor(row_count):
    """Returns columns, targets, the full-rank design at delays 0 to 2, and its column names."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, row_count))
    g, h = rng.choice(list("abc"), row_count), rng.choice(list("uv"), row_count)
    terms = {
        "x": x,
        "x^2": x**2,
        "g=a": g == "a",
        "g=b": g == "b",
        "g=c": g == "c",
        "h=v": h == "v",
    }
    design = {
        name + (f"[t-{delay}]" if delay else ""): values[2 - delay : row_count - delay]
        for name, values in terms.items()
        for delay in range(1 if name == "g=a" else 3)
    }
    return {"x": x, "g": g, "h": h}, y, np.array(list(design.values()), float).T, list(design)


@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "svd", "mixed", "gauss", "cramer"])
def test_without_a_bias_only_one_delay_keeps_the_baseline_level(solver):
    columns, y, design, names = make_delayed_factor(400)
    report = purelin.fit(columns, y, bias=False, delays=[0, 1, 2], poly=2, solver=solver).report
    expected = dict(zip(names, np.linalg.lstsq(design, y[2:])[0], strict=True))
    expected |= {"g=a[t-1]": 0, "g=a[t-2]": 0}
    actual = dict(zip(report["inputs"], report["weights"][0], strict=True))
    assert actual == pytest.approx(expected, rel=1e-9, abs=0)
    assert report["rank"] == len(names)


def test_delayed_factor_without_a_bias_has_standard_errors():
    columns, y, design, names = make_delayed_factor(400)
    report = purelin.fit(columns, y, bias=False, delays=[0, 1, 2], poly=2, stats=True).report
    variance = np.linalg.lstsq(design, y[2:])[1] / (len(design) - len(names))
    expected = np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal())
    indices = [report["inputs"].index(name) for name in names]
    assert_allclose(report["std_errors"][0][indices], expected, rtol=1e-9)


def test_qr_names_a_constant_input_and_not_a_delayed_baseline():
    columns, y, _, _ = make_delayed_factor(400)
    columns["x"] = np.zeros(len(y))
    with pytest.raises(np.linalg.LinAlgError, match=r"'x\[t-1\]' is constant"):
        purelin.fit(columns, y, bias=False, delays=[0, 1], solver="qr")
