"""Trains any estimator under covariate shift, by weighting its rows with the density ratio."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from ..api import fit
from .conventions import is_routing, needs_routing, read_rows, request_weights, weight_keyword
from .scoring import weighted_score


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


def _scoring_request() -> MetadataRequest:
    """Returns the request by which `target_score` asks a search for `sample_weight`."""
    request = MetadataRequest(owner="target_score")
    request.score.add_request(param="sample_weight", alias=True)
    return request


class ReweightedEstimator(MetaEstimatorMixin, BaseEstimator):
    """Trains `estimator` on source rows, weighted so that they resemble the rows of `target`.

    Parameters
    ----------
    estimator : estimator
        Any model whose `fit` takes `sample_weight`, or a Pipeline or search around one. Put
        preprocessing in here: a Pipeline around this estimator would not transform `target`.
    target : array-like or data frame of shape (target rows, d)
        Unlabelled rows, with the columns of `X`. It is a parameter, not an argument of `fit`,
        so that cross-validation never splits it.
    cap : float, optional
        Lowers any larger ratio to this, before the weights are scaled to a mean of one.
    ratio_options : dict, optional
        Options for `lpdr_fast.fit`.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone of `estimator`.
    ratio_ : DensityRatio
        The ratio of the target to the source. Its `summary()` shows the balance.
    weights_ : ndarray of shape (rows,)
        The weight of each training row.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (d,)
        Their names, if `X` was a frame whose names are all text.

    Examples
    --------
    The best line through a parabola is flat on the source, and rises on the target.

    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> source, target = rng.normal(0, 1, (2000, 1)), rng.normal(0.5, 0.5, (2000, 1))
    >>> model = ReweightedEstimator(LinearRegression(), target=target)
    >>> round(model.fit(source, source[:, 0] ** 2).estimator_.coef_[0])
    1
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fits the ratio, and then the model with its weights.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            The source rows.
        y : array-like of shape (rows,), optional
            Their outcomes.
        sample_weight : array-like of shape (rows,), optional
            Any weights that the rows already have.
        **params
            Passed on to `estimator`; with metadata routing, to the parts that request them.

        Returns
        -------
        self
            The fitted estimator.
        """
        estimator = clone(self.estimator)
        routing = is_routing() or needs_routing(estimator)
        with config_context(enable_metadata_routing=routing):
            keyword = weight_keyword(estimator)
            if routing:
                params = process_routing(self, "fit", **params)["estimator"]["fit"]
                request_weights(estimator, True)
        rows = read_rows(self, X, reset=True)
        given = None if sample_weight is None else np.asarray(sample_weight)
        if given is not None and not given.any():
            raise ValueError("every sample_weight is zero")
        options = self.ratio_options or {}
        self.ratio_ = fit(self._target_for(rows), rows, denominator_weights=given, **options)
        self.weights_ = self.ratio_.weights(normalize=True, cap=self.cap)
        if given is not None:
            self.weights_ = self.weights_ * given.reshape(-1)
        with config_context(enable_metadata_routing=routing):
            estimator.fit(X, y, **params, **{keyword: self.weights_})
        self.estimator_ = estimator
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The trained classifier's labels."""
        return self.estimator_.classes_

    @available_if(_inner_has("predict"))
    def predict(self, X: Any) -> np.ndarray:
        """Returns the trained model's predictions.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions of `estimator_`.
        """
        return self._trained().predict(X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the trained classifier's probabilities.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        return self._trained().predict_proba(X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Returns the trained classifier's decision function.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows,) or (rows, classes)
            The decision function of `estimator_`.
        """
        return self._trained().decision_function(X)

    @available_if(_inner_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns the trained model's usual score, without weighting the rows by the ratio.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.
        y : array-like of shape (rows,), optional
            Their outcomes.
        sample_weight : array-like of shape (rows,), optional
            Any weights that the rows already have.

        Returns
        -------
        float
            The score of `estimator_`.
        """
        model = self._trained()
        if sample_weight is None:
            return model.score(X, y)
        return weighted_score(model, X, y, sample_weight)

    def target_score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns the score to expect on the target, from source rows weighted by the ratio.

        Give `scoring=ReweightedEstimator.target_score` to a search. The ratio is not capped
        here, so that every `cap` is judged alike.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Held-out source rows.
        y : array-like of shape (rows,), optional
            Their outcomes.
        sample_weight : array-like of shape (rows,), optional
            Any weights that the rows already have.

        Returns
        -------
        float
            The trained model's score, under the product of those weights and the ratio.
        """
        check_is_fitted(self)
        weights = np.nan_to_num(self.ratio_.predict(X))
        if sample_weight is not None:
            check_consistent_length(weights, sample_weight)
            weights = weights * column_or_1d(sample_weight)
        return self.score(X, y, weights)

    # A search that routes metadata asks its scoring function what it takes.
    vars(target_score)["get_metadata_routing"] = _scoring_request

    def get_metadata_routing(self) -> MetadataRouter:
        """Routes `sample_weight` to this estimator, and all other metadata to its model.

        Returns
        -------
        MetadataRouter
            The routing, which scikit-learn reads.
        """
        inner = clone(self.estimator)
        request_weights(inner, False)  # It gets them from `fit`, multiplied by the ratio.
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=inner, method_mapping=mapping)

    def _target_for(self, rows: Any) -> Any:
        if hasattr(self.target, "columns") and not hasattr(rows, "columns"):
            raise ValueError(
                "target is a data frame and X is not. If X comes from earlier steps of a Pipeline, "
                "target has missed them: move those steps into `estimator`"
            )
        return self.target

    def _trained(self) -> Any:
        check_is_fitted(self, "estimator_")
        return self.estimator_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return replace(
            tags,
            estimator_type=inner.estimator_type,
            target_tags=inner.target_tags,
            classifier_tags=inner.classifier_tags,
            regressor_tags=inner.regressor_tags,
        )
