"""Moves numbers a little, so that a value which few people hold is neither saved nor shown."""

from typing import Any

import numpy as np

from .people import FEWEST_PEOPLE, People

# A grid with this offset and scale holds no whole or decimal number, nor the midpoint of two.
_IRRATIONAL = (3 - 5**0.5) / 2
_ROUND_STEPS = np.array([1.0, 2.0, 5.0])
_SMALLEST_STEP = 1e-150  # This keeps the logarithm of a step finite.


def on_grid(values: Any, steps: Any, rounding: Any = np.rint) -> np.ndarray:
    """Returns the values rounded to a grid of spacing `steps` that holds no round number."""
    return (rounding(values / steps - _IRRATIONAL) + _IRRATIONAL) * steps


def blurring_frame(distinct: np.ndarray) -> tuple[float, float]:
    """Returns an origin and a scale for `blurred`, from a column's sorted distinct values.

    Both follow any change of the column's unit of measurement. A column with very few values gets
    constants instead, since an origin and a scale would reveal those values.
    """
    if len(distinct) < 2 * FEWEST_PEOPLE:
        return 0.0, _IRRATIONAL
    middle = distinct[len(distinct) // 4 : -(len(distinct) // 4)]
    origin = float(middle.mean())
    return origin, _IRRATIONAL * float(np.abs(middle - origin).mean())


def blurred(values: np.ndarray, room: np.ndarray, frame: tuple[float, float]) -> np.ndarray:
    """Returns each value moved by up to a quarter of its `room`.

    The move is a rounding, so it cannot be undone. `frame` is the grid's origin and scale.
    """
    origin, scale = frame
    with np.errstate(all="ignore"):
        positions = (values - origin) / scale
        # Each step is the power of two that lies between a quarter and a half of the room.
        steps = np.ldexp(0.25, np.frexp(room / scale)[1])
        moves = (on_grid(positions, steps) - positions) * scale
    # A value stays where its room is below the precision of a float.
    return values + np.where(np.abs(moves) <= room / 4, moves, 0)


def rounded_for_many(
    points: np.ndarray, values: np.ndarray, people: People, finest: float = 0.0
) -> np.ndarray:
    """Returns each point, rounded until enough people's `values` round to the same number.

    The steps are 1, 2 or 5 times a power of ten, and begin at the power just below `finest`. If
    that is 0, a point that enough people hold is not rounded. The result is NaN if too few people
    have a value at all.
    """
    rounded = np.full(len(points), np.nan)
    known = ~np.isnan(values)
    if not people.take(known).are_enough():
        return rounded
    order = np.argsort(values)[: np.count_nonzero(known)]
    values, people = values[order], people.take(order)

    def are_enough_within(low: float, high: float) -> bool:
        rows = slice(values.searchsorted(low), values.searchsorted(high, "right"))
        return people.take(rows).are_enough()

    for i, point in enumerate(points.tolist()):
        if not finest and are_enough_within(point, point):
            rounded[i] = point
            continue
        first_step = finest or np.abs(values - point).min(initial=np.inf, where=values != point)
        power = int(np.floor(np.log10(max(first_step, _SMALLEST_STEP))))
        while np.isnan(rounded[i]):
            for step in (_ROUND_STEPS * 10.0**power).tolist():
                # The outer rounding clears the product's error, and adding 0.0 turns -0.0 into 0.0.
                centre = round(round(point / step) * step, -power) + 0.0
                if are_enough_within(centre - step / 2, centre + step / 2):
                    rounded[i] = centre
                    break
            power += 1
    return rounded
