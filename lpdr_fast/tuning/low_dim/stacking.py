"""Takes apart and joins results that hold many pairs of samples.

A result is an array with the pairs along its first axis, or `Cells`, or a named tuple of results.
Any other field of such a tuple is the same for all its pairs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine.binning.cells import Cells


def take_pairs(result: Any, pairs: np.ndarray) -> Any:
    """Returns the result for the pairs at some positions."""
    if isinstance(result, np.ndarray):
        return result[pairs]
    if isinstance(result, Cells):
        return result.take(pairs)
    if not _is_named_tuple(result):
        return result
    # Taking every pair in order is common, and needs no copy.
    if hasattr(result, "pairs") and np.array_equal(pairs, np.arange(len(result.pairs))):
        return result
    return result._make(take_pairs(field, pairs) for field in result)


def join_pairs(results: Sequence[Any]) -> Any:
    """Returns one result that holds the pairs of several, one after another."""
    first = results[0]
    if len(results) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(results)
    if isinstance(first, Cells):
        counts = np.concatenate([cells.counts for cells in results])
        sums = np.concatenate([cells.sums for cells in results], axis=2)
        return Cells(sums, np.append(0, counts.cumsum()))
    if _is_named_tuple(first):
        return first._make(map(join_pairs, zip(*results, strict=True)))
    return first


def _is_named_tuple(value: Any) -> bool:
    return hasattr(value, "_make")
