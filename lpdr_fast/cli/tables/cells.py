"""Turns a column's cells into values of one kind, and names the first cell that is not one."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..messages import counted
from .forms import (
    Form,
    forms_of,
    is_missing,
    to_dates,
    to_durations,
    to_labels,
    to_numbers,
)
from .libraries import pa, pc
from .source import SKIP_HINT, Source
from .texts import to_texts

_COMMA_NUMBER = re.compile(r"[-+]?[\d.\s]*,\d+([eE][-+]?\d+)?")


class Reading(NamedTuple):
    """How to read a column."""

    kind: str  # "number", "date", "duration" or "category"
    takes_gaps: bool = True
    date_format: str | None = None  # of dates that do not start with the year
    labels: frozenset[str] | None = frozenset()  # such as NA, that are no gaps; None for any


def cells_of(source: Source, name: object) -> Cells:
    """A column, which is parsed only once however often it is asked for."""
    if (i := source.find(name)) not in source.memo:
        source.memo[i] = Cells(source.column(i), source.decimal_comma)
    return source.memo[i]


class Cells:
    """A column of any type. Texts that are not numbers are looked at once for each distinct one."""

    def __init__(self, column: pa.ChunkedArray, decimal_comma: bool = False) -> None:
        self.column, self.decimal_comma = column, decimal_comma
        self._values: dict[Reading, tuple[Any, np.ndarray]] = {}

    @cached_property
    def _typed(self) -> np.ndarray | None:
        """The values, if the file's own type says what they are."""
        column, kind, types = self.column, self.column.type, pa.types
        if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
            return np.asarray(column.cast(pa.float64(), safe=False))
        if types.is_timestamp(kind) or types.is_date(kind):
            return np.asarray(column.cast(pa.timestamp("us"), safe=False))
        if types.is_time(kind):
            column = column.cast(pa.time64("us"), safe=False).cast(pa.int64())
        elif not types.is_duration(kind):
            return None
        return np.asarray(column.cast(pa.duration("us"), safe=False))

    @property
    def _texts(self) -> pa.ChunkedArray:
        return to_texts(self.column)

    @cached_property
    def numbers(self) -> np.ndarray:
        """NaN where a cell is no number."""
        if self._typed is None:
            return to_numbers(self._texts, self.decimal_comma)
        return self._typed if self._typed.dtype.kind == "f" else np.full(len(self.column), np.nan)

    @cached_property
    def _others(self) -> tuple[np.ndarray, pa.Array, np.ndarray, np.ndarray]:
        """The rows that hold no number; their distinct texts, with forms; and each row's text."""
        rows = np.flatnonzero(np.isnan(self.numbers))
        texts, codes = _encoded(to_texts(self.column.take(rows) if len(rows) else self.column[:0]))
        texts = pc.utf8_trim_whitespace(texts)
        return rows, texts, forms_of(texts), codes

    @cached_property
    def forms(self) -> np.ndarray:
        """The `Form` of each cell."""
        forms = np.full(len(self.column), Form.NUMBER, dtype=np.int8)
        if self._typed is not None and self._typed.dtype.kind != "f":
            date = Form.ZONED if getattr(self.column.type, "tz", None) else Form.DATE
            forms[:] = date if self._typed.dtype.kind == "M" else Form.DURATION
            forms[np.isnat(self._typed)] = Form.GAP
            return forms
        forms[np.isinf(self.numbers)] = Form.INFINITE
        rows, _, found, codes = self._others
        forms[rows] = found[codes]
        return forms

    @cached_property
    def labels(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct texts, unpadded, and each row's place among them."""
        if self._typed is None:
            texts, codes = _encoded(self._texts)
        else:
            values, codes = _encoded(self.column)
            texts = to_texts(values)
        texts, merged = _encoded(pa.chunked_array([pc.utf8_trim_whitespace(texts)]))
        return texts, merged[codes]

    def values(self, reading: Reading) -> tuple[Any, np.ndarray]:
        """A NumPy array, or an Arrow dictionary array of categories; and where it has no value."""
        if reading not in self._values:
            if reading.kind == "category":
                self._values[reading] = self._categories(reading.labels)
            else:
                values = self.numbers if reading.kind == "number" else self._times(reading)
                self._values[reading] = values, ~np.isfinite(values)
        return self._values[reading]

    def faults(self, reading: Reading) -> np.ndarray:
        """The cells that are neither a value nor a gap that the reading takes."""
        unread = self.values(reading)[1]
        if not reading.takes_gaps:
            return unread
        return unread & (reading.kind != "category" and self.forms != Form.GAP)

    def _times(self, reading: Reading) -> np.ndarray:
        values = np.full(len(self.column), "NaT", "M8[us]" if reading.kind == "date" else "m8[us]")
        if self._typed is not None:
            return self._typed if self._typed.dtype == values.dtype else values
        rows, texts, forms, codes = self._others
        found = values[: len(texts)].copy()
        if reading.kind == "duration":
            found[forms == Form.DURATION] = to_durations(texts.filter(forms == Form.DURATION))
        else:
            for form in Form.DATE, Form.ZONED:
                found[forms == form] = to_dates(texts.filter(forms == form))
            if reading.date_format is not None:
                local = forms == Form.LOCAL_DATE
                found[local] = to_dates(texts.filter(local), reading.date_format)
        values[rows] = found[codes]
        return values

    def _categories(self, kept: frozenset[str] | None) -> tuple[pa.DictionaryArray, np.ndarray]:
        texts, codes = self.labels
        if kept is None and self._typed is None:
            gaps = np.asarray(pc.equal(texts, ""))
        else:
            gaps = is_missing(texts) & ~np.asarray(
                pc.is_in(texts, pa.array(kept or (), texts.type))
            )
        levels = pc.if_else(gaps, None, to_labels(texts)).dictionary_encode()
        return levels.take(codes), gaps[codes]


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    return encoded.dictionary, np.asarray(encoded.indices)


def usable(
    source: Source, name: object, reading: Reading, used: np.ndarray, drop_missing: bool
) -> np.ndarray:
    """The rows of `used` that can stay. Without `drop_missing`, any that cannot is an error."""
    cells = cells_of(source, name)
    bad = used & cells.values(reading)[1]
    if not bad.any():
        return used
    if reading.kind == "number":
        # Even under --drop-missing, where dropping them would select rows by their value.
        dressed = bad & np.isin(cells.forms, [Form.DRESSED, Form.MEASURE])
        if dressed.any():
            raise ValueError(_explain_dressed(source, source.find(name), int(dressed.argmax())))
    if drop_missing:
        return used & ~bad
    bad &= cells.faults(reading)
    if count := np.count_nonzero(bad):
        row = int(bad.argmax())
        message = f"{source.locate(source.find(name), row)}, where a {reading.kind} is expected"
        message += f" (as in {counted(count - 1, 'more row')})" * int(count > 1)
        message += ". Mend the file, or give --drop-missing to leave such rows out"
        if reading.kind != "category" and cells.forms[row] > Form.INFINITE:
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
