"""Checks the predictions of the model after it is saved and loaded."""

import warnings

import expansion
import fitting
import numpy as np
from conditioning import UNIT_ROUNDOFF
from reference import evaluate_outputs

# Exact predictions are computed for at most this many rows.
PREDICTION_SAMPLE_SIZE = 24


def check_predictions(comparison):
    case, terms, original = comparison.case, comparison.design.terms, comparison.model
    model = fitting.reload_model(original, comparison.directory)
    comparison.require(
        np.array_equal(model.weights, original.weights)
        and np.array_equal(model.bias, original.bias),
        "save and load",
        "the weights or the bias changed",
    )
    inputs = fitting.build_inputs(case)
    keywords = {"missing": case.encoding.get("missing"), "threads": case.options["threads"]}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the model has not seen")
        outputs = model.predict(inputs, scores=True, **keywords).reshape(case.row_count, -1)
        labels = model.predict(inputs, **keywords) if case.is_classifier else None
    complete = comparison.complete_rows
    wrong_rows = np.flatnonzero((np.isnan(outputs) == complete[:, None]).any(axis=1))
    if not comparison.require(not len(wrong_rows), "predict NaN", f"wrong in rows {wrong_rows}"):
        return
    rows = np.flatnonzero(complete)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, PREDICTION_SAMPLE_SIZE).astype(int))]
    bases = expansion.gather_bases(case.inputs, terms, rows)
    errors = np.abs(outputs[rows] - evaluate_outputs(bases, terms, model.weights, model.bias))
    powers = np.array([term.power for term in terms])
    term_sizes = np.abs(model.bias) + np.abs(bases) ** powers @ np.abs(model.weights.T)
    # The a priori bound of a dot product: one rounding for each term, for each multiplication in a
    # power, for the bias and for the reference.
    tolerances = (len(terms) + powers.max() + 2) * UNIT_ROUNDOFF * term_sizes
    worst = np.unravel_index(np.argmax(errors - tolerances), errors.shape)
    comparison.require(
        (errors <= tolerances).all(),
        "predict",
        f"row {rows[worst[0]]}: error {errors[worst]:.2e}, tolerance {tolerances[worst]:.2e}",
    )
    if labels is not None:
        indices = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0
        classes = np.array(comparison.design.classes, dtype=object)
        expected = np.where(complete, classes[indices.astype(int)], None)
        wrong_rows = np.flatnonzero(labels.astype(object) != expected)
        comparison.require(not len(wrong_rows), "predict labels", f"wrong in rows {wrong_rows}")
