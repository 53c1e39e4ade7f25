"""Converts text with Arrow's fast casts, which suit columns whose cells are all written plainly."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...data.spellings import MISSING
from .libraries import pa, pc
from .threads import map_chunks

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_TRIED_CELLS = 100  # A cast that fails is slow, so it is tried on this many cells first.


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Returns a mask of the texts that match `pattern` from start to end."""
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def is_missing(texts: pa.Array) -> np.ndarray:
    """Returns a mask of the texts that spell a missing value, such as "" and "NA"."""
    return np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING, texts.type)))


def with_decimal_points(texts: pa.Array) -> pa.Array:
    """Returns the texts with each decimal comma changed to a point.

    A point in a number becomes an apostrophe. In such a file 1.234 may mean 1234, so it must be
    refused rather than read as a fraction.
    """
    swapped = pc.replace_substring(pc.replace_substring(texts, ".", "'"), ",", ".")
    is_numeral = pc.match_substring_regex(texts, r"^\s*[-+]?\d*[.,]\d*([eE][-+]?\d+)?\s*$")
    return pc.if_else(is_numeral, swapped, texts)


def to_numbers(texts: pa.Array, decimal_comma: bool = False) -> np.ndarray:
    """Returns the texts as floats, with NaN for any that is not a plain number."""
    texts = with_decimal_points(texts) if decimal_comma else texts
    with suppress(pa.ArrowInvalid):
        texts[:_TRIED_CELLS].cast(pa.float64())
        return np.asarray(texts.cast(pa.float64()))
    texts = pc.utf8_trim_whitespace(texts)
    return np.asarray(pc.if_else(matches(texts, NUMBER), texts, None).cast(pa.float64()))


def cast_texts(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Returns the texts as numbers or ISO dates, or None unless all are such or are missing."""
    first = texts[:_TRIED_CELLS]
    for arrow_type in pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC"):
        # Cleaning takes time, and most columns do not need it.
        with suppress(pa.ArrowInvalid):
            first.cast(arrow_type)
            return _cast(texts, arrow_type)
        with suppress(pa.ArrowInvalid):
            _cleaned(first).cast(arrow_type)
            return _cast(_cleaned(texts), arrow_type)
    return None


def _cast(texts: pa.ChunkedArray, arrow_type: pa.DataType) -> pa.ChunkedArray:
    chunks = map_chunks(lambda chunk: chunk.cast(arrow_type), texts.chunks)
    return pa.chunked_array(list(chunks), arrow_type)


def _cleaned(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns the texts without padding, and with nulls for missing values."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(is_missing(texts), None, texts)
