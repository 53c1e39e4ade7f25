"""Finds the schema of two tables: each column's kind and levels, and what cannot be used."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from .judging import FEW_TEXTS, Verdict, judge
from .kinds import CATEGORY, DURATION, NUMBER, kind_of_array, kind_of_type
from .schema import Schema, aligned_tables
from .spellings import Notation, shape_of, without_letters
from .tables import Coded, Column, Table
from .tallies import Tally, common_levels, fewest_level_rows

_LOST_SHARE = 0.05  # A column still counts as used if its rare labels hold a smaller share of rows.
_SHAPED_LABELS = 1000  # This many of a column's rare labels tell their form.
_LONGEST_FORM = 40  # A form is cut to this many characters.

Tallies = dict[int, tuple[Tally, ...]]  # This maps a column's index to its tally in each sample.


def _kind_by_type(column: Column) -> str | None:
    return None if isinstance(column, Coded) else kind_of_array(column)


def _is_single(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.float32


def untyped_columns(x: Table, y: Table) -> list[int]:
    """Returns the indices of the columns whose kind cannot be told from their types alone."""
    if x.is_matrix and y.is_matrix:
        return []
    kinds = zip(map(_kind_by_type, x.columns), map(_kind_by_type, y.columns), strict=True)
    return [i for i, (first, second) in enumerate(kinds) if first is None or first != second]


def tallies_of(tables: Sequence[Table], wanted: list[int]) -> Tallies:
    return {i: tuple(Tally.of(table.columns[i]) for table in tables) for i in wanted}


def common_schema(numerator: Table, denominator: Table, allows_gaps: bool = True) -> Schema:
    """Returns the schema of two tables in memory, with a level for every label."""
    x, y = aligned_tables(numerator, denominator)
    return schema_of(x, y, tallies_of((x, y), untyped_columns(x, y)), None, allows_gaps)


def schema_of(
    x: Table, y: Table, tallies: Tallies, least_rows: int | None, allows_gaps: bool
) -> Schema:
    """Returns the schema, from the tables' names and types and the `untyped_columns`' tallies.

    A label becomes a level if it has `least_rows` rows. If that is None, every label must.
    """
    names, count = x.names or y.names, len(x.columns)
    kinds = [NUMBER] * count if x.is_matrix else [_kind_by_type(c) or NUMBER for c in x.columns]
    levels: list[tuple[Any, ...] | None] = [None] * count
    # Only a fit at a given bandwidth allows no missing values, and it takes every value as it is.
    notations = _float32_notations(x, y) if allows_gaps else {}
    remarks: dict[int, str] = {}
    periods: dict[int, float] = {}
    for i, pair in tallies.items():
        title = f"column {names[i] if names else i!r}"
        verdict = judge(pair)
        kind, notation, remark = _as_read(verdict, title, [x.label, y.label], pair)
        kinds[i] = kind or kinds[i]
        if kind == CATEGORY and least_rows is None and any(tally.cut_rows for tally in pair):
            raise ValueError(
                f"{title} has more than {max(len(t.values) for t in pair):,} categories, the limit "
                "on Dask with a given bandwidth or start. Leave it out, or leave both automatic"
            )
        if kind == CATEGORY:
            levels[i] = common_levels(pair, least_rows or 1)
        if notation != Notation():
            notations[i] = notation
        if remark:
            remarks[i] = remark
        if kind == DURATION and verdict.is_time_of_day:
            periods[i] = 1.0  # Durations are counted in days.
    return Schema(names, tuple(kinds), tuple(levels), allows_gaps, notations, {}, remarks, periods)


def _float32_notations(x: Table, y: Table) -> dict[int, Notation]:
    """Returns notations that round to float32 the columns that have that type in one table only."""
    if x.is_matrix and y.is_matrix and x.columns.dtype == y.columns.dtype:
        return {}
    pairs = zip(map(_is_single, x.columns), map(_is_single, y.columns), strict=True)
    return {i: Notation(is_single=True) for i, (a, b) in enumerate(pairs) if a != b}


def _as_read(
    verdict: Verdict, title: str, labels: Sequence[str], tallies: Sequence[Tally]
) -> tuple[str | None, Notation, str]:
    """Returns the column's kind, its notation and a remark for the user.

    Text that cannot be read as its kind stays labels, unless that is clearly a mistake.
    """
    kind, settled, strays = verdict.kind, verdict.settled, verdict.strays
    if not (strays or settled.doubt):
        return kind, settled.notation, settled.remark
    if strays and all(kind_of_type(type(value)) != CATEGORY for _, value in strays):
        kinds = (sorted(set(map(kind_of_type, map(type, tally.values)))) for tally in tallies)
        held = [f"{' and '.join(k)}s in the {s}" for s, k in zip(labels, kinds, strict=True)]
        raise TypeError(f"{title} holds {', but '.join(held)}")
    if verdict.is_short:
        return CATEGORY, Notation(), ""
    fault = settled.doubt
    if not fault:
        side, word = min(strays, key=lambda stray: str(stray[1]))
        title, fault = f"{labels[side]} {title}", f"mixes {kind}s with text, such as {word!r}"
    if verdict.is_certain:
        raise ValueError(f"{title} {fault}. Mend those cells, or make the column categorical")
    return CATEGORY, Notation(), f"is read as labels, since it {fault}"


def with_common_levels(schema: Schema, sizes: dict[int, np.ndarray], rows: float) -> Schema:
    """Returns the schema without the levels whose `sizes` are too small a part of the `rows`."""
    levels = list(schema.levels)
    for i, level_sizes in sizes.items():
        levels[i] = tuple(compress(levels[i] or (), level_sizes >= fewest_level_rows(rows)))
    return replace(schema, levels=tuple(levels))


def with_empty_columns(schema: Schema, is_empty: np.ndarray) -> Schema:
    """Returns the schema with each wholly missing column of numbers as a category of no levels.

    Later rows may then hold anything in that column.
    """
    if not is_empty.any():
        return schema
    kinds, levels = list(schema.kinds), list(schema.levels)
    for i in is_empty.nonzero()[0]:
        if kinds[i] == NUMBER:
            kinds[i], levels[i] = CATEGORY, ()
    periods = {i: period for i, period in schema.periods.items() if kinds[i] != CATEGORY}
    return replace(schema, kinds=tuple(kinds), levels=tuple(levels), periods=periods)


def with_unused(
    schema: Schema, sizes: dict[int, np.ndarray], rows: float, tallies: Tallies
) -> Schema:
    """Returns the schema with the columns marked that pooling has left of little use.

    In those, the pooled labels hold more rows than all the levels but the commonest.
    """
    unused = {}
    for i, level_sizes in sizes.items():
        kept, pooled = level_sizes[:-1], level_sizes[-1]
        pooled_labels = max(len(tally.values) for tally in tallies[i]) - len(kept)
        is_lost = pooled > max(kept.sum() - kept.max(initial=0), _LOST_SHARE * rows)
        if is_lost and pooled_labels >= (FEW_TEXTS if len(kept) else 2):
            unused[i] = _form_of(tallies[i], set(schema.levels[i] or ()))
    return replace(schema, unused=unused) if unused else schema


def _form_of(tallies: Sequence[Tally], levels: set[Any]) -> str:
    """Returns the commonest shape of the rare labels, with letters only if many share them."""
    rare = {v for tally in tallies for v in tally.values[: _SHAPED_LABELS + len(levels)]} - levels
    shapes = sorted(shape_of(str(value).strip()[:_LONGEST_FORM]) for value in rare)
    [(shape, count)] = Counter(shapes).most_common(1)
    if count >= FEW_TEXTS:
        return shape
    return Counter(map(without_letters, shapes)).most_common(1)[0][0]
