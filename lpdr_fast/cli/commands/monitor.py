"""Compare each of many batches with one reference, and raise alarms."""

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
        "is judged against how far the reference's own batches differ",
    )
    add("--every", choices=EVERY, help="divide a --by column of dates")
    reports.add_arguments(
        parser, "the chance of any false alarm, over all batches", "a batch raises an alarm"
    )


def run(args: Namespace) -> int:
    reports.check_arguments(args)
    batches, reference, options = read_tables(args, args.by)
    found = monitor(batches.columns, reference.columns, by=args.by, every=args.every, **options)
    reports.write_report(args, found)
    changes = [(own.divergence, own.mismatched_columns) for own in found.batches if own.alarm]
    return reports.exit_status(args, changes)
