"""Turns margins into constraints for entropy balancing, and names those that cannot be met."""

from dataclasses import dataclass

import numpy as np

from ...data.margins import Margin
from ...data.samples import Shard
from ...inference.weights.entropy import (
    Calibration,
    Constraints,
    calibrate,
    conflicting_names,
    is_out_of_range,
)
from ...phrases import quoted


@dataclass(frozen=True, eq=False)
class Raking:
    """A sample with its margins, which can be solved for weights under any cap."""

    margins: list[Margin]
    rows: Shard
    tolerance: float
    owners: np.ndarray  # This holds the margin of each entry. An entry is a level or a mean.
    constraints: Constraints

    @classmethod
    def of(cls, margins: list[Margin], rows: Shard, tolerance: float) -> "Raking":
        owners = np.arange(len(margins)).repeat([len(margin.targets) for margin in margins])
        is_used = rows.row_weights > 0
        offsets, memberships, is_wanted = {}, [], []
        for i, margin in enumerate(margins):
            first = int(owners.searchsorted(i))
            if margin.levels is None:
                is_wanted.append(False)
                centred = _offsets(margin, is_used, tolerance)
                if centred[is_used].any():
                    offsets[first] = centred
            else:
                memberships.append([first + margin.rows, np.arange(len(rows))])
                is_wanted += _has_rows(margin, is_used, tolerance).tolist()
        targets = np.concatenate([margin.targets for margin in margins])
        constraints = Constraints.of(offsets, memberships, targets, np.array(is_wanted), is_used)
        return cls(margins, rows, tolerance, owners, constraints)

    def solve(self, cap: float | None) -> Calibration:
        """Returns the raked weights, or raises a ValueError that names the margins at fault."""
        rows, constraints = self.rows, self.constraints
        result = calibrate(constraints, np.ones(len(rows)), rows.row_weights, cap, self.tolerance)
        if result.violations.any():
            titles = [margin.title for margin in self.margins]
            names = conflicting_names(titles, self.owners[constraints.entries], result.violations)
            under = "" if cap is None else f" under the cap of {cap:.4g}"
            raise ValueError(
                f"no weights{under} can meet the margins {names} with the others: they disagree, "
                "or they need a mixture of levels that the sample lacks. Merge levels, or allow a "
                f"{'greater tolerance' if self.tolerance else 'tolerance'}"
            )
        return result


def _has_rows(margin: Margin, is_used: np.ndarray, tolerance: float) -> np.ndarray:
    """Returns which levels have rows. Refuses an empty one whose share is over the tolerance."""
    has_rows = np.bincount(margin.rows[is_used], minlength=len(margin.targets)) > 0
    lacking = np.flatnonzero(~has_rows & (margin.targets > tolerance))
    if len(lacking):
        levels = quoted([(margin.levels or [])[i] for i in lacking], 3)
        raise ValueError(
            f"the sample has no rows of {levels} in "
            f"margin {margin.title!r}, where {100 * margin.targets[lacking].sum():.2g}% of the "
            "population lies. Merge such a level with another, or allow a tolerance above its share"
        )
    return has_rows


def _offsets(margin: Margin, is_used: np.ndarray, tolerance: float) -> np.ndarray:
    """Returns each row's value less the margin's mean, with 0 for a missing value."""
    offsets = margin.rows - margin.targets
    known = offsets[is_used & ~np.isnan(offsets)]
    if not len(known):
        raise ValueError(f"margin {margin.title!r} is a mean, but its column has only gaps")
    if not tolerance and is_out_of_range(known):
        raise ValueError(
            f"no weights can meet margin {margin.title!r}: its mean of {margin.targets[0]:g} lies "
            f"{'below' if known.min() > 0 else 'above'} all of the sample's values"
        )
    return np.nan_to_num(offsets)
