"""Scales: the ways in which a grid may divide one column."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..data.people import People
from ..data.prepare import Circular, Levels, Numbers, Prepared
from ..engine.formula import Builder
from .features import raw

_PARTS = 2 ** np.arange(1, 8)  # into which a number's rows are divided, in equal shares


@dataclass(frozen=True, eq=False)
class Scale:
    """Node 0 is for gaps.

    A smooth scale has a node at the middle of each of its equal parts, and is straight between
    them. Any other has a node for each level, or for each value that recurs.
    """

    column: Prepared
    cells: np.ndarray  # each bin's part, or its node
    shares: np.ndarray | None = None  # of the rows, up to each edge; None unless it is smooth
    cuts: np.ndarray | None = None  # between the values that recur

    @property
    def is_smooth(self) -> bool:
        return self.shares is not None

    @cached_property
    def size(self) -> int:
        return int(self.cells.max()) + 1 if self.cuts is None else len(self.cuts) + 2

    @cached_property
    def knots(self) -> np.ndarray:
        """Where the nodes lie. A heap may merge some."""
        assert isinstance(self.column, Numbers) and self.shares is not None
        middles = (np.arange(self.size - 1) + 0.5) / (self.size - 1)
        edges = self.column.edges.clip(self.column.low, self.column.high)
        knots = np.unique(np.interp(middles, self.shares, edges))
        return knots if len(knots) > 1 else np.array([self.column.low, self.column.high])

    def write(self, b: Builder) -> list[tuple[int, int]]:
        """The registers of each node that a row touches, and of that node's weight."""
        return b.once(_write, self)


def _steps(b: Builder, given: int, column: Numbers, edges: np.ndarray) -> int:
    """One more than the number of edges below a value, or 0 for a gap."""
    pieces = np.zeros((max(len(edges), 1), 5))
    pieces[: len(edges), 0], pieces[:, 1], pieces[: len(edges), 2] = edges, 1e15 / column.spread, 1
    # The table makes it a whole number, with no slope.
    return b.lookup(b.cubics(given, pieces, 1), np.arange(len(edges) + 2.0))


def _write(b: Builder, scale: Scale) -> list[tuple[int, int]]:
    column, given = scale.column, raw(b, scale.column)
    if isinstance(column, Levels):
        return [(b.lookup(given, column.code_bins, column.bin_count - 1), b.one)]
    if scale.cuts is not None:
        return [(_steps(b, given, column, scale.cuts), b.one)]
    knots, following = scale.knots, np.arange(len(scale.knots) + 1) + 1.0
    if isinstance(column, Circular):  # the last node leads on to the first
        given = b.wrapped(given, knots[0] + column.period / 2, column.period)
        knots, following[-1] = np.append(knots, knots[0] + column.period), 1
    # The outer lines go on for one more interval, so that a hard edge has a slope.
    widths = np.diff(knots)
    pieces = np.zeros((len(knots) + 1, 5))
    pieces[:, 0], pieces[:, 2] = np.append(knots[0] - widths[0], knots), 1
    pieces[:, 1] = 1 / np.concatenate([widths[:1], widths, widths[-1:]])
    node = _steps(b, given, column, knots[1:-1])
    way = b.sum([b.cubics(given, pieces, 0), node], [1, -1])
    return [(node, b.sum([b.one, way], [1, -1])), (b.lookup(node, following), way)]


def _by_value(column: Numbers, values: np.ndarray, people: People) -> list[Scale]:
    """A rare value joins its nearest neighbour, since a saved model shows the cuts."""
    distinct, places = np.unique(values, return_inverse=True)
    if len(distinct) > column.bin_count:
        return []
    common = distinct[people.at(places, len(distinct)).are_enough() & ~np.isnan(distinct)]
    if len(common) + column.has_gaps < 2:
        return []
    cuts, inner = (common[:-1] + common[1:]) / 2, np.append(column.edges, np.inf)
    inner[column.edges.searchsorted(common)] = common
    return [Scale(column, np.append(0, cuts.searchsorted(inner) + 1), cuts=cuts)]


def scales_of(
    column: Prepared, bins: np.ndarray, rows: np.ndarray, weights: np.ndarray, people: People
) -> list[Scale]:
    """From the coarsest up. `bins` are those of the encoded `rows`, as are the `people`."""
    if isinstance(column, Levels):
        return [Scale(column, np.arange(column.bin_count))]
    sizes = np.bincount(bins, weights, column.bin_count)[1:]
    upto = sizes.cumsum() / (sizes.sum() + 1e-300)
    middles = upto - sizes / (2 * sizes.sum() + 1e-300)
    smooth = [
        Scale(
            column, np.append(0, np.minimum(middles * parts, parts - 1).astype(int) + 1), upto[:-1]
        )
        for parts in _PARTS[len(sizes) >= 2 * _PARTS]
    ]
    return [own for own in smooth if own.size > 2] + _by_value(column, column.values(rows), people)
