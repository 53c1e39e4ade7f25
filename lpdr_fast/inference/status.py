"""Gives each estimated point a status, and blanks the values that are unknown."""

import numpy as np

from ..engine.fitting.ratio import DEGREE, MASS, SINGULAR, TRIMMED, VALUE, RatioValues
from ..engine.formulas.jets import Jets
from .fitted import Fitted

_STATUSES = np.array(["ok", "reduced", "clipped", "trimmed", "extrapolated", "no_data"])
_OK, _REDUCED, _CLIPPED, _TRIMMED, _EXTRAPOLATED, _NO_DATA = range(len(_STATUSES))


def blank_unknown(fitted: Fitted, values: RatioValues, jets: Jets) -> RatioValues:
    """Writes NaN into the values that cannot be estimated, and returns them.

    That is where a window is empty, where a given window cannot identify a derivative, along a
    constant column, and where a derivative of log r does not exist.
    """
    unknown = values.details[MASS, None] <= 0
    if jets.order and not fitted.is_automatic:
        orders = jets.powers[jets.wanted].sum(1, keepdims=True)
        unidentified = (values.details[SINGULAR] > 0) & (values.covariance.diagonal().T == 0)
        unknown = unknown | ((orders > 0) & ((orders > values.details[DEGREE]) | unidentified))
    if jets.order:
        x, y = fitted.samples
        constant = ~(np.fmin(x.low, y.low) < np.fmax(x.high, y.high))
        unknown = unknown | jets.powers[jets.wanted][:, constant].any(1, keepdims=True)
    if jets.log:
        unknown = unknown | np.isnan(values.value)
    if np.count_nonzero(unknown):
        unknown = np.broadcast_to(unknown, values.value.shape)
        values.value[unknown] = np.nan
        values.covariance[unknown | unknown[:, None]] = np.nan
    return values


def falls_back_to_one(fitted: Fitted, values: RatioValues, rows: np.ndarray) -> np.ndarray:
    """Returns where the raw estimate is set to 1: in singular, trimmed or underfilled windows."""
    too_few = rows < (0 if fitted.ratio.local is None else len(fitted.ratio.local.terms))
    return (values.details[SINGULAR] > 0) | (values.details[TRIMMED] > 0) | too_few


def point_status(
    fitted: Fitted, columns: np.ndarray, values: RatioValues, order: int, log: bool = False
) -> np.ndarray:
    """Returns the text of `Estimate.status` at each point, for a derivative of this `order`."""
    details = values.details
    extrapolated = details[DEGREE] < 0
    reduced = details[DEGREE] < max(fitted.degree, order) - 0.5
    if fitted.support is not None:
        extrapolated |= fitted.support.is_beyond(columns)
    else:
        reduced |= details[SINGULAR] > 0
    reduced |= np.isnan(values.value[0])
    is_negative = (values.value[0] < 0) | ((details[VALUE] < 0) & (not fitted.ratio.floor))
    clipped = is_negative & (order == 0)
    if log:  # Where r is 0, its logarithm is infinite and has no derivative.
        is_unknown = np.isnan(values.value[0]) & (details[VALUE] <= 0)
        clipped = is_unknown if order else values.value[0] <= 0
    causes = [details[MASS] <= 0, details[TRIMMED] > 0, extrapolated, clipped, reduced]
    statuses = [_NO_DATA, _TRIMMED, _EXTRAPOLATED, _CLIPPED, _REDUCED]
    return _STATUSES[np.select(causes, statuses, _OK)]
