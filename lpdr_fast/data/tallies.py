"""Counts the rows of each of a column's distinct values, and chooses its levels from those."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from .clusters import mixed
from .labels import label_key, unpadded
from .tables import Column, as_coded

MOST_VALUES = 200_000  # A column that is read in parts keeps the tallies of this many values.
_LEVEL_ROWS = 10  # A level needs this many rows, or in a small table one row in `_SMALL_LEVELS`.
_SMALL_LEVELS = 50


@dataclass(frozen=True, eq=False)
class Tally:
    """A column's distinct values and their rows. The tallies of a sample's parts can be merged."""

    values: list[Any]
    rows: np.ndarray  # Each value has this many.
    length: int  # This counts all the column's rows, with those whose value is missing.
    declared: bool  # This and `is_typed` mean what they do in `Coded`.
    is_typed: bool
    cut_rows: int = 0  # This many rows have values that were too rare to keep.

    @classmethod
    def of(cls, column: Column) -> "Tally":
        coded = as_coded(column)
        rows = coded.counts()
        held = list(compress(coded.values, rows))
        return cls(held, rows[rows > 0], len(column), coded.declared, coded.is_typed)

    @property
    def is_text(self) -> np.ndarray:
        return np.fromiter((isinstance(v, str) for v in self.values), bool, len(self.values))

    def commonest(self, most: int) -> "Tally":
        """Returns the tally of the `most` commonest texts, and of as many other values."""
        if len(self.values) <= most:
            return self
        # A hash breaks ties as if at random.
        order = np.lexsort([mixed(np.arange(len(self.rows))), -self.rows])
        is_text = self.is_text[order]
        kept = np.sort(np.concatenate([order[~is_text][:most], order[is_text][:most]]))
        cut_rows = self.cut_rows + int(self.rows.sum() - self.rows[kept].sum())
        values = [self.values[i] for i in kept]
        return replace(self, values=values, rows=self.rows[kept], cut_rows=cut_rows)

    def merged(self, later: "Tally") -> "Tally":
        rows = Counter(dict(zip(self.values, self.rows.tolist(), strict=True)))
        rows.update(dict(zip(later.values, later.rows.tolist(), strict=True)))
        return Tally(
            list(rows),
            np.fromiter(rows.values(), np.int64, len(rows)),
            self.length + later.length,
            self.declared or later.declared,
            self.is_typed and later.is_typed,
            self.cut_rows + later.cut_rows,
        ).commonest(MOST_VALUES)


def fewest_level_rows(rows: float) -> int:
    """Returns the rows that a level needs. Rarer ones are pooled, so an identifier drops out."""
    return int(min(max(rows // _SMALL_LEVELS, 2), _LEVEL_ROWS))


def common_levels(tallies: Sequence[Tally], least_rows: int) -> tuple[Any, ...]:
    """Returns the sorted labels that have `least_rows` in all, each in its least spelling."""
    values = [value for tally in tallies for value in tally.values]
    keys = list(map(label_key, values))
    if not all(tally.is_text.all() for tally in tallies):
        numbers = {key for key, v in zip(keys, values, strict=True) if not isinstance(v, str)}
        keys = [
            bare if bare in numbers else key
            for key, bare in zip(keys, map(unpadded, keys), strict=True)
        ]
    places = {key: i for i, key in enumerate(keys)}
    codes = np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))
    is_common = np.bincount(codes, np.concatenate([tally.rows for tally in tallies])) >= least_rows
    [common] = is_common[codes].nonzero()
    try:
        order = sorted(common.tolist(), key=values.__getitem__)
    except TypeError:  # The types are mixed. Quotes sort text first, so that "007" stands for 7.
        order = sorted(common.tolist(), key=lambda i: repr(values[i]))
    first_spellings = np.sort(np.unique(codes[order], return_index=True)[1])
    return tuple(values[order[i]] for i in first_spellings)
