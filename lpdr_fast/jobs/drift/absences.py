"""Gaps that grew or shrank, and levels that one sample lacks, beyond what chance explains."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ...data.schema import Schema
from .contrast import design_effect
from .features import PooledRows, deviance

_FALSE_ALARMS = 0.01  # in a whole table: once for its gaps, and once for its levels


class Absences(NamedTuple):
    """Of one column. Levels are given by their codes, with their shares, the commonest first."""

    gaps: np.ndarray  # each sample's share
    gaps_changed: bool
    new: dict[int, float]
    vanished: dict[int, float]


def find_absences(schema: Schema, pooled: PooledRows) -> list[Absences]:
    gaps, evidence = np.zeros((len(schema), 2)), np.zeros(len(schema))
    lone, testable = {}, 0
    for i, levels in enumerate(schema.levels):
        values = pooled.column(i)
        if (is_gap := np.isnan(values)).any():
            gaps[i] = pooled.means(is_gap * 1.0).clip(0, 1)
            effect = design_effect(is_gap * 1.0, pooled)
            evidence[i] = deviance(gaps[i, :, None], pooled.sizes)[0] / effect
        if levels is not None:
            codes = np.where(is_gap, len(levels), values).astype(np.intp)
            shares, chances = (part[:, :-1] for part in _lone_chances(codes, len(levels), pooled))
            # A level too rare ever to be named uses up none of the allowance (Tarone's rule).
            testable += int(np.count_nonzero(chances < math.log(_FALSE_ALARMS)))
            lone[i] = shares, np.where(shares[::-1] == 0, chances, 0)
    limit = chdtri(1, _FALSE_ALARMS / max(int(gaps.any(1).sum()), 1))
    found = [Absences(own, bool(e > limit), {}, {}) for own, e in zip(gaps, evidence, strict=True)]
    for i, both in lone.items():
        for named, shares, chances in zip((found[i].new, found[i].vanished), *both, strict=True):
            codes = np.flatnonzero(chances < math.log(_FALSE_ALARMS / max(testable, 1)))
            codes = codes[np.argsort(-shares[codes], kind="stable")]
            named.update(zip(codes.tolist(), shares[codes].tolist(), strict=True))
    return found


def _lone_chances(
    codes: np.ndarray, last: int, pooled: PooledRows
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's shares, and the log chance that all its rows would fall in either sample.

    That is taken as 0 for a level that too few people hold.
    """
    sizes = np.abs(pooled.weights)
    shares = np.array([np.bincount(codes[side], sizes[side], last + 1) for side in pooled.sides])
    draws, odds = pooled.sizes @ shares, [pooled.sizes]
    if not pooled.samples[0].counts:
        # Unequal weights make neither more rows of a level, nor fewer chances to see it.
        draws = np.minimum(draws, np.bincount(codes, minlength=last + 1))
        odds.append(np.array([sample.rows for sample in pooled.samples]))
    if pooled.cluster_ids is not None:
        parts = pooled.clusters.crossed(codes)
        holders = (parts.sums(codes) / parts.sums(np.ones(len(codes)))).astype(np.intp)
        draws = np.minimum(draws, np.bincount(holders, minlength=last + 1))
        odds.append(np.array([len(np.unique(pooled.cluster_ids[side])) for side in pooled.sides]))
    chance = np.max([own / own.sum() for own in odds], axis=0)
    can_be_named = pooled.people.at(codes, last + 1).are_enough()
    return shares, np.log(chance)[:, None] * draws * can_be_named
