"""scikit-learn estimators: the ratio of stacked samples, and training under covariate shift."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, check_array, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from .api import fit

__all__ = ["DensityRatioEstimator", "ReweightedEstimator"]

_LEAST_PROBABILITY = 1e-3  # of the rarer class's share, so that one row cannot decide a score


class DensityRatioEstimator(ClassifierMixin, BaseEstimator):
    """The density ratio of two samples that are stacked in `X` and labelled by `y`.

    The greater label (1, or True) marks the numerator. Since the ratio fixes the chance of each
    label, this is a classifier: pipelines transform both samples alike, and searches stratify
    their folds. The parameters are those of `lpdr_fast.fit`.

    Attributes
    ----------
    classes_
        The denominator's label, then the numerator's.
    model_
        The fitted `DensityRatio`.
    numerator_share_
        The share of the training rows that belong to the numerator.
    """

    def __init__(
        self,
        *,
        degree: int | str = "auto",
        bandwidth: Any = "auto",
        kernel: str = "epanechnikov",
        trim: float = 0.0,
        start: Any = "auto",
        method: str = "auto",
        workers: int = -1,
    ) -> None:
        self.degree = degree
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.trim = trim
        self.start = start
        self.method = method
        self.workers = workers

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to rows `X` of shape (rows, d), with a label for each in `y`."""
        X = self._read(X, reset=True)
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        if np.asarray(y).ndim > 1 and np.asarray(y).shape != (len(X), 1):
            raise ValueError(
                f"y must hold one label for each row of X, got shape {np.asarray(y).shape}. "
                "Stack both samples in X, and label the numerator 1 and the denominator 0"
            )
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(X, y)
        kind = type_of_target(y, input_name="y", raise_unknown=True)
        if kind != "binary":
            raise ValueError(
                "Only binary classification is supported. y must say which of two samples each "
                f"row is from, but it is {kind}"
            )
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has 1 class, but both samples are needed")
        samples = (_safe_indexing(X, np.flatnonzero(labels == label)) for label in (1, 0))
        self.model_ = fit(*samples, **self.get_params(deep=False))
        self.numerator_share_ = float(labels.mean())
        return self

    def predict_ratio(self, X: Any) -> np.ndarray:
        """r at each row; NaN where a given bandwidth finds no denominator rows."""
        check_is_fitted(self)
        return self.model_.predict(self._read(X, reset=False))

    def score_samples(self, X: Any) -> np.ndarray:
        """r at each row, as `predict_ratio` gives it. This name works through a Pipeline."""
        return self.predict_ratio(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Of shape (rows, 2): the chance that a row is the denominator's, and the numerator's."""
        ratio, share = np.nan_to_num(self.predict_ratio(X), nan=1.0), self.numerator_share_
        chance = share * ratio / (share * ratio + 1 - share)
        least = _LEAST_PROBABILITY * min(share, 1 - share)
        chance = least + (1 - 2 * least) * chance
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        """The likelier label of each row."""
        likelier = self.predict_proba(X).argmax(1)
        return self.classes_[likelier]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The labels' mean log likelihood, less that of r = 1. Higher is better.

        Unlike accuracy, this is greatest at the true ratio.
        """
        chances, y = self.predict_proba(X), column_or_1d(y)
        check_consistent_length(chances, y, sample_weight)
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has labels other than {self.classes_.tolist()}")
        gains = np.log(chances / [1 - self.numerator_share_, self.numerator_share_])
        gain = np.where(y == self.classes_[1], gains[:, 1], gains[:, 0])
        return float(np.average(gain, weights=sample_weight))

    def _read(self, X: Any, reset: bool) -> Any:
        """Frames stay frames, so that their text columns are read as categories."""
        return validate_data(self, X, reset=reset, skip_check_array=hasattr(X, "columns"))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class ReweightedEstimator(MetaEstimatorMixin, BaseEstimator):
    """Trains `estimator` on source rows, weighted so that they resemble the rows of `target`.

    Parameters
    ----------
    estimator
        Any model whose `fit` takes `sample_weight`, or a Pipeline that ends in one. Put
        preprocessing in here: a Pipeline around this estimator would not transform `target`.
    target
        Unlabelled rows, with the columns of `X`. It is a parameter, not an argument of `fit`,
        so that cross-validation never splits it.
    cap
        Lowers any larger ratio to this, before the weights are scaled to a mean of one.
    ratio_options
        A dict of options for `lpdr_fast.fit`.

    Attributes
    ----------
    estimator_
        The fitted clone of `estimator`.
    ratio_
        The `DensityRatio` of the target to the source. Its `summary()` shows the balance.
    weights_
        What each training row was weighted by.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        target: Any,
        cap: float | None = None,
        ratio_options: dict[str, Any] | None = None,
    ) -> None:
        self.estimator = estimator
        self.target = target
        self.cap = cap
        self.ratio_options = ratio_options

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to source rows. `sample_weight` holds any weights that they already have."""
        estimator = clone(self.estimator)
        keyword = _weight_keyword(estimator)
        if hasattr(self.target, "columns") and not hasattr(X, "columns"):
            raise ValueError(
                "target is a data frame and X is not. If X comes from earlier steps of a Pipeline, "
                "target has missed them: move those steps into `estimator`"
            )
        validate_data(self, X, skip_check_array=True)
        options = self.ratio_options or {}
        self.ratio_ = fit(self.target, X, denominator_weights=sample_weight, **options)
        self.weights_ = self.ratio_.weights(normalize=True, cap=self.cap)
        if sample_weight is not None:
            self.weights_ *= np.asarray(sample_weight)
        # With routing on, as importing skada leaves it, a Pipeline refuses step__sample_weight.
        with config_context(enable_metadata_routing=False):
            estimator.fit(X, y, **{keyword: self.weights_})
        self.estimator_ = estimator
        return self

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @available_if(_inner_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        return self._trained().predict(X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._trained().predict_proba(X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        return self._trained().decision_function(X)

    @available_if(_inner_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The trained model's own score, for rows as they come."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        with config_context(enable_metadata_routing=False):
            return self._trained().score(X, y, **weights)

    def target_score(self, X: Any, y: Any = None) -> float:
        """The score to expect on the target, from held-out source rows weighted by the ratio.

        Give `scoring=ReweightedEstimator.target_score` to a search. The ratio is not capped
        here, so that every `cap` is judged alike.
        """
        check_is_fitted(self)
        return self.score(X, y, np.nan_to_num(self.ratio_.predict(X)))

    def _trained(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    def __sklearn_tags__(self) -> Tags:
        inner = get_tags(self.estimator)
        return replace(
            super().__sklearn_tags__(),
            estimator_type=inner.estimator_type,
            target_tags=inner.target_tags,
            classifier_tags=inner.classifier_tags,
            regressor_tags=inner.regressor_tags,
        )


def _weight_keyword(estimator: Any) -> str:
    """The name under which `estimator.fit` takes row weights."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        return "sample_weight"
    raise TypeError(
        f"{type(estimator).__name__}.fit takes no sample_weight, so it cannot be reweighted"
    )
