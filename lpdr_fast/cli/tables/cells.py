"""Turns a column's cells into values of one kind, and names the first cell that is not one."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...data.kinds import CATEGORY, NUMBER, kind_of_array, parsed
from ...data.labels import ESCAPED
from ...data.spellings import Form, Notation, Texts
from ...data.tables import Coded, Column
from ...phrases import counted
from .casts import is_missing, typed, with_decimal_points
from .libraries import pa, pc
from .source import SKIP_HINT, Source
from .texts import to_texts

_COMMA_NUMBER = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")


class Reading(NamedTuple):
    """How to read a column."""

    kind: str
    takes_gaps: bool = True
    notation: Notation = Notation()
    labels: frozenset[str] | None = frozenset()  # such as NA, that are no gaps; None for any
    period: float | None = None


def cells_of(source: Source, name: object) -> Cells:
    """A column, which is parsed only once however often it is asked for."""
    if (i := source.find(name)) not in source.memo:
        source.memo[i] = Cells(source.column(i), source.decimal_comma)
    return source.memo[i]


class Cells:
    """A column of any plain type. Texts that Arrow cannot convert are left to the library."""

    def __init__(self, column: pa.ChunkedArray, decimal_comma: bool = False) -> None:
        self.is_declared = pa.types.is_dictionary(column.type)
        self.column = column.cast(column.type.value_type) if self.is_declared else column
        self.is_text, self.decimal_comma = "string" in str(self.column.type), decimal_comma
        self._values: dict[Reading, tuple[Any, np.ndarray, np.ndarray]] = {}

    def _with_points(self, texts: pa.Array) -> pa.Array:
        return with_decimal_points(texts) if self.decimal_comma else texts

    @cached_property
    def _typed(self) -> pa.ChunkedArray | None:
        return typed(self._with_points(self.column)) if self.is_text else self.column

    @cached_property
    def array(self) -> np.ndarray | None:
        """The values, if the file's type or Arrow's conversion tells what they are."""
        if (column := self._typed) is None:
            return None
        if pa.types.is_time(column.type):
            column = column.cast(pa.time64("us"), safe=False).cast(pa.int64())
            return np.asarray(column.cast(pa.duration("us")))
        kind = pa.float32() if column.type == pa.float32() else pa.float64()
        if pa.types.is_temporal(column.type):
            kind = (pa.duration if pa.types.is_duration(column.type) else pa.timestamp)("us")
        return np.asarray(column.cast(kind, safe=False))

    @property
    def type(self) -> tuple[str, bool] | None:
        """The kind of `array`, and whether it had a time zone or was a time of day."""
        if self.array is None or self._typed is None:
            return None
        kind = self._typed.type
        return kind_of_array(self.array), bool(getattr(kind, "tz", None)) or pa.types.is_time(kind)

    @cached_property
    def labels(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct texts, and each row's place among them.

        They are unpadded, and without the apostrophe that was written before a formula.
        """
        values, codes = _encoded(self.column)
        texts = pc.replace_substring_regex(to_texts(values), ESCAPED, r"\1")
        texts, merged = _encoded(pa.chunked_array([pc.utf8_trim_whitespace(texts)]))
        return texts, merged[codes]

    @cached_property
    def judged(self) -> Column:
        """As the library takes it. A file's text may well be numbers."""
        if self.array is not None and not self.is_text:
            return self.array
        texts, codes = self.labels
        return Coded(codes, self._with_points(texts).to_pylist(), is_typed=False)

    def values(self, reading: Reading) -> tuple[Any, np.ndarray, np.ndarray]:
        """An array, or `Coded` categories; where it has no value; and where that is no gap."""
        if reading not in self._values:
            self._values[reading] = self._read(reading)
        return self._values[reading]

    def _read(self, reading: Reading) -> tuple[Any, np.ndarray, np.ndarray]:
        if reading.kind == CATEGORY:
            coded = self._categories(reading.labels)
            return coded, coded.codes < 0, np.zeros(len(coded), bool)
        is_plain = not (self.is_text and reading.notation.pattern)
        if is_plain and self.array is not None and kind_of_array(self.array) == reading.kind:
            values, is_bad = self.array, np.zeros(len(self.array), bool)
        else:
            texts, codes = self.labels
            found = parsed(self._with_points(texts).to_pylist(), reading.kind, reading.notation)
            values, is_bad = (own[codes] for own in found)
        return values, ~np.isfinite(values), is_bad | np.isinf(values)

    def faults(self, reading: Reading) -> np.ndarray:
        """The cells that are neither a value nor a gap that the reading takes."""
        return self.values(reading)[2 if reading.takes_gaps else 1]

    def forms(self, rows: np.ndarray) -> np.ndarray:
        """The `Form` of the cells in some rows."""
        texts, codes = self.labels
        distinct, places = np.unique(codes[rows], return_inverse=True)
        return Texts(self._with_points(texts.take(distinct)).to_pylist()).forms[places]

    def _categories(self, kept: frozenset[str] | None) -> Coded:
        texts, codes = self.labels
        if kept is None and self.is_text:
            gaps = np.asarray(pc.equal(texts, ""))
        else:
            is_kept = pc.is_in(texts, pa.array(kept or (), texts.type))
            gaps = is_missing(texts) & ~np.asarray(is_kept)
        # Codes become 7.0 in a file that a gap has turned into floats, and still mean 7.
        texts = pc.replace_substring_regex(texts, r"^(-?\d+)\.0$", r"\1")
        levels = pc.if_else(gaps, None, texts).dictionary_encode()
        places = np.asarray(levels.indices.fill_null(-1), np.intp)
        return Coded(places[codes], levels.dictionary.to_pylist(), declared=True)


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    return encoded.dictionary, np.asarray(encoded.indices)


def usable(
    source: Source, name: object, reading: Reading, used: np.ndarray, drop_missing: bool
) -> np.ndarray:
    """The rows of `used` that can stay. Without `drop_missing`, any that cannot is an error."""
    cells = cells_of(source, name)
    _, unread, is_bad = cells.values(reading)
    if reading.kind == NUMBER and len(rows := np.flatnonzero(used & is_bad)):
        # Even under --drop-missing, where dropping them would select rows by their value.
        dressed = rows[np.isin(cells.forms(rows), [Form.DRESSED, Form.MEASURE])]
        if len(dressed):
            raise ValueError(_explain_dressed(source, source.find(name), int(dressed[0])))
    if drop_missing:
        return used & ~unread
    if len(rows := np.flatnonzero(used & cells.faults(reading))):
        row = int(rows[0])
        message = f"{source.locate(source.find(name), row)}, where a {reading.kind} is expected"
        message += f" (as in {counted(len(rows) - 1, 'more row')})" * (len(rows) > 1)
        message += ". Mend the file, or give --drop-missing to leave such rows out"
        if reading.kind != CATEGORY and cells.forms(rows[:1]) > Form.INFINITE:
            message += ", or --categorical if the column holds labels"
            message += f". {SKIP_HINT}" * (row == 0 and source.text is not None)
        raise ValueError(message)
    return used


def _explain_dressed(source: Source, i: int, row: int) -> str:
    cell = str(source.table.column(i)[row].as_py()).strip()
    if _COMMA_NUMBER.fullmatch(cell) and not source.decimal_comma:
        advice = (
            "If that is a decimal comma, give --decimal-comma; if it marks thousands, remove it"
        )
    else:
        mark = "a decimal comma, as --decimal-comma says, and " * source.decimal_comma
        advice = (
            f"Write numbers with {mark}a leading minus sign and no thousands separators or units; "
            "or, if these are labels, give --categorical"
        )
    return f"{source.locate(i, row)}. {advice}"
