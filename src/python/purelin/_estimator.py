"""What the scikit-learn estimators share: validation, fitting, predicting and partial_fit."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray
from scipy.sparse import issparse  # type: ignore[import-untyped]
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from . import Model, Options, Summary, _core, fit
from ._columns import Array, as_table, is_native
from ._deferred import DeferredRows, SparseRows

# The library finds NaN as it reads, so scikit-learn need not make a pass of its own.
CHECKS: dict[str, Any] = {"accept_sparse": True, "ensure_all_finite": False}
# Beyond this, a summary's m^2 memory and m^3 time may exceed those of the whole sparse fit.
MAX_SPARSE_SUMMARY_INPUTS = 512


def as_numbers(data: Any) -> Any:
    return replace(as_table(data), is_numeric=True)


class Linear(BaseEstimator):  # type: ignore[misc]
    """Validation, fitting and applying the layer."""

    # Parameters of scikit-learn's that are not implemented, with the only value that each may have.
    _UNSUPPORTED: ClassVar[dict[str, object]] = {}
    # As in scikit-learn's ridge family, a y of shape [n, 1] gives a coef_ of shape [m].
    _FLATTENS: ClassVar[bool] = True

    fit_intercept: bool
    coef_: Array
    intercept_: Any
    model_: Model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _has_model_parameters(self) -> bool:
        """Whether coef_ and intercept_ are the model's. The user may have set or edited them."""
        if "model_" not in self.__dict__:
            return False
        return _core.has_parameters(self.model_._handle, self.coef_, self.intercept_)

    def __getstate__(self) -> dict[str, Any]:
        """The model holds the weights, so coef_ is reduced to its shape."""
        state = dict(super().__getstate__())
        if self._has_model_parameters():
            state["_coef_shape"] = state.pop("coef_").shape
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if shape := state.pop("_coef_shape", None):
            state["coef_"] = state["model_"]._get_field("weights").reshape(shape)
        super().__setstate__(state)

    def _get_options(self) -> Options:
        for name, default in self._UNSUPPORTED.items():
            if (value := getattr(self, name)) is not default and value != default:
                raise ValueError(
                    f"purelin's {type(self).__name__} does not support {name}={value!r}; "
                    f"leave it at {default!r}"
                )
        if not isinstance(self.fit_intercept, (bool, np.bool_)):
            raise ValueError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        return {"bias": self.fit_intercept}

    def _check_inputs(self, X: Any, reset: bool) -> Any:
        """A plain matrix bypasses scikit-learn's validation, which is slower than a small fit."""
        if is_native(X) and X.ndim == 2 and X.size and "feature_names_in_" not in self.__dict__:
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == self.n_features_in_:
                return X
        if hasattr(X, "columns") and all(X.shape):  # a frame, which check_array would copy
            table = as_numbers(validate_data(self, X, reset=reset, skip_check_array=True))
            return table if reset else replace(table, labels=None)
        X = validate_data(self, X, reset=reset, **CHECKS)
        return X.tocsr() if issparse(X) else X

    def _check_targets(self, y: Any) -> Any:
        if is_native(y):
            return y
        self._check_y_is_given(y)
        is_frame = hasattr(y, "iloc") or hasattr(y, "columns")
        return as_numbers(y if is_frame else check_array(y, ensure_2d=False, dtype=None, **CHECKS))

    def _check_y_is_given(self, y: Any) -> None:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")

    def _check_data(self, X: Any, y: Any, weights: Any, reset: bool) -> tuple[Any, Any, Any]:
        X, y = self._check_inputs(X, reset), self._check_targets(y)
        if weights is None:
            return X, y, None
        weights = np.asarray(weights)
        if weights.ndim > 1:
            raise ValueError("Sample weights must be 1D array or scalar")
        if reset and not weights.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        return X, y, weights if weights.ndim else np.broadcast_to(weights, as_table(X).rows)

    def _train(self, X: Any, y: Any, weights: Any, options: Options) -> Self:
        return self._set_model(fit(X, y, row_weights=weights, **options), is_vector(y))

    def _set_model(self, model: Model, y_is_vector: bool) -> Self:
        weights, bias = model._get_field("weights"), model._get_field("bias")
        self.model_ = model
        self.coef_ = weights[0] if y_is_vector or (self._FLATTENS and len(bias) == 1) else weights
        self.intercept_ = 0.0 if not self.fit_intercept else bias[0] if y_is_vector else bias
        return self

    def _compute_outputs(self, X: Any) -> Any:
        """X @ coef_.T + intercept_: by the model, unless the user has set or edited those."""
        state = self.__dict__
        if "model_" not in state:
            check_is_fitted(self, "coef_")
        elif _core.has_parameters(handle := self.model_._handle, self.coef_, self.intercept_):
            output_axis = self.coef_.ndim == 2
            if type(X) is ndarray and X.ndim == 2 and "feature_names_in_" not in state:
                outputs = _core.predict_array(handle, X, output_axis, None)
                if outputs is not None:
                    return outputs
            outputs = self.model_.predict(self._check_inputs(X, reset=False), scores=True)
            return outputs.reshape((len(outputs), -1) if output_axis else -1)
        X = validate_data(self, X, reset=False, accept_sparse=True)
        return X @ np.transpose(self.coef_) + self.intercept_


def is_vector(y: Any) -> bool:
    return bool(y.ndim == 1 if type(y) is np.ndarray else y.is_vector)


class Regressor(MultiOutputMixin, RegressorMixin, Linear):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains on X [n, m] and y [n] or [n, k], discarding any earlier rows."""
        options = self._get_options()
        return self._train(*self._check_data(X, y, sample_weight, reset=True), options)

    predict = Linear._compute_outputs


def is_wide_sparse(X: Any) -> bool:
    return bool(type(X) is not ndarray and issparse(X) and X.shape[1] > MAX_SPARSE_SUMMARY_INPUTS)


class Incremental(Regressor):
    _summary: Summary | DeferredRows | SparseRows

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains on X [n, m] and y [n] or [n, k], discarding any earlier rows."""
        options, summary = self._get_options(), Summary()
        X, targets, weights = self._check_data(X, y, sample_weight, reset=True)
        if is_wide_sparse(X):
            self._train(X, targets, weights, options)
        else:
            self._set_model(summary._fit_and_keep(X, targets, weights, options), is_vector(targets))
        self.__dict__.pop("_unproven", None)
        if summary.rows:
            self._summary = summary
        elif issparse(X):
            self._summary = SparseRows.from_arguments(X, y, weights, may_borrow=True)
        else:
            self._summary = DeferredRows(as_table(X), targets, weights)
        return self

    def _copy_summary(self) -> Summary:
        if not isinstance(self._summary, Summary):
            self._summary = self._summary.summarize(self.model_)
        elif self.__dict__.get("_unproven") and not (  # set in pickles of the first release
            self._summary.rows and self._summary.solve(**self._get_options()).report["digits"] >= 10
        ):
            raise ValueError("the pickle has no exact summary of its rows; call fit again")
        return copy.copy(self._summary)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Adds rows. The result is that of one `fit` on all the rows so far."""
        options, earlier = self._get_options(), self.__dict__.get("_summary")
        X, targets, weights = self._check_data(X, y, sample_weight, reset=earlier is None)
        if is_wide_sparse(X) and isinstance(earlier, SparseRows | None):
            rows = SparseRows.from_arguments(X, y, weights, may_borrow=earlier is not None)
            rows = rows if earlier is None else earlier.concatenate(rows, self.model_)
            if rows.X.nnz < X.shape[1] ** 2:
                model = fit(rows.X, rows.targets, row_weights=rows.row_weights, **options)
                self._summary = rows
                return self._set_model(model, is_vector(targets))
        summary = Summary() if earlier is None else self._copy_summary()
        summary.add(X, targets, weights, threads=options.get("threads"))
        if options.get("solver") == "cg":  # it needs the rows
            options["solver"] = "auto"
        self._set_model(summary.solve(**options), is_vector(targets))
        self._summary = summary
        return self
