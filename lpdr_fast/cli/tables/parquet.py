"""Reads a Parquet file or folder as parts, which share a schema that can hold all their values."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ...phrases import natural_key
from .endings import PARQUET
from .libraries import pa, pd, pq
from .source import FileTable, name_key

PART_ROWS = 1_000_000  # A part has at most this many rows, unless one row group has more.
_MAGIC = b"PAR1"  # Every Parquet file starts with these bytes.
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9]\d{,17}")  # It fits in 64 bits, and has no leading zero.


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    pa.array(pd.PeriodIndex([], freq="D"))  # This registers pandas' period and interval types.
    try:
        # In nanoseconds, Spark's timestamps wrap around after the year 2262.
        with (
            pa.OSFile(str(file)) as stream,
            pq.ParquetFile(stream, coerce_int96_timestamp_unit="us") as parquet,
        ):
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"cannot read {file}: {error}") from error


@dataclass(frozen=True)
class ParquetPart:
    """Consecutive row groups of one Parquet file, which are read together."""

    file: Path
    groups: range
    first_row: int
    rows: int
    schema: pa.Schema  # All the parts have the same one.
    keys: dict[str, Any]  # These columns come from folders' names, such as year=2020.

    def read(self, wanted: Collection[str] | None = None) -> FileTable:
        """Reads the rows, with every column or only those whose `name_key` is `wanted`."""
        fields = [f for f in self.schema if wanted is None or name_key(f.name) in wanted]
        schema = pa.schema(fields, self.schema.metadata)
        with _opened(self.file) as parquet:
            # Arrow cannot read several groups at once if a list or a struct holds categories.
            names = None if wanted is None else schema.names
            table = pa.concat_tables(parquet.read_row_group(i, names) for i in self.groups)
            if not table.schema.equals(schema):
                stored = dict(zip(table.column_names, table.columns, strict=True))
                table = pa.table([self._column(stored, field) for field in fields], schema=schema)
        table = table.replace_schema_metadata(schema.metadata)
        return FileTable(str(self.file), table, tuple(schema.names), first_row=self.first_row)

    def _column(self, stored: dict[str, Any], field: pa.Field) -> Any:
        """Returns `field` in the common type, from the file, from a folder's name, or as nulls."""
        if field.name in stored:
            column = stored[field.name]
            # A cast refuses to change any value, except by rounding a decimal.
            if pa.types.is_decimal(column.type) and pa.types.is_floating(field.type):
                raise pa.ArrowInvalid(f"{field.name!r} holds decimals, but floats in other parts")
            return column.cast(field.type)
        if self.keys.get(field.name) is None:
            return pa.nulls(self.rows, field.type)
        return pa.repeat(self.keys[field.name], self.rows).cast(field.type)


def find_parts(path: str) -> list[ParquetPart]:
    """Returns the parts of a file or folder in the order of their rows, from the footers alone."""
    root = Path(path)
    files = _data_files(root) if root.is_dir() else [root]
    parts, schemas = [], []
    for file, keys in zip(files, _folder_keys(root, files), strict=True):
        with _opened(file) as parquet:
            schema, footer = parquet.schema_arrow, parquet.metadata
        for key, value in keys.items():
            if key not in schema.names:
                schema = schema.append(pa.field(key, pa.scalar(value).type))
        schemas.append(schema)
        first_row = 0
        for groups, rows in _runs_of_row_groups(footer):
            parts.append(ParquetPart(file, groups, first_row, rows, schema, keys))
            first_row += rows
    if not parts:
        raise ValueError(f"{path} has no rows")
    schema = _common_schema(path, schemas)
    return [replace(part, schema=schema) for part in parts]


def _runs_of_row_groups(footer: pq.FileMetaData) -> Iterator[tuple[range, int]]:
    """Yields the row groups of each part of one file, and the number of rows in them."""
    first = rows = 0
    for group in range(footer.num_row_groups):
        size = footer.row_group(group).num_rows
        if rows and rows + size > PART_ROWS:
            yield range(first, group), rows
            first, rows = group, 0
        rows += size
    if rows:
        yield range(first, footer.num_row_groups), rows


def read_parquet(path: str) -> FileTable:
    table = pa.concat_tables(part.read().table for part in find_parts(path))
    return FileTable(path, table, tuple(table.column_names))


def _data_files(folder: Path) -> list[Path]:
    """Returns the Parquet files below `folder`, with part.2 before part.10.

    Names that start with a dot or an underscore are skipped, since Spark and macOS keep their
    bookkeeping under such names.
    """

    def is_data(name: str) -> bool:
        return not name.startswith(".") and (not name.startswith("_") or "=" in name)

    def refuse(error: OSError) -> None:
        raise error

    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, which keeps deleted rows; export it first")
    files = []
    for place, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = filter(is_data, folders)
        files += [Path(place, name) for name in names if is_data(name)]
    if not (files := list(filter(_is_parquet, files))):
        raise ValueError(f"the folder {folder} holds no Parquet files")
    return sorted(files, key=natural_key)


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:  # Hive's files have no ending.
        return file.suffix.lower() in PARQUET or stream.read(4) == _MAGIC


def _folder_keys(root: Path, files: list[Path]) -> list[dict[str, Any]]:
    """Returns, for each file, the key=value pairs in the names of its folders below `root`.

    A key's values are integers if all of them are written so. Thus 7 is a number, but 007 is text.
    """
    texts = []
    for file in files:
        pairs = [name.split("=", 1) for name in file.relative_to(root).parts[:-1] if "=" in name]
        texts.append({unquote(key): unquote(value) for key, value in pairs if value != _HIVE_NULL})
    text_keys = {key for keys in texts for key in keys if not _INTEGER.fullmatch(keys[key])}
    return [
        {key: value if key in text_keys else int(value) for key, value in keys.items()}
        for keys in texts
    ]


def _common_schema(path: str, schemas: list[pa.Schema]) -> pa.Schema:
    """Returns a schema that has every file's columns, in types wide enough for all of them."""
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"the parts of {path} do not form one table: {error}") from error
    # A column that some part lacks is null there.
    schema = pa.schema([field.with_nullable(True) for field in schema], schema.metadata)
    # The metadata is the first file's, from which pandas would narrow a widened column again.
    widened = {field.name for field in schemas[0] if field.type != schema.field(field.name).type}
    columns = [
        column | {"numpy_type": "object"} if column.get("field_name") in widened else column
        for column in (schema.pandas_metadata or {}).get("columns", ())
    ]
    return schema.with_metadata(with_pandas_metadata(schema, columns=columns))


def with_pandas_metadata(schema: pa.Schema, **changes: Any) -> dict[bytes, bytes]:
    """Returns the schema's metadata, with `changes` made to pandas' entry if there is one."""
    if not (notes := schema.pandas_metadata):
        return schema.metadata or {}
    return schema.metadata | {b"pandas": json.dumps(notes | changes).encode()}
