"""Turns a column's cells into values of one kind, and names the first cell that is not one."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.kinds import CATEGORY, NUMBER, kind_of_array, parsed
from ...data.labels import ESCAPED
from ...data.spellings import Notation, TextForm, Texts
from ...data.tables import Coded, Column
from ...phrases import counted
from .casts import cast_texts, is_missing, with_decimal_points
from .libraries import pa, pc
from .source import SKIP_HINT, FileTable
from .texts import to_texts

_COMMA_NUMBER = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")


class ColumnReading(NamedTuple):
    """How the cells of a column are to be read."""

    kind: str
    allows_missing: bool = True
    notation: Notation = Notation()
    # These texts are labels even if, like NA, they spell a missing value. None keeps all such.
    labels: frozenset[str] | None = frozenset()
    period: float | None = None


class ParsedCells(NamedTuple):
    """A column's values under one reading, and masks of the cells that gave none."""

    values: Any  # Categories are `Coded`, and all other kinds are arrays.
    is_unread: np.ndarray  # The cell is missing or bad.
    is_bad: np.ndarray  # The cell holds an infinity, or something of another kind.


def cells_of(source: FileTable, name: object) -> ColumnCells:
    """Returns the cells of the column `name`."""
    return cells_at(source, source.find(name))


def cells_at(source: FileTable, i: int) -> ColumnCells:
    """Returns the cells of column `i`. They are cached, so that a column is parsed only once."""
    if i not in source.cache:
        source.cache[i] = ColumnCells(source.column(i), source.decimal_comma)
    return source.cache[i]


class ColumnCells:
    """One column of a file, which can be read as numbers, dates, durations or categories.

    Arrow converts the column if it can. Otherwise the library parses each distinct text.
    """

    def __init__(self, column: pa.ChunkedArray, decimal_comma: bool = False) -> None:
        self.is_declared = pa.types.is_dictionary(column.type)
        self.column = column.cast(column.type.value_type) if self.is_declared else column
        self.is_text = "string" in str(self.column.type)
        self.decimal_comma = decimal_comma
        self._parsed: dict[ColumnReading, ParsedCells] = {}

    def _with_points(self, texts: pa.Array) -> pa.Array:
        return with_decimal_points(texts) if self.decimal_comma else texts

    @cached_property
    def _typed(self) -> pa.ChunkedArray | None:
        return cast_texts(self._with_points(self.column)) if self.is_text else self.column

    @cached_property
    def array(self) -> np.ndarray | None:
        """The values, or None if neither the file's type nor Arrow's casts tell what they are."""
        if (column := self._typed) is None:
            return None
        if pa.types.is_time(column.type):
            column = column.cast(pa.time64("us"), safe=False).cast(pa.int64())
            return np.asarray(column.cast(pa.duration("us")))
        if pa.types.is_duration(column.type):
            target = pa.duration("us")
        elif pa.types.is_temporal(column.type):
            target = pa.timestamp("us")
        else:
            target = pa.float32() if column.type == pa.float32() else pa.float64()
        return np.asarray(column.cast(target, safe=False))

    @property
    def type(self) -> tuple[str, bool] | None:
        """The kind of `array`, and whether it had a time zone or was a time of day."""
        if self.array is None or self._typed is None:
            return None
        arrow_type = self._typed.type
        has_zone = bool(getattr(arrow_type, "tz", None))
        return kind_of_array(self.array), has_zone or pa.types.is_time(arrow_type)

    @cached_property
    def labels(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct texts, and each row's index among them.

        The texts lose their padding, and the apostrophe that `lpdr` writes before text that looks
        like a spreadsheet's formula.
        """
        values, codes = _encoded(self.column)
        texts = pc.replace_substring_regex(to_texts(values), ESCAPED, r"\1")
        texts, merged = _encoded(pa.chunked_array([pc.utf8_trim_whitespace(texts)]))
        return texts, merged[codes]

    @cached_property
    def judged(self) -> Column:
        """The column in the form from which the library judges its kind."""
        if self.array is not None and not self.is_text:
            return self.array
        texts, codes = self.labels
        return Coded(codes, self._with_points(texts).to_pylist(), is_typed=False)

    def parse(self, reading: ColumnReading) -> ParsedCells:
        if reading not in self._parsed:
            self._parsed[reading] = self._parse(reading)
        return self._parsed[reading]

    def values(self, reading: ColumnReading) -> Any:
        return self.parse(reading).values

    def _parse(self, reading: ColumnReading) -> ParsedCells:
        if reading.kind == CATEGORY:
            coded = self._categories(reading.labels)
            return ParsedCells(coded, coded.codes < 0, np.zeros(len(coded), bool))
        needs_format = self.is_text and reading.notation.pattern
        if (
            not needs_format
            and self.array is not None
            and kind_of_array(self.array) == reading.kind
        ):
            values, is_bad = self.array, np.zeros(len(self.array), bool)
        else:
            texts, codes = self.labels
            distinct = self._with_points(texts).to_pylist()
            values, is_bad = parsed(distinct, reading.kind, reading.notation)
            values, is_bad = values[codes], is_bad[codes]
        return ParsedCells(values, ~np.isfinite(values), is_bad | np.isinf(values))

    def faults(self, reading: ColumnReading) -> np.ndarray:
        """Returns a mask of the bad cells, and of the missing ones unless those are allowed."""
        cells = self.parse(reading)
        return cells.is_bad if reading.allows_missing else cells.is_unread

    def forms(self, rows: np.ndarray) -> np.ndarray:
        """Returns the `TextForm` of the cell in each of `rows`."""
        texts, codes = self.labels
        distinct, places = np.unique(codes[rows], return_inverse=True)
        return Texts(self._with_points(texts.take(distinct)).to_pylist()).forms[places]

    def _categories(self, kept: frozenset[str] | None) -> Coded:
        texts, codes = self.labels
        if kept is None and self.is_text:
            missing = np.asarray(pc.equal(texts, ""))
        else:
            is_kept = pc.is_in(texts, pa.array(kept or (), texts.type))
            missing = is_missing(texts) & ~np.asarray(is_kept)
        # One missing value makes pandas write the code 7 as 7.0, which is still the same label.
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")
        levels = pc.if_else(missing, None, texts).dictionary_encode()
        places = np.asarray(levels.indices.fill_null(-1), np.intp)
        return Coded(places[codes], levels.dictionary.to_pylist(), declared=True)


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """Returns the distinct values, of which null may be one, and each row's index among them."""
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    return encoded.dictionary, np.asarray(encoded.indices)


def usable_rows(
    source: FileTable, name: object, reading: ColumnReading, used: np.ndarray, drop_missing: bool
) -> np.ndarray:
    """Returns the mask `used`, less the rows that `drop_missing` drops for their cell in `name`.

    Without `drop_missing`, a cell that the reading does not allow raises ValueError.
    """
    i = source.find(name)
    cells = cells_at(source, i)
    _, is_unread, is_bad = cells.parse(reading)
    if reading.kind == NUMBER and len(rows := np.flatnonzero(used & is_bad)):
        # A number such as 1,234 is never dropped, because that would select rows by their size.
        formatted = rows[np.isin(cells.forms(rows), [TextForm.DRESSED, TextForm.MEASURE])]
        if len(formatted):
            raise ValueError(_formatted_number_message(source, i, int(formatted[0])))
    if drop_missing:
        return used & ~is_unread
    if len(rows := np.flatnonzero(used & cells.faults(reading))):
        raise ValueError(_bad_cells_message(source, i, rows, reading.kind))
    return used


def _bad_cells_message(source: FileTable, i: int, rows: np.ndarray, kind: str) -> str:
    message = f"{source.locate(i, int(rows[0]))}, where a {kind} is expected"
    if len(rows) > 1:
        message += f" (as in {counted(len(rows) - 1, 'more row')})"
    message += ". Mend the file, or give --drop-missing to leave such rows out"
    [form] = cells_at(source, i).forms(rows[:1])
    if kind != CATEGORY and form not in (TextForm.GAP, TextForm.NUMBER, TextForm.INFINITE):
        message += ", or --categorical if the column holds labels"
        if rows[0] == 0 and source.text is not None:
            message += f". {SKIP_HINT}"
    return message


def _formatted_number_message(source: FileTable, i: int, row: int) -> str:
    cell = str(source.table.column(i)[row].as_py()).strip()
    if _COMMA_NUMBER.fullmatch(cell) and not source.decimal_comma:
        advice = (
            "If that is a decimal comma, give --decimal-comma; if it marks thousands, remove it"
        )
    else:
        mark = "a decimal comma, as --decimal-comma says, and " if source.decimal_comma else ""
        advice = (
            f"Write numbers with {mark}a leading minus sign and no thousands separators or units; "
            "or, if these are labels, give --categorical"
        )
    return f"{source.locate(i, row)}. {advice}"
