"""Debiased estimates of f-divergences, with their standard errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..data.clusters import are_independent
from ..data.samples import Sample, Shard
from ..data.variance import ClusterSums
from ..engine.held_out import held_out_ratios
from ..engine.jets import jets_for
from ..engine.options import check_choice, check_level
from ..engine.ratio import Ratio
from ..tuning.fitting import tune
from .fitted import Fitted
from .intervals import Interval, normal_multiplier
from .markup import html_facts, unused_facts

_CHUNK = 131_072
_NOISE_ROWS = 1024
_FEWEST_CLUSTERS = 10  # in each sample, for folds to have something to fit


class _Kind(NamedTuple):
    """E_g phi(r) is the mean of `slope` under f, less that of `conjugate` under g."""

    slope: Callable[[np.ndarray], np.ndarray]  # phi'(r)
    conjugate: Callable[[np.ndarray], np.ndarray]  # r phi'(r) - phi(r)
    curvature: Callable[[Any], Any]  # phi''(r)
    greatest: float


_KINDS = {
    "kl": _Kind(np.log, lambda r: r - 1, lambda r: 1 / r, math.inf),
    "hellinger": _Kind(lambda r: 1 - r**-0.5, lambda r: r**0.5 - 1, lambda r: r**-1.5 / 2, 2),
    "chi2": _Kind(lambda r: 2 * (r - 1), lambda r: r * r - 1, lambda r: 2 + 0 * r, math.inf),
    "jensen_shannon": _Kind(
        lambda r: np.log(2 * r / (1 + r)) / 2,
        lambda r: np.log((1 + r) / 2) / 2,
        lambda r: 1 / (2 * r * (1 + r)),
        math.log(2),
    ),
}


@dataclass(frozen=True)
class Divergence:
    """An estimate of how far f is from g.

    Attributes
    ----------
    kind : str
        "kl", "hellinger", "chi2" or "jensen_shannon".
    value : float
        Always finite; in nats for "kl" and "jensen_shannon".
    standard_error : float
        Of `value`.
    uncovered_share : float
        Of the numerator, where the denominator has no rows.
    is_lower_bound : bool
        Whether the truth may be far greater, because r is too large in places to be measured.
        Only "kl" and "chi2" can be.
    unused_columns : dict
        As `DensityRatio.unused_columns`. A difference in them is not counted.
    """

    kind: str
    value: float
    standard_error: float
    uncovered_share: float = 0.0
    is_lower_bound: bool = False
    unused_columns: dict[Any, str] = field(default_factory=dict, hash=False)

    def confidence_interval(self, confidence_level: float = 0.95) -> Interval:
        """The interval for the divergence.

        Parameters
        ----------
        confidence_level : float, default 0.95

        Returns
        -------
        Interval
            `(low, high)`, where `high` is infinite for a lower bound.
        """
        return Interval(*map(float, divergence_interval(self, confidence_level)))

    def _repr_html_(self) -> str:
        facts = {
            f"divergence ({self.kind})": "at least " * self.is_lower_bound + f"{self.value:.4g}",
            "standard error": f"{self.standard_error:.2g}",
            "95% interval": "{:.4g} to {:.4g}".format(*self.confidence_interval()),
            "overlap": f"{1 - self.uncovered_share:.1%} of the numerator is covered",
        }
        return html_facts(facts | unused_facts(self.unused_columns))


def divergence_interval(found: Any, confidence_level: float) -> Interval:
    """Of one divergence, or of arrays of them."""
    value, half = (
        found.value,
        normal_multiplier(check_level(confidence_level)) * found.standard_error,
    )
    # The variance grows in step with the divergence, so the upper end is Wilson's, as for a count.
    lift = half**2 / (2 * np.maximum(value, half) + 1e-300)
    ends = value - half, value + lift + np.hypot(half, lift)
    low, high = np.clip(ends, 0, _KINDS[found.kind].greatest)
    return Interval(low, np.where(found.is_lower_bound, math.inf, high))


class _Scorer(NamedTuple):
    """Any r gives a lower bound, so capping it is safe: it trades a little bias for much noise."""

    kind: str
    floor: float
    cap: float
    is_held_out: bool  # else each row is left out in closed form
    fills_empty: bool  # numerator rows with no denominator row near them are uncovered

    def scores(self, shard: Shard, is_numerator: bool, ratio: Ratio) -> np.ndarray:
        """Each row's score for the value, for its variance, what the cap took, and its leverage."""
        kind, leverage = _KINDS[self.kind], np.zeros(len(shard))
        if self.is_held_out:
            within = without = np.nan_to_num(ratio.predict(shard.columns), nan=1.0)
        else:
            empty = self.cap**2 if self.fills_empty else 1.0
            within, without, leverage = held_out_ratios(
                ratio, shard.columns, shard.row_weights, is_numerator, empty
            )
        score, floor = (kind.slope, self.floor) if is_numerator else (kind.conjugate, 0.0)
        cap = self.cap if kind.greatest == math.inf else np.inf
        held_out = score(without.clip(floor, cap))
        # The fit's noise lowers the held-out mean by as much as it raises the in-sample mean.
        middle = held_out if self.is_held_out else (held_out + score(within.clip(floor, cap))) / 2
        return np.array([middle, held_out, score(np.maximum(without, floor)) - held_out, leverage])


def _score_sums(
    shard: Shard, is_numerator: bool, counts: bool, ratio: Ratio, scorer: _Scorer
) -> tuple[Any, ...]:
    """Sums of the row weight u times each of the scores, and of u^2 s and u^2 s^2.

    Where rows have units, each unit's sums of u s and of u follow.
    """
    cluster_ids = None if are_independent(shard.cluster_ids) else shard.cluster_ids
    sums, held_out = np.zeros(6), np.empty(0 if cluster_ids is None else len(shard))
    for first in range(0, len(shard), _CHUNK):
        part = shard.take(rows := slice(first, first + _CHUNK))
        scores, weights = scorer.scores(part, is_numerator, ratio), part.row_weights
        squares = scores[1] * (np.abs(weights) if counts else weights**2)
        sums += [*(scores * weights).sum(1), squares.sum(), (squares * scores[1]).sum()]
        if cluster_ids is not None:
            held_out[rows] = scores[1] * weights
    if cluster_ids is None:
        return (sums,)
    return sums, ClusterSums.of(cluster_ids, np.array([held_out, shard.row_weights]))


def check_kind(kind: str) -> None:
    check_choice("kind", kind, tuple(_KINDS))


def _fold_count(fitted: Fitted) -> int:
    """Each fold costs a fit. The more rows, the less is lost by fitting on fewer."""
    if (
        not fitted.is_automatic
        or min(sample.cluster_count for sample in fitted.samples) < _FEWEST_CLUSTERS
    ):
        return 0
    size = min(sample.size for sample in fitted.samples)
    return 5 if size < 5000 else 3 if size < 50_000 else 2


def _pieces(fitted: Fitted, folds: int, seed: int) -> list[tuple[Ratio, list[Sample | None]]]:
    """Ratios, each with the part of each sample that is scored by it."""
    if not folds:
        return [(fitted.ratio, list(fitted.samples))]
    pieces = []
    for fold in range(folds):
        (x, x_held), (y, y_held) = (sample.split(fold, folds, seed) for sample in fitted.samples)
        ratio = tune(fitted.schema, (x, y), replace(fitted.options, needs_intervals=False)).ratio
        pieces.append((ratio, [x_held, y_held]))
    return pieces


def divergence_of(
    fitted: Fitted, kind: str, rng: Any = 0, most_folds: int | None = None
) -> Divergence:
    check_kind(kind)
    (x, y), greatest, folds = fitted.samples, _KINDS[kind].greatest, _fold_count(fitted)
    folds = min(folds, most_folds or folds)
    scorer = _Scorer(
        kind, 0.5 / (x.size + 1) ** 0.5, 2 * (y.size + 1) ** 0.5, folds > 0, fitted.overlap.is_poor
    )
    pieces = _pieces(fitted, folds, int(np.random.default_rng(rng).integers(2**62)))
    value = variance = edf = lost = 0.0
    errors = []  # of the samples that have units, which they may share
    for side, sample in enumerate(fitted.samples):
        totals = (
            part.total(_score_sums, sample.is_numerator, sample.counts, ratio, scorer)
            for ratio, parts in pieces
            if (part := parts[side]) is not None
        )
        sums, *by_cluster = (reduce(add, own) for own in zip(*totals, strict=False))
        mean, held_out, capped, leverage = sums[:4] / sample.weight
        first, second = sums[4:] / sample.square_weight
        value, lost = value + (-mean if side else mean), lost + capped * (not side)
        edf += leverage * sample.size
        if by_cluster:
            factors = (-1) ** side * np.array([[1, -held_out]]) / sample.weight
            errors.append(replace(by_cluster[0], sums=factors @ by_cluster[0].sums))
        else:
            spread = max(second - 2 * held_out * first + held_out**2, 0)
            variance += spread / (sample.size * sample.design_effect)
    variance += float(np.square(reduce(add, errors).sums).sum()) if errors else 0.0
    step = _KINDS[kind].curvature(1.0) / 2 * (1 / x.size + 1 / y.size)
    if folds:
        # A fold's error lowers the held-out value by a known amount, and leaves its own noise.
        value += _noise_cost(fitted.ratio, kind, scorer) * folds / (folds - 1)
        edf = _noise_cost(fitted.rougher, kind, scorer) / step * 2
    error = math.sqrt(variance + 2 * max(edf, 1) * step**2)
    is_lower_bound = greatest == math.inf and (fitted.overlap.is_poor or lost > 0.25 * error)
    value = float(min(max(value, 0), greatest))
    unused = fitted.schema.unused_columns
    return Divergence(kind, value, error, fitted.overlap.uncovered, bool(is_lower_bound), unused)


def _noise_cost(ratio: Ratio, kind: str, scorer: _Scorer) -> float:
    """Half the mean, under g, of phi''(r) times the variance of r."""
    rows = ratio.samples[1].pilot.thinned(_NOISE_ROWS)
    values = ratio.evaluate(rows.columns, jets_for((0,) * len(rows.columns)), True)
    value = values.value[0].clip(scorer.floor, scorer.cap)
    # Where r is hardly known, its variance says little of the loss.
    variance = np.minimum(values.covariance[0, 0], np.maximum(value, 0.25) ** 2 / 4)
    return (
        float(
            np.average(
                np.nan_to_num(_KINDS[kind].curvature(value) * variance),
                weights=np.abs(rows.row_weights),
            )
        )
        / 2
    )
