"""Spells out a column of any Arrow type as text."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from .libraries import pa, pc

PERIOD, INTERVAL, UUID = "pandas.period", "pandas.interval", "arrow.uuid"
_CONTROL = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")


def extension_name(kind: pa.DataType) -> str | None:
    return getattr(kind, "extension_name", None)


def unwrapped(column: pa.Array) -> pa.Array:
    """Returns the column without any dictionary, or extension type that only wraps its values."""
    if pa.types.is_dictionary(column.type):
        return unwrapped(column.cast(column.type.value_type))
    if extension_name(column.type) not in (None, PERIOD, INTERVAL, UUID):
        return unwrapped(column.cast(column.type.storage_type))
    return column


def to_texts(column: pa.Array) -> pa.Array:
    """Returns the column as a text file would hold it, with empty texts for missing values."""
    column = unwrapped(column)
    kind, types = column.type, pa.types
    text = pa.large_string()
    if types.is_duration(kind) or extension_name(kind) in (PERIOD, INTERVAL):
        values = column.to_pandas()
        return pa.array(values.astype(str).where(values.notna(), ""), text)
    if extension_name(kind) or types.is_nested(kind) or "binary" in str(kind):
        # Arrow has no spelling for these.
        try:
            values = map(_legible, column.to_pylist())
        except OverflowError as error:
            raise ValueError(f"cannot write {kind} as text ({error}); write Parquet") from error
        return pa.array(["" if value is None else str(value) for value in values], text)
    texts = column.cast(text)
    if types.is_timestamp(kind) or types.is_time(kind):
        texts = pc.replace_substring_regex(texts, r"\.0+($|[-+Z])", r"\1")
    elif types.is_floating(kind):
        # Arrow writes 1.0 as 1, and other programs would then read the column as integers.
        is_integer = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
        if pc.any(is_integer).as_py():
            texts = pc.if_else(is_integer, joined([texts, ".0"]), texts)
    return texts.fill_null("")


def _legible(value: Any) -> Any:
    """Returns a cell as lists, dictionaries, numbers and text. Binary data becomes hex."""
    if isinstance(value, dict):
        return {key: _legible(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_legible, value))
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            if not _CONTROL.search(value):
                return value.decode()
        return f"0x{value.hex()}"
    return value if value is None or isinstance(value, int | float) else str(value)


def joined(pieces: list[pa.Array | str], between: str = "") -> pa.Array:
    """Returns the pieces concatenated row by row. A `str` is the same in every row."""
    text = pa.large_string()
    return pc.binary_join_element_wise(
        *(
            pa.scalar(piece, text) if isinstance(piece, str) else piece
            for piece in [*pieces, between]
        )
    )
