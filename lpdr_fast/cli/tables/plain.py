"""Converts a column of any Arrow type to one of the few types that the command reads."""

from __future__ import annotations

from .libraries import pa, pc
from .texts import PERIOD, extension_name, to_texts, unwrapped


def is_compound(column: pa.ChunkedArray) -> bool:
    """Returns whether a cell holds several values, as a list, a struct or a map does."""
    return pa.types.is_nested(unwrapped(column[:0]).type)


def to_plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the column as integers, floats of 32 or 64 bits, booleans, times or text."""
    column = unwrapped(column)
    kind, types = column.type, pa.types
    if extension_name(kind) == PERIOD:
        return pa.chunked_array([pa.array(column.to_pandas().dt.to_timestamp())])
    if types.is_float16(kind):
        return column.cast(pa.float32())
    # Whole decimals are often long keys, which floats would merge, so they become text.
    if types.is_decimal(kind) and kind.scale > 0:
        # The cast goes through text, so that 9.99 becomes the same float as in a CSV file.
        return column.cast(pa.large_string()).cast(pa.float64())
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    if is_number or types.is_temporal(kind) or kind in (pa.string(), pa.large_string()):
        return column
    return pc.if_else(column.is_valid(), to_texts(column), None)
