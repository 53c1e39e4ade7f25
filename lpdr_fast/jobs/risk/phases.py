"""Divides time into phases, within which the data show no change in the map.

A period has too few rows for a surface of its own, and a moving window in time would show a cluster
before it began. So one surface is fitted to each phase, and it reads no row of any other.
"""

from itertools import pairwise

import numpy as np

from .significance import Search

_FEWEST_ROWS = 2  # of each sample, for a fit
_LATTICES = 2  # the widest; a surface seldom resolves what only narrower windows see


def find_phases(search: Search) -> list[tuple[int, int]]:
    """The first period of each phase, and its stop.

    The run that differs most from the rest of its phase, in any window, is cut out of it, for as
    long as the gain in log likelihood exceeds the log of the number of windows and periods.
    """
    people = search.sums.people
    if people.periods == 1:
        return [(0, 1)]
    windows = [lattice.binomials for lattice in search.lattices[-_LATTICES:]]
    earlier = np.pad(people.by_period.cumsum(1), ((0, 0), (1, 0)))
    can_fit = (earlier[:, None] - earlier[:, :, None]).min(0) >= _FEWEST_ROWS
    can_fit |= np.eye(len(can_fit), dtype=bool)  # a cut at a phase's end leaves nothing to fit
    count = sum(len(own.sums) for own in windows)

    def divided(first: int, stop: int) -> list[tuple[int, int]]:
        gains = np.max([own.gains(first, stop) for own in windows], axis=0)
        fits = can_fit[first : stop + 1, first : stop + 1]
        gains *= fits[0, :-1, None] & fits[:-1] & fits[:, -1]
        if gains.max() <= np.log1p(count * (stop - first)):
            return [(first, stop)]
        cuts = first + np.array(np.unravel_index(gains.argmax(), gains.shape))
        ends = np.unique([first, *cuts, stop]).tolist()
        return [phase for piece in pairwise(ends) for phase in divided(*piece)]

    return divided(0, people.periods)
