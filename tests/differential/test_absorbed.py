from absorbed import compare_case

SEEDS = range(120)


def test_absorbed_fits_agree_with_explicit_dummies():
    results = {seed: compare_case(seed) for seed in SEEDS}
    assert not {seed: failures for seed, failures in results.items() if failures}
    assert sum(failures is not None for failures in results.values()) > len(SEEDS) * 3 / 4
