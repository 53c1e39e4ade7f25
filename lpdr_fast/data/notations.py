"""Settles how a column's dates or times are written, from all of its texts together."""

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .spellings import DATE_ORDERS, HOURS_FIRST, MINUTES_FIRST, Notation, TextForm, Texts

_YEARS_AHEAD = 20  # A date whose century is not written lies no further in the future.
_RECENT_YEARS = 50  # A year of two digits that lies no further in the past needs no warning.


class NotationChoice(NamedTuple):
    """The notation that was chosen for a column, and what the user should be told of it."""

    notation: Notation
    remark: str = ""  # This says what was assumed.
    doubt: str = ""  # This says why the texts cannot be read without a format.
    formats: tuple[str, ...] = ()  # Any one of these would end the doubt.


def _readable_count(texts: Texts, notation: Notation) -> int:
    return int(np.count_nonzero(~np.isnat(texts.dates(notation))))


def date_patterns(texts: Texts, patterns: Sequence[str]) -> list[str]:
    """Returns the date formats among `patterns` that read most of the filled texts."""

    def is_read(text: str, pattern: str) -> bool:
        try:
            return bool(datetime.datetime.strptime(text, pattern))
        except (ValueError, re.error):
            return False

    filled = texts.texts[texts.forms != TextForm.GAP]
    return [
        pattern
        for pattern in filter(_field_order, patterns)
        if 2 * sum(is_read(text, pattern) for text in filled) > len(filled)
    ]


def _field_order(pattern: str) -> str:
    """Returns the order of year, month and day in a format, such as "dmy", or "" if it has none."""
    parts = re.findall("%([dmYybBj])", pattern)
    return "".join(parts).lower().replace("b", "m")


def date_notation(texts: Texts, patterns: Sequence[str] = ()) -> NotationChoice:
    """Returns the notation that reads the most texts, among the user's `patterns` if any."""
    matching = date_patterns(texts, patterns)
    asked = [order for order in map(_field_order, matching or patterns) if order in DATE_ORDERS]
    local_dates = texts.texts[texts.forms == TextForm.LOCAL_DATE]
    best = [""]
    if len(local_dates):
        read = {order: _readable_count(texts, Notation(order)) for order in asked or DATE_ORDERS}
        best = [order for order in read if read[order] == max(read.values())]
    if len(best) > 1:
        return _ambiguous(local_dates[0], best)
    last_year, remark = _century(texts.short_years(best[0]))
    if not remark and texts.have_mixed_zones():
        remark = "has times with and without a zone; the latter are read as UTC"
    notation = Notation(best[0], last_year)
    # A pattern that only tells the order is left out, since `strptime` is slow.
    for pattern in matching:
        with_pattern = notation._replace(pattern=pattern)
        if not np.array_equal(texts.dates(with_pattern), texts.dates(notation), equal_nan=True):
            return _with_century(texts, with_pattern)
    return NotationChoice(notation, remark)


def _ambiguous(example: str, orders: list[str]) -> NotationChoice:
    """Returns a doubt about dates such as `example`, with a format for each possible order."""
    fields = {"d": "%d", "m": "%m", "y": "%Y" if re.match(r"\d+.\d+.\d{4}", example) else "%y"}
    separator = re.findall(r"\D", example)[0]
    formats = tuple(separator.join(fields[part] for part in order) for order in orders)
    doubt = f"holds dates such as {example!r}, which can be read in more than one way"
    return NotationChoice(Notation(), doubt=doubt, formats=formats)


def _with_century(texts: Texts, notation: Notation) -> NotationChoice:
    if "%y" not in notation.pattern:
        return NotationChoice(notation)
    dates = texts.dates(notation)
    last_year, remark = _century(1970 + dates[~np.isnat(dates)].astype("M8[Y]").astype(int))
    return NotationChoice(notation._replace(last_year=last_year), remark)


def _century(years: np.ndarray) -> tuple[int, str]:
    """Returns the last of the hundred years in which two-digit `years` are read, and a remark.

    The cycle of a hundred years is cut in the middle of the widest gap between the years.
    """
    years = np.unique(years % 100)
    if not len(years):
        return Notation().last_year, ""
    today = datetime.date.today().year
    latest = today + _YEARS_AHEAD
    gaps = np.diff(years, append=years[0] + 100)
    widest = int(gaps.max())
    last = latest - (latest - int(years[gaps.argmax()])) % 100
    first = last - 100 + widest
    remark = ""
    if last > today or first < today - _RECENT_YEARS:
        remark = f"has years with no century; they are read as {first} to {last}"
    return last + widest // 2, remark


def clock_notation(texts: Texts, patterns: Sequence[str] = ()) -> NotationChoice:
    """Returns whether a text such as 59:30 begins with hours or with minutes.

    If all the texts are written so, only the column's unit depends on it, and hours are assumed.
    """
    for order in MINUTES_FIRST, HOURS_FIRST:
        if order in patterns:
            return NotationChoice(Notation(order))
    is_clock = texts.forms == TextForm.CLOCK
    if not is_clock.any():
        return NotationChoice(Notation())
    hours = texts.durations(Notation()).astype("m8[h]")[is_clock]
    example = texts.texts[is_clock][hours.argmax()]
    unsure = f"holds times such as {example!r}, which may be hours or minutes"
    durations = texts.texts[texts.forms == TextForm.DURATION]
    if len(durations):
        doubt = f"{unsure}, beside {durations[0]!r}"
        return NotationChoice(Notation(), doubt=doubt, formats=(MINUTES_FIRST, HOURS_FIRST))
    is_time_of_day = hours.max() < np.timedelta64(24, "h")
    remark = "" if is_time_of_day else f"{unsure}; they are read as hours"
    return NotationChoice(Notation(HOURS_FIRST), remark)
