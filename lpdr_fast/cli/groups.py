"""Finds which rows of which file are in each sample."""

import re
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from ..data.labels import label_key
from ..data.spellings import MISSING
from ..phrases import counted, quoted
from .tables.casts import NUMBER
from .tables.cells import cells_of
from .tables.libraries import pa, pc
from .tables.source import FileTable, name_key

T = TypeVar("T")


class File(Protocol):
    """An input, whose rows are in memory or in parts that Dask's workers read."""

    @property
    def header(self) -> FileTable:
        """A table with the file's path and its columns' names and types. It may have no rows."""

    def each(self, function: Callable[[FileTable], T]) -> list[T]:
        """Returns the function's result for each part, in order."""


class RowFilter(NamedTuple):
    """Picks the rows that have one of `labels` in `column`, or every row if there is no column."""

    column: str | None = None
    labels: tuple[str, ...] = ()

    def mask(self, source: FileTable) -> np.ndarray:
        if self.column is None:
            return np.ones(source.rows, dtype=bool)
        texts, codes = cells_of(source, self.column).labels
        return np.asarray(pc.is_in(texts, pa.array(self.labels, texts.type)))[codes]

    def apply(self, function: Callable[[FileTable, np.ndarray], T], source: FileTable) -> T:
        return function(source, self.mask(source))


class FileSample(NamedTuple):
    """One sample, as a file and a filter on its rows."""

    file: File
    group: RowFilter = RowFilter()

    @property
    def title(self) -> str:
        if self.group.column is None:
            return self.file.header.path
        return f"{self.group.column} = {quoted(self.group.labels, 5)}"

    def each(self, function: Callable[[FileTable, np.ndarray], T]) -> list[T]:
        """Returns the function's result for each part and the mask of the sample's rows in it."""
        return self.file.each(partial(self.group.apply, function))


def check_files(args: Namespace) -> None:
    """Raises ValueError unless there are two files, or one with --group and --numerator."""
    if args.group is None and (args.numerator is not None or args.denominator is not None):
        raise ValueError("--numerator and --denominator name values of a column; give --group too")
    if args.group is not None and args.numerator is None:
        raise ValueError("--group needs --numerator VALUE, to say which group is the numerator")
    if len(args.files) != (2 if args.group is None else 1):
        raise ValueError(
            "give two files, the numerator's first, or one file with --group COLUMN "
            f"--numerator VALUE; got {quoted(args.files) or 'no file'}"
        )


def _key(label: str) -> Decimal | str:
    """Returns a key under which 1, 1.0 and TRUE are one group, as are "Case" and "case"."""
    key = name_key(label_key(label))
    return Decimal(key) if re.fullmatch(NUMBER, key) else key


def split_samples(files: Sequence[File], args: Namespace) -> tuple[FileSample, FileSample]:
    """Returns the numerator and the denominator, and warns of any rows that have no group."""
    if args.group is None:
        return FileSample(files[0]), FileSample(files[1])
    counts: Counter[str] = Counter()
    for part in files[0].each(partial(_count_labels, args.group)):
        counts.update(part)
    present = [label for label in sorted(counts) if label.casefold() not in MISSING]
    listed = quoted(present) or "only gaps"

    def matching(value: str) -> list[str]:
        key = _key(value)
        labels = [label for label in sorted(counts) if _key(label) == key]
        if not labels:
            raise ValueError(f"column {args.group!r} has no value {value!r}; it has {listed}")
        return labels

    numerator = matching(args.numerator)
    denominator = present if args.denominator is None else matching(args.denominator)
    denominator = [label for label in denominator if label not in numerator]
    if not denominator:
        raise ValueError(
            f"no rows are left for the denominator; column {args.group!r} has {listed}"
        )
    if args.denominator is None and len(set(map(_key, denominator))) > 1:
        warnings.warn(
            f"the denominator pools the groups {quoted(denominator)}; --denominator picks one",
            stacklevel=1,
        )
    missing = counts.keys() - {*present, *numerator, *denominator}
    if ungrouped := sum(counts[label] for label in missing):
        warnings.warn(f"left out {counted(ungrouped, 'row')} with no group", stacklevel=1)
    return (
        FileSample(files[0], RowFilter(args.group, tuple(numerator))),
        FileSample(files[0], RowFilter(args.group, tuple(denominator))),
    )


def _count_labels(column: str, source: FileTable) -> dict[str, int]:
    texts, codes = cells_of(source, column).labels
    return dict(zip(texts.to_pylist(), np.bincount(codes).tolist(), strict=True))
