"""Factors with so many levels that they are eliminated, and their effects become weights."""

import numpy as np
import purelin
import pytest

REFERENCE_ERROR = 1e-11  # of the solutions that the tests compare with
LEVEL_COUNT = 1020
ROW_COUNT = 2400
RNG = np.random.default_rng(0)
COUNTY = RNG.permutation(np.arange(ROW_COUNT) % LEVEL_COUNT)
STATE = COUNTY % 17
YEAR = RNG.integers(0, 6, ROW_COUNT)
AGE = RNG.integers(0, 9, ROW_COUNT)
A, B, NOISE = RNG.integers(-99, 100, (3, ROW_COUNT)).astype(float)
MEN, WOMEN = RNG.integers(1, 100, (2, LEVEL_COUNT)).astype(float)[:, COUNTY]
Y = A / 50 + np.sin(COUNTY) + YEAR + NOISE / 100
ROW_WEIGHTS = RNG.uniform(0.01, 10, ROW_COUNT)

# Each is (the numeric inputs, the factors).
DESIGNS = {
    "nested": ([A], [STATE, COUNTY]),
    "disconnected": ([A], [COUNTY, YEAR + 6 * (STATE % 3)]),
    "age_period_cohort": ([], [COUNTY, YEAR, AGE, YEAR - AGE + 8]),
    "determined": ([A, MEN], [COUNTY]),
    "collinear": ([A, B, A + B], [COUNTY, YEAR]),
    "collinear_within_levels": ([A, A + MEN], [COUNTY]),
    "powers": ([A, MEN, 1.0 * (B > 0)], [COUNTY]),
    "badly_scaled": (
        [x * 2**20 for x in (A, B, A + B, MEN, WOMEN, MEN + WOMEN)] + [STATE / 2**20],
        [COUNTY],
    ),
    "all": ([A, MEN, WOMEN, MEN + WOMEN, A + YEAR, STATE * 1.0], [YEAR, COUNTY, STATE]),
}


def fit_design(numbers, factors, y=Y, **options):
    columns = {f"x{j}": x for j, x in enumerate(numbers)}
    levels = {f"f{j}": codes for j, codes in enumerate(factors)}
    return purelin.fit(columns | levels, y, categorical=list(levels), **options)


def expand_design(numbers, factors, first_level=1):
    dummies = [codes[:, None] == np.unique(codes)[first_level:] for codes in factors]
    return np.column_stack([*numbers, *dummies]).astype(float)


def assert_weights_close(model, expected, design):
    """Asserts 10 digits in the norm of the guarantee, and that `digits` is at most 1 too high."""
    norms = np.linalg.norm(design - design.mean(axis=0), axis=0)
    error = np.linalg.norm(norms * (model.weights - expected)) / np.linalg.norm(norms * expected)
    assert model.report["digits"] >= 10
    assert error <= np.clip(10 ** (1 - model.report["digits"]), REFERENCE_ERROR, 1e-10)


def assert_models_match(model, dense, design):
    assert_weights_close(model, dense.weights, design)
    np.testing.assert_allclose(model.bias, dense.bias, rtol=1e-9)
    np.testing.assert_allclose(model.report["mse"], dense.report["mse"], rtol=1e-7)
    assert model.report["notes"] == dense.report["notes"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in DESIGNS if name != "powers"),
        ("all", {"row_weights": ROW_WEIGHTS}),
        ("all", {"bias": False}),
        ("determined", {"bias": False}),
        ("powers", {"poly": 2}),
    ],
)
def test_dependent_inputs_match_dense_solve(name, options):
    numbers, factors = DESIGNS[name]
    model = fit_design(numbers, factors, **options)
    dense = fit_design(numbers, factors, stats=True, **options)  # statistics need the dense solve
    powers = [x**power for x in numbers for power in range(1, options.get("poly", 1) + 1)]
    design = expand_design(powers, factors)
    if not options.get("bias", True):
        design = np.insert(design, len(powers), factors[0] == 0, axis=1)
    assert_models_match(model, dense, design)
    assert model.report["rank"] == dense.report["rank"] < design.shape[1]


def test_wide_classifier_matches_pseudoinverse():
    rng = np.random.default_rng(1)
    factors = [rng.permutation(np.arange(300) % count) for count in (290, 280, 270, 260, 1)]
    numbers = list(rng.normal(size=(3, 300)))
    labels = rng.integers(0, 3, 300)
    model = fit_design(numbers, factors, y=labels, classify=True)
    design = expand_design(numbers, factors)
    signs = np.where(labels[:, None] == np.arange(3), 1.0, -1.0)
    expected = (np.linalg.pinv(design - design.mean(axis=0), rcond=1e-10) @ signs).T
    assert_weights_close(model, expected, design)
    np.testing.assert_allclose(model.bias, signs.mean(axis=0) - expected @ design.mean(axis=0))
    assert model.report["rank"] == 299


@pytest.mark.parametrize("ridge", [1e-12, 1, 1e12])
def test_ridge_matches_dense_solve(ridge):
    numbers, factors = DESIGNS["all"]
    model = fit_design(numbers, factors, ridge=ridge)
    dense = fit_design(numbers, factors, ridge=[ridge])  # as does a penalty for each output
    assert_models_match(model, dense, expand_design(numbers, factors, first_level=0))


def test_small_ridge_leaves_no_null_component():
    rng = np.random.default_rng(2)
    workers, firms = rng.integers(0, 520, (2, 9000))
    y = np.sin(workers) + np.cos(firms) + rng.normal(size=9000)
    weights = fit_design([], [workers, firms, workers % 20], y=y, ridge=1e-12).weights[0]
    np.testing.assert_allclose(
        weights[:520].reshape(-1, 20).sum(axis=0), weights[1040:], atol=1e-12
    )


def test_summary_matches_fit():
    columns = {"a": A, "men": MEN, "state": STATE, "county": COUNTY}
    summary = purelin.Summary(categorical=["state", "county"])
    for rows in (slice(0, 700), slice(700, None)):
        summary.add({name: column[rows] for name, column in columns.items()}, Y[rows])
    expected = purelin.fit(columns, Y, categorical=["state", "county"])
    assert_models_match(summary.solve(), expected, expand_design([A, MEN], [STATE, COUNTY]))


def test_weights_are_orthogonal_to_null_space_beyond_dense_size():
    county_count, state_count = 40_000, 50
    rng = np.random.default_rng(3)
    county = np.arange(3 * county_count) % county_count
    population = rng.integers(1, 10**6, county_count).astype(float)
    y = rng.normal(size=county.size)
    columns = {"population": population[county], "county": county, "state": county % state_count}
    model = purelin.fit(columns, y, categorical=["county", "state"])
    slope = model.weights[0, 0]
    counties = np.append(0, model.weights[0, 1:county_count])
    states = np.append(0, model.weights[0, county_count:])

    fitted = slope * population + counties + states[np.arange(county_count) % state_count]
    np.testing.assert_allclose(fitted + model.bias, y.reshape(3, -1).mean(axis=0), atol=1e-11)
    state_sums = counties.reshape(-1, state_count).sum(axis=0)
    np.testing.assert_allclose(state_sums[1:], states[1:], atol=1e-10)
    offsets = population - population[0]
    assert abs(offsets @ counties - slope) < 1e-12 * np.linalg.norm(offsets) * np.linalg.norm(
        counties
    )
    assert model.report["digits"] >= 10
    assert model.report["rank"] == county_count - 1
    assert "smallest weights that fit: 'population', 'county=1'" in model.report["notes"][0]


def test_digits_are_honest_under_negligible_ridge():
    county = np.arange(14_000) % 7000
    population, y = np.cos(county), np.cos(county) + np.sin(county)
    model = fit_design([population], [county], y=y, ridge=1e-30)
    expected = np.polyfit(population, y, 1)[0]  # which leaves the levels' weights of minimum norm
    assert abs(model.weights[0, 0] - expected) <= 10 ** (1 - model.report["digits"]) + 1e-3
