"""From the command line's files to samples in memory."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.kinds import NUMBER
from .groups import Group, Sample, check_layout
from .kinds import with_notations
from .plan import SIDES, Rows, Selection, check_cells, plan_samples
from .tables.cells import Reading, cells_of
from .tables.reading import read_source
from .tables.source import Source, name_key


def read_samples(
    args: Namespace, *, coordinates: bool = False, also: Sequence[str] = ()
) -> tuple[Rows, Rows]:
    """The numerator and the denominator, under the options of `arguments.add_samples`.

    With `coordinates`, each begins with two numeric columns, and has no gaps. The columns in
    `also`, such as an outcome or a time, are read even if --columns leaves them out.
    """
    check_layout(args)
    sources = read_sources(args)
    numerator, denominator = plan_samples(sources, args, coordinates=coordinates, also=also)
    return rows_in_memory(numerator, sources[0]), rows_in_memory(denominator, sources[-1])


def read_sources(args: Namespace) -> list[Source]:
    return _share_names([read_source(path, args) for path in args.files])


def rows_in_memory(selection: Selection, source: Source) -> Rows:
    rows = selection.rows(source)
    _refuse_totals(rows)
    return rows


def row_options(numerator: Rows, denominator: Rows) -> dict[str, Any]:
    """Row weights and the like, as keywords of `fit`."""
    return {
        f"{side}_{role}": values
        for side, rows in zip(SIDES, (numerator, denominator), strict=True)
        for role, values in rows.roles.items()
    }


def read_points(
    source: Source, readings: Mapping[Any, Reading], args: Namespace, group: Group | None = None
) -> Rows:
    """Known columns from one file. One with no names must have just those columns, in order."""
    if not source.has_names and len(source.names) == len(readings):
        source = replace(source, names=tuple(map(str, readings)))
    sample = Sample(source, group or Group())
    selection = Selection(sample.group, with_notations(sample, readings, args), args.drop_missing)
    check_cells(sample, selection)
    return selection.rows(source)


def _refuse_totals(rows: Rows) -> None:
    """A spreadsheet's last row may be the sum of the others, which is no observation."""
    source, last = rows.source, rows.source.rows - 1
    if source.text is None or not rows.kept[last]:
        return
    for i, column in enumerate(source.table.columns):
        if re.match(r"(grand )?(total|sum)", name_key(column[last].as_py())):
            for name in rows.columns:
                numbers = cells_of(source, name).values(Reading(NUMBER))[0]
                if numbers[last] and np.isclose(numbers[last], np.nansum(numbers[:last]), 1e-3):
                    raise ValueError(f"{source.locate(i, last)}; remove this row of totals")
            return


def _share_names(sources: list[Source]) -> list[Source]:
    """A file without names takes those of the other, if it is as wide."""
    named = next((source.names for source in sources if source.has_names), ())
    return [
        replace(source, names=named)
        if not source.has_names and len(source.names) == len(named)
        else source
        for source in sources
    ]
