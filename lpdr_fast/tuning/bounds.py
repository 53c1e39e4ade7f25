"""Bounds a logistic start, whose polynomial would otherwise run away in the tails."""

from dataclasses import replace

import numpy as np

from ..data.samples import Sample
from ..engine.start import UNBOUNDED, Bounds, LogisticStart

_TAIL_ROWS = 2000
_TAIL_SHARE = 0.04  # a cap among the bulk of the rows would put a kink in r
_GREATEST_LOG = 30.0
LEAST_GAIN = 3.0  # in log-likelihood: the price of a cap


def within_range(
    start: LogisticStart, samples: tuple[Sample, Sample], workers: int
) -> LogisticStart:
    """Hold log r0 to the range that it takes in training."""
    values = [start.log_ratio(sample.pilot.columns, workers) for sample in samples]
    low, high = min(map(np.min, values)), max(map(np.max, values))
    # Past the last denominator row, any large ratio fits the rows equally well.
    high = min(high, max(values[1].max() + 1.5, 3.0))
    # A subsample misses the extremes.
    margin = 0.0 if all(sample.is_whole for sample in samples) else 0.25 * (high - low)
    bounds = np.clip([min(low, high) - margin, high + margin], *start.bounds).clip(
        -_GREATEST_LOG, _GREATEST_LOG
    )
    return replace(start, bounds=(float(bounds[0]), float(bounds[1])))


def find_caps(start: LogisticStart, samples: tuple[Sample, Sample], workers: int) -> Bounds:
    """Bounds on log r0, infinite unless its extreme rows belie it."""
    start, pilots = replace(start, bounds=UNBOUNDED), [sample.of_pilot() for sample in samples]
    offset = np.log(pilots[0].size / pilots[1].size)
    odds = [start.log_ratio(sample.pilot.columns, workers) + offset for sample in pilots]
    ceiling = float(_ceiling(odds, pilots) - offset)
    floor = float(-_ceiling([-odds[1], -odds[0]], pilots[::-1]) - offset)
    return (floor, ceiling) if floor < ceiling else UNBOUNDED


def holds_only_tails(start: LogisticStart, samples: tuple[Sample, Sample]) -> bool:
    held = np.concatenate([start.is_held(sample.pilot.columns) for sample in samples])
    return bool(held.mean() < 4 * _TAIL_SHARE)


def _ceiling(odds: list[np.ndarray], samples: list[Sample]) -> float:
    """The cap on the first sample's log-odds that the rows of highest odds fit best, if any."""
    pooled = np.concatenate(odds)
    tail = min(max(int(_TAIL_SHARE * len(pooled)), 2), _TAIL_ROWS)
    least = np.partition(pooled, -tail)[-tail]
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
