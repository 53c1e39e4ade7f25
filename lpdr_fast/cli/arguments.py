"""The options that several subcommands share."""

import codecs
import csv
import math
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from typing import Any

from ..engine.local import KERNELS
from .messages import shows_progress

FIT_OPTIONS = "degree", "bandwidth", "kernel", "trim", "start", "method"


def names(text: str) -> list[str]:
    """Split at commas. A name that holds a comma is quoted, as in CSV."""
    parts = [part.strip() for part in next(csv.reader([text], skipinitialspace=True))]
    if not parts or not all(parts):
        raise ArgumentTypeError(f"expected a list such as a,b, not {text!r}")
    return parts


def number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a number, not {text!r}") from None


def numbers(text: str) -> list[float]:
    return [number(part) for part in names(text)]


def whole(text: str) -> int:
    if not (0 <= (value := number(text)) < math.inf and value.is_integer()):
        raise ArgumentTypeError(f"expected a whole number, at least 0, not {text!r}")
    return int(text) if text.isdigit() else int(value)


def wholes(text: str) -> list[int]:
    return [whole(part) for part in names(text)]


def positive(text: str) -> float:
    if not (value := number(text)) > 0:
        raise ArgumentTypeError(f"expected a positive number, not {text!r}")
    return value


def level(text: str) -> float:
    if not 0 < (value := number(text)) < 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, such as 0.95, not {text!r}")
    return value


def _degree(text: str) -> int | str:
    return text if text == "auto" else whole(text)


def _bandwidth(text: str) -> float | list[float] | str:
    if text == "auto":
        return text
    values = [positive(part) for part in names(text)]
    return values if len(values) > 1 else values[0]


def _periods(text: str) -> dict[str, float | None]:
    parts = [part.rpartition("=") for part in names(text)]
    if not all(name for name, _, _ in parts):
        raise ArgumentTypeError(f"expected a column and its period, as in wind=360, not {text!r}")
    return {
        name.strip(): None if period.strip() == "none" else positive(period)
        for name, _, period in parts
    }


def _delimiter(text: str) -> str:
    text = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise ArgumentTypeError(f"expected one ASCII character, tab or space, not {text!r}")
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, UnicodeError):
        raise ArgumentTypeError(f"expected an encoding such as cp1252, not {text!r}") from None
    return codecs.lookup(text).name


def add_samples(parser: ArgumentParser, *, categories: bool = True, sets: bool = False) -> None:
    """With `sets`, --group may also name sets of columns, and it gives a list."""
    add = parser.add_argument_group("samples").add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="the numerator's file and then the denominator's, or one file with --group: "
        "CSV, TSV, Parquet, .npy, or - for standard input",
    )
    group: dict[str, Any] = {"help": "the column that says which sample a row is in"}
    if sets:
        group["help"] += "; or NAME=A,B or 'NAME=emb_*', to report columns as one (repeatable)"
        group |= {"action": "append", "default": []}
    add("--group", metavar="COLUMN", **group)
    add("--numerator", metavar="VALUE", help="the numerator's value in that column")
    add("--denominator", metavar="VALUE", help="the denominator's (default: every other value)")
    add("--columns", type=names, metavar="A,B", help="the columns to compare (default: all)")
    add("--drop-missing", action="store_true", help="leave out rows with gaps or bad cells")
    if categories:
        add("--categorical", type=names, metavar="A,B", help="columns whose numbers are labels")
        add(
            "--periodic",
            type=_periods,
            metavar="A=PERIOD,B=PERIOD",
            help="columns that come round again, as in wind=360; dates and times are in days. "
            "A time of day is periodic unless its period is none",
        )
    parser.set_defaults(categorical=[], clusters=None, periodic={})
    for side in "numerator", "denominator":
        add(f"--{side}-weights", metavar="COLUMN", help=f"row weights of the {side}")
    add(
        "--counts",
        action=BooleanOptionalAction,
        default=SUPPRESS,
        help="row weights are counts of independent rows, not sampling weights (default: auto)",
    )
    if categories:
        add("--clusters", metavar="COLUMN", help="labels of rows that belong together")

    add = parser.add_argument_group("text files").add_argument
    add("--delimiter", type=_delimiter, help="a character, tab or space (default: detected)")
    add("--decimal-comma", action="store_true", help="numbers are written as 1,5")
    add("--skip", type=whole, default=0, metavar="LINES", help="title lines above the header")
    add("--no-header", action="store_true", help="there is no header; columns are x0, x1, ...")
    add("--encoding", type=_encoding, default="utf-8", help="such as cp1252 (default: utf-8)")
    add(
        "--date-format",
        action="append",
        default=[],
        metavar="FORMAT",
        help="such as %%d/%%m/%%Y, %%d%%b%%Y or %%M:%%S, for the columns that it suits; repeatable",
    )


def add_fit(parser: ArgumentParser, only: tuple[str, ...] = FIT_OPTIONS) -> None:
    options: dict[str, dict[str, Any]] = {
        "degree": dict(type=_degree, help="of the local polynomial (default: auto)"),
        "bandwidth": dict(
            type=_bandwidth,
            metavar="H[,H]",
            help="the window's radius in the data's units, or one a column (default: auto)",
        ),
        "kernel": dict(choices=list(KERNELS), help="(default: epanechnikov)"),
        "trim": dict(type=number, help="the least eigenvalue of a window's moments (default: 0)"),
        "start": dict(
            choices=["auto", "none", "linear", "quadratic"],
            help="the global model that the local fit refines (default: auto)",
        ),
        "method": dict(
            choices=["auto", "exact", "blended"],
            help="fit at every point, or blend between anchors (default: auto)",
        ),
    }
    add = parser.add_argument_group("fit").add_argument
    for name in only:
        add(f"--{name}", default=SUPPRESS, **options[name])
    add("--workers", type=int, default=-1, metavar="N", help="how many cores to use (default: all)")


def add_models(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("saved models")
    add = group.add_mutually_exclusive_group().add_argument
    add("--save-model", metavar="FILE", help="keep the fitted model")
    add("--model", metavar="FILE", help="use a saved model instead of fitting")
    group.add_argument(
        "--save-rows", action="store_true", help="put both samples in the saved model"
    )


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="CSV, .tsv or .parquet (default: standard output)"
    )


def add_level(parser: ArgumentParser) -> None:
    parser.add_argument("--level", type=level, default=0.95, help="of intervals (default: 0.95)")


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on this Dask cluster, or start one with 'local'"
    )


def given_fit_options(args: Namespace) -> dict[str, Any]:
    """Only those on the command line, so that the library's defaults stay the only ones."""
    given = {name: getattr(args, name) for name in (*FIT_OPTIONS, "counts") if hasattr(args, name)}
    return given | ({"start": None} if given.get("start") == "none" else {})


def has_bandwidth(args: Namespace) -> bool:
    return getattr(args, "bandwidth", "auto") != "auto"


def fit_options(args: Namespace) -> dict[str, Any]:
    return given_fit_options(args) | {"workers": args.workers, "progress": shows_progress(args)}
