"""Fits the exponent of a risk that falls as a power of the sample size."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..engine.options import check_level
from .checks import Array
from .display import Record


@dataclass(frozen=True)
class Rate(Record):
    """A fitted power law, risk = constant * n^-exponent.

    Attributes
    ----------
    exponent : float
        The exponent, which is positive for a risk that falls.
    standard_error : float
        The exponent's standard error.
    constant : float
        The factor before the power.
    log_factor : bool
        Whether n / log n stands for n.
    """

    exponent: float
    standard_error: float
    constant: float
    log_factor: bool = False

    def predict(self, sizes: ArrayLike) -> Array:
        """Returns the fitted risk at each size.

        Parameters
        ----------
        sizes : array-like
            Sample sizes.

        Returns
        -------
        ndarray
            Risks, of the same shape.
        """
        sizes = np.asarray(sizes, dtype=float)
        return self.constant * _effective(sizes, self.log_factor) ** -self.exponent

    def confidence_interval(self, confidence_level: float = 0.95) -> tuple[float, float]:
        """Returns a normal interval for the exponent.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The interval's level, between 0 and 1.

        Returns
        -------
        low, high : float
            The interval's ends.
        """
        half = normal_quantile(confidence_level) * self.standard_error
        return self.exponent - half, self.exponent + half


def fit_rate(
    sizes: ArrayLike,
    risks: ArrayLike,
    *,
    errors: ArrayLike | None = None,
    log_factor: bool = False,
) -> Rate:
    """Fits log risk against log size by least squares.

    The standard error carries the independent Monte Carlo `errors` of the risks, plus any
    scatter about the line that they do not explain. The fit is unweighted, because a risk and
    its estimated error are correlated and weights would bias the slope.

    Parameters
    ----------
    sizes, risks : array-like of shape (k,)
        Positive numbers. Three distinct sizes are needed, or two with `errors`.
    errors : array-like of shape (k,), optional
        The risks' standard errors.
    log_factor : bool, default False
        Use n / log n in place of n.

    Returns
    -------
    Rate
        The exponent, with its standard error.

    Examples
    --------
    >>> round(fit_rate([10, 100, 1000], [1, 0.1, 0.01]).exponent, 6)
    1.0
    """
    n, risk = np.asarray(sizes, dtype=float), np.asarray(risks, dtype=float)
    error = np.zeros_like(risk) if errors is None else np.asarray(errors, dtype=float)
    if n.ndim != 1 or not n.shape == risk.shape == error.shape:
        raise ValueError(
            f"sizes, risks and errors must be flat and equally long, not of shapes {n.shape}, "
            f"{risk.shape} and {error.shape}"
        )
    least = 3 if log_factor else 1  # n / log n rises only beyond e.
    needed = 3 if errors is None else 2
    if not (np.isfinite(n) & (n >= least)).all() or len(np.unique(n)) < needed:
        raise ValueError(f"a rate needs {needed} distinct sizes of at least {least}, not {n}")
    if not (np.isfinite(risk) & (risk > 0)).all():
        raise ValueError(f"a rate needs positive, finite risks, not {risk}")
    if not (np.isfinite(error) & (error >= 0)).all():
        raise ValueError(f"errors must be finite and non-negative, not {error}")

    x, y = np.log(_effective(n, log_factor)), np.log(risk)
    noise = (error / risk) ** 2  # By the delta method, this is the variance of each log risk.
    centred = x - x.mean()
    influence = centred / (centred @ centred)
    slope = influence @ y
    variance = influence**2 @ noise
    if len(n) > 2:
        residuals = y - y.mean() - slope * centred
        leverage = 1 / len(n) + influence * centred
        unexplained = max(0, residuals @ residuals - (1 - leverage) @ noise) / (len(n) - 2)
        variance += unexplained * (influence @ influence)
    constant = np.exp(y.mean() - slope * x.mean())
    return Rate(float(-slope), float(np.sqrt(variance)), float(constant), log_factor)


def normal_quantile(confidence_level: float) -> float:
    """Returns half the width of a two-sided normal interval, in standard errors."""
    return float(ndtri((1 + check_level(confidence_level)) / 2))


def _effective(sizes: Array, log_factor: bool) -> Array:
    return sizes / np.log(sizes) if log_factor else sizes
