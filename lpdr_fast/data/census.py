"""What one pass learns of a sample's encoded rows. The censuses of its parts can be merged."""

from typing import NamedTuple

import numpy as np

from .clusters import mixed, row_keys
from .samples import Shard, Totals
from .schema import Schema
from .weights import are_whole

_FEWEST_CELLS = 4  # fewer may be equally common by chance
_FEWEST_RESPONDENTS = 20  # fewer may lie in a few rows of another sample by chance
_PROBES = 4  # values that show at once that most samples lie in no such cells
_COVERED = 0.8  # of a sample's rows, that lie in the cells of a table of its population
_FILLED = 4  # places in a grid, or rows of a sample, for each cell of such a table
_REPEATS = 1.1  # rows to each cell, in a sample of a population that a table describes


class Census(NamedTuple):
    length: int  # with the rows of weight zero
    totals: Totals
    level_rows: dict[int, np.ndarray]  # for each categorical column, by code; the pooled ones last
    level_sizes: dict[int, np.ndarray]  # the same, with the weights' sizes
    key: int | None  # of all rows in any order, if all their weights are whole numbers

    @classmethod
    def of(cls, schema: Schema, rows: Shard, used: Shard) -> "Census":
        """`used` is `rows` without those of weight zero."""
        plain, weights = _level_sizes(schema, rows.columns, None), rows.weights
        sizes = plain if weights is None else _level_sizes(schema, rows.columns, np.abs(weights))
        key = int(mixed(row_keys(rows.columns)).sum()) if are_whole(weights) else None
        return cls(len(rows), Totals.of(used), plain, sizes, key)

    def merged(self, later: "Census") -> "Census":
        return Census(
            self.length + later.length,
            self.totals.merged(later.totals),
            {i: rows + later.level_rows[i] for i, rows in self.level_rows.items()},
            {i: sizes + later.level_sizes[i] for i, sizes in self.level_sizes.items()},
            None if self.key is None or later.key is None else (self.key + later.key) % 2**64,
        )


def _level_sizes(
    schema: Schema, columns: np.ndarray, sizes: np.ndarray | None
) -> dict[int, np.ndarray]:
    return {
        i: np.bincount(np.fmin(columns[i], len(own) + 1).astype(np.intp), sizes, len(own) + 2)[:-1]
        for i, own in enumerate(schema.levels)
        if own is not None
    }


def listings(table: Shard, sample: Shard) -> int:
    """How often a weighted `table` lists each of its cells, if `sample` lies in those; or else 0.

    Were it a sample of rows that recur, some would recur more often than others.
    """
    if table.weights is None or not len(table) or not len(sample):
        return 0
    probes = sample.columns[0, :: len(sample) // _PROBES + 1]
    if not any(probe != probe or probe in table.columns[0] for probe in probes.tolist()):
        return 0
    cells, times = np.unique(row_keys(table.columns), return_counts=True)
    if np.ptp(times) or len(cells) < (_FEWEST_CELLS if times[0] > 1 else 2):
        return 0
    # Rows that were drawn from a survey lie among its rows too, but those fill no grid.
    steps = (np.diff(np.unique(column[~np.isnan(column)])) for column in table.columns)
    room = sum(np.log1p(own.sum() / own.min()) for own in steps if len(own))
    are_cells = room <= np.log(_FILLED * len(cells)) or len(sample) >= _FILLED * len(table)
    is_covered = np.isin(row_keys(sample.columns), cells).mean() >= _COVERED
    return int(times[0]) * bool(are_cells and is_covered)


def judge_counts(found: list[Census], pilots: list[Shard]) -> tuple[bool, list[float]]:
    """Whether the row weights are counts, and a factor that puts each sample's on that scale."""
    (x, y), factors = found, [1.0, 1.0]
    if x.key is not None and (x.key, x.length) == (y.key, y.length):
        return True, factors
    for side, label in enumerate(("numerator", "denominator")):
        table, sample, other = pilots[side], pilots[1 - side], found[1 - side]
        if len(table) < found[side].totals.rows or not (times := listings(table, sample)):
            continue
        if len(sample) <= _REPEATS * times * len(np.unique(row_keys(sample.columns))):
            # Both list the same rows, but for some cells that one of them leaves out.
            if times == 1 and x.key is not None and y.key is not None:
                return True, factors
            continue
        if len(sample) < _FEWEST_RESPONDENTS:
            continue
        if times > 1 or found[side].key is None or table.cluster_ids is not None:
            raise ValueError(
                f"the {label} looks like a table of a population by cell, but it could be a small "
                f"sample. If it is a table, give {label}_weights as numbers of people, and pass "
                "counts=True; if each row is one respondent, pass counts=False"
            )
        # The sample's own weights have no scale. As counts, they add up to its effective rows.
        factors[1 - side] = other.totals.weight / other.totals.square
        return True, factors
    return False, factors
