"""Estimate an outcome's mean in one population from a sample of another.

The outcome is measured in the denominator, and its mean is estimated for the population of the
numerator.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from ...data.kinds import CATEGORY
from ...inference.means.averages import Means, record_of
from .. import arguments
from ..groups import FileSample
from ..kinds import required_readings
from ..margins import add_margins, plan_raking, raked
from ..messages import note
from ..models import fit_model
from ..plan import SampleRows, Selection, check_cells, other_columns, plan_samples
from ..samples import read_sources, rows_in_memory
from ..tables.cells import ColumnReading, cells_of
from ..tables.outputs import check_outputs
from ..tables.source import names_among
from ..tables.writing import write_records


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--outcome",
        required=True,
        type=arguments.names,
        metavar="A,B",
        help="the outcomes' columns, which only the denominator needs. A column of text gives "
        "the share of each category",
    )
    add(
        "--by",
        dest="subgroups",
        metavar="COLUMN",
        help="give a separate mean for each value of this column",
    )
    arguments.add_samples(parser)
    add_margins(parser)
    arguments.add_fit(parser)
    arguments.add_output(parser)
    arguments.add_level(parser)
    parser.set_defaults(save_model=None, save_rows=False)


def run(args: Namespace) -> None:
    check_outputs([*args.files, args.margins], tables=[args.output])
    if taken := names_among(args.outcome, other_columns(args)):
        raise ValueError(f"--outcome has {taken[0]!r}, which holds groups, weights or clusters")
    model, rows = _from_margins(args) if args.margins else _from_fit(args)
    if not args.quiet:
        note(args, model.summary())
    _write(model.mean(rows.outcomes, _subgroups(rows, args)), args)


def _from_margins(args: Namespace) -> tuple[Any, SampleRows]:
    sample, selection, margins = plan_raking(args)
    rows = _with_outcomes(sample, selection, args)
    return raked(rows, margins, args), rows


def _from_fit(args: Namespace) -> tuple[Any, SampleRows]:
    if args.tolerance:
        raise ValueError("--tolerance needs --margins")
    sources = read_sources(args)
    apart = list(args.outcome)
    if args.subgroups and not sources[0].has(args.subgroups):
        apart.append(args.subgroups)
    numerator, denominator = plan_samples(sources, args, apart=apart)
    rows = _with_outcomes(FileSample(sources[-1], denominator.group), denominator, args)
    return fit_model(rows_in_memory(numerator, sources[0]), rows, args), rows


def _with_outcomes(sample: FileSample, selection: Selection, args: Namespace) -> SampleRows:
    """Returns the selected rows that have every outcome, with those outcomes."""
    outcomes = required_readings([sample], args.outcome, args)
    check_cells(sample, Selection(sample.group, outcomes, args.drop_missing))
    return rows_in_memory(replace(selection, outcomes=outcomes), sample.file.header)


def _subgroups(rows: SampleRows, args: Namespace) -> Any:
    """Returns the `by` of `mean`: None, the name of a model's column, or a label for each row."""
    if args.subgroups is None:
        return None
    # A name is better, because the model then knows the numerator's subgroups too.
    in_model = names_among(rows.columns, [args.subgroups])
    if in_model and not args.margins:
        return in_model[0]
    return cells_of(rows.source, args.subgroups).values(ColumnReading(CATEGORY))[rows.kept]


def _write(result: Any, args: Namespace) -> None:
    """Writes a row for a single `Mean`, or for each mean in a `Means`."""
    means = result if isinstance(result, Means) else {args.outcome[0]: result}
    names = result.names if isinstance(result, Means) else ("outcome",)
    records = [
        {"outcome": args.outcome[0]}
        | dict(zip(names, label if len(names) > 1 else (label,), strict=True))
        | record_of(mean, args.level)
        for label, mean in means.items()
    ]
    write_records(records, args.output)
