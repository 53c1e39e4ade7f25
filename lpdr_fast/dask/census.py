"""The first pass: checks every value, counts the rows and draws the pilot."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from dask.delayed import Delayed

from ..data.inputs import BadValuesError, Schema, read_table, read_weights
from ..data.samples import Shard, shard_of
from .graphs import literal, pack, reduce_tree, task, unpack
from .pilot import Draw, draw
from .sources import Source, pieces


@dataclass(frozen=True)
class Census:
    """Of some partitions. All but `lengths` leave out the rows of weight zero."""

    lengths: tuple[int, ...]
    rows: int
    weight: float
    square_weight: float
    divisor: int | None  # the weights' greatest common one, if all are whole numbers
    draw: Draw

    @property
    def row_weight(self) -> float:
        return float(self.divisor or self.weight / self.rows)


@dataclass(frozen=True)
class Fault:
    """Bad values. Of two faults, the one of lower rank is what a fit in memory would report."""

    rank: tuple[int, bool]
    title: str
    counts: dict[str, int]
    remark: str

    def error(self) -> BadValuesError:
        return BadValuesError(self.title, self.counts, self.remark)


def take_census(source: Source, schema: Schema, pilot_rows: int, seed: int) -> Delayed:
    """A lazy `Census`, or the `Fault` that prevents one."""
    shared = literal(pack((schema, source.label, pilot_rows, seed)))
    parts = enumerate(source.weighted_parts)
    return reduce_tree(_merged, [task(_census_of_part, shared, i, *part) for i, part in parts])


def _census_of_part(shared: bytes, index: int, part: Any, weights: Any) -> Census | Fault:
    schema, label, pilot_rows, seed = unpack(shared)
    table, rng = schema.align(read_table(part, label)), np.random.default_rng([seed, index])
    titles = [*map(table.title, range(len(table.columns))), f"{label}_weights column 0"]

    def of_pieces() -> Iterator[Census | Fault]:
        for piece, span in pieces(schema, table):
            try:
                columns = schema.encode(piece)
                given = None if weights is None else weights[span]
                shard = shard_of(columns, read_weights(given, columns.shape[1], label))
            except BadValuesError as error:
                place = [*titles, error.title].index(error.title)
                # Within a column, text is found before any number is looked at.
                rank = place, "infinite" in error.counts
                yield Fault(rank, error.title, error.counts, error.remark)
            else:
                lengths = (len(table.columns[0]),) if span.start == 0 else ()
                yield Census(
                    lengths, len(shard), *_weight_sums(shard), draw(shard, pilot_rows, rng)
                )

    return reduce(_merged, of_pieces())


def _weight_sums(shard: Shard) -> tuple[float, float, int | None]:
    weights = shard.weights
    if weights is None:
        return float(len(shard)), float(len(shard)), 1
    are_whole = weights.max(initial=0) < 2**53 and (weights == np.rint(weights)).all()
    divisor = int(np.gcd.reduce(weights.astype(np.int64))) if are_whole else None
    return float(weights.sum()), float(np.square(weights).sum()), divisor


def _merged(left: Census | Fault, right: Census | Fault) -> Census | Fault:
    if isinstance(left, Census) and isinstance(right, Census):
        divisor = None
        if left.divisor is not None and right.divisor is not None:
            divisor = int(np.gcd(left.divisor, right.divisor))
        return Census(
            left.lengths + right.lengths,
            left.rows + right.rows,
            left.weight + right.weight,
            left.square_weight + right.square_weight,
            divisor,
            left.draw.merged(right.draw),
        )
    if isinstance(left, Fault) and isinstance(right, Fault) and left.rank == right.rank:
        counts = {k: left.counts.get(k, 0) + right.counts.get(k, 0) for k in left.counts}
        return Fault(left.rank, left.title, counts, right.remark)
    return min((side for side in (left, right) if isinstance(side, Fault)), key=lambda f: f.rank)
