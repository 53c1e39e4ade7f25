"""Divides time into segments, within which the data show no change in the map.

A time slice has too few rows for a surface of its own, and a moving window in time would show a
cluster before it began. So one surface is fitted to each segment, and neither that surface nor a
test reads the rows of another. The method is circular binary segmentation.
"""

from itertools import pairwise
from math import comb

import numpy as np

from ...engine.episodes import Binomials
from .counts import CaseCounts

_FEWEST_ROWS = 2  # A fit needs this many cases, and as many controls.


def find_segments(windows: list[Binomials], counts: CaseCounts) -> list[tuple[int, int]]:
    """Returns the first time slice of each segment, and the slice that it stops before.

    The run of slices that differs most from the rest of its segment, in any window, is cut out of
    it. This goes on for as long as the gain in log likelihood exceeds the log of the number of
    windows and runs that were tried.
    """
    cumulative = np.pad(counts.by_slice.cumsum(1), ((0, 0), (1, 0)))
    # Entry (i, j) says whether the slices from i up to j have enough rows, or are an empty run.
    is_allowed = (cumulative[:, None] - cumulative[:, :, None]).min(0) >= _FEWEST_ROWS
    np.fill_diagonal(is_allowed, True)
    window_count = sum(len(binomials.sums) for binomials in windows)

    def divided(first: int, stop: int) -> list[tuple[int, int]]:
        gains = np.max([binomials.gains(first, stop) for binomials in windows], axis=0)
        allowed = is_allowed[first : stop + 1, first : stop + 1]
        before, during, after = allowed[0, :-1, None], allowed[:-1], allowed[:, -1]
        gains *= before & during & after
        if gains.max() <= np.log1p(window_count * comb(stop - first + 1, 2)):
            return [(first, stop)]
        cuts = first + np.array(np.unravel_index(gains.argmax(), gains.shape))
        ends = np.unique([first, *cuts, stop]).tolist()
        return [segment for piece in pairwise(ends) for segment in divided(*piece)]

    return divided(0, counts.slice_count)
