"""Reads a file in any of the formats that the command takes."""

import sys
from pathlib import Path

import numpy as np

from .endings import COMPRESSIONS, DELIMITERS, FORMATS, inner_suffix, names_parquet, suffix
from .libraries import pa
from .parquet import read_parquet
from .source import FileTable
from .text import FORMAT_HINT, TextOptions, read_text


def is_parquet(path: str) -> bool:
    """Returns whether `path` is a Parquet file or a folder. It is an error if it is absent."""
    if not Path(path).exists():
        raise ValueError(f"there is no file {path}")
    return names_parquet(path) or Path(path).is_dir()


def read_source(path: str, options: TextOptions) -> FileTable:
    """Reads the whole of a file, or of standard input if `path` is "-"."""
    if path == "-":
        return read_text(path, sys.stdin.buffer.read(), options)
    if is_parquet(path):
        return read_parquet(path)
    if suffix(path) == ".npy":
        return _read_array(path)
    if (ending := inner_suffix(path)) in FORMATS and ending not in DELIMITERS:
        kind = FORMATS[ending] if ending == suffix(path) else f"{FORMATS[ending]}, compressed"
        raise ValueError(f"cannot read {path}: by its name it is {kind}. {FORMAT_HINT}")
    data = Path(path).read_bytes()
    if codec := COMPRESSIONS.get(suffix(path)):
        try:
            data = pa.input_stream(pa.py_buffer(data), compression=codec).read()
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error}") from error
    return read_text(path, data, options)


def _read_array(path: str) -> FileTable:
    """Reads a .npy file. Its columns are x0, x1 and so on, unless the array has named fields."""
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise ValueError(f"cannot read {path}: {error}") from error
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)) or not array.size:
        raise ValueError(f"{path} has shape {array.shape}; it must be (rows, columns) or (rows,)")
    columns = {}
    for i, column in enumerate([array[f] for f in fields] if fields else np.atleast_2d(array.T)):
        if column.dtype.kind not in "fiubUmM" or column.ndim > 1:
            raise ValueError(f"{path} holds values of type {column.dtype}, not real numbers")
        # Arrow needs the machine's byte order, and takes only some widths and units of time.
        native = {"f": "f8", "m": "m8[us]", "M": "M8[us]"}.get(column.dtype.kind)
        values = np.ascontiguousarray(column, dtype=native or column.dtype.newbyteorder("="))
        columns[fields[i] if fields else f"x{i}"] = values
    return FileTable(path, pa.table(columns), tuple(columns), has_names=bool(fields))
