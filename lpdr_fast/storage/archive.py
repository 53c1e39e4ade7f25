"""Writes and reads a record as a NumPy archive, with no pickle and no compression.

A record is nested dictionaries and lists of plain values and arrays. The archive's entry "model"
holds it as JSON, in which {"array": name} stands for another entry.
"""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from ..files import replacing

FORMAT = "lpdr_fast model"
VERSION = 3

Record = dict[str, Any]


class NewerFormatError(ValueError):
    """The file was written in a later format than this version can read."""


def _digest(entries: Mapping[str, np.ndarray]) -> np.ndarray:
    digest = hashlib.sha256()
    for name, array in sorted(entries.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.ravel().data)
    return np.frombuffer(digest.digest(), dtype=np.uint8)


def write_record(record: Record, path: str | os.PathLike[str]) -> None:
    """Writes the record. An array that occurs in it several times becomes one entry."""
    entries: dict[str, Any] = {}
    names: dict[int, str] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.number | np.bool_):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise ValueError(
                f"cannot save the column name or category {value!r}; only text and numbers can be"
            )
        name = names.setdefault(id(value), f"array{len(names)}")
        entries[name] = np.ascontiguousarray(value)
        return {"array": name}

    text = json.dumps({"format": FORMAT, "version": VERSION} | record, default=set_aside)
    entries["model"] = np.frombuffer(text.encode(), dtype=np.uint8)
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, digest=_digest(entries), **entries)


def read_record(file: BinaryIO) -> Record:
    """Returns the file's record, taking no more memory than a few times the file's size."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        claimed_size = sum(member.file_size for member in members)
        is_compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if is_compressed or claimed_size > os.fstat(file.fileno()).st_size:
            raise ValueError("its entries are compressed, or larger than the file")
        entries = {m.filename.removesuffix(".npy"): _array(archive.read(m)) for m in members}
    record = json.loads(
        entries["model"].tobytes(),
        object_hook=lambda item: entries[item["array"]] if "array" in item else item,
    )
    if record["format"] != FORMAT:
        raise ValueError(f"its format is {record['format']!r}")
    version = record["version"]
    if version > VERSION:
        raise NewerFormatError(
            f"has format version {version}, which is newer than the {VERSION} that this "
            "lpdr_fast reads; upgrade lpdr_fast"
        )
    # Version 1 has no digest.
    if version != 1 and not np.array_equal(entries.pop("digest"), _digest(entries)):
        raise ValueError("it has been changed since it was saved")
    return record


def _array(content: bytes) -> np.ndarray:
    """Returns an entry's array. NumPy's own reader would allocate any shape a header claims."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "fiub":
        raise ValueError(f"it holds an array of type {dtype}")
    flat = np.frombuffer(content, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if is_fortran else "C").copy(order="C")
