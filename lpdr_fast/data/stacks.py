"""Holds a batch's samples of numbers, so that any of them can be taken as one shard."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .columns import common_schema
from .pairs import BatchSide, Pairs, Split, shapes_of
from .samples import Shard
from .schema import ONE_NUMBER, Schema
from .tables import Coded, Table, read_table
from .weights import read_weights, rescaling_factor

# An array with more values is read where it lies, so that memory does not grow with it.
_MOST_COPIED = 2**16


@dataclass(frozen=True, eq=False)
class Matrices:
    """Many matrices of shape (rows, columns), in a 3-D array, in a list, or stacked in a matrix."""

    parts: Any
    offsets: np.ndarray
    is_borrowed: bool  # They were not copied, so the user can still change them.

    @property
    def width(self) -> int:
        return (self.parts[0] if isinstance(self.parts, list) else self.parts).shape[-1]

    @property
    def is_dense(self) -> bool:
        """Returns whether a run of the matrices can be read where it lies."""
        parts = self.parts
        return not isinstance(parts, list) and parts.dtype == float and parts.flags.carray

    def joined(self, fits: np.ndarray) -> np.ndarray:
        """Returns the rows of the `fits`, given in rising order. A dense run is not copied."""
        parts = self.parts
        first, stop = int(fits[0]), int(fits[-1]) + 1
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
    """Returns the table as floats of shape (rows, columns).

    A column of another kind becomes NaN, so that its pair is fitted alone, which names the cause.
    """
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
        tables = (read_table(sample, "a sample") for sample in samples)
        return Matrices(
            np.concatenate([_numbers(sample, schema) for sample in tables]), offsets, False
        )
    if offsets[-1] * len(schema) > _MOST_COPIED:
        return Matrices(samples, offsets, True)
    if isinstance(samples, list):
        return Matrices(np.concatenate(samples, dtype=float), offsets, False)
    return Matrices(samples.astype(float, order="C"), offsets, False)


def _wrapped(matrices: Matrices, schema: Schema) -> Matrices:
    if not schema.periods:
        return matrices
    rows = matrices.joined(np.arange(len(matrices.offsets) - 1)).copy()
    with np.errstate(invalid="ignore"):  # A pair with an infinite value is refused later.
        return Matrices(schema.wrapped(rows.T).T, matrices.offsets, False)


@dataclass(frozen=True, eq=False)
class Stack:
    """A batch's numerators or denominators, with their row weights, before any check."""

    values: Matrices
    weights: Matrices | None

    @property
    def is_borrowed(self) -> bool:
        return self.values.is_borrowed or (self.weights is not None and self.weights.is_borrowed)

    def shard(self, fits: np.ndarray) -> Shard:
        """Returns the rows of the `fits`, given in rising order, with an offset for each fit."""
        all_offsets = self.values.offsets
        first, stop = fits[0], fits[-1] + 1
        if stop - first == len(fits):
            offsets = all_offsets[first : stop + 1] - all_offsets[first]
        else:
            offsets = np.append(0, (all_offsets[fits + 1] - all_offsets[fits]).cumsum())
        weights = None if self.weights is None else self.weights.joined(fits)[:, 0]
        return Shard(self.values.joined(fits).T, weights, offsets=offsets)


def numeric_schema(pairs: Pairs, allows_gaps: bool) -> Schema | None:
    """Returns the pairs' schema, or None unless they hold only numbers, dates or durations."""
    for samples in (side.samples for side in pairs.sides):
        tables = samples if isinstance(samples, list) else [getattr(samples, "table", samples)]
        if isinstance(tables[0], Table) and any(
            isinstance(column, Coded) for table in tables for column in table.columns
        ):
            return None
    x, y = (side.first_table() for side in pairs.sides)
    try:
        return common_schema(x, y, allows_gaps)
    except TypeError:  # The first pair's kinds disagree, so it says nothing of the others.
        return None


def stack_of(side: BatchSide, schema: Schema, counts: bool | None) -> Stack | Shard:
    """Returns one side's samples as a stack, or as a shard if all the fits share one.

    A shared sample is checked here, since no pair can do without it.
    """
    if not side.is_shared:
        weights = None if side.weights is None else _matrices(side.weights, ONE_NUMBER)
        return Stack(_wrapped(_matrices(side.samples, schema), schema), weights)
    given = read_weights(side.weights, side.samples.rows, side.label)
    if given is not None and len(given) and not counts:
        given *= rescaling_factor(np.abs(given).mean())
    return Shard(schema.encode(side.samples), given)
