"""`--by COLUMN`: a fit for each value of a column, in `estimate`, `weights` and `divergence`."""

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
from .arguments import fit_options
from .kinds import periods_of
from .messages import note, say
from .plan import SIDES, Rows
from .samples import read_samples, row_options
from .tables.cells import Reading, cells_of
from .tables.source import name_key
from .tables.writing import free_name

_FOR_ONE_FIT = "model", "save_model", "save_rows", "plot", "scheduler"
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")  # unlike 007 or 1.10
_MOST_NAMED = 10  # groups that failed, each in a warning of its own


def add_by(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        dest="fit_by",
        metavar="COLUMN",
        help="fit each value of this column by itself; a file that lacks the column is shared",
    )


def check_by(args: Namespace) -> None:
    """Refuse the options that cannot go with --by, before anything is read."""
    if args.fit_by is None:
        return
    for name in _FOR_ONE_FIT:
        if getattr(args, name, None):
            option = name.replace("_", "-")
            raise ValueError(f"--{option} is for a single fit, so it cannot be used with --by")
    for option, names in ("--columns", args.columns or []), ("--group", [args.group]):
        if any(name and name_key(name) == name_key(args.fit_by) for name in names):
            raise ValueError(f"{option} and --by both name the column {args.fit_by!r}")


class Grouped(NamedTuple):
    """Both samples, with the group of each row. A sample that all groups share has None."""

    column: str
    samples: tuple[Rows, Rows]
    keys: list[Coded | None]
    labels: list[Any]
    codes: list[np.ndarray]  # each row's place among the labels; empty for a shared sample

    def with_labels(self, table: dict[Any, Any], each: int = 1) -> dict[Any, Any]:
        """A table that has so many rows for each group in turn, led by their labels."""
        labels = Coded(np.arange(len(self.labels)).repeat(each), self.labels)
        return {self.column: labels} | {
            free_name(name, [self.column]): values for name, values in table.items()
        }

    def in_file_order(self, weights: Any) -> np.ndarray:
        """From each group's weights, those of the denominator's rows."""
        found = np.empty(len(self.codes[1]))
        found[self.codes[1].argsort(kind="stable")] = np.concatenate(weights)
        return found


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


def _labels_of(rows: Rows, column: str) -> Coded:
    """Plainly written numbers become numbers, so that group 9 comes before group 10."""
    found = cells_of(rows.source, column).values(Reading(CATEGORY))[0][rows.kept].pruned()
    texts = list(map(str, found.values))
    if all(map(_PLAIN_NUMBER.fullmatch, texts)):
        return replace(found, values=[float(own) if "." in own else int(own) for own in texts])
    return found


def fit_groups(groups: Grouped, args: Namespace) -> Fits:
    """A group that cannot be fitted is named in a warning, and the others go on."""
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
    """The labels that only one sample has, after a warning; or an error, if all are such."""
    if any(key is None for key in groups.keys):
        return set()
    x, y = groups.codes
    lone = [[groups.labels[i] for i in own] for own in (np.setdiff1d(x, y), np.setdiff1d(y, x))]
    sentence = ", and ".join(
        f"only the {side} has {groups.column} = {quoted(own)}"
        for side, own in zip(SIDES, lone, strict=True)
        if own
    )
    if sum(map(len, lone)) == len(groups.labels):
        raise ValueError(f"no group is in both samples: {sentence}")
    if sentence:
        say("warning", f"{sentence}, so there is no result for those")
    return {*lone[0], *lone[1]}
