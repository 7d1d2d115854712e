"""Estimators with scikit-learn's names, defaults and shapes.

Coefficients and predictions are float64 whatever the input, and `model_` is the fitted
`purelin.Model`. A parameter that purelin cannot honour is an error.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse  # type: ignore[import-untyped]
from sklearn import get_config, linear_model
from sklearn.base import ClassifierMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from . import Model, Options, about, fit
from ._columns import Array, as_table, factorize, is_native
from ._estimator import Incremental, Linear, Regressor, is_vector, is_wide_sparse

__all__ = ["LMSRegressor", "LinearRegression", "Ridge", "RidgeCV", "RidgeClassifier"]


def _compute_r2(mse: Array, variance: Array) -> Array:
    """As in scikit-learn, a constant target scores 1 if it is predicted exactly, and else 0."""
    return 1 - np.divide(mse, variance, out=np.sign(mse), where=variance > 0)


# scikit-learn's names for solvers. Its cholesky falls back to an SVD, as purelin's auto does.
_SOLVERS = {
    "auto": "auto",
    "cholesky": "auto",
    "svd": "svd",
    "qr": "qr",
    "sparse_cg": "cg",
    "lsqr": "cg",
}
# With no more outputs than this in all, forming them is faster than choosing classes in blocks.
_MAX_FORMED_OUTPUTS = 2**16

# Scores that follow from each output's leave-one-out MSE and its variance.
_SCORES: dict[str, Callable[[Array, Array], Array]] = {
    "neg_mean_squared_error": lambda mse, _: -mse,
    "neg_root_mean_squared_error": lambda mse, _: -np.sqrt(mse),
    "r2": _compute_r2,
}


class LinearRegression(Incremental):
    """Ordinary least squares. `n_jobs` limits the threads; by default every core is used."""

    _UNSUPPORTED: ClassVar[dict[str, object]] = {"positive": False, "tol": 1e-6}
    _FLATTENS = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def _get_options(self) -> Options:
        options, jobs = super()._get_options(), self.n_jobs
        if jobs is not None:  # -1 is every core, -2 all but one
            options["threads"] = jobs if jobs >= 0 else max(about()["threads"] + 1 + jobs, 1)
        return options

    @property
    def rank_(self) -> int:
        """The rank of the inputs, after centring. Conjugate gradients do not determine it."""
        check_is_fitted(self, "model_")
        if (rank := self.model_._get_field("rank")) is None:
            solver = self.model_._get_field("solver")
            raise AttributeError(f"rank_ is not available: the solver {solver} does not find it")
        return int(rank)


# RANSACRegressor has a default min_samples only for instances of scikit-learn's class.
linear_model.LinearRegression.register(LinearRegression)


class _Penalized(Linear):
    _UNSUPPORTED: ClassVar[dict[str, object]] = {"positive": False, "tol": 1e-4}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter  # every solver runs to full accuracy
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state  # no solver is randomized, so the seed has no effect

    def _get_options(self) -> Options:
        if self.solver not in _SOLVERS:
            raise ValueError(
                f"purelin's {type(self).__name__} does not support solver={self.solver!r}; "
                f"choose one of {', '.join(map(repr, _SOLVERS))}"
            )
        alpha = self.alpha
        if not isinstance(alpha, (float, int)):
            alpha = np.asarray(alpha, float).ravel()
            alpha = alpha[0] if len(alpha) == 1 else alpha
        if isinstance(alpha, (float, int)) and not alpha >= 0:
            raise ValueError(f"alpha must be 0 or more, not {alpha}")
        return {**super()._get_options(), "ridge": alpha, "solver": _SOLVERS[self.solver]}

    def _set_model(self, model: Model, y_is_vector: bool) -> Self:
        self.solver_ = model._get_field("solver")
        self.n_iter_ = model._get_field("iterations") if self.solver_ == "cg" else 1
        return super()._set_model(model, y_is_vector)


class Ridge(Incremental, _Penalized):
    """Least squares with the penalty `alpha`, which may be one for each target."""


def _drop_empty_columns(X: Any) -> Any:
    """Leave-one-out stores dense rows, and most of a hashed matrix's columns affect no score."""
    if not is_wide_sparse(X):
        return X
    used = np.bincount(X.indices).nonzero()[0]
    return X[:, used] if 0 < len(used) < X.shape[1] / 2 else X


class RidgeCV(Regressor):
    """Ridge with the penalty selected from `alphas`: by exact leave-one-out, or by `cv`."""

    _UNSUPPORTED: ClassVar[dict[str, object]] = {"store_cv_results": False}

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def _get_options(self) -> Options:
        if self.gcv_mode not in (None, "auto", "svd", "eigen"):  # each gives the same scores
            raise ValueError(f"purelin's RidgeCV does not support gcv_mode={self.gcv_mode!r}")
        if self.cv is None and self.scoring not in (None, *_SCORES):
            raise ValueError(f"without cv, scoring must be None or one of {', '.join(_SCORES)}")
        if self.cv is not None and self.alpha_per_target:
            raise ValueError("alpha_per_target needs leave-one-out, which is cv=None")
        return super()._get_options()

    def _get_scorer(self) -> Any:
        if self.scoring is None and get_config()["enable_metadata_routing"]:
            return check_scoring(self, "r2").set_score_request(sample_weight=True)
        return check_scoring(self, self.scoring)

    def get_metadata_routing(self) -> Any:
        """`fit` routes metadata to the scorer and the splitter."""
        router = MetadataRouter(type(self).__name__).add_self_request(self)
        score, split = (MethodMapping().add(caller="fit", callee=f) for f in ("score", "split"))
        router.add(scorer=self._get_scorer(), method_mapping=score)
        return router.add(splitter=self.cv, method_mapping=split)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Chooses `alpha_`, and trains with it. `params` is metadata to route, such as groups."""
        options, grid = self._get_options(), np.asarray(self.alphas, float).ravel()
        is_routing = get_config()["enable_metadata_routing"]
        if params and (self.cv is None or not is_routing):
            raise ValueError(f"{', '.join(params)} requires cv and enable_metadata_routing=True")
        data = self._check_data(X, y, sample_weight, reset=True)
        if self.cv is not None:
            ridge, scorer = Ridge(fit_intercept=self.fit_intercept), self._get_scorer()
            if is_routing:
                ridge.set_fit_request(sample_weight=True)
            search = GridSearchCV(ridge, {"alpha": grid}, cv=self.cv, scoring=scorer, refit=False)
            search.fit(X, y, **params, **{} if data[2] is None else {"sample_weight": data[2]})
            self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_
            return self._train(*data, {**options, "ridge": self.alpha_})
        shared = not self.alpha_per_target
        used = _drop_empty_columns(data[0])
        search_options: Options = {"ridge": "loo", "ridge_grid": grid, "ridge_shared": shared}
        try:
            self._train(used, *data[1:], {**options, **search_options})
        except ValueError as error:
            if is_wide_sparse(used) and "this many rows" in str(error):  # a limit on the size
                raise ValueError(f"leave-one-out needs a direct solver; pass cv. {error}") from None
            raise
        scores = self._compute_loo_scores(*data[1:])
        if shared or is_vector(data[1]):
            scores = scores.mean(axis=0)
        selected = grid[np.nan_to_num(scores, nan=-np.inf).argmax(axis=-1)]
        self.alpha_ = selected.item() if selected.size == 1 else selected
        self.best_score_ = np.fmax.reduce(scores, axis=-1)
        fitted = self.model_._get_field("ridge")
        if used is not data[0] or (fitted != selected).any():  # scores may weight outputs unequally
            self._train(*data, {**options, "ridge": selected})
        return self

    def _compute_loo_scores(self, y: Any, weights: Array | None) -> Array:
        """For each output and penalty."""
        mse: Array = self.model_._get_field("ridge_scores")
        if self.scoring is None:  # scikit-learn divides by the rows, not by their weight
            return -mse if weights is None else -mse * weights.mean(dtype=float)
        variance = fit(np.empty((as_table(y).rows, 0)), y, row_weights=weights)._get_field("mse")
        return _SCORES[self.scoring](mse, variance[:, None])


def _get_max_sign_classes(X: Any, input_count: int) -> int:
    """Up to this many classes, signs fit faster than labels, which rule out mixed precision."""
    if type(X) is not np.ndarray and issparse(X):
        return 2
    inputs_per_class, min_classes = 32, 16  # the signs are small beside X, or 64 bytes a row
    return max(input_count // inputs_per_class, min_classes)


def _has_every_class(codes: Array, weights: Array) -> bool:
    return len(codes) == len(weights) and bool(np.bincount(codes, weights > 0).all())


class RidgeClassifier(ClassifierMixin, _Penalized):  # type: ignore[misc]
    """Ridge on targets of -1 and 1: a neuron for each class or label, or one for two classes."""

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            alpha,
            fit_intercept=fit_intercept,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            solver=solver,
            positive=positive,
            random_state=random_state,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_targets(self, y: Any) -> Array:
        self._check_y_is_given(y)
        if is_native(y) and y.ndim == 1 and y.dtype.kind != "f":
            return np.asarray(y)
        y = check_array(y, accept_sparse=True, ensure_2d=False, dtype=None, input_name="y")
        labels: Array = y.toarray() if hasattr(y, "toarray") else y
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = column_or_1d(labels, warn=True)
        if labels.ndim == 2 and not np.isin(labels, (0, 1)).all():
            raise ValueError("Unknown label type: a y of several columns must hold 0 and 1")
        return labels

    def _encode_labels(self, X: Any, y: Array, weights: Array | None) -> tuple[Array, bool]:
        """The targets, and whether they are indices into classes_ and not signs."""
        self._label_type = y.dtype if y.ndim == 2 else None
        if y.ndim == 2:
            self.classes_ = np.arange(y.shape[1])
            return np.where(y, np.float32(1), np.float32(-1)), False
        values, codes = factorize(y)
        classes = np.array(values, y.dtype)
        if y.dtype.kind not in "iub":
            check_classification_targets(np.repeat(classes, 2))
        order = classes.argsort()
        self.classes_ = classes[order]
        # The library has no neuron for a class whose rows all have weight 0.
        max_sign_classes = _get_max_sign_classes(X, self.n_features_in_)
        if len(order) > max_sign_classes and (weights is None or _has_every_class(codes, weights)):
            return order.argsort()[codes], True
        neurons = order if len(order) > 2 else order[1:] if len(order) == 2 else order + 1
        signs = (codes == neurons[:, None]).T.astype(np.float32)
        signs += signs - 1
        return np.asarray(signs), False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains on X [n, m] and labels y [n], or indicators y [n, labels]."""
        options = self._get_options()
        X, y, weights = self._check_data(X, y, sample_weight, reset=True)
        if self.class_weight:
            by_class = compute_sample_weight(self.class_weight, y)
            weights = by_class if weights is None else by_class * weights
        targets, are_classes = self._encode_labels(X, y, weights)
        options["accuracy"] = False
        model = fit(X, targets, row_weights=weights, classify=are_classes or None, **options)
        return self._set_model(model, y_is_vector=False)

    def decision_function(self, X: Any) -> Any:
        """The neurons' outputs: [n] for two classes, and otherwise [n, classes]."""
        outputs = self._compute_outputs(X)
        return outputs[:, 0] if outputs.shape[1:] == (1,) else outputs

    def _chooses_in_blocks(self, X: Any) -> bool:
        """Whether the model chooses the classes, which needs no [n, classes] array."""
        model = self.__dict__.get("model_")
        if model is None or model.classes is None:
            return False
        if (
            type(X) is np.ndarray
            and X.size * len(self.classes_) <= _MAX_FORMED_OUTPUTS * self.n_features_in_
        ):
            return False
        return self._has_model_parameters()

    def predict(self, X: Any) -> Any:
        """The class of each row, or its indicators."""
        if self._chooses_in_blocks(X):
            return self.classes_[self.model_.predict(self._check_inputs(X, reset=False))]
        outputs = self.decision_function(X)
        if self.__dict__.get("_label_type") is not None:
            return (outputs > 0).astype(self._label_type)
        selected = outputs.argmax(axis=1) if outputs.ndim == 2 else outputs > 0
        return self.classes_.take(selected, mode="clip")  # there may be only one class


class LMSRegressor(Regressor):
    """Least squares by an iterative rule: "lms", "batch-lms", "nlms" or "rls".

    By default the rate is a safe one, and training continues until the MSE has converged.
    `n_iter_` counts the epochs, and `loss_curve_` has the MSE after each.
    """

    _FLATTENS = False

    def __init__(
        self,
        rule: str = "lms",
        *,
        rate: float | None = None,
        epochs: int | None = None,
        goal: float | None = None,
        forget: float | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.rule = rule
        self.rate = rate
        self.epochs = epochs
        self.goal = goal
        self.forget = forget
        self.fit_intercept = fit_intercept

    def _get_options(self) -> Options:
        if self.rule not in ("lms", "batch-lms", "nlms", "rls"):
            raise ValueError(f"rule must be 'lms', 'batch-lms', 'nlms' or 'rls', not {self.rule!r}")
        stopping: Options = {"epochs": self.epochs, "goal": self.goal}
        rule: Options = {"solver": self.rule, "rate": self.rate, "forget": self.forget}
        return {**super()._get_options(), **rule, **stopping}

    def _set_model(self, model: Model, y_is_vector: bool) -> Self:
        self.n_iter_ = model._get_field("epochs")
        self.loss_curve_ = model._get_field("mse_by_epoch")
        return super()._set_model(model, y_is_vector)
