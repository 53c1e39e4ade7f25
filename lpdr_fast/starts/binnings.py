"""Binnings: the ways in which a grid may divide one column into parts.

Each part has a *knot*, at which the grid has an effect. Knot 0 is for missing values.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.people import People
from ..data.prepare import Circular, Levels, Numbers, Prepared
from ..engine.formulas.formula import Builder
from .features import raw, straight_pieces

_PART_COUNTS = 2 ** np.arange(1, 8)  # A number is divided into 2, 4, ..., 128 parts of equal rows.
_STEP_SLOPE = 1e15  # A ramp is a step, to rounding, if it is so steep per standard deviation.


@dataclass(frozen=True, eq=False)
class Binning:
    """One division of a column.

    A smooth binning has a knot at the middle of each of its equal parts, and interpolates linearly
    between them. Any other has a knot for each level, or for each value that recurs.
    """

    column: Prepared
    parts: np.ndarray  # This is the part in which each of the column's own bins lies.
    shares: np.ndarray | None = None  # If it is smooth, these shares of rows lie below its edges.
    cuts: np.ndarray | None = None  # If it goes by value, these lie between the values that recur.

    @property
    def is_smooth(self) -> bool:
        return self.shares is not None

    @cached_property
    def size(self) -> int:
        """Returns the number of knots."""
        return int(self.parts.max()) + 1 if self.cuts is None else len(self.cuts) + 2

    @cached_property
    def positions(self) -> np.ndarray:
        """Returns the values at which smooth knots lie. A point mass may merge some of them."""
        assert isinstance(self.column, Numbers) and self.shares is not None
        middles = (np.arange(self.size - 1) + 0.5) / (self.size - 1)
        edges = self.column.edges.clip(self.column.low, self.column.high)
        positions = np.unique(np.interp(middles, self.shares, edges))
        return positions if len(positions) > 1 else np.array([self.column.low, self.column.high])

    def write(self, b: Builder) -> list[tuple[int, int]]:
        """Writes the one or two knots that a row touches, each with its weight."""
        return b.once(_write, self)


def _write(b: Builder, binning: Binning) -> list[tuple[int, int]]:
    column = binning.column
    value = raw(b, column)
    if isinstance(column, Levels):
        return [(b.lookup(value, column.code_bins, column.bin_count - 1), b.one)]
    if binning.cuts is not None:
        return [(_interval(b, value, column, binning.cuts), b.one)]
    positions = binning.positions
    next_knots = np.arange(len(positions) + 1) + 1.0
    if isinstance(column, Circular):  # The last knot leads on to the first.
        value = b.wrapped(value, positions[0] + column.period / 2, column.period)
        positions = np.append(positions, positions[0] + column.period)
        next_knots[-1] = 1
    # These pieces give a value's place on a scale where knot k lies at k. The outer ones go on for
    # one more interval, so that a hard edge has a slope.
    widths = np.diff(positions)
    origins = np.append(positions[0] - widths[0], positions)
    pieces = straight_pieces(origins, 1 / np.concatenate([widths[:1], widths, widths[-1:]]), 1)
    knot = _interval(b, value, column, positions[1:-1])
    fraction = b.sum([b.cubics(value, pieces, 0), knot], [1, -1])
    return [(knot, b.sum([b.one, fraction], [1, -1])), (b.lookup(knot, next_knots), fraction)]


def _interval(b: Builder, value: int, column: Numbers, edges: np.ndarray) -> int:
    """Writes one more than the number of `edges` below a value, or 0 if the value is missing."""
    slope = _STEP_SLOPE / column.spread
    # A formula needs at least one piece, so with no edges there is one that does not rise.
    pieces = (
        straight_pieces(edges, slope, 1) if len(edges) else straight_pieces(np.zeros(1), slope, 0)
    )
    # The lookup makes the result a whole number, whose derivative is zero.
    return b.lookup(b.cubics(value, pieces, 1), np.arange(len(edges) + 2.0))


def binnings_of(
    column: Prepared, bins: np.ndarray, rows: np.ndarray, weights: np.ndarray, people: People
) -> list[Binning]:
    """Returns a column's binnings, from the coarsest to the finest.

    `bins`, `weights` and `people` are those of the encoded `rows`.
    """
    if isinstance(column, Levels):
        return [Binning(column, np.arange(column.bin_count))]
    sizes = np.bincount(bins, weights, column.bin_count)[1:]
    cumulative = sizes.cumsum() / (sizes.sum() + 1e-300)
    middles = cumulative - sizes / (2 * sizes.sum() + 1e-300)
    binnings = []
    for count in _PART_COUNTS[len(sizes) >= 2 * _PART_COUNTS]:
        parts = np.minimum(middles * count, count - 1).astype(int) + 1
        binning = Binning(column, np.append(0, parts), shares=cumulative[:-1])
        if binning.size > 2:
            binnings.append(binning)
    return binnings + _by_value(column, column.values(rows), people)


def _by_value(column: Numbers, values: np.ndarray, people: People) -> list[Binning]:
    """Returns the binning by value, in a list that is empty if the values are too many or few.

    A value that few people hold joins its nearest neighbour, since a saved model shows the cuts.
    """
    distinct, indices = np.unique(values, return_inverse=True)
    if len(distinct) > column.bin_count:
        return []
    common = distinct[people.at(indices, len(distinct)).are_enough() & ~np.isnan(distinct)]
    if len(common) + column.has_gaps < 2:
        return []
    cuts = (common[:-1] + common[1:]) / 2
    # Each bin is placed by the common value that it holds, or else by its upper edge.
    bin_values = np.append(column.edges, np.inf)
    bin_values[column.edges.searchsorted(common)] = common
    return [Binning(column, np.append(0, cuts.searchsorted(bin_values) + 1), cuts=cuts)]
