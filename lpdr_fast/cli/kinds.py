"""Decides from all the rows in use whether a column holds numbers, dates, durations or labels."""

import re
import warnings
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .arguments import has_bandwidth
from .groups import Sample
from .messages import listing
from .tables.cells import Reading, cells_of
from .tables.forms import Form
from .tables.libraries import pa, pd
from .tables.source import Source, name_key

_FORMS = {
    "number": [Form.NUMBER, Form.INFINITE, Form.DRESSED],
    "date": [Form.DATE, Form.ZONED, Form.LOCAL_DATE],
    "duration": [Form.DURATION],
}
_WORDS = [Form.MEASURE, Form.CODE, Form.WORD]
_FEW = 20  # distinct texts: as many as a list of answers has, or as typing errors give
_RECURRING = 10  # cells for each word, which is then no slip
_MOST_SIZES = 100  # beyond this, "12 kg" and its like are measurements rather than labels
_MOST_DISTINCT = 10_000  # of each form, sent from each part


class _Column(NamedTuple):
    name: str
    samples: Sequence[Sample]
    counts: np.ndarray  # of cells: a row for each sample, and a column for each form

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        job = partial(function, self.name, *arguments)
        return [result for sample in self.samples for result in sample.each(job)]

    def distinct(self) -> list[set[str]]:
        """The texts of each form."""
        return [set().union(*found) for found in zip(*self.each(_distinct), strict=True)]


def choose_readings(
    samples: Sequence[Sample], names: Sequence[str], args: Namespace
) -> dict[str, Reading]:
    keys, declared = set(map(name_key, names)), set(map(name_key, args.categorical))
    if strangers := [name for name in args.categorical if name_key(name) not in keys]:
        raise ValueError(
            f"--categorical names {listing(strangers)}, but the columns in use are {listing(names)}"
        )
    readings = dict.fromkeys(names, Reading("category", labels=None))
    names = [
        name
        for name in names
        if name_key(name) not in declared and not any(_is_coded(s, name) for s in samples)
    ]
    for column in _survey(samples, names):
        kind = _kind(column, args)
        takes_gaps = kind == "category" or not has_bandwidth(args)
        date_format = _date_format(column, args) if kind == "date" else None
        readings[column.name] = Reading(kind, takes_gaps, date_format)
    return readings


def with_date_formats(
    sample: Sample, readings: Mapping[Any, Reading], args: Namespace
) -> dict[Any, Reading]:
    """Readings whose kinds are known, completed for the way this sample writes its dates."""
    dates = _survey([sample], [name for name in readings if readings[name].kind == "date"])
    return dict(readings) | {
        column.name: readings[column.name]._replace(date_format=_date_format(column, args))
        for column in dates
    }


def _is_coded(sample: Sample, name: str) -> bool:
    header = sample.file.header
    return pa.types.is_dictionary(header.column(header.find(name)).type)


def _survey(samples: Sequence[Sample], names: Sequence[str]) -> list[_Column]:
    counts = np.array([sum(sample.each(partial(_count_forms, names))) for sample in samples])
    return [_Column(name, samples, counts[:, i]) for i, name in enumerate(names)]


def _kind(column: _Column, args: Namespace) -> str:
    """A stray word never turns numbers into labels, nor does a label such as 747 do the reverse."""
    total = column.counts.sum(axis=0)
    kind = max(_FORMS, key=lambda kind: total[_FORMS[kind]].sum())
    values, words = column.counts[:, _FORMS[kind]].sum(axis=1), column.counts[:, _WORDS].sum(axis=1)
    if not words.any():
        return kind
    measures = total[Form.MEASURE] > words.sum() / 2
    if not values.any() and not measures:
        return "category"
    distinct = column.distinct()
    if measures and len(distinct[Form.MEASURE]) > _MOST_SIZES:
        return "number"
    n_values, n_words = (sum(len(distinct[f]) for f in forms) for forms in (_FORMS[kind], _WORDS))
    if not n_values or (kind == "duration" and n_values + n_words <= _FEW):  # "2 days", "longer"
        return "category"
    has_codes = len(distinct[Form.CODE]) > _FEW and all(map(str.isdigit, distinct[Form.NUMBER]))
    is_scale = n_values + n_words <= _FEW and words.sum() >= _RECURRING * n_words  # 0, 1, 2, 3+
    is_shared = ((values > 0) & (words > 0)).any()  # unlike 1 in one file and yes in the other
    looks_numeric = (values > words).any() or n_values > n_words
    if looks_numeric and (args.drop_missing or not (has_codes or (is_scale and is_shared))):
        return kind
    value, word = (min(set().union(*(distinct[f] for f in fs))) for fs in (_FORMS[kind], _WORDS))
    warnings.warn(
        f"column {column.name!r} has both {value[:40]!r} and {word[:40]!r}; it is read as labels",
        stacklevel=1,
    )
    return "category"


def _date_format(column: _Column, args: Namespace) -> str | None:
    """The one way to read dates such as 01/02/2024 that suits the most cells."""
    total = column.counts.sum(axis=0)
    if total[Form.ZONED] and total[Form.DATE]:
        warnings.warn(
            f"column {column.name!r} has times with and without a zone; the latter are read as UTC",
            stacklevel=1,
        )
    if args.date_format or not total[Form.LOCAL_DATE]:
        return args.date_format
    texts = sorted(column.distinct()[Form.LOCAL_DATE])
    guesses = set().union(*map(_guess_formats, texts[:: len(texts) // _FEW + 1]))
    read = {guess: sum(column.each(_count_dates, guess)) for guess in guesses}
    best = sorted(guess for guess in read if read[guess] == max(read.values()))
    if len(best) == 1 or (best and all("%m" not in guess for guess in best)):  # May is %b and %B
        return best[0]
    raise ValueError(
        f"column {column.name!r} holds dates such as {texts[0]!r}, which can be read in more than "
        f"one way; give --date-format {' or '.join(map(repr, best or ['%d/%m/%y']))}"
        f"{'' if best else ' or the like'}, or name it in --categorical"
    )


def _guess_formats(text: str) -> set[str]:
    long = re.sub(r"^(\w+[-/. ]\w+[-/. ])(\d\d)\b", r"\g<1>20\2", text)  # pandas needs the century
    with warnings.catch_warnings(action="ignore"):  # it warns when it overrules `dayfirst`
        found = [
            pd.tseries.api.guess_datetime_format(long, dayfirst=first) for first in (False, True)
        ]
    guesses = set(filter(None, found))
    if long == text:
        return guesses
    year_first = {re.sub(r"%[dm](.)%[dm](.)%Y", r"%Y\1%m\2%d", guess) for guess in guesses}
    return {guess.replace("%Y", "%y") for guess in guesses | year_first}


def _count_forms(names: Sequence[str], source: Source, used: np.ndarray) -> np.ndarray:
    counts = [np.bincount(cells_of(source, n).forms[used], minlength=len(Form)) for n in names]
    return np.array(counts, dtype=int).reshape(len(names), len(Form))


def _distinct(name: str, source: Source, used: np.ndarray) -> list[list[str]]:
    cells = cells_of(source, name)
    texts, codes = cells.labels
    found = (np.unique(codes[used & (cells.forms == form)])[:_MOST_DISTINCT] for form in Form)
    return [texts.take(places).to_pylist() for places in found]


def _count_dates(name: str, date_format: str, source: Source, used: np.ndarray) -> int:
    _, unread = cells_of(source, name).values(Reading("date", date_format=date_format))
    return int(np.count_nonzero(used & ~unread))
