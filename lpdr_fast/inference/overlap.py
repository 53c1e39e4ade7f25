"""The share of the numerator that lies where the denominator has no rows.

Put both samples in some order: that of a column, or of the fitted ratio. A run of numerator rows
with no denominator row among them is uncovered if it is longer than its surroundings explain.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..data.people import People
from ..data.samples import Sample, Samples, Shard
from ..data.schema import Schema
from ..engine.held_out import held_out_shifts
from ..engine.local import LocalFit
from ..engine.ratio import Ratio
from ..engine.survey import PROBES, stray_bounds

_MOST_ROWS = 4096  # of the numerator; four times as many of the denominator
_NEIGHBOURS = 10  # denominator rows on each side, which show how long a run may be by chance
_FALSE_ALARMS = 0.001  # over all the orders of one fit
_ROUNDING = 0.0102  # of the gap between two tied values: nearer than this is the same value
_MISSING = 0.1  # of the mean weight, beyond its noise: shrinkage alone loses less
SLACK = 0.05  # even the true r has a mean that misses 1 in a sample
_JOINTLY = "where it has no rows"
_MANY_EMPTY = 0.15  # thin tails leave some given windows empty


class OverlapWarning(UserWarning):
    """Part of the numerator lies where the denominator has no rows, so r is unknown there."""


class Overlap(NamedTuple):
    uncovered: float  # the share of the numerator, beyond what chance explains
    message: str  # empty where there is nothing to warn of
    weight_scale: float = 1.0  # on r at the denominator's own rows, where a fit has lowered it

    @property
    def is_poor(self) -> bool:
        return bool(self.message)


COVERED = Overlap(0.0, "")


class _Rows(NamedTuple):
    shard: Shard
    mass: np.ndarray | None  # how many independent rows each is, where that is not 1

    @classmethod
    def of(cls, sample: Sample, most: int, are_whole: bool) -> "_Rows":
        shard = sample.pilot.thinned(most)
        # Beside a subsample, a row that stands for many is still one draw.
        if sample.counts and are_whole:
            return cls(shard, np.abs(shard.row_weights))
        return cls(
            shard,
            np.full(len(shard), 1 / sample.design_effect) if sample.design_effect > 1 else None,
        )

    def share(self, marked: np.ndarray) -> float:
        return float(np.average(marked, weights=np.abs(self.shard.row_weights)))


def _in_long_runs(
    x: np.ndarray,
    y: np.ndarray,
    rows: tuple[_Rows, _Rows],
    level: float,
    top_only: bool = False,
    has_ends: bool = True,
) -> np.ndarray | None:
    """Which of the values `x`. Gaps come after all numbers."""
    x, y = np.fmin(x, 1e300), np.fmin(y, 1e300)
    ordered = np.sort(y)
    last = np.append((ordered[1:] != ordered[:-1]).nonzero()[0], len(y) - 1)
    values, has_ties = ordered[last], len(last) < len(y)
    if has_ties and len(values) > 1:
        gaps = np.diff(values)
        reach = _ROUNDING * np.minimum(np.append(gaps[:1], gaps), np.append(gaps, gaps[-1:]))
        edges = np.column_stack(
            [
                values - reach * (values < 1e300),
                np.nextafter(values + reach * (reach < 1e290), np.inf),
            ]
        )
    else:
        edges = np.column_stack([values, np.nextafter(values, np.inf)])
    # Even slots are the runs; odd ones hold the rows that tie with a denominator value.
    slots = edges.ravel().searchsorted(x, "right")
    counts = np.bincount(slots, rows[0].mass, 2 * len(values) + 1)
    y_upto = np.append(
        0, last + 1.0 if rows[1].mass is None else rows[1].mass[np.argsort(y)].cumsum()[last]
    )
    usual, runs = counts.sum() / y_upto[-1], counts[::2]
    [at] = (runs > _longest(level, usual)).nonzero()
    if not len(at := at[at == len(values)] if top_only else at):
        return None
    x_upto = np.append(0, counts.cumsum())
    rate = np.full(len(at), usual)
    for reach in _NEIGHBOURS, 3:  # in a thin tail, the rate rises from one row to the next
        first = np.maximum(y_upto.searchsorted(y_upto[at] - reach, "right") - 1, 0)
        stop = np.minimum(y_upto.searchsorted(y_upto[at] + reach), len(values))
        before = (x_upto[2 * at] - x_upto[2 * first + 1]) / np.maximum(
            y_upto[at] - y_upto[first], 1
        )
        after = (x_upto[2 * stop] - x_upto[2 * at + 1]) / np.maximum(y_upto[stop] - y_upto[at], 1)
        rate = np.maximum(rate, np.maximum(before, after))
    is_inner = (at > 0) & (at < len(values)) | (not has_ends)
    is_long = runs[at] > _longest(level / np.where(is_inner, len(values), 1), rate)
    return np.isin(slots, 2 * at[is_long]) if is_long.any() else None


def _longest(level: np.ndarray | float, rate: np.ndarray | float) -> np.ndarray | float:
    """The run that chance passes with probability `level`, given its neighbours' mean length."""
    return _NEIGHBOURS * (level ** (-1 / _NEIGHBOURS) - 1) / np.log1p(1 / rate)


def _in_empty_windows(ratio: Ratio, fit: LocalFit, x: Shard) -> float:
    # A few denominator rows usually settle it, which spares a large sample a pass.
    some, few = (fit.view.points(own.columns, 1) for own in (x, fit.denominator.pilot.thinned(64)))
    gaps = (some.places[:, :, None] - few.places[:, None]) / fit.bandwidth[:, None, None]
    is_far = (np.abs(gaps).clip(max=1) ** 2).sum(0) >= 1
    if some.groups is not None:
        is_far |= some.groups[:, None] != few.groups
    if is_far.all(1).mean() <= _MANY_EMPTY:
        return 0.0
    return _Rows(x, None).share(fit.counts(some, fit.denominator) == 0)


def _level(columns: int) -> float:
    return _FALSE_ALARMS / (3 * columns + 1)


def _stray_limits(n: Any, m: Any, columns: int) -> tuple[Any, ...]:
    """Up to these, none of `stray_bounds` can be part of a finding."""
    level = _level(columns)
    return _longest(level, n / m), _longest(level / m, n / m), _MANY_EMPTY * np.minimum(n, PROBES)


_stray_limits_of_one = lru_cache(maxsize=64)(_stray_limits)


def surely_overlap(samples: Samples, bandwidth: np.ndarray, workers: int) -> Any:
    """For each pair of numeric samples, whether a quick bound shows that there is nothing to find.

    It is for a given bandwidth, and judges only rows that count once each.
    """
    x, y = samples
    if x.pilot.weights is not None or y.pilot.weights is not None or x.design_effect != 1:
        return False
    shards = [
        own.pilot.thinned(most) if own.pilot.offsets is None else own.pilot
        for own, most in ((x, _MOST_ROWS), (y, 4 * _MOST_ROWS))
    ]
    n, m = (len(own) if own.offsets is None else np.diff(own.offsets) for own in shards)
    found = stray_bounds(shards[0], shards[1], bandwidth, workers)
    if isinstance(n, int) and isinstance(m, int):
        limits = _stray_limits_of_one(n, m, len(bandwidth))
        return all(map(float.__le__, found.ravel().tolist(), limits))
    is_whole = (n <= _MOST_ROWS) & (m <= 4 * _MOST_ROWS)
    limits = np.broadcast_arrays(*_stray_limits(n, m, len(bandwidth)))
    return is_whole & (found <= limits).all(0)


def measure_overlap(
    ratio: Ratio, schema: Schema, bandwidth: np.ndarray | None
) -> tuple[Overlap, float]:
    """And the factor that brings an automatic fit's mean weight near the share that is covered."""
    is_automatic, is_small = bandwidth is None, ratio.samples[0].rows <= _MOST_ROWS
    if (
        bandwidth is not None
        and is_small
        and not schema.has_categories
        and surely_overlap(ratio.samples, bandwidth, 1)
    ):
        return COVERED, 1.0
    sides = list(zip(ratio.samples, (_MOST_ROWS, 4 * _MOST_ROWS), strict=True))
    are_whole = all(sample.is_whole and sample.rows <= most for sample, most in sides)
    rows = _Rows.of(*sides[0], are_whole), _Rows.of(*sides[1], are_whole)
    x, y = rows[0].shard.columns, rows[1].shard.columns
    level, found = _level(len(schema)), {}
    for i in range(len(schema)):
        marked = _in_long_runs(x[i], y[i], rows, level, has_ends=i not in schema.periods)
        if marked is not None:
            people = People.of([rows[0].shard], ratio.samples[0].counts).take(marked)
            found[_place(schema, i, x[i, marked], people)] = marked
    means = _MeanWeight(1.0, 1.0, 0.0)
    if is_automatic and ratio.start is not None and (ratio.start.parts or ratio.fit is not None):
        means, marked = _along_the_fit(ratio, rows, level)
        found |= {} if marked is None else {_JOINTLY: marked}
    fitted, mean, noise = means
    share = rows[0].share(np.logical_or.reduce(list(found.values()))) if found else 0.0
    places = [place for place, marked in found.items() if rows[0].share(marked) > 0.5 * share]
    where = next(iter(places), _JOINTLY * bool(found))
    # What the weights fall short by is the mass that the fit itself puts where there are no rows.
    if 1 - mean - noise > share + _MISSING + 1.5 * ratio.samples[1].size ** -0.5:
        share, where = 1 - mean, where if share > 0.5 * (1 - mean) else "where it has too few rows"
    if not is_automatic and ratio.local is not None:
        empty = _in_empty_windows(ratio, ratio.local, rows[0].shard.thinned(PROBES))
        if empty > share + _MANY_EMPTY:
            share, where = empty, "a bandwidth or more from all its rows"
    percent = f"{100 * share:.{0 if share >= 0.1 else 1}f}%"
    message = f"{percent} of the numerator is not covered by the denominator, lying {where}"
    least, most, factor = 1 - SLACK - noise, 1 + SLACK + noise, 1.0
    if fitted > most:
        factor = most / fitted
    elif 0 < fitted < least and not where:
        # New rows weigh more than fitted ones, and their mean must not be lifted too high.
        factor = max(min(least / fitted, most / mean), 1)
        return Overlap(share, "", max(least / (fitted * factor), 1)), factor
    return Overlap(share, where and message), factor


class _MeanWeight(NamedTuple):
    fitted: float
    held_out: float  # it is no less, and is found only where the fitted mean falls short
    noise: float


def _along_the_fit(
    ratio: Ratio, rows: tuple[_Rows, _Rows], level: float
) -> tuple[_MeanWeight, np.ndarray | None]:
    """The mean weight, and the numerator's rows whose r is beyond all the denominator's.

    A fit pulls its own rows apart, which looks like a lack of overlap. So whatever the fitted
    values show is judged again with each row left out.
    """
    (x, y), sample = (own.shard for own in rows), ratio.samples[1]
    scores, weights = ratio.scores_and_values(y.columns)
    fitted, noise = _mean_weight(weights, y, sample)
    marked = None
    if len(x.columns) > 1:
        x_scores = ratio.scores_and_values(x.columns)[0]
        marked = _in_long_runs(x_scores, scores, rows, level, top_only=True)
    if marked is None and fitted >= 1 - SLACK - noise:
        return _MeanWeight(fitted, fitted, noise), None
    shifts = held_out_shifts(ratio, y, False)
    if marked is not None:
        x_scores += held_out_shifts(ratio, x, True)
        marked = _in_long_runs(x_scores, scores + shifts, rows, level, top_only=True)
    held_out = _mean_weight(weights * np.exp(shifts), y, sample)[0]
    return _MeanWeight(fitted, max(held_out, fitted), noise), marked


def _mean_weight(weights: np.ndarray, shard: Shard, sample: Sample) -> tuple[float, float]:
    """And two standard errors of the shard's, as a subsample."""
    shares = shard.row_weights / shard.row_weights.sum()
    mean = float((weights * shares).sum())
    variance = np.square((weights - mean) * shares).sum() * (1 - len(shard) / sample.rows)
    return mean, 2 * float(variance) ** 0.5


def _place(schema: Schema, i: int, values: np.ndarray, people: People) -> str:
    name, levels = repr(schema.labels[i]), schema.levels[i]
    if np.isnan(values).mean() > 0.5:
        return f"in gaps of column {name}, where it has none"
    if levels is None:
        return f"at values of column {name} that it lacks"
    codes = np.fmin(values, len(levels)).astype(np.intp)
    rows = np.bincount(codes, minlength=len(levels) + 1)
    rows = (rows * people.at(codes, len(rows)).are_enough())[:-1]
    named = [repr(levels[code]) for code in np.argsort(-rows, kind="stable")[:3] if rows[code]]
    return f"in categories of column {name} that it lacks" + f", such as {', '.join(named)}" * bool(
        named
    )
