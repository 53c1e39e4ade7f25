"""Holds a file's rows as an Arrow table, with enough to locate a cell and to write them back."""

from __future__ import annotations

import csv
import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator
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
    """Returns the form in which names are compared, which ignores their case and padding."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def names_among(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """Returns the `names` that match one of the `others`."""
    keys = set(map(name_key, others))
    return [name for name in names if name_key(name) in keys]


def names_except(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """Returns the `names` that match none of the `others`."""
    keys = set(map(name_key, others))
    return [name for name in names if name_key(name) not in keys]


@dataclass(frozen=True)
class TextLayout:
    """How a text file is written. The defaults are those of a new file."""

    delimiter: str = ","
    decimal_comma: bool = False
    encoding: str = "utf-8"
    line_end: str = "\n"
    title: str = ""  # This is all the text above the table.
    has_header: bool = True


@dataclass(frozen=True)
class TextFile:
    """The text of a delimited file. `body` is in UTF-8, and starts at the table's first line."""

    path: str
    body: bytes
    layout: TextLayout

    def records(self, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Yields the line number and the cells of each row, skipping empty lines."""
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
class FileTable:
    """A whole file, or one part of a Parquet file. A text file's cells are kept as written."""

    path: str
    table: pa.Table
    names: tuple[str, ...]
    has_names: bool = True
    text: TextFile | None = None
    # This marks the rows below a text file's header that are in `table`. The others are blank.
    filled: np.ndarray | None = None
    first_row: int = 0  # The table starts at this row of its file.
    cache: dict[int, Any] = field(default_factory=dict)  # `cells_at` keeps its results here.

    @property
    def rows(self) -> int:
        return self.table.num_rows

    @property
    def decimal_comma(self) -> bool:
        return self.text is not None and self.text.layout.decimal_comma

    @property
    def header(self) -> FileTable:
        """The table itself. With `each`, this lets it serve as a `File` of one part."""
        return self

    def each(self, function: Callable[[FileTable], T]) -> list[T]:
        """Returns the function's result for the only part, in a list."""
        return [function(self)]

    @cached_property
    def _pandas(self) -> dict[str, Any]:
        """The metadata that pandas left, if it wrote the file."""
        return self.table.schema.pandas_metadata or {}

    @cached_property
    def row_labels(self) -> frozenset[int]:
        """The positions of the columns that hold a pandas index."""
        index = self._pandas.get("index_columns", ())
        return frozenset(i for i, name in enumerate(self.table.column_names) if name in index)

    @cached_property
    def _categoricals(self) -> set[str]:
        """The names of pandas' categorical columns. Parquet itself marks only those of text."""
        columns = self._pandas.get("columns", ())
        return {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}

    def column(self, i: int) -> pa.ChunkedArray:
        """Returns column `i` in a plain type, dictionary-encoded if it is categorical."""
        field, stored = self.table.field(i), self.table.column(i)
        if is_compound(stored):
            raise ValueError(
                f"{self.path}: column {self.names[i].strip()!r} holds {field.type}, which has "
                "several values in a cell. To leave it out, name the others with --columns"
            )
        is_coded = pa.types.is_dictionary(field.type) or field.name in self._categoricals
        return to_plain(stored).dictionary_encode() if is_coded else to_plain(stored)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(i)
        return positions

    def has(self, name: object) -> bool:
        return name_key(name) in self._positions

    def find(self, name: object) -> int:
        """Returns a column's position. Case counts only where it tells two columns apart."""
        matches = self._positions.get(name_key(name), [])
        if len(matches) > 1:
            matches = [i for i in matches if self.names[i].strip() == str(name).strip()] or matches
        if len(matches) > 1:
            raise ValueError(
                f"{self.path} has {len(matches)} columns named {name!r}; rename all but one"
            )
        if not matches:
            hint = f". {SKIP_HINT}" if self.text else ""
            raise ValueError(
                f"{self.path} has no column {name!r}; it has {quoted(self.names, 30)}{hint}"
            )
        return matches[0]

    def locate(self, i: int, row: int) -> str:
        """Returns a phrase for a message, which says where a cell is and what it holds."""
        cell = self.column(i)[row].as_py()
        holds = "is empty" if cell is None or not str(cell).strip() else f"holds {str(cell)[:60]!r}"
        place = f"data row {self.first_row + row + 1}"
        if self.text is not None and self.filled is not None:
            record = int(np.flatnonzero(self.filled)[row]) + self.text.layout.has_header
            place += f" (line {next(islice(self.text.records(), record, None))[0]})"
        return f"{self.path}: column {self.names[i].strip()!r}, {place} {holds}"
