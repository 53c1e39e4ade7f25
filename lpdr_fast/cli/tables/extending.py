"""Gives a file back with more columns, and all else as it was."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from ...data.kinds import NUMBER
from .cells import Reading, cells_of
from .endings import PARQUET, suffix
from .libraries import pa, pc
from .parquet import noted
from .source import Source
from .writing import is_same_file, new_layout, write_arrow


def write_extended(
    source: Source, added: Mapping[str, np.ndarray], path: str | None, numeric: Iterable[str] = ()
) -> None:
    """NaN in `added` is an empty cell. From text to Parquet, `numeric` columns become doubles."""
    table, layout = source.table, new_layout(path, source.decimal_comma)
    if source.text is not None and suffix(path) in PARQUET:
        table = _typed(source, numeric)
    elif tuple(table.column_names) != source.names:
        table = table.rename_columns(source.names)
    for name, values in added.items():
        table = table.append_column(name, pa.array(values, from_pandas=True))
    if source.text and source.filled is not None and is_same_file(source.path, path or ""):
        layout = source.text.layout
        if not source.filled.all():
            table = table.take(pa.array(np.cumsum(source.filled) - 1, mask=~source.filled))
    write_arrow(_with_text_names(table), path, layout)


def _with_text_names(table: pa.Table) -> pa.Table:
    """If pandas noted that the names are numbers, dates or tuples, it would fail on a new one."""
    levels = (table.schema.pandas_metadata or {}).get("column_indexes", ())
    if [level.get("pandas_type") for level in levels] in ([], ["unicode"]):
        return table
    return table.replace_schema_metadata(noted(table.schema, column_indexes=[]))


def _typed(source: Source, numeric: Iterable[str]) -> pa.Table:
    columns = [pc.if_else(pc.equal(column, ""), None, column) for column in source.table.columns]
    for name in numeric:
        numbers = cells_of(source, name).values(Reading(NUMBER))[0]
        columns[source.find(name)] = pa.array(numbers, from_pandas=True)
    # Most readers of Parquet need each name to be there, and to differ from the others.
    names: dict[str, None] = {}
    for i, name in enumerate(source.names):
        name = name or "unnamed"
        while name in names:
            name = f"{name}_{i + 1}"
        names[name] = None
    return pa.table(columns, list(names))
