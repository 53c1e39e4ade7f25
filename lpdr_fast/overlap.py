"""Finds the share of the numerator that lies where the denominator has no rows."""

from typing import NamedTuple

import numpy as np

from .engine.ratio import Ratio
from .engine.samples import Sample
from .inputs import Schema

_TAIL_ROWS = 10


class OverlapWarning(UserWarning):
    """Part of the numerator lies where the denominator has no rows, so r is unknown there."""


class Overlap(NamedTuple):
    uncovered: float  # the share of the numerator
    is_poor: bool  # more than chance explains
    message: str  # empty where there is nothing to warn of


def _beyond(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row of `x`: which values lie clearly past the end of the same row of `y`.

    Clearly means by more than the span of y's last few values, which is wide for a thin tail
    and nil at a hard edge.
    """
    y = np.sort(y, axis=1)
    inner = min(_TAIL_ROWS, y.shape[1] - 1)
    return (x > 2 * y[:, -1:] - y[:, -1 - inner, None]) | (x < 2 * y[:, :1] - y[:, inner, None])


def measure_overlap(ratio: Ratio, schema: Schema) -> Overlap:
    local = ratio.local
    is_tuned, denominator = local.widening is not None, local.denominator
    x, y = (sample.pilot.thinned(4096) for sample in (local.numerator, denominator))
    outside = _beyond(x.columns, y.columns)
    outside &= (x.columns < denominator.low[:, None]) | (x.columns > denominator.high[:, None])
    shares = np.average(outside, axis=1, weights=x.weights)
    axis = int(shares.argmax())
    share, where = float(shares[axis]), f"beyond its range of {schema.axis_names[axis]!r}"
    least = 0.02 + 3 / min(len(y), denominator.size)
    if is_tuned:
        # The columns can overlap one by one while the samples do not. Then r itself parts them.
        scores = [np.log1p(ratio.predict(shard.columns))[None] for shard in (x, y)]
        apart = _beyond(*scores)[0] & (scores[0][0] > max(scores[1].max(), np.log1p(5)))
        joint = float(np.average(apart, weights=x.weights))
    else:
        x = x.thinned(32)
        joint = float(np.average(local.counts(x.columns, denominator) == 0, weights=x.weights))
        joint *= joint > 0.15  # a few empty windows are usual, and have their own status
    if joint > share:
        share, where = (
            joint,
            "where it has no rows" if is_tuned else "a bandwidth from all its rows",
        )
    message = f"{share:.0%} of the numerator is not covered by the denominator, lying {where}"
    if share > least:
        return Overlap(share, True, message)
    return _lone_levels(local.numerator, denominator, schema) or Overlap(share, False, "")


def _lone_levels(numerator: Sample, denominator: Sample, schema: Schema) -> Overlap | None:
    if not any(schema.levels):
        return None
    is_level = np.array([levels is not None for levels in schema.levels])[schema.owners]
    lone = (is_level & (denominator.high == 0) & (numerator.high > 0)).nonzero()[0]
    if not len(lone):
        return None
    rows = numerator.pilot
    share = float(np.average(rows.columns[lone].any(0), weights=rows.weights))
    names = ", ".join(schema.axis_names[axis] for axis in lone)
    message = (
        f"{share:.1%} of the numerator is not covered: the denominator has no rows with {names}"
    )
    return Overlap(share, share > 5 / denominator.size, message)
