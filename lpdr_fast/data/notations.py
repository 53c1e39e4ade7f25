"""Settles how a column's dates or times are written, from all of its texts together."""

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .spellings import DATE_ORDERS, HOURS_FIRST, MINUTES_FIRST, Form, Notation, Texts

_YEARS_AHEAD = 20  # a date lies no further in the future, if its century is not written
_RECENT_YEARS = 50  # within which a year of two digits is in no doubt


class Settled(NamedTuple):
    notation: Notation
    remark: str = ""  # what was assumed
    doubt: str = ""  # why the texts cannot be read without a format
    formats: tuple[str, ...] = ()  # that would end the doubt


def _count(texts: Texts, notation: Notation) -> int:
    return int(np.count_nonzero(~np.isnat(texts.dates(notation))))


def date_patterns(texts: Texts, patterns: Sequence[str]) -> list[str]:
    """Those formats of dates in which `strptime` reads most of the texts that are not gaps."""

    def is_read(text: str, pattern: str) -> bool:
        try:
            return bool(datetime.datetime.strptime(text, pattern))
        except (ValueError, re.error):
            return False

    filled = texts.texts[texts.forms != Form.GAP]
    return [
        pattern
        for pattern in filter(order_of, patterns)
        if 2 * sum(is_read(text, pattern) for text in filled) > len(filled)
    ]


def order_of(pattern: str) -> str:
    """Of the year, the month and the day in a format. It is empty for one that has no date."""
    parts = re.findall("%([dmYybBj])", pattern)
    return "".join(parts).lower().replace("b", "m")


def date_notation(texts: Texts, patterns: Sequence[str] = ()) -> Settled:
    """The one order that suits the most texts, among those of the user's `patterns` if any."""
    matching = date_patterns(texts, patterns)
    orders = [
        own for own in map(order_of, matching or patterns) if own in DATE_ORDERS
    ] or DATE_ORDERS
    local, best = texts.texts[texts.forms == Form.LOCAL_DATE], [""]
    if len(local):
        read = {order: _count(texts, Notation(order)) for order in orders}
        best = [order for order in read if read[order] == max(read.values())]
    if len(best) > 1:
        year = "%Y" if re.match(r"\d+.\d+.\d{4}", local[0]) else "%y"
        mark = re.findall(r"\D", local[0])[0]
        formats = (mark.join(year if part == "y" else f"%{part}" for part in own) for own in best)
        doubt = f"holds dates such as {local[0]!r}, which can be read in more than one way"
        return Settled(Notation(), doubt=doubt, formats=tuple(formats))
    last_year, remark = _century(texts.short_years(best[0]))
    if len(texts.have_zones()) > 1:
        remark = remark or "has times with and without a zone; the latter are read as UTC"
    notation = Notation(best[0], last_year)
    # A pattern that only tells the order is left out, since `strptime` is slow.
    for own in (notation._replace(pattern=p) for p in matching):
        if not np.array_equal(texts.dates(own), texts.dates(notation), equal_nan=True):
            return _with_century(texts, own)
    return Settled(notation, remark)


def _with_century(texts: Texts, notation: Notation) -> Settled:
    if "%y" not in notation.pattern:
        return Settled(notation)
    dates = texts.dates(notation)
    last_year, remark = _century(1970 + dates[~np.isnat(dates)].astype("M8[Y]").astype(int))
    return Settled(notation._replace(last_year=last_year), remark)


def _century(years: np.ndarray) -> tuple[int, str]:
    """Its last year, and a remark. It is cut where the years have their widest gap."""
    if not len(years := np.unique(years % 100)):
        return Notation().last_year, ""
    today = datetime.date.today().year
    gaps = np.diff(years, append=years[0] + 100)
    gap, latest = int(gaps.max()), today + _YEARS_AHEAD
    last = latest - (latest - int(years[gaps.argmax()])) % 100
    first = last - 100 + gap
    remark = f"has years with no century; they are read as {first} to {last}"
    return last + gap // 2, remark * (last > today or first < today - _RECENT_YEARS)


def clock_notation(texts: Texts, patterns: Sequence[str] = ()) -> Settled:
    """59:30 may be hours or minutes. Where all are written so, only the unit depends on it."""
    for order in MINUTES_FIRST, HOURS_FIRST:
        if order in patterns:
            return Settled(Notation(order))
    clocks, hours = texts.forms == Form.CLOCK, texts.durations(Notation()).astype("m8[h]")
    if not clocks.any():
        return Settled(Notation())
    example = texts.texts[clocks][hours[clocks].argmax()]
    unsure = f"holds times such as {example!r}, which may be hours or minutes"
    if (others := texts.forms == Form.DURATION).any():
        doubt = f"{unsure}, beside {texts.texts[others][0]!r}"
        return Settled(Notation(), doubt=doubt, formats=(MINUTES_FIRST, HOURS_FIRST))
    is_time_of_day = hours[clocks].max() < np.timedelta64(24, "h")
    return Settled(
        Notation(HOURS_FIRST), f"{unsure}; they are read as hours" * (not is_time_of_day)
    )
