"""Lays out the monitor's trend and its grid of columns by batches, as SVG coordinates.

Batches run from left to right. Their positions are percentages, so the page may have any width.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .text import shortened

_FOOT, _TOP = 200, 14  # These bound the trend, in pixels from the top of its picture.
_HEADROOM = 4  # To show a limit, the axis may rise to this many times the greatest divergence.
_TICK_SPACING = 24  # Ticks are at least this many pixels apart.
_CHARACTERS = {"wide": 90, "narrow": 34}  # This many fit along the axis, on each kind of screen.
_LONGEST_LABEL = 16
_MOST_ROWS = 24
_FAINT = 0.02  # A smaller divergence never gets the full shade, even if it is the greatest.


def lay_out_trend(
    labels: Sequence[str], value: np.ndarray, low: np.ndarray, high: np.ndarray, limit: np.ndarray
) -> dict[str, Any]:
    """Returns the coordinates of each batch's divergence, interval and limit, and of the axes.

    The scale is a square root, on which a shift of twice the size lies twice as high.
    """
    top = float(limit[limit < _HEADROOM * high.max()].max(initial=high.max())) or 1.0

    def y_of(values: np.ndarray) -> list[float]:
        return np.interp(np.sqrt(values / top), [0, 1], [_FOOT, _TOP]).round(1).tolist()

    round_values = np.outer(10.0 ** np.arange(-6, 3), [1, 2, 5]).ravel()
    round_values = round_values[round_values <= top]
    ticks = [(float(_FOOT), "0")]
    for tick, y in zip(round_values, y_of(round_values), strict=True):
        if ticks[-1][0] - y >= _TICK_SPACING:
            ticks.append((y, np.format_float_positional(tick, 6, trim="-")))
    step = 100 / len(labels)
    texts = [shortened(label, _LONGEST_LABEL) for label in labels]
    return {
        "foot": _FOOT,
        "step": round(step, 4),
        "radius": round(float(np.clip(step, 2.5, 4.5)), 1),
        "across": (step * (np.arange(len(labels)) + 0.5)).round(3).tolist(),
        "value": y_of(value),
        "low": y_of(low),
        "high": y_of(high),
        "limits": [(k, y) for k, y in enumerate(y_of(limit)) if limit[k] <= top],
        "ticks": ticks,
        "labels": {screen: _thinned(texts, room) for screen, room in _CHARACTERS.items()},
    }


def lay_out_grid(
    sizes: Mapping[Any, np.ndarray], marks: Sequence[Mapping[Any, str]]
) -> dict[str, Any]:
    """Returns a shaded row for each of the leading columns, with the marked ones first.

    `sizes` has each column's divergence by batch, and `marks` has each batch's marked columns.
    """
    marked = dict.fromkeys(name for batch in marks for name in batch)
    # A column that only some batches have is marked there, but has no divergence.
    sizes = {name: np.zeros(len(marks)) for name in marked} | dict(sizes)
    names = sorted(sizes, key=lambda name: (name not in marked, -sizes[name].max()))
    top = max(_FAINT, *(by_batch.max() for by_batch in sizes.values()))
    rows = [
        {
            "name": name,
            "sizes": sizes[name].tolist(),
            "shades": np.sqrt(sizes[name] / top).round(2).tolist(),
            "marks": [batch.get(name, "") for batch in marks],
        }
        for name in names[:_MOST_ROWS]
    ]
    return {"rows": rows, "rest": len(names) - len(rows), "top": float(top)}


def _thinned(labels: list[str], characters: int) -> list[tuple[int, str]]:
    """Returns evenly spaced labels, with their positions, that fit in this many characters."""
    stride = math.ceil(len(labels) * (max(map(len, labels)) + 2) / characters)
    return [(k, labels[k]) for k in range(stride // 2, len(labels) - stride // 3, stride)]
