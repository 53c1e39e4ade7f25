"""Recognises what a text looks like, and converts it to a number, a date or a duration.

A text's *shape* has a 9 for each digit, so a million dates have only a few shapes. Patterns are
matched once for each shape, and its texts are then converted together.
"""

import datetime
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat"})
TRUTHS = {"false": 0, "true": 1}
DATE_ORDERS = "dmy", "mdy", "ymd"
MINUTES_FIRST, HOURS_FIRST = "%M:%S", "%H:%M"
KNOWN_ORDERS = "", *DATE_ORDERS, MINUTES_FIRST, HOURS_FIRST
MICROSECONDS_PER_DAY = 86_400e6


class TextForm(IntEnum):
    """What a single text looks like."""

    GAP = 0  # The text stands for a missing value.
    NUMBER = 1
    INFINITE = 2
    DRESSED = 3  # This is a number with separators, a currency, per cent or another minus sign.
    TRUTH = 4
    DATE = 5  # The year comes first, or the month is named.
    LOCAL_DATE = 6  # The text does not tell the order of its fields, as in 01/02/2024.
    CLOCK = 7  # The text does not tell its unit, as in 59:30.
    DURATION = 8
    MEASURE = 9  # This is a number with a unit, such as 12 kg.
    CODE = 10  # This begins with a letter and has digits, as C536379 does.
    WORD = 11


class Notation(NamedTuple):
    """How a column is written, where a single cell does not tell."""

    order: str = ""  # This orders a local date's fields, as "dmy" does, or is a clock's format.
    last_year: int = 2049  # Years of two digits lie in the hundred years that end with this one.
    pattern: str = ""  # This is the user's format for `strptime`, if no known form reads the same.
    is_single: bool = False  # Only one sample has the type float32, so both are rounded to it.


_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_NAME = rf"(?P<name>(?i:{'|'.join(_MONTHS)}))[a-zA-Z]*"
_SECONDS = r"(?P<seconds>99(\.9+)?)"
_TIME = (
    rf"((T|,? )(?P<hours>99?)(:(?P<minutes>99)(:{_SECONDS})?)?( ?(?P<half>[AaPp])[Mm])?"
    r"( ?(?P<zone>Z|UTC|GMT|(?P<zone_sign>[-+])(?P<zone_hours>99)(:?(?P<zone_minutes>99))?))?)?"
)
_CLOCK = rf"(?P<sign>[-+])?(?P<hours>9+):(?P<minutes>99)(:{_SECONDS})?"
_FRACTION = r"9+(\.9+)?"
_DIGITS = r"(\d+|\d{1,3}([.,'\u2019\s]\d{2,3})*[.,'\u2019\s]\d{3})"
_MONEY = r"$\xa2-\xa5\u20a0-\u20c0\s"
_LETTER = r"[^\W\d_]"
# These are matched against shapes, and the first match decides.
_PATTERNS = [
    (form, re.compile(pattern))
    for form, pattern in [
        (TextForm.GAP, f"(?i:{'|'.join(sorted(MISSING))})"),
        (TextForm.NUMBER, r"[-+]?(9+\.?9*|\.9+)([eE][-+]?9+)?"),
        (TextForm.INFINITE, r"[-+]?(?i:inf|infinity)"),
        (TextForm.TRUTH, f"(?i:{'|'.join(TRUTHS)})"),
        (TextForm.DATE, rf"(?P<y>9999)([-/])(?P<m>99?)\2(?P<d>99?){_TIME}"),
        (TextForm.DATE, rf"(?P<d>99?)[- ]{_NAME}[- ](?P<y>99(99)?){_TIME}"),
        (TextForm.DATE, rf"{_NAME} (?P<d>99?),? (?P<y>9999){_TIME}"),
        (
            TextForm.LOCAL_DATE,
            r"(?=9+[-/]9+[-/]|9+\.9+\.9999|99\.99\.)"
            rf"(?P<first>99?).(?P<second>99?).(?P<third>99(99)?){_TIME}",
        ),
        (TextForm.CLOCK, rf"(?=[^:]*:99$){_CLOCK}"),
        (TextForm.DURATION, _CLOCK),
        (TextForm.DURATION, rf"(?P<days_sign>-)?(?P<days>9+) days?(,? {_CLOCK})?"),
        (
            TextForm.DURATION,
            rf"(?P<days_sign>(?P<sign>-))?P(?=.*9)((?P<days>9+)D)?(T((?P<long_hours>{_FRACTION})H)?"
            rf"((?P<long_minutes>{_FRACTION})M)?((?P<long_seconds>{_FRACTION})S)?)?",
        ),
        (
            TextForm.DRESSED,
            rf"[-+\u2212\uff0d({_MONEY}]*({_DIGITS}([.,\uff0e]\d*)?|[.,]\d+)"
            rf"([eE][-+\u2212]?\d+)?[-{_MONEY}%)]*",
        ),
        (TextForm.MEASURE, rf"[-+]?(9+[.,]9+ ?|9+ )({_LETTER}|°)({_LETTER}|/){{0,5}}"),
        (TextForm.CODE, rf"{_LETTER}.*9.*"),
    ]
]
_NINES = str.maketrans("012345678", "9" * 9)
_MICROSECONDS = {"hours": 3600e6, "minutes": 60e6, "seconds": 1e6}


def shape_of(text: str) -> str:
    return text.translate(_NINES)


def without_letters(shape: str) -> str:
    return re.sub(r"[^\W9_]", lambda letter: "A" if letter[0].isupper() else "a", shape)


def _matched(shape: str) -> tuple[TextForm, Any]:
    """Returns the shape's form, and the match that names its fields if there is one."""
    for form, pattern in _PATTERNS:
        if match := pattern.fullmatch(shape):
            return form, match
    return TextForm.WORD, None


class _Fields:
    """The named parts of texts that share one shape."""

    def __init__(self, texts: np.ndarray, match: re.Match[str]) -> None:
        self.match = match
        self.given = {name: shape for name, shape in match.groupdict().items() if shape}
        # Each text becomes a row of code points.
        self.characters = texts.astype(f"U{len(match.string)}")[:, None].view(np.uint32)

    def __getitem__(self, name: str) -> np.ndarray:
        """Returns that part of each text as a number, or zeros if the shape has no such part."""
        if name not in self.given:
            return np.zeros(len(self.characters))
        places = [i for i in range(*self.match.span(name)) if self.match.string[i] == "9"]
        digits = self.characters[:, places] - float(ord("0"))
        before_point = len(self.given[name].partition(".")[0])
        return digits @ 10.0 ** (before_point - 1 - np.arange(len(places)))

    def sign(self, name: str) -> int:
        return -1 if self.given.get(name) == "-" else 1

    def clock(self, prefix: str = "") -> np.ndarray:
        """Returns the time in microseconds, or NaN if the minutes or seconds reach 60."""
        total: Any = sum(self[prefix + name] * unit for name, unit in _MICROSECONDS.items())
        return np.where(np.maximum(self["minutes"], self["seconds"]) < 60, total, np.nan)


class Texts:
    """Some texts, without their padding, and the `TextForm` of each."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = np.fromiter(map(str.strip, texts), object, len(texts))
        shapes = list(map(str.translate, self.texts, repeat(_NINES)))
        places = {shape: i for i, shape in enumerate(dict.fromkeys(shapes))}
        self._shapes = np.fromiter(map(places.__getitem__, shapes), np.intp, len(shapes))
        self._matches = list(map(_matched, places))
        self.forms = np.array([form for form, _ in self._matches], np.int8)[self._shapes]

    def _by_shape(self, *forms: TextForm) -> Iterator[tuple[np.ndarray, TextForm, _Fields]]:
        """Yields the indices of its texts, its form and its fields, for each such shape."""
        for shape, (form, match) in enumerate(self._matches):
            if form in forms:
                [rows] = (self._shapes == shape).nonzero()
                yield rows, form, _Fields(self.texts[rows], match)

    def numbers(self) -> np.ndarray:
        """Returns floats, with NaN where a text is no plain number or truth value."""
        values = np.full(len(self.texts), np.nan)
        is_number = (self.forms == TextForm.NUMBER) | (self.forms == TextForm.INFINITE)
        values[is_number] = self.texts[is_number].astype(float)
        truths = self.forms == TextForm.TRUTH
        values[truths] = [TRUTHS[text.lower()] for text in self.texts[truths]]
        return values

    def durations(self, notation: Notation) -> np.ndarray:
        """Returns durations, with NaT where a text is none."""
        values = np.full(len(self.texts), np.nan)
        for rows, form, fields in self._by_shape(TextForm.CLOCK, TextForm.DURATION):
            clock = fields.sign("sign") * (fields.clock() + fields.clock("long_"))
            if form == TextForm.CLOCK and notation.order == MINUTES_FIRST:
                clock /= 60
            values[rows] = clock + fields.sign("days_sign") * fields["days"] * MICROSECONDS_PER_DAY
        return values.round().astype("m8[us]")

    def dates(self, notation: Notation) -> np.ndarray:
        """Returns dates in UTC, with NaT where a text is no date in this notation."""
        values = np.full(len(self.texts), "NaT", "M8[us]")
        for rows, form, fields in self._by_shape(TextForm.DATE, TextForm.LOCAL_DATE):
            if form == TextForm.DATE or notation.order:
                values[rows] = _dates(fields, notation)
        for i, text in enumerate(self.texts if notation.pattern else ()):
            with suppress(ValueError):
                date = datetime.datetime.strptime(text, notation.pattern)
                if "%y" in notation.pattern:
                    date = date.replace(year=_in_century(date.year, notation))
                values[i] = date.replace(tzinfo=None) - (date.utcoffset() or datetime.timedelta())
        return values

    def short_years(self, order: str) -> np.ndarray:
        """Returns the distinct years that are written with two digits."""
        years = [np.zeros(0)]
        for _, _, fields in self._by_shape(TextForm.DATE, TextForm.LOCAL_DATE):
            name = _date_parts(fields, order).get("y", "")
            if len(fields.given.get(name, "")) == 2:
                years.append(fields[name])
        return np.unique(np.concatenate(years)).astype(int)

    def have_mixed_zones(self) -> bool:
        """Returns whether some of the dates have a time zone, and others have none."""
        dates = TextForm.DATE, TextForm.LOCAL_DATE
        return len({bool(match["zone"]) for form, match in self._matches if form in dates}) > 1


def _in_century(year: Any, notation: Notation) -> Any:
    return notation.last_year - (notation.last_year - year) % 100


def _date_parts(fields: _Fields, order: str) -> dict[str, str]:
    """Returns the name of the field that holds each of "y", "m" and "d"."""
    if "first" in fields.given:
        return dict(zip(order, ("first", "second", "third"), strict=False))
    return {part: part for part in "ymd"}


def _dates(fields: _Fields, notation: Notation) -> np.ndarray:
    parts = _date_parts(fields, notation.order)
    year, month, day = (fields[parts[part]].astype(int) for part in "ymd")
    if "name" in fields.given:
        month += _MONTHS.index(fields.given["name"].lower()) + 1
    year_digits = len(fields.given[parts["y"]])
    if year_digits == 2:
        year = _in_century(year, notation)
    hours, time = fields["hours"], fields.clock()
    if half := fields.given.get("half"):
        time += (hours % 12 + 12 * (half in "Pp") - hours) * _MICROSECONDS["hours"]
    time -= fields.sign("zone_sign") * fields.clock("zone_")
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months + (day - 1).astype("m8[D]")
    is_real = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months) & (year_digits > 1)
    is_real &= hours <= (12 if half else 23)
    return np.where(is_real, days + time.round().astype("m8[us]"), np.datetime64("NaT", "us"))
