"""Checks the options of `fit`."""

import math
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.schema import Schema
from .fitting.local import KERNELS
from .moments.basis import MAX_DEGREE, MAX_TERMS, count_terms
from .moments.circles import MOST_PERIODIC_AXES

_LEAST_BANDWIDTH = 1e-150  # The square of a smaller one would come close to underflow.
_CATEGORY_BANDWIDTH = 0.5  # This is less than the distance between levels, so a window holds one.


@dataclass(frozen=True)
class Options:
    """The checked options of a fit. A degree or a bandwidth of None is chosen automatically."""

    degree: int | None
    bandwidth: np.ndarray | None  # (columns,)
    kernel: str
    trim: float
    start: Any
    method: str
    workers: int
    progress: bool
    round_windows: bool = False  # If so, all axes share one tuned bandwidth, in their common unit.
    needs_intervals: bool = True


def read_options(
    schema: Schema,
    *,
    degree: Any = "auto",
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    trim: float = 0.0,
    start: Any = "auto",
    method: str = "auto",
    workers: int = -1,
    progress: bool = False,
) -> Options:
    """Returns the options of `fit`, checked against the columns. Raises ValueError on a bad one."""
    if not (isinstance(trim, (float, numbers.Real)) and 0 <= trim < np.inf):
        raise ValueError(f"trim must be a finite number, at least 0, got {trim!r}")
    if not callable(start):
        check_choice("start", start, ("auto", None, "linear", "quadratic"), ", or a callable")
    widths = None if is_auto(bandwidth) else _read_bandwidth(bandwidth, schema)
    check_periods(widths, schema)
    return Options(
        None if is_auto(degree) else whole_number("degree", degree, 0, MAX_DEGREE),
        widths,
        check_choice("kernel", kernel, tuple(KERNELS)),
        float(trim),
        start,
        check_choice("method", method, ("auto", "exact", "blended")),
        thread_count(workers),
        bool(progress),
    )


def listed_options(
    bandwidth: Any, degree: Any, bandwidths: Any, degrees: Any
) -> dict[str, list[Any]]:
    """Returns the lists that were given, under the keys "bandwidth" and "degree"."""
    listed = {}
    for name, one, several in ("bandwidth", bandwidth, bandwidths), ("degree", degree, degrees):
        if several is None:
            continue
        if not is_auto(one):
            raise ValueError(f"give {name} or {name}s, not both")
        values = several.tolist() if isinstance(several, np.ndarray) else several
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        listed[name] = list(values) if is_list else []
        if not listed[name]:
            raise ValueError(f"{name}s must be a list of one {name} or more, got {several!r}")
    return listed


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def pools_levels(bandwidth: Any, start: Any) -> bool:
    """Says whether a fit pools rare levels. A given bandwidth and a user's start need each one."""
    return is_auto(bandwidth) and not callable(start)


def check_choice(name: str, value: Any, allowed: tuple[Any, ...], more: str = "") -> Any:
    """Returns `value` if it is `allowed`. `more` extends the list of choices in the error."""
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, allowed))}{more}, got {value!r}"
        )
    return value


def whole_number(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, (int, numbers.Integral))
        or not least <= int(value) <= most
    ):
        limits = f"of at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
        raise ValueError(f"{name} must be a whole number {limits}, got {value!r}")
    return operator.index(value)


def check_level(confidence_level: float) -> float:
    if not (isinstance(confidence_level, numbers.Real) and 0 < confidence_level < 1):
        raise ValueError(f"confidence_level must lie between 0 and 1, got {confidence_level!r}")
    return float(confidence_level)


def check_terms(axes: int, degree: int, what: str = "degree") -> None:
    if (terms := count_terms(axes, degree)) > MAX_TERMS:
        raise ValueError(
            f"{what} {degree} in {axes} dimensions has {terms:,} terms; the limit is {MAX_TERMS}"
        )


def thread_count(workers: int) -> int:
    """Returns `workers`, or for -1 the number of processors that this process may use."""
    if workers != -1:
        return whole_number("workers, unless -1,", workers, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_periods(bandwidth: np.ndarray | None, schema: Schema) -> None:
    """Raises ValueError if a window would overlap itself, or too many axes are periodic."""
    if bandwidth is None or not schema.periods:
        return
    used = {i: period for i, period in schema.periods.items() if bandwidth[i] < np.inf}
    if len(used) > MOST_PERIODIC_AXES:
        raise ValueError(
            f"{len(used)} columns are periodic; with a given bandwidth the limit is "
            f"{MOST_PERIODIC_AXES}"
        )
    for i, period in used.items():
        if bandwidth[i] > period / 2:
            raise ValueError(
                f"the bandwidth of column {schema.labels[i]!r} is {bandwidth[i]:g}, but it must be "
                f"at most half of its period of {period:g}. Give inf to ignore the column"
            )


def _read_bandwidth(bandwidth: Any, schema: Schema) -> np.ndarray:
    """Returns a bandwidth for each column, from a number, a sequence or a mapping by name."""
    columns = len(schema.kinds)
    if (
        isinstance(bandwidth, float)
        and _LEAST_BANDWIDTH <= bandwidth < np.inf
        and not schema.has_categories
    ):  # This usual case is kept quick.
        return np.array([bandwidth] * columns)
    if isinstance(bandwidth, Mapping) or hasattr(bandwidth, "keys"):
        named, names = list(bandwidth.keys()), schema.names or range(columns)
        if others := [name for name in named if name not in names]:
            raise ValueError(f"bandwidth names {others}, which are not the columns")
        if lacking := [name for name in names if name not in named]:
            raise ValueError(
                f"bandwidth lacks the columns {lacking}. Give inf to ignore one, or any finite "
                "width to fit each category apart"
            )
        bandwidth = [bandwidth[name] for name in names]
    values = np.asarray(bandwidth)
    if values.dtype.kind not in "fiu" or values.ndim > 1 or values.size not in (1, columns):
        raise ValueError(
            f"bandwidth must be 'auto', one number, or one for each of the {columns} columns, "
            f"got {bandwidth!r}"
        )
    values = np.full(columns, values, dtype=float)
    if not (values >= _LEAST_BANDWIDTH).all() or (values == np.inf).all():
        raise ValueError(
            f"bandwidth must be positive, and finite for some column, got {bandwidth!r}"
        )
    is_category = np.array([levels is not None for levels in schema.levels])
    return np.where(is_category & (values < np.inf), _CATEGORY_BANDWIDTH, values)
