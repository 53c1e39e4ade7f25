"""Cuts a numeric column into bins of about equal shares of the rows, and finds its point masses.

Near values may first be merged into one. *Twins* are one value that each sample rounded in its own
way. A *stand-in* is a recurring value of the denominator beside one that only the numerator has.

A saved model holds edges and middles of bins, so any that few people hold are blurred.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .blurring import blurred, blurring_frame
from .people import People, PeopleByPlace
from .tallies import fewest_level_rows

MOST_BINS = 1000
MANY_VALUES = 12  # A column with more distinct values is treated as continuous.
POINT_MASS_SHARE = 0.05  # In such a column, a value with more of the rows may mean something else.
# Twins are one value stored at two precisions. Their distance is at most this share of the
# distances to the values on either side.
TWIN_GAP = 0.0102
_FEWEST_BINS = 32
_ROWS_PER_BIN = 8
_TAIL_BINS = 8  # Each tail has this many extra bins, each half as large as the one before.
_MOST_TWINS = 100  # Among more merged values, no smooth term could tell their members apart.
_RECURRING_SHARE = 0.25  # Stand-ins are used only if this share of each sample is concerned.
_NEAR = 0.05  # A stand-in lies within this share of the range from the 10% to the 90% quantile.
_MOST_CODES = 3  # This many codes may lie together at one end, as 97, 98 and 99 do.

Spans = tuple[tuple[float, float], ...]


class Bins(NamedTuple):
    """The bins of one numeric column."""

    edges: np.ndarray  # (bins - 1,)
    middles: np.ndarray  # Each bin is represented by its middle distinct value.
    rows: np.ndarray  # Each bin holds this many rows.
    point_masses: Spans  # Each is a span around a value that holds many rows.
    codes: Spans  # These are point masses far off the scale, as 99999 is.
    on_scale: slice  # These are the bins that are no codes.
    twins: np.ndarray | None  # This holds the ends of each merged value, of shape (2, values).


class _Values(NamedTuple):
    """A column's distinct values in order. A merged value spans from `lows` to `highs`."""

    lows: np.ndarray
    highs: np.ndarray
    cumulative: np.ndarray  # This counts the rows up to and including each value.
    is_public: np.ndarray  # The value may be saved: enough people hold it, or it is blurred.
    can_end_bin: np.ndarray  # The value and the next are not both one person's.


def bins_of(
    pooled: np.ndarray, split: int, counts: np.ndarray | None, people: People | None, fewest: int
) -> Bins | None:
    """Returns the bins of the `pooled` values, or None if there would be under `fewest`.

    The first `split` values are the numerator's. Each stands for `counts` rows, if those are given.
    """
    distinct, cumulative = _distinct(pooled, counts)
    if len(distinct) < fewest:
        return None
    total = cumulative[-1]
    has_ties = len(distinct) < total
    frame = blurring_frame(distinct)
    holders, can_end_bin = _holders(pooled, distinct, cumulative, people)
    values = _Values(distinct, distinct, cumulative, holders.are_enough(), can_end_bin)
    if has_ties and len(distinct) > 1:
        are_apart = _are_apart(distinct, holders, pooled, split)
        # Two subsamples of one table of counts would each lack the other's cells.
        if counts is None:
            are_apart &= ~_stand_in_gaps(values, pooled[split:])
        if not are_apart.all():
            values = _merged(values, are_apart, frame)
    last = _last_in_bins(values, has_ties)
    if len(last) < fewest:
        return None
    first = np.append(0, last[:-1] + 1)
    edges = _edges(values, last[:-1], frame)
    middles = _middles(values, (first + last) // 2, frame)
    rows = np.diff(values.cumulative[last], prepend=0)
    has_twins = 0 < np.count_nonzero(values.highs != values.lows) <= _MOST_TWINS
    twins = np.array([values.lows, values.highs]) if has_twins else None
    if not has_ties:
        return Bins(edges, middles, rows, (), (), slice(None), twins)
    is_one_value = (first == last) & values.is_public[last]
    point_masses, codes, on_scale = _point_masses(middles, rows * is_one_value, edges, total)
    return Bins(edges, middles, rows, point_masses, codes, on_scale, twins)


def _distinct(pooled: np.ndarray, counts: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct values that are not missing, and the rows up to and including each."""
    order = None if counts is None else pooled.argsort()
    values = np.sort(pooled) if order is None else pooled[order]
    values = values[: values.searchsorted(np.nan)]
    last = np.append((values[1:] != values[:-1]).nonzero()[0], len(values) - 1)[: len(values)]
    cumulative = last + 1.0 if counts is None else counts[order].cumsum()[last]
    return values[last], cumulative


def _holders(
    pooled: np.ndarray, distinct: np.ndarray, cumulative: np.ndarray, people: People | None
) -> tuple[PeopleByPlace, np.ndarray]:
    """Returns the people at each distinct value, and whether a bin may end there."""
    size = len(distinct)
    if people is None or people.labels is None:
        holders = PeopleByPlace(size, np.arange(size), None, np.diff(cumulative, prepend=0))
        return holders, np.ones(size, dtype=bool)
    order = pooled.argsort()[: np.count_nonzero(~np.isnan(pooled))]
    places = np.append(0, np.diff(pooled[order]) > 0).cumsum()
    people = people.take(order)
    assert people.labels is not None
    # Two values are one person's if the label never changes from the first's rows to the second's.
    changes = np.append(0, people.labels[1:] != people.labels[:-1]).cumsum()
    firsts = places.searchsorted(np.arange(size + 1))
    can_end_bin = np.append(changes[firsts[2:] - 1] > changes[firsts[:-2]], True)
    return people.at(places, size), can_end_bin


def _are_apart(
    values: np.ndarray, holders: PeopleByPlace, pooled: np.ndarray, split: int
) -> np.ndarray:
    """Returns, for each gap between distinct values, False if it lies between twins."""
    gaps = np.diff(values)
    around = np.minimum(np.append(gaps[1:], np.inf), np.append(np.inf, gaps[:-1]))
    # A lone gap has no neighbours, so it is compared with the size of the values.
    around[np.isinf(around)] = 1e-4 * np.abs(values[:1])
    are_apart = gaps > TWIN_GAP * around
    if not are_apart.all():
        # Near values that few people hold are near by chance.
        begins_run = np.append(True, are_apart)
        has_enough = holders.are_enough(begins_run.nonzero()[0])
        are_apart |= ~has_enough[begins_run.cumsum()[:-1] - 1]
    [near] = (~are_apart).nonzero()
    if len(near):
        # Two values that occur in one sample are not two roundings of the same value.
        twins = values[near + np.array([[0], [1]])]
        in_x, in_y = np.isin(twins, pooled[:split]), np.isin(twins, pooled[split:])
        are_apart[near] = (in_x[0] & in_x[1]) | (in_y[0] & in_y[1])
    return are_apart


def _stand_in_gaps(distinct: _Values, denominator: np.ndarray) -> np.ndarray:
    """Returns, for each gap, whether it lies between a recurring value and its stand-in.

    Two airports' routes have different lengths, so the exact ratio is 0 or infinite at each. Only
    if a near value stands in for an absent one can weights make one sample resemble the other.
    """
    values, size = distinct.lows, len(distinct.lows)
    rows = np.diff(distinct.cumulative, prepend=0)
    y_rows = np.bincount(values.searchsorted(denominator[~np.isnan(denominator)]), None, size)
    recurs = distinct.is_public & (rows >= fewest_level_rows(rows.sum()))
    [absent] = (recurs & (y_rows == 0)).nonzero()
    [present] = (recurs & (y_rows > 0)).nonzero()
    is_common = rows[absent].sum() > _RECURRING_SHARE * (rows - y_rows).sum()
    is_common &= y_rows[present].sum() > _RECURRING_SHARE * y_rows.sum()
    if not is_common or len(present) <= MANY_VALUES:
        return np.zeros(size - 1, dtype=bool)
    midpoints = (values[present[1:]] + values[present[:-1]]) / 2
    nearest = present[midpoints.searchsorted(values[absent])]
    bulk = np.ptp(values[rows.cumsum().searchsorted(rows.sum() * np.array([0.1, 0.9]))])
    is_near = np.abs(values[absent] - values[nearest]) < _NEAR * bulk
    first, last = np.sort([absent[is_near], nearest[is_near]], axis=0)
    return (np.bincount(first, None, size) - np.bincount(last, None, size)).cumsum()[:-1] > 0


def _merged(values: _Values, are_apart: np.ndarray, frame: tuple[float, float]) -> _Values:
    """Returns each run of values that are not apart as one. A private end is moved outward."""
    [first] = np.append(True, are_apart).nonzero()
    [last] = np.append(are_apart, True).nonzero()
    places = np.array([first, last])
    ends = values.lows[places]
    room = np.minimum(ends[1] - ends[0], (ends[0, 1:] - ends[1, :-1]).min(initial=np.inf) / 4)
    moved = blurred(ends + [[-0.5], [0.5]] * room, room, frame)
    lows, highs = np.where(values.is_public[places], ends, moved)
    is_public = values.is_public[last] | (highs > lows)
    return _Values(lows, highs, values.cumulative[last], is_public, values.can_end_bin[last])


@lru_cache(maxsize=64)
def _bin_shares(bins: int) -> np.ndarray:
    """Returns the share of the rows up to each edge.

    The bins shrink in each tail, where a small sample may lie apart from a large one.
    """
    tail = 0.5 ** np.arange(_TAIL_BINS, 0, -1) / bins
    shares = np.concatenate([tail, np.arange(1, bins) / bins, 1 - tail[::-1]])
    return shares + 1e-9  # Rounding must not decide on which side of a row an edge falls.


def _last_in_bins(values: _Values, has_ties: bool) -> np.ndarray:
    """Returns the index of each bin's last value. No bin ends among one person's values."""
    cumulative = values.cumulative
    bins = int(min(max(cumulative[-1] / _ROWS_PER_BIN, _FEWEST_BINS), MOST_BINS))
    if len(cumulative) <= bins:
        last = np.arange(len(cumulative))
    else:
        last = cumulative.searchsorted(cumulative[-1] * _bin_shares(bins))
        # A value that spans several edges gets a bin to itself.
        before_masses = last[1:][np.diff(last) == 0] - 1 if has_ties else last[:0]
        last = np.concatenate([last, before_masses.clip(0), [len(cumulative) - 1]])
    [allowed] = values.can_end_bin.nonzero()
    return np.unique(allowed[allowed.searchsorted(last)])


def _edges(values: _Values, before: np.ndarray, frame: tuple[float, float]) -> np.ndarray:
    """Returns an edge midway from each value at `before` to the next, blurred unless public."""
    after = before + 1
    below, above = values.highs[before], values.lows[after]
    edges = (below + above) / 2
    is_public = values.is_public[before] & values.is_public[after]
    return np.where(is_public, edges, blurred(edges, above - below, frame))


def _middles(values: _Values, central: np.ndarray, frame: tuple[float, float]) -> np.ndarray:
    """Returns the values at the indices `central`, blurred unless public."""
    middles = values.lows[central]
    gaps = np.diff(middles) if len(middles) > 1 else np.abs(middles)
    room = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))[: len(middles)]
    return np.where(values.is_public[central], middles, blurred(middles, room, frame))


def _point_masses(
    values: np.ndarray, rows: np.ndarray, edges: np.ndarray, total: float
) -> tuple[Spans, Spans, slice]:
    """Returns the point masses, the codes and the bins that are no codes.

    `rows` is 0 for each bin that can be neither, since it is not one public value.
    """
    fewest = fewest_level_rows(total)
    first, last = _ends_of_scale(values, rows, fewest)
    codes = (*range(first), *range(last + 1, len(values)))
    heavy = []
    if len(values) > MANY_VALUES:
        heavy = (rows > max(POINT_MASS_SHARE * total, fewest)).nonzero()[0].tolist()
    bounds = np.concatenate([[-np.inf], edges, [np.inf]])
    reach = np.diff(values).min(initial=np.inf) / 4 if codes or heavy else 0.0

    def span(i: int) -> tuple[float, float]:
        return max(bounds[i], values[i] - reach), min(bounds[i + 1], values[i] + reach)

    point_masses = tuple(span(i) for i in heavy if i not in codes)
    return point_masses, tuple(map(span, codes)), slice(first, last + 1)


def _ends_of_scale(values: np.ndarray, rows: np.ndarray, fewest: int) -> tuple[int, int]:
    """Returns the first and the last bin that remain when codes are peeled off both ends."""
    first, last = 0, len(values) - 1
    for _ in range(_MOST_CODES):
        for count in range(1, _MOST_CODES + 1):
            if last - first - count < 2:
                break
            top, bottom = last - count, first + count
            if rows[top + 1 : last + 1].min() >= fewest and _is_far(values, top + 1, top, first):
                last = top
            elif rows[first:bottom].min() >= fewest and _is_far(values, bottom - 1, bottom, last):
                first = bottom
    return first, last


def _is_far(values: np.ndarray, code: int, nearest: int, farthest: int) -> bool:
    """Returns whether a value lies beyond the others by more than twice their range."""
    return bool(abs(values[code] - values[nearest]) > 2 * abs(values[nearest] - values[farthest]))
