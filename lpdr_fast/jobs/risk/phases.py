"""Divides time into phases, within which the data show no change in the map.

A period has too few rows for a surface of its own, and a moving window in time would show a cluster
before it began. So one surface is fitted to each phase, and neither it nor a test reads the rows of
any other.
"""

from itertools import pairwise
from math import comb

import numpy as np

from ...engine.episodes import Binomials
from .people import People

_FEWEST_ROWS = 2  # of each sample, for a fit


def find_phases(windows: list[Binomials], people: People) -> list[tuple[int, int]]:
    """The first period of each phase, and its stop.

    The run that differs most from the rest of its phase, in any window, is cut out of it, for as
    long as the gain in log likelihood exceeds the log of the number of windows and runs tried.
    """
    earlier = np.pad(people.by_period.cumsum(1), ((0, 0), (1, 0)))
    can_fit = (earlier[:, None] - earlier[:, :, None]).min(0) >= _FEWEST_ROWS
    can_fit |= np.eye(len(can_fit), dtype=bool)  # a cut at a phase's end leaves nothing to fit
    count = sum(len(own.sums) for own in windows)

    def divided(first: int, stop: int) -> list[tuple[int, int]]:
        gains = np.max([own.gains(first, stop) for own in windows], axis=0)
        fits = can_fit[first : stop + 1, first : stop + 1]
        gains *= fits[0, :-1, None] & fits[:-1] & fits[:, -1]
        if gains.max() <= np.log1p(count * comb(stop - first + 1, 2)):
            return [(first, stop)]
        cuts = first + np.array(np.unravel_index(gains.argmax(), gains.shape))
        ends = np.unique([first, *cuts, stop]).tolist()
        return [phase for piece in pairwise(ends) for phase in divided(*piece)]

    return divided(0, people.periods)
