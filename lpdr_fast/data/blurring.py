"""Moves numbers a little, so that a value which few people hold is neither saved nor shown."""

from typing import Any

import numpy as np

from .people import FEWEST_PEOPLE, People

# A grid with this offset and unit meets no whole or decimal number, nor lies midway between two.
_IRRATIONAL = (3 - 5**0.5) / 2
_ROUND = np.array([1.0, 2.0, 5.0])


def on_grid(values: Any, steps: Any, rounding: Any = np.rint) -> np.ndarray:
    """Rounded to a grid of those steps that holds no round number."""
    return (rounding(values / steps - _IRRATIONAL) + _IRRATIONAL) * steps


def frame_of(distinct: np.ndarray) -> tuple[float, float]:
    """An origin and a unit for `blurred`, from a column's sorted values.

    They follow any change of the column's unit, unless it has so few values that they would tell.
    """
    if len(distinct) < 2 * FEWEST_PEOPLE:
        return 0.0, _IRRATIONAL
    middle = distinct[len(distinct) // 4 : -(len(distinct) // 4)]
    origin = float(middle.mean())
    return origin, _IRRATIONAL * float(np.abs(middle - origin).mean())


def blurred(values: np.ndarray, room: np.ndarray, frame: tuple[float, float]) -> np.ndarray:
    """Each value is moved by up to a quarter of its `room`, in a way that cannot be undone."""
    origin, unit = frame
    with np.errstate(all="ignore"):
        places, steps = (values - origin) / unit, np.ldexp(0.25, np.frexp(room / unit)[1])
        moves = (on_grid(places, steps) - places) * unit
    # The move is lost where the room is below the precision of a float.
    return values + np.where(np.abs(moves) <= room / 4, moves, 0)


def rounded_for_many(
    points: np.ndarray, values: np.ndarray, people: People, finest: float = 0.0
) -> np.ndarray:
    """Each point, rounded until enough people have values that round to the same number.

    Steps are 1, 2 or 5 times a power of ten, from `finest` up. A value that enough people hold
    needs none. The result is NaN if too few people have a value at all.
    """
    found = np.full(len(points), np.nan)
    if not people.take(known := ~np.isnan(values)).are_enough():
        return found
    order = np.argsort(values)[: np.count_nonzero(known)]
    values, people = values[order], people.take(order)

    def are_many(low: float, high: float) -> bool:
        rows = slice(values.searchsorted(low), values.searchsorted(high, "right"))
        return people.take(rows).are_enough()

    for i, point in enumerate(points.tolist()):
        if not finest and are_many(point, point):
            found[i] = point
            continue
        least = finest or np.abs(values - point).min(initial=np.inf, where=values != point)
        power = int(np.floor(np.log10(max(least, 1e-150))))
        while np.isnan(found[i]):
            for step in (_ROUND * 10.0**power).tolist():
                centre = round(round(point / step) * step, -power) + 0.0
                if are_many(centre - step / 2, centre + step / 2):
                    found[i] = centre
                    break
            power += 1
    return found
