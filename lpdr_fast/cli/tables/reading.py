"""Loads a file into a DuckDB table. Text is kept as it was written."""

import glob
import itertools
import re
import unicodedata
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..messages import listing
from .database import first_lines, literal, open_database

PARQUET = ".parquet", ".pq"
SKIP_HINT = "If there are title lines above the header, give their count with --skip"
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_SERIAL = itertools.count()


def name_key(name: object) -> str:
    """Names match whatever their case and padding."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def find_column(names: tuple[str, ...], name: object, where: str, hint: str = "") -> int:
    found = [i for i, own in enumerate(names) if name_key(own) == name_key(name)]
    if len(found) > 1:
        found = [i for i in found if names[i] == name] or found
    if len(found) > 1:
        raise ValueError(f"{where} has {len(found)} columns named {name!r}; rename all but one")
    if not found:
        raise ValueError(f"{where} has no column {name!r}; it has {listing(names, 30)}{hint}")
    return found[0]


@dataclass(frozen=True)
class Source:
    """A loaded file. Column i is `c{i}` in `table`, and `names[i]` in the file."""

    db: Any
    path: str
    table: str
    names: tuple[str, ...]
    types: tuple[str, ...]
    rows: int
    has_names: bool = True
    is_text: bool = False
    decimal_comma: bool = False
    first_row: int = 0  # the rowid that follows the header
    is_part: bool = False  # only some of a sample's rows

    def find(self, name: object) -> int:
        hint = f". {SKIP_HINT}" if self.is_text and not all(self.names) else ""
        return find_column(self.names, name, self.path, hint)

    def fetch(self, expression: str) -> np.ndarray:
        """The value of an SQL expression in each row."""
        return self.db.execute(f"SELECT {expression} AS v FROM {self.table}").fetchnumpy()["v"]

    def as_number(self, i: int) -> str:
        """SQL for column i as numbers, NULL where it holds none."""
        if self.decimal_comma:
            # Swapped, so that the point in 1.234 is refused, never read as a decimal mark.
            return f"TRY_CAST(translate(c{i}, ',.', '.,') AS DOUBLE)"
        return f"TRY_CAST(c{i} AS DOUBLE)"

    def locate(self, i: int, position: int) -> str:
        """Where a cell is and what it holds, for a message."""
        query = f"SELECT rowid, c{i}::VARCHAR FROM {self.table} LIMIT 1 OFFSET {position}"
        [(rowid, cell)] = self.db.execute(query).fetchall()
        holds = f"holds {cell[:60]!r}" if cell and cell.strip() else "is empty"
        row = rowid - self.first_row + 1
        return f"{self.path}: column {self.names[i].strip()!r}, data row {row} {holds}"


def read_source(path: str, args: Namespace) -> Source:
    import duckdb

    db = open_database()
    file = Path("/dev/stdin" if path == "-" else path).absolute()
    if not file.exists():
        raise ValueError(f"there is no file {path}")
    suffix = file.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".npz", ".json", ".jsonl"):
        raise ValueError(f"{path} is not CSV, TSV, Parquet or .npy; save it as one of those")
    is_parquet = suffix in PARQUET or file.is_dir()
    try:
        if suffix == ".npy":
            return _read_array(db, path)
        if is_parquet:
            files = [glob.escape(str(part)) for part in parquet_files(file)]
            return _load(db, path, db.read_parquet(files, hive_partitioning=file.is_dir()))
        return _read_text(db, path, file, args)
    except duckdb.Error as error:
        raise ValueError(f"cannot read {path}: {_cause(error)}") from error


def parquet_files(path: Path) -> list[Path]:
    """The file, or those in the folder, with part.2 before part.10."""
    if not path.is_dir():
        return [path]
    files = [file for file in path.rglob("*") if file.suffix.lower() in PARQUET and file.is_file()]
    if not files:
        raise ValueError(f"the folder {path} holds no Parquet files")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _cause(error: Exception) -> str:
    text = first_lines(error)
    if re.search(r"unicode|encoded|encoding", text, re.IGNORECASE):
        return "it is not text in the expected encoding; try --encoding latin-1 or utf-16"
    if "sniffing" in text or "state machine" in text:
        return (
            "its lines do not form one table. Look for mixed line ends, a stray quote or a row "
            f"longer than the header, or give --delimiter or --encoding. {SKIP_HINT}"
        )
    return text


def _load(db: Any, path: str, relation: Any) -> Source:
    table, names = f"source{next(_SERIAL)}", tuple(relation.columns)
    relation.project(", ".join(f"#{i + 1} AS c{i}" for i in range(len(names)))).create(table)
    return Source(db, path, table, names, tuple(map(str, relation.types)), len(db.table(table)))


def _read_array(db: Any, path: str) -> Source:
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)) or not array.size:
        raise ValueError(f"{path} has shape {array.shape}; it must be (rows, columns) or (rows,)")
    columns = {}
    for i, column in enumerate([array[f] for f in fields] if fields else np.atleast_2d(array.T)):
        if column.dtype.kind not in "fiubU" or column.ndim > 1:
            raise ValueError(f"{path} holds values of type {column.dtype}, not real numbers")
        native = float if column.dtype.kind == "f" else column.dtype.newbyteorder("=")
        columns[fields[i] if fields else f"x{i}"] = np.ascontiguousarray(column, dtype=native)
    db.register("array_file", columns)
    return replace(_load(db, path, db.view("array_file")), has_names=bool(fields))


def _read_text(db: Any, path: str, file: Path, args: Namespace) -> Source:
    # The header is read as a row, since DuckDB would trim and rename its cells. Nothing that
    # could lose rows (titles, comments) is left to detection. Padding needs a serial scan.
    options = (
        "header = false, all_varchar = true, comment = '', quote = '\"', escape = '\"', "
        "allow_quoted_nulls = false, null_padding = true, parallel = false, "
        f"hive_partitioning = false, skip = {args.skip}, encoding = {literal(args.encoding)}"
    )
    if args.delimiter:
        options += f", delim = {literal(args.delimiter)}"
    # One statement, since a pipe can be read only once.
    table = f"source{next(_SERIAL)}"
    db.execute(
        rf"CREATE TABLE {table} AS SELECT COLUMNS('column0*(\d+)') AS 'c\1' "
        f"FROM read_csv({literal(glob.escape(str(file)))}, {options})"
    )
    width = len(db.table(table).columns)
    # One column of "" is how a missing value is told from an empty line.
    blank = r"'\s+'" if width == 1 else r"'\s*'"
    tests = [f"(c{i} IS NULL OR regexp_full_match(c{i}, {blank}))" for i in range(width)]
    db.execute(f"DELETE FROM {table} WHERE coalesce(ascii(c0), 0) <= 32 AND {' AND '.join(tests)}")
    top = db.execute(f"SELECT rowid, * FROM {table} LIMIT 1").fetchall()
    if not top:
        raise ValueError(f"{path} is empty")
    if width == 1 and not args.delimiter:
        _check_not_ragged(db, path, table)
    names, first_row = tuple(f"x{i}" for i in range(width)), 0
    if not args.no_header:
        [(rowid, *cells)] = top
        names, first_row = tuple(cell or "" for cell in cells), rowid + 1
        _check_header(path, names)
        db.execute(f"DELETE FROM {table} WHERE rowid = {rowid}")
    rows = len(db.table(table))
    if not rows:
        raise ValueError(f"{path} has a header but no rows")
    return Source(
        db,
        path,
        table,
        names,
        ("VARCHAR",) * width,
        rows,
        has_names=not args.no_header,
        is_text=True,
        decimal_comma=args.decimal_comma,
        first_row=first_row,
    )


def _check_header(path: str, names: tuple[str, ...]) -> None:
    counts_from_zero = len(names) > 1 and names == tuple(map(str, range(len(names))))  # pandas
    if all(_NUMBER.fullmatch(name) for name in names if name) and not counts_from_zero:
        raise ValueError(
            f"{path} starts with numbers ({listing(names, 4)}) where the columns' names should "
            "be; if it has no header, give --no-header"
        )


def _check_not_ragged(db: Any, path: str, table: str) -> None:
    """DuckDB reads a file as one column when some row is longer than the first."""
    cells = "len(regexp_extract_all(regexp_replace(c0, '\"[^\"]*\"', '', 'g'), '[,;|\t]')) + 1"
    top = db.execute(f"SELECT c0, {cells} FROM {table} LIMIT 20").fetchall()
    if not any(count > 1 and not _NUMBER.fullmatch(line) for line, count in top):
        return
    query = f"SELECT c0, {cells} AS n FROM {table} WHERE n > {top[0][1]} LIMIT 1"
    if longer := db.execute(query).fetchall():
        [(line, count)] = longer
        raise ValueError(
            f"{path}: the line {line[:80]!r} has {count} cells, where the first "
            f"line has {top[0][1]}. {SKIP_HINT}"
        )
    raise ValueError(
        f"{path} does not split into columns; look for a stray quote, or give --delimiter"
    )
