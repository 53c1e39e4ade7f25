"""The size of each batch's change, from sums over its rows and one pass over the reference.

Each column gives the drift report's features, and pairs of columns give products. With d for the
difference in their means and W for their covariance inside a sample, the squared *distance* is
d' W^-1 d, less what sampling noise adds to it on average. A normal column that moved by 0.5
standard deviations has a distance of 0.25.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaincc

from ..drift.contrast import LEAST_EFFECT, LEAST_SHRINKAGE, STRONG_PAIRS
from ..drift.features import GAP, Binned, PooledRows

_MOST_FEATURES = 800  # of the columns, which share them equally, but have two each at least
_CHUNK = 8192  # rows whose features are held at once
_BUCKETS = 4099  # into which more clusters are dealt: buckets are independent too
_ROWS_FOR_COVARIANCE = 4  # for each feature, at which a batch's own covariance counts half
_BEND = 8.0  # see `divergence_at`


def divergence_at(distance: np.ndarray) -> np.ndarray:
    """Half the distance, if that is small.

    The features can almost part two samples that are far apart, so the distance then grows faster
    than KL. This curve gives KL to 5% for a normal shift of up to three deviations.
    """
    return np.sign(distance) * _BEND / 2 * np.log1p(np.abs(distance) / _BEND)


def distance_at(divergence: np.ndarray) -> np.ndarray:
    """The inverse of `divergence_at`, for divergences that are not negative."""
    return _BEND * np.expm1(np.minimum(2 * divergence / _BEND, 100))


class Distances(NamedTuple):
    """Arrays of the shape (batches, sets of features). The first set is the whole table.

    An estimate plus `scale` times `dof` is about `scale` times a noncentral chi-squared.
    """

    value: np.ndarray  # NaN where a batch lacks the columns
    scale: np.ndarray
    dof: np.ndarray
    rows: np.ndarray  # each batch's effective number

    def tail(self, truth: np.ndarray | float, seen: np.ndarray | None = None) -> np.ndarray:
        """The chance of an estimate above `seen` (or else its own), if the distance is `truth`."""
        noise, seen = self.scale * self.dof, self.value if seen is None else seen
        mean, half_variance = noise + truth, self.scale * (noise + 2 * truth)
        # Patnaik's approximation is the gamma law with the same mean and variance.
        rate = mean / (2 * half_variance)
        return gammaincc(mean * rate, np.maximum(seen + noise, 0) * rate)

    def of_table(self) -> "Distances":
        return Distances(*(field[:, :1] for field in self))

    def variance(self, truth: np.ndarray) -> np.ndarray:
        return 2 * self.scale * (self.scale * self.dof + 2 * truth)

    def bound(self, chance: float) -> np.ndarray:
        """The true distance at which the estimate is exceeded with this chance, or else 0."""
        return rising_root(lambda truth: self.tail(truth) - chance, self.value.shape)


def rising_root(function: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The distances at which a rising function passes zero, by bisection of their logarithms."""
    low, high = np.full(shape, -30.0), np.full(shape, 30.0)
    for _ in range(24):
        is_below = function(np.exp(middle := (low + high) / 2)) < 0
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.where(low > -30, np.exp(high), 0)


class _Sums(NamedTuple):
    """Over some rows, of their features and of a last feature that is 1."""

    first: np.ndarray  # times the row weights
    second: np.ndarray  # the features' products, times the weights' sizes
    square: float  # of the weights; or their sizes, if they are counts
    effects: np.ndarray  # each feature's design effect

    @property
    def rows(self) -> float:
        """The effective number, before clusters are allowed for."""
        return float(self.first[-1] ** 2 / self.square)

    @property
    def covariance(self) -> np.ndarray:
        moments = self.second / self.second[-1, -1]
        return moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])

    def without(self, part: "_Sums") -> "_Sums":
        first, second = self.first - part.first, self.second - part.second
        return _Sums(first, second, self.square - part.square, self.effects)


class Measure:
    """Measures some of the pooled rows against the denominator, which is summed once.

    `sets` lists the places in the table of each set of columns that gets a distance of its own.
    """

    def __init__(
        self, columns: Sequence[Binned], pooled: PooledRows, sets: Sequence[Sequence[int]]
    ) -> None:
        self._pooled, self._columns = pooled, columns
        each = max(_MOST_FEATURES // max(len(columns), 1), 2)
        self._kept = [
            np.sort(np.argsort(np.not_equal(c.kinds, GAP), kind="stable")[:each]) for c in columns
        ]
        sources = [(c, k) for c, kept in zip(columns, self._kept, strict=True) for k in kept]
        owners = np.array([column.source.column for column, _ in sources], dtype=np.intp)
        forms = np.flatnonzero([k in column.forms for column, k in sources])
        self._pairs = np.empty((2, 0), np.intp)
        # The products are those of the forms that are most correlated in the reference.
        values = self._features(pooled.few(_CHUNK)[1])[forms]
        values -= values.mean(1, keepdims=True)
        first, second = np.nonzero(owners[forms, None] < owners[forms])
        strong = np.argsort(-np.abs((values @ values.T)[first, second]), kind="stable")
        self._pairs = forms[np.array([first, second])[:, strong[:STRONG_PAIRS]]]
        self._owners = np.hstack([[owners, owners], owners[self._pairs]])  # two for each feature
        every = np.ones(self._owners.shape[1], dtype=bool)
        self._sets = [every, *(np.isin(self._owners, own).all(0) for own in sets)]
        self._reference = self._sums(np.arange(pooled.sides[1].start, pooled.sides[1].stop))

    def of_batches(self, rows: Sequence[np.ndarray], lacking: Sequence[Sequence[int]]) -> Distances:
        """For batches at these `rows` of the numerator, which lack the columns at some places."""
        found = [
            self._distances(self._sums(own), self._reference, places)
            for own, places in zip(rows, lacking, strict=True)
        ]
        return Distances(*np.transpose(found, (2, 0, 1)))

    def of_reference(self, rows: Sequence[np.ndarray]) -> Distances:
        """For the reference's own batches, each against the rest of the reference."""
        parts = (self._sums(self._pooled.sides[1].start + own) for own in rows)
        found = [self._distances(part, self._reference.without(part), ()) for part in parts]
        return Distances(*np.transpose(found, (2, 0, 1)))

    def _features(self, rows: np.ndarray) -> np.ndarray:
        """With a last row of ones."""
        tables = zip(self._columns, self._kept, strict=True)
        values = np.vstack(
            [np.empty((0, len(rows))), *(c.table[k][:, c.bins[rows]] for c, k in tables)]
        )
        return np.vstack(
            [values, values[self._pairs[0]] * values[self._pairs[1]], np.ones(len(rows))]
        )

    def _sums(self, rows: np.ndarray) -> _Sums:
        pooled, count = self._pooled, self._owners.shape[1] + 1
        sample = pooled.samples[int(rows[0] >= pooled.sides[1].start)]
        weights = pooled.weights[rows] * sample.weight
        buckets = np.zeros(len(rows), np.intp)
        if has_design := pooled.has_design:
            cluster_ids = rows if pooled.cluster_ids is None else pooled.cluster_ids[rows]
            buckets = np.unique(cluster_ids, return_inverse=True)[1] % _BUCKETS
        first, second = np.zeros((buckets.max() + 1, count)), np.zeros((count, count))
        for start in range(0, len(rows), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            values, own = self._features(rows[chunk]), weights[chunk]
            places = buckets[chunk], np.arange(len(own))
            first += csr_array((own, places), (len(first), len(own))) @ values.T
            values *= np.sqrt(np.abs(own))
            second += values @ values.T
        square = np.abs(weights).sum() if sample.counts else weights @ weights
        sums = _Sums(first.sum(0), second, float(square), np.ones(count - 1))
        if not has_design or count == 1:
            return sums
        if len(first) == 1:  # one cluster tells no more than one row does
            return sums._replace(effects=sums.effects * sums.rows)
        errors = first[:, :-1] - np.outer(first[:, -1], sums.first[:-1] / sums.first[-1])
        variances = np.square(errors).sum(0) * len(first) / (len(first) - 1) / square
        effects = (variances + 1e-9) / (sums.covariance.diagonal() + 1e-9)
        # A rare flag's own design effect is little more than a guess.
        return sums._replace(effects=effects.clip(max(np.median(effects), LEAST_EFFECT)))

    def _distances(self, new: _Sums, old: _Sums, lacking: Sequence[int]) -> np.ndarray:
        """The fields of `Distances`, in a row for each set."""
        is_there = ~np.isin(self._owners, lacking).any(0)
        shifts = (new.first / new.first[-1] - old.first / old.first[-1])[:-1]
        covariances, rows = (
            np.array([new.covariance, old.covariance]),
            np.array([new.rows, old.rows]),
        )
        effects, found = np.array([new.effects, old.effects]), np.full((len(self._sets), 4), np.nan)
        found[:, 3] = new.rows
        for row, is_in in zip(found, self._sets, strict=True):
            if len(own := np.flatnonzero(is_in & is_there)):
                block = covariances[:, own[:, None], own]
                row[:3] = _distance(shifts[own], block, rows, effects[:, own])
        return found


def _distance(
    shifts: np.ndarray, covariances: np.ndarray, rows: np.ndarray, effects: np.ndarray
) -> tuple[float, float, float]:
    """Its value, scale and freedom. The last three arguments have the batch's figures first."""
    count, (new, old) = len(shifts), covariances
    known = np.maximum(rows / np.median(effects, axis=1).clip(1), 1)
    # W is the mean of both covariances, unless the batch is too small to tell its own.
    share = known[0] / (known[0] + _ROWS_FOR_COVARIANCE * count) / 2
    shrinkage = max(count / (count + known[1]), LEAST_SHRINKAGE)
    within = (1 - shrinkage) * (old + share * (new - old)) + shrinkage * np.eye(count)
    precision = np.linalg.inv(within)
    new_noise, old_noise = (np.outer(own, own) for own in np.sqrt(effects / rows[:, None]))
    # The batch's rows helped to make W, so they seem less noisy than fresh rows would.
    leverage = (1 - shrinkage) * share * np.vdot(precision, new) / known[0]
    fresh = new / max(1 - leverage, 0.5) + old / known[0]
    own, usual = (precision @ (part * new_noise + old * old_noise) for part in (fresh, old))
    # A batch that happens to lack a rare level shows none of its noise, so the reference's counts.
    scale = max(np.vdot(noise, noise.T) / (noise.trace() + 1e-12) for noise in (own, usual))
    scale = max(scale, 1e-12)
    return shifts @ precision @ shifts - own.trace(), scale, max(usual.trace() / scale, 1.0)
