"""`weights` and `divergence` on a cluster. Only the workers read rows, a part at a time."""

import glob
import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from ..dask import DaskDensityRatio, fit
from ..dask.graphs import literal as shared
from ..dask.graphs import task
from ..files import replacing
from ..inference.divergence import Divergence, divergence_of
from .arguments import fit_options
from .cluster import cluster_client
from .commands.weights import column_name, report_balance, write_weights
from .groups import check_layout, describe, split_labels
from .messages import counted, note
from .samples import SIDES, Kinds, choose_columns, column_kinds, note_columns
from .tables.cells import read_labels
from .tables.database import connect, literal
from .tables.parts import Part, Selection, find_parts
from .tables.reading import PARQUET, Source
from .tables.writing import check_outputs, suffix

_ROW_WEIGHT = ""  # as a column's name, since none in use can be blank


class Side(NamedTuple):
    parts: list[Part]
    selection: Selection


def stream_divergence(args: Namespace) -> Divergence:
    files = _find_files(args)
    with cluster_client(args):
        return divergence_of(_fit(_plan(files, args), args)._fitted, args.kind)


def stream_weights(args: Namespace) -> None:
    files, as_folder = _find_files(args), _check_output(args)
    with files[-1][0].opened() as first:
        name = column_name(first.names, args)
    with replacing(args.output) as draft, cluster_client(args):
        x, y = _plan(files, args)
        model = _fit((x, y), args)
        report_balance(model, args)
        weights = model.weights(normalize=args.normalize, cap=args.cap)
        folder = draft if as_folder else draft.with_name(f"{draft.name}.parts")
        folder.mkdir()
        paths = [str(folder / f"part.{i:06d}.parquet") for i in range(len(y.parts))]
        selections = shared((x.selection, y.selection))
        jobs = zip(y.parts, weights.to_delayed(optimize_graph=False), paths, strict=True)
        dask.compute([task(_write_part, selections, name, *job) for job in jobs])
        if not as_folder:
            with connect() as db:
                parts = db.read_parquet(
                    [glob.escape(path) for path in paths],
                    hive_partitioning=False,
                    union_by_name=True,
                )
                parts.create_view("parts")
                db.execute(f"COPY parts TO {literal(draft)} (FORMAT parquet)")


def _find_files(args: Namespace) -> list[list[Part]]:
    if args.model or args.save_model:
        raise ValueError("a saved model holds both samples whole, so --scheduler cannot use one")
    check_layout(args)
    with connect() as db:
        return [find_parts(db, path) for path in args.files]


def _check_output(args: Namespace) -> bool:
    """Whether the output is a folder of parts, rather than one file."""
    if args.output in (None, "-") or suffix(args.output) not in ("", *PARQUET):
        raise ValueError("with --scheduler, give --output FILE.parquet or --output FOLDER")
    target, as_folder = Path(args.output), not suffix(args.output)
    if as_folder and target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise ValueError(f"will not replace {target}; name a new or empty folder")
    check_outputs(args.files[:-1], tables=[] if as_folder else [args.output], pictures=[args.plot])
    return as_folder


def _each(function: Callable[..., Any], parts: Sequence[Part], *arguments: Any) -> list[Any]:
    """The function's result for each part, or the error of the earliest that has one."""
    job = shared((function, arguments))
    [results] = dask.compute([task(_attempt, job, part) for part in parts])
    for result in results:
        if isinstance(result, ValueError):
            raise result
    return results


def _attempt(job: tuple[Callable[..., Any], tuple[Any, ...]], part: Part) -> Any:
    try:
        with part.opened() as source:
            return job[0](source, *job[1])
    except ValueError as error:
        return ValueError(str(error))


def _plan(files: list[list[Part]], args: Namespace) -> tuple[Side, Side]:
    """Settle what depends on all the rows, and check every cell before the fit."""
    kinds, titles = _kinds(files, args), args.files
    groups: list[tuple[str, ...] | None] = [None, None]
    if args.group is not None:
        found = _each(_group_labels, files[0], args.group)
        labels = np.array(sorted(set().union(*found)), dtype=object)
        above, below, missing = split_labels(labels, args)
        groups = [tuple(labels[above]), tuple(labels[below])]
        titles = [describe(labels[side], args) for side in (above, below)]
        if missing.any():
            _drop_ungrouped(files[0], Selection({}, None, tuple(labels[missing]), args))
    sides = []
    for side, parts, title, group in zip(SIDES, (files[0], files[-1]), titles, groups, strict=True):
        selection = Selection(kinds, getattr(args, f"{side}_weights"), group, args)
        total, kept = np.sum(_each(_count, parts, selection), axis=0)
        if kept < total:
            warnings.warn(
                f"dropped {counted(total - kept, 'row')} of {total:,} in the {side}, for missing "
                "or non-numeric cells",
                stacklevel=1,
            )
        note(args, f"{side}: {title} ({counted(kept, 'row')})")
        sides.append(Side(parts, selection))
    note_columns({name: kind != "number" for name, kind in kinds.items()}, args)
    return sides[0], sides[1]


def _kinds(files: list[list[Part]], args: Namespace) -> Kinds:
    headers = []
    for parts in files:
        with parts[0].opened() as source:
            headers.append(source)
    kinds = dict(column_kinds(choose_columns(headers, args), args, "number"))
    for name in [name for name, kind in kinds.items() if kind == "number"]:
        is_text = all(header.types[header.find(name)] == "VARCHAR" for header in headers)
        if is_text and not any(any(_each(_has_number, parts, name)) for parts in files):
            kinds[name] = "text"
    return kinds


def _drop_ungrouped(parts: list[Part], ungrouped: Selection) -> None:
    if not ungrouped.args.drop_missing:
        _each(lambda source: ungrouped.refuse(source, "a group"), parts)
    count = sum(total for total, _ in _each(_count, parts, ungrouped))
    warnings.warn(f"dropped {counted(count, 'row')} with no group", stacklevel=1)


def _group_labels(source: Source, group: str) -> set[str]:
    return set(read_labels(source, source.find(group))[0])


def _has_number(source: Source, name: str) -> bool:
    number = source.as_number(source.find(name))
    return bool(source.fetch(f"coalesce(isfinite({number}), false)").any())


def _count(source: Source, selection: Selection) -> tuple[int, int]:
    return int(selection.mask(source).sum()), int(selection.rows(source).kept.sum())


def _frame(part: Part, selection: Selection) -> pd.DataFrame:
    with part.opened() as source:
        rows = selection.rows(source)
    weights = {} if rows.weights is None else {_ROW_WEIGHT: rows.weights}
    return pd.DataFrame(rows.columns | weights, copy=False)


def _fit(sides: tuple[Side, Side], args: Namespace) -> DaskDensityRatio:
    samples, weights = [], {}
    for side, (parts, selection) in zip(SIDES, sides, strict=True):
        meta = {n: float if kind == "number" else object for n, kind in selection.kinds.items()}
        meta |= {} if selection.weight_column is None else {_ROW_WEIGHT: float}
        frame = dd.from_map(_frame, parts, args=[selection], meta=meta, enforce_metadata=False)
        if selection.weight_column is not None:
            weights[f"{side}_weights"], frame = frame[_ROW_WEIGHT], frame[list(selection.kinds)]
        samples.append(frame)
    return fit(samples[0], samples[1], **weights, **fit_options(args))


def _write_part(
    selections: tuple[Selection, Selection], name: str, part: Part, values: pd.Series, path: str
) -> None:
    numerator, denominator = selections
    with part.opened() as source:
        rows, weights = denominator.rows(source), np.full(source.rows, np.nan)
        weights[rows.kept] = values
        if numerator.labels is not None:
            weights[numerator.rows(source).kept] = 1
        write_weights(rows, weights, name, path)
