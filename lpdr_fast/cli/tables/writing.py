"""Writes tables, JSON and pictures. A file appears under its name only when it is complete."""

from __future__ import annotations

import json
import math
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ...data.tables import Coded
from ...files import DRAFT_PREFIX, replacing
from .delimited import encoded_lines
from .endings import COMPRESSIONS, DELIMITERS, PARQUET, suffix
from .libraries import pa, pq
from .outputs import STANDARD_OUTPUT, is_stream
from .parquet import find_parts
from .source import TextLayout, name_key


def free_name(name: str, taken: Iterable[object]) -> str:
    """Returns `name`, with "lpdr_" before it as often as is needed to differ from those `taken`."""
    keys = {name_key(other) for other in taken}
    while name_key(name) in keys:
        name = f"lpdr_{name}"
    return name


@contextmanager
def destination(path: str | None) -> Iterator[Path]:
    """Yields a temporary file to write, which then goes to `path`, or else to standard output."""
    if path and not is_stream(path):
        with replacing(path) as draft:
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix="lpdr-") as folder:
        draft = Path(folder) / "table"
        yield draft
        if path and path not in STANDARD_OUTPUT:
            with draft.open("rb") as file, open(path, "wb") as stream:
                shutil.copyfileobj(file, stream)
        elif hasattr(sys.stdout, "buffer"):
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        else:  # A notebook's standard output takes only text.
            sys.stdout.write(draft.read_text(encoding="utf-8"))


def new_layout(path: str | None, decimal_comma: bool = False) -> TextLayout:
    """Returns the layout of a new text file, which has tabs if its name says so.

    Decimal commas otherwise come with semicolons, as the spreadsheets that use them expect.
    """
    named = [DELIMITERS[s] for s in Path((path or "").lower()).suffixes if s in DELIMITERS]
    if named[-1:] == ["\t"]:
        return TextLayout("\t", decimal_comma)
    return TextLayout(";" if decimal_comma else ",", decimal_comma)


def write_arrow(table: pa.Table, path: str | None, layout: TextLayout | None = None) -> None:
    """Writes the table in the format that the path's ending names, or as CSV to standard output."""
    with destination(path) as draft:
        if suffix(path) in PARQUET:
            write_parquet([table], draft)
            return
        with pa.output_stream(str(draft), compression=COMPRESSIONS.get(suffix(path))) as stream:
            for data in encoded_lines(table, table.column_names, layout or new_layout(path)):
                stream.write(data)


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """Writes tables of one schema as one file, with only one of them in memory at a time."""
    tables = iter(tables)
    first = next(tables)
    with pa.OSFile(str(path), "wb") as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            # Each chunk is a row group, since a joint dictionary can outgrow the type of its codes.
            for batch in table.to_batches():
                writer.write_batch(batch)


@contextmanager
def joining(path: str) -> Iterator[Path]:
    """Yields a folder beside `path` for Parquet parts, which on success become that one file."""
    with (
        replacing(path) as draft,
        tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=draft.parent) as folder,
    ):
        yield Path(folder)
        write_parquet((part.read().table for part in find_parts(folder)), draft)


def write_table(table: Mapping[Any, Any], path: str | None) -> None:
    """Writes columns of numbers, dates or text. NaN becomes an empty cell."""
    write_arrow(pa.table(list(map(_as_arrow, table.values())), list(map(str, table))), path)


def write_records(records: Sequence[dict[str, Any]], path: str | None) -> None:
    """Writes a table with a row for each record."""
    write_table({name: [record[name] for record in records] for name in records[0]}, path)


def write_json(records: dict[str, Any] | list[dict[str, Any]], path: str | None) -> None:
    """Writes one record, or a list of them, as JSON."""
    finite = _finite(records) if isinstance(records, dict) else list(map(_finite, records))
    with destination(path) as draft:
        draft.write_text(json.dumps(finite, allow_nan=False) + "\n")


def _finite(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the record with None for NaN and infinity, which JSON lacks."""
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in record.items()
    }


def _as_arrow(values: Any) -> pa.Array:
    values = values.cells() if isinstance(values, Coded) else np.asarray(values)
    if values.dtype.kind in "OUT":
        return pa.array([None if v is None else str(v) for v in values.tolist()], pa.string())
    return pa.array(values, from_pandas=True)


@contextmanager
def picture(*paths: str) -> Iterator[Any]:
    """Yields axes to draw on, and then saves the figure to each path. No window opens."""
    from matplotlib.figure import Figure

    figure = Figure(layout="compressed")
    yield figure.add_subplot()
    for path in paths:
        with destination(path) as draft:
            figure.savefig(draft, format=suffix(path)[1:], dpi=200, bbox_inches="tight")
