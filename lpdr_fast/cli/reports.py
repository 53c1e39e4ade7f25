"""Holds what `compare` and `monitor` share: their options, their outputs and their exit status."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from . import arguments
from .groups import check_files
from .tables.endings import suffix
from .tables.outputs import check_outputs
from .tables.writing import destination

CHANGED = 3  # Python exits with 1 after a crash, and 2 stands for bad input.


def add_arguments(parser: ArgumentParser, *, level_help: str, change: str) -> Any:
    """Adds the shared options, and returns a function that adds another to the report's group.

    `level_help` describes the significance level, and `change` is the finding that makes
    --fail-on-change fail.
    """
    arguments.add_samples(parser, column_sets=True)
    arguments.add_workers(parser)
    add = parser.add_argument_group("report").add_argument
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="also write the full report to this .html or .json file",
    )
    add("--json", action="store_true", help="print JSON instead of a summary")
    add(
        "--significance-level",
        type=arguments.level,
        default=0.05,
        metavar="P",
        help=f"{level_help} (default: 0.05)",
    )
    add("--fail-on-change", action="store_true", help=f"exit with status {CHANGED} if {change}")
    add(
        "--fail-above",
        type=arguments.positive,
        metavar="KL",
        help="like --fail-on-change, but only if the KL divergence is also greater than this, or "
        "if a column appeared, vanished or changed kind",
    )
    return add


def check_arguments(args: Namespace) -> None:
    """Refuses bad options before any file is read. It also sets `args.group` and `args.sets`."""
    _split_group_option(args)
    ending = suffix(args.output) if args.output else None
    if ending not in (None, ".html", ".htm", ".json"):
        raise ValueError(f"cannot write {args.output}: a report ends in .html or .json")
    check_outputs(args.files, others=[args.output])
    if ending in (".html", ".htm"):
        import_module("jinja2")  # If it is missing, the user learns so before the work is done.
    check_files(args)


def _split_group_option(args: Namespace) -> None:
    """Leaves the column that divides the samples in `args.group`, and the rest in `args.sets`."""
    columns = [text for text in args.group if "=" not in text]
    if args.numerator is not None and not columns and len(args.files) == 1:
        columns = args.group[:1]  # A column is needed, so its name must hold an equals sign.
    args.sets = {}
    for name, _, members in (text.partition("=") for text in args.group if text not in columns):
        if not (name.strip() and members.strip(", ")):
            raise ValueError(f"--group takes NAME=A,B or NAME=PATTERN, not {name}={members}")
        args.sets.setdefault(name.strip(), []).extend(arguments.names(members.strip(", ")))
    args.group = columns[-1] if columns else None


def write_report(args: Namespace, report: Any) -> None:
    """Writes the report to any --output, and prints its summary or its JSON."""
    record = json.dumps(report.to_dict(), allow_nan=False) + "\n"
    if args.output:
        titles = [Path(path).name for path in args.files]
        if args.group is not None:
            titles = [f"{args.group} = {args.numerator}", args.denominator or "the other rows"]
        with destination(args.output) as draft:
            if suffix(args.output) == ".json":
                draft.write_text(record)
            else:
                report.to_html(draft, title=" against ".join(titles))
    with destination(None) as draft:
        draft.write_text(record if args.json else f"{report!r}\n", encoding="utf-8")


def exit_status(args: Namespace, changes: Sequence[tuple[float, Any]]) -> int:
    """Returns the status, given the divergence and mismatched columns of each changed table."""
    if args.fail_above is not None:
        fails = any(divergence > args.fail_above or columns for divergence, columns in changes)
    else:
        fails = args.fail_on_change and bool(changes)
    return CHANGED if fails else 0
