"""Finds the samples' schema, which takes a pass only where a column may hold categories."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from ..data.inputs import MAX_LEVELS, Schema, Table, common_schema, read_table
from .graphs import reduce_tree, task
from .sources import Source

_MOST_VALUES = 100_000  # distinct ones that are kept of a column


def find_schema(numerator: Source, denominator: Source) -> Schema:
    sources = numerator, denominator
    schema = common_schema(numerator.header, denominator.header)
    headers = [schema.align(source.header) for source in sources]
    wanted = [i for i in range(len(schema.levels)) if any(h.may_hold_levels(i) for h in headers)]
    if schema.names is None or not wanted:
        return schema
    names = {i: schema.names[i] for i in wanted}
    found = dask.compute(
        *(
            reduce_tree(_union, [task(_distinct, schema, names, s.label, p) for p in s.parts])
            for s in sources
        )
    )
    # A column's distinct values decide its levels just as all its rows would.
    x, y = (_with_values(*pair) for pair in zip(headers, found, strict=True))
    return common_schema(x, y)


def _with_values(header: Table, found: dict[int, tuple[Any, np.ndarray]]) -> Table:
    columns = [found[i][1] if i in found else column for i, column in enumerate(header.columns)]
    return header._replace(columns=columns)


def _distinct(
    schema: Schema, names: dict[int, Any], label: str, part: Any
) -> dict[int, tuple[Any, np.ndarray]]:
    table = schema.align(read_table(part, label))
    return {i: (name, _bounded(name, table.columns[i])) for i, name in names.items()}


def _union(left: dict[int, Any], right: dict[int, Any]) -> dict[int, Any]:
    return {
        i: (name, _bounded(name, np.concatenate([values, right[i][1]])))
        for i, (name, values) in left.items()
    }


def _bounded(name: Any, column: np.ndarray) -> np.ndarray:
    """The distinct values. Of very many numbers a few will do, since they are not levels."""
    values = pd.unique(column.astype(object, copy=False))
    if len(values) <= _MOST_VALUES:
        return values
    is_text = np.frompyfunc(isinstance, 2, 1)(values, np.array(str)).astype(bool)
    if np.count_nonzero(is_text) > _MOST_VALUES:
        raise ValueError(
            f"column {name!r} has more than {_MOST_VALUES:,} categories; the limit is "
            f"{MAX_LEVELS}. Convert it to numbers, merge its levels or leave it out"
        )
    return np.concatenate([values[is_text], values[~is_text][:_MOST_VALUES]])
