"""Finds the places where r changes too fast for the windows that suit the rest."""

import numpy as np

from .search import FEWEST_FOR_DETAIL, Candidate, Search, bounded_mass

_CLEAR = 3.5  # standard errors


def emphasis(search: Search, best: Candidate) -> np.ndarray | None:
    """For each cell, how much smaller its window's mass should be; None if alike everywhere.

    The bias of a window of twice the width shows as its gap to the chosen fit.
    """
    cells, samples = search.cells, search.samples
    if min(sample.size for sample in samples) < FEWEST_FOR_DETAIL:
        return None
    value, leverage = cells.fitted(best.bandwidth, best.mass, best.degree)
    wide_mass = bounded_mass(2**search.axes * best.mass, samples)
    wide, _ = cells.fitted(2 * best.bandwidth, wide_mass, best.degree)
    level, chance = np.maximum(np.maximum(value, wide), 0.1), cells.loss.row_weight
    variance = 0.5 * leverage * level * (1 - chance + chance * level)
    excess = (value - wide) ** 2 / (_CLEAR**2 * variance + 1e-300)
    share = cells.denominator_rows @ (excess > 1) / cells.denominator_rows.sum()
    if share > 0.2 or excess.max() < 2.5:
        return None
    return np.clip(excess, 1, 2.0 ** (search.axes + 1)) ** 2
