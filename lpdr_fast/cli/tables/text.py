"""Reads the whole of a delimited text file, or refuses it and names the line at fault.

Arrow parses a regular file. It cannot pad a short row and does not notice a stray quote, so a file
that has either goes to the `csv` module, which is strict but far slower.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...phrases import quoted
from .libraries import pa, pa_csv, pc
from .source import SKIP_HINT, FileTable, TextFile, TextLayout

FORMAT_HINT = (
    "Unpack it or save it as CSV or TSV (also as .gz, .bz2 or .zst), .parquet or .npy, under that "
    "ending"
)
# UTF-16 and UTF-32 hold zero bytes, as binary files do, but they start with a byte order mark or
# with ASCII characters between zeros.
_WIDE_TEXT = re.compile(rb"\xff\xfe|\0{,2}\xfe\xff|\0{,3}[\t-~](\0{1,3}[\t-~]){2}")
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_LINE = re.compile(rb"[^\r\n]*(\r\n|\r|\n|$)")
_EMPTY_ROW = re.compile(rb'(?:[ \t,;|]|"")*(\r\n|\r|\n)')
_EXCEL_DELIMITER = re.compile(rb"sep=([ -~\t])(\r\n|\r|\n)")  # Excel takes this as a first line.
_DELIMITERS = "\t;,|"  # The first wins a tie. Commas come late, since numbers may hold them too.
_TRIED_ROWS = 50  # The delimiter is chosen from this many rows.
_MIN_BLOCK_BYTES, _MAX_BLOCK_BYTES = 2**20, 2**28
_CHUNK_CELLS = 2**20  # About this many cells are held as Python strings at a time.


class TextOptions(NamedTuple):
    """The command's options for text files, under their names in the parsed arguments."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal_comma: bool = False
    skip: int = 0
    no_header: bool = False


def read_text(path: str, data: bytes, options: TextOptions) -> FileTable:
    """Returns the table in `data`, with every cell as text. `path` is only for messages."""
    text = _split_title(path, data, options)
    has_plain_quotes = _has_plain_quotes(text)
    if not has_plain_quotes:
        text = _unpad_quotes(text)
    _, first_row = next(text.records(), (0, None))
    if first_row is None:
        raise ValueError(f"{path} is empty")
    table = _parse_with_arrow(text, len(first_row)) if has_plain_quotes else None
    if table is None:
        table = _parse_with_csv(text, len(first_row))
    _refuse_joined_rows(text, table)
    if options.no_header:
        names = tuple(f"x{i}" for i in range(len(first_row)))
    else:
        names, table = tuple(first_row), table.slice(1)
        _check_header(path, names)
    filled = _filled_rows(table)
    if not filled.any():
        raise ValueError(f"{path} has a header but no rows")
    table = table if filled.all() else table.filter(filled)
    return FileTable(path, table, names, not options.no_header, text, filled)


def _as_utf8(path: str, data: bytes, encoding: str) -> tuple[bytes, str]:
    """Returns the text in UTF-8 with no byte order mark, and the encoding to write it back in."""
    # Most files are plain ASCII, and that check needs no copy.
    if encoding == "utf-8" and data.isascii() and b"\0" not in data[:4]:
        return data, encoding
    try:
        decoded = data.decode(encoding)
        if "\0" in decoded[:4]:  # Plain letters in UTF-16 are valid UTF-8 too.
            raise UnicodeError("it starts with zero bytes")
    except UnicodeError as error:
        advice = "give its --encoding, such as cp1252 or utf-16"
        if b"\0" in data and not _WIDE_TEXT.match(data):
            advice = f"it is a binary file. {FORMAT_HINT}"
        raise ValueError(f"{path} is not {encoding} text ({error}); {advice}") from None
    if encoding == "utf-8":
        if not decoded.startswith("\ufeff"):
            return data, encoding
        encoding = "utf-8-sig"
    return decoded.removeprefix("\ufeff").encode(), encoding


def _split_title(path: str, data: bytes, options: TextOptions) -> TextFile:
    """Returns the text from the table's first line on, and its layout, which keeps the title."""
    data, encoding = _as_utf8(path, data, options.encoding)
    start, delimiter = 0, options.delimiter
    if not options.skip and (declared := _EXCEL_DELIMITER.match(data)):
        start = declared.end()
        delimiter = delimiter or declared[1].decode()
    for line in islice(_LINE.finditer(data), options.skip):
        start = line.end()
    while empty := _EMPTY_ROW.match(data, start):
        start = empty.end()
    body = data[start:]
    layout = TextLayout(
        delimiter=delimiter or _likeliest_delimiter(body, options.decimal_comma),
        decimal_comma=options.decimal_comma,
        encoding=encoding,
        line_end=next(_LINE.finditer(body))[1].decode() or "\n",
        title=data[:start].decode(),
        has_header=not options.no_header,
    )
    return TextFile(path, body, layout)


def _likeliest_delimiter(body: bytes, decimal_comma: bool) -> str:
    """Returns the delimiter that splits the first row, and the most rows to the same width."""
    scores = {}
    for delimiter in _DELIMITERS:
        records = TextFile("", body, TextLayout(delimiter)).records(strict=False)
        rows = [cells for _, cells in islice(records, _TRIED_ROWS)]
        if decimal_comma:  # A lone 1,5 is then one number, not two cells.
            rows = [cells for cells in rows if not _NUMBER.fullmatch(delimiter.join(cells))]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        splits_first = bool(rows) and len(rows[0]) > 1
        # A first row that stays whole may be a title, but only if most of the rows are split.
        if splits_first or widths.total() > len(rows) / 2:
            scores[delimiter] = splits_first, max(widths.values())
    return max(scores, key=scores.__getitem__, default=";" if decimal_comma else ",")


def _has_plain_quotes(text: TextFile) -> bool:
    """Returns whether each quote that opens a cell closes at the end of that cell."""
    if b'"' not in text.body:
        return True
    ends = rf"\x{ord(text.layout.delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    body = pa.array([text.body], pa.large_binary())
    return pc.match_substring_regex(body, rf"^{cell}(?:[{ends}]{cell})*$")[0].as_py()


def _unpad_quotes(text: TextFile) -> TextFile:
    """Returns the text without the spaces around quoted cells, such as those in `1, "a, b"`."""
    ends = re.escape(text.layout.delimiter) + r"\r\n"
    pad = "" if text.layout.delimiter == " " else " *+"
    cell = rf'(?<![^{ends}]){pad}("(?:[^"]++|"")*+"){pad}(?![^{ends}])'
    return replace(text, body=re.sub(cell.encode(), rb"\1", text.body))


def _parse_with_arrow(text: TextFile, width: int) -> pa.Table | None:
    """Returns every row as text, header included, or None unless each has `width` cells."""
    names = list(map(str, range(width)))
    # Each block has a cost for every column, so a file is cut into about eight large ones.
    block = min(max(len(text.body) // 8, _MIN_BLOCK_BYTES), _MAX_BLOCK_BYTES)
    has_quotes = b'"' in text.body
    try:
        return pa_csv.read_csv(
            pa.BufferReader(text.body),
            pa_csv.ReadOptions(column_names=names, block_size=block),
            pa_csv.ParseOptions(delimiter=text.layout.delimiter, newlines_in_values=has_quotes),
            pa_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None


def _parse_with_csv(text: TextFile, width: int) -> pa.Table:
    """Returns every row as text, header included, with short rows padded to `width` cells."""
    names = list(map(str, range(width)))
    rows = (_fit_to_width(text, width, line, cells) for line, cells in text.records())
    chunks = []
    # Even a very wide table gets a hundred rows to a chunk.
    while chunk := list(islice(rows, _CHUNK_CELLS // width + 100)):
        columns = [pa.array(cells, pa.string()) for cells in zip(*chunk, strict=True)]
        chunks.append(pa.record_batch(columns, names))
    return pa.Table.from_batches(chunks)


def _fit_to_width(text: TextFile, width: int, line: int, cells: list[str]) -> list[str]:
    """Returns exactly `width` cells. Raises ValueError if a cell beyond those is not blank."""
    if len(cells) <= width:
        return cells + [""] * (width - len(cells))
    if not "".join(cells[width:]).strip():
        return cells[:width]
    written = text.layout.delimiter.join(cells)
    hint = "If that is a decimal comma, give --decimal-comma"
    raise ValueError(
        f"{text.path}: line {line}, {written[:80]!r}, has {len(cells)} cells, where the first "
        f"line has {width}. {hint if _NUMBER.fullmatch(written) else SKIP_HINT}"
    )


def _refuse_joined_rows(text: TextFile, table: pa.Table) -> None:
    """Raises ValueError where two stray quotes have made one valid cell of the rows between them.

    Such a record is told from real text of several lines because each of its lines has as many
    cells as the table has columns, and one of those columns is all numbers.
    """
    if b'"' not in text.body or table.num_columns == 1:
        return
    delimiter = text.layout.delimiter
    # The slow search is needed only if some cell holds both a line end and the delimiter.
    pattern = rf"[\r\n][^\r\n]*\x{ord(delimiter):02x}|\x{ord(delimiter):02x}[^\r\n]*[\r\n]"
    if not any(pc.any(pc.match_substring_regex(c, pattern)).as_py() for c in table.columns):
        return
    for line, cells in text.records():
        lines = delimiter.join(cells).splitlines()
        rows = [row.split(delimiter) for row in lines if row]
        if len(rows) < 2 or any(len(row) != table.num_columns for row in rows):
            continue
        if any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True)):
            raise ValueError(
                f"{text.path}: line {line} has a stray quote, which joins the rows up to line "
                f"{line + len(lines) - 1} into one cell"
            )


def _filled_rows(table: pa.Table) -> np.ndarray:
    """Returns a mask of the rows that have something in at least one cell."""
    blank = np.ones(table.num_rows, dtype=bool)
    for column in table.columns:
        is_blank = pc.utf8_is_space(column)
        if table.num_columns > 1:  # In a lone column, "" is a missing value, not an empty row.
            is_blank = pc.or_(is_blank, pc.equal(column, ""))
        blank &= is_blank.to_numpy()
        if not blank.any():
            break
    return ~blank


def _check_header(path: str, names: tuple[str, ...]) -> None:
    """Raises ValueError if the header is all numbers, and so is most likely a row of data."""
    # pandas writes the header 0, 1, 2 and so on for columns that have no names.
    counts_from_zero = len(names) > 1 and names == tuple(map(str, range(len(names))))
    if all(_NUMBER.fullmatch(name) for name in names if name) and not counts_from_zero:
        raise ValueError(
            f"{path} starts with numbers ({quoted(names, 4)}) where the columns' names should "
            "be; if it has no header, give --no-header"
        )
