"""Reads a file of any of the command's formats."""

import sys
from argparse import Namespace
from pathlib import Path

import numpy as np

from .endings import COMPRESSIONS, DELIMITERS, FORMATS, inner_suffix, names_parquet, suffix
from .libraries import pa
from .parquet import read_parquet
from .source import Source
from .text import FORMAT_HINT, read_text


def is_parquet(path: str) -> bool:
    if not Path(path).exists():
        raise ValueError(f"there is no file {path}")
    return names_parquet(path) or Path(path).is_dir()


def read_source(path: str, args: Namespace) -> Source:
    """The whole of a file, or of standard input for "-", under the options for text files."""
    if path == "-":
        return read_text(path, sys.stdin.buffer.read(), args)
    if is_parquet(path):
        return read_parquet(path)
    if suffix(path) == ".npy":
        return _read_array(path)
    if (ending := inner_suffix(path)) in FORMATS and ending not in DELIMITERS:
        kind = FORMATS[ending] + ", compressed" * (ending != suffix(path))
        raise ValueError(f"cannot read {path}: by its name it is {kind}. {FORMAT_HINT}")
    data = Path(path).read_bytes()
    if codec := COMPRESSIONS.get(suffix(path)):
        try:
            data = pa.input_stream(pa.py_buffer(data), compression=codec).read()
        except OSError as error:
            raise ValueError(f"cannot read {path}: {error}") from error
    return read_text(path, data, args)


def _read_array(path: str) -> Source:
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
        native = {"f": "f8", "m": "m8[us]", "M": "M8[us]"}.get(column.dtype.kind)
        values = np.ascontiguousarray(column, dtype=native or column.dtype.newbyteorder("="))
        columns[fields[i] if fields else f"x{i}"] = values
    return Source(path, pa.table(columns), tuple(columns), has_names=bool(fields))
