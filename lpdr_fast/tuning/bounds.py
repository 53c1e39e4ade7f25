"""Bounds a logistic start, whose polynomial would otherwise run away in the tails."""

from dataclasses import replace

import numpy as np

from ..engine.samples import Sample
from ..engine.start import LogisticStart

_TAIL_ROWS = 2000
_LEAST_GAIN = 3.0  # in log-likelihood


def bounded(start: LogisticStart, samples: tuple[Sample, Sample], workers: int) -> LogisticStart:
    """Hold log r0 to the range seen in training, or to less where the extreme rows belie it."""
    pilots = [sample.of_pilot() for sample in samples]
    offset = np.log(pilots[0].size / pilots[1].size)
    odds = [start.log_ratio(sample.pilot.columns, workers) + offset for sample in pilots]
    # A subsample misses the extremes.
    span = max(map(np.max, odds)) - min(map(np.min, odds))
    margin = 0.0 if all(sample.is_whole for sample in samples) else 0.25 * span
    high = _ceiling(odds, pilots, margin)
    low = -_ceiling([-odds[1], -odds[0]], pilots[::-1], margin)
    return replace(start, bounds=(float(min(low, high) - offset), float(high - offset)))


def _ceiling(odds: list[np.ndarray], samples: list[Sample], margin: float) -> float:
    """The cap on the log-odds of the first sample that the rows of highest odds fit best."""
    tails = [np.partition(o, -min(_TAIL_ROWS, len(o)))[-_TAIL_ROWS:] for o in odds]
    least = np.sort(np.concatenate(tails))[-_TAIL_ROWS:][0]
    rows = []
    for side, (values, sample) in enumerate(zip(odds, samples, strict=True)):
        chosen, weights = values >= least, sample.pilot.weights
        part = np.zeros((3, np.count_nonzero(chosen)))
        part[2] = values[chosen]
        part[side] = sample.size / sample.weight * (1 if weights is None else weights[chosen])
        rows.append(part)
    table = np.hstack(rows)
    first, second, values = table[:, np.argsort(-table[2])]
    if_second = np.logaddexp(0, values)
    if_first = if_second - values
    gain = np.cumsum(first * if_first + second * if_second)
    gain -= np.cumsum(first) * if_first + np.cumsum(second) * if_second
    best = gain.argmax()
    return float(values[best] if gain[best] > _LEAST_GAIN else values[0] + margin)
