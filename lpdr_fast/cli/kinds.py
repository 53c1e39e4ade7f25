"""Decides how to read each column. The library judges its kind from tallies of the files' parts."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ..data.judging import Verdict, judge
from ..data.kinds import CATEGORY, DATE, DURATION, NUMBER
from ..data.notations import date_patterns
from ..data.notices import ColumnWarning
from ..data.spellings import Notation, Texts
from ..data.tallies import MOST_VALUES, Tally
from ..phrases import quoted
from .arguments import has_bandwidth
from .groups import FileSample
from .tables.cells import ColumnReading, cells_of
from .tables.source import FileTable, name_key, names_among, names_except
from .tables.texts import to_texts

_TRIED_CELLS = 100  # About this many cells of a column are tried against --date-format.


def choose_readings(
    samples: Sequence[FileSample],
    names: Sequence[str],
    args: Namespace,
    *,
    categorical: Sequence[str],
    periodic: Mapping[str, float | None],
) -> dict[str, ColumnReading]:
    """Returns a reading for each of the columns `names`, which all the samples have.

    `categorical` and `periodic` are what the user declared, and may name only those columns.
    """
    for option, declared in ("--categorical", categorical), ("--periodic", periodic):
        if unknown := names_except(declared, names):
            raise ValueError(
                f"{option} names {quoted(unknown)}, but the columns in use are {quoted(names)}"
            )
    readings = dict.fromkeys(names, ColumnReading(CATEGORY, labels=None))
    undeclared = [
        name
        for name in names_except(names, categorical)
        if not any(cells_of(sample.file.header, name).is_declared for sample in samples)
    ]
    for name, verdict in _verdicts(samples, undeclared, args).items():
        kind = verdict.kind or NUMBER
        allows_missing = kind == CATEGORY or not has_bandwidth(args)
        period = 1.0 if verdict.is_time_of_day else None  # Times are measured in days.
        notation = _notation(name, verdict)
        readings[name] = ColumnReading(kind, allows_missing, notation, period=period)
    periods = {name_key(name): period for name, period in periodic.items()}
    return {
        name: reading._replace(period=periods.get(name_key(name), reading.period))
        for name, reading in readings.items()
    }


def required_readings(
    samples: Sequence[FileSample], names: Sequence[str], args: Namespace
) -> dict[str, ColumnReading]:
    """Returns readings for columns, such as outcomes or times, in which no value may be missing."""
    categorical = names_among(args.categorical, names)
    readings = choose_readings(samples, names, args, categorical=categorical, periodic={})
    return {name: reading._replace(allows_missing=False) for name, reading in readings.items()}


def periods_of(readings: Mapping[Any, ColumnReading]) -> dict[Any, float]:
    """Returns the period of each periodic column, as the library's `periodic` takes them."""
    return {
        name: reading.period for name, reading in readings.items() if reading.period is not None
    }


def with_notations(
    sample: FileSample, readings: Mapping[Any, ColumnReading], args: Namespace
) -> dict[Any, ColumnReading]:
    """Returns the readings, adapted to the way in which this sample writes dates and durations."""
    names = [
        name
        for name, reading in readings.items()
        if reading.kind in (DATE, DURATION) and (args.date_format or reading.notation == Notation())
    ]
    return dict(readings) | {
        name: readings[name]._replace(notation=_notation(name, verdict))
        for name, verdict in _verdicts([sample], names, args).items()
        if verdict.kind == readings[name].kind
    }


def _verdicts(
    samples: Sequence[FileSample], names: Sequence[str], args: Namespace
) -> dict[str, Verdict]:
    """Returns the kind of each column. One is tallied only if Arrow cannot tell its kind."""
    types_of = partial(_types, names, args.date_format)
    parts = [types for sample in samples for types in sample.each(types_of)]
    verdicts = {}
    for name in names:
        types = {part[name] for part in parts}
        if len(types) == 1 and None not in types:
            kind, has_clock = types.pop()
            verdicts[name] = Verdict(kind, is_time_of_day=kind == DURATION and has_clock)
    if unsettled := [name for name in names if name not in verdicts]:
        by_sample = [sample.each(partial(_tallies, unsettled)) for sample in samples]
        for name in unsettled:
            tallies = [reduce(Tally.merged, (part[name] for part in each)) for each in by_sample]
            verdicts[name] = judge(tallies, args.date_format, args.drop_missing)
    return verdicts


def _notation(name: str, verdict: Verdict) -> Notation:
    """Returns how a column's times are written. Raises ValueError if that is ambiguous."""
    notation, remark, doubt, formats = verdict.settled
    if doubt:
        raise ValueError(
            f"column {name!r} {doubt}; give --date-format {' or '.join(map(repr, formats))}, or "
            "name it in --categorical"
        )
    if remark:
        warnings.warn(f"column {name!r} {remark}", ColumnWarning, stacklevel=1)
    return notation


def _types(
    names: Sequence[str], formats: Sequence[str], source: FileTable, used: np.ndarray
) -> dict[str, Any]:
    """Returns `ColumnCells.type` for each column of one part, or None if it must be tallied."""
    types = {name: cells_of(source, name).type for name in names}
    if not formats:
        return types
    # Arrow takes 20240102 for a number, but under %Y%m%d it is a date.
    tried = np.arange(0, source.rows, source.rows // _TRIED_CELLS + 1)
    for name in names:
        cells = cells_of(source, name)
        if cells.is_text:
            texts = Texts(to_texts(cells.column.take(tried)).to_pylist())
            if date_patterns(texts, formats):
                types[name] = None
    return types


def _tallies(names: Sequence[str], source: FileTable, used: np.ndarray) -> dict[str, Tally]:
    return {
        name: Tally.of(cells_of(source, name).judged[used]).commonest(MOST_VALUES) for name in names
    }
