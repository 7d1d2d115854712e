"""Random combinations of features against an exact reference. campaign.py runs other seeds."""

import pytest
from cases import draw_case
from checks import compare_case

SEED_COUNT = 300
# Factors in which one level has all or nearly all the weight; then factors with powers under loo.
RARE_CASE_SEEDS = [3769, 4048, 6894, 7572, 8075, 8086, 8877, 7757, 8678]
# These shapes are too rare to occur reliably among SEED_COUNT cases.
RARE_SHAPE_SEED_COUNTS = {"very_wide": 15, "tall": 3, "mixed_precision": 2}


def assert_agreement(case, directory):
    failures = compare_case(case, directory).failures
    assert not failures, "\n".join([case.describe(), *map(": ".join, failures)])


@pytest.mark.parametrize("seed", [*range(SEED_COUNT), *RARE_CASE_SEEDS])
def test_fit_agrees_with_reference(seed, tmp_path):
    assert_agreement(draw_case(seed), tmp_path)


@pytest.mark.parametrize(
    ("shape", "seed"),
    [(shape, seed) for shape, count in RARE_SHAPE_SEED_COUNTS.items() for seed in range(count)],
)
def test_rare_shape_agrees_with_reference(shape, seed, tmp_path):
    assert_agreement(draw_case(seed, shape), tmp_path)
