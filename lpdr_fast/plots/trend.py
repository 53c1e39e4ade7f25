"""Lays out the monitor's trend and grid. Batches lie across, in percent of any width."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_FOOT, _TOP = 200, 14  # of the trend, in pixels
_HEADROOM = 4  # a limit may raise the axis to so many times the greatest divergence
_TICK_ROOM = 24  # pixels
_CHARACTERS = 90, 34  # of labels that fit along a wide axis, and along a narrow one
_LONGEST_LABEL = 16
_MOST_ROWS = 24
_FAINT = 0.02  # if no divergence is greater, none gets the full shade


def lay_out_trend(
    labels: Sequence[str], value: np.ndarray, low: np.ndarray, high: np.ndarray, limit: np.ndarray
) -> dict[str, Any]:
    """The axis is a square root, on which a shift of twice the size lies twice as high."""
    top = float(limit[limit < _HEADROOM * high.max()].max(initial=high.max())) or 1.0

    def height(values: np.ndarray) -> list[float]:
        return np.interp(np.sqrt(values / top), [0, 1], [_FOOT, _TOP]).round(1).tolist()

    ticks, step = [(float(_FOOT), "0")], 100 / len(labels)
    rounds = np.outer(10.0 ** np.arange(-6, 3), [1, 2, 5]).ravel()
    for tick, y in zip(rounds[rounds <= top], height(rounds), strict=False):
        if ticks[-1][0] - y >= _TICK_ROOM:
            ticks.append((y, np.format_float_positional(tick, 6, trim="-")))
    texts = [t if len(t) <= _LONGEST_LABEL else t[: _LONGEST_LABEL - 1] + "…" for t in labels]
    wide, narrow = (-(-len(texts) * (max(map(len, texts)) + 2) // own) for own in _CHARACTERS)
    return {
        "foot": _FOOT,
        "step": round(step, 4),
        "radius": round(float(np.clip(step, 2.5, 4.5)), 1),
        "across": (step * (np.arange(len(labels)) + 0.5)).round(3).tolist(),
        "value": height(value),
        "low": height(low),
        "high": height(high),
        "limits": [(k, y) for k, y in enumerate(height(limit)) if limit[k] <= top],
        "ticks": ticks,
        "labels": {
            width: [(k, texts[k]) for k in range(every // 2, len(texts) - every // 3, every)]
            for width, every in (("wide", wide), ("narrow", narrow))
        },
    }


def lay_out_grid(
    sizes: Mapping[Any, np.ndarray], marks: Sequence[Mapping[Any, str]]
) -> dict[str, Any]:
    """`sizes` has each column's divergence by batch, and `marks` each batch's marked columns."""
    marked = dict.fromkeys(name for own in marks for name in own)
    every = {name: np.zeros(len(marks)) for name in marked} | dict(sizes)
    names = sorted(every, key=lambda name: (name not in marked, -every[name].max()))
    top = max(_FAINT, *(own.max() for own in every.values()))
    rows = [
        {
            "name": name,
            "sizes": every[name].tolist(),
            "shades": np.sqrt(every[name] / top).round(2).tolist(),
            "marks": [own.get(name, "") for own in marks],
        }
        for name in names[:_MOST_ROWS]
    ]
    return {"rows": rows, "rest": len(names) - len(rows), "top": float(top)}
