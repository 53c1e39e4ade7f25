"""Reads the samples that the command line names into memory."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.kinds import NUMBER
from .arguments import text_options
from .groups import FileSample, RowFilter, check_files
from .kinds import with_notations
from .plan import SIDES, SampleRows, Selection, check_cells, plan_samples
from .tables.cells import ColumnReading, cells_of
from .tables.reading import read_source
from .tables.source import FileTable, name_key

_TOTAL = re.compile(r"(grand )?(total|sum)")
_TOTAL_RTOL = 1e-3  # A spreadsheet's total may have been rounded.


def read_samples(args: Namespace, *, also: Sequence[str] = ()) -> tuple[SampleRows, SampleRows]:
    """Returns the numerator and the denominator, under the options of `arguments.add_samples`.

    The columns in `also`, such as an outcome, are read even if --columns leaves them out.
    """
    sources = read_sources(args)
    numerator, denominator = plan_samples(sources, args, also=also)
    return rows_in_memory(numerator, sources[0]), rows_in_memory(denominator, sources[-1])


def read_sources(args: Namespace) -> list[FileTable]:
    """Reads the samples' files. One without names takes those of the other, if it is as wide."""
    check_files(args)
    sources = [read_source(path, text_options(args)) for path in args.files]
    names = next((source.names for source in sources if source.has_names), ())
    return [_named(source, names) for source in sources]


def _named(source: FileTable, names: tuple[str, ...]) -> FileTable:
    """Returns the table with these names, if it has none and has as many columns."""
    if source.has_names or len(source.names) != len(names):
        return source
    return replace(source, names=names)


def rows_in_memory(selection: Selection, source: FileTable) -> SampleRows:
    rows = selection.rows(source)
    _refuse_totals(rows)
    return rows


def row_options(numerator: SampleRows, denominator: SampleRows) -> dict[str, Any]:
    """Returns the samples' row weights and cluster labels, as keywords of `fit`."""
    return {
        f"{side}_{role}": values
        for side, rows in zip(SIDES, (numerator, denominator), strict=True)
        for role, values in rows.roles.items()
    }


def read_points(
    source: FileTable,
    readings: Mapping[Any, ColumnReading],
    args: Namespace,
    group: RowFilter | None = None,
) -> SampleRows:
    """Reads known columns from one file. A file without names must have just those, in order."""
    source = _named(source, tuple(map(str, readings)))
    sample = FileSample(source, group or RowFilter())
    selection = Selection(sample.group, with_notations(sample, readings, args), args.drop_missing)
    check_cells(sample, selection)
    return selection.rows(source)


def _refuse_totals(rows: SampleRows) -> None:
    """Raises ValueError if a text file's last row is labelled as a total, and is one."""
    source, last = rows.source, rows.source.rows - 1
    if source.text is None or not rows.kept[last]:
        return
    cells = [name_key(column[last].as_py()) for column in source.table.columns]
    labelled = [i for i, cell in enumerate(cells) if _TOTAL.match(cell)]
    if not labelled:
        return
    for name in [*rows.columns, *rows.outcomes]:
        numbers = cells_of(source, name).values(ColumnReading(NUMBER))
        if numbers[last] and np.isclose(numbers[last], np.nansum(numbers[:last]), _TOTAL_RTOL):
            raise ValueError(f"{source.locate(labelled[0], last)}; remove this row of totals")
