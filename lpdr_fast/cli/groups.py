"""Which rows of which file are in each sample."""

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
from .tables.source import Source, name_key

T = TypeVar("T")


class File(Protocol):
    """Rows in memory, or in parts that a cluster's workers read."""

    @property
    def header(self) -> Source:
        """The file's path, and its columns' names and types."""

    def each(self, function: Callable[[Source], T]) -> list[T]:
        """The function's result for each part, in order."""


class Group(NamedTuple):
    """The rows with one of these labels in a column; with no column, every row."""

    column: str | None = None
    labels: tuple[str, ...] = ()

    def mask(self, source: Source) -> np.ndarray:
        if self.column is None:
            return np.ones(source.rows, dtype=bool)
        texts, codes = cells_of(source, self.column).labels
        return np.asarray(pc.is_in(texts, pa.array(self.labels, texts.type)))[codes]

    def apply(self, function: Callable[[Source, np.ndarray], T], source: Source) -> T:
        return function(source, self.mask(source))


class Sample(NamedTuple):
    file: File
    group: Group = Group()

    @property
    def title(self) -> str:
        if self.group.column is None:
            return self.file.header.path
        return f"{self.group.column} = {quoted(self.group.labels, 5)}"

    def each(self, function: Callable[[Source, np.ndarray], T]) -> list[T]:
        """The function's result for each part, given the mask of the sample's rows in it."""
        return self.file.each(partial(self.group.apply, function))


def check_layout(args: Namespace) -> None:
    """Two files, or one with --group and --numerator."""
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
    """So that 1, 1.0 and TRUE are one group, as are "Case" and "case"."""
    key = name_key(label_key(label))
    return Decimal(key) if re.fullmatch(NUMBER, key) else key


def split_samples(files: Sequence[File], args: Namespace) -> tuple[Sample, Sample]:
    """The numerator and the denominator."""
    if args.group is None:
        return Sample(files[0]), Sample(files[1])
    counts: Counter[str] = Counter()
    for part in files[0].each(partial(_count_labels, args.group)):
        counts.update(part)
    present = [label for label in sorted(counts) if label.casefold() not in MISSING]
    found = quoted(present) or "only gaps"

    def matching(value: str) -> list[str]:
        key = _key(value)
        if not (labels := [label for label in sorted(counts) if _key(label) == key]):
            raise ValueError(f"column {args.group!r} has no value {value!r}; it has {found}")
        return labels

    above = matching(args.numerator)
    below = present if args.denominator is None else matching(args.denominator)
    if not (below := [label for label in below if label not in above]):
        raise ValueError(f"no rows are left for the denominator; column {args.group!r} has {found}")
    if args.denominator is None and len(set(map(_key, below))) > 1:
        warnings.warn(
            f"the denominator pools the groups {quoted(below)}; --denominator picks one",
            stacklevel=1,
        )
    if ungrouped := sum(counts[label] for label in counts.keys() - {*present, *above, *below}):
        warnings.warn(f"left out {counted(ungrouped, 'row')} with no group", stacklevel=1)
    numerator, denominator = (Group(args.group, tuple(labels)) for labels in (above, below))
    return Sample(files[0], numerator), Sample(files[0], denominator)


def _count_labels(column: str, source: Source) -> dict[str, int]:
    texts, codes = cells_of(source, column).labels
    return dict(zip(texts.to_pylist(), np.bincount(codes).tolist(), strict=True))
