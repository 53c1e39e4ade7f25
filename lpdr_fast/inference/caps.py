"""Caps on weights: as a number, as a quantile, or by the design effect that they leave."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.samples import Shard

_STEP = 0.7  # by which a cap is lowered, until it is low enough
_CLOSE = 1e-6  # the relative distance of the mildest cap from the one that is found


def capped(weights: Any, cap: float | None) -> Any:
    if cap is not None and not (isinstance(cap, numbers.Real) and cap > 0):
        raise ValueError(f"cap must be a positive number, got {cap!r}")
    return np.minimum(weights, np.inf if cap is None else cap)


def _copies(rows: Shard, counts: bool) -> np.ndarray:
    """How many independent rows each one stands for."""
    return np.abs(rows.row_weights) if counts else rows.row_weights != 0


def quantile_cap(
    weights: np.ndarray, rows: Shard, counts: bool, cap: float | None, quantile: float | None
) -> float | None:
    """The lower of `cap` and the weights' `quantile`, over the rows that they stand for."""
    if quantile is None:
        return cap
    if isinstance(quantile, bool) or not (isinstance(quantile, numbers.Real) and 0 < quantile <= 1):
        raise ValueError(
            f"cap_quantile must be above 0 and at most 1, as 0.99 is, got {quantile!r}"
        )
    order = np.argsort(weights)
    upto = _copies(rows, counts)[order].cumsum()
    place, part = divmod((upto[-1] - 1) * quantile, 1)
    low, high = weights[
        order[upto.searchsorted([place, place + 1], "right").clip(0, len(upto) - 1)]
    ]
    if not (found := low + part * (high - low)) > 0:
        raise ValueError(f"the weights' {quantile:g} quantile is zero; give a higher cap_quantile")
    return float(capped(found, cap))


def normalized(weights: Any, mean: float) -> Any:
    if mean == 0:
        raise ValueError("every weight is zero, since the samples do not overlap")
    return weights / mean


def design_effect(weights: np.ndarray, rows: Shard, counts: bool) -> float:
    """Kish's, of the weights times the row weights: the rows over their effective number."""
    sizes = np.abs(rows.row_weights)
    squares = weights**2 @ (sizes if counts else sizes**2)
    return float(_copies(rows, counts).sum() * squares / (weights @ rows.row_weights) ** 2)


def mildest_cap(
    weights_under: Callable[[float | None], np.ndarray],
    rows: Shard,
    counts: bool,
    cap: float | None,
    limit: float | None,
) -> float | None:
    """The highest, up to `cap`, that keeps the design effect within the `limit`.

    `weights_under` raises ValueError for a cap that no calibrated weights can meet.
    """
    if limit is None:
        return cap
    if isinstance(limit, bool) or not (isinstance(limit, numbers.Real) and limit >= 1):
        raise ValueError(f"max_design_effect must be a number, at least 1, got {limit!r}")
    weights = weights_under(cap)
    if (least := design_effect(weights, rows, counts)) <= limit:
        return cap
    # A cap is too high, or too low for any weights to meet it, or good.
    high, low, best = float(weights.max()), 0.0, None
    while low < high * (1 - _CLOSE) and high > weights[weights > 0].min():
        tried = (low + high) / 2 if low else _STEP * high
        try:
            effect = design_effect(weights_under(tried), rows, counts)
        except ValueError:
            low = tried
            continue
        least = min(least, effect)
        high, low, best = (
            (high, tried, tried) if effect <= limit * (1 + 1e-12) else (tried, low, best)
        )
    if best is None:
        raise ValueError(
            f"no cap gives a design effect of {limit:g}; the least is about {least:.3g}"
        )
    return best
