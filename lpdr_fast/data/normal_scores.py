"""Maps a binned column to its normal scores, by a smooth and increasing function.

A bin's normal score is the standard normal quantile of its mid-rank. The map is a piecewise cubic
through a few of those scores, its knots.
"""

import numpy as np
from scipy.special import ndtri

from .bins import POINT_MASS_SHARE

# No row may lie more spreads from the centre, which one normal value in 250,000 does.
MOST_SPREADS = 4.6
_LEAST_SPREAD = 1 / (MOST_SPREADS + 1.5)  # This is a share of the distance to the farthest value.
_FEWEST_PIECES, _MOST_PIECES = 8, 24
# This share of the rows is imagined beyond a hard edge, which makes the map about as steep at the
# edge as beside it.
_BEYOND_EDGE = 0.3
# These bound the density at an end over that just inside it: a tail has less, a hard edge more.
_EDGE_DENSITIES = 0.3, 0.6


def standardised(values: np.ndarray, shares: np.ndarray) -> tuple[float, float, np.ndarray]:
    """Returns the weighted mean and spread of sorted values, and the values in those terms.

    The spread has a floor, or a rare flag would lie dozens of standard deviations out.
    """
    centre = float(values @ shares)
    # Tiny values would square to zero, so they are scaled first.
    reach = max(centre - values[0], values[-1] - centre) or 1.0
    offsets = (values - centre) / reach
    spread = max(float(offsets**2 @ shares) ** 0.5, _LEAST_SPREAD)
    return centre, spread * reach, offsets / spread


def normal_scores(values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, bool]:
    """Returns each bin's standardised normal score, and whether either end is a hard edge."""
    cumulative = rows.cumsum()
    total = cumulative[-1]
    below = _rows_beyond(values, rows)
    above = _rows_beyond(-values[::-1], rows[::-1])
    ranks = (below + cumulative - rows / 2) / (below + total + above)
    return standardised(ndtri(ranks), rows / total)[2], below + above > 0


def _rows_beyond(values: np.ndarray, rows: np.ndarray) -> float:
    """Returns the rows to imagine below the least value, where the density does not fall off.

    Ranks count them too. Otherwise the map would make a tail of the last few real rows, and its
    slope at a hard edge would have no bound. A point mass at the end is its own tail.
    """
    total = rows.sum()
    ranks = rows.cumsum() - (rows + rows[0]) / 2
    # The mean spacing of the first few rows is compared with that of the first fifth.
    counts = np.array([min(total**0.5 / 2, 0.1 * total), 0.2 * total])
    at_end, inside = np.interp(counts, ranks, values - values[0]) / counts
    hardness = np.interp(inside / at_end, _EDGE_DENSITIES, (0, 1)) if at_end > 0 else 0.0
    return float(hardness * _BEYOND_EDGE * max(total - rows[0] / POINT_MASS_SHARE, 0))


def knots_of(values: np.ndarray, scores: np.ndarray, rows: float) -> np.ndarray:
    """Returns some values and their scores, of shape (2, knots), evenly spaced in score."""
    # Few knots keep the map smooth, since each quantile has its noise.
    count = int(min(max(rows ** (1 / 3), _FEWEST_PIECES), _MOST_PIECES))
    # The small shift keeps rounding from carrying a knot past the bin that it falls on.
    wanted = scores[0] + (scores[-1] - scores[0]) * (np.arange(count + 1) - 1e-6) / count
    at = scores.searchsorted(wanted)
    before_jumps = at[1:][np.diff(at) == 0] - 1
    at = np.unique(np.concatenate([at, before_jumps]).clip(0, len(values) - 1))
    knots = np.array([values[at], scores[at]])
    if len(at) == 1:
        return knots
    # The map goes on for one more piece at each end, since the support does not end at a row.
    return np.pad(knots, ((0, 0), (1, 1)), "reflect", reflect_type="odd")


def cubic_pieces(knots: np.ndarray) -> np.ndarray:
    """Returns the increasing cubic between each two knots, of shape (knots - 1, 5).

    A row holds the piece's origin, 1 / its width, and the coefficients of t, t² and t³ for t from
    0 to 1. The slope at a knot is the harmonic mean of the secants beside it, which keeps the map
    monotone (Fritsch and Butland). SciPy's `PchipInterpolator` weights that mean by the widths, so
    it gives another curve.
    """
    widths, rises = np.diff(knots)
    runs = widths / rises
    slopes = 2 / (np.append(runs[:1], runs) + np.append(runs, runs[-1:]))
    left, right = slopes[:-1] * widths, slopes[1:] * widths
    coefficients = left, 3 * rises - 2 * left - right, left + right - 2 * rises
    return np.array([knots[0, :-1], 1 / widths, *coefficients]).T
