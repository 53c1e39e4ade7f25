"""Defines the single rows of a study's results."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..engine.options import check_level
from .checks import Array
from .display import Record

# A replicate records these for each target. An integrated loss fills only the first.
FIELDS = ("loss", "estimate", "truth", "standard_error", "low", "high")


@dataclass(frozen=True)
class Summary(Record):
    """The results for one target at one sample size. A field that does not apply is NaN.

    Attributes
    ----------
    target : str
        The point's or the loss's name.
    n, m : int
        The rows in the numerator and in the denominator.
    replicates : int
        The number that were run, including the failures.
    failures : int
        The number that raised an exception or whose loss was NaN. They are left out of the means,
        and count as misses in `coverage`.
    risk : float
        The mean loss, which at a point is the mean squared error.
    bias : float
        The mean of estimate minus truth.
    spread : float
        The standard deviation of the estimates.
    standard_error : float
        The root mean square of the standard errors that the estimator reported.
    coverage : float
        The share of intervals that held the truth.
    risk_error, bias_error, coverage_error : float
        The Monte Carlo standard errors of those three.
    width : float
        The intervals' mean width.
    """

    target: str
    n: int
    m: int
    replicates: int
    failures: int
    risk: float
    risk_error: float
    bias: float
    bias_error: float
    spread: float
    standard_error: float
    coverage: float
    coverage_error: float
    width: float


@dataclass(frozen=True)
class Failure(Record):
    """A replicate in which the estimator, or the scoring of its answer, raised an exception.

    Attributes
    ----------
    n, m : int
        The rows in the numerator and in the denominator.
    replicate : int
        Its number, from 0.
    message : str
        The exception's type and text.
    """

    n: int
    m: int
    replicate: int
    message: str


@dataclass(frozen=True)
class Difference(Record):
    """One estimator's risk minus another's, on the same samples.

    Attributes
    ----------
    estimator, baseline : str
        Their names.
    target : str
        The point's or the loss's name.
    n, m : int
        The rows in the numerator and in the denominator.
    pairs : int
        The replicates in which neither failed. Only these are used.
    value : float
        The mean of the estimator's loss minus the baseline's. Below zero, the estimator is better.
    standard_error : float
        Its Monte Carlo standard error, from the paired differences.
    """

    estimator: str
    baseline: str
    target: str
    n: int
    m: int
    pairs: int
    value: float
    standard_error: float

    def confidence_interval(self, confidence_level: float = 0.95) -> tuple[float, float]:
        """Returns Student's t interval for the difference in risk.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The interval's level, between 0 and 1.

        Returns
        -------
        low, high : float
            The interval's ends, which are NaN with fewer than two pairs.
        """
        quantile = stdtrit(self.pairs - 1, (1 + check_level(confidence_level)) / 2)
        half = float(quantile) * self.standard_error
        return self.value - half, self.value + half


def mean_with_error(values: Array) -> tuple[float, float]:
    """Returns the mean and its standard error, with NaN for either if there are too few values."""
    if not len(values):
        return np.nan, np.nan
    with np.errstate(invalid="ignore"):
        error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.nan
        return float(values.mean()), float(error)
