"""Bounds on log r0, which would otherwise run away at a typing error or past the last row."""

from typing import Any

import numpy as np

from ..starts.solver import TermFit
from . import policy

# Bounds are rounded outwards to a multiple of this. Exact ones would reveal log r0 at the extreme
# rows, and in one column the values of those rows too.
_RESOLUTION = 2.0**-7


def bounds_between(
    least: Any, greatest: Any, greatest_in_denominator: Any, sees_all_rows: bool = True
) -> tuple[Any, Any]:
    """Returns the lower and upper bounds, from the extremes of log r0 over the rows.

    The arguments may be numbers, or arrays with an entry for each pair of samples.
    """
    # Past the last denominator row, any large ratio fits the rows equally well.
    extra = policy.MOST_LOG_EXTRAPOLATION
    ceiling = np.maximum(greatest_in_denominator, extra) + extra
    # The support reaches past the rows, most of all at its corners, and r has a slope there too.
    margin = policy.BOUND_MARGIN * (np.minimum(greatest, ceiling) - least)
    if not sees_all_rows:  # A subsample misses that last row.
        ceiling += margin
    low, high = least - margin, np.minimum(greatest + margin, ceiling)
    return np.floor(low / _RESOLUTION) * _RESOLUTION, np.ceil(high / _RESOLUTION) * _RESOLUTION


def bounds_of(fit: TermFit, sees_all_rows: bool) -> tuple[float, float]:
    """Returns the bounds of a fit's log r0, tightened where its extreme rows contradict it."""
    rows, values = fit.rows, fit.state.log_ratio
    at_y, weights = values[rows.split :], rows.weights[rows.split :]
    # r has a mean of 1, so a denominator row that would outweigh its whole sample is misjudged.
    is_plausible = at_y <= np.log(weights.sum() / np.abs(weights))
    greatest_at_y = at_y[is_plausible].max(initial=0)
    low, high = bounds_between(values.min(), values.max(), greatest_at_y, sees_all_rows)
    high = min(high, _best_cap(fit, 1), policy.GREATEST_LOG)
    low = max(low, -_best_cap(fit, -1), -policy.GREATEST_LOG)
    return float(min(low, high)), float(high)


def _best_cap(fit: TermFit, sign: int) -> float:
    """Returns the cap on `sign` times log r0 that lowers the loss most, or inf if none is worth it.

    A cap helps where the rows with the most extreme values include some of the other sample.
    """
    rows, values = fit.rows, sign * fit.state.log_ratio
    count = min(max(int(policy.MOST_CAPPED_SHARE * len(values)), 2), policy.MOST_CAPPED_ROWS)
    top = np.argpartition(values, -count)[-count:]
    top = top[np.argsort(-values[top])]
    log_odds, weights = values[top] + sign * rows.offset, rows.weights[top]
    # Every row has this loss, and a row of the other sample has its log-odds on top.
    if_expected = np.logaddexp(0, -log_odds)
    other_weights = weights * (rows.signs[top] != sign)
    # Entry k is the loss of the first k + 1 rows: as they are, and all capped at row k's value.
    uncapped = (weights * if_expected + other_weights * log_odds).cumsum()
    capped = weights.cumsum() * if_expected + other_weights.cumsum() * log_odds
    gains = (uncapped - capped) / fit.dispersion
    cap = float(np.ceil(values[top[gains.argmax()]] / _RESOLUTION)) * _RESOLUTION
    return cap if gains.max() > policy.CAP_PENALTY else np.inf
