"""Writes tables and pictures. A file appears only when it is whole."""

from __future__ import annotations

import json
import math
import os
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
from .endings import (
    COMPRESSIONS,
    DELIMITERS,
    FORMATS,
    PARQUET,
    PICTURES,
    inner_suffix,
    is_neutral,
    suffix,
)
from .libraries import pa, pq
from .parquet import find_parts
from .source import Layout, name_key


def check_outputs(
    inputs: Iterable[str | None],
    *,
    tables: Sequence[str | None] = (),
    pictures: Sequence[str | None] = (),
    records: Sequence[str | None] = (),
    models: Sequence[str | None] = (),
    checkpoints: Sequence[str | None] = (),
    others: Sequence[str | None] = (),
) -> None:
    """Refuse, before the work is done, a path that cannot or should not be written.

    `records` are JSON. The caller answers for the endings of `others`.
    """
    for path in filter(None, pictures):
        if suffix(path) not in PICTURES:
            raise ValueError(f"cannot draw {path}: a picture ends in {', '.join(PICTURES)}")
        import matplotlib  # noqa: F401
    for path in filter(None, tables):
        ending = inner_suffix(path)
        if not (suffix(path) in PARQUET or ending in DELIMITERS or is_neutral(ending)):
            raise ValueError(
                f"cannot write {path}: a table is .csv, .tsv or .txt (also as "
                f"{', '.join(COMPRESSIONS)}), or .parquet"
            )
    for path in filter(None, records):
        if suffix(path) != ".json" and not is_neutral(suffix(path)):
            raise ValueError(f"cannot write {path}: with --json, the output ends in .json")
    for paths, own in (models, (".npz", ".zip")), (checkpoints, (".jsonl", ".ndjson")):
        for path in filter(None, paths):
            if suffix(path) in FORMATS and suffix(path) not in own:
                raise ValueError(
                    f"cannot write {path}: that is the name of {FORMATS[suffix(path)]}, which this "
                    f"file is not; end it in {own[0]}"
                )
    if tables:
        import pyarrow  # noqa: F401
    taken = {Path(path).resolve() for path in filter(None, inputs)}
    for path in filter(None, [*tables, *pictures, *records, *models, *checkpoints, *others]):
        target = Path(path).resolve()
        if target.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if _is_stream(path):
            continue
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {target.parent}")
        if not os.access(target if target.exists() else target.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: permission is denied")
        if suffix(path) in PARQUET and not taken.isdisjoint(target.parents):
            raise ValueError(f"will not write {path}: it would become part of an input's folder")
        if target in taken or any(is_same_file(target, other) for other in taken):
            raise ValueError(f"will not write {path}: this command also reads or writes it")
        taken.add(target)


def is_same_file(one: str | Path, other: str | Path) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)


def free_name(name: str, taken: Iterable[object]) -> str:
    keys = {name_key(other) for other in taken}
    while name_key(name) in keys:
        name = f"lpdr_{name}"
    return name


def _is_stream(path: str) -> bool:
    """A pipe or a device, which must be written to and not replaced."""
    return path in ("-", "/dev/stdout") or (Path(path).exists() and not Path(path).is_file())


@contextmanager
def destination(path: str | None) -> Iterator[Path]:
    """Gives a file to write, which reaches `path`, or standard output, only when it is whole."""
    if path and not _is_stream(path):
        with replacing(path) as draft:
            yield draft
        return
    with tempfile.TemporaryDirectory(prefix="lpdr-") as folder:
        yield (draft := Path(folder) / "table")
        if path and path not in ("-", "/dev/stdout"):
            with draft.open("rb") as file, open(path, "wb") as stream:
                shutil.copyfileobj(file, stream)
        elif hasattr(sys.stdout, "buffer"):
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
        else:
            sys.stdout.write(draft.read_text(encoding="utf-8"))


def new_layout(path: str | None, decimal_comma: bool = False) -> Layout:
    """Decimal commas come with semicolons, so the spreadsheet that wrote them can read them."""
    named = [DELIMITERS[s] for s in Path((path or "").lower()).suffixes if s in DELIMITERS]
    if named[-1:] == ["\t"]:
        return Layout("\t", decimal_comma)
    return Layout(";" if decimal_comma else ",", decimal_comma)


def write_arrow(table: pa.Table, path: str | None, layout: Layout | None = None) -> None:
    """Write in the format that the path's ending names, or as CSV to standard output."""
    with destination(path) as draft:
        if suffix(path) in PARQUET:
            write_parquet([table], draft)
            return
        with pa.output_stream(str(draft), compression=COMPRESSIONS.get(suffix(path))) as stream:
            for data in encoded_lines(table, table.column_names, layout or new_layout(path)):
                stream.write(data)


def write_parquet(tables: Iterable[pa.Table], path: Path) -> None:
    """Tables of one schema as one file, with only one of them in memory at a time."""
    tables = iter(tables)
    first = next(tables)
    with pa.OSFile(str(path), "wb") as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], tables):
            # Each chunk is a row group, since a joint dictionary can outgrow the type of its codes.
            for batch in table.to_batches():
                writer.write_batch(batch)


@contextmanager
def joining(path: str) -> Iterator[Path]:
    """Gives a folder beside `path` for Parquet parts, which on success become that one file."""
    with (
        replacing(path) as draft,
        tempfile.TemporaryDirectory(prefix=DRAFT_PREFIX, dir=draft.parent) as folder,
    ):
        yield Path(folder)
        write_parquet((part.read().table for part in find_parts(folder)), draft)


def write_table(table: Mapping[Any, Any], path: str | None) -> None:
    """Write columns of numbers, dates or text. NaN becomes an empty cell."""
    write_arrow(pa.table(list(map(_as_arrow, table.values())), list(map(str, table))), path)


def write_json(records: dict[str, Any] | list[dict[str, Any]], path: str | None) -> None:
    """Write one record, or a list of them."""
    finite = _finite(records) if isinstance(records, dict) else list(map(_finite, records))
    with destination(path) as draft:
        draft.write_text(json.dumps(finite, allow_nan=False) + "\n")


def _finite(record: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, nor infinity, which an interval's end may be."""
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
    """Gives axes to draw on, and saves them. No window opens."""
    from matplotlib.figure import Figure

    figure = Figure(layout="compressed")
    yield figure.add_subplot()
    for path in paths:
        with destination(path) as draft:
            figure.savefig(draft, format=suffix(path)[1:], dpi=200, bbox_inches="tight")
