"""Puts margins to the solver, and names those that cannot be met."""

from dataclasses import dataclass

import numpy as np

from ...data.margins import Margin
from ...data.samples import Shard
from ...inference.tilting import Problem, Tilt, conflict, is_out_of_range, tilted
from ...phrases import quoted


@dataclass(frozen=True, eq=False)
class Raking:
    margins: list[Margin]
    rows: Shard
    tolerance: float
    owners: np.ndarray  # the margin of each entry: a level, or a mean
    problem: Problem

    @classmethod
    def of(cls, margins: list[Margin], rows: Shard, tolerance: float) -> "Raking":
        owners = np.arange(len(margins)).repeat([len(own.targets) for own in margins])
        is_used, offsets, flagged, is_wanted = rows.row_weights > 0, {}, [], []
        for i, margin in enumerate(margins):
            first = int(owners.searchsorted(i))
            if margin.levels is not None:
                flagged.append([first + margin.rows, np.arange(len(rows))])
                is_wanted += _has_rows(margin, is_used, tolerance).tolist()
                continue
            is_wanted.append(False)
            if (own := _offsets(margin, is_used, tolerance))[is_used].any():
                offsets[first] = own
        targets = np.concatenate([own.targets for own in margins])
        problem = Problem.of(offsets, flagged, targets, np.array(is_wanted), is_used)
        return cls(margins, rows, tolerance, owners, problem)

    def under(self, cap: float | None) -> Tilt:
        rows, problem = self.rows, self.problem
        found = tilted(problem, np.ones(len(rows)), rows.row_weights, cap, self.tolerance)
        if found.faults.any():
            titles = [own.title for own in self.margins]
            names = conflict(titles, self.owners[problem.entries], found.faults)
            under = "" if cap is None else f" under the cap of {cap:.4g}"
            raise ValueError(
                f"no weights{under} can meet the margins {names} with the others: they disagree, "
                "or they need a mixture of levels that the sample lacks. Merge levels, or allow a "
                f"{'greater ' * bool(self.tolerance)}tolerance"
            )
        return found


def _has_rows(margin: Margin, is_used: np.ndarray, tolerance: float) -> np.ndarray:
    has_rows = np.bincount(margin.rows[is_used], minlength=len(margin.targets)) > 0
    if len(lacking := (~has_rows & (margin.targets > tolerance)).nonzero()[0]):
        levels = quoted([(margin.levels or [])[i] for i in lacking], 3)
        raise ValueError(
            f"the sample has no rows of {levels} in "
            f"margin {margin.title!r}, where {100 * margin.targets[lacking].sum():.2g}% of the "
            "population lies. Merge such a level with another, or allow a tolerance above its share"
        )
    return has_rows


def _offsets(margin: Margin, is_used: np.ndarray, tolerance: float) -> np.ndarray:
    offsets = margin.rows - margin.targets
    if not len(known := offsets[is_used & ~np.isnan(offsets)]):
        raise ValueError(f"margin {margin.title!r} is a mean, but its column has only gaps")
    if not tolerance and is_out_of_range(known):
        raise ValueError(
            f"no weights can meet margin {margin.title!r}: its mean of {margin.targets[0]:g} lies "
            f"{'below' if known.min() > 0 else 'above'} all of the sample's values"
        )
    return np.nan_to_num(offsets)
