"""Reads published margins, and finds each row of a sample among their levels."""

import math
import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .kinds import NUMBER, BadValuesError
from .labels import label_key, level_codes
from .schema import Schema
from .tables import Table, as_coded, is_gap, read_table

_ROUNDED_SHARES = 0.011  # Rounded shares or percentages may miss their total by this fraction.
_ROUNDED_COUNTS = 0.002  # Two margins' totals may differ by this fraction.
_FEWEST_COUNTED = 2  # A margin with a smaller total holds shares.
_NAMED = 3  # An error names this many of the cells that lack a total.
_SEARCHED_ROWS = 10_000  # Those cells are taken from this many rows.


class Margin(NamedTuple):
    """A target for weighting: the shares of some levels or, with no `levels`, a column's mean."""

    title: str
    levels: list[str] | None
    targets: np.ndarray
    rows: np.ndarray  # This holds each row's index among the levels, or its value for a mean.
    total: float = math.nan  # This is the sum of the levels' totals, as they were given.


def read_margins(
    margins: Any, sample: Any, is_used: Any, tolerance: float
) -> tuple[list[Margin], float | None]:
    """Returns the margins, and the population's size if they tell it.

    Only the rows that `is_used` marks need a total for their level.
    """
    if not hasattr(margins, "items") or not len(margins):
        raise TypeError(
            "margins must map each column to its totals, as in {'sex': {'F': 510, 'M': 490}}, or "
            f"to its mean; got {margins!r}"
        )
    result = []
    for key, totals in margins.items():
        names = key if isinstance(key, tuple) else (key,)
        title = " x ".join(map(str, names))
        table = _named_columns(sample, names, "margins")
        if isinstance(totals, numbers.Real):
            result.append(_mean(title, totals, table))
        else:
            result.append(_shares(title, totals, table, is_used))
    return result, _population(
        [margin for margin in result if margin.levels is not None], tolerance
    )


def _named_columns(sample: Any, names: tuple[Hashable, ...], argument: str) -> Table:
    table = read_table(sample, "sample", wanted=names)
    known = list(table.names or range(len(table.columns)))
    if lacking := [name for name in names if name not in known]:
        raise ValueError(f"{argument} names {lacking}, but the sample's columns are {known}")
    return Table("sample", names, [table.columns[known.index(name)] for name in names])


def values_of(sample: Any, given: Any, argument: str) -> Any:
    """Returns the sample's columns that `given` names, or else `given` itself.

    A list with one text for each row holds values, not names. Errors name the `argument`.
    """
    if isinstance(given, str):
        return _named_columns(sample, (given,), argument)
    is_texts = isinstance(given, list | tuple) and all(isinstance(item, str) for item in given)
    if is_texts and len(given) != row_count(sample, given[:1]):
        return _named_columns(sample, tuple(given), argument)
    return given


def row_count(sample: Any, names: Any) -> int:
    """Returns the sample's length, reading only the columns with those `names` if it has them."""
    return read_table(sample, "sample", wanted=names).rows


def _mean(title: str, mean: Any, table: Table) -> Margin:
    if len(table.columns) > 1 or not math.isfinite(mean):
        raise ValueError(f"margin {title!r} must be a table of totals, or one column's finite mean")
    try:
        [values] = Schema(None, (NUMBER,), (None,)).encode(table)
    except (BadValuesError, TypeError) as error:
        raise ValueError(f"margin {title!r} is a mean, but {error}") from None
    return Margin(title, None, np.array([float(mean)]), values)


def _cells(title: str, totals: Any, depth: int) -> list[tuple[tuple, Any]]:
    """Returns each cell's `depth` levels with its total.

    `totals` is a mapping by level or by tuple of levels, nested mappings, or a frame.
    """
    if hasattr(totals, "iterrows"):
        totals = dict(totals.iterrows())
    if not hasattr(totals, "items"):
        raise TypeError(f"margin {title!r} must map levels to totals, or be a mean; got {totals!r}")
    cells = []
    for level, total in totals.items():
        levels = level if isinstance(level, tuple) else (level,)
        if len(levels) == depth:
            cells.append((levels, total))
        elif len(levels) < depth and hasattr(total, "items"):
            inner = _cells(title, total, depth - len(levels))
            cells += [((*levels, *rest), inner_total) for rest, inner_total in inner]
        else:
            raise ValueError(
                f"margin {title!r} has the cell {level!r}, which needs a level for each column"
            )
    return cells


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
    codes = _joint_codes([levels for levels, _ in cells], table)
    cell_codes, row_codes = np.split(codes, [len(cells)])
    cell_of_code = np.full(codes.max() + 1, -1)
    cell_of_code[cell_codes] = np.arange(len(cells))
    [repeated] = (cell_of_code[cell_codes] != np.arange(len(cells))).nonzero()
    if len(repeated):
        raise ValueError(f"margin {title!r} has two totals for {_written(cells[repeated[0]][0])!r}")
    row_cells = cell_of_code[row_codes]
    [strays] = ((row_cells < 0) & is_used).nonzero()
    if len(strays):
        _refuse_strays(title, table.take(strays))
    labels = [_written(levels) for levels, _ in cells]
    return Margin(title, labels, sizes / sizes.sum(), row_cells.clip(0), float(sizes.sum()))


def _joint_codes(cells: list[tuple], table: Table) -> np.ndarray:
    """Returns a code for each cell and then each row, which is equal where all the levels are."""
    codes = np.zeros(len(cells) + table.rows, np.int64)
    for i, column in enumerate(table.columns):
        known = {_key(cell[i]): cell[i] for cell in cells if not is_gap(cell[i])}
        missing_code = len(known) + 1  # The code before it is for the rows' other labels.
        by_key = {key: code for code, key in enumerate(known)} | {None: missing_code}
        of_cells = [by_key[_key(cell[i])] for cell in cells]
        of_rows = level_codes(as_coded(column), list(known.values()))
        of_both = np.append(of_cells, np.nan_to_num(of_rows, nan=missing_code))
        codes = codes * (missing_code + 1) + of_both.astype(np.int64)
        if i:  # Renumbering keeps the codes small, however many columns are crossed.
            codes = np.unique(codes, return_inverse=True)[1]
    return codes


def _refuse_strays(title: str, strays: Table) -> None:
    some = strays.take(slice(_SEARCHED_ROWS))
    cells = zip(*(some.values(i).tolist() for i in range(len(some.columns))), strict=True)
    named = ", ".join(map(repr, [*dict.fromkeys(map(_written, cells))][:_NAMED]))
    raise ValueError(
        f"margin {title!r} has no total for {named}, where {strays.rows:,} of the sample's rows "
        "lie. Give it a total, which may be 0; that of the gaps goes under None"
    )


def _population(margins: list[Margin], tolerance: float) -> float | None:
    """Returns the total of the margins that hold counts, or None if all hold shares or percentages.

    All counts must be of one population.
    """
    slack = max(_ROUNDED_SHARES, tolerance)
    counts = []
    for margin in margins:
        if margin.total < _FEWEST_COUNTED and abs(margin.total - 1) > slack:
            raise ValueError(
                f"the shares of margin {margin.title!r} add up to {margin.total:.4g}, not 1"
            )
        if margin.total >= _FEWEST_COUNTED and abs(margin.total / 100 - 1) > slack:
            counts.append(margin)
    if not counts:
        return None
    # In so small a population, a total near 100 may be a count too.
    if any(margin.total < 200 for margin in counts):
        counts = [margin for margin in margins if margin.total >= _FEWEST_COUNTED]
    least = min(counts, key=lambda margin: margin.total)
    most = max(counts, key=lambda margin: margin.total)
    if most.total - least.total > max(_ROUNDED_COUNTS, tolerance) * most.total:
        raise ValueError(
            f"the margins' totals disagree: {least.title!r} adds up to {least.total:,.10g} and "
            f"{most.title!r} to {most.total:,.10g}. Give totals of one population, or shares"
        )
    return counts[0].total
