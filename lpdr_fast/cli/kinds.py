"""Has the library judge each column's kind from all the rows in use, in files of any size."""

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
from .groups import Sample
from .tables.cells import Reading, cells_of
from .tables.source import Source, name_key
from .tables.texts import to_texts

_TRIED_CELLS = 100  # against --date-format


def choose_readings(
    samples: Sequence[Sample], names: Sequence[str], args: Namespace
) -> dict[str, Reading]:
    keys, declared = set(map(name_key, names)), set(map(name_key, args.categorical))
    for option in "categorical", "periodic":
        if strangers := [name for name in getattr(args, option) if name_key(name) not in keys]:
            raise ValueError(
                f"--{option} names {quoted(strangers)}, but the columns in use are {quoted(names)}"
            )
    readings = dict.fromkeys(names, Reading(CATEGORY, labels=None))
    names = [
        name
        for name in names
        if name_key(name) not in declared
        and not any(cells_of(sample.file.header, name).is_declared for sample in samples)
    ]
    for name, verdict in _verdicts(samples, names, args).items():
        kind = verdict.kind or NUMBER
        takes_gaps = kind == CATEGORY or not has_bandwidth(args)
        period = 1.0 if verdict.is_time_of_day else None
        readings[name] = Reading(kind, takes_gaps, _notation(name, verdict), period=period)
    periods = {name_key(name): period for name, period in args.periodic.items()}
    return {
        name: own._replace(period=periods.get(name_key(name), own.period))
        for name, own in readings.items()
    }


def periods_of(readings: Mapping[Any, Reading]) -> dict[Any, float]:
    """The library's `periodic`."""
    return {name: own.period for name, own in readings.items() if own.period is not None}


def with_notations(
    sample: Sample, readings: Mapping[Any, Reading], args: Namespace
) -> dict[Any, Reading]:
    """Readings whose kinds are known, completed for the way this sample writes its times."""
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
    samples: Sequence[Sample], names: Sequence[str], args: Namespace
) -> dict[str, Verdict]:
    """A column is tallied only if its parts are not all of one plain type."""
    parts = [
        own for sample in samples for own in sample.each(partial(_types, names, args.date_format))
    ]
    types = {name: {part[name] for part in parts} for name in names}
    plain = {name: own.pop() for name, own in types.items() if len(own) == 1 and None not in own}
    wanted = [name for name in names if name not in plain]
    found = [sample.each(partial(_tallies, wanted)) for sample in samples] if wanted else []
    return {
        name: Verdict(kind, is_time_of_day=kind == DURATION and is_special)
        for name, (kind, is_special) in plain.items()
    } | {
        name: judge(
            [reduce(Tally.merged, (part[name] for part in own)) for own in found],
            args.date_format,
            args.drop_missing,
        )
        for name in wanted
    }


def _notation(name: str, verdict: Verdict) -> Notation:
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
    names: Sequence[str], formats: Sequence[str], source: Source, used: np.ndarray
) -> dict[str, Any]:
    found = {name: cells_of(source, name).type for name in names}
    for name in names if formats else ():  # under %Y%m%d, 20240102 is no number
        cells = cells_of(source, name)
        some = cells.column.take(np.arange(0, source.rows, source.rows // _TRIED_CELLS + 1))
        if cells.is_text and date_patterns(Texts(to_texts(some).to_pylist()), formats):
            found[name] = None
    return found


def _tallies(names: Sequence[str], source: Source, used: np.ndarray) -> dict[str, Tally]:
    return {
        name: Tally.of(cells_of(source, name).judged[used]).commonest(MOST_VALUES) for name in names
    }
