"""Draws an estimate over one column or two."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import CenteredNorm, Normalize

from .axes import axes_or_new

Points = dict[Any, np.ndarray]  # It maps each column's name to the points' values in it.


class Quantity(NamedTuple):
    """What was estimated: r or log r, or a derivative of either."""

    derivative: tuple[int, ...]
    log: bool

    @property
    def is_signed(self) -> bool:
        """Says whether it is 0, and not 1, where the samples agree."""
        return self.log or any(self.derivative)

    @property
    def label(self) -> str:
        if any(self.derivative):
            return f"derivative {self.derivative} of {'log r' if self.log else 'r'}"
        return "log density ratio" if self.log else "density ratio"


def plot_curve(
    points: Points,
    value: np.ndarray,
    quantity: Quantity,
    ends: tuple[np.ndarray, np.ndarray],
    band: str,
    ax: Any,
) -> Any:
    """Draws an estimate over one column, with a band between its `ends`, and returns the axes."""
    ax = axes_or_new(ax)
    [(name, x)] = points.items()
    low, high = ends
    order = x.argsort()
    ax.axhline(0 if quantity.is_signed else 1, color="0.6", linewidth=0.8)
    [line] = ax.plot(x[order], value[order], label="estimate")
    if np.isneginf(low).any():  # Where r may be 0, the band of log r runs off the picture.
        drawn = np.r_[0, value, low, high]
        least, most = drawn[np.isfinite(drawn)].min(), drawn[np.isfinite(drawn)].max()
        margin = (most - least) / 20 or 1.0
        ax.set_ylim(least - margin, most + margin)
        low = np.maximum(low, least - margin)
    ax.fill_between(
        x[order], low[order], high[order], color=line.get_color(), alpha=0.2, lw=0, label=band
    )
    ax.set_xlabel(str(name), parse_math=False)
    ax.set_ylabel(quantity.label)
    ax.legend(frameon=False)
    return ax


def plot_surface(points: Points, value: np.ndarray, quantity: Quantity, ax: Any) -> Any:
    """Draws an estimate over two columns, as a mesh or else as dots, and returns the axes."""
    ax = axes_or_new(ax)
    (x_name, x), (y_name, y) = points.items()
    # The scale leaves out the wildest values, which tend to lie where the data are thin.
    limit = float(np.quantile(np.abs(value[np.isfinite(value)]), 0.99)) or 1.0
    value = np.where(np.isneginf(value), -limit, value)
    if quantity.is_signed:
        style = {"cmap": "RdBu_r", "norm": CenteredNorm(halfrange=limit)}
    else:
        style = {"cmap": "viridis", "norm": Normalize(0, limit)}
    xs, column = np.unique(x, return_inverse=True)
    ys, row = np.unique(y, return_inverse=True)
    # Up to three quarters of a grid's points may be absent, as when it was cut to a region.
    fills_grid = len(xs) * len(ys) <= 4 * len(value) and len(xs) < len(value)
    if fills_grid and min(len(xs), len(ys)) > 2:
        grid = np.full((len(ys), len(xs)), np.nan)
        grid[row, column] = value
        drawn = ax.pcolormesh(xs, ys, grid, shading="nearest", rasterized=True, **style)
    else:
        # Dots claim nothing about the space between the points, as triangles would.
        drawn = ax.scatter(x, y, c=value, s=np.clip(2e4 / len(x), 2, 40), linewidths=0, **style)
    extend = "both" if quantity.is_signed else "max"
    ax.figure.colorbar(drawn, ax=ax, label=quantity.label, extend=extend)
    ax.set_xlabel(str(x_name), parse_math=False)
    ax.set_ylabel(str(y_name), parse_math=False)
    return ax
