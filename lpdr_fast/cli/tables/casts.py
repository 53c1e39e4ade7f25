"""Arrow's quick conversions of text, for columns in which every cell is written plainly."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ...data.spellings import MISSING
from .libraries import pa, pc

NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_TRIED_CELLS = 100  # a cast that fails is slow, so it is tried on a few first


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def is_missing(texts: pa.Array) -> np.ndarray:
    return np.asarray(pc.is_in(pc.ascii_lower(texts), pa.array(MISSING, texts.type)))


def with_decimal_points(texts: pa.Array) -> pa.Array:
    """For a file with decimal commas. The point in 1.234 is then refused, never read as a mark."""
    swapped = pc.replace_substring(pc.replace_substring(texts, ".", "'"), ",", ".")
    is_numeral = pc.match_substring_regex(texts, r"^\s*[-+]?\d*[.,]\d*([eE][-+]?\d+)?\s*$")
    return pc.if_else(is_numeral, swapped, texts)


def to_numbers(texts: pa.Array, decimal_comma: bool = False) -> np.ndarray:
    """NaN where a text is no plain number."""
    texts = with_decimal_points(texts) if decimal_comma else texts
    with suppress(pa.ArrowInvalid):
        texts[:_TRIED_CELLS].cast(pa.float64())
        return np.asarray(texts.cast(pa.float64()))
    texts = pc.utf8_trim_whitespace(texts)
    return np.asarray(pc.if_else(matches(texts, NUMBER), texts, None).cast(pa.float64()))


def typed(texts: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The texts as numbers, or as ISO dates, if all are those or gaps."""

    def without_gaps(some: pa.ChunkedArray) -> pa.ChunkedArray:
        some = pc.utf8_trim_whitespace(some)
        return pc.if_else(is_missing(some), None, some)

    first = texts[:_TRIED_CELLS]
    for kind in pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC"):
        for cleaned in (lambda some: some), without_gaps:
            with suppress(pa.ArrowInvalid):
                cleaned(first).cast(kind)
                return cleaned(texts).cast(kind)
    return None
