"""Exponential weights, by which fits are averaged according to their losses."""

from typing import Any

import numpy as np
from scipy.special import expit

from . import policy


def softmin(costs: np.ndarray, axis: int | tuple[int, ...] = -1) -> tuple[np.ndarray, np.ndarray]:
    """Returns weights in proportion to exp(-cost) along `axis`, and -log(sum(exp(-cost))).

    The weights add up to one. The second result is the cost of the whole mixture.
    """
    least = costs.min(axis, keepdims=True)
    weights = np.exp(least - costs)
    totals = weights.sum(axis, keepdims=True)
    return weights / totals, (least - np.log(totals)).squeeze(axis)


def without_negligible(weights: np.ndarray) -> np.ndarray:
    """Returns the weights along the last axis with the small ones set to zero.

    The same amount is taken from each, so a weight reaches zero without a jump.
    """
    threshold = np.minimum(policy.NEGLIGIBLE_WEIGHT, weights.max(-1, keepdims=True) / 2)
    kept = np.maximum(weights - threshold, 0)
    return kept / kept.sum(-1, keepdims=True)


def local_share(excess_loss: Any, edf: Any) -> Any:
    """Returns a local fit's weight in its mean with a standalone start of so many `edf`.

    `excess_loss` is the local fit's held-out loss, less the start's. Two different smoothers have a
    mean that is better than either, unless one is far ahead, and what counts as far grows with the
    edf. The simpler the start, the likelier it is to be exactly right, so the more the local fit
    pays. Give 0 edf for a local fit on that same start, which is no second opinion and must win.
    """
    penalty = policy.LOCAL_FIT_PENALTY / (1 + edf)
    share = expit(-(excess_loss + penalty) / (policy.SHARE_TEMPERATURE + edf))
    return without_negligible(np.stack([share, 1 - share], axis=-1))[..., 0]
