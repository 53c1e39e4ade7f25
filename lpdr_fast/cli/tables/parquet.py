"""A Parquet file or folder, as runs of rows that share one schema and lose nothing to it."""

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

from .endings import PARQUET
from .libraries import pa, pd, pq
from .source import Source, name_key

PART_ROWS = 1_000_000


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    pa.array(pd.PeriodIndex([], freq="D"))  # so pandas teaches Arrow its periods and intervals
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
class Part:
    """Whole row groups of one file."""

    file: Path
    groups: range
    first_row: int
    rows: int
    schema: pa.Schema  # of all the parts together
    keys: dict[str, Any]  # the columns that folders' names give, as in year=2020

    def read(self, wanted: Collection[str] | None = None) -> Source:
        """With `wanted`, only the columns whose names have those keys."""
        fields = [f for f in self.schema if wanted is None or name_key(f.name) in wanted]
        schema = pa.schema(fields, self.schema.metadata)
        with _opened(self.file) as parquet:
            # Arrow cannot read several groups at once if a list or a struct holds categories.
            names = None if wanted is None else schema.names
            table = pa.concat_tables(parquet.read_row_group(i, names) for i in self.groups)
            if not table.schema.equals(schema):
                own = dict(zip(table.column_names, table.columns, strict=True))
                table = pa.table([self._column(own, field) for field in fields], schema=schema)
        table = table.replace_schema_metadata(schema.metadata)
        return Source(str(self.file), table, tuple(schema.names), first_row=self.first_row)

    def _column(self, own: dict[str, Any], field: pa.Field) -> Any:
        if field.name in own:
            column = own[field.name]
            # A cast refuses to change any value, except by rounding a decimal.
            if pa.types.is_decimal(column.type) and pa.types.is_floating(field.type):
                raise pa.ArrowInvalid(f"{field.name!r} holds decimals, but floats in other parts")
            return column.cast(field.type)
        if self.keys.get(field.name) is None:
            return pa.nulls(self.rows, field.type)
        return pa.repeat(self.keys[field.name], self.rows).cast(field.type)


def find_parts(path: str) -> list[Part]:
    """In the order of the rows."""
    root, parts, schemas = Path(path), [], []
    files = _data_files(root) if root.is_dir() else [root]
    for file, keys in zip(files, _folder_keys(root, files), strict=True):
        with _opened(file) as parquet:
            schema, footer = parquet.schema_arrow, parquet.metadata
        for key, value in keys.items():
            if key not in schema.names:
                schema = schema.append(pa.field(key, pa.scalar(value).type))
        schemas.append(schema)
        first = start = stop = 0
        for group in range(footer.num_row_groups):
            rows = footer.row_group(group).num_rows
            if stop > start and stop + rows - start > PART_ROWS:
                parts.append(Part(file, range(first, group), start, stop - start, schema, keys))
                first, start = group, stop
            stop += rows
        if stop > start:
            groups = range(first, footer.num_row_groups)
            parts.append(Part(file, groups, start, stop - start, schema, keys))
    if not parts:
        raise ValueError(f"{path} has no rows")
    schema = _common_schema(path, schemas)
    return [replace(part, schema=schema) for part in parts]


def read_parquet(path: str) -> Source:
    table = pa.concat_tables(part.read().table for part in find_parts(path))
    return Source(path, table, tuple(table.column_names))


def _data_files(folder: Path) -> list[Path]:
    """With part.2 before part.10, and none of the litter that Spark or macOS leaves."""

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
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:  # Hive's parts have no ending
        return file.suffix.lower() in PARQUET or stream.read(4) == b"PAR1"


def _folder_keys(root: Path, files: list[Path]) -> list[dict[str, Any]]:
    """For each file, the key=value of folders below the root. 7 is a number, and 007 is text."""
    found: list[dict[str, Any]] = []
    for file in files:
        pairs = [name.split("=", 1) for name in file.relative_to(root).parts[:-1] if "=" in name]
        found.append(
            {unquote(k): unquote(v) for k, v in pairs if v != "__HIVE_DEFAULT_PARTITION__"}
        )
    texts = {
        k for keys in found for k, v in keys.items() if not re.fullmatch(r"0|-?[1-9]\d{,17}", v)
    }
    return [{k: v if k in texts else int(v) for k, v in keys.items()} for keys in found]


def _common_schema(path: str, schemas: list[pa.Schema]) -> pa.Schema:
    if all(schema.equals(schemas[0]) for schema in schemas):
        return schemas[0]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"the parts of {path} do not form one table: {error}") from error
    # A column that some part lacks has gaps there.
    schema = pa.schema([field.with_nullable(True) for field in schema], schema.metadata)
    # The notes are the first part's, and pandas would force a widened column back to its type.
    widened = {field.name for field in schemas[0] if field.type != schema.field(field.name).type}
    columns = [
        column | {"numpy_type": "object"} if column.get("field_name") in widened else column
        for column in (schema.pandas_metadata or {}).get("columns", ())
    ]
    return schema.with_metadata(noted(schema, columns=columns))


def noted(schema: pa.Schema, **changes: Any) -> dict[bytes, bytes]:
    """The schema's metadata, with changes to the notes that pandas keeps there, if it has any."""
    if not (notes := schema.pandas_metadata):
        return schema.metadata or {}
    return schema.metadata | {b"pandas": json.dumps(notes | changes).encode()}
