"""What a text looks like, and the number, date or duration that it stands for."""

from __future__ import annotations

from contextlib import suppress
from enum import IntEnum

import numpy as np

from .libraries import pa, pc, pd

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat"})
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class Form(IntEnum):
    GAP = 0
    NUMBER = 1
    INFINITE = 2
    DRESSED = 3  # a number with separators, a currency, per cent or another minus sign
    DATE = 4  # with the year first
    ZONED = 5  # the same, with a time zone
    LOCAL_DATE = 6  # with the day or the month first
    DURATION = 7
    MEASURE = 8  # 12 kg
    CODE = 9  # C536379
    WORD = 10


_DIGITS = r"(\pN+|\pN{1,3}([.,'\x{2019}\pZ]\pN{2,3})*[.,'\x{2019}\pZ]\pN{3})"
_ISO_DAY = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?"
_ISO_TIME = r"[T ]\d\d?(:\d\d(:\d\d(\.\d+)?)?)?"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LOCAL_DAY = (
    r"\d\d?[-/]\d\d?[-/](\d\d)?\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|"
    rf"\d\d?[- ]{_MONTH}[- ](\d\d)?\d\d|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"[-+]?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
DURATION = rf"-?\d+ days?(,? {_CLOCK})?|{_CLOCK}|-?P\d+D|-?P(\d+D)?T([\d.]+[HMS])+"
_PATTERNS = {  # the first that matches holds
    Form.INFINITE: r"[-+]?(?i:inf|infinity)",
    Form.DATE: rf"{_ISO_DAY}({_ISO_TIME})?",
    Form.ZONED: rf"{_ISO_DAY}{_ISO_TIME} ?(Z|UTC|[-+]\d\d(:?\d\d)?)",
    Form.LOCAL_DATE: rf"({_LOCAL_DAY})(,? \d\d?:\d\d.*)?",
    Form.DURATION: DURATION,
    Form.DRESSED: (
        rf"[-+\x{{2212}}\x{{ff0d}}(\p{{Sc}}\pZ]*({_DIGITS}([.,\x{{ff0e}}]\pN*)?|[.,]\pN+)"
        r"([eE][-+\x{2212}]?\d+)?[-\p{Sc}\pZ%)]*"
    ),
    Form.MEASURE: r"[-+]?(\d+[.,]\d+ ?|\d+ )[\pL°][\pL/²³]{0,5}",
    Form.CODE: r"\pL.*\d.*",
}


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def is_missing(texts: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING, texts.type)))


def forms_of(texts: pa.Array) -> np.ndarray:
    """For unpadded texts that are not plain numbers."""
    found = [is_missing(texts), *(matches(texts, pattern) for pattern in _PATTERNS.values())]
    return np.select(found, [Form.GAP, *_PATTERNS], Form.WORD).astype(np.int8)


def to_numbers(texts: pa.Array, decimal_comma: bool = False) -> np.ndarray:
    """NaN where a text is no plain number."""
    if decimal_comma:
        # The point in 1.234 is refused, never read as a decimal mark.
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "'"), ",", ".")
    with suppress(pa.ArrowInvalid):
        texts[:100].cast(pa.float64())  # a cast that fails is slow, so it is tried on a few first
        return np.asarray(texts.cast(pa.float64()))
    texts = pc.utf8_trim_whitespace(texts)
    return np.asarray(pc.if_else(matches(texts, NUMBER), texts, None).cast(pa.float64()))


def to_dates(texts: pa.Array, date_format: str = "ISO8601") -> np.ndarray:
    """In UTC, with NaT where a text is no such date."""
    if date_format == "ISO8601":
        for zone in None, "UTC":
            with suppress(pa.ArrowInvalid):  # many times quicker, where all are written alike
                return np.asarray(texts.cast(pa.timestamp("us", zone)))
        texts = pc.replace_substring_regex(texts, " ?UTC$", "Z")
    dates = pd.to_datetime(texts.to_pandas(), format=date_format, utc=True, errors="coerce")
    return dates.dt.tz_localize(None).to_numpy("M8[us]")


def to_durations(texts: pa.Array) -> np.ndarray:
    """NaT where a text is no duration. 1:30 is an hour and a half."""
    texts = pc.replace_substring_regex(texts, r"^([^:]*:\d\d)$", r"\1:00")
    return pd.to_timedelta(texts.to_pandas(), errors="coerce").to_numpy("m8[us]")


def to_labels(texts: pa.Array) -> pa.Array:
    """Codes become 7.0 in a file that a gap has turned into floats, and still mean 7."""
    return pc.replace_substring_regex(pc.utf8_trim_whitespace(texts), r"^(-?\d+)\.0$", r"\1")
