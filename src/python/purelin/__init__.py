"""Trains a layer of linear neurons, y = W x + b, by least squares.

`fit` trains on arrays or frames, `Summary` on batches as they come, and `Filter` sample by sample.
`purelin.sklearn` has scikit-learn estimators, and `purelin.dask` trains on a cluster.
"""

from . import _load  # noqa: F401
from ._core import about, solvers
from ._filter import Filter
from ._labels import Effects
from ._model import Model, Options, fit, load
from ._summary import Summary

__all__ = ["Effects", "Filter", "Model", "Options", "Summary", "about", "fit", "load", "solvers"]
__version__: str = about()["version"]
