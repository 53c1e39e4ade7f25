"""Runs `weights` and `divergence` on Dask, where only the workers read rows, a part at a time."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from ..dask import DaskDensityRatio, fit
from ..dask.graphs import literal, task
from ..data.tables import Coded
from ..files import new_folder
from .arguments import fit_options
from .groups import check_files
from .kinds import periods_of
from .models import check_saving
from .plan import SIDES, Selection, other_columns, plan_samples
from .scheduler import dask_client
from .tables.endings import PARQUET, suffix
from .tables.outputs import check_outputs
from .tables.parquet import ParquetPart, find_parts
from .tables.reading import is_parquet
from .tables.source import FileTable, name_key
from .tables.writing import joining
from .weighted import new_names, reported_weights, write_weights


@dataclass(frozen=True)
class _PartedFile:
    """A Parquet input whose parts are read by Dask's workers."""

    header: FileTable
    parts: list[ParquetPart]
    wanted: frozenset[str] | None  # The fit needs only these columns. None stands for all.

    def each(self, function: Callable[[FileTable], Any]) -> list[Any]:
        """Returns the function's result for each part, or raises the earliest part's error."""
        job = literal((function, self.wanted))
        [results] = dask.compute([task(_attempt, job, literal(part)) for part in self.parts])
        for result in results:
            if isinstance(result, ValueError):
                raise result
        return results


@contextmanager
def model_on_dask(args: Namespace) -> Iterator[DaskDensityRatio]:
    """Yields the fitted model, which can be used while the context keeps the scheduler open."""
    files = _find_files(args)
    with dask_client(args):
        yield _fit(files, plan_samples(files, args), args)


def stream_weights(args: Namespace) -> None:
    """Fits the ratio, and has the workers write each part of the denominator with its weights."""
    files = _find_files(args)
    is_folder = _check_output(args)
    names = new_names(files[-1].header.names, args)
    parts = files[-1].parts
    output = new_folder(args.output) if is_folder else joining(args.output)
    with output as folder, dask_client(args):
        selections = plan_samples(files, args)
        model = _fit(files, selections, args)
        weights = reported_weights(model, args)
        paths = [str(folder / f"part.{i:06d}.parquet") for i in range(len(parts))]
        job = literal((*selections, names))
        pieces = zip(
            map(literal, parts), weights.to_delayed(optimize_graph=False), paths, strict=True
        )
        dask.compute([task(_write_part, job, *piece) for piece in pieces])


def _find_files(args: Namespace) -> list[_PartedFile]:
    """Returns the inputs, of which only the footers have been read."""
    if args.model or args.save_rows:
        raise ValueError("--scheduler cannot use a saved model, or write one that holds rows")
    check_saving(args)
    check_files(args)
    wanted = args.columns and frozenset(map(name_key, [*args.columns, *other_columns(args)]))
    files = []
    for path in args.files:
        if path == "-" or not is_parquet(path):
            raise ValueError(f"--scheduler reads Parquet files or folders of them, not {path}")
        parts = [replace(part, file=part.file.absolute()) for part in find_parts(path)]
        schema = parts[0].schema
        header = FileTable(path, pa.Table.from_batches([], schema), tuple(schema.names))
        files.append(_PartedFile(header, parts, wanted))
    if args.group is not None:
        files[0].header.find(args.group)  # A part's error would list only the wanted columns.
    return files


def _check_output(args: Namespace) -> bool:
    """Refuses a bad --output, and returns whether it is a folder of parts rather than one file."""
    if args.output in (None, "-") or suffix(args.output) not in ("", *PARQUET):
        raise ValueError("with --scheduler, give --output FILE.parquet or --output FOLDER")
    target, is_folder = Path(args.output), not suffix(args.output)
    if is_folder and target.exists() and not (target.is_dir() and not any(target.iterdir())):
        raise ValueError(f"will not replace {target}; name a new or empty folder")
    if any(Path(path).resolve() in target.resolve().parents for path in args.files):
        raise ValueError(f"will not write {target}: it would become part of an input's folder")
    check_outputs(args.files[:-1], tables=[] if is_folder else [args.output], pictures=[args.plot])
    check_outputs([*args.files, args.output], models=[args.save_model])
    return is_folder


def _attempt(
    job: tuple[Callable[[FileTable], Any], frozenset[str] | None], part: ParquetPart
) -> Any:
    """Runs a job on one part. Bad input is returned, so that the earliest can be reported."""
    function, wanted = job
    try:
        return function(part.read(wanted))
    except ValueError as error:
        return ValueError(str(error))


def _role_key(role: str) -> str:
    return f" {role}"  # No column in use has a padded name, so this cannot clash with one.


def _frame(source: FileTable, selection: Selection) -> pd.DataFrame:
    """Returns the selected rows of one part as a data frame, with a column for each role."""
    rows = selection.rows(source)
    columns = rows.columns | {_role_key(role): values for role, values in rows.roles.items()}
    for name, column in columns.items():
        if isinstance(column, Coded):
            levels = pd.Index(column.values, dtype=str)
            columns[name] = pd.Categorical.from_codes(column.codes, levels)
    return pd.DataFrame(columns, copy=False)


def _read_frame(
    part: ParquetPart, wanted: frozenset[str] | None, selection: Selection
) -> pd.DataFrame:
    return _frame(part.read(wanted), selection)


def _fit(
    files: Sequence[_PartedFile], selections: Sequence[Selection], args: Namespace
) -> DaskDensityRatio:
    samples = []
    roles: dict[str, Any] = {}
    for side, file, selection in zip(SIDES, (files[0], files[-1]), selections, strict=True):
        frame = dd.from_map(
            _read_frame,
            file.parts,
            args=[file.wanted, selection],
            meta=dd.utils.clear_known_categories(_frame(file.header, selection)),
            enforce_metadata=False,
        )
        roles |= {f"{side}_{role}": frame[_role_key(role)] for role in selection.roles}
        samples.append(frame[list(selection.readings)] if selection.roles else frame)
    periods = periods_of(selections[1].readings)
    model = fit(samples[0], samples[1], periodic=periods, **roles, **fit_options(args))
    if args.save_model:
        model.save(args.save_model)
    return model


def _write_part(
    job: tuple[Selection, Selection, list[str]], part: ParquetPart, weights: pd.Series, path: str
) -> None:
    numerator, denominator, names = job
    source = part.read()
    numerator_rows = None if numerator.group.column is None else numerator.rows(source)
    write_weights(denominator.rows(source), weights.to_numpy(), numerator_rows, names, path)
