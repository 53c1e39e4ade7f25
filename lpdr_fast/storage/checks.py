"""Takes values out of a record. Kernels check no bounds, so nothing reaches them on trust."""

from typing import Any

import numpy as np

from .archive import Record

LARGEST = float(np.finfo(float).max)
SMALLEST = float(np.finfo(float).tiny)
FARTHEST = 1e160  # of a place along an axis: differences and sums of them stay finite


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


def whole(record: Record, name: str, least: int, most: int) -> int:
    require(least <= of_type(record, name, int) <= most, name)
    return int(record[name])


def shaped(record: Record, name: str, shape: tuple[int | None, ...], kind: type = float) -> Any:
    """None stands for any length."""
    values = of_type(record, name, np.ndarray)
    require(values.dtype == kind and values.ndim == len(shape), name)
    require(all(want in (None, own) for want, own in zip(shape, values.shape, strict=True)), name)
    return values


def array(
    record: Record,
    name: str,
    shape: tuple[int | None, ...],
    least: float = -LARGEST,
    most: float = LARGEST,
) -> np.ndarray:
    values = shaped(record, name, shape)
    require(((values >= least) & (values <= most)).all(), name)
    return values


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
