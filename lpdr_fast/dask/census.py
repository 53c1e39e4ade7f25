"""The first pass: checks every value, counts the rows and draws the pilot."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.kinds import BadValuesError
from ..data.reading import level_sizes
from ..data.samples import Shard, shard_of
from ..data.schema import Schema
from ..data.tables import read_table
from ..data.units import mixed, row_keys
from ..data.weights import are_whole, read_weights
from .graphs import literal, pack, reduce_tree, task, unpack
from .pilot import Draw, Pilot
from .sources import Source, pieces


@dataclass(frozen=True)
class Totals:
    """Of some rows, none of weight zero."""

    rows: int
    low: np.ndarray
    high: np.ndarray
    weight: float
    size: float  # the sum of the weights' sizes
    norm: float  # the root of the sum of their squares, which stays finite
    largest: float
    draw: Draw

    @classmethod
    def of(cls, shard: Shard, pilot: Pilot, rng: np.random.Generator) -> "Totals":
        """Rows of weight zero get keys too, so that a table of counts has one pilot."""
        keys = rng.random(len(shard))
        if shard.weights is not None:
            keys, shard = keys[shard.weights != 0], shard_of(shard.columns, shard.weights)
        low, high = (f.reduce(shard.columns, axis=1, initial=np.nan) for f in (np.fmin, np.fmax))
        sizes = np.abs(weights := shard.row_weights)
        largest = float(sizes.max(initial=0))
        norm = largest * float(np.square(sizes / largest).sum()) ** 0.5
        sums = float(weights.sum()), float(sizes.sum()), norm, largest
        return cls(
            len(shard), low, high, *sums, Draw(shard.columns, shard.weights, keys, pilot).reduced()
        )

    def merged(self, later: "Totals") -> "Totals":
        return Totals(
            self.rows + later.rows,
            np.fmin(self.low, later.low),
            np.fmax(self.high, later.high),
            self.weight + later.weight,
            self.size + later.size,
            math.hypot(self.norm, later.norm),
            max(self.largest, later.largest),
            self.draw.merged(later.draw),
        )

    def scaled(self, exponent: int) -> "Totals":
        """With every weight times 2 ** `exponent`."""
        sums = np.ldexp([self.weight, self.size, self.norm, self.largest], exponent).tolist()
        assert self.draw.weights is not None
        draw = replace(self.draw, weights=np.ldexp(self.draw.weights, exponent))
        return Totals(self.rows, self.low, self.high, sums[0], sums[1], sums[2], sums[3], draw)


@dataclass(frozen=True)
class Census:
    """Of some partitions."""

    lengths: tuple[int, ...]
    totals: Totals
    has_gaps: np.ndarray
    level_rows: dict[int, np.ndarray]  # as `level_sizes` gives them, without the weights
    level_sizes: dict[int, np.ndarray]  # and with them
    key: int | None  # of all rows in any order, if all their weights are whole numbers

    def merged(self, later: "Census") -> "Census":
        return Census(
            self.lengths + later.lengths,
            self.totals.merged(later.totals),
            self.has_gaps | later.has_gaps,
            {i: rows + later.level_rows[i] for i, rows in self.level_rows.items()},
            {i: sizes + later.level_sizes[i] for i, sizes in self.level_sizes.items()},
            None if self.key is None or later.key is None else (self.key + later.key) % 2**64,
        )


@dataclass(frozen=True)
class Fault:
    """Bad values. Of two faults, the one of lower rank is what a fit in memory would report."""

    rank: tuple[int, bool]
    title: str
    counts: dict[str, int]
    remark: str

    def error(self) -> BadValuesError:
        return BadValuesError(self.title, self.counts, self.remark)


def take_census(source: Source, schema: Schema, pilot: Pilot, seed: int) -> Delayed:
    """A lazy `Census`, or the `Fault` that prevents one."""
    shared = literal(pack((schema, source.label, pilot, seed)))
    parts = enumerate(source.weighted_parts)
    return reduce_tree(_merged, [task(_census_of_part, shared, i, *part) for i, part in parts])


def _census_of_part(shared: bytes, index: int, part: Any, weights: Any) -> Census | Fault:
    schema, label, pilot, seed = unpack(shared)
    table, rng = schema.align(read_table(part, label)), np.random.default_rng([seed, index])
    titles = [*map(table.title, range(len(table.columns))), f"{label}_weights column 0"]

    def of_pieces() -> Iterator[Census | Fault]:
        for piece, span in pieces(schema, table):
            try:
                columns = schema.encode(piece)
                given = read_weights(None if weights is None else weights[span], piece.rows, label)
            except BadValuesError as error:
                place = [*titles, error.title].index(error.title)
                # Within a column, text is found before any number is looked at.
                rank = place, "infinite" in error.counts
                yield Fault(rank, error.title, error.counts, error.remark)
            else:
                shard = shard_of(columns, given)
                yield Census(
                    (table.rows,) if span.start == 0 else (),
                    Totals.of(Shard(columns, given), pilot, rng),
                    np.isnan(shard.columns).any(1),
                    level_sizes(schema, columns, None),
                    level_sizes(schema, columns, given),
                    int(mixed(row_keys(columns)).sum()) if are_whole(given) else None,
                )

    return reduce(_merged, of_pieces())


def _merged(left: Census | Fault, right: Census | Fault) -> Census | Fault:
    if isinstance(left, Census) and isinstance(right, Census):
        return left.merged(right)
    if isinstance(left, Fault) and isinstance(right, Fault) and left.rank == right.rank:
        counts = {k: left.counts.get(k, 0) + right.counts.get(k, 0) for k in left.counts}
        return Fault(left.rank, left.title, counts, left.remark)
    return min((side for side in (left, right) if isinstance(side, Fault)), key=lambda f: f.rank)
