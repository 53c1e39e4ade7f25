"""Reads the option `periodic`, which says which columns wrap around and with what period."""

import math
import numbers
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from .kinds import CATEGORY, DURATION, NUMBER, in_days, kind_of_type, plain_time
from .schema import MAX_MAGNITUDE, Schema


def asked_periods(periodic: Any, schema: Schema) -> dict[int, Any]:
    """Returns the checked periods by column index, with None for a column that is to have none.

    It needs only the columns' names, so it can run before any row is read.
    """
    if periodic is None:
        return {}
    if not hasattr(periodic, "keys"):
        if len(schema) > 1:
            raise ValueError(
                f"with {len(schema)} columns, periodic must map each periodic one to its period, "
                f"as in {{{(schema.names or [0])[0]!r}: 360}}; got {periodic!r}"
            )
        return {0: _checked(periodic, schema.labels[0])}
    names: list[Hashable] = list(schema.names or range(len(schema)))
    if others := [name for name in periodic.keys() if name not in names]:  # noqa: SIM118
        raise ValueError(f"periodic names {others}, but the columns are {names}")
    return {names.index(name): _checked(period, name) for name, period in periodic.items()}


def _checked(period: Any, name: Hashable) -> Any:
    is_number = isinstance(period, numbers.Real) and not isinstance(period, bool | np.timedelta64)
    if period is None or (is_number and period == math.inf):
        return None
    is_known = is_number or kind_of_type(type(period)) == DURATION
    if not (is_known and 1 / MAX_MAGNITUDE < _length(period) < MAX_MAGNITUDE):
        raise ValueError(
            f"the period of column {name!r} must be a positive number or duration, or None for "
            f"a column that is not periodic; got {period!r}"
        )
    return period


def _length(period: Any) -> float:
    """Returns a period as a float. A duration is counted in days, as its column is."""
    if kind_of_type(type(period)) == DURATION:
        return float(in_days(plain_time(period)))
    return float(period)


def with_periods(schema: Schema, periodic: Any) -> Schema:
    """Returns the schema with the user's periods, which overrule that of a time of day."""
    if periodic is None:
        return schema
    periods = dict(schema.periods)
    for i, period in asked_periods(periodic, schema).items():
        periods.pop(i, None)
        if period is None:
            continue
        name, kind = (schema.names or range(len(schema)))[i], schema.kinds[i]
        if kind == CATEGORY:
            raise ValueError(
                f"column {name!r} is read as labels, which have no period. Give it as numbers"
            )
        if kind == NUMBER and kind_of_type(type(period)) == DURATION:
            raise ValueError(f"column {name!r} holds numbers, so its period must be a number")
        periods[i] = _length(period)
    return replace(schema, periods=periods)
