"""Presents the density ratio of two stacked samples as a classifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, _safe_indexing, check_array
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
)

from ..api import fit
from .conventions import read_rows

# No probability is below this times the rarer class's share, so one row cannot decide a score.
_LEAST_PROBABILITY = 1e-3


class DensityRatioEstimator(ClassifierMixin, BaseEstimator):
    """The density ratio of two samples that are stacked in `X` and labelled by `y`.

    The greater label (1, or True) marks the numerator. Since the ratio fixes the chance of each
    label, this is a classifier: pipelines transform both samples alike, and searches stratify
    their folds. A data frame reaches `lpdr_fast.fit` as it is, with its text, dates and missing
    values.

    Parameters
    ----------
    degree : int or "auto", default "auto"
        The degree of the local polynomial.
    bandwidth : float, sequence, mapping or "auto", default "auto"
        The window's half-width, in the columns' units.
    kernel : str, default "epanechnikov"
        The window's weight function.
    trim : float, default 0.0
        A window whose moment matrix has an eigenvalue below this drops to a lower degree.
    periodic : mapping, optional
        The period of each column that wraps round, such as an angle.
    start : str or callable, default "auto"
        The global model that the local fit refines, as for `lpdr_fast.fit`.
    method : str, default "auto"
        Whether to fit at every point or to blend between anchors, as for `lpdr_fast.fit`.
    workers : int, default -1
        The number of threads; -1 uses every core.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The denominator's label, then the numerator's.
    model_ : DensityRatio
        The fitted ratio.
    numerator_share_ : float
        The share of the training rows that belong to the numerator.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (d,)
        Their names, if `X` was a frame whose names are all text.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat([1, 0], 2000)
    >>> X = rng.normal(0.5 * y)[:, None]
    >>> low, high = DensityRatioEstimator().fit(X, y).predict_ratio([[-1], [1]])
    >>> bool(low < 1 < high)
    True
    """

    def __init__(
        self,
        *,
        degree: int | str = "auto",
        bandwidth: Any = "auto",
        kernel: str = "epanechnikov",
        trim: float = 0.0,
        periodic: Any = None,
        start: Any = "auto",
        method: str = "auto",
        workers: int = -1,
    ) -> None:
        self.degree = degree
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.trim = trim
        self.periodic = periodic
        self.start = start
        self.method = method
        self.workers = workers

    def fit(self, X: Any, y: Any) -> Self:
        """Fits the ratio.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Both samples, stacked in any order.
        y : array-like of shape (rows,)
            Two labels, of which the greater marks the numerator.

        Returns
        -------
        self
            The fitted estimator.
        """
        X = read_rows(self, X, reset=True)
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
        """Returns the density ratio at each row.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows,)
            The ratio, or NaN where a given bandwidth finds no denominator rows.
        """
        check_is_fitted(self)
        return self.model_.predict(read_rows(self, X, reset=False))

    def score_samples(self, X: Any) -> np.ndarray:
        """Returns the same as `predict_ratio`, under a name that works through a Pipeline.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows,)
            The ratio itself, not its logarithm.
        """
        return self.predict_ratio(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns the probability of each label, given the sizes of the training samples.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows, 2)
            The chance that a row is the denominator's, and the numerator's.
        """
        ratio = np.nan_to_num(self.predict_ratio(X), nan=1.0)
        share = self.numerator_share_
        chance = share * ratio / (share * ratio + 1 - share)
        least = _LEAST_PROBABILITY * min(share, 1 - share)
        chance = least + (1 - 2 * least) * chance
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> np.ndarray:
        """Returns the likelier label of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.

        Returns
        -------
        ndarray of shape (rows,)
            Values of `classes_`.
        """
        likelier = self.predict_proba(X).argmax(1)
        return self.classes_[likelier]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the labels' mean log likelihood, minus its value under r = 1.

        Unlike accuracy, this is greatest at the true ratio.

        Parameters
        ----------
        X : array-like or data frame of shape (rows, d)
            Rows with the training columns.
        y : array-like of shape (rows,)
            Their labels.
        sample_weight : array-like of shape (rows,), optional
            Any weights that the rows already have.

        Returns
        -------
        float
            The gain in nats per row. Higher is better.
        """
        chances, y = self.predict_proba(X), column_or_1d(y)
        check_consistent_length(chances, y, sample_weight)
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has labels other than {self.classes_.tolist()}")
        gains = np.log(chances / [1 - self.numerator_share_, self.numerator_share_])
        gain = np.where(y == self.classes_[1], gains[:, 1], gains[:, 0])
        return float(np.average(gain, weights=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags
