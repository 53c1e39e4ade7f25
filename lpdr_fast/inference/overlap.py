"""Measures the share of the numerator that lies where the denominator has no rows.

The main check is a runs test. Both samples are sorted by a column, or by the fitted ratio. A run of
numerator rows with no denominator row among them is uncovered if it is longer than chance explains,
given the runs beside it. Two more checks look at an automatic fit's mean weight, which falls short
of 1 by the uncovered share, and at a given bandwidth's empty windows.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..data.bins import TWIN_GAP
from ..data.people import People
from ..data.samples import Sample, Samples, Shard
from ..data.schema import Schema
from ..engine.fitting.held_out import held_out_shifts
from ..engine.fitting.local import LocalFit
from ..engine.fitting.ratio import Ratio
from ..engine.survey import PROBES, stray_bounds

_MOST_ROWS = 4096, 16_384  # The checks read so many rows of the numerator and of the denominator.
_NEIGHBOURS = 10  # So many denominator rows on each side show how long a run may be by chance.
_CLOSE_NEIGHBOURS = 3  # In a thin tail the runs lengthen quickly, so the nearest few count too.
_FALSE_ALARMS = 0.001  # This is the chance of a false alarm, over all the runs tests of one fit.
_MISSING = 1e300  # This stands for a missing value, which sorts after all numbers.
_MOST_SHORTFALL = 0.1  # Shrinkage alone takes less than this from the mean weight.
SLACK = 0.05  # The mean weight may miss 1 by this much, as even that of the true r does.
_MOST_EMPTY = 0.15  # Thin tails alone may leave this share of given windows empty.
_JOINTLY = "where it has no rows"


class OverlapWarning(UserWarning):
    """Part of the numerator lies where the denominator has no rows, so r is unknown there."""


class Overlap(NamedTuple):
    """What the checks of overlap found."""

    uncovered: float  # This is the numerator's uncovered share, beyond what chance explains.
    message: str  # This is empty if there is nothing to warn of.
    weight_scale: float = 1.0  # This factor turns r at the denominator's own rows into weights.

    @property
    def is_poor(self) -> bool:
        return bool(self.message)


COVERED = Overlap(0.0, "")


class _Subsample(NamedTuple):
    """The rows of one sample that the checks read."""

    shard: Shard
    frequencies: np.ndarray | None  # A row stands for so many independent ones. None means 1.

    @classmethod
    def of(cls, sample: Sample, most: int, are_whole: bool) -> "_Subsample":
        shard = sample.pilot.thinned(most)
        # If either sample is thinned, a row that stands for many is still only one draw.
        if sample.counts and are_whole:
            return cls(shard, np.abs(shard.row_weights))
        if sample.design_effect > 1:
            return cls(shard, np.full(len(shard), 1 / sample.design_effect))
        return cls(shard, None)

    def share(self, marked: np.ndarray) -> float:
        return float(np.average(marked, weights=np.abs(self.shard.row_weights)))


def _in_long_runs(
    x: np.ndarray,
    y: np.ndarray,
    rows: tuple[_Subsample, _Subsample],
    level: float,
    top_only: bool = False,
    has_ends: bool = True,
) -> np.ndarray | None:
    """Marks the values `x` that lie in runs too long for chance, or returns None if none do.

    With `top_only`, only the run above all of `y` is tested. A circle has no ends.
    """
    x, y = np.fmin(x, _MISSING), np.fmin(y, _MISSING)
    ordered = np.sort(y)
    last = np.append((ordered[1:] != ordered[:-1]).nonzero()[0], len(y) - 1)
    values = ordered[last]
    # Even slots are the runs. Odd ones hold the rows that tie with a denominator value.
    slots = _slot_edges(values, has_ties=len(values) < len(y)).searchsorted(x, "right")
    counts = np.bincount(slots, rows[0].frequencies, 2 * len(values) + 1)
    runs = counts[::2]
    if rows[1].frequencies is None:
        y_below = np.append(0, last + 1.0)
    else:
        y_below = np.append(0, rows[1].frequencies[np.argsort(y)].cumsum()[last])

    overall_rate = counts.sum() / y_below[-1]
    [suspects] = (runs > _longest(level, overall_rate)).nonzero()
    if top_only:
        suspects = suspects[suspects == len(values)]
    if not len(suspects):
        return None
    rates = np.maximum(overall_rate, _nearby_rates(suspects, counts, y_below))
    # There are many inner runs, so they share one level (Bonferroni).
    is_inner = (suspects > 0) & (suspects < len(values)) | (not has_ends)
    is_long = runs[suspects] > _longest(level / np.where(is_inner, len(values), 1), rates)
    return np.isin(slots, 2 * suspects[is_long]) if is_long.any() else None


def _slot_edges(values: np.ndarray, has_ties: bool) -> np.ndarray:
    """Returns both ends of the span that counts as equal to each of the distinct values."""
    low = high = values
    if has_ties and len(values) > 1:
        steps = np.diff(values)
        # Tied values absorb those that differ from them only by rounding.
        reach = TWIN_GAP * np.minimum(np.append(steps[:1], steps), np.append(steps, steps[-1:]))
        # The step to a missing value is no measure of rounding.
        low = values - np.where(values < _MISSING, reach, 0)
        high = values + np.where(reach < 1e-10 * _MISSING, reach, 0)
    return np.column_stack([low, np.nextafter(high, np.inf)]).ravel()


def _nearby_rates(runs: np.ndarray, counts: np.ndarray, y_below: np.ndarray) -> np.ndarray:
    """Returns the most numerator rows per denominator row on either side of each of the `runs`.

    `counts` holds the numerator's rows in each slot, and `y_below` the denominator's below each
    run.
    """
    x_below = np.append(0, counts.cumsum())
    here, rates = y_below[runs], np.zeros(len(runs))
    for reach in _NEIGHBOURS, _CLOSE_NEIGHBOURS:
        first = np.maximum(y_below.searchsorted(here - reach, "right") - 1, 0)
        stop = np.minimum(y_below.searchsorted(here + reach), len(y_below) - 1)
        before = (x_below[2 * runs] - x_below[2 * first + 1]) / np.maximum(here - y_below[first], 1)
        after = (x_below[2 * stop] - x_below[2 * runs + 1]) / np.maximum(y_below[stop] - here, 1)
        rates = np.maximum(rates, np.maximum(before, after))
    return rates


def _longest(level: np.ndarray | float, rate: np.ndarray | float) -> np.ndarray | float:
    """Returns the length that a run passes with chance `level`, given its neighbours' mean."""
    return _NEIGHBOURS * (level ** (-1 / _NEIGHBOURS) - 1) / np.log1p(1 / rate)


def _share_in_empty_windows(fit: LocalFit, x: Shard) -> float:
    """Returns the share of `x` with no denominator row in its window, or 0 if surely small."""
    # A few denominator rows usually settle it, which spares a large sample a pass.
    points = fit.view.points(x.columns, 1)
    few = fit.view.points(fit.denominator.pilot.thinned(64).columns, 1)
    offsets = (points.places[:, :, None] - few.places[:, None]) / fit.bandwidth[:, None, None]
    is_far = (np.abs(offsets).clip(max=1) ** 2).sum(0) >= 1
    if points.groups is not None:
        is_far |= points.groups[:, None] != few.groups
    if is_far.all(1).mean() <= _MOST_EMPTY:
        return 0.0
    return _Subsample(x, None).share(fit.counts(points, fit.denominator) == 0)


def _level(columns: int) -> float:
    """Returns the level of one runs test. A column has two ends and a middle, and the fit a top."""
    return _FALSE_ALARMS / (3 * columns + 1)


def _stray_limits(n: Any, m: Any, columns: int) -> tuple[Any, ...]:
    """Returns the limits under which `stray_bounds` clears a pair of `n` and `m` rows."""
    level = _level(columns)
    return _longest(level, n / m), _longest(level / m, n / m), _MOST_EMPTY * np.minimum(n, PROBES)


_stray_limits_of_one = lru_cache(maxsize=64)(_stray_limits)


def surely_overlap(samples: Samples, bandwidth: np.ndarray, workers: int) -> Any:
    """Returns, for each pair of numeric samples, whether a quick bound rules out any finding.

    The bound is for a given bandwidth. It never clears rows that are weighted or dependent.
    """
    x, y = samples
    if x.pilot.weights is not None or y.pilot.weights is not None or x.design_effect != 1:
        return False
    shards = [
        sample.pilot.thinned(most) if sample.pilot.offsets is None else sample.pilot
        for sample, most in zip(samples, _MOST_ROWS, strict=True)
    ]
    n, m = (len(shard) if shard.offsets is None else np.diff(shard.offsets) for shard in shards)
    bounds = stray_bounds(shards[0], shards[1], bandwidth, workers)
    if isinstance(n, int) and isinstance(m, int):  # For one pair, plain floats are quicker.
        limits = _stray_limits_of_one(n, m, len(bandwidth))
        return all(map(float.__le__, bounds.ravel().tolist(), limits))
    is_whole = (n <= _MOST_ROWS[0]) & (m <= _MOST_ROWS[1])
    limits = np.broadcast_arrays(*_stray_limits(n, m, len(bandwidth)))
    return is_whole & (bounds <= limits).all(0)


class _MeanWeight(NamedTuple):
    """The mean of r over the denominator."""

    fitted: float
    held_out: float  # This is at least `fitted`, and is computed only if overlap is in doubt.
    noise: float  # This is two standard errors of using a subsample.


def measure_overlap(
    ratio: Ratio, schema: Schema, bandwidth: np.ndarray | None
) -> tuple[Overlap, float]:
    """Returns the overlap, and a factor that brings an automatic fit's mean weight near 1."""
    x, y = ratio.samples
    if (
        bandwidth is not None
        and x.rows <= _MOST_ROWS[0]
        and not schema.has_categories
        and surely_overlap(ratio.samples, bandwidth, 1)
    ):
        return COVERED, 1.0
    are_whole = x.is_whole and y.is_whole and x.rows <= _MOST_ROWS[0] and y.rows <= _MOST_ROWS[1]
    rows = _Subsample.of(x, _MOST_ROWS[0], are_whole), _Subsample.of(y, _MOST_ROWS[1], are_whole)
    level = _level(len(schema))
    uncovered = _along_the_columns(schema, rows, level, x.counts)
    mean = _MeanWeight(1.0, 1.0, 0.0)
    has_terms = ratio.start is not None and (ratio.start.parts or ratio.fit is not None)
    if bandwidth is None and has_terms:
        mean, marked = _along_the_fit(ratio, rows, level)
        if marked is not None:
            uncovered[_JOINTLY] = marked

    share, where = 0.0, ""
    if uncovered:
        share = rows[0].share(np.logical_or.reduce(list(uncovered.values())))
        main = (place for place, marks in uncovered.items() if rows[0].share(marks) > 0.5 * share)
        where = next(main, _JOINTLY)
    # The weights fall short of 1 by the mass that the fit itself puts where there are no rows.
    shortfall = 1 - mean.held_out
    if shortfall - mean.noise > share + _MOST_SHORTFALL + 1.5 * y.size**-0.5:
        if share <= 0.5 * shortfall:
            where = "where it has too few rows"
        share = shortfall
    if bandwidth is not None and ratio.local is not None:
        empty = _share_in_empty_windows(ratio.local, rows[0].shard.thinned(PROBES))
        if empty > share + _MOST_EMPTY:
            share, where = empty, "a bandwidth or more from all its rows"

    message = ""
    if where:
        percent = f"{100 * share:.{0 if share >= 0.1 else 1}f}%"
        message = f"{percent} of the numerator is not covered by the denominator, lying {where}"
    factor, weight_scale = _rescaling(mean, is_covered=not where)
    return Overlap(share, message, weight_scale), factor


def _rescaling(mean: _MeanWeight, is_covered: bool) -> tuple[float, float]:
    """Returns a factor on r, and a further one on the weights, that keep their mean near 1.

    Under poor overlap a low mean is right, so it is not raised.
    """
    least, most = 1 - SLACK - mean.noise, 1 + SLACK + mean.noise
    if mean.fitted > most:
        return most / mean.fitted, 1.0
    if is_covered and 0 < mean.fitted < least:
        # New rows get a greater r than fitted ones, and their mean must not be raised too far.
        factor = max(min(least / mean.fitted, most / mean.held_out), 1)
        return factor, max(least / (mean.fitted * factor), 1)
    return 1.0, 1.0


def _along_the_columns(
    schema: Schema, rows: tuple[_Subsample, _Subsample], level: float, counts: bool
) -> dict[str, np.ndarray]:
    """Tests the runs in each column. Maps a description of each finding to its numerator rows."""
    x, y = rows[0].shard, rows[1].shard
    uncovered = {}
    for i in range(len(schema)):
        has_ends = i not in schema.periods
        marked = _in_long_runs(x.columns[i], y.columns[i], rows, level, has_ends=has_ends)
        if marked is not None:
            people = People.of([x], counts).take(marked)
            uncovered[_describe(schema, i, x.columns[i, marked], people)] = marked
    return uncovered


def _along_the_fit(
    ratio: Ratio, rows: tuple[_Subsample, _Subsample], level: float
) -> tuple[_MeanWeight, np.ndarray | None]:
    """Returns the mean weight, and marks the numerator's rows whose r is above all the other's.

    A fit separates its own rows, which looks like a lack of overlap. So anything that the fitted
    values show is judged again with each row left out.
    """
    x, y = rows[0].shard, rows[1].shard
    sample = ratio.samples[1]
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
    """Returns the shard's mean weight, and two standard errors of its being a subsample."""
    shares = shard.row_weights / shard.row_weights.sum()
    mean = float((weights * shares).sum())
    variance = np.square((weights - mean) * shares).sum() * (1 - len(shard) / sample.rows)
    return mean, 2 * float(variance) ** 0.5


def _describe(schema: Schema, i: int, values: np.ndarray, people: People) -> str:
    """Says where the uncovered `values` of column `i` lie. Only levels of many people are named."""
    name, levels = repr(schema.labels[i]), schema.levels[i]
    if np.isnan(values).mean() > 0.5:
        return f"in gaps of column {name}, where it has none"
    if levels is None:
        return f"at values of column {name} that it lacks"
    codes = np.fmin(values, len(levels)).astype(np.intp)
    rows = np.bincount(codes, minlength=len(levels) + 1)
    rows = (rows * people.at(codes, len(rows)).are_enough())[:-1]
    named = [repr(levels[code]) for code in np.argsort(-rows, kind="stable")[:3] if rows[code]]
    examples = f", such as {', '.join(named)}" if named else ""
    return f"in categories of column {name} that it lacks{examples}"
