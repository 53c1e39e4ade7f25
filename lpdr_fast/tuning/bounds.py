"""Bounds on log r0, which would otherwise run away at a typing error or past the last row."""

from typing import Any

import numpy as np

from ..starts.solver import Fit
from . import policy

_STEP = 2.0**-7  # in log r0, to which a bound is rounded


def bounds_between(least: Any, greatest: Any, last: Any, is_whole: bool = True) -> tuple[Any, Any]:
    """From log r0's range over the rows, and its greatest value at a denominator row."""
    # Past that last row, any large ratio fits the rows equally well.
    known = np.maximum(last, policy.PAST_LAST_ROW) + policy.PAST_LAST_ROW
    # The support reaches past the rows, most of all at its corners, and r has a slope there too.
    margin = policy.BOUND_MARGIN * (np.minimum(greatest, known) - least)
    known += 0.0 if is_whole else margin  # a subsample misses the last row
    low, high = least - margin, np.minimum(greatest + margin, known)
    # Exact bounds would tell log r0 at the extreme rows, and in one column their values too.
    return np.floor(low / _STEP) * _STEP, np.ceil(high / _STEP) * _STEP


def bounds_of(fit: Fit, is_whole: bool) -> tuple[float, float]:
    rows, values = fit.rows, fit.state.log_ratio
    # r has a mean of 1, so a denominator row that would outweigh its whole sample is misjudged.
    below, weights = values[rows.split :], rows.weights[rows.split :]
    last = below[below <= np.log(weights.sum() / np.abs(weights))].max(initial=0)
    low, high = bounds_between(values.min(), values.max(), last, is_whole)
    high = min(high, _ceiling(fit, 1), policy.GREATEST_LOG)
    low = max(low, -_ceiling(fit, -1), -policy.GREATEST_LOG)
    return float(min(low, high)), float(high)


def _ceiling(fit: Fit, sign: int) -> float:
    """The cap on `sign` x log r that its highest rows fit best, if they belie their values."""
    rows, values = fit.rows, sign * fit.state.log_ratio
    count = min(max(int(policy.TAIL_SHARE * len(values)), 2), 2000)
    top = np.argpartition(values, -count)[-count:]
    top = top[np.argsort(-values[top])]
    odds, weights = values[top] + sign * rows.offset, rows.weights[top]
    belying, if_right = weights * (rows.signs[top] != sign), np.logaddexp(0, -odds)
    # With all earlier rows held at each row's value.
    held = weights.cumsum() * if_right + belying.cumsum() * odds
    gains = ((weights * if_right + belying * odds).cumsum() - held) / fit.dispersion
    cap = float(np.ceil(values[top[gains.argmax()]] / _STEP)) * _STEP
    return cap if gains.max() > policy.CAP_PRICE else np.inf
