"""Takes values out of a record, checking their types, shapes and ranges.

Kernels check no bounds, so nothing from a file may reach them unchecked.
"""

from typing import Any

import numpy as np

from .archive import Record

LARGEST = float(np.finfo(float).max)
SMALLEST = float(np.finfo(float).tiny)
FARTHEST = 1e160  # Sums and differences of coordinates up to this size stay finite.


def require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"its {name!r} is of the wrong type or shape, or out of range")


def of_type(record: Record, name: str, kind: type) -> Any:
    require(isinstance(record[name], kind), name)
    return record[name]


def number(record: Record, name: str, least: float = 0.0, most: float = LARGEST) -> float:
    value = record[name]
    require(isinstance(value, int | float) and least <= value <= most, name)
    return float(value)


def integer(record: Record, name: str, least: int, most: int) -> int:
    require(least <= of_type(record, name, int) <= most, name)
    return int(record[name])


def shaped(record: Record, name: str, shape: tuple[int | None, ...], kind: type = float) -> Any:
    """Returns an array of that shape and type. In `shape`, None stands for any length."""
    values = of_type(record, name, np.ndarray)
    require(values.dtype == kind and values.ndim == len(shape), name)
    require(
        all(want in (None, length) for want, length in zip(shape, values.shape, strict=True)), name
    )
    return values


def array(
    record: Record,
    name: str,
    shape: tuple[int | None, ...],
    least: float = -LARGEST,
    most: float = LARGEST,
) -> np.ndarray:
    """Returns an array of floats of that shape, none of which is NaN or out of range."""
    values = shaped(record, name, shape)
    require(((values >= least) & (values <= most)).all(), name)
    return values


def as_tuples(value: Any) -> Any:
    """Returns nested lists, as JSON gives them, as nested tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
