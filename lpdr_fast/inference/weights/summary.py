"""A model's summary: what the fit chose, and how well its weights balance the samples."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...data.samples import Shard
from ...data.schema import Schema
from ..fitted import Fitted
from ..markup import unused_facts
from .balance import Balance, balance_of
from .entries import EntrySums, cut_points_of, entry_sums, sample_sums


class WeightSums(NamedTuple):
    """Sums over some of the denominator's rows, for row weights u and ratio weights w."""

    weight: float  # This is the sum of u w.
    square: float  # This is the sum of (u w)^2.
    counted_square: float  # This is the sum of |u| w^2, which replaces `square` if u is a count.
    moments: np.ndarray  # This and the next are the `EntrySums` under u w.
    histograms: np.ndarray
    largest: float  # This is the greatest w, and the only field that is not a sum.

    def merged(self, other: "WeightSums") -> "WeightSums":
        sums = map(operator.add, self[:-1], other[:-1])
        return WeightSums._make([*sums, max(self.largest, other.largest)])


def weight_sums(
    shard: Shard, weights: np.ndarray, schema: Schema, cut_points: np.ndarray
) -> WeightSums:
    final = weights * shard.row_weights
    sums = entry_sums(shard.columns, final, schema, cut_points)
    squares = np.square(final).sum(), np.abs(final) @ weights
    return WeightSums(final.sum(), *squares, *sums, weights.max(initial=0))


def named_bandwidths(labels: Sequence[str], bandwidth: np.ndarray) -> str:
    """Returns text such as "age: 2.5, pay: 300", for the columns that the local fit uses."""
    pairs = zip(labels, bandwidth, strict=True)
    return ", ".join(f"{label}: {width:.4g}" for label, width in pairs if width < np.inf)


def largest_weight_text(largest: float, cap: float | None) -> str:
    return f"{largest:.4g} (capped)" if largest == cap else f"{largest:.4g}"


def choices(model: Any, labels: Sequence[str]) -> dict[str, Any]:
    """Returns the facts about what a fit chose. `model` is a model or its summary."""
    return {
        "start": getattr(model.start, "__name__", model.start),
        "degree": model.degree,
        "bandwidth": named_bandwidths(labels, model.bandwidth) or "none, as there is no local fit",
        "method": model.method,
    } | unused_facts(model.unused_columns)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Balance):
    """What a fit chose, and how well its weights balance the samples.

    It is a `Balance`, with `columns`, `balance_before`, `balance_after`, `to_frame`, `plot` and so
    on. It also has the attributes below.

    Attributes
    ----------
    n_numerator, n_denominator : int
        The numbers of rows whose weight is not zero.
    degree, bandwidth, start, method
        The same as the model's.
    local_share : float
        The local fit's weight in the model, from 0 to 1. The start alone has the rest.
    interval_degree : int or None
        The degree of the local fit behind robust intervals, or None if they use the start alone.
    labels : tuple of str
        The names of the model's columns, in the order of `bandwidth`.
    unused_columns : dict
        The same as `DensityRatio.unused_columns`.
    counts : bool
        Whether the row weights were taken as counts of independent rows.
    blend_gap : float or None
        The root mean square difference between a blended fit and the exact one, in standard errors.
    uncovered_share : float
        The share of the numerator that lies where the denominator has no rows.
    cap : float or None
        The cap in force, whether it was given as a number or as a quantile.
    calibrated : bool
        Whether the weights were calibrated to exact balance.
    mean_weight, largest_weight : float
        The weights' mean and maximum. A mean far below 1 points to poor overlap.
    effective_sample_size : float
        The squared sum of the final weights, over the sum of their squares. If the row weights are
        counts, each row is taken as many times as its count.
    """

    n_numerator: int
    n_denominator: int
    degree: int
    bandwidth: np.ndarray
    labels: tuple[str, ...]
    start: Any
    method: str
    local_share: float
    interval_degree: int | None
    unused_columns: dict[Any, str]
    counts: bool
    blend_gap: float | None
    uncovered_share: float
    cap: float | None
    calibrated: bool
    mean_weight: float
    largest_weight: float
    effective_sample_size: float

    def _after_label(self) -> str:
        parts = ["after"]
        if self.calibrated:
            parts.append("calibrated")
        if self.cap is not None:
            parts.append(f"capped at {self.cap:.4g}")
        return ", ".join(parts)

    def _local_fit(self) -> str:
        words = {0.0: "none", 1.0: "used in full"}.get(
            self.local_share, f"{self.local_share:.0%} of a mean with the start alone"
        )
        if self.interval_degree is None:
            return words
        rougher = "a rougher one" if self.local_share else "one"
        return f"{words}; intervals rest on {rougher} of degree {self.interval_degree}"

    def _facts(self) -> dict[str, Any]:
        chosen = choices(self, self.labels)
        if self.blend_gap:
            chosen["method"] += f" ({self.blend_gap:.2f} standard errors from exact)"
        weights = "counts of independent rows" if self.counts else "sampling weights, if any"
        return {
            "rows": f"{self.n_numerator:,} numerator, {self.n_denominator:,} denominator",
            "row weights": weights,
            **chosen,
            "local fit": self._local_fit(),
            "overlap": f"{1 - self.uncovered_share:.1%} of the numerator is covered",
            "mean weight": f"{self.mean_weight:.3f}" + (" (calibrated)" if self.calibrated else ""),
            "largest weight": largest_weight_text(self.largest_weight, self.cap),
            "effective sample size": f"{self.effective_sample_size:,.0f}",
        }


def summarise(
    fitted: Fitted, sums: WeightSums, cap: float | None, calibrated: bool = False
) -> Summary:
    """Returns the summary of a fit whose final weights have these `sums`."""
    x, y = fitted.samples
    schema, cut_points = fitted.schema, cut_points_of(fitted.samples)
    before = sample_sums(fitted.samples, schema, cut_points)
    after = before[0], EntrySums(sums.moments, sums.histograms)
    square = sums.counted_square if y.counts else sums.square
    return Summary(
        **vars(balance_of(schema, cut_points, before, after)),
        n_numerator=x.rows,
        n_denominator=y.rows,
        degree=fitted.degree,
        bandwidth=fitted.bandwidth.copy(),
        labels=tuple(schema.labels),
        start=fitted.start,
        method=fitted.method,
        local_share=0.0 if fitted.ratio.local is None else fitted.ratio.share,
        interval_degree=None if fitted.rougher.local is None else fitted.rougher.local.degree,
        unused_columns=schema.unused_columns,
        counts=x.counts,
        blend_gap=fitted.blend_gap,
        uncovered_share=fitted.overlap.uncovered,
        cap=cap,
        calibrated=calibrated,
        mean_weight=float(sums.weight / y.weight),
        largest_weight=float(sums.largest),
        effective_sample_size=float(sums.weight**2 / square) if square else 0.0,
    )
