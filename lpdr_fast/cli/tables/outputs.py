"""Refuses the names of outputs that cannot or should not be written, before any work is done."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from .endings import (
    COMPRESSIONS,
    DELIMITERS,
    FORMATS,
    PARQUET,
    PICTURES,
    inner_suffix,
    is_neutral,
    suffix,
)

STANDARD_OUTPUT = "-", "/dev/stdout"


def check_outputs(
    inputs: Iterable[str | None],
    *,
    tables: Sequence[str | None] = (),
    pictures: Sequence[str | None] = (),
    records: Sequence[str | None] = (),
    models: Sequence[str | None] = (),
    checkpoints: Sequence[str | None] = (),
    others: Sequence[str | None] = (),
) -> None:
    """Raises ValueError for an output that has the wrong ending, is unwritable, or is an input.

    `records` are JSON files, and the caller checks the endings of `others`. None stands for an
    option that was not given. The packages that will write the outputs are imported now, so that a
    missing one is also reported early.
    """
    for path in filter(None, pictures):
        if suffix(path) not in PICTURES:
            raise ValueError(f"cannot draw {path}: a picture ends in {', '.join(PICTURES)}")
        import_module("matplotlib")
    for path in filter(None, tables):
        _check_table_ending(path)
    for path in filter(None, records):
        if suffix(path) != ".json" and not is_neutral(suffix(path)):
            raise ValueError(f"cannot write {path}: with --json, the output ends in .json")
    for path in filter(None, models):
        _refuse_other_formats(path, ".npz", ".zip")
    for path in filter(None, checkpoints):
        _refuse_other_formats(path, ".jsonl", ".ndjson")
    if tables:
        import_module("pyarrow")
    taken = {Path(path).resolve() for path in filter(None, inputs)}
    for path in filter(None, [*tables, *pictures, *records, *models, *checkpoints, *others]):
        if Path(path).is_dir():
            raise ValueError(f"cannot write {path}: it is a folder")
        if not is_stream(path):
            _check_writable(path, taken)
            taken.add(Path(path).resolve())


def _check_table_ending(path: str) -> None:
    ending = inner_suffix(path)
    if not (suffix(path) in PARQUET or ending in DELIMITERS or is_neutral(ending)):
        raise ValueError(
            f"cannot write {path}: a table is .csv, .tsv or .txt (also as "
            f"{', '.join(COMPRESSIONS)}), or .parquet"
        )


def _refuse_other_formats(path: str, *endings: str) -> None:
    """Raises ValueError if `path` has the ending of a well-known format, other than `endings`."""
    if suffix(path) in FORMATS and suffix(path) not in endings:
        raise ValueError(
            f"cannot write {path}: that is the name of {FORMATS[suffix(path)]}, which this "
            f"file is not; end it in {endings[0]}"
        )


def _check_writable(path: str, taken: set[Path]) -> None:
    """Raises ValueError unless `path` can be written without changing a file or folder `taken`."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {path}: there is no folder {target.parent}")
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: permission is denied")
    if suffix(path) in PARQUET and not taken.isdisjoint(target.parents):
        raise ValueError(f"will not write {path}: it would become part of an input's folder")
    if target in taken or any(is_same_file(target, other) for other in taken):
        raise ValueError(f"will not write {path}: this command also reads or writes it")


def is_same_file(one: str | Path, other: str | Path) -> bool:
    return os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)


def is_stream(path: str) -> bool:
    """Returns whether `path` is a pipe or a device, which must be written to and not replaced."""
    return path in STANDARD_OUTPUT or (Path(path).exists() and not Path(path).is_file())
