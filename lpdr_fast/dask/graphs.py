"""Pieces of task graphs: arguments sent once, and reductions in a fixed order."""

import pickle
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import cloudpickle
import dask
from dask.delayed import Delayed

_FAN_IN = 4


def task(function: Callable[..., Any], *args: Any) -> Delayed:
    return dask.delayed(function, pure=False)(*args)


def literal(value: Any) -> Delayed:
    """One node that many tasks can share. Dask neither hashes it nor looks inside."""
    return dask.delayed(value, pure=False, traverse=False)


def pack(value: Any) -> bytes:
    # Protocol 4 gives each task its own writable arrays, which is what the kernels are typed for.
    return cloudpickle.dumps(value, protocol=4)


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


def add(left: Any, right: Any) -> Any:
    """The sum of two arrays, or of two nested sequences of them. None is a sum of no rows."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple | list):
        return tuple(add(*pair) for pair in zip(left, right, strict=True))
    return left + right


def writable(sums: Any) -> Any:
    """A copy. What comes from another task may be read-only, or shared."""
    return tuple(map(writable, sums)) if isinstance(sums, tuple | list) else sums.copy()


def _merge(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(combine, values)


def reduce_tree(combine: Callable[[Any, Any], Any], values: Sequence[Delayed]) -> Delayed:
    """Neighbours are combined in order, so rounding never depends on which task ends first."""
    while len(values) > 1:
        values = [
            task(_merge, combine, *values[first : first + _FAN_IN])
            for first in range(0, len(values), _FAN_IN)
        ]
    return values[0]
