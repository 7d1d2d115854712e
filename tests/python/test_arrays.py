"""Arrays of every type and layout, and sparse matrices: right answers, no copies, clear errors."""

import ctypes

import numpy as np
import purelin
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

ROWS = 30_011  # several blocks, and a ragged last one


def misalign(array):
    shifted = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    shifted[...] = array
    return shifted


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda array: np.repeat(np.repeat(array, 2, 0), 3, 1)[::2, ::3],
    "misalign": misalign,
    "swapped": lambda array: array.astype(array.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", "dfegbhil?BHIL")
def test_every_type_and_layout(dtype, layout, rng, solve_with_numpy):
    low = 0 if np.dtype(dtype).kind in "ub" else -100
    table = rng.integers(low, 2 if dtype == "?" else 100, (ROWS, 7))
    X, Y = (LAYOUTS[layout](part.astype(dtype)) for part in (table[:, :5], table[:, 5:]))
    model = purelin.fit(X, Y)
    weights, bias = solve_with_numpy(X, Y)
    assert_allclose(model.weights, weights, atol=1e-12)
    assert_allclose(model.bias, bias, atol=1e-11)
    assert_allclose(model.predict(X), table[:, :5] @ weights.T + bias, atol=1e-10)


def test_more_threads_than_blocks(rng, solve_with_numpy):
    X, y = rng.integers(0, 99, (9000, 40), np.int8), rng.standard_normal(9000)
    assert_allclose(purelin.fit(X, y, threads=16).weights, solve_with_numpy(X, y)[0], atol=1e-14)


def test_every_float16_is_converted_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    identity = purelin.fit({"x": [-1.0, 1]}, [-1, 1], bias=False)
    kept = halves[~np.isinf(halves)]
    assert_array_equal(identity.predict({"x": kept}, missing="drop"), kept.astype(float))
    with pytest.raises(ValueError, match="is infinite"):
        identity.predict({"x": np.float16([1, -np.inf])})


@pytest.mark.parametrize("layout", ["rows", "columns", "reversed", "strided"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int16"])
def test_arrays_are_not_copied(dtype, layout, rng, measure_peak_memory):
    X = LAYOUTS[layout](rng.integers(0, 99, (100_000, 40)).astype(dtype))
    y = X[:, 0]
    max_bytes = 20_000  # only Python objects
    assert measure_peak_memory(lambda: purelin.fit(X, y, row_weights=y, threads=2)) < max_bytes
    model = purelin.fit(X, y)
    assert measure_peak_memory(lambda: model.predict(X, threads=2)) < max_bytes + 8 * len(X)


def test_a_read_only_memory_map(rng, tmp_path, measure_peak_memory):
    table = rng.standard_normal((ROWS, 9))
    np.save(tmp_path / "table.npy", table)
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    assert measure_peak_memory(lambda: purelin.fit(mapped[:, 1:], mapped[:, 0])) < 20_000
    expected = purelin.fit(table[:, 1:], table[:, 0])
    assert_array_equal(purelin.fit(mapped[:, 1:], mapped[:, 0]).weights, expected.weights)


@pytest.mark.parametrize(
    ("form", "dtype"), [("csr", "float64"), ("csc", "float32"), ("coo", "int32")]
)
def test_sparse(form, dtype, rng, solve_with_numpy):
    dense = (rng.integers(1, 9, (5000, 150)) * (rng.random((5000, 150)) < 0.05)).astype(dtype)
    dense[7] = 3  # longer than one batch of entries
    X, y = scipy.sparse.coo_array(dense).asformat(form), rng.standard_normal(5000)
    model, (weights, bias) = purelin.fit(X, y), solve_with_numpy(dense, y)
    assert_allclose(model.weights, weights, atol=1e-12)
    assert_allclose(model.predict(X), dense @ weights[0] + bias, atol=1e-12)


def test_sparse_is_not_densified(rng, measure_peak_memory):
    X = scipy.sparse.random_array((200_000, 100), density=0.01, format="csr", rng=rng)
    y = rng.standard_normal(200_000)
    assert measure_peak_memory(lambda: purelin.fit(X, y, threads=2)) < 20_000


def test_sparse_duplicates_are_summed_and_bad_indices_are_rejected():
    X = scipy.sparse.csr_array(([1.0, 1, 2, 5], [0, 0, 0, 0], [0, 1, 3, 4]), shape=(3, 1))
    assert_allclose(purelin.fit(X, [2, 6, 10]).weights, [[2]])
    X.indices[3] = 1
    with pytest.raises(ValueError, match=r"damaged: row 3"):
        purelin.fit(X, [2, 6, 10])


@pytest.mark.parametrize(
    "form", [np.asarray, scipy.sparse.csr_array, lambda X: dict(zip("abc", X.T, strict=True))]
)
def test_sums_rounded_to_float32_are_dependent(form, rng):
    a, b = rng.uniform(100, 200, (2, ROWS)).astype(np.float32)
    model = purelin.fit(form(np.column_stack([a, b, a + b])), rng.standard_normal(ROWS))
    assert model.report["rank"] == 2


@pytest.mark.parametrize(
    "form", [np.asarray, scipy.sparse.csr_array, lambda X: dict(enumerate(X.T))]
)
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "is NaN"), (np.inf, "is infinite")])
def test_error_locates_a_non_finite_cell(form, value, cause, rng):
    X, y = rng.standard_normal((ROWS, 4)), rng.standard_normal(ROWS)
    model = purelin.fit(X, y)
    X[25_000, 2] = value
    pattern = rf"row 25001 \(index 25000\), input column 3 .*{cause}"
    with pytest.raises(ValueError, match=pattern):
        purelin.fit(form(X), y)
    with pytest.raises(ValueError, match=pattern):
        model.predict(form(X))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "object"])
@pytest.mark.parametrize("form", [np.asarray, lambda x: {"t": x}])
def test_integers_beyond_double_precision(dtype, form):
    x = (1_700_000_000_000_000_000 + np.arange(4)).astype(dtype)
    with pytest.raises(ValueError, match="lose precision"):
        purelin.fit(form(x), [1, 3, 5, 7])
    exact = (2**60 * np.arange(4)).astype(dtype)
    assert_allclose(purelin.fit(form(exact), [1, 3, 5, 7]).weights, [[2.0**-59]])


def test_masked_cells_are_missing():
    x = np.ma.array([0, 1, 2, 99], mask=[0, 0, 0, 1])
    with pytest.raises(ValueError, match="row 4"):
        purelin.fit(x, [1, 3, 5, 7])
    model = purelin.fit(x, [1, 3, 5, 7], missing="drop")
    assert_allclose(model.weights, [[2]])
    assert_allclose(model.predict(x, missing="drop"), [1, 3, 5, np.nan])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), np.ones(4), "3 rows, but the targets have 4"),
        (np.ones((3, 2), np.int8), np.ones(4), "3 rows, but the targets have 4"),
        (np.ones((3, 2, 2)), np.ones(3), "one or two dimensions"),
        (np.float64(1), np.ones(1), "expected an array"),
        (np.ones((3, 2)), None, "expected an array"),
        (np.ones((0, 2)), np.ones(0), "no rows"),
        (np.ones((3, 2)), np.ones((3, 0)), "no targets"),
        (np.ones(3, complex), np.ones(3), "complex128"),
        (np.array([1, 2j, 3], object), np.ones(3), "2j"),
        (np.arange(3).astype("datetime64[D]"), np.ones(3), "datetime64"),
        ({"a": [1, 2], "b": [1]}, [1, 2], "one length"),
    ],
)
def test_bad_shapes_and_types(X, y, message):
    with pytest.raises(ValueError, match=message):
        purelin.fit(X, y)


@pytest.mark.parametrize(("m", "k"), [(1, 1), (3, 2), (16_384, 1), (16_385, 1), (2, 16_385)])
def test_columns_are_numbered_at_any_width(m, k, tmp_path):
    rng = np.random.default_rng(m)
    purelin.fit(rng.random((4, m), "f"), rng.random((4, k))).save(tmp_path / "model")
    report = purelin.load(tmp_path / "model").report
    assert report["inputs"] == [f"c{j + 1}" for j in range(m)]
    assert report["outputs"] == ([f"y{c + 1}" for c in range(k)] if k > 1 else ["y"])


@pytest.mark.parametrize("element", [ctypes.c_double, ctypes.c_float, ctypes.c_long, ctypes.c_uint])
def test_buffers_with_an_explicit_byte_order(element):
    x, y = (np.ctypeslib.as_array((element * 3)(*values)) for values in ([0, 1, 2], [1, 3, 5]))
    assert memoryview(x).format[0] == "<"
    assert_allclose(purelin.fit(x, y).predict(x), [1, 3, 5])


@pytest.mark.parametrize("dtype", ["int64", "uint64", "object"])
def test_nanosecond_times_a_day_apart(dtype):
    day = 86_400 * 10**9
    times = (1_700_000_000_123_456_789 + day * np.arange(4)).astype(dtype)
    for X in (times, {"t": times}):
        model = purelin.fit(X, [1, 3, 5, 7])
        assert_allclose(model.weights, [[2 / day]], rtol=1e-10)
        assert_allclose(model.predict(X), [1, 3, 5, 7], rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_numbers_are_matched_to_levels_by_value(form):
    X = np.array([[2.0, 1], [2, 2], [0, 1], [0, 3], [1, 5], [1, 1]])
    y = 10 * X[:, 0] ** 2 + X[:, 1]
    shifted = form(np.add(X, [5, 0]))
    model = purelin.fit(shifted, y, categorical="c1")
    assert model.report["inputs"] == ["c1=6", "c1=7", "c2"]
    assert_allclose(model.predict(shifted), y)
    with pytest.warns(UserWarning, match="not seen"):
        assert np.isnan(model.predict(form(X))).all()
