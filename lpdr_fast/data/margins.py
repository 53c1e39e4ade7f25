"""Reads published margins, and finds each row of a sample among their levels."""

import math
import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .kinds import BadValuesError
from .labels import label_key, level_codes
from .schema import Schema
from .tables import Table, as_coded, is_gap, read_table

_ROUNDED_SHARES = 0.011  # by which shares, or percentages, may miss their whole
_ROUNDED_COUNTS = 0.002  # by which two margins' totals may differ
_NAMED = 3


class Margin(NamedTuple):
    """The shares of some levels; or with no `levels`, the mean of a column."""

    title: str
    levels: list[str] | None
    targets: np.ndarray
    rows: np.ndarray  # each row's place among the levels, or its number
    total: float = math.nan  # of the levels, as they were given


def read_margins(
    margins: Any, sample: Any, is_used: Any, tolerance: float
) -> tuple[list[Margin], float | None]:
    """And the population's size, if the margins tell it. Only the rows that are used must match."""
    if not hasattr(margins, "items") or not len(margins):
        raise TypeError(
            "margins must map each column to its totals, as in {'sex': {'F': 510, 'M': 490}}, or "
            f"to its mean; got {margins!r}"
        )
    found = []
    for key, totals in margins.items():
        names = key if isinstance(key, tuple) else (key,)
        title, table = " x ".join(map(str, names)), columns_of(sample, names, "margins")
        read = _mean if isinstance(totals, numbers.Real) else _shares
        found.append(read(title, totals, table, is_used))
    return found, _population([own for own in found if own.levels is not None], tolerance)


def columns_of(sample: Any, names: tuple[Hashable, ...], asker: str) -> Table:
    table = read_table(sample, "sample", wanted=names)
    known = list(table.names or range(len(table.columns)))
    if lacking := [name for name in names if name not in known]:
        raise ValueError(f"{asker} names {lacking}, but the sample's columns are {known}")
    return Table("sample", names, [table.columns[known.index(name)] for name in names])


def values_of(sample: Any, given: Any, asker: str) -> Any:
    """What was given; or if that names a column of the sample, or several, their values."""
    if isinstance(given, str):
        return columns_of(sample, (given,), asker)
    is_texts = isinstance(given, list | tuple) and all(isinstance(own, str) for own in given)
    if is_texts and len(given) != row_count(sample, given[:1]):
        return columns_of(sample, tuple(given), asker)
    return given


def row_count(sample: Any, names: Any) -> int:
    """Only the columns with those `names` are read, if it has them."""
    return read_table(sample, "sample", wanted=names).rows


def _mean(title: str, mean: Any, table: Table, _: Any) -> Margin:
    if len(table.columns) > 1 or not math.isfinite(mean):
        raise ValueError(f"margin {title!r} must be a table of totals, or one column's finite mean")
    try:
        [values] = Schema(None, ("number",), (None,)).encode(table)
    except (BadValuesError, TypeError) as error:
        raise ValueError(f"margin {title!r} is a mean, but {error}") from None
    return Margin(title, None, np.array([float(mean)]), values)


def _cells(title: str, totals: Any, depth: int) -> list[tuple[tuple, Any]]:
    """From a mapping by level or by tuple of levels, nested mappings, or a frame of rows."""
    if hasattr(totals, "iterrows"):
        totals = dict(totals.iterrows())
    if not hasattr(totals, "items"):
        raise TypeError(f"margin {title!r} must map levels to totals, or be a mean; got {totals!r}")
    found = []
    for level, total in totals.items():
        levels = level if isinstance(level, tuple) else (level,)
        if len(levels) == depth:
            found.append((levels, total))
        elif len(levels) < depth and hasattr(total, "items"):
            inner = _cells(title, total, depth - len(levels))
            found += [((*levels, *rest), own) for rest, own in inner]
        else:
            raise ValueError(
                f"margin {title!r} has the cell {level!r}, which needs a level for each column"
            )
    return found


def _key(level: Any) -> Any:
    return None if is_gap(level) else label_key(level)


def _written(levels: Any) -> str:
    return ", ".join("gap" if is_gap(level) else str(level) for level in levels)


def _shares(title: str, totals: Any, table: Table, is_used: Any) -> Margin:
    cells = _cells(title, totals, len(table.columns))
    for levels, total in cells:
        if not (isinstance(total, numbers.Real) and 0 <= float(total) < math.inf):
            raise ValueError(
                f"margin {title!r} has {total!r} for {_written(levels)!r}; a total must be a "
                "number, at least 0"
            )
    sizes = np.array([total for _, total in cells], dtype=float)
    if not sizes.sum() > 0:
        raise ValueError(f"margin {title!r} has no positive total")
    # Cells and rows are numbered together, by one column's levels after another.
    places = np.zeros(len(cells) + table.rows, np.int64)
    for i, column in enumerate(table.columns):
        known = {_key(levels[i]): levels[i] for levels, _ in cells if not is_gap(levels[i])}
        codes = {key: code for code, key in enumerate(known)} | {None: len(known) + 1}
        rows = np.nan_to_num(level_codes(as_coded(column), list(known.values())), nan=codes[None])
        places = places * (len(known) + 2) + np.append(
            [codes[_key(own[i])] for own, _ in cells], rows
        ).astype(np.int64)
        places = np.unique(places, return_inverse=True)[1] if i else places
    own, rows = np.split(places, [len(cells)])
    lookup = np.full(places.max() + 1, -1)
    lookup[own] = np.arange(len(cells))
    if len(twice := (lookup[own] != np.arange(len(cells))).nonzero()[0]):
        raise ValueError(f"margin {title!r} has two totals for {_written(cells[twice[0]][0])!r}")
    if len(strays := ((lookup[rows] < 0) & is_used).nonzero()[0]):
        _refuse_strays(title, table.take(strays), len(strays))
    labels = [_written(levels) for levels, _ in cells]
    return Margin(title, labels, sizes / sizes.sum(), lookup[rows].clip(0), float(sizes.sum()))


def _refuse_strays(title: str, table: Table, count: int) -> None:
    some = table.take(slice(10_000))
    cells = zip(*(some.values(i).tolist() for i in range(len(some.columns))), strict=True)
    named = ", ".join(map(repr, [*dict.fromkeys(map(_written, cells))][:_NAMED]))
    raise ValueError(
        f"margin {title!r} has no total for {named}, where {count:,} of the sample's rows lie. "
        "Give it a total, which may be 0; that of the gaps goes under None"
    )


def _population(margins: list[Margin], tolerance: float) -> float | None:
    """Each margin holds shares, percentages or counts, and all counts must be of one population."""
    room, counts = max(_ROUNDED_SHARES, tolerance), []
    for own in margins:
        if own.total < 2 and abs(own.total - 1) > room:
            raise ValueError(f"the shares of margin {own.title!r} add up to {own.total:.4g}, not 1")
        if own.total >= 2 and abs(own.total / 100 - 1) > room:
            counts.append(own)
    if not counts:
        return None
    if any(own.total < 200 for own in counts):  # those near 100 are then no sure percentages
        counts = [own for own in margins if own.total >= 2]
    least, most = (pick(counts, key=lambda own: own.total) for pick in (min, max))
    if most.total - least.total > max(_ROUNDED_COUNTS, tolerance) * most.total:
        raise ValueError(
            f"the margins' totals disagree: {least.title!r} adds up to {least.total:,.10g} and "
            f"{most.title!r} to {most.total:,.10g}. Give totals of one population, or shares"
        )
    return counts[0].total
