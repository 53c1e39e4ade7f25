"""What a fit chose, and how well its weights balance the samples."""

import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..data.samples import Shard
from ..data.schema import Schema
from .fitted import Fitted


class WeightSums(NamedTuple):
    """Over the denominator, for row weights u and ratio weights w."""

    weight: float  # of u w
    square: float  # of (u w)^2
    columns: np.ndarray  # as `column_sums` gives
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


def column_sums(
    columns: np.ndarray, weights: np.ndarray, schema: Schema, origin: np.ndarray
) -> np.ndarray:
    """For each of the `entry_names`: the weight of the rows that have it, its sum, and its square's."""
    total, found = weights.sum(), []
    for values, levels, centre in zip(columns, schema.levels, origin, strict=True):
        is_gap = np.isnan(values)
        if levels is None:
            offsets, known = np.where(is_gap, 0, values - centre), np.where(is_gap, 0, weights)
            found.append([[known.sum()], [(known * offsets).sum()], [(known * offsets**2).sum()]])
            shares = weights[is_gap].sum(keepdims=True)
        else:
            codes = np.where(is_gap, len(levels) + 1, values).astype(np.intp)
            shares = np.bincount(codes, weights, len(levels) + 2)
        found.append([np.full(len(shares), total), shares, shares])
    return np.hstack(found)


def entry_names(schema: Schema) -> tuple[list[str], np.ndarray]:
    """And which entries are shown only if some row has them."""
    entries = [
        entry
        for name, levels in zip(schema.labels, schema.levels, strict=True)
        for entry in (
            [(name, False)]
            if levels is None
            else [*((f"{name}={v}", False) for v in levels), (f"{name} (rare levels)", True)]
        )
        + [(f"{name} (gaps)", True)]
    ]
    return [name for name, _ in entries], np.array([is_optional for _, is_optional in entries])


def origin_of(fitted: Fitted) -> np.ndarray:
    """A typical value of each column, so that its sum of squares keeps its digits."""
    few = np.sort(fitted.samples[1].pilot.thinned(101).columns, axis=1)
    return np.nan_to_num(few[np.arange(len(few)), (few == few).sum(1) // 2 - 1])


def weight_sums(
    shard: Shard, weights: np.ndarray, schema: Schema, origin: np.ndarray
) -> WeightSums:
    both = weights * shard.row_weights
    sums = column_sums(shard.columns, both, schema, origin)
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
    counts: bool  # the row weights were taken as counts of independent rows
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
        from ..plots.balance import plot_balance

        both = np.array([self.balance_before, self.balance_after])
        return plot_balance(self.columns, both, self.cap, ax)

    def __repr__(self) -> str:
        gap = (
            "" if self.blend_gap is None else f" ({self.blend_gap:.2f} standard errors from exact)"
        )
        facts = {
            "rows": f"{self.n_numerator:,} numerator, {self.n_denominator:,} denominator",
            "row weights": "counts of independent rows"
            if self.counts
            else "sampling weights, if any",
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


def _shard_sums(shard: Shard, schema: Schema, origin: np.ndarray) -> np.ndarray:
    return column_sums(shard.columns, shard.row_weights, schema, origin)


def summarise(fitted: Fitted, sums: WeightSums, cap: float | None) -> Summary:
    (x, y), (names, is_optional) = fitted.samples, entry_names(fitted.schema)
    totals = [sample.total(_shard_sums, fitted.schema, origin_of(fitted)) for sample in (x, y)]
    shown = ~is_optional | (totals[0][1] != 0) | (totals[1][1] != 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        (x_mean, x_square), (y_mean, y_square), (weighted, _) = (
            own[1:, shown] / own[0, shown] for own in (*totals, sums.columns)
        )
        spread = np.sqrt(np.maximum(x_square - x_mean**2 + y_square - y_mean**2, 0) / 2)
        spread = np.where(spread > 0, spread, np.where(x_mean == y_mean, np.inf, 0))
        before, after = (x_mean - y_mean) / spread, (x_mean - weighted) / spread
    return Summary(
        x.rows,
        y.rows,
        fitted.degree,
        fitted.bandwidth.copy(),
        fitted.start,
        fitted.method,
        x.counts,
        fitted.blend_gap,
        fitted.overlap.uncovered,
        cap,
        float(sums.weight / y.weight),
        float(sums.largest),
        float(sums.weight**2 / sums.square) if sums.square else 0.0,
        tuple(name for name, is_shown in zip(names, shown, strict=True) if is_shown),
        before,
        after,
    )
