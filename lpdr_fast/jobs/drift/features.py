"""The features whose means are compared: a few for each column, and products of two columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri, xlogy

from ...data.people import People
from ...data.prepare import PREPARED_ROWS, Levels, Numbers, Prepared, prepare
from ...data.reading import with_clusters
from ...data.samples import Samples, Shard, sample_of, spread_rows
from ...data.schema import Schema
from ...data.variance import Clusters

SHIFT, SPREAD, SHAPE, GAP, FLAG = "shift", "spread", "shape", "gap", "flag"
_SMOOTH = SHIFT, SPREAD, SHAPE, SHAPE
_FARTHEST = 2.5  # normal scores are clipped, so that no single row decides
_COMMON_LEVELS = 24
_MOST_SPIKES = 6
_SPIKE_LEVEL = 0.001  # for each column
_FORM_SHARE = 0.05  # the products of a rarer flag are too far from normal
_LEVEL_FORMS = 3


@dataclass(frozen=True, eq=False)
class PooledRows:
    """Both samples' rows, the numerator's first."""

    samples: Samples
    origin: "PooledRows | None" = None  # the same rows, before weights or columns were added

    @classmethod
    def of(cls, samples: Samples) -> "PooledRows":
        """Where no clusters were given, a row and its copies are one."""
        return cls(with_clusters(samples))

    def labelled(self, samples: Samples, cluster_ids: np.ndarray) -> Samples:
        """Samples that have these rows, with a unit for each."""
        x, y = (
            replace(
                sample, pilot=Shard(sample.pilot.columns, sample.pilot.weights, cluster_ids[side])
            )
            for sample, side in zip(samples, self.sides, strict=True)
        )
        return x, y

    def reweighted(self, factors: np.ndarray) -> "PooledRows":
        """With the weight of each of the denominator's rows times its factor."""
        x, y = self.samples
        rows = Shard(y.pilot.columns, y.pilot.row_weights * factors, y.pilot.cluster_ids)
        return PooledRows((x, sample_of(rows, False, y.counts)), self)

    @cached_property
    def sides(self) -> tuple[slice, slice]:
        split = len(self.samples[0].pilot)
        return slice(0, split), slice(split, split + len(self.samples[1].pilot))

    @cached_property
    def weights(self) -> np.ndarray:
        """They add up to 1 in each sample."""
        return np.concatenate([s.pilot.row_weights / s.weight for s in self.samples])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each sample's effective number of rows, before clusters are allowed for."""
        return np.array([sample.size for sample in self.samples])

    @cached_property
    def cluster_ids(self) -> np.ndarray | None:
        x, y = (sample.pilot.cluster_ids for sample in self.samples)
        return None if x is None or y is None else np.append(x, y)

    @property
    def has_design(self) -> bool:
        """Whether there are sampling weights or clusters, which change the noise."""
        is_weighted = any(s.pilot.weights is not None and not s.counts for s in self.samples)
        return is_weighted or self.cluster_ids is not None

    @cached_property
    def clusters(self) -> Clusters:
        return Clusters(self.cluster_ids)

    @cached_property
    def people(self) -> People:
        """A report names no level or value that too few of them hold."""
        if self.origin is not None:
            return self.origin.people
        return People.of([sample.pilot for sample in self.samples], self.samples[0].counts)

    @cached_property
    def fewest_clusters(self) -> float:
        return min(sample.cluster_count for sample in self.samples)

    def column(self, i: int) -> np.ndarray:
        return np.concatenate([sample.pilot.columns[i] for sample in self.samples])

    def values(self, source: Prepared) -> np.ndarray:
        """As its bins order them: a periodic column runs round from its cut, not from its zero."""
        if not isinstance(source, Numbers):
            return self.column(source.column)
        return np.concatenate([source.values(sample.pilot.columns) for sample in self.samples])

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.array([values[side] @ self.weights[side] for side in self.sides])

    def shares(self, bins: np.ndarray, count: int) -> np.ndarray:
        """Of each sample in each bin, (2, count). Signed weights can leave less than nothing."""
        return np.array([np.bincount(bins[s], self.weights[s], count) for s in self.sides]).clip(0)

    def few(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of at most so many rows of each sample."""
        x, y = (
            side.start + spread_rows(rows := side.stop - side.start, min(rows, most))
            for side in self.sides
        )
        return x, y


def deviance(shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The likelihood ratio statistic of two shares. Unlike z squared, it holds for a few rows."""
    shares, sizes = shares.clip(0, 1), sizes.reshape(2, -1)
    both = ((sizes * shares).sum(0) / sizes.sum(0)).clip(1e-300, 1 - 1e-15)
    terms = xlogy(shares, shares / both) + xlogy(1 - shares, (1 - shares) / (1 - both))
    return np.maximum(2 * (sizes * terms).sum(0), 0)


class Binned(NamedTuple):
    """A column in bins, of which bin 0 holds the gaps. Each feature is a value for each bin."""

    source: Prepared
    bins: np.ndarray  # of each pooled row
    shares: np.ndarray  # (2, bins)
    table: np.ndarray  # (features, bins), standardised
    kinds: tuple[str, ...]
    forms: tuple[int, ...]  # the features that enter products

    @property
    def flagged(self) -> np.ndarray:
        """The bin that each feature marks, where it is a flag."""
        return self.table.argmax(1)


def bin_columns(schema: Schema, pooled: PooledRows, first: int = 0) -> list[Binned]:
    """The columns that vary, from the place `first` on."""
    if first == len(schema):
        return []
    x, y = (sample.pilot.thinned(PREPARED_ROWS) for sample in pooled.samples)
    x, y = (Shard(own.columns[first:], own.weights, own.cluster_ids) for own in (x, y))
    periods = {i - first: own for i, own in schema.periods.items() if i >= first}
    prepared = prepare(schema.levels[first:], periods, x, y, pooled.samples[0].counts)
    prepared = [replace(source, column=first + source.column) for source in prepared]
    found = [_binned(source, pooled) for source in prepared if len(source.columns) == 1]
    return [column for column in found if column.kinds]


def _binned(source: Prepared, pooled: PooledRows) -> Binned:
    bins = np.concatenate([source.bins(s.pilot.columns) for s in pooled.samples]).astype(np.uint16)
    shares = pooled.shares(bins, source.bin_count)
    mass = pooled.sizes @ shares / (pooled.sizes @ shares).sum()
    marks = [0, *_usual_flags(source, mass), *_spikes(shares, pooled.sizes)]
    marks = [mark for mark in dict.fromkeys(marks) if 0 < mass[mark] < 1 - 1e-12]
    smooth = _polynomials(mass) if isinstance(source, Numbers) else np.empty((0, len(mass)))
    if np.count_nonzero(mass) == 2:  # one feature says it all
        marks = [] if len(smooth) else marks[:1]
    flags = (np.arange(len(mass)) == np.array(marks)[:, None]) - mass[marks, None]
    flags /= np.sqrt(mass[marks] * (1 - mass[marks]))[:, None]
    kinds = (*_SMOOTH[: len(smooth)], *(FLAG if mark else GAP for mark in marks))
    forms = [
        len(smooth) + k
        for k, mark in enumerate(marks)
        if _FORM_SHARE < mass[mark] < 1 - _FORM_SHARE and (not mark or isinstance(source, Levels))
    ]
    forms = [0] * bool(len(smooth) and mass.max() < 1 - _FORM_SHARE) + forms[:_LEVEL_FORMS]
    return Binned(source, bins, shares, np.vstack([smooth, flags]), kinds, tuple(forms))


def _usual_flags(source: Prepared, mass: np.ndarray) -> Sequence[int]:
    if isinstance(source, Levels):
        return [*range(1, min(len(mass) - 1, _COMMON_LEVELS + 1)), len(mass) - 1]
    values = np.array([sum(span) / 2 for span in source.codes + source.heaps[:2]])
    return (source.edges.searchsorted(values) + 1).tolist()


def _spikes(shares: np.ndarray, sizes: np.ndarray) -> list[int]:
    """Bins that changed by themselves, as a new default value or one shop among hundreds does."""
    found = deviance(shares, sizes)
    order = np.argsort(-found, kind="stable")[:_MOST_SPIKES]
    return order[found[order] > chdtri(1, _SPIKE_LEVEL / len(found))].tolist()


def _polynomials(mass: np.ndarray) -> np.ndarray:
    """Orthonormal ones in the normal score. They are 0 at a gap."""
    known = mass[1:]
    degree = min(len(_SMOOTH), int(np.count_nonzero(known)) - 1)
    if degree < 1:
        return np.empty((0, len(mass)))
    scores = ndtri(((known.cumsum() - known / 2) / known.sum()).clip(0, 1))
    powers = scores.clip(-_FARTHEST, _FARTHEST)[:, None] ** np.arange(degree + 1)
    triangle = np.linalg.qr(np.sqrt(known)[:, None] * powers).R
    signs = np.where(triangle.diagonal() < 0, -1, 1)
    values = (powers @ np.linalg.pinv(triangle) * signs).T[1:]
    return np.hstack([np.zeros((degree, 1)), values])
