"""Handles windows on periodic axes.

Rows and points lie within one period of such an axis. A window that crosses its end holds the rows
at the other end, so its sums are added up over its images, which lie whole periods away.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .requests import MomentSums, WindowSet
from .sums import Windows

MOST_PERIODIC_AXES = 5  # Each triples the work. An automatic fit may have this many axes.
_MOST_TURNS = 8  # A window that is widened over more periods is already flat along the axis.


def shifts(periods: np.ndarray, turns: np.ndarray) -> Iterator[np.ndarray]:
    """Yields every shift by up to `turns` periods along each axis, with the zero shift first.

    `periods` is 0 along a straight axis. Its shape is (axes, 1), or (axes, points + padding).
    """
    by_axis = (sorted(range(-k, k + 1), key=abs) for k in (turns * periods.any(1)).tolist())
    return (np.array(steps)[:, None] * periods for steps in itertools.product(*by_axis))


def images(windows: list[Windows], periods: np.ndarray | None) -> Iterator[list[Windows]]:
    """Yields windows about the same points, and then each of their periodic images."""
    yield windows
    if periods is None:
        return
    reach = np.max([window.bandwidth[:, None] * window.radii for window in windows], axis=0)
    turns = (reach / np.where(periods > 0, periods, np.inf))[:, : windows[0].count]
    moves = shifts(periods, np.ceil(turns.max(1, initial=0)).clip(max=_MOST_TURNS).astype(int))
    for move in itertools.islice(moves, 1, None):
        places, tree = windows[0].places + move, windows[0].tree
        if tree is not None:
            tree = tree._replace(columns=places, boxes=tree.boxes + move[:, 0].repeat(2))
        yield [replace(window, places=places, tree=tree) for window in windows]


def summed_around(
    window_set: WindowSet, periods: np.ndarray | None, sums: Callable[[WindowSet], MomentSums]
) -> MomentSums:
    """Returns the total of what `sums` gives for the windows and for all their images."""
    total = sums(window_set)
    if periods is None:
        return total
    for image in itertools.islice(images(window_set.windows, periods), 1, None):
        more = sums(replace(window_set, windows=image))
        for totals, parts in zip(total, more, strict=True):
            for moments, part in zip(totals, parts, strict=True):
                moments[:, : window_set.count] += part[:, : window_set.count]
    return total


def on_circles(places: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Returns the places with each periodic axis bent into a circle of the same length.

    The cosine replaces that axis, and the sines are appended as further axes.
    """
    is_round, bent = periods.any(1), places.copy()
    radii = periods[is_round, : places.shape[1]] / (2 * np.pi)
    angles = places[is_round] / radii
    bent[is_round] = radii * np.cos(angles)
    return np.vstack([bent, radii * np.sin(angles)])
