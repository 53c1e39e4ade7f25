"""Finds changes in the share of missing values, and levels that only one sample has.

These have tests of their own, so they are reported even if the table as a whole did not change.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ...data.schema import Schema
from .features import deviance
from .pooled import PooledRows
from .shifts import design_effect

_LEVEL = 0.01  # A table has this chance of a false alarm for missing values, and again for levels.


class Absences(NamedTuple):
    """What is absent from one column. The mappings go from a level's code to its share."""

    missing_shares: np.ndarray  # (2,)
    missing_changed: bool
    new: dict[int, float]  # The commonest level comes first, here and in `vanished`.
    vanished: dict[int, float]


class _LevelChances(NamedTuple):
    """Each level's share of each sample, and the log chance that all its rows would fall there."""

    shares: np.ndarray  # (2, levels)
    log_chances: np.ndarray  # (2, levels)

    def only_in(self, sample: int, log_level: float) -> dict[int, float]:
        """Returns the shares of the levels that the other sample lacks, beyond chance."""
        shares = self.shares[sample]
        is_lacked = self.shares[1 - sample] == 0
        codes = np.flatnonzero(is_lacked & (self.log_chances[sample] < log_level))
        codes = codes[np.argsort(-shares[codes], kind="stable")]
        return dict(zip(codes.tolist(), shares[codes].tolist(), strict=True))


def find_absences(schema: Schema, pooled: PooledRows) -> list[Absences]:
    """Returns the absences of each column. Both tests have Bonferroni's correction."""
    missing_shares, statistics = np.zeros((len(schema), 2)), np.zeros(len(schema))
    chances: dict[int, _LevelChances] = {}
    for i, levels in enumerate(schema.levels):
        values = pooled.column(i)
        is_missing = np.isnan(values)
        if is_missing.any():
            flag = is_missing.astype(float)
            missing_shares[i] = pooled.means(flag).clip(0, 1)
            [statistic] = deviance(missing_shares[i, :, None], pooled.sizes)
            statistics[i] = statistic / design_effect(flag, pooled)
        if levels is not None:
            codes = np.where(is_missing, len(levels), values).astype(np.intp)
            chances[i] = _level_chances(codes, len(levels), pooled)

    critical_value = chdtri(1, _LEVEL / max(int(missing_shares.any(1).sum()), 1))
    # A level that is too rare ever to be significant does not count as a test (Tarone's rule).
    tests = sum(np.count_nonzero(c.log_chances < math.log(_LEVEL)) for c in chances.values())
    log_level = math.log(_LEVEL / max(tests, 1))
    return [
        Absences(
            missing_shares[i],
            bool(statistics[i] > critical_value),
            new=chances[i].only_in(0, log_level) if i in chances else {},
            vanished=chances[i].only_in(1, log_level) if i in chances else {},
        )
        for i in range(len(schema))
    ]


def _level_chances(codes: np.ndarray, levels: int, pooled: PooledRows) -> _LevelChances:
    """Returns the chances of one column, in which the code `levels` marks a missing value.

    The chance is p^k, where k is the level's number of independent draws and p is the sample's
    share of all draws. Of the ways to count draws, the least significant is taken. A level that too
    few people hold gets a chance of 1, so that it is never named.
    """
    weights, bins = np.abs(pooled.weights), levels + 1
    shares = np.array([np.bincount(codes[side], weights[side], bins) for side in pooled.sides])
    draws = pooled.sizes @ shares
    sample_sizes = [pooled.sizes]
    if not pooled.samples[0].counts:
        # Unequal weights give a level no more rows, and a sample no fewer chances to see it.
        draws = np.minimum(draws, np.bincount(codes, minlength=bins))
        sample_sizes.append(np.array([sample.rows for sample in pooled.samples]))
    if pooled.cluster_ids is not None:
        # The rows of a cluster that share a level are one draw. Their mean code is that level.
        parts = pooled.clusters.crossed(codes)
        part_codes = (parts.sums(codes) / parts.sums(np.ones(len(codes)))).astype(np.intp)
        draws = np.minimum(draws, np.bincount(part_codes, minlength=bins))
        sample_sizes.append(np.array([len(np.unique(pooled.cluster_ids[s])) for s in pooled.sides]))
    chance = np.max([sizes / sizes.sum() for sizes in sample_sizes], axis=0)
    can_be_named = pooled.people.at(codes, bins).are_enough()
    log_chances = np.log(chance)[:, None] * draws * can_be_named
    return _LevelChances(shares[:, :levels], log_chances[:, :levels])
