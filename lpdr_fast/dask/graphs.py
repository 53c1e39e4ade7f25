"""Builds pieces of task graphs: arguments that are sent once, and reductions in a fixed order."""

import pickle
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import cloudpickle
import dask
from dask.delayed import Delayed

_FAN_IN = 4  # One task of a reduction combines this many values.


def task(function: Callable[..., Any], *args: Any) -> Delayed:
    return dask.delayed(function, pure=False)(*args)


def literal(value: Any) -> Delayed:
    """Returns one node that many tasks can share. Dask neither hashes it nor looks inside."""
    return dask.delayed(value, pure=False, traverse=False)


def partitions(frame: Any) -> list[Delayed]:
    """Returns a Dask frame's partitions, which full optimisation might merge."""
    return frame.simplify().to_delayed(optimize_graph=False)


def pack(value: Any) -> bytes:
    # Protocol 4 gives each task its own writable arrays, which is what the kernels are typed for.
    return cloudpickle.dumps(value, protocol=4)


def unpack(packed: bytes) -> Any:
    return pickle.loads(packed)


def add(left: Any, right: Any) -> Any:
    """Adds two arrays, or two nested sequences of them. None stands for a sum over no rows."""
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple | list):
        return tuple(add(*pair) for pair in zip(left, right, strict=True))
    return left + right


def writable(sums: Any) -> Any:
    """Returns a copy of the sums, since what comes from another task may be read-only or shared."""
    return tuple(map(writable, sums)) if isinstance(sums, tuple | list) else sums.copy()


def _merge(combine: Callable[[Any, Any], Any], *values: Any) -> Any:
    return reduce(combine, values)


def reduce_tree(combine: Callable[[Any, Any], Any], values: Sequence[Delayed]) -> Delayed:
    """Combines neighbours in order, so that rounding never depends on which task ends first."""
    while len(values) > 1:
        values = [
            task(_merge, combine, *values[first : first + _FAN_IN])
            for first in range(0, len(values), _FAN_IN)
        ]
    return values[0]
