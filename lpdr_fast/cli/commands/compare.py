"""Report whether a table changed, by how much, in which columns, and how."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

import numpy as np

from ...jobs.drift import compare
from .. import arguments, reports
from ..unmatched import read_tables


def add_arguments(parser: ArgumentParser) -> None:
    add = reports.add_arguments(
        parser, "the table has changed if the p-value is no greater", "it has"
    )
    add("--periods", type=arguments.names, metavar="NEW,OLD", help="names for the headline")
    add(
        "--examples",
        type=arguments.whole,
        default=0,
        metavar="N",
        help="show the N most changed new rows, with their values",
    )


def run(args: Namespace) -> int:
    reports.check_arguments(args)
    new, old, options = read_tables(args)
    report = compare(
        new.columns, old.columns, periods=args.periods, examples=args.examples, **options
    )
    # As in messages, a row is known by its number in the file, where the first data row is 1.
    numbers = np.flatnonzero(new.kept) + 1
    examples = tuple(own._replace(row=int(numbers[own.row])) for own in report.examples)
    reports.write_report(args, replace(report, examples=examples))
    change = report.divergence.value, report.mismatched_columns
    return reports.exit_status(args, [change] * report.changed)
