"""Reads a file of margins, and rakes a sample's file to them."""

from argparse import ArgumentParser, Namespace
from typing import Any

from ..data.kinds import CATEGORY, NUMBER
from ..jobs.margins import MarginFit, fit_margins
from ..phrases import counted, quoted
from .arguments import given_fit_options, number
from .groups import Sample
from .messages import note
from .plan import Rows, Selection, check_cells, role_columns
from .tables.cells import Reading, cells_of
from .tables.reading import read_source
from .tables.source import SKIP_HINT, Source

_JOINT = ":"  # between the columns of a joint margin, and between their levels
_OF_A_FIT = "group", "numerator", "denominator", "columns", "numerator_weights", "periodic"


def add_margins(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("margins").add_argument
    add(
        "--margins",
        metavar="FILE",
        help="the population's totals, in the columns column, level and total; they take the "
        "place of the numerator's file",
    )
    add(
        "--tolerance",
        type=number,
        default=0.0,
        help="where balance cannot be exact, how far a share may miss, or a mean in standard "
        "deviations (default: 0)",
    )


def plan_raking(args: Namespace) -> tuple[Sample, Selection, dict[Any, Any]]:
    """The sample's file, how to read it, and the margins under its own columns' names."""
    unwanted = [*_OF_A_FIT, "model", "save_model", "scheduler"]
    if given := [*given_fit_options(args), *(own for own in unwanted if getattr(args, own, None))]:
        raise ValueError(f"--{given[0].replace('_', '-')} cannot be used with --margins")
    if getattr(args, "fit_by", None):
        raise ValueError("--by cannot be used with --margins; give joint margins with that column")
    if len(args.files) != 1:
        raise ValueError(f"with --margins, give one file; got {quoted(args.files) or 'none'}")
    source = read_source(args.files[0], args)
    margins = _read_margins(source, args)
    readings: dict[str, Reading] = {}
    for names, totals in margins.items():
        for i, name in enumerate(names):
            reading = Reading(NUMBER)
            if isinstance(totals, dict):
                reading = Reading(CATEGORY, labels=frozenset(own[i] for own in totals if own[i]))
            if readings.setdefault(name, reading).kind != reading.kind:
                raise ValueError(f"{args.margins} has both a mean and levels for {name!r}")
    sample = Sample(source)
    selection = Selection(
        sample.group, readings, args.drop_missing, role_columns(args, "denominator")
    )
    note(args, f"sample: {sample.title} ({counted(check_cells(sample, selection), 'row')})")
    return sample, selection, margins


def raked(rows: Rows, margins: dict[Any, Any], args: Namespace) -> MarginFit:
    note(args, f"margins: {quoted([_JOINT.join(names) for names in margins])}")
    return fit_margins(
        margins,
        rows.columns,
        denominator_weights=rows.weights,
        denominator_clusters=rows.roles.get("clusters"),
        tolerance=args.tolerance,
    )


def _read_margins(sample: Source, args: Namespace) -> dict[Any, Any]:
    """The options for a title or a missing header describe the sample's file alone."""
    plainly = Namespace(**vars(args) | {"skip": 0, "no_header": False})
    try:
        return _margins(read_source(args.margins, plainly), sample)
    except ValueError as error:
        advice = "A file of margins must begin with its header: column, level and total"
        raise ValueError(str(error).replace(SKIP_HINT, advice)) from None


def _texts(table: Source, name: str) -> list[str]:
    texts, codes = cells_of(table, name).labels
    return texts.take(codes).to_pylist()


def _margins(table: Source, sample: Source) -> dict[Any, Any]:
    """By tuples of columns, and of levels. A column's only row, with no level, is its mean."""
    reading, found = Reading(NUMBER, takes_gaps=False), dict[tuple[str, ...], Any]()
    columns, levels = _texts(table, "column"), _texts(table, "level")
    if len(bad := cells_of(table, "total").faults(reading).nonzero()[0]):
        raise ValueError(
            f"{table.locate(table.find('total'), bad[0])}, where a plain number is expected"
        )
    totals = cells_of(table, "total").values(reading)[0]
    for i, (column, level, total) in enumerate(zip(columns, levels, totals.tolist(), strict=True)):
        parts = [column] if sample.has(column) else column.split(_JOINT)
        names = tuple(sample.names[sample.find(part)] for part in parts)
        cell = tuple(own.strip() or None for own in level.split(_JOINT, len(names) - 1))
        if len(cell) < len(names) or cell in found.setdefault(names, {}):
            fault = f"but {column!r} needs {len(names)} levels, joined by {_JOINT!r}"
            fault = fault if len(cell) < len(names) else f"which has a total for {column!r} already"
            raise ValueError(f"{table.locate(table.find('level'), i)}, {fault}")
        found[names][cell] = total
    if not found:
        raise ValueError(f"{table.path} has no margins")
    return {names: own[None,] if list(own) == [(None,)] else own for names, own in found.items()}
