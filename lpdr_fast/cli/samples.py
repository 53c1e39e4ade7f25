"""From the command line's files to the two samples."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .groups import check_layout, describe, split_labels
from .messages import counted, listing, note
from .tables.cells import Cells, read_column, read_labels, refuse_bad
from .tables.reading import SKIP_HINT, Source, name_key, read_source

SIDES = "numerator", "denominator"
_ROW_LABELS = {"", "unnamed: 0", "__index_level_0__"}  # as R and pandas name them
Kinds = Mapping[Any, str | None]  # for each column's name: a kind that `read_column` takes


@dataclass(frozen=True)
class Rows:
    """Some rows of a file: `kept` marks them, and `columns` holds their values."""

    source: Source
    kept: np.ndarray
    columns: dict[Any, np.ndarray]
    weights: np.ndarray | None = None


def read_samples(args: Namespace, *, coordinates: bool = False) -> tuple[Rows, Rows]:
    """The numerator and the denominator. With `coordinates`, each has two numeric columns."""
    check_layout(args)
    sources = _share_names([read_source(path, args) for path in args.files])
    if args.group is None:
        masks, titles = [np.ones(source.rows, dtype=bool) for source in sources], args.files
        used = masks
    else:
        masks, titles = split_groups(sources[0], args)
        used = [masks[0] | masks[1]]
    names = choose_columns(sources, args)
    if args.columns is None:
        _check_unnamed(sources, args)
    if coordinates and len(names) != 2:
        raise ValueError(f"a map needs two columns, not {listing(names)}; give --columns X,Y")
    kinds = column_kinds(names, args, "number" if coordinates else None)
    files = read_rows(sources, used, kinds, args)
    samples = []
    for side, file, mask in zip(SIDES, (files[0], files[-1]), masks, strict=True):
        samples.append(take_rows(file, mask, getattr(args, f"{side}_weights"), args))
    for file, mask in zip(files, used, strict=True):
        report_dropped(file.source, mask, [s for s in samples if s.source is file.source])
    for side, title, sample in zip(SIDES, titles, samples, strict=True):
        note(args, f"{side}: {title} ({counted(np.count_nonzero(sample.kept), 'row')})")
    note_columns({name: v.dtype == object for name, v in samples[0].columns.items()}, args)
    return samples[0], samples[1]


def note_columns(is_categorical: Mapping[Any, bool], args: Namespace) -> None:
    marks = [f"{name} (categories)" if flag else name for name, flag in is_categorical.items()]
    note(args, f"columns: {', '.join(marks)}")


def read_points(source: Source, kinds: Kinds, args: Namespace, used: Any = None) -> Rows:
    """Known columns from one file. One with no names must have just those columns, in order."""
    if not source.has_names and len(source.names) == len(kinds):
        source = replace(source, names=tuple(map(str, kinds)))
    used = np.ones(source.rows, dtype=bool) if used is None else used
    [file] = read_rows([source], [used], kinds, args)
    rows = take_rows(file, used, None, args)
    report_dropped(source, used, [rows])
    return rows


def split_groups(source: Source, args: Namespace) -> tuple[list[np.ndarray], list[str]]:
    """The rows of each sample, and what to call them."""
    i = source.find(args.group)
    labels, codes = read_labels(source, i)
    above, below, missing = split_labels(labels, args)
    if not args.drop_missing:
        refuse_bad(Cells(source, i, missing[codes]), missing[codes], "a group")
    elif count := np.count_nonzero(missing[codes]):
        warnings.warn(f"dropped {counted(count, 'row')} with no group", stacklevel=1)
    return [above[codes], below[codes]], [describe(labels[side], args) for side in (above, below)]


def choose_columns(sources: Sequence[Source], args: Namespace) -> list[str]:
    """Those asked for, or else all that have a name and no other role."""
    roles = args.group, args.numerator_weights, args.denominator_weights
    taken = {name_key(name) for name in roles if name is not None}
    if args.columns is not None:
        if len({sources[0].find(name) for name in args.columns}) < len(args.columns):
            raise ValueError(f"--columns names a column twice: {listing(args.columns)}")
        if args.group is not None and name_key(args.group) in map(name_key, args.columns):
            raise ValueError(f"--columns includes {args.group!r}, which is the --group column")
        return args.columns
    taken |= _ROW_LABELS
    free = [[n.strip() for n in s.names if name_key(n) not in taken] for s in sources]
    shared = set.intersection(*({name_key(name) for name in names} for names in free))
    for path, names in zip(args.files, free, strict=True):
        if lone := [name for name in names if name_key(name) not in shared]:
            common = ",".join(name for name in names if name_key(name) in shared)
            advice = f"To use those in both files, give --columns {common}" if common else SKIP_HINT
            raise ValueError(f"only {path} has the columns {listing(lone)}. {advice}")
    if not shared:
        raise ValueError(f"{args.files[0]} has no columns to compare")
    return free[0]


def column_kinds(names: Sequence[str], args: Namespace, kind: str | None = None) -> Kinds:
    keys = {name_key(name) for name in names}
    if strangers := [name for name in args.categorical if name_key(name) not in keys]:
        raise ValueError(
            f"--categorical names {listing(strangers)}, but the columns in use are {listing(names)}"
        )
    declared = {name_key(name) for name in args.categorical}
    return {name: "category" if name_key(name) in declared else kind for name in names}


def read_rows(
    sources: Sequence[Source], used: Sequence[np.ndarray], kinds: Kinds, args: Namespace
) -> list[Rows]:
    """For each file, whole columns, and as `kept` the rows in use that have no bad cell."""
    files = [Rows(source, mask.copy(), {}) for source, mask in zip(sources, used, strict=True)]
    for name, kind in kinds.items():
        parts = [Cells(s, s.find(name), mask) for s, mask in zip(sources, used, strict=True)]
        for file, cells, (values, bad) in zip(files, parts, read_column(parts, kind), strict=True):
            if not args.drop_missing:
                refuse_bad(cells, bad, "a category" if values.dtype == object else "a number")
            file.kept[bad] = False
            file.columns[name] = values
    return files


def report_dropped(source: Source, used: np.ndarray, samples: Sequence[Rows]) -> None:
    total = np.count_nonzero(used)
    if dropped := total - sum(np.count_nonzero(sample.kept) for sample in samples):
        warnings.warn(
            f"dropped {counted(dropped, 'row')} of {total:,} in {source.path}, for missing or "
            "non-numeric cells",
            stacklevel=1,
        )


def take_rows(file: Rows, mask: np.ndarray, weight_column: str | None, args: Namespace) -> Rows:
    kept, weights = file.kept & mask, None
    if weight_column is not None:
        [found] = read_rows([file.source], [mask], {weight_column: "number"}, args)
        kept, weights = kept & found.kept, found.columns[weight_column]
        if (negative := kept & (weights < 0)).any():
            cells = Cells(file.source, file.source.find(weight_column), kept)
            raise ValueError(f"{cells.locate(negative)}, but row weights must be at least 0")
        weights = weights[kept]
    return Rows(file.source, kept, {n: v[kept] for n, v in file.columns.items()}, weights)


def _share_names(sources: list[Source]) -> list[Source]:
    """A file without names takes those of the other, if it is as wide."""
    named = next((source.names for source in sources if source.has_names), ())
    return [
        replace(source, names=named)
        if not source.has_names and len(source.names) == len(named)
        else source
        for source in sources
    ]


def _check_unnamed(sources: Sequence[Source], args: Namespace) -> None:
    """Only the first column, of row labels, may have values and no name."""
    for source in sources:
        for i, name in enumerate(source.names):
            if i and not name.strip() and source.fetch(f"coalesce(trim(c{i}), '') != ''").any():
                raise ValueError(
                    f"column {i + 1} of {source.path} has values but no name; name it, or choose "
                    f"others with --columns. {SKIP_HINT}"
                )
