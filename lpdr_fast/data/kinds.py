"""Names the kinds of column, and converts numbers, dates and durations to floats and back."""

import datetime
import decimal
import numbers
from typing import Any

import numpy as np

from .notations import date_notation
from .spellings import MICROSECONDS_PER_DAY, Notation, TextForm, Texts
from .tables import Coded, Column

NUMBER, DATE, DURATION, CATEGORY = KINDS = "number", "date", "duration", "category"

_DAY = np.timedelta64(1, "D")
_TYPES = {NUMBER: "f8", DATE: "M8[us]", DURATION: "m8[us]"}


class BadValuesError(ValueError):
    """An error about a column's values. It keeps their counts, so partitions' can be added."""

    def __init__(self, title: str, counts: dict[str, int], remark: str = "") -> None:
        kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        super().__init__(f"{title} has {kinds} values{remark}")
        self.title, self.counts, self.remark = title, counts, remark

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.title, self.counts, self.remark)


def kind_of_type(cls: type) -> str:
    if issubclass(cls, datetime.timedelta | datetime.time | np.timedelta64):
        return DURATION
    if issubclass(cls, numbers.Real | decimal.Decimal | np.bool_):
        return NUMBER
    is_date = issubclass(cls, datetime.date | np.datetime64) or hasattr(cls, "to_timestamp")
    return DATE if is_date else CATEGORY


def kind_of_array(column: np.ndarray) -> str:
    return {"M": DATE, "m": DURATION}.get(column.dtype.kind, NUMBER)


def plain_time(value: Any) -> Any:
    """Returns a date or a duration of any library as NumPy's. A date with no zone is in UTC."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.array(value, _TYPES[kind_of_type(type(value))])[()]


def are_gaps(texts: Texts, is_all_text: Any) -> np.ndarray:
    """Returns which texts are missing values.

    A text such as "NA" is missing in a column of text, as in a file, but beside real numbers it is
    a word. An empty text is always missing.
    """
    return (texts.forms == TextForm.GAP) & (is_all_text | (texts.texts == ""))


def parsed(values: list[Any], kind: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """Returns texts or other objects as an array of that `kind`, and a mask of the bad ones.

    A bad value is neither of that kind nor missing. Both bad and missing ones become NaN or NaT.
    """
    converted = np.full(len(values), np.nan).astype(_TYPES[kind])
    objects = np.fromiter(values, object, len(values))
    is_text = np.fromiter((isinstance(value, str) for value in values), bool, len(values))
    texts = Texts(objects[is_text].tolist())
    if kind == NUMBER:
        converted[is_text] = texts.numbers()
    elif kind == DATE:
        if not notation.order and (texts.forms == TextForm.LOCAL_DATE).any():
            notation = notation._replace(order=date_notation(texts).notation.order)
        converted[is_text] = texts.dates(notation)
    else:
        converted[is_text] = texts.durations(notation)
    is_missing = np.zeros(len(values), bool)
    is_missing[is_text] = are_gaps(texts, is_text.all())
    kinds = {cls: kind_of_type(cls) for cls in set(map(type, values))}
    of_kind = [i for i in (~is_text).nonzero()[0] if kinds[type(values[i])] == kind]
    converted[of_kind] = list(map(float if kind == NUMBER else plain_time, objects[of_kind]))
    return converted, np.isnan(converted) & ~is_missing


def in_days(times: np.ndarray) -> np.ndarray:
    """Returns durations in days, or dates in days since the start of 1970."""
    return (times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / _DAY


def as_floats(column: Column, kind: str, title: str, notation: Notation) -> np.ndarray:
    """Returns numbers as they are, and dates and durations in days. Missing values are NaN."""
    if isinstance(column, Coded):
        values, is_bad = parsed(column.values, kind, notation)
        counts = column.counts() * is_bad
        if counts.any():
            example = column.values[counts.argmax()]
            what = "text" if isinstance(example, str | bytes) else type(example).__name__
            remark = f", such as {example!r}, where {kind}s are expected"
            raise BadValuesError(title, {what: int(counts.sum())}, remark)
        return np.append(values if kind == NUMBER else in_days(values), np.nan)[column.codes]
    actual = kind_of_array(column)
    if actual != kind and not np.isnan(column).all():
        raise TypeError(f"{title} holds {actual}s, where {kind}s are expected")
    if notation.is_single:
        with np.errstate(over="ignore"):
            single = column.astype(np.float32)
            return np.where(np.isinf(single), column, single)
    return column if actual == NUMBER else in_days(column)


def from_floats(values: np.ndarray, kind: str) -> np.ndarray:
    """Returns the values that `as_floats` was given, to a microsecond."""
    if kind == NUMBER:
        return values
    times = np.round(values * MICROSECONDS_PER_DAY).astype("timedelta64[us]")
    return times + np.datetime64(0, "us") if kind == DATE else times
