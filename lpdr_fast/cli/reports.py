"""What `compare` and `monitor` share: their options, their tables and their outputs."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import arguments
from .groups import check_layout
from .tables.endings import suffix
from .tables.writing import check_outputs, destination

CHANGED = 3  # 1 is Python's own status for a crash, and 2 stands for bad input


def add_arguments(parser: ArgumentParser, level: str, change: str) -> Any:
    """Gives the function that adds an option to those of the report.

    `level` is the help on the significance level, and `change` says what makes the command fail.
    """
    arguments.add_samples(parser, sets=True)
    arguments.add_fit(parser, only=())
    add = parser.add_argument_group("report").add_argument
    add("-o", "--output", metavar="FILE", help="write the report as one .html page, or as .json")
    add("--json", action="store_true", help="print JSON instead of a summary")
    add(
        "--significance-level",
        type=arguments.level,
        default=0.05,
        metavar="P",
        help=f"{level} (default: 0.05)",
    )
    add("--fail-on-change", action="store_true", help=f"exit with status {CHANGED} if {change}")
    add(
        "--fail-above",
        type=arguments.positive,
        metavar="KL",
        help="the same, but only if the divergence is also greater than this, or if a column "
        "appeared, vanished or changed kind",
    )
    return add


def check_arguments(args: Namespace) -> None:
    """Also parts `args.group` into the column that splits the samples, and `args.sets`."""
    columns = [text for text in args.group if "=" not in text]
    if args.numerator is not None and not columns and len(args.files) == 1:
        columns = args.group[:1]  # that column's name has an equals sign
    args.sets = {}
    for name, _, members in (text.partition("=") for text in args.group if text not in columns):
        if not (name.strip() and members.strip(", ")):
            raise ValueError(f"--group takes NAME=A,B or NAME=PATTERN, not {name}={members}")
        args.sets.setdefault(name.strip(), []).extend(arguments.names(members.strip(", ")))
    args.group = columns[-1] if columns else None
    kind = suffix(args.output) if args.output else None
    if kind not in (None, ".html", ".htm", ".json"):
        raise ValueError(f"cannot write {args.output}: a report ends in .html or .json")
    check_outputs(args.files, others=[args.output])
    if kind in (".html", ".htm"):
        import jinja2  # noqa: F401  (so that its lack is found before the work is done)
    check_layout(args)


def write_report(args: Namespace, report: Any) -> None:
    record = json.dumps(report.to_dict(), allow_nan=False) + "\n"
    if args.output:
        periods = [Path(path).name for path in args.files]
        if args.group is not None:
            periods = [f"{args.group} = {args.numerator}", args.denominator or "the other rows"]
        with destination(args.output) as draft:
            if suffix(args.output) == ".json":
                draft.write_text(record)
            else:
                report.to_html(draft, title=" against ".join(periods))
    with destination(None) as draft:
        draft.write_text(record if args.json else f"{report!r}\n", encoding="utf-8")


def exit_status(args: Namespace, changes: Sequence[tuple[float, Any]]) -> int:
    """`changes` has the divergence and the mismatched columns of each table that changed."""
    if args.fail_above is not None:
        return CHANGED * any(size > args.fail_above or columns for size, columns in changes)
    return CHANGED * bool(changes and args.fail_on_change)
