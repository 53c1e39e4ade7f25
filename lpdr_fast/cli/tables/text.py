"""Reads delimited text whole, or refuses it with the line."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from ...phrases import quoted
from .libraries import pa, pa_csv, pc
from .source import SKIP_HINT, Layout, Source, Text

FORMAT_HINT = (
    "Unpack it or save it as CSV or TSV (also as .gz, .bz2 or .zst), .parquet or .npy, under that "
    "ending"
)
# UTF-16 and UTF-32 hold zero bytes, as binary files do, but start with a mark or with letters.
_WIDE = re.compile(rb"\xff\xfe|\0{,2}\xfe\xff|\0{,3}[\t-~](\0{1,3}[\t-~]){2}")
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
_LINE = re.compile(rb"[^\r\n]*(\r\n|\r|\n|$)")
_EMPTY_ROW = re.compile(rb'(?:[ \t,;|]|"")*(\r\n|\r|\n)')
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**20, 50  # from which the delimiter is chosen


def read_text(path: str, data: bytes, args: Namespace) -> Source:
    text = _split_title(path, data, args)
    is_regular = _has_plain_quotes(text)
    if not is_regular:
        text = _unpad_quotes(text)
    _, top = next(text.records(), (0, None))
    if top is None:
        raise ValueError(f"{path} is empty")
    table = _parse(text, len(top), is_regular)
    _refuse_joined_rows(text, table)
    names = tuple(f"x{i}" for i in range(len(top)))
    if not args.no_header:
        names, table = tuple(top), table.slice(1)
        _check_header(path, names)
    filled = _filled_rows(table)
    if not filled.any():
        raise ValueError(f"{path} has a header but no rows")
    table = table if filled.all() else table.filter(filled)
    return Source(path, table, names, not args.no_header, text, filled)


def _split_title(path: str, data: bytes, args: Namespace) -> Text:
    advice = "give its --encoding, such as cp1252 or utf-16"
    if b"\0" in data[:_SAMPLE_BYTES] and not _WIDE.match(data):
        advice = f"it is a binary file. {FORMAT_HINT}"
    try:
        decoded = data.decode(args.encoding)
    except UnicodeError as error:
        raise ValueError(f"{path} is not {args.encoding} text ({error}); {advice}") from None
    encoding = args.encoding + "-sig" * (args.encoding == "utf-8" and decoded[:1] == "\ufeff")
    if encoding != "utf-8":
        data = decoded.removeprefix("\ufeff").encode()
    if b"\0" in data[:4]:
        raise ValueError(f"{path} is not {args.encoding} text; {advice}")
    start, delimiter = 0, args.delimiter
    if not args.skip and (told := re.match(rb"sep=([ -~\t])(\r\n|\r|\n)", data)):  # for Excel
        start, delimiter = told.end(), delimiter or told[1].decode()
    for line in islice(_LINE.finditer(data), args.skip):
        start = line.end()
    while empty := _EMPTY_ROW.match(data, start):
        start = empty.end()
    line_end = next(_LINE.finditer(data, start))[1].decode() or "\n"
    title = data[:start].decode()
    layout = Layout(",", args.decimal_comma, encoding, line_end, title, not args.no_header)
    text = Text(path, data[start:], layout)
    return replace(text, layout=replace(layout, delimiter=delimiter or _likeliest_delimiter(text)))


def _likeliest_delimiter(text: Text) -> str:
    """That which splits the most rows evenly. Commas lose a tie, since numbers hold them too."""
    sample = text.body[:_SAMPLE_BYTES].decode(errors="ignore").encode()

    def evenness(delimiter: str) -> int:
        trial = Text(text.path, sample, Layout(delimiter))
        rows = [cells for _, cells in islice(trial.records(strict=False), _SAMPLE_ROWS)]
        if text.layout.decimal_comma:
            rows = [cells for cells in rows if not _NUMBER.fullmatch(delimiter.join(cells))]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if not widths or (len(rows[0]) == 1 and widths.total() <= len(rows) / 2):
            return 0
        return max(widths.values()) + _SAMPLE_ROWS * (len(rows[0]) > 1)

    best = max("\t;,|", key=evenness)
    return best if evenness(best) else ";" if text.layout.decimal_comma else ","


def _has_plain_quotes(text: Text) -> bool:
    """Whether each quote that opens a cell closes at that cell's end. Arrow does not check it."""
    if b'"' not in text.body:
        return True
    ends = rf"\x{ord(text.layout.delimiter):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    whole = pa.array([text.body], pa.large_binary())
    return pc.match_substring_regex(whole, rf"^{cell}(?:[{ends}]{cell})*$")[0].as_py()


def _unpad_quotes(text: Text) -> Text:
    """Spaces around a quoted cell, as in `1, "a, b"`, are no part of it."""
    ends = re.escape(text.layout.delimiter) + r"\r\n"
    pad = "" if text.layout.delimiter == " " else " *+"
    cell = rf'(?<![^{ends}]){pad}("(?:[^"]++|"")*+"){pad}(?![^{ends}])'
    return replace(text, body=re.sub(cell.encode(), rb"\1", text.body))


def _parse(text: Text, width: int, is_regular: bool) -> pa.Table:
    """Every row, as text. Arrow is quick, but only `csv` is strict and takes short rows."""
    names = list(map(str, range(width)))
    if is_regular:
        # A few large blocks, since each costs a little for every column.
        block = min(max(len(text.body) // 8, 2**20), 2**28)
        with suppress(pa.ArrowInvalid):
            return pa_csv.read_csv(
                pa.BufferReader(text.body),
                pa_csv.ReadOptions(column_names=names, block_size=block),
                pa_csv.ParseOptions(
                    delimiter=text.layout.delimiter, newlines_in_values=b'"' in text.body
                ),
                pa_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
    rows = (_squared(text, width, *record) for record in text.records())
    batches = []
    while batch := list(islice(rows, 2**20 // width + 100)):
        columns = [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]
        batches.append(pa.record_batch(columns, names))
    return pa.Table.from_batches(batches)


def _squared(text: Text, width: int, line: int, cells: list[str]) -> list[str]:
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


def _refuse_joined_rows(text: Text, table: pa.Table) -> None:
    """Two stray quotes make one valid cell of all the rows between them."""
    if b'"' not in text.body or table.num_columns == 1:
        return
    delimiter = text.layout.delimiter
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
    blank = np.ones(table.num_rows, dtype=bool)
    for column in table.columns:
        is_blank = pc.utf8_is_space(column)
        if table.num_columns > 1:  # in a lone column, "" is how a gap is told from an empty line
            is_blank = pc.or_(is_blank, pc.equal(column, ""))
        blank &= is_blank.to_numpy()
        if not blank.any():
            break
    return ~blank


def _check_header(path: str, names: tuple[str, ...]) -> None:
    counts_from_zero = len(names) > 1 and names == tuple(map(str, range(len(names))))  # pandas
    if all(_NUMBER.fullmatch(name) for name in names if name) and not counts_from_zero:
        raise ValueError(
            f"{path} starts with numbers ({quoted(names, 4)}) where the columns' names should "
            "be; if it has no header, give --no-header"
        )
