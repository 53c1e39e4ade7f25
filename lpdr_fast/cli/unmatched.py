"""Reads two samples whose columns may differ, for the reports in which that is a finding."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.tables import Coded, Column
from ..jobs.drift.mismatches import change_of_kind
from ..jobs.monitor.batches import split_rows
from . import arguments
from .groups import FileSample, split_samples
from .kinds import choose_readings, periods_of, required_readings
from .plan import SampleRows, Selection, check_cells, checked_selections, choose_columns
from .samples import read_sources, row_options, rows_in_memory
from .tables.casts import is_missing
from .tables.cells import ColumnCells, cells_of
from .tables.source import FileTable, name_key, names_except


def read_tables(
    args: Namespace, by: str | None = None
) -> tuple[SampleRows, SampleRows, dict[str, Any]]:
    """Returns the numerator, the denominator, and the keywords that `compare` and `monitor` take.

    A column is unmatched if only one sample has it, or if it holds another kind of value in the
    numerator, or in any of its batches by the column `by`. It is then passed on as it is written.
    """
    sources = read_sources(args)
    samples = split_samples(sources, args)
    names = choose_columns(sources, args, may_differ=True)
    keys: list[SampleRows | None] = [None, None]
    if by is not None:
        sources[0].find(by)  # The numerator must have the column.
        names = names_except(names, [by])
        keys = _read_keys(samples, by, args)
    unmatched = _unmatched_columns(samples, names, keys, args)
    unread = unmatched if by is None else [*unmatched, by]
    readings = choose_readings(
        samples,
        [name for name in names if name not in unmatched],
        args,
        categorical=names_except(args.categorical, unread),
        periodic={name: args.periodic[name] for name in names_except(args.periodic, unread)},
    )
    selections = checked_selections(samples, readings, args)
    new, old = (
        _read_rows(sample.file.header, selection, key, unmatched)
        for sample, selection, key in zip(samples, selections, keys, strict=True)
    )
    options = {
        "significance_level": args.significance_level,
        "groups": _column_sets(args.sets, names),
        "periodic": periods_of(readings),
    }
    return new, old, options | row_options(new, old) | arguments.fit_options(args)


def _unmatched_columns(
    samples: Sequence[FileSample],
    names: Sequence[str],
    keys: Sequence[SampleRows | None],
    args: Namespace,
) -> list[str]:
    """Returns the `names` that a sample lacks, or whose kind changes in any batch."""
    sources = [sample.file.header for sample in samples]
    new_rows, old_rows = (
        np.flatnonzero(sample.group.mask(sample.file.header) if key is None else key.kept)
        for sample, key in zip(samples, keys, strict=True)
    )
    batches = [new_rows]
    if keys[0] is not None:
        [(by, labels)] = keys[0].columns.items()
        batches = [
            new_rows[rows] for rows in split_rows(labels, by, args.every, "batches").values()
        ]
    declared = set(map(name_key, args.categorical))

    def is_unmatched(name: str) -> bool:
        if not all(source.has(name) for source in sources):
            return True
        new, old = (cells_of(source, name) for source in sources)
        if name_key(name) in declared or (new.type is not None and new.type == old.type):
            return False
        reference = old.judged[old_rows]
        return any(
            change_of_kind(new.judged[batch], reference, args.date_format, args.drop_missing)
            for batch in batches
        )

    return list(filter(is_unmatched, names))


def _read_rows(
    source: FileTable, selection: Selection, key: SampleRows | None, unmatched: Sequence[str]
) -> SampleRows:
    """Returns a sample's rows, with its column of batches and the unmatched columns that it has."""
    if key is not None:
        selection = replace(selection, readings={**selection.readings, **key.readings})
    rows = rows_in_memory(selection, source)
    for name in filter(source.has, unmatched):
        rows.columns[name] = _as_written(cells_of(source, name))[rows.kept]
    return rows


def _column_sets(sets: dict[str, list[str]], names: Sequence[str]) -> dict[str, list[str]]:
    """Returns the sets with their members spelt as in `names`, since the library heeds case."""
    spellings = {name_key(name): name for name in names}
    return {
        title: [spellings.get(name_key(member), member) for member in members]
        for title, members in sets.items()
    }


def _as_written(cells: ColumnCells) -> Column:
    """Returns a column for the library to judge. Empty cells and NA are marked as missing."""
    column = cells.judged if cells.array is None else cells.array
    if not isinstance(column, Coded):
        return column
    texts, _ = cells.labels
    return replace(column, codes=np.where(is_missing(texts)[column.codes], -1, column.codes))


def _read_keys(samples: Sequence[FileSample], by: str, args: Namespace) -> list[SampleRows | None]:
    """Returns the column `by` of both samples, or None for a denominator that lacks it."""
    having = [sample for sample in samples if sample.file.header.has(by)]
    readings = required_readings(having, [by], args)
    keys: list[SampleRows | None] = [None, None]
    for side, sample in enumerate(having):
        selection = Selection(sample.group, readings, args.drop_missing)
        check_cells(sample, selection)
        keys[side] = selection.rows(sample.file.header)
    return keys
