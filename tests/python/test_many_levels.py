"""Columns with many levels, in each of the forms that the decoder treats differently."""

import pickle

import numpy as np
import pandas as pd
import purelin
import pyarrow as pa
import pytest

LEVEL_COUNT = 40_000
INDICES = np.arange(LEVEL_COUNT)


def make_names(template):
    return np.array([template.format(i) for i in INDICES], dtype=object)


# Each has the values of the levels, and a value that is none of them.
LEVELS = {
    "contiguous": (INDICES + 1, 0),
    "negative with gaps": (3 * INDICES - 50_000, 2),
    "sparse": (INDICES * 1_000_003 - 7, 5),
    "beyond 2^53": (INDICES + 2**62, 2**62 - 1),
    "beyond 2^63": (INDICES.astype(np.uint64) + np.uint64(2**63), 1),
    "whole floats": (INDICES - 9.0, 0.5),
    "fractions": (INDICES.astype(np.float32) / 4, 0.125),
    "short names": (make_names("p{}"), "q"),
    "long prefix": (make_names("a" * 70 + "{}"), "a"),
    "not ASCII": (make_names("é{}"), "e1"),
}


def make_rows(rng, values):
    """Rows in random order with y = 2 x + effect, so that each effect is known exactly."""
    codes = rng.permutation(np.tile(np.arange(len(values)), 2))
    x, effects = rng.normal(size=len(codes)), rng.normal(size=len(values))
    return pd.DataFrame({"x": x, "k": values[codes]}), 2 * x + effects[codes]


def assert_fits_exactly(model, X, y):
    np.testing.assert_allclose(model.predict(X), y, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", LEVELS)
def test_every_row_gets_its_level(rng, kind, tmp_path):
    values, unseen = LEVELS[kind]
    X, y = make_rows(rng, values)
    purelin.fit(X, y, absorb="k", threads=2).save(tmp_path / "model")
    model = purelin.load(tmp_path / "model")
    assert list(model.effects["k"]) == sorted(values.tolist())
    for row_count in (1, 50, len(X)):  # binary search, and then a table or a hash map
        assert_fits_exactly(model, X[:row_count], y[:row_count])
    for row_count in (1, len(X)):
        changed = X[:row_count].copy()
        changed.loc[0, "k"] = unseen
        with pytest.warns(UserWarning, match=str(unseen)):
            outputs = model.predict(changed)
        assert np.flatnonzero(np.isnan(outputs)).tolist() == [0]


def test_sorted_integers_in_many_batches(rng):
    X, y = make_rows(rng, INDICES - 100)
    for order in (np.argsort(X["k"]), np.argsort(-X["k"])):
        batches = pa.table(X.iloc[order].to_dict("list")).to_batches(max_chunksize=3000)
        model = purelin.fit(pa.Table.from_batches(batches), y[order], absorb="k")
        assert len(model.effects["k"]) == LEVEL_COUNT
        assert_fits_exactly(model, X, y)


def test_batches_with_their_own_dictionaries(rng):
    X, y = make_rows(rng, make_names("p{}"))
    parts = [X[first : first + 9000] for first in range(0, len(X), 9000)]
    table = pa.concat_tables(
        pa.table({"x": part["x"], "k": pa.array(part["k"]).dictionary_encode()}) for part in parts
    )
    model = purelin.fit(table, y, absorb="k")
    assert len(model.effects["k"]) == LEVEL_COUNT
    assert_fits_exactly(model, table, y)


def test_unused_entries_and_other_spellings_are_not_levels(rng):
    X, y = make_rows(rng, make_names("p,{}")[:2000])  # commas do not split a saved level
    X.loc[0, "k"] += " "
    X["k"] = pd.Categorical(X["k"]).add_categories("unused")
    model = pickle.loads(pickle.dumps(purelin.fit(X, y, absorb="k")))
    assert list(model.effects["k"]) == sorted(make_names("p,{}")[:2000])
    assert_fits_exactly(model, X, y)


def test_integer_levels_match_other_spellings(rng):
    X, y = make_rows(rng, INDICES)
    model = purelin.fit(X, y, absorb="k")
    assert_fits_exactly(model, X.astype({"k": np.float32}), y)
    assert_fits_exactly(model, X.assign(k=[f"{k}.0" for k in X["k"]]), y)


def test_text_that_repeats_is_a_factor(rng):
    X, y = make_rows(rng, make_names("N{}")[:5000])
    summary = purelin.Summary()
    summary.add(X, y)
    assert_fits_exactly(summary.solve(), X, y)


@pytest.mark.parametrize("template", ["id{}", "{:09}"])
def test_identifiers_are_refused(template):
    with pytest.raises(ValueError, match=r"column 'k'.*like an identifier.*absorb="):
        purelin.fit({"k": make_names(template)}, INDICES)


def test_score_omits_a_huge_confusion_table(rng):
    X, labels = rng.normal(size=(50_000, 3)), np.arange(50_000)
    model = purelin.fit(X, labels, classify=True, accuracy=False)
    scores = model.score(X[:5], labels[:5])
    assert "confusion" not in scores
    assert scores["accuracy"] == np.mean(model.predict(X[:5]) == labels[:5])
