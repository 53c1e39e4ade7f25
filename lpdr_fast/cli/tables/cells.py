"""Turns a file's cells into numbers or categories, and names the first cell that is neither."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.inputs import MAX_LEVELS
from ..messages import counted
from .database import literal
from .reading import Source

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "<na>"})
_MOST_LABELS = 10_000
_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
# Thousands separators, currency, per cent, and other ways to write a minus sign.
_DRESSED_NUMBER = re.compile(r"[-+\u2212($€£¥ ]*\d[\d.,'\u2019\s]*([eE][-+\u2212]?\d+)?[- $€£%)]*")
_PICK_HINT = "Name the columns to use with --columns"


class Cells(NamedTuple):
    """One column of a source, of which only the rows in `used` matter."""

    source: Source
    column: int
    used: np.ndarray

    def locate(self, marked: np.ndarray) -> str:
        return self.source.locate(self.column, int(marked.argmax()))


class Column(NamedTuple):
    values: np.ndarray
    bad: np.ndarray  # among the rows in use


def read_labels(source: Source, i: int, *, skip_numbers: bool = False) -> tuple[np.ndarray, ...]:
    """The column's distinct texts, unpadded, and each row's place among them."""
    text = f"coalesce(c{i}::VARCHAR, '')"
    if skip_numbers:
        text = f"CASE WHEN isfinite({source.as_number(i)}) THEN '' ELSE {text} END"
    query = f"SELECT DISTINCT {text} FROM {source.table} LIMIT {_MOST_LABELS + 1}"
    labels = sorted(label for (label,) in source.db.execute(query).fetchall())
    if len(labels) > _MOST_LABELS:
        example = labels[len(labels) // 2]
        raise ValueError(
            f"{source.path}: column {source.names[i]!r} holds over {_MOST_LABELS:,} different "
            f"texts, such as {example[:60]!r}. {_number_hint(source, example) or _PICK_HINT}"
        )
    codes = source.fetch(f"enum_code(({text})::ENUM({', '.join(map(literal, labels))}))")
    return np.array([label.strip() for label in labels], dtype=object), codes


def is_missing(labels: np.ndarray) -> np.ndarray:
    return np.array([label.casefold() in MISSING for label in labels], dtype=bool)


def read_column(parts: Sequence[Cells], kind: str | None = None) -> list[Column]:
    """One column from each file. `kind` is "number", "text", "category" (any label), or None.

    With None, a single number in any file makes the column numeric, so that a stray text never
    turns it into categories.
    """
    if kind in ("text", "category"):
        return [_categories(cells, declared=kind == "category") for cells in parts]
    numbers = [_numbers(cells) for cells in parts]
    has_number = any((p.used & ~n.bad).any() for p, n in zip(parts, numbers, strict=True))
    if kind is None and not has_number:
        return [_categories(cells, declared=False) for cells in parts]
    for cells, column in zip(parts, numbers, strict=True):
        if column.bad.any():
            _check_strays(cells, column.bad)
    return numbers


def refuse_bad(cells: Cells, bad: np.ndarray, expected: str) -> None:
    if count := np.count_nonzero(bad):
        more = f" (as in {counted(count - 1, 'more row')})" if count > 1 else ""
        raise ValueError(
            f"{cells.locate(bad)}, where {expected} is expected{more}. Mend the file, or give "
            "--drop-missing to leave such rows out"
        )


def _numbers(cells: Cells) -> Column:
    source, i, used = cells
    if source.types[i].startswith(("DATE", "TIME", "INTERVAL")):
        raise ValueError(
            f"{source.path}: column {source.names[i]!r} has type {source.types[i]}; convert it "
            "to numbers, or leave it out with --columns"
        )
    values = source.fetch(f"coalesce({source.as_number(i)}, 'nan'::DOUBLE)")
    return Column(values, used & ~np.isfinite(values))


def _number_hint(source: Source, label: str) -> str:
    """Advice for a cell that is a number in a form that is not read; empty for other cells."""
    if _COMMA_NUMBER.fullmatch(label) and not source.decimal_comma:
        return "If that is a decimal comma, give --decimal-comma; if it marks thousands, remove it"
    if _DRESSED_NUMBER.fullmatch(label):
        mark = "a decimal comma, as --decimal-comma says, and " * source.decimal_comma
        return (
            f"Write numbers with {mark}a leading minus sign and no thousands separators or units; "
            "or, if these are labels, give --categorical"
        )
    return ""


def _refuse_dressed_numbers(cells: Cells, labels: np.ndarray, codes: np.ndarray) -> None:
    """Even under --drop-missing, where dropping them would select rows by their value."""
    hints = [_number_hint(cells.source, label) for label in labels]
    dressed = cells.used & np.array([bool(hint) for hint in hints])[codes]
    if dressed.any():
        raise ValueError(f"{cells.locate(dressed)}. {hints[codes[dressed.argmax()]]}")


def _check_strays(cells: Cells, bad: np.ndarray) -> None:
    labels, codes = read_labels(cells.source, cells.column, skip_numbers=True)
    _refuse_dressed_numbers(cells, labels, codes)
    texts = bad & ~is_missing(labels)[codes]
    if np.count_nonzero(texts) > np.count_nonzero(cells.used & ~bad):
        raise ValueError(
            f"{cells.locate(texts)}, where a number is expected, and most of its cells are text. "
            "If it holds categories, name it in --categorical; or leave it out with --columns"
        )


def _categories(cells: Cells, *, declared: bool) -> Column:
    source, i, used = cells
    labels, codes = read_labels(source, i)
    bad = used & (labels == "" if declared else is_missing(labels))[codes]
    if not declared:
        _refuse_dressed_numbers(cells, labels, codes)
    if not source.is_part:
        _check_levels(cells, labels, codes[used & ~bad], declared)
    return Column(labels[codes], bad)


def _check_levels(cells: Cells, labels: np.ndarray, present: np.ndarray, declared: bool) -> None:
    source, i, _ = cells
    levels = np.count_nonzero(np.bincount(present))
    title = f"{source.path}: column {source.names[i].strip()!r}"
    if not levels:
        raise ValueError(f"{title} has no values. {_PICK_HINT}")
    if levels > MAX_LEVELS or (not declared and levels == len(present) > 5):
        raise ValueError(
            f"{title} holds {levels:,} different texts in {len(present):,} rows, such as "
            f"{labels[present[0]][:60]!r}, which is too many for categories. {_PICK_HINT}"
        )
