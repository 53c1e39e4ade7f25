"""Per-thread working memory."""

import numba
import numpy as np

from .compiling import INNER, int64

_CACHE_LINE = 64


@numba.njit(**INNER)
def scratch(rows: int, columns: int) -> np.ndarray:
    """A matrix of zeros that starts on a cache line, where vector loads are twice as fast."""
    size = rows * columns
    store = np.empty(size + _CACHE_LINE // 8)
    for i in range(len(store)):
        store[i] = 0.0
    skip = (-int64(store.ctypes.data) % _CACHE_LINE) // 8
    return store[skip : skip + size].reshape((rows, columns))
