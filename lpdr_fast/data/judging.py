"""Judges a column's kind from its values, for tables in memory, on Dask and in files alike."""

import datetime
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .kinds import CATEGORY, DATE, DURATION, NUMBER, are_gaps, kind_of_type
from .notations import NotationChoice, clock_notation, date_notation, date_patterns
from .spellings import Notation, TextForm, Texts
from .tallies import Tally, fewest_level_rows

FEW_TEXTS = 20  # A list of answers has at most this many texts, and typing errors give no more.
# This many values of each sample are judged. A bad cell among the others shows when it is read.
_JUDGED_VALUES = 5000
_RECURRING = 10  # A word in this many cells is no typing error.
_MANY_TEXTS = 100  # More numbers, dates or sizes such as "12 kg" are no list of answers.
_STRAY_WORDS = 3  # More distinct words among numbers are no typing errors.
_MOST_CODES = 1000  # More distinct whole numbers of uneven length are amounts.
_RARE_SHARE = 0.25  # Codes may have this share of their rows in levels that are too rare to keep.
_LATE, _MIDNIGHT = np.timedelta64(20, "h"), np.timedelta64(24, "h")
# These are the forms of each kind. A value that is not text has the first form of its kind.
_FORMS = {
    NUMBER: [TextForm.NUMBER, TextForm.INFINITE, TextForm.DRESSED],
    DATE: [TextForm.DATE, TextForm.LOCAL_DATE],
    DURATION: [TextForm.DURATION, TextForm.CLOCK],
    CATEGORY: [TextForm.WORD, TextForm.MEASURE, TextForm.CODE],
}


class Verdict(NamedTuple):
    """A column's kind, with what a reader needs to convert it or to refuse it."""

    kind: str | None  # This is None if all the values are missing.
    settled: NotationChoice = NotationChoice(Notation())
    # Each stray is a sample's index, and a value in that sample that is of another kind.
    strays: tuple[tuple[int, Any], ...] = ()
    is_short: bool = False  # The column has so few values that they would do as labels.
    is_certain: bool = True  # The kind is beyond doubt, so any strays are mistakes.
    is_time_of_day: bool = False


class _Cells:
    """A column's commonest values in each sample, with their forms."""

    def __init__(self, tallies: Sequence[Tally]) -> None:
        commonest = [tally.commonest(_JUDGED_VALUES) for tally in tallies]
        self.tallies = tallies
        self.values = np.fromiter((value for tally in commonest for value in tally.values), object)
        self.rows = np.concatenate([tally.rows for tally in commonest])
        self.samples = np.arange(len(tallies)).repeat([len(tally.rows) for tally in commonest])
        self.is_text = np.concatenate([tally.is_text for tally in commonest])
        self.texts = Texts(self.values[self.is_text].tolist())
        self.forms = np.empty(len(self.rows), np.int8)
        has_only_text = np.array([tally.is_text.all() for tally in commonest])
        is_missing = are_gaps(self.texts, has_only_text[self.samples[self.is_text]])
        is_word = (self.texts.forms == TextForm.GAP) & ~is_missing
        self.forms[self.is_text] = np.where(is_word, TextForm.WORD, self.texts.forms)
        others = self.values[~self.is_text]
        self.forms[~self.is_text] = [_FORMS[kind_of_type(type(value))][0] for value in others]
        # A dilution such as 1:64 only looks like a time.
        is_no_time = np.zeros(len(self.rows), bool)
        is_no_time[self.is_text] = np.isnat(self.texts.durations(Notation()))
        self.forms[is_no_time & self.are(DURATION)] = TextForm.WORD
        # Truth values are numbers only if there are other numbers and no words.
        is_numeric = self.are(NUMBER).any() and not self.are(CATEGORY).any()
        self.forms[self.forms == TextForm.TRUTH] = TextForm.NUMBER if is_numeric else TextForm.WORD

    def are(self, kind: str) -> np.ndarray:
        return np.isin(self.forms, _FORMS[kind])

    def rows_of(self, marked: np.ndarray) -> np.ndarray:
        """Returns the rows that hold the marked values, in each sample."""
        return np.bincount(self.samples, self.rows * marked, len(self.tallies))

    def distinct(self, marked: np.ndarray) -> set[Any]:
        return set(self.values[marked])

    @cached_property
    def numerals(self) -> list[str]:
        return [str(value).strip() for value in self.values[self.forms == TextForm.NUMBER]]


def judge(
    tallies: Sequence[Tally], date_formats: Sequence[str] = (), drops: bool = False
) -> Verdict:
    """Returns the verdict on a column, from its tally in each sample.

    `date_formats` are the user's patterns for `strptime`. `drops` says that the caller will leave
    out the rows of any stray cells.
    """
    if any(tally.declared for tally in tallies):
        return Verdict(CATEGORY)
    cells = _Cells(tallies)
    if (cells.forms == TextForm.GAP).all():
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
        return Verdict(CATEGORY, NotationChoice(Notation(), remark))
    if kind == NUMBER and is_typed_text and _are_codes(cells):
        return Verdict(CATEGORY)
    if kind == DATE:
        settled = date_notation(cells.texts, date_formats)
    elif kind == DURATION:
        settled = clock_notation(cells.texts, date_formats)
    else:
        settled = NotationChoice(Notation())
    is_stray = (cells.forms != TextForm.GAP) & ~cells.are(kind) | (cells.forms == TextForm.DRESSED)
    strays = zip(cells.samples[is_stray], cells.values[is_stray], strict=True)
    is_short = is_text and len(set(cells.values)) <= FEW_TEXTS
    is_certain = not is_text or (not settled.doubt and _are_typing_errors(cells, kind, is_stray))
    is_time_of_day = kind == DURATION and _are_times_of_day(cells, settled.notation)
    return Verdict(kind, settled, tuple(strays), is_short, is_certain, is_time_of_day)


def _are_times_of_day(cells: _Cells, notation: Notation) -> bool:
    """Returns whether the values have that type, or are clock times whose latest is 20 to 24 h."""
    if not all(isinstance(value, datetime.time) for value in cells.values[~cells.is_text]):
        return False
    texts, is_time = cells.texts, cells.are(DURATION)[cells.is_text]
    if not is_time.any():
        return True
    times = texts.durations(notation)[is_time]
    are_clocks = all(re.match(r"\s*\d\d?:\d\d", text) for text in texts.texts[is_time])
    return are_clocks and bool(_LATE < times.max() <= _MIDNIGHT)


def _are_typing_errors(cells: _Cells, kind: str, is_stray: np.ndarray) -> bool:
    """Returns whether the strays are a few words among texts that no one would use as labels."""
    if len(cells.distinct(is_stray)) > _STRAY_WORDS or TextForm.DRESSED in cells.forms[is_stray]:
        return False
    has_fractions = 2 * sum("." in text for text in cells.numerals) > len(cells.numerals)
    are_many = kind != DURATION and len(cells.distinct(cells.are(kind))) > _MANY_TEXTS
    return are_many or (kind == NUMBER and has_fractions)


def _are_words(cells: _Cells, kind: str, drops: bool) -> bool:
    """Returns whether the column holds labels, although some of its values may be of that `kind`.

    A stray word never turns numbers into labels, nor does a label such as 747 do the reverse.
    """
    value_rows = cells.rows_of(cells.are(kind))
    word_rows = cells.rows_of(cells.are(CATEGORY))
    if not word_rows.any():
        return False
    is_measure = cells.forms == TextForm.MEASURE
    are_measures = 2 * cells.rows @ is_measure > word_rows.sum()
    if are_measures and len(cells.distinct(is_measure)) > _MANY_TEXTS:
        return False
    n_values = len(cells.distinct(cells.are(kind)))
    n_words = len(cells.distinct(cells.are(CATEGORY)))
    is_short = n_values + n_words <= FEW_TEXTS
    # A short list such as "2 days", "5 days" and "longer" holds answers.
    if not n_values or (kind == DURATION and is_short):
        return True
    if not ((value_rows > word_rows).any() or n_values > n_words):
        return True
    has_codes = len(cells.distinct(cells.forms == TextForm.CODE)) > FEW_TEXTS
    # A scale such as 0, 1, 2 and "3+" has numbers and words in one sample, unlike a column that
    # has 1 in one sample and "yes" in the other.
    is_scale = is_short and word_rows.sum() >= _RECURRING * n_words
    is_shared = ((value_rows > 0) & (word_rows > 0)).any()
    return not drops and bool(
        (has_codes and all(map(str.isdigit, cells.numerals))) or (is_scale and is_shared)
    )


def _are_codes(cells: _Cells) -> bool:
    """Returns whether numbers that were stored as text are labels: they recur, or identify rows."""
    numerals = set(cells.numerals)
    rows = sum(tally.length for tally in cells.tallies)
    is_whole = bool(numerals) and all(map(str.isdigit, numerals))
    if is_whole and any(re.match(r"0\d", text) for text in numerals):
        return True
    both = cells.tallies[0].merged(cells.tallies[-1])
    rare = both.rows[both.rows < fewest_level_rows(rows)].sum() + both.cut_rows
    recur = rare <= _RARE_SHARE * (both.rows.sum() + both.cut_rows)
    if not is_whole:
        return bool(recur) and len(both.values) <= FEW_TEXTS
    have_one_length = len(set(map(len, numerals))) == 1
    if recur:
        return have_one_length or len(both.values) <= _MOST_CODES
    # As in the birthday problem, so many amounts within that range would not all differ.
    numbers = np.array(list(numerals), float)
    would_collide = max(tally.length for tally in cells.tallies) ** 2 > 10 * np.ptp(numbers)
    never_recur = cells.rows[cells.forms == TextForm.NUMBER].max() == 1
    return bool(never_recur and (have_one_length or would_collide))
