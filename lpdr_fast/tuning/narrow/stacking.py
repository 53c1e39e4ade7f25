"""Takes apart and joins results that hold many pairs of samples, along each array's first axis."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ...engine.cells import Cells

T = TypeVar("T")


def taken(whole: T, pairs: np.ndarray) -> T:
    """Some pairs of an array, of cells, or of a named tuple of those. Anything else is shared."""
    given: Any = whole
    if hasattr(whole, "pairs") and np.array_equal(pairs, np.arange(len(given.pairs))):
        return whole
    if isinstance(whole, np.ndarray | Cells):
        return given.take(pairs) if isinstance(whole, Cells) else given[pairs]
    return given._make(taken(own, pairs) for own in given) if hasattr(whole, "_make") else whole


def joined(parts: Sequence[Any]) -> Any:
    """The pairs of one part after another."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, Cells):
        counts = np.concatenate([own.counts for own in parts])
        return Cells(np.concatenate([own.sums for own in parts], 2), np.append(0, counts.cumsum()))
    return first._make(map(joined, zip(*parts, strict=True))) if hasattr(first, "_make") else first
