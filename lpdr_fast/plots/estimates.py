"""Draws estimates and balance. Needs Matplotlib."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import CenteredNorm, Normalize

from ..inference.estimate import Estimate
from ..inference.summary import Summary

_BALANCED = 0.1  # pooled standard deviations: the usual rule of thumb


def plot_estimate(
    estimate: Estimate, ax: Any = None, confidence_level: float = 0.95, simultaneous: bool = False
) -> Any:
    """A curve with its band for one column, or a surface for two. Returns the axes."""
    points = estimate.points
    if len(points) > 2:
        raise ValueError(
            f"plot draws one or two columns, and this model has {len(points)}; use to_frame to "
            "draw a slice"
        )
    if categories := [name for name, column in points.items() if column.dtype == object]:
        raise ValueError(f"plot needs numeric columns, and {categories[0]!r} is categorical")
    if not np.isfinite(estimate.value).any():
        raise ValueError("there is nothing to plot: no point has an estimate")
    if len(points) == 2:
        return _draw_surface(estimate, _axes(ax))
    low, high = estimate.confidence_interval(confidence_level, simultaneous=simultaneous)
    kind = "simultaneous" if simultaneous else "pointwise"
    return _draw_curve(estimate, low, high, f"{100 * confidence_level:g}% {kind} band", _axes(ax))


def plot_balance(summary: Summary, ax: Any = None) -> Any:
    """Each column's standardised difference in means, before and after. Returns the axes."""
    rows = np.arange(len(summary.columns))
    ax = _axes(ax, figsize=(6, 1.4 + 0.28 * len(rows)))
    ax.axvspan(-_BALANCED, _BALANCED, color="0.92", linewidth=0)
    ax.axvline(0, color="0.5", linewidth=0.8)
    # A column that parts the samples has no finite difference, and must not just vanish.
    both = np.array([summary.balance_before, summary.balance_after])
    edge = 1.15 * np.abs(both[np.isfinite(both)]).max(initial=1)
    before, after = both.clip(-edge, edge)
    ax.hlines(rows, before, after, color="0.75", linewidth=1)
    cap = "" if summary.cap is None else f", capped at {summary.cap:g}"
    ax.plot(before, rows, "o", color="C1", markerfacecolor="white", label="before")
    ax.plot(after, rows, "o", color="C0", label=f"after{cap}")
    names = np.char.add(summary.columns, np.where(np.isinf(both).any(0), " (infinite)", ""))
    ax.set_yticks(rows, names, parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel("numerator minus denominator, in standard deviations")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)
    return ax


def _axes(ax: Any, **figure: Any) -> Any:
    return plt.subplots(layout="constrained", **figure)[1] if ax is None else ax


def _quantity(estimate: Estimate) -> str:
    return f"derivative {estimate.derivative} of r" if any(estimate.derivative) else "density ratio"


def _draw_curve(estimate: Estimate, low: np.ndarray, high: np.ndarray, band: str, ax: Any) -> Any:
    [(name, x)] = estimate.points.items()
    order = x.argsort()
    ax.axhline(0 if any(estimate.derivative) else 1, color="0.6", linewidth=0.8)
    [line] = ax.plot(x[order], estimate.value[order], label="estimate")
    ax.fill_between(
        x[order], low[order], high[order], color=line.get_color(), alpha=0.2, lw=0, label=band
    )
    ax.set(xlabel=str(name), ylabel=_quantity(estimate))
    ax.legend(frameon=False)
    return ax


def _draw_surface(estimate: Estimate, ax: Any) -> Any:
    (x_name, x), (y_name, y) = estimate.points.items()
    value = estimate.value
    # The scale leaves out the wildest values, which tend to lie where the data are thin.
    limit = float(np.nanquantile(np.abs(value), 0.99)) or 1.0
    if any(estimate.derivative):
        style = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=limit)}
    else:
        style = {"cmap": "viridis", "norm": Normalize(0, limit)}
    (xs, column), (ys, row) = (np.unique(axis, return_inverse=True) for axis in (x, y))
    # A grid may have gaps, as when it was cut to a region.
    if min(len(xs), len(ys)) > 2 and len(xs) * len(ys) <= 4 * len(value) and len(xs) < len(value):
        grid = np.full((len(ys), len(xs)), np.nan)
        grid[row, column] = value
        drawn = ax.pcolormesh(xs, ys, grid, shading="nearest", rasterized=True, **style)
    else:
        # Dots claim nothing about the gaps between the points, as triangles would.
        drawn = ax.scatter(x, y, c=value, s=np.clip(2e4 / len(x), 2, 40), linewidths=0, **style)
    extend = "both" if any(estimate.derivative) else "max"
    ax.figure.colorbar(drawn, ax=ax, label=_quantity(estimate), extend=extend)
    ax.set(xlabel=str(x_name), ylabel=str(y_name))
    return ax
