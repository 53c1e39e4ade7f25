"""Describes each column once, from the pooled rows: its bins, limits, normal scores or levels.

The terms of the start and the axes of the local fit are made from these descriptions. A saved
model holds them, so a value that few people hold enters them only blurred.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .bins import MANY_VALUES, MOST_BINS, Spans, bins_of
from .blurring import blurred
from .normal_scores import MOST_SPREADS, cubic_pieces, knots_of, normal_scores, standardised
from .people import People
from .samples import Samples, Shard
from .schema import Schema
from .tallies import fewest_level_rows

PREPARED_ROWS = 131_072  # Columns are described from at most this many rows of each sample.
# A clipping limit lies no further than these shares of the bulk's length from the bulk, and from
# the extreme value.
_BEYOND_BULK, _BEYOND_EXTREME = 0.6, 0.25
_COMPARED_ROWS = 1024  # This many rows of each sample show which columns nearly equal each other.
_CLOSE = 0.98  # At a higher correlation, the difference of two columns is a column of its own.
_MAYBE_CLOSE = 0.8  # This lower bar nominates pairs, since missing values lower the correlation.
_TINY = 1e-300  # This keeps a quotient of zeros finite.


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric column, or that column less `slope` times a `partner` that nearly equals it."""

    column: int
    partner: int  # This is -1 if there is none.
    slope: float
    edges: np.ndarray  # These lie between the bins, which hold about equal shares of the rows.
    has_gaps: bool  # Some values are missing.
    low: float  # Values are clipped to `low` and `high`, which tames typing errors.
    high: float
    centre: float
    spread: float
    knots: np.ndarray  # This holds some values and their standardised normal scores: (2, knots).
    normal_correlation: float  # This is the correlation of the clipped values with those scores.
    has_edge: bool  # At one end or both, the rows stop without thinning out.
    point_masses: Spans  # Each is a span around a point mass.
    codes: Spans  # These are point masses far off the scale, as 99999 is.
    twins: np.ndarray | None  # This holds the ends of each span that is one value: (2, values).

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,) if self.partner < 0 else (self.column, self.partner)

    @property
    def bin_count(self) -> int:
        """Returns the number of bins, counting the one for missing values."""
        return len(self.edges) + 2

    @cached_property
    def pieces(self) -> np.ndarray:
        """Returns the map from values to normal scores, as `cubic_pieces` gives it."""
        return cubic_pieces(self.knots)

    def values(self, columns: np.ndarray) -> np.ndarray:
        values = columns[self.column]
        return values if self.partner < 0 else values - self.slope * columns[self.partner]

    def bins(self, columns: np.ndarray) -> np.ndarray:
        """Returns each row's bin, which is 0 for a missing value."""
        values = self.values(columns)
        return np.where(np.isnan(values), 0, self.edges.searchsorted(values) + 1)


@dataclass(frozen=True, eq=False)
class Circular(Numbers):
    """A periodic column. It is cut open opposite its rows' mean, wherever its own zero lies."""

    period: float
    middle: float  # This lies half a period from the cut.

    def values(self, columns: np.ndarray) -> np.ndarray:
        return _wrapped_around(columns[self.column], self.middle, self.period)


@dataclass(frozen=True, eq=False)
class Levels:
    """A categorical column."""

    column: int
    order: np.ndarray  # These are the codes of the levels with enough rows, the commonest first.
    has_gaps: bool  # Some values are missing.
    code_count: int  # This counts all of the column's levels.
    can_be_named: np.ndarray  # By code, enough people hold the level for it to be saved or shown.

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def bin_count(self) -> int:
        """Returns the number of bins, counting those for missing values and for rare levels."""
        return min(len(self.order), MOST_BINS) + 2

    @property
    def code_bins(self) -> np.ndarray:
        """Returns the bin of each code. The last bin holds all rare levels."""
        bins = np.full(self.code_count + 1, self.bin_count - 1)
        bins[self.order[:MOST_BINS]] = np.arange(1, self.bin_count - 1)
        return bins

    def bins(self, columns: np.ndarray) -> np.ndarray:
        """Returns each row's bin, which is 0 for a missing value."""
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
    """Describes the columns that vary, and then the differences of nearly equal columns.

    Row weights are used only if they are `counts`.
    """
    people = People.of((x, y), counts)
    sizes = np.abs(np.concatenate([x.row_weights, y.row_weights])) if counts else None
    described: list[Prepared | None] = []
    for i, pair in enumerate(zip(x.columns, y.columns, strict=True)):
        pooled, levels = np.concatenate(pair), all_levels[i]
        if i in periods:
            described.append(_describe_circle(pooled, len(x), sizes, people, i, periods[i]))
        elif levels is None:
            described.append(describe_numbers(pooled, len(x), sizes, (i, -1, 0.0), people))
        else:
            described.append(_describe_levels(pooled, sizes, people, i, len(levels)))
    continuous = [c for c in described if type(c) is Numbers and len(c.edges) > MANY_VALUES]
    if len(continuous) > 1:
        rows = np.hstack([shard.thinned(_COMPARED_ROWS).columns for shard in (x, y)])
        for i, j, slope in _close_pairs(continuous, rows):
            pooled = np.concatenate([s.columns[i] - slope * s.columns[j] for s in (x, y)])
            described.append(describe_numbers(pooled, len(x), sizes, (i, j, slope), people))
    return [column for column in described if column is not None]


def describe_numbers(
    pooled: np.ndarray,
    split: int,
    counts: np.ndarray | None,
    source: tuple[int, int, float],
    people: People | None = None,
) -> Numbers | None:
    """Returns the description of the `pooled` values, or None if they do not vary.

    The first `split` are the numerator's. `source` is the column, its partner and their slope.
    Without `people`, each row is a person.
    """
    has_gaps = bool(np.isnan(pooled).any())
    bins = bins_of(pooled, split, counts, people, fewest=1 if has_gaps else 2)
    if bins is None:
        return None
    values, rows = bins.middles[bins.on_scale], bins.rows[bins.on_scale]
    cumulative = rows.cumsum()
    shares = rows / cumulative[-1]
    low, high = _limits(values, cumulative)
    centre, spread, clipped = standardised(values.clip(low, high), shares)
    low, high = within_leverage(low, high, centre, spread)
    scores, has_edge = normal_scores(values, rows)
    variances = (clipped**2 @ shares) * (scores**2 @ shares)
    return Numbers(
        *source,
        edges=bins.edges,
        has_gaps=has_gaps,
        low=low,
        high=high,
        centre=centre,
        spread=spread,
        knots=knots_of(values, scores, cumulative[-1]),
        normal_correlation=float(clipped * scores @ shares / variances**0.5) if variances else 1.0,
        has_edge=has_edge,
        point_masses=bins.point_masses,
        codes=bins.codes,
        twins=bins.twins,
    )


def _limits(values: np.ndarray, cumulative: np.ndarray) -> tuple[float, float]:
    """Returns the clipping limits, from the bins' values and the rows up to each."""
    total = cumulative[-1]
    # The bulk leaves out 1% of the rows at each end, or 4 rows, but never more than 10%.
    tail = min(max(0.01 * total, 4), 0.1 * total) + 1e-6
    first, last = values[cumulative.searchsorted([tail, total - tail])]
    if first == last:
        first, last = values[0], values[-1]
    span = (last - first) or abs(first) or 1.0
    return clipping_limits(values[0], first, last, values[-1], span)


def clipping_limits(least: Any, first: Any, last: Any, greatest: Any, span: Any) -> tuple[Any, Any]:
    """Returns limits that tame typing errors, but let the support go on past the extreme rows.

    The bulk of the values runs from `first` to `last`, and has the length `span`.
    """
    low = np.maximum(first - _BEYOND_BULK * span, least - _BEYOND_EXTREME * span)
    high = np.minimum(last + _BEYOND_BULK * span, greatest + _BEYOND_EXTREME * span)
    return low, high


def within_leverage(low: Any, high: Any, centre: Any, spread: Any) -> tuple[Any, Any]:
    """Returns the limits, narrowed so that no clipped value has extreme leverage."""
    reach = MOST_SPREADS * spread
    return np.maximum(low, centre - reach), np.minimum(high, centre + reach)


def _wrapped_around(values: np.ndarray, middle: float, period: float) -> np.ndarray:
    """Returns the values moved by whole periods to within half a period of `middle`."""
    return values - np.rint((values - middle) / period) * period


def _describe_circle(
    pooled: np.ndarray, split: int, counts: np.ndarray | None, people: People, i: int, period: float
) -> Circular | None:
    known = ~np.isnan(pooled)
    values = pooled[known]
    if not len(values):
        return None
    known_counts = None if counts is None else counts[known]
    directions = np.exp(2j * np.pi / period * values)
    if known_counts is not None:
        directions *= known_counts
    cut = (np.angle(directions.sum()) / (2 * np.pi) + 0.5) * period
    # The cut is moved to near the middle of its gap, so that it parts no recurring value.
    beyond = (values - cut) % period
    room = beyond.min() + period - beyond.max()
    cut += blurred(beyond.min() - room / 2, room, (-cut, period))
    middle = float(cut) - period / 2
    unrolled = _wrapped_around(pooled, middle, period)
    column = describe_numbers(unrolled, split, counts, (i, -1, 0.0), people)
    if column is None:
        return None
    reach = 0.499 * period  # The limits stay just short of the cut.
    low, high = np.clip([column.low, column.high], middle - reach, middle + reach)
    point_masses = _outstanding(column, unrolled[known], known_counts)
    changed = dict(low=low, high=high, has_edge=False, point_masses=point_masses, twins=None)
    return Circular(**vars(column) | changed, period=period, middle=middle)


def _outstanding(column: Numbers, values: np.ndarray, counts: np.ndarray | None) -> Spans:
    """Returns the point masses that outweigh their two neighbours together.

    A compass has so few points that each of them may hold a large share of the rows.
    """
    rows = np.bincount(column.edges.searchsorted(values), counts, len(column.edges) + 1)
    stands_out = rows > np.roll(rows, 1) + np.roll(rows, -1)
    return tuple(
        span for span in column.point_masses if stands_out[column.edges.searchsorted(sum(span) / 2)]
    )


def _describe_levels(
    codes: np.ndarray, counts: np.ndarray | None, people: People, column: int, level_count: int
) -> Levels | None:
    size = level_count + 2  # The pooled levels, and then the missing values, follow the levels.
    codes = np.nan_to_num(codes, nan=size - 1).astype(np.intp)
    rows = np.bincount(codes, counts, size)
    has_gaps = bool(rows[-1])
    order = np.argsort(-rows[:level_count], kind="stable")
    order = order[rows[order] >= fewest_level_rows(rows.sum())]
    if np.count_nonzero(rows) < 2 or not (len(order) or has_gaps):
        return None
    return Levels(column, order, has_gaps, level_count, people.at(codes, size).are_enough())


def _close_pairs(numbers: list[Numbers], rows: np.ndarray) -> list[tuple[int, int, float]]:
    """Returns each column that nearly equals an earlier one, with that one and their slope."""
    low, high, centre, spread = np.array([(c.low, c.high, c.centre, c.spread) for c in numbers]).T
    given = rows[[c.column for c in numbers]].T
    standard = np.where((given >= low) & (given <= high), (given - centre) / spread, np.nan)
    filled = np.nan_to_num(standard)
    filled /= np.sqrt(np.einsum("rc,rc->c", filled, filled)) + _TINY
    correlations = np.tril(np.abs(np.einsum("ri,rj->ij", filled, filled)), -1)
    pairs = []
    for i in (correlations.max(1) > _MAYBE_CLOSE).nonzero()[0]:
        j = int(correlations[i].argmax())
        both = standard[:, [i, j]][~np.isnan(standard[:, i] + standard[:, j])]
        later, earlier = (both - both.mean(0)).T
        standard_slope = later @ earlier / (earlier @ earlier + _TINY)
        residuals = later - standard_slope * earlier
        unexplained = float(np.linalg.norm(residuals) / (np.linalg.norm(later) + _TINY))
        # Residuals below this are the rounding errors of floats.
        rounding = 1e-13 * (1 + abs(centre[i]) / spread[i] + abs(centre[j]) / spread[j])
        if not rounding < unexplained < (1 - _CLOSE**2) ** 0.5:
            continue
        slope = standard_slope * (spread[i] / spread[j])
        # One column may be the other in another unit, rounded, which leaves residuals of one step.
        step = np.diff(np.unique(both[:, 0])).min(initial=np.inf)
        if abs(slope - 1) < unexplained:  # This is a plain difference, as of a start and an end.
            pairs.append((numbers[i].column, numbers[j].column, 1.0))
        elif np.ptp(residuals) > 1.5 * step:
            pairs.append((numbers[i].column, numbers[j].column, slope))
    return pairs


def prepared_columns(schema: Schema, samples: Samples) -> list[Prepared]:
    """Describes the schema's columns, from at most `PREPARED_ROWS` rows of each sample."""
    x, y = (sample.pilot.thinned(PREPARED_ROWS) for sample in samples)
    return prepare(schema.levels, schema.periods, x, y, samples[0].counts)
