"""Settles a job's rows and columns, and checks every cell, alike in memory and on a cluster."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..phrases import counted, quoted
from .groups import File, Group, Sample, split_samples
from .kinds import choose_readings
from .messages import note
from .tables.casts import is_missing
from .tables.cells import Cells, Reading, cells_of, usable
from .tables.source import SKIP_HINT, Source, name_key

SIDES = "numerator", "denominator"
# What a column may give for each row, under the name that ends `fit`'s keyword.
ROLES = {
    "weights": Reading("number", takes_gaps=False),
    "clusters": Reading("category", takes_gaps=False, labels=None),
}
_ROW_LABELS = {"", "unnamed: 0", "__index_level_0__", "rownames", "row.names"}  # of R and pandas
_MARKS = {"number": "", "date": " (dates)", "duration": " (durations)", "category": " (categories)"}


@dataclass(frozen=True)
class Rows:
    """Some rows of a file: `kept` marks them, and `columns` holds their values.

    Numbers, dates and durations are NumPy arrays, with NaN or NaT for a gap. Categories are
    `Coded`.
    """

    source: Source
    kept: np.ndarray
    columns: dict[Any, Any]
    roles: dict[str, Any]
    readings: Mapping[Any, Reading]

    @property
    def weights(self) -> np.ndarray | None:
        return self.roles.get("weights")


@dataclass(frozen=True)
class Selection:
    """How to get one sample's rows from a file, or from any part of it."""

    group: Group
    readings: Mapping[Any, Reading]
    drop_missing: bool
    roles: Mapping[str, str] = field(default_factory=dict)  # the column that has each role

    def kept(self, source: Source) -> np.ndarray:
        kept = self.group.mask(source)
        roles = [(name, ROLES[role]) for role, name in self.roles.items()]
        for name, reading in [*self.readings.items(), *roles]:
            kept = usable(source, name, reading, kept, self.drop_missing)
        return kept

    def count(self, source: Source) -> np.ndarray:
        """The sample's rows, and how many of them are kept."""
        return np.array([self.group.mask(source).sum(), self.kept(source).sum()])

    def rows(self, source: Source) -> Rows:
        kept = self.kept(source)
        places = None if kept.all() else np.flatnonzero(kept)

        def values(name: str, reading: Reading) -> Any:
            whole = cells_of(source, name).values(reading)[0]
            return whole if places is None else whole[places]

        columns = {name: values(name, reading) for name, reading in self.readings.items()}
        roles = {role: values(name, ROLES[role]) for role, name in self.roles.items()}
        return Rows(source, kept, columns, roles, self.readings)


def plan_samples(
    files: Sequence[File], args: Namespace, *, coordinates: bool = False, also: Sequence[str] = ()
) -> tuple[Selection, Selection]:
    """For the numerator, which is in the first file, and the denominator, which is in the last."""
    samples = split_samples(files, args)
    names = choose_columns([file.header for file in files], args)
    names += [name for name in also if name_key(name) not in map(name_key, names)]
    for name in also if coordinates else ():
        files[0].header.find(name)  # An unknown one is named before the columns are counted.
    return plan_selections(samples, names, args, coordinates, also)


def plan_selections(
    samples: Sequence[Sample],
    names: Sequence[str],
    args: Namespace,
    coordinates: bool = False,
    also: Sequence[str] = (),
) -> tuple[Selection, Selection]:
    """For the columns `names`, which both samples have."""
    places = [name for name in names if name_key(name) not in map(name_key, also)]
    if not coordinates:
        readings = choose_readings(samples, names, args)
    elif len(places) == 2:
        readings = dict.fromkeys(places, Reading("number", takes_gaps=False))
        times = choose_readings(samples, [name for name in names if name not in places], args)
        readings |= {name: own._replace(takes_gaps=False) for name, own in times.items()}
    else:
        raise ValueError(f"a map needs two columns, not {quoted(places)}; give --columns X,Y")
    selections = []
    for side, sample in zip(SIDES, samples, strict=True):
        selection = Selection(sample.group, readings, args.drop_missing, role_columns(args, side))
        note(args, f"{side}: {sample.title} ({counted(check_cells(sample, selection), 'row')})")
        selections.append(selection)
    note(args, f"columns: {', '.join(name + _MARKS[readings[name].kind] for name in names)}")
    return selections[0], selections[1]


def role_columns(args: Namespace, side: str) -> dict[str, str]:
    given = {"weights": getattr(args, f"{side}_weights"), "clusters": args.clusters}
    return {role: name for role, name in given.items() if name is not None}


def other_columns(args: Namespace) -> list[str]:
    """The columns that are read but not compared."""
    roles = [name for side in SIDES for name in role_columns(args, side).values()]
    roles += getattr(args, "apart", [])  # a command's own, such as outcomes
    return roles + [
        name for name in (args.group, getattr(args, "fit_by", None)) if name is not None
    ]


def check_cells(sample: Sample, selection: Selection) -> int:
    """Refuse a bad cell, or warn of the rows that are dropped. Returns how many are kept."""
    total, kept = np.sum(sample.file.each(selection.count), axis=0)
    if kept < total:
        warnings.warn(
            f"dropped {counted(total - kept, 'row')} of {total:,} in {sample.title}, for missing "
            "or non-numeric cells",
            stacklevel=1,
        )
    return int(kept)


def choose_columns(
    headers: Sequence[Source], args: Namespace, may_differ: bool = False
) -> list[str]:
    """Those asked for, or else all that have a name and no other role.

    If the files `may_differ`, it is enough that one of them has a column.
    """
    if args.columns is not None:
        first = headers[0]
        lone = [n for n in args.columns if may_differ and not first.has(n) and headers[-1].has(n)]
        places = {first.find(name) for name in args.columns if name not in lone}
        if len(places) + len(set(lone)) < len(args.columns):
            raise ValueError(f"--columns names a column twice: {quoted(args.columns)}")
        if args.group is not None and headers[0].find(args.group) in places:
            raise ValueError(f"--columns includes {args.group!r}, which is the --group column")
        return list(args.columns)
    free = [_free_columns(header, other_columns(args)) for header in headers]
    shared = set.intersection(*(set(map(name_key, names)) for names in free))
    if may_differ and shared:
        return free[0] + [name for name in free[-1] if name_key(name) not in shared]
    for header, names in zip(headers, free, strict=True):
        if lone := [name for name in names if name_key(name) not in shared]:
            common = ",".join(name for name in names if name_key(name) in shared)
            advice = f"To use those in both files, give --columns {common}" if common else SKIP_HINT
            raise ValueError(f"only {header.path} has the columns {quoted(lone)}. {advice}")
    if not shared:
        raise ValueError(f"{headers[0].path} has no columns to compare")
    return free[0]


def _free_columns(header: Source, others: Sequence[str]) -> list[str]:
    keys = [name_key(name) for name in header.names]
    for i, key in enumerate(keys):
        # Only the first column, of row labels, may have values and no name.
        if i and not key and not is_missing(Cells(header.column(i)).labels[0]).all():
            raise ValueError(
                f"column {i + 1} of {header.path} has values but no name; name it, or choose "
                f"others with --columns. {SKIP_HINT}"
            )
    taken = {header.find(name) for name in others if name_key(name) in keys}
    return [
        name.strip()
        for i, name in enumerate(header.names)
        if i not in taken | header.row_labels and keys[i] not in _ROW_LABELS
    ]
