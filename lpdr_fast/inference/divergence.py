"""Debiased estimates of f-divergences, with their standard errors.

A divergence is E_g phi(r). It is estimated in its variational form,

    E_f phi'(r) - E_g [r phi'(r) - phi(r)],

which an error in r changes only to second order. Each row is scored by a ratio that did not see it:
by cross-fitting in automatic mode, and otherwise by leaving it out in closed form.
"""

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
from ..engine.fitting.held_out import held_out_ratios
from ..engine.fitting.ratio import Ratio
from ..engine.formulas.jets import jets_for
from ..engine.options import check_choice, check_level
from ..tuning.fitting import tune
from .fitted import Fitted
from .intervals import Interval, normal_multiplier
from .markup import html_facts, unused_facts

_CHUNK = 131_072
_NOISE_ROWS = 1024  # The fit's noise is averaged over so many rows.
_FEWEST_CLUSTERS = 10  # Cross-fitting needs so many in each sample.
_MOST_LOST = 0.25  # If the cap on r takes more standard errors than this, the value is a bound.


class _Kind(NamedTuple):
    """One f-divergence: the mean of `slope` under f, less the mean of `conjugate` under g."""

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
        The estimate, which is always finite. It is in nats for "kl" and "jensen_shannon".
    standard_error : float
        The standard error of `value`.
    uncovered_share : float
        The share of the numerator that lies where the denominator has no rows.
    is_lower_bound : bool
        Whether the truth may be far greater, because r is too large in places to be measured. This
        happens only for "kl" and "chi2".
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
        """Return a confidence interval for the divergence.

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
        prefix = "at least " if self.is_lower_bound else ""
        facts = {
            f"divergence ({self.kind})": f"{prefix}{self.value:.4g}",
            "standard error": f"{self.standard_error:.2g}",
            "95% interval": "{:.4g} to {:.4g}".format(*self.confidence_interval()),
            "overlap": f"{1 - self.uncovered_share:.1%} of the numerator is covered",
        }
        return html_facts(facts | unused_facts(self.unused_columns))


def divergence_interval(divergence: Any, confidence_level: float) -> Interval:
    """Returns the interval of a `Divergence`, or the intervals of a `Divergences`."""
    value = divergence.value
    half = normal_multiplier(check_level(confidence_level)) * divergence.standard_error
    # The variance grows in step with the divergence, so the upper end is Wilson's, as for a count.
    lift = half**2 / (2 * np.maximum(value, half) + 1e-300)
    ends = value - half, value + lift + np.hypot(half, lift)
    low, high = np.clip(ends, 0, _KINDS[divergence.kind].greatest)
    return Interval(low, np.where(divergence.is_lower_bound, math.inf, high))


class _Scorer(NamedTuple):
    """Scores rows by their terms in the variational form, with r clipped.

    Any function r gives a lower bound, so clipping is safe. It adds a little bias and removes much
    noise.
    """

    kind: str
    floor: float
    cap: float
    is_held_out: bool  # If false, the ratio saw the rows, and each is left out in closed form.
    fills_empty: bool  # If true, a row with no denominator row near it has a very large r.

    def scores(self, shard: Shard, is_numerator: bool, ratio: Ratio) -> np.ndarray:
        """Returns four values for each row, of shape (4, rows).

        They are its debiased score, its held-out score, what the cap took from the latter, and its
        leverage.
        """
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
        debiased = held_out
        if not self.is_held_out:
            debiased = (held_out + score(within.clip(floor, cap))) / 2
        lost_to_cap = score(np.maximum(without, floor)) - held_out
        return np.array([debiased, held_out, lost_to_cap, leverage])


def _score_sums(
    shard: Shard, is_numerator: bool, counts: bool, ratio: Ratio, scorer: _Scorer
) -> tuple[Any, ...]:
    """Sums the row weight u times each of the scores, and u^2 s and u^2 s^2 for the held-out s.

    If the rows are clustered, each cluster's sums of u s and of u follow.
    """
    cluster_ids = None if are_independent(shard.cluster_ids) else shard.cluster_ids
    sums, held_out = np.zeros(6), np.empty(0 if cluster_ids is None else len(shard))
    for first in range(0, len(shard), _CHUNK):
        rows = slice(first, first + _CHUNK)
        part = shard.take(rows)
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
    """Returns the number of folds, or 0 if rows are to be left out in closed form."""
    if not fitted.is_automatic:
        return 0
    if min(sample.cluster_count for sample in fitted.samples) < _FEWEST_CLUSTERS:
        return 0
    # Each fold costs a fit, and a large sample loses less by being fitted on fewer of its rows.
    size = min(sample.size for sample in fitted.samples)
    if size < 5000:
        return 5
    return 3 if size < 50_000 else 2


class _Fold(NamedTuple):
    """A ratio, and the part of each sample that it scores."""

    ratio: Ratio
    parts: list[Sample | None]


def _cross_fit(fitted: Fitted, count: int, seed: int) -> list[_Fold]:
    """Refits the ratio without each of `count` folds. With none, the model scores all the rows."""
    if not count:
        return [_Fold(fitted.ratio, list(fitted.samples))]
    options = replace(fitted.options, needs_intervals=False)
    folds = []
    for fold in range(count):
        (x, x_held), (y, y_held) = (sample.split(fold, count, seed) for sample in fitted.samples)
        folds.append(_Fold(tune(fitted.schema, (x, y), options).ratio, [x_held, y_held]))
    return folds


class _MeanScore(NamedTuple):
    """One sample's term in the variational form. It has either a `variance` or `cluster_errors`."""

    value: float
    lost_to_cap: float
    edf: float
    variance: float
    cluster_errors: ClusterSums | None  # They have the sign that the term has in the divergence.


def _mean_score(sample: Sample, side: int, folds: list[_Fold], scorer: _Scorer) -> _MeanScore:
    totals = (
        part.total(_score_sums, sample.is_numerator, sample.counts, fold.ratio, scorer)
        for fold in folds
        if (part := fold.parts[side]) is not None
    )
    sums, *by_cluster = (reduce(add, of_folds) for of_folds in zip(*totals, strict=False))
    mean, held_out, lost_to_cap, leverage = sums[:4] / sample.weight
    edf = leverage * sample.size
    if by_cluster:
        centring = (-1) ** side * np.array([[1, -held_out]]) / sample.weight
        errors = replace(by_cluster[0], sums=centring @ by_cluster[0].sums)
        return _MeanScore(mean, lost_to_cap, edf, 0.0, errors)
    first, second = sums[4:] / sample.square_weight
    row_variance = max(second - 2 * held_out * first + held_out**2, 0)
    variance = row_variance / (sample.size * sample.design_effect)
    return _MeanScore(mean, lost_to_cap, edf, variance, None)


def divergence_of(
    fitted: Fitted, kind: str, rng: Any = 0, most_folds: int | None = None
) -> Divergence:
    check_kind(kind)
    x, y = fitted.samples
    count = _fold_count(fitted)
    count = min(count, most_folds or count)
    scorer = _Scorer(
        kind,
        floor=0.5 / (x.size + 1) ** 0.5,
        cap=2 * (y.size + 1) ** 0.5,
        is_held_out=count > 0,
        fills_empty=fitted.overlap.is_poor,
    )
    folds = _cross_fit(fitted, count, int(np.random.default_rng(rng).integers(2**62)))
    of_x, of_y = _mean_score(x, 0, folds, scorer), _mean_score(y, 1, folds, scorer)
    value = of_x.value - of_y.value
    variance = of_x.variance + of_y.variance
    edf = of_x.edf + of_y.edf
    # The samples may share clusters, so their errors are added before they are squared.
    errors = [term.cluster_errors for term in (of_x, of_y) if term.cluster_errors is not None]
    if errors:
        variance += float(np.square(reduce(add, errors).sums).sum())

    # Near f = g the variance above vanishes. What remains is this factor times a chi-squared.
    per_edf = _KINDS[kind].curvature(1.0) / 2 * (1 / x.size + 1 / y.size)
    if count:
        # The noise of a fold's fit lowers the held-out value by a known amount.
        value += _noise_cost(fitted.ratio, kind, scorer) * count / (count - 1)
        edf = _noise_cost(fitted.rougher, kind, scorer) / per_edf * 2
    error = math.sqrt(variance + 2 * max(edf, 1) * per_edf**2)

    greatest = _KINDS[kind].greatest
    misses_tail = fitted.overlap.is_poor or of_x.lost_to_cap > _MOST_LOST * error
    return Divergence(
        kind,
        value=float(min(max(value, 0), greatest)),
        standard_error=error,
        uncovered_share=fitted.overlap.uncovered,
        is_lower_bound=bool(greatest == math.inf and misses_tail),
        unused_columns=fitted.schema.unused_columns,
    )


def _noise_cost(ratio: Ratio, kind: str, scorer: _Scorer) -> float:
    """Returns what the ratio's noise takes from the divergence: E_g [phi''(r) var(r)] / 2."""
    rows = ratio.samples[1].pilot.thinned(_NOISE_ROWS)
    values = ratio.evaluate(rows.columns, jets_for((0,) * len(rows.columns)), True)
    value = values.value[0].clip(scorer.floor, scorer.cap)
    # Where r is hardly known, its variance says little of the loss.
    variance = np.minimum(values.covariance[0, 0], np.maximum(value, 0.25) ** 2 / 4)
    costs = np.nan_to_num(_KINDS[kind].curvature(value) * variance)
    return float(np.average(costs, weights=np.abs(rows.row_weights))) / 2
