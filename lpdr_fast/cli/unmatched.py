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
from .groups import Sample, split_samples
from .kinds import choose_readings, periods_of
from .plan import Rows, Selection, check_cells, choose_columns, plan_selections
from .samples import read_sources, row_options, rows_in_memory
from .tables.casts import is_missing
from .tables.cells import Cells, cells_of
from .tables.source import name_key


def read_tables(args: Namespace, by: str | None = None) -> tuple[Rows, Rows, dict[str, Any]]:
    """The numerator, the denominator, and the library's keywords that both reports take.

    A column that only one sample has, or that holds another kind of value in each, is passed on as
    it is written. So is one that does so in a single batch, by the column `by`.
    """
    sources = read_sources(args)
    samples = split_samples(sources, args)
    masks = [sample.group.mask(sample.file.header) for sample in samples]
    names = choose_columns(sources, args, may_differ=True)
    declared, batches = set(map(name_key, args.categorical)), [np.flatnonzero(masks[0])]
    keys: Any = None, None
    if by is not None:
        sources[0].find(by)
        names = [name for name in names if name_key(name) != name_key(by)]
        keys = _read_keys(samples, by, args)
        masks = [own if key is None else key.kept for own, key in zip(masks, keys, strict=True)]
        parts = split_rows(keys[0].columns[by], by, args.every, "batches").values()
        batches = [np.flatnonzero(masks[0])[rows] for rows in parts]

    def is_unmatched(name: str) -> bool:
        if not all(source.has(name) for source in sources):
            return True
        new, old = (cells_of(sample.file.header, name) for sample in samples)
        if name_key(name) in declared or (new.type is not None and new.type == old.type):
            return False
        reference = old.judged[masks[1]]
        return any(
            change_of_kind(new.judged[own], reference, args.date_format, args.drop_missing)
            for own in batches
        )

    unmatched = list(filter(is_unmatched, names))
    unread = {name_key(name) for name in (*unmatched, by) if name is not None}
    categorical = [name for name in args.categorical if name_key(name) not in unread]
    periodic = {name: own for name, own in args.periodic.items() if name_key(name) not in unread}
    selections = plan_selections(
        samples,
        [name for name in names if name not in unmatched],
        Namespace(**vars(args) | {"categorical": categorical, "periodic": periodic}),
    )
    found = []
    for selection, key, source in zip(selections, keys, (sources[0], sources[-1]), strict=True):
        if key is not None:
            selection = replace(selection, readings={**selection.readings, **key.readings})
        rows = rows_in_memory(selection, source)
        for name in filter(source.has, unmatched):
            rows.columns[name] = _as_written(cells_of(source, name))[rows.kept]
        found.append(rows)
    # Names match whatever their case, but the library needs them as the tables have them.
    spellings = {name_key(name): name for name in names}
    groups = {k: [spellings.get(name_key(n), n) for n in own] for k, own in args.sets.items()}
    options = {"significance_level": args.significance_level, "groups": groups}
    options["periodic"] = periods_of(selections[1].readings)
    return found[0], found[1], options | row_options(*found) | arguments.fit_options(args)


def _as_written(cells: Cells) -> Column:
    """For the library to judge. Empty cells and NA are gaps."""
    if not isinstance(column := cells.judged if cells.array is None else cells.array, Coded):
        return column
    is_gap = is_missing(cells.labels[0])[column.codes]
    return replace(column, codes=np.where(is_gap, -1, column.codes))


def _read_keys(samples: Sequence[Sample], by: str, args: Namespace) -> list[Rows | None]:
    """The column `by` of each sample that has it."""
    categorical = [name for name in args.categorical if name_key(name) == name_key(by)]
    having = [sample for sample in samples if sample.file.header.has(by)]
    [reading] = choose_readings(
        having, [by], Namespace(**vars(args) | {"categorical": categorical, "periodic": {}})
    ).values()
    found: list[Rows | None] = [None, None]
    for side, sample in enumerate(having):
        selection = Selection(
            sample.group, {by: reading._replace(takes_gaps=False)}, args.drop_missing
        )
        check_cells(sample, selection)
        found[side] = selection.rows(sample.file.header)
    return found
