"""Reads a file of margins, and rakes a sample's file to them."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ..data.kinds import CATEGORY, NUMBER
from ..jobs.margins import MarginFit, fit_margins
from ..phrases import counted, quoted
from .arguments import given_flags, number, text_options
from .groups import FileSample
from .messages import note
from .plan import SampleRows, Selection, check_cells, role_columns
from .tables.cells import ColumnReading, cells_of
from .tables.reading import read_source
from .tables.source import SKIP_HINT, FileTable

_JOINT = ":"  # This separates the columns of a joint margin, and also their levels.
_OF_A_FIT = (
    "group",
    "numerator",
    "denominator",
    "columns",
    "numerator_weights",
    "periodic",
    "model",
    "save_model",
    "scheduler",
)


def add_margins(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("margins").add_argument
    add(
        "--margins",
        metavar="FILE",
        help="rake one sample to the population's totals, which replace the numerator's file. "
        "They are in a table with the header column,level,total",
    )
    add(
        "--tolerance",
        type=number,
        default=0.0,
        help="if the weights cannot match exactly, how far each share may miss, and by how many "
        "standard deviations each mean may (default: 0)",
    )


def plan_raking(args: Namespace) -> tuple[FileSample, Selection, dict[Any, Any]]:
    """Returns the sample, how to read it, and the margins under the sample's column names."""
    if flags := given_flags(args, _OF_A_FIT, with_fit=True):
        raise ValueError(f"{flags[0]} cannot be used with --margins")
    if getattr(args, "fit_by", None):
        raise ValueError("--by cannot be used with --margins; give joint margins with that column")
    if len(args.files) != 1:
        raise ValueError(f"with --margins, give one file; got {quoted(args.files) or 'none'}")
    source = read_source(args.files[0], text_options(args))
    margins = _read_margins(source, args)
    readings: dict[str, ColumnReading] = {}
    for names, totals in margins.items():
        for i, name in enumerate(names):
            reading = ColumnReading(NUMBER)
            if isinstance(totals, dict):
                levels = frozenset(cell[i] for cell in totals if cell[i])
                reading = ColumnReading(CATEGORY, labels=levels)
            if readings.setdefault(name, reading).kind != reading.kind:
                raise ValueError(f"{args.margins} has both a mean and levels for {name!r}")
    sample = FileSample(source)
    selection = Selection(
        sample.group, readings, args.drop_missing, role_columns(args, "denominator")
    )
    note(args, f"sample: {sample.title} ({counted(check_cells(sample, selection), 'row')})")
    return sample, selection, margins


def raked(rows: SampleRows, margins: dict[Any, Any], args: Namespace) -> MarginFit:
    note(args, f"margins: {quoted([_JOINT.join(names) for names in margins])}")
    return fit_margins(
        margins,
        rows.columns,
        denominator_weights=rows.weights,
        denominator_clusters=rows.roles.get("clusters"),
        tolerance=args.tolerance,
    )


def _read_margins(sample: FileTable, args: Namespace) -> dict[Any, Any]:
    """Reads the file of margins. --skip and --no-header describe only the sample's file."""
    options = text_options(args)._replace(skip=0, no_header=False)
    try:
        return _margins(read_source(args.margins, options), sample)
    except ValueError as error:
        advice = "A file of margins must begin with its header: column, level and total"
        raise ValueError(str(error).replace(SKIP_HINT, advice)) from None


def _texts(table: FileTable, name: str) -> list[str]:
    texts, codes = cells_of(table, name).labels
    return texts.take(codes).to_pylist()


def _margins(table: FileTable, sample: FileTable) -> dict[Any, Any]:
    """Returns `{columns: {levels: total}}`, where the columns and the levels are tuples.

    If a column has only one row, with no level, its entry is that row's number, which is its mean.
    """
    columns, levels = _texts(table, "column"), _texts(table, "level")
    totals, is_unread, _ = cells_of(table, "total").parse(ColumnReading(NUMBER))
    if is_unread.any():
        place = table.locate(table.find("total"), int(is_unread.argmax()))
        raise ValueError(f"{place}, where a plain number is expected")
    margins: dict[tuple[str, ...], Any] = {}
    for i, (column, level, total) in enumerate(zip(columns, levels, totals.tolist(), strict=True)):
        parts = [column] if sample.has(column) else column.split(_JOINT)
        names = tuple(sample.names[sample.find(part)] for part in parts)
        cell = tuple(part.strip() or None for part in level.split(_JOINT, len(names) - 1))
        margin = margins.setdefault(names, {})
        if len(cell) < len(names):
            place = table.locate(table.find("level"), i)
            raise ValueError(
                f"{place}, but {column!r} needs {len(names)} levels, joined by {_JOINT!r}"
            )
        if cell in margin:
            place = table.locate(table.find("level"), i)
            raise ValueError(f"{place}, which has a total for {column!r} already")
        margin[cell] = total
    if not margins:
        raise ValueError(f"{table.path} has no margins")
    no_level = (None,)
    return {
        names: margin[no_level] if list(margin) == [no_level] else margin
        for names, margin in margins.items()
    }
