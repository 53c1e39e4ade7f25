"""What a fit chose, and how well its weights balance the samples."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Shard
from ..data.schema import Schema
from .balance import Balance, balance_of
from .entries import EntrySums, entry_sums, marks_of, sample_sums
from .fitted import Fitted
from .markup import html_facts, text_facts, unused_facts


class WeightSums(NamedTuple):
    """Over the denominator, for row weights u and ratio weights w."""

    weight: float  # of u w
    square: float  # of (u w)^2
    moments: np.ndarray  # as in EntrySums
    histograms: np.ndarray
    largest: float  # not a sum: the greatest w

    def merged(self, other: "WeightSums") -> "WeightSums":
        sums = map(operator.add, self[:-1], other[:-1])
        return WeightSums._make([*sums, max(self.largest, other.largest)])


def weight_sums(shard: Shard, weights: np.ndarray, schema: Schema, marks: np.ndarray) -> WeightSums:
    both = weights * shard.row_weights
    sums = entry_sums(shard.columns, both, schema, marks)
    return WeightSums(both.sum(), np.square(both).sum(), *sums, weights.max(initial=0))


def named_bandwidths(labels: Sequence[str], bandwidth: np.ndarray) -> str:
    """The columns that the local fit ignores are left out."""
    pairs = zip(labels, bandwidth, strict=True)
    return ", ".join(f"{label}: {width:.4g}" for label, width in pairs if width < np.inf)


def choices(model: Any, labels: Sequence[str]) -> dict[str, Any]:
    """What a fit chose, as a model or its summary holds it."""
    return {
        "start": getattr(model.start, "__name__", model.start),
        "degree": model.degree,
        "bandwidth": named_bandwidths(labels, model.bandwidth) or "none, as there is no local fit",
        "method": model.method,
    } | unused_facts(model.unused_columns)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Balance):
    """What a fit chose, and how well its weights balance the samples.

    It has the attributes of a `Balance` (`columns`, `balance_before`, `balance_after` and so on),
    its `to_frame` and `plot`, and these.

    Attributes
    ----------
    n_numerator, n_denominator : int
        Rows whose weight is not zero.
    degree, bandwidth, start, method
        As the model's.
    local_share : float
        The local fit's weight in the model, from 0 to 1. The start alone has the rest.
    interval_degree : int or None
        Of the local fit on which robust intervals rest; None if they rest on the start alone.
    labels : tuple of str
        The names of the model's columns, which `bandwidth` follows.
    unused_columns : dict
        As `DensityRatio.unused_columns`.
    counts : bool
        Whether the row weights were taken as counts of independent rows.
    blend_gap : float or None
        A blended fit's root mean square gap to the exact one, in standard errors.
    uncovered_share : float
        Of the numerator, where the denominator has no rows.
    cap : float or None
        The cap in force, whether it was given as a number or as a quantile.
    calibrated : bool
        Whether the weights were tilted to exact balance.
    mean_weight, largest_weight : float
        A mean far below 1 points to poor overlap.
    effective_sample_size : float
        The squared sum of the final weights, over the sum of their squares.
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

    def _after(self) -> str:
        cap = "" if self.cap is None else f", capped at {self.cap:.4g}"
        return "after" + ", calibrated" * self.calibrated + cap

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
            "mean weight": f"{self.mean_weight:.3f}" + " (calibrated)" * self.calibrated,
            "largest weight": f"{self.largest_weight:.4g}"
            + " (capped)" * (self.largest_weight == self.cap),
            "effective sample size": f"{self.effective_sample_size:,.0f}",
        }

    def __repr__(self) -> str:
        return f"{text_facts(self._facts())}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return html_facts(self._facts()) + super()._repr_html_()


def summarise(
    fitted: Fitted, sums: WeightSums, cap: float | None, calibrated: bool = False
) -> Summary:
    (x, y), schema, marks = fitted.samples, fitted.schema, marks_of(fitted.samples)
    before = sample_sums(fitted.samples, schema, marks)
    after = before[0], EntrySums(sums.moments, sums.histograms)
    return Summary(
        **vars(balance_of(schema, marks, before, after)),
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
        effective_sample_size=float(sums.weight**2 / sums.square) if sums.square else 0.0,
    )
