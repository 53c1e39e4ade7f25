"""Measures the batches, and judges them by the reference's own batches or by the test."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.local import Advance
from ..drift.features import PooledRows, bin_columns
from .comparisons import Comparisons
from .sizes import Measure, divergence_at
from .usual import Usual

_CONFIDENCE = 0.95


class Judgement(NamedTuple):
    """Each field but the first has an entry for each batch."""

    names: list[Any]  # of each group, and each other column
    sizes: np.ndarray  # (batches, 1 + names, 3): divergence, low and high; the table's come first
    limits: np.ndarray
    pvalues: np.ndarray
    is_unusual: np.ndarray
    differs: np.ndarray  # by more than sampling noise
    unusual_columns: list[tuple[Any, ...]]
    can_be_named: list[bool]  # enough people are in it


def judge_batches(
    comparisons: Comparisons,
    own_batches: Sequence[np.ndarray],
    level: float,
    advance: Advance = float,
) -> Judgement:
    """`own_batches` has the rows of each of the reference's batches. With none, the test judges."""
    sets: dict[Any, list[int]] = {}
    for place, name in enumerate(comparisons.names):
        sets.setdefault(comparisons.groups.get(name, name), []).append(place)
    pooled, count = PooledRows.of(comparisons.whole.samples), len(comparisons.rows)
    measure = Measure(bin_columns(comparisons.whole.schema, pooled), pooled, list(sets.values()))
    distances = measure.of_batches(comparisons.rows, list(map(comparisons.lacking, range(count))))
    # An estimate below 0 is luck, and must not close the interval up.
    seen = distances._replace(value=distances.value.clip(0))
    bounds = [seen.bound(0.5 + side * _CONFIDENCE / 2) for side in (-1, 1)]
    sizes = divergence_at(np.stack([np.nan_to_num(seen.value), *bounds], axis=-1))

    # By Bonferroni's bound, these levels hold the false alarms over all batches and all columns.
    each, shares, names = level / count, _shares(len(sets)), list(sets)
    chances, limits = np.ones(distances.value.shape), np.full(count, np.nan)
    if own_batches:
        usual = Usual.of(measure.of_reference(own_batches))
        chances = np.fmin(usual.tail(distances) / shares, 1)
        limits = divergence_at(usual.limits(distances, each * shares[0]))
        pvalues, differs = chances.min(1), (distances.tail(0.0) <= level * shares).any(1)
        advance(count)
    else:
        pvalues, differs = np.ones(count), np.zeros(count, dtype=bool)
        for k in range(count):
            pvalues[k] = comparisons.pvalue(k, each)
            advance(1)
    return Judgement(
        names,
        sizes,
        limits,
        pvalues,
        pvalues <= each,
        differs | (pvalues <= each),
        [tuple(names[i] for i in own.argsort() if own[i] <= each) for own in chances[:, 1:]],
        [pooled.people.take(rows).are_enough() for rows in comparisons.rows],
    )


def _shares(columns: int) -> np.ndarray:
    """Of the level: the whole table has half, and its columns share the other half.

    A single column is the whole table, so the two are one test and have all of it.
    """
    return np.ones(2) if columns == 1 else np.append(1 / 2, np.full(columns, 1 / (2 * columns)))
