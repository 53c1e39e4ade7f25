"""Makes a fit for each value of `--by COLUMN`, in `estimate`, `weights` and `divergence`."""

import re
import warnings
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.kinds import CATEGORY
from ..data.pairs import group_codes
from ..data.tables import Coded
from ..fits import Fits
from ..many import fit_many
from ..phrases import counted, quoted
from .arguments import fit_options, given_flags
from .kinds import periods_of
from .messages import note, say
from .plan import SIDES, SampleRows
from .samples import read_samples, row_options
from .tables.cells import ColumnReading, cells_of
from .tables.source import name_key
from .tables.writing import free_name

_FOR_ONE_FIT = "model", "save_model", "save_rows", "plot", "scheduler"
# Labels such as 007 and 1.10 do not match, because as numbers they would be written differently.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")
_MOST_NAMED = 10  # This many failed groups get a warning each, and the rest share one.


def add_by(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        dest="fit_by",
        metavar="COLUMN",
        help="make a separate fit for each value of this column. If one file lacks the column, "
        "every fit uses all of that file",
    )


def check_by(args: Namespace) -> None:
    """Refuses the options that cannot go with --by, before anything is read."""
    if args.fit_by is None:
        return
    if flags := given_flags(args, _FOR_ONE_FIT):
        raise ValueError(f"{flags[0]} is for a single fit, so it cannot be used with --by")
    for option, names in ("--columns", args.columns or []), ("--group", [args.group]):
        if any(name and name_key(name) == name_key(args.fit_by) for name in names):
            raise ValueError(f"{option} and --by both name the column {args.fit_by!r}")


class Grouped(NamedTuple):
    """Both samples, and the group of each row."""

    column: str
    samples: tuple[SampleRows, SampleRows]
    keys: list[
        Coded | None
    ]  # This is each sample's column, or None if the groups share the sample.
    labels: list[Any]
    codes: list[np.ndarray]  # Each row has its index in `labels`. A shared sample has no codes.

    def with_labels(self, table: dict[Any, Any], each: int = 1) -> dict[Any, Any]:
        """Returns `table`, which has `each` rows for each group in turn, led by their labels."""
        labels = Coded(np.arange(len(self.labels)).repeat(each), self.labels)
        return {self.column: labels} | {
            free_name(name, [self.column]): values for name, values in table.items()
        }

    def in_file_order(self, weights: Any) -> np.ndarray:
        """Returns the weights of the denominator's rows, given an array for each group."""
        ordered = np.empty(len(self.codes[1]))
        ordered[self.codes[1].argsort(kind="stable")] = np.concatenate(weights)
        return ordered


def read_groups(args: Namespace) -> Grouped:
    samples, column = read_samples(args), args.fit_by
    keys = [_labels_of(rows, column) if rows.source.has(column) else None for rows in samples]
    if keys[0] is None and keys[1] is None:
        names = quoted(dict.fromkeys(name for rows in samples for name in rows.source.names), 30)
        raise ValueError(f"--by names {column!r}, but no file has that column; they have {names}")
    labels, codes = group_codes(keys)
    shared = [f", each against all the {SIDES[i]}" for i in (0, 1) if keys[i] is None]
    note(args, f"by {column}: {counted(len(labels), 'group')}{''.join(shared)}")
    return Grouped(column, samples, keys, labels, codes)


def _labels_of(rows: SampleRows, column: str) -> Coded:
    """Returns each row's label. Plain numbers become numbers, so that 9 is ordered before 10."""
    labels = cells_of(rows.source, column).values(ColumnReading(CATEGORY))[rows.kept].pruned()
    texts = list(map(str, labels.values))
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return replace(labels, values=[float(text) if "." in text else int(text) for text in texts])
    return labels


def fit_groups(groups: Grouped, args: Namespace) -> Fits:
    """Fits every group. One that cannot be fitted is named in a warning, and the others go on."""
    lone = _in_one_sample(groups)
    x, y = [
        rows.columns if key is None else rows.columns | {groups.column: key}
        for rows, key in zip(groups.samples, groups.keys, strict=True)
    ]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* pairs could not be fitted", RuntimeWarning)
        options = row_options(*groups.samples) | fit_options(args)
        periods = periods_of(groups.samples[1].readings)
        fits = fit_many(x, y, by=groups.column, periodic=periods, **options)
    failed = [label for label in fits.failures if label not in lone]
    for label in failed[:_MOST_NAMED]:
        say("warning", f"no result for {groups.column} = {label!r}: {fits.failures[label]}")
    if failed[_MOST_NAMED:]:
        say("warning", f"nor for {groups.column} = {quoted(failed[_MOST_NAMED:])}")
    return fits


def _in_one_sample(groups: Grouped) -> set[Any]:
    """Returns the labels that only one sample has, and warns of them. It is an error if all are."""
    if any(key is None for key in groups.keys):
        return set()
    x, y = groups.codes
    lone = [[groups.labels[i] for i in np.setdiff1d(*pair)] for pair in ((x, y), (y, x))]
    sentence = ", and ".join(
        f"only the {side} has {groups.column} = {quoted(labels)}"
        for side, labels in zip(SIDES, lone, strict=True)
        if labels
    )
    if sum(map(len, lone)) == len(groups.labels):
        raise ValueError(f"no group is in both samples: {sentence}")
    if sentence:
        say("warning", f"{sentence}, so there is no result for those")
    return {*lone[0], *lone[1]}
