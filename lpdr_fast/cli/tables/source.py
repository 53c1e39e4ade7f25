"""A file's rows as an Arrow table, with what is needed to point at a cell and to write it back."""

from __future__ import annotations

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from ...phrases import quoted
from .libraries import pa
from .plain import is_compound, to_plain

SKIP_HINT = "If there are title lines above the header, give their count with --skip"
T = TypeVar("T")


def name_key(name: object) -> str:
    """Names match whatever their case and padding."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


@dataclass(frozen=True)
class Layout:
    """How a text file is written. The defaults are those of a new file."""

    delimiter: str = ","
    decimal_comma: bool = False
    encoding: str = "utf-8"
    line_end: str = "\n"
    title: str = ""  # all that stands above the table
    has_header: bool = True


@dataclass(frozen=True)
class Text:
    """A text file from its table's first line on, in UTF-8."""

    path: str
    body: bytes
    layout: Layout

    def records(self, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not an empty line, with the number of the line on which it starts."""
        csv.field_size_limit(2**31 - 1)
        lines = io.TextIOWrapper(io.BytesIO(self.body), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=self.layout.delimiter, strict=strict)
        line = first = len(self.layout.title.encode().splitlines()) + 1
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = first + reader.line_num
        except csv.Error as error:
            raise ValueError(
                f"{self.path}: line {line} has a stray quote, which does not close at the end of "
                'a cell. A cell that starts with " must end with it, and any inside is doubled'
            ) from error


@dataclass(frozen=True, eq=False)
class Source:
    """A whole file, or a run of a Parquet file's rows. Cells of a text file are as written."""

    path: str
    table: pa.Table
    names: tuple[str, ...]
    has_names: bool = True
    text: Text | None = None
    filled: np.ndarray | None = None  # of a text file's rows below the header, those in `table`
    first_row: int = 0  # of the table, in its file
    memo: dict[int, Any] = field(default_factory=dict)  # the columns that have been parsed

    @property
    def rows(self) -> int:
        return self.table.num_rows

    @property
    def decimal_comma(self) -> bool:
        return self.text is not None and self.text.layout.decimal_comma

    @property
    def header(self) -> Source:
        return self

    def each(self, function: Callable[[Source], T]) -> list[T]:
        """The function's result for each part. A file in memory is one part."""
        return [function(self)]

    @cached_property
    def _pandas(self) -> dict[str, Any]:
        """What pandas noted about the frame, if it wrote the file."""
        return self.table.schema.pandas_metadata or {}

    @cached_property
    def row_labels(self) -> frozenset[int]:
        """The places of the columns that hold a pandas index."""
        index = self._pandas.get("index_columns", ())
        return frozenset(i for i, name in enumerate(self.table.column_names) if name in index)

    @cached_property
    def _categoricals(self) -> set[str]:
        """Parquet itself remembers only the categoricals of text."""
        columns = self._pandas.get("columns", ())
        return {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}

    def column(self, i: int) -> pa.ChunkedArray:
        """For reading: in a plain type, or as a dictionary of one if it holds categories."""
        field, stored = self.table.field(i), self.table.column(i)
        if is_compound(stored):
            raise ValueError(
                f"{self.path}: column {self.names[i].strip()!r} holds {field.type}, which has "
                "several values in a cell. To leave it out, name the others with --columns"
            )
        is_coded = pa.types.is_dictionary(field.type) or field.name in self._categoricals
        return to_plain(stored).dictionary_encode() if is_coded else to_plain(stored)

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            places.setdefault(name_key(name), []).append(i)
        return places

    def has(self, name: object) -> bool:
        return name_key(name) in self._places

    def find(self, name: object) -> int:
        """The place of a column. Case and padding count only where they tell two apart."""
        found = self._places.get(name_key(name), [])
        if len(found) > 1:
            found = [i for i in found if self.names[i].strip() == str(name).strip()] or found
        if len(found) > 1:
            raise ValueError(
                f"{self.path} has {len(found)} columns named {name!r}; rename all but one"
            )
        if not found:
            hint = f". {SKIP_HINT}" if self.text else ""
            raise ValueError(
                f"{self.path} has no column {name!r}; it has {quoted(self.names, 30)}{hint}"
            )
        return found[0]

    def locate(self, i: int, row: int) -> str:
        """Where a cell is and what it holds, for a message."""
        cell = self.column(i)[row].as_py()
        holds = "is empty" if cell is None or not str(cell).strip() else f"holds {str(cell)[:60]!r}"
        place = f"data row {self.first_row + row + 1}"
        if self.text is not None and self.filled is not None:
            record = int(np.flatnonzero(self.filled)[row]) + self.text.layout.has_header
            place += f" (line {next(islice(self.text.records(), record, None))[0]})"
        return f"{self.path}: column {self.names[i].strip()!r}, {place} {holds}"
