"""Measures the batches, and judges them by the reference's own batches or by the equality test."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.fitting.local import Advance
from ..drift.features import table_features
from ..drift.pooled import PooledRows
from .comparisons import Comparisons
from .distances import divergence_at
from .measuring import DistanceMeter
from .variation import BatchVariation

_CONFIDENCE = 0.95


class Judgement(NamedTuple):
    """The figures and verdicts of all the batches. Each field but `names` goes by batch."""

    names: list[Any]  # These are the groups, and the columns that are in no group.
    divergences: np.ndarray  # It has the shape (batches, 1 + names). The whole table comes first.
    lows: np.ndarray  # These and `highs` are the ends of the divergences' intervals.
    highs: np.ndarray
    limits: np.ndarray
    pvalues: np.ndarray
    is_unusual: np.ndarray
    differs: np.ndarray  # It marks the batches that differ by more than sampling noise.
    unusual_columns: list[tuple[Any, ...]]
    can_be_named: list[bool]  # It marks the batches that hold enough people.


def judge_batches(
    comparisons: Comparisons,
    reference_batches: Sequence[np.ndarray],
    level: float,
    advance: Advance = float,
) -> Judgement:
    """Judges every batch, with a chance `level` of any false alarm (by Bonferroni's bound).

    `reference_batches` has the rows of each of the reference's own batches. If there are none, the
    equality test judges.
    """
    sets: dict[Any, list[int]] = {}
    for place, name in enumerate(comparisons.names):
        sets.setdefault(comparisons.groups.get(name, name), []).append(place)
    names, count = list(sets), len(comparisons.rows)
    schema, samples = comparisons.all_levels
    pooled = PooledRows.of(samples)
    meter = DistanceMeter(table_features(schema, pooled), pooled, list(sets.values()))
    distances = meter.of_batches(comparisons.rows, [comparisons.lacking(k) for k in range(count)])

    batch_level, shares = level / count, _shares_of_level(len(sets))
    if reference_batches:
        variation = BatchVariation.of(meter.of_reference(reference_batches))
        adjusted = np.fmin(variation.tail(distances) / shares, 1)
        pvalues = adjusted.min(1)
        limits = divergence_at(variation.limits(distances, batch_level * shares[0]))
        is_beyond_noise = (distances.tail(0.0) <= level * shares).any(1)
        unusual_columns = [
            tuple(names[i] for i in by_column.argsort() if by_column[i] <= batch_level)
            for by_column in adjusted[:, 1:]
        ]
        advance(count)
    else:
        pvalues, limits = np.ones(count), np.full(count, np.nan)
        is_beyond_noise, unusual_columns = np.zeros(count, dtype=bool), [()] * count
        for k in range(count):
            pvalues[k] = comparisons.pvalue(k, batch_level)
            advance(1)

    # An estimate below 0 is luck, and must not make the interval narrower.
    clipped = distances._replace(value=distances.value.clip(0))
    is_unusual = pvalues <= batch_level
    return Judgement(
        names=names,
        divergences=divergence_at(np.nan_to_num(clipped.value)),
        lows=divergence_at(clipped.bound(0.5 - _CONFIDENCE / 2)),
        highs=divergence_at(clipped.bound(0.5 + _CONFIDENCE / 2)),
        limits=limits,
        pvalues=pvalues,
        is_unusual=is_unusual,
        differs=is_beyond_noise | is_unusual,
        unusual_columns=unusual_columns,
        can_be_named=[pooled.people.take(rows).are_enough() for rows in comparisons.rows],
    )


def _shares_of_level(columns: int) -> np.ndarray:
    """Divides the level: the whole table gets half, and its columns share the other half.

    A single column is the whole table, so the two are one test and get all of it.
    """
    return np.ones(2) if columns == 1 else np.append(1 / 2, np.full(columns, 1 / (2 * columns)))
