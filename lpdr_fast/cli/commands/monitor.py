"""Compare many batches of rows with one reference, and raise an alarm for those that differ.

The batches are the numerator, and the reference is the denominator.
"""

from argparse import ArgumentParser, Namespace

from ...jobs.monitor import monitor
from ...jobs.monitor.batches import EVERY
from .. import reports
from ..unmatched import read_tables


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("batches").add_argument
    add(
        "--by",
        required=True,
        metavar="COLUMN",
        help="the column that says which batch a row is in. If the reference has it too, a batch "
        "is judged against how much the reference's own batches vary",
    )
    add(
        "--every",
        choices=EVERY,
        help="if --by holds dates, make a batch of each day, week or month",
    )
    reports.add_arguments(
        parser,
        level_help="the chance of any false alarm among all the batches",
        change="a batch raises an alarm",
    )


def run(args: Namespace) -> int:
    reports.check_arguments(args)
    batches, reference, options = read_tables(args, args.by)
    report = monitor(batches.columns, reference.columns, by=args.by, every=args.every, **options)
    reports.write_report(args, report)
    changes = [
        (batch.divergence, batch.mismatched_columns) for batch in report.batches if batch.alarm
    ]
    return reports.exit_status(args, changes)
