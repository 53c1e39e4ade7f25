"""Estimate the means that outcomes of the denominator have in the numerator's population."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from ...inference.averages import Means, record_of
from .. import arguments
from ..groups import Sample, check_layout
from ..kinds import choose_readings
from ..margins import add_margins, plan_raking, raked
from ..messages import note
from ..models import fit_model
from ..plan import Rows, Selection, check_cells, other_columns, plan_samples
from ..samples import read_sources, rows_in_memory
from ..tables.cells import Reading, cells_of
from ..tables.source import name_key
from ..tables.writing import check_outputs, write_table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--outcome",
        required=True,
        type=arguments.names,
        metavar="A,B",
        help="columns of the denominator; text gives the share of each category",
    )
    add("--by", dest="subgroups", metavar="COLUMN", help="give a mean for each of its values")
    arguments.add_samples(parser)
    add_margins(parser)
    arguments.add_fit(parser)
    arguments.add_output(parser)
    arguments.add_level(parser)
    parser.set_defaults(save_model=None, save_rows=False)


def run(args: Namespace) -> None:
    check_outputs([*args.files, args.margins], tables=[args.output])
    if taken := set(map(name_key, args.outcome)) & set(map(name_key, other_columns(args))):
        raise ValueError(f"--outcome has {taken.pop()!r}, which holds groups, weights or clusters")
    model, rows, outcomes = _from_margins(args) if args.margins else _from_fit(args)
    if not args.quiet:
        note(args, model.summary())
    by = None
    if args.subgroups is not None:
        by = cells_of(rows.source, args.subgroups).values(Reading("category"))[0][rows.kept]
        # A column of the model tells the numerator's subgroups too.
        own = [name for name in rows.columns if name_key(name) == name_key(args.subgroups)]
        by = own[0] if own and not args.margins else by
    _write(model.mean(outcomes, by), args)


def _from_margins(args: Namespace) -> tuple[Any, Rows, dict[str, Any]]:
    sample, selection, margins = plan_raking(args)
    rows, outcomes = _with_outcomes(sample, selection, args)
    return raked(rows, margins, args), rows, outcomes


def _from_fit(args: Namespace) -> tuple[Any, Rows, dict[str, Any]]:
    if args.tolerance:
        raise ValueError("--tolerance needs --margins")
    check_layout(args)
    sources, apart = read_sources(args), list(args.outcome)
    if args.subgroups and not sources[0].has(args.subgroups):
        apart.append(args.subgroups)
    keys = set(map(name_key, apart))
    kept = {
        option: [name for name in getattr(args, option) if name_key(name) not in keys]
        for option in ("columns", "categorical")
        if getattr(args, option)
    }
    above, below = plan_samples(sources, Namespace(**vars(args) | kept | {"apart": apart}))
    rows, outcomes = _with_outcomes(Sample(sources[-1], below.group), below, args)
    return fit_model(rows_in_memory(above, sources[0]), rows, args), rows, outcomes


def _readings(sample: Sample, args: Namespace) -> dict[str, Reading]:
    keys = set(map(name_key, args.outcome))
    declared = [name for name in args.categorical if name_key(name) in keys]
    asked = Namespace(**vars(args) | {"categorical": declared, "periodic": {}})
    found = choose_readings([sample], args.outcome, asked)
    return {name: own._replace(takes_gaps=False) for name, own in found.items()}


def _with_outcomes(
    sample: Sample, selection: Selection, args: Namespace
) -> tuple[Rows, dict[str, Any]]:
    """The rows that have every outcome, and those outcomes."""
    source, readings = sample.file.header, _readings(sample, args)
    check_cells(sample, Selection(sample.group, readings, args.drop_missing))
    # An outcome may also be a margin's column, so each is read under a padded name.
    padded = {f" {name}": own for name, own in readings.items()}
    rows = rows_in_memory(replace(selection, readings={**selection.readings, **padded}), source)
    outcomes = {name: rows.columns.pop(f" {name}") for name in readings}
    return replace(rows, readings=selection.readings), outcomes


def _write(found: Any, args: Namespace) -> None:
    means = found if isinstance(found, Means) else {args.outcome[0]: found}
    names = found.names if isinstance(found, Means) else ("outcome",)
    records = [
        {"outcome": args.outcome[0]}
        | dict(zip(names, label if len(names) > 1 else (label,), strict=True))
        | record_of(mean, args.level)
        for label, mean in means.items()
    ]
    write_table({key: [own[key] for own in records] for key in records[0]}, args.output)
