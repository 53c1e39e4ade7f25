"""The one judge of a column's kind, for tables in memory, on Dask and in files."""

import datetime
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .kinds import CATEGORY, DATE, DURATION, NUMBER, are_gaps, kind_of_type
from .notations import Settled, clock_notation, date_notation, date_patterns
from .prepare import least_level
from .spellings import Form, Notation, Texts
from .tallies import Tally

FEW_TEXTS = 20  # as many as a list of answers has, or as typing errors give
_JUDGED_VALUES = 5000  # of each sample; a bad cell among the others is found as it is read
_RECURRING = 10  # cells for each word, which is then no slip
_MANY_TEXTS = 100  # so many numbers, dates or sizes such as "12 kg" are no list of answers
_STRAY_WORDS = 3  # more kinds of word among numbers are no slips
_MOST_CODES = 1000  # of uneven length, beyond which whole numbers are amounts
_RARE_SHARE = 0.25  # of the rows, that codes may have in levels too rare to be kept
_LATE, _MIDNIGHT = np.timedelta64(20, "h"), np.timedelta64(24, "h")
_FORMS = {
    NUMBER: [Form.NUMBER, Form.INFINITE, Form.DRESSED],
    DATE: [Form.DATE, Form.LOCAL_DATE],
    DURATION: [Form.DURATION, Form.CLOCK],
    CATEGORY: [Form.WORD, Form.MEASURE, Form.CODE],
}


class Verdict(NamedTuple):
    kind: str | None  # None if the column has only gaps
    settled: Settled = Settled(Notation())
    strays: tuple[tuple[int, Any], ...] = ()  # values of another kind, each with its sample
    is_short: bool = False  # it has so few values that they would do as labels
    is_plain: bool = True  # its kind is beyond doubt, so any strays are slips
    is_time_of_day: bool = False


class _Cells:
    """A column's commonest values in each sample, with their forms."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        few = [tally.commonest(_JUDGED_VALUES) for tally in tallies]
        self.tallies, self.rows = tallies, np.concatenate([own.rows for own in few])
        self.values = np.fromiter((value for own in few for value in own.values), object)
        self.samples = np.arange(len(few)).repeat([len(own.rows) for own in few])
        self.is_text = np.concatenate([own.is_text for own in few])
        self.texts = Texts(self.values[self.is_text].tolist())
        self.forms = np.empty(len(self.rows), np.int8)
        is_all_text = np.array([own.is_text.all() for own in few])[self.samples[self.is_text]]
        is_word = (self.texts.forms == Form.GAP) & ~are_gaps(self.texts, is_all_text)
        self.forms[self.is_text] = np.where(is_word, Form.WORD, self.texts.forms)
        others = map(type, self.values[~self.is_text])
        self.forms[~self.is_text] = [_FORMS[kind_of_type(own)][0] for own in others]
        # A dilution such as 1:64 only looks like a time.
        is_no_time = np.zeros(len(self.rows), bool)
        is_no_time[self.is_text] = np.isnat(self.texts.durations(Notation()))
        self.forms[is_no_time & self.are(DURATION)] = Form.WORD
        # Truth values are numbers only beside nothing but other numbers.
        is_numeric = self.are(NUMBER).any() and not self.are(CATEGORY).any()
        self.forms[self.forms == Form.TRUTH] = Form.NUMBER if is_numeric else Form.WORD

    def are(self, kind: str) -> np.ndarray:
        return np.isin(self.forms, _FORMS[kind])

    def rows_of(self, marked: np.ndarray) -> np.ndarray:
        """In each sample."""
        return np.bincount(self.samples, self.rows * marked, len(self.tallies))

    def distinct(self, marked: np.ndarray) -> set[Any]:
        return set(self.values[marked])

    @cached_property
    def numerals(self) -> list[str]:
        return [str(value).strip() for value in self.values[self.forms == Form.NUMBER]]


def judge(
    tallies: Sequence[Tally], date_formats: Sequence[str] = (), drops: bool = False
) -> Verdict:
    """From a column's tally in each sample. With `drops`, stray cells will be left out."""
    if any(tally.declared for tally in tallies):
        return Verdict(CATEGORY)
    cells = _Cells(tallies)
    if (cells.forms == Form.GAP).all():
        is_typed = any(tally.is_typed and tally.values for tally in tallies)
        return Verdict(CATEGORY if is_typed else None)
    if date_patterns(cells.texts, date_formats):
        return Verdict(DATE, date_notation(cells.texts, date_formats))
    kind = max((NUMBER, DATE, DURATION), key=lambda kind: cells.rows @ cells.are(kind))
    is_text = bool(cells.is_text.all())
    is_typed_text = is_text and any(tally.is_typed for tally in tallies)
    if _are_words(cells, kind, drops):
        remark = ""
        if not is_typed_text and kind != DURATION and cells.are(kind).any():
            value, word = (min(map(str, cells.distinct(cells.are(k)))) for k in (kind, CATEGORY))
            remark = f"has both {value[:40]!r} and {word[:40]!r}; it is read as labels"
        return Verdict(CATEGORY, Settled(Notation(), remark))
    if kind == NUMBER and is_typed_text and _are_codes(cells):
        return Verdict(CATEGORY)
    settled = Settled(Notation())
    if kind != NUMBER:
        settled = (date_notation if kind == DATE else clock_notation)(cells.texts, date_formats)
    is_stray = (cells.forms != Form.GAP) & ~cells.are(kind) | (cells.forms == Form.DRESSED)
    strays = zip(cells.samples[is_stray], cells.values[is_stray], strict=True)
    is_short = is_text and len(set(cells.values)) <= FEW_TEXTS
    is_plain = not is_text or (not settled.doubt and _are_slips(cells, kind, is_stray))
    is_time_of_day = kind == DURATION and _are_times_of_day(cells, settled.notation)
    return Verdict(kind, settled, tuple(strays), is_short, is_plain, is_time_of_day)


def _are_times_of_day(cells: _Cells, notation: Notation) -> bool:
    """By their type; or texts such as 23:45, which run late into the day but not past its end."""
    if not all(isinstance(own, datetime.time) for own in cells.values[~cells.is_text]):
        return False
    texts, is_time = cells.texts, cells.are(DURATION)[cells.is_text]
    if not is_time.any():
        return True
    times = texts.durations(notation)[is_time]
    are_clocks = all(re.match(r"\s*\d\d?:\d\d", text) for text in texts.texts[is_time])
    return are_clocks and bool(_LATE < times.max() <= _MIDNIGHT)


def _are_slips(cells: _Cells, kind: str, is_stray: np.ndarray) -> bool:
    """Whether a few words stand among texts that no one would use as labels."""
    if len(cells.distinct(is_stray)) > _STRAY_WORDS or Form.DRESSED in cells.forms[is_stray]:
        return False
    has_fractions = 2 * sum("." in text for text in cells.numerals) > len(cells.numerals)
    are_many = kind != DURATION and len(cells.distinct(cells.are(kind))) > _MANY_TEXTS
    return are_many or (kind == NUMBER and has_fractions)


def _are_words(cells: _Cells, kind: str, drops: bool) -> bool:
    """A stray word never turns numbers into labels, nor does a label such as 747 do the reverse."""
    values, words = (cells.rows_of(cells.are(own)) for own in (kind, CATEGORY))
    if not words.any():
        return False
    is_measure = cells.forms == Form.MEASURE
    if 2 * cells.rows @ is_measure > words.sum() and len(cells.distinct(is_measure)) > _MANY_TEXTS:
        return False
    n_values, n_words = (len(cells.distinct(cells.are(own))) for own in (kind, CATEGORY))
    is_short = n_values + n_words <= FEW_TEXTS
    if not n_values or (kind == DURATION and is_short):  # "2 days", "longer"
        return True
    if not ((values > words).any() or n_values > n_words):
        return True
    has_codes = len(cells.distinct(cells.forms == Form.CODE)) > FEW_TEXTS
    is_scale = is_short and words.sum() >= _RECURRING * n_words  # 0, 1, 2, 3+
    is_shared = ((values > 0) & (words > 0)).any()  # unlike 1 in one file and yes in the other
    return not drops and bool(
        (has_codes and all(map(str.isdigit, cells.numerals))) or (is_scale and is_shared)
    )


def _are_codes(cells: _Cells) -> bool:
    """Numbers that were stored as text are labels, if they recur or if they identify rows."""
    numerals, rows = set(cells.numerals), sum(tally.length for tally in cells.tallies)
    is_whole = bool(numerals) and all(map(str.isdigit, numerals))
    if is_whole and any(re.match(r"0\d", text) for text in numerals):
        return True
    both = cells.tallies[0].merged(cells.tallies[-1])
    rare = both.rows[both.rows < least_level(rows)].sum() + both.cut_rows
    recur = rare <= _RARE_SHARE * (both.rows.sum() + both.cut_rows)
    if not is_whole:
        return bool(recur) and len(both.values) <= FEW_TEXTS
    is_even = len(set(map(len, numerals))) == 1
    if recur:
        return is_even or len(both.values) <= _MOST_CODES
    # So many amounts within that range could not all differ.
    numbers = np.array(list(numerals), float)
    is_crowded = max(tally.length for tally in cells.tallies) ** 2 > 10 * np.ptp(numbers)
    return bool(cells.rows[cells.forms == Form.NUMBER].max() == 1 and (is_even or is_crowded))
