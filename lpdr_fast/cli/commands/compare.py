"""Report whether a table has changed, by how much, and in which columns.

The new table is the numerator, and the old one is the denominator.
"""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

import numpy as np

from ...jobs.drift import compare
from .. import arguments, reports
from ..unmatched import read_tables


def add_arguments(parser: ArgumentParser) -> None:
    add = reports.add_arguments(
        parser,
        level_help="report a change if the p-value is at most this",
        change="the table has changed",
    )
    add(
        "--periods",
        type=arguments.names,
        metavar="NEW,OLD",
        help="what to call the two tables in the headline, such as July,May",
    )
    add(
        "--examples",
        type=arguments.whole_number,
        default=0,
        metavar="N",
        help="show the values of the N new rows that are least like the old table",
    )


def run(args: Namespace) -> int:
    reports.check_arguments(args)
    new, old, options = read_tables(args)
    report = compare(
        new.columns, old.columns, periods=args.periods, examples=args.examples, **options
    )
    # As in messages, a row is known by its number in the file, where the first data row is 1.
    numbers = np.flatnonzero(new.kept) + 1
    examples = tuple(example._replace(row=int(numbers[example.row])) for example in report.examples)
    reports.write_report(args, replace(report, examples=examples))
    changes = [(report.divergence.value, report.mismatched_columns)] if report.changed else []
    return reports.exit_status(args, changes)
