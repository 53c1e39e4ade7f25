"""Windows on periodic axes.

Rows and points lie within one period of such an axis. A window that crosses its end holds the rows
at the other end, so its sums are added up over its images, which lie whole periods away.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .requests import Answer, Nest
from .sums import Windows

MOST_PERIODIC_AXES = 5  # as many as an automatic fit may have; each triples the work
_MOST_TURNS = 8  # a window that is widened farther has long been level along the axis


def shifts(periods: np.ndarray, turns: np.ndarray) -> Iterator[np.ndarray]:
    """Every move of up to so many `turns` along each axis, with no move first.

    `periods` is 0 along a straight axis. Its shape is (axes, 1), or (axes, points + padding).
    """
    each = (sorted(range(-k, k + 1), key=abs) for k in (turns * periods.any(1)).tolist())
    return (np.array(own)[:, None] * periods for own in itertools.product(*each))


def images(windows: list[Windows], periods: np.ndarray | None) -> Iterator[list[Windows]]:
    """Of some windows about the same points. The windows themselves come first."""
    yield windows
    if periods is None:
        return
    reach = np.max([own.bandwidth[:, None] * own.radii for own in windows], axis=0)
    turns = (reach / np.where(periods > 0, periods, np.inf))[:, : windows[0].count]
    moves = shifts(periods, np.ceil(turns.max(1, initial=0)).clip(max=_MOST_TURNS).astype(int))
    for move in itertools.islice(moves, 1, None):
        places, tree = windows[0].places + move, windows[0].tree
        if tree is not None:
            tree = tree._replace(columns=places, boxes=tree.boxes + move[:, 0].repeat(2))
        yield [replace(own, places=places, tree=tree) for own in windows]


def summed_around(nest: Nest, periods: np.ndarray | None, sums: Callable[[Nest], Answer]) -> Answer:
    """What `sums` gives for the windows and all their images, added up."""
    total = sums(nest)
    for windows in () if periods is None else list(images(nest.windows, periods))[1:]:
        for wholes, parts in zip(total, sums(replace(nest, windows=windows)), strict=True):
            for whole, part in zip(wholes, parts, strict=True):
                whole[:, : nest.count] += part[:, : nest.count]
    return total


def on_circles(places: np.ndarray, periods: np.ndarray) -> np.ndarray:
    """Each periodic axis is bent into a circle of its own length, whose second axes come last."""
    is_round, bent = periods.any(1), places.copy()
    radii = periods[is_round, : places.shape[1]] / (2 * np.pi)
    bent[is_round] = radii * np.cos(angles := places[is_round] / radii)
    return np.vstack([bent, radii * np.sin(angles)])
