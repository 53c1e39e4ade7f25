"""Writes a file back with more columns, and with everything else as it was."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from ...data.kinds import NUMBER
from .cells import ColumnReading, cells_of
from .endings import PARQUET, suffix
from .libraries import pa, pc
from .outputs import is_same_file
from .parquet import with_pandas_metadata
from .source import FileTable
from .writing import new_layout, write_arrow


def write_extended(
    source: FileTable,
    added: Mapping[str, np.ndarray],
    path: str | None,
    numeric: Iterable[str] = (),
) -> None:
    """Writes `source` and the `added` columns to `path`. NaN becomes an empty cell.

    When a text file is written as Parquet, its `numeric` columns become doubles.
    """
    table, layout = source.table, new_layout(path, source.decimal_comma)
    if source.text is not None and suffix(path) in PARQUET:
        table = _typed(source, numeric)
    elif tuple(table.column_names) != source.names:
        table = table.rename_columns(source.names)
    for name, values in added.items():
        table = table.append_column(name, pa.array(values, from_pandas=True))
    if source.text and source.filled is not None and is_same_file(source.path, path or ""):
        # A text file that is replaced keeps its layout, and gets its rows of empty cells back.
        layout = source.text.layout
        if not source.filled.all():
            table = table.take(pa.array(np.cumsum(source.filled) - 1, mask=~source.filled))
    write_arrow(_with_text_names(table), path, layout)


def _with_text_names(table: pa.Table) -> pa.Table:
    """Returns the table without pandas' record that its column names are numbers, dates or tuples.

    Otherwise pandas would try to convert the new columns' names too, and fail to read the file.
    """
    levels = (table.schema.pandas_metadata or {}).get("column_indexes", ())
    if [level.get("pandas_type") for level in levels] in ([], ["unicode"]):
        return table
    return table.replace_schema_metadata(with_pandas_metadata(table.schema, column_indexes=[]))


def _typed(source: FileTable, numeric: Iterable[str]) -> pa.Table:
    """Returns a text file's table with nulls for empty cells, and `numeric` as doubles."""
    columns = [pc.if_else(pc.equal(column, ""), None, column) for column in source.table.columns]
    for name in numeric:
        numbers = cells_of(source, name).values(ColumnReading(NUMBER))
        columns[source.find(name)] = pa.array(numbers, from_pandas=True)
    # Most readers of Parquet need every column to have a name, and a different one.
    names: dict[str, None] = {}
    for i, name in enumerate(source.names):
        name = name or "unnamed"
        while name in names:
            name = f"{name}_{i + 1}"
        names[name] = None
    return pa.table(columns, list(names))
