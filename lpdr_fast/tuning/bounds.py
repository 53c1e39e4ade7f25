"""Bounds a logistic start, whose polynomial would otherwise run away in the tails."""

from dataclasses import replace

import numpy as np

from ..engine.samples import Sample
from ..engine.start import Bounds, LogisticStart

_TAIL_ROWS = 2000
_GREATEST_LOG = 30.0
LEAST_GAIN = 3.0  # in log-likelihood: the price of a cap


def find_bounds(
    start: LogisticStart, samples: tuple[Sample, Sample], workers: int
) -> tuple[Bounds, Bounds]:
    """The range of log r0 in training, and narrower caps if its extreme rows belie it."""
    pilots = [sample.of_pilot() for sample in samples]
    offset = np.log(pilots[0].size / pilots[1].size)
    odds = [start.log_ratio(sample.pilot.columns, workers) + offset for sample in pilots]
    low, high = min(map(np.min, odds)) - offset, max(map(np.max, odds)) - offset
    # A subsample misses the extremes.
    margin = 0.0 if all(sample.is_whole for sample in samples) else 0.25 * (high - low)
    ceiling = float(_ceiling(odds, pilots) - offset)
    floor = min(float(-_ceiling([-odds[1], -odds[0]], pilots[::-1]) - offset), ceiling)
    seen = float(max(low - margin, -_GREATEST_LOG)), float(min(high + margin, _GREATEST_LOG))
    return seen, (floor, ceiling)


def bounded(start: LogisticStart, seen: Bounds, caps: Bounds) -> LogisticStart:
    return replace(start, bounds=(max(seen[0], caps[0]), min(seen[1], caps[1])))


def _ceiling(odds: list[np.ndarray], samples: list[Sample]) -> float:
    """The cap on the first sample's log-odds that the rows of highest odds fit best, if any."""
    pooled = np.concatenate(odds)
    least = np.partition(pooled, -_TAIL_ROWS)[-_TAIL_ROWS] if len(pooled) > _TAIL_ROWS else -np.inf
    rows = []
    for side, (values, sample) in enumerate(zip(odds, samples, strict=True)):
        chosen, weights = values >= least, sample.pilot.weights
        part = np.zeros((3, np.count_nonzero(chosen)))
        part[2] = values[chosen]
        part[side] = sample.size / sample.weight * (1 if weights is None else weights[chosen])
        rows.append(part)
    table = np.hstack(rows)
    first, second, values = table[:, np.argsort(-table[2])]
    if_second = np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
    if_first = if_second - values
    gain = np.cumsum(first * if_first + second * if_second)
    gain -= np.cumsum(first) * if_first + np.cumsum(second) * if_second
    best = gain.argmax()
    return float(values[best] if gain[best] > LEAST_GAIN else np.inf)
