"""Smooth functions of each column's ranks, and products of them, summed over groups of rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from .compiling import int64, routine
from .launch import Kernel
from .scratch import scratch

FORMS = 2  # the waves of each column that may enter products
_NEIGHBOURS = 16  # the earlier columns from which a column's first wave is made uncorrelated
_LEAST_VARIANCE = 1e-9  # what is left of a wave that repeats others, after rounding


class WaveJob(NamedTuple):
    """A task is the pooled rows of one pair. Nothing here tells which sample a row is in."""

    columns: np.ndarray  # (columns, rows); every wave is zero at a gap
    shares: np.ndarray  # of each row in its pair's pooled distribution
    weights: np.ndarray  # of each row in its slot's sums
    slots: np.ndarray  # the line of `sums` that each row is added to
    offsets: np.ndarray  # where each pair's rows begin, and then their number
    waves: np.ndarray  # (waves, evenly spaced ranks)
    widths: np.ndarray  # how many waves each column has
    products: np.ndarray  # (products, 2): each factor is FORMS x its column + its wave
    sums: np.ndarray  # (slots, features): each column's waves in turn, and then the products


@routine
def _inner(left: Any, right: Any, shares: Any) -> float:
    found = 0.0
    for j in range(len(shares)):
        found += left[j] * right[j] * shares[j]
    return found


@routine
def _project_out(feature: Any, other: Any, shares: Any) -> None:
    """`other` has a mean square of one, or is zero."""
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
def _look_up(values: Any, order: Any, shares: Any, waves: Any, found: Any) -> None:
    """Line 0 of `found` marks the rows that are no gaps, and the waves at their ranks follow."""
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
            found[0, j] = is_known
            for k in range(len(found) - 1):
                found[k + 1, j] = waves[k, place] * is_known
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
            values, own = job.columns[column][start:stop], lines[: job.widths[column] + 1]
            _look_up(values, np.argsort(values), shares, job.waves, own)
            _standardise(own[0], shares)
            for k in range(1, len(own)):
                for earlier in range(k):
                    _project_out(own[k], own[earlier], shares)
                _standardise(own[k], shares)
            # A change can hide among correlated columns, so each first wave keeps what is its own.
            for earlier in range(max(column - _NEIGHBOURS, 0), column):
                _project_out(own[1], forms[FORMS * earlier], shares)
            _standardise(own[1], shares)
            for k in range(1, len(own)):
                _add(own[k], weights, slots, job.sums, place)
                place += 1
                for j in range(stop - start if k <= FORMS else 0):
                    forms[FORMS * column + k - 1, j] = own[k, j]
        constant, product = lines[0], lines[1]
        for k in range(len(job.products)):
            left, right = forms[job.products[k, 0]], forms[job.products[k, 1]]
            for j in range(stop - start):
                constant[j], product[j] = 1.0, left[j] * right[j]
            _project_out(product, constant, shares)
            _standardise(product, shares)
            _add(product, weights, slots, job.sums, place + k)
