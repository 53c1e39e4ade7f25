"""Many samples of numbers, from which any of them can be taken as one shard."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .columns import common_schema
from .pairs import Pairs, Side, Split, shapes_of
from .samples import Shard
from .schema import Schema
from .tables import Coded, Table, read_table
from .weights import read_weights, taming_factor

_MOST_COPIED = (
    2**16
)  # values; a larger array is read where it lies, so memory does not grow with it
_ONE_NUMBER = Schema.of_numbers(None, 1)


@dataclass(frozen=True, eq=False)
class Matrices:
    """Of shape (rows, columns). They are in one array, a list, or one after another in a matrix."""

    parts: Any
    offsets: np.ndarray
    is_borrowed: bool  # the user can still change them

    @property
    def width(self) -> int:
        return (self.parts[0] if isinstance(self.parts, list) else self.parts).shape[-1]

    @property
    def is_dense(self) -> bool:
        """Whether a run of them can be read where it lies."""
        parts = self.parts
        return not isinstance(parts, list) and parts.dtype == float and parts.flags.carray

    def joined(self, fits: np.ndarray) -> np.ndarray:
        """Some of them, by rising index, one after another. A dense run of floats is not copied."""
        first, stop, parts = int(fits[0]), int(fits[-1]) + 1, self.parts
        if isinstance(parts, list):
            return np.concatenate([parts[i] for i in fits.tolist()], dtype=float)
        is_run = stop - first == len(fits)
        if parts.ndim == 3:
            rows = (parts[first:stop] if is_run else parts[fits]).reshape(-1, parts.shape[2])
        else:
            rows = parts[self.offsets[first] : self.offsets[stop]]
            if not is_run:
                is_taken = np.isin(np.arange(first, stop), fits)
                rows = rows[is_taken.repeat(np.diff(self.offsets[first : stop + 1]))]
        return rows if self.is_dense else rows.astype(float, order="C")


def _numbers(table: Table, schema: Schema) -> np.ndarray:
    """NaN where a column is of another kind, so that fitting that pair alone names the cause."""
    table, rows = schema.align(table), np.empty((table.rows, len(schema)))
    for i in range(len(schema)):
        try:
            rows[:, i] = schema.floats(table, i)
        except (TypeError, ValueError):
            rows[:, i] = np.nan
    return rows


def _matrices(samples: Any, schema: Schema) -> Matrices:
    if isinstance(samples, Split):
        return Matrices(
            _numbers(samples.table, schema).take(samples.order, 0), samples.offsets, False
        )
    offsets = np.zeros(len(samples) + 1, dtype=np.int64)
    shapes_of(samples)[:, 0].cumsum(out=offsets[1:])
    if isinstance(samples[0], Table) or schema.notations:
        tables = (read_table(own, "a sample") for own in samples)
        return Matrices(np.concatenate([_numbers(own, schema) for own in tables]), offsets, False)
    if offsets[-1] * len(schema) > _MOST_COPIED:
        return Matrices(samples, offsets, True)
    if isinstance(samples, list):
        return Matrices(np.concatenate(samples, dtype=float), offsets, False)
    return Matrices(samples.astype(float, order="C"), offsets, False)


def _wrapped(matrices: Matrices, schema: Schema) -> Matrices:
    if not schema.periods:
        return matrices
    rows = matrices.joined(np.arange(len(matrices.offsets) - 1)).copy()
    with np.errstate(invalid="ignore"):  # a pair with an infinite value is refused later
        return Matrices(schema.wrapped(rows.T).T, matrices.offsets, False)


@dataclass(frozen=True, eq=False)
class Stack:
    """The numerators or the denominators of a batch, with their row weights. Nothing is checked."""

    values: Matrices
    weights: Matrices | None

    @property
    def is_borrowed(self) -> bool:
        return self.values.is_borrowed or (self.weights is not None and self.weights.is_borrowed)

    def shard(self, fits: np.ndarray) -> Shard:
        offsets, first, stop = self.values.offsets, fits[0], fits[-1] + 1
        own = offsets[first : stop + 1] - offsets[first]
        if stop - first > len(fits):
            own = np.append(0, (offsets[fits + 1] - offsets[fits]).cumsum())
        weights = None if self.weights is None else self.weights.joined(fits)[:, 0]
        return Shard(self.values.joined(fits).T, weights, offsets=own)


def numeric_schema(pairs: Pairs, allows_gaps: bool) -> Schema | None:
    """The columns of every pair, if all hold only numbers, dates or durations."""
    for samples in (side.samples for side in pairs.sides):
        tables = samples if isinstance(samples, list) else [getattr(samples, "table", samples)]
        if isinstance(tables[0], Table) and any(
            isinstance(column, Coded) for table in tables for column in table.columns
        ):
            return None
    x, y = (read_table(side.of_fit(0)[0], side.label) for side in pairs.sides)
    try:
        return common_schema(x, y, allows_gaps)
    except TypeError:  # the first pair's kinds disagree, so it says nothing of the others
        return None


def stack_of(side: Side, schema: Schema, counts: bool | None) -> Stack | Shard:
    """A shared sample is checked here, since no pair can do without it."""
    if not side.is_shared:
        weights = None if side.weights is None else _matrices(side.weights, _ONE_NUMBER)
        return Stack(_wrapped(_matrices(side.samples, schema), schema), weights)
    given = read_weights(side.weights, side.samples.rows, side.label)
    if given is not None and len(given) and not counts:
        given *= taming_factor(np.abs(given).mean())
    return Shard(schema.encode(side.samples), given)
