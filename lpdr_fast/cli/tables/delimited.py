"""Lays out a table as delimited text, in which a spreadsheet finds no formula to run."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence

import numpy as np

from ...data.spellings import Form, Texts
from .casts import matches, to_numbers
from .libraries import pa, pc
from .source import Layout
from .texts import joined, to_texts

_BATCH_ROWS = 2**16
_SEPARATORS = ",;\t"  # a spreadsheet may split at any of these, whichever the file uses


def encoded_lines(table: pa.Table, names: Sequence[str], layout: Layout) -> Iterator[bytes]:
    """The file's bytes, a batch of rows at a time."""
    encode = codecs.getincrementalencoder(layout.encoding)().encode
    yield encode(layout.title)
    if layout.has_header:
        header = _cells(pa.chunked_array([names], pa.string()), layout).to_pylist()
        yield encode(layout.delimiter.join(header) + layout.line_end)
    for start in range(0, table.num_rows, _BATCH_ROWS):
        cells = [_cells(column, layout) for column in table.slice(start, _BATCH_ROWS).columns]
        cells[-1] = joined([cells[-1], layout.line_end])
        data = _bytes_of(joined(cells, layout.delimiter))
        yield data if layout.encoding == "utf-8" else encode(data.decode())


def _cells(column: pa.ChunkedArray, layout: Layout) -> pa.Array:
    texts = to_texts(column)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    if pa.types.is_floating(column.type) and layout.decimal_comma:
        texts = pc.replace_substring(texts, ".", ",")
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        words = np.zeros(len(texts), dtype=bool)
    else:
        words = np.isnan(to_numbers(texts, layout.decimal_comma))
    # A number can be split only by the delimiter, or by padding that holds a tab or a line's end.
    special = {*'"\r\n\t', layout.delimiter}
    quoted = np.zeros(len(texts), dtype=bool)
    if words.any():
        formulas = words & matches(texts, r"(?s)[\s\pZ]*[-+=@].+")
        if formulas.any():
            found = texts.filter(formulas).dictionary_encode()
            forms = Texts(found.dictionary.to_pylist()).forms[found.indices]
            formulas[formulas] = ~np.isin(forms, [Form.NUMBER, Form.CLOCK, Form.DURATION])
            texts = pc.if_else(formulas, joined(["'", texts]), texts)
        quoted = words & _holds_any(texts, set(_SEPARATORS))
    quoted |= _holds_any(texts, special)
    if quoted.any():
        texts = pc.if_else(
            quoted, joined(['"', pc.replace_substring(texts, '"', '""'), '"']), texts
        )
    return texts


def _holds_any(texts: pa.Array, characters: set[str]) -> np.ndarray:
    # Most columns hold none anywhere, and one search of all their bytes is far quicker.
    whole = _bytes_of(texts)
    if not any(character.encode() in whole for character in characters):
        return np.zeros(len(texts), dtype=bool)
    pattern = "".join(rf"\x{ord(character):02x}" for character in characters)
    return np.asarray(pc.match_substring_regex(texts, f"[{pattern}]"))


def _bytes_of(texts: pa.Array) -> bytes:
    """All the texts, end to end."""
    batch = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return pc.binary_join(batch, pa.scalar("", texts.type))[0].as_buffer().to_pybytes()
