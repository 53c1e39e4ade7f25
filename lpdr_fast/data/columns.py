"""Finds the schema of two tables: each column's kind and levels, and what cannot be used."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .judging import FEW_TEXTS, Verdict, judge
from .kinds import CATEGORY, DURATION, NUMBER, kind_of_array, kind_of_type
from .prepare import least_level
from .schema import Schema, aligned_tables
from .spellings import Notation, shape_of, without_letters
from .tables import Coded, Column, Table
from .tallies import Tally, common_levels

_LOST_SHARE = 0.05  # of the rows; rare labels in fewer leave a column of gaps, or of one level
_SHAPED_LABELS = 1000  # from which the form of a column's labels is taken
_LONGEST_FORM = 40

Tallies = dict[int, tuple[Tally, ...]]  # for some columns, by place: that of each sample


def _type_of(column: Column) -> str | None:
    return None if isinstance(column, Coded) else kind_of_array(column)


def _is_single(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.float32


def untyped_columns(x: Table, y: Table) -> list[int]:
    """The places of those whose kind cannot be told without looking at their values."""
    if x.is_matrix and y.is_matrix:
        return []
    types = zip(map(_type_of, x.columns), map(_type_of, y.columns), strict=True)
    return [i for i, (first, second) in enumerate(types) if first is None or first != second]


def tallies_of(tables: Sequence[Table], wanted: list[int]) -> Tallies:
    return {i: tuple(Tally.of(table.columns[i]) for table in tables) for i in wanted}


def common_schema(numerator: Table, denominator: Table, allows_gaps: bool = True) -> Schema:
    """Of tables in memory, with a level for every label."""
    x, y = aligned_tables(numerator, denominator)
    return schema_of(x, y, tallies_of((x, y), untyped_columns(x, y)), None, allows_gaps)


def schema_of(
    x: Table, y: Table, tallies: Tallies, least_rows: int | None, allows_gaps: bool
) -> Schema:
    """The tables give names and types. A level needs `least_rows`; with None, all must be kept."""
    names, count = x.names or y.names, len(x.columns)
    kinds = [NUMBER] * count if x.is_matrix else [_type_of(own) or NUMBER for own in x.columns]
    levels: list[tuple[Any, ...] | None] = [None] * count
    notations, remarks, periods = dict[int, Notation](), dict[int, str](), dict[int, float]()
    if allows_gaps and not (x.is_matrix and y.is_matrix and x.columns.dtype == y.columns.dtype):
        # A given bandwidth, which allows no gaps, takes every value as it is.
        pairs = enumerate(zip(map(_is_single, x.columns), map(_is_single, y.columns), strict=True))
        notations = {i: Notation(is_single=True) for i, (a, b) in pairs if a != b}
    for i, own in tallies.items():
        title = f"column {names[i] if names else i!r}"
        kind, notation, remark = _as_read(verdict := judge(own), title, [x.label, y.label], own)
        kinds[i] = kind or kinds[i]
        if kind == CATEGORY and least_rows is None and any(tally.cut_rows for tally in own):
            raise ValueError(
                f"{title} has more than {max(len(t.values) for t in own):,} categories, the limit "
                "on Dask with a given bandwidth or start. Leave it out, or leave both automatic"
            )
        if kind == CATEGORY:
            levels[i] = common_levels(own, least_rows or 1)
        notations |= {i: notation} if notation != Notation() else {}
        remarks |= {i: remark} if remark else {}
        periods |= {i: 1.0} if kind == DURATION and verdict.is_time_of_day else {}
    return Schema(names, tuple(kinds), tuple(levels), allows_gaps, notations, {}, remarks, periods)


def _as_read(
    verdict: Verdict, title: str, labels: Sequence[str], tallies: Sequence[Tally]
) -> tuple[str | None, Notation, str]:
    """The kind, its notation and a remark. Text that cannot be read as its kind stays labels."""
    kind, settled, strays = verdict.kind, verdict.settled, verdict.strays
    if not (strays or settled.doubt):
        return kind, settled.notation, settled.remark
    if strays and all(kind_of_type(type(value)) != CATEGORY for _, value in strays):
        kinds = (sorted(set(map(kind_of_type, map(type, own.values)))) for own in tallies)
        held = [f"{' and '.join(k)}s in the {s}" for s, k in zip(labels, kinds, strict=True)]
        raise TypeError(f"{title} holds {', but '.join(held)}")
    if verdict.is_short:
        return CATEGORY, Notation(), ""
    fault = settled.doubt
    if not fault:
        side, word = min(strays, key=lambda stray: str(stray[1]))
        title, fault = f"{labels[side]} {title}", f"mixes {kind}s with text, such as {word!r}"
    if verdict.is_plain:
        raise ValueError(f"{title} {fault}. Mend those cells, or make the column categorical")
    return CATEGORY, Notation(), f"is read as labels, since it {fault}"


def with_common_levels(schema: Schema, sizes: dict[int, np.ndarray], rows: float) -> Schema:
    """Pools the levels that have too few of the `rows`, by the size of each."""
    levels = list(schema.levels)
    for i, own in sizes.items():
        levels[i] = tuple(compress(levels[i] or (), own >= least_level(rows)))
    return replace(schema, levels=tuple(levels))


def with_empty_columns(schema: Schema, is_empty: np.ndarray) -> Schema:
    """A column that has only gaps is one of no levels, so that later rows may hold anything."""
    kinds, levels = list(schema.kinds), list(schema.levels)
    for i in is_empty.nonzero()[0]:
        if kinds[i] == NUMBER:
            kinds[i], levels[i] = CATEGORY, ()
    if not is_empty.any():
        return schema
    periods = {i: own for i, own in schema.periods.items() if kinds[i] != CATEGORY}
    return replace(schema, kinds=tuple(kinds), levels=tuple(levels), periods=periods)


def with_unused(
    schema: Schema, sizes: dict[int, np.ndarray], rows: float, tallies: Tallies
) -> Schema:
    """Marks the columns in which pooling took most of what differs from the commonest level."""
    unused = {}
    for i, own in sizes.items():
        kept, pooled = own[:-1], own[-1]
        distinct = max(len(tally.values) for tally in tallies[i]) - len(kept)
        is_lost = pooled > max(kept.sum() - kept.max(initial=0), _LOST_SHARE * rows)
        if is_lost and distinct >= (FEW_TEXTS if len(kept) else 2):
            unused[i] = _form_of(tallies[i], set(schema.levels[i] or ()))
    return replace(schema, unused=unused) if unused else schema


def _form_of(tallies: Sequence[Tally], levels: set[Any]) -> str:
    """The commonest shape of the rare labels. Letters show only where many labels have them."""
    rare = {v for tally in tallies for v in tally.values[: _SHAPED_LABELS + len(levels)]} - levels
    shapes = sorted(shape_of(str(value).strip()[:_LONGEST_FORM]) for value in rare)
    [(shape, count)] = Counter(shapes).most_common(1)
    if count >= FEW_TEXTS:
        return shape
    return Counter(map(without_letters, shapes)).most_common(1)[0][0]
