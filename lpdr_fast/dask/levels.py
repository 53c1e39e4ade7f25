"""Finds the samples' schema, which takes a pass only where a column's type does not settle it."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import dask
import numpy as np

from ..data.kinds import CATEGORY, NUMBER
from ..data.prepare import least_level
from ..data.reading import fewest_rows
from ..data.schema import Schema, aligned_tables, common_schema
from ..data.tables import Coded, Column, Table, read_table
from .graphs import reduce_tree, task
from .sources import Source

_MOST_VALUES = 200_000  # of each type, that are kept of a column


class _Tally(NamedTuple):
    """A column's commonest values, with their rows. Of numbers or dates, some tell the kind."""

    rows: Counter[Any]
    declared: bool
    is_cut: bool = False

    def bounded(self) -> "_Tally":
        if len(self.rows) <= _MOST_VALUES:
            return self
        by_type = defaultdict(list)  # so that one word among numbers is not lost
        for pair in self.rows.most_common():
            by_type[type(pair[0])].append(pair)
        kept = Counter(dict(pair for own in by_type.values() for pair in own[:_MOST_VALUES]))
        return _Tally(kept, self.declared, self.is_cut or len(kept) < len(self.rows))

    def merged(self, later: "_Tally") -> "_Tally":
        flags = self.declared or later.declared, self.is_cut or later.is_cut
        return _Tally(self.rows + later.rows, *flags).bounded()

    def column(self, enough: int) -> Coded:
        """A short column with the same kind and levels."""
        repeats = np.minimum(np.fromiter(self.rows.values(), np.intp), enough)
        return Coded(np.repeat(np.arange(len(repeats)), repeats), list(self.rows), self.declared)


class _Survey:
    """Of some partitions. Not a tuple, which Dask would walk through to measure it."""

    def __init__(self, lengths: list[int], tallies: dict[int, _Tally]) -> None:
        self.lengths, self.tallies = lengths, tallies

    def merged(self, later: "_Survey") -> "_Survey":
        tallies = {i: tally.merged(later.tallies[i]) for i, tally in self.tallies.items()}
        return _Survey(self.lengths + later.lengths, tallies)


def find_schema(
    sources: list[Source], weights: tuple[Any, Any], counts: bool | None, pools_levels: bool
) -> tuple[Schema, list[Source]]:
    """As in memory. The sources come back with their lengths, if those were found on the way."""
    headers = aligned_tables(sources[0].header, sources[1].header)
    pairs = zip(headers[0].columns, headers[1].columns, strict=True)
    wanted = [i for i, (x, y) in enumerate(pairs) if _form(x) != _form(y) or _form(x) == "O"]
    if not wanted:
        return common_schema(*headers), sources
    plain = Schema.of_numbers(headers[0].names or headers[1].names, len(headers[0].columns))
    surveys = dask.compute(
        *(
            reduce_tree(_Survey.merged, [task(_survey, plain, wanted, s.label, p) for p in s.parts])
            for s in sources
        )
    )
    rows = [sum(survey.lengths) for survey in surveys]
    x, y = (
        _with_values(*pair, least_level(sum(rows))) for pair in zip(headers, surveys, strict=True)
    )
    schema = common_schema(x, y, fewest_rows(rows, weights, counts) if pools_levels else 1)
    for i in wanted:
        if not pools_levels and schema.levels[i] and any(s.tallies[i].is_cut for s in surveys):
            raise ValueError(
                f"column {schema.labels[i]!r} has more than {_MOST_VALUES:,} categories, the limit "
                "on Dask with a given bandwidth or start. Leave it out, or leave both automatic"
            )
    return schema, [
        replace(s, lengths=own.lengths) for s, own in zip(sources, surveys, strict=True)
    ]


def _form(column: Column) -> str:
    if isinstance(column, Coded):
        return "O"
    return column.dtype.kind if column.dtype.kind in "mM" else "f"


def _with_values(header: Table, survey: _Survey, enough: int) -> Table:
    """The columns that were not tallied get a value of their type, so as not to seem empty."""
    columns = [
        survey.tallies[i].column(enough) if i in survey.tallies else np.zeros(1, column.dtype)
        for i, column in enumerate(header.columns)
    ]
    return header._replace(columns=columns)


def with_empty_columns(schema: Schema, is_empty: np.ndarray) -> Schema:
    """As in memory, a column of numbers that has only gaps is one of no levels."""
    kinds, levels = list(schema.kinds), list(schema.levels)
    for i in is_empty.nonzero()[0]:
        if kinds[i] == NUMBER:
            kinds[i], levels[i] = CATEGORY, ()
    return replace(schema, kinds=tuple(kinds), levels=tuple(levels))


def _survey(plain: Schema, wanted: list[int], label: str, part: Any) -> _Survey:
    table = plain.align(read_table(part, label))
    return _Survey([table.rows], {i: _tally(table.columns[i]).bounded() for i in wanted})


def _tally(column: Column) -> _Tally:
    if isinstance(column, Coded):
        values, rows = column.values, column.counts()
    else:
        distinct, rows = np.unique(column[~np.isnan(column)], return_counts=True)
        values = distinct.tolist() if _form(column) == "f" else list(distinct)
    declared = isinstance(column, Coded) and column.declared
    return _Tally(+Counter(dict(zip(values, rows.tolist(), strict=True))), declared)
