"""Report whether a table changed, by how much, in which columns, and how."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...jobs.drift import compare
from .. import arguments
from ..samples import read_samples, row_options
from ..tables.endings import suffix
from ..tables.writing import check_outputs, destination

CHANGED = 3  # 1 is Python's own status for a crash, and 2 stands for bad input


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_samples(parser)
    arguments.add_fit(parser, only=())
    add = parser.add_argument_group("report").add_argument
    add("-o", "--output", metavar="FILE", help="write the report as one .html page, or as .json")
    add("--json", action="store_true", help="print JSON instead of a summary")
    add(
        "--significance-level",
        type=arguments.level,
        default=0.05,
        metavar="P",
        help="the table has changed if the p-value is no greater (default: 0.05)",
    )
    add("--fail-on-change", action="store_true", help=f"exit with status {CHANGED} if it has")
    add(
        "--fail-above",
        type=arguments.positive,
        metavar="KL",
        help="the same, but only if the divergence is also greater than this",
    )


def run(args: Namespace) -> int:
    kind = suffix(args.output) if args.output else None
    if kind not in (None, ".html", ".htm", ".json"):
        raise ValueError(f"cannot write {args.output}: a report ends in .html or .json")
    check_outputs(args.files, others=[args.output])
    if kind in (".html", ".htm"):
        import jinja2  # noqa: F401  (so that its lack is found before the work is done)
    numerator, denominator = read_samples(args)
    report = compare(
        numerator.columns,
        denominator.columns,
        significance_level=args.significance_level,
        **row_options(numerator, denominator),
        **arguments.fit_options(args),
    )
    record = json.dumps(report.to_dict(), allow_nan=False) + "\n"
    if kind:
        title = " against ".join(Path(path).name for path in args.files)
        with destination(args.output) as draft:
            if kind == ".json":
                draft.write_text(record)
            else:
                report.to_html(draft, title=title)
    with destination(None) as draft:
        draft.write_text(record if args.json else f"{report!r}\n", encoding="utf-8")
    if args.fail_above is not None:
        return CHANGED * (report.changed and report.divergence.value > args.fail_above)
    return CHANGED * (report.changed and args.fail_on_change)
