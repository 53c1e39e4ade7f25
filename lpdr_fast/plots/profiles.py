"""Lays out the picture of one column of a drift report, as SVG coordinates.

The y axis of SVG points down, so the foot of a panel has a larger coordinate than its top.
"""

from typing import Any, NamedTuple

import numpy as np

_WIDTH = 340
_LEFT, _RIGHT = 30, 336
_HISTOGRAM_FOOT, _HISTOGRAM_TOP = 110, 16
_RATIO_FOOT, _RATIO_TOP = 202, 136
_LONGEST_BAR, _BAR_ROW_HEIGHT, _BARS_TOP = 165, 39, 16
_BAR_RATIO_LEFT, _BAR_RATIO_RIGHT = 228, 328
_CHARACTER_WIDTH, _LABEL_SPACING = 6.8, 4
_RATIO_LIMITS = 2, 4, 10  # The ratio's axis runs from 1 / limit to limit, for one of these.


class Histogram(NamedTuple):
    """Both samples' histograms and their ratio. Positions are on an axis that may be compressed."""

    edges: np.ndarray
    shares: np.ndarray  # It has the shape (2, bins), with the new rows first.
    middles: np.ndarray
    ratio: np.ndarray  # Its three rows hold the value, low and high by bin, or NaN if unknown.
    ticks: np.ndarray
    labels: list[str]
    is_compressed: bool


class Bars(NamedTuple):
    """Both samples' shares of a few values, and each value's ratio with its interval."""

    labels: list[str]
    shares: np.ndarray  # (2, bars)
    ratio: np.ndarray  # (3, bars)


class Profile(NamedTuple):
    """Everything that is drawn of one column."""

    histogram: Histogram | None
    bars: Bars | None
    excess: Histogram | None = None  # It shows the column less its old mean, for the same `given`.
    given: str = ""
    note: str = ""


def lay_out_histogram(histogram: Histogram) -> dict[str, Any]:
    """Returns the paths, grid lines and ticks that the page's template draws."""

    def x_of(positions: np.ndarray) -> np.ndarray:
        return np.interp(positions, histogram.edges[[0, -1]], [_LEFT, _RIGHT]).round(1)

    densities = histogram.shares / np.diff(histogram.edges)
    tops = np.interp(densities, [0, densities.max()], [_HISTOGRAM_FOOT, _HISTOGRAM_TOP])
    corners = np.repeat(x_of(histogram.edges), 2)
    new, old = (_path(corners, np.r_[_HISTOGRAM_FOOT, t.repeat(2), _HISTOGRAM_FOOT]) for t in tops)
    is_known = np.isfinite(histogram.ratio).all(0)
    x = x_of(histogram.middles[is_known])
    ratio, grid_lines = _on_ratio_axis(histogram.ratio[:, is_known], _RATIO_FOOT, _RATIO_TOP)
    value, low, high = ratio
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "new": new,
        "old": old,
        "ratio": _path(x, value),
        "band": _path(np.r_[x, x[::-1]], np.r_[low, high[::-1]]),
        "grid_lines": grid_lines,
        "ticks": _placed_ticks(x_of(histogram.ticks).tolist(), histogram.labels),
        "is_compressed": histogram.is_compressed,
    }


def lay_out_bars(bars: Bars) -> dict[str, Any]:
    """Returns the rows and grid lines that the page's template draws."""
    widths = (_LONGEST_BAR * bars.shares / bars.shares.max()).round(1)
    ratio, grid_lines = _on_ratio_axis(bars.ratio, _BAR_RATIO_LEFT, _BAR_RATIO_RIGHT)
    rows = [
        {
            "top": _BARS_TOP + _BAR_ROW_HEIGHT * k,
            "label": label,
            "shares": bars.shares[:, k].tolist(),
            "widths": widths[:, k].tolist(),
            "ratio": ratio[:, k].tolist(),
        }
        for k, label in enumerate(bars.labels)
    ]
    return {
        "rows": rows,
        "grid_lines": grid_lines,
        "bottom": _BARS_TOP + _BAR_ROW_HEIGHT * len(rows),
        "middle": (_BAR_RATIO_LEFT + _BAR_RATIO_RIGHT) / 2,
    }


def _on_ratio_axis(
    ratio: np.ndarray, start: int, end: int
) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """Returns coordinates on a log scale that is centred on 1, and the scale's grid lines.

    A ratio beyond the scale is drawn at its end.
    """
    logs = np.log(ratio.clip(1e-9, 1e9))
    needed = np.exp(np.abs(logs[0]).max(initial=0))
    limit = next((limit for limit in _RATIO_LIMITS if limit >= needed), _RATIO_LIMITS[-1])
    grid_lines = [(start, f"1/{limit}"), ((start + end) / 2, "1"), (end, str(limit))]
    return np.interp(logs, np.log([1 / limit, limit]), [start, end]).round(1), grid_lines


def _placed_ticks(xs: list[float], labels: list[str]) -> list[tuple[float, str, str]]:
    """Returns the x, label and SVG anchor of each tick whose label clears the one before it."""
    ticks, free_from = [], -np.inf
    for x, label in zip(xs, labels, strict=True):
        width = _CHARACTER_WIDTH * len(label)
        if x + width / 2 > _WIDTH:
            anchor, start = "end", x - width
        elif x < width / 2:
            anchor, start = "start", x
        else:
            anchor, start = "middle", x - width / 2
        if start > free_from:
            ticks.append((x, label, anchor))
            free_from = start + width + _LABEL_SPACING
    return ticks


def _path(x: np.ndarray, y: np.ndarray) -> str:
    """Returns the SVG path through some points."""
    return "M" + "L".join(f"{a:.1f} {b:.1f}" for a, b in zip(x, y, strict=True)) if len(x) else ""
