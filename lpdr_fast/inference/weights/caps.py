"""Caps on weights, given as a number, as a quantile, or by the design effect that they leave."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ...data.samples import Shard

_LOWERING = 0.7  # The search multiplies a cap by this until it is low enough, and then bisects.
_PRECISION = 1e-6  # The bisection stops at this relative width.


def capped(weights: Any, cap: float | None) -> Any:
    """Returns the weights held under `cap`, after checking it. None means no cap."""
    if cap is not None and not (isinstance(cap, numbers.Real) and cap > 0):
        raise ValueError(f"cap must be a positive number, got {cap!r}")
    return np.minimum(weights, np.inf if cap is None else cap)


def _frequencies(rows: Shard, counts: bool) -> np.ndarray:
    """Returns how many independent rows each row stands for."""
    return np.abs(rows.row_weights) if counts else rows.row_weights != 0


def quantile_cap(
    weights: np.ndarray, rows: Shard, counts: bool, cap: float | None, quantile: float | None
) -> float | None:
    """Returns the lower of `cap` and the weights' `quantile`, which heeds any counts."""
    if quantile is None:
        return cap
    if isinstance(quantile, bool) or not (isinstance(quantile, numbers.Real) and 0 < quantile <= 1):
        raise ValueError(
            f"cap_quantile must be above 0 and at most 1, as 0.99 is, got {quantile!r}"
        )
    order = np.argsort(weights)
    cumulative = _frequencies(rows, counts)[order].cumsum()
    # This is NumPy's linear interpolation, as if each row were repeated by its count.
    rank, fraction = divmod((cumulative[-1] - 1) * quantile, 1)
    neighbours = cumulative.searchsorted([rank, rank + 1], "right").clip(0, len(order) - 1)
    low, high = weights[order[neighbours]]
    value = low + fraction * (high - low)
    if not value > 0:
        raise ValueError(f"the weights' {quantile:g} quantile is zero; give a higher cap_quantile")
    return float(capped(value, cap))


def normalized(weights: Any, mean: float) -> Any:
    if mean == 0:
        raise ValueError("every weight is zero, since the samples do not overlap")
    return weights / mean


def effective_size(weights: np.ndarray, rows: Shard, counts: bool) -> float:
    """Returns Kish's effective sample size, under the weights times the row weights."""
    sizes = np.abs(rows.row_weights)
    squares = weights**2 @ (sizes if counts else sizes**2)
    return float((weights @ rows.row_weights) ** 2 / squares)


def design_effect(weights: np.ndarray, rows: Shard, counts: bool) -> float:
    """Returns Kish's design effect: the number of rows over their effective number."""
    return float(_frequencies(rows, counts).sum() / effective_size(weights, rows, counts))


def mildest_cap(
    weights_under: Callable[[float | None], np.ndarray],
    rows: Shard,
    counts: bool,
    cap: float | None,
    limit: float | None,
) -> float | None:
    """Returns the highest cap, up to `cap`, that keeps the design effect within `limit`.

    `weights_under` gives the weights for a cap. It raises ValueError if no calibrated weights can
    meet that cap.
    """
    if limit is None:
        return cap
    if isinstance(limit, bool) or not (isinstance(limit, numbers.Real) and limit >= 1):
        raise ValueError(f"max_design_effect must be a number, at least 1, got {limit!r}")
    weights = weights_under(cap)
    least = design_effect(weights, rows, counts)
    if least <= limit:
        return cap
    # Caps from `high` up leave too great an effect. `low` is good, or too low for any weights.
    low, high = 0.0, float(weights.max())
    smallest_weight = weights[weights > 0].min()
    best = None
    while low < high * (1 - _PRECISION) and high > smallest_weight:
        tried = (low + high) / 2 if low else _LOWERING * high
        try:
            effect = design_effect(weights_under(tried), rows, counts)
        except ValueError:
            low = tried
            continue
        least = min(least, effect)
        if effect <= limit * (1 + 1e-12):
            low = best = tried
        else:
            high = tried
    if best is None:
        raise ValueError(
            f"no cap gives a design effect of {limit:g}; the least is about {least:.3g}"
        )
    return best
