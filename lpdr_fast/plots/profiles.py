"""Lays out a column's picture as SVG coordinates, 340 units wide. It needs no plotting library."""

from typing import Any, NamedTuple

import numpy as np

_LEFT, _RIGHT = 30, 336
_HISTOGRAM = 110, 16  # its foot and its top
_RATIO = 202, 136
_BAR_WIDTH, _BAR_ROW, _BAR_TOP = 165, 39, 16
_BAR_RATIO = 228, 328
_REACHES = np.array([2, 4, 10])  # the ratio's axis runs from 1 / reach to reach


class Histogram(NamedTuple):
    """Places are along the axis, which may be compressed."""

    edges: np.ndarray
    shares: np.ndarray  # (2, bins): of the new rows and of the old
    places: np.ndarray
    ratio: np.ndarray  # (3, places): the value, low and high; NaN where it is unknown
    ticks: np.ndarray
    labels: list[str]
    is_compressed: bool


class Bars(NamedTuple):
    labels: list[str]
    shares: np.ndarray  # (2, bars)
    ratio: np.ndarray  # (3, bars)


class Profile(NamedTuple):
    histogram: Histogram | None
    bars: Bars | None
    excess: Histogram | None = None  # of the column, less its usual value for the columns `given`
    given: str = ""
    note: str = ""


def lay_out_histogram(histogram: Histogram) -> dict[str, Any]:
    def across(places: np.ndarray) -> np.ndarray:
        return np.interp(places, histogram.edges[[0, -1]], [_LEFT, _RIGHT]).round(1)

    heights = histogram.shares / np.diff(histogram.edges)
    tops = np.interp(heights, [0, heights.max()], _HISTOGRAM)
    steps = np.repeat(across(histogram.edges), 2)
    new, old = (_path(steps, np.r_[_HISTOGRAM[0], np.repeat(t, 2), _HISTOGRAM[0]]) for t in tops)
    known = np.isfinite(histogram.ratio).all(0)
    x, (value, low, high), levels = (
        across(histogram.places[known]),
        *_on_ratio_axis(histogram.ratio[:, known], _RATIO),
    )
    ticks = []
    for place, label in zip(across(histogram.ticks).tolist(), histogram.labels, strict=True):
        half = 3.4 * len(label)
        ticks.append(
            (place, label, "end" if place + half > 340 else "start" if place < half else "middle")
        )
    return {
        "left": _LEFT,
        "right": _RIGHT,
        "new": new,
        "old": old,
        "ratio": _path(x, value),
        "band": _path(np.r_[x, x[::-1]], np.r_[low, high[::-1]]),
        "levels": levels,
        "ticks": _without_overlaps(ticks),
        "is_compressed": histogram.is_compressed,
    }


def lay_out_bars(bars: Bars) -> dict[str, Any]:
    widths = (_BAR_WIDTH * bars.shares / bars.shares.max()).round(1)
    ratio, levels = _on_ratio_axis(bars.ratio, _BAR_RATIO)
    rows = [
        {
            "top": _BAR_TOP + _BAR_ROW * k,
            "label": label,
            "shares": bars.shares[:, k].tolist(),
            "widths": widths[:, k].tolist(),
            "ratio": ratio[:, k].tolist(),
        }
        for k, label in enumerate(bars.labels)
    ]
    bottom = _BAR_TOP + _BAR_ROW * len(rows)
    return {"rows": rows, "levels": levels, "bottom": bottom, "middle": sum(_BAR_RATIO) / 2}


def _on_ratio_axis(
    ratio: np.ndarray, ends: tuple[int, int]
) -> tuple[np.ndarray, list[tuple[float, str]]]:
    """Coordinates on a log scale about 1, with its grid lines. What lies beyond is at the end."""
    logs = np.log(ratio.clip(1e-9, 1e9))
    wanted = np.exp(np.abs(logs[0]).max(initial=0))
    reach = int(_REACHES[min(_REACHES.searchsorted(wanted), len(_REACHES) - 1)])
    levels = list(
        zip((ends[0], sum(ends) / 2, ends[1]), (f"1/{reach}", "1", str(reach)), strict=True)
    )
    return np.interp(logs, np.log([1 / reach, reach]), ends).round(1), levels


def _without_overlaps(ticks: list[tuple[float, str, str]]) -> list[tuple[float, str, str]]:
    kept, free = [], -np.inf
    for place, label, anchor in ticks:
        width = 6.8 * len(label)
        start = place - width * {"start": 0, "middle": 0.5, "end": 1}[anchor]
        if start > free:
            kept.append((place, label, anchor))
            free = start + width + 4
    return kept


def _path(x: np.ndarray, y: np.ndarray) -> str:
    return "M" + "L".join(f"{a:.1f} {b:.1f}" for a, b in zip(x, y, strict=True)) if len(x) else ""
