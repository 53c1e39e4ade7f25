"""Sums the features of the test for equal distributions, for many pairs of samples.

A wave is a smooth function of a column's pooled ranks. The features are each column's waves, made
orthonormal by the Gram-Schmidt process, and some products of two waves.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .launch import Kernel
from .scratch import scratch

FORMS = 2  # The first so many waves of each column may enter products.
# A column's first wave is made uncorrelated with those of so many earlier columns.
_NEIGHBOURS = 16
_LEAST_VARIANCE = 1e-9  # A wave that repeats others has less variance left than this.


class WaveJob(NamedTuple):
    """The pooled rows of some pairs, one to a task. Nothing here tells a row's sample."""

    columns: np.ndarray  # (columns, rows): every wave is zero at a missing value.
    shares: np.ndarray  # Each row has this share of its pair's pooled distribution.
    weights: np.ndarray  # Each row has this weight in the sums.
    slots: np.ndarray  # Each row is added to this line of `sums`.
    offsets: np.ndarray  # Each pair's rows begin here. The last entry is their number.
    waves: np.ndarray  # (waves, evenly spaced ranks)
    widths: np.ndarray  # Each column has this many waves.
    products: np.ndarray  # (products, 2): a factor is coded as FORMS x its column + its wave.
    sums: np.ndarray  # (slots, features): each column's waves come in turn, and then the products.


@routine
def _inner(left: Any, right: Any, shares: Any) -> float:
    total = 0.0
    for j in range(len(shares)):
        total += left[j] * right[j] * shares[j]
    return total


@routine
def _project_out(feature: Any, other: Any, shares: Any) -> None:
    """Subtracts from `feature` its projection on `other`, whose mean square is one or zero."""
    slope = _inner(feature, other, shares)
    for j in range(len(shares)):
        feature[j] -= slope * other[j]


@routine
def _standardise(feature: Any, shares: Any) -> None:
    variance = _inner(feature, feature, shares)
    factor = 1 / math.sqrt(variance) if variance > _LEAST_VARIANCE else 0.0
    for j in range(len(shares)):
        feature[j] *= factor


@routine
def _add(feature: Any, weights: Any, slots: Any, sums: Any, place: int) -> None:
    for j in range(len(feature)):
        sums[slots[j], place] += weights[j] * feature[j]


@routine
def _look_up(values: Any, order: Any, shares: Any, waves: Any, lines: Any) -> None:
    """Marks in line 0 the rows that have a value, and puts the waves at their midranks below."""
    known, first, below = 0.0, 0, 0.0
    for j in range(len(values)):
        known += 0.0 if math.isnan(values[j]) else shares[j]
    while first < len(values):
        value, stop, mass = values[order[first]], first + 1, shares[order[first]]
        while stop < len(values) and values[order[stop]] == value:
            stop, mass = stop + 1, mass + shares[order[stop]]
        is_known = not math.isnan(value)
        rank = (below + mass / 2) / known if is_known and known > 0 else 0.0
        place = min(int64(rank * waves.shape[1]), waves.shape[1] - 1)
        for j in order[first:stop]:
            lines[0, j] = is_known
            for k in range(len(lines) - 1):
                lines[k + 1, j] = waves[k, place] * is_known
        first, below = stop, below + mass


@Kernel
def sum_waves(job: WaveJob, first: int, last: int) -> None:
    for task in range(first, last):
        start, stop = job.offsets[task], job.offsets[task + 1]
        shares, weights = job.shares[start:stop], job.weights[start:stop]
        slots, place = job.slots[start:stop], int64(0)
        forms = scratch(FORMS * len(job.columns), stop - start)
        lines = scratch(len(job.waves) + 1, stop - start)
        for column in range(len(job.columns)):
            values, waves = job.columns[column][start:stop], lines[: job.widths[column] + 1]
            _look_up(values, np.argsort(values), shares, job.waves, waves)
            _standardise(waves[0], shares)
            for k in range(1, len(waves)):
                for earlier in range(k):
                    _project_out(waves[k], waves[earlier], shares)
                _standardise(waves[k], shares)
            # A change can hide among correlated columns, so each first wave keeps only what the
            # earlier ones do not explain.
            for earlier in range(max(column - _NEIGHBOURS, 0), column):
                _project_out(waves[1], forms[FORMS * earlier], shares)
            _standardise(waves[1], shares)
            for k in range(1, len(waves)):
                _add(waves[k], weights, slots, job.sums, place)
                place += 1
                for j in range(stop - start if k <= FORMS else 0):
                    forms[FORMS * column + k - 1, j] = waves[k, j]
        constant, product = lines[0], lines[1]
        for k in range(len(job.products)):
            left, right = forms[job.products[k, 0]], forms[job.products[k, 1]]
            for j in range(stop - start):
                constant[j], product[j] = 1.0, left[j] * right[j]
            _project_out(product, constant, shares)
            _standardise(product, shares)
            _add(product, weights, slots, job.sums, place + k)
