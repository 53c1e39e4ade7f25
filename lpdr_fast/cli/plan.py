"""Chooses each sample's rows and columns, and checks every cell, both in memory and on Dask."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.kinds import CATEGORY, DATE, DURATION, NUMBER
from ..phrases import counted, quoted
from .groups import File, FileSample, RowFilter, split_samples
from .kinds import choose_readings
from .messages import note
from .tables.casts import is_missing
from .tables.cells import ColumnReading, cells_at, cells_of, usable_rows
from .tables.source import SKIP_HINT, FileTable, name_key, names_among, names_except

SIDES = "numerator", "denominator"
# A column may have one of these roles. Each ends a keyword of `fit`, as in `numerator_weights`.
ROLES = {
    "weights": ColumnReading(NUMBER, allows_missing=False),
    "clusters": ColumnReading(CATEGORY, allows_missing=False, labels=None),
}
# R and pandas write row labels under these names.
_ROW_LABELS = {"", "unnamed: 0", "__index_level_0__", "rownames", "row.names"}
_MARKS = {NUMBER: "", DATE: " (dates)", DURATION: " (durations)", CATEGORY: " (categories)"}


@dataclass(frozen=True)
class SampleRows:
    """One sample's rows, as values. `kept` marks them in the file.

    Numbers, dates and durations are NumPy arrays, with NaN or NaT for a missing value. Categories
    are `Coded`.
    """

    source: FileTable
    kept: np.ndarray
    columns: dict[Any, Any]
    roles: dict[str, Any]
    readings: Mapping[Any, ColumnReading]
    outcomes: dict[str, Any]

    @property
    def weights(self) -> np.ndarray | None:
        return self.roles.get("weights")


@dataclass(frozen=True)
class Selection:
    """A recipe for taking one sample's rows from a file, or from any part of it."""

    group: RowFilter
    readings: Mapping[Any, ColumnReading]
    drop_missing: bool
    roles: Mapping[str, str] = field(default_factory=dict)  # This names the column in each role.
    outcomes: Mapping[str, ColumnReading] = field(default_factory=dict)  # They are not compared.

    def kept(self, source: FileTable) -> np.ndarray:
        """Returns a mask of the sample's usable rows. A bad cell is dropped or is an error."""
        kept = self.group.mask(source)
        roles = [(name, ROLES[role]) for role, name in self.roles.items()]
        for name, reading in [*self.readings.items(), *self.outcomes.items(), *roles]:
            kept = usable_rows(source, name, reading, kept, self.drop_missing)
        return kept

    def count(self, source: FileTable) -> np.ndarray:
        """Returns the number of the sample's rows, and the number of those that are kept."""
        return np.array([self.group.mask(source).sum(), self.kept(source).sum()])

    def rows(self, source: FileTable) -> SampleRows:
        kept = self.kept(source)
        indices = None if kept.all() else np.flatnonzero(kept)

        def values(name: str, reading: ColumnReading) -> Any:
            column = cells_of(source, name).values(reading)
            return column if indices is None else column[indices]

        columns = {name: values(name, reading) for name, reading in self.readings.items()}
        roles = {role: values(name, ROLES[role]) for role, name in self.roles.items()}
        outcomes = {name: values(name, reading) for name, reading in self.outcomes.items()}
        return SampleRows(source, kept, columns, roles, self.readings, outcomes)


def plan_samples(
    files: Sequence[File], args: Namespace, *, also: Sequence[str] = (), apart: Sequence[str] = ()
) -> tuple[Selection, Selection]:
    """Returns the selections of the numerator, in the first file, and the denominator, in the last.

    Whatever --columns says, the columns in `also` are read, and those in `apart` are not.
    """
    samples = split_samples(files, args)
    names = choose_columns([file.header for file in files], args, apart=apart)
    names += names_except(also, names)
    categorical = names_except(args.categorical, apart)
    readings = choose_readings(
        samples, names, args, categorical=categorical, periodic=args.periodic
    )
    return checked_selections(samples, readings, args)


def checked_selections(
    samples: Sequence[FileSample], readings: Mapping[str, ColumnReading], args: Namespace
) -> tuple[Selection, Selection]:
    """Returns both samples' selections, after checking their cells and noting what was taken."""
    selections = []
    for side, sample in zip(SIDES, samples, strict=True):
        selection = Selection(sample.group, readings, args.drop_missing, role_columns(args, side))
        rows = check_cells(sample, selection)
        note(args, f"{side}: {sample.title} ({counted(rows, 'row')})")
        selections.append(selection)
    columns = [name + _MARKS[reading.kind] for name, reading in readings.items()]
    note(args, f"columns: {', '.join(columns)}")
    return selections[0], selections[1]


def role_columns(args: Namespace, side: str) -> dict[str, str]:
    """Returns the names of the columns that hold one sample's row weights and cluster labels."""
    given = {"weights": getattr(args, f"{side}_weights"), "clusters": args.clusters}
    return {role: name for role, name in given.items() if name is not None}


def other_columns(args: Namespace) -> list[str]:
    """Returns the columns of row weights, cluster labels and groups, which are not compared."""
    roles = [name for side in SIDES for name in role_columns(args, side).values()]
    groups = [args.group, getattr(args, "fit_by", None)]
    return roles + [name for name in groups if name is not None]


def check_cells(sample: FileSample, selection: Selection) -> int:
    """Returns how many rows are kept. It refuses a bad cell, or warns of the rows it drops."""
    total, kept = np.sum(sample.file.each(selection.count), axis=0)
    if kept < total:
        warnings.warn(
            f"dropped {counted(total - kept, 'row')} of {total:,} in {sample.title}, for missing "
            "or non-numeric cells",
            stacklevel=1,
        )
    return int(kept)


def choose_columns(
    headers: Sequence[FileTable],
    args: Namespace,
    *,
    apart: Sequence[str] = (),
    may_differ: bool = False,
) -> list[str]:
    """Returns those of --columns, or else all that have a name and no other role, less `apart`.

    If the files `may_differ`, it is enough that one of them has a column.
    """
    if args.columns is not None:
        names = names_except(args.columns, apart)
        _check_named_columns(headers, names, args.group, may_differ)
        return names
    free = [_free_columns(header, [*other_columns(args), *apart]) for header in headers]
    shared = names_among(free[0], free[-1])
    if may_differ and shared:
        return free[0] + names_except(free[-1], shared)
    for header, names in zip(headers, free, strict=True):
        if lone := names_except(names, shared):
            common = ",".join(names_among(names, shared))
            advice = f"To use those in both files, give --columns {common}" if common else SKIP_HINT
            raise ValueError(f"only {header.path} has the columns {quoted(lone)}. {advice}")
    if not shared:
        raise ValueError(f"{headers[0].path} has no columns to compare")
    return shared


def _check_named_columns(
    headers: Sequence[FileTable], names: Sequence[str], group: str | None, may_differ: bool
) -> None:
    """Raises ValueError if --columns names an unknown column, one twice, or the --group column."""
    first, last = headers[0], headers[-1]
    only_in_last = {name for name in names if may_differ and not first.has(name) and last.has(name)}
    positions = {first.find(name) for name in names if name not in only_in_last}
    if len(positions) + len(only_in_last) < len(names):
        raise ValueError(f"--columns names a column twice: {quoted(names)}")
    if group is not None and first.find(group) in positions:
        raise ValueError(f"--columns includes {group!r}, which is the --group column")


def _free_columns(header: FileTable, others: Sequence[str]) -> list[str]:
    """Returns the names of a file's columns, except for `others` and for row labels."""
    keys = [name_key(name) for name in header.names]
    for i, key in enumerate(keys):
        # Only the first column, of row labels, may have values and no name.
        if i and not key and not is_missing(cells_at(header, i).labels[0]).all():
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
