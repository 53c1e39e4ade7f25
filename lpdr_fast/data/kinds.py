"""Tells what kind of thing a column holds, and turns numbers, dates and durations into floats."""

import datetime
import decimal
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .tables import Coded, Column

NUMBER, DATE, DURATION, CATEGORY = KINDS = "number", "date", "duration", "category"

_DAY = np.timedelta64(1, "D")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?")
_FEW_TEXTS = 100  # so many different whole numbers, or dates, may well be labels
_FEW_FRACTIONS = 20
_STRAY_WORDS = 3  # more kinds of word among numbers make a column of codes


class BadValuesError(ValueError):
    """Keeps its counts, so that those of a sample's partitions can be added."""

    def __init__(self, title: str, counts: dict[str, int], remark: str = "") -> None:
        kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        super().__init__(f"{title} has {kinds} values{remark}")
        self.title, self.counts, self.remark = title, counts, remark

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.title, self.counts, self.remark)


def _kind_of_type(kind: type) -> str:
    if issubclass(kind, datetime.timedelta | datetime.time | np.timedelta64):
        return DURATION
    if issubclass(kind, numbers.Real | decimal.Decimal | np.bool_):
        return NUMBER
    is_date = issubclass(kind, datetime.date | np.datetime64) or hasattr(kind, "to_timestamp")
    return DATE if is_date else CATEGORY


def _kinds_in(column: Column) -> set[str]:
    if isinstance(column, Coded):
        return set(map(_kind_of_type, set(map(type, column.values))))
    if column.dtype.kind == "f" and np.isnan(column[:1]).all() and np.isnan(column).all():
        return set()  # an empty column says nothing of its kind
    return {{"M": DATE, "m": DURATION}.get(column.dtype.kind, NUMBER)}


def common_kind(name: str, labels: Sequence[str], columns: Sequence[Column], if_empty: str) -> str:
    """The kind of one column, given as it is in each sample."""
    if any(isinstance(column, Coded) and column.declared for column in columns):
        return CATEGORY
    found = [_kinds_in(column) for column in columns]
    kinds = set().union(*found) or {if_empty}
    if CATEGORY not in kinds and len(kinds) == 1:
        return kinds.pop()
    if CATEGORY not in kinds:
        held = [
            f"{' and '.join(sorted(k))}s in the {s}" for s, k in zip(labels, found, strict=True)
        ]
        raise TypeError(f"column {name} holds {', but '.join(held)}")
    texts = [
        {value for value in column.values if isinstance(value, str | bytes)}
        for column in columns
        if isinstance(column, Coded)
    ]
    every = set().union(*texts)
    kind, strays = _kind_of_texts(every, kinds - {CATEGORY})
    if strays:
        word = min(strays, key=str)
        holder = next(
            label
            for label, column in zip(labels, columns, strict=True)
            if isinstance(column, Coded) and word in column.values
        )
        raise ValueError(
            f"{holder} column {name} mixes {kind}s with text, such as {word!r}. Mend those cells, "
            "or make the column categorical"
        )
    return kind


def _kind_of_texts(texts: set[Any], others: set[str]) -> tuple[str, set[Any]]:
    """Many numbers or dates that are written as text are not labels. Also gives the other texts."""
    if others:
        return min(others), {t for t in texts if _parsed(t, min(others)) is None}
    for kind, pattern in (NUMBER, _NUMBER), (DATE, _DATE):
        written: list[str] = []
        for tried, text in enumerate(texts if len(texts) > _FEW_FRACTIONS else (), 1):
            if isinstance(text, str) and pattern.fullmatch(text):
                written.append(text)
            if tried - len(written) > _STRAY_WORDS:
                break
        else:
            strays = texts.difference(written)
            has_fractions = kind == NUMBER and 2 * sum("." in t for t in written) > len(written)
            if has_fractions or (len(written) > _FEW_TEXTS and (kind == DATE or strays)):
                return kind, {text for text in strays if text.strip()}
    return CATEGORY, set()


def _parsed(value: Any, kind: str) -> float | None:
    """In days, for dates and durations. A date with no zone is taken to be in UTC."""
    if isinstance(value, str):
        if not value.strip():
            return np.nan
        if kind == NUMBER and _NUMBER.fullmatch(value):
            return float(value)
        if not (kind == DATE and _DATE.fullmatch(value)):
            return None
        try:
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            return None
    if _kind_of_type(type(value)) != kind:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_days(np.array([value]))[0])
    if kind == NUMBER:
        return float(value)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, datetime.UTC) - _EPOCH
    elif kind == DATE:
        value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
        if not isinstance(value, datetime.datetime):
            value = datetime.datetime.combine(value, datetime.time())
        value = (value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - _EPOCH
    return value / datetime.timedelta(days=1)


def _days(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / _DAY


def as_floats(column: Column, kind: str, title: str) -> np.ndarray:
    """Numbers as they are, and dates and durations in days. Gaps are NaN."""
    if not isinstance(column, Coded):
        if found := _kinds_in(column) - {kind}:
            raise TypeError(f"{title} holds {found.pop()}s, where {kind}s are expected")
        return _days(column) if column.dtype.kind in "mM" else column
    values = [_parsed(value, kind) for value in column.values]
    counts = column.counts() * np.array([value is None for value in values], dtype=bool)
    if counts.any():
        example = column.values[counts.argmax()]
        what = "text" if isinstance(example, str | bytes) else type(example).__name__
        remark = f", such as {example!r}, where {kind}s are expected"
        raise BadValuesError(title, {what: int(counts.sum())}, remark)
    return np.array([*values, np.nan], dtype=float)[column.codes]


def from_floats(values: np.ndarray, kind: str) -> np.ndarray:
    """The inverse of `as_floats`, to a microsecond."""
    if kind == NUMBER:
        return values
    times = np.round(values * 86_400e6).astype("timedelta64[us]")
    return times + np.datetime64(0, "us") if kind == DATE else times
