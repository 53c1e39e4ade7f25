"""Writes tables and pictures: files atomically, and text so that a spreadsheet never runs it."""

import csv
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...files import replacing
from .database import identifier, literal, open_database
from .reading import PARQUET, name_key

PICTURES = ".png", ".svg", ".pdf"


class Field(NamedTuple):
    """A column to write. `number` is SQL that is NULL unless its text is a number."""

    name: str
    sql: str
    is_text: bool = False
    number: str = "NULL"


def suffix(path: str | None) -> str:
    return Path(path or "").suffix.lower()


def check_outputs(
    inputs: Iterable[str | None],
    *,
    tables: Sequence[str | None] = (),
    pictures: Sequence[str | None] = (),
    others: Sequence[str | None] = (),
) -> None:
    """Refuse, before the work is done, a path that cannot or should not be written."""
    for path in filter(None, pictures):
        if suffix(path) not in PICTURES:
            raise ValueError(f"cannot draw {path}: a picture ends in {', '.join(PICTURES)}")
        import matplotlib  # noqa: F401
    for path in filter(None, tables):
        if suffix(path) in (*PICTURES, ".jpg", ".jpeg", ".xlsx", ".xls", ".npy", ".npz", ".json"):
            raise ValueError(f"cannot write {path}: a table is CSV, .tsv or .parquet")
    taken = {Path(path).resolve() for path in filter(None, inputs)}
    for path in filter(None, [*tables, *pictures, *others]):
        target = Path(path).resolve()
        if target.is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if _is_stream(path):
            continue
        if not target.parent.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {target.parent}")
        if not os.access(target if target.exists() else target.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: permission is denied")
        if target in taken:
            raise ValueError(f"will not write {path}: this command also reads or writes it")
        taken.add(target)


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


def _defused(text: str, number: str) -> str:
    """SQL that puts an apostrophe before what a spreadsheet would take for a formula."""
    # Nested, so that the pattern is tried on the few cells that pass the cheap tests.
    return (
        f"CASE WHEN ascii({text}) NOT IN (9, 10, 13, 32, 43, 45, 61, 64) THEN {text} "
        f"WHEN {number} IS NOT NULL THEN {text} "
        rf"WHEN regexp_matches({text}, '(?s)^\s*[-+=@].') THEN '''' || {text} ELSE {text} END"
    )


def write_query(
    db: Any, fields: Sequence[Field], tables: str, path: str | None, delimiter: str = ","
) -> None:
    """Write `fields` of the SQL `tables`, in the format that the path's ending names."""
    if suffix(path) in PARQUET:
        columns = [f"{field.sql} AS {identifier(field.name or 'unnamed')}" for field in fields]
        options = "FORMAT parquet"
    else:
        columns = [_defused(f.sql, f.number) if f.is_text else f.sql for f in fields]
        delimiter = "\t" if ".tsv" in Path((path or "").lower()).suffixes else delimiter
        # DuckDB's own header would rename columns that are blank or repeated.
        query = f"SELECT {_defused('name', 'TRY_CAST(name AS DOUBLE)')} FROM unnest($1) t(name)"
        names = db.execute(query, [[field.name for field in fields]]).fetchall()
        header = io.StringIO()
        csv.writer(header, delimiter=delimiter).writerow(name for (name,) in names)
        prefix = header.getvalue().removesuffix("\r\n") + "\n"
        options = (
            f"FORMAT csv, HEADER false, DELIMITER {literal(delimiter)}, "
            f"PREFIX {literal(prefix)}, SUFFIX '\n'"
        )
    with destination(path) as draft:
        db.execute(
            f"COPY (SELECT {', '.join(columns)} FROM {tables}) TO {literal(draft)} ({options})"
        )


def write_table(table: Mapping[str, Any], path: str | None) -> None:
    """Write columns of numbers or text. NaN becomes an empty cell."""
    arrays, fields = {}, []
    for i, (name, values) in enumerate(table.items()):
        array = np.ascontiguousarray(values)
        is_text = array.dtype.kind in "OUT"
        arrays[f"c{i}"] = array.astype(object).astype(str) if is_text else array
        sql = f"c{i}::VARCHAR" if is_text else f"c{i}"
        fields.append(Field(str(name), sql, is_text, f"TRY_CAST({sql} AS DOUBLE)"))
    db = open_database()
    db.register("result", arrays)
    write_query(db, fields, "result", path)


@contextmanager
def picture(*paths: str) -> Iterator[Any]:
    """Gives axes to draw on, and saves them. No window opens."""
    from matplotlib.figure import Figure

    figure = Figure(layout="compressed")
    yield figure.add_subplot()
    for path in paths:
        with destination(path) as draft:
            figure.savefig(draft, format=suffix(path)[1:], dpi=200, bbox_inches="tight")
