"""Counts a sample's encoded rows in one pass, and decides whether its row weights are counts."""

import math
from typing import NamedTuple

import numpy as np

from .clusters import mixed, row_keys
from .samples import Shard, Totals
from .schema import Schema
from .tables import SAMPLE_LABELS
from .weights import are_whole

# These decide whether one sample is a table of a population by cell, and the other a survey of it.
_FEWEST_CELLS = 4  # Fewer cells may be listed equally often by chance.
_FEWEST_RESPONDENTS = 20  # Fewer rows may all lie in a few rows of another sample by chance.
_PROBES = 4  # This many values show at once that most samples lie in no table's cells.
_COVERED = 0.8  # At least this share of the survey's rows lie in the table's cells.
# A table's grid has at most this many places for each cell, or the survey at least this many rows.
_FILLED = 4
_REPEATS = 1.1  # The survey has more than this many rows in its average cell.


class Census(NamedTuple):
    """A summary of some encoded rows. The censuses of a sample's parts can be merged."""

    length: int  # This counts the rows of weight zero too.
    totals: Totals
    # For each categorical column, these are the rows of each level. The pooled levels come last.
    level_rows: dict[int, np.ndarray]
    level_weights: dict[int, np.ndarray]  # These are the levels' sums of absolute weights.
    # This hash of the rows ignores their order. It is None unless they have whole-number weights.
    key: int | None

    @classmethod
    def of(cls, schema: Schema, rows: Shard, used: Shard) -> "Census":
        """Returns the census of `rows`. `used` is the same rows without those of weight zero."""
        level_rows = level_weights = _level_sums(schema, rows.columns, None)
        if rows.weights is not None:
            level_weights = _level_sums(schema, rows.columns, np.abs(rows.weights))
        key = int(mixed(row_keys(rows.columns)).sum()) if are_whole(rows.weights) else None
        return cls(len(rows), Totals.of(used), level_rows, level_weights, key)

    def merged(self, later: "Census") -> "Census":
        return Census(
            self.length + later.length,
            self.totals.merged(later.totals),
            {i: rows + later.level_rows[i] for i, rows in self.level_rows.items()},
            {i: sums + later.level_weights[i] for i, sums in self.level_weights.items()},
            None if self.key is None or later.key is None else (self.key + later.key) % 2**64,
        )


def _level_sums(
    schema: Schema, columns: np.ndarray, weights: np.ndarray | None
) -> dict[int, np.ndarray]:
    """Sums the weights of each categorical column by level, leaving out missing values."""
    sums = {}
    for i, levels in enumerate(schema.levels):
        if levels is not None:
            missing_code = len(levels) + 1
            codes = np.fmin(columns[i], missing_code).astype(np.intp)
            sums[i] = np.bincount(codes, weights, missing_code + 1)[:-1]
    return sums


def _times_listed(table: Shard, sample: Shard) -> int:
    """Returns how often a weighted `table` lists each cell, or 0 if it is no table for `sample`.

    A table lists all its cells equally often, whereas some of a sample's rows recur more than
    others. Most of the rows of `sample` must lie in those cells.
    """
    if table.weights is None or not len(table) or not len(sample):
        return 0
    probes = sample.columns[0, :: len(sample) // _PROBES + 1]
    if not any(math.isnan(probe) or probe in table.columns[0] for probe in probes.tolist()):
        return 0
    cells, times = np.unique(row_keys(table.columns), return_counts=True)
    if np.ptp(times) or len(cells) < (_FEWEST_CELLS if times[0] > 1 else 2):
        return 0
    # Rows that were drawn from a survey lie among its rows too, but a survey's rows fill no grid.
    column_steps = (np.diff(np.unique(column[~np.isnan(column)])) for column in table.columns)
    log_grid_size = sum(np.log1p(steps.sum() / steps.min()) for steps in column_steps if len(steps))
    are_cells = log_grid_size <= np.log(_FILLED * len(cells)) or len(sample) >= _FILLED * len(table)
    is_covered = np.isin(row_keys(sample.columns), cells).mean() >= _COVERED
    return int(times[0]) if are_cells and is_covered else 0


def judge_counts(censuses: list[Census], pilots: list[Shard]) -> tuple[bool, list[float]]:
    """Returns whether the row weights are counts, and a factor for each sample's weights.

    They are counts if both samples list the same rows with whole-number weights, or if one is a
    table of a population and the other a survey of it. The factor then turns the survey's sampling
    weights into counts. `pilots` are each sample's rows that are in memory.
    """
    x, y = censuses
    factors = [1.0, 1.0]
    if x.key is not None and (x.key, x.length) == (y.key, y.length):
        return True, factors
    for side, label in enumerate(SAMPLE_LABELS):
        table, sample = pilots[side], pilots[1 - side]
        if len(table) < censuses[side].totals.rows:
            continue  # Only a table that is wholly in memory can be recognised.
        times = _times_listed(table, sample)
        if not times:
            continue
        if len(sample) <= _REPEATS * times * len(np.unique(row_keys(sample.columns))):
            # Both list the same rows, but for some cells that one of them leaves out.
            if times == 1 and x.key is not None and y.key is not None:
                return True, factors
            continue
        if len(sample) < _FEWEST_RESPONDENTS:
            continue
        if times > 1 or censuses[side].key is None or table.cluster_ids is not None:
            raise ValueError(
                f"the {label} looks like a table of a population by cell, but it could be a small "
                f"sample. If it is a table, give {label}_weights as numbers of people, and pass "
                "counts=True; if each row is one respondent, pass counts=False"
            )
        # The sample's own weights have no scale. As counts, they add up to its effective rows.
        totals = censuses[1 - side].totals
        factors[1 - side] = totals.weight / totals.square_weight
        return True, factors
    return False, factors
