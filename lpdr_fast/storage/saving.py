"""Saves a model to a file, and loads it from a file of any format version."""

import os

import numpy as np

from ..inference.fitted import Fitted
from . import version1, version2
from .archive import NewerFormatError, read_record, write_record
from .models import Saved, describe, needs_rows, restore


def check_savable(fitted: Fitted, rows: bool) -> None:
    if not isinstance(rows, bool | np.bool_):
        raise ValueError(f"rows must be True or False, got {rows!r}")
    if callable(fitted.options.start):
        raise ValueError(
            "a model whose start is a callable cannot be saved, since the file holds no code; "
            "pickle it instead, or fit it with a built-in start"
        )
    if needs_rows(fitted) and not rows:
        raise ValueError(
            'an exact fit (a given bandwidth, method="exact", or a model from version 0.1.0) is '
            "made of its rows, so the file would hold both samples. Pass rows=True to allow that"
        )


def write_model(saved: Saved, path: str | os.PathLike[str]) -> None:
    record = describe(saved)
    with np.errstate(all="ignore"):
        restore(record, 1)  # No file is written that could not be loaded.
    write_record(record, path)


def read_model(path: str | os.PathLike[str], workers: int) -> Saved:
    with open(path, "rb") as file, np.errstate(all="ignore"):
        try:
            record = read_record(file)
            if record["version"] == 1:
                record = describe(version1.migrated(record))
            elif record["version"] == 2:
                record = version2.migrated(record)
            return restore(record, workers)
        except NewerFormatError as error:
            raise ValueError(f"{path} {error}") from None
        except MemoryError:
            raise
        except Exception as error:
            # Damage raises a dozen kinds of error in zipfile, NumPy and json.
            raise ValueError(
                f"{path} is not an lpdr_fast model, or is truncated or damaged ({error})"
            ) from error
