"""Declares the options that several subcommands share, and reads their values."""

import codecs
import csv
import math
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterable
from functools import partial
from typing import Any

from ..engine.fitting.local import KERNELS
from .messages import shows_progress
from .tables.endings import suffix
from .tables.text import TextOptions

FIT_OPTIONS = "degree", "bandwidth", "kernel", "trim", "start", "method"


def names(text: str) -> list[str]:
    """Returns the items of a comma-separated list. An item with a comma is quoted, as in CSV."""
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


def whole_number(text: str) -> int:
    value = number(text)
    if not (0 <= value < math.inf and value.is_integer()):
        raise ArgumentTypeError(f"expected a whole number, at least 0, not {text!r}")
    # A float would round a long seed, but it lets 1e6 be written for a million.
    return int(text) if text.isdigit() else int(value)


def whole_numbers(text: str) -> list[int]:
    return [whole_number(part) for part in names(text)]


def positive(text: str) -> float:
    if not (value := number(text)) > 0:
        raise ArgumentTypeError(f"expected a positive number, not {text!r}")
    return value


def level(text: str) -> float:
    if not 0 < (value := number(text)) < 1:
        raise ArgumentTypeError(f"expected a number between 0 and 1, such as 0.95, not {text!r}")
    return value


def _degree(text: str) -> int | str:
    return text if text == "auto" else whole_number(text)


def _bandwidth(text: str) -> float | list[float] | str:
    if text == "auto":
        return text
    values = [positive(part) for part in names(text)]
    return values if len(values) > 1 else values[0]


def _periods(text: str) -> dict[str, float | None]:
    """Returns the period of each column in a text such as "wind=360,clock=none"."""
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
        "a".encode(text)  # Unlike `codecs.lookup`, this refuses codecs such as base64.
    except (LookupError, UnicodeError):
        raise ArgumentTypeError(f"expected an encoding such as cp1252, not {text!r}") from None
    return codecs.lookup(text).name


def add_samples(
    parser: ArgumentParser, *, coordinates: bool = False, column_sets: bool = False
) -> None:
    """Adds the options that say where the two samples are, and how to read them.

    With `coordinates`, as on a map, there are no options for categories, periods or clusters. With
    `column_sets`, --group may also name sets of columns, and its value is a list.
    """
    add = parser.add_argument_group("samples").add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="two files, the numerator's first, or one file that --group divides. A file is CSV, "
        "TSV, Parquet or .npy, and - is standard input",
    )
    group_help = "the column that says which sample each row of a single file is in"
    if column_sets:
        group_help += (
            ". Or give NAME=A,B or 'NAME=emb_*' to report several columns as one; this may be "
            "repeated"
        )
        add("--group", metavar="COLUMN", action="append", default=[], help=group_help)
    else:
        add("--group", metavar="COLUMN", help=group_help)
    add("--numerator", metavar="VALUE", help="the value of --group in the numerator's rows")
    add(
        "--denominator",
        metavar="VALUE",
        help="the value of --group in the denominator's rows (default: every other value)",
    )
    add("--columns", type=names, metavar="A,B", help="the columns to compare (default: all)")
    add(
        "--drop-missing",
        action="store_true",
        help="leave out rows that have a missing or unreadable value",
    )
    for side in "numerator", "denominator":
        add(f"--{side}-weights", metavar="COLUMN", help=f"the column of the {side}'s row weights")
    add(
        "--counts",
        action=BooleanOptionalAction,
        default=SUPPRESS,
        help="whether the row weights count independent rows, rather than being sampling weights "
        "(default: judged from their values)",
    )
    if not coordinates:
        add(
            "--clusters",
            metavar="COLUMN",
            help="a column that labels dependent rows, such as the visits of one person",
        )
        add(
            "--categorical",
            type=names,
            metavar="A,B",
            help="columns to read as categories, even if they hold numbers",
        )
        add(
            "--periodic",
            type=_periods,
            metavar="A=PERIOD,B=PERIOD",
            help="columns that wrap round, and their periods, as in wind=360. The period of a date "
            "or time is in days. A time of day wraps round unless you give it the period none",
        )
    parser.set_defaults(categorical=[], clusters=None, periodic={})
    _add_text_options(parser)


def _add_text_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("text files").add_argument
    add(
        "--delimiter",
        type=_delimiter,
        help="the character between cells, or the word tab or space (default: detected)",
    )
    add("--decimal-comma", action="store_true", help="read 1,5 as one and a half")
    add(
        "--skip",
        type=whole_number,
        default=0,
        metavar="LINES",
        help="skip this many title lines above the header",
    )
    add(
        "--no-header",
        action="store_true",
        help="read the first line as data, and name the columns x0, x1 and so on",
    )
    add(
        "--encoding",
        type=_encoding,
        default="utf-8",
        help="the text's encoding, such as cp1252 (default: utf-8)",
    )
    add(
        "--date-format",
        action="append",
        default=[],
        metavar="FORMAT",
        help="how dates or times are written, such as %%d/%%m/%%Y, %%d%%b%%Y or %%M:%%S. It "
        "applies to each column that it suits, and may be repeated",
    )


def add_fit(parser: ArgumentParser) -> None:
    """Adds the options of `lp.fit`. One that is not given is absent from the parsed arguments."""
    group = parser.add_argument_group("fit")
    add = partial(group.add_argument, default=SUPPRESS)
    add("--degree", type=_degree, help="the degree of the local polynomial (default: auto)")
    add(
        "--bandwidth",
        type=_bandwidth,
        metavar="H[,H]",
        help="the radius of the local fit's window, in the data's units: one number, or one for "
        "each column (default: auto)",
    )
    add(
        "--kernel",
        choices=list(KERNELS),
        help="how a row's weight falls towards the window's edge (default: epanechnikov)",
    )
    add(
        "--trim",
        type=number,
        help="lower the degree in any window whose moment matrix has an eigenvalue below this "
        "(default: 0)",
    )
    add(
        "--start",
        choices=["auto", "none", "linear", "quadratic"],
        help="the global model of log r that the local fit refines (default: auto)",
    )
    add(
        "--method",
        choices=["auto", "exact", "blended"],
        help="exact fits at every point; blended interpolates between fewer fits, which is faster "
        "for large samples (default: auto)",
    )
    add_workers(group)


def add_workers(options: Any) -> None:
    """Adds --workers to a parser, or to one of its groups of options."""
    options.add_argument(
        "--workers", type=int, default=-1, metavar="N", help="how many cores to use (default: all)"
    )


def add_models(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("saved models")
    add = group.add_mutually_exclusive_group().add_argument
    add("--save-model", metavar="FILE", help="save the fitted model to this file")
    add("--model", metavar="FILE", help="use this saved model instead of fitting one")
    group.add_argument(
        "--save-rows", action="store_true", help="store the rows of both samples in the saved model"
    )


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the table to this .csv, .tsv or .parquet file (default: standard output)",
    )


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON instead of a table")


def add_plot(parser: ArgumentParser, subject: str) -> None:
    parser.add_argument(
        "--plot", metavar="FILE", help=f"also draw {subject} in this .png, .svg or .pdf file"
    )


def add_level(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--level",
        type=level,
        default=0.95,
        help="the confidence level of intervals (default: 0.95)",
    )


def add_scheduler(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on the Dask scheduler at this address, or give 'local' to start one here",
    )


def given_fit_options(args: Namespace) -> dict[str, Any]:
    """Returns the fit's options that the user gave. The library has the defaults of the others."""
    given = {name: getattr(args, name) for name in (*FIT_OPTIONS, "counts") if hasattr(args, name)}
    if given.get("start") == "none":
        given["start"] = None
    return given


def given_flags(args: Namespace, options: Iterable[str], *, with_fit: bool = False) -> list[str]:
    """Returns those of the `options` that the user gave, spelt as on the command line.

    With `with_fit`, any options of the fit that were given come first.
    """
    given = list(given_fit_options(args)) if with_fit else []
    given += [option for option in options if getattr(args, option, None)]
    return [f"--{option.replace('_', '-')}" for option in given]


def text_options(args: Namespace) -> TextOptions:
    return TextOptions(*(getattr(args, name) for name in TextOptions._fields))


def wants_json(args: Namespace) -> bool:
    return args.json or suffix(args.output) == ".json"


def has_bandwidth(args: Namespace) -> bool:
    return getattr(args, "bandwidth", "auto") != "auto"


def fit_options(args: Namespace) -> dict[str, Any]:
    """Returns the keywords for `lp.fit` that do not come from the samples."""
    return given_fit_options(args) | {"workers": args.workers, "progress": shows_progress(args)}
