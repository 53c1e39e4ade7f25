"""Extends a map's grid to its edges, both for drawn contours and for exported ones."""

import numpy as np


def with_edges(centres: np.ndarray) -> np.ndarray:
    """Returns the cells' centres along one axis, with the map's edge added at each end."""
    first, last = 1.5 * centres[0] - 0.5 * centres[1], 1.5 * centres[-1] - 0.5 * centres[-2]
    return np.r_[first, centres, last]
