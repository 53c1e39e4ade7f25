"""A column's distinct values and their rows. Those of a sample's parts can be merged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from .clusters import mixed
from .labels import label_key, unpadded
from .tables import Column, as_coded

MOST_VALUES = 200_000  # that are kept of a column that comes in parts


@dataclass(frozen=True, eq=False)
class Tally:
    values: list[Any]
    rows: np.ndarray  # of each value
    length: int  # of the column, with its gaps
    declared: bool
    is_typed: bool  # as for `Coded`
    cut_rows: int = 0  # whose values were too many to keep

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
        """At most so many texts, and so many other values. Ties are broken as if at random."""
        if len(self.values) <= most:
            return self
        order, is_text = np.lexsort([mixed(np.arange(len(self.rows))), -self.rows]), self.is_text
        kept = np.sort(np.concatenate([order[is_text[order] == own][:most] for own in (0, 1)]))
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


def common_levels(tallies: Sequence[Tally], least_rows: int) -> tuple[Any, ...]:
    """The labels that have so many rows in all. Of several spellings, the least is kept."""
    values = [value for tally in tallies for value in tally.values]
    keys = list(map(label_key, values))
    if not all(tally.is_text.all() for tally in tallies):
        numbers = {key for key, v in zip(keys, values, strict=True) if not isinstance(v, str)}
        keys = [own if (own := unpadded(key)) in numbers else key for key in keys]
    places = {key: i for i, key in enumerate(keys)}
    codes = np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))
    is_common = np.bincount(codes, np.concatenate([own.rows for own in tallies])) >= least_rows
    [common] = is_common[codes].nonzero()
    try:
        order = sorted(common.tolist(), key=values.__getitem__)
    except TypeError:  # of mixed types, where text must come first to stand for 007 and 7
        order = sorted(common.tolist(), key=lambda i: repr(values[i]))
    return tuple(values[order[i]] for i in np.sort(np.unique(codes[order], return_index=True)[1]))
