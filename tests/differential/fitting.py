"""Passes a case to purelin, in the container and by the sequence of calls that the case names."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import purelin
import pyarrow as pa
import scipy.sparse


def store_column(case, array):
    """Returns the same cells, with padded levels and missing codes if the case has them."""
    if array.dtype == object and case.pads_levels:
        padded = [cell and cell + "\u00a0" * (row % 2) for row, cell in enumerate(array)]
        return np.array(padded, dtype=object)
    if array.dtype.kind == "f" and "na" in case.encoding:
        return np.where(np.isnan(array), array.dtype.type(case.encoding["na"]), array)
    return array


def split_column(array, chunk_rows):
    """An Arrow column whose missing cells are nulls."""
    column = pa.array(array, pa.string() if array.dtype == object else None, from_pandas=True)
    starts = range(0, len(array), chunk_rows)
    return pa.chunked_array([column[start : start + chunk_rows] for start in starts])


def declare_levels(case, name, array):
    """Declares every level of the case in descending order, after one that no row has."""
    levels = sorted(set(case.inputs[name]) - {None}, reverse=True)
    return pd.Categorical(array, ["unused", *levels])


def build_inputs(case, rows=slice(None), as_float32=False):
    arrays = {name: array[rows] for name, array in case.inputs.items()}
    if as_float32:
        arrays = {
            name: array.astype(np.float32) if array.dtype == np.float64 else array
            for name, array in arrays.items()
        }
    arrays = {name: store_column(case, array) for name, array in arrays.items()}
    if case.container in ("arrow_chunks", "polars"):
        table = pa.table(
            {
                name: split_column(array, len(array) // (2 + index % 3) + 1)
                for index, (name, array) in enumerate(arrays.items())
            }
        )
        return pl.from_arrow(table, rechunk=False) if case.container == "polars" else table
    if case.container == "categories":
        factors = {name: array for name, array in arrays.items() if array.dtype == object}
        declared = {name: declare_levels(case, name, array) for name, array in factors.items()}
        return pd.DataFrame(arrays | declared)
    if case.container == "dict":
        return arrays
    if case.container == "frame":
        return pd.DataFrame(arrays)
    matrix = np.column_stack(list(arrays.values()))
    if case.container == "csr":
        return scipy.sparse.csr_array(matrix)
    if case.container == "column_major":
        return np.asfortranarray(matrix)
    if case.container == "strided":
        return np.repeat(matrix, 2, axis=1)[:, ::2]
    if case.container == "reversed":
        return matrix[::-1].copy()[::-1]
    return matrix


def build_targets(case, rows=slice(None)):
    targets = case.targets[rows]
    return targets[:, 0] if targets.shape[1:] == (1,) and case.seed % 2 else targets


def build_encoding(case):
    factor_names = [name for name, array in case.inputs.items() if array.dtype == object]
    return {**case.encoding, "categorical": factor_names or None}


def add_batch(summary, case, rows):
    inputs = build_inputs(case, rows, case.has_float32_batch and rows.stop == case.row_count)
    row_weights = None if case.row_weights is None else case.row_weights[rows]
    threads = case.options["threads"]
    return summary.add(inputs, build_targets(case, rows), row_weights, threads=threads)


def build_summary(case, directory):
    summary = purelin.Summary(**build_encoding(case))
    for rows in case.batches:
        if case.transfer == "merge":
            summary.merge(add_batch(purelin.Summary(**build_encoding(case)), case, rows))
            continue
        add_batch(summary, case, rows)
        if case.transfer == "pickle":
            summary = pickle.loads(pickle.dumps(summary))
    if case.transfer == "save":
        summary.save(directory / "summary.safetensors")
        summary = purelin.Summary.load(directory / "summary.safetensors")
    return summary


def fit_case(case, directory):
    if case.batches:
        return build_summary(case, directory).solve(**case.options)
    keywords = {"row_weights": case.row_weights, **build_encoding(case), **case.options}
    return purelin.fit(build_inputs(case), build_targets(case), **keywords)


def reload_model(model, directory):
    model.save(directory / "model.safetensors")
    return purelin.load(directory / "model.safetensors")
