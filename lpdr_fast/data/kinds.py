"""The kinds of column, and the conversion of numbers, dates and durations to floats and back."""

import datetime
import decimal
import numbers
from typing import Any

import numpy as np

from .notations import date_notation
from .spellings import Form, Notation, Texts
from .tables import Coded, Column

NUMBER, DATE, DURATION, CATEGORY = KINDS = "number", "date", "duration", "category"

_DAY = np.timedelta64(1, "D")
_TYPES = {NUMBER: "f8", DATE: "M8[us]", DURATION: "m8[us]"}


class BadValuesError(ValueError):
    """Keeps its counts, so that those of a sample's partitions can be added."""

    def __init__(self, title: str, counts: dict[str, int], remark: str = "") -> None:
        kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        super().__init__(f"{title} has {kinds} values{remark}")
        self.title, self.counts, self.remark = title, counts, remark

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.title, self.counts, self.remark)


def kind_of_type(kind: type) -> str:
    if issubclass(kind, datetime.timedelta | datetime.time | np.timedelta64):
        return DURATION
    if issubclass(kind, numbers.Real | decimal.Decimal | np.bool_):
        return NUMBER
    is_date = issubclass(kind, datetime.date | np.datetime64) or hasattr(kind, "to_timestamp")
    return DATE if is_date else CATEGORY


def kind_of_array(column: np.ndarray) -> str:
    return {"M": DATE, "m": DURATION}.get(column.dtype.kind, NUMBER)


def plain_time(value: Any) -> Any:
    """A date or a duration of any library, as NumPy's. A date with no zone is in UTC."""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.array(value, _TYPES[kind_of_type(type(value))])[()]


def are_gaps(texts: Texts, is_all_text: Any) -> np.ndarray:
    """NA is a gap as it is in a file, but beside real numbers it is a word."""
    return (texts.forms == Form.GAP) & (is_all_text | (texts.texts == ""))


def parsed(values: list[Any], kind: str, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """Texts or other objects as an array of that kind; and those that are neither that nor gaps."""
    found = np.full(len(values), np.nan).astype(_TYPES[kind])
    is_text = np.fromiter((isinstance(value, str) for value in values), bool, len(values))
    every, is_gap = np.fromiter(values, object, len(values)), np.zeros(len(values), bool)
    texts = Texts(every[is_text].tolist())
    if kind == DATE and not notation.order and (texts.forms == Form.LOCAL_DATE).any():
        notation = notation._replace(order=date_notation(texts).notation.order)
    times = texts.dates if kind == DATE else texts.durations
    found[is_text] = texts.numbers() if kind == NUMBER else times(notation)
    is_gap[is_text] = are_gaps(texts, is_text.all())
    kinds = {own: kind_of_type(own) for own in set(map(type, values))}
    own = [i for i in (~is_text).nonzero()[0] if kinds[type(values[i])] == kind]
    found[own] = list(map(float if kind == NUMBER else plain_time, every[own]))
    return found, np.isnan(found) & ~is_gap


def _days(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64(0, "D") if times.dtype.kind == "M" else times) / _DAY


def as_floats(column: Column, kind: str, title: str, notation: Notation) -> np.ndarray:
    """Numbers as they are, and dates and durations in days. Gaps are NaN."""
    if isinstance(column, Coded):
        values, is_bad = parsed(column.values, kind, notation)
        if (counts := column.counts() * is_bad).any():
            example = column.values[counts.argmax()]
            what = "text" if isinstance(example, str | bytes) else type(example).__name__
            remark = f", such as {example!r}, where {kind}s are expected"
            raise BadValuesError(title, {what: int(counts.sum())}, remark)
        return np.append(values if kind == NUMBER else _days(values), np.nan)[column.codes]
    if (found := kind_of_array(column)) != kind and not np.isnan(column).all():
        raise TypeError(f"{title} holds {found}s, where {kind}s are expected")
    if notation.is_single:
        with np.errstate(over="ignore"):
            return np.where(np.isinf(single := column.astype(np.float32)), column, single)
    return column if found == NUMBER else _days(column)


def from_floats(values: np.ndarray, kind: str) -> np.ndarray:
    """The inverse of `as_floats`, to a microsecond."""
    if kind == NUMBER:
        return values
    times = np.round(values * 86_400e6).astype("timedelta64[us]")
    return times + np.datetime64(0, "us") if kind == DATE else times
