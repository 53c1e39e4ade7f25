"""What a fit chose, and how well its weights balance the samples."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Shard
from ..fitted import Fitted


class WeightSums(NamedTuple):
    """Over the denominator, for row weights u and ratio weights w."""

    weight: float  # of u w
    square: float  # of (u w)^2
    columns: np.ndarray  # of u w z
    largest: float  # not a sum: the greatest w

    def merged(self, other: "WeightSums") -> "WeightSums":
        return WeightSums(
            self.weight + other.weight,
            self.square + other.square,
            self.columns + other.columns,
            max(self.largest, other.largest),
        )


def capped(weights: Any, cap: float | None) -> Any:
    if cap is not None and not (isinstance(cap, numbers.Real) and cap > 0):
        raise ValueError(f"cap must be a positive number, got {cap!r}")
    return np.minimum(weights, np.inf if cap is None else cap)


def normalized(weights: Any, mean: float) -> Any:
    if mean == 0:
        raise ValueError("every weight is zero, since the samples do not overlap")
    return weights / mean


def weight_sums(columns: np.ndarray, given: np.ndarray | None, weights: np.ndarray) -> WeightSums:
    both = weights if given is None else weights * given
    sums = np.einsum("ar,r->a", columns, both)
    return WeightSums(both.sum(), np.square(both).sum(), sums, weights.max(initial=0))


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Balance is the numerator's mean minus the denominator's, in pooled standard deviations."""

    n_numerator: int
    n_denominator: int
    degree: int
    bandwidth: np.ndarray
    start: Any
    method: str
    blend_gap: float | None  # to the exact fit, in standard errors, root mean square
    uncovered_share: float  # of the numerator, where the denominator has no rows
    cap: float | None
    mean_weight: float
    largest_weight: float
    effective_sample_size: float
    columns: tuple[str, ...]  # a categorical column has an entry for each level
    balance_before: np.ndarray
    balance_after: np.ndarray

    def plot(self, ax: Any = None) -> Any:
        """Draw each column's balance before and after weighting. Returns the axes."""
        from ..plots.estimates import plot_balance

        return plot_balance(self, ax)

    def __repr__(self) -> str:
        gap = (
            "" if self.blend_gap is None else f" ({self.blend_gap:.2f} standard errors from exact)"
        )
        facts = {
            "rows": f"{self.n_numerator:,} numerator, {self.n_denominator:,} denominator",
            "start": getattr(self.start, "__name__", self.start),
            "degree": self.degree,
            "bandwidth": ", ".join(f"{width:.4g}" for width in self.bandwidth),
            "method": self.method + gap,
            "overlap": f"{1 - self.uncovered_share:.1%} of the numerator is covered",
            "mean weight": f"{self.mean_weight:.3f}",
            "largest weight": f"{self.largest_weight:.4g}"
            + " (capped)" * (self.largest_weight == self.cap),
            "effective sample size": f"{self.effective_sample_size:,.0f}",
        }
        width = max(map(len, [*facts, *self.columns]))
        lines = [f"{name:<{width}}  {fact}" for name, fact in facts.items()]
        lines += ["", f"{'balance':<{width}}  {'before':>7}  {'after':>7}"]
        rows = zip(self.columns, self.balance_before, self.balance_after, strict=True)
        lines += [f"{name:<{width}}  {before:7.3f}  {after:7.3f}" for name, before, after in rows]
        return "\n".join(lines)


def _column_sums(shard: Shard, origin: np.ndarray) -> np.ndarray:
    weights = np.ones(len(shard)) if shard.weights is None else shard.weights
    offsets = shard.columns - origin[:, None]
    return np.array(
        [np.einsum("ar,r->a", offsets, weights), np.einsum("ar,ar,r->a", offsets, offsets, weights)]
    )


def summarise(fitted: Fitted, sums: WeightSums, cap: float | None) -> Summary:
    local = fitted.ratio.local
    origin = np.median(local.denominator.pilot.thinned(101).columns, axis=1)
    (x_mean, x_square), (y_mean, y_square) = (
        sample.total(_column_sums, origin) / sample.weight
        for sample in (local.numerator, local.denominator)
    )
    spread = np.sqrt(np.maximum(x_square - x_mean**2 + y_square - y_mean**2, 0) / 2)
    spread = np.where(spread > 0, spread, np.where(x_mean == y_mean, np.inf, 0))
    with np.errstate(divide="ignore", invalid="ignore"):
        before = (x_mean - y_mean) / spread
        after = (x_mean + origin - sums.columns / sums.weight) / spread
    return Summary(
        local.numerator.rows,
        local.denominator.rows,
        local.degree,
        fitted.bandwidth.copy(),
        fitted.start,
        fitted.method,
        fitted.blend_gap,
        fitted.overlap.uncovered,
        cap,
        float(sums.weight / local.denominator.weight),
        float(sums.largest),
        float(sums.weight**2 / sums.square) if sums.square else 0.0,
        tuple(fitted.schema.axis_names),
        before,
        after,
    )
