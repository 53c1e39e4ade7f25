"""Writes a table as delimited text, escaping any cell that a spreadsheet would run as a formula."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ...data.spellings import TextForm, Texts
from .casts import matches, to_numbers
from .libraries import pa, pc
from .source import TextLayout
from .texts import joined, to_texts
from .threads import map_chunks

_CHUNK_ROWS = 2**16
_SEPARATORS = ",;\t"  # A spreadsheet may split at any of these, whichever the file uses.


def encoded_lines(table: pa.Table, names: Sequence[str], layout: TextLayout) -> Iterator[bytes]:
    """Yields the file's bytes, a chunk of rows at a time."""
    encode = codecs.getincrementalencoder(layout.encoding)().encode
    yield encode(layout.title)
    if layout.has_header:
        header = _cells(pa.chunked_array([names], pa.string()), layout).to_pylist()
        yield encode(layout.delimiter.join(header) + layout.line_end)
    chunks = [table.slice(start, _CHUNK_ROWS) for start in range(0, table.num_rows, _CHUNK_ROWS)]
    for data in map_chunks(partial(_lines, layout=layout), chunks):
        yield data if layout.encoding == "utf-8" else encode(data.decode())


def _lines(rows: pa.Table, layout: TextLayout) -> bytes:
    """Returns the rows as lines of UTF-8."""
    cells = [_cells(column, layout) for column in rows.columns]
    cells[-1] = joined([cells[-1], layout.line_end])
    return _bytes_of(joined(cells, layout.delimiter))


def _cells(column: pa.ChunkedArray, layout: TextLayout) -> pa.Array:
    """Returns a column's cells as the file holds them, escaped and quoted where necessary."""
    texts = to_texts(column)
    texts = texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts
    if pa.types.is_floating(column.type) and layout.decimal_comma:
        texts = pc.replace_substring(texts, ".", ",")
    # Even a number may hold the delimiter, or be padded with a tab or a line end.
    needs_quotes = _holds_any(texts, {*'"\r\n\t', layout.delimiter})
    if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
        is_word = np.isnan(to_numbers(texts, layout.decimal_comma))
        if is_word.any():
            texts = _escape_formulas(texts, is_word)
            needs_quotes = needs_quotes | (is_word & _holds_any(texts, set(_SEPARATORS)))
    if not needs_quotes.any():
        return texts
    quoted = joined(['"', pc.replace_substring(texts, '"', '""'), '"'])
    return pc.if_else(needs_quotes, quoted, texts)


def _escape_formulas(texts: pa.Array, is_word: np.ndarray) -> pa.Array:
    """Returns the texts with an apostrophe before each word that starts as a formula does."""
    is_formula = is_word & matches(texts, r"(?s)[\s\pZ]*[-+=@].+")
    if not is_formula.any():
        return texts
    # A negative duration, such as -1:30, has a leading sign too, but it is a value.
    suspects = texts.filter(is_formula).dictionary_encode()
    forms = Texts(suspects.dictionary.to_pylist()).forms[suspects.indices]
    is_formula[is_formula] = ~np.isin(forms, [TextForm.NUMBER, TextForm.CLOCK, TextForm.DURATION])
    return pc.if_else(is_formula, joined(["'", texts]), texts)


def _holds_any(texts: pa.Array, characters: set[str]) -> np.ndarray:
    """Returns a mask of the texts that hold any of the characters."""
    # Most columns hold none anywhere, and one search of all their bytes is far quicker.
    data = _bytes_of(texts)
    if not any(character.encode() in data for character in characters):
        return np.zeros(len(texts), dtype=bool)
    pattern = "".join(rf"\x{ord(character):02x}" for character in characters)
    return np.asarray(pc.match_substring_regex(texts, f"[{pattern}]"))


def _bytes_of(texts: pa.Array) -> bytes:
    """Returns all the texts end to end, in UTF-8."""
    one_list = pa.LargeListArray.from_arrays([0, len(texts)], texts)
    return pc.binary_join(one_list, pa.scalar("", texts.type))[0].as_buffer().to_pybytes()
