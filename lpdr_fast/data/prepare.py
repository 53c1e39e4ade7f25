"""Describes each column once, from the pooled rows: its ranks, limits, heaps, codes and levels.

A saved model holds these descriptions, so a value that few people hold enters them only blurred.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy.special import ndtri

from .blurring import blurred, frame_of
from .people import Holders, People
from .samples import Shard

PREPARED_ROWS = 131_072  # of each sample
_MOST_BINS = 1000
_HEAP_SHARE = 0.05  # a value that holds more, in a column of many values, may mean something else
_MANY_VALUES = 12
_MOST_TWINS = 100  # among more, no smooth term can tell twins apart
_RECURRING_SHARE = 0.25  # of each sample, on values that recur, before any needs a stand-in
_NEAR = 0.05  # of a column's bulk: one value may stand in for another that is so near
_FARTHEST = 4.6  # spreads: no row may have more leverage than a normal one in 250,000
_BEYOND_EDGE = 0.3  # of the rows; the score is then about as steep at a hard edge as beside it
_FALLING = 0.3, 0.6  # an end's density over its shoulder's: a tail has less, and a hard edge more
_CLOSE = 0.98  # a correlation at which the difference of two columns is a column of its own


def least_level(rows: float) -> int:
    """Rarer levels are pooled, so an identifier drops out by itself."""
    return int(min(max(rows // 50, 2), 10))


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric column, or that column less `slope` times a `partner` that nearly equals it."""

    column: int
    partner: int
    slope: float
    edges: np.ndarray  # between the bins, which hold about equal shares of the rows
    has_gaps: bool
    low: float  # values are clipped to `low` and `high`, which tames typing errors
    high: float
    centre: float
    spread: float
    knots: np.ndarray  # (2, knots): some values, and their standardised normal scores
    normal_correlation: float  # the correlation of the clipped values with their scores
    has_edge: bool  # at one end or both, the rows stop without thinning out
    heaps: tuple[tuple[float, float], ...]  # each a span around one value
    codes: tuple[tuple[float, float], ...]  # heaps that are far off the scale, as 99999 is
    twins: np.ndarray | None  # (2, values): the ends of each span that is taken as one value

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,) if self.partner < 0 else (self.column, self.partner)

    @property
    def bin_count(self) -> int:
        return len(self.edges) + 2

    @cached_property
    def pieces(self) -> np.ndarray:
        """The score between each two knots, as a rising cubic: origin, 1 / width, coefficients."""
        widths, rises = np.diff(self.knots)
        spans = widths / rises
        # Harmonic means of the neighbouring slopes keep a cubic monotone (Fritsch and Butland).
        slopes = 2 / (np.append(spans[:1], spans) + np.append(spans, spans[-1:]))
        left, right = slopes[:-1] * widths, slopes[1:] * widths
        cubic = left, 3 * rises - 2 * left - right, left + right - 2 * rises
        return np.array([self.knots[0, :-1], 1 / widths, *cubic]).T

    def values(self, columns: np.ndarray) -> np.ndarray:
        own = columns[self.column]
        return own if self.partner < 0 else own - self.slope * columns[self.partner]

    def bins(self, columns: np.ndarray) -> np.ndarray:
        """0 for a gap."""
        values = self.values(columns)
        return np.where(np.isnan(values), 0, self.edges.searchsorted(values) + 1)


@dataclass(frozen=True, eq=False)
class Circular(Numbers):
    """A periodic column. It is cut open opposite its rows' mean, wherever its own zero lies."""

    period: float
    middle: float  # half a period from the cut

    def values(self, columns: np.ndarray) -> np.ndarray:
        return _about(columns[self.column], self.middle, self.period)


@dataclass(frozen=True, eq=False)
class Levels:
    column: int
    order: np.ndarray  # the codes of the levels with enough rows, the commonest first
    has_gaps: bool
    code_count: int  # of all the column's levels
    can_be_named: (
        np.ndarray
    )  # by code: enough people hold it for words about it to be saved or shown

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def bin_count(self) -> int:
        return min(len(self.order), _MOST_BINS) + 2

    @property
    def code_bins(self) -> np.ndarray:
        """The bin of each code. The last bin holds all rare levels."""
        bins = np.full(self.code_count + 1, self.bin_count - 1)
        bins[self.order[:_MOST_BINS]] = np.arange(1, self.bin_count - 1)
        return bins

    def bins(self, columns: np.ndarray) -> np.ndarray:
        """0 for a gap."""
        codes = np.nan_to_num(np.minimum(columns[self.column], self.code_count), nan=-1)
        return np.append(self.code_bins, 0)[codes.astype(np.intp)]


Prepared = Numbers | Levels


def prepare(
    all_levels: Sequence[tuple | None],
    periods: Mapping[int, float],
    x: Shard,
    y: Shard,
    counts: bool,
) -> list[Prepared]:
    """Of the columns that vary, then of the differences of close ones."""
    mass, people = None, People.of((x, y), counts)
    if counts:
        mass = np.abs(np.concatenate([x.row_weights, y.row_weights]))
    found: list[Prepared | None] = []
    for i, pair in enumerate(zip(x.columns, y.columns, strict=True)):
        if i in periods:
            found.append(
                _describe_circle(np.concatenate(pair), len(x), mass, people, i, periods[i])
            )
        elif (levels := all_levels[i]) is None:
            found.append(describe_numbers(np.concatenate(pair), len(x), mass, (i, -1, 0.0), people))
        else:
            found.append(_describe_levels(np.concatenate(pair), mass, people, i, len(levels)))
    numbers = [c for c in found if type(c) is Numbers and len(c.edges) > _MANY_VALUES]
    if len(numbers) > 1:
        for i, j, slope in _close_pairs(
            numbers, np.hstack([s.thinned(1024).columns for s in (x, y)])
        ):
            values = np.concatenate([s.columns[i] - slope * s.columns[j] for s in (x, y)])
            found.append(describe_numbers(values, len(x), mass, (i, j, slope), people))
    return [column for column in found if column is not None]


def _about(values: np.ndarray, middle: float, period: float) -> np.ndarray:
    return values - np.rint((values - middle) / period) * period


def _describe_circle(
    pooled: np.ndarray, split: int, mass: np.ndarray | None, people: People, i: int, period: float
) -> Circular | None:
    known = ~np.isnan(pooled)
    if not len(values := pooled[known]):
        return None
    turns = np.exp(2j * np.pi / period * values) * (1 if mass is None else mass[known])
    cut = (np.angle(turns.sum()) / (2 * np.pi) + 0.5) * period
    # The cut is moved to near the middle of its gap, so that it parts no recurring value.
    beyond = (values - cut) % period
    room = beyond.min() + period - beyond.max()
    cut += blurred(beyond.min() - room / 2, room, (-cut, period))
    middle = float(cut) - period / 2
    moved = _about(pooled, middle, period)
    found = describe_numbers(moved, split, mass, (i, -1, 0.0), people)
    if found is None:
        return None
    low, high = np.clip([found.low, found.high], middle - 0.499 * period, middle + 0.499 * period)
    changed = {"low": low, "high": high, "has_edge": False, "twins": None}
    changed["heaps"] = _outstanding(found, moved[known], None if mass is None else mass[known])
    return Circular(**vars(found) | changed, period=period, middle=middle)


def _outstanding(column: Numbers, values: np.ndarray, mass: np.ndarray | None) -> tuple:
    """A compass has few points, so one is a heap only if it far outweighs its neighbours."""
    rows = np.bincount(column.edges.searchsorted(values), mass, len(column.edges) + 1)
    stands_out = rows > np.roll(rows, 1) + np.roll(rows, -1)
    return tuple(own for own in column.heaps if stands_out[column.edges.searchsorted(sum(own) / 2)])


def _describe_levels(
    codes: np.ndarray, mass: np.ndarray | None, people: People, column: int, count: int
) -> Levels | None:
    codes = np.nan_to_num(codes, nan=count + 1).astype(np.intp)
    rows = np.bincount(codes, mass, count + 2)
    order = np.argsort(-rows[:count], kind="stable")
    order, has_gaps = order[rows[order] >= least_level(rows.sum())], bool(rows[-1])
    if np.count_nonzero(rows) < 2 or not (len(order) or has_gaps):
        return None
    return Levels(column, order, has_gaps, count, people.at(codes, count + 2).are_enough())


def _distinct(pooled: np.ndarray, mass: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the rows up to and including each."""
    order = None if mass is None else pooled.argsort()
    values = np.sort(pooled) if order is None else pooled[order]
    values = values[: values.searchsorted(np.nan)]
    last = np.append((values[1:] != values[:-1]).nonzero()[0], len(values) - 1)[: len(values)]
    return values[last], last + 1.0 if mass is None else mass[order].cumsum()[last]


def _holding(
    pooled: np.ndarray, values: np.ndarray, upto: np.ndarray, people: People | None
) -> tuple[Holders, np.ndarray]:
    """Who holds each of the distinct values; and whether the next value is another person's."""
    if people is None or people.labels is None:
        counts, is_parted = np.diff(upto, prepend=0), np.ones(len(values), dtype=bool)
        return Holders(len(values), np.arange(len(values)), None, counts), is_parted
    order = pooled.argsort()[: np.count_nonzero(pooled == pooled)]
    places, people = np.append(0, np.diff(pooled[order]) > 0).cumsum(), people.take(order)
    assert people.labels is not None
    # Two values are one person's if the label never changes from the first's rows to the second's.
    changes = np.append(0, people.labels[1:] != people.labels[:-1]).cumsum()
    firsts = places.searchsorted(np.arange(len(values) + 1))
    is_parted = np.append(changes[firsts[2:] - 1] > changes[firsts[:-2]], True)
    return people.at(places, len(values)), is_parted


def _real_gaps(values: np.ndarray, holders: Holders, pooled: np.ndarray, split: int) -> np.ndarray:
    """False between twins: one value, rounded in one way in each sample."""
    gaps = np.diff(values)
    around = np.minimum(np.append(gaps[1:], np.inf), np.append(np.inf, gaps[:-1]))
    around[np.isinf(around)] = 1e-4 * np.abs(values[:1])
    real = gaps > 0.0102 * around
    if not real.all():
        is_first = np.append(True, real)
        real |= ~holders.are_enough(is_first.nonzero()[0])[is_first.cumsum()[:-1] - 1]
    if len(near := (~real).nonzero()[0]):
        twins = values[near + np.array([[0], [1]])]
        in_x, in_y = np.isin(twins, pooled[:split]), np.isin(twins, pooled[split:])
        real[near] = (in_x[0] & in_x[1]) | (in_y[0] & in_y[1])
    return real


def _stand_in_gaps(
    values: np.ndarray, rows: np.ndarray, is_held: np.ndarray, denominator: np.ndarray
) -> np.ndarray:
    """True from each recurring value that the denominator lacks to a near one that recurs there.

    Two airports' routes have different lengths, so the exact ratio is 0 or infinite at each. Only
    if a near value stands in for a missing one can weights make one sample resemble the other.
    """
    size, recurs = len(values), is_held & (rows >= least_level(rows.sum()))
    below = np.bincount(values.searchsorted(denominator[~np.isnan(denominator)]), None, size)
    [lacking], [present] = (recurs & (below == 0)).nonzero(), (recurs & (below > 0)).nonzero()
    is_common = rows[lacking].sum() > _RECURRING_SHARE * (rows - below).sum()
    is_common &= below[present].sum() > _RECURRING_SHARE * below.sum()
    if not is_common or len(present) <= _MANY_VALUES:
        return np.zeros(size - 1, dtype=bool)
    nearest = present[
        ((values[present[1:]] + values[present[:-1]]) / 2).searchsorted(values[lacking])
    ]
    bulk = np.ptp(values[rows.cumsum().searchsorted(rows.sum() * np.array([0.1, 0.9]))])
    is_near = np.abs(values[lacking] - values[nearest]) < _NEAR * bulk
    first, last = np.sort([lacking[is_near], nearest[is_near]], axis=0)
    return (np.bincount(first, None, size) - np.bincount(last, None, size)).cumsum()[:-1] > 0


@lru_cache(maxsize=64)
def _bin_shares(bins: int) -> np.ndarray:
    """Even shares, and ever smaller ones in each tail, where a small sample may lie apart."""
    tail = 0.5 ** np.arange(8, 0, -1) / bins
    return np.concatenate([tail, np.arange(1, bins) / bins, 1 - tail[::-1]]) + 1e-9


def _twinned(
    values: np.ndarray, is_held: np.ndarray, real: np.ndarray, frame: tuple[float, float]
) -> np.ndarray:
    """The ends of each span between `real` gaps. An end that few people hold is moved outward."""
    places = np.array([np.append(True, real).nonzero()[0], np.append(real, True).nonzero()[0]])
    ends = values[places]
    room = np.minimum(ends[1] - ends[0], (ends[0, 1:] - ends[1, :-1]).min(initial=np.inf) / 4)
    return np.where(is_held[places], ends, blurred(ends + [[-0.5], [0.5]] * room, room, frame))


def _last_in_bins(upto: np.ndarray, is_parted: np.ndarray, has_ties: bool) -> np.ndarray:
    """The place of each bin's last value. No bin ends among one person's values."""
    last, [allowed] = np.arange(len(upto)), is_parted.nonzero()
    if len(upto) > (bins := int(min(max(upto[-1] / 8, 32), _MOST_BINS))):
        last = upto.searchsorted(upto[-1] * _bin_shares(bins))
        # A heap gets a bin to itself.
        heaped = last[1:][np.diff(last) == 0] - 1 if has_ties else last[:0]
        last = np.concatenate([last, heaped.clip(0), [len(upto) - 1]])
    return np.unique(allowed[allowed.searchsorted(last)])


def describe_numbers(
    pooled: np.ndarray,
    split: int,
    mass: np.ndarray | None,
    source: tuple[int, int, float],
    people: People | None = None,
) -> Numbers | None:
    """The first `split` of the `pooled` values are the numerator's. By default each is a person."""
    values, upto = _distinct(pooled, mass)
    has_gaps = bool(np.isnan(pooled).any())
    if len(values) < 2 - has_gaps:
        return None
    holders, is_parted = _holding(pooled, values, upto, people)
    total, has_ties, frame = upto[-1], len(values) < upto[-1], frame_of(values)
    tops, is_held = values, holders.are_enough()  # `tops` has the greater twin of each value
    if has_ties and len(values) > 1:
        real = _real_gaps(values, holders, pooled, split)
        if mass is None:  # two subsamples of one table of counts would each lack the other's cells
            real &= ~_stand_in_gaps(values, np.diff(upto, prepend=0), is_held, pooled[split:])
        if not real.all():
            (values, tops), ends = _twinned(values, is_held, real, frame), np.append(real, True)
            upto, is_parted, is_held = upto[ends], is_parted[ends], is_held[ends] | (tops > values)
    if len(last := _last_in_bins(upto, is_parted, has_ties)) < 2 - has_gaps:
        return None
    first = np.append(0, last[:-1] + 1)
    below, above, central = tops[last[:-1]], values[first[1:]], (first + last) // 2
    edges, middles, rows = (below + above) / 2, values[central], np.diff(upto[last], prepend=0)
    edges = np.where(
        is_held[last[:-1]] & is_held[first[1:]], edges, blurred(edges, above - below, frame)
    )
    gaps = np.diff(middles) if len(edges) else np.abs(middles)
    room = np.minimum(np.append(gaps[0], gaps), np.append(gaps, gaps[-1]))[: len(middles)]
    middles = np.where(is_held[central], middles, blurred(middles, room, frame))
    heaps, codes, kept = (
        _find_heaps(middles, rows * ((first == last) & is_held[last]), edges, total)
        if has_ties
        else ((), (), slice(None))
    )
    has_twins = 0 < np.count_nonzero(tops != values) <= _MOST_TWINS
    twins, scale = (
        np.array([values, tops]) if has_twins else None,
        _scale(middles[kept], rows[kept]),
    )
    column, partner, slope = source
    return Numbers(column, partner, slope, edges, has_gaps, *scale, heaps, codes, twins)


def _find_heaps(
    values: np.ndarray, rows: np.ndarray, edges: np.ndarray, total: float
) -> tuple[tuple, tuple, slice]:
    """The heaps, the codes, and the bins of the rest. `rows` is 0 where a bin cannot be one."""
    first, last, least = 0, len(values) - 1, least_level(total)
    for _ in range(3):  # as in 97, 98 and 99
        for count in 1, 2, 3:
            top, bottom = last - count, first + count
            if last - first - count < 2:
                break
            if rows[top + 1 : last + 1].min() >= least and _is_far(values, top + 1, top, first):
                last = top
            elif rows[first:bottom].min() >= least and _is_far(values, bottom - 1, bottom, last):
                first = bottom
    bounds = np.concatenate([[-np.inf], edges, [np.inf]])
    codes = (*range(first), *range(last + 1, len(values)))
    heaped = (
        (rows > max(_HEAP_SHARE * total, least)).nonzero()[0] if len(values) > _MANY_VALUES else ()
    )
    reach = np.diff(values).min(initial=np.inf) / 4 if codes or len(heaped) else 0.0

    def span(i: int) -> tuple[float, float]:
        return max(bounds[i], values[i] - reach), min(bounds[i + 1], values[i] + reach)

    heaps = tuple(span(int(i)) for i in heaped if i not in codes)
    return heaps, tuple(map(span, codes)), slice(first, last + 1)


def _is_far(values: np.ndarray, code: int, nearest: int, farthest: int) -> bool:
    return bool(abs(values[code] - values[nearest]) > 2 * abs(values[nearest] - values[farthest]))


def _standardised(values: np.ndarray, shares: np.ndarray) -> tuple[float, float, np.ndarray]:
    """The spread has a floor, or a rare flag would reach dozens of deviations."""
    centre = float(values @ shares)
    reach = max(centre - values[0], values[-1] - centre) or 1.0  # tiny values would square to zero
    offsets = (values - centre) / reach
    spread = max(float(offsets**2 @ shares) ** 0.5, 1 / (_FARTHEST + 1.5))
    return centre, spread * reach, offsets / spread


def clipping_limits(least: Any, first: Any, last: Any, greatest: Any, span: Any) -> tuple[Any, Any]:
    """They tame typing errors, and leave room for the support to go on past the last row.

    The bulk of the values runs from `first` to `last`, and has the length `span`.
    """
    low = np.maximum(first - 0.6 * span, least - 0.25 * span)
    return low, np.minimum(last + 0.6 * span, greatest + 0.25 * span)


def within_leverage(low: Any, high: Any, centre: Any, spread: Any) -> tuple[Any, Any]:
    reach = _FARTHEST * spread
    return np.maximum(low, centre - reach), np.minimum(high, centre + reach)


def _scale(
    values: np.ndarray, rows: np.ndarray
) -> tuple[float, float, float, float, np.ndarray, float, bool]:
    """From the bins: the limits, centre, spread, knots, likeness, and whether an end is hard."""
    upto = rows.cumsum()
    total, shares = upto[-1], rows / upto[-1]
    tail = min(max(0.01 * total, 4), 0.1 * total) + 1e-6
    inner = values[upto.searchsorted([tail, total - tail])]
    if inner[0] == inner[1]:
        inner = values[[0, -1]]
    span = (inner[1] - inner[0]) or abs(inner[0]) or 1.0
    low, high = clipping_limits(values[0], inner[0], inner[1], values[-1], span)
    centre, spread, plain = _standardised(values.clip(low, high), shares)
    low, high = within_leverage(low, high, centre, spread)
    below, above = _rows_beyond(values, rows), _rows_beyond(-values[::-1], rows[::-1])
    scores = _standardised(ndtri((below + upto - rows / 2) / (below + total + above)), shares)[2]
    sizes = (plain**2 @ shares) * (scores**2 @ shares)
    normal_correlation = float(plain * scores @ shares / sizes**0.5) if sizes else 1.0
    # Few knots keep the map smooth, since each quantile has its noise.
    count = int(min(max(total ** (1 / 3), 8), 24))
    wanted = scores[0] + (scores[-1] - scores[0]) * (np.arange(count + 1) - 1e-6) / count
    at = scores.searchsorted(wanted)
    at = np.unique(np.concatenate([at, at[1:][np.diff(at) == 0] - 1]).clip(0, len(values) - 1))
    knots = np.array([values[at], scores[at]])
    if len(at) > 1:  # the map goes on for a piece, since the support does not end at the last row
        knots = np.pad(knots, ((0, 0), (1, 1)), "reflect", reflect_type="odd")
    return low, high, centre, spread, knots, normal_correlation, below + above > 0


def _rows_beyond(values: np.ndarray, rows: np.ndarray) -> float:
    """The rows that a tail would hold below the least value, where the density does not fall off.

    Ranks count them too. Otherwise the score would make a tail of the last few real rows, and its
    slope at a hard edge would have no bound. A heap at the end is its own tail, and needs none.
    """
    total, ranks = rows.sum(), rows.cumsum() - (rows + rows[0]) / 2
    counts = np.array([min(total**0.5 / 2, 0.1 * total), 0.2 * total])
    end, shoulder = np.interp(counts, ranks, values - values[0]) / counts
    hardness = np.interp(shoulder / end, _FALLING, (0, 1)) if end > 0 else 0.0
    return float(hardness * _BEYOND_EDGE * max(total - rows[0] / _HEAP_SHARE, 0))


def _close_pairs(numbers: list[Numbers], rows: np.ndarray) -> list[tuple[int, int, float]]:
    """Each column's closest earlier one, with the slope between them."""
    low, high, centre, spread = np.array([(c.low, c.high, c.centre, c.spread) for c in numbers]).T
    given = rows[[c.column for c in numbers]].T
    z = np.where((given >= low) & (given <= high), (given - centre) / spread, np.nan)
    filled = np.nan_to_num(z)
    filled /= np.sqrt(np.einsum("rc,rc->c", filled, filled)) + 1e-300
    closeness, pairs = np.tril(np.abs(np.einsum("ri,rj->ij", filled, filled)), -1), []
    # Gaps that only one column has lower this correlation, so it only nominates.
    for i in (closeness.max(1) > 0.8).nonzero()[0]:
        j = int(closeness[i].argmax())
        both = z[:, [i, j]][~np.isnan(z[:, i] + z[:, j])]
        own, other = (both - both.mean(0)).T
        slope = own @ other / (other @ other + 1e-300)
        rest = float(np.linalg.norm(own - slope * other) / (np.linalg.norm(own) + 1e-300))
        rounding = 1e-13 * (1 + abs(centre[i]) / spread[i] + abs(centre[j]) / spread[j])
        if rounding < rest < (1 - _CLOSE**2) ** 0.5:
            slope *= spread[i] / spread[j]
            is_difference = abs(slope - 1) < rest  # as between a start and an end
            # One column may be the other in another unit, rounded.
            step = np.diff(np.unique(both[:, 0])).min(initial=np.inf)
            if is_difference or np.ptp(own - slope * spread[j] / spread[i] * other) > 1.5 * step:
                pairs.append(
                    (numbers[i].column, numbers[j].column, 1.0 if is_difference else slope)
                )
    return pairs
